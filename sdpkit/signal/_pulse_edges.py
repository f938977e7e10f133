"""The rising edges in a tachometer's signal, whose height and offset may change."""

from typing import NamedTuple

import numpy as np

from sdpkit.signal import _pulses

N_OUTLIERS = 3  # samples at each extreme that do not affect the low and high level
N_LEVEL_ITERATIONS = 3
HYSTERESIS = 0.2  # to each side of the threshold, as a fraction of the pulse height
MIN_ANALOG_FRACTION = 0.05  # of an analogue signal's samples, that are between its two levels
MIN_ANALOG_PULSES = 8  # fewer may be regular by chance, or irregular in a coast-down
MAINS_HARMONICS = np.outer((50, 60), range(1, 8)).ravel()  # in Hz
MAINS_TOLERANCE = 0.003  # relative
# A gap is searched for pulses of other levels from a standstill's duration, within these limits.
GAP_PERIOD_LIMITS = 3, _pulses.MAX_MISSED_PULSES + 1
MIN_HEIGHT_RATIO = 1 / 8  # of those pulses to the ones around them; lower ones are interference


class Edges(NamedTuple):
    """The edges of a signal at one threshold."""

    indices: np.ndarray  # fractional
    height: float = 0.0  # the high level minus the low one
    is_analog: bool = False  # like a sine, which has 16% of its samples near the threshold


def find_rising_edges(signal: np.ndarray) -> Edges:
    """Return the edges at which ``(times,)`` rises through its middle level."""
    n_outliers = min(N_OUTLIERS, len(signal) // 2 - 1)
    low, high = np.sort(signal)[[n_outliers, -1 - n_outliers]]
    if low == high:
        return Edges(np.empty(0))
    signal = signal.clip(low, high)
    threshold = (low + 2 * high) / 3  # the middle is the baseline of a magnetic pickup's pulses
    for _ in range(N_LEVEL_ITERATIONS):  # two-means clustering, which suits any duty cycle
        is_high = signal > threshold
        low, high = signal[~is_high].mean(), signal[is_high].mean()
        threshold = (low + high) / 2
    # A Schmitt trigger ignores samples near the threshold, so that a noisy edge counts once.
    indices = np.flatnonzero(np.abs(signal - threshold) > HYSTERESIS * (high - low))
    is_high = signal[indices] > threshold
    triggers = indices[1:][is_high[1:] & ~is_high[:-1]]
    crossings = np.flatnonzero((signal[:-1] <= threshold) & (signal[1:] > threshold))
    before = crossings[np.searchsorted(crossings, triggers) - 1]  # the last before each trigger
    fractions = (threshold - signal[before]) / (signal[before + 1] - signal[before])
    is_analog = 1 - len(indices) / len(signal) > MIN_ANALOG_FRACTION
    return Edges(before + fractions, high - low, is_analog)


def add_edges_in_gaps(
    signal: np.ndarray, edges: Edges, fs: float, pulses_per_rev: int
) -> np.ndarray:
    """Return the indices of ``edges``, and of the pulses that miss their threshold.

    A magnetic pickup's pulses shrink with the speed, and any sensor's offset may drift. So each
    long gap, also at either end, is searched recursively with its own threshold.
    """
    periods = np.pad(_pulses.estimate_periods(np.diff(edges.indices)), 1, "edge")
    bounds, parts = np.r_[0, edges.indices, len(signal)], [edges.indices]
    min_standstill = _pulses.MIN_STANDSTILL_DURATION * fs
    max_gaps = np.clip(min_standstill, *np.outer(GAP_PERIOD_LIMITS, periods))
    for index in np.flatnonzero(np.diff(bounds) > max_gaps):
        # The margins exclude the pulses at the gap's ends, which would set its levels.
        start = int(bounds[index] + periods[index] * (index > 0))
        gap = signal[start : int(bounds[index + 1] - periods[index] / 2)]
        gap_edges = find_rising_edges(gap)
        if gap_edges.height > MIN_HEIGHT_RATIO * edges.height and _are_pulses(
            gap_edges, fs, pulses_per_rev
        ):
            parts.append(start + add_edges_in_gaps(gap, gap_edges, fs, pulses_per_rev))
    return np.sort(np.concatenate(parts))


def match_mains(times: np.ndarray, pulses_per_rev: int) -> float | None:
    """Return the mains harmonic in Hz at which both halves of pulse times in seconds are."""
    marks = np.r_[0, _pulses.count_marks(times, pulses_per_rev).cumsum()]
    bounds = [0, len(times) // 2, -1]
    rates = np.diff(marks[bounds]) / np.diff(times[bounds])
    is_near = (np.abs(rates / MAINS_HARMONICS[:, None] - 1) < MAINS_TOLERANCE).all(axis=1)
    return float(MAINS_HARMONICS[is_near][0]) if is_near.any() else None


def _are_pulses(edges: Edges, fs: float, pulses_per_rev: int) -> bool:
    """Return whether the edges in a gap are neither noise nor mains interference."""
    if len(edges.indices) < MIN_ANALOG_PULSES:
        return len(edges.indices) > 1
    irregularity = _pulses.measure_irregularity(edges.indices, pulses_per_rev, resolution=1)
    return irregularity <= _pulses.MAX_IRREGULAR_FRACTION and not (
        edges.is_analog and match_mains(edges.indices / fs, pulses_per_rev)
    )
