"""Fitness functions, which score how well images tell classes apart. Higher is better."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import clone

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.sampling import select_indices_per_class
from sdpkit._validation.arrays import Batch, check_labels, check_rows, check_windows
from sdpkit._validation.metadata import check_row_weights
from sdpkit._validation.parameters import check_choice, check_count
from sdpkit.signal import Arms, dot_pattern
from sdpkit.signal._statistics import safe_reciprocal

DISTANCE_EPSILON = 1e-4  # keeps the log ratio of two correlation distances finite
CACHED_ARMS = 4  # settings of the parameters other than lag and gain
SIZE_HINT = "Score fewer windows (n_windows), or shorter ones."


def compute_neg_similarity(images: Any, y: Any) -> float:
    """Return the negated mean correlation between the classes' mean images. Higher is better.

    This is the fitness of the fusion SDP paper, equations 10 to 13. It ignores the scatter within
    a class.

    Parameters
    ----------
    images : array-like or list
        Any imager's output: ``(rows, planes, height, width)``, with or without a window axis after
        the rows, or flattened.
    y : array-like of shape (rows,)
        Labels of two classes or more.

    Returns
    -------
    fitness : float
        From -1, if all classes have the same mean image, up to 1.

    Examples
    --------
    >>> round(compute_neg_similarity([[0, 1, 0], [0, 2, 0]], ["healthy", "outer"]), 3)
    -1.0
    """
    return neg_similarity(*_check_labeled_images(images, y))


def compute_separation(images: Any, y: Any) -> float:
    """Return the mean log ratio of each image's distance to the nearest other class and to its own.

    The distance to a class is one minus the correlation, averaged over the class's other images.
    Time and memory grow with the square of the number of images.

    Parameters
    ----------
    images, y
        As for :func:`compute_neg_similarity`. Each class should have several images.

    Returns
    -------
    fitness : float
        Higher is better. Above 0, images are closer to their own class than to any other.

    Examples
    --------
    >>> images = [[0, 1, 0], [0, 2, 1], [1, 0, 0], [2, 0, 1]]
    >>> compute_separation(images, [0, 0, 1, 1]) > 0 > compute_separation(images, [0, 1, 0, 1])
    True
    """
    pixels, labels = _check_labeled_images(images, y)
    check_memory_available((len(labels), 3 * len(labels)), float, "images' distances", SIZE_HINT)
    return mean_log_separation(pixels, labels)


class DotPatternFitness:
    """The fitness of a dot-pattern imager as a function of its parameters, for any optimiser.

    This is the objective of :class:`BatSDPSearchCV`. Call it with parameters as keywords, as for
    ``imager.set_params``; it returns a float, and higher is better. The arms are reused while only
    ``lag`` and ``gain`` change. Calls are thread-safe.

    Parameters
    ----------
    imager : DotPatternImager
        It is not modified. Its parameters are the defaults of each call.
    X : array-like or list
        Training signals or windows, as for the imager.
    y : array-like of shape (rows,)
        Labels.
    scoring : {"similarity", "separation"} or callable, default="separation"
        :func:`compute_neg_similarity`, :func:`compute_separation`, or a function of
        ``(n, pixels)`` images and ``(n,)`` class indices.
    n_windows : int, default=8
        The number of evenly spaced windows per class that are rendered.
    sample_weight : array-like of shape (rows,), default=None
        A class's windows are taken from its rows in proportion to their weights, each at most once.
        Rows of weight 0 are left out.

    Attributes
    ----------
    windows : ndarray of shape (n, channels, times)
        The selected windows.
    y : ndarray of shape (n,)
        Their labels.

    Examples
    --------
    >>> import sdpkit as sk
    >>> from scipy.optimize import minimize_scalar
    >>> signals = sk.make_bearing_signals(n_per_class=3, duration=0.2, random_state=0)
    >>> fitness = DotPatternFitness(sk.SDPImager(image_size=16), signals.data, signals.target)
    >>> result = minimize_scalar(lambda gain: -fitness(lag=2, gain=gain), bounds=(10, 60))
    >>> fitness(lag=2, gain=result.x) > fitness(lag=2, gain=60)
    True
    """

    def __init__(
        self,
        imager: Any,
        X: Any,
        y: Any,
        *,
        scoring: str | Callable = "separation",
        n_windows: int = 8,
        sample_weight: Any = None,
    ) -> None:
        if not is_dot_pattern_imager(imager):
            raise TypeError(
                f"imager must be a DotPatternImager, not a {type(imager).__name__}. For another "
                "imager, pass its images to compute_separation."
            )
        if not callable(scoring):
            check_choice("scoring, for images,", scoring, FITNESS_FUNCTIONS)
        self._score_images = scoring if callable(scoring) else FITNESS_FUNCTIONS[scoring]
        self._imager, batch = clone(imager), check_windows(X)
        classes, labels = check_labels(y, len(batch.counts))
        indices = _select_windows(
            batch, classes, labels, check_count("n_windows", n_windows), sample_weight
        )
        self._labels = labels[batch.row_of_item[indices]]
        self.windows, self.y = batch.take_items(indices), classes[self._labels]
        self._get_arms = lru_cache(CACHED_ARMS)(self._compute_arms)

    def __call__(self, **params: Any) -> float:
        """Return the fitness with these parameters of the imager, whose values are hashable."""
        lag, gain = params.pop("lag", self._imager.lag), params.pop("gain", self._imager.gain)
        arms, style = self._get_arms(**params)
        images = dot_pattern(arms, lag, gain, **style)
        return float(self._score_images(images.reshape(len(images), -1), self._labels))

    def get_max_lag(self, **params: Any) -> int:
        """Return the largest valid ``lag`` with these other parameters of the imager."""
        starts, stops, _ = np.transpose(self._get_arms(**params)[0].spans)
        return int((stops - starts).min()) - 1

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_get_arms": None}  # the cache cannot be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _get_arms=lru_cache(CACHED_ARMS)(self._compute_arms))

    def _compute_arms(self, **params: Any) -> tuple[Arms, dict[str, Any]]:
        """Return the windows' arms, and the style arguments of ``dot_pattern``."""
        imager = clone(self._imager).set_params(**clone(params, safe=False), lag=0)
        imager.fit(self.windows, self.y)
        shape = *self.windows.shape[:2], imager.arm_spans_[:, 1].max()
        check_memory_available(shape, np.float32, "windows' arms", SIZE_HINT)
        style = {"smooth": imager.smooth, "sharp": imager.sharp}
        return imager.arms(self.windows), style | {"image_size": imager.image_shape_[1:]}


def is_dot_pattern_imager(estimator: Any) -> bool:
    """Return whether ``estimator`` has the method that defines a :class:`DotPatternImager`."""
    return callable(getattr(estimator, "arms", None))


def neg_similarity(images: np.ndarray, labels: np.ndarray) -> float:
    """Compute :func:`compute_neg_similarity` of float ``(n, pixels)`` and class indices."""
    class_masks = np.eye(labels.max() + 1, dtype=images.dtype)[:, labels]
    correlations = _compute_correlations(class_masks @ images)  # the same for sums as for means
    n_pairs = len(correlations) * (len(correlations) - 1)
    return -float(correlations.sum() - correlations.trace()) / n_pairs


def mean_log_separation(images: np.ndarray, labels: np.ndarray) -> float:
    """Compute :func:`compute_separation` of float ``(n, pixels)`` and class indices."""
    counts = np.bincount(labels)
    class_weights = (np.eye(len(counts)) / counts)[labels]
    distances = np.maximum(1 - _compute_correlations(images), 0) @ class_weights  # (n, classes)
    same_class = np.arange(len(labels)), labels
    within = distances[same_class] * (counts / np.maximum(counts - 1, 1))[labels]
    distances[same_class] = np.inf
    between = distances.min(axis=1)
    return float(np.mean(np.log((between + DISTANCE_EPSILON) / (within + DISTANCE_EPSILON))))


FITNESS_FUNCTIONS = {"similarity": neg_similarity, "separation": mean_log_separation}


def _compute_correlations(images: np.ndarray) -> np.ndarray:
    """Return the Pearson correlations ``(n, n)``, which are 0 for a constant image."""
    centered = images - images.sum(axis=1, keepdims=True) / images.shape[1]
    products = (centered @ centered.T).astype(float)
    inverse_norms = safe_reciprocal(np.sqrt(products.diagonal()))
    return products * inverse_norms * inverse_norms[:, None]


def _check_labeled_images(images: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return float ``(n, pixels)`` and ``(n,)`` class indices, with an entry per window."""
    rows = check_rows(images)
    labels = check_labels(y, len(rows))[1]
    has_window_axis = rows[0].ndim in (2, 4)  # of flattened images, or of whole ones
    pixels = [row.reshape(len(row) if has_window_axis else 1, -1) for row in rows]
    if len(sizes := {row.shape[1] for row in pixels}) > 1:
        raise ValueError(f"All images must have one size, but have {sorted(sizes)} pixels.")
    dtype = np.result_type(rows[0].dtype, np.float32)
    return np.concatenate(pixels, dtype=dtype), labels.repeat([len(row) for row in pixels])


def _select_windows(
    batch: Batch, classes: np.ndarray, labels: np.ndarray, max_count: int, sample_weight: Any
) -> np.ndarray:
    """Return the indices of at most ``max_count`` windows per class, given each row's class."""
    window_labels = labels[batch.row_of_item]
    if sample_weight is None:
        return select_indices_per_class(window_labels, max_count)
    weights = check_row_weights(sample_weight, classes, labels)
    weights, selected = weights[batch.row_of_item], []
    for label in range(labels.max() + 1):
        indices = np.flatnonzero((window_labels == label) & (weights > 0))
        # Each window occupies an interval as wide as its weight, and the samples are evenly spaced.
        widths = weights[indices] / weights[indices].max()
        centers = widths.cumsum() - widths / 2
        centers -= centers[0]
        samples = np.linspace(0, centers[-1], min(max_count, len(indices)))
        positions = np.interp(samples, centers, np.arange(len(indices)))
        selected.append(indices[np.unique(positions.round().astype(np.intp))])
    return np.concatenate(selected)
