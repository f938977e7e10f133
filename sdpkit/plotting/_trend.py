"""The plot and the HTML report of a health trend. ``templates/trend.html`` has the text."""

import json
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit.plotting import _trend_panels as panels
from sdpkit.plotting._axes import add_title
from sdpkit.plotting._report import Report, encode_figure, format_time
from sdpkit.plotting._style import format_fault_phrase
from sdpkit.signal._severity import ALARM, NORMAL

REQUIRED_COLUMNS = ["time", "health_index", "state", "channel"]
MAX_LISTED_EVENTS = 8  # alarms, repairs, and reasons of unknown snapshots
MIN_BANDWIDTH = 5000  # in Hz: early bearing defects excite resonances up to this and beyond


@dataclass(eq=False, repr=False)
class TrendDisplay:
    """Plot a machine's health index, its faults' modulation depths, and its spectral change.

    The depths and the spectrum are those of each snapshot's worst sensor. In a notebook, a display
    that is not yet plotted shows the report of :meth:`to_html`.

    Parameters
    ----------
    trend : DataFrame
        From :meth:`HealthMonitor.track`, or its ``trend_``. One that was read from CSV lacks the
        ``attrs``, which hold the report's settings and spectra.
    title : str, default=None
        The heading, such as the machine's name.
    channel_names : sequence of str, default=None
        As from :func:`load_history`. None numbers the sensors.

    Attributes
    ----------
    ax_ : ndarray of Axes
        The health index, the modulation depths if there are any, and the waterfall.
    figure_ : Figure
    """

    trend: pd.DataFrame
    _: KW_ONLY
    title: str | None = None
    channel_names: Sequence[str] | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, times: Any = None, *, ax: Any = None) -> Self:
        """Track snapshots with a copy of a fitted :class:`HealthMonitor`, and plot the result."""
        return cls(copy(estimator).track(X, times)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot on an Axes per panel, in one that is divided, or in a new figure. Return self."""
        trend = self._check_trend()
        headline = self._format_headline(trend)
        times, zone = panels.convert_times(trend["time"])
        depths = trend.filter(regex="^depth_").dropna(axis=1, how="all")
        self.figure_, self.ax_ = panels.make_time_axes(ax, 2 if depths.empty else 3, times, zone)
        panels.plot_health_index(self.ax_[0], times, trend)
        if not depths.empty:
            panels.plot_depths(self.ax_[1], times, depths)
        panels.plot_waterfall(self.ax_[-1], times, trend.filter(regex="^band_"))
        add_title(self.ax_[0], f"{self.title}: {headline}" if self.title else headline)
        return self

    def to_html(self, path: str | os.PathLike | None = None) -> str | None:
        """Write the report as one self-contained HTML page. Without ``path``, return it."""
        return self._build_report().render_page(path)

    def _repr_html_(self) -> str | None:
        return None if hasattr(self, "figure_") else self._build_report().render_fragment()

    def _check_trend(self) -> pd.DataFrame:
        """Return the trend with the types of :meth:`HealthMonitor.track`, as after a CSV file."""
        trend = self.trend
        if trend.empty or not set(REQUIRED_COLUMNS) <= set(trend.columns):
            raise ValueError(
                "trend must be a table from HealthMonitor.track, with one row or more and the "
                f"columns {REQUIRED_COLUMNS}, but it has {len(trend)} rows and {list(trend)}."
            )
        n_channels = 1 + max([trend["channel"].max(), *_list_channels(trend)])
        names = self.channel_names
        if names is not None and (np.ndim(names) != 1 or len(names) < n_channels):
            raise ValueError(f"channel_names must name {n_channels} channel(s), not {names!r}.")
        trend = trend.reset_index(drop=True)
        defaults = {"fault": "", "reason": "", "severity": trend["state"], "repair": False}
        for name, default in defaults.items():
            trend[name] = trend[name].astype(object).fillna(default) if name in trend else default
        trend["time"] = _parse_times(trend["time"])
        return trend

    def _build_report(self) -> Report:
        trend = self._check_trend()
        episodes = _split_episodes(trend)
        unknown_reasons = trend["reason"][trend["state"] == UNKNOWN].value_counts()
        bandwidth = panels.get_band_edges(trend)[-1]
        variables = {
            "title": self.title or "Machine condition",
            "figures": self._encode_figures(trend),
            "settings": trend.attrs.get("settings", {}),
            "trend": trend,
            "headline": self._format_headline(trend),
            "snapshot": _find_deciding_snapshot(trend),
            "episode": _find_current_episode(trend),
            "alarms": [item for item in episodes if item.state == ALARM][-MAX_LISTED_EVENTS:],
            "repairs": trend["time"][trend["repair"].astype(bool)].tolist()[-MAX_LISTED_EVENTS:],
            "unknown_reasons": unknown_reasons.head(MAX_LISTED_EVENTS).to_dict(),
            "low_bandwidth": bandwidth if 0 < round(bandwidth) < MIN_BANDWIDTH else None,
            "get_sensor_name": self._get_sensor_name,
        }
        return Report("trend.html", variables)

    def _encode_figures(self, trend: pd.DataFrame) -> dict[str, Any]:
        """Return the report's figures by their alt texts."""
        alt_text = "The health index, the modulation depths and the spectrum over time"
        figures = {alt_text: encode_figure(copy(self).plot, (9, 7))}
        if channels := _list_channels(trend):
            names = {channel: self._get_sensor_name(channel) for channel in channels}
            units = _get_units(trend.attrs.get("settings", {}).get("unit"), channels)
            plot = partial(panels.plot_sensor_levels, trend=trend, names=names, units=units)
            size = (9, 4.8 if "iso_class" in trend else 2.6)
            figures["Each sensor's RMS and velocity over time"] = encode_figure(plot, size)
        spectra = json.loads(trend.attrs.get("spectra") or "{}")
        # A slice of a trend keeps the attrs of the whole, whose last snapshot it may lack.
        times = [time for time in trend["time"] if str(time) == spectra.get("time")]
        if times:
            title = f"{self._get_sensor_name(spectra['channel'])}, {format_time(times[0])}"
            plot = partial(panels.plot_spectra, spectra=spectra, title=title)
            figures["The latest spectra over the baseline's"] = encode_figure(plot, (9, 7))
        return figures

    def _get_sensor_name(self, channel: int) -> str:
        names = self.channel_names
        return f"channel {channel}" if names is None else str(names[channel])

    def _format_headline(self, trend: pd.DataFrame) -> str:
        episode, snapshot = _find_current_episode(trend), _find_deciding_snapshot(trend)
        headline = snapshot["state"].capitalize()
        if episode and episode.state != NORMAL:
            headline += f" on {self._get_sensor_name(snapshot['channel'])}"
            headline += (
                f": {format_fault_phrase(str(snapshot['fault']))}" if snapshot["fault"] else ""
            )
        if snapshot["severity"] != snapshot["state"] and snapshot.get("zone") in ("C", "D"):
            headline = "No increase" if snapshot["state"] == NORMAL else headline
            headline += f"; the vibration is in zone {snapshot['zone']}"
        return headline


class Episode(NamedTuple):
    """Consecutive snapshots in one state, without a repair. Unknown ones do not interrupt it."""

    state: str
    snapshots: pd.DataFrame

    @property
    def channel(self) -> int:
        """The channel that is most often the worst."""
        return self.snapshots["channel"].mode().iloc[0]

    @property
    def fault(self) -> str:
        """The most frequent fault on that channel, or an empty string."""
        faults = self.snapshots["fault"][self.snapshots["channel"] == self.channel]
        return str(next(iter(faults[faults != ""].mode()), ""))


def _split_episodes(trend: pd.DataFrame) -> list[Episode]:
    known = trend.assign(n_repairs=trend["repair"].astype(int).cumsum())[trend["state"] != UNKNOWN]
    keys = known[["state", "n_repairs"]]
    runs = known.groupby((keys != keys.shift()).any(axis=1).cumsum())
    return [Episode(run["state"].iloc[0], run) for _, run in runs]


def _find_current_episode(trend: pd.DataFrame) -> Episode | None:
    """Return the last episode, or None if the current state is unknown."""
    is_current = _find_deciding_snapshot(trend)["state"] != UNKNOWN
    return _split_episodes(trend)[-1] if is_current else None


def _find_deciding_snapshot(trend: pd.DataFrame) -> pd.Series:
    """Return the last row, or that of an alarm which only unknown rows without a repair follow."""
    known = trend[trend["state"] != UNKNOWN]
    if known.empty or trend["repair"].iloc[known.index[-1] + 1 :].any():
        return trend.iloc[-1]
    return (known if known["state"].iloc[-1] == ALARM else trend).iloc[-1]


def _list_channels(trend: pd.DataFrame) -> list[int]:
    return [int(name.removeprefix("rms_")) for name in trend.filter(regex=r"^rms_\d+$")]


def _get_units(unit: Any, channels: list[int]) -> dict[int, str]:
    """Return each channel's unit, or an empty string, from the monitor's parameter ``unit``."""
    if unit is None or isinstance(unit, str):
        return dict.fromkeys(channels, unit or "")
    indices = range(len(unit)) if len(unit) == len(channels) else channels
    return {channel: unit[index] or "" for channel, index in zip(channels, indices, strict=True)}


def _parse_times(times: pd.Series) -> pd.Series:
    """Convert text or datetime objects. Several UTC offsets are converted to UTC."""
    if times.dtype.kind != "O" or pd.api.types.is_number(times.iloc[0]):
        return times
    if "days" in str(times.iloc[0]):
        return pd.to_timedelta(times)
    try:
        return pd.to_datetime(times, format="ISO8601")
    except ValueError:
        return pd.to_datetime(times, format="ISO8601", utc=True)
