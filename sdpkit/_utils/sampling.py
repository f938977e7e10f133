"""Deterministic subsampling."""

import numpy as np


def select_evenly_spaced_indices(length: int, max_count: int) -> np.ndarray:
    """Return at most ``max_count`` distinct indices, evenly spaced from 0 to ``length - 1``."""
    return np.linspace(0, length - 1, min(max_count, length)).round().astype(np.intp)


def select_indices_per_class(labels: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most ``max_count`` evenly spaced indices for each class in ``labels``."""
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.concatenate(
        [indices[select_evenly_spaced_indices(len(indices), max_count)] for indices in by_class]
    )
