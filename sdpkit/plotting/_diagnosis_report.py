"""The timeline and the HTML report of a diagnosis. ``templates/diagnosis.html`` has the text."""

import re
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd

from sdpkit.diagnosis import Diagnosis, diagnose
from sdpkit.plotting._axes import add_colorbar, add_legend, add_title, make_axes
from sdpkit.plotting._diagnosis_charts import make_diagnosis_charts
from sdpkit.plotting._report import Report, encode_figure
from sdpkit.plotting._style import COLORS, LINE_STYLES, LITERAL_TEXT

RMS_PANEL_HEIGHT, MARGIN_HEIGHT = 1.2, 1.2  # inches
MAX_LISTED_CLASSES = 6
CHANNEL_REFERENCE = re.compile(r"\bchannel (\d+)")  # in a reason


@dataclass(eq=False, repr=False)
class DiagnosisDisplay:
    """Plot each class's probability and the signal's RMS, window by window.

    The title gives the predicted label, and warns if the recording is unfamiliar.

    Parameters
    ----------
    diagnosis : Diagnosis
        From :func:`diagnose`.

    Attributes
    ----------
    ax_ : ndarray of two Axes
        The probabilities, and the RMS.
    figure_ : Figure
    """

    diagnosis: Diagnosis

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        recording: Any,
        fs: float | None = None,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Diagnose a recording, and plot the result.

        Parameters
        ----------
        estimator : classifier
            Any that :func:`diagnose` accepts.
        recording, fs, **options
            As for :func:`diagnose`.
        ax : Axes or two Axes, default=None
            As in :meth:`plot`.
        """
        return cls(diagnose(estimator, recording, fs, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot on two Axes, in one that is divided, or in a new figure. Return the display."""
        diagnosis, size = self.diagnosis, _compute_timeline_size(self.diagnosis)
        heights = (size[1] - RMS_PANEL_HEIGHT - MARGIN_HEIGHT, RMS_PANEL_HEIGHT)
        self.figure_, self.ax_ = make_axes(ax, (2, 1), size, height_ratios=heights)
        proba_ax, rms_ax = self.ax_

        # Windows overlap, so adjacent cells meet midway between the windows' centres.
        starts, duration = diagnosis.window_starts, diagnosis.window_duration
        centers = starts + duration / 2
        time_edges = np.r_[starts[0], (centers[1:] + centers[:-1]) / 2, starts[-1] + duration]
        class_edges = np.arange(len(diagnosis.classes) + 1) - 0.5
        style = {"cmap": "Blues", "vmin": 0, "vmax": 1, "rasterized": True}
        mesh = proba_ax.pcolormesh(time_edges, class_edges, diagnosis.window_proba.T, **style)
        class_names = [str(label) for label in diagnosis.classes]
        proba_ax.set_yticks(range(len(class_names)), class_names, **LITERAL_TEXT)
        proba_ax.set(xlim=time_edges[[0, -1]], ylim=class_edges[[-1, 0]])
        proba_ax.tick_params(labelbottom=False)
        add_title(proba_ax, diagnosis.headline)
        add_colorbar(mesh, self.ax_, "Probability")

        colors, line_styles = cycle(COLORS), cycle(("-", *LINE_STYLES))
        names, handles = [sensor.sensor for sensor in diagnosis.machine.sensors], {}
        if len(names) != diagnosis.window_rms.shape[1]:  # a decomposer's modes
            names = [f"channel {channel}" for channel in range(diagnosis.window_rms.shape[1])]
        for name, rms in zip(names, diagnosis.window_rms.T, strict=True):
            style = {"color": next(colors), "linestyle": next(line_styles)}
            handles[name] = rms_ax.stairs(rms, time_edges, baseline=None, **style)
        rms_ax.set(xlabel="Time (s)", ylabel="RMS\n(signal's unit)", xlim=time_edges[[0, -1]])
        rms_ax.set_ylim(0, 1.15 * (diagnosis.window_rms.max() or 1))
        if len(handles) > 1:
            add_legend(rms_ax, handles, ncols=4, fontsize="small")
        return self


def _compute_timeline_size(diagnosis: Diagnosis) -> tuple[float, float]:
    """Return the figure's width and height in inches. The height grows with the class count."""
    return 9, max(1.8, 0.25 * len(diagnosis.classes)) + RMS_PANEL_HEIGHT + MARGIN_HEIGHT


def format_reason(diagnosis: Diagnosis) -> str:
    """Return the diagnosis's ``reason``, with the sensors' names in place of channel indices."""
    names = {str(sensor.channel): sensor.sensor for sensor in diagnosis.machine.sensors}
    return CHANNEL_REFERENCE.sub(lambda match: names.get(match[1], match[0]), diagnosis.reason)


def build_diagnosis_report(diagnosis: Diagnosis, title: str | None = None) -> Report:
    """Return the report, under the heading ``title`` or else the recording's file name."""
    figures, evidence, display = {}, [], None
    if diagnosis.envelope is not None and diagnosis.evidence is not None:
        display, table = diagnosis.envelope(), diagnosis.evidence
        display.evidence = table[table["row"] == display.evidence["row"].iloc[0]]  # has `sensor`
        if display.evidence["band_high"].any():  # 0 if the signal could not be analysed
            evidence = list(display.evidence.itertuples())
    has_timeline = display is None or len(diagnosis.window_starts) > 1
    if has_timeline:
        plot, size = DiagnosisDisplay(diagnosis).plot, _compute_timeline_size(diagnosis)
        figures["The class probabilities over time"] = encode_figure(plot, size)
    top_classes = pd.Series(diagnosis.proba, diagnosis.classes).nlargest(MAX_LISTED_CLASSES)
    sensors = diagnosis.machine.sensors
    variables = {
        "title": title or diagnosis.settings.get("recording", "Machine diagnosis"),
        "figures": figures,
        "settings": diagnosis.settings,
        "diagnosis": diagnosis,
        "reason": format_reason(diagnosis),
        "units": {sensor.sensor: sensor.unit for sensor in sensors},
        "rpm": 60 * diagnosis.machine.excerpt.shaft_frequency,
        "charts": make_diagnosis_charts(diagnosis, display),
        "evidence": evidence,
        "has_timeline": has_timeline,
        "top_classes": list(top_classes.items()),
    }
    return Report("diagnosis.html", variables)
