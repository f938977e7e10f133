import numpy as np
import pytest

import sdpkit as sk

FS = 20_000
TIME = np.arange(4 * FS) / FS
RPM = 900 + 150 * TIME + 20 * np.sin(2 * TIME)
REVOLUTIONS = np.cumsum(RPM) / 60 / FS


@pytest.mark.parametrize(("fault", "gear_teeth"), [("inner", None), ("healthy", 23)])
def test_estimate_rpm_tracks_a_speed_ramp(fault, gear_teeth):
    options = {"rpm": (1400, 1600), "duration": 4, "gear_teeth": gear_teeth, "rpm_channel": True}
    x, rpm = sk.make_bearing_signals(1, faults=[fault], **options, random_state=0).data[0]
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, 1430), rpm, rtol=0.005)


def test_estimate_rpm_on_white_noise_raises_value_error():
    with pytest.raises(ValueError, match="No harmonic series"):
        sk.estimate_rpm(np.random.default_rng(0).normal(size=len(TIME)), FS, 1500)


def test_estimate_rpm_matches_the_turbine_tachometer(real_data):
    for path in real_data("rigs/turbine").glob("*.npz"):
        (x,), pulses = (np.load(path)[key] for key in ("x", "tach"))
        expected = sk.tacho_to_rpm(pulses, 97_656, 2, n_samples=len(x))
        np.testing.assert_allclose(sk.estimate_rpm(x, 97_656, 1800), expected, rtol=0.005)


def test_resample_by_angle_preserves_low_orders_without_aliasing():
    revolutions = REVOLUTIONS - (RPM + RPM[0]) / 120 / FS  # by the trapezoidal rule
    x = np.sin(2 * np.pi * np.outer([7.3, 100], revolutions))
    passband, stopband = sk.resample_by_angle(x, FS, RPM, samples_per_rev=64)
    assert len(passband) == pytest.approx(64 * revolutions[-1], abs=1)
    expected = np.sin(2 * np.pi * 7.3 * np.arange(len(passband)) / 64)
    np.testing.assert_allclose(passband[20:-20], expected[20:-20], atol=0.01)
    assert np.abs(stopband[20:-20]).max() < 0.01


def make_machine(fault, rpm, duration=3, **options):
    options |= {"rpm": rpm, "rpm_spread": 0, "duration": duration, "rpm_channel": True}
    return sk.make_bearing_signals(1, faults=[fault], **options, random_state=0).data[0]


def make_tones(components, duration=4):
    time = np.arange(duration * 12_000) / 12_000
    noise = np.random.default_rng(0).normal(0, 0.05, len(time))
    return noise + sum(level * np.sin(2 * np.pi * hertz * time) for hertz, level in components)


@pytest.mark.parametrize("fault", ["healthy", "inner", "outer", "ball"])
@pytest.mark.parametrize("rpm", [710, 2380])
def test_estimate_rpm_finds_the_speed_in_a_range(fault, rpm):
    x, expected = make_machine(fault, rpm)
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, (600, 3000)), expected, rtol=0.02)


def test_outer_race_series_far_outside_the_limits_is_no_alternative():
    machine = sk.make_bearing_signals(1, faults=["outer"], duration=10, random_state=1)
    estimate = sk.estimate_rpm(machine.data[0], machine.fs, 1800)
    assert estimate.mean() == pytest.approx(machine.rpm[0], rel=0.002)


def test_twice_the_speed_of_a_real_machine_raises_value_error(cwru):
    data = cwru()
    for x, rpm in list(zip(data.data, data.rpm, strict=True))[:2]:
        with pytest.raises(ValueError, match="No harmonic series"):
            sk.estimate_rpm(x[: 4 * 12_000], 12_000, 2 * rpm)


def test_two_shafts_in_a_range_raise_value_error_that_names_both():
    x = make_tones([(hertz * k, 0.1 / k) for hertz in (21, 34.5) for k in range(1, 5)])
    with pytest.raises(ValueError, match=r"likeliest are at 12\d\d, 20\d\d"):
        sk.estimate_rpm(x, 12_000, (900, 2400))
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, (900, 1500)), 1260, rtol=0.002)


@pytest.mark.parametrize("amplitude", [0.02, 1000])
@pytest.mark.parametrize("rpm", [1400, (600, 3000)])
def test_estimate_rpm_on_a_single_tone(amplitude, rpm):
    x = make_tones([(24.3, amplitude)], duration=2)
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, rpm), 1458, rtol=0.01)


def test_half_orders_of_a_loose_machine_are_not_its_speed():
    x = make_tones(
        [(24.6 * k, 0.3 if k == 2 else 0.02 if k % 2 == 0 else 0.004) for k in range(1, 7)]
    )
    with pytest.raises(ValueError, match=r"likeliest are at .*295\d"):
        sk.estimate_rpm(x, 12_000, 1500)


@pytest.mark.parametrize("rpm", [1650, (900, 2400)])
def test_estimate_rpm_tracks_a_wide_run_up(rpm):
    x, expected = make_machine("inner", (900, 2400), duration=6)
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, rpm), expected, rtol=0.02)


@pytest.mark.parametrize("fault", ["healthy", "inner", "ball"])
@pytest.mark.parametrize("rpm", [1190, 1800, 4760, (500, 1500)])
def test_speed_outside_the_limits_raises_value_error(fault, rpm):
    with pytest.raises(ValueError, match="No harmonic series"):
        sk.estimate_rpm(make_machine(fault, 2380)[0], 12_000, rpm)


def test_estimate_rpm_ignores_mains_harmonics_that_it_can_resolve():
    x = make_tones([(49, 0.05), (98, 0.015), (50, 0.1), (100, 0.1), (200, 0.03)])
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, 2950), 2940, rtol=0.005)
    with pytest.raises(ValueError, match=r"No harmonic series|cannot be told from mains"):
        sk.estimate_rpm(x[:12_000], 12_000, 2950)


@pytest.mark.parametrize("rpm", [1480, 2950, (900, 3600)])
def test_mains_interference_alone_raises_value_error(rpm):
    x = make_tones([(50.02 * harmonic, 1 / harmonic) for harmonic in range(1, 60)])
    with pytest.raises(ValueError, match="mains"):
        sk.estimate_rpm(x, 12_000, rpm)


@pytest.mark.parametrize(("fault", "mains"), [("inner", (50, 60)), ("healthy", None)])
def test_estimate_rpm_on_a_synchronous_machine(fault, mains):
    x, expected = make_machine(fault, 3000)
    np.testing.assert_allclose(sk.estimate_rpm(x, 12_000, 2950, mains=mains), expected, rtol=0.005)


@pytest.mark.parametrize("interval", [slice(-12_000, None), slice(12_000, 24_000), slice(9000)])
def test_standstill_within_a_recording_raises_value_error(interval):
    x, _ = make_machine("outer", 1480)
    x[interval] = np.random.default_rng(0).normal(0, 0.1 * x.std(), len(x[interval]))
    with pytest.raises(ValueError, match="cannot be tracked"):
        sk.estimate_rpm(x, 12_000, 1500)


@pytest.mark.parametrize("rpm", [(3000, 600), (100, 3000), (0, 3000), (1, 2, 3), "1500"])
def test_invalid_rpm_raises_value_error(rpm):
    with pytest.raises(ValueError, match="rpm must be"):
        sk.estimate_rpm(TIME, FS, rpm)


def test_long_recording_is_estimated_in_blocks(measure_peak_memory):
    x, expected = make_machine("inner", (1250, 1650), duration=50)
    rpm, peak = measure_peak_memory(lambda: sk.estimate_rpm(x, 12_000, 1350))
    np.testing.assert_allclose(rpm, expected, rtol=0.005)
    assert peak < 4 * x.nbytes


def test_standstill_after_the_first_block_raises_value_error():
    x, _ = make_machine("outer", 1480, duration=14)
    x[10 * 12_000 :] = np.random.default_rng(0).normal(0, 0.1 * x.std(), 4 * 12_000)
    with pytest.raises(ValueError, match=r"cannot be tracked near (9|10)\.\d s"):
        sk.estimate_rpm(x, 12_000, 1500)


def test_standstill_of_a_real_machine_with_weak_harmonics_raises_value_error(real_data):
    for path in sorted(real_data("rigs/turbine").glob("*.npz"))[:5]:
        (x,) = np.load(path)["x"]
        x[-97_656:] = np.random.default_rng(0).normal(x.mean(), 0.03 * x.std(), 97_656)
        with pytest.raises(ValueError, match=r"No harmonic series|cannot be tracked"):
            sk.estimate_rpm(x, 97_656, 1800)


def test_estimate_rpm_on_real_rig_with_wrong_and_right_speed(real_data):
    for path in real_data("rigs/adi_unbalance").glob("3000_*.npz"):
        for x in np.load(path)["x"]:
            with pytest.raises(ValueError, match="No harmonic series"):
                sk.estimate_rpm(x, 20_000, 1500)
        assert sk.estimate_rpm(x, 20_000, 2900).mean() == pytest.approx(3000, rel=0.005)


def test_standstill_is_skipped_by_order_tracking_and_diagnosis():
    options = {"rpm": 1480, "rpm_spread": 0, "duration": 3, "random_state": 0}
    machines = sk.make_bearing_signals(1, faults=["healthy", "outer"], **options)
    is_running = np.arange(5 * 12_000) < 3 * 12_000
    noise = np.random.default_rng(0).normal(0, 0.01, len(is_running))
    signals = np.pad(machines.data, [(0, 0), (0, 2 * 12_000)]) + noise
    rpm = sk.tacho_to_rpm((np.cumsum(is_running) * 1480 / 60 / 12_000 % 1 < 0.1) * 1.0, 12_000)
    assert not rpm[-12_000:].any()
    assert len(sk.resample_by_angle(signals[0], 12_000, rpm, 100)) == pytest.approx(7400, abs=100)
    model = sk.FaultFrequencyClassifier(12_000, machines.orders[0], rpm_channel=-1)
    assert model.predict([[x, rpm] for x in signals]).tolist() == ["healthy", "outer"]


def test_resample_by_angle_keeps_its_accuracy_around_a_standstill():
    rpm = np.interp(TIME, [0, 1, 2.5, 4], [1500, 0, 0, 1500])
    revolutions = (np.cumsum(rpm) - (rpm + rpm[0]) / 2) / 60 / FS
    resampled = sk.resample_by_angle(np.sin(2 * np.pi * 3 * revolutions), FS, rpm, 64)
    expected = np.sin(2 * np.pi * 3 * np.arange(len(resampled)) / 64)
    np.testing.assert_allclose(resampled[20:-20], expected[20:-20], atol=0.01)
