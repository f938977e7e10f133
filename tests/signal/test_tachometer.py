import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.signal import butter, sosfilt

import sdpkit as sk

FS = 20_000
TIME = np.arange(4 * FS) / FS
RPM = 900 + 150 * TIME + 20 * np.sin(2 * TIME)
REVOLUTIONS = np.cumsum(RPM) / 60 / FS
INTERIOR = slice(FS // 5, -FS // 5)


@pytest.mark.parametrize(
    ("pulses_per_rev", "duty_cycle"), [(1, 0.01), (1, 0.5), (2, 0.9), (60, 0.5)]
)
@pytest.mark.parametrize("gain", [5, -1e-3])
def test_tacho_to_rpm_on_noisy_signal_with_missed_pulses(pulses_per_rev, duty_cycle, gain):
    rng = np.random.default_rng(0)
    pulse_number, phase = np.divmod(REVOLUTIONS * pulses_per_rev, 1)
    is_missed = np.isin(pulse_number, [9, 30, 31, 55])
    pulses = gain * (((phase < duty_cycle) & ~is_missed) + rng.normal(3, 0.07, len(TIME)))
    rpm = sk.tacho_to_rpm(pulses, FS, pulses_per_rev)
    assert rpm.shape == pulses.shape
    np.testing.assert_allclose(rpm[INTERIOR], RPM[INTERIOR], rtol=0.003)


def test_tacho_to_rpm_on_times_with_spurious_and_missed_pulses_and_uneven_marks():
    marks = np.arange(0, REVOLUTIONS[-1] - 1)[:, None] + [0.1, 0.58]
    times = np.interp(marks.ravel(), REVOLUTIONS, TIME)
    times = np.sort(np.r_[np.delete(times, [20, 71]), times[40] + 0.002, times[90] + 0.011])
    rpm = sk.tacho_to_rpm(times, FS, pulses_per_rev=2, n_samples=len(TIME))
    np.testing.assert_allclose(rpm[INTERIOR], RPM[INTERIOR], rtol=0.012)
    assert np.median(np.abs(rpm / RPM - 1)) < 2e-4


@pytest.mark.parametrize("missed", [1, 2, 3, 4, 5])
def test_tacho_to_rpm_with_five_pulse_intervals(missed):
    times = np.delete(np.arange(7) / 10, missed)
    np.testing.assert_allclose(sk.tacho_to_rpm(times, fs=100), 600)


@pytest.mark.parametrize(
    ("pulses", "message"),
    [
        (np.zeros(1000), "Found 0 pulses"),
        (np.random.default_rng(0).normal(size=10_000), "irregular"),
        (np.ones((2, 100)), "one signal"),
    ],
)
def test_invalid_pulses_raise_value_error(pulses, message):
    with pytest.raises(ValueError, match=message):
        sk.tacho_to_rpm(pulses, FS)


def make_pulses(rpm, pulses_per_rev, phase=0.3):
    return 5.0 * ((np.cumsum(rpm / 60 / FS) * pulses_per_rev + phase) % 1 < 0.3)


STANDSTILL_PROFILES = {
    "stop": ([0, 2, 2.001], [1500, 1500, 0]),
    "start": ([1.5, 1.501], [0, 1500]),
    "pause": ([1, 1.001, 2.513, 2.514], [1500, 0, 0, 700]),
    "coast-down": ([0, 2], [1500, 0]),
    "run-up": ([1.5, 4], [0, 1500]),
    "coast-down and run-up": ([0, 1.3, 2.8, 4], [1500, 0, 0, 1500]),
}


@pytest.mark.parametrize("profile", STANDSTILL_PROFILES)
@pytest.mark.parametrize("pulses_per_rev", [1, 4, 60])
@pytest.mark.parametrize("phase", [0.05, 0.4, 0.95])
def test_speed_is_zero_at_standstill(profile, pulses_per_rev, phase):
    expected = np.interp(TIME, *STANDSTILL_PROFILES[profile])
    rpm = sk.tacho_to_rpm(make_pulses(expected, pulses_per_rev, phase), FS, pulses_per_rev)
    window = FS // 2  # the instant of a stop is known only to within a pulse period or two
    np.testing.assert_array_equal(rpm[maximum_filter1d(expected, window) == 0], 0)
    is_running = minimum_filter1d(expected, window) > 0
    np.testing.assert_allclose(rpm[is_running], expected[is_running], atol=15)


@pytest.mark.parametrize("joint_width", [0.2, 0.4, 0.5, 1.3, 1.5, 1.7, 2, 3])
@pytest.mark.parametrize("n_marks", [8, 32])
def test_zebra_tape_joint_causes_no_error(joint_width, n_marks):
    marks = np.arange(n_marks) / (n_marks - 1 + joint_width)
    angles = (np.arange(REVOLUTIONS[-1] - 1)[:, None] + marks).ravel()
    times = np.delete(np.interp(angles, REVOLUTIONS, TIME), [20 * n_marks + 3, 40 * n_marks + 4])
    rpm = sk.tacho_to_rpm(times, FS, n_marks)
    np.testing.assert_allclose(rpm, RPM[: len(rpm)], rtol=0.005)


def test_permanently_missing_marks_are_interpolated():
    numbers = np.flatnonzero(np.arange(3000) % 60 < 58)
    np.testing.assert_allclose(sk.tacho_to_rpm(numbers / 1500, FS, 60), 1500)


@pytest.mark.parametrize("pulses_per_rev", [1, 2, 30, 200])
@pytest.mark.parametrize("seed", range(3))
def test_fifth_of_pulses_missing(pulses_per_rev, seed):
    numbers = (REVOLUTIONS * pulses_per_rev).astype(int)
    is_kept = np.random.default_rng(seed).random(numbers[-1] + 1) > 0.2
    pulses = make_pulses(RPM, pulses_per_rev, phase=0) * is_kept[numbers]
    np.testing.assert_allclose(sk.tacho_to_rpm(pulses, FS, pulses_per_rev), RPM, rtol=0.02)


@pytest.mark.parametrize("bandwidth", [20, 300, 2000, 9000])
@pytest.mark.parametrize("pulses_per_rev", [1, 2, 60])
def test_noise_raises_value_error(bandwidth, pulses_per_rev):
    sections = butter(4, bandwidth, fs=FS, output="sos")
    noise = sosfilt(sections, np.random.default_rng(0).normal(size=len(TIME)))
    for signal in (noise, np.sign(noise)):
        with pytest.raises(ValueError, match="irregular"):
            sk.tacho_to_rpm(signal, FS, pulses_per_rev)


@pytest.mark.parametrize("frequency", [49.95, 60.02, 100])
@pytest.mark.parametrize(
    ("third_harmonic", "noise_rms"), [(0, 0), (0.3, 0.05), (-0.9, 0.05), (0, 0.3)]
)
def test_mains_interference_raises_value_error(frequency, third_harmonic, noise_rms):
    phase = 2 * np.pi * frequency * TIME
    noise = np.random.default_rng(0).normal(0, noise_rms, len(TIME))
    with pytest.raises(ValueError, match=r"mains interference|irregular"):
        sk.tacho_to_rpm(np.sin(phase) + third_harmonic * np.sin(3 * phase) + noise, FS)


def test_square_wave_at_mains_frequency_and_sine_at_another_are_pulses():
    square_wave = make_pulses(np.full(len(TIME), 3000.0), 1)
    np.testing.assert_allclose(sk.tacho_to_rpm(square_wave, FS), 3000, rtol=0.002)
    np.testing.assert_allclose(sk.tacho_to_rpm(np.sin(2 * np.pi * 49 * TIME), FS), 2940, rtol=0.002)


def test_bipolar_pulses_of_a_magnetic_pickup():
    phase = REVOLUTIONS % 1
    pulses = np.sin(2 * np.pi * phase / 0.02) * (phase < 0.02)
    pulses += np.random.default_rng(0).normal(0, 0.02, len(TIME))
    np.testing.assert_allclose(sk.tacho_to_rpm(pulses, FS), RPM, rtol=0.005)


def test_drifting_channel_raises_value_error():
    for drift in np.random.default_rng(0).normal(size=(50, 3000)).cumsum(axis=1):
        with pytest.raises(ValueError, match=r"expected at least|irregular"):
            sk.tacho_to_rpm(drift, FS)


NOISE = np.random.default_rng(0).normal(size=len(TIME))
CHANGING_LEVELS = {
    "drift": lambda pulses: pulses + 2.5 * TIME,
    "offset step": lambda pulses: pulses + 4 * (TIME > 2),
    "lower pulses": lambda pulses: pulses * np.where(TIME < 2, 1, 0.2),
    "lower pulses in the middle": lambda pulses: pulses * np.where(abs(TIME - 2) < 1, 0.2, 1),
    "fading pulses": lambda pulses: pulses * np.exp(-0.7 * TIME),
}


@pytest.mark.parametrize("change", CHANGING_LEVELS)
@pytest.mark.parametrize("pulses_per_rev", [1, 6, 32])
def test_changing_pulse_level_is_no_standstill(change, pulses_per_rev):
    signal = CHANGING_LEVELS[change](make_pulses(RPM, pulses_per_rev)) + 0.01 * NOISE
    rpm = sk.tacho_to_rpm(signal, FS, pulses_per_rev)
    np.testing.assert_allclose(rpm[INTERIOR], RPM[INTERIOR], rtol=0.03)


def test_run_up_with_a_magnetic_pickup_whose_amplitude_follows_the_speed():
    expected = np.linspace(150, 3000, len(TIME))
    signal = expected * np.sin(2 * np.pi * 10 * np.cumsum(expected) / 60 / FS) + 5 * NOISE
    rpm = sk.tacho_to_rpm(signal, FS, pulses_per_rev=10)
    np.testing.assert_allclose(rpm[INTERIOR], expected[INTERIOR], rtol=0.02)


@pytest.mark.parametrize(
    "interference",
    [0.5 * NOISE, 0.6 * np.sin(2 * np.pi * 50 * TIME), 0.25 * np.sin(2 * np.pi * 43 * TIME)],
    ids=["noise", "mains", "weak tone"],
)
def test_interference_at_standstill_gives_no_speed(interference):
    rpm = sk.tacho_to_rpm(make_pulses(3000 * (TIME < 2), 1) + interference, FS)
    np.testing.assert_allclose(rpm[TIME < 1.8], 3000, rtol=0.01)
    np.testing.assert_array_equal(rpm[TIME > 2.2], 0)
