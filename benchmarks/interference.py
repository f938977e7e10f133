"""The interference that test windows receive. It shares no code with sdpkit's augmentation."""

import numpy as np

KINDS = ("white", "pink", "band", "impulsive", "tonal", "machine")
BAND_WIDTH = 0.1  # in cycles per sample: a fifth of the spectrum
FUNDAMENTAL_RANGE = (0.005, 0.16)  # in cycles per sample, so that three harmonics fit


def generate_interference(kind, shape, rng, machine):
    """Return `(windows, times)`. `machine` holds `(recordings, times)` of another machine."""
    n_windows, n_times = shape
    frequencies = np.fft.rfftfreq(n_times)
    if kind == "impulsive":
        return rng.standard_t(2.5, shape)
    if kind == "tonal":
        cycles = rng.uniform(*FUNDAMENTAL_RANGE, (n_windows, 1)) * np.arange(n_times)
        return sum(np.sin(2 * np.pi * (k * cycles + rng.random((n_windows, 1)))) for k in (1, 2, 3))
    if kind == "machine":
        starts = rng.integers(machine.shape[1] - n_times, size=(n_windows, 1))
        return machine[rng.integers(len(machine), size=(n_windows, 1)), starts + np.arange(n_times)]
    white = rng.standard_normal(shape)
    if kind == "pink":
        return np.fft.irfft(np.fft.rfft(white) / np.sqrt(frequencies.clip(frequencies[1])), n_times)
    if kind == "band":
        offsets = frequencies - rng.uniform(0, 0.5 - BAND_WIDTH, (n_windows, 1))
        return np.fft.irfft(np.fft.rfft(white) * ((offsets >= 0) & (offsets < BAND_WIDTH)), n_times)
    return white


def add_interference(X, interference, snr_db):
    """Add `interference` to `(windows, times)`, at `snr_db` relative to each window's power."""
    centered = interference - interference.mean(axis=-1, keepdims=True)
    gain = X.std(axis=-1, keepdims=True) / centered.std(axis=-1, keepdims=True)
    return (X + centered * gain * 10 ** (-snr_db / 20)).astype(np.float32)
