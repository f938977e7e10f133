"""Panel layouts, titles, legends and colour bars. matplotlib is imported on first use."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sdpkit.plotting._style import LITERAL_TEXT

MAX_GALLERY_COLUMNS = 5
MAX_STACKED_IMAGES = 4  # per example in a gallery; with more, each example gets a row
LABEL_WIDTH, TITLE_WIDTH = 20, 90  # characters per line: beside one panel, and over a whole figure
LEGEND_AT_RIGHT = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def import_pyplot() -> Any:
    """Return ``matplotlib.pyplot``, or raise an ImportError that says how to install it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need the package matplotlib, which is in the extra 'plot'. "
            "Install it with: pip install 'sdpkit[plot]'"
        ) from error
    return plt


def make_axes(
    ax: Any, grid: np.ndarray | tuple[int, int], size: tuple[float, float], **gridspec: Any
) -> tuple[Any, np.ndarray]:
    """Return the figure, and a flat array of one Axes per panel in row-major order.

    ``ax`` is one Axes per panel, one Axes to divide, or None for a new figure of ``size`` inches.
    ``grid`` is ``(rows, columns)``, or a boolean mask of the cells that hold a panel, and
    ``gridspec`` holds further arguments of matplotlib's ``GridSpec``.
    """
    plt = import_pyplot()
    mask = np.ones(grid, bool) if isinstance(grid, tuple) else grid
    n_panels = mask.sum()
    if ax is None:
        figure = plt.figure(figsize=size, layout="constrained")
        cells = figure.add_gridspec(*mask.shape, **gridspec)
    else:
        axes = np.ravel(np.asarray(ax, dtype=object))
        if len(axes) not in (1, n_panels) or not all(isinstance(item, plt.Axes) for item in axes):
            raise ValueError(
                f"This plot has {n_panels} panel(s), so ax must be that many matplotlib Axes, "
                f"one Axes to divide, or None, not {ax!r}."
            )
        figure, subplot_spec = axes[0].figure, axes[0].get_subplotspec()
        if len(axes) == n_panels:
            return figure, axes
        if subplot_spec is None:
            raise ValueError(f"ax must be a subplot to be divided, not {ax!r}. Use plt.subplots.")
        cells = subplot_spec.subgridspec(*mask.shape, **gridspec)
        axes[0].remove()
    return figure, np.array([figure.add_subplot(cells[i, j]) for i, j in np.argwhere(mask)])


def make_table_axes(
    ax: Any, row_names: Sequence[Any], column_names: Sequence[Any], panel_size: tuple[float, float]
) -> tuple[Any, np.ndarray]:
    """Return the figure and ``(rows, columns)`` Axes, named along the left and the top edge."""
    n_rows, n_columns = len(row_names), len(column_names)
    size = (panel_size[0] * n_columns + 2, panel_size[1] * n_rows + 0.7)
    figure, axes = make_axes(ax, (n_rows, n_columns), size)
    axes = axes.reshape(n_rows, n_columns)
    for panel, name in zip(axes[0], column_names, strict=True):
        add_title(panel, name)
    for panel, name in zip(axes[:, 0], row_names, strict=True):
        panel.set_ylabel(_wrap_text(name), rotation=0, ha="right", va="center", **LITERAL_TEXT)
    return figure, axes


def make_gallery_axes(
    ax: Any, labels: Sequence[Any], image_names: Sequence[str], panel_size: tuple[float, float]
) -> tuple[Any, np.ndarray]:
    """Return the figure and titled ``(labels, image_names)`` Axes.

    Each label's images are stacked in one column, and the columns wrap into blocks of equal width.
    """
    n_labels, n_images = len(labels), len(image_names)
    if n_images > MAX_STACKED_IMAGES:
        return make_table_axes(ax, labels, image_names, panel_size)
    n_blocks = math.ceil(n_labels / MAX_GALLERY_COLUMNS)
    n_rows, n_columns = n_blocks * n_images, math.ceil(n_labels / n_blocks)
    label_index, image_index = np.indices((n_labels, n_images))
    block, column = np.divmod(label_index, n_columns)
    row = block * n_images + image_index
    mask = np.zeros((n_rows, n_columns), bool)
    mask[row, column] = True

    size = (panel_size[0] * n_columns + 1, panel_size[1] * n_rows + 0.3)
    grid_axes = np.empty(mask.shape, object)
    figure, grid_axes[mask] = make_axes(ax, mask, size)
    axes = grid_axes[row, column]
    for (i, j), panel in np.ndenumerate(axes):
        add_title(panel, f"{_wrap_text(labels[i])}\n{image_names[j]}".rstrip())
    return figure, axes


def add_title(ax: Any, title: Any) -> None:
    """Set a wrapped title, which may contain users' text."""
    ax.set_title(_wrap_text(title, TITLE_WIDTH), fontsize="medium", **LITERAL_TEXT)


def add_legend(ax: Any, handles_by_label: Mapping[Any, Any], **options: Any) -> None:
    """Add a legend of literal labels, including those like ``"_x"``, which matplotlib omits."""
    placeholders = ["label"] * len(handles_by_label)
    legend = ax.legend(list(handles_by_label.values()), placeholders, **options)
    for text, label in zip(legend.get_texts(), handles_by_label, strict=True):
        text.set(text=str(label), **LITERAL_TEXT)


def add_colorbar(mappable: Any, axes: Any, label: str) -> None:
    """Add one narrow colour bar beside one Axes or an array of them."""
    axes = np.ravel(axes).tolist()
    colorbar = axes[0].figure.colorbar(mappable, ax=axes, aspect=30, pad=0.02, fraction=0.04)
    colorbar.set_label(label, **LITERAL_TEXT)


def _wrap_text(text: Any, width: int = LABEL_WIDTH) -> str:
    return "\n".join(textwrap.fill(line, width) for line in str(text).splitlines())
