"""The shaft speed from the pulses of a tachometer or an encoder."""

import itertools
import math
from typing import Any

import numpy as np

from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.arrays import check_samples
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.signal import _pulse_edges, _pulses
from sdpkit.signal._pulse_edges import MIN_ANALOG_PULSES, Edges
from sdpkit.signal._pulses import MAX_IRREGULAR_FRACTION

MIN_PULSES = 3
MIN_AVERAGED_INTERVALS = 3  # per speed measurement
MAX_END_PERIODS = 4  # a longer time before the first pulse, or after the last, is a standstill


def tacho_to_rpm(
    pulses: Any, fs: float, pulses_per_rev: int = 1, *, n_samples: int | None = None
) -> np.ndarray:
    """Convert a pulse train, or the times of its pulses, to one shaft speed per sample.

    Missed pulses are interpolated, and spurious ones are removed. Each speed is measured over whole
    revolutions, so uneven marks, such as a zebra tape's joint, cause no error. The speed is zero
    where the pulses cease for over 0.2 s and over eight periods, or after a coast-down.

    Parameters
    ----------
    pulses : array of shape (times,) or (pulses,)
        The tachometer's signal, of any polarity. Its height and offset may change. Strictly
        increasing values are read as pulse times in seconds.
    fs : float
        Sample rate in Hz, of the signal and of the result.
    pulses_per_rev : int, default=1
        Number of marks on the shaft.
    n_samples : int, default=None
        Length of the result. None is the signal's length, or ends at the last pulse time.

    Returns
    -------
    rpm : ndarray of shape (times,)
        The speed in rpm. Append it to the recording as the channel at the index ``rpm_channel``.

    Raises
    ------
    ValueError
        If there are fewer than three pulses, or the signal is noise or mains interference.

    Examples
    --------
    >>> square_wave = np.arange(6000) % 200 < 20  # 30 pulses per second
    >>> tacho_to_rpm(square_wave.astype(float), fs=6000)[[0, -1]].round().tolist()
    [1800.0, 1800.0]
    >>> float(tacho_to_rpm([0.0, 0.1, 0.2, 0.4, 0.5], fs=100, pulses_per_rev=2).mean().round())
    300.0
    """
    fs, pulses_per_rev = check_positive("fs", fs), check_count("pulses_per_rev", pulses_per_rev)
    values = np.squeeze(check_samples(pulses)).astype(float)
    if values.ndim != 1:
        raise ValueError(f"pulses must be one signal or one list of times, not {np.shape(pulses)}.")
    is_time_list = bool((np.diff(values) > 0).all())
    edges = Edges(values) if is_time_list else _pulse_edges.find_rising_edges(values)
    times = edges.indices
    if len(times) < (min_pulses := MIN_ANALOG_PULSES if edges.is_analog else MIN_PULSES):
        raise ValueError(
            f"Found {len(times)} pulses, expected at least {min_pulses}. Check the tachometer."
        )
    _check_regularity(times, pulses_per_rev, resolution=0 if is_time_list else 1)
    if not is_time_list:
        times = _pulse_edges.add_edges_in_gaps(values, edges, fs, pulses_per_rev) / fs
    if n_samples is None:
        n_samples = int(values[-1] * fs) + 1 if is_time_list else len(values)
    check_count("n_samples", n_samples)
    check_memory_available((n_samples,), float, "speeds", "Give times in seconds.")
    times = _pulses.remove_spurious_pulses(times, pulses_per_rev)
    counts = _pulses.count_marks(times, pulses_per_rev)
    if edges.is_analog:
        _check_not_mains(times, pulses_per_rev)

    # Standstills divide the pulses into runs. An isolated pulse or two are no run.
    mark_numbers, starts = np.r_[0, counts.cumsum()], 1 + np.flatnonzero(counts == 0)
    runs = [
        np.interp(np.arange(numbers[0], numbers[-1] + 1), numbers, run)  # adds missed pulses
        for numbers, run in zip(
            np.split(mark_numbers, starts), np.split(times, starts), strict=True
        )
        if len(run) >= MIN_PULSES
    ]
    if not runs:
        raise ValueError(f"Found no {MIN_PULSES} consecutive pulses. Check the tachometer.")
    pauses = [later[0] - earlier[-1] for earlier, later in itertools.pairwise(runs)]
    pauses = [max(0, runs[0][0]), *pauses, max(0, n_samples / fs - runs[-1][-1])]
    knots = []
    for index, run in enumerate(runs):
        run_knots = _measure_pulse_rate(run, pulses_per_rev)
        first = _extrapolate_run(run_knots[:, 1::-1], pauses[index], is_end=index == 0)
        last = _extrapolate_run(run_knots[:, -2:], pauses[index + 1], index == len(runs) - 1)
        knots += [first, run_knots, last]
    knot_times, pulse_rates = np.hstack(knots)
    return np.interp(np.arange(n_samples) / fs, knot_times, pulse_rates * 60 / pulses_per_rev)


def _check_regularity(times: np.ndarray, pulses_per_rev: int, resolution: float) -> None:
    fraction = _pulses.measure_irregularity(times, pulses_per_rev, resolution)
    if fraction > MAX_IRREGULAR_FRACTION:
        raise ValueError(
            f"{fraction:.0%} of the intervals between pulses are irregular, and at most "
            f"{MAX_IRREGULAR_FRACTION:.0%} may be. Check that this is the tachometer's channel, "
            "and that its pulses exceed the noise."
        )


def _check_not_mains(times: np.ndarray, pulses_per_rev: int) -> None:
    if pulse_rate := _pulse_edges.match_mains(times, pulses_per_rev):
        raise ValueError(
            f"pulses looks like mains interference: it is a smooth wave at {pulse_rate:g} Hz. "
            "Check the tachometer. If this is its signal, pass (pulses > threshold) * 1.0."
        )


def _measure_pulse_rate(times: np.ndarray, pulses_per_rev: int) -> np.ndarray:
    """Return ``(2, knots)``: times in seconds from the first pulse to the last, and rates in Hz."""
    n_revolutions = math.ceil(MIN_AVERAGED_INTERVALS / pulses_per_rev)
    span = min(n_revolutions * pulses_per_rev, len(times) - 1)  # intervals per measurement
    centers, rates = (times[span:] + times[:-span]) / 2, span / (times[span:] - times[:-span])
    outer, inner = [0, -1], [span, -1 - span]
    end_rates = rates[outer]
    if len(rates) > span:  # extrapolate linearly to the first and the last pulse
        slopes = (rates[inner] - rates[outer]) / (centers[inner] - centers[outer])
        end_rates = (end_rates + slopes * (times[outer] - centers[outer])).clip(min=0)
    return np.array([np.r_[times[0], centers, times[-1]], np.r_[end_rates[0], rates, end_rates[1]]])


def _extrapolate_run(knots: np.ndarray, pause: float, is_end: bool) -> np.ndarray:
    """Return the knot ``(2, 1)`` at which a run reaches zero, or the recording's end.

    ``knots`` are the run's two outermost, in the direction of a ``pause`` in seconds without
    pulses. ``is_end`` says that the recording ends there, so that no later pulse shows a stop.
    """
    (inner_time, time), (inner_rate, rate) = knots
    direction, period = np.sign(time - inner_time), 1 / rate if rate else math.inf
    deceleration = (inner_rate - rate) / abs(time - inner_time)
    stop_time = rate / deceleration if deceleration > 0 else math.inf
    is_silent = pause > max(MAX_END_PERIODS * period, _pulses.MIN_STANDSTILL_DURATION)
    if is_end and not is_silent and stop_time > MAX_END_PERIODS * period:
        return np.array([[time + direction * pause], [max(0, rate - deceleration * pause)]])
    # A slower stop than in two periods would have passed another mark.
    delay = min(stop_time, 2 * period, math.inf if is_end else pause / 2)
    return np.array([[time + direction * delay], [0]])
