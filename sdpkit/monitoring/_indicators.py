"""The standard condition indicators of vibration, in physical units."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from sdpkit._utils.labels import UNKNOWN
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import Rows, check_signals
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.parameters import check_choice, check_positive
from sdpkit._validation.speed import get_row_speed, get_sensor_channels
from sdpkit.monitoring._input import get_sensor_units, parse_units
from sdpkit.monitoring._tuning import DEFAULT_INDICATOR_TUNING, IndicatorTuning
from sdpkit.signal import _iso_zones, _quality
from sdpkit.signal._units import Unit
from sdpkit.signal._vibration_levels import (
    SpectralLevels,
    compute_waveform_statistics,
    measure_spectral_levels,
)

WAVEFORM_NAMES = ("rms", "peak", "crest_factor", "kurtosis")
ZONE_COLUMNS = ["zone", "velocity_rms", "channel", "reason"]


def _upgrade_from_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    state["tuning_"] = IndicatorTuning()


class SensorRow(NamedTuple):
    """The vibration channels of one row, and the conditions of their measurement."""

    channels: list[int]
    signals: list[np.ndarray]  # each (times,)
    units: list[Unit]
    fs: float
    rpm: float | np.ndarray | None
    band: tuple[float, float]


@saved_as("ConditionIndicators", upgrades=[_upgrade_from_version_1])
@dataclass(eq=False, repr=False)
class ConditionIndicators(TransformerMixin, RowEstimator):
    """Compute the standard condition indicators of vibration signals. It needs no ``fit``.

    ==================================  ==========================================================
    ``rms``, ``peak``                   after subtracting the mean, in the signal's unit
    ``crest_factor``                    the ratio of the peak to the RMS
    ``kurtosis``                        3 for Gaussian noise, and more for impacts
    ``velocity_rms``                    with a unit: in mm/s, within ``band``
    ``amplitude_1x``, ``amplitude_2x``  with a speed: the peak amplitude at the shaft frequency
                                        and at twice that, in the signal's unit
    ``velocity_1x``, ``velocity_2x``    with a unit and a speed: the same components in mm/s RMS
    ==================================  ==========================================================

    With several sensors, names start with the channel, as in ``ch0_rms``. A value that the
    recording cannot support is NaN, and :meth:`assess_zones` gives the reason.

    Parameters
    ----------
    fs : float
        Sample rate in Hz.
    unit : str, sequence or None, default=None
        A unit of acceleration, velocity or displacement, such as ``"g"``, ``"m/s2"``, ``"mm/s"``
        or ``"um"``. Or one per channel, such as the ``units`` of :func:`read_recording`: a channel
        with None or another unit then has no velocity.
    rpm : float, default=None
        The shaft speed of all rows. The highest spectral peak within 4% of it is taken as 1x.
    rpm_channel : int, default=None
        The channel that holds the speed in rpm, in place of ``rpm``.
    band : (float, float), default=None
        The band in which the velocity is measured, in Hz. None is that of ISO 20816-3: 10 to 1000,
        or 2 to 1000 if the speed may be 600 rpm or less.

    Examples
    --------
    >>> one_g_at_100_hz = np.sin(2 * np.pi * 100 * np.arange(10_000) / 10_000)
    >>> indicators = ConditionIndicators(10_000, unit="g").set_output(transform="pandas")
    >>> indicators.fit_transform([one_g_at_100_hz]).round(2).iloc[0].to_dict()
    {'rms': 0.71, 'peak': 1.0, 'crest_factor': 1.41, 'kurtosis': 1.5, 'velocity_rms': 11.04}
    >>> indicators.zones([one_g_at_100_hz, one_g_at_100_hz[:1000]], 2, "rigid").tolist()
    ['D', 'unknown']
    """

    fs: float | None = None
    unit: str | Sequence[str | None] | None = None
    _: KW_ONLY
    rpm: float | None = None
    rpm_channel: int | None = None
    band: tuple[float, float] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate the signals ``(rows, [channels,] times)``, and store their channel count."""
        self.n_features_in_ = len(self._check_input(X)[0])
        self.tuning_ = DEFAULT_INDICATOR_TUNING
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(rows, indicators)`` for ``(rows, [channels,] times)`` of any lengths."""
        rows = self._check_input(X)
        if hasattr(self, "n_features_in_"):
            self._check_channels(len(rows[0]))
        return np.array(
            [
                self._compute_indicators(self._select_sensors(row, index))
                for index, row in enumerate(rows)
            ]
        )

    def zones(self, X: Any, group: int, support: str) -> np.ndarray:
        """Return each row's zone of ISO 20816-3: the column ``zone`` of :meth:`assess_zones`."""
        return self.assess_zones(X, group, support)["zone"].to_numpy(str)

    def assess_zones(self, X: Any, group: int, support: str) -> pd.DataFrame:
        """Return each row's zone of ISO 20816-3, by its sensor with the highest velocity.

        Parameters
        ----------
        X : array or list of shape (rows, [channels,] times)
            Signals, measured on the bearing housings.
        group : {1, 2}
            1 is a machine above 300 kW, and 2 is one from 15 to 300 kW.
        support : {"rigid", "flexible"}
            It is rigid if the lowest natural frequency is at least 25% above the shaft frequency.

        Returns
        -------
        table : DataFrame
            ``zone``: ``"A"`` is typical of a new machine, ``"B"`` permits unlimited operation,
            ``"C"`` permits operation for a limited time, and ``"D"`` is severe enough to cause
            damage. It is ``"unknown"`` if any sensor is invalid, unless another is in zone D.
            ``velocity_rms`` in mm/s and ``channel`` are those of the deciding sensor, and
            ``reason`` says why the zone is unknown.
        """
        check_choice("group", group, (1, 2))
        check_choice("support", support, ("rigid", "flexible"))
        rows = self._check_input(X)
        if not self._has_unit():
            raise ValueError(
                "A zone needs the signals' unit, such as unit='g' or unit='mm/s', but "
                f"unit={self.unit!r}. Convert volts with the sensor's sensitivity first."
            )
        table = [
            self._assess_zone(self._select_sensors(row, index), group, support)
            for index, row in enumerate(rows)
        ]
        return pd.DataFrame(table, columns=ZONE_COLUMNS)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the indicators' names. Before ``fit``, they are those of one sensor."""
        names = self._list_indicators()
        if hasattr(self, "n_features_in_"):
            sensors = get_sensor_channels(self.rpm, self.rpm_channel, self.n_features_in_)
            if len(sensors) > 1:
                names = [f"ch{channel}_{name}" for channel in sensors for name in names]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Include the tuned values even before ``fit``, which is optional."""
        return {"tuning_": DEFAULT_INDICATOR_TUNING} | super().__getstate__()

    def _has_speed(self) -> bool:
        return self.rpm is not None or self.rpm_channel is not None

    def _has_unit(self) -> bool:
        return any(unit.quantity for unit in parse_units(self.unit))

    def _get_tuning(self) -> IndicatorTuning:
        return getattr(self, "tuning_", DEFAULT_INDICATOR_TUNING)  # fit is optional

    def _list_indicators(self) -> list[str]:
        has_unit, has_speed = self._has_unit(), self._has_speed()
        names = [*WAVEFORM_NAMES, "velocity_rms"] if has_unit else list(WAVEFORM_NAMES)
        if has_speed:
            names += ["amplitude_1x", "amplitude_2x"]
        if has_speed and has_unit and self._get_tuning().has_shaft_velocities:
            names += ["velocity_1x", "velocity_2x"]
        return names

    def _check_input(self, X: Any) -> Rows:
        fs, band = check_positive("fs", self.fs), self.band
        if band is not None and (np.shape(band) != (2,) or not 0 < band[0] < min(band[1], fs / 2)):
            raise ValueError(
                f"band must be (low, high) in Hz, with 0 < low < min(high, fs / 2) and fs={fs:g}, "
                f"not {band!r}."
            )
        rows = check_signals(X)
        self._get_sensor_units(len(rows[0]))
        return rows

    def _get_sensor_units(self, n_channels: int) -> list[Unit]:
        sensors = get_sensor_channels(self.rpm, self.rpm_channel, n_channels)
        return get_sensor_units(self.unit, sensors, n_channels)

    def _select_sensors(self, row: np.ndarray, row_index: int) -> SensorRow:
        fs, rpm = check_positive("fs", self.fs), None
        if self._has_speed():
            rpm = get_row_speed(self.rpm, self.rpm_channel, fs, row, row_index)
        band = self.band
        if band is None:
            band = _iso_zones.select_velocity_band(rpm, self._get_tuning().speed_tolerance)
        channels = get_sensor_channels(self.rpm, self.rpm_channel, len(row))
        signals = [row[channel] for channel in channels]
        return SensorRow(channels, signals, self._get_sensor_units(len(row)), fs, rpm, band)

    def _measure_levels(self, row: SensorRow) -> SpectralLevels:
        tuning, frequency = (
            self._get_tuning(),
            min(row.band[0], _get_shaft_frequency(row) or np.inf),
        )
        return measure_spectral_levels(
            row.signals,
            row.units,
            row.fs,
            row.rpm,
            row.band,
            n_segments=tuning.count_segments(len(row.signals[0]), row.fs, frequency),
            frame_cycles=tuning.frame_cycles,
            edge_tolerance=tuning.edge_tolerance,
            speed_tolerance=tuning.speed_tolerance,
        )

    def _compute_indicators(self, row: SensorRow) -> np.ndarray:
        """Return the ``(sensors * indicators,)`` of a row."""
        tuning, frequency = self._get_tuning(), _get_shaft_frequency(row)
        velocity_rms, amplitudes, shaft_velocities = self._measure_levels(row)
        if tuning.min_cycles is not None:
            is_dead = [bool(defect) for defect in self._find_sensor_defects(row)]
            velocity_rms[is_dead] = shaft_velocities[:, is_dead] = np.nan
            if self._find_row_defect(row):
                velocity_rms[:] = np.nan
            shaft_band = (frequency, 2 * (1 + tuning.speed_tolerance) * frequency)
            if frequency and _iso_zones.find_sampling_defect(
                len(row.signals[0]), row.fs, shaft_band, tuning.min_cycles
            ):
                amplitudes[:] = shaft_velocities[:] = np.nan
        statistics = np.array([compute_waveform_statistics(signal) for signal in row.signals])
        columns = dict(zip(WAVEFORM_NAMES, statistics.T, strict=True), velocity_rms=velocity_rms)
        for order in (1, 2):
            columns[f"amplitude_{order}x"] = amplitudes[order - 1]
            columns[f"velocity_{order}x"] = shaft_velocities[order - 1]
        return np.column_stack([columns[name] for name in self._list_indicators()]).ravel()

    def _find_row_defect(self, row: SensorRow) -> str:
        """Return why no sensor has a velocity RMS, or an empty string."""
        if (min_cycles := self._get_tuning().min_cycles) is None:
            return ""
        defect = _iso_zones.find_speed_defect(row.rpm, row.band)
        return defect or _iso_zones.find_sampling_defect(
            len(row.signals[0]), row.fs, row.band, min_cycles
        )

    def _find_sensor_defects(self, row: SensorRow) -> list[str]:
        """Return why each sensor has no velocity, or an empty string."""
        tuning, defects = self._get_tuning(), []
        for signal, unit in zip(row.signals, row.units, strict=True):
            if unit.quantity is None:
                defects.append(f"its unit, {unit.name or None}, is not one of vibration")
            elif tuning.min_cycles is None:
                defects.append("")
            else:
                defects.append(_quality.find_signal_defect(signal, None, tuning.quality))
        return defects

    def _assess_zone(self, row: SensorRow, group: int, support: str) -> tuple[str, float, int, str]:
        """Return a row's ``ZONE_COLUMNS``."""
        if defect := self._find_row_defect(row):
            return UNKNOWN, np.nan, row.channels[0], defect
        reasons = self._find_sensor_defects(row)
        velocities = self._measure_levels(row._replace(rpm=None)).velocity_rms
        velocities[[bool(reason) for reason in reasons]] = np.nan
        worst = int(np.nan_to_num(velocities, nan=-1).argmax())
        zone = UNKNOWN if reasons[worst] else _iso_zones.get_zone(velocities[worst], group, support)
        if zone == "D":  # no invalid sensor could change it
            return zone, velocities[worst], row.channels[worst], ""
        if self._get_tuning().min_cycles is not None and not any(reasons):
            reasons = self._find_underestimates(row, zone, group, support)
        for channel, velocity, reason in zip(row.channels, velocities, reasons, strict=True):
            if reason:
                return UNKNOWN, velocity, channel, reason
        return zone, velocities[worst], row.channels[worst], ""

    def _find_underestimates(
        self, row: SensorRow, zone: str, group: int, support: str
    ) -> list[str]:
        """Return why each sensor's measured velocity may hide a zone above ``zone``."""
        slow_velocities = np.zeros(len(row.signals))
        if row.rpm is None and self.band is None:
            slow_velocities = self._measure_levels(
                row._replace(band=_iso_zones.SLOW_BAND)
            ).velocity_rms
        reasons = []
        for signal, slow_velocity in zip(row.signals, slow_velocities, strict=True):
            if clipping := _quality.detect_clipping(signal):
                reasons.append(f"the signal is clipped: {clipping}")
            elif _iso_zones.get_zone(slow_velocity, group, support) > zone:
                reasons.append("the zone is higher if the shaft turns at 600 rpm or less: give rpm")
            elif zone == "A" and _quality.detect_white_noise(signal, row.fs, row.band):
                reasons.append("the sensor is dead or the machine is stopped: the signal is noise")
            else:
                reasons.append("")
        return reasons


def _get_shaft_frequency(row: SensorRow) -> float:
    """Return the mean in Hz, or 0 without a speed."""
    return 0.0 if row.rpm is None else float(np.mean(row.rpm)) / 60
