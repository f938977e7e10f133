"""The monitor's input: validation of snapshots, their times and their units."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._validation.arrays import check_signals
from sdpkit.signal._units import Unit, check_unit, parse_unit


def is_lazy(X: Any) -> bool:
    """Return whether ``X`` reads its rows on access, as the ``data`` of :func:`load_history`."""
    return isinstance(X, Sequence) and not isinstance(X, list | tuple | str)


def check_snapshot(row: Any, row_index: int) -> np.ndarray:
    """Return one row as ``(channels, times)``."""
    if np.ndim(row) == 0:
        raise ValueError("Expected snapshots, but X holds numbers. Pass [x] for one snapshot.")
    try:
        return check_signals([row])[0]
    except ValueError as error:
        raise ValueError(str(error).replace("Row 0", f"Row {row_index}")) from None


def iterate_snapshots(X: Any) -> Iterator[np.ndarray]:
    """Yield each row as ``(channels, times)``. A sequence or an iterator is read row by row."""
    if isinstance(X, Sequence | Iterator):
        yield from (check_snapshot(row, index) for index, row in enumerate(X))
    elif np.shape(X)[:1] != (0,):
        yield from check_signals(X)


def check_times(times: Any) -> pd.Index:
    """Return non-decreasing numbers, durations or timestamps."""
    times = pd.Index(times)
    if len(times) and times.inferred_type in ("string", "date", "datetime"):
        times = _parse_dates(times)
    if times.hasnans or not times.is_monotonic_increasing:
        raise ValueError("times must ascend, with none missing. Sort the snapshots by time first.")
    return times.infer_objects()


def _parse_dates(times: pd.Index) -> pd.DatetimeIndex:
    """Convert ISO 8601 text, dates or datetimes. Several UTC offsets are converted to UTC."""
    stamps = [pd.to_datetime(time, format="ISO8601") for time in times]
    zones = {stamp.tzinfo for stamp in stamps if not pd.isna(stamp)}
    if None in zones and len(zones) > 1:
        raise ValueError("times has values with a time zone and without. Give all or none one.")
    return pd.to_datetime(stamps, utc=len(zones) > 1)


def convert_times(times: pd.Index) -> np.ndarray:
    """Return times as floats for model files: nanoseconds for timestamps and durations."""
    return (times.as_unit("ns").asi8 if times.dtype.kind in "mM" else times.to_numpy()).astype(
        float
    )


def describe_times(times: pd.Index) -> str:
    """Return the type of ``times``. Those of different types cannot be compared."""
    if times.dtype.kind == "M":
        return f"dates {'without' if times.tz is None else 'with'} a time zone"
    return "durations" if times.dtype.kind == "m" else "numbers"


def check_lengths(n_snapshots: int, times: pd.Index) -> None:
    """Require one time per snapshot."""
    if n_snapshots != len(times):
        raise ValueError(f"Got {n_snapshots} snapshots and {len(times)} times. Give one time each.")


def parse_units(unit: Any) -> list[Unit]:
    """Return the parameter ``unit`` as one unit for all channels, or one for each."""
    if unit is None:
        return [Unit("")]
    if isinstance(unit, str) or not np.iterable(unit):
        return [check_unit("unit", unit)]
    if not all(text is None or isinstance(text, str) for text in unit):
        raise ValueError(f"unit must hold a string or None per channel, not {unit!r}.")
    return [parse_unit(text or "") for text in unit]


def get_sensor_units(unit: Any, sensors: list[int], n_channels: int) -> list[Unit]:
    """Return the unit of each of ``sensors``. A sequence may include the speed channel or not."""
    units = parse_units(unit)
    if unit is None or isinstance(unit, str):
        return units * len(sensors)
    if len(units) not in (n_channels, len(sensors)):
        raise ValueError(
            f"unit must have one item for each of {n_channels} channel(s), not {unit!r}."
        )
    return [units[channel] for channel in sensors] if len(units) == n_channels else units
