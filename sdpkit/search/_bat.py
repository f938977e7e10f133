"""The bat algorithm: equations 4 to 9 of the fusion SDP paper."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from tqdm.auto import trange

from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_choice, check_count, check_positive, make_generator

REBOUND_FACTOR = -0.5  # reverses and damps the velocity at a bound, so that a bat can leave it
BYTES_PER_BAT = 500  # a lower bound: its arrays, and its first point as Python objects


def bat_minimize(
    func: Callable[[Any], Any],
    bounds: Sequence[tuple[float, float]],
    *,
    n_bats: int = 10,
    n_iter: int = 100,
    frequency: tuple[float, float] = (0.0, 2.0),
    loudness: float = 0.5,
    pulse_rate: float = 0.5,
    alpha: float = 0.9,
    gamma: float = 0.9,
    local_step: tuple[float, float] = (-1.0, 1.0),
    accept: str = "own",
    vectorized: bool = False,
    random_state: Any = None,
    verbose: bool = False,
) -> OptimizeResult:
    """Minimise a function over a box of integers and real numbers with the bat algorithm.

    All bats are updated synchronously in each iteration, and no point is evaluated twice.

    Parameters
    ----------
    func : callable
        Takes a point, a tuple of ``int`` and ``float``, and returns a number. NaN counts as the
        worst value.
    bounds : sequence of (low, high)
        Each parameter's minimum and maximum. Two integers bound an integer; write
        ``(20.0, 60.0)`` for a real number.
    n_bats, n_iter : int, default=10 and 100
        Size of the population, and number of iterations.
    frequency : (float, float), default=(0, 2)
        The range of the bats' frequencies: F_min and F_max of equation 4.
    loudness, pulse_rate : float, default=0.5
        Each bat's initial loudness (A) and pulse rate (r).
    alpha, gamma : float, default=0.9
        The loudness's decay factor (equation 8), and the pulse rate's growth rate (equation 9).
    local_step : (float, float), default=(-1, 1)
        The range of epsilon in equation 7, in units of half the box's side. The paper's ``(0, 1)``
        allows positive steps only.
    accept : {"own", "best"}, default="own"
        The value that a move must improve on: the bat's own, or, as in the paper, the best so far.
    vectorized : bool, default=False
        If True, ``func`` takes a list of points, and returns a number for each.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    result : scipy.optimize.OptimizeResult
        The best point ``x`` and its value ``fun``; ``convergence``, the best value at the start
        and after each iteration; and, for each of the ``nfev`` evaluations in order, ``points``,
        ``values`` and ``iterations``.

    Examples
    --------
    >>> def compute_distance(point):
    ...     return abs(point[0] - 7) + abs(point[1] - 0.25)
    >>> count, fraction = bat_minimize(compute_distance, [(1, 10), (0.0, 1.0)], random_state=0).x
    >>> count, round(fraction, 2)
    (7, 0.25)
    """
    intervals = [_check_bounds(pair) for pair in bounds]
    check_count("The number of (low, high) pairs in bounds", len(intervals))
    check_choice("accept", accept, ("own", "best"))
    check_count("n_bats", n_bats)
    check_memory_available((n_bats, BYTES_PER_BAT), np.uint8, "bats", "Lower n_bats.")
    check_count("n_iter", n_iter, minimum=0)
    for name, value in (("loudness", loudness), ("pulse_rate", pulse_rate), ("alpha", alpha)):
        check_positive(name, value, maximum=1)
    rng = make_generator(random_state)
    evaluated: dict[tuple, float] = {}
    iterations: list[int] = []

    def evaluate_positions(positions: np.ndarray, iteration: int) -> np.ndarray:
        points = [_scale_to_bounds(position, intervals) for position in positions.tolist()]
        if new_points := [point for point in dict.fromkeys(points) if point not in evaluated]:
            new_values = func(new_points) if vectorized else map(func, new_points)
            evaluated.update(zip(new_points, new_values, strict=True))
            iterations.extend([iteration] * len(new_points))
        values = np.array([evaluated[point] for point in points], float)
        return np.where(np.isnan(values), np.inf, values)

    # Positions are in the unit cube, so that all axes have one scale. (4) to (9) are equations.
    positions = rng.random((n_bats, len(bounds)))
    velocities = np.zeros_like(positions)
    loudnesses, pulse_rates = np.full(n_bats, float(loudness)), np.full(n_bats, float(pulse_rate))
    values = evaluate_positions(positions, 0)
    best_position, convergence = positions[values.argmin()].copy(), [values.min()]
    for iteration in trange(1, n_iter + 1, desc="Bat search", disable=not verbose):
        velocities += (positions - best_position) * rng.uniform(*frequency, (n_bats, 1))  # (4), (5)
        global_trials = positions + velocities  # (6)
        local_steps = rng.uniform(*local_step, positions.shape) * loudnesses.mean() / 2  # (7)
        is_local = rng.random((n_bats, 1)) > pulse_rates[:, None]
        trials = np.where(is_local, best_position + local_steps, global_trials).clip(0, 1)
        velocities[(global_trials < 0) | (global_trials > 1)] *= REBOUND_FACTOR
        trial_values = evaluate_positions(trials, iteration)
        reference_values = values if accept == "own" else convergence[-1]
        accepted = (trial_values < reference_values) & (rng.random(n_bats) < loudnesses)
        positions[accepted], values[accepted] = trials[accepted], trial_values[accepted]
        loudnesses[accepted] *= alpha  # (8)
        pulse_rates[accepted] = pulse_rate * (1 - np.exp(-gamma * iteration))  # (9)
        if trial_values.min() < convergence[-1]:
            best_position = trials[trial_values.argmin()]
        convergence.append(min(convergence[-1], trial_values.min()))
    return OptimizeResult(
        x=_scale_to_bounds(best_position.tolist(), intervals),
        fun=float(convergence[-1]),
        convergence=np.array(convergence),
        points=list(evaluated),
        values=np.array(list(evaluated.values()), float),
        iterations=np.array(iterations),
        nfev=len(evaluated),
    )


def _check_bounds(pair: Any) -> tuple[float, float]:
    """Return two ``int`` if both bounds are integers, and otherwise two ``float``."""
    if not (np.shape(pair) == (2,) and np.isfinite(pair).all() and pair[0] <= pair[1]):
        raise ValueError(f"Bounds must be finite (low, high) pairs, not {pair!r}.")
    convert = int if all(isinstance(bound, Integral) for bound in pair) else float
    return convert(pair[0]), convert(pair[1])


def _scale_to_bounds(position: list[float], intervals: list[tuple[float, float]]) -> tuple:
    """Map a position in the unit cube to a point, with a range of equal width for each integer."""
    point = []
    for fraction, (low, high) in zip(position, intervals, strict=True):
        width = high - low
        offset = int(fraction * (width + 1)) if isinstance(low, int) else fraction * width
        point.append(min(low + offset, high))
    return tuple(point)
