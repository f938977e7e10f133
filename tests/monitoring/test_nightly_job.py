"""A monitor that is loaded, updated from files and saved, night after night."""

import os
import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sdpkit as sk

FS, DAYS = 12_000, pd.date_range("2025-03-01", periods=30)
OPTIONS = {"duration": 0.25, "n_channels": 2, "rpm_spread": 0.002}
HEALTHY = np.array(sk.make_bearing_signals(42, faults=["healthy"], random_state=0, **OPTIONS).data)
FAULT = np.array(sk.make_bearing_signals(30, faults=["outer"], random_state=1, **OPTIONS).data)
MONTH = HEALTHY[12:] + np.r_[np.zeros(18), np.geomspace(0.3, 3, 12)][:, None, None] * FAULT
FITTED_MONITOR = sk.HealthMonitor(FS).fit(HEALTHY[:12])


@pytest.fixture
def monitor():
    return deepcopy(FITTED_MONITOR)


def write_snapshot(directory, day, length=None):
    """Write the snapshot of the index ``day``, truncated to ``length`` bytes."""
    path = directory / f"{DAYS[day]:%Y-%m-%d}.npy"
    np.save(path, MONTH[day])
    path.write_bytes(path.read_bytes()[:length])
    return path


def write_table(path, x, names):
    pd.DataFrame(x.T, columns=names).to_csv(path, index=False)


def test_month_of_nightly_runs_matches_track(monitor, tmp_path, monkeypatch):
    def interrupt_save(descriptor):
        raise KeyboardInterrupt

    def run_job():
        nightly = sk.load_model(model_path)
        rows = nightly.update_from_directory(directory)
        sk.save_model(nightly, model_path)
        return rows

    (directory := tmp_path / "snapshots").mkdir()
    sk.save_model(monitor, model_path := tmp_path / "pump.sdpkit")
    assert run_job().empty
    for day in range(30):
        path = write_snapshot(directory, day, {4: 0, 9: 5000, 20: 5000}.get(day))
        if day == 12:
            shutil.copy(path, path.with_stem(f"{path.stem} copy"))
        if day in (7, 22):
            monkeypatch.setattr(os, "fsync", interrupt_save)
            with pytest.raises(KeyboardInterrupt):
                run_job()
            monkeypatch.undo()
        elif day not in (14, 15):  # a downtime
            assert run_job()["time"].iloc[-1] == DAYS[day]
        if day in (3, 9):
            assert run_job().empty
        if day == 20:  # its transfer completes after the job
            write_snapshot(directory, day)
    history = sk.load_history(directory, fs=FS, exclude="*copy*")
    expected = monitor.track(history.data, history.times)
    assert expected.index[expected["state"] == "unknown"].tolist() == [4, 9]
    assert expected["state"].iloc[[0, -1]].tolist() == ["normal", "alarm"]
    actual = sk.load_model(model_path).trend_
    assert_frame_equal(actual, expected)
    assert actual.attrs == expected.attrs


def test_update_reads_only_new_files(monitor, tmp_path):
    paths = [write_snapshot(tmp_path, day) for day in range(5)]
    history = sk.load_history(tmp_path, fs=FS)
    expected = deepcopy(monitor).track(history.data, history.times)
    monitor.track(history.data[:3], history.times[:3])
    paths[1].unlink()
    assert monitor.update(history.data, history.times)["time"].tolist() == DAYS[3:5].tolist()
    for X, times in [(history.data, history.times), ([], []), ([], None), (MONTH[:0], DAYS[:0])]:
        rows = monitor.update(X, times)
        assert (len(rows), list(rows)) == (0, list(expected))
    assert_frame_equal(monitor.trend_, expected)


def test_invalid_files_cost_one_row_each(monitor, tmp_path):
    rows = [MONTH[0], MONTH[1][:, :1500], MONTH[2][:1], MONTH[3]]
    for day, x in zip(DAYS, rows, strict=False):
        write_table(tmp_path / f"{day:%Y%m%d}.csv", x, ["x", "y"][: len(x)])
    trend = monitor.update_from_directory(tmp_path)
    assert trend["state"].tolist() == ["normal", "unknown", "unknown", "normal"]
    assert "1500 samples" in trend["reason"][1]
    assert "20250303.csv has the channels ['x']" in trend["reason"][2]


def test_units_and_channel_order_follow_the_first_file(monitor, tmp_path):
    expected = deepcopy(monitor).track(MONTH[:3])["health_index"]
    files = [
        (MONTH[0], ["DE (g)", "FE (g)"]),
        (MONTH[1][::-1], ["FE (g)", "DE (g)"]),
        (9.80665 * MONTH[2][::-1], ["FE (m/s2)", "DE (m/s2)"]),
    ]
    for day, (x, names) in zip(DAYS, files, strict=False):
        write_table(path := tmp_path / f"{day:%d.%m.%Y}.csv", x, names)
        monitor.update_from_directory(tmp_path, "%d.%m.%Y")
        path.unlink()
    np.testing.assert_allclose(monitor.trend_["health_index"], expected, atol=1e-4)


def test_files_without_a_time_are_reported(monitor, tmp_path):
    (tmp_path / "latest.csv").touch()
    with pytest.raises(ValueError, match="time_format"):
        monitor.update_from_directory(tmp_path)
    write_snapshot(tmp_path, 0)
    assert len(monitor.update_from_directory(tmp_path, pattern="*.npy")) == 1
    with pytest.warns(UserWarning, match=r"latest\.csv"):
        monitor.update_from_directory(tmp_path)
    with pytest.raises(NotADirectoryError):
        monitor.update_from_directory(tmp_path / "missing")


def test_late_snapshot_gives_one_unknown_row(monitor):
    monitor.track(MONTH[[1, 3]], DAYS[[1, 3]])
    assert monitor.update(MONTH[:5], DAYS[:5])["time"].tolist() == DAYS[[2, 4]].tolist()
    assert monitor.trend_["state"].tolist() == ["normal", "unknown", "normal", "normal"]
    assert monitor.update(MONTH[:5], DAYS[:5]).empty


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC", "+05:30", None])
def test_trend_is_saved_with_its_time_zone(monitor, tmp_path, zone):
    expected = monitor.track(MONTH[:2], DAYS[:2].tz_localize(zone))
    sk.save_model(monitor, tmp_path / "model")
    assert_frame_equal(sk.load_model(tmp_path / "model").trend_, expected)


@pytest.mark.parametrize("times", [None, [5], DAYS[5:6].tz_localize("UTC")])
def test_times_of_another_type_raise_value_error(monitor, times):
    monitor.track(MONTH[:1], DAYS[:1])
    with pytest.raises(ValueError, match="times must be dates without a time zone"):
        monitor.update(MONTH[:1], times)


def test_dates_replace_a_numbered_trend_and_keep_the_alarm(monitor):
    monitor.track(MONTH[-3:])
    assert monitor.update(MONTH[:1], DAYS[:1])["state"].tolist() == ["alarm"]
    assert monitor.trend_["time"].tolist() == [DAYS[0]]


def test_repair_resets_the_alarm_and_is_marked(monitor, tmp_path):
    X, times = [*MONTH[-3:], 0 * MONTH[0], *MONTH[:2]], DAYS[:6]
    monitor.track(X[:4], times[:4])
    monitor.record_repair("2025-03-03 15:00").record_repair("2025-03-03 15:00")
    sk.save_model(monitor, tmp_path / "model")
    monitor = sk.load_model(tmp_path / "model")
    assert monitor.update(X, times)["state"].tolist() == ["normal", "normal"]
    assert monitor.trend_["repair"].tolist() == [False, False, False, True, False, False]
    assert_frame_equal(monitor.trend_, monitor.track(X, times))
    with pytest.raises(ValueError, match="time must be of the trend's type"):
        monitor.record_repair(3)


def test_repair_before_assessed_snapshots_keeps_their_alarm(monitor):
    monitor.track(MONTH[-3:], DAYS[:3])
    assert monitor.record_repair(DAYS[1]).update(MONTH[:1], DAYS[3:4])["state"][0] == "alarm"
    assert monitor.trend_["repair"].tolist() == [False, True, False, False]


def test_refit_baseline_keeps_the_trend(monitor):
    monitor.track(3 * MONTH[:3], DAYS[:3])
    with pytest.raises(ValueError, match="channel count"):
        monitor.refit_baseline(HEALTHY[:12, 0])
    monitor.refit_baseline(3 * HEALTHY[:12]).update(3 * MONTH[:4], DAYS[:4])
    assert monitor.trend_["state"].tolist()[2:] == ["alarm", "normal"]
    assert monitor.fit(HEALTHY[:3]).trend_.empty


def test_file_with_an_overflowing_sample_costs_one_row(monitor, tmp_path):
    write_snapshot(tmp_path, 0), write_snapshot(tmp_path, 2)
    corrupt = MONTH[1].copy()
    corrupt[0, 500] = -1e200
    np.save(write_snapshot(tmp_path, 1), corrupt)
    rows = monitor.update_from_directory(tmp_path)
    assert rows["state"].tolist() == ["normal", "unknown", "normal"]
    assert "magnitude 1e+200" in rows["reason"].iloc[1]


@pytest.mark.parametrize(
    ("file_unit", "factor", "expected"), [("m/s2", 9.80665, "normal"), ("mm/s", 1, "unknown")]
)
def test_files_are_converted_to_the_unit_of_the_monitor(tmp_path, file_unit, factor, expected):
    names = [f"DE ({file_unit})", f"NDE ({file_unit})"]
    write_table(tmp_path / "2025-03-01.csv", factor * MONTH[0], names)
    rows = sk.HealthMonitor(FS, unit="g").fit(HEALTHY[:12]).update_from_directory(tmp_path)
    assert rows["state"].tolist() == [expected]


@pytest.mark.filterwarnings("ignore:.*looks dead")
def test_constant_column_is_a_dead_sensor_and_hides_no_damage(monitor, tmp_path):
    for day, x in enumerate([MONTH[0], MONTH[1] * [[0], [1]], MONTH[-1] * [[0], [1]]], 1):
        write_table(tmp_path / f"2025-03-0{day}.csv", x, ["DE (g)", "NDE (g)"])
    rows = monitor.update_from_directory(tmp_path)
    assert rows["state"].tolist() == ["normal", "unknown", "watch"]
    assert rows["health_index"].iloc[2] > 1
    assert "dead" in rows["reason"].iloc[1]
    assert rows["channel"].tolist()[1:] == [0, 1]


def test_file_dated_in_the_future_hides_no_later_file(monitor, tmp_path):
    np.save(tmp_path / "2099-01-01.npy", MONTH[0])
    for day in (0, 1):
        write_snapshot(tmp_path, day)
        with pytest.warns(UserWarning, match="2099-01-01.npy is dated in the future"):
            assert monitor.update_from_directory(tmp_path)["state"].tolist() == ["normal"]


def test_time_format_that_ignores_pm_raises_value_error(monitor, tmp_path):
    np.save(tmp_path / "2025-03-01 02-00 PM.npy", MONTH[0])
    with pytest.raises(ValueError, match="no unambiguous time"):
        monitor.update_from_directory(tmp_path, "%Y-%m-%d %H-%M")
