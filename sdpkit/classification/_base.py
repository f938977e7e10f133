"""The base class of classifiers that train on windows and predict one label per row."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metadata_routing import AutoRequestMixin

from sdpkit._validation.arrays import Batch, convert_string_dtype
from sdpkit._validation.estimator import RowEstimator
from sdpkit.classification._training_set import compute_chunk_size
from sdpkit.signal._statistics import find_constant_windows

MIN_SIGNAL_SIZE = 64  # a window of fewer values holds features, which may be equal or zero


class WindowClassifier(AutoRequestMixin, ClassifierMixin, RowEstimator):
    """A classifier whose probabilities for a row are the mean over the row's windows."""

    classes_: np.ndarray
    _chunks_per_prediction = 1  # more amortise the overhead per call, but exceed the cache

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        class_indices = self.predict_proba(X).argmax(axis=1)  # raises first if not fitted
        return self.classes_[class_indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over the rows."""
        return accuracy_score(convert_string_dtype(y), self.predict(X), sample_weight=sample_weight)

    def _get_chance_proba(self) -> float:
        """Return each column's probability for a window without a signal."""
        return 1 / len(self.classes_)

    def _predict_window_proba(self, windows: np.ndarray) -> np.ndarray:
        """Return ``(n, classes)`` for ``n`` windows or images."""
        raise NotImplementedError

    def _predict_row_proba(
        self, batch: Batch, get_metadata: Callable[[slice], dict] = lambda chunk: {}
    ) -> np.ndarray:
        """Return ``(rows, classes)``. A window without a signal has uniform probabilities.

        ``get_metadata`` gives the keyword arguments of ``_predict_window_proba`` for a chunk.
        """
        chunk_probas, chunk_masks = [], []
        for chunk in batch.list_chunks(self._chunks_per_prediction * compute_chunk_size(batch)):
            windows = batch.take_items(chunk)
            chunk_masks.append(find_blank_windows(windows))
            chunk_probas.append(self._predict_window_proba(windows, **get_metadata(chunk)))
        proba, is_blank = np.concatenate(chunk_probas), np.concatenate(chunk_masks) | batch.is_blank
        if is_blank.any():
            proba[is_blank] = self._get_chance_proba()
            blank_fraction = batch.average_rows(is_blank[:, None].astype(float))
            if rows := np.flatnonzero(blank_fraction == 1).tolist():
                message = f"The rows {rows[:10]} hold no signal, so all classes are equally likely."
                warnings.warn(message, stacklevel=3)
        return batch.average_rows(proba)


def find_blank_windows(windows: np.ndarray) -> np.ndarray:
    """Return a mask ``(n,)`` of constant windows, or of the all-zero images of such windows."""
    if windows.ndim == 3 and windows.shape[2] >= MIN_SIGNAL_SIZE:
        return find_constant_windows(windows)
    values = windows.reshape(len(windows), -1)
    mask = (values[:, 0] == 0) & (values.shape[1] >= MIN_SIGNAL_SIZE)  # a cheap test
    mask[mask] = ~values[mask].any(axis=1)
    return mask
