"""Dates and times in file names, in metadata and in columns."""

import numpy as np
import pandas as pd
import pytest

import sdpkit as sk

N = 200
X = np.random.default_rng(0).normal(size=N).round(4)
START = pd.Timestamp("2025-03-21 14:20:00")
TIMES = pd.date_range(START, periods=N, freq="10ms")
SERIAL_DATES = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


def load_names(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        np.save(directory / f"{name}.npy", X)
    return sk.load_history(directory)


@pytest.fixture
def read_columns(tmp_path):
    def save_and_read(columns, preamble="", **options):
        (tmp_path / "a.csv").write_text(preamble + pd.DataFrame(columns).to_csv(index=False))
        return sk.read_recording(tmp_path / "a.csv", **options)

    return save_and_read


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2025-03-01_1480rpm", "2025-03-01"),
        ("2025-03-01_1500rpm", "2025-03-01"),
        ("2025-03-01 1200 Hz", "2025-03-01"),
        ("2025-03-01_1200N", "2025-03-01"),
        ("2025-03-01_1005_rpm1480", "2025-03-01 10:05"),
        ("p7_20250301_100500_ch1", "2025-03-01 10:05"),
        ("20250301100500", "2025-03-01 10:05"),
        ("2025-03-01 9-05-00", "2025-03-01 09:05"),
        ("2025-03-01 10h05m30s", "2025-03-01 10:05:30"),
        ("2025-03-01 10.05.00.250", "2025-03-01 10:05:00.25"),
        ("2025-03-01 01-00-00 PM", "2025-03-01 13:00"),
        ("2025-3-1 at 12.05.00 AM", "2025-03-01 00:05"),
        ("2025-03-01_1-05pm", "2025-03-01 13:05"),
        ("2025-03-01 2.05.00\u202fPM", "2025-03-01 14:05"),
        ("2025-03-01_10-05_TEST", "2025-03-01 10:05"),
        ("20251026T023000+0200", "2025-10-26 00:30Z"),
        ("2025-10-26T02-30-00-05-00", "2025-10-26 07:30Z"),
        ("20251102T013000-0400", "2025-11-02 05:30Z"),
        ("2025-11-02 01-30 UTC-0400", "2025-11-02 05:30Z"),
        ("2025-03-01_10-05-00-1000", "2025-03-01 10:05"),
        ("20250301T100500-1200", "2025-03-01 10:05"),
        ("20250301_1005-0030", "2025-03-01 10:05"),
        ("2025-03-01-1000", "2025-03-01 10:00"),
        ("20251026T023000Z", "2025-10-26 02:30Z"),
        ("2025-10-26_02-30_UTC", "2025-10-26 02:30Z"),
        ("30.01.2025 10-05-00", "2025-01-30 10:05"),
        ("01-31-2025", "2025-01-31"),
        ("Pump 7 2025-03-01", "2025-03-01"),
        ("pump 1 March 2025", "2025-03-01"),
        ("2025-03-01/10-05-00", "2025-03-01 10:05"),
        ("2021-03-01/2021-03-02_1005", "2021-03-02 10:05"),
    ],
)
def test_time_in_a_name(tmp_path, name, expected):
    assert load_names(tmp_path, name).times.tolist() == [pd.Timestamp(expected)]


@pytest.mark.parametrize(
    "names",
    [
        ["01.02.2025", "01.03.2025"],
        ["31.01.2025", "02.28.2025"],
        ["2025-03-01_1480"],
        ["2025-10-26 02-30 CEST"],
        ["2025-03-01 01-00 p.m."],
        ["2025-03-01 pump 10-05-00"],
        ["20250301T1005Z", "20250301T1105"],
        ["10-05-00_2025-03-01"],
        ["100500_2025-03-01"],
        ["2025-03-01_14"],
        ["2025-03-01_2PM"],
        ["2025-03-01 9.05"],
        ["2025-03-01 10-05 JST"],
        ["2025-03-01 10-05 UTC-5"],
        ["2025-03-01_10-05-00-0900"],
        ["13-01-00"],
        ["a", "b"],
    ],
)
def test_name_that_is_not_parsed_whole_raises_value_error(tmp_path, names):
    with pytest.raises(ValueError, match="time_format"):
        load_names(tmp_path, *names)


@pytest.mark.parametrize("suffix", [" PM", "+0200"])
def test_time_format_that_omits_a_suffix_raises_value_error(tmp_path, suffix):
    np.save(tmp_path / f"2025-03-01 01-00{suffix}.npy", X)
    with pytest.raises(ValueError, match="has no time of the form"):
        sk.load_history(tmp_path, "%Y-%m-%d %H-%M")


def test_two_digit_year_format_rejects_a_four_digit_year(tmp_path):
    path = tmp_path / "01.03.25.npy"
    np.save(path, X)
    assert sk.load_history(tmp_path, "%d.%m.%y").times[0] == pd.Timestamp("2025-03-01")
    path.rename(tmp_path / "01.03.2025.npy")
    with pytest.raises(ValueError, match="has no time of the form"):
        sk.load_history(tmp_path, "%d.%m.%y")


def test_one_name_resolves_the_order_of_day_and_month_for_all(tmp_path):
    times = load_names(tmp_path, "01.02.2025", "31.01.2025").times
    assert times.strftime("%b %d").tolist() == ["Jan 31", "Feb 01"]


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        ("Date,2025/03/21\nTime,14:20:00.0000000000000000000", START),
        ("Time: 2:20:00 PM\nDate: 21.03.2025", START),
        (";Start_time, 2025-03-21, 14:20:00.000", START),
        ("Export time: 2025-04-01 10:00\nData Acquisition Time: 21-Mar-25 14:20", START),
        ("# Recorded: Fri Mar 21 14:20:00 2025", START),
        ("Start,2025-03-21T15:20:00+01:00", START.tz_localize("UTC")),
        ("Start: 2025-03-21 09:20:00-05", START.tz_localize("UTC")),
        ("Start: 2025-03-21 04:20:00-1000", START.tz_localize("UTC")),
        ("Start time (UTC): 2025-03-21 14:20:00", START.tz_localize("UTC")),
        ("Date: 2025-04-01 09:00\nStart time: 2025-03-21 14:20:00", START),
        ("Start: 2025-03-21 14:20:00 JST", None),
        ("Date,1904/01/01\nTime,01:00:00", None),  # LabVIEW's default
        ("Date: 01/02/2025\nTime: 14:20:00", None),
        ("Calibration date: 2025-03-21", None),
        ("Start Time: Unknown", None),
    ],
)
def test_start_time_in_metadata(read_columns, preamble, expected):
    assert read_columns({"x": X}, preamble + "\n").start_time == expected


def test_elapsed_times_do_not_replace_the_stated_time_of_day(read_columns):
    elapsed = [f"00:00:{index / 100:05.2f}" for index in range(1, N + 1)]
    recording = read_columns({"Time": elapsed, "x": X}, "Date,2025-03-21\nStart time,14:20:00\n")
    assert recording.start_time == START


COLUMNS = {
    "UTC in the name": {"Time (UTC)": TIMES},
    "narrow space": {"Time": TIMES.strftime("%m/%d/%Y %I:%M:%S.%f\u202f%p")},
    "date and time": {"Date": TIMES.strftime("%d/%m/%Y"), "Time": TIMES.strftime("%H:%M:%S.%f")},
    "twelve hours": {"Day": TIMES.strftime("%Y-%m-%d"), "At": TIMES.strftime("%I:%M:%S.%f %p")},
    "ISO with twelve hours": {"Time": TIMES.strftime("%Y-%m-%d %I:%M:%S.%f %p")},
    "month name": {"Time": TIMES.strftime("%d %B %Y %H:%M:%S.%f")},
    "serial date": {"Time": SERIAL_DATES},
    "serial date of 15 digits": {"Time": SERIAL_DATES.map("{:.15g}".format)},
    "UTC offset": {"Time": TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")},
    "UTC Unix seconds": {"timestamp": TIMES.as_unit("ms").asi8 / 1000},
    "UTC Unix milliseconds": {"timestamp": TIMES.as_unit("ms").asi8},
}


@pytest.mark.parametrize("name", COLUMNS)
def test_time_columns_give_the_sample_rate_and_the_start_time(read_columns, name):
    recording = read_columns(COLUMNS[name] | {"x": X})
    assert recording.fs == 100
    assert recording.start_time == START.tz_localize("UTC" if "UTC" in name else None)


@pytest.mark.parametrize(("first", "step"), [(45_000, 1e-3), (45_000, 1), (1.7e9, 1000)])
def test_counter_in_the_range_of_dates_has_no_unit(read_columns, first, step):
    recording = read_columns({"time": first + step * np.arange(N), "x": X})
    assert (recording.fs, recording.start_time) == (None, None)


@pytest.mark.parametrize("start", ["15:49:59.9", "15:59:59.9", "23:59:59.9"])
def test_packed_times_are_contiguous_across_minutes(read_columns, start):
    time_of_day = pd.date_range(f"2025-01-01 {start}", periods=N, freq="2ms").strftime("%H%M%S%f")
    digits = time_of_day.astype("int64").to_numpy() // 1000
    assert read_columns({"time": digits, "x": X}).data.shape == (1, N)
    with pytest.raises(ValueError, match="jumps"):
        read_columns({"time": digits + 500 * (np.arange(N) > 150), "x": X})


@pytest.mark.parametrize(
    ("start", "n_days", "is_gap"),
    [("14:20:00", 1, True), ("14:20:00", -1, True), ("23:59:59", 1, False), ("23:59:59", 2, True)],
)
@pytest.mark.parametrize("has_milliseconds_column", [False, True])
def test_date_may_only_advance_at_midnight(
    read_columns, start, n_days, is_gap, has_milliseconds_column
):
    times = pd.date_range(f"2025-03-21 {start}", periods=N - 1, freq="10ms")
    dates = times[0] + pd.to_timedelta(n_days * (np.arange(N - 1) >= 100), unit="D")
    columns = {"Date": dates.strftime("%d.%m.%Y"), "Time": times.strftime("%H:%M:%S.%f")}
    if has_milliseconds_column:
        columns |= {"Time": times.strftime("%H:%M:%S"), "ms": times.microsecond // 1000}
    columns["x"] = X[1:]
    assert read_columns(columns, gaps="longest").data.size == (100 if is_gap else N - 1)
    if is_gap:
        with pytest.raises(ValueError, match=r"line 102, .* where 'Date' jumps"):
            read_columns(columns)


def test_date_may_advance_by_one_day_beside_elapsed_seconds(read_columns):
    columns = {"Time (s)": np.arange(N) / 100, "x": X}
    assert read_columns(columns | {"Date": np.repeat(["2025-03-21", "2025-03-22"], 100)}).fs == 100
    with pytest.raises(ValueError, match="where 'Date' jumps"):
        read_columns(columns | {"Date": np.repeat(["2025-03-21", "2025-03-23"], 100)})


def test_parquet_keeps_the_time_zone(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"time": TIMES.tz_localize("Asia/Tokyo"), "x": X}).to_parquet(tmp_path / "a.pq")
    assert sk.read_recording(tmp_path / "a.pq").start_time == START.tz_localize("Asia/Tokyo")


def test_start_times_order_snapshots_whose_names_have_the_same_date(tmp_path):
    for name, time_of_day in {"a": "11:00", "b": "09:00"}.items():
        np.savez(tmp_path / f"2025-03-21_{name}.npz", x=X, start_time=f"2025-03-21 {time_of_day}")
    assert sk.load_history(tmp_path).times.hour.tolist() == [9, 11]


@pytest.mark.parametrize(("name", "order"), [("lvm_history", "341"), ("uff_history", "abc")])
def test_sample_histories_are_ordered_by_their_headers(real_data, name, order):
    directory = real_data(f"metadata/{name}")
    filenames = sk.load_history(directory).filenames
    assert "".join(filename[len(str(directory)) + 1] for filename in filenames) == order


@pytest.mark.parametrize(
    ("name", "preamble", "expected"),
    [
        ("Time (UTC)", "", "2025-03-21 14:20Z"),
        ("Time (UTC+1)", "", "2025-03-21 13:20Z"),
        ("Date Time, GMT-03:30", "", "2025-03-21 17:50Z"),
        ("Time", "Time zone: UTC+05:30\n", "2025-03-21 08:50Z"),
        ("Time", "UTC offset,-0400\n", "2025-03-21 18:20Z"),
        ("Time", "Timezone: America/New_York\n", "2025-03-21 18:20Z"),
        ("Time (UTC)", "Time zone: Europe/Berlin\n", "2025-03-21 14:20Z"),
        ("Time", "Time zone: CST\n", "2025-03-21 14:20"),
        ("Time", "Time zone: n/a\n", "2025-03-21 14:20"),
    ],
)
def test_time_zone_in_a_name_or_in_metadata(read_columns, name, preamble, expected):
    assert read_columns({name: TIMES, "x": X}, preamble).start_time == pd.Timestamp(expected)


def test_local_time_that_occurs_twice_gives_no_start_time(read_columns):
    preamble = "Start: 2025-10-26 02:30:00\nTime zone: Europe/Berlin\n"
    assert read_columns({"x": X}, preamble).start_time is None


@pytest.mark.parametrize(
    "times",
    [
        TIMES.strftime("%H:%M:%S:%f").str[:-3],
        TIMES.strftime("%Y-%m-%d %H:%M:%S:%f").str[:-3],
        TIMES.strftime("%M:%S.%f").str[:-4],
        TIMES - START,
    ],
    ids=["colon", "date and colon", "minutes and seconds", "pandas' timedelta"],
)
def test_notations_of_fractional_seconds_give_the_sample_rate(read_columns, times):
    recording = read_columns({"Time": times, "x": X})
    assert (recording.fs, recording.channel_names) == (100, ["x"])


@pytest.mark.parametrize("start", ["14:09:26", "14:59:59"])
def test_minutes_and_seconds_wrap_at_the_hour_and_are_no_time_of_day(read_columns, start):
    times = pd.date_range(start, periods=N, freq="10ms").strftime("%M:%S.%f")
    recording = read_columns({"Time": times, "x": X}, "Date: 2025-03-21\n")
    assert (recording.fs, recording.start_time) == (100, pd.Timestamp("2025-03-21"))
