"""The vibration sources of a simulated machine other than its bearing.

``Machine`` defines ``phase``, ``strength``, ``tilt``, ``levels_db`` and ``width``.
"""

import numpy as np

from sdpkit.datasets._machine import Machine, draw_log_uniform

ROUND_RATIOS = (1.5, 2, 2.5, 3, 4, 5)  # gear ratios at which both shafts have common harmonics
TABLE_SIZE = 64  # samples per cycle of a periodic amplitude modulation; a power of two


def add_unbalance(machine: Machine) -> None:
    """Add a 1x tone with weaker harmonics, and sometimes low-frequency noise modulated at 1x."""
    rng, angle = machine.rng, machine.shaft_angle
    machine.add_harmonics(angle, levels_db=rng.uniform(-8, 35) - np.r_[0, rng.uniform(3, 30, 3)])
    if rng.random() < 0.3:
        noise = draw_amplitude_modulation(angle, rng, max_depth=2) * rng.normal(size=len(angle))
        machine.add_source(noise, strength=draw_log_uniform(rng, 0.1, 2), tilt=None)


def add_rotating_load(machine: Machine) -> None:
    """Add heavy unbalance, under which the shaft rattles in its clearance as the balls pass."""
    rng, angle = machine.rng, machine.shaft_angle
    machine.add_harmonics(angle, levels_db=rng.uniform(15, 45) - np.r_[0, rng.uniform(-5, 25, 3)])
    onsets = np.arange(int(angle[-1] * machine.outer_order) + 1) / machine.outer_order
    concentration, offset = draw_log_uniform(rng, 2, 12), rng.random()
    amplitudes = np.exp(concentration * np.cos(2 * np.pi * (onsets + offset)) - concentration)
    # The impacts occur between the instant of a ball's passage and that of the highest load.
    onsets -= rng.random() * ((onsets + offset + 0.5) % 1 - 0.5)
    amplitudes *= rng.lognormal(0, rng.uniform(0.1, 0.6), len(onsets))
    force = machine.generate_impacts(angle, onsets, amplitudes, float(rng.choice([0, 0.05, 0.15])))
    machine.add_source(force, strength=draw_log_uniform(rng, 0.08, 0.8), tilt=rng.uniform(-1, 1))


def add_misalignment(machine: Machine) -> None:
    """Add tones at 1x to 4x, raised at 2x, and a coupling of two or three jaws that rubs."""
    rng, angle = machine.rng, machine.shaft_angle
    machine.add_harmonics(angle, levels_db=rng.uniform(0, 25, 4) + np.array([0, 5, -5, -5]))
    strength, n_jaws = draw_log_uniform(rng, 0.02, 0.5), int(rng.choice([2, 2, 3]))
    _add_periodic_impacts(machine, angle, strength, n_jaws, gain_std=rng.uniform(0.1, 0.6))


def add_looseness(machine: Machine) -> None:
    """Add one to four impacts at fixed shaft angles, repeated every one or two revolutions."""
    rng, angle = machine.rng, machine.shaft_angle
    period, per_period = rng.choice([1, 2], p=[0.85, 0.15]), rng.integers(1, 5)
    onsets = np.arange(0, angle[-1], period)[:, None] + period * rng.random(per_period)
    onsets += draw_log_uniform(rng, 0.001, 0.03) * rng.standard_normal(onsets.shape)  # jitter
    gains = rng.lognormal(0, 0.5, per_period)
    amplitudes = gains * rng.lognormal(0, rng.uniform(0.05, 0.7), onsets.shape)
    width = float(rng.choice([0, 0.03, 0.15]))
    force = machine.generate_impacts(angle, onsets.ravel(), amplitudes.ravel(), width)
    machine.add_source(force, strength=draw_log_uniform(rng, 0.02, 1), tilt=rng.uniform(-1, 1))


def add_vane_pass(machine: Machine) -> None:
    """Add impacts and tones at the pass frequency of vanes, blades or pistons."""
    rng, angle = machine.rng, machine.shaft_angle
    n_vanes = int(rng.choice([2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 12]))
    if rng.random() < 0.4:  # the count that is hardest to distinguish from an outer-race fault
        n_vanes = max(2, round(machine.outer_order))
    gain_std, strength = draw_log_uniform(rng, 0.01, 0.15), draw_log_uniform(rng, 0.02, 2)
    _add_periodic_impacts(machine, angle, strength, per_cycle=n_vanes, gain_std=gain_std)
    machine.add_harmonics(n_vanes * angle, levels_db=rng.uniform(-10, 25, 2))


def add_gear_mesh(machine: Machine) -> None:
    """Add one to three gear pairs: mesh tones with both shafts' sidebands, and tooth impacts."""
    rng, input_angle = machine.rng, machine.shaft_angle
    for _ in range(rng.choice([1, 1, 2, 2, 3])):
        n_teeth = int(rng.integers(11, 70))
        ratio = draw_log_uniform(rng, 0.25, 5) if rng.random() < 0.6 else rng.choice(ROUND_RATIOS)
        n_output_teeth = round(n_teeth * ratio)
        output_angle = input_angle * n_teeth / n_output_teeth
        modulation = draw_amplitude_modulation(input_angle, rng, max_depth=0.5)
        modulation *= draw_amplitude_modulation(output_angle, rng, max_depth=0.5)
        mesh_levels_db = rng.uniform(10, 40, 3)
        machine.add_harmonics(n_teeth * input_angle, mesh_levels_db, modulation)
        machine.add_harmonics(output_angle, levels_db=[rng.uniform(-10, 25)])

        onsets = np.arange(int(input_angle[-1] * n_teeth) + 1) / n_teeth
        amplitudes = np.interp(onsets, input_angle, modulation)
        amplitudes *= rng.lognormal(0, rng.random(), len(onsets))
        for tooth_count in (n_teeth, n_output_teeth):  # each tooth has a fixed profile error
            tooth_gains = rng.lognormal(0, draw_log_uniform(rng, 0.05, 0.9), tooth_count)
            amplitudes *= tooth_gains[np.arange(len(onsets)) % tooth_count]
        force = machine.generate_impacts(input_angle, onsets, amplitudes)
        machine.add_source(force, strength=draw_log_uniform(rng, 0.03, 2))
        if rng.random() < 0.35:  # a chipped tooth on one of the gears
            angle = output_angle if rng.random() < 0.7 else input_angle
            _add_periodic_impacts(machine, angle, strength=draw_log_uniform(rng, 0.02, 0.8))
        _add_cyclic_load(machine, output_angle)
        input_angle = output_angle if ratio > 1 else machine.shaft_angle  # only reductions chain


def add_belt_impacts(machine: Machine) -> None:
    """Add the impacts of a belt's joint on one or both pulleys, at 0.1 to 0.9 orders."""
    rng = machine.rng
    order_range = (0.1, 0.9) if rng.random() < 0.5 else (0.35, 0.47)  # the second is a cage's
    belt_phase = machine.shaft_angle * rng.uniform(*order_range)
    _add_cyclic_load(machine, belt_phase)
    n_pulleys, strength = int(rng.integers(1, 3)), draw_log_uniform(rng, 0.03, 1.2)
    _add_periodic_impacts(machine, belt_phase, strength, per_cycle=n_pulleys, gain_std=0.6)


def add_fixed_frequency_pulses(machine: Machine) -> None:
    """Add weak pulses or fluctuating noise at 1.5 to 14 times the mean speed, as from a fan."""
    rng = machine.rng
    phase = machine.times * machine.shaft_frequency * draw_log_uniform(rng, 1.5, 14)
    if rng.random() < 0.6:
        _add_periodic_impacts(machine, phase, strength=rng.uniform(0.01, 0.075))
    else:
        gain = 1 + rng.uniform(0.2, 1) * np.sin(2 * np.pi * phase)
        force = gain * rng.standard_normal(len(phase), np.float32)
        machine.add_source(force, draw_log_uniform(rng, 0.05, 0.8), tilt=rng.uniform(-1.5, 1))


def add_other_bearing(machine: Machine) -> None:
    """Add strong impacts at 1.3 to 16 orders, as from a faulty bearing on another shaft."""
    rng = machine.rng
    order = draw_log_uniform(rng, 1.3, 16)
    onsets = np.cumsum(rng.normal(1, 0.005, int(machine.shaft_angle[-1] * order) + 2)) / order
    impacts_per_load_cycle = draw_log_uniform(rng, 4, 40)  # of that bearing's shaft or cage
    load = draw_amplitude_modulation(onsets * order / impacts_per_load_cycle, rng, max_depth=4)
    force = machine.generate_impacts(machine.shaft_angle, onsets, load)
    machine.add_source(force, strength=draw_log_uniform(rng, 0.08, 2), tilt=rng.uniform(-1.5, 1))


def add_inverter_noise(machine: Machine) -> None:
    """Add a switching tone with supply-frequency sidebands, and a two- or six-pulse ripple."""
    rng = machine.rng
    n_pole_pairs, slip_factor = rng.integers(1, 4), rng.uniform(1.0, 1.06)
    supply_phase = machine.shaft_angle * n_pole_pairs * slip_factor
    switching_phase = machine.times * machine.fs * rng.uniform(0.05, 0.45)  # cycles per sample
    for sideband in (-4, -2, 0, 2, 4):
        phase = switching_phase + sideband * supply_phase
        machine.add_harmonics(phase, levels_db=[rng.uniform(10, 40)])
    strength, n_pulses = draw_log_uniform(rng, 0.02, 0.6), int(rng.choice([2, 6]))
    _add_periodic_impacts(machine, supply_phase, strength, per_cycle=n_pulses, gain_std=0.1)


def add_line_frequency_interference(machine: Machine) -> None:
    """Add harmonics of 50 or 60 Hz, and usually one, two or six pulses per cycle."""
    rng = machine.rng
    # Prefer a frequency at which an induction motor of 1 to 3 pole pairs slips by less than 6%.
    synchronous = machine.shaft_frequency * np.arange(1, 4)
    plausible = [hz for hz in (50, 60) if any(0.94 < ratio <= 1 for ratio in synchronous / hz)]
    phase = machine.times * rng.choice(plausible or [50, 60]) * rng.normal(1, 0.0005)
    machine.add_harmonics(phase, levels_db=rng.uniform(-10, 30, 4))
    if rng.random() < 0.7:
        n_pulses, strength = int(rng.choice([1, 2, 2, 2, 6])), draw_log_uniform(rng, 0.02, 1.5)
        _add_periodic_impacts(machine, phase, strength, per_cycle=n_pulses, gain_std=0.05)


def add_random_impacts(machine: Machine) -> None:
    """Add a Poisson process of 0.02 to 5 impacts per revolution, as from the driven process."""
    rng, angle = machine.rng, machine.shaft_angle
    n_impacts = rng.poisson(draw_log_uniform(rng, 0.02, 5) * angle[-1]) + 1
    onsets, amplitudes = rng.uniform(0, angle[-1], n_impacts), rng.lognormal(0, 0.6, n_impacts)
    width = float(rng.choice([0, 0, 0.1, 0.5]))
    force = machine.generate_impacts(angle, onsets, amplitudes, width)
    strength = draw_log_uniform(rng, 0.01, 0.3)
    machine.add_source(force, strength, tilt=rng.uniform(-1, 1) if rng.random() < 0.75 else None)


# The function that adds each disturbance, and the probability that a random machine has it.
DISTURBANCES = {
    "unbalance": (add_unbalance, 0.75),
    "rotating_load": (add_rotating_load, 0.04),
    "misalignment": (add_misalignment, 0.25),
    "looseness": (add_looseness, 0.2),
    "vanes": (add_vane_pass, 0.17),
    "gears": (add_gear_mesh, 0.28),
    "belt": (add_belt_impacts, 0.12),
    "fixed_comb": (add_fixed_frequency_pulses, 0.25),
    "other_bearing": (add_other_bearing, 0.05),
    "drive": (add_inverter_noise, 0.15),
    "hum": (add_line_frequency_interference, 0.3),
    "knocks": (add_random_impacts, 0.12),
}


def draw_rolling_noise_modulation(machine: Machine, cage_order: float) -> np.ndarray:
    """Return the ``(times,)`` gain of the rolling noise, from the shaft, the cage and the load."""
    rng, max_depth = machine.rng, 0.05 + 0.45 * machine.modulation_level
    shaft_gain = draw_amplitude_modulation(machine.shaft_angle, rng, max_depth)
    cage_gain = draw_amplitude_modulation(cage_order * machine.shaft_angle, rng, 0.7 * max_depth)
    load_std, knot_spacing = draw_log_uniform(rng, 0.005, 0.2), draw_log_uniform(rng, 0.5, 20)
    return shaft_gain * cage_gain * np.exp(load_std * machine.generate_smooth_noise(knot_spacing))


def draw_amplitude_modulation(
    phase: np.ndarray, rng: np.random.Generator, max_depth: float
) -> np.ndarray:
    """Return a periodic ``(times,)`` gain, whose logarithm is three harmonics of ``phase``."""
    radians = np.linspace(0, 2 * np.pi, TABLE_SIZE, endpoint=False)[:, None] * np.arange(1, 4)
    depths = rng.uniform(0.1, 1) * max_depth * rng.random(3) * (1, 1, 0.5)
    gain_table = np.exp(np.cos(radians + rng.uniform(0, 2 * np.pi, 3)) @ depths)
    return gain_table[(phase * TABLE_SIZE).astype(int) & (TABLE_SIZE - 1)]


def _add_cyclic_load(machine: Machine, phase: np.ndarray) -> None:
    """Make the load on half of the machines vary with ``phase``, as from an eccentric wheel."""
    if machine.rng.random() < 0.5:
        gain = draw_amplitude_modulation(phase, machine.rng, max_depth=1.5)
        machine.log_loads.append(np.log(gain, dtype=np.float32))


def _add_periodic_impacts(
    machine: Machine, phase: np.ndarray, strength: float, per_cycle: int = 1, gain_std: float = 0.0
) -> None:
    """Add ``per_cycle`` evenly spaced impacts in each cycle of ``phase``.

    Each position in the cycle has a fixed log-normal gain, whose shape parameter is ``gain_std``.
    """
    rng, n_impacts = machine.rng, int(phase[-1] + 1) * per_cycle
    offset, jitter_std = rng.random(), draw_log_uniform(rng, 0.001, 0.03)
    onsets = (np.arange(n_impacts) + offset + jitter_std * rng.normal(size=n_impacts)) / per_cycle
    amplitudes = np.tile(rng.lognormal(0, gain_std, per_cycle), n_impacts // per_cycle)
    amplitudes *= rng.lognormal(0, rng.uniform(0.03, 0.4), n_impacts)
    order = (phase[-1] - phase[0]) / (machine.shaft_angle[-1] - machine.shaft_angle[0])
    max_width = min(1 / per_cycle, order / 2)  # the impact interval, or half a revolution
    width = rng.uniform(0.05, 0.6) * max_width if rng.random() < 0.6 else 0
    force = machine.generate_impacts(phase, onsets, amplitudes, width)
    machine.add_source(force, strength, tilt=rng.uniform(-1.5, 1))
