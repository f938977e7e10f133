"""The state that a monitor carries between snapshots. Its size is bounded."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit.monitoring._baseline import BaselineDeviation
from sdpkit.monitoring._tuning import MonitorTuning
from sdpkit.signal._spectra import average_bands


@saved_as("running_minimum")
@dataclass(eq=False, repr=False)
class RunningMinimum:
    """The lowest median-filtered ``(sensors,)`` level so far, in dB relative to the baseline."""

    recent: list[np.ndarray] = field(default_factory=list)
    level: np.ndarray | float = 0.0  # negative after a run-in period

    def add_level(self, level: np.ndarray, tuning: MonitorTuning) -> None:
        """Advance by one snapshot."""
        self.recent = [*self.recent, level][-tuning.run_in_median_size :]
        if len(self.recent) == tuning.run_in_median_size:
            median = np.median(self.recent, axis=0)
            self.level = np.minimum(self.level, median + tuning.run_in_tolerance_db)


@saved_as("settled_reference")
@dataclass(eq=False, repr=False)
class SettledReference:
    """The lowest block of snapshots since the run-in period, for each sensor and wide band.

    The arrays are ``(sensors, wide bands)``, in dB relative to the baseline.
    """

    n_snapshots: int = 0
    moments: np.ndarray | float = 0.0  # the current block's sum and sum of squares, stacked
    mean: np.ndarray | float = np.inf  # infinite until the run-in period has ended
    scatter_limit: np.ndarray | float = 0.0  # the least limit that the block's scatter allows

    def add_levels(self, bands: np.ndarray, n_baseline: int, tuning: MonitorTuning) -> None:
        """Advance by one snapshot's ``(sensors, bands)``."""
        levels = average_bands(bands, tuning.n_settled_bands)
        moments = self.moments + np.array([levels, levels**2])
        self.n_snapshots += 1
        block_size = max(n_baseline, tuning.min_block_size)
        n_blocks, remainder = divmod(self.n_snapshots, block_size)
        self.moments = moments if remainder else 0.0
        if not remainder and n_blocks >= tuning.n_run_in_blocks:
            mean, mean_square = moments / block_size
            limit = tuning.n_settled_sigmas * np.sqrt(np.abs(mean_square - mean**2))
            is_lower = mean + limit < self.mean + self.scatter_limit
            self.mean = np.where(is_lower, mean, self.mean)
            self.scatter_limit = np.where(is_lower, limit, self.scatter_limit)


_upgrade_from_version_1 = rename_fields(
    count="n_snapshots",
    streak="n_consecutive",
    recent="recent_broadband_levels",
    lowest="min_broadband_level",
    fault="last_fault",
)


def _upgrade_from_version_2(params: dict[str, Any], state: dict[str, Any]) -> None:
    del params["last_fault"]
    levels = params.pop("recent_broadband_levels"), params.pop("min_broadband_level")
    params["min_broadband"] = RunningMinimum(*levels)
    if not params["in_alarm"]:
        params["exceedances"], params["n_consecutive"] = [True] * params["n_consecutive"], 0


@saved_as("course", upgrades=[_upgrade_from_version_1, _upgrade_from_version_2])
@dataclass(eq=False, repr=False)
class AlarmState:
    """The alarm's state machine, and the reference levels that follow a run-in period."""

    n_snapshots: int = 0
    last_time: float | None = None  # of the last readable snapshot, from convert_times
    n_repairs: int = 0  # that have been applied
    in_alarm: bool = False
    exceedances: list[bool] = field(default_factory=list)  # of the latest snapshots
    n_consecutive: int = 0  # snapshots of an alarm below the reset threshold
    min_broadband: RunningMinimum = field(default_factory=RunningMinimum)
    min_rms: RunningMinimum = field(default_factory=RunningMinimum)
    settled: SettledReference = field(default_factory=SettledReference)

    def make_reset_copy(self, n_repairs: int) -> AlarmState:
        """Return the state of a new machine, at the same position in the history."""
        return AlarmState(self.n_snapshots, self.last_time, n_repairs)

    def update_references(
        self, deviations: list[BaselineDeviation], n_baseline: int, tuning: MonitorTuning
    ) -> None:
        """Advance the reference levels by a snapshot in which all sensors are valid."""
        self.min_broadband.add_level(np.array([item.broadband for item in deviations]), tuning)
        self.min_rms.add_level(np.array([item.rms_over_min for item in deviations]), tuning)
        if tuning.n_settled_bands:
            bands = np.array([item.bands for item in deviations])
            self.settled.add_levels(bands, n_baseline, tuning)

    def update_alarm(
        self, index: float, persistence: int, release: float, immediate: float | None, max_gap: int
    ) -> None:
        """Debounce a health index: k out of n to start an alarm, and hysteresis to reset it."""
        if self.in_alarm:
            self.n_consecutive = self.n_consecutive + 1 if index < release else 0
            self.in_alarm = self.n_consecutive < persistence
            return
        window_size = persistence + max_gap * (persistence - 1)
        self.exceedances = [*self.exceedances, index >= 1][-window_size:]
        if sum(self.exceedances) >= persistence or index >= (immediate or np.inf):
            self.in_alarm, self.exceedances, self.n_consecutive = True, [], 0
