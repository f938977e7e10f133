"""The machine's severity from the bearing's label and the vibration, with its text."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from sdpkit._utils.labels import UNKNOWN, format_fault_name
from sdpkit.diagnosis._decision import Decision
from sdpkit.diagnosis._vibration import CAUSES, HIGH_ZONES, NO_UNIT_REASON, MachineVibration
from sdpkit.signal._severity import (
    ALARM,
    DANGER,
    NORMAL,
    SEVERITY_ACTIONS,
    WATCH,
    get_max_severity,
    get_zone_severity,
)
from sdpkit.signal._units import STANDARD_GRAVITY, Quantity, Unit

MIN_ALARM_PROBABILITY = 0.9  # of a fault of any class; a less certain one is "watch"
BEARING_FAULTS = ("inner", "outer", "ball", "cage")
COMPONENT_ACTIONS = {
    CAUSES["1x"]: "Inspect the rotor for deposits and lost parts, and check its balance.",
    CAUSES["2x"]: "Check the alignment, the coupling and the feet.",
    CAUSES["shaft harmonics"]: "Check the bolts, the fits and the alignment, then vanes and gears.",
    CAUSES["line frequency"]: "Check the sensor's cable, then the motor's supply and air gap.",
    CAUSES["broadband"]: "Check the sensor's mounting, then the operating point.",
}


class BearingCondition(NamedTuple):
    """What the model's label means for maintenance."""

    severity: str  # any but "danger"
    summary: str
    action: str = ""
    sensor: str = ""  # with the strongest evidence of a fault, if the model gives one
    amplitude: float = 0.0  # of that fault's impacts, in g if the signal is an acceleration


def assess_bearing(
    decision: Decision,
    is_unfamiliar: bool,
    evidence: pd.DataFrame | None,
    units: Mapping[int, Unit],
) -> BearingCondition:
    """Return the finding for a decision. ``units`` is by the ``channel`` of ``evidence``."""
    label = decision.label
    if is_unfamiliar:
        action = "Correct what prevents the bearing's diagnosis, and measure again."
        return BearingCondition(UNKNOWN, "Bearing condition unknown", action)
    if decision.is_healthy:
        return BearingCondition(NORMAL, "No bearing defect found")
    if decision.fault_probability is None:
        action = "State which of the model's classes is the healthy one."
        return BearingCondition(UNKNOWN, f"Classified as {label}", action)

    strongest = _find_strongest_fault(evidence, label)
    fault = label if strongest is None else strongest["fault"]
    is_clear = decision.fault_probability >= MIN_ALARM_PROBABILITY
    if strongest is not None or fault in BEARING_FAULTS:
        name = format_fault_name(fault)
        summary = name.capitalize() if fault in BEARING_FAULTS else name
        summary = summary if is_clear else f"Possible {name}"
        action = "Check the bearing's lubrication, and prepare its replacement."
    else:
        summary = f"Classified as {label}" + ("" if is_clear else " on weak evidence")
        action = f"Inspect the machine for the condition {label}."
    result = (
        BearingCondition(ALARM, summary, action) if is_clear else BearingCondition(WATCH, summary)
    )
    if strongest is None:
        return result
    unit = units.get(strongest["channel"], Unit(""))
    scale = unit.si_factor / STANDARD_GRAVITY if unit.quantity == Quantity.ACCELERATION else 1
    amplitude = scale * strongest["amplitude"]
    return result._replace(sensor=strongest["sensor"], amplitude=amplitude)


def _find_strongest_fault(evidence: pd.DataFrame | None, label: Any) -> pd.Series | None:
    """Return the strongest detection of the fault ``label``, or of any fault if it is a number."""
    if evidence is None:
        return None
    margins = evidence["strength"].to_numpy() - evidence["threshold"].to_numpy()
    if isinstance(label, str):
        margins *= evidence["fault"].to_numpy() == label
    return evidence.iloc[margins.argmax()] if margins.max() > 0 else None


def combine_severities(bearing: BearingCondition, vibration: MachineVibration) -> str:
    """Return the more urgent severity, or ``"danger"`` if both are ``"alarm"``."""
    severities = [bearing.severity, get_zone_severity(vibration.zone)]
    return DANGER if severities == [ALARM, ALARM] else get_max_severity(severities)


def format_summary(bearing: BearingCondition, vibration: MachineVibration) -> str:
    """Return a heading, such as ``"No bearing defect found; vibration in zone D"``."""
    if vibration.zone == UNKNOWN:
        return f"{bearing.summary}; vibration level unknown"
    suffix = " or above" if vibration.reason else ""
    return f"{bearing.summary}; vibration in zone {vibration.zone}{suffix}"


def format_action(bearing: BearingCondition, vibration: MachineVibration) -> str:
    """Return the recommended action: its urgency, and then what to check."""
    actions = [SEVERITY_ACTIONS.get(combine_severities(bearing, vibration)), bearing.action]
    has_bearing_signature = vibration.dominant in ("non-synchronous", "broadband")
    if vibration.zone in HIGH_ZONES and not (bearing.severity == ALARM and has_bearing_signature):
        matches = (text for key, text in COMPONENT_ACTIONS.items() if key in vibration.causes)
        actions.append(next(matches, "Find the source of the vibration in the spectrum."))
    elif vibration.reason == NO_UNIT_REASON:
        actions.append("Supply the signal's unit, so that the vibration level can be assessed.")
    elif vibration.zone == UNKNOWN and bearing.severity != UNKNOWN:
        actions.append("Repeat the measurement of the vibration level.")
    return " ".join(filter(None, actions))


def describe_vibration(vibration: MachineVibration) -> list[str]:
    """Return sentences on the velocity, the zone's boundaries and the dominant component."""
    if vibration.zone == UNKNOWN:
        return [f"The vibration level is unknown: {vibration.reason}."]
    highest, (group, support) = vibration.highest, vibration.machine_class
    lines = [
        f"The velocity is {highest.velocity_rms:.3g} mm/s RMS on {highest.sensor}, in zone "
        f"{vibration.zone} of ISO 20816-3."
    ]
    if vibration.reason:
        lines.append(f"The zone may be higher: {vibration.reason}.")
    limits = "zones B, C and D begin at {:g}, {:g} and {:g} mm/s.".format(
        *vibration.machine_class.boundaries
    )
    if missing := [name for name, value in [("group", group), ("support", support)] if not value]:
        lines.append(
            f"Without the machine's {' and '.join(missing)}, the most lenient boundaries apply: "
            + limits
        )
    else:
        lines.append(f"For group {group} on a {support} support, {limits}")
    if vibration.dominant != UNKNOWN:
        lines.append(
            f"The dominant component is {vibration.dominant}, with "
            f"{vibration.dominant_fraction:.0%} of the velocity's power."
        )
    elif vibration.zone in HIGH_ZONES:
        lines.append("The dominant component is unknown without the shaft speed.")
    if vibration.causes:
        lines.append(f"Probable causes: {vibration.causes}.")
    return lines
