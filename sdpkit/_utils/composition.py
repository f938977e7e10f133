"""Traversal of pipelines, searches and ensembles, and prediction with any classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def flatten_steps(model: Any) -> Iterator[Any]:
    """Yield a model's estimators in order, unwrapping pipelines and wrappers such as searches."""
    if isinstance(model, FrozenEstimator):
        yield from flatten_steps(model.estimator)
    elif hasattr(model, "best_estimator_"):
        yield from flatten_steps(model.best_estimator_)
    elif hasattr(model, "transduction_") and hasattr(model, "estimator_"):  # self-training
        yield from flatten_steps(model.estimator_)
    elif isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from flatten_steps(step)
    elif model not in (None, "passthrough"):
        yield model


def list_pipeline_branches(model: Any) -> list[list[Any]]:
    """Return the steps from input to prediction: one list per member of an ensemble."""
    steps = list(flatten_steps(model))
    nested = map(list_pipeline_branches, _list_members(steps[-1]) if steps else ())
    return [steps[:-1] + branch for branches in nested for branch in branches] or [steps]


def _list_members(step: Any) -> list[Any]:
    """Return the fitted estimators to which a meta-estimator passes its input unchanged."""
    if hasattr(step, "calibrated_classifiers_"):
        return [fold.estimator for fold in step.calibrated_classifiers_]
    if not isinstance(step, MetaEstimatorMixin) or hasattr(step, "n_estimators"):  # as in a forest
        return []
    return getattr(step, "estimators_", [step.estimator_] if hasattr(step, "estimator_") else [])


def has_several_outputs(model: Any) -> bool:
    """Return whether a fitted classifier predicts ``(rows, outputs)``, as for multilabel ``y``."""
    *_, last_step = flatten_steps(model)
    return getattr(last_step, "multilabel_", False) or isinstance(last_step.classes_, list)


def predict_proba_or_votes(classifier: Any, X: Any) -> np.ndarray:
    """Return ``(rows, classes)`` probabilities, or one-hot predictions if there are none."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(X)
    return (classifier.predict(X)[:, None] == classifier.classes_).astype(float)
