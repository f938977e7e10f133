"""The sensors' levels, the spectra, repairs and the bandwidth in the report of a trend."""

import io
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import sdpkit as sk
from sdpkit.plotting import _trend, _trend_panels

FS, DAYS = 12_000, pd.date_range("2025-03-01", periods=6)
OPTIONS = {"duration": 0.5, "n_channels": 2, "rpm_spread": 0, "random_state": 0}
SIGNALS = sk.make_bearing_signals(10, faults=["healthy", "outer"], **OPTIONS)
X = 0.1 * np.array(SIGNALS.data)


@pytest.fixture(scope="module")
def trend():
    """Three faulty snapshots, a stop, a repair and two healthy snapshots."""
    monitor = sk.HealthMonitor(FS, orders=SIGNALS.orders[0], rpm=1800, unit="g", group=2)
    monitor.fit(X[:8]).record_repair(DAYS[4])
    return monitor.track([*X[-3:], 0 * X[0], *X[8:10]], DAYS)


@pytest.fixture
def render_text(monkeypatch):
    """Return a function that renders a report without drawing its figures."""
    monkeypatch.setattr(_trend, "encode_figure", lambda plot, size: "")
    return lambda trend, **options: " ".join(sk.TrendDisplay(trend, **options).to_html().split())


def test_report_has_three_figures(trend):
    html = sk.TrendDisplay(trend).to_html()
    assert len(re.findall(r'<img alt="[^"]+" src="data:image/png;base64,iVBOR', html)) == 3


def test_slice_without_the_last_snapshot_has_no_spectra(trend, render_text):
    assert "latest spectra" not in render_text(trend[:3])


@pytest.mark.parametrize("length", [3, 4, 6])
def test_trend_from_csv_gives_the_same_report(trend, render_text, length):
    reloaded = pd.read_csv(io.StringIO(trend[:length].to_csv()))
    assert not re.search(r"\bnan\b", render_text(reloaded))
    reloaded.attrs = trend.attrs
    assert render_text(reloaded) == render_text(trend[:length])


def test_trend_from_csv_is_plotted_over_dates(trend):
    display = sk.TrendDisplay(pd.read_csv(io.StringIO(trend.to_csv()))).plot()
    np.testing.assert_array_equal(display.ax_[0].lines[0].get_xdata(), DAYS)


@pytest.mark.parametrize("names", [["Drive end"], "DE"])
def test_too_few_channel_names_raise_value_error(trend, names):
    with pytest.raises(ValueError, match="channel_names must name 2 channel"):
        sk.TrendDisplay(trend, channel_names=names).to_html()


def test_report_lists_zone_repair_and_unknown_snapshots(trend, render_text):
    text = render_text(trend)
    assert f"in zone {trend['zone'].iloc[-1]} of ISO 20816-3 for group 2" in text
    assert "after each repair: 2025-03-05" in text
    assert "<td>1</td><td>the sensor is dead" in text
    assert "bandwidth" not in text


def test_alarm_persists_through_a_stop_until_a_repair(trend, render_text):
    assert "Alarm on channel" in render_text(trend[:4])
    assert "Alarm on channel" not in render_text(trend[:4].assign(repair=[0, 0, 0, 1]))


def test_report_states_what_a_low_bandwidth_cannot_show(render_text):
    trend = sk.HealthMonitor(2560).fit(X[:3]).track(X[3:4])
    assert "The bandwidth is only 1280 Hz" in render_text(trend)


def test_velocities_are_plotted_over_the_zones(trend):
    figure, ax = plt.subplots()
    _trend_panels.plot_sensor_levels(ax, trend, {0: "DE", 1: "FE"}, {0: "g", 1: "g"})
    rms_ax, velocity_ax = figure.axes
    np.testing.assert_array_equal(rms_ax.lines[1].get_ydata(), trend["rms_1"])
    np.testing.assert_array_equal(velocity_ax.lines[1].get_ydata(), trend["velocity_1"])
    assert [patch.get_y() for patch in velocity_ax.patches] == [0, 2.3, 4.5, 7.1]


def test_spectra_show_a_new_tone_and_the_fault_frequency():
    x = X[-1] + 0.5 * np.sin(2 * np.pi * 200 * np.arange(X.shape[-1]) / FS)
    spectra = json.loads(sk.HealthMonitor(FS).fit(X[:8]).track([x]).attrs["spectra"])
    figure, ax = plt.subplots()
    _trend_panels.plot_spectra(ax, spectra, "DE")
    (latest, baseline), (envelope, _) = (
        [line.get_xydata() for line in panel.lines] for panel in figure.axes[1:]
    )
    peak = latest[:, 1].argmax()
    assert latest[peak] == pytest.approx([200, 0.5], rel=0.03)
    assert baseline[peak, 1] < 0.05
    outer_frequency = 30 * SIGNALS.orders[0]["outer"]
    assert envelope[envelope[:, 1].argmax(), 0] == pytest.approx(outer_frequency, rel=0.03)
