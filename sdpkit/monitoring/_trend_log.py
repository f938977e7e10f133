"""The rows of a trend table, and the form in which a monitor keeps and saves them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sdpkit._utils.registry import saved_as
from sdpkit.monitoring._assessment import Assessment
from sdpkit.monitoring._features import Machine
from sdpkit.monitoring._input import convert_times

SUMMARY_DTYPES = {"health_index": float, "state": str, "channel": int, "fault": str, "reason": str}
SUMMARY_DTYPES |= {"severity": str, "zone": str}


@dataclass(eq=False, repr=False)
class TrendBuilder:
    """Collect the rows of a trend, which :meth:`HealthMonitor.track` documents."""

    machine: Machine
    n_bands: int

    def __post_init__(self) -> None:
        channels = self.machine.channels
        self._has_unit = any(unit.quantity for unit in self.machine.units)
        centers = (np.arange(self.n_bands) + 0.5) * self.machine.fs / 2 / self.n_bands
        self._column_groups = [
            [f"rms_{channel}" for channel in channels],
            [f"velocity_{channel}" for channel in channels if self._has_unit],
            [f"depth_{fault}" for fault in sorted(self.machine.orders or ())],
            [f"band_{center:g}" for center in centers],
        ]
        self._summaries: list[tuple] = []
        self._measurements: list[np.ndarray] = []

    def add_row(self, result: Assessment, state: str, severity: str) -> None:
        """Append one snapshot."""
        index, channel, fault = result.health_index, result.channel, result.detection.fault
        self._summaries.append((index, state, channel, fault, result.reason, severity, result.zone))
        sensor = self.machine.channels.index(channel)
        bands = result.deviations[sensor].bands if result.deviations else None
        groups = (result.rms, result.velocity_rms, result.detection.depths, bands)
        values = [
            np.full(len(names), math.nan) if group is None else group
            for names, group in zip(self._column_groups, groups, strict=True)
            if names
        ]
        self._measurements.append(np.concatenate(values, dtype=np.float32))

    def build_table(self, times: pd.Index) -> pd.DataFrame:
        """Return the rows so far, at ``times``."""
        names = [name for group in self._column_groups for name in group]
        summary = pd.DataFrame(self._summaries, columns=list(SUMMARY_DTYPES)).astype(SUMMARY_DTYPES)
        measurements = np.array(self._measurements, np.float32).reshape(-1, len(names))
        if self._has_unit:
            summary["iso_class"] = "{} {}".format(*self.machine.iso_class)
        table = summary.join(pd.DataFrame(measurements, columns=names))
        table.insert(0, "time", times)
        return table


@saved_as("trend_log")
@dataclass(frozen=True, eq=False, repr=False)
class TrendLog:
    """A trend table as NumPy arrays, with the times of repairs and the latest spectra."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)  # empty without any row
    time_zone: str | None = None  # with one, the column "time" is in UTC
    repairs: tuple[float, ...] = ()  # ascending, from convert_times
    spectra: str | None = None  # from ReferenceSpectra.compare_snapshot

    def get_times(self) -> pd.Index:
        """Return the rows' times."""
        times = pd.Index(self.columns.get("time", []))
        return times.tz_localize("UTC").tz_convert(self.time_zone) if self.time_zone else times

    def build_table(self) -> pd.DataFrame:
        """Return all rows."""
        return pd.DataFrame(self.columns | {"time": self.get_times()})

    def merge_rows(self, rows: pd.DataFrame) -> Self:
        """Return a log with ``rows`` inserted by time. They replace any rows at the same times."""
        if rows.empty:
            return self
        times = pd.Index(rows["time"])
        zone = getattr(times, "tz", None)
        columns = {str(name): column.to_numpy(copy=True) for name, column in rows.items()}
        columns["time"] = (times.tz_convert(None) if zone else times).to_numpy()
        if self.columns:
            old, new = pd.DataFrame(self.columns), pd.DataFrame(columns)
            table = pd.concat([old[~old["time"].isin(new["time"])], new])
            table = table.sort_values("time", kind="stable")
            columns = {str(name): column.to_numpy() for name, column in table.items()}
        return replace(self, columns=columns, time_zone=zone and _get_zone_name(zone))

    def count_repairs(self, times: np.ndarray | float) -> Any:
        """Return the number of repairs up to each of ``times``, from ``convert_times``."""
        return np.searchsorted(self.repairs, times, side="right")

    def annotate_table(self, rows: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
        """Add the column ``repair`` and the ``attrs`` of the report to some of the log's rows."""
        times = convert_times(self.get_times())
        repair_times = times[np.diff(self.count_repairs(times), prepend=0) > 0]
        is_repair = np.isin(convert_times(pd.Index(rows["time"])), repair_times)
        rows.insert(1 + len(SUMMARY_DTYPES), "repair", is_repair)
        rows.attrs.update(settings=settings, spectra=self.spectra)
        return rows


def _get_zone_name(zone: Any) -> str:
    """Return a zone's IANA name or its fixed offset, or else ``"UTC"``."""
    name = str(zone)
    return name if hasattr(zone, "key") or name.startswith("UTC") else "UTC"
