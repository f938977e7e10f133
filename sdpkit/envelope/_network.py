"""An ensemble of small perceptrons that score the candidates, evaluated in NumPy.

``scripts/train_fault_network.py`` trains ``weights.npz``, on simulated machines only.
"""

from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from sdpkit.envelope._candidates import N_SEARCH_ROWS


class NetworkScores(NamedTuple):
    """Log odds of the shape ``(members, rows, candidates)``."""

    fault: np.ndarray  # in each fault's row: that the candidate is that fault
    # In the search rows:
    defect: np.ndarray  # that a race or a ball has a clear defect, whatever its order
    race: np.ndarray  # that the candidate is the BPFI or BPFO of a damaged race


def score_candidates(features: np.ndarray) -> NetworkScores:
    """Score ``(rows, candidates, features)``.

    Two layers encode each candidate. Two more compare it with the maxima over the other faults'
    encodings and over those of the search rows, because a strong fault's harmonics and sidebands
    also match other faults.
    """
    weights = _load_weights()

    def apply_layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[f"{name}.weight"].swapaxes(1, 2) + weights[f"{name}.bias"][:, None]

    n_rows, n_candidates, n_features = features.shape
    n_faults = n_rows - N_SEARCH_ROWS
    hidden = apply_layer("read", features.reshape(-1, n_features)).clip(min=0)
    encodings = apply_layer("mix", hidden).clip(min=0)
    row_maxima = encodings.reshape(len(encodings), 1, n_rows, n_candidates, -1).max(axis=3)
    masks = make_context_masks(n_faults)[:, None, :, :, None]
    context = np.concatenate((row_maxima * masks).max(axis=3), axis=2).repeat(n_candidates, axis=1)
    hidden = apply_layer("compare", np.concatenate([encodings, context], axis=2)).clip(min=0)
    outputs = apply_layer("score", hidden).reshape(len(hidden), n_rows, n_candidates, -1)
    return NetworkScores(outputs[:, :n_faults, :, 0], *np.moveaxis(outputs[:, n_faults:], 3, 0))


def make_context_masks(n_faults: int) -> np.ndarray:
    """Return ``(2, rows, rows)``: for each row, the other faults' rows, and the search rows."""
    is_search = np.arange(n_faults + N_SEARCH_ROWS) >= n_faults
    is_other = ~np.eye(len(is_search), dtype=bool)
    return np.array([is_other & ~is_search, np.ones_like(is_other) & is_search], np.float32)


@cache
def _load_weights() -> dict[str, np.ndarray]:
    with (resources.files("sdpkit.envelope") / "weights.npz").open("rb") as file:
        return dict(np.load(file))
