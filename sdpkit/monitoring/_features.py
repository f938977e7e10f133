"""The features of one snapshot: band levels, kurtosis, velocities and signal defects."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sdpkit._validation.speed import get_row_speed
from sdpkit.monitoring import _tuning
from sdpkit.monitoring._tuning import DEFAULT_INDICATOR_TUNING, MonitorTuning
from sdpkit.novelty import NoveltyDetector
from sdpkit.signal._iso_zones import find_sampling_defect, select_velocity_band
from sdpkit.signal._quality import find_signal_defect
from sdpkit.signal._statistics import center_signals, compute_kurtosis
from sdpkit.signal._units import UNITS, Unit
from sdpkit.signal._vibration_levels import decimate_signals, measure_spectral_levels

MIN_CYCLES = 4  # of a frequency whose velocity is measured
MIN_POWER = 1e-300  # keeps the level of a dead sensor finite
MAX_MAGNITUDE = 1e140  # the power of a larger sample may overflow

type Band = tuple[float, float]  # in Hz


class Machine(NamedTuple):
    """The parameters of :class:`HealthMonitor` with these names, resolved for each sensor."""

    fs: float
    orders: Mapping[str, float] | None
    rpm: float | None
    rpm_channel: int | None
    channels: list[int]  # the sensors' indices in a row
    units: list[Unit]
    iso_class: tuple[int, str]  # the group and the support

    def get_speed(self, row: np.ndarray, row_index: int) -> float | np.ndarray | None:
        """Return the rpm of a ``(channels, times)`` row, or None if no speed is given."""
        if self.rpm is None and len(self.channels) == len(row):
            return None
        return get_row_speed(self.rpm, self.rpm_channel, self.fs, row, row_index)


class SnapshotFeatures(NamedTuple):
    """The features of all sensors in one snapshot."""

    band_levels: np.ndarray  # (sensors, bands) in dB, without transients
    kurtosis_db: np.ndarray  # (sensors,)
    band_power: np.ndarray  # (sensors, bands), from NoveltyDetector.measure
    window_rms: np.ndarray  # (windows, sensors), likewise
    rms: np.ndarray  # (sensors,)
    defects: list[str]  # for each sensor: why its signal is invalid, or empty
    rpm: float  # the mean of the speed channel, or NaN without one


def extract_features(
    row: np.ndarray,
    row_index: int,
    machine: Machine,
    detector: NoveltyDetector,
    tuning: MonitorTuning,
) -> SnapshotFeatures:
    """Return the features of a ``(channels, times)`` row, with the spectrum from ``detector``."""
    signals = row[machine.channels].astype(float, copy=False)
    if (peak := max(signals.max(), -signals.min())) > MAX_MAGNITUDE:
        raise ValueError(f"Row {row_index} is corrupt: it has a sample of magnitude {peak:.3g}.")
    n_sensors, n_times = signals.shape
    windows = detector.windows(signals)
    groups = np.array_split(windows, min(tuning.n_segments, len(windows)))
    powers, window_rms = zip(*map(detector.measure, groups), strict=True)
    counts = np.array([len(group) for group in groups])
    band_levels = _average_without_transients(np.array(powers), counts, tuning)

    n_segments, segment_size = tuning.n_segments, n_times // tuning.n_segments
    segments = signals[:, : n_segments * segment_size].reshape(n_sensors, n_segments, -1)
    centered, segment_rms = center_signals(segments)
    kurtosis = np.quantile(compute_kurtosis(centered), tuning.kurtosis_quantile, axis=1)
    rpm = np.nan
    if n_sensors < len(row):
        speed = get_row_speed(machine.rpm, machine.rpm_channel, machine.fs, row, row_index)
        rpm = float(np.mean(speed))
    speed_defect = "the machine is stopped: its speed is zero" if rpm == 0 else ""
    defects = [speed_defect or find_signal_defect(x, segment_size, tuning.quality) for x in signals]
    return SnapshotFeatures(
        band_levels=band_levels,
        kurtosis_db=10 * np.log10(kurtosis.clip(min=1)),  # a constant signal has a kurtosis of 0
        band_power=np.sum(powers, axis=0),
        window_rms=np.concatenate(window_rms),
        rms=np.sqrt(np.square(segment_rms).mean(axis=(1, 2))),
        defects=defects,
        rpm=rpm,
    )


def _average_without_transients(
    powers: np.ndarray, counts: np.ndarray, tuning: MonitorTuning
) -> np.ndarray:
    """Return levels ``(sensors, bands)`` in dB from sums ``(segments, sensors, bands)``.

    Each sum is over ``counts`` windows. A segment is a transient if its mean level exceeds the
    lowest one's by ``transient_db``, so a stationary signal keeps all its segments.
    """

    def convert_to_levels(power: np.ndarray) -> np.ndarray:
        floor = tuning.band_floor * power.mean(axis=-1, keepdims=True)
        return 10 * np.log10(power + floor + MIN_POWER)

    counts = counts[:, None, None]
    gains = convert_to_levels(powers / counts).mean(axis=2, keepdims=True)
    is_kept = gains <= gains.min(axis=0) + tuning.transient_db
    return convert_to_levels((is_kept * powers).sum(axis=0) / (is_kept * counts).sum(axis=0))


def select_band(n_times: int, fs: float, rpm: float | np.ndarray | None) -> Band | None:
    """Return the part of the band of ISO 20816-3 that ``n_times`` samples cover, if any."""
    low, high = select_velocity_band(rpm, DEFAULT_INDICATOR_TUNING.speed_tolerance)
    low, high = max(low, MIN_CYCLES * fs / n_times), min(high, fs / 2)
    return (low, high) if low <= _tuning.MAX_VELOCITY_EDGE and low < high else None


def measure_velocities(
    row: np.ndarray, row_index: int, machine: Machine, band: Band | None
) -> np.ndarray:
    """Return ``(sensors, 3)`` RMS velocities in mm/s: within ``band``, at 1x and at 2x.

    A sensor without a unit is taken to measure g, which scales all its snapshots equally. A value
    is NaN if the row has too few cycles, or if no speed is given.
    """
    fs, n_times, tuning = machine.fs, row.shape[1], DEFAULT_INDICATOR_TUNING
    if band is None or n_times + 1 < MIN_CYCLES * fs / band[0]:
        return np.full((len(machine.channels), 3), np.nan)
    rpm = machine.get_speed(row, row_index)
    frequency = 0.0 if rpm is None else float(np.mean(rpm)) / 60
    shaft_band = (frequency, 2 * (1 + tuning.speed_tolerance) * frequency)
    if not frequency or find_sampling_defect(n_times, fs, shaft_band, MIN_CYCLES):
        rpm = None
    signals, new_fs = decimate_signals(row[machine.channels], fs, max(band[1], shaft_band[1]))
    if isinstance(rpm, np.ndarray):
        rpm = rpm[(np.arange(signals.shape[1]) * fs / new_fs).astype(int)]
    levels = measure_spectral_levels(
        list(signals),
        [unit if unit.quantity else UNITS["g"] for unit in machine.units],
        new_fs,
        rpm,
        band,
        n_segments=tuning.count_segments(n_times, fs, min(band[0], frequency or np.inf)),
        frame_cycles=tuning.frame_cycles,
        edge_tolerance=tuning.edge_tolerance,
        speed_tolerance=tuning.speed_tolerance,
    )
    return np.column_stack([levels.velocity_rms, *levels.shaft_velocities])


def convert_to_db(amplitudes: np.ndarray) -> np.ndarray:
    """Return the levels of amplitudes, which are finite even for 0."""
    return 10 * np.log10(np.square(amplitudes) + MIN_POWER)


def find_running_snapshots(snapshots: list[SnapshotFeatures]) -> list[int]:
    """Return the indices of the snapshots in which no sensor has a defect or a very low RMS."""
    rms_by_index = {
        index: np.median(snapshot.window_rms, axis=0)
        for index, snapshot in enumerate(snapshots)
        if not any(snapshot.defects)
    }
    if not rms_by_index:
        return []
    ratio = _tuning.MIN_RMS_RATIO if np.isnan(snapshots[0].rpm) else _tuning.MIN_RUNNING_RMS_RATIO
    min_rms = ratio * np.quantile(list(rms_by_index.values()), _tuning.RMS_QUANTILE, axis=0)
    return [index for index, rms in rms_by_index.items() if (rms > min_rms).all()]
