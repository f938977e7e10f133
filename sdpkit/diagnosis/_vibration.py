"""The ISO 20816-3 zone and the dominant component, of each sensor and of the machine."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit._validation.parameters import check_choice
from sdpkit.diagnosis._measurement import Excerpt, VibrationMeter
from sdpkit.signal import _iso_zones
from sdpkit.signal._quality import detect_white_noise
from sdpkit.signal._velocity_components import COMPONENTS

HIGH_ZONES = ("C", "D")  # causes are named only here: every machine has a largest component
CAUSES = {
    "1x": "unbalance; or a bent shaft, an eccentric rotor or a resonance",
    "2x": "misalignment; or looseness or a cracked shaft",
    "shaft harmonics": "looseness or misalignment; or the passing of vanes, blades or gear teeth",
    "line frequency": "an electrical fault of the motor or its supply; or pickup in the cable",
    "non-synchronous": "a bearing, a belt, another shaft or a nearby machine; or a wrong speed",
    "broadband": "a worn bearing, turbulence, cavitation or rubbing; or a loose or noisy sensor",
}
# Unbalance gives a nearly sinusoidal velocity. By the analysts' rule, 1x is 80% of its RMS or more.
MIN_UNBALANCE_FRACTION = 0.8**2
MIXED_1X_CAUSES = "a fault of the rotor or the coupling, together with other sources"
LINE_SYNCHRONOUS_CAUSE = "; or an electrical source, which has the same frequency at this speed"
MIN_POOLED_RATIO = 0.5  # to the highest velocity RMS: these sensors give the machine's component
NO_UNIT_REASON = "the signal has no unit of acceleration, velocity or displacement"


class MachineClass(NamedTuple):
    """The group and the support of ISO 20816-3, each None if it is not known."""

    group: int | None
    support: str | None

    @property
    def boundaries(self) -> tuple[float, float, float]:
        """The velocity RMS in mm/s at which zones B, C and D begin."""
        return _iso_zones.ZONE_BOUNDARIES[_iso_zones.select_lenient_class(*self)]

    def get_zone(self, velocity_rms: float) -> str:
        """Return the zone of a velocity RMS in mm/s."""
        return _iso_zones.get_zone(velocity_rms, *_iso_zones.select_lenient_class(*self))


def check_machine_class(group: Any, support: Any) -> MachineClass:
    check_choice("group", group, (1, 2, None))
    check_choice("support", support, ("rigid", "flexible", None))
    return MachineClass(group, support)


class SensorVibration(NamedTuple):
    """A row of ``Diagnosis.vibration``, which documents the fields."""

    channel: int
    sensor: str
    unit: str | None
    velocity_rms: float
    zone: str
    amplitude_1x: float
    amplitude_2x: float
    velocity_1x: float
    velocity_2x: float
    dominant: str
    dominant_fraction: float
    causes: str
    reason: str


class MachineVibration(NamedTuple):
    """The vibration of all sensors together."""

    sensors: list[SensorVibration]
    excerpt: Excerpt
    machine_class: MachineClass
    zone: str
    reason: str  # why the zone is unknown, or is a lower bound
    dominant: str
    dominant_fraction: float
    causes: str

    @property
    def highest(self) -> SensorVibration:
        """The sensor with the highest velocity, or the first if none has one."""
        return max(self.sensors, key=lambda sensor: np.nan_to_num(sensor.velocity_rms, nan=-1))

    def to_frame(self) -> pd.DataFrame:
        """Return a row per sensor, indexed by its channel."""
        return pd.DataFrame(self.sensors).set_index("channel")


def assess_vibration(
    meter: VibrationMeter, clipped: Collection[int], machine_class: MachineClass
) -> MachineVibration:
    """Assess the recording that passed through ``meter``, given its ``clipped`` channels."""
    levels, sensors = meter.compute_levels(), []
    for values in levels:
        values[..., list(meter.defects)] = np.nan
    velocities, amplitudes = np.sqrt(levels.velocity), np.sqrt(2 * levels.shaft_power)
    for index, (channel, unit) in enumerate(zip(meter.sensors, meter.units, strict=True)):
        zone = UNKNOWN if np.isnan(velocities[index]) else machine_class.get_zone(velocities[index])
        power = levels.component_velocity[:, index]
        clipping = "the signal is clipped" if channel in clipped else ""
        reason = clipping or meter.defects.get(index) or meter.band_defect
        reason = reason if unit.quantity else NO_UNIT_REASON
        slow_velocity = np.nan_to_num(np.sqrt(levels.slow_velocity[index]))
        if not reason and machine_class.get_zone(slow_velocity) > zone:
            reason = "the speed is not given, and the zone is higher at 600 rpm or less"
        if not reason and zone == "A" and _is_sensor_noise(meter, index, power):
            reason = "the sensor is dead or the machine is stopped: the signal is noise"
        if reason and zone not in HIGH_ZONES:  # there, a lower bound still calls for action
            zone = UNKNOWN
        description = channel, meter.sensors[channel], unit.name or None, velocities[index], zone
        shaft_levels = amplitudes[0, index], amplitudes[1, index], power[0] ** 0.5, power[1] ** 0.5
        dominant = _find_dominant_component(power, zone, meter)
        sensors.append(SensorVibration(*description, *shaft_levels, *dominant, reason))

    zone = max((sensor.zone for sensor in sensors if sensor.zone != UNKNOWN), default=UNKNOWN)
    reason = "" if zone == "D" else _join_reasons(sensors)
    if reason and zone not in HIGH_ZONES:
        zone = UNKNOWN
    is_pooled = velocities >= MIN_POOLED_RATIO * np.nanmax(velocities, initial=0)
    power = levels.component_velocity[:, is_pooled].sum(axis=1)
    dominant = _find_dominant_component(power, zone, meter)
    return MachineVibration(sensors, meter.excerpt, machine_class, zone, reason, *dominant)


def _is_sensor_noise(meter: VibrationMeter, index: int, power: np.ndarray) -> bool:
    """Return whether a sensor shows white noise, given its ``(components,)`` power or NaN."""
    has_tones = power[: COMPONENTS.index("broadband")].sum() > power[COMPONENTS.index("broadband")]
    band = _iso_zones.select_velocity_band(meter.excerpt.rpm, meter.speed_tolerance)
    return not has_tones and detect_white_noise(meter.excerpt.signals[index], meter.fs, band)


def _find_dominant_component(
    power: np.ndarray, zone: str, meter: VibrationMeter
) -> tuple[str, float, str]:
    """Return the largest of the ``(components,)`` powers, its fraction and its probable causes."""
    if not power.sum() > 0:
        return UNKNOWN, np.nan, ""
    index = int(power.argmax())
    name, fraction = COMPONENTS[index], float(power[index] / power.sum())
    causes = MIXED_1X_CAUSES if name == "1x" and fraction < MIN_UNBALANCE_FRACTION else CAUSES[name]
    if name in ("1x", "2x") and meter.is_line_synchronous[index]:
        causes += LINE_SYNCHRONOUS_CAUSE
    return name, fraction, causes if zone in HIGH_ZONES else ""


def _join_reasons(sensors: list[SensorVibration]) -> str:
    """Return the reason of all sensors if they have the same, and otherwise the first sensor's."""
    if len({sensor.reason for sensor in sensors}) == 1:
        return sensors[0].reason
    return next(f"on {sensor.sensor}, {sensor.reason}" for sensor in sensors if sensor.reason)
