"""Permutation importance of frequency bands."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import list_pipeline_branches, predict_proba_or_votes
from sdpkit._validation.arrays import check_rows, check_signals, check_target
from sdpkit._validation.parameters import check_count, check_positive, make_generator
from sdpkit._validation.speed import normalize_rpm_channel
from sdpkit.plotting._axes import make_axes
from sdpkit.plotting._steps import find_sample_rate
from sdpkit.plotting._style import COLORS
from sdpkit.signal._band_swap import compute_difference_spectrum, swap_band


@dataclass(eq=False, repr=False)
class BandImportanceDisplay:
    """Plot the permutation importance of each frequency band for any classifier of signals.

    One band at a time is swapped for that of a recording of another class, scaled to the same RMS.
    A band's importance is the resulting decrease in the probability of the true class. Bands with
    redundant information all score low. In that case, use fewer bands.

    Parameters
    ----------
    edges : ndarray of shape (bands + 1,)
        The band edges, in ``unit``.
    importances : ndarray of shape (bands, rows)
        The decrease in each row's probability.
    unit : str, default="Hz"
        The unit of ``edges``.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    """

    edges: np.ndarray
    importances: np.ndarray
    unit: str = "Hz"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        fs: float | None = None,
        n_bands: int = 12,
        random_state: Any = None,
        ax: Any = None,
    ) -> Self:
        """Predict ``X`` once unchanged and once per swapped band, and plot the importances.

        Parameters
        ----------
        estimator : classifier or pipeline
            A fitted classifier. Without ``predict_proba``, a correct prediction counts as 1.
        X : array-like or list of shape (rows, [channels,] times)
            Held-out recordings.
        y : array-like of shape (rows,)
            Their labels, of two classes or more.
        fs : float, default=None
            Sample rate in Hz. None takes the model's, or else gives cycles per sample.
        n_bands : int, default=12
            Number of bands of equal width, up to the Nyquist frequency.
        random_state : int, RandomState, Generator or None, default=None
            Seed of the choice of the donor recordings.
        ax : Axes, default=None
            As in :meth:`plot`.
        """
        check_is_fitted(estimator)
        rows, steps = check_signals(X), list_pipeline_branches(estimator)[0]
        has_channel_axis = check_rows(X, finite=False)[0].ndim == 2
        y, rng = check_target(y, len(rows)), make_generator(random_state)
        if len(set(y)) < 2 or not set(y) <= set(estimator.classes_):
            expected, actual = estimator.classes_.tolist(), set(y.tolist())
            raise ValueError(f"y must hold two or more of {expected}, not {actual}.")
        edges = np.linspace(0, 0.5, check_count("n_bands", n_bands) + 1)  # in cycles per sample
        rpm_channels = (normalize_rpm_channel(getattr(step, "rpm_channel", None)) for step in steps)
        speed_channels = [channel for channel in rpm_channels if channel is not None]

        differences = []
        for row, label in zip(rows, y, strict=True):
            donor = rows[rng.choice(np.flatnonzero(y != label))]
            differences.append(compute_difference_spectrum(row, donor))
            differences[-1][speed_channels] = 0  # each row keeps its shaft speed

        def predict_true_class(low: float, high: float) -> np.ndarray:
            swapped = [swap_band(*pair, low, high) for pair in zip(rows, differences, strict=True)]
            swapped = swapped if has_channel_axis else [row[0] for row in swapped]
            is_true_class = y[:, None] == estimator.classes_
            return (predict_proba_or_votes(estimator, swapped) * is_true_class).sum(axis=1)

        baseline = predict_true_class(0, 0)  # an empty band
        importances = baseline - np.array([predict_true_class(*band) for band in pairwise(edges)])
        fs = fs or find_sample_rate(steps)
        if fs is None:
            return cls(edges, importances, "cycles per sample").plot(ax)
        return cls(edges * check_positive("fs", fs), importances).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot the mean over the rows on ``ax``, or in a new figure. Return the display."""
        self.figure_, (self.ax_,) = make_axes(ax, (1, 1), (7, 3.5))
        heights, widths = np.mean(self.importances, axis=1), np.diff(self.edges)
        self.ax_.bar(self.edges[:-1], heights, widths, align="edge", color=COLORS[0], ec="white")
        self.ax_.axhline(0, color="black", linewidth=0.8)
        self.ax_.set(xlabel=f"Frequency ({self.unit})", ylabel="Decrease in true-class probability")
        self.ax_.set_xlim(self.edges[0], self.edges[-1])
        return self
