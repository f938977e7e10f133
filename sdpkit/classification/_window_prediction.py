"""Per-window predictions of models that predict one label per recording."""

import copy
import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.model_selection import StratifiedGroupKFold, check_cv, cross_validate
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import flatten_steps, has_several_outputs, list_pipeline_branches
from sdpkit._utils.labels import UNKNOWN, get_unknown_label
from sdpkit._validation.arrays import Batch, check_rows, check_signals, check_windowed
from sdpkit._validation.metadata import encode_combinations, take_metadata, take_targets
from sdpkit.classification._base import WindowClassifier, find_blank_windows
from sdpkit.preprocessing import OverlapSegmenter

CHUNK_SIZE = 2**22  # samples per call of the model, which limits the memory of its images
RESERVED_COLUMNS = ("row", "window", "label", "true_label", "fold")


class WindowInput(NamedTuple):
    """The windows of some rows, and a model that takes each window as a row of its own."""

    model: Any
    batch: Batch
    row_shape: tuple[int, ...]  # of one window, as the model takes it

    def take_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the windows at ``indices`` as input of the model."""
        return self.batch.take_items(indices).reshape(len(indices), *self.row_shape)


def predict_windows(
    model: Any, X: Any, *, n_windows: int | None = None, **params: Any
) -> pd.DataFrame:
    """Predict each window of each row, where ``predict`` gives one label per row.

    Parameters
    ----------
    model : classifier
        A fitted pipeline with an :class:`OverlapSegmenter`, or a classifier of windows. It may be
        inside a search or another meta-estimator, such as ``OneVsRestClassifier``. If an ensemble
        has several window sizes, the longest is used.
    X : array-like or list
        The model's input.
    n_windows : int, default=None
        Number of evenly spaced windows per row. None uses the windows of the model's segmenter.
    **params : dict
        Metadata for the model's ``predict``, such as ``sample_domain``, with one entry per row.

    Returns
    -------
    predictions : DataFrame
        One row per window. ``row`` is the index in ``X``, ``window`` the index within that row, and
        ``label`` the prediction. Then follows each class's probability, in a column named by the
        class, or 0 and 1 for a model without probabilities. A constant window has equal
        probabilities, and the label ``"unknown"``, or a number that is no class.

        With multilabel ``y``, ``label`` is a tuple of 0 and 1, and the columns are named by index.
        For ``MultiOutputClassifier`` they are named ``"{output}_{class}"``.

    Examples
    --------
    >>> import sdpkit as sk
    >>> data = sk.make_bearing_signals(1, duration=0.2, random_state=0)
    >>> model = sk.make_spectrum_pipeline(random_state=0).set_params(augmenter__min_windows=0)
    >>> table = predict_windows(model.fit(data.data, data.target), data.data)
    >>> table.columns.tolist(), len(table)
    (['row', 'window', 'label', 'ball', 'healthy', 'inner', 'outer'], 12)
    """
    check_is_fitted(model)
    steps = [step for branch in list_pipeline_branches(model) for step in branch]
    has_windows = any(isinstance(step, OverlapSegmenter | WindowClassifier) for step in steps)
    if not (has_windows and hasattr(model, "predict")):
        raise ValueError(
            "model must be a classifier with an OverlapSegmenter, or a classifier of windows, but "
            f"its steps are {[type(step).__name__ for step in steps]}."
        )
    inputs = cut_windows(model, X, n_windows)
    batch, columns = inputs.batch, _list_probability_columns(model)
    proba = np.tile(list(columns.values()), (len(batch), 1))
    unknown = UNKNOWN if has_several_outputs(model) else get_unknown_label(model.classes_)
    labels = np.full(len(batch), unknown, object)
    for chunk in batch.list_chunks(CHUNK_SIZE // math.prod(batch.item_shape)):
        indices = np.arange(*chunk.indices(len(batch)))
        is_blank = np.broadcast_to(batch.is_blank, len(batch))[chunk]
        indices = indices[~(is_blank | find_blank_windows(batch.take_items(chunk)))]
        if len(indices):
            metadata = take_metadata(params, len(batch.counts), batch.row_of_item[indices])
            windows = inputs.take_rows(indices)
            labels[indices], proba[indices] = _predict_rows(inputs.model, windows, metadata)
    rows = batch.row_of_item
    windows = np.arange(len(batch)) - np.searchsorted(rows, rows)
    table = pd.DataFrame({"row": rows, "window": windows, "label": labels.tolist()})
    return pd.concat([table, pd.DataFrame(proba, columns=list(columns))], axis=1)


def cross_val_predict_windows(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_windows: int | None = None,
    n_jobs: int | None = None,
    params: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """Predict each window with a model that was fitted without the window's row.

    Parameters
    ----------
    model : classifier
        As for :func:`predict_windows`. A clone is fitted for each fold.
    X : array-like or list
        The model's input.
    y : array-like of shape (rows,) or (rows, outputs)
        Labels.
    groups : array-like of shape (rows,), default=None
        Each row's group, such as its bearing, for ``cv``.
    cv : int, splitter or iterable, default=None
        The splits of the rows. A number of folds, 5 by default, is stratified, and keeps ``groups``
        together.
    n_windows : int, default=None
        As for :func:`predict_windows`.
    n_jobs : int, default=None
        Number of folds that are fitted in parallel.
    params : dict, default=None
        Metadata for ``fit``, as in scikit-learn's ``cross_validate``.

    Returns
    -------
    predictions : DataFrame
        The table of :func:`predict_windows` in the order of ``X``, with the further columns
        ``true_label`` and ``fold``. A row appears once for each fold that tests it. A class that a
        fold did not train on has the probability 0.

    Examples
    --------
    >>> from sklearn.metrics import confusion_matrix
    >>> import sdpkit as sk
    >>> data = sk.make_bearing_signals(2, duration=0.2, random_state=0)
    >>> model = sk.make_spectrum_pipeline(random_state=0).set_params(augmenter__min_windows=0)
    >>> table = cross_val_predict_windows(model, data.data, data.target, groups=data.bearing, cv=2)
    >>> confusion_matrix(table["true_label"], table["label"]).sum(axis=1)
    array([6, 6, 6, 6])
    """
    n_rows, params = len(check_rows(X, finite=False)), dict(params or {})
    y = take_targets(y, n_rows, np.arange(n_rows))
    groups = params.pop("groups", groups)
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = StratifiedGroupKFold() if cv is None else StratifiedGroupKFold(cv)
    strata = encode_combinations(y)
    splits = list(
        check_cv(cv, strata, classifier=True).split(np.empty((n_rows, 1)), strata, groups)
    )
    is_routed = groups is not None and get_config()["enable_metadata_routing"]
    if is_routed and get_routing_for_object(model).consumes("fit", ["groups"]):
        params["groups"] = groups
    options = {"n_jobs": n_jobs, "params": params, "error_score": "raise"}
    results = cross_validate(
        model, X, y, cv=splits, scoring=lambda *_: 0, return_estimator=True, **options
    )
    tables = []
    for fold, (fitted, (_, test)) in enumerate(zip(results["estimator"], splits, strict=True)):
        table = predict_windows(fitted, _safe_indexing(X, test), n_windows=n_windows)
        rows = np.asarray(test)[table["row"]]
        tables.append(table.assign(row=rows, true_label=_to_objects(y[rows]).tolist(), fold=fold))
    table = pd.concat(tables).sort_values(["row", "fold", "window"], ignore_index=True)
    names = [name for name in table.columns if name not in RESERVED_COLUMNS]
    return pd.concat([table[list(RESERVED_COLUMNS)], table[names].fillna(0)], axis=1)


def cut_windows(model: Any, X: Any, n_windows: int | None) -> WindowInput:
    """Return the windows that a fitted model cuts from ``X``, or those that ``X`` has already."""
    branches = list_pipeline_branches(model)
    steps = [step for branch in branches for step in branch]
    segmenters = [step for step in steps if isinstance(step, OverlapSegmenter)]
    if not segmenters:
        if n_windows is not None:
            raise ValueError(f"n_windows={n_windows} needs a model with an OverlapSegmenter.")
        batch = check_windowed(X)
        return WindowInput(model, batch, (1, *batch.item_shape))
    X, applied_steps = _apply_shared_preprocessing(branches, X)
    model = _copy_containers(model, steps, applied_steps)
    # The longest windows are valid input for every member of an ensemble.
    segmenter = copy.copy(max(segmenters, key=lambda step: step.window_size))
    if n_windows is not None:
        segmenter.set_params(n_windows=n_windows, max_windows=None)
    segmenter.n_features_in_ = len(check_signals(X)[0])  # a member's steps may select channels
    batch = check_windowed(segmenter.transform(X))
    return WindowInput(model, batch, batch.item_shape[-check_rows(X, finite=False)[0].ndim :])


def _apply_shared_preprocessing(branches: list[list[Any]], X: Any) -> tuple[Any, list[Any]]:
    """Apply the steps before the segmenters to whole rows, as long as all branches agree."""
    applied_steps: list[Any] = []
    for steps in zip(*(branch[:-1] for branch in branches), strict=False):
        if any(isinstance(step, OverlapSegmenter) for step in steps):
            break
        first, *others = {id(step): step for step in steps}.values()
        Xt = first.transform(X)
        if not all(all(map(np.array_equal, Xt, step.transform(X), strict=True)) for step in others):
            break
        X, applied_steps = Xt, [*applied_steps, *steps]
    return X, applied_steps


def _copy_containers(model: Any, steps: list[Any], applied_steps: list[Any]) -> Any:
    """Return a model that shares its ``steps``, skips ``applied_steps``, and takes shorter rows."""
    identity = FunctionTransformer()
    shared = {id(step): step for step in steps} | {id(step): identity for step in applied_steps}
    model = copy.deepcopy(model, memo := shared.copy())
    for key in memo.keys() - shared.keys():
        if isinstance(memo[key], MetaEstimatorMixin):  # some compare the length with that in fit
            for name in ("n_features_in_", "feature_names_in_"):
                vars(memo[key]).pop(name, None)
    return model


def _list_probability_columns(model: Any) -> dict[Any, float]:
    """Return each column's name, and its probability for a window without a signal."""
    classes = model.classes_
    if isinstance(classes, list):
        return {
            f"{output}_{label}": 1 / len(labels)
            for output, labels in enumerate(classes)
            for label in labels.tolist()
        }
    names = [f"proba_{name}" if name in RESERVED_COLUMNS else name for name in classes.tolist()]
    return dict.fromkeys(names, 0.5 if has_several_outputs(model) else 1 / len(classes))


def _predict_rows(
    model: Any, X: np.ndarray, params: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels ``(rows,)`` as objects, and the probabilities ``(rows, columns)``."""
    *_, last_step = flatten_steps(model)
    classes = model.classes_
    if isinstance(last_step, WindowClassifier) and not has_several_outputs(model):
        proba = model.predict_proba(X, **params)  # `predict` would run the model again
        return _to_objects(classes[proba.argmax(axis=1)]), proba
    labels = model.predict(X, **params)
    if hasattr(model, "predict_proba"):
        proba = model.predict_proba(X, **params)
    elif isinstance(classes, list):
        proba = [
            column[:, None] == values for column, values in zip(labels.T, classes, strict=True)
        ]
    else:
        proba = labels if labels.ndim == 2 else labels[:, None] == classes
    return _to_objects(labels), np.hstack(proba) if isinstance(proba, list) else proba


def _to_objects(y: np.ndarray) -> np.ndarray:
    """Return ``(rows,)`` Python labels, which are tuples if ``y`` is ``(rows, outputs)``."""
    return np.fromiter(map(tuple, y.tolist()) if y.ndim == 2 else y.tolist(), object, len(y))
