"""ISO 20816-3: the band of the velocity RMS, the conditions for measuring it, and its zones."""

import math

import numpy as np

# By group and support: the velocity RMS in mm/s at which zones B, C and D begin.
ZONE_BOUNDARIES = {
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
}
BAND, SLOW_BAND = (10.0, 1000.0), (2.0, 1000.0)  # in Hz


def get_zone(velocity_rms: float, group: int, support: str) -> str:
    """Return the zone, ``"A"`` to ``"D"``, of a velocity RMS in mm/s."""
    return "ABCD"[np.searchsorted(ZONE_BOUNDARIES[group, support], velocity_rms)]


def select_lenient_class(group: int | None, support: str | None) -> tuple[int, str]:
    """Replace a missing group or support by the one with the highest zone boundaries."""
    return group or 1, support or "flexible"


def select_velocity_band(
    rpm: float | np.ndarray | None, speed_tolerance: float
) -> tuple[float, float]:
    """Return the band in Hz. It starts at 2 Hz if the shaft may turn at 600 rpm or less."""
    is_slow = rpm is not None and (1 - speed_tolerance) * np.min(rpm) <= 60 * BAND[0]
    return SLOW_BAND if is_slow else BAND


def find_sampling_defect(
    n_times: int, fs: float, band: tuple[float, float], min_cycles: float
) -> str:
    """Return why a recording cannot cover ``band`` in Hz, or ``""`` if it can."""
    if fs < 2 * band[1] < math.inf:
        return f"fs={fs:g} is too low: the band up to {band[1]:g} Hz needs {2 * band[1]:g} Hz"
    if n_times / fs < min_cycles / band[0]:
        return (
            f"the recording of {n_times / fs:.3g} s is too short: the band from {band[0]:g} Hz "
            f"needs {min_cycles / band[0]:.3g} s"
        )
    return ""


def find_speed_defect(rpm: float | np.ndarray | None, band: tuple[float, float]) -> str:
    """Return why the velocity in ``band``, in Hz, does not represent the running machine."""
    if rpm is None:
        return ""
    if np.min(rpm) == 0:
        return "the machine is stopped, for all or part of the recording"
    if np.mean(rpm) < 60 * band[0]:
        return f"the shaft, at {np.mean(rpm):.0f} rpm, is below the band from {band[0]:g} Hz"
    return ""
