"""A network as a transformer of windows, so that any classifier can be its head."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import flatten_steps
from sdpkit._utils.registry import saved_as
from sdpkit._validation import arrays
from sdpkit._validation.annotations import mark_blank_windows
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.metadata import (
    encode_combinations,
    find_source_rows,
    take_metadata,
    take_targets,
)
from sdpkit._validation.output import RowTransformerMixin
from sdpkit.classification._base import WindowClassifier, find_blank_windows
from sdpkit.signal._intensity import attach_intensity_scales, get_intensity_scales

CHUNK_SIZE = 2**22  # values per call of the network's `transform`, which subdivides them


@saved_as("NetworkEmbedder")
@dataclass(eq=False, repr=False)
class NetworkEmbedder(AutoRequestMixin, RowTransformerMixin, RowEstimator):
    """Train a network, and transform each window into its embedding.

    A network's own ``transform`` averages over each row's windows. This step keeps them, so that a
    :class:`WindowVotingClassifier` after it trains on windows.

    Parameters
    ----------
    estimator : TorchClassifier, DCNNClassifier or DualStreamCNNSVC
        The network. To use one that is trained already, wrap it in scikit-learn's
        ``FrozenEstimator``; its classes then need not be those of ``y``.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> import sdpkit as sk
    >>> images = np.random.default_rng(0).normal(size=(6, 4, 1, 16, 16))  # four windows per row
    >>> embedder = NetworkEmbedder(sk.DCNNClassifier(max_steps=5))
    >>> model = make_pipeline(embedder, sk.WindowVotingClassifier(SVC()))
    >>> model.fit(images, list("aabbcc")).predict_proba(images).shape
    (6, 3)
    >>> embedder.transform(images).shape
    (6, 4, 64)
    """

    estimator: Any

    __metadata_request__fit: ClassVar[dict] = {"groups": True, "sample_domain": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
    ) -> Self:
        """Train a clone of the network.

        Parameters
        ----------
        X : array-like or list
            Signals or images, as for the network.
        y : array-like of shape (rows,) or (rows, labels)
            Labels. With several columns, the network learns each combination as a class.
        sample_weight, groups : array-like of shape (rows,), default=None
            Passed to the network.
        sample_domain : array-like of shape (rows,), default=None
            As in skada. The network sees neither the data nor the labels of the target rows, whose
            domain is negative.
        """
        self.__dict__.pop("n_features_in_", None)  # an interrupted fit leaves the model unfitted
        if not _is_network(self.estimator):
            raise ValueError(
                "estimator must be one of sdpkit's networks, such as DCNNClassifier or "
                f"TorchClassifier, not {self.estimator!r}. Put other steps before NetworkEmbedder."
            )
        n_rows = len(arrays.check_rows(X, finite=False))
        rows = find_source_rows(sample_domain, n_rows)
        params = {"sample_weight": sample_weight, "groups": groups}
        params = {name: value for name, value in params.items() if value is not None}
        if y is not None:
            y = encode_combinations(take_targets(y, n_rows, rows))
        if len(rows) < n_rows:
            X, params = _safe_indexing(X, rows), take_metadata(params, n_rows, rows)
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        self.n_features_in_ = self._get_network().n_features_in_
        return self

    def transform(self, X: Any) -> arrays.Rows:
        """Return ``(rows, windows, features)``, or a list if the window counts differ.

        Input without a window axis gives ``(rows, features)``. A window without a signal gives
        zeros. The marks of a :class:`NoiseAugmenter`'s copies are kept.
        """
        check_is_fitted(self)
        network, scales = self._get_network(), get_intensity_scales(X)
        batch = (
            arrays.check_images(X) if len(network.input_shape_) == 3 else arrays.check_windows(X)
        )
        embeddings, masks = [], []
        for chunk in batch.list_chunks(CHUNK_SIZE // math.prod(batch.item_shape)):
            windows = batch.take_items(chunk)
            masks.append(find_blank_windows(windows))
            if scales:  # the network may compare them with those of its training data
                windows = attach_intensity_scales(windows, scales)
            embeddings.append(network.transform(windows))
        features, is_blank = np.concatenate(embeddings), np.concatenate(masks)
        features[is_blank] = 0
        rows = batch.restore_rows(features)
        if batch.windowed:
            return mark_blank_windows(rows, is_blank)
        return self._convert_output(rows, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the network's names for the embedding's values. ``input_features`` is ignored."""
        check_is_fitted(self)
        return self._get_network().get_feature_names_out()

    def _get_network(self) -> Any:
        return next(flatten_steps(self.estimator_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _is_network(estimator: Any) -> bool:
    """Return whether ``estimator`` is a network, or a search or frozen estimator around one."""
    if isinstance(estimator, WindowClassifier):
        return hasattr(estimator, "transform")
    return hasattr(estimator, "estimator") and _is_network(estimator.estimator)
