"""Files that are not recordings, are incomplete, or have columns that are not signals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import sdpkit as sk

N = 300
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, N)).round(4)
T = np.arange(N) / 1000


@pytest.fixture
def read_columns(tmp_path):
    def save_and_read(columns, preamble="", **options):
        (tmp_path / "a.csv").write_text(
            preamble + pd.DataFrame(columns).to_csv(index=False), "utf-8"
        )
        return sk.read_recording(tmp_path / "a.csv", **options)

    return save_and_read


@pytest.mark.parametrize("name", ["loop_us", "dt", "Cycle time", "latency (ms)", "busy [µs]"])
def test_duration_column_is_left_out(read_columns, name):
    recording = read_columns({"x": X, name: RNG.integers(2300, 2500, N)})
    assert recording.left_out == {name: "a duration"}


@pytest.mark.parametrize("name", ["X105_DE_time", "velocity_mm_s", "acc_ms2", "Speed probe (mm/s)"])
def test_signal_with_offset_is_not_a_duration(read_columns, name):
    assert read_columns({"x": X, name: 10 + Y}).channel_names == ["x", name]


@pytest.mark.parametrize(
    ("columns", "preamble"),
    [
        ({"Hz": T, "g": abs(X)}, ""),
        ({"line": np.arange(N), "f [kHz]": T, "dB": X}, ""),
        ({"Order": T, "g": abs(X)}, ""),
        ({"x": T, "g": abs(X)}, "X_Dimension,Frequency\n"),
        ({"PSD": abs(X)}, ""),
    ],
)
def test_spectrum_raises_value_error(read_columns, columns, preamble):
    with pytest.raises(ValueError, match="is a spectrum"):
        read_columns(columns, preamble)


def test_frequency_column_is_an_axis_only_without_time_column(read_columns, tmp_path):
    savemat(tmp_path / "a.mat", {"f": T, "amplitude": abs(X)})
    with pytest.raises(ValueError, match="is a spectrum"):
        sk.read_recording(tmp_path / "a.mat")
    assert read_columns({"Time (s)": T, "Frequency (Hz)": 20 + T, "x": X}).channel_names == ["x"]


@pytest.mark.parametrize(
    "columns",
    [
        {"t (s)": T.repeat(2), "where": ["DE", "FE"] * N},
        {"t (s)": T.repeat(2), "k": [1, 2] * N},
        {"where": ["DE", "FE"] * N},
        {"channel": [1, 2] * N},
        {"t (s)": np.tile(T, 2), "sensor_id": np.repeat(["DE", "FE"], N)},
    ],
)
def test_long_format_raises_value_error(read_columns, columns):
    with pytest.raises(ValueError, match=f"'{list(columns)[-1]}' indicates .* 2 sensors"):
        read_columns({**columns, "value": np.r_[X, Y]})


def test_changing_label_is_not_long_format(read_columns):
    assert read_columns({"t (s)": T, "note": np.repeat(["ok", "bad"], N // 2), "x": X}).fs == 1000


INDEX = np.arange(N)
DISCONTINUITIES = {
    "one lost sample": (INDEX + (INDEX >= 100), "line 102.* jumps", slice(100, N)),
    "a pause": (INDEX + 5000 * (INDEX >= 200), "line 202.* jumps", slice(200)),
    "a restart": (INDEX % 200, "line 202.* decreases", slice(200)),
    "swapped rows": (np.r_[:50, 51, 50, 52:N], "line 52.* jumps", slice(52, N)),
    "a repeated row": (INDEX - (INDEX >= 50), "line 52.* repeats a value", slice(50, N)),
    "a longer step": (INDEX + (INDEX - 199).clip(min=0), "line 202.* changes its step", slice(200)),
    "a shorter step": (
        INDEX - (INDEX - 99).clip(min=0) / 4,
        "line 102.* changes its step",
        slice(100, N),
    ),
}


@pytest.mark.parametrize(
    ("ticks", "message", "segment"), DISCONTINUITIES.values(), ids=DISCONTINUITIES
)
@pytest.mark.parametrize("name", ["Time (ms)", "t", "n"])
def test_time_discontinuity_follows_gaps_parameter(read_columns, ticks, message, segment, name):
    with pytest.raises(ValueError, match=f'{message}.*gaps="longest"'):
        read_columns({name: ticks, "x": X})
    longest = read_columns({name: ticks, "x": X}, gaps="longest")
    np.testing.assert_array_equal(longest.data, [X[segment]])
    assert longest.fs == (
        pytest.approx(1000 / np.diff(ticks[segment])[0]) if "ms" in name else None
    )
    np.testing.assert_array_equal(read_columns({name: ticks, "x": X}, gaps="join").data, [X])


def test_fs_is_checked_despite_gap(read_columns):
    with pytest.raises(ValueError, match="fs=12000 contradicts"):
        read_columns({"Time (s)": T + (INDEX > 99), "x": X}, fs=12_000)


@given(step=st.floats(1, 40), jitter=st.sampled_from([0, 0.1]), seed=st.integers(0, 99))
def test_gap_detection_tolerates_rounding_and_jitter(tmp_path_factory, step, jitter, seed):
    times = np.floor(step * (INDEX + np.random.default_rng(seed).uniform(0, jitter, N)))
    path = tmp_path_factory.mktemp("jitter") / "a.csv"
    pd.DataFrame({"time_ms": times, "x": X}).to_csv(path, index=False)
    assert sk.read_recording(path).fs in (None, pytest.approx(1000 / step, rel=0.01))
    pd.DataFrame({"time_ms": times + round(20 * step) * (INDEX >= 70), "x": X}).to_csv(
        path, index=False
    )
    with pytest.raises(ValueError, match="jumps"):
        sk.read_recording(path)
    assert sk.read_recording(path, gaps="longest").data.shape[1] <= N - 70


def test_uneven_times_give_no_rate_but_constrain_fs(read_columns):
    columns = {"time_ms": RNG.uniform(2, 8, N).cumsum(), "x": X}
    assert read_columns(columns).fs is None
    assert "uneven" in read_columns(columns).fs_reason
    assert read_columns(columns, fs=200).fs == 200
    with pytest.raises(ValueError, match="contradicts"):
        read_columns(columns, fs=1000)


def test_wrap_around_is_not_a_discontinuity(read_columns):
    timestamps = pd.date_range("2024-01-01 23:59:59.9", periods=N, freq="ms").strftime(
        "%H:%M:%S.%f"
    )
    assert read_columns({"when": timestamps, "x": X}).fs == 1000
    assert read_columns({"index": INDEX % 256, "x": X}).data.shape == (1, N)


def test_empty_rows_without_time_column_are_discontinuities(read_columns):
    signals = np.where(np.isin(INDEX, [50, 80]), np.nan, [X, Y])
    with pytest.raises(ValueError, match="line 52 is empty, line 82 is empty"):
        read_columns({"x": signals[0], "y": signals[1]})
    longest = read_columns({"x": signals[0], "y": signals[1]}, gaps="longest")
    np.testing.assert_array_equal(longest.data, [X[81:], Y[81:]])


@pytest.mark.parametrize(
    "line", ["Samples,{}\n", "Number of points: {}\n", "Record Length,{},Points\n"]
)
def test_stated_sample_count_must_match(read_columns, line):
    assert read_columns({"x": X, "y": Y}, line.format(N)).data.shape == (2, N)
    for count in (N - 20, N + 20):
        with pytest.raises(ValueError, match=f"states {count} samples, and contains {N}"):
            read_columns({"x": X, "y": Y}, line.format(count))


def test_other_phone_sensors_are_skipped(tmp_path):
    for label, x in {"a": X, "b": Y}.items():
        (tmp_path / label / "meta").mkdir(parents=True)
        for name in ("Accelerometer.csv", "Gyroscope.csv", "meta/time.csv"):
            pd.DataFrame({"x": x}).to_csv(tmp_path / label / name, index=False)
    recordings = sk.load_folder(tmp_path)
    assert (len(recordings.data), len(recordings.skipped)) == (2, 4)


def test_sensor_at_different_index_raises_value_error(tmp_path):
    for label, names in {"a": ["X105_DE", "X105_FE"], "b": ["X118_FE", "X118_BA"]}.items():
        (tmp_path / label).mkdir()
        pd.DataFrame(RNG.normal(size=(N, 2)), columns=names).to_csv(tmp_path / label / "1.csv")
    with pytest.raises(ValueError, match="Select the same ones"):
        sk.load_folder(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "fs"),
    [
        ("arrays.json", (3, 300), 6400),
        ("plain.h5", (1, 300), None),
        ("cp1252.csv", (2, 300), 10_000),
        ("utf16.txt", (2, 300), 10_000),
        ("day_first.csv", (1, 300), 1 / 60),
        ("loop_time.csv", (3, 300), 1000 / 3),
        ("two_segments.lvm", (1, 300), 10_000),
        ("analyser_footer.txt", (1, 2048), 65_536),
        ("padded.uff", (1, 295), 1000),
        ("explicit_times.uff", (1, 300), 1000),
        ("text_named.xls", (2, 300), 25_600),
    ],
)
def test_irregular_files_are_read(real_data, name, shape, fs):
    if name.endswith(".h5"):
        pytest.importorskip("h5py")
    format = "text" if name.endswith("xls") else None
    recording = sk.read_recording(real_data(f"awkward/{name}"), format=format)
    assert (recording.data.shape, recording.fs) == (shape, fs and pytest.approx(fs))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("text_named.xls", 'format="text"'),
        ("labelled_cells.txt", "No signal"),
        ("long_format.csv", "'sensor'"),
        ("start_times.tdms", "3 s apart"),
        ("cut.wav", "is truncated"),
        ("cut.uff", "is truncated"),
        ("../metadata/unsupported_scale.tdms", "does not support the scaling"),
        ("../metadata/increment_changes.tdms", "wf_increment changes"),
        ("../metadata/truncated_rf64.wav", "is truncated"),
        ("spectrum.tdms", "is a spectrum"),
        ("analyser_spectrum.txt", "is a spectrum"),
        ("gap.csv", "line 153"),
        ("missing_rows.csv", "line 52 .* line 152 .* line 252"),
        ("bad_cells.xlsx", "row 502 .* row 702"),
    ],
)
def test_invalid_files_raise_value_error(real_data, name, message):
    with pytest.raises(ValueError, match=message):
        sk.read_recording(real_data(f"awkward/{name}"))


@pytest.mark.parametrize("name", ["uff_folder", "swapped_folder", "phone_folder"])
def test_irregular_directories_align_channels(real_data, name):
    first, second = sk.load_folder(real_data(f"awkward/{name}")).data
    np.testing.assert_allclose(first.std(axis=1), second.std(axis=1), rtol=0.3)
