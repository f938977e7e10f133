"""A recording's time axis: its time column, its discontinuities and its sample rate."""

import re
from collections.abc import Iterable
from datetime import time
from itertools import pairwise

import numpy as np

from sdpkit._utils.channel_names import normalize_name
from sdpkit.io._labels import TIME_NAMES, get_seconds, has_time_name
from sdpkit.io._metadata import SampleRate, convert_interval
from sdpkit.io._records import MIN_SAMPLES, Column
from sdpkit.io._timestamps import parse_epoch_time

# Values at which a time column wraps around to 0.
COUNTER_PERIODS = (2**8, 2**16, 2**32, 3600, 86_400, 86_400_000)  # integers; an hour; a day
COMPONENT_PERIODS = (60, 10**3, 10**6)  # one of several columns, such as seconds or microseconds
SECONDS_PER_DAY = 86_400
MAX_WRAP_STEPS = 3  # the largest step across a wrap-around, in median steps
MAX_EPOCH_STEP = 1.1  # seconds; a column that would be slower only resembles a serial or Unix time
MIN_FIT_SAMPLES = 2**15  # a longer column is subsampled to about this length to fit its step

# Detection of discontinuities. A step is the difference between consecutive times.
GAP_MEDIANS, GAP_IQRS = 1.5, 3  # a gap exceeds this many median steps plus interquartile ranges
MIN_PERIODIC_GAPS = 10  # this many evenly spaced double steps are rounding, not lost samples
MAX_REPEAT_FRACTION = 0.05  # more repeated times than this are rounding, not duplicate rows
MIN_STEP_CHANGE = 0.05  # relative change of the mean step
STEP_CHANGE_SIGMAS = 6  # the same in standard errors, estimated from the jitter


class TimeColumn:
    """The analysis of a time or index column.

    ``discontinuities`` describes each irregular step, by the index of the sample after it.
    ``times`` is the longest segment without one; ``uniform_fit`` is None if it is unevenly spaced.
    """

    def __init__(self, column: Column, other_axes: list[Column]) -> None:
        self.column, self.seconds_per_unit = column, _find_time_unit(column)
        self.times = np.asarray(column.values, float)
        self.uniform_fit = _fit_uniform_step(self.times)
        self.discontinuities: dict[int, str] = {}
        if self.uniform_fit is None:
            periods = COUNTER_PERIODS + COMPONENT_PERIODS * bool(other_axes)
            times = _unwrap_times(self.times, periods)
            self.discontinuities = _find_discontinuities(times)
            if self.discontinuities and not self.seconds_per_unit:
                times = _unwrap_times(_decode_packed_times(self.times), periods)
                self.discontinuities = _find_discontinuities(times)
            self.times = times[find_longest_segment(self.discontinuities, len(times))]
            self.uniform_fit = _fit_uniform_step(self.times)
        for axis in other_axes:
            for sample in _find_date_jumps(axis, [column, *other_axes]):
                self.discontinuities.setdefault(sample, f"continues where {axis.name!r} jumps")
        # If consecutive times differ, a lost row causes a gap.
        self.resolves_samples = bool(np.diff(self.times[:MIN_SAMPLES]).all())

    def estimate_rate(self) -> SampleRate | None:
        """Return the longest segment's sample rate, or None without a unit or enough resolution."""
        if not self.seconds_per_unit:
            return None
        source = f"column {self.column.name!r}"
        if self.uniform_fit:
            step, precision = self.uniform_fit
            hz = convert_interval(step * self.seconds_per_unit, precision)
            return SampleRate(hz, source, "interval")
        span = self.times[-1] - self.times[0]
        if span > 0 and np.count_nonzero(np.diff(self.times)) >= MIN_SAMPLES:
            mean_interval = span / (len(self.times) - 1) * self.seconds_per_unit
            hz = convert_interval(mean_interval, precision=1e-3)
            return SampleRate(hz, f"the mean of {source}", "uneven")
        return None

    def explain_missing_rate(self) -> str:
        """Return why the column determines no exact sample rate."""
        name = self.column.name
        if not self.seconds_per_unit:
            return f"the time or index column {name!r} has no unit"
        if rate := self.estimate_rate():
            return f"the steps of {name!r} are uneven; their mean corresponds to {rate.hz:g} Hz"
        return f"the resolution of the times in {name!r} is too coarse"

    def describe_first_discontinuity(self) -> str:
        """Return a sentence with the location and the times of the first irregular step."""
        column, (sample, description) = self.column, min(self.discontinuities.items())
        location = column.locate_cell(sample)[0] if column.locate_cell else f"sample {sample}"
        before, after = column.values[sample - 1 : sample + 1]
        return (
            f"At {location}, {column.name!r} {description}, from {before:.10g} to {after:.10g} "
            f"(discontinuity 1 of {len(self.discontinuities)})."
        )


def select_time_column(candidates: list[Column], first_column: Column) -> TimeColumn | None:
    """Select by a time unit, then by a name like time, then by resolution; or a leading index."""
    ranks = {}
    for column in candidates:
        has_unit = _find_time_unit(column) is not None
        is_time = has_unit or (column.is_named and has_time_name(column.name))
        n_changes = np.count_nonzero(column.values[1:] != column.values[:-1])
        is_index = column is first_column and n_changes > 0.9 * len(column.values)  # few repeats
        if n_changes and (is_time or is_index):
            ranks[column] = (has_unit, is_time, n_changes)
    if not ranks:
        return None
    selected = max(ranks, key=ranks.__getitem__)
    return TimeColumn(selected, [column for column in candidates if column is not selected])


def convert_epoch_times(column: Column) -> None:
    """Convert a column of serial dates or Unix times to seconds since its ``start``."""
    if not (epoch_time := parse_epoch_time(float(column.values[0]))):
        return
    (start, scale), stated_scale = epoch_time, _find_time_unit(column)
    seconds = (column.values - column.values[0]) * scale
    is_plausible = 0 < seconds[-1] < MAX_EPOCH_STEP * len(seconds) or "date" in column.name.lower()
    if scale == stated_scale or (stated_scale is None and is_plausible):
        column.values, column.unit, column.start = seconds, "s", start


def resolve_rate(
    channel: Column, time_column: TimeColumn | None, stated: list[SampleRate], fs: float | None
) -> float | None:
    """Return the sample rate in Hz on which the file and the ``fs`` argument agree, or None."""

    def select_rates(kind: str) -> list[SampleRate]:
        return [rate for rate in (measured, *stated) if rate and rate.kind == kind]

    measured = time_column.estimate_rate() if time_column else None
    # Evenly spaced times take precedence over a stated interval, which may have two digits.
    intervals = [measured] if measured and measured.kind == "interval" else select_rates("interval")
    exact = [SampleRate(channel.fs, channel.name)] if channel.fs else []
    # Uneven times determine no rate, but they exclude most values of fs.
    vague = select_rates("fallback") or (select_rates("uneven") if fs else [])
    rates = exact or (select_rates("rate") + intervals) or vague
    if fs is None and all(rate.is_close(rates[0].hz) for rate in rates):
        return rates[0].hz if rates else None
    if fs is not None and (not rates or any(rate.is_close(fs) for rate in rates)):
        return float(fs)
    listing = " and ".join(dict.fromkeys(f"{rate.hz:.10g} Hz ({rate.source})" for rate in rates))
    if fs is None:
        raise ValueError(f"The file has the sample rates {listing}. Select one with fs=.")
    raise ValueError(
        f"fs={fs:.10g} contradicts the file, which gives {listing}. Omit fs. To convert the "
        "rate, pass resample_to=; if the file is wrong, set fs on the result."
    )


def find_longest_segment(boundaries: Iterable[int], n_samples: int) -> slice:
    """Return the longest range of samples between consecutive boundaries."""
    segments = pairwise([0, *sorted(boundaries), n_samples])
    return slice(*max(segments, key=lambda segment: segment[1] - segment[0]))


def _find_time_unit(column: Column) -> float | None:
    """Return a time column's unit in seconds, from its unit, its name or its metadata."""
    name = normalize_name(column.name)
    units = [normalize_name(column.unit)]
    is_multiple = re.search(r"[(\[].*\d ?\w+[)\]]", column.name)  # such as "(0.1 ms)"
    if (" " not in name or has_time_name(column.name)) and not is_multiple:
        units += reversed(name.split())
    if re.fullmatch(rf"{TIME_NAMES}|x|x value( \d+)?", name):
        units += column.metadata.axis_units
    return next(filter(None, (get_seconds(unit) for unit in units)), None)


def _fit_uniform_step(times: np.ndarray) -> tuple[float, float] | None:
    """Fit a line to ``times`` by least squares; return None unless the residuals are rounding.

    Otherwise return the step, in the unit of ``times``, and its relative precision.
    """
    n_samples, span = len(times), float(times[-1]) - float(times[0])
    if not span > 0:
        return None
    indices = np.arange(0, n_samples, max(1, n_samples // MIN_FIT_SAMPLES))
    ramp = indices - indices[-1] / 2
    step = float(ramp @ (times[indices] - times[0]) / (ramp @ ramp))
    residual_range = float(np.ptp(_compute_deviations(times, step)))
    # One lost sample gives the residuals a range of a whole step. So does rounding to a resolution
    # coarser than the step, but then times repeat, and the range is about that resolution,
    # which must be under 1% of the span. The factors 0.9 and 1.1 are margins.
    if not residual_range < 0.9 * step:
        steps = _compute_steps(times)
        has_repeats = steps.min() == 0 and np.count_nonzero(steps == 0) > 2
        resolution = steps[steps > 0].min()
        if not (has_repeats and residual_range <= 1.1 * resolution <= span / 100):
            return None
    return step, max(residual_range / span / 4, 1e-9)


def _compute_deviations(times: np.ndarray, step: float) -> np.ndarray:
    """Return the deviations from evenly spaced times with this ``step``, in a single array."""
    line = np.arange(len(times), dtype=float)
    line *= step
    line += times[0]
    return np.subtract(times, line, out=line)


def _compute_steps(times: np.ndarray) -> np.ndarray:
    """Return the differences between consecutive times, as float32 to save memory."""
    return np.subtract(times[1:], times[:-1], out=np.empty(len(times) - 1, np.float32))


def _decode_packed_times(times: np.ndarray) -> np.ndarray:
    """Return times such as 154959999, for 15:49:59.999, as a linear count of their last digit."""
    for per_second in (1, 10**3, 10**6):
        total_minutes, fraction = np.divmod(times, 100 * per_second)
        hours, minutes = np.divmod(total_minutes, 100)
        if fraction.max() < 60 * per_second and minutes.max() < 60 and times.min() >= 0:
            return (60 * hours + minutes) * 60 * per_second + fraction
    return times


def _unwrap_times(times: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Undo the wrap-arounds at the smallest of ``periods`` that exceeds the range of ``times``."""
    if not (times[1:] < times[:-1]).any():
        return times
    steps = np.diff(times)
    period = min((period for period in periods if period > np.ptp(times)), default=0)
    median_step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    is_wrap = (steps < 0) & (steps + period > 0) & (steps + period <= MAX_WRAP_STEPS * median_step)
    return times + period * np.r_[0, is_wrap.cumsum()]


def _find_discontinuities(times: np.ndarray) -> dict[int, str]:
    """Describe each irregular step, by the index of the sample after it, in ascending order."""
    steps = _compute_steps(times)
    if not (steps > 0).any():
        return {1: "decreases"} if steps.any() else {}
    descriptions = dict.fromkeys(_find_gaps(steps), "jumps")
    descriptions |= dict.fromkeys(np.flatnonzero(steps < 0).tolist(), "decreases")
    if np.mean(steps == 0) < MAX_REPEAT_FRACTION:
        descriptions |= dict.fromkeys(np.flatnonzero(steps == 0).tolist(), "repeats a value")
    discontinuities = {index + 1: text for index, text in descriptions.items()}
    for start, stop in pairwise([0, *sorted(discontinuities), len(times)]):
        if stop - start >= MIN_SAMPLES:
            changes = _find_step_changes(times[start:stop])
            discontinuities |= {start + index: "changes its step" for index in changes}
    return dict(sorted(discontinuities.items()))


def _find_date_jumps(dates: Column, axes: list[Column]) -> list[int]:
    """Return the index of each sample at which a column of dates changes, except at midnight.

    Without a time of day among ``axes``, any change to the next day may be at midnight.
    """
    if dates.unit != "s" or (dates.values % SECONDS_PER_DAY).any():
        return []
    changes = np.flatnonzero(steps := np.diff(dates.values))
    times_of_day = [axis.values for axis in axes if isinstance(axis.start, time)]
    is_midnight = steps[changes] == SECONDS_PER_DAY
    if times_of_day:
        is_midnight &= np.any([t[changes + 1] < t[changes] for t in times_of_day], axis=0)
    return (changes[~is_midnight] + 1).tolist()


def _find_gaps(steps: np.ndarray) -> list[int]:
    """Return the indices of the steps that are isolated, large outliers."""
    lower_quartile, median, upper_quartile = np.quantile(steps[steps > 0], (0.25, 0.5, 0.75))
    threshold = GAP_MEDIANS * median + GAP_IQRS * (upper_quartile - lower_quartile)
    gaps = np.flatnonzero(steps > threshold)
    # A logger that is slightly slower than its timer skips one tick at regular intervals.
    if len(gaps) >= MIN_PERIODIC_GAPS and steps.max() < 2.01 * median:
        spacings = np.diff(gaps)
        if spacings.std() < spacings.mean() / 2:
            return []
    # An outlier within 10% of an adjacent step is a change of the step, and not a gap.
    interior = gaps[(gaps > 0) & (gaps < len(steps) - 1)]
    neighbors = np.array([steps[interior - 1], steps[interior + 1]])
    is_step_change = np.isclose(steps[interior], neighbors, rtol=0.1, atol=0).any(axis=0)
    return np.setdiff1d(gaps, interior[is_step_change]).tolist()


def _find_step_changes(times: np.ndarray) -> list[int]:
    """Return the change points of the mean step, by binary segmentation.

    The candidate is the time furthest from the chord. It must be significant against the jitter.
    """
    n_steps = len(times) - 1
    if n_steps < 4:
        return []
    deviations = _compute_deviations(times, (times[-1] - times[0]) / n_steps)[1:-1]
    split = 1 + int(np.abs(deviations, out=deviations).argmax())
    del deviations  # the arrays may be large
    step_before = (times[split] - times[0]) / split
    step_after = (times[-1] - times[split]) / (n_steps - split)
    # The two largest differences between steps may be the change itself.
    jitter = np.sort(np.abs(np.diff(_compute_steps(times))))[:-2]
    inverse_counts = 1 / split + 1 / (n_steps - split)
    standard_error = jitter.mean() * np.sqrt(inverse_counts)
    noise_threshold = STEP_CHANGE_SIGMAS * standard_error + jitter[-1] * inverse_counts
    threshold = max(noise_threshold, MIN_STEP_CHANGE * max(step_before, step_after))
    if abs(step_after - step_before) <= threshold:
        return []
    later_changes = [split + 1 + index for index in _find_step_changes(times[split + 1 :])]
    return [*_find_step_changes(times[: split + 1]), split + 1, *later_changes]
