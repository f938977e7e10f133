"""A network's training curves, and t-SNE maps of its input and its embedding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from sdpkit._utils.sampling import select_indices_per_class
from sdpkit._validation.arrays import Batch, check_images, check_target, check_windows
from sdpkit._validation.parameters import check_count, check_positive, make_generator
from sdpkit.plotting._axes import LEGEND_AT_RIGHT, add_legend, add_title, make_axes
from sdpkit.plotting._steps import split_at_network
from sdpkit.plotting._style import COLORS, get_series_style
from sdpkit.preprocessing import OverlapSegmenter

MAX_PCA_COMPONENTS = 50  # the input dimension of t-SNE
MIN_TSNE_POINTS = 4  # with fewer, the perplexity would be under 1
TSNE_ITERATIONS = 500
MAX_LEGEND_ROWS = 16
CURVE_STYLES = {
    "train": {"label": "training", "color": COLORS[0], "marker": "o", "linestyle": "-"},
    "valid": {"label": "validation", "color": COLORS[1], "marker": "s", "linestyle": "--"},
}


@dataclass(eq=False, repr=False)
class TrainingDisplay:
    """Plot a network's loss and accuracy by epoch.

    There are validation curves if the classifier had ``validation_fraction`` or
    ``early_stopping``.

    Parameters
    ----------
    history : dict of str to ndarray
        A classifier's ``history_``.

    Attributes
    ----------
    ax_ : ndarray of two Axes
        The loss, and the accuracy.
    figure_ : Figure
    """

    history: Mapping[str, np.ndarray]

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted :class:`TorchClassifier`, either paper's classifier, or its pipeline."""
        _, network = split_at_network(estimator)
        return cls(network.history_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot on two Axes, in one that is divided, or in a new figure. Return the display."""
        self.figure_, self.ax_ = make_axes(ax, (1, 2), (9, 3.5))
        self._plot_metric(self.ax_[0], "loss", "Cross-entropy loss", scale=1)
        self._plot_metric(self.ax_[1], "accuracy", "Accuracy by window (%)", scale=100)
        return self

    def _plot_metric(self, ax: Any, metric: str, ylabel: str, scale: float) -> None:
        epochs = self.history["epoch"]
        for split, style in CURVE_STYLES.items():
            if (key := f"{split}_{metric}") in self.history:
                ax.plot(epochs, scale * np.asarray(self.history[key]), markersize=3, **style)
        ax.set(xlabel="Epoch", ylabel=ylabel)
        ax.locator_params(axis="x", integer=not np.mod(epochs, 1).any(), min_n_ticks=1)
        ax.legend()


@dataclass(eq=False, repr=False)
class EmbeddingDisplay:
    """Plot windows by class in two dimensions, before and after the network.

    t-SNE preserves neighbourhoods, and its distances have no unit. Training recordings always look
    well separated: pass held-out ones.

    Parameters
    ----------
    embeddings : dict of str to ndarray of shape (points, 2)
        Each panel's title and points.
    labels : ndarray of shape (points,)
        Each point's class.

    Attributes
    ----------
    ax_ : ndarray of Axes
        One per panel.
    figure_ : Figure
    """

    embeddings: Mapping[str, np.ndarray]
    labels: np.ndarray

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        n_windows: int = 40,
        perplexity: float = 30.0,
        random_state: Any = None,
        ax: Any = None,
    ) -> Self:
        """Plot t-SNE maps of the network's inputs and of its embedding of them.

        Parameters
        ----------
        estimator : classifier or pipeline
            A fitted :class:`TorchClassifier` or either paper's classifier, or a pipeline or search
            that ends in one.
        X : array-like or list
            The input of ``estimator``: recordings for a pipeline, and images for a classifier.
        y : array-like of shape (rows,)
            Labels.
        n_windows : int, default=40
            At most this many evenly spaced windows of each class are plotted.
        perplexity : float, default=30
            t-SNE's effective number of neighbours. It is capped at a third of the points.
        random_state : int, RandomState, Generator or None, default=None
            Seed.
        ax : Axes or two Axes, default=None
            As in :meth:`plot`.
        """
        check_count("n_windows", n_windows)
        check_positive("perplexity", perplexity)
        preceding_steps, network = split_at_network(estimator)
        for step in preceding_steps:
            X = step.transform(X)
            if isinstance(step, OverlapSegmenter):  # compute only the images that are plotted
                X, y = _subsample_windows(check_windows(X), y, n_windows)
        batch = check_images(X) if len(network.input_shape_) == 3 else check_windows(X)
        inputs, labels = _subsample_windows(batch, y, n_windows)
        if len(labels) < MIN_TSNE_POINTS:
            raise ValueError(
                f"X must give {MIN_TSNE_POINTS} windows or more for t-SNE, not {len(labels)}. "
                "Pass more rows."
            )
        seed = int(make_generator(random_state).integers(2**31))
        embeddings = {
            "Before the network": _compute_tsne(inputs.reshape(len(inputs), -1), perplexity, seed),
            "After the network": _compute_tsne(network.transform(inputs), perplexity, seed),
        }
        return cls(embeddings, labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot on an Axes per panel, in one that is divided, or in a new figure. Return self."""
        n_panels, labels = len(self.embeddings), np.asarray(self.labels)
        self.figure_, self.ax_ = make_axes(ax, (1, n_panels), (4 * n_panels + 1.3, 4.2))
        handles = {}
        for panel, (title, points) in zip(self.ax_, self.embeddings.items(), strict=True):
            for index, label in enumerate(np.unique(labels).tolist()):
                style = get_series_style(index) | {"s": 45, "edgecolors": "white", "lw": 0.3}
                handles[label] = panel.scatter(*points[labels == label].T, **style)
            add_title(panel, title)
            panel.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
        n_columns = math.ceil(len(handles) / MAX_LEGEND_ROWS)
        add_legend(self.ax_[-1], handles, markerscale=1.2, ncols=n_columns, **LEGEND_AT_RIGHT)
        return self


def _subsample_windows(batch: Batch, y: Any, n_windows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most ``n_windows`` per class, as rows ``(n, 1, ...)``, and their labels."""
    labels = check_target(y, len(batch.counts))[batch.row_of_item]
    indices = select_indices_per_class(labels, n_windows)
    return batch.take_items(indices)[:, None], labels[indices]


def _compute_tsne(features: np.ndarray, perplexity: float, seed: int) -> np.ndarray:
    """Reduce ``(points, features)`` to ``(points, 2)`` by PCA and then t-SNE."""
    if not np.ptp(features, axis=0).any():  # t-SNE fails on points that all coincide
        return np.zeros((len(features), 2))
    pca = PCA(min(MAX_PCA_COMPONENTS, *features.shape), random_state=seed)
    perplexity = min(perplexity, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=TSNE_ITERATIONS, random_state=seed)
    return tsne.fit_transform(pca.fit_transform(features))
