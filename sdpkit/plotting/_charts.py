"""The geometry of a report's line charts, which ``templates/chart.html`` draws as inline SVG.

A chart takes about a millisecond, so that a route of hundreds of machines can show them all.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sdpkit.plotting._signal_plots import decimate_extrema

WIDTH, HEIGHT = 800, 130  # of the plot area, in pixels
MAX_X_TICKS, MAX_Y_TICKS = 11, 5
CHARACTER_WIDTH, N_LABEL_ROWS = 7, 2  # of the cursors' labels, above the plot area


class Cursor(NamedTuple):
    """A vertical line, whose ``style`` is a class of ``report.css``."""

    x: float
    label: str
    style: str
    row: int = 0  # of its label


class Chart(NamedTuple):
    """Positions are in pixels from the plot area's top left corner."""

    caption: str
    xlabel: str
    ylabel: str
    path: str  # SVG path data
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    cursors: list[Cursor]
    limit_y: float | None  # of a horizontal line
    width: int = WIDTH
    height: int = HEIGHT


def make_chart(
    x: np.ndarray,
    y: np.ndarray,
    *,
    caption: str,
    xlabel: str,
    ylabel: str,
    cursors: Sequence[Cursor] = (),
    limit: float | None = None,
) -> Chart:
    """Lay out finite ``(n,)`` values over equally spaced ``x``. The vertical axis includes 0.

    ``cursors`` are in the unit of ``x``, in descending priority of their labels.
    """
    indices, y = decimate_extrema(y, n_columns=WIDTH)
    left, right = float(x[0]), float(x[-1] if x[-1] > x[0] else x[0] + 1)
    bottom, top = 1.05 * min(0, float(y.min())), 1.05 * (max(0, float(y.max()), limit or 0) or 1)
    x_scale, y_scale = WIDTH / (right - left), HEIGHT / (top - bottom)
    points = np.rint([(x[indices] - left) * x_scale, (top - y) * y_scale]).astype(int).T
    steps = np.diff(points, axis=0)
    moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())).replace(" -", "-")
    visible = [c._replace(x=(c.x - left) * x_scale) for c in cursors if left <= c.x <= right]
    return Chart(
        caption=caption,
        xlabel=xlabel,
        ylabel=ylabel,
        path=f"M{points[0, 0]} {points[0, 1]}l{moves or '0 0'}",
        x_ticks=[((t - left) * x_scale, f"{t:g}") for t in _list_ticks(left, right, MAX_X_TICKS)],
        y_ticks=[((top - t) * y_scale, f"{t:g}") for t in _list_ticks(bottom, top, MAX_Y_TICKS)],
        cursors=_assign_label_rows(visible),
        limit_y=None if limit is None else (top - limit) * y_scale,
    )


def _list_ticks(low: float, high: float, max_count: int) -> list[float]:
    """Return at most about ``max_count`` multiples of 1, 2 or 5 times a power of ten."""
    min_step = (high - low) / max_count
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _assign_label_rows(cursors: list[Cursor]) -> list[Cursor]:
    """Give each label the first row in which it overlaps no earlier one, or else remove it."""
    result: list[Cursor] = []
    for cursor in cursors:
        occupied = {
            other.row
            for other in result
            if other.label
            and abs(other.x - cursor.x)
            < CHARACTER_WIDTH * (len(other.label + cursor.label) + 1) / 2
        }
        row = min(set(range(N_LABEL_ROWS)) - occupied, default=None)
        result.append(cursor._replace(label="") if row is None else cursor._replace(row=row))
    return result
