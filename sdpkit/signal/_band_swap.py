"""Replacement of one frequency band of a signal by the same band of a donor signal."""

import numpy as np
from scipy import fft

from sdpkit.signal._statistics import center_signals, safe_reciprocal


def compute_difference_spectrum(signals: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """Return the real FFT ``(channels, bins)`` of ``donor`` minus ``signals``, without their means.

    Both are ``(channels, times)``. The donor is first repeated or truncated to the length of
    ``signals``, and scaled to their RMS.
    """
    centered, rms = center_signals(signals)
    donor_indices = np.arange(signals.shape[1]) % donor.shape[1]
    centered_donor, donor_rms = center_signals(donor[:, donor_indices])
    return fft.rfft(centered_donor * rms * safe_reciprocal(donor_rms) - centered)


def swap_band(signals: np.ndarray, difference: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return ``(channels, times)`` with the donor's band ``(low, high]``, in cycles per sample.

    ``difference`` is from :func:`compute_difference_spectrum`, and serves for any band.
    """
    frequencies = fft.rfftfreq(signals.shape[1])
    is_in_band = (low < frequencies) & (frequencies <= high)
    return signals + fft.irfft(difference * is_in_band, signals.shape[1])
