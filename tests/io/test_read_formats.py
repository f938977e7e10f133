"""Reading binary formats, JSON and workbooks."""

import gc
import json
import re
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat, wavfile

import sdpkit as sk

N = 400
X, Y, Z = np.random.default_rng(0).normal(size=(3, N))
T = np.arange(N) / 8000


def assert_recording(recording, data, fs, names=None):
    np.testing.assert_allclose(recording.data, data, atol=1e-9)
    assert recording.data.dtype == np.float64
    assert recording.fs == fs
    assert names is None or recording.channel_names == names


@pytest.fixture
def write_mat(tmp_path):
    def write_file(**variables):
        savemat(tmp_path / "a.MAT", variables, appendmat=False)
        return tmp_path / "a.MAT"

    return write_file


def make_struct_array(fields, *rows):
    return np.array(list(rows), dtype=[(field, object) for field in fields])


def test_mat_with_several_sensors_and_speed(write_mat):
    path = write_mat(X105_DE_time=X[:, None], X105_FE_time=Y[:, None], X105RPM=1797)
    recording = sk.read_recording(path)
    assert_recording(recording, [X, Y], None, ["X105_DE_time", "X105_FE_time"])
    assert list(recording.left_out) == ["X105RPM"]
    assert_recording(sk.read_recording(path, 12000, "FE"), [Y], 12000)


def test_mat_signals_of_unequal_length_require_channels(write_mat):
    path = write_mat(X098_DE_time=X[:300], X099_DE_time=Y)
    with pytest.raises(ValueError, match=r"'X098_DE_time' \(300 samples\), 'X099_DE_time' \(400"):
        sk.read_recording(path)
    assert_recording(sk.read_recording(path, channels="X099_DE_time"), [Y], None)


def test_mat_shaft_rate_is_not_the_sample_rate(write_mat):
    assert_recording(
        sk.read_recording(write_mat(b={"rate": 25, "gs": X, "sr": 48828})), [X], 48828, ["b.gs"]
    )
    assert_recording(sk.read_recording(write_mat(b={"rate": 25, "gs": X})), [X], None)
    assert sk.read_recording(write_mat(b={"rate": 25, "gs": X})).metadata == {"b.rate": 25}


@pytest.mark.parametrize(
    ("variables", "fs"),
    [
        ({"Fs": np.uint16(51200)}, 51200),
        ({"head": {"SampleFrequency": "2.56e4"}}, 25600),
        ({"head": {"SampleFrequency": "25.6 kHz"}}, 25600),
        ({"fs_kHz": 25.6}, 25600),
        ({"fs 2": 8000}, None),  # the 2 in the name is not a rate
        ({"fs": -1}, None),
        ({"dt": 1 / 48000}, 48000),
        ({"dt_ms": 0.125}, 8000),
        ({"timeStepS": 0.125}, 8),
        ({"timestepsec": 0.125}, 8),
        ({"time_s": T}, 8000),
        ({"t": T, "orders": [5.4, 3.6], "spectrum": X + 1j}, None),
    ],
)
def test_mat_sample_rate_variables(write_mat, variables, fs):
    assert_recording(sk.read_recording(write_mat(x=X, **variables)), [X], fs)


@pytest.mark.parametrize(
    "name",
    ["fs", "f_s", "fsamp", "f_samp", "Fsample", "fsampling", "sr", "srate", "SRate", "sfreq"],
)
@pytest.mark.parametrize(("unit", "value"), [("", 8000), ("Hz", 8000), ("_kHz", 8)])
def test_suffix_of_rate_name_is_not_parsed_as_unit(write_mat, tmp_path, name, unit, value):
    assert sk.read_recording(write_mat(x=X, **{name + unit: value})).fs == 8000
    np.savetxt(tmp_path / "a.txt", X, header=f"{name}{unit} = {value}")
    assert sk.read_recording(tmp_path / "a.txt").fs == 8000


@pytest.mark.parametrize("name", ["timesteps", "n_time_steps", "TIMESTEPS", "increments"])
def test_plural_of_interval_name_is_not_parsed_as_seconds(write_mat, tmp_path, name):
    assert sk.read_recording(write_mat(x=X, **{name: N})).fs is None
    np.savetxt(tmp_path / "a.txt", X, header=f"{name} = {N}")
    assert sk.read_recording(tmp_path / "a.txt").fs is None


def test_mat_sample_count_must_match(write_mat):
    assert_recording(sk.read_recording(write_mat(x=X, n_samples=N)), [X], None)
    with pytest.raises(ValueError, match="states 500 samples, and contains 400"):
        sk.read_recording(write_mat(x=X, n_samples=500))


def test_mat_struct_arrays_of_named_channels(write_mat):
    fields = ["Name", "Data", "Unit"]
    axes = make_struct_array(fields, ("", T[::4], "s"), ("", T, "s"))
    channels = make_struct_array(
        fields, ("force", Z[::4], "N"), ("phase_current_1", Y, "A"), ("vibration_1", X, "")
    )
    path = write_mat(run={"Info": {"Bearing": "K001"}, "X": axes, "Y": channels})
    with pytest.raises(ValueError, match=r"'run.Y.force' \(100 samples\).*'run.Y.vibration_1'"):
        sk.read_recording(path)
    assert_recording(
        sk.read_recording(path, channels="vibration_1"), [X], 8000, ["run.Y.vibration_1"]
    )
    assert_recording(sk.read_recording(path, channels="force"), [Z[::4]], 2000)


def test_mat_runs_in_struct_array_require_channels(write_mat):
    path = write_mat(runs=make_struct_array(["acc", "load"], (X, 0), (Y, 1)))
    with pytest.raises(ValueError, match=r"several .*'runs\[0\].acc'.*'runs\[1\].acc'"):
        sk.read_recording(path)
    assert_recording(sk.read_recording(path, channels="runs[1]"), [Y], None)


def test_mat_version_73(tmp_path):
    pytest.importorskip("pymatreader")
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, value in {"rig/b": [Y], "rig/a": [X], "rig/fs": [[8000.0]]}.items():
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_recording(sk.read_recording(tmp_path / "a.mat"), [X, Y], 8000, ["rig.a", "rig.b"])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (X, [X]),
        (np.array([X, Y]), [X, Y]),
        (np.c_[X, Y], [X, Y]),
        (np.c_[T, X, np.full(N, 1797)], [X]),
        (X[None, :, None], [X]),
        ((X * 1000).astype(">i2"), [(X * 1000).astype(int)]),
        (np.rec.fromarrays([T, X, Y], names="t,x,y"), [X, Y]),
    ],
)
def test_npy_in_either_orientation(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert_recording(sk.read_recording(tmp_path / "a.npy"), expected, None)


def test_npz_with_matrix_and_scalars(tmp_path):
    np.savez(tmp_path / "a.npz", signal=np.c_[X, Y], fs=8000, label="inner")
    assert_recording(
        sk.read_recording(tmp_path / "a.npz"), [X, Y], 8000, ["signal[0]", "signal[1]"]
    )
    assert_recording(sk.read_recording(tmp_path / "a.npz", channels="signal"), [X, Y], 8000)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.r_[X[:7], np.nan, X], "sample 7 is nan"),
        (np.full(N, np.nan), "sample 0 is nan"),
        (X.reshape(4, 4, -1), r"shape \(4, 4, 25\)"),
        (X + 1j, "not real numbers"),
        (np.outer(X[:100], Y), "look like windows"),
        (np.array([{}, {}]), "not a valid NumPy file"),
    ],
)
def test_invalid_arrays_raise_value_error(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        sk.read_recording(tmp_path / "a.npy")


@pytest.mark.parametrize(("dtype", "scale", "zero"), [("i2", 2**15, 0), ("u1", 2**7, 128)])
def test_integer_wav_is_scaled(tmp_path, dtype, scale, zero):
    pytest.importorskip("soundfile")
    counts = (np.c_[X, Y] / 5 * scale).round()
    wavfile.write(tmp_path / "a.WAV", 44100, (counts + zero).astype(dtype))
    assert_recording(sk.read_recording(tmp_path / "a.WAV"), counts.T / scale, 44100)


def test_resampling_preserves_sine(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.sin(2 * np.pi * 100 * T), fs=8000)
    recording = sk.read_recording(tmp_path / "a.npz", resample_to=2000)
    assert recording.fs == 2000
    tone = np.sin(2 * np.pi * 100 * T[::4])
    np.testing.assert_allclose(recording.data[0, 10:-10], tone[10:-10], atol=2e-3)
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(ValueError, match="no rate to resample from"):
        sk.read_recording(tmp_path / "a.npy", resample_to=2000)


@pytest.fixture
def write_workbook(tmp_path):
    pytest.importorskip("python_calamine")

    def write_file(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as writer:
            for name, columns in sheets.items():
                frame = pd.DataFrame(columns)
                frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
        return tmp_path / "a.xlsx"

    return write_file


def test_workbook_with_metadata_sheets(write_workbook):
    settings = {"Setting": ["Speed", "Sample rate (Hz)", "Load"], "Value": [1797, 8000, 2]}
    path = write_workbook(
        About={"Pump 7": ["cold"]}, Data={"x": X, "y": Y}, Setup=settings, Empty={}
    )
    recording = sk.read_recording(path)
    assert_recording(recording, [X, Y], 8000, ["x", "y"])
    assert list(recording.left_out) == ["About", "Setup", "Empty"]


def test_workbook_with_several_recordings_requires_channels(write_workbook):
    path = write_workbook(Before={"t (s)": T, "x": X}, After={"t (s)": 2 * T, "x": Y, "y": Z})
    with pytest.raises(ValueError, match=r"several sheets.*'Before.x'.*'After.x'"):
        sk.read_recording(path)
    assert_recording(sk.read_recording(path, channels="After"), [Y, Z], 4000)
    assert_recording(sk.read_recording(path, channels="Before.x"), [X], 8000)


def test_workbook_with_dates_and_numbers_as_text(write_workbook):
    dates = pd.date_range("2024-03-01", periods=N, freq="10ms")
    path = write_workbook(Data={"When": dates, "x": [str(x).replace(".", ",") for x in X]})
    assert_recording(sk.read_recording(path), [X], 100)


@pytest.fixture
def write_rows(tmp_path):
    """Return a function that writes rows of typed cells to a workbook of one sheet."""
    pytest.importorskip("python_calamine")

    def write_file(*rows):
        workbook = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return write_file


def test_workbook_numbers_are_read_exactly(write_rows):
    expected = np.array([float(f"{x:.15e}") for x in X / 1000])  # openpyxl writes 16 digits
    recording = sk.read_recording(write_rows(["x"], *zip(expected)))
    np.testing.assert_array_equal(recording.data, [expected])


def test_workbook_zero_is_not_an_empty_cell(write_rows):
    signals = np.where(np.isin(np.arange(N), [0, 50, N - 1]), 0, [X, Y])
    rows = signals.T.tolist()
    path = write_rows(["Offset:", 0], ["fs", 8, "kHz"], ["x", "y"], *rows, [], ["Total", 0])
    recording = sk.read_recording(path)
    assert_recording(recording, signals, 8000, ["x", "y"])
    assert recording.metadata == {"Offset": 0, "Total": 0}


def test_workbook_mixes_typed_numbers_and_decimal_commas(write_rows):
    texts = np.char.replace(np.c_[Y, Z].astype(str), ".", ",").tolist()
    path = write_rows(["x", "y", "z"], *([x, *row] for x, row in zip(X, texts, strict=True)))
    assert_recording(sk.read_recording(path), [X, Y, Z], None)
    path = write_rows(["x", "y", "z"], *([x, "1,234", "2,345"] for x in X))
    with pytest.raises(ValueError, match="row 2, the ',' in '1,234' may mark"):
        sk.read_recording(path)


@pytest.mark.parametrize("cell_type", ["datetime", "time", "timedelta", "mixed"])
def test_workbook_time_cells_with_empty_row(write_rows, cell_type):
    start = pd.Timestamp("2024-03-14 10:00")
    dates = pd.date_range(start, periods=N, freq="2s").to_pydatetime()
    times = {
        "datetime": dates,
        "time": [date.time() for date in dates],
        "timedelta": dates - dates[0],
        "mixed": [str(dates[0]), *dates[1:]],
    }[cell_type]
    rows = list(zip(times, X, strict=True))
    recording = sk.read_recording(write_rows(["When", "x"], *rows[:9], [], *rows[9:]))
    assert_recording(recording, [X], 0.5)
    assert recording.start_time == (start if cell_type in ("datetime", "mixed") else None)


def test_workbook_metadata_value_may_follow_an_empty_cell(write_workbook):
    settings = {"Setting": ["Speed"], "": [None], "Value": [1797]}
    path = write_workbook(Data={"x": X}, Setup=settings)
    assert sk.read_recording(path).metadata["Speed"] == 1797


def test_workbook_blank_cell_error_reports_row(write_workbook):
    with pytest.raises(ValueError, match="In 'y', row 9 is blank"):
        sk.read_recording(
            write_workbook(Data={"x": X, "y": np.where(np.arange(N) == 5, np.nan, Y)})
        )


def test_tdms_sample_rates_and_truncation(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    path = tmp_path / "a.tdms"
    steps = {"x": (X, 1 / 25600), "y": (Y, 1 / 25600), "untimed": (Z, 1.0)}
    with nptdms.TdmsWriter(path) as writer:
        for name, (values, step) in steps.items():
            writer.write_segment(
                [nptdms.ChannelObject("rig", name, values, {"wf_increment": step})]
            )
    with pytest.raises(ValueError, match=r"differ in length or rate.*'x' \(400 samples at 25600"):
        sk.read_recording(path)
    assert_recording(sk.read_recording(path, channels=["x", "y"]), [X, Y], 25600)
    assert_recording(sk.read_recording(path, channels="untimed"), [Z], None)
    path.write_bytes(path.read_bytes()[:-80])
    with pytest.raises(ValueError, match="is truncated"):
        sk.read_recording(path)


def test_uff_reads_only_time_records(tmp_path):
    pyuff = pytest.importorskip("pyuff")
    nodes = {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spacing": 1}
    records = [
        {"type": 58, "id1": name, "func_type": kind, "abscissa_spec_data_type": axis, **nodes}
        | {"data": values, "x": np.arange(N) / 65536, "binary": 0, "orddenom_spec_data_type": 0}
        for name, kind, axis, values in [("acc", 1, 17, X), ("spectrum", 2, 18, Y)]
    ]
    file = pyuff.UFF(str(tmp_path / "a.unv"))
    file.write_datasets(records, mode="add", force_double=True)
    recording = sk.read_recording(tmp_path / "a.unv")
    assert_recording(recording, [X], 65536, ["node 1 +X"])
    assert_recording(sk.read_recording(tmp_path / "a.unv", channels="acc"), [X], 65536)
    assert recording.left_out == {"spectrum": "a spectrum"}
    file_bytes = (tmp_path / "a.unv").read_bytes()
    (tmp_path / "a.unv").write_bytes(file_bytes[:-500])
    with pytest.raises(ValueError, match="is truncated"):
        sk.read_recording(tmp_path / "a.unv")
    (tmp_path / "a.unv").write_bytes(file_bytes.replace(b"       400 ", b"       300 "))
    with pytest.raises(ValueError, match="states 300 values, and contains 400"):
        sk.read_recording(tmp_path / "a.unv")


@pytest.mark.parametrize(
    "suffix", ["mat", "npy", "npz", "xlsx", "wav", "tdms", "uff", "h5", "json", "parquet", "bin"]
)
def test_corrupt_file_error_reports_path(tmp_path, suffix):
    pytest.importorskip("h5py" if suffix == "h5" else "soundfile")
    (tmp_path / f"a.{suffix}").write_bytes(b"\0\1\0\2" * 100)
    with pytest.raises(ValueError, match=rf"a\.{suffix}: "):
        sk.read_recording(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "module"),
    [
        ("xlsx", "python_calamine"),
        ("wav", "soundfile"),
        ("tdms", "nptdms"),
        ("uff", "pyuff"),
        ("h5", "h5py"),
        ("mat", "pymatreader"),
        ("parquet", "pyarrow"),
    ],
)
def test_import_error_names_the_missing_library(tmp_path, monkeypatch, suffix, module):
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    mat_73_header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
    (tmp_path / f"a.{suffix}").write_bytes(mat_73_header)
    with pytest.raises(ImportError, match=rf"requires the package {module}\b.*sdpkit\[io\]"):
        sk.read_recording(tmp_path / f"a.{suffix}")


def test_unsupported_format_raises_value_error(tmp_path):
    (tmp_path / "a.dxd").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(ValueError, match="format is not supported"):
        sk.read_recording(tmp_path / "a.dxd")


@pytest.mark.parametrize("orient", ["records", "columns", "lines", "parquet", "indexed"])
def test_tables_written_by_pandas(tmp_path, orient):
    table = pd.DataFrame({"time_s": T, "x": X, "y": Y, "state": "ok"})
    path = tmp_path / {"lines": "a.jsonl", "parquet": "a.parquet", "indexed": "a.pq"}.get(
        orient, "a.json"
    )
    if orient in ("parquet", "indexed"):
        pytest.importorskip("pyarrow")
        (table if orient == "parquet" else table.set_index("time_s")).to_parquet(path)
    else:
        options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
        table.to_json(path, double_precision=12, **options)
    assert_recording(sk.read_recording(path), [X, Y], 8000, ["x", "y"])


def test_json_of_nested_arrays(tmp_path):
    content = {"info": {"sampleRate": 8000, "rpm": 1500}, "acc": np.c_[X, Y].tolist()}
    (tmp_path / "a.json").write_text(json.dumps(content))
    recording = sk.read_recording(tmp_path / "a.json")
    assert_recording(recording, [X, Y], 8000)
    assert recording.metadata["info.rpm"] == 1500
    (tmp_path / "a.json").write_text(json.dumps({"x": [*X[:50], None]}))
    with pytest.raises(ValueError, match="sample 50 is nan"):
        sk.read_recording(tmp_path / "a.json")


def test_hdf5_sample_rate_attribute(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/acc", data=np.c_[X, Y]).attrs["sampling_rate"] = 8000
        file["run"].attrs["name"], file["run/data"] = "first", Z  # not a struct of one channel
        file["run/operator"], file.attrs["machine"] = "night shift", "pump"
    recording = sk.read_recording(tmp_path / "a.h5")
    assert_recording(recording, [X, Y, Z], 8000)
    assert recording.metadata["machine"] == "pump"


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF", "AU", "FLAC"])
def test_truncated_audio_file_raises_value_error(tmp_path, format):
    path = tmp_path / ("a.flac" if format == "FLAC" else "a.wav")
    pytest.importorskip("soundfile").write(path, np.tile(X, 50) / 5, 8000, format=format)
    assert sk.read_recording(path).data.shape == (1, 50 * N)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ValueError, match=r"is truncated|not a valid"):
        sk.read_recording(path)


@pytest.mark.parametrize("n_bytes", [0x7FFFF000, 0x80000000, 0xFFFFFFFF, 3 * 10**9])
def test_wav_size_is_ignored_only_if_it_is_a_streaming_placeholder(tmp_path, n_bytes):
    path = tmp_path / "a.wav"
    pytest.importorskip("soundfile").write(path, X / 5, 8000)
    file_bytes = path.read_bytes()
    path.write_bytes(file_bytes[:40] + n_bytes.to_bytes(4, "little") + file_bytes[44:])
    if n_bytes == 3 * 10**9:
        with pytest.raises(ValueError, match="is truncated"):
            sk.read_recording(path)
    else:
        assert sk.read_recording(path).data.shape == (1, N)


def test_file_contents_are_freed_without_garbage_collection(write_mat):
    path = write_mat(x=np.tile(X, 500))
    sk.read_recording(path)
    gc.disable()
    tracemalloc.start()
    try:
        n_bytes = sk.read_recording(path).data.nbytes
        assert tracemalloc.get_traced_memory()[0] < n_bytes / 2
    finally:
        tracemalloc.stop()
        gc.enable()


def test_reading_in_threads_preserves_warning_filters(write_mat):
    path = write_mat(x=X)
    sk.read_recording(path)
    expected_filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sk.read_recording, [path] * 200))
    assert warnings.filters == expected_filters


def test_missing_file_and_directory_raise_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        sk.read_recording(tmp_path / "absent.csv")
    with pytest.raises(IsADirectoryError, match="load_folder"):
        sk.read_recording(tmp_path)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (np.zeros(N), "dead"),
        (np.full(N, 2.5), "dead"),
        (np.sign(X) / 500, "dead"),
        (X.clip(max=2), "clipped"),
        ((X.clip(min=-1.5) * 100).round(), "clipped"),
    ],
)
def test_dead_and_clipped_channels_warn(tmp_path, signal, message):
    np.save(tmp_path / "a.npy", signal)
    with pytest.warns(UserWarning, match=rf"a\.npy: .* looks {message}"):
        assert_recording(sk.read_recording(tmp_path / "a.npy"), [signal], None)


@pytest.mark.parametrize("cycles", [1, 50, 400, 1234.5])
@pytest.mark.parametrize("digits", [1, 2, 15])
def test_sine_is_a_signal_and_not_clipped(tmp_path, cycles, digits):
    sine = (3 * np.sin(2 * np.pi * cycles * np.arange(8000) / 8000)).round(digits)
    np.save(tmp_path / "a.npy", [sine, np.resize(X, 8000)])
    assert len(sk.read_recording(tmp_path / "a.npy").data) == 2


@pytest.mark.parametrize(
    ("name", "shape", "fs", "first_sample"),
    [
        ("femto_comma.csv", (2, 2560), None, 0.552),
        ("femto_semicolon.csv", (2, 2560), None, 0.065),
        ("analyser_export.txt", (1, 37888), 25600, -2.41609624e-3),
        ("time_column.csv", (3, 5000), None, -0.373),
        ("mfpt_struct.mat", (1, 146484), 48828, -0.1762558),
        ("bearing1.mat", (1, 51200), None, 0.03679),
        ("workbook.xlsx", (2, 2499), None, 0.8460552),
        ("raw1.tdms", (7, 2000), 50000, -0.1840266),
        ("uff58b.uff", (1, 79292), 65536, -0.01475526),
    ],
)
def test_published_files(real_data, name, shape, fs, first_sample):
    recording = sk.read_recording(real_data(f"formats/{name}"))
    assert (recording.data.shape, recording.fs) == (shape, fs)
    assert recording.data[0, 0] == pytest.approx(first_sample, abs=1e-6)


def test_published_file_of_stopped_machine_warns(real_data):
    with pytest.warns(UserWarning, match="looks dead"):
        recording = sk.read_recording(real_data("formats/2004.04.18.02.42.55"))
    assert (recording.data.shape, recording.fs) == ((4, 20480), None)


@pytest.mark.parametrize(
    ("name", "message"), [("blank_cells.csv", "line 2 is blank"), ("v73.mat", "'secondvar'")]
)
@pytest.mark.filterwarnings("ignore:::pymatreader")
def test_invalid_published_files_raise_value_error(real_data, name, message):
    if name == "v73.mat":
        pytest.importorskip("pymatreader")
    with pytest.raises(ValueError, match=re.escape(message)):
        sk.read_recording(real_data(f"formats/{name}"))
