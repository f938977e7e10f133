"""The generator of random machines, each with its own bearing, housing and disturbances.

The bearing produces an impact train per defect, and weak ones when it is healthy.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from sdpkit._utils.bunch import add_rpm_channel, make_bunch
from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_choice, check_count, check_positive, make_generator
from sdpkit.datasets._disturbances import (
    DISTURBANCES,
    draw_amplitude_modulation,
    draw_rolling_noise_modulation,
)
from sdpkit.datasets._machine import Machine, draw_log_uniform
from sdpkit.signal._fault_frequencies import ORDERS_6205, check_orders, fault_orders

# Strengths are relative increases of the mean envelope, as in Machine.add_source.
STRENGTH_RANGES = {"inner": (0.06, 3), "outer": (0.07, 3), "ball": (0.13, 2), "cage": (0.15, 1)}
# Waviness and unequal balls leave a residual modulation at a healthy part's fault frequency.
RESIDUAL_PROBABILITY = 0.35  # per fault frequency
MAX_RESIDUAL_STRENGTH = (0.045, 0.1)  # at a Machine.modulation_level of 0 and of 1
# The range of the slip and the maximum jitter of impacts. A damaged cage turns irregularly.
REGULAR_TIMING, CAGE_TIMING = ((0.0001, 0.012), 0.04), ((0.008, 0.04), 0.04)
INTERMITTENT_TIMING = (0.01, 0.12), 0.1
DEFAULT_CAGE_ORDER = 0.4  # where orders has no "cage"


def make_machine_signals(
    n_per_class: int = 4,
    *,
    faults: Sequence[str] = ("healthy", "inner", "outer", "ball"),
    duration: float = 2.0,
    fs: float = 12000,
    rpm: float | None = None,
    orders: Mapping[str, float] | None = None,
    disturbances: Collection[str] | None = None,
    rpm_channel: bool = False,
    random_state: Any = None,
) -> Bunch:
    """Simulate a different machine for each recording, with the disturbances of real ones.

    Each has its own resonances, speed drift and slip. Healthy bearings have weak spectral peaks at
    their fault frequencies. Defects range from barely detectable to dominant: a spall may produce
    a burst instead of an impulse, and a ball defect is usually intermittent. For clean signals of
    one machine, use :func:`make_bearing_signals`.

    Parameters
    ----------
    n_per_class, faults, duration, fs, rpm_channel, random_state
        As for :func:`make_bearing_signals`.
    rpm : float, default=None
        The mean shaft speed. None draws one per machine, from 600 to 3600 rpm.
    orders : mapping, default=None
        As from :func:`fault_orders`. None draws a bearing of 7 to 24 balls per machine.
    disturbances : collection of str, default=None
        The disturbances that every machine has: any of ``"unbalance"``, ``"rotating_load"``,
        ``"misalignment"``, ``"looseness"``, ``"vanes"``, ``"gears"``, ``"belt"``, ``"fixed_comb"``,
        ``"other_bearing"``, ``"drive"``, ``"hum"`` and ``"knocks"``. None draws a few per machine.

    Returns
    -------
    simulated : Bunch
        ``data``, ``fs``, and one value per recording of ``target``, ``fault``, ``rpm`` (the mean),
        ``orders`` (geometric), ``slipped_orders`` (actual), ``strengths`` (the relative increase of
        the envelope at each fault frequency) and ``disturbances`` (joined by ``"+"``).

    Examples
    --------
    >>> machines = make_machine_signals(2, disturbances=["gears", "belt"], random_state=0)
    >>> len(machines.data), machines.data[0].shape, str(machines.disturbances[0])
    (8, (24000,), 'gears+belt')
    """
    n_rows = check_count("n_per_class", n_per_class) * check_count("len(faults)", len(faults))
    n_times = round(check_positive("duration", duration) * check_positive("fs", fs))
    check_count("duration * fs", n_times, minimum=64)
    check_memory_available((n_rows, n_times), float, "recordings", "Lower n_per_class or duration.")
    for name in disturbances or ():
        check_choice("disturbances", name, DISTURBANCES)
    rng = make_generator(random_state)
    signals, fields = [], []
    for label in np.repeat(faults, n_per_class).tolist():
        mean_rpm = draw_log_uniform(rng, 600, 3600) if rpm is None else check_positive("rpm", rpm)
        geometric_orders = _draw_bearing_orders(rng) if orders is None else check_orders(orders)
        names = [
            name for name, (_, probability) in DISTURBANCES.items() if rng.random() < probability
        ]
        names = names if disturbances is None else list(disturbances)
        speed = mean_rpm * _draw_speed_profile(n_times, rng)
        slipped_orders = _draw_slipped_orders(geometric_orders, rng)
        machine = Machine(speed, fs, slipped_orders.get("outer", ORDERS_6205["outer"]), rng)
        strengths = _add_bearing(machine, label, slipped_orders)
        for name in names:
            add_disturbance, _ = DISTURBANCES[name]
            add_disturbance(machine)
        cage_order = slipped_orders.get("cage", DEFAULT_CAGE_ORDER)
        signal = machine.synthesize_signal(draw_rolling_noise_modulation(machine, cage_order))
        signals.append(add_rpm_channel(signal, speed) if rpm_channel else signal)
        fields.append(
            {
                "target": label,
                "fault": label,
                "rpm": mean_rpm,
                "orders": geometric_orders,
                "slipped_orders": slipped_orders,
                "strengths": strengths,
                "disturbances": "+".join(names),
            }
        )
    return make_bunch(signals, fs, fields)


def _draw_bearing_orders(rng: np.random.Generator) -> dict[str, float]:
    """Return the fault orders of a random bearing geometry."""
    if rng.random() < 0.3:  # many common bearings have eight balls and near-integer orders
        return fault_orders(8, ball_diameter=rng.uniform(0.225, 0.245), pitch_diameter=1)
    n_balls = round(draw_log_uniform(rng, 6.6, 24))
    ball_diameter, angle = rng.uniform(1.5, 2.4) / n_balls, float(rng.choice([0, 0, 15, 30]))
    return fault_orders(n_balls, ball_diameter, pitch_diameter=1, contact_angle=angle)


def _draw_speed_profile(n_times: int, rng: np.random.Generator) -> np.ndarray:
    """Return the ``(times,)`` speed relative to its mean: a ramp plus a slow sinusoid."""
    drift_range = (0.0003, 0.01) if rng.random() < 0.8 else (0.01, 0.13)  # peak to peak
    drift, time = draw_log_uniform(rng, *drift_range), np.linspace(-1, 1, n_times)
    slope, amplitude = rng.normal(), rng.normal()
    profile = slope * time + amplitude * np.sin(rng.uniform(1, 4) * time + rng.uniform(0, 7))
    return 1 + drift * (profile - profile.mean()) / np.ptp(profile)


def _draw_slipped_orders(orders: Mapping[str, float], rng: np.random.Generator) -> dict[str, float]:
    """Perturb the geometric ``orders`` by the slip of cage and balls, and by a common error."""
    cage_slip = np.clip(rng.normal(-0.003, 0.006), -0.02, 0.012) * rng.choice([0.3, 1])
    error = 1 + rng.uniform(-0.018, 0.018) * (rng.random() < 0.35)
    # A slower cage lowers the BPFO and the FTF, and raises the BPFI.
    factors = {"inner": 1 - 0.7 * cage_slip, "ball": 1 - rng.exponential(0.01) + 0.003}
    return {name: orders[name] * error * factors.get(name, 1 + cage_slip) for name in orders}


def _add_bearing(machine: Machine, label: str, orders: Mapping[str, float]) -> dict[str, float]:
    """Add the defects in ``label`` and random residual modulations. Return their strengths."""
    rng, faults = machine.rng, [fault for fault in STRENGTH_RANGES if fault in orders]
    defects = [] if label == "healthy" else label.split("+")
    for fault in defects:
        check_choice("fault", fault, faults)
    sources = [fault for fault in faults if fault in defects or rng.random() < RESIDUAL_PROBABILITY]
    return {fault: _add_fault_source(machine, fault, orders, fault in defects) for fault in sources}


def _add_fault_source(
    machine: Machine, fault: str, orders: Mapping[str, float], is_defect: bool
) -> float:
    """Add the impacts of a defect or of a residual modulation. Return their strength."""
    rng, order = machine.rng, orders[fault]
    is_intermittent = fault == "ball" and rng.random() < 0.8
    timing = INTERMITTENT_TIMING if is_intermittent else REGULAR_TIMING
    angles = _draw_impact_angles(
        machine, order, *(CAGE_TIMING if fault == "cage" and is_defect else timing)
    )
    amplitudes = _draw_impact_amplitudes(angles, fault, orders, rng)
    if is_intermittent:  # the ball's spin axis drifts, so the defect often misses the races
        drift = machine.generate_smooth_noise(knot_spacing=draw_log_uniform(rng, 1, 15))
        contact = np.interp(angles, machine.shaft_angle, drift) - rng.uniform(-1, 0.6)
        amplitudes *= np.maximum(contact, 0.02)
    spall_width = rng.uniform(0.05, 0.6) / max(order, 2) if rng.random() < 0.5 else 0
    force = machine.generate_impacts(machine.shaft_angle, angles, amplitudes, spall_width)
    strength = draw_log_uniform(rng, *STRENGTH_RANGES[fault])
    tilt: float | None = rng.uniform(-1, 1.5)
    if not is_defect:
        max_strength = float(np.interp(machine.modulation_level, (0, 1), MAX_RESIDUAL_STRENGTH))
        strength = max_strength * rng.uniform(0.05, 1)
        if rng.random() < 0.25:  # stronger, but at low frequencies only
            strength, tilt = 2 * strength, None
    machine.add_source(force, strength, tilt)
    if rng.random() < 0.3:  # the fault frequency also appears in the raw spectrum
        machine.add_harmonics(order * machine.shaft_angle, levels_db=rng.uniform(-10, 15, 2))
    return strength


def _draw_impact_angles(
    machine: Machine, order: float, slip_range: tuple[float, float], max_jitter: float
) -> np.ndarray:
    """Return the shaft angles in revolutions of about ``order`` impacts per revolution.

    Slip accumulates as a random walk, and jitter does not. Both are fractions of the interval.
    """
    rng, n_impacts = machine.rng, int(1.3 * machine.shaft_angle[-1] * order) + 3  # with a margin
    intervals = 1 + draw_log_uniform(rng, *slip_range) * rng.standard_normal(n_impacts)
    jitter = draw_log_uniform(rng, 0.001, max_jitter) * rng.standard_normal(n_impacts)
    return (np.cumsum(intervals) + jitter - 1 - rng.random()) / order


def _draw_impact_amplitudes(
    angles: np.ndarray, fault: str, orders: Mapping[str, float], rng: np.random.Generator
) -> np.ndarray:
    """Return log-normal amplitudes, modulated by the load at shaft ``angles`` in revolutions."""
    cage_order, n_impacts = orders.get("cage", DEFAULT_CAGE_ORDER), len(angles)
    amplitudes = rng.lognormal(0, rng.uniform(0.05, 0.9 if fault == "ball" else 0.4), n_impacts)
    if fault == "inner":
        amplitudes *= _draw_load_distribution(angles, rng, oval_probability=0.35)
    if fault == "inner" and rng.random() < 0.4:  # the path to the sensor changes with the angle
        amplitudes *= draw_amplitude_modulation(angles, rng, max_depth=3)
    if fault == "outer" and rng.random() < 0.45:  # unbalance rotates the load with the shaft
        load = _draw_load_distribution(angles, rng, oval_probability=0.2)
        amplitudes *= load ** (rng.random() ** 2)
    if fault in ("inner", "outer") and rng.random() < 0.35:  # the balls differ in size
        passes_per_ball = cage_order if fault == "outer" else 1 - cage_order  # per revolution
        n_balls = max(3, round(orders[fault] / passes_per_ball))
        amplitudes *= rng.lognormal(0, rng.uniform(0, 0.8), n_balls)[np.arange(n_impacts) % n_balls]
    if fault == "ball":
        amplitudes *= _draw_load_distribution(cage_order * angles, rng, oval_probability=0.35)
        if rng.random() < 0.5:  # impacts on one of the two races are attenuated
            amplitudes[::2] *= rng.uniform(0.3, 1)
    return amplitudes


def _draw_load_distribution(
    revolutions: np.ndarray, rng: np.random.Generator, oval_probability: float
) -> np.ndarray:
    """Return the relative load on a defect: one von Mises lobe per revolution, or two if oval."""
    n_lobes = int(rng.choice([1, 2], p=[1 - oval_probability, oval_probability]))
    radians = 2 * np.pi * (revolutions + rng.random())
    concentration = draw_log_uniform(rng, 0.25, 9 / n_lobes**2)
    asymmetry = rng.uniform(0, 0.7) * np.cos(radians + rng.uniform(0, 2 * np.pi))
    return np.exp(concentration * (np.cos(n_lobes * radians) - 1) + asymmetry)
