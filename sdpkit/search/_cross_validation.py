"""Cross-validated scores of a search's candidates, on splits that are drawn once."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed

from sdpkit._validation.arrays import check_labels

type Split = tuple[np.ndarray, np.ndarray]  # training and test indices


@dataclass
class CrossValidator:
    """Scores parameters of ``estimator``. ``metadata`` is for its ``fit`` and for the scorer."""

    estimator: Any
    scoring: Any
    splits: list[Split]
    X: Any
    y: Any
    metadata: dict[str, Any]
    n_jobs: int | None
    has_successful_fit: bool = False

    def score_candidates(self, candidates: list[dict[str, Any]]) -> np.ndarray:
        """Return ``(candidates, splits)``, NaN if a fit fails. Raise if none has succeeded."""
        data = self.X, self.y, self.metadata
        results = Parallel(self.n_jobs)(
            delayed(_score_split)(
                clone(self.estimator).set_params(**params), self.scoring, split, *data
            )
            for params in candidates
            for split in self.splits
        )
        errors = [result for result in results if isinstance(result, Exception)]
        self.has_successful_fit |= len(errors) < len(results)
        if not self.has_successful_fit:
            raise errors[0]
        if errors:
            message = f"{len(errors)} of {len(results)} fits failed and score NaN: "
            warnings.warn(message + repr(errors[0]), FitFailedWarning, stacklevel=2)
        scores = [np.nan if isinstance(result, Exception) else result for result in results]
        return np.reshape(scores, (len(candidates), -1))


def list_splits(estimator: Any, cv: Any, X: Any, y: Any, metadata: dict[str, Any]) -> list[Split]:
    """Return the splits of ``cv``. For a classifier, each training set must contain all classes.

    ``metadata``, such as ``groups``, goes to the splitter.
    """
    if metadata.get("groups") is not None and (cv is None or isinstance(cv, Integral)):
        cv = StratifiedGroupKFold() if cv is None else StratifiedGroupKFold(cv)
    if not is_classifier(estimator):
        return list(check_cv(cv, y).split(X, y, **metadata))
    labels = np.asarray(y)
    check_labels(y, labels.size)
    splits = list(check_cv(cv, y, classifier=True).split(X, y, **metadata))
    for index, (train, _) in enumerate(splits):
        if missing := np.setdiff1d(labels, labels[train]).tolist():
            raise ValueError(
                f"Split {index} trains on no row of the classes {missing}. Give each class rows "
                "in two groups or more; split_recordings makes them from one recording."
            )
    return splits


def _score_split(
    estimator: Any, scoring: Any, split: Split, X: Any, y: Any, metadata: dict[str, Any]
) -> float | Exception:
    """Return the test score on one split, or the error raised."""
    # Unlike cross_validate, a search gives sample_weight to the scorer without metadata routing.
    search = GridSearchCV(
        estimator, {}, scoring=scoring, refit=False, cv=[split], error_score="raise"
    )
    try:
        return search.fit(X, y, **metadata).cv_results_["mean_test_score"][0]
    except Exception as error:  # one invalid candidate must not end the search
        return error
