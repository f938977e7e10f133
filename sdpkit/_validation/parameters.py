"""Checks of parameters, with errors that name the parameter and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of ``choices``."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Require an integer of at least ``minimum``."""
    return int(check_scalar(value, name, Integral, min_val=minimum))


def check_positive(name: str, value: Any, maximum: float = math.inf) -> float:
    """Require a finite number above zero, and at most ``maximum``."""
    if not (isinstance(value, Real) and 0 < float(value) <= maximum and math.isfinite(value)):
        limit = "" if maximum == math.inf else f" and at most {maximum:g}"
        raise ValueError(f"{name} must be a number above 0{limit}, not {value!r}.")
    return float(value)


def make_generator(random_state: Any) -> np.random.Generator:
    """Return a private generator. ``None`` takes fresh entropy, not NumPy's global state."""
    if random_state is None or isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
