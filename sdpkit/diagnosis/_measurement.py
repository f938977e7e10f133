"""The vibration levels of a stream of blocks, measured segment by segment in constant memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdpkit._validation.speed import check_speed, get_sensor_channels
from sdpkit.diagnosis._recording import broadcast_units
from sdpkit.signal import _iso_zones, _quality
from sdpkit.signal import _velocity_components as components
from sdpkit.signal._statistics import standardize_signals
from sdpkit.signal._streaming import Stream
from sdpkit.signal._units import Unit
from sdpkit.signal._velocity_components import COMPONENTS, Spectrum
from sdpkit.signal._vibration_levels import (
    compute_velocity_rms,
    compute_velocity_weights,
    decimate_signals,
)

# A segment resolves twice the line frequency from the 2x of a two-pole motor with 0.2% slip. The
# last one takes the remaining samples, and so is up to twice as long.
SEGMENT_SECONDS = 4
MIN_CYCLES = 4  # of the band's lower edge, and of the shaft, in a valid measurement
EDGE_TOLERANCE = 0.001  # widens the band by this fraction, so that it includes a tone at its edge


class Excerpt(NamedTuple):
    """One segment of a recording, for plots."""

    start: float  # in seconds
    signals: np.ndarray  # (sensors, times), with zero mean and unit RMS
    rms: np.ndarray  # (sensors,), in the recording's unit
    fs: float
    rpm: float | np.ndarray | None  # as given, a number or (times,); None if unknown or stopped
    shaft_frequency: float  # in Hz, refined from the spectrum; NaN without rpm


class Levels(NamedTuple):
    """Mean squares per sensor, with NaN where the unit, the speed or the duration is lacking."""

    velocity: np.ndarray  # (sensors,), in (mm/s)^2
    slow_velocity: np.ndarray  # likewise, in the band of a slow shaft, if the speed is unknown
    component_velocity: np.ndarray  # (components, sensors), in (mm/s)^2
    shaft_power: np.ndarray  # (2, sensors): at 1x and 2x, in the recording's unit


@dataclass
class VibrationMeter:
    """Accumulates the levels of a recording. The parameters describe its channels and speed."""

    fs: float
    names: Sequence[str] | None  # one per sensor
    units: Sequence[Unit]  # one per sensor, or one for all
    rpm: float | None
    speed_channel: int | None
    speed_tolerance: float
    mains: Sequence[float]
    buffer_size: int = 0  # the samples per channel whose measurement is left to compute_levels

    sensors: dict[int, str] = field(init=False, default_factory=dict)  # names by channel index
    excerpt: Excerpt = field(init=False)  # the segment with the highest RMS
    defects: dict[int, str] = field(init=False, default_factory=dict)  # by index among the sensors
    band_defect: str = ""  # why the velocity of all sensors is a lower bound, or is missing
    is_line_synchronous: tuple[bool, ...] = (False, False)  # whether 1x and 2x are line harmonics
    _pending: list[np.ndarray] = field(default_factory=list)  # blocks that are not yet measured
    _n_measured: int = 0  # samples per channel
    _total: Levels | None = None  # weighted by the segments' lengths

    def measure_stream(self, blocks: Stream) -> Iterator[np.ndarray]:
        """Yield the ``(channels, times)`` blocks unchanged, and measure or buffer them."""
        max_pending = max(self.buffer_size, 2 * SEGMENT_SECONDS * self.fs)
        for block in blocks:
            if not self.sensors:
                self._identify_sensors(len(block))
            self._pending.append(block)
            if sum(item.shape[1] for item in self._pending) > max_pending:
                self._measure_full_segments()
            yield block

    def compute_levels(self) -> Levels:
        """Measure the buffered end of the stream, and return the means over the recording."""
        if self._pending:
            self._measure_full_segments()
            self._add_segment(self._pending.pop())
        return Levels(*(total / self._n_measured for total in self._total or ()))

    def _identify_sensors(self, n_channels: int) -> None:
        channels = list(range(n_channels))
        if self.speed_channel is not None:
            channels = get_sensor_channels(None, self.speed_channel, n_channels)
        names = self.names
        if names is None or len(names) != len(channels):
            names = [f"channel {channel}" for channel in channels]
        self.sensors = dict(zip(channels, names, strict=True))
        if len(self.units) == n_channels:  # the speed channel has an item too
            self.units = [self.units[channel] for channel in channels]
        self.units = broadcast_units(self.units, len(channels))

    def _measure_full_segments(self) -> None:
        """Measure the pending blocks, but keep at least one segment's samples, as one block."""
        size = max(1, round(SEGMENT_SECONDS * self.fs))
        buffer = np.hstack(self._pending) if len(self._pending) > 1 else self._pending[0]
        while buffer.shape[1] >= 2 * size:
            self._add_segment(buffer[:, :size])
            buffer = buffer[:, size:]
        self._pending = [buffer]

    def _add_segment(self, segment: np.ndarray) -> None:
        rpm: float | np.ndarray | None = self.rpm
        if self.speed_channel is not None:
            speed = segment[self.speed_channel].copy()  # a view would keep the buffer alive
            rpm = check_speed(speed, self.fs, "The speed channel") if speed.any() else 0.0
            segment = segment[list(self.sensors)]
        for index, signal in enumerate(segment):
            if defect := _quality.find_signal_defect(signal, None):
                self.defects.setdefault(index, defect)
        signals, rms = standardize_signals(segment)
        band = _iso_zones.select_velocity_band(rpm, self.speed_tolerance)
        n_times, is_running = segment.shape[1], rpm is not None and np.any(rpm)
        self.band_defect = self.band_defect or _find_band_defect(n_times, self.fs, rpm, band)

        levels, shaft_frequency = self._measure_levels(signals, rpm, band)
        levels = Levels(*(values * rms[:, 0] ** 2 * n_times for values in levels))
        if self._total is None or np.linalg.norm(rms) > np.linalg.norm(self.excerpt.rms):
            start, rpm = self._n_measured / self.fs, rpm if is_running else None
            self.excerpt = Excerpt(start, signals, rms[:, 0], self.fs, rpm, shaft_frequency)
        self._total = Levels(*map(np.add, self._total or [0] * len(levels), levels, strict=True))
        self._n_measured += n_times

    def _measure_levels(
        self, signals: np.ndarray, rpm: float | np.ndarray | None, band: tuple[float, float]
    ) -> tuple[Levels, float]:
        """Return the levels of ``(sensors, times)``, and the shaft frequency in Hz or NaN."""
        n_sensors, n_times = signals.shape
        levels = Levels(
            *(np.full((*n, n_sensors), np.nan) for n in [(), (), [len(COMPONENTS)], [2]])
        )
        nominal = np.nan if rpm is None else float(np.mean(rpm)) / 60
        has_shaft = nominal * n_times / self.fs >= MIN_CYCLES
        has_unit = any(unit.quantity for unit in self.units)
        has_velocity = has_unit and band[0] * n_times / self.fs >= MIN_CYCLES and nominal != 0
        if not (has_shaft or has_velocity):
            return levels, nominal or np.nan
        high = np.fmax(band[1], 2 * (1 + self.speed_tolerance) * nominal) * (1 + EDGE_TOLERANCE)
        decimated, rate = decimate_signals(signals, self.fs, high)
        spectrum = components.compute_spectrum(decimated, rate, high)
        if has_velocity:
            rms = compute_velocity_rms(list(decimated), self.units, rate, band, EDGE_TOLERANCE)
            levels.velocity[:] = rms**2
        if rpm is None:
            slow_power = self._compute_velocity_power(spectrum, _iso_zones.SLOW_BAND)
            levels.slow_velocity[:] = slow_power.sum(axis=1)
        if not has_shaft:
            return levels, nominal

        if isinstance(rpm, np.ndarray):
            spectrum = components.compute_spectrum(signals, self.fs, high, rpm)
        ratios = components.compute_tone_ratios(spectrum)
        shaft_frequency = components.find_shaft_frequency(
            spectrum, ratios, nominal, self.speed_tolerance, self.mains
        )
        shaft_frequencies = shaft_frequency * np.array([1, 2])
        for index, frequency in enumerate(shaft_frequencies):
            if frequency < self.fs / 2:
                is_near = np.abs(spectrum.frequencies - frequency) <= spectrum.resolution
                levels.shaft_power[index] = spectrum.power.sum(axis=1, where=is_near)
        if has_velocity:
            velocity_power = self._compute_velocity_power(spectrum, band)
            indices = components.classify_bins(spectrum, ratios, shaft_frequency, self.mains)
            for sensor, (row, weights) in enumerate(zip(indices, velocity_power, strict=True)):
                levels.component_velocity[:, sensor] = np.bincount(row, weights, len(COMPONENTS))
        is_line = components.match_line_harmonics(
            shaft_frequencies, self.mains, spectrum.resolution
        )
        self.is_line_synchronous = tuple((is_line | self.is_line_synchronous).tolist())
        return levels, shaft_frequency

    def _compute_velocity_power(self, spectrum: Spectrum, band: tuple[float, float]) -> np.ndarray:
        """Return the velocity's mean square in each bin, ``(sensors, bins)`` in (mm/s)^2."""
        band = (band[0] * (1 - EDGE_TOLERANCE), band[1] * (1 + EDGE_TOLERANCE))
        return spectrum.power * compute_velocity_weights(self.units, spectrum.frequencies, band)


def _find_band_defect(
    n_times: int, fs: float, rpm: float | np.ndarray | None, band: tuple[float, float]
) -> str:
    """Return why a segment does not show the running machine's velocity in ``band``, if so."""
    defect = _iso_zones.find_speed_defect(rpm, band)
    defect = defect or _iso_zones.find_sampling_defect(n_times, fs, band, MIN_CYCLES)
    return defect.replace(f"fs={fs:g}", f"the sample rate of {fs:g} Hz")
