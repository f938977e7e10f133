from dataclasses import asdict, replace

import numpy as np
import pytest

import sdpkit as sk
from sdpkit.monitoring._tuning import IndicatorTuning
from sdpkit.signal._quality import QualityTuning
from sdpkit.signal._vibration_levels import _interpolate_peak

FS = 20_480
GRAVITY = 9806.65  # mm/s²


def make_sine(frequency, duration=1.0, phase=0.7):
    return np.sin(2 * np.pi * frequency * np.arange(int(duration * FS)) / FS + phase)


def compute_indicators(x, **options):
    indicators = sk.ConditionIndicators(FS, **{"unit": "g"} | options).set_output(
        transform="pandas"
    )
    return indicators.fit_transform([x]).iloc[0]


@pytest.mark.parametrize("frequency", [11.1, 24.7, 160, 985.5])
@pytest.mark.parametrize("duration", [1, 4])
@pytest.mark.parametrize(("unit", "per_g"), [("g", 1), ("mg", 1000), ("m/s2", 9.80665)])
def test_sine_indicators_match_closed_forms(frequency, duration, unit, per_g):
    actual = compute_indicators(0.3 * per_g * make_sine(frequency, duration), unit=unit)
    expected = [
        0.3 * per_g / 2**0.5,
        0.3 * per_g,
        2**0.5,
        1.5,
        0.3 * GRAVITY / (2 * np.pi * frequency) / 2**0.5,
    ]
    np.testing.assert_allclose(actual, expected, rtol=0.02)


def test_white_noise_indicators_match_closed_forms():
    actual = compute_indicators(np.random.default_rng(0).normal(size=400 * FS))
    velocity = GRAVITY * np.sqrt(2 / FS * (1 / 10 - 1 / 1000)) / (2 * np.pi)
    np.testing.assert_allclose(actual[["rms", "kurtosis", "velocity_rms"]], [1, 3, velocity], 0.02)


@pytest.mark.parametrize("duration", [1, 4])
def test_velocity_excludes_offset_drift_and_out_of_band_tones(duration):
    x, time = 0.05 * make_sine(50, duration), np.arange(duration * FS) / FS
    interference = (
        9 + 2 * time + np.exp(-time) + 0.5 * make_sine(1.3, duration) + make_sine(3000, duration)
    )
    assert compute_indicators(x + interference).velocity_rms == pytest.approx(
        compute_indicators(x).velocity_rms, rel=0.02
    )


@pytest.mark.parametrize("nominal_rpm", [1480, 1450])
def test_shaft_amplitudes_tolerate_speed_error(nominal_rpm):
    actual = compute_indicators(
        0.2 * make_sine(1480 / 60) + 0.05 * make_sine(1480 / 30) + make_sine(107), rpm=nominal_rpm
    )
    np.testing.assert_allclose(actual[["amplitude_1x", "amplitude_2x"]], [0.2, 0.05], rtol=0.003)


def test_run_up_is_order_tracked_and_columns_have_channel_prefixes():
    rpm = np.linspace(1200, 1800, 2 * FS)
    x = np.sin(2 * np.pi * np.cumsum(rpm) / 60 / FS)
    actual = compute_indicators(np.array([x, rpm, 0 * x + 5]), rpm_channel=1)
    assert actual["ch0_amplitude_1x"] == pytest.approx(1, rel=0.02)
    assert len(actual) == 18
    assert actual.filter(like="ch2_velocity").isna().all()
    np.testing.assert_allclose(actual.filter(like="ch2_").dropna(), np.zeros(6), atol=1e-9)


@pytest.mark.parametrize(
    ("group", "support", "bounds"),
    [
        (1, "rigid", (2.3, 4.5, 7.1)),
        (1, "flexible", (3.5, 7.1, 11)),
        (2, "rigid", (1.4, 2.8, 4.5)),
        (2, "flexible", (2.3, 4.5, 7.1)),
    ],
)
def test_zones_use_the_sensor_with_maximum_velocity(group, support, bounds):
    velocities = np.outer(bounds, (0.98, 1.02)).ravel()
    unit_velocity = make_sine(50) * 2**0.5 * 2 * np.pi * 50 / GRAVITY
    X = [np.outer([0.1, velocity], unit_velocity) for velocity in velocities]
    assert "".join(sk.ConditionIndicators(FS, "g").zones(X, group, support)) == "ABBCCD"


@pytest.mark.parametrize("unit", ["V", 9.81, ["g", "g"], [9.81]])
def test_invalid_unit_raises_value_error(unit):
    with pytest.raises(ValueError, match="unit must"):
        compute_indicators(make_sine(50), unit=unit)


def test_peak_interpolation_recovers_a_gaussian_and_ignores_a_convex_slope():
    gaussian = np.exp(-0.1 * (np.arange(5) - 2.4) ** 2)
    convex_slope = np.exp(0.1 * np.arange(5) ** 2)
    actual = _interpolate_peak(np.array([gaussian, convex_slope, np.zeros(5)]), 2)
    np.testing.assert_allclose(actual, [1, convex_slope[3], 0])


def test_tuning_is_saved_and_applied(tmp_path):
    X, indicators = [make_sine(100)], sk.ConditionIndicators(FS, rpm=5400)  # 10% too low
    assert indicators.fit_transform(X)[0, -2] < 0.01
    indicators.tuning_ = replace(indicators.tuning_, speed_tolerance=0.15)
    sk.save_model(indicators, tmp_path / "model")
    assert sk.load_model(tmp_path / "model").transform(X)[0, -2] == pytest.approx(1, rel=0.01)


def test_tuning_is_saved_without_fit(tmp_path):
    sk.save_model(sk.ConditionIndicators(FS), tmp_path / "model")
    expected = sk.ConditionIndicators(FS).fit([make_sine(50)]).tuning_
    assert sk.load_model(tmp_path / "model").tuning_ == expected


def test_tuning_defaults_are_those_of_version_1():
    """Older files rely on the field defaults. To retune, override DEFAULT_INDICATOR_TUNING."""
    assert asdict(IndicatorTuning()) == {
        "speed_tolerance": 0.04,
        "edge_tolerance": 0.001,
        "min_cycles": None,
        "segment_samples": None,
        "segment_cycles": 16,
        "frame_cycles": None,
        "has_shaft_velocities": False,
        "quality": asdict(QualityTuning()),
    }


def make_acceleration(velocity_rms, frequency, duration=1.0):
    """Return a sine in g, given its velocity in mm/s."""
    return velocity_rms * 2**0.5 * 2 * np.pi * frequency / GRAVITY * make_sine(frequency, duration)


def assess_zone(x, fs=FS, **options):
    indicators = sk.ConditionIndicators(fs, **{"unit": "g"} | options)
    return indicators.assess_zones([x], 2, "rigid").iloc[0]


@pytest.mark.parametrize("unit", [None, [None], ["V"]])
def test_no_velocity_and_no_zone_without_a_unit(unit):
    actual = compute_indicators(make_sine(50), unit=unit, rpm=3000)
    assert actual.filter(like="velocity").empty
    assert actual.notna().all()
    with pytest.raises(ValueError, match="needs the signals' unit"):
        assess_zone(make_sine(50), unit=unit)


@pytest.mark.parametrize("duration", [0.41, 1, 10])
def test_velocities_agree_between_quantities(duration):
    shaft_frequency, tones = 24.7, {1: 3.0, 2: 1.5, 7.3: 2.0}  # mm/s RMS by order
    scales = {"m/s²": (1e-3, 1), "in/s": (1 / 25.4, 0), "µm": (1e3, -1)}
    x = [
        sum(
            factor
            * velocity
            * 2**0.5
            * (2 * np.pi * order * shaft_frequency) ** exponent
            * make_sine(order * shaft_frequency, duration)
            for order, velocity in tones.items()
        )
        for factor, exponent in scales.values()
    ]
    actual = compute_indicators(np.array(x), unit=list(scales), rpm=1450).filter(like="velocity")
    np.testing.assert_allclose(actual, 3 * [np.linalg.norm([*tones.values()]), 3, 1.5], rtol=0.01)


@pytest.mark.parametrize("unit", [["g", None], ["g", "rpm", None]])
def test_units_may_include_the_speed_channel(unit):
    x = make_acceleration(2, 25)
    row = np.array([x, np.full(FS, 1500), x])
    actual = compute_indicators(row, unit=unit, rpm_channel=1)
    np.testing.assert_allclose(actual.filter(like="velocity_rms"), [2, np.nan], rtol=0.01)
    result = assess_zone(row, unit=unit, rpm_channel=1)
    assert (result.zone, result.channel) == ("unknown", 2)


@pytest.mark.parametrize(("true_rpm", "rpm"), [(130, 130), (360, 360), (590, 610), (640, 640)])
def test_band_follows_the_speed(true_rpm, rpm):
    result = assess_zone(make_acceleration(8, true_rpm / 60, duration=2), rpm=rpm)
    assert (result.zone, result.reason) == ("D", "")
    assert result.velocity_rms == pytest.approx(8, rel=0.02)


NOISE = np.random.default_rng(0).normal(0, 1e-3, FS)
STOPPING_RPM = np.linspace(1500, -500, FS).clip(min=0)


@pytest.mark.parametrize(
    ("x", "options", "reason", "has_velocity"),
    [
        (make_acceleration(5, 24.7)[:1024], {}, "too short", False),
        (make_acceleration(5, 6), {"rpm": 360}, "too short", False),
        (make_acceleration(1, 24.7, 4)[::32], {"fs": FS / 32}, "too low", False),
        (make_acceleration(5, 1.5, 4), {"rpm": 90}, "below the band", False),
        (make_acceleration(5, 6, 4), {"rpm": 360, "band": (10, 1000)}, "below the band", False),
        (np.zeros(FS), {}, "dead", False),
        (np.rint(NOISE * 500) / 500, {}, "dead", False),
        (make_acceleration(2, 24.7) * (np.arange(FS) < FS / 3), {}, "drops out", False),
        (np.array([NOISE, 0 * NOISE]), {"rpm_channel": 1}, "stopped", False),
        (np.array([NOISE, STOPPING_RPM]), {"rpm_channel": 1}, "stopped", False),
        (NOISE, {}, "noise", True),
        ((make_acceleration(3, 24.7) + 50 * NOISE).clip(-0.1, 0.1), {}, "clipped", True),
        (make_acceleration(8, 6, 4), {}, "give rpm", True),
    ],
)
def test_invalid_recording_has_no_zone(x, options, reason, has_velocity):
    result = assess_zone(x, **options)
    assert result.zone == "unknown"
    assert reason in result.reason
    indicators = sk.ConditionIndicators(**{"fs": FS, "unit": "g"} | options)
    assert np.isfinite(indicators.transform([x])[0, 4]) == has_velocity


def test_dead_sensor_hides_no_zone_d_and_permits_no_other():
    X = [[np.zeros(FS), make_acceleration(velocity, 24.7)] for velocity in (1, 4, 5)]
    zones = sk.ConditionIndicators(FS, "g").zones(X, 2, "rigid")
    assert zones.tolist() == ["unknown", "unknown", "D"]


@pytest.mark.parametrize(("rpm", "duration"), [(1480, 0.1), (400_000, 1)])
def test_unresolved_shaft_harmonics_are_nan(rpm, duration):
    actual = compute_indicators(make_sine(24.7, duration), rpm=rpm)
    assert actual.filter(regex="_[12]x$").isna().tolist() == 4 * [True]


def test_file_units_give_the_zone(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    x = make_acceleration(1, 24.7) + NOISE
    channels = [
        nptdms.ChannelObject("pump", name, scale * x, {"wf_increment": 1 / FS, "unit_string": unit})
        for name, unit, scale in [("drive end", "m/s²", GRAVITY / 1000), ("fan end", "g", 1)]
    ]
    with nptdms.TdmsWriter(tmp_path / "pump.tdms") as writer:
        writer.write_segment(channels)
    recording = sk.read_recording(tmp_path / "pump.tdms")
    result = assess_zone(recording.data, recording.fs, unit=recording.units)
    assert (result.zone, result.velocity_rms) == ("A", pytest.approx(1, rel=0.01))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_of_a_long_recording(dtype, measure_peak_memory):
    x = make_acceleration(3, 25, duration=50).astype(dtype)
    indicators = sk.ConditionIndicators(FS, "g", rpm=1480)
    (values, zones), peak = measure_peak_memory(
        lambda: (indicators.transform([x]), indicators.zones([x], 2, "rigid"))
    )
    np.testing.assert_allclose(values[0, [4, 7]], 3, rtol=0.005)
    assert zones == "C"
    assert peak < 4 * x.nbytes


def test_model_with_original_tuning_keeps_its_columns_and_values(tmp_path):
    X = [make_acceleration(5, 24.7)[:4096], np.zeros(FS)]
    indicators = sk.ConditionIndicators(FS, "g", rpm=1480, band=(10, 1000)).fit(X)
    indicators.tuning_ = IndicatorTuning()
    sk.save_model(indicators, tmp_path / "model")
    values = sk.load_model(tmp_path / "model").transform(X)
    assert values.shape == (2, 7)
    np.testing.assert_allclose(values[:, 4], [5, 0], rtol=0.02)


@pytest.mark.parametrize("start", [0, 0.7, 1.5, 2.2, 3])
def test_velocity_rms_counts_a_burst_at_any_time(start):
    time = np.arange(4 * FS) / FS
    velocity = 10 * 2**0.5 * make_sine(50, 4) * ((start <= time) & (time < start + 1))
    actual = compute_indicators(velocity + 0.1 * make_sine(25, 4), unit="mm/s")
    assert actual["velocity_rms"] == pytest.approx(5, rel=0.12)
