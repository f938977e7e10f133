"""Condition monitoring of a machine against its healthy baseline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.labels import UNKNOWN
from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._validation.arrays import check_signals
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.parameters import check_choice, check_count, check_positive
from sdpkit._validation.speed import get_sensor_channels
from sdpkit.monitoring import _features, _input, _tuning
from sdpkit.monitoring._alarm_state import AlarmState
from sdpkit.monitoring._assessment import Assessor, BaselineScatter, make_levels
from sdpkit.monitoring._baseline import Baseline
from sdpkit.monitoring._directory import FileLayout, SnapshotFiles, list_snapshot_files
from sdpkit.monitoring._fault_depths import FaultDepthBaseline
from sdpkit.monitoring._features import Machine, SnapshotFeatures
from sdpkit.monitoring._reference_spectra import ReferenceSpectra
from sdpkit.monitoring._tracker import Tracker
from sdpkit.monitoring._trend_log import TrendLog
from sdpkit.monitoring._tuning import MAX_SNAPSHOTS, MAX_WINDOWS, MIN_SNAPSHOTS, WINDOW_SIZE
from sdpkit.novelty import NoveltyDetector
from sdpkit.signal._iso_zones import select_lenient_class

UNKNOWN_INDEX = 1 + 1e-9  # just above the alarm limit, so that an unknown snapshot is an outlier


def _upgrade_from_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    rename_fields(course_="alarm_state_", faults_="depth_baseline_")(params, state)
    if "baseline_" in state:
        state["tuning_"] = _tuning.MonitorTuning()


def _upgrade_from_version_2(params: dict[str, Any], state: dict[str, Any]) -> None:
    params["immediate"] = None
    if "baseline_" in state:
        variability = state["unsteadiness_"]
        state["scatter_"] = BaselineScatter({"max_band_deviation": variability}, variability)
        state.update(
            reference_spectra_=ReferenceSpectra(), trend_log_=TrendLog(), file_layout_=None
        )


@saved_as("HealthMonitor", upgrades=[_upgrade_from_version_1, _upgrade_from_version_2])
@dataclass(eq=False, repr=False)
class HealthMonitor(OutlierMixin, RowEstimator):
    """Detect damage in a machine, given only snapshots from a healthy period.

    Each sensor is compared with the healthy snapshots of the same speed and the nearest spectral
    shape. The condition indicators are the increases of the median band, the RMS, a single band,
    the kurtosis, the velocity and the shaft harmonics 1x and 2x, and the modulation depth at a
    bearing fault frequency. Each is divided by its limit, and the largest ratio is the *health
    index*: 0 means no change, and 1 is the alarm limit.

    :meth:`track` and the ``update`` methods process snapshots in time order. The others score each
    snapshot independently. The remaining useful life is not predicted.

    Parameters
    ----------
    fs : float
        Sample rate in Hz.
    orders : mapping, default=None
        As from :func:`fault_orders`. With them and a speed, faults are detected earlier and are
        classified, in snapshots of 8 revolutions or more.
    rpm : float, default=None
        The shaft speed of all snapshots.
    rpm_channel : int, default=None
        The channel that holds the speed in rpm, in place of ``rpm``.
    unit : str or sequence, default=None
        As in :class:`ConditionIndicators`. With it, the trend has velocities and ISO zones.
    group, support : default=None
        The machine's class in ISO 20816-3, as in :meth:`ConditionIndicators.assess_zones`. None
        assumes the one with the highest zone boundaries.
    persistence : int, default=3
        Number of snapshots at the limit, of the last ``3 * persistence - 2``, that start an alarm.
        As many consecutive ones below ``release`` reset it.
    immediate : float or None, default=4
        The health index at which one snapshot starts an alarm. None always needs ``persistence``.
    watch : float, default=0.7
        The warning level: the health index from which the state is ``"watch"``.
    release : float, default=0.5
        The health index below which an alarm is reset.
    broadband_db, level_db, kurtosis_db, velocity_db : float, default=3.5, 4.5, 2.5 and 6
        The least limits in dB on the increase of the median band, of the RMS, of the kurtosis, and
        of the velocity and the shaft harmonics. A scattered or small baseline widens them.
    band_db : float, default=2
        Likewise for one band's increase over the median band's. If the baseline is a run-in
        period, this indicator alone gives at most ``"watch"``.

    Attributes
    ----------
    trend_ : DataFrame
        All rows since the last :meth:`fit` or :meth:`track`. They are saved with the monitor.
    novelty_ : NoveltyDetector
        The detector that computes the spectra and detects inactive sensors.
    unsteadiness_ : ndarray of shape (sensors,)
        The baseline's variability in dB: the cross-validated deviation of its bands.
    offset_ : float
        The negated alarm limit, -1.

    Examples
    --------
    >>> import sdpkit as sk
    >>> healthy = sk.make_bearing_signals(12, faults=["healthy"], duration=1, random_state=0)
    >>> damaged = sk.make_bearing_signals(3, faults=["outer"], duration=1, random_state=1)
    >>> monitor = HealthMonitor(healthy.fs, orders=healthy.orders[0], rpm=1800)
    >>> trend = monitor.fit(healthy.data[:10]).track(healthy.data[10:] + damaged.data)
    >>> trend[["state", "fault"]].iloc[[0, -1]].to_numpy().tolist()
    [['normal', ''], ['alarm', 'outer']]
    """

    fs: float | None = None
    _: KW_ONLY
    orders: Mapping[str, float] | None = None
    rpm: float | None = None
    rpm_channel: int | None = None
    unit: str | Sequence[str | None] | None = None
    group: int | None = None
    support: str | None = None
    persistence: int = 3
    immediate: float | None = 4.0
    watch: float = 0.7
    release: float = 0.5
    broadband_db: float = 3.5
    level_db: float = 4.5
    kurtosis_db: float = 2.5
    velocity_db: float = 6.0
    band_db: float = 2.0

    @property
    def trend_(self) -> pd.DataFrame:
        """All rows since the last :meth:`fit` or :meth:`track`."""
        log = self.trend_log_
        return self._annotate_rows(log.build_table()) if log.columns else copy(self).update([])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the baseline from healthy snapshots, in time order, of all operating conditions.

        Snapshots with an inactive sensor or a stopped machine are excluded. At most 400 are used.

        Parameters
        ----------
        X : array or sequence of shape (snapshots, [channels,] times)
            Signals. Three are the minimum, and fewer than twenty give wider limits.
        y : None
            Ignored.
        """
        self.__dict__.pop("n_features_in_", None)  # a failed fit leaves the monitor unfitted
        self._check_params()
        if isinstance(X, Sequence) and len(X) > MAX_SNAPSHOTS:  # a lazy one reads only these
            X = [X[index] for index in select_evenly_spaced_indices(len(X), MAX_SNAPSHOTS)]
        all_rows = check_signals(list(X) if isinstance(X, Iterator) else X)
        rows = [all_rows[k] for k in select_evenly_spaced_indices(len(all_rows), MAX_SNAPSHOTS)]
        machine = self._make_machine(len(rows[0]))
        window_size = min(WINDOW_SIZE, *(row.shape[1] for row in rows))
        self.novelty_ = NoveltyDetector(window_size, max_windows=MAX_WINDOWS)
        self.tuning_ = _tuning.DEFAULT_MONITOR_TUNING
        snapshots = [
            _features.extract_features(row, index, machine, self.novelty_, self.tuning_)
            for index, row in enumerate(rows)
        ]
        running = _features.find_running_snapshots(snapshots)
        if len(running) < MIN_SNAPSHOTS:
            raise ValueError(
                f"The baseline needs {MIN_SNAPSHOTS} snapshots of the running machine with all "
                f"sensors active, but has {len(running)} among n_samples={len(rows)}. Record more."
            )
        rows, snapshots = [rows[k] for k in running], [snapshots[k] for k in running]
        self.novelty_.fit([row[machine.channels] for row in rows])
        self.baseline_ = _build_baseline(rows, snapshots, machine)
        self.scatter_ = BaselineScatter.from_baseline(self.baseline_, self.tuning_)
        self.unsteadiness_ = self.scatter_.quantiles["max_band_deviation"]
        self.speeds_ = np.unique(self.baseline_.speeds)
        self.depth_baseline_ = FaultDepthBaseline().fit(rows, machine)
        self.reference_spectra_ = ReferenceSpectra.from_rows(rows, machine)
        self.alarm_state_, self.trend_log_ = AlarmState(), TrendLog()
        self.file_layout_: FileLayout | None = None
        self.offset_, self.n_features_in_ = -1.0, len(rows[0])
        return self

    def refit_baseline(self, X: Any) -> Self:
        """Replace the baseline and reset the alarm like :meth:`fit`, but keep ``trend_``."""
        check_is_fitted(self)
        refitted = copy(self).fit(X)
        self._check_channels(refitted.n_features_in_)
        refitted.alarm_state_ = self.alarm_state_.make_reset_copy(self.alarm_state_.n_repairs)
        refitted.trend_log_, refitted.file_layout_ = self.trend_log_, self.file_layout_
        self.__dict__.update(refitted.__dict__)
        return self

    def track(self, X: Any, times: Any = None) -> pd.DataFrame:
        """Process a history from its start. No row of the result depends on a later snapshot.

        Parameters
        ----------
        X : array, sequence or iterator of shape (snapshots, [channels,] times)
            Signals, oldest first. They are read one at a time. In the ``data`` of
            :func:`load_history`, an unreadable or truncated file gives an ``"unknown"`` row.
        times : sequence, default=None
            Their dates or other ascending times. None numbers them.

        Returns
        -------
        trend : DataFrame
            One row per snapshot: ``time``, ``health_index``, ``state`` (``"normal"``, ``"watch"``,
            ``"alarm"`` or ``"unknown"``), ``channel`` (the sensor that sets the index), ``fault``
            (a key of ``orders``, or empty), ``reason``, ``severity`` (as in :func:`diagnose`),
            ``zone`` and ``repair``. Each sensor has ``rms_<channel>``, and with a ``unit`` also
            ``velocity_<channel>`` in mm/s, whose zones are those of ``iso_class``. The modulation
            depths ``depth_<fault>`` and the changes in dB ``band_<centre in Hz>`` are those of
            ``channel``.
        """
        check_is_fitted(self)
        tracker = self._make_tracker(AlarmState(), TrendLog(repairs=self.trend_log_.repairs))
        if (rows := tracker.process_snapshots(X, times)).empty:
            raise ValueError("Found no snapshots in X. Pass at least one.")
        self.alarm_state_, self.trend_log_ = tracker.state, tracker.log
        return self._annotate_rows(rows)

    def update(self, X: Any, times: Any = None) -> pd.DataFrame:
        """Continue from the last :meth:`track` or ``update``, and return the new rows, if any.

        They are those that :meth:`track` would return for the whole history. Snapshots whose
        ``times`` are in ``trend_`` are skipped without being read, so ``X`` may be that history.
        """
        check_is_fitted(self)
        tracker = self._make_tracker(deepcopy(self.alarm_state_), self.trend_log_)
        rows = tracker.process_snapshots(X, times)
        self.alarm_state_, self.trend_log_ = tracker.state, tracker.log
        return self._annotate_rows(rows)

    def update_from_directory(
        self,
        directory: str | os.PathLike,
        time_format: str | None = None,
        *,
        pattern: str = "*",
        **options: Any,
    ) -> pd.DataFrame:
        """Call :meth:`update` on the new files below a directory, which have dates in their paths.

        Unlike :func:`load_history`, this accepts an empty directory, copies of a file, and any
        number of unreadable files. Channels are converted to the monitor's ``unit``, and to the
        order and any other units of the oldest file at the first call.

        Parameters
        ----------
        directory : path-like
            The directory. Hidden files are skipped, and so are those dated in the future.
        time_format : str, default=None
            The ``strptime`` format of the time in each path. None finds an unambiguous date.
        pattern : str, default="*"
            A glob pattern that selects the files, such as ``"*.csv"``.
        **options
            Arguments of :func:`read_recording`. By default, ``fs`` is the monitor's.
        """
        check_is_fitted(self)
        files, times = list_snapshot_files(directory, pattern, time_format)
        snapshots = SnapshotFiles(
            files, options if "resample_to" in options else {"fs": self.fs} | options
        )
        machine = self._make_machine(self.n_features_in_)
        units = dict(zip(machine.channels, machine.units, strict=True))
        snapshots.layout = self.file_layout_ or snapshots.find_layout(self.n_features_in_, units)
        rows = self.update(snapshots, times)
        self.file_layout_ = snapshots.layout
        return rows

    def record_repair(self, time: Any) -> Self:
        """Mark a repair: the first snapshot from ``time`` on has ``repair`` set in the trend.

        The alarm and the run-in references are reset at that snapshot, unless it has been assessed
        already. If the machine now vibrates differently, call :meth:`refit_baseline` too.
        """
        check_is_fitted(self)
        log, times = self.trend_log_, _input.check_times([time])
        expected, actual = map(_input.describe_times, (log.get_times(), times))
        if log.columns and actual != expected:
            raise ValueError(f"time must be of the trend's type, {expected}, not {time!r}.")
        (value,) = _input.convert_times(times).tolist()
        if value not in log.repairs:
            is_later = _input.convert_times(log.get_times()) >= value
            if log.columns and (log.columns["state"][is_later] != UNKNOWN).any():
                state = self.alarm_state_
                self.alarm_state_ = replace(state, n_repairs=state.n_repairs + 1)
            self.trend_log_ = replace(log, repairs=tuple(sorted([*log.repairs, value])))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each snapshot's negated health index, or a score below -1 if it is unknown."""
        check_is_fitted(self)
        assessor, health_indices = self._make_assessor(), []
        for row_index, row in enumerate(_input.iterate_snapshots(X)):
            self._check_channels(len(row))
            result = assessor.assess_snapshot(row, row_index, AlarmState())
            health_indices.append(result.health_index)
        return -np.nan_to_num(health_indices, nan=UNKNOWN_INDEX)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores minus ``offset_``, which are negative above the alarm limit."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each snapshot that is above the alarm limit or unknown, and 1 otherwise."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _check_params(self) -> None:
        check_count("persistence", self.persistence)
        for name in ("fs", "broadband_db", "level_db", "kurtosis_db", "velocity_db", "band_db"):
            check_positive(name, getattr(self, name))
        for name in ("watch", "release"):
            check_positive(name, getattr(self, name), maximum=1)
        if self.immediate is not None and check_positive("immediate", self.immediate) < 1:
            raise ValueError(f"immediate must be at least 1, or None, not {self.immediate!r}.")
        check_choice("group", self.group, (None, 1, 2))
        check_choice("support", self.support, (None, "rigid", "flexible"))
        if self.orders is not None and self.rpm is None and self.rpm_channel is None:
            raise ValueError("orders needs the shaft speed. Give rpm or rpm_channel too.")

    def _make_machine(self, n_channels: int) -> Machine:
        channels = get_sensor_channels(self.rpm, self.rpm_channel, n_channels)
        units = _input.get_sensor_units(self.unit, channels, n_channels)
        fs = check_positive("fs", self.fs)
        iso_class = select_lenient_class(self.group, self.support)
        return Machine(fs, self.orders, self.rpm, self.rpm_channel, channels, units, iso_class)

    def _make_assessor(self) -> Assessor:
        self._check_params()
        return Assessor(
            machine=self._make_machine(self.n_features_in_),
            params=self.get_params(),
            tuning=self.tuning_,
            detector=self.novelty_,
            baseline=self.baseline_,
            scatter=self.scatter_,
            depth_baseline=self.depth_baseline_,
            speeds=self.speeds_,
        )

    def _make_tracker(self, state: AlarmState, log: TrendLog) -> Tracker:
        assessor = self._make_assessor()
        return Tracker(assessor, self.reference_spectra_, self._check_channels, state, log)

    def _annotate_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        settings = self.get_params() | {"baseline snapshots": len(self.baseline_.band_levels)}
        return self.trend_log_.annotate_table(rows, settings)


def _build_baseline(
    rows: list[np.ndarray], snapshots: list[SnapshotFeatures], machine: Machine
) -> Baseline:
    """Combine the features of ``(channels, times)`` rows with their velocities."""
    min_length, min_rpm = min(row.shape[1] for row in rows), min(item.rpm for item in snapshots)
    rpm = machine.get_speed(rows[0], 0) if np.isnan(min_rpm) else min_rpm
    band = _features.select_band(min_length, machine.fs, rpm)
    levels = [
        make_levels(features, _features.measure_velocities(row, 0, machine, band))
        for row, features in zip(rows, snapshots, strict=True)
    ]
    band_levels, kurtosis_db, velocity_levels, speeds = map(np.array, zip(*levels, strict=True))
    return Baseline(
        band_levels,
        kurtosis_db,
        velocity_levels,
        speeds,
        band,
        min_length,
        max_radius_ratio=_tuning.MAX_RADIUS_RATIO,
    )
