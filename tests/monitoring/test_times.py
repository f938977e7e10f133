"""The types of times that a monitor takes, through to the trend's report."""

import datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import sdpkit as sk

# Daylight-saving time ends between the second and the third, so the local time goes back.
TEXTS = [
    "2025-10-25T08:00:00+02:00",
    "2025-10-26T02:45:00+02:00",
    "2025-10-26T02:15:00+01:00",
    "2025-10-27T08:00:00+01:00",
]
INSTANTS = pd.to_datetime(TEXTS, utc=True)
LOCAL_TIMES = INSTANTS.tz_convert(ZoneInfo("Europe/Berlin"))
DATES = pd.date_range("2025-10-25", periods=4)


@pytest.fixture(scope="module")
def snapshots():
    return sk.make_bearing_signals(10, faults=["healthy"], duration=0.3, random_state=0).data


@pytest.fixture
def monitor(snapshots):
    return sk.HealthMonitor(12_000).fit(snapshots)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (TEXTS, INSTANTS),
        ([datetime.datetime.fromisoformat(text) for text in TEXTS], INSTANTS),
        (list(LOCAL_TIMES.to_pydatetime()), LOCAL_TIMES),
        (pd.Series(LOCAL_TIMES), LOCAL_TIMES),
        (list(DATES.date), DATES),
    ],
    ids=["text", "offsets", "zone", "series", "dates"],
)
def test_track_and_update_accept_dates_and_time_zones(monitor, snapshots, times, expected):
    assert monitor.track(snapshots[:4], times)["time"].tolist() == expected.tolist()
    monitor.track(snapshots[:2], times[:2])
    assert monitor.update(snapshots[2:4], times[2:])["time"].tolist() == expected[2:].tolist()


def test_times_with_and_without_zone_raise_value_error(monitor, snapshots):
    with pytest.raises(ValueError, match="with a time zone and without"):
        monitor.track(snapshots[:2], [TEXTS[0], "2025-10-26"])


def test_report_gives_local_times(monitor, snapshots):
    report = sk.TrendDisplay(monitor.track(snapshots[:4], LOCAL_TIMES)[:1]).to_html()
    assert "2025-10-25 08:00" in report


def test_plot_keeps_the_order_of_concatenated_updates(monitor, snapshots):
    updates = [monitor.update([x], [time]) for x, time in zip(snapshots, TEXTS, strict=False)]
    display = sk.TrendDisplay(pd.concat(updates)).plot()
    assert pd.Index(display.ax_[0].lines[0].get_xdata()).is_monotonic_increasing
    assert display.ax_[-1].get_xlabel() == "Time (UTC)"
