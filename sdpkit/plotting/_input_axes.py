"""The axes of a network's input, on which an image or a signal and an overlay are drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdpkit.plotting._dot_pattern import (
    MIN_ROSETTE_ARMS,
    NamedArms,
    _compute_rosette_width,
    _label_rosette_arms,
    _name_arms_and_planes,
)
from sdpkit.plotting._images import ImageSource, _is_geometric

INPUT_STYLE = {"cmap": "gray_r", "alpha": 0.7}  # light enough for an overlay to show its colours


class InputAxes:
    """Axes in pixels, with row 0 at the top. Subclasses have physical coordinates."""

    def get_panel_size(self) -> tuple[float, float]:
        """Return the width and height in inches."""
        return 2.7, 2.5

    def draw_input(self, ax: Any, values: np.ndarray) -> None:
        """Draw one input in grey, and label the axes."""
        self.draw_array(ax, values, **INPUT_STYLE)
        ax.set(xlabel="Column", ylabel="Row")

    def draw_array(self, ax: Any, values: np.ndarray, **style: Any) -> Any:
        """Draw an array of the input's shape, and return the artist."""
        return ax.imshow(values, aspect="auto", **style)


@dataclass
class GridAxes(InputAxes):
    """The centres of an image's columns and rows. Geometric ones get a logarithmic axis."""

    x: np.ndarray
    y: np.ndarray
    xlabel: str
    ylabel: str

    def draw_input(self, ax: Any, values: np.ndarray) -> None:
        self.draw_array(ax, values, **INPUT_STYLE)
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        ax.locator_params(axis="x", nbins=4)
        if _is_geometric(self.x):
            ax.set_xscale("log", base=2)
            ax.xaxis.set_major_formatter("{x:g}")
        if _is_geometric(self.y):
            ax.set_yscale("log")

    def draw_array(self, ax: Any, values: np.ndarray, **style: Any) -> Any:
        return ax.pcolormesh(self.x, self.y, values, shading="nearest", rasterized=True, **style)


@dataclass
class ArmAxes(InputAxes):
    """The plane of a dot pattern of radius 1, with its labelled arms."""

    arms: NamedArms

    def get_panel_size(self) -> tuple[float, float]:
        width = _compute_rosette_width(self.arms)
        return width, width + 0.3

    def draw_input(self, ax: Any, values: np.ndarray) -> None:
        self.draw_array(ax, values, cmap="gray_r", vmin=0)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(color="0.8", visible=len(self.arms) < MIN_ROSETTE_ARMS)
        if len(self.arms) >= MIN_ROSETTE_ARMS:
            _label_rosette_arms(ax, self.arms)
        else:
            ticks = [np.cos(np.radians(angle)) / 2 for _, angle in self.arms]
            ax.set_xticks(ticks, [name for name, _ in self.arms])

    def draw_array(self, ax: Any, values: np.ndarray, **style: Any) -> Any:
        return ax.imshow(values, extent=(-1, 1, -1, 1), **style)


@dataclass
class SignalAxes(InputAxes):
    """The time axis of a window: in seconds at the sample rate ``fs``, or else in samples."""

    fs: float | None

    def get_panel_size(self) -> tuple[float, float]:
        return 3.2, 2.3

    def draw_input(self, ax: Any, values: np.ndarray) -> None:
        ax.plot(np.arange(len(values)) / (self.fs or 1), values, color="black", linewidth=0.5)
        ax.set(xlabel="Time (s)" if self.fs else "Time (samples)", ylabel="Amplitude")

    def draw_array(self, ax: Any, values: np.ndarray, **style: Any) -> Any:
        extent = (0, len(values) / (self.fs or 1), *ax.get_ylim())
        return ax.imshow(values[None], extent=extent, aspect="auto", **style)


def make_image_axes(source: ImageSource) -> InputAxes:
    """Return the axes that an imager's attributes state, or else axes in pixels."""
    imager = source.imager
    if hasattr(imager, "angles_"):
        return ArmAxes(_name_arms_and_planes(source)[0])
    if not hasattr(imager, "frequencies_"):
        return InputAxes()
    fs_ratio = (source.fs or 1) / (getattr(imager, "fs", None) or 1)  # no fs: cycles per sample
    time_unit, frequency_unit = ("s", "Hz") if source.fs else ("samples", "cycles per sample")
    frequencies, ylabel = imager.frequencies_ * fs_ratio, f"Frequency ({frequency_unit})"
    if hasattr(imager, "orders_"):
        return GridAxes(imager.orders_, frequencies, "Cyclic order", ylabel)
    if hasattr(imager, "times_"):
        return GridAxes(imager.times_ / fs_ratio, frequencies, f"Time ({time_unit})", ylabel)
    return InputAxes()
