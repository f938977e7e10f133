"""The ranking and the HTML report of many machines. ``templates/route.html`` has the text."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit._validation.parameters import check_count
from sdpkit.diagnosis import Diagnosis
from sdpkit.plotting._charts import Chart, make_chart
from sdpkit.plotting._diagnosis_report import build_diagnosis_report, format_reason
from sdpkit.plotting._report import Report
from sdpkit.plotting._trend import TrendDisplay
from sdpkit.signal._severity import ALARM, SEVERITIES, SEVERITY_ACTIONS

UNKNOWN_ACTION = "Check the measurement, and repeat it."


class RouteRow(NamedTuple):
    """A row of ``RouteReport.table``, which documents the fields."""

    severity: str
    summary: str
    action: str
    reason: str = ""
    time: Any = None
    sensor: str = ""
    zone: str = UNKNOWN
    velocity_rms: float = np.nan
    dominant: str = UNKNOWN
    health_index: float = np.nan


class Urgency(NamedTuple):
    """The sort key of a machine, in descending order of precedence."""

    severity: int  # the index in SEVERITIES
    is_in_zone_d: bool = False
    bearing_severity: int = 0  # the index in SEVERITIES
    amplitude: float = 0.0  # of a bearing fault's impacts
    level: float = 0.0  # the velocity or the health index, over its alarm limit


@dataclass(eq=False, repr=False)
class RouteReport:
    """Rank the diagnoses and trends of many machines, and write them as one page.

    Machines are ordered by severity: danger, alarm, watch, unknown and normal. Within a severity,
    those in zone D come first, then bearing faults by their amplitude, and then the others by their
    velocity or health index relative to its alarm limit.

    Parameters
    ----------
    results : mapping
        By machine name: a :class:`Diagnosis`; a trend from :meth:`HealthMonitor.track`, or its
        :class:`TrendDisplay`; or the exception that prevented a result, which ranks as unknown.

    Attributes
    ----------
    table : DataFrame
        Indexed by machine name, most urgent first: ``severity``, ``summary``, ``action``, the
        ``reason`` for anything unknown, the ``time`` of the measurement, the ``sensor`` of the
        finding, the ISO ``zone``, the highest ``velocity_rms`` in mm/s, the ``dominant`` component,
        and a trend's ``health_index``.

    Examples
    --------
    >>> import sdpkit as sk
    >>> signals = sk.make_bearing_signals(1, faults=["healthy", "outer"], random_state=0)
    >>> model = sk.FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm=1800)
    >>> fan, pump = (sk.diagnose(model, 0.1 * x, unit="g") for x in signals.data)
    >>> RouteReport({"fan 2": fan, "pump 7": pump}).table["severity"].to_dict()
    {'pump 7': 'alarm', 'fan 2': 'normal'}
    """

    results: Mapping[Hashable, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.results, Mapping) or not self.results:
            raise ValueError(
                "results must map the names of one or more machines to their results, but it is "
                f"{'empty' if isinstance(self.results, Mapping) else type(self.results).__name__}."
            )
        self.results = dict(self.results)
        entries = {name: _summarize_result(name, result) for name, result in self.results.items()}
        names = sorted(entries, key=lambda name: entries[name][1], reverse=True)
        self._rows = {name: entries[name][0] for name in names}
        index = pd.Index(names, name="machine", tupleize_cols=False)
        self.table = pd.DataFrame(list(self._rows.values()), index=index)

    def __repr__(self) -> str:
        return self.table[["severity", "summary"]].to_string()

    def _repr_html_(self) -> str:
        return self.table.to_html(na_rep="", float_format="{:.3g}".format)

    def to_html(
        self,
        path: str | os.PathLike | None = None,
        *,
        title: str | None = None,
        max_figures: int = 10,
    ) -> str | None:
        """Export the table and each machine's report as one self-contained HTML page.

        Parameters
        ----------
        path : path, default=None
            The file. None returns the page as a string.
        title : str, default=None
            The route's name.
        max_figures : int, default=10
            The number of machines, most urgent first, whose trends or timelines are drawn. These
            need matplotlib, and take seconds each. A later trend shows its health index only. The
            waveform and spectra of a diagnosis are always drawn.
        """
        n_remaining, sections = check_count("max_figures", max_figures, minimum=0), {}
        for name in self._rows:
            if (report := _build_machine_report(str(name), self.results[name])) is not None:
                variables = {**report.variables, "is_embedded": True}
                if variables["figures"] and (n_remaining := n_remaining - 1) < 0:
                    variables |= {"figures": {}, "omits_figures": True}
                    if "trend" in variables:
                        variables["charts"] = _make_index_charts(variables["trend"])
                sections[name] = report._replace(variables=variables).render_fragment()
        counts = self.table["severity"].value_counts()
        variables = {
            "title": title or "Route report",
            "rows": self._rows,
            "counts": {name: counts[name] for name in reversed(SEVERITIES) if name in counts},
            "sections": sections,
        }
        return Report("route.html", variables).render_page(path)


def _build_machine_report(name: str, result: Any) -> Report | None:
    if isinstance(result, Exception):
        return None
    if isinstance(result, Diagnosis):
        return build_diagnosis_report(result, name)
    display = result if isinstance(result, TrendDisplay) else TrendDisplay(result)
    return replace(display, title=name)._build_report()


def _summarize_result(name: Hashable, result: Any) -> tuple[RouteRow, Urgency]:
    if isinstance(result, Diagnosis):
        return _summarize_diagnosis(result)
    if isinstance(result, pd.DataFrame | TrendDisplay):
        try:
            return _summarize_trend(
                result if isinstance(result, TrendDisplay) else TrendDisplay(result)
            )
        except ValueError as error:
            raise ValueError(f"results[{name!r}]: {error}") from error
    if isinstance(result, Exception):
        rank = SEVERITIES.index(UNKNOWN)
        row = RouteRow(UNKNOWN, "No result", UNKNOWN_ACTION, str(result))
        return row, Urgency(rank, bearing_severity=rank)
    raise ValueError(
        f"results[{name!r}] must be a Diagnosis, a trend, a TrendDisplay or an exception, not "
        f"{type(result).__name__}."
    )


def _summarize_diagnosis(diagnosis: Diagnosis) -> tuple[RouteRow, Urgency]:
    machine, bearing, highest = diagnosis.machine, diagnosis.bearing, diagnosis.machine.highest
    row = RouteRow(
        severity=diagnosis.severity,
        summary=diagnosis.summary,
        action=diagnosis.action,
        reason=format_reason(diagnosis) or machine.reason,
        time=diagnosis.time,
        sensor=bearing.sensor or ("" if np.isnan(highest.velocity_rms) else highest.sensor),
        zone=machine.zone,
        velocity_rms=highest.velocity_rms,
        dominant=machine.dominant,
    )
    return row, Urgency(
        severity=SEVERITIES.index(row.severity),
        is_in_zone_d=row.zone == "D",
        bearing_severity=SEVERITIES.index(bearing.severity),
        amplitude=0 if row.zone == "D" else bearing.amplitude,
        level=np.nan_to_num(row.velocity_rms / machine.machine_class.boundaries[1]),
    )


def _summarize_trend(display: TrendDisplay) -> tuple[RouteRow, Urgency]:
    report = display._build_report()
    severity = report.render_block("severity")
    snapshot = report.variables["snapshot"]
    velocities = snapshot.filter(regex=r"^velocity_\d+$").astype(float)
    row = RouteRow(
        severity=severity,
        summary=report.render_block("headline"),
        action=SEVERITY_ACTIONS.get(severity, UNKNOWN_ACTION),
        reason=snapshot["reason"] if severity == UNKNOWN else "",
        time=snapshot["time"],
        sensor=display._get_sensor_name(snapshot["channel"]),
        zone=snapshot.get("zone", UNKNOWN),
        velocity_rms=velocities.max(),
        health_index=snapshot["health_index"],
    )
    rank = SEVERITIES.index(severity)
    return row, Urgency(
        severity=rank,
        is_in_zone_d=row.zone == "D",
        bearing_severity=min(rank, SEVERITIES.index(ALARM)) if snapshot["fault"] else 0,
        level=np.nan_to_num(row.health_index),
    )


def _make_index_charts(trend: pd.DataFrame) -> list[Chart]:
    """Return a chart of the health index, which replaces the figures of a trend."""
    values = np.array(trend["health_index"], float)
    if len(values := values[np.isfinite(values)]) == 0:
        return []
    chart = make_chart(
        np.arange(1, len(values) + 1),
        values,
        caption="The health index, and its alarm limit",
        xlabel="Valid snapshot",
        ylabel="Health index",
        limit=1,
    )
    return [chart]
