"""The generator of clean bearing signals: impact trains that excite three fixed resonances."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.signal import oaconvolve
from sklearn.utils import Bunch

from sdpkit._utils.bunch import add_rpm_channel, make_bunch
from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_choice, check_count, check_positive, make_generator
from sdpkit.signal._fault_frequencies import ORDERS_6205

DEFAULT_RESONANCES = (0.12, 0.23, 0.34)  # in cycles per sample
DAMPING_RATIO = 0.04  # of each resonance
N_TIME_CONSTANTS = 8  # the length of the impulse response, for the slowest decay
# The gain of each resonance in the transfer path from each source to the sensor.
ROLLING_GAINS = (1.0, 1.0, 1.0)
FAULT_GAINS = {
    "inner": (0.3, 0.5, 1.0),
    "outer": (1.0, 0.4, 0.2),
    "ball": (0.3, 1.0, 0.3),
    "cage": (0.8, 0.2, 0.8),
}


def make_bearing_signals(
    n_per_class: int = 4,
    *,
    faults: Sequence[str] = ("healthy", "inner", "outer", "ball"),
    duration: float = 2.0,
    fs: float = 12000,
    rpm: float | tuple[float, float] = 1800.0,
    rpm_spread: float = 0.01,
    orders: Mapping[str, float] | None = None,
    slip: float = 0.01,
    snr_db: float = 6.0,
    resonances: tuple[float, float, float] | None = None,
    gear_teeth: int | None = None,
    mains: float | None = None,
    n_channels: int = 1,
    rpm_channel: bool = False,
    random_state: Any = None,
) -> Bunch:
    """Simulate the vibration of machines with healthy and faulty bearings.

    A fault is a train of impacts at its fault frequency, which drifts as the balls slip. The load
    zone modulates an inner-race fault once per shaft revolution, and a ball fault once per cage
    revolution. The impacts excite three resonances of the housing. Shaft harmonics, rolling noise
    through the same resonances and white noise are always present.

    Parameters
    ----------
    n_per_class : int, default=4
        Number of recordings per class.
    faults : sequence of str, default=("healthy", "inner", "outer", "ball")
        The classes: ``"healthy"``, ``"inner"``, ``"outer"``, ``"ball"``, ``"cage"``, or several
        faults joined as in ``"inner+outer"``.
    duration : float, default=2
        Length of each recording in seconds.
    fs : float, default=12000
        Sample rate in Hz.
    rpm : float or (float, float), default=1800
        Shaft speed, or its first and last value for a run-up or run-down.
    rpm_spread : float, default=0.01
        Each recording's speed differs from ``rpm`` by up to this fraction.
    orders : mapping, default=None
        As from :func:`fault_orders`. None is a 6205 bearing.
    slip : float, default=0.01
        Standard deviation of the time between impacts, as a fraction of it.
    snr_db : float, default=6
        Power of a fault's impacts over that of the noise, at the mean speed.
    resonances : (float, float, float), default=None
        The housing's three resonances in Hz. None is 0.12, 0.23 and 0.34 times ``fs``.
    gear_teeth : int, default=None
        Adds the mesh tones of a gear on the shaft, with sidebands.
    mains : float, default=None
        Adds line-frequency interference at this frequency in Hz and its harmonics.
    n_channels : int, default=1
        Number of sensors. The k-th receives the impacts at 1/k amplitude, with independent noise.
    rpm_channel : bool, default=False
        Append the shaft speed as the last channel.
    random_state : int, RandomState, Generator or None, default=None
        Seed.

    Returns
    -------
    simulated : Bunch
        ``data`` (a list of ``(times,)`` or ``(channels, times)``), ``fs``, and one value per
        recording of ``target``, ``fault``, ``rpm`` (the mean), ``orders`` and ``bearing``.

    Examples
    --------
    >>> signals = make_bearing_signals(n_per_class=2, random_state=0)
    >>> len(signals.data), signals.data[0].shape, str(signals.target[2])
    (8, (24000,), 'inner')
    """
    n_rows = check_count("n_per_class", n_per_class) * check_count("len(faults)", len(faults))
    n_times = max(2, round(check_positive("duration", duration) * check_positive("fs", fs)))
    shape = (n_rows, check_count("n_channels", n_channels), n_times)
    check_memory_available(shape, float, "recordings", "Lower n_per_class or duration.")
    rpm_from, rpm_to = (check_positive("rpm", value) for value in np.broadcast_to(rpm, 2))
    orders = dict(ORDERS_6205 if orders is None else orders)
    nominal = np.array(DEFAULT_RESONANCES) if resonances is None else np.divide(resonances, fs)
    if nominal.shape != (3,) or nominal.min() <= 0 or nominal.max() >= 0.5:
        raise ValueError(f"resonances must be three frequencies below fs / 2, not {resonances}.")
    rng = make_generator(random_state)

    signals, fields = [], []
    for index, label in enumerate(np.repeat(faults, n_per_class).tolist()):
        speed = np.linspace(rpm_from, rpm_to, n_times) * (1 + rng.uniform(-rpm_spread, rpm_spread))
        shaft_angle = np.cumsum(speed / 60 / fs) + rng.random()  # in revolutions
        frequencies = nominal * rng.uniform(0.99, 1.01, 3)
        vibration = np.zeros(n_times)
        for fault in [] if label == "healthy" else label.split("+"):
            check_choice("fault", fault, [name for name in FAULT_GAINS if name in orders])
            force = _generate_impacts(fault, shaft_angle, orders, slip, rng)
            vibration += _excite_resonances(force, frequencies, FAULT_GAINS[fault])
        vibration += _generate_shaft_tones(shaft_angle, gear_teeth, rng)
        vibration = vibration * speed / speed.mean()  # forces are proportional to the speed
        signal = np.array([vibration / (1 + channel) for channel in range(n_channels)])
        for channel in signal:
            rolling = _excite_resonances(rng.standard_normal(n_times), frequencies, ROLLING_GAINS)
            channel += 10 ** (-snr_db / 20) * (rolling + rng.standard_normal(n_times)) / np.sqrt(2)
        if mains is not None:
            line_phase = np.arange(n_times) * mains / fs
            signal += _generate_harmonics(line_phase, rng, amplitudes=(0.3, 0.3, 0.15, 0.05))
        signals.append(add_rpm_channel(signal, speed) if rpm_channel else signal)
        fields.append(
            {
                "target": label,
                "fault": label,
                "rpm": speed.mean(),
                "orders": dict(orders),
                "bearing": f"{label}-{index % n_per_class}",
            }
        )
    return make_bunch(signals, fs, fields)


def _generate_impacts(
    fault: str, angle: np.ndarray, orders: dict[str, float], slip: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a fault's ``(times,)`` impulse train, given the shaft ``angle`` in revolutions."""
    max_count = int(1.5 * (angle[-1] - angle[0]) * orders[fault]) + 2
    intervals = (1 + slip * rng.standard_normal(max_count)) / orders[fault]
    onsets = angle[0] + np.cumsum(intervals) - rng.random() * intervals[0]
    onsets = onsets[(onsets >= angle[0]) & (onsets < angle[-1])]
    amplitudes = rng.lognormal(0, 0.15, len(onsets))
    if fault in ("inner", "ball"):  # Stribeck's load distribution, above a constant preload
        defect_angle = onsets * (1 if fault == "inner" else orders["cage"])
        amplitudes *= 0.15 + np.maximum(np.cos(2 * np.pi * defect_angle), 0) ** 1.5
    if fault == "ball":  # impacts on the inner race are attenuated by their longer path
        amplitudes[::2] *= 0.6
    return np.bincount(np.searchsorted(angle, onsets), amplitudes, minlength=len(angle))


def _excite_resonances(
    force: np.ndarray, frequencies: np.ndarray, gains: Sequence[float]
) -> np.ndarray:
    """Convolve ``(times,)`` with damped sinusoids (in cycles per sample), and scale to unit RMS."""
    length = int(N_TIME_CONSTANTS / (2 * np.pi * DAMPING_RATIO * frequencies.min()))
    radians = 2 * np.pi * np.outer(np.arange(length), frequencies)
    impulse_response = (np.exp(-DAMPING_RATIO * radians) * np.sin(radians) * gains).sum(axis=1)
    response = oaconvolve(force, impulse_response)[: len(force)]
    return response / (response.std() or 1)


def _generate_shaft_tones(
    angle: np.ndarray, gear_teeth: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return the harmonics of the shaft ``angle`` in revolutions, and a modulated gear mesh."""
    tones = _generate_harmonics(angle, rng, amplitudes=(0.4, 0.2, 0.1, 0.05))
    if gear_teeth is not None:
        gain = 1 + _generate_harmonics(angle, rng, amplitudes=(0.3, 0.1))
        tones += gain * _generate_harmonics(angle * gear_teeth, rng, amplitudes=(1.0, 0.5, 0.25))
    return tones


def _generate_harmonics(
    phase: np.ndarray, rng: np.random.Generator, amplitudes: Sequence[float]
) -> np.ndarray:
    """Sum the harmonics of a ``(times,)`` phase in cycles that are below the Nyquist frequency."""
    total = np.zeros(len(phase))
    for harmonic, amplitude in enumerate(amplitudes, start=1):
        if harmonic * np.diff(phase).max() < 0.5:
            total += amplitude * np.sin(2 * np.pi * (harmonic * phase + rng.random()))
    return total
