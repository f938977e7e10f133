"""A logistic regression that abstains on rows of NaN."""

from typing import Any, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from sdpkit._utils.labels import get_unknown_label
from sdpkit._utils.registry import saved_as
from sdpkit._validation.metadata import split_validation_params, take_metadata


@saved_as("AbstainingLogisticRegression")
class AbstainingLogisticRegression(LogisticRegression):
    """scikit-learn's ``LogisticRegression``, which predicts ``"unknown"`` for a row of NaN.

    That is how ``EnvelopeFeatures(mark_unknown=True)`` marks a recording that cannot be
    classified. Such rows are excluded from ``fit``, and get equal probabilities for all classes.
    With numeric labels, their prediction is -1.

    Examples
    --------
    >>> model = AbstainingLogisticRegression().fit([[0], [1], [np.nan]], ["low", "high", "low"])
    >>> model.predict([[0], [np.nan]]).tolist()
    ['low', 'unknown']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to those of the ``(rows, features)`` that are not all NaN.

        ``params`` are routed to callbacks. The rows of NaN are also removed from ``X_val``.
        """
        training, validation = split_validation_params(params)
        training |= {"X": X, "y": y, "sample_weight": sample_weight}
        is_nan = _find_nan_rows(X)
        if is_nan.any():
            valid_rows = np.flatnonzero(~is_nan)
            if missing_classes := np.setdiff1d(y, np.asarray(y)[valid_rows]).tolist():
                raise ValueError(
                    f"No row of the classes {missing_classes} has features: all are NaN in X. "
                    "EnvelopeFeatures.evidence gives each row's reason."
                )
            training = take_metadata(training, len(is_nan), valid_rows)
        if (is_nan := _find_nan_rows(validation.get("X_val"))).any():
            validation = take_metadata(validation, len(is_nan), np.flatnonzero(~is_nan))
        return super().fit(**training, **validation)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values, which are zero for a row of NaN."""
        is_nan = _find_nan_rows(X)
        if not is_nan.any():
            return super().decision_function(X)
        filled = np.where(is_nan[:, None], 0, X)
        if hasattr(X, "mask"):  # a DataFrame keeps its feature names
            filled = X.mask(X.isna(), filled)
        scores = super().decision_function(filled)
        scores[is_nan] = 0
        return scores

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class, or ``"unknown"``."""
        labels, is_nan = super().predict(X), _find_nan_rows(X)
        if not is_nan.any():
            return labels
        return np.where(is_nan, get_unknown_label(self.classes_), labels)


def _find_nan_rows(X: Any) -> np.ndarray:
    """Return a mask of the rows that are all NaN. Invalid input is left to scikit-learn."""
    values = np.asarray(X)
    if values.dtype.kind != "f" or values.ndim != 2 or values.size == 0:
        return np.zeros(1, bool)
    return np.isnan(values).all(axis=1)
