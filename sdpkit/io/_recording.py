"""Reading one recording from a file of any supported format."""

import os
import stat
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from sdpkit._utils.memory import check_memory_available
from sdpkit.io import _channels, _time_axis
from sdpkit.io._formats import read_contents
from sdpkit.io._metadata import Metadata
from sdpkit.io._records import Channels, Column, FileContents, ReadOptions, Role
from sdpkit.io._timestamps import combine_starts
from sdpkit.signal._quality import describe_channel_defects
from sdpkit.signal._resampling import resample_signal
from sdpkit.signal._units import get_conversion_factor, parse_unit

NO_RATE_REASON = "the file states no sample rate, and has no time column"


def read_recording(
    path: str | os.PathLike,
    fs: float | None = None,
    channels: Channels = None,
    resample_to: float | None = None,
    *,
    unit: str | None = None,
    default_unit: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skiprows: int | None = None,
    gaps: str = "raise",
) -> Bunch:
    r"""Read the signals, their units and the sample rate of one file.

    The extension selects the format: MAT, NumPy, HDF5, JSON, Parquet, workbook, WAV, FLAC, TDMS or
    UFF 58. Any other file is read as delimited text. All but text, JSON, NumPy and MAT before v7.3
    need ``sdpkit[io]``.

    Parameters
    ----------
    path : path-like
        The file.
    fs : float, default=None
        Sample rate in Hz, for a file that does not state it. A rate that contradicts the file
        is an error.
    channels : str, int or sequence of them, default=None
        The channels to read, in this order. An index counts the signals from 0, without the
        columns that are left out. A string is the name of any numeric column, whole words that
        occur in only one name (``"DE"`` for ``X105_DE_time``), or a sheet. None reads all signals.
    resample_to : float, default=None
        Resample to this rate in Hz.
    unit : str, default=None
        Convert the signals to this unit of their quantity, such as ``"g"``, ``"m/s2"``, ``"mm/s"``
        or ``"um"``. A signal of another quantity or of unknown unit is an error.
    default_unit : str, default=None
        The unit of the signals for which the file states none.
    format : str, default=None
        Overrides the extension: ``"text"``, ``"mat"``, ``"numpy"``, ``"hdf5"``, ``"json"``,
        ``"jsonl"``, ``"parquet"``, ``"excel"``, ``"sound"``, ``"tdms"``, ``"uff"``, or one of their
        extensions.
    encoding, sep, decimal, skiprows
        For text, as in :func:`pandas.read_csv`. None detects them. ``sep`` is one character, or
        ``r"\s+"``. ``skiprows`` is a number of lines, whose metadata is ignored too.
    gaps : {"raise", "longest", "join"}, default="raise"
        How to handle a discontinuity, where the time jumps, decreases, repeats or changes its step,
        or where a table without times has empty rows: raise an error, return the longest
        contiguous segment, or concatenate all segments. ``"longest"`` also avoids NaN samples.

    Returns
    -------
    recording : Bunch
        ``data`` of shape ``(channels, times)``; ``fs`` in Hz, or None with the ``fs_reason``;
        per channel, ``channel_names``, ``units`` and ``quantities``, with None where not stated;
        ``start_time``, or None; ``metadata``, the file's scalar values by name; ``filename``; and
        ``left_out``, which maps the name of everything else in the file to the reason.

    Raises
    ------
    ValueError
        If the file is corrupt or ambiguous, or a signal has a blank or NaN sample.

    Warns
    -----
    UserWarning
        For each dead, clipped or empty channel, and for blank lines that may be lost samples.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "pump.csv")
    ...     _ = path.write_text("Time (ms);Acc (g)\n0,0;0,53\n0,5;-0,21\n1,0;0,08\n")
    ...     recording = read_recording(path)
    >>> recording.data, recording.fs
    (array([[ 0.53, -0.21,  0.08]]), 2000.0)
    >>> recording.channel_names, recording.units, recording.left_out
    (['Acc (g)'], ['g'], {'Time (ms)': 'time or index'})
    """
    options = ReadOptions.from_arguments(locals())
    return read_file(path, options, warn=True)


def read_file(path: str | os.PathLike, options: ReadOptions, *, warn: bool) -> Bunch:
    """Implement :func:`read_recording`. Warnings refer to the caller of the calling function."""
    path = Path(path).expanduser()
    if stat.S_ISDIR((status := path.stat()).st_mode):
        raise IsADirectoryError(f"{path} is a directory. Read it with load_folder.")
    if status.st_size == 0:
        raise ValueError(f"{path}: The file is empty. Export it again.")
    try:
        recording, messages = _build_recording(read_contents(path, options))
        recording.filename = str(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if warn:
        for message in messages:
            warnings.warn(f"{path}: {message}", stacklevel=3)
    return recording


def _build_recording(contents: FileContents) -> tuple[Bunch, list[str]]:
    """Return the recording and its warning messages."""
    options = contents.options
    contents.assign_units(has_roles=False)
    _channels.assign_roles(contents.columns)
    contents.assign_units(has_roles=True)
    channels = _channels.select_channels(contents, options.channels)
    first, metadata = channels[0], channels[0].metadata
    unselected = [column for column in contents.columns if column not in channels]
    companions = _find_companion_columns(first, unselected)
    axes = [column for column in companions if column.role == Role.TIME]

    _channels.check_time_domain(axes, metadata)
    _channels.check_wide_format(channels + companions)
    # A row without a time may be a total.
    _channels.check_finite_samples(axes if options.gaps == "longest" else channels + axes)
    _channels.check_sample_count(len(first.values), len(channels), metadata)

    constants = {  # a constant column, such as "fs" or "RPM", is metadata
        column.name: column.values[0].item()
        for column in companions
        if column.role in (Role.CONSTANT, Role.CONDITION) and np.ptp(column.values) == 0
    }
    records = [Metadata.from_entries([*constants.items()]), *(c.metadata for c in channels + axes)]
    # A rate such as "current_fs" or "tacho.fs" describes only the signal that it names.
    other_signals = {c.field_name for c in contents.list_signals()}
    other_signals |= _channels.AUXILIARY_SIGNAL_NAMES
    other_signals -= {"", *(c.field_name for c in channels)}
    rates = [r for record in records for r in record.sample_rates if r.subject not in other_signals]
    for axis in axes:
        _time_axis.convert_epoch_times(axis)
    time_column = _time_axis.select_time_column(axes, contents.columns[0])
    fs, fs_reason = _time_axis.resolve_rate(first, time_column, rates, options.fs), ""
    if fs is None:
        fs_reason = time_column.explain_missing_rate() if time_column else NO_RATE_REASON
    segment, messages = _select_segment(channels, time_column, options.gaps)
    starts = [column.first_sample_time for column in axes + channels if column.start]
    starts += metadata.starts
    resolved = [_channels.resolve_unit(column, options.default_unit or "") for column in channels]
    units, quantities = map(list, zip(*resolved, strict=True))

    recording = Bunch(
        data=_stack_channels(channels, segment),
        fs=fs,
        fs_reason=fs_reason,
        channel_names=[column.name for column in channels],
        units=units,
        quantities=quantities,
        start_time=None if segment and segment.start else combine_starts(starts, metadata.zone),
        metadata=contents.values | constants,
        left_out={column.name: column.role.value for column in unselected} | contents.excluded,
    )
    if options.channels is None:
        messages += contents.messages
    rows = zip(channels, recording.data, strict=True)
    messages += describe_channel_defects([(c.name, row) for c, row in rows if c.is_sensor])
    if options.unit is not None:
        target = parse_unit(options.unit).name
        pairs = zip(channels, units, strict=True)
        convert_units(recording, [target if c.is_sensor else unit for c, unit in pairs])
    if (new_fs := options.resample_to) is not None:
        if fs is None:
            raise ValueError(f"There is no rate to resample from: {fs_reason}. Pass fs= too.")
        recording.update(data=resample_signal(recording.data, fs, float(new_fs)), fs=float(new_fs))
    return recording, messages


def convert_units(recording: Bunch, targets: Sequence[str | None]) -> None:
    """Convert each channel to its canonical unit in ``targets``, or raise ValueError."""
    for index, (source, target) in enumerate(zip(recording.units, targets, strict=True)):
        if source == target:
            continue
        units = parse_unit(source or "an unknown unit"), parse_unit(target or "an unknown unit")
        try:
            recording.data[index] *= get_conversion_factor(*units)
        except ValueError as error:
            hint = "Select others with channels=" if source and target else "Pass default_unit="
            raise ValueError(f"In {recording.channel_names[index]!r}: {error} {hint}.") from None
    recording.units = list(targets)


def _find_companion_columns(channel: Column, candidates: list[Column]) -> list[Column]:
    """Return the candidates that have one value per sample of ``channel``.

    The time may be in a separate struct, but a group with other signals is another recording.
    """
    other_groups = {c.group for c in candidates if c.role == Role.SIGNAL} - {channel.group}
    n_samples = len(channel.values)
    return [c for c in candidates if len(c.values) == n_samples and c.group not in other_groups]


def _select_segment(
    channels: list[Column], time_column: _time_axis.TimeColumn | None, gaps: str
) -> tuple[slice | None, list[str]]:
    """Apply ``gaps``. Return the samples to keep, or None for all, and the warning messages.

    "raise" raises ValueError for a discontinuity of the times, or for rows skipped between samples.
    """
    if gaps == "join":
        return None, []
    channel = channels[0]
    # Skipped rows are harmless if the times would reveal a lost sample.
    ignore_skipped = time_column is not None and time_column.resolves_samples
    skipped_rows = {} if ignore_skipped else channel.discontinuities
    boundaries = [*skipped_rows, *(time_column.discontinuities if time_column else ())]
    if gaps == "longest":
        invalid = _channels.find_invalid_samples(channels)
        if boundaries := [*boundaries, *invalid, *invalid + 1]:
            segment = _time_axis.find_longest_segment(boundaries, len(channel.values))
            if segment.start in invalid:  # no two consecutive samples are valid
                _channels.check_finite_samples(channels)
            return segment, []
    hint = 'Pass gaps="longest" for the longest contiguous segment, or gaps="join" for all samples.'
    if time_column and time_column.discontinuities:
        raise ValueError(f"{time_column.describe_first_discontinuity()} {hint}")
    if rows := _channels.format_list(skipped_rows.values()):
        raise ValueError(
            f"Samples may be missing where {rows}, and no time column rules that out. {hint}"
        )
    if channel.blank_lines and not ignore_skipped:
        lines = _channels.format_list(channel.blank_lines)
        return None, [f"The blank lines {lines} were skipped. Check that no samples are missing."]
    return None, []


def _stack_channels(channels: list[Column], segment: slice | None) -> np.ndarray:
    """Return the samples as float64, of shape ``(channels, times)``."""
    shape = (len(channels[0].values), len(channels))
    check_memory_available(shape, float, "samples", "Select fewer with channels=.")
    rows = [column.values if segment is None else column.values[segment] for column in channels]
    can_skip_copy = len(rows) == 1 and rows[0].flags.owndata  # a view would keep its base alive
    return np.asarray(rows[0][None] if can_skip_copy else rows, dtype=float)
