"""Periodograms, band averages, band envelopes and the noise floor of a spectrum."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy import fft

from sdpkit.signal._interpolation import interpolate_linear


def compute_periodogram(
    segments: np.ndarray,
    window: np.ndarray | None = None,
    *,
    detrend: Literal["mean", "weighted"] | None = None,
    n_fft: int | None = None,
    n_bins: int | None = None,
) -> np.ndarray:
    """Return the unscaled power ``(..., n_bins)`` of the real FFT of ``(..., times)`` segments.

    ``detrend`` subtracts each segment's mean, plain or weighted by a ``window`` of unit sum, before
    the ``(times,)`` window is applied. ``n_fft`` zero-pads, and the lowest ``n_bins`` are kept.
    """
    if detrend == "mean":
        segments = segments - segments.mean(axis=-1, keepdims=True)
    elif detrend == "weighted" and window is not None:
        segments = segments - np.einsum("...t,t->...", segments, window)[..., None]
    if window is not None:
        segments = segments * window
    amplitude = np.abs(fft.rfft(segments, n_fft)[..., :n_bins])
    return np.square(amplitude, out=amplitude)


def compute_welch_spectrum(
    signals: np.ndarray, starts: np.ndarray, window: np.ndarray, **options: Any
) -> np.ndarray:
    """Average the periodograms of the segments of ``(..., times)`` at the indices ``starts``.

    This is Welch's method. ``window`` and the ``options`` are those of :func:`compute_periodogram`.
    """
    segments = (signals[..., start : start + len(window)] for start in starts)
    powers = (compute_periodogram(segment, window, **options) for segment in segments)
    return sum(powers, start=next(powers)) / len(starts)


def average_bands(values: np.ndarray, bands: int | np.ndarray) -> np.ndarray:
    """Average ``(..., bins)`` in at most ``bands`` equal bands, or between those edge indices."""
    edges = bands
    if not isinstance(edges, np.ndarray):
        edges = np.unique(np.linspace(0, values.shape[-1], edges + 1).astype(int))
    return np.add.reduceat(values[..., : edges[-1]], edges[:-1], axis=-1) / np.diff(edges)


def compute_band_envelopes(bands: Sequence[np.ndarray], n_samples: int) -> np.ndarray:
    """Return the Hilbert envelopes ``(bands, n_samples)`` of slices of a one-sided spectrum.

    Each complex slice of at most ``n_samples`` bins is shifted to 0 Hz and transformed back without
    scaling, so its envelope spans the whole signal at a lower sample rate.
    """
    baseband = np.zeros((len(bands), n_samples), bands[0].dtype)
    for row, band in zip(baseband, bands, strict=True):
        row[: len(band)] = band
    return np.abs(fft.ifft(baseband, norm="forward", overwrite_x=True))


def estimate_noise_floor(power: np.ndarray, width: int, n_averaged: float = 1.0) -> np.ndarray:
    """Return the mean noise power under each bin of ``(rows, bins)``, by a blockwise median.

    Blocks have ``width`` bins, and narrow towards 0 Hz, so that a steep floor there (as from random
    impacts) is not taken for a peak. Each row is the mean of ``n_averaged`` independent spectra.
    """
    n_bins = power.shape[1]
    width = max(1, min(width, n_bins))
    n_blocks = n_bins // width
    narrow_spans = [(0, max(1, width // 4)), (width // 8, max(1, width // 2))]
    blocks = [power[:, None, start:stop] for start, stop in narrow_spans]
    blocks.append(power[:, : n_blocks * width].reshape(len(power), n_blocks, width))
    medians = np.hstack([np.sort(block)[..., block.shape[-1] // 2] for block in blocks])
    log_floor = np.log(medians + np.float32(1e-30))
    # The median of a noise periodogram is ln 2 times its mean. Averaging brings the two closer.
    log_floor -= math.log(1 - (1 - math.log(2)) / max(n_averaged, 1))
    narrow_centers = [(start + stop) / 2 for start, stop in narrow_spans]
    centers = np.concatenate([narrow_centers, (np.arange(n_blocks) + 0.5) * width])
    positions = np.interp(np.arange(n_bins), centers, np.arange(len(centers)))
    return np.exp(interpolate_linear(log_floor, positions))
