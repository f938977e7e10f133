"""The convergence and the evaluated points of a bat search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sdpkit._validation.parameters import check_choice
from sdpkit.plotting._axes import add_colorbar, add_legend, make_axes
from sdpkit.plotting._dot_pattern import HasArms
from sdpkit.plotting._steps import make_missing_step_error
from sdpkit.plotting._style import COLORS, LITERAL_TEXT
from sdpkit.search import BatSDPSearchCV

UNIT_SUFFIXES = {"lag": " (samples)", "gain": " (degrees)"}


@dataclass(eq=False, repr=False)
class BatSearchDisplay:
    """Plot the best score after each iteration, and the points that the search evaluated.

    Parameters
    ----------
    convergence : ndarray of shape (iterations + 1,)
        The best score at the start and after each iteration.
    points : dict of str to ndarray of shape (points,)
        Each parameter's value at each evaluated point.
    scores : ndarray of shape (points,)
        Higher is better, and NaN is a failed fit.
    score_name : str, default="Score"
        The label of the score's axis.

    Attributes
    ----------
    ax_ : ndarray of two Axes
        The convergence, and the points.
    figure_ : Figure
    """

    convergence: np.ndarray
    points: Mapping[str, np.ndarray]
    scores: np.ndarray
    score_name: str = "Score"

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, params: Sequence[str] | None = None, ax: Any = None
    ) -> Self:
        """Plot a fitted :class:`BatSDPSearchCV`, alone or in a pipeline.

        ``params`` and ``ax`` are as in :meth:`plot`.
        """
        check_is_fitted(estimator)
        search = _find_search(estimator)
        if search is None:
            raise make_missing_step_error(estimator, "a BatSDPSearchCV")
        results, scoring = search.cv_results_, search.scoring
        tunes_imager = search.estimator is None or isinstance(search.estimator, HasArms)
        if tunes_imager and scoring in (None, "similarity"):
            scoring = "negative similarity"
        points = {name: results[f"param_{name}"] for name in search.best_params_}
        score_name = f"Score ({scoring})" if isinstance(scoring, str) else "Score"
        display = cls(search.convergence_, points, results["mean_test_score"], score_name)
        return display.plot(ax, params=params)

    def plot(self, ax: Any = None, *, params: Sequence[str] | None = None) -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes or two Axes, default=None
            Two Axes, or one to divide. None creates a figure.
        params : sequence of one or two str, default=None
            The axes of the points. One parameter is plotted against the score. None selects the
            first two searched parameters.
        """
        names = list(self.points)[:2] if params is None else np.atleast_1d(params).tolist()
        if len(names) not in (1, 2):
            raise ValueError(f"params must name one or two of {list(self.points)}, not {params!r}.")
        for name in names:
            check_choice("A name in params", name, self.points)
        self.figure_, self.ax_ = make_axes(ax, (1, 2), (9.5, 3.8))
        curve_ax, points_ax = self.ax_
        curve_ax.plot(self.convergence, ".-", drawstyle="steps-post", color=COLORS[0])
        curve_ax.set(title="Best score", xlabel="Iteration")
        curve_ax.set_ylabel(self.score_name, **LITERAL_TEXT)
        curve_ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        curve_ax.ticklabel_format(useOffset=False)
        self._plot_points(points_ax, names)
        return self

    def _plot_points(self, ax: Any, names: list[str]) -> None:
        """Plot two parameters with the score as colour, or one parameter against the score."""
        x = self.points[names[0]]
        y = self.points[names[1]] if len(names) == 2 else self.scores
        labels = [name + UNIT_SUFFIXES.get(name.split("__")[-1], "") for name in names]
        best, failed = np.nanargmax(self.scores), np.isnan(self.scores)
        dots = ax.scatter(x, y, c=self.scores, s=24, cmap="viridis", edgecolors="0.4", lw=0.3)
        handles = {"best": ax.scatter(x[best], y[best], s=220, marker="*", c=COLORS[1], ec="k")}
        if len(names) == 1:
            labels.append(self.score_name)
        else:
            add_colorbar(dots, ax, self.score_name)
            if failed.any():
                handles["failed"] = ax.scatter(x[failed], y[failed], marker="x", c="k")
        add_legend(ax, handles, loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False)
        ax.set_title(f"{len(x)} points evaluated", loc="left")
        for axis, label, values in zip((ax.xaxis, ax.yaxis), labels, (x, y), strict=True):
            axis.set_label_text(label, **LITERAL_TEXT)
            axis.get_major_locator().set_params(integer=values.dtype.kind == "i")


def _find_search(model: Any) -> BatSDPSearchCV | None:
    """Return the outermost bat search. ``flatten_steps`` would unwrap it."""
    if isinstance(model, BatSDPSearchCV):
        return model
    if hasattr(model, "best_estimator_"):
        return _find_search(model.best_estimator_)
    steps = model.steps if isinstance(model, Pipeline) else []
    return next(filter(None, (_find_search(step) for _, step in steps)), None)
