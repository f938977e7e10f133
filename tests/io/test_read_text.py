"""Reading delimited text: dialects, layouts, metadata and channel selection."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sdpkit as sk
from sdpkit.io import _table, _text

N = 120
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(4)
T = np.arange(N) / 1000
HEADER = "Time (s),Acc X,Acc Y"
ROWS = [f"{t:.3f},{x},{y}" for t, x, y in zip(T, X, Y, strict=True)]
PLAIN_CSV = "\n".join([HEADER, *ROWS]) + "\n"


def format_table(*columns, sep=","):
    columns = [np.broadcast_to(column, len(columns[-1])) for column in columns]
    return "".join(sep.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def use_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="a.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return sk.read_recording(tmp_path / name, **options)

    return write_and_read


DIALECTS = {
    "clean": PLAIN_CSV,
    "semicolons": PLAIN_CSV.replace(",", ";"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "bars": PLAIN_CSV.replace(",", "|"),
    "aligned with spaces": "  " + PLAIN_CSV.replace(",", "   ").replace("\n", "\n  "),
    "spaces after commas": PLAIN_CSV.replace(",", ", "),
    "tabs after commas": PLAIN_CSV.replace(",", ",\t"),
    "decimal commas": use_decimal_commas(PLAIN_CSV),
    "decimal commas and tabs": use_decimal_commas(PLAIN_CSV).replace(";", "\t"),
    "decimal commas and spaces": use_decimal_commas(PLAIN_CSV).replace(";", "  "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', PLAIN_CSV),
    "quoted decimal commas": re.sub(r"[^,\n]+", r'"\g<0>"', PLAIN_CSV).replace(".", ","),
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "CRLF": PLAIN_CSV.replace("\n", "\r\n"),
    "CR": PLAIN_CSV.replace("\n", "\r"),
    "doubled CR": PLAIN_CSV.replace("\n", "\r\r\n"),
    "no last line end": PLAIN_CSV.strip(),
    "trailing delimiters": PLAIN_CSV.replace("\n", ",\n"),
    "trailing delimiters below the header": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "empty first column": "," + PLAIN_CSV.strip().replace("\n", "\n,"),
    "empty rows": "\n".join([HEADER, "", *ROWS[:5], "", "  ", ",,", *ROWS[5:], ",,", ""]),
    "title": 'Pump 7, 2" pipe; "cold\n\n' + PLAIN_CSV,
    "metadata": "Operator:,A. B.\nGain,10\nDate,2024-03-01\n\n" + PLAIN_CSV,
    "metadata below its names": "load,rpm,gain\n1,1797,10\n\n" + PLAIN_CSV,
    "comment header": "# " + PLAIN_CSV,
    "ruled header": "\n".join([HEADER, "---,---,---", *ROWS]),
    "sep line": "sep=;\n" + use_decimal_commas(PLAIN_CSV),
    "closing remark": PLAIN_CSV + "End of data\n",
    "totals": PLAIN_CSV + "Total,1.5,2.5\n",
    "typographic minus": PLAIN_CSV.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_dialects_give_the_same_recording(read_text, text):
    recording = read_text(text)
    np.testing.assert_allclose(recording.data, [X, Y])
    assert recording.fs == 1000
    assert recording.channel_names == ["Acc X", "Acc Y"]
    assert recording.left_out == {"Time (s)": "time or index"}


@given(
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    n_channels=st.integers(1, 4),
    preamble=st.sampled_from(["", "names", "title and names"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    trailing=st.booleans(),
    format_spec=st.sampled_from([".4f", ".4e", "g"]),
)
def test_generated_dialects_round_trip(
    tmp_path_factory, dialect, n_channels, preamble, line_end, trailing, format_spec
):
    sep, decimal = dialect
    data = np.random.default_rng(1).normal(size=(n_channels, 60)).round(4)
    rows = [[format(x, format_spec).replace(".", decimal) for x in row] for row in data.T]
    if "names" in preamble:
        rows.insert(0, list("abcd"[:n_channels]))
    if "title" in preamble:
        rows = [["Test rig"], [], *rows]
    path = tmp_path_factory.mktemp("dialect") / "a.txt"
    path.write_bytes("".join(sep.join(row) + sep * trailing + line_end for row in rows).encode())
    np.testing.assert_allclose(sk.read_recording(path).data, data)


@pytest.mark.parametrize("header", ["", "acc\n", "Acceleration in g\n", "Pump 7\n\nacc\ng\n"])
@pytest.mark.parametrize("decimal", ".,")
def test_single_column_skips_blank_lines_with_warning(read_text, header, decimal):
    text = header + format_table(X).replace(".", decimal).replace("\n", "\n\n", 3)
    blank_lines = ", ".join(str(header.count("\n") + number) for number in (2, 4, 6))
    with pytest.warns(UserWarning, match=f"blank lines {blank_lines} were"):
        recording = read_text(text)
    np.testing.assert_allclose(recording.data, [X])
    assert recording.fs is None


def test_header_disambiguates_decimal_comma_from_two_integers(read_text):
    assert read_text("acc\n12,53\n7,2\n9,11\n").data.tolist() == [[12.53, 7.2, 9.11]]
    assert read_text("a,b\n12,53\n7,2\n9,11\n").data.tolist() == [[12, 7, 9], [53, 2, 11]]
    with pytest.raises(ValueError, match=r"'12,53' may be one number .* Add a header"):
        read_text("12,53\n7,2\n9,11\n")


@pytest.mark.parametrize("index", [True, False])
def test_pandas_default_header_is_not_data(read_text, index):
    recording = read_text(pd.DataFrame(np.c_[X, Y]).to_csv(index=index))
    np.testing.assert_allclose(recording.data, [X, Y])


def test_first_row_of_zero_and_one_can_be_data(read_text):
    assert (
        read_text(format_table(np.r_[0, T[1:]], np.r_[1, X[1:]]).replace("0.0,1.0", "0,1")).data[
            0, 0
        ]
        == 1
    )


MICROSECONDS = np.arange(N) * 39 + 998_000
TIMESTAMPS = pd.Timestamp("2024-03-13 23:59:59.950") + pd.to_timedelta(np.arange(N), unit="ms")
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nDecimal_Separator\t.\nTime\t10:00:00.5\n"
    "***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t120\t120\t\n"
    "X_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t{0}\t{0}\t\n"
    "***End_of_Header***\t\t\t\nX_Value\tAcc 1\tAcc 2\tComment\n"
)
SIDE_METADATA = ["Record Length,120", "Sample Interval,2e-06", "Source,CH1"] + [","] * (N - 3)
EXPORTS = {
    "names with spaces": ("Horizontal_vibration,Vertical vibration\n" + format_table(X, Y), None),
    "time that wraps around": (
        format_table(9, 39, 58 + MICROSECONDS // 10**6, MICROSECONDS % 10**6, X, Y),
        None,
    ),
    "time without a unit": ("t,x,y\n" + format_table(T, X, Y), None),
    "milliseconds": ("time_ms,x,y\n" + format_table(T * 500, X, Y), 2000),
    "row of units": ("Time,x,y\n(µs),(g),m/s²\n" + format_table(np.arange(N) * 50, X, Y), 20000),
    "units as dashes": ("Time,x,y\ns,-,-\n" + format_table(T, X, Y), 1000),
    "row of rare units": ("Time,x,y\ns,gravity,gravity\n" + format_table(T, X, Y), 1000),
    "time rounded to 6 decimals": ("t [s],x,y\n" + format_table((T / 25.6).round(6), X, Y), 25600),
    "dates over midnight": ("when,x,y\n" + format_table(TIMESTAMPS.astype(str), X, Y), 1000),
    "day first": (format_table(TIMESTAMPS.strftime("%d.%m.%Y %H:%M:%S.%f"), X, Y, sep=";"), 1000),
    "times of day": (format_table([f"10:00:{t:06.3f}" for t in T], X, Y), 1000),
    "phone": (
        "time,seconds_elapsed,z,y\n"
        + format_table(17 * 10**17 + np.arange(N) * 10**7, T * 10, X, Y),
        100,
    ),
    "index, label, speed": (
        "n,state,x,y,Speed (rpm),gain\n"
        + format_table(np.arange(N), "007a", X, Y, 1797 + X, [3] * N),
        None,
    ),
    "rate as a column": ("fs,x,y\n" + format_table(12000, X, Y), 12000),
    "LabVIEW": (LVM.format("0.000020") + format_table((T / 51.2).round(6), X, Y, sep="\t"), 51200),
    "LabVIEW without time": (LVM.format("0.000500") + format_table("", X, Y, sep="\t"), 2000),
    "LabVIEW, decimal commas": (
        (LVM.format("0.001000") + format_table(T, X, Y, sep="\t")).replace(".", ","),
        1000,
    ),
    "oscilloscope, numbered": (
        "x-axis,1,2\nsecond,Volt,Volt\n" + format_table(T - 0.06, X, Y),
        1000,
    ),
    "oscilloscope, step below its name": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-6e-03,1.0e-05\n"
        + format_table(np.arange(N), X, Y).replace("\n", ",\n"),
        100_000,
    ),
    "oscilloscope, metadata beside the data": (
        format_table(SIDE_METADATA, "", T / 500, X, Y),
        500_000,
    ),
}


@pytest.mark.parametrize(("text", "fs"), EXPORTS.values(), ids=EXPORTS)
def test_instrument_exports_give_signals_and_sample_rate(read_text, text, fs):
    recording = read_text(text)
    np.testing.assert_allclose(recording.data, [X, Y])
    assert recording.fs == (fs and pytest.approx(fs, rel=1e-4))


def test_sample_rate_from_times_rounded_more_coarsely_than_the_step(read_text):
    times = (np.arange(8000) / 25600).round(3)
    assert read_text("Time (s),x\n" + format_table(times, np.resize(X, 8000))).fs == pytest.approx(
        25600, 1e-4
    )


@pytest.mark.parametrize(
    ("line", "fs"),
    [
        ("Sample Rate:,25600", 25600),
        ("# fs = 12000", 12000),
        ("SAMPLING FREQUENCY [kHz],25.6", 25600),
        ("Sampling rate: 51.2 kS/s", 51200),
        ("Sample rate,25.6,kHz", 25600),
        ('Sample rate,"25,6 kHz"', 25600),
        ("Sample rate: 25,600 Hz", 25600),
        ("Sample rate: 25 600 Hz", 25600),
        ("Sample rate,500,500", 500),
        ("Sample rate,12000,12000", 12000),
        ("sample_rate_hz,4.8e4", 48000),
        ("Rig 3; fs=8000 Hz; rpm=1500", 8000),
        ("Sample interval: 0.05 ms", 20000),
        ("// Update Rate: 120.0Hz", 120),
        ("fs = 8000 Hz; update rate = 10 Hz", 8000),
        ("Sample interval: 10", None),
        ("FS: 16 g", None),
        ("Shaft frequency: 25 Hz", None),
        ("Frame rate: 25", None),
        ("Data rate: 115200", None),
        ("Data rate: 19200 Hz", 19200),
    ],
)
@pytest.mark.parametrize("header", ["", "x,y\n"])
def test_sample_rate_from_metadata_line(read_text, line, fs, header):
    recording = read_text(f"{line}\n{header}{format_table(X, Y)}")
    assert recording.fs == fs
    np.testing.assert_allclose(recording.data, [X, Y])


@pytest.mark.parametrize("separator", [": ", " = ", ",", ";", "\t"])
@pytest.mark.parametrize("columns", [[X], [X, Y]])
def test_keys_of_several_words_above_a_table_without_separators(read_text, separator, columns):
    pairs = {"Sample rate": "8,kHz", "Y unit": "g", "Motor speed": 1480, "Number of points": N}
    header = "".join(f"{key}{separator}{value}\n" for key, value in pairs.items())
    recording = read_text(header + format_table(*columns, sep=" "))
    assert (recording.fs, recording.units[0], recording.metadata["Motor speed"]) == (
        8000,
        "g",
        1480,
    )
    with pytest.raises(ValueError, match=f"states {N} samples, and contains {N - 1}"):
        read_text(header + format_table(*np.array(columns)[:, 1:], sep=" "))


@pytest.mark.parametrize("name", ["Time (10 us)", "Time [0.1ms]"])
def test_multiple_of_a_time_unit_gives_no_sample_rate(read_text, name):
    assert read_text(f"{name},x\n" + format_table(np.arange(N), X)).fs is None


def test_fs_must_match_the_file(read_text):
    assert read_text(format_table(X), fs=500).fs == 500
    assert read_text(PLAIN_CSV, fs=1000).fs == 1000
    with pytest.raises(ValueError, match=r"fs=500 contradicts .* 1000 Hz .*Time \(s\)"):
        read_text(PLAIN_CSV, fs=500)
    with pytest.raises(ValueError, match="fs must be a number above 0"):
        read_text(PLAIN_CSV, fs=-1)


def test_conflicting_sample_rates_require_fs(read_text):
    with pytest.raises(ValueError, match=r"2000 Hz .* and 1000 Hz .* fs="):
        read_text("fs: 2000\n" + PLAIN_CSV)
    assert read_text("fs: 2000\n" + PLAIN_CSV, fs=2000).fs == 2000


@pytest.mark.parametrize("row", [0, 1, 70, N - 1])
@pytest.mark.parametrize("value", ["", " ", "NaN", "inf", "#DIV/0!", "oops", "0.5 g", '"1,234.5"'])
def test_invalid_cell_error_reports_line(read_text, row, value):
    rows = [*ROWS[:row], f"{T[row]},{value},0.5", *ROWS[row + 1 :]]
    expected = f"contains '{value.strip(chr(34))}'" if value.strip() else "is blank"
    with pytest.raises(
        ValueError, match=rf"a\.csv: In 'Acc X', line {row + 4} {re.escape(expected)}"
    ):
        read_text("\n".join(["Title", HEADER, "", *rows]))


@pytest.mark.parametrize("row", [0, 50])
@pytest.mark.parametrize("value", ['""', "n/a", "about 0.1257"])
def test_invalid_cell_in_single_column_reports_line(read_text, row, value):
    cells = [*X[:row], value, *X[row:]]
    with pytest.raises(ValueError, match=f"line {row + 2} "):
        read_text("acc\n" + format_table(cells))


def test_line_numbers_account_for_blocks_and_empty_rows(read_text, monkeypatch):
    monkeypatch.setattr(_text, "BLOCK_CHARS", 200)
    monkeypatch.setattr(_table, "MAX_HEAD_ROWS", 20)
    np.testing.assert_allclose(read_text(DIALECTS["empty rows"]).data, [X, Y])
    with pytest.raises(ValueError, match="'Acc Y', line 104 is blank"):
        read_text("\n".join([HEADER, *ROWS[:9], "", "", *ROWS[9:100], "0.1,0.5", *ROWS[101:]]))


@pytest.mark.parametrize("row", [0, 5, *range(24, 40)])
def test_extra_separator_raises_value_error(read_text, monkeypatch, row):
    monkeypatch.setattr(_text, "BLOCK_CHARS", 200)
    monkeypatch.setattr(_table, "MAX_HEAD_ROWS", 20)
    with pytest.raises(ValueError, match=f"On line {row + 2} there are 4 cells"):
        read_text("\n".join([HEADER, *ROWS[:row], "0.1,0,5,0.3", *ROWS[row:]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The file is empty"),
        (HEADER + "\n", "No rows of numbers"),
        (PLAIN_CSV + PLAIN_CSV.replace("X,Acc Y", "Y,Acc X"), "line 122 contains 'Acc Y'"),
        (PLAIN_CSV + ",1.5,2.5\n", "line 122 is blank"),
        (PLAIN_CSV + "0.120,0.5", "'Acc Y', line 122 is blank"),
        ("x,y\n" + format_table(X, Y).replace(".", ","), "commas seem to mark decimals"),
        ("x\ty\n" + "987\t1,204\n1,013\t998\n" * 20, "line 3, the ',' in '1,013' may mark"),
        ("x,y\n" + format_table(X, np.r_[Y[:40].astype(str), [""] * 80]), "'y', line 42 is blank"),
        ("x,y\n" + format_table(X, [f"{y} g" for y in Y]), "'y', line 2 contains '0.7876 g'"),
        ("x,y\n" + format_table(X, [f"{n} mg" for n in range(N)]), "'y', line 2 contains '0 mg'"),
        (
            "acc\n" + format_table([f"{x} {'mg' if x > 0 else 'g'}" for x in X]),
            "mixes the units mg, g",
        ),
        ("t,x\n" + format_table(TIMESTAMPS.astype(str), ["", *X[1:]]), "'x', line 2 is blank"),
        ("time,rpm\n" + format_table(T, [1797] * N), r"No signal .* 'time' \(time or index\)"),
        (format_table(*np.c_[X, Y, X * Y]), "transposed table"),
        ("Frequency (Hz),g\n" + format_table(T, abs(X)), "this is a spectrum"),
    ],
    ids=lambda value: value[:25],
)
def test_invalid_text_raises_value_error(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252", "utf-8"])
def test_encoding_is_detected(read_text, encoding):
    recording = read_text(
        "Zeit (µs),außen m/s²\n" + format_table(np.arange(N) * 50, X), encoding=encoding
    )
    assert (recording.fs, recording.channel_names) == (20_000, ["außen m/s²"])
    np.testing.assert_allclose(recording.data, [X])


def test_utf_8_is_preferred_to_a_code_page(read_text):
    times = pd.date_range("2025-03-21 14:20", periods=N, freq="s").astype(str)
    cells = np.char.replace((2000 * X).round(1).astype(str), "-", "\N{MINUS SIGN}")
    recording = read_text(
        "Timestamp,Acc (m/s²),RPM,State\n" + format_table(times, cells, 1480, ["ok"] * N)
    )
    assert recording.channel_names == ["Acc (m/s²)"]
    np.testing.assert_allclose(recording.data, [2000 * X])


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "水平振动"), ("cp1251", "Ускорение")])
def test_other_code_pages_require_encoding_only_for_names(tmp_path, encoding, name):
    (tmp_path / "a.csv").write_bytes(f"{name},b\n{format_table(X, Y)}".encode(encoding))
    np.testing.assert_allclose(sk.read_recording(tmp_path / "a.csv").data, [X, Y])
    assert sk.read_recording(tmp_path / "a.csv", encoding=encoding).channel_names == [name, "b"]


def test_dialect_parameters_override_detection(read_text):
    pairs = "12,53\n7,2\n9,11\n"
    assert read_text(pairs, decimal=",").data.tolist() == [[12.53, 7.2, 9.11]]
    assert read_text(pairs, sep=",").data.tolist() == [[12, 7, 9], [53, 2, 11]]
    np.testing.assert_allclose(read_text(PLAIN_CSV.replace(",", "~"), sep="~").data, [X, Y])
    np.testing.assert_allclose(read_text("1,2,3\n" * 1500 + PLAIN_CSV, skiprows=1500).data, [X, Y])
    np.testing.assert_allclose(read_text(PLAIN_CSV, name="a.xls", format="text").data, [X, Y])
    with pytest.raises(ValueError, match="line 124 contains 'x'"):
        read_text("1,2\n3\n" + PLAIN_CSV + "0.12,x,1\n", skiprows=2)


def test_ambiguous_comma_error_counts_skipped_lines(read_text):
    with pytest.raises(ValueError, match="line 4, the ',' in '1,013'"):
        read_text("title\nx\ty\n" + "987\t1,204\n1,013\t998\n" * 20, skiprows=1)


def test_metadata_and_fs_reason(read_text):
    recording = read_text(
        "Bearing:,007\nLoad = 1.5\nGain,10\nt,x,RPM\n" + format_table(T, X, [1797] * N)
    )
    assert recording.metadata == {"Bearing": "007", "Load": 1.5, "Gain": 10, "RPM": 1797}
    assert "'t' has no unit" in recording.fs_reason
    assert read_text(PLAIN_CSV).fs_reason == ""


@pytest.mark.parametrize("block_chars", [200, 2**22])
@pytest.mark.parametrize(
    "footer",
    ["End of the measurement, at noon, by the night shift\n", "\nTags:\nOverrun:,0\nGain,5\n"],
)
@pytest.mark.parametrize("text", ["acc\n" + format_table(X), PLAIN_CSV])
def test_footer_is_removed(read_text, monkeypatch, block_chars, footer, text):
    monkeypatch.setattr(_text, "BLOCK_CHARS", block_chars)
    np.testing.assert_allclose(read_text(text + footer).data[0], X)


def test_repeated_header_is_skipped_if_times_are_contiguous(read_text):
    header = "Block 1\nSamples:,60\n" + HEADER + "\n"
    text = header + "\n".join(ROWS[:60]) + "\n\n" + header.replace("1", "2") + "\n".join(ROWS[60:])
    np.testing.assert_allclose(read_text(text).data, [X, Y])


@pytest.mark.parametrize(
    "format_spec", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S"]
)
def test_day_month_order_is_resolved_across_midnight(read_text, format_spec):
    timestamps = pd.date_range("2021-03-05 23:00", periods=N, freq="min")
    recording = read_text("when;x\n" + format_table(timestamps.strftime(format_spec), X, sep=";"))
    assert (recording.fs, recording.start_time) == (pytest.approx(1 / 60), timestamps[0])


def test_invalid_cell_in_unselected_column_is_ignored(read_text):
    text = use_decimal_commas("x,y\n" + format_table(["n/a", *X[1:]], Y))
    np.testing.assert_allclose(read_text(text, channels="y").data, [Y])


@pytest.mark.parametrize(
    ("channels", "expected"),
    [(0, [X]), (-1, [Y]), ([1, 0], [Y, X]), ("acc_y", [Y]), (["Y", 0], [Y, X]), ("Time (s)", [T])],
)
def test_channels_are_selected_by_name_or_index(read_text, channels, expected):
    np.testing.assert_allclose(read_text(PLAIN_CSV, channels=channels).data, expected)


@pytest.mark.parametrize("channels", [2, "z", "Acc", []])
def test_invalid_channels_error_lists_candidates(read_text, channels):
    with pytest.raises(ValueError, match=r"Signals: 'Acc X' \(120 samples\), 'Acc Y'"):
        read_text(PLAIN_CSV, channels=channels)


def test_duplicate_names_are_numbered(read_text):
    assert read_text("acc,acc\n" + format_table(X, Y)).channel_names == ["acc", "acc (2)"]


def test_constant_sensor_is_kept_with_warning(read_text):
    with pytest.warns(UserWarning, match=r"a\.csv: Channel 'Acc Y' looks dead"):
        assert read_text(HEADER + "\n" + format_table(T, X, [0.5] * N)).channel_names == [
            "Acc X",
            "Acc Y",
        ]


def test_selected_constant_speed_causes_no_warning(read_text):
    assert read_text("RPM,x\n" + format_table(1797, X), channels=["x", "rpm"]).data[1, 0] == 1797


def test_memory_limit_raises_value_error(read_text, monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", "1e-6")
    with pytest.raises(ValueError, match="SDPKIT_MAX_GB"):
        read_text(PLAIN_CSV)


@pytest.mark.parametrize("options", [{}, {"float_format": "%.4f"}, {"decimal": ",", "sep": ";"}])
def test_pandas_default_header_of_single_column_is_not_data(read_text, options):
    x = np.random.default_rng(0).normal(size=200)
    text = pd.Series(x).to_csv(index=False, **options)
    np.testing.assert_allclose(read_text(text).data, [x], atol=1e-4)


@pytest.mark.parametrize("format_spec", [".4f", ""])
def test_first_sample_of_zero_with_decimals_is_not_a_header(read_text, format_spec):
    x = np.sin(np.arange(200))
    text = "".join(f"{value:{format_spec}}\n" for value in x.tolist())
    np.testing.assert_allclose(read_text(text).data, [x], atol=1e-4)


CONVERSIONS = {
    "integer": lambda x: (100 * x).astype(int),
    "rounded": lambda x: x.round(3),
    "float32": lambda x: x.astype("float32"),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
@pytest.mark.parametrize("data", [X[:, None] + 20, np.c_[X, Y] + 20, np.c_[X, Y, -X]])
def test_pandas_default_header_of_short_numbers_is_not_data(read_text, convert, data):
    recording = read_text(pd.DataFrame(convert(data)).to_csv(index=False), sep=",")
    np.testing.assert_allclose(recording.data, convert(data).T, rtol=1e-6)


@pytest.mark.parametrize("conversion", ["rounded", "float32"])
def test_zero_above_a_float_column_is_a_header_unless_skiprows_is_zero(read_text, conversion):
    text = pd.DataFrame(CONVERSIONS[conversion](X)).to_csv(index=False)
    assert [read_text(text, skiprows=n).data.size for n in (None, 0)] == [N, N + 1]


@pytest.mark.parametrize("format_spec", ["g", ".15g"])
@pytest.mark.parametrize("x", [np.sin(np.arange(N)), np.r_[0, 1, X]])
def test_zero_in_printf_format_is_a_sample(read_text, x, format_spec):
    recording = read_text(format_table([format(value, format_spec) for value in x]))
    np.testing.assert_allclose(recording.data, [x], atol=1e-5)


def test_zero_above_an_integer_column_requires_skiprows(read_text):
    text = pd.DataFrame(CONVERSIONS["integer"](X)).to_csv(index=False)
    with pytest.raises(ValueError, match="skiprows=0 for a sample, or skiprows=1"):
        read_text(text)
    assert [read_text(text, skiprows=n).data.size for n in (0, 1)] == [N + 1, N]


@pytest.mark.parametrize("row", [3, 1500])
def test_thousands_point_among_integers_raises_value_error(read_text, row):
    cells = np.resize((X * 100).astype(int), 2000).astype(str)
    cells[row] = "1.270"
    with pytest.raises(ValueError, match=f"line {row + 2}, the '.' in '1.270' may mark"):
        read_text("acc\n" + format_table(cells))
    assert read_text("acc\n" + format_table(cells), decimal=".").data[0, row] == 1.27


@pytest.mark.parametrize("n_missing", [1, 4, 6])
def test_file_truncated_in_its_last_exponent_raises_value_error(read_text, n_missing):
    text = format_table([f"{x:.3e}" for x in [*X, 0.02476]]).strip()
    assert read_text(text).data[0, -1] == 0.02476
    with pytest.raises(ValueError, match="is truncated"):
        read_text(text[:-n_missing])


def test_further_cells_in_the_first_line_give_the_right_skiprows(read_text):
    text = format_table(T, X, Y, sep=" ;").replace("\n", " ;0.89 ;0.91\n", 1)
    with pytest.raises(ValueError, match="skiprows=1 "):
        read_text(text)
    np.testing.assert_allclose(read_text(text, skiprows=1).data, [X[1:], Y[1:]])


@pytest.mark.parametrize("cell", ["", "NaN"])
def test_empty_column_warns(read_text, cell):
    with pytest.warns(UserWarning, match="'Fan end' is empty") as caught:
        recording = read_text("Fan end,x,Comment\n" + format_table(cell, X, [""] * N))
    assert (len(caught), recording.channel_names) == (1, ["x"])


def test_longest_segment_avoids_invalid_cells(read_text):
    text = PLAIN_CSV.replace(f"0.020,{X[20]}", "0.020,n/a")
    np.testing.assert_allclose(read_text(text, gaps="longest").data, [X[21:], Y[21:]])
