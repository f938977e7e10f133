"""Conversion of the ``recording`` argument to a validated stream of blocks."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdpkit import io
from sdpkit._utils.channel_names import match_channel_names
from sdpkit._validation.parameters import check_positive
from sdpkit.signal._quality import detect_clipping
from sdpkit.signal._resampling import is_same_rate
from sdpkit.signal._streaming import BLOCK_SIZE, Stream, iterate_blocks
from sdpkit.signal._units import Unit, check_unit, parse_unit

# The names that the readers generate for channels without a name.
GENERATED_NAME = re.compile(r"(?:column|channel|record) \d+|data|.*\[\d+\]")


class Source(NamedTuple):
    """A recording with its channels in the model's order, and what its file states."""

    signal: Any
    fs: float | None  # in Hz
    names: list[str] | None  # per channel
    units: list[str | None] | None  # per channel
    fields: Mapping[str, Any]  # the result of read_recording; empty for an array

    @property
    def filename(self) -> str | None:
        return self.fields.get("filename")


def open_recording(
    recording: Any, fs: float | None, channels: Any, expected_names: Sequence[str] | None
) -> Source:
    """Return the samples, with named channels in the order of ``expected_names``."""
    if isinstance(recording, str | os.PathLike):
        recording = _read_file(recording, fs, channels, expected_names)
    elif channels is not None:
        raise ValueError("channels= applies to a file. Select an array's channels by indexing.")
    fields, names, units = {}, None, None
    if isinstance(recording, Mapping):
        if "target" in recording:
            raise ValueError("This is a whole data set. Pass one recording: data[k], with fs=.")
        fields, stored_fs = dict(recording), recording["fs"]
        if stored_fs is not None and fs is not None and not is_same_rate(stored_fs, fs):
            raise ValueError(f"fs={fs:g} contradicts the recording's {stored_fs:g} Hz. Omit fs.")
        recording, fs = fields["data"], stored_fs or fs
        names, units = fields.get("channel_names"), fields.get("units")
        if expected_names and names is not None:
            order = _find_channel_order(expected_names, list(names), channels is not None)
            recording = np.atleast_2d(recording)[order]
            names = np.array(names, object)[order]
            units = None if units is None else np.array(units, object)[order]
    names = expected_names if names is None else names
    return Source(
        signal=recording,
        fs=None if fs is None else check_positive("fs", fs),
        names=None if names is None else list(map(str, names)),
        units=None if units is None else list(units),
        fields=fields,
    )


def describe_sensors(
    source: Source, unit: Any, speed_channel: int | None
) -> tuple[list[str] | None, list[Unit]]:
    """Return the sensors' names, and one unit for each or for all, without ``speed_channel``."""

    def drop_speed(values: list) -> list:
        return [v for k, v in enumerate(values) if speed_channel not in (k, k - len(values))]

    if np.iterable(unit) and not isinstance(unit, str):  # as the readers' units, of any quantity
        units = [parse_unit(str(item or "")) for item in unit]
    else:
        units = [Unit("") if unit is None else check_unit("unit", unit)]
    if stated := [parse_unit(text or "") for text in drop_speed(source.units or [])]:
        pairs = list(zip(stated, broadcast_units(units, len(stated)), strict=True))
        if any(first.name and second.name and first != second for first, second in pairs):
            raise ValueError(
                f"unit={unit!r} contradicts the recording's units, {source.units}. Omit unit, or "
                "convert the signals with the sensor's sensitivity and pass them as an array."
            )
        units = [first if first.name else second for first, second in pairs]
    return source.names and drop_speed(source.names), units


def broadcast_units(units: Sequence[Unit], n_sensors: int) -> list[Unit]:
    """Return a unit per sensor, given those or one for all."""
    if len(units) not in (1, n_sensors):
        raise ValueError(
            f"unit must be one string, or have an item for each of {n_sensors} sensor(s), not "
            f"{len(units)} items."
        )
    return list(units) * (n_sensors // len(units))


def resolve_time(time: Any, source: Source) -> pd.Timestamp | None:
    """Return the argument ``time`` as a timestamp, or else the file's start time or None."""
    if time is None:
        return source.fields.get("start_time")
    if isinstance(time, str | date | np.datetime64):  # a number would count nanoseconds from 1970
        with suppress(ValueError):
            iso_time = pd.to_datetime(time, format="ISO8601")
            return None if pd.isna(iso_time) else iso_time
    raise ValueError(f"time must be a datetime or a string like '2025-03-01 14:20', not {time!r}.")


def _read_file(path: Any, fs: float | None, channels: Any, names: Sequence[str] | None) -> Any:
    """Read a file, including those of ``names`` that the reader omits, such as the speed."""
    recording = io.read_recording(path, fs=fs, channels=channels)
    available = [*recording.channel_names, *recording.left_out]
    indices = match_channel_names(names, available) if names and channels is None else None
    if indices and max(indices) >= len(recording.channel_names):
        return io.read_recording(path, fs=fs, channels=[available[index] for index in indices])
    return recording


def _find_channel_order(expected: Sequence[str], actual: list[str], is_selected: bool) -> Any:
    """Return the index of the expected channels. Selected or unnamed ones keep their order."""
    if (order := match_channel_names(expected, actual)) is not None:
        return order
    is_unnamed = any(all(map(GENERATED_NAME.fullmatch, names)) for names in (actual, expected))
    if is_selected or is_unnamed:
        return slice(None)
    raise ValueError(
        f"The model expects the channels {list(expected)}, but the recording has {actual}. If "
        "those are the same sensors, give them in the model's order: with channels= for a file, or "
        "else as an array."
    )


def stream_signal(signal: Any, n_channels: int | None) -> Iterator[np.ndarray]:
    """Yield one signal, or an iterable of its chunks, as finite ``(channels, times)`` blocks.

    ``n_channels`` is the expected channel count, or None for any.
    """
    is_whole = _is_whole_signal(signal, n_channels)
    chunks = iter([signal] if is_whole else signal)
    if (first_chunk := next(chunks, None)) is None:
        return
    if n_channels is None:
        n_channels, n_times = np.atleast_2d(first_chunk).shape[-2:]
        if is_whole and n_channels > n_times:
            raise ValueError(
                f"The recording has the shape {np.shape(first_chunk)}, so it looks transposed. "
                "Pass (channels, times)."
            )
    checked_chunks = (_check_chunk(chunk, n_channels) for chunk in chain([first_chunk], chunks))
    for index, block in enumerate(iterate_blocks(checked_chunks)):
        if not (is_finite := np.isfinite(block).all(axis=0)).all():
            raise ValueError(
                f"Sample {index * BLOCK_SIZE + is_finite.argmin()} of the recording is NaN or "
                "infinite. Diagnose the segments before and after it separately."
            )
        yield block


def _is_whole_signal(signal: Any, n_channels: int | None) -> bool:
    """Return whether ``signal`` is an array, a list of samples or a list of channels."""
    if not isinstance(signal, Sequence) or len(signal) == 0:
        return hasattr(signal, "__array__")
    if np.ndim(signal[0]) == 1:  # the vectors are channels, or else the chunks of one channel
        return n_channels > 1 if n_channels else len(set(map(np.shape, signal))) == 1
    return np.ndim(signal[0]) == 0


def _check_chunk(chunk: Any, n_channels: int) -> np.ndarray:
    signal = np.atleast_2d(np.asarray(chunk))
    if signal.dtype.kind not in "fiu":
        raise ValueError(f"A recording must hold real numbers, not {signal.dtype}.")
    if signal.shape[:-1] != (n_channels,):
        raise ValueError(
            f"The model was fitted on {n_channels} channels, but the recording has the shape "
            f"{np.shape(chunk)}. Pass (channels, times); for a file, select with channels=."
        )
    return signal


def insert_speed_channel(blocks: Stream, rpm: np.ndarray, channel: int) -> Iterator[np.ndarray]:
    """Insert ``rpm``, a scalar or ``(times,)``, into each block at the index ``channel``."""
    stop = 0
    for block in blocks:
        start, stop = stop, stop + block.shape[1]
        if rpm.ndim and stop > len(rpm):
            break
        speed = rpm[start:stop] if rpm.ndim else rpm
        yield np.insert(block, channel % (len(block) + 1), speed, axis=0)
    if rpm.ndim and rpm.shape != (stop,):
        raise ValueError(
            f"rpm has the shape {rpm.shape}, which is not the recording's length. Give one "
            "number, or one speed per sample."
        )


def record_clipping(blocks: Stream, clipped: set[int]) -> Iterator[np.ndarray]:
    """Yield the blocks unchanged, and add the index of each clipped channel to ``clipped``."""
    for block in blocks:
        clipped.update(k for k, x in enumerate(block) if k not in clipped and detect_clipping(x))
        yield block
