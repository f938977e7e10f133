"""Time-domain statistics and normalisation of signals of shape ``(..., times)``."""

import numpy as np

MEAN_ROUNDING_ERROR = 1e-13  # an RMS under this fraction of the mean is float64 rounding


def center_signals(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero-mean float64 signals, and their RMS ``(..., 1)``: exactly 0 if constant."""
    mean = signals.mean(axis=-1, keepdims=True, dtype=np.float64)
    centered = signals - mean
    rms = np.sqrt(np.einsum("...t,...t->...", centered, centered) / signals.shape[-1])[..., None]
    rms[rms <= MEAN_ROUNDING_ERROR * np.abs(mean)] = 0
    return centered, rms


def standardize_signals(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 signals of zero mean and unit RMS, and their original RMS ``(..., 1)``.

    The scaling is done in float64, so the result does not depend on the signals' unit.
    """
    centered, rms = center_signals(signals)
    return np.multiply(centered, safe_reciprocal(rms), out=np.empty(signals.shape, np.float32)), rms


def find_constant_windows(windows: np.ndarray) -> np.ndarray:
    """Return a mask ``(n,)`` of the ``(n, channels, times)`` that are constant on all channels."""
    mask = (windows[..., 0] == windows[..., windows.shape[-1] // 2]).all(axis=1)  # a cheap test
    if mask.any():
        mask[mask] = (windows[mask] == windows[mask][..., :1]).all(axis=(1, 2))
    return mask


def compute_kurtosis(centered: np.ndarray) -> np.ndarray:
    """Return the kurtosis ``(...)`` of zero-mean signals: 3 if Gaussian, and 0 if constant."""
    squares = np.square(centered)
    squares *= safe_reciprocal(squares.mean(axis=-1, keepdims=True))
    return np.einsum("...t,...t->...", squares, squares) / squares.shape[-1]


def safe_reciprocal(values: np.ndarray) -> np.ndarray:
    """Return ``1 / values``, with 0 where ``values`` is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)
