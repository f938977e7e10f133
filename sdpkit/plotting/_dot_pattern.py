"""Symmetrised dot patterns by class, and over a grid of lags and gains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from sdpkit._validation.arrays import check_signals_or_windows
from sdpkit._validation.parameters import check_choice
from sdpkit.image import WaveletFFTFusionSDP
from sdpkit.plotting._axes import add_colorbar, make_gallery_axes, make_table_axes
from sdpkit.plotting._images import ImageSource, find_image_sources, join_names, select_examples

# Image sizes under sharp=True, in pixels: small enough for the panel to resolve each pixel.
SHARP_ROSETTE_SIZE, SHARP_PLANE_SIZE = 300, 100
MIN_ROSETTE_ARMS = 3  # a plane holds either a full circle of arms, or just one arm or a pair

type NamedArms = Sequence[tuple[str, float]]  # each arm's name and direction in degrees


@runtime_checkable
class HasArms(Protocol):
    """Any dot-pattern imager."""

    def arms(self, x: Any) -> Any: ...


@dataclass(eq=False, repr=False)
class DotPatternDisplay:
    """Plot a symmetrised dot pattern of each class, with labelled arms.

    ``D1`` is the finest wavelet detail band, ``P1`` the lowest wavelet packet, ``C1`` a
    decomposer's first component, and ``FFT`` marks a spectrum. The arms of any other pattern are
    labelled with their angles.

    Parameters
    ----------
    images : ndarray of shape (examples, planes, height, width)
        A dot-pattern imager's output for one channel.
    labels : sequence
        Each example's name.
    arms : sequence of (str, float)
        The name and the direction in degrees of each arm in a plane.
    plane_names : sequence of str, default=("",)
        Each plane's name.

    Attributes
    ----------
    ax_ : ndarray of Axes, of shape (examples, planes)
    figure_ : Figure
    """

    images: np.ndarray
    labels: Sequence[Any]
    arms: NamedArms
    plane_names: Sequence[str] = ("",)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, sharp: bool = False, ax: Any = None
    ) -> Self:
        """Plot each channel of the first window of each class.

        Parameters
        ----------
        estimator : imager or pipeline
            A dot-pattern imager, which need not be fitted, or a fitted pipeline, search or
            :class:`ImageUnion` with one. Of several, the first is used.
        X : array-like or list
            The input of ``estimator``: recordings for a pipeline with a segmenter.
        y : array-like of shape (rows,), default=None
            Labels. None plots each row.
        sharp : bool, default=False
            Recompute the patterns as the paper shows them: as binary dots, at a high resolution.
        ax : Axes or array of Axes, default=None
            As in :meth:`plot`.
        """
        rows, labels = select_examples(X, y)
        source = _find_dot_pattern_source(estimator, rows)
        arms, plane_names = _name_arms_and_planes(source)
        size = SHARP_ROSETTE_SIZE if len(plane_names) == 1 else SHARP_PLANE_SIZE
        params = {"sharp": True, "image_size": size} if sharp else {}
        images = source.compute_images(**params)
        if len(plane_names) == 1:  # the channels become the planes
            return cls(images[:, :, 0], labels, arms, source.channel_names).plot(ax)
        # Each channel becomes an example.
        labels = [join_names(str(label), name) for label in labels for name in source.channel_names]
        return cls(images.reshape(-1, *images.shape[2:]), labels, arms, plane_names).plot(ax)

    def plot(self, ax: Any = None, *, cmap: Any = "magma_r") -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes or array of Axes, default=None
            One Axes to divide, or one per panel in row-major order. None creates a figure.
        cmap : str or Colormap, default="magma_r"
            The colour map.
        """
        if len(self.arms) >= MIN_ROSETTE_ARMS:
            width = _compute_rosette_width(self.arms)
            layout = make_gallery_axes(ax, self.labels, self.plane_names, (width, width + 0.3))
        else:
            width = 0.85 if len(self.plane_names) > 8 else 1.2
            layout = make_table_axes(ax, self.labels, self.plane_names, (width, width))
        self.figure_, self.ax_ = layout
        _plot_patterns(self.ax_, self.images, self.arms, cmap)
        return self


@dataclass(eq=False, repr=False)
class LagGainDisplay:
    """Plot one window's dot pattern over a grid of ``lag`` and ``gain`` values.

    Parameters
    ----------
    images : ndarray of shape (lags, gains, height, width)
        One plane for each pair.
    lags : sequence of int
        The lags, in samples of an arm.
    gains : sequence of float
        The gains, in degrees.
    arms : sequence of (str, float), default=()
        The name and the direction in degrees of each arm.

    Attributes
    ----------
    ax_ : ndarray of Axes, of shape (lags, gains)
    figure_ : Figure
    """

    images: np.ndarray
    lags: Sequence[int]
    gains: Sequence[float]
    arms: NamedArms = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        lags: Sequence[int] = (1, 5, 10),
        gains: Sequence[float] = (20, 40, 60),
        channel: int = 0,
        plane: int = 0,
        ax: Any = None,
    ) -> Self:
        """Plot the first window of the first row, without modifying the estimator.

        Parameters
        ----------
        estimator : imager or pipeline
            As for :meth:`DotPatternDisplay.from_estimator`.
        X : array-like or list
            The input of ``estimator``.
        lags, gains : sequence, default=(1, 5, 10) and (20, 40, 60)
            The grid's rows in samples, and its columns in degrees.
        channel, plane : int, default=0
            The index of the channel to plot, and of the plane within it.
        ax : Axes or array of Axes, default=None
            As in :meth:`plot`.
        """
        if not all(np.ndim(values) == 1 and len(values) > 0 for values in (lags, gains)):
            raise ValueError(f"lags and gains must be lists of values, not {lags!r} and {gains!r}.")
        rows, _ = check_signals_or_windows(X)
        source = _find_dot_pattern_source(estimator, rows[:1])
        arms, plane_names = _name_arms_and_planes(source)
        check_choice("channel", channel, range(source.windows.shape[1]))
        check_choice("plane", plane, range(len(plane_names)))
        images = [
            [source.compute_images(lag=lag, gain=gain)[0, channel, plane] for gain in gains]
            for lag in lags
        ]
        band_name = plane_names[plane].partition("\n")[0]  # without its frequency range
        arms = [(f"{band_name} {name}".strip(), angle) for name, angle in arms]
        return cls(np.array(images), lags, gains, arms).plot(ax)

    def plot(self, ax: Any = None, *, cmap: Any = "magma_r") -> Self:
        """Plot, and return the display. The arguments are :meth:`DotPatternDisplay.plot`'s."""
        row_names = [f"lag {lag}" for lag in self.lags]
        column_names = [f"gain {gain:g}°" for gain in self.gains]
        width = _compute_rosette_width(self.arms)
        self.figure_, self.ax_ = make_table_axes(ax, row_names, column_names, (width, width))
        _plot_patterns(self.ax_, self.images, self.arms, cmap)
        return self


def _find_dot_pattern_source(estimator: Any, X: Any) -> ImageSource:
    """Return the first dot-pattern imager. Its name in a union is omitted from the titles."""
    expected = "an SDPImager or another DotPatternImager"
    return find_image_sources(estimator, X, HasArms, expected)[0]._replace(name="")


def _name_arms_and_planes(source: ImageSource) -> tuple[NamedArms, list[str]]:
    """Return the arms of one plane, and the names of one channel's planes."""
    imager, angles = source.imager, source.imager.angles_.tolist()
    n_bands = len(angles) // 2  # in a fusion, each band has a time-domain arm and a spectrum arm
    if isinstance(imager, WaveletFFTFusionSDP):
        band_names, ranges = _name_wavelet_bands(imager.bands, n_bands, source.fs)
    elif hasattr(imager, "component_shape_"):
        band_names, ranges = [f"C{band}" for band in range(1, n_bands + 1)], [""] * n_bands
    else:
        return _name_arms_by_angle(imager.angles_, imager.arm_spans_[:, 2])

    if imager.layout == "pairs":
        plane_names = [name + ranges[band] for band, name in enumerate(band_names)]
        return [("time", angles[0]), ("FFT", angles[1])], plane_names
    arm_names = [name + suffix for name in band_names for suffix in ("", " FFT")]
    if imager.layout == "planes":
        return [("", angles[0])], [name + ranges[arm // 2] for arm, name in enumerate(arm_names)]
    return list(zip(arm_names, angles, strict=True)), [""]


def _name_wavelet_bands(bands: str, n_bands: int, fs: float | None) -> tuple[list[str], list[str]]:
    """Return each band's name, and its frequency range as text, which is empty without ``fs``."""
    edges: np.ndarray  # descending, in cycles per sample
    if bands == "packets":
        names = [f"P{packet}" for packet in range(n_bands, 0, -1)]
        edges = np.linspace(0.5, 0, n_bands + 1)
    else:
        names = [f"D{level}" for level in range(1, n_bands + 1)]
        edges = 0.5 ** np.arange(1, n_bands + 2)
    if fs is None:
        return names, [""] * n_bands
    return names, [f"\n{low:.0f} to\n{high:.0f} Hz" for high, low in pairwise(edges * fs)]


def _name_arms_by_angle(angles: np.ndarray, planes: np.ndarray) -> tuple[NamedArms, list[str]]:
    """Return the arms that all planes have in common, and the planes' names."""
    n_planes = planes.max() + 1
    common = set.intersection(*(set(angles[planes == plane].tolist()) for plane in range(n_planes)))
    plane_names = [f"plane {plane}" for plane in range(n_planes)] if n_planes > 1 else [""]
    return [(f"{angle:.0f}°", angle) for angle in sorted(common)], plane_names


def _compute_rosette_width(arms: NamedArms) -> float:
    """Return the panel width in inches at which the arms' labels do not overlap."""
    return max(2.3, 0.06 * len(arms) + 1)


def _plot_patterns(axes: np.ndarray, images: np.ndarray, arms: NamedArms, cmap: Any) -> None:
    """Plot ``(rows, columns, height, width)`` on one colour scale, with a pattern radius of 1."""
    style = {"cmap": cmap, "vmin": 0, "vmax": images.max(), "extent": (-1, 1, -1, 1)}
    is_rosette = len(arms) >= MIN_ROSETTE_ARMS
    for (row, column), panel in np.ndenumerate(axes):
        artist = panel.imshow(np.ma.masked_equal(images[row, column], 0), **style)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(color="0.8", visible=not is_rosette)
        if is_rosette:
            _label_rosette_arms(panel, arms)
        elif row == len(axes) - 1:
            ticks = [0.55 * np.cos(np.radians(angle)) for _, angle in arms]
            panel.set_xticks(ticks, [name for name, _ in arms], fontsize="small")
            panel.tick_params(length=0)
    if not np.isin(images, (0, 1)).all():  # binary dots need no colour bar
        add_colorbar(artist, axes, "log(1 + relative dot density)")


def _label_rosette_arms(ax: Any, arms: NamedArms) -> None:
    """Write each arm's name radially outside the unit circle, never upside down."""
    label_radius, character_width = 1.04, 0.085  # in pattern radii
    limit = 1.1 + character_width * max(len(name) for name, _ in arms)
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit))
    style = {"rotation_mode": "anchor", "va": "center", "fontsize": "x-small"}
    for name, angle in arms:
        x, y = label_radius * np.cos(np.radians(angle)), label_radius * np.sin(np.radians(angle))
        is_left = 90 < angle % 360 <= 270
        rotation, alignment = (angle + 180, "right") if is_left else (angle, "left")
        ax.text(x, y, name, rotation=rotation, ha=alignment, **style)
