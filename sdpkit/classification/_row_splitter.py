"""Cross-validation of single windows that keeps each row's windows in one fold."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from sdpkit._utils.registry import saved_as
from sdpkit._validation.metadata import encode_combinations
from sdpkit.search import BatSDPSearchCV

DEFAULT_FOLDS = 5  # for cv=None, as in scikit-learn

type Splits = Iterator[tuple[np.ndarray, np.ndarray]]


@saved_as("row_splitter")
@dataclass(eq=False)
class RowSplitter(BaseCrossValidator):
    """Apply ``cv`` to the rows of some windows, and return the indices of those windows.

    Parameters
    ----------
    cv : int, splitter, iterable or None
        The parameter of the step ``step_name``.
    is_routed : bool
        Whether to request ``window_index``.
    rows : ndarray of shape (windows,)
        The row of each of the training windows, in ascending order.
    is_tested : ndarray of shape (windows,)
        False for a window that is left out of the test sets.
    metadata : dict of ndarray of shape (windows,)
        ``groups``, and whatever else ``cv`` may request.
    """

    cv: Any
    step_name: str
    is_routed: bool
    rows: np.ndarray = field(repr=False)
    is_tested: np.ndarray = field(repr=False)
    metadata: dict[str, Any] = field(repr=False)

    def split(self, X: Any, y: Any, groups: Any = None, window_index: Any = None) -> Splits:
        """Split the training windows at ``window_index``, whose labels are ``y``."""
        y, metadata = encode_combinations(np.asarray(y)), self.metadata
        if window_index is None:
            # No metadata reaches this far in stacking, or in calibration with ensemble=False.
            window_index = np.arange(len(y))
            if not self._has_same_row_boundaries(y):
                message = (
                    f"{self.step_name} is nested in another estimator, and cannot tell the rows "
                    "of its windows, so its folds may share rows. Give all rows equally many "
                    "windows (n_windows), or put the outer estimator around WindowVotingClassifier."
                )
                warnings.warn(message, stacklevel=2)
                return check_cv(self.cv, y, classifier=True).split(X, y)
            if len(y) < len(self.rows):
                metadata = {}  # it belongs to other rows
        _, starts, rows = np.unique(self.rows[window_index], return_index=True, return_inverse=True)
        metadata = {name: values[window_index[starts]] for name, values in metadata.items()}
        is_tested = self.is_tested[window_index]
        return (
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test) & is_tested))
            for train, test in self._split_rows(y[starts], metadata)
        )

    def get_n_splits(self, X: Any, y: Any, groups: Any = None, window_index: Any = None) -> int:
        """Return the number of folds, which the rarest class of ``y`` may limit."""
        return len(list(self.split(X, y, window_index=window_index)))

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for ``window_index``."""
        request = MetadataRequest(owner=self)
        request.split.add_request(param="window_index", alias=self.is_routed)
        return request

    def _has_same_row_boundaries(self, y: np.ndarray) -> bool:
        """Return whether whole rows with the labels ``y`` end where the first training rows do."""
        counts = np.unique(self.rows, return_counts=True)[1]
        is_subset = len(y) < len(self.rows) and not np.ptp(counts) and len(y) % counts[0] == 0
        if len(y) != len(self.rows) and not is_subset:
            return False
        return bool((np.diff(self.rows[: len(y)]) > 0)[y[1:] != y[:-1]].all())

    def _split_rows(self, y: np.ndarray, metadata: dict[str, np.ndarray]) -> Splits:
        """Yield each fold's training and test indices into the rows' labels ``y``."""
        cv, has_groups = self.cv, "groups" in metadata
        metadata = {"groups": np.arange(len(y))} | metadata
        if cv is None or isinstance(cv, Integral):
            n_groups, rarest_class = min(
                (len(set(metadata["groups"][y == label])), label) for label in np.unique(y).tolist()
            )
            if n_groups < 2:
                raise ValueError(
                    f"{self.step_name} cross-validates, and must keep a row's windows together, "
                    f"but class {rarest_class!r} has only one row or group. Cut the recordings "
                    "into blocks with split_recordings first."
                )
            n_folds = min(cv or DEFAULT_FOLDS, n_groups)
            cv = StratifiedGroupKFold(n_folds) if has_groups else n_folds
        splitter = check_cv(cv, y, classifier=True)
        names = get_routing_for_object(splitter).consumes("split", metadata)
        return splitter.split(np.arange(len(y))[:, None], y, **{k: metadata[k] for k in names})


def install_row_splitters(
    estimator: Any, y: np.ndarray, rows: np.ndarray, is_original: np.ndarray, metadata: dict
) -> bool:
    """Replace each ``cv`` in an unfitted estimator, at any depth, by splits of whole rows.

    All arrays have one entry per training window. A nested step, which may get only some of the
    windows, gets a :class:`RowSplitter`. Return whether there is one, and so whether the caller
    must route ``window_index``.
    """
    is_nested = False
    for step, parents in list(_find_cross_validating_steps(estimator)):
        # A step without `scoring`, such as stacking, may need a prediction for each window.
        is_tested = is_original | (not hasattr(step, "scoring"))
        # Stacking passes its members' metadata to its final estimator too, which rejects it.
        is_routed = not any(isinstance(parent, StackingClassifier) for parent in parents)
        splitter = RowSplitter(step.cv, type(step).__name__, is_routed, rows, is_tested, metadata)
        if all(isinstance(parent, Pipeline | VotingClassifier) for parent in parents):
            step.cv = list(splitter.split(None, y))
        elif not isinstance(step.cv, list | RowSplitter):  # skada lists a nested step twice
            step.cv, is_nested = splitter, True
    return is_nested


def _find_cross_validating_steps(value: Any, parents: tuple = ()) -> Iterator[tuple[Any, tuple]]:
    """Yield each estimator in ``value`` that uses a ``cv``, with the estimators around it."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _find_cross_validating_steps(item, parents)
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        if "cv" in vars(value) and not isinstance(value.cv, str):
            is_imager_search = isinstance(value, BatSDPSearchCV) and not is_classifier(value)
            has_default_folds = not (is_imager_search or isinstance(value, RidgeClassifierCV))
            if value.cv is not None or has_default_folds:
                yield value, parents
        for name, child in value.get_params(deep=False).items():
            if name != "cv":
                yield from _find_cross_validating_steps(child, (*parents, value))
