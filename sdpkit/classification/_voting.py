"""A wrapper that trains any classifier on windows, without leakage in its cross-validation."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
)

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import saved_as
from sdpkit._validation import arrays
from sdpkit._validation.arrays import Batch
from sdpkit._validation.metadata import (
    check_row_weights,
    find_source_rows,
    split_validation_params,
    take_metadata,
    take_targets,
)
from sdpkit.classification import _routing
from sdpkit.classification._base import WindowClassifier
from sdpkit.classification._row_splitter import install_row_splitters

UNLABELED = -1  # skada's label for the target domain


def _upgrade_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    if "estimator_" in state:
        state.update(multilabel_=False, estimator_classes_=state["classes_"])


@saved_as("WindowVotingClassifier", [_upgrade_version_1])
@dataclass(eq=False, repr=False)
class WindowVotingClassifier(WindowClassifier):
    """Train any classifier on single windows, and pool its predictions into one per row.

    The row and window axes are merged, and a single channel's axis is dropped, so the estimator
    receives ``(windows, times)``, ``(windows, features)`` or ``(windows, channels, times)``.
    Metadata with one entry per row is repeated for the row's windows.

    Parameters
    ----------
    estimator : classifier or pipeline
        The classifier of single windows. Its probabilities are averaged; if it has none, its votes
        are counted. Each ``cv`` in it is applied to the rows, so a row's windows stay together. A
        number of folds is limited to the rows of the rarest class. A search scores only the
        original windows, not the copies of a :class:`NoiseAugmenter`.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray of shape (classes,)
        The labels, or the column indices of a multilabel ``y``.
    estimator_classes_ : ndarray of shape (classes,)
        The labels by which ``estimator_`` knows them. In domain adaptation they count from 0.
    multilabel_ : bool
        Whether ``y`` had a column of 0 and 1 for each label. Predictions then have the same form.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> from sdpkit import OverlapSegmenter, STFTImager, make_bearing_signals
    >>> signals = make_bearing_signals(n_per_class=1, random_state=0)
    >>> voter = WindowVotingClassifier(RidgeClassifier())
    >>> model = make_pipeline(OverlapSegmenter(1024), STFTImager(flatten=True), voter)
    >>> model.fit(signals.data, signals.target).predict(signals.data).tolist()
    ['healthy', 'inner', 'outer', 'ball']
    """

    estimator: Any

    __metadata_request__fit: ClassVar[dict] = {"groups": True, "sample_domain": True}
    _chunks_per_prediction = 16

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
        **params: Any,
    ) -> Self:
        """Fit a clone of the estimator to the windows.

        Parameters
        ----------
        X : array-like or list of shape (rows, windows, ...)
            Windows, or their images or features.
        y : array-like of shape (rows,) or (rows, labels)
            Labels. Several columns need a multilabel estimator, such as ``OneVsRestClassifier``.
        sample_weight : array-like of shape (rows,), default=None
            The weight of each of a row's windows.
        groups : array-like of shape (rows,), default=None
            An inner ``cv`` keeps whole groups together.
        sample_domain : array-like of shape (rows,), default=None
            As in skada: 0 or more for a source row, and negative for a target row, whose entry in
            ``y`` is never read. An estimator that requests it gets the target windows with the
            label -1. Any other is trained on the source windows alone.
        **params : dict
            Further metadata for the estimator. ``X_val`` has windows like ``X``, and the other
            names that end in ``_val`` belong to its rows.
        """
        self.__dict__.pop("n_features_in_", None)  # an interrupted fit leaves the model unfitted
        batch, estimator = arrays.check_windowed(X), clone(self.estimator)
        n_rows = len(batch.counts)
        source_rows = find_source_rows(sample_domain, n_rows)
        is_adaptive = sample_domain is not None and (
            _routing.is_requested(estimator, "sample_domain")
            or _routing.has_final_fit_parameter(estimator, "sample_domain")
        )
        labels, targets = self._fit_classes(y, n_rows, source_rows, is_adaptive)
        params, validation = split_validation_params(params)
        if is_adaptive:
            params["sample_domain"] = np.asarray(sample_domain)
        if sample_weight is not None and not self._declines_sample_weight():
            classes = self.classes_[: labels.max() + 1]
            params["sample_weight"] = check_row_weights(sample_weight, classes, labels)
        if groups is not None:
            if np.shape(groups) != (n_rows,):
                raise ValueError(f"groups must have the shape {(n_rows,)}, not {np.shape(groups)}.")
            params["groups"] = np.asarray(groups)

        indices = np.flatnonzero(np.isin(batch.row_of_item, source_rows) | is_adaptive)
        params = take_metadata(params, n_rows, batch.row_of_item[indices])
        validation = self._flatten_validation_rows(validation, is_adaptive)
        _fit_windows(estimator, batch, indices, targets, params, validation)
        self.estimator_ = estimator
        if not self.multilabel_:
            self._match_estimator_classes()
        self.window_shape_, self.n_features_in_ = batch.item_shape, batch.item_shape[0]
        return self

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return ``(rows, classes)``: the windows' mean probability, or their fraction of votes."""
        batch = arrays.check_windowed(X)
        self._check_channels(batch.item_shape[0])
        arrays.check_matches_fit(self, "window shape", batch.item_shape, self.window_shape_)
        params = _routing.route_params(
            self.estimator_, _get_response_method(self.estimator_), params
        )
        return self._predict_row_proba(
            batch, lambda chunk: take_metadata(params, len(batch.counts), batch.row_of_item[chunk])
        )

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return each row's most probable class, or 1 for each label of a probability over 0.5."""
        proba = self.predict_proba(X, **params)
        return (proba > 0.5).astype(int) if self.multilabel_ else self.classes_[proba.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Return the accuracy over the rows."""
        y = arrays.convert_string_dtype(y)
        return accuracy_score(y, self.predict(X, **params), sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing: ``groups``, ``sample_domain``, and what the estimator requests."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("sample_weight") is None:  # the estimator's request decides
            request.fit.add_request(param="sample_weight", alias=False)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        for caller in ("predict", "predict_proba", "score"):
            mapping.add(caller=caller, callee=_get_response_method(self.estimator))
        router = MetadataRouter(owner=self).add_self_request(request)
        return router.add(estimator=_routing.get_routing(self.estimator), method_mapping=mapping)

    def _declines_sample_weight(self) -> bool:
        """Return whether ``set_fit_request(sample_weight=False)`` overrides the estimator's."""
        requests = super().get_metadata_routing().fit.requests
        return _routing.is_routing_enabled() and requests.get("sample_weight") is False

    def _fit_classes(
        self, y: Any, n_rows: int, source_rows: np.ndarray, is_adaptive: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Store the classes. Return each row's class index, and its target for the estimator.

        The class index is 0 for a target row, and for all rows of a multilabel ``y``.
        """
        y, labels = take_targets(y, n_rows, source_rows), np.zeros(n_rows, int)
        self.multilabel_ = y.ndim == 2
        if self.multilabel_:
            _check_indicator_columns(y)
            self.classes_ = np.arange(y.shape[1])
        else:
            self.classes_, labels[source_rows] = arrays.check_labels(y, len(y))
        # skada takes only integer labels.
        self.estimator_classes_ = np.arange(len(self.classes_)) if is_adaptive else self.classes_
        if not (is_adaptive or self.multilabel_):
            return labels, self.classes_[labels]
        targets = np.full((n_rows, *y.shape[1:]), UNLABELED)
        targets[source_rows] = y if self.multilabel_ else labels[source_rows]
        return labels, targets

    def _match_estimator_classes(self) -> None:
        """Drop a class that the estimator did not learn, as a semi-supervised one drops -1."""
        learned = getattr(self.estimator_, "classes_", self.estimator_classes_)  # skada has none
        if unexpected := set(learned) - set(self.estimator_classes_):
            raise ValueError(
                f"estimator must predict the classes {self.estimator_classes_.tolist()}, but also "
                f"has {np.array(list(unexpected)).tolist()}. For domain adaptation, where -1 marks "
                "the target rows, build it with skada's make_da_pipeline."
            )
        is_learned = np.isin(self.estimator_classes_, learned)
        self.classes_ = self.classes_[is_learned]
        self.estimator_classes_ = self.estimator_classes_[is_learned]

    def _flatten_validation_rows(self, params: dict[str, Any], is_adaptive: bool) -> dict[str, Any]:
        """Return ``X_val`` as single original windows, with the metadata of their rows."""
        if params.get("X_val") is None:
            return params
        batch = arrays.check_windowed(params["X_val"])
        indices = np.flatnonzero(batch.is_original)
        row_params = {name: value for name, value in params.items() if name != "X_val"}
        params = take_metadata(row_params, len(batch.counts), batch.row_of_item[indices])
        if is_adaptive and "y_val" in params:
            matches = np.asarray(params["y_val"])[:, None] == self.classes_
            params["y_val"] = np.where(matches.any(axis=1), matches.argmax(axis=1), UNLABELED)
        return params | {"X_val": _take_windows(batch, indices)}

    def _get_chance_proba(self) -> float:
        return 0.5 if self.multilabel_ else super()._get_chance_proba()

    def _predict_window_proba(self, windows: np.ndarray, **params: Any) -> np.ndarray:
        windows = np.array(windows)  # a copy, since the estimator may modify its input
        method = _get_response_method(self.estimator_)
        output = getattr(self.estimator_, method)(arrays.drop_single_channel(windows), **params)
        if method == "predict":
            votes = output if self.multilabel_ else output[:, None] == self.estimator_classes_
            return votes.astype(float)
        # A multi-output estimator returns the probabilities of 0 and 1 for each label.
        return np.transpose([pair[:, 1] for pair in output]) if isinstance(output, list) else output


def _take_windows(batch: Batch, indices: np.ndarray) -> np.ndarray:
    """Return a copy of the windows at ``indices``, in the shape that the estimator takes."""
    shape, hint = (len(indices), *batch.item_shape), "Lower overlap, or set max_windows."
    check_memory_available(shape, batch.rows[0].dtype, "windows", hint)
    return arrays.drop_single_channel(batch.take_items(indices))


def _fit_windows(
    estimator: Any,
    batch: Batch,
    indices: np.ndarray,
    y: np.ndarray,
    params: dict[str, Any],
    validation: dict[str, Any],
) -> None:
    """Fit to the windows at ``indices``. ``y`` is per row, and ``params`` are per window."""
    rows = batch.row_of_item[indices]
    metadata = {k: v for k, v in params.items() if getattr(v, "shape", None) == rows.shape}
    is_nested = install_row_splitters(
        estimator, y[rows], rows, batch.is_original[indices], metadata
    )
    has_groups_parameter = _routing.has_final_fit_parameter(estimator, "groups")
    params = params | validation
    groups = params.pop("groups", rows if has_groups_parameter else None)
    if is_nested and _routing.is_requested(estimator, "window_index"):
        params["window_index"] = np.arange(len(rows))
    is_routed = _routing.is_routing_enabled() or "window_index" in params
    if groups is not None and (
        _routing.is_requested(estimator, "groups") if is_routed else has_groups_parameter
    ):
        params["groups"] = groups  # for its own validation split
    with config_context(enable_metadata_routing=is_routed):
        params = _routing.route_params(estimator, "fit", params)
        estimator.fit(_take_windows(batch, indices), y[rows], **params)


def _check_indicator_columns(y: np.ndarray) -> None:
    for index, column in enumerate(y.T):
        if (values := set(column.tolist())) != {0, 1}:
            raise ValueError(
                "Each column of a multilabel y must hold both 0 and 1, and nothing else, but "
                f"column {index} holds {sorted(values, key=str)[:10]}."
            )


def _get_response_method(estimator: Any) -> str:
    return "predict_proba" if hasattr(estimator, "predict_proba") else "predict"
