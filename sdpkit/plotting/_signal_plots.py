"""Spectra on one Axes, at a plotting cost that is independent of their length."""

from typing import Any

import numpy as np

from sdpkit.plotting._style import LITERAL_TEXT

MAX_PLOT_COLUMNS = 1200  # about the width of a report's figure in pixels
LINE_STYLE = {"color": "0.15", "lw": 0.7, "zorder": 3}
SHAFT_CURSOR_STYLE = {"color": "#0072B2", "lw": 0.7, "linestyle": ":", "zorder": 1}
MAX_SHAFT_CURSORS, MAX_CURSOR_LABELS = 40, 12


def plot_spectrum(
    ax: Any, frequencies: np.ndarray, amplitude: np.ndarray, ylabel: str, **style: Any
) -> Any:
    """Plot ``(bins,)`` amplitudes against ``frequencies`` in Hz, and return the line.

    A second call overlays another spectrum, such as a baseline, in its own matplotlib ``style``.
    """
    indices, values = decimate_extrema(amplitude)
    (line,) = ax.plot(frequencies[indices], values, **LINE_STYLE | style)
    line.sticky_edges.y.append(0)
    ax.update_datalim([(0, 0)])
    ax.margins(y=0.12)  # for the cursors' labels
    ax.set(xlabel="Frequency (Hz)", xlim=(0, frequencies[-1]))
    ax.set_ylabel(ylabel, **LITERAL_TEXT)
    return line


def mark_shaft_harmonics(ax: Any, shaft_frequency: float) -> Any:
    """Add cursors labelled 1x, 2x and so on within the frequency axis, and return their handle."""
    n_cursors = min(int(ax.get_xlim()[1] / shaft_frequency), MAX_SHAFT_CURSORS)
    harmonics, transform = np.arange(1, n_cursors + 1), ax.get_xaxis_transform()
    label_step = int(ax.get_xlim()[1] / shaft_frequency / (3 * MAX_CURSOR_LABELS)) + 1
    for harmonic in harmonics[::label_step][:MAX_CURSOR_LABELS]:
        style = {"fontsize": "x-small", "color": SHAFT_CURSOR_STYLE["color"], "ha": "center"}
        position = (harmonic * shaft_frequency, 0.98)
        ax.text(*position, f"{harmonic}x", transform=transform, va="top", **style)
    return ax.vlines(harmonics * shaft_frequency, 0, 0.9, transform=transform, **SHAFT_CURSOR_STYLE)


def decimate_extrema(
    values: np.ndarray, n_columns: int = MAX_PLOT_COLUMNS
) -> tuple[np.ndarray, np.ndarray]:
    """Return indices into ``(n,)`` values, and the minimum and maximum of each pixel column."""
    if len(values) <= 2 * n_columns:
        return np.arange(len(values)), values
    edges = np.linspace(0, len(values), n_columns + 1).astype(int)
    extrema = [reduction.reduceat(values, edges[:-1]) for reduction in (np.minimum, np.maximum)]
    return np.repeat((edges[:-1] + edges[1:] - 1) // 2, 2), np.column_stack(extrema).ravel()
