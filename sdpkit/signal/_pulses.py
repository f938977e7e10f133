"""The pulses of a tachometer: their validity, and the angle between two of them.

A *length* is the interval between two pulses, divided by the local pulse period.
"""

import numpy as np
from scipy.ndimage import label, rank_filter, uniform_filter1d

from sdpkit.signal._statistics import safe_reciprocal

# The period is this rank among so many intervals: under the median, as more pulses are missed than
# are spurious.
PERIOD_RANK, PERIOD_WINDOW = 7, 21
LENGTH_TOLERANCE = 0.15  # a length further from an integer is irregular
MAX_SAMPLING_TOLERANCE = 0.26  # an edge's error of one sample is tolerated up to this length
MAX_IRREGULAR_FRACTION = 0.25  # of all intervals
MIN_RECURRING_FRACTION = 0.6  # of the abnormal lengths, for them to be joints
MAX_SPURIOUS_LENGTH = 1.5  # of the two intervals around a spurious pulse, together
MIN_JUMP = 1.5  # the ratio of two consecutive intervals that no deceleration explains
# A standstill lasts this long in seconds. It is longer than so many missed pulses, or, after a
# slowdown, than this multiple of both adjacent intervals.
MIN_STANDSTILL_DURATION, MAX_MISSED_PULSES, MIN_STANDSTILL_RATIO = 0.2, 8, 2.5


def estimate_periods(intervals: np.ndarray) -> np.ndarray:
    """Return the local pulse period at each of ``(n,)`` intervals."""
    margin = PERIOD_WINDOW // 2  # SciPy's own padding gives wrong values for short inputs
    padded = np.pad(intervals, margin, "reflect")
    return rank_filter(padded, PERIOD_RANK, PERIOD_WINDOW)[margin:-margin]


def find_joints(lengths: np.ndarray, pulses_per_rev: int) -> np.ndarray:
    """Return a mask of the abnormal ``(n,)`` lengths that recur after one revolution.

    They come from the marks' spacing, as at the joint of a zebra tape, and need no correction.
    """
    counts = np.rint(lengths)
    ends = counts.cumsum()  # in marks, whatever pulses are missed or spurious
    abnormal = np.flatnonzero(np.abs(lengths - 1) > LENGTH_TOLERANCE)
    is_joint = np.zeros(len(lengths), bool)
    if pulses_per_rev == 1 or len(abnormal) == 0:
        return is_joint
    starts, next_starts = (ends - counts)[abnormal], ends[abnormal] + pulses_per_rev - 1
    matches = np.searchsorted(starts, next_starts).clip(max=len(starts) - 1)
    is_similar = np.abs(lengths[abnormal[matches]] - lengths[abnormal]) < LENGTH_TOLERANCE
    recurs = is_similar & (starts[matches] == next_starts)
    is_joint[abnormal[recurs]] = is_joint[abnormal[matches[recurs]]] = True
    # Missed pulses, of integer lengths, and timing errors also recur, but only a few by chance.
    is_integer = (counts > 1) & (np.abs(lengths - counts) < LENGTH_TOLERANCE)
    for group in (abnormal[is_integer[abnormal]], abnormal[~is_integer[abnormal]]):
        is_joint[group] &= is_joint[group].sum() > MIN_RECURRING_FRACTION * len(group)
    return is_joint


def measure_irregularity(times: np.ndarray, pulses_per_rev: int, resolution: float) -> float:
    """Return the fraction of irregular intervals between times, each within ``resolution``."""
    intervals = np.diff(times)
    periods = estimate_periods(intervals)
    lengths = intervals / periods
    tolerances = np.clip(1.01 * resolution / periods, LENGTH_TOLERANCE, MAX_SAMPLING_TOLERANCE)
    is_regular = np.abs(lengths - np.rint(lengths).clip(min=1)) < tolerances
    is_regular[1:] |= np.abs(intervals[1:] / intervals[:-1] - 1) < LENGTH_TOLERANCE  # a ramp
    is_regular |= find_joints(lengths, pulses_per_rev)
    return float(np.mean(~is_regular))


def remove_spurious_pulses(times: np.ndarray, pulses_per_rev: int) -> np.ndarray:
    """Remove the pulse times whose two neighbours are only about one period apart."""
    while len(times) > 3:
        intervals = np.diff(times)
        lengths = intervals / estimate_periods(intervals)
        lengths[find_joints(lengths, pulses_per_rev)] = 1
        spans = lengths[1:] + lengths[:-1]
        # A spurious pulse shortens its neighbours' spans too, so remove only the local minima.
        padded = np.r_[np.inf, spans, np.inf]
        is_spurious = (spans < padded[:-2]) & (spans <= padded[2:]) & (spans < MAX_SPURIOUS_LENGTH)
        if not is_spurious.any():
            break
        times = times[~np.r_[False, is_spurious, False]]
    return times


def count_marks(times: np.ndarray, pulses_per_rev: int) -> np.ndarray:
    """Return the marks that pass in each interval: more than 1 if missed, and 0 at standstill."""
    intervals = np.diff(times)
    periods = estimate_periods(intervals)
    intervals = np.where(find_joints(intervals / periods, pulses_per_rev), periods, intervals)
    counts = np.rint(intervals / periods).clip(min=1).astype(int)

    # A group of long intervals has missed pulses if it begins and ends with a jump. Otherwise the
    # shaft slows down.
    before, after = np.r_[0, intervals[:-1]], np.r_[intervals[1:], 0]
    is_long = np.pad(counts > 1, 1)
    is_gradual = ~is_long[:-2] & (intervals < MIN_JUMP * before)
    is_gradual |= ~is_long[2:] & (intervals < MIN_JUMP * after)
    groups, _ = label(counts > 1)
    is_slowdown = np.isin(groups, groups[is_gradual & (counts > 1)])
    is_gap = intervals > MIN_STANDSTILL_RATIO * np.maximum(before, after)
    is_standstill = np.where(is_slowdown, is_gap, counts > MAX_MISSED_PULSES + 1)
    # The mean of the single intervals is more precise than their rank, at few samples per pulse.
    is_single = (counts == 1) * 1.0
    totals, weights = uniform_filter1d([intervals * is_single, is_single], PERIOD_WINDOW)
    counts = np.rint(intervals * weights * safe_reciprocal(totals)).clip(min=1).astype(int)
    counts[is_slowdown | (is_single > 0)] = 1
    counts[is_standstill & (intervals > MIN_STANDSTILL_DURATION)] = 0
    return counts
