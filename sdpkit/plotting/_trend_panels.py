"""The panels of a health trend's figures. Each takes the columns of the trend table."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit.plotting._axes import LEGEND_AT_RIGHT, add_colorbar, add_legend, add_title, make_axes
from sdpkit.plotting._signal_plots import mark_shaft_harmonics, plot_spectrum
from sdpkit.plotting._style import format_fault_label, get_series_style
from sdpkit.signal._iso_zones import ZONE_BOUNDARIES

STATE_COLORS = {"normal": "#009E73", "watch": "#E69F00", "alarm": "#D55E00"}
STATE_MARKERS = {"normal": ".", "watch": "^", "alarm": "s"}
MAX_WATERFALL_COLUMNS = 1000  # a longer history is averaged in blocks
# The waterfall's colour range is this quantile of the absolute change, and at least this many dB.
COLOR_LIMIT_QUANTILE, MIN_COLOR_LIMIT_DB = 0.99, 6
ZONE_COLORS = {"A": "#009E73", "B": "#56B4E9", "C": "#E69F00", "D": "#D55E00"}
SPECTRUM_STYLES = {
    "baseline": {"color": "#56B4E9", "lw": 1.6, "zorder": 2},
    "latest": {"color": "0.1", "lw": 0.6},
}
MAX_LOW_FREQUENCY, MAX_LOW_ORDER = 1000, 12  # of the low-frequency spectrum, in Hz and in orders
N_FAULT_HARMONICS = 3.3  # that the envelope spectrum shows, with a margin


def make_time_axes(ax: Any, n_panels: int, times: np.ndarray, zone: tzinfo | None) -> Any:
    """Return the figure, and stacked Axes that share one time axis."""
    figure, axes = make_axes(ax, (n_panels, 1), (9, 2.3 * n_panels + 0.6))
    for panel in axes[1:]:
        panel.sharex(axes[0])
    for panel in axes[:-1]:
        panel.tick_params(labelbottom=False)
    _format_time_axis(axes[-1], times, zone)
    return figure, axes


def get_band_edges(trend: pd.DataFrame) -> np.ndarray:
    """Return the edges in Hz of the columns ``band_<centre>``, which are equal and start at 0."""
    centers = np.array([float(name.removeprefix("band_")) for name in trend.filter(regex="^band_")])
    return np.r_[0, centers + centers[:1]]


def mark_repairs(ax: Any, times: np.ndarray, trend: pd.DataFrame) -> dict[str, Any]:
    """Draw a line at each repair, and return the legend's entry if there is any."""
    style = {"color": "#0072B2", "ls": "-.", "lw": 1.2}
    lines = [ax.axvline(time, **style) for time in times[trend["repair"].to_numpy(bool)]]
    return {"repair": lines[0]} if lines else {}


def plot_sensor_levels(
    ax: Any, trend: pd.DataFrame, names: Mapping[int, str], units: Mapping[int, str]
) -> None:
    """Plot each sensor's RMS, and its velocity over the ISO zones. The mappings are by channel."""
    times, zone = convert_times(trend["time"])
    has_velocity = trend.filter(regex="^velocity_").notna().any(axis=None)
    _, axes = make_time_axes(ax, 1 + has_velocity, times, zone)
    for panel, quantity in zip(axes, ("rms", "velocity"), strict=False):
        handles = {}
        for index, (channel, name) in enumerate(names.items()):
            label = f"{name} ({units[channel]})" if quantity == "rms" and units[channel] else name
            values = trend[f"{quantity}_{channel}"].to_numpy()
            (handles[label],) = panel.plot(times, values, ms=2, lw=0.6, **get_series_style(index))
        handles |= mark_repairs(panel, times, trend)
        add_legend(panel, handles, fontsize="small", **LEGEND_AT_RIGHT)
    axes[0].set(ylabel="RMS", ylim=(0, None))
    if has_velocity:
        _draw_zones(axes[1], trend["iso_class"].dropna().iloc[-1])


def _draw_zones(ax: Any, iso_class: str) -> None:
    group, support = iso_class.split()
    boundaries = ZONE_BOUNDARIES[int(group), support]
    edges = [0, *boundaries, max(ax.get_ylim()[1], 1.25 * boundaries[-1])]
    for (zone, color), low, high in zip(ZONE_COLORS.items(), edges, edges[1:], strict=False):
        ax.axhspan(low, high, color=color, alpha=0.18, lw=0)
        ax.text(0.005, (low + high) / 2, zone, transform=ax.get_yaxis_transform(), va="center")
    ax.set(ylabel="Velocity RMS (mm/s)", ylim=(0, edges[-1]))
    add_title(ax, f"Zones of ISO 20816-3 for group {group}, {support} support")


def plot_spectra(ax: Any, spectra: Mapping[str, Any], title: str) -> None:
    """Plot the decoded ``attrs["spectra"]``: the spectrum, its low end, and the envelope's."""
    _, (whole_ax, low_ax, envelope_ax) = make_axes(ax, (3, 1), (9, 7))
    shaft_frequency, orders, unit = (spectra[key] for key in ("shaft_frequency", "orders", "unit"))
    low_limit, envelope_limit = MAX_LOW_FREQUENCY, np.inf
    if shaft_frequency:
        low_limit = MAX_LOW_ORDER * shaft_frequency
        envelope_limit = max(
            low_limit, N_FAULT_HARMONICS * shaft_frequency * max([0, *orders.values()])
        )
    ylabel = f"Amplitude ({unit})" if unit else "Amplitude"
    whole_ax.set_yscale("log")
    handles = _plot_curves(whole_ax, spectra["curves"], 0, np.inf, ylabel)
    _plot_curves(low_ax, spectra["curves"], 0, low_limit, ylabel)
    _plot_curves(envelope_ax, spectra["curves"], 1, envelope_limit, "Modulation depth")
    add_legend(whole_ax, handles, loc="upper right", ncols=2, fontsize="small")
    add_title(whole_ax, f"Spectrum of {title}")
    add_title(low_ax, "The same spectrum at low frequencies")
    add_title(
        envelope_ax, "Envelope spectrum of {:.0f} to {:.0f} Hz".format(*spectra["envelope_band"])
    )
    if shaft_frequency:
        mark_shaft_harmonics(low_ax, shaft_frequency)
    if orders:
        _mark_fault_frequencies(envelope_ax, orders, shaft_frequency)


def _plot_curves(
    ax: Any, curves: Mapping[str, Any], index: int, max_frequency: float, ylabel: str
) -> dict[str, Any]:
    """Plot spectrum ``index`` of the latest snapshot and the baseline, and return their lines."""
    handles = {}
    for name, spectra in curves.items():
        step, levels = spectra[index]["frequency_step"], np.array(spectra[index]["levels_db"])
        amplitudes = 10 ** (levels[: 2 + int(min(max_frequency / step, len(levels)))] / 20)
        frequencies = np.arange(len(amplitudes)) * step
        handles[name] = plot_spectrum(ax, frequencies, amplitudes, ylabel, **SPECTRUM_STYLES[name])
    return handles


def _mark_fault_frequencies(ax: Any, orders: Mapping[str, float], shaft_frequency: float) -> None:
    handles = {}
    for index, (fault, order) in enumerate(sorted(orders.items())):
        style = {"color": get_series_style(index)["color"], "ls": ":", "lw": 1.2, "zorder": 1}
        handles[format_fault_label(fault)] = ax.axvline(order * shaft_frequency, **style)
    add_legend(ax, handles, loc="upper right", ncols=4, fontsize="small")


def plot_health_index(ax: Any, times: np.ndarray, trend: pd.DataFrame) -> None:
    health_index, states = trend["health_index"].to_numpy(), trend["state"].to_numpy()
    ax.plot(times, health_index, color="0.6", lw=0.6)
    handles = {}
    for state, color in STATE_COLORS.items():
        style = {"s": 9, "c": color, "marker": STATE_MARKERS[state], "zorder": 3}
        handles[state] = ax.scatter(times[states == state], health_index[states == state], **style)
    if (is_unknown := states == UNKNOWN).any():
        style = {"s": 25, "c": "k", "marker": "x", "zorder": 4, "clip_on": False}
        handles[UNKNOWN] = ax.scatter(times[is_unknown], np.zeros(is_unknown.sum()), **style)
    handles["alarm limit"] = ax.axhline(1, color=STATE_COLORS["alarm"], ls="--", lw=1)
    if (watch_limit := trend.attrs.get("settings", {}).get("watch")) is not None:
        handles["watch limit"] = ax.axhline(watch_limit, color=STATE_COLORS["watch"], ls=":", lw=1)
    handles |= mark_repairs(ax, times, trend)
    ax.set(ylabel="Health index", ylim=(0, 1.1 * np.nanmax(health_index, initial=1.5)))
    add_legend(ax, handles, loc="upper left", ncols=3, fontsize="small")


def plot_depths(ax: Any, times: np.ndarray, depths: pd.DataFrame) -> None:
    handles = {}
    for index, (column, values) in enumerate(depths.items()):
        (line,) = ax.plot(times, values.to_numpy(), ms=2, lw=0.6, **get_series_style(index))
        handles[format_fault_label(column.removeprefix("depth_"))] = line
    ax.set(ylabel="Modulation depth", ylim=(0, None))
    add_legend(ax, handles, loc="upper left", ncols=4, fontsize="small")


def plot_waterfall(ax: Any, times: np.ndarray, bands: pd.DataFrame) -> None:
    """Plot the changes in dB ``(snapshots, bands)``, whose columns are ``band_<centre in Hz>``."""
    n_snapshots = len(times)
    blocks = np.arange(n_snapshots) * min(MAX_WATERFALL_COLUMNS, n_snapshots) // n_snapshots
    change_db = bands.groupby(blocks).mean().to_numpy().T
    starts = times[np.unique(blocks, return_index=True)[1]]
    unit_duration = np.ones_like(starts - starts)[0]  # 1, as a number or a timedelta
    last_duration = np.median(np.diff(starts)) if len(starts) > 1 else unit_duration
    time_edges = np.r_[starts, starts[-1] + last_duration]

    limit_db = np.quantile(np.abs(np.nan_to_num(change_db)), COLOR_LIMIT_QUANTILE)
    limit_db = max(MIN_COLOR_LIMIT_DB, limit_db)
    style = {"cmap": "RdBu_r", "vmin": -limit_db, "vmax": limit_db, "rasterized": True}
    add_colorbar(
        ax.pcolormesh(time_edges, get_band_edges(bands), change_db, **style), ax, "Change (dB)"
    )
    ax.set(ylabel="Frequency (Hz)")


def convert_times(times: pd.Series) -> tuple[np.ndarray, tzinfo | None]:
    """Return numbers, seconds or datetimes, and their time zone. With one, they are in UTC."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):  # local times may go back, as in autumn
        return times.dt.tz_convert(None).to_numpy(), times.dt.tz
    return (times.dt.total_seconds() if times.dtype.kind == "m" else times).to_numpy(), None


def _format_time_axis(ax: Any, times: np.ndarray, zone: tzinfo | None) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if times.dtype.kind != "M":
        ax.set_xlabel("Time or snapshot")
        return
    ax.set_xlabel("Time" if zone is None else f"Time ({zone})")
    ax.xaxis.set_major_locator(locator := AutoDateLocator(tz=zone))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))
