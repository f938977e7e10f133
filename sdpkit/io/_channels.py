"""Assigning a role to each column, selecting the channels, and validating them.

The selected columns must be one complete recording in the time domain.
"""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from sdpkit._utils.channel_names import normalize_name
from sdpkit.io._labels import CONDITION_UNIT, TIME_NAME, contains_words, get_seconds, has_time_name
from sdpkit.io._metadata import Metadata
from sdpkit.io._records import MIN_SAMPLES, Channels, Column, FileContents, Role
from sdpkit.io._timestamps import combine_starts
from sdpkit.signal._units import parse_unit

MAX_INCREASES_PER_DECREASE = 20  # with more, a column is a timer that resets, and not vibration
MAX_CHANNELS = 64  # more signals than this are windows or a transposed table
MAX_DATE_SPREAD = 60  # seconds between channels' dates, which may be those of their export
N_PREVIEW_SAMPLES = 4096  # the first samples, on which the quick tests of a column run
# In a long-format table, a column of sensor identifiers gives each row's sensor.
MIN_ROWS_PER_SENSOR = 8
MIN_REPEATED_TIME_FRACTION = 0.4  # two interleaved sensors repeat half of the times
MIN_CYCLIC_FRACTION = 0.9  # of identifiers that equal the one a cycle earlier
SPECTRUM_MESSAGE = "{} indicates that this is a spectrum. Export the time signal."

# These match normalised names.
AUXILIARY_SIGNAL_NAMES = {"tach", "tacho", "tachometer", "encoder", "rpm", "speed", "temperature"}
_INDEX_NAMES = {"index", "idx", "id", "no", "row"}
_CONDITION_NAME = re.compile(
    r"(?:(?:shaft|motor|rotation|rotational|bearing|ambient|oil|fault) )?"
    r"(?:rpm|speed|temp|temperature|load|label|class|target|state|status|battery|rssi)"
    r"(?: \w{1,3})*|.* rpm"
)
_DURATION_NAME = re.compile(
    r".* (?:[mnuμ]s|[mnuμ]?secs?|seconds|millis|micros)|(?:.* )?(?:dt|delta t|interval|period"
    r"|latency|duration|jitter|(?:loop|cycle|delta|sample|read) ?time)(?: \w+)?|loop"
)
_SPECTRUM_NAME = re.compile(r"(?:.* )?(?:psd|fft|spectrum|spectra|pxx)(?: .*)?")
_SIGNAL_NAME = re.compile(
    r"\b(?:acc\w*|vib\w*|vel\w*|ch|chan|channel|sensor|signal|ai|[ag]?[xyz])\b"
)
_FREQUENCY_AXIS = re.compile(r"f|f[ _]?axis|orders?|cpm|(?:.* )?(?:freq\w*|k?hz|hertz)(?: .*)?")
_SENSOR_ID_NAME = re.compile(
    r"(?:sensor|channel|chan|ch|axis|node|device|variable|tag|kanal|location|unit)( id| name| no)?"
)


def assign_roles(columns: list[Column]) -> None:
    """Make the names unique, and set each ``role`` that the format's reader did not set."""
    name_counts: Counter[str] = Counter()
    for column in columns:
        name_counts[column.name] += 1
        if name_counts[column.name] > 1:
            column.name += f" ({name_counts[column.name]})"
    candidates = [column for column in columns if column.role == Role.SIGNAL]
    precedes_time = False
    for column in reversed(candidates):
        column.role = _infer_role(column, precedes_time)
        precedes_time |= column.role == Role.TIME
        if column.role == Role.SIGNAL and get_seconds(column.unit):  # from a line "X unit: s"
            column.unit = ""
    if any(column.role == Role.SIGNAL for column in candidates):
        return
    # Without any signal, constants are dead channels, and a sole oscillating column is misnamed.
    for column in candidates:
        is_sole_signal = len(candidates) == 1 and _is_oscillating(column.values)
        is_misnamed = is_sole_signal and column.role in (Role.TIME, Role.CONDITION)
        if is_misnamed or column.role == Role.CONSTANT:
            column.role = Role.SIGNAL


def _infer_role(column: Column, precedes_time: bool) -> Role:
    """Infer the role from the name, and then from the values."""
    name, values = column.field_name, column.values
    has_signal_name = column.is_named and _SIGNAL_NAME.search(normalize_name(column.name))
    if TIME_NAME.fullmatch(name) or name in _INDEX_NAMES:
        return Role.TIME
    has_condition_name = _CONDITION_NAME.fullmatch(name) and not has_signal_name
    if has_condition_name or CONDITION_UNIT.fullmatch(column.unit):
        return Role.CONDITION
    # Spectra and durations are never negative. A monotonic duration is a time, and a constant one
    # may be the sample interval.
    has_duration_name = _DURATION_NAME.fullmatch(name)
    if _SPECTRUM_NAME.fullmatch(name) and not has_duration_name and not (values < 0).any():
        return Role.SPECTRUM
    has_time_unit = get_seconds(column.unit)
    may_be_duration = (has_duration_name or has_time_unit) and not has_signal_name
    if may_be_duration and not (values < 0).any() and _is_oscillating(values):
        return Role.DURATION

    if _is_oscillating(values[:N_PREVIEW_SAMPLES]) or _is_oscillating(values):
        return Role.SIGNAL
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return Role.SIGNAL  # so that an error reports its first cell
    if finite.min() == finite.max():
        # Unnamed zeros before a time column are a component of the time, such as the hour.
        is_dead_channel = not column.is_named and finite[0] == 0 and not precedes_time
        return Role.SIGNAL if has_signal_name or is_dead_channel else Role.CONSTANT
    if len(values) >= MIN_SAMPLES or has_time_name(name):
        return Role.TIME
    is_index = len(values) > 2 and (np.diff(finite) == 1).all() and not has_signal_name
    return Role.TIME if is_index else Role.SIGNAL


def _is_oscillating(values: np.ndarray) -> bool:
    n_increases = np.count_nonzero(values[1:] > values[:-1])
    n_decreases = np.count_nonzero(values[1:] < values[:-1])
    decreases_often = n_decreases > n_increases / MAX_INCREASES_PER_DECREASE
    return bool(decreases_often and n_increases + n_decreases > 1)


def select_channels(contents: FileContents, channels: Channels) -> list[Column]:
    """Return the columns that ``channels`` specifies, which must have been sampled together."""
    keys = channels if np.iterable(channels) and not isinstance(channels, str) else [channels]
    try:
        if channels is None:
            selected = _select_all_signals(contents)
        else:
            selected = [column for key in keys for column in _find_columns(contents, key)]
        if not selected:
            raise ValueError("channels is empty.")
        if len({(len(column.values), column.fs) for column in selected}) > 1:
            raise ValueError("The signals differ in length or rate. Select some with channels=.")
    except ValueError as error:
        raise ValueError(f"{error} {_describe_contents(contents)}") from None
    if invalid := next((column for column in selected if column.error), None):
        raise ValueError(f"In {invalid.name!r}, {invalid.error}")
    if len(selected) > 1:
        dates = [combine_starts(column.metadata.starts) for column in selected]
        _check_same_start(selected, dates, MAX_DATE_SPREAD)
        if fs := selected[0].fs:  # each channel has its own time axis
            _check_same_start(selected, [column.start for column in selected], 1 / fs)
    return selected


def _check_same_start(channels: list[Column], starts: list[Any], tolerance: float) -> None:
    seconds = [start.timestamp() - starts[0].timestamp() if all(starts) else 0 for start in starts]
    offsets = {
        channel.name: channel.start_offset + second
        for channel, second in zip(channels, seconds, strict=True)
    }
    first, last = min(offsets, key=offsets.__getitem__), max(offsets, key=offsets.__getitem__)
    if (delay := offsets[last] - offsets[first]) > tolerance:
        raise ValueError(
            f"{first!r} and {last!r} start {delay:g} s apart, so they were not sampled together. "
            "Read them separately, with channels=."
        )


def _select_all_signals(contents: FileContents) -> list[Column]:
    if not (signals := contents.list_signals()):
        for name, reason in contents.list_non_signals().items():
            if reason == Role.SPECTRUM:
                raise ValueError(SPECTRUM_MESSAGE.format(repr(name)))
        raise ValueError("No signal was found. If cells are split wrongly, pass sep= and decimal=.")
    if len({column.group for column in signals}) > 1:
        raise ValueError("The signals are in several sheets or groups. Select one with channels=.")
    if len(signals) > min(MAX_CHANNELS, len(signals[0].values)):
        raise ValueError(
            f"{len(signals)} signals of {len(signals[0].values)} samples look like windows or a "
            "transposed table. Save one column per channel, or select some with channels=."
        )
    return signals


def _find_columns(contents: FileContents, key: object) -> list[Column]:
    """Return the signal at an index, the numeric column of a name, or the signals of a group."""
    signals = contents.list_signals()
    if isinstance(key, Integral) and not isinstance(key, bool):
        if -len(signals) <= int(key) < len(signals):
            return [signals[int(key)]]
        raise ValueError(f"There is no channel {key}: indices count the signals, from 0.")
    if not isinstance(key, str):
        raise ValueError(f"channels must contain names or indices, not {key!r}.")
    columns = [column for column in contents.columns if column.role != Role.TEXT]
    if exact_matches := [column for column in columns if column.name == key]:
        return exact_matches
    if key and (group := [c for c in signals if key in (c.group, c.name.rpartition("[")[0])]):
        return group
    words = normalize_name(key)
    matches = (
        [c for c in columns if words in map(normalize_name, (c.name, c.alias or c.name))]
        or [c for c in signals if contains_words(c.name, words)]
        or [c for c in columns if contains_words(f"{c.name} {c.alias}", words)]
    )
    if len(matches) != 1:
        problem = "matches several columns" if matches else "is not a numeric column"
        raise ValueError(f"Channel {key!r} {problem}.")
    return matches


def _describe_contents(contents: FileContents) -> str:
    """List the signals and the other items of a file, for an error message."""
    signals = [
        f"{c.name!r} ({len(c.values)} samples{f' at {c.fs:g} Hz' if c.fs else ''})"
        for c in contents.list_signals()
    ]
    others = [f"{name!r} ({reason})" for name, reason in contents.list_non_signals().items()]
    sections = {"Signals": signals, "Not signals": others}
    listings = {title: format_list(items, MAX_CHANNELS) for title, items in sections.items()}
    return " ".join(f"{title}: {listing}." for title, listing in listings.items() if listing)


def resolve_unit(column: Column, default_unit: str) -> tuple[str | None, str | None]:
    """Return a channel's canonical unit and its quantity, with None where unknown."""
    is_raw = (
        column.metadata.has_fractional_scale and (np.rint(column.values) == column.values).all()
    )
    stated = "" if is_raw and parse_unit(column.unit).quantity else column.unit
    unit = parse_unit(stated or (default_unit if column.accepts_unit(default_unit) else ""))
    return unit.name or None, str(unit.quantity or column.quantity or "") or None


def check_time_domain(axes: list[Column], metadata: Metadata) -> None:
    """Raise ValueError if the monotonic columns or the metadata describe a frequency axis."""
    frequency_axes, has_time_axis = [], False
    for axis in axes:
        labels = axis.field_name, normalize_name(axis.unit)
        if any(map(_FREQUENCY_AXIS.fullmatch, labels)):
            frequency_axes.append(axis.name)
        else:
            words = " ".join(labels).split()
            has_time_axis |= any(has_time_name(word) or get_seconds(word) for word in words)
    if frequency_axes and not has_time_axis:
        raise ValueError(SPECTRUM_MESSAGE.format(f"The axis {frequency_axes[0]!r}"))
    if unit := next(filter(_FREQUENCY_AXIS.fullmatch, metadata.axis_units), None):
        raise ValueError(SPECTRUM_MESSAGE.format(f"The axis unit {unit!r}"))


def check_wide_format(columns: list[Column]) -> None:
    """Raise ValueError for a long-format table, whose rows have several sensors or units."""
    times = [c.values[:N_PREVIEW_SAMPLES] for c in columns if c.role == Role.TIME]
    repeats = (np.count_nonzero(t[1:] == t[:-1]) / max(len(t) - 1, 1) for t in times)
    has_repeated_times = any(MIN_REPEATED_TIME_FRACTION < fraction < 1 for fraction in repeats)
    for column in columns:
        if len(column.texts) > 1 and all(parse_unit(str(text)).quantity for text in column.texts):
            units = format_list(column.texts)
            raise ValueError(f"The column {column.name!r} mixes the units {units}. Convert to one.")
        has_id_name = _SENSOR_ID_NAME.fullmatch(column.field_name)
        is_categorical = has_repeated_times or column.role == Role.TEXT
        if not (has_id_name or is_categorical) or column.role == Role.CONSTANT:
            continue
        values, preview = column.values, column.values[:N_PREVIEW_SAMPLES]
        n_sensors = len(np.unique(values if has_id_name else preview))
        if not 1 < n_sensors <= min(MAX_CHANNELS, len(values) // MIN_ROWS_PER_SENSOR):
            continue
        is_cyclic = np.mean(preview[n_sensors:] == preview[:-n_sensors]) > MIN_CYCLIC_FRACTION
        is_interleaved = is_cyclic and np.mean(np.diff(preview) == 0) < MIN_CYCLIC_FRACTION
        is_in_blocks = np.count_nonzero(np.diff(values)) < len(values) / MIN_SAMPLES
        if is_interleaved or (has_id_name and (is_in_blocks or is_categorical)):
            raise ValueError(
                f"The column {column.name!r} indicates that the rows belong to {n_sensors} "
                "sensors. Save one column per sensor, for example with pandas.pivot."
            )


def find_invalid_samples(columns: list[Column]) -> np.ndarray:
    """Return the index of each NaN or infinite sample in any column."""
    return np.flatnonzero(~np.all([np.isfinite(column.values) for column in columns], axis=0))


def check_finite_samples(columns: list[Column]) -> None:
    """Raise ValueError for the earliest sample that is not a finite number."""
    if all(np.isfinite(column.values).all() for column in columns):
        return
    sample = int(find_invalid_samples(columns)[0])
    column = next(column for column in columns if not np.isfinite(column.values[sample]))
    if column.locate_cell:
        location, text = column.locate_cell(sample)
        problem = f"{location} contains {str(text)!r}" if text else f"{location} is blank"
    else:
        problem = f"sample {sample} is {column.values[sample]}"
    hint = 'avoid it with gaps="longest" or channels='
    raise ValueError(
        f"In {column.name!r}, {problem}, but a plain, finite number is expected. Correct it, or "
        f"{hint if column.is_sensor else 'truncate the recording there'}."
    )


def check_sample_count(n_samples: int, n_channels: int, metadata: Metadata) -> None:
    """Raise ValueError unless a stated count, or their sum, is that of one channel or of all."""
    if not (counts := metadata.sample_counts):
        return
    has_appended_segments = metadata.is_labview and len(counts) == 1 and n_samples % counts[0] == 0
    if not ({*counts, sum(counts)} & {n_samples, n_samples * n_channels} or has_appended_segments):
        raise ValueError(
            f"The file states {sum(counts)} samples, and contains {n_samples}. If it is truncated, "
            "copy or export it again. If it was shortened on purpose, skip its header with "
            "skiprows=."
        )


def format_list(items: Collection[object], max_items: int = 5) -> str:
    """Join the first items with commas, and add an ellipsis if there are more."""
    ellipsis = ", ..." if len(items) > max_items else ""
    return ", ".join(map(str, islice(items, max_items))) + ellipsis
