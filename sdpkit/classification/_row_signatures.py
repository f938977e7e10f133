"""Short signatures of training rows, by which a warm start detects that rows are missing."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from sdpkit.signal._spectra import average_bands

SIGNATURE_SIZE = 16
RELATIVE_TOLERANCE = 1e-4  # allows for the rounding errors of another processor


def compute_row_signatures(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Return ``(rows, 16)``: the means of 16 parts of each row's first image.

    That image depends neither on the segmenter's overlap nor on the augmenter's copies.
    """
    return np.array([average_bands(row[0].ravel().astype(float), SIGNATURE_SIZE) for row in rows])


def count_missing_rows(expected: np.ndarray, actual: np.ndarray) -> int:
    """Return the number of ``expected`` signatures that are not among the ``actual`` ones."""
    distances, _ = KDTree(actual).query(expected, p=np.inf)
    return int(np.count_nonzero(distances > RELATIVE_TOLERANCE * np.abs(expected).max(axis=1)))
