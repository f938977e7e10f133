"""One pass over snapshots in time order, which advances the alarm state and extends the trend."""

import math
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit.monitoring import _input
from sdpkit.monitoring._alarm_state import AlarmState
from sdpkit.monitoring._assessment import Assessment, Assessor
from sdpkit.monitoring._baseline import Levels
from sdpkit.monitoring._fault_depths import FaultDetection
from sdpkit.monitoring._reference_spectra import ReferenceSpectra
from sdpkit.monitoring._trend_log import TrendBuilder, TrendLog
from sdpkit.signal._severity import (
    ALARM,
    DANGER,
    NORMAL,
    WATCH,
    get_max_severity,
    get_zone_severity,
)

LATCHED_REASON = "the alarm is latched until the health index stays below {:g}"
LATE_REASON = "the snapshot arrived after later ones had been processed"

type RowReader = Callable[[], np.ndarray]


@dataclass(eq=False, repr=False)
class Tracker:
    """Advance ``state`` in place, and replace ``log``. After an error, discard both."""

    assessor: Assessor
    reference_spectra: ReferenceSpectra
    check_channels: Callable[[int], None]
    state: AlarmState
    log: TrendLog

    def process_snapshots(self, X: Any, times: Any) -> pd.DataFrame:
        """Return the rows of the snapshots that are new, or that have become readable."""
        is_empty = isinstance(X, Sized) and len(X) == 0
        times = self._check_times([] if times is None and is_empty else times)
        if times is not None and isinstance(X, Sized):
            _input.check_lengths(len(X), times)
        values = None if times is None else _input.convert_times(times)
        logged_values = set(_input.convert_times(self.log.get_times()).tolist())
        first_value, first_number = min(logged_values, default=math.inf), self.state.n_snapshots
        last_value = -math.inf if self.state.last_time is None else self.state.last_time
        machine = self.assessor.machine
        builder = TrendBuilder(machine, self.assessor.baseline.band_levels.shape[2])
        indices: list[int] = []
        latest, index = None, -1
        for index, read_row in enumerate(_iterate_readers(X)):
            if times is not None and index == len(times):
                _input.check_lengths(index + 1, times)
            value = first_number + index if values is None else float(values[index])
            if values is not None and value <= last_value:
                row, result = None, Assessment(math.nan, machine.channels[0], LATE_REASON)
                if value < first_value:
                    continue
            else:
                self._apply_repairs(value)
                row, result = self._assess_row(read_row, index, _input.is_lazy(X))
            if row is None and value in logged_values:
                continue
            # An unreadable file does not advance last_time, so that the next update retries it.
            if row is not None and values is not None:
                self.state.last_time = value
            if row is not None and result.levels:
                latest = len(indices), row, result.channel, result.levels
            self.state.n_snapshots += value not in logged_values
            builder.add_row(*self._advance_state(result))
            indices.append(index)
        if times is None:
            times = pd.Index(first_number + np.arange(index + 1))
        _input.check_lengths(index + 1, times)
        rows = builder.build_table(times[indices])
        self.log = self.log.merge_rows(rows)
        if latest:
            self._store_spectra(rows["time"].iloc[latest[0]], *latest[1:])
        return rows

    def _check_times(self, times: Any) -> pd.Index | None:
        """Validate ``times``, and require that they continue those of the log."""
        times = None if times is None else _input.check_times(times)
        if not self.log.columns:
            return times
        if times is not None and times.empty:
            return self.log.get_times()[:0]
        expected = _input.describe_times(self.log.get_times())
        actual = "None" if times is None else _input.describe_times(times)
        if expected == "numbers" and self.state.last_time is None:  # no times were given so far
            if actual not in (expected, "None"):
                self.log, self.state.n_repairs = TrendLog(), 0
        elif actual != expected:
            raise ValueError(f"times must be {expected}, as in the trend so far, not {actual}.")
        return times

    def _apply_repairs(self, time_value: float) -> None:
        if (count := int(self.log.count_repairs(time_value))) > self.state.n_repairs:
            self.state = self.state.make_reset_copy(count)

    def _assess_row(
        self, read_row: RowReader, index: int, is_file: bool
    ) -> tuple[np.ndarray | None, Assessment]:
        """Return a row and its assessment, or None and the reason if it is an unreadable file."""
        assessor = self.assessor
        try:
            row = read_row()
            self.check_channels(len(row))
            min_length = assessor.baseline.min_length
            if is_file and row.shape[1] < assessor.tuning.min_length_ratio * min_length:
                raise ValueError(f"It has {row.shape[1]} samples, and the baseline {min_length}.")
            return row, assessor.assess_snapshot(row, index, self.state)
        except (OSError, ValueError) as error:
            if not is_file:
                raise
            reason = f"the file is unreadable or truncated ({str(error).rstrip('.')})"
            return None, Assessment(math.nan, assessor.machine.channels[0], reason)

    def _advance_state(self, result: Assessment) -> tuple[Assessment, str, str]:
        """Return ``result`` with the reason and the fault to report, its state and its severity."""
        params, tuning, index = self.assessor.params, self.assessor.tuning, result.health_index
        zone_severity = get_zone_severity(result.zone)
        if result.deviations is None:
            return result, UNKNOWN, get_max_severity([UNKNOWN, zone_severity])
        if result.is_complete:
            n_baseline = len(self.assessor.baseline.speeds)
            self.state.update_references(result.deviations, n_baseline, tuning)
        self.state.update_alarm(
            result.alarm_index,
            params["persistence"],
            params["release"],
            params["immediate"],
            tuning.max_gap,
        )
        state = ALARM if self.state.in_alarm else WATCH if index >= params["watch"] else NORMAL
        deviation = result.deviations[self.assessor.machine.channels.index(result.channel)]
        is_danger = (
            state == ALARM and np.fmax(deviation.rms, deviation.velocity) >= tuning.danger_db
        )
        severity = DANGER if is_danger else state
        if state == NORMAL:
            result = result._replace(reason="", detection=FaultDetection(result.detection.depths))
        elif state == ALARM and index < 1:
            result = result._replace(reason=LATCHED_REASON.format(params["release"]))
        if zone_severity != UNKNOWN:
            severity = get_max_severity([severity, zone_severity])
        return result, state, severity

    def _store_spectra(self, time: Any, row: np.ndarray, channel: int, levels: Levels) -> None:
        assessor, machine = self.assessor, self.assessor.machine
        sensor = machine.channels.index(channel)
        distances = assessor.baseline.compute_distances(levels, assessor.tuning)[sensor]
        spectra = self.reference_spectra.compare_snapshot(row, sensor, distances, machine, time)
        self.log = replace(self.log, spectra=spectra)


def _iterate_readers(X: Any) -> Iterator[RowReader]:
    """Yield a function for each row, which returns it. A lazy row is read only by that call."""
    if _input.is_lazy(X):
        # The index 0 keeps an error's text independent of the file's position in the batch.
        return (lambda k=k: _input.check_snapshot(X[k], 0) for k in range(len(X)))
    return (partial(np.asarray, row) for row in _input.iterate_snapshots(X))
