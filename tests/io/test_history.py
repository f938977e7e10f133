"""Loading a machine's snapshots in time order."""

import os

import numpy as np
import pandas as pd
import pytest

import sdpkit as sk

X = np.random.default_rng(0).normal(size=(3, 2, 100)).round(4)
TIMES = pd.to_datetime(["2023-12-31 23:50", "2024-01-02 08:00", "2024-02-01 07:00"])


def write_snapshots(directory, names, tables=None):
    for index, name in enumerate(names):
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        table = (
            pd.DataFrame(X[index].T, columns=["left", "right"]) if tables is None else tables[index]
        )
        table.to_csv(directory / name, index=False)
    return directory


@pytest.mark.parametrize(
    ("name_format", "time_format"),
    [
        ("pump7 %d.%m.%Y %H-%M.csv", "%d.%m.%Y %H-%M"),
        ("%Y.%m.%d.%H.%M.%S", "%Y.%m.%d.%H.%M.%S"),
        ("%Y/%m/%d_%H%M.CSV", "%Y/%m/%d_%H%M"),
        ("p7_%Y%m%dT%H%M%S.csv", None),
    ],
)
def test_times_come_from_file_names(tmp_path, name_format, time_format):
    history = sk.load_history(
        write_snapshots(tmp_path, TIMES.strftime(name_format)), time_format, fs=100
    )
    assert (history.times.tolist(), history.fs) == (TIMES.tolist(), 100)
    assert history.channel_names == ["left", "right"]
    np.testing.assert_array_equal(history.data, X)
    np.testing.assert_array_equal(history.data[1:][0], X[1])
    np.testing.assert_array_equal(history.data[history.times.year == 2024], X[1:])


def test_times_come_from_start_times(tmp_path):
    tables = [
        pd.DataFrame({"time": pd.date_range(time, periods=100, freq="10ms"), "acc": x[0]})
        for time, x in zip(TIMES, X, strict=True)
    ]
    history = sk.load_history(write_snapshots(tmp_path, ["c.csv", "a.csv", "b.csv"], tables))
    assert (history.times.tolist(), history.fs) == (TIMES.tolist(), 100)
    np.testing.assert_array_equal(history.data, X[:, 0])


def test_modification_times_are_used_only_on_request(tmp_path):
    names = ["run 9.csv", "run 10.csv", "run 11.csv"]
    write_snapshots(tmp_path, names)
    for name, seconds in zip(names, (3e8, 1e8, 2e8), strict=True):
        os.utime(tmp_path / name, (seconds, seconds))
    with pytest.raises(ValueError, match=r'time_format.*"number".*"modified"'):
        sk.load_history(tmp_path)
    assert sk.load_history(tmp_path, "number").times.tolist() == [9, 10, 11]
    history = sk.load_history(tmp_path, "modified")
    np.testing.assert_array_equal(history.data, X[[1, 2, 0]])
    assert history.times[0] == pd.Timestamp(1e8, unit="s", tz="UTC")


def test_sidecar_file_raises_value_error_unless_excluded(tmp_path):
    write_snapshots(tmp_path / "a", ["2024-01-01.csv", "2024-01-02.csv"])
    (tmp_path / "a" / "Sensor.JSON").write_text("{}")
    with pytest.raises(ValueError, match=r"Sensor.JSON has no date.*exclude="):
        sk.load_history(tmp_path)
    for loaded in (
        sk.load_history(tmp_path, exclude="*.json"),
        sk.load_folder(tmp_path, exclude=["a/s*"]),
    ):
        assert (len(loaded.data), len(loaded.skipped)) == (2, 1)


def test_duplicate_times_raise_value_error(tmp_path):
    with pytest.raises(ValueError, match="have the same time"):
        sk.load_history(write_snapshots(tmp_path, ["a 2024-01-01.csv", "b 2024-01-01.csv"]))


def test_dead_and_reordered_channels_are_aligned(tmp_path):
    tables = [pd.DataFrame(x.T, columns=["left", "right"]) for x in X]
    tables[0]["left"], tables[2] = 1.0, tables[2][["right", "left"]]
    history = sk.load_history(write_snapshots(tmp_path, TIMES.strftime("%Y%m%d.csv"), tables))
    np.testing.assert_array_equal(history.data, [[np.ones(100), X[0, 1]], X[1], X[2]])


def test_truncated_latest_file_raises_only_on_access(tmp_path):
    for day in (1, 2, 3):
        np.save(tmp_path / f"2025-03-0{day}.npy", np.random.default_rng(day).normal(size=500))
    latest = tmp_path / "2025-03-03.npy"
    latest.write_bytes(latest.read_bytes()[:999])
    history = sk.load_history(tmp_path, fs=100)
    assert history.data[1].shape == (500,)
    with pytest.raises(ValueError, match="2025-03-03"):
        history.data[2]
