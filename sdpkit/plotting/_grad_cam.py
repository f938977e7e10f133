"""Class activation maps, drawn over the images or signals that a network classifies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdpkit._validation.arrays import check_images, check_matches_fit, check_rows, check_windows
from sdpkit._validation.parameters import check_choice
from sdpkit.plotting._axes import add_colorbar, import_pyplot, make_gallery_axes
from sdpkit.plotting._images import (
    Imager,
    ImageSource,
    find_image_sources,
    join_names,
    select_examples,
)
from sdpkit.plotting._input_axes import InputAxes, SignalAxes, make_image_axes
from sdpkit.plotting._steps import find_sample_rate, split_at_network
from sdpkit.preprocessing import OverlapSegmenter

MAX_OPACITY = 0.75  # of a map's peak, so that the input remains visible under it


@dataclass(eq=False, repr=False)
class ActivationMap:
    """The relevance of each position of ``inputs``. Both are ``(examples, *size)``, on ``axes``."""

    name: str
    inputs: np.ndarray
    relevance: np.ndarray
    axes: InputAxes


@dataclass(eq=False, repr=False)
class GradCAMDisplay:
    """Plot which regions of an image, or of a signal, raise a network's score for a class.

    Each map lies on its imager's axes, or on the labelled arms of a dot pattern. A convolution
    mixes its input planes, so they share one map, which is drawn over their mean. Each
    convolutional branch of :class:`DualStreamCNNSVC` has its own map. The maps explain the network
    alone: neither the SVC nor the modulation branch has one.

    Parameters
    ----------
    maps : sequence of ActivationMap
        One per panel of an example, with its ``name``, and the arrays ``inputs`` and ``relevance``
        of the shape ``(examples, height, width)`` or ``(examples, times)``. They are in the
        imager's orientation. The largest relevance of an example is 1, unless all are 0.
    labels : sequence
        Each example's name.

    Attributes
    ----------
    ax_ : ndarray of Axes, of shape (examples, maps)
    figure_ : Figure

    References
    ----------
    Selvaraju et al., Grad-CAM, arXiv:1610.02391. Draelos and Carin, HiResCAM, arXiv:2011.08891.
    """

    maps: Sequence[ActivationMap]
    labels: Sequence[Any]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        layer: str | None = None,
        method: str = "hirescam",
        ax: Any = None,
    ) -> Self:
        """Plot the maps of the first window of each class.

        Parameters
        ----------
        estimator : classifier or pipeline
            A fitted :class:`TorchClassifier` with convolutions or either paper's classifier, or a
            pipeline or search with one. Without its imager, the axes are in pixels.
        X : array-like or list
            The input of ``estimator``: recordings for a pipeline, and images for a classifier.
        y : array-like of shape (rows,), default=None
            The classes to explain. None plots each row, for the network's most probable class.
        layer : str, default=None
            The name of a layer in the module, or in each branch of a :class:`StreamCNN`, such as
            ``"norm_2"``. An earlier layer gives a finer map. None is the last layer whose output
            has the shape of the last convolution's.
        method : {"hirescam", "gradcam"}, default="hirescam"
            ``"hirescam"`` multiplies each activation by its own gradient. ``"gradcam"``, the
            original, first averages each filter's gradients over all positions. The two agree
            where global average pooling follows the layer, as in a ResNet. Before a dense layer, as
            in the papers' networks, ``"gradcam"`` can mark regions that the network does not use.
        ax : Axes or array of Axes, default=None
            As in :meth:`plot`.
        """
        check_choice("method", method, ("hirescam", "gradcam"))
        steps, classifier = split_at_network(estimator)
        all_rows = check_rows(X)
        row_indices, labels = select_examples(np.arange(len(all_rows))[:, None], y)
        rows = [all_rows[index] for (index,) in row_indices]
        inputs = _compute_first_inputs(steps, rows, is_images=len(classifier.input_shape_) == 3)
        check_matches_fit(classifier, "input shape", inputs.shape[1:], classifier.input_shape_)

        classes, network = classifier.classes_.tolist(), classifier.network_
        if y is not None and (unknown := [label for label in labels if label not in classes]):
            raise ValueError(f"y must hold classes of the model, {classes}, not {unknown}.")
        targets = None if y is None else [classes.index(label) for label in labels]
        relevance, targets = network.compute_grad_cam(inputs, targets, layer, method == "gradcam")
        if y is None:
            labels = [f"{row}: {classes[k]}" for row, k in zip(labels, targets, strict=True)]
        peaks = relevance.max(axis=tuple(range(1, relevance.ndim)), keepdims=True)
        relevance /= np.where(peaks > 0, peaks, 1)

        branch_planes = network.list_branch_planes() or [range(inputs.shape[1])]
        groups = _list_plane_groups(estimator, steps, rows, inputs)
        return cls(list(_iterate_maps(groups, branch_planes, relevance)), labels).plot(ax)

    def plot(self, ax: Any = None, *, cmap: Any = "autumn_r") -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes or array of Axes, default=None
            One Axes to divide, or one per panel in row-major order. None creates a figure.
        cmap : str or Colormap, default="autumn_r"
            The colour map of the relevance. It is made transparent towards 0.
        """
        plt = import_pyplot()
        colors = plt.get_cmap(cmap)(np.linspace(0, 1, 256))
        colors[:, 3] = np.linspace(0, MAX_OPACITY, len(colors))
        overlay = plt.matplotlib.colors.ListedColormap(colors)
        names = [entry.name for entry in self.maps]
        panel_size = np.max([entry.axes.get_panel_size() for entry in self.maps], axis=0)
        self.figure_, self.ax_ = make_gallery_axes(ax, self.labels, names, tuple(panel_size))
        for (example, index), panel in np.ndenumerate(self.ax_):
            entry = self.maps[index]
            entry.axes.draw_input(panel, entry.inputs[example])
            artist = entry.axes.draw_array(
                panel, entry.relevance[example], cmap=overlay, vmin=0, vmax=1
            )
        add_colorbar(artist, self.ax_, "Relevance to the class")
        return self


@dataclass(eq=False, repr=False)
class _PlaneGroup:
    """Consecutive input planes ``(examples, planes, *size)`` that share their axes."""

    name: str
    planes: np.ndarray
    axes: InputAxes
    planes_per_image: int = 1  # 3 for colour images, whose intensity stands in each of the planes


def _compute_first_inputs(steps: list[Any], X: Any, is_images: bool) -> np.ndarray:
    """Return the network's input for the first window of each row."""
    for step in steps:
        X = step.transform(X)
        if isinstance(step, OverlapSegmenter):  # compute only the images that are plotted
            X = np.array([row[:1] for row in X])
    batch = check_images(X) if is_images else check_windows(X)
    return np.array([row[0] for row in batch.rows], np.float32)


def _list_plane_groups(
    estimator: Any, steps: list[Any], rows: Any, inputs: np.ndarray
) -> list[_PlaneGroup]:
    """Return each imager's planes, or all on plain axes if the imagers do not account for them."""
    if inputs.ndim == 3:
        return [_PlaneGroup("", inputs, SignalAxes(find_sample_rate(steps)))]
    groups = []
    if any(isinstance(step, Imager) for step in steps):
        groups = list(map(_make_plane_group, find_image_sources(estimator, rows, Imager, "")))
    sizes = {tuple(sorted(group.planes.shape[2:])) for group in groups}
    n_planes = sum(group.planes.shape[1] for group in groups)
    if n_planes == inputs.shape[1] and sizes == {tuple(sorted(inputs.shape[2:]))}:
        return groups
    return [_PlaneGroup("", inputs, InputAxes())]


def _make_plane_group(source: ImageSource) -> _PlaneGroup:
    is_color = getattr(source.imager, "color", False)
    if is_color:
        planes = source.compute_images(color=False)[:, :, 0].repeat(3, axis=1)
    else:
        planes = np.asarray(source.imager.transform(source.windows))
    return _PlaneGroup(source.name, planes, make_image_axes(source), 3 if is_color else 1)


def _iterate_maps(
    groups: list[_PlaneGroup], branch_planes: list[range], relevance: np.ndarray
) -> Iterator[ActivationMap]:
    """Yield a map for each pair of a branch and a group that have planes in common."""
    offset = 0
    for group in groups:
        for index, branch in enumerate(branch_planes):
            planes = group.planes[:, max(branch.start - offset, 0) : max(branch.stop - offset, 0)]
            if not planes.size:
                continue
            values = relevance[:, index]
            if values.shape[1:] != planes.shape[2:]:  # ImageUnion transposed these planes
                values = values.mT
            n_images = planes.shape[1] // group.planes_per_image
            name = join_names(
                group.name,
                f"stream {index + 1}" if planes.shape != group.planes.shape else "",
                f"mean of {n_images} planes" if n_images > 1 else "",
            )
            yield ActivationMap(name, planes.mean(axis=1), values, group.axes)
        offset += group.planes.shape[1]
