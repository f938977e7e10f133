"""The health index of one snapshot: its indicators, each divided by its limit."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sdpkit._utils.labels import UNKNOWN
from sdpkit._utils.registry import saved_as
from sdpkit.monitoring import _features, _tuning
from sdpkit.monitoring._alarm_state import AlarmState
from sdpkit.monitoring._baseline import Baseline, BaselineDeviation, Levels, sum_levels
from sdpkit.monitoring._fault_depths import FaultDepthBaseline, FaultDetection, Indicator
from sdpkit.monitoring._features import Machine, SnapshotFeatures
from sdpkit.monitoring._tuning import MonitorTuning
from sdpkit.novelty import NoveltyDetector
from sdpkit.signal import _iso_zones
from sdpkit.signal._quality import detect_clipping
from sdpkit.signal._severity import NORMAL, get_zone_severity
from sdpkit.signal._spectra import average_bands

# By field of BaselineDeviation: the parameter that holds its limit, and its name in a reason.
LEVEL_INDICATORS = {
    "broadband": ("broadband_db", "the broadband level"),
    "rms": ("level_db", "the RMS"),
    "velocity": ("velocity_db", "the velocity"),
    "velocity_1x": ("velocity_db", "the vibration at the shaft frequency (1x)"),
    "velocity_2x": ("velocity_db", "the vibration at twice the shaft frequency (2x)"),
}
RUN_IN_PARAMETERS = ("broadband_db", "level_db", "kurtosis_db")  # of the levels that run-in changes


@saved_as("baseline_scatter")
@dataclass(eq=False, repr=False)
class BaselineScatter:
    """Statistics ``(sensors,)`` in dB of the baseline's cross-validated deviations."""

    quantiles: dict[str, np.ndarray]  # VARIABILITY_QUANTILE, by field of BaselineDeviation
    drift: np.ndarray  # the median of max_band_deviation
    size_factor: float = 1.0  # by which a small baseline may underestimate the quantiles

    @classmethod
    def from_baseline(cls, baseline: Baseline, tuning: MonitorTuning) -> BaselineScatter:
        """Cross-validate ``baseline``. The size factor is Student's t over the normal quantile."""
        deviations, level = baseline.cross_validate(tuning), _tuning.PREDICTION_LEVEL
        quantiles = {
            name: np.quantile(np.nan_to_num(values), _tuning.VARIABILITY_QUANTILE, axis=0)
            for name, values in deviations.items()
        }
        size_factor = special.stdtrit(len(baseline.speeds) - 1, level) / special.ndtri(level)
        drift = np.median(deviations["max_band_deviation"], axis=0)
        return cls(quantiles, drift, float(size_factor))


class Assessment(NamedTuple):
    """A snapshot's health index, NaN if unknown, and the results of the sensor that sets it."""

    health_index: float
    channel: int
    reason: str
    detection: FaultDetection = FaultDetection()
    levels: Levels | None = None
    deviations: list[BaselineDeviation] | None = None  # for each sensor; None if unknown
    is_complete: bool = False  # whether no sensor abstains
    alarm_index: float = math.nan  # the highest indicator of any sensor that affects the alarm
    rms: np.ndarray | None = None  # (sensors,) in the signals' units; NaN for an invalid signal
    velocity_rms: np.ndarray | None = None  # likewise in mm/s, and NaN without a unit
    zone: str = UNKNOWN


@dataclass(eq=False, repr=False)
class Assessor:
    """The parameters and the fitted state of a :class:`HealthMonitor` that score a snapshot."""

    machine: Machine
    params: dict[str, Any]
    tuning: MonitorTuning
    detector: NoveltyDetector
    baseline: Baseline
    scatter: BaselineScatter
    depth_baseline: FaultDepthBaseline
    speeds: np.ndarray  # the baseline's, in rpm

    def assess_snapshot(self, row: np.ndarray, row_index: int, state: AlarmState) -> Assessment:
        """Assess ``(channels, times)`` against the baseline and the references of ``state``."""
        machine, min_length = self.machine, self.detector.window_size
        if row.shape[1] < min_length:
            reason = f"the snapshot has {row.shape[1]} samples, and {min_length} are needed"
            return Assessment(math.nan, machine.channels[0], reason)
        features = _features.extract_features(row, row_index, machine, self.detector, self.tuning)
        band = self.baseline.velocity_band
        velocities = _features.measure_velocities(row, row_index, machine, band)
        levels = make_levels(features, velocities)
        result = self._compare_with_baseline(row, features, levels, state)
        is_valid = np.array([not defect for defect in features.defects])
        has_unit = np.array([unit.quantity is not None for unit in machine.units])
        velocity_rms = np.where(is_valid & has_unit, velocities[:, 0], np.nan)
        return result._replace(
            rms=np.where(is_valid, features.rms, np.nan),
            velocity_rms=velocity_rms,
            zone=self._find_zone(row, velocity_rms, result.is_complete),
        )

    def _find_zone(self, row: np.ndarray, velocity_rms: np.ndarray, is_complete: bool) -> str:
        """Return the highest sensor's zone. A and B need the whole band, on all sensors."""
        machine, band = self.machine, self.baseline.velocity_band
        if band is None or np.isnan(velocity_rms).all():
            return UNKNOWN
        zone = _iso_zones.get_zone(np.nanmax(velocity_rms), *machine.iso_class)
        tolerance = _tuning.DEFAULT_INDICATOR_TUNING.speed_tolerance
        low, high = _iso_zones.select_velocity_band(machine.get_speed(row, 0), tolerance)
        is_complete &= band[0] <= low and band[1] >= high and not np.isnan(velocity_rms).any()
        is_exact = is_complete and not any(map(detect_clipping, row[machine.channels]))
        return zone if is_exact or get_zone_severity(zone) != NORMAL else UNKNOWN

    def _compare_with_baseline(
        self, row: np.ndarray, features: SnapshotFeatures, levels: Levels, state: AlarmState
    ) -> Assessment:
        channels = self.machine.channels
        deviations = self.baseline.compute_deviations(levels, self.tuning)
        exclusions, abstentions = self._find_abstentions(features, deviations, state)
        indicators = {
            sensor: self._list_indicators(sensor, deviation, sensor not in abstentions, state)
            for sensor, deviation in enumerate(deviations)
            if sensor not in exclusions
        }
        if indicators:
            worst = self._select_worst_sensor(indicators, deviations)
            unbalance_index = self._compute_unbalance_index(deviations, abstentions)
            detection = self._detect_fault(row, channels[worst], unbalance_index)
            indicators[worst].append(detection.indicator)
        all_indicators = [indicator for group in indicators.values() for indicator in group]
        # Incomplete evidence can show damage, but not health.
        if abstentions and not any(indicator.value >= 1 for indicator in all_indicators):
            sensor = min(abstentions)
            return Assessment(math.nan, channels[sensor], abstentions[sensor])
        ranking = sorted(indicators[worst], reverse=True)
        min_reported = min(ranking[0].value, self.params["watch"])
        return Assessment(
            float(max(all_indicators if self.tuning.is_index_maximum else ranking).value),
            channels[worst],
            "; ".join(item.reason for item in ranking if item.value >= min_reported),
            detection,
            levels,
            deviations,
            is_complete=not abstentions,
            alarm_index=max(item.value for item in all_indicators if item.affects_alarm),
        )

    def _detect_fault(self, row: np.ndarray, channel: int, min_value: float) -> FaultDetection:
        """Ignore a fault's indicator below ``min_value``, and its label below ``watch``."""
        detection = self.depth_baseline.detect_fault(row, channel, self.machine)
        if (value := detection.indicator.value) < min_value:
            return FaultDetection(detection.depths)
        return detection if value >= self.params["watch"] else detection._replace(fault="")

    def _compute_unbalance_index(
        self, deviations: list[BaselineDeviation], abstentions: dict[int, str]
    ) -> float:
        """Return the highest 1x indicator if it exceeds 1, and otherwise 0.

        Unbalance loads a healthy bearing and adds shaft harmonics to the envelope. Both raise the
        depths at fault frequencies, so a fault is reported only if its indicator is the higher one.
        """
        values = [
            deviation.velocity_1x / self._get_limit("velocity_1x", "velocity_db", sensor)
            for sensor, deviation in enumerate(deviations)
            if sensor not in abstentions
        ]
        return max((value for value in values if value >= 1), default=0.0)

    def _find_abstentions(
        self, features: SnapshotFeatures, deviations: list[BaselineDeviation], state: AlarmState
    ) -> tuple[set[int], dict[int, str]]:
        """Return the sensors without any indicator, and the reason of each that abstains."""
        inactivity = self.detector.lifeless(features.band_power, features.window_rms)
        speed_error = np.abs(self.speeds - features.rpm).min()  # NaN without a speed channel
        drops = -np.array([deviation.rms_over_min for deviation in deviations])
        reasons, on_standby = {}, set()
        for sensor, defect in enumerate(features.defects):
            if defect:
                reasons[sensor] = defect
            elif speed_error > self.tuning.speed_tolerance * features.rpm:
                reasons[sensor] = f"the baseline has no speed near {features.rpm:.0f} rpm"
            elif (drops + state.min_rms.level)[sensor] > self.tuning.standby_db:
                reasons[sensor] = f"the sensor's RMS is {drops[sensor]:.0f} dB below the baseline's"
                if np.isnan(features.rpm):  # a speed channel would show that the machine runs
                    on_standby.add(sensor)
                    reasons[sensor] += ": the machine is on standby, or the sensor is detached"
            elif inactivity[sensor]:
                reasons[sensor] = f"the sensor {inactivity[sensor]}"
        # On standby, the remaining sensors measure the vibration of other machines.
        exclusions = set(range(len(drops))) if len(on_standby) > len(drops) / 2 else on_standby
        return exclusions | {k for k, defect in enumerate(features.defects) if defect}, reasons

    def _list_indicators(
        self, sensor: int, deviation: BaselineDeviation, has_levels: bool, state: AlarmState
    ) -> list[Indicator]:
        """Return a sensor's indicators. The kurtosis is valid even if its levels are not."""
        reason = f"the kurtosis is {10 ** (deviation.kurtosis / 10):.1f} times the baseline's"
        limit = self._get_limit("kurtosis", "kurtosis_db", sensor)
        indicators = [Indicator(deviation.kurtosis / limit, reason)]
        if not has_levels:
            return indicators
        indicators.append(self._compute_band_indicator(sensor, deviation))
        # A spectrum with a shape from the baseline is compared with it, even after run-in.
        if deviation.max_band_deviation > self.params["band_db"]:
            min_level = np.broadcast_to(state.min_broadband.level, self.scatter.drift.shape)[sensor]
            deviation = deviation._replace(broadband=deviation.broadband - min_level)
            if self._is_run_in(sensor) and np.isfinite(state.settled.mean).all():
                indicators.append(self._compute_settled_indicator(sensor, deviation, state))
        for name, (parameter, subject) in LEVEL_INDICATORS.items():
            if not math.isnan(increase := getattr(deviation, name)):
                value = increase / self._get_limit(name, parameter, sensor)
                indicators.append(Indicator(value, f"{subject} has increased by {increase:.1f} dB"))
        return indicators

    def _get_random_increase(self, name: str, sensor: int) -> float:
        """Return the largest increase in dB that the baseline's scatter explains."""
        quantiles = self.scatter.quantiles.get(name)
        return 0.0 if quantiles is None else self.tuning.random_increase_ratio * quantiles[sensor]

    def _get_limit(self, name: str, parameter: str, sensor: int) -> float:
        """Return the limit in dB on the deviation ``name``: ``parameter``, or more for scatter."""
        margin = self.tuning.random_increase_margin * self.scatter.size_factor
        is_widened = parameter in RUN_IN_PARAMETERS and self._is_run_in(sensor)
        limit = self.params[parameter] * (self.tuning.run_in_limit_ratio if is_widened else 1)
        return max(limit, margin * self._get_random_increase(name, sensor))

    def _is_run_in(self, sensor: int) -> bool:
        """Return whether the baseline's spectrum drifts within its operating conditions."""
        return (
            self.scatter.drift[sensor] > self.tuning.max_variability_ratio * self.params["band_db"]
        )

    def _compute_band_indicator(self, sensor: int, deviation: BaselineDeviation) -> Indicator:
        # The maximum over bands is positive even without damage, so the indicator starts there.
        offset = self._get_random_increase("max_band_deviation", sensor)
        limit = self._get_limit("max_band_deviation", "band_db", sensor)
        increase, is_run_in = deviation.max_band_increase, self._is_run_in(sensor)
        value = (increase - offset) / (limit - offset)
        band = self._format_band(int(deviation.bands.argmax()), len(deviation.bands))
        return Indicator(
            min(value, self.tuning.max_nonstationary_index) if is_run_in else value,
            f"{band} has increased {increase:.1f} dB more than the median",
            affects_alarm=self.tuning.can_run_in_hold_alarm or not is_run_in,
        )

    def _compute_settled_indicator(
        self, sensor: int, deviation: BaselineDeviation, state: AlarmState
    ) -> Indicator:
        levels = average_bands(deviation.bands, self.tuning.n_settled_bands)
        increases = levels - np.asarray(state.settled.mean)[sensor]
        scatter_limits = np.asarray(state.settled.scatter_limit)[sensor]
        limit = self.tuning.run_in_limit_ratio * self.params["broadband_db"]
        values = increases / np.maximum(limit, scatter_limits)
        index = int(values.argmax())
        band = self._format_band(index, len(levels))
        reason = f"{band} has increased by {increases[index]:.1f} dB since the run-in period"
        return Indicator(values[index], reason)

    def _format_band(self, index: int, n_bands: int) -> str:
        width = self.machine.fs / 2 / n_bands
        return f"the band from {index * width:.0f} to {(index + 1) * width:.0f} Hz"

    def _select_worst_sensor(
        self, indicators: dict[int, list[Indicator]], deviations: list[BaselineDeviation]
    ) -> int:
        """Return the sensor with the highest index, or the nearest to a fault that reaches several.

        That one has the largest power increase at high frequencies, which attenuate with distance.
        """
        indices = {sensor: max(group).value for sensor, group in indicators.items()}
        min_index = min(max(indices.values()), self.tuning.min_tied_index)
        candidates = [sensor for sensor, index in indices.items() if index >= min_index]
        start = int(self.tuning.low_band_fraction * len(deviations[0].bands))
        return max(candidates, key=lambda sensor: sum_levels(deviations[sensor].bands[start:]))


def make_levels(features: SnapshotFeatures, velocities: np.ndarray) -> Levels:
    """Combine a snapshot's features with its ``(sensors, 3)`` velocities in mm/s."""
    velocity_levels = _features.convert_to_db(velocities)
    return Levels(features.band_levels, features.kurtosis_db, velocity_levels, features.rpm)
