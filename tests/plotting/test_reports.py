import re
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import sdpkit as sk

MARKUP_NAME = '<b>$\\nonsense$ & "Ü"</b>'


class ParsedPage(HTMLParser):
    """A page's tags, linked sources, and text with whitespace collapsed."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


def check_report(html, headline, severity):
    """Assert that a report is complete, self-contained and escaped. Return its text."""
    page = ParsedPage(html)
    assert re.search(rf"{re.escape(headline)}.*Explanation.*Figures.*Settings", page.text)
    assert f'<h1 class="sdpkit-{severity}">' in html
    assert page.sources
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert not {"b", "script", "link"} & set(page.tags)
    assert not plt.get_fignums()
    return page.text


@pytest.fixture(scope="module")
def trend(signals):
    """Three healthy snapshots, three with an outer-race fault, and one without a signal."""
    orders = {MARKUP_NAME: signals.orders[0]["outer"]}
    monitor = sk.HealthMonitor(signals.fs, orders=orders, rpm=1800, immediate=None)
    X = [*signals.data[:3], *signals.data[6:9], 0 * signals.data[0]]
    return monitor.fit(X[:3]).track(X, pd.date_range("2025-01-01", periods=7, tz="Europe/Paris"))


def test_trend_report_states_the_alarm_and_escapes_names(trend, tmp_path):
    display = sk.TrendDisplay(trend, title=MARKUP_NAME, channel_names=[MARKUP_NAME])
    display.to_html(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    text = check_report(html, f"Alarm on {MARKUP_NAME}: {MARKUP_NAME} fault", "alarm")
    assert "2025-01-07 00:00, is unknown" in text
    assert f"2025-01-06 00:00 {trend['health_index'][5]:.2f} {MARKUP_NAME} {MARKUP_NAME}" in text
    assert display._repr_html_() in html


@pytest.mark.parametrize(("rows", "state"), [([0], "normal"), ([0, 3], "watch"), ([6], "unknown")])
@pytest.mark.parametrize("has_dates", [True, False])
def test_trend_report_headline_is_the_current_state(trend, rows, state, has_dates):
    subset = trend.iloc[rows] if has_dates else trend.iloc[rows].assign(time=rows)
    check_report(sk.TrendDisplay(subset).to_html(), state.capitalize(), state)


@pytest.mark.parametrize("method", ["plot", "to_html"])
def test_invalid_trend_raises_value_error(trend, method):
    for invalid_trend in (trend[:0], trend.drop(columns="time")):
        with pytest.raises(ValueError, match=r"trend must be a table from HealthMonitor\.track"):
            getattr(sk.TrendDisplay(invalid_trend), method)()


def test_trend_panels_plot_the_table_columns(trend):
    depth_column = f"depth_{MARKUP_NAME}"
    index_ax, depth_ax, waterfall_ax = sk.TrendDisplay(trend).plot().ax_
    np.testing.assert_array_equal(index_ax.lines[0].get_ydata(), trend["health_index"])
    np.testing.assert_array_equal(depth_ax.lines[0].get_ydata(), trend[depth_column])
    actual = waterfall_ax.collections[0].get_array().filled(np.nan)
    np.testing.assert_array_equal(actual.T, trend.filter(regex="^band_"))
    assert len(sk.TrendDisplay(trend.drop(columns=depth_column)).plot().ax_) == 2
