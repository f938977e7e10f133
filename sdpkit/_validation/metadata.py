"""Per-row metadata and targets, and their selection for rows or windows."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from sdpkit._validation.arrays import check_target


def take_metadata(params: dict[str, Any], n_rows: int, rows: np.ndarray) -> dict[str, Any]:
    """Index each value that has ``n_rows`` entries by ``rows``. Other values stay unchanged."""

    def is_per_row(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return shape[:1] == (n_rows,)

    return {
        name: _safe_indexing(value, rows) if is_per_row(value) else value
        for name, value in params.items()
    }


def split_validation_params(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metadata of the training rows, and that of the validation rows ``X_val``."""
    validation = {name: value for name, value in params.items() if name.endswith("_val")}
    return {name: value for name, value in params.items() if name not in validation}, validation


def take_targets(y: Any, n_rows: int, rows: np.ndarray) -> np.ndarray:
    """Return the labels ``(n,)`` of ``rows``, or ``(n, outputs)`` if ``y`` has several columns.

    The labels of the other rows are not read, so they may be any placeholder.
    """
    if y is None:
        return check_target(y, n_rows)  # raises
    y = y.toarray() if issparse(y) else np.asarray(y)
    check_target(np.empty(y.shape[:1] or 1), n_rows)  # the length only
    return y[rows] if y.ndim == 2 and y.shape[1] > 1 else check_target(y[rows], len(rows))


def find_source_rows(sample_domain: Any, n_rows: int) -> np.ndarray:
    """Return the indices of the labelled rows. As in skada, a negative domain is a target."""
    if sample_domain is None:
        return np.arange(n_rows)
    domains = np.asarray(sample_domain)
    if domains.shape != (n_rows,) or domains.dtype.kind not in "iuf" or not (domains >= 0).any():
        raise ValueError(
            f"sample_domain must be {n_rows} numbers, one per row: 0 or more for the labelled "
            "source rows, of which there must be some, and negative for the target rows. Got "
            f"{np.array2string(domains, threshold=10)} of the shape {domains.shape}."
        )
    return np.flatnonzero(domains >= 0)


def encode_combinations(y: np.ndarray) -> np.ndarray:
    """Return one label per row: ``y`` itself, or the index of each row's combination of outputs."""
    if y.ndim == 1:
        return y
    columns = [np.unique(column, return_inverse=True)[1] for column in y.T]
    return np.unique(np.transpose(columns), axis=0, return_inverse=True)[1]


def check_row_weights(sample_weight: Any, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return one weight per row, given the rows' class indices. No class may have only zeros."""
    weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != labels.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"sample_weight must be {len(labels)} numbers of 0 or more, one per row, not "
            f"{np.array2string(weights, threshold=10)} of the shape {weights.shape}."
        )
    if unweighted := classes[np.bincount(labels, weights) == 0].tolist():
        raise ValueError(
            f"All weights of the classes {unweighted} are zero in sample_weight. Remove their rows."
        )
    return weights
