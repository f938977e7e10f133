"""Galleries of a model's images: any imager's planes, and spectral images on their axes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import flatten_steps
from sdpkit._validation.arrays import check_signals_or_windows, check_target, check_windows
from sdpkit.image import ImageUnion
from sdpkit.plotting._axes import MAX_STACKED_IMAGES, add_colorbar, make_gallery_axes
from sdpkit.plotting._steps import find_sample_rate, make_missing_step_error

MAX_EXAMPLES = 40  # per figure


@runtime_checkable
class Imager(Protocol):
    """Any imager, fitted or not, a user's included."""

    def __sklearn_is_fitted__(self) -> bool: ...

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None: ...


@runtime_checkable
class FrequencyImager(Imager, Protocol):
    """A fitted imager whose rows are frequencies. Its columns are ``times_`` or ``orders_``."""

    frequencies_: np.ndarray


@dataclass(eq=False, repr=False)
class ImageDisplay:
    """Plot each image plane of any imager, such as :class:`PytsImager`, by class.

    The planes have no axes and no common scale: row 0 is at the top, and a plane's colour range
    spans its values over all classes.

    Parameters
    ----------
    images : ndarray of shape (examples, planes, height, width)
        An imager's output.
    labels : sequence
        Each example's name.
    plane_names : sequence of str
        Each plane's name, which may be empty.

    Attributes
    ----------
    ax_ : ndarray of Axes, of shape (examples, planes)
    figure_ : Figure
    """

    images: np.ndarray
    labels: Sequence[Any]
    plane_names: Sequence[str]

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any = None, *, ax: Any = None) -> Self:
        """Plot the first window of each class.

        Parameters
        ----------
        estimator : imager or pipeline
            An imager, which need not be fitted, or a fitted pipeline or search with one.
        X : array-like or list
            The input of ``estimator``: recordings for a pipeline with a segmenter.
        y : array-like of shape (rows,), default=None
            Labels. None plots each row.
        ax : Axes or array of Axes, default=None
            As in :meth:`plot`.
        """
        rows, labels = select_examples(X, y)
        images, names = [], []
        for source in find_image_sources(estimator, rows, Imager, "an imager"):
            channel_images = source.compute_images()
            n_examples, _, n_planes, height, width = channel_images.shape
            images.append(channel_images.reshape(n_examples, -1, height, width))
            plane_names = _number_names("plane", n_planes)
            for channel_name in source.channel_names:
                names += [join_names(channel_name, plane_name) for plane_name in plane_names]
        if len(names) > MAX_STACKED_IMAGES:  # each name is then the title of a narrow column
            names = [name.replace(", ", "\n") for name in names]
        return cls(np.concatenate(images, axis=1), labels, names).plot(ax)

    def plot(self, ax: Any = None, *, cmap: Any = "viridis") -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes or array of Axes, default=None
            One Axes to divide, or one per panel in row-major order. None creates a figure.
        cmap : str or Colormap, default="viridis"
            The colour map.
        """
        panel_size = (1.1, 1.1) if len(self.plane_names) > MAX_STACKED_IMAGES else (1.9, 2.2)
        self.figure_, self.ax_ = make_gallery_axes(ax, self.labels, self.plane_names, panel_size)
        for (example, plane), panel in np.ndenumerate(self.ax_):
            values = self.images[:, plane]
            artist = panel.imshow(values[example], cmap=cmap, vmin=values.min(), vmax=values.max())
            panel.set(xticks=[], yticks=[])
        if len(self.plane_names) == 1:
            add_colorbar(artist, self.ax_, "Value")
        return self


@dataclass(eq=False, repr=False)
class TimeFrequencyDisplay:
    """Plot each class's STFT, CWT, SCWT or cyclic spectrum images, in Hz and seconds or orders.

    Parameters
    ----------
    images : dict of str to ndarray
        By the name of an imager or channel: intensities of shape ``(examples, height, width)``, or
        RGB colours of shape ``(examples, height, width, 3)``. Row 0 is the lowest frequency.
    labels : sequence
        Each example's name.
    frequencies, times : dict of str to ndarray
        By the same names: the centres of the rows and of the columns. Geometrically spaced
        frequencies get a logarithmic axis.
    in_hz : bool, default=True
        Whether the axes are in Hz and seconds, or in cycles per sample and samples.
    cyclic_names : collection of str, default=()
        The names whose ``times`` are cyclic orders, which get a logarithmic axis.

    Attributes
    ----------
    ax_ : ndarray of Axes, of shape (examples, names)
    figure_ : Figure
    """

    images: Mapping[str, np.ndarray]
    labels: Sequence[Any]
    frequencies: Mapping[str, np.ndarray]
    times: Mapping[str, np.ndarray]
    in_hz: bool = True
    cyclic_names: Collection[str] = ()

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, color: bool = False, ax: Any = None
    ) -> Self:
        """Plot the first window of each class, for each imager and channel.

        The sample rate is the imager's ``fs``, or else that of a preceding step.

        Parameters
        ----------
        estimator : imager or pipeline
            An :class:`STFTImager`, :class:`CWTImager`, :class:`SCWTImager`,
            :class:`CyclicSpectrumImager` or :class:`ImageUnion`, which need not be fitted, or a
            fitted pipeline or search with one. Your own imager needs the attributes
            ``frequencies_`` and ``times_``.
        X : array-like or list
            The input of ``estimator``: recordings for a pipeline with a segmenter.
        y : array-like of shape (rows,), default=None
            Labels. None plots each row.
        color : bool, default=False
            Plot the rainbow (jet) images that an imager computes under ``color=True``. By default
            the same intensities get a colour map that suits colour-blind readers.
        ax : Axes or array of Axes, default=None
            As in :meth:`plot`.
        """
        rows, labels = select_examples(X, y)
        expected = "an STFTImager, CWTImager, SCWTImager or CyclicSpectrumImager"
        sources = find_image_sources(estimator, rows, FrequencyImager, expected)
        in_hz = all(source.fs is not None for source in sources)
        images, frequencies, times, cyclic_names = {}, {}, {}, []
        for source in sources:
            imager = source.imager
            params = {"color": color} if hasattr(imager, "color") else {}
            pixels = np.moveaxis(source.compute_images(**params), 2, -1)  # colour planes last
            axis_fs = source.fs if in_hz else None
            fs_ratio = (axis_fs or 1) / (getattr(imager, "fs", None) or 1)  # no fs: per sample
            is_cyclic = hasattr(imager, "orders_")
            for channel, name in enumerate(source.channel_names):
                images[name] = pixels[:, channel, ..., slice(None) if params.get("color") else 0]
                frequencies[name] = imager.frequencies_ * fs_ratio
                times[name] = imager.orders_ if is_cyclic else imager.times_ / fs_ratio
            cyclic_names += source.channel_names if is_cyclic else []
        return cls(images, labels, frequencies, times, in_hz, cyclic_names).plot(ax)

    def plot(self, ax: Any = None, *, cmap: Any = "viridis") -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes or array of Axes, default=None
            One Axes to divide, or one per panel in row-major order. None creates a figure.
        cmap : str or Colormap, default="viridis"
            The colour map of intensities.
        """
        names = list(self.images)
        self.figure_, self.ax_ = make_gallery_axes(ax, self.labels, names, (2.5, 2.3))
        time_unit, frequency_unit = ("s", "Hz") if self.in_hz else ("samples", "cycles per sample")
        vmin = min(0, *(images.min() for images in self.images.values()))
        vmax = max(1, *(images.max() for images in self.images.values()))
        mesh = None
        for (example, index), panel in np.ndenumerate(self.ax_):
            name = names[index]
            image, centers = self.images[name][example], self.frequencies[name]
            is_log, is_cyclic = _is_geometric(centers), name in self.cyclic_names
            edges = _compute_edges(self.times[name], is_cyclic), _compute_edges(centers, is_log)
            if image.ndim == 3:
                panel.pcolormesh(*edges, image, rasterized=True)
            else:
                mesh = panel.pcolormesh(
                    *edges, image, cmap=cmap, clim=(vmin, vmax), rasterized=True
                )
            panel.set(xlabel=f"Time ({time_unit})", yscale="log" if is_log else "linear")
            panel.locator_params(axis="x", nbins=4)
            if is_cyclic:
                panel.set_xscale("log", base=2)
                panel.set_xlabel("Cyclic order")
                panel.xaxis.set_major_formatter("{x:g}")
            subplot_spec = panel.get_subplotspec()
            if example == 0 or subplot_spec is None or subplot_spec.is_first_col():
                panel.set_ylabel(f"Frequency ({frequency_unit})")
        if mesh is not None:
            add_colorbar(mesh, self.ax_, "Intensity (relative magnitude)")
        return self


class ImageSource(NamedTuple):
    """A fitted imager, with its input windows ``(examples, channels, times)``."""

    name: str  # in an ImageUnion; otherwise empty
    imager: Any
    windows: np.ndarray
    fs: float | None  # in Hz: the imager's, or else that of a preceding step

    @property
    def channel_names(self) -> list[str]:
        """A name for each channel that has planes, unique among all of a model's imagers.

        Planes that do not divide among the channels count as those of one.
        """
        channels = getattr(self.imager, "channels_", range(self.windows.shape[1]))
        if len(channels) == 1 or self.imager.image_shape_[0] % len(channels):
            return [self.name]
        return [join_names(self.name, f"channel {channel}") for channel in channels]

    def compute_images(self, **params: Any) -> np.ndarray:
        """Return ``(examples, channels, planes, height, width)``, with ``params`` overridden."""
        imager = self.imager
        if params:
            imager = clone(imager).set_params(**params).fit(self.windows)
            if getattr(imager, "keep_level", False):  # keep the training data's reference RMS
                imager.level_ = self.imager.level_
        shape = (len(self.windows), len(self.channel_names), -1, *imager.image_shape_[1:])
        return np.asarray(imager.transform(self.windows)).reshape(shape)


def select_examples(X: Any, y: Any) -> tuple[list[np.ndarray], list[Any]]:
    """Return the first row of each class, or all rows if ``y`` is None, and their labels."""
    rows, _ = check_signals_or_windows(X)
    if y is None:
        indices = np.arange(len(rows))
        labels = [f"row {index}" for index in indices]
    else:
        classes, indices = np.unique(check_target(y, len(rows)), return_index=True)
        labels = classes.tolist()
    if len(indices) > MAX_EXAMPLES:
        raise ValueError(
            f"X and y must give at most {MAX_EXAMPLES} examples per figure, not {len(indices)}. "
            "Pass fewer rows, or class labels as y to plot one row of each."
        )
    return [rows[index] for index in indices], labels


def find_image_sources(estimator: Any, X: Any, types: Any, expected: str) -> list[ImageSource]:
    """Return the imagers of these types, each with the first window of each row of ``X``."""
    if isinstance(estimator, Imager) and not estimator.__sklearn_is_fitted__():
        estimator = clone(estimator).fit(X)
    check_is_fitted(estimator)
    all_sources = _iterate_sources(estimator, X, name="", fs=None)
    sources = [source for source in all_sources if isinstance(source.imager, types)]
    if not sources:
        raise make_missing_step_error(estimator, expected)
    return sources


def _iterate_sources(model: Any, X: Any, name: str, fs: float | None) -> Iterator[ImageSource]:
    """Yield the model's first imager or, if that is a union, its members recursively."""
    steps = list(flatten_steps(model))
    imager = next((step for step in steps if isinstance(step, Imager)), None)
    if imager is None:
        return
    preceding_steps = steps[: steps.index(imager)]
    fs = find_sample_rate(preceding_steps) or fs
    for step in preceding_steps:
        X = step.transform(X)
    windows = np.array([row[0] for row in check_windows(X).rows])
    if isinstance(imager, ImageUnion):
        for key, member in imager.imagers_.items():
            yield from _iterate_sources(member, windows[:, None], join_names(name, key), fs)
    else:
        yield ImageSource(name, imager, windows, getattr(imager, "fs", None) or fs)


def join_names(*names: str) -> str:
    """Join the non-empty names with commas."""
    return ", ".join(filter(None, names))


def _number_names(prefix: str, count: int) -> list[str]:
    """Return ``"<prefix> 0"``, ``"<prefix> 1"`` and so on, or an empty name if ``count`` is 1."""
    return [f"{prefix} {index}" for index in range(count)] if count > 1 else [""]


def _is_geometric(values: np.ndarray) -> bool:
    return values[0] > 0 and np.allclose(values[1:] / values[:-1], values[1] / values[0])


def _compute_edges(centers: np.ndarray, is_log: bool = False) -> np.ndarray:
    """Return the edges ``(n + 1,)`` of cells whose ``centers`` are evenly spaced on their axis."""
    if is_log:
        return np.exp(_compute_edges(np.log(centers)))
    half_width = (centers[1] - centers[0]) / 2
    return np.append(centers - half_width, centers[-1] + half_width)
