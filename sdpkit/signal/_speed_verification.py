"""Tests that the shaft turns, and at the tracked speed, throughout a recording."""

import numpy as np

from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._shaft_harmonics import (
    HARMONICS,
    MIN_PEAK_RATIO,
    compute_segment_spectra,
    divide_by_floor,
)

SECTION_REVOLUTIONS = 8
DEVIATIONS = np.outer((-1, 1), np.arange(0.04, 0.25, 0.01)).ravel()  # from the tracked speed
MAX_CONTRARY_EVIDENCE = 1  # cumulated over consecutive sections
MIN_RMS_FRACTION = 0.1  # of the median section's: under it the machine has stopped


def find_inactive_section(x: np.ndarray, samples_per_revolution: float) -> int | None:
    """Return the central index of the first section of ``(times,)`` with a far lower RMS, if any.

    This shows a standstill where the harmonics are too weak for :func:`find_untracked_section`.
    """
    size = min(round(SECTION_REVOLUTIONS * samples_per_revolution), len(x) // 2)
    rms = x[len(x) % size :].reshape(-1, size).std(axis=1, dtype=float)
    is_inactive = rms < MIN_RMS_FRACTION * np.median(rms)
    return (
        len(x) % size + int(is_inactive.argmax()) * size + size // 2 if is_inactive.any() else None
    )


def find_untracked_section(variants: np.ndarray, samples_per_revolution: float) -> int | None:
    """Return the central sample index of the first section that contradicts the tracked speed.

    A matched filter weights each harmonic by its mean level. In each section, its response at the
    tracked speed is compared with that at other speeds, and with half its mean, which
    stands for a standstill. A CUSUM test cumulates the differences, and None means that it passes.

    ``variants`` is ``(n, rows, samples)``, with and without mains interference. A peak must be in
    all, since subtracting a tone creates one wherever it had ceased.
    """
    size = min(round(SECTION_REVOLUTIONS * samples_per_revolution), variants.shape[-1] // 2)
    power, starts, bins_per_order = compute_segment_spectra(variants, size, samples_per_revolution)
    levels = np.log1p(divide_by_floor(power, bins_per_order).min(axis=0) / MIN_PEAK_RATIO)
    levels -= levels.mean(axis=-1, keepdims=True)

    harmonics = HARMONICS[: int(samples_per_revolution / 2) - 1]
    bins = np.outer(1 + np.r_[0, DEVIATIONS], harmonics) * bins_per_order
    levels = interpolate_linear(levels, bins.clip(max=levels.shape[-1] - 1))
    weights = levels[:, :, 0].mean(axis=1).clip(min=1e-9)
    weights /= np.sqrt(harmonics)  # or a gear's sidebands would match one harmonic further on
    responses = np.einsum("rsdh,rh->sd", levels, weights / np.linalg.norm(weights))
    tracked = responses[:, :1]
    evidence = np.insert(responses[:, 1:], 0, tracked.mean() / 2, axis=1) - tracked
    totals = np.cumulative_sum(evidence, axis=0, include_initial=True)
    is_contradicted = (totals - np.minimum.accumulate(totals)).max(axis=1) > MAX_CONTRARY_EVIDENCE
    if not is_contradicted.any():
        return None
    return int(starts[is_contradicted.argmax() - 1]) + size // 2
