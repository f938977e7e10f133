"""Mains interference in speed estimation. All frequencies are in cycles per sample."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from sdpkit.signal._spectra import compute_periodogram, estimate_noise_floor
from sdpkit.signal._speed_profile import (
    DECIMATION,
    demodulate_octaves,
    find_local_maxima,
)
from sdpkit.signal._statistics import standardize_signals

MAINS_TOLERANCE = 0.001  # relative deviation of a grid's frequency from its nominal value
MAX_HARMONIC = 12
MIN_TONE_RATIO = 10  # in power, to the noise floor
ZERO_PADDING, FLOOR_WIDTH_BINS = 2, 100  # of the spectrum in which tones are detected
NOTCH_HALF_WIDTH_BINS = 3  # covers the main lobe of a Hann window


def find_mains_tones(
    series: np.ndarray, mains: Sequence[float], max_harmonic: int = MAX_HARMONIC
) -> list[np.ndarray]:
    """Return the frequencies of the tones at harmonics of ``mains``, per reference signal."""
    series = series[:, ::DECIMATION]
    n_fft = fft.next_fast_len(ZERO_PADDING * series.shape[1], real=True)
    power = compute_periodogram(series, np.hanning(series.shape[1]).astype(np.float32), n_fft=n_fft)
    tones = []
    for row, floor in zip(power, estimate_noise_floor(power, FLOOR_WIDTH_BINS), strict=True):
        peaks, centers = find_local_maxima(np.log(row + 1e-30))
        frequencies = centers[row[peaks] > MIN_TONE_RATIO * floor[peaks]] / (n_fft * DECIMATION)
        tones.append(frequencies[match_mains(frequencies, mains, max_harmonic)])
    return tones


def match_mains(
    frequencies: np.ndarray, mains: Sequence[float], max_harmonic: int = 1
) -> np.ndarray:
    """Return a mask of the ``(n,)`` frequencies that match a harmonic of one of ``mains``."""
    multiples = frequencies[:, None] / np.array(mains)
    deviations = multiples / np.rint(multiples).clip(1, max_harmonic) - 1
    return (np.abs(deviations) < MAINS_TOLERANCE).any(axis=1)


def subtract_tones(series: np.ndarray, tones: Sequence[np.ndarray]) -> np.ndarray:
    """Return ``(rows, samples)`` without the tones at each row's frequencies in ``tones``.

    Unlike a notch filter, subtraction keeps a shaft harmonic that is less than a bin away.
    """
    result, indices = series.copy(), np.arange(series.shape[1])
    weights = np.hanning(len(indices)).astype(np.float32)
    weights *= 2 / weights.sum()
    for row, frequencies in zip(result, tones, strict=True):
        for frequency in frequencies:
            cycles = frequency * indices
            phase = (cycles - np.rint(cycles)).astype(np.float32) * np.float32(2 * np.pi)
            for basis in (np.cos(phase), np.sin(phase)):
                row -= (row * weights) @ basis * basis
    return result


def detect_synchronous_rotation(x: np.ndarray, frequency: float) -> bool:
    """Return whether the random part of ``(times,)`` is modulated at this mains frequency.

    Rotation does that once per revolution. Electrical interference is periodic, so a comb filter
    removes it, and magnetic forces modulate at twice the mains frequency.
    """
    n_fft = fft.next_fast_len(len(x), real=True)
    window = np.sin(np.linspace(0, np.pi, len(x), dtype=np.float32)) ** 2
    spectrum = fft.rfft(standardize_signals(x)[0] * window, n_fft, norm="forward")
    multiples = np.arange(len(spectrum), dtype=np.float32) / (frequency * n_fft)
    half_widths = NOTCH_HALF_WIDTH_BINS / (frequency * n_fft) + MAINS_TOLERANCE * multiples
    spectrum[np.abs(multiples - np.rint(multiples)) < half_widths] = 0
    max_frequency = min(MAX_HARMONIC * frequency, 0.5)
    references, step = demodulate_octaves(spectrum, len(x), max_frequency)
    return any(map(len, find_mains_tones(references[1:], [step * frequency], max_harmonic=1)))
