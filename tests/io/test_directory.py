"""Loading a directory of labelled recordings."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sdpkit as sk

X, Y = np.random.default_rng(0).normal(size=(2, 300)).round(5)


@pytest.fixture
def write_csv(tmp_path):
    """Return a function that saves columns, or new noise, in the temporary directory."""
    rng = np.random.default_rng(1)

    def write_file(name, n_samples=300, **columns):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not columns.keys() - {"fs"}:
            columns["x"] = rng.normal(size=n_samples)
        pd.DataFrame(columns).to_csv(path, index=False)
        return path

    return write_file


def get_file_names(bunch):
    return [Path(name).name for name in bunch.filenames]


def test_labels_come_from_subdirectories_in_natural_order(tmp_path, write_csv):
    write_csv("inner/run10.csv", n_samples=200)
    write_csv("inner/run2.CSV", x=X)
    write_csv("007/day 1/2004.04.18.02.42.55", n_samples=100)
    recordings = sk.load_folder(tmp_path)
    assert recordings.target.tolist() == ["007", "inner", "inner"]
    assert get_file_names(recordings) == ["2004.04.18.02.42.55", "run2.CSV", "run10.csv"]
    assert [x.shape for x in recordings.data] == [(100,), (300,), (200,)]
    np.testing.assert_allclose(recordings.data[1], X)
    assert (recordings.fs, recordings.channel_names) == (None, ["x"])


def test_non_recording_files_are_skipped_and_listed(tmp_path, write_csv):
    write_csv("inner/readmeter.csv")
    other_files = ["README", "LICENSE.txt", "inner/.DS_Store", "inner/._a.csv", "inner/~$a.xlsx"]
    other_files += ["inner/Thumbs.db", "inner/notes.txt", "inner/rig.JPG", "inner/a.tdms_index"]
    for name in other_files:
        (tmp_path / name).write_text("no recording")
    write_csv(".ipynb_checkpoints/a.csv")
    recordings = sk.load_folder(tmp_path)
    assert get_file_names(recordings) == ["readmeter.csv"]
    assert set(recordings.skipped) == {
        str(tmp_path / name) for name in [*other_files, ".ipynb_checkpoints"]
    }


def test_pattern_groups_become_fields_and_rpm_channel(tmp_path, write_csv):
    write_csv("inner_007_1797.5.csv", x=X)
    write_csv("healthy_010_900.csv")
    pattern = r"(?P<label>[a-z]+)_(?P<bearing>\d+)_(?P<rpm>[\d.]+)"
    recordings = sk.load_folder(tmp_path, pattern, fs=8000, rpm_channel=True)
    assert recordings.target.tolist() == ["healthy", "inner"]
    assert recordings.bearing.tolist() == ["010", "007"]
    assert recordings.rpm.tolist() == [900, 1797.5]
    assert (recordings.fs, recordings.channel_names) == (8000, ["x", "rpm"])
    assert (recordings.units, recordings.quantities) == ([None, "rpm"], [None, None])
    np.testing.assert_allclose(recordings.data[1], [X, np.full(300, 1797.5)])


@pytest.mark.parametrize(
    ("pattern", "label"),
    [
        (r"(?P<label>.+)", "b_7"),
        (r"(?P<label>\w)_\d\.csv$", "b"),
        (r"_(?P<bearing>\d)", "rig"),
        (r"(?P<label>[^/]+)/[^/]+$", "outer"),
    ],
)
def test_pattern_matches_name_or_relative_path(tmp_path, write_csv, pattern, label):
    write_csv("rig/outer/b_7.CSV")
    assert sk.load_folder(tmp_path, pattern).target.tolist() == [label]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (["README.md"], {}, "contains no recordings"),
        (["a/1.csv", "loose.csv"], {}, r"loose\.csv has no label"),
        (["a_1.csv", "b.csv"], {"pattern": r"(?P<label>\w)_\d"}, "is not found in 'b.csv'"),
        (["a.csv"], {"pattern": "*.csv"}, "regular expression"),
        (["a.csv"], {"pattern": "(?P<target>a)"}, "called label"),
        (["a/x.csv"], {"pattern": "(?P<rpm>x)"}, "rpm is 'x', not a number"),
        (["a/1.csv"], {"rpm_channel": True}, "rpm_channel needs the speed"),
        (["Inner_1.csv", "inner_2.csv"], {"pattern": "(?P<label>[^_]+)"}, "letter case"),
        (["train/a/1.csv", "test/b/1.csv"], {}, "do not look like classes"),
        (["all/a/1.csv", "all/b/1.csv"], {}, "do not look like classes"),
    ],
)
def test_invalid_labels_raise_value_error(tmp_path, write_csv, files, options, message):
    for name in files:
        write_csv(name)
    with pytest.raises(ValueError, match=message):
        sk.load_folder(tmp_path, **options)


@pytest.mark.parametrize("name", ["broken.mat", "broken.csv", "broken.xyz"])
def test_unreadable_recording_raises_value_error(tmp_path, write_csv, name):
    write_csv("a/1.csv").with_name(name).write_text("not a recording")
    with pytest.raises(ValueError, match=name):
        sk.load_folder(tmp_path)


def test_mixed_rates_require_resample_to(tmp_path, write_csv):
    write_csv("a/slow.csv", fs=12000)
    write_csv("b/fast.csv", fs=48000, n_samples=1200)
    with pytest.raises(ValueError, match=r"fast.csv .*slow.csv.* 48000 .* 12000 .*resample_to"):
        sk.load_folder(tmp_path)
    recordings = sk.load_folder(tmp_path, resample_to=12000)
    assert (recordings.fs, [len(x) for x in recordings.data]) == (12000, [300, 300])


def test_known_and_unknown_rates_require_fs(tmp_path, write_csv):
    write_csv("a/1.csv", fs=12000)
    write_csv("b/2.csv")
    with pytest.raises(ValueError, match=r"2\.csv differs .* has an unknown rate"):
        sk.load_folder(tmp_path)
    assert sk.load_folder(tmp_path, fs=12000).fs == 12000


def test_mixed_channel_counts_require_channels(tmp_path, write_csv):
    write_csv("a/1.csv", x=X)
    write_csv("b/2.csv", y=X, x=Y)
    with pytest.raises(ValueError, match=r"1\.csv .*2\.csv.* 1 channels.* 2 channels"):
        sk.load_folder(tmp_path)
    np.testing.assert_allclose(sk.load_folder(tmp_path, channels="x").data, [X, Y])


def test_channels_are_matched_by_name(tmp_path, write_csv):
    write_csv("a/1.csv", x=X, y=Y)
    write_csv("b/2.csv", Y=-Y, X=-X)
    np.testing.assert_allclose(sk.load_folder(tmp_path).data, [[X, Y], [-X, -Y]])
    with pytest.raises(ValueError, match="Select the same ones"):
        sk.load_folder(tmp_path, channels=0)


def test_channel_names_may_differ_between_files(tmp_path, write_csv):
    write_csv("a/1.csv", X097_DE_time=X, X097_FE_time=Y)
    write_csv("b/2.csv", X105_DE_time=Y, X105_FE_time=X, X105_BA_time=X)
    np.testing.assert_allclose(sk.load_folder(tmp_path, channels="DE").data, [X, Y])


def test_channel_constant_in_one_file_is_kept_with_warning(tmp_path, write_csv):
    write_csv("a/1.csv", drive=0.25, fan=Y)
    write_csv("b/2.csv", drive=X, fan=Y)
    with pytest.warns(UserWarning, match=r"1\.csv: Channel 'drive' looks dead"):
        recordings = sk.load_folder(tmp_path)
    np.testing.assert_allclose(recordings.data[0], [np.full(300, 0.25), Y])


def test_identical_recordings_warn(tmp_path, write_csv):
    shutil.copy(write_csv("a/1.csv"), write_csv("b/2.csv"))
    with pytest.warns(UserWarning, match=r"1\.csv and .*2\.csv are identical"):
        assert len(sk.load_folder(tmp_path).data) == 2


def test_memory_limit_counts_all_files(tmp_path, write_csv, monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", "4e-6")
    write_csv("a/1.csv")
    assert len(sk.load_folder(tmp_path).data) == 1
    write_csv("b/2.csv")
    with pytest.raises(ValueError, match="SDPKIT_MAX_GB"):
        sk.load_folder(tmp_path)


def test_missing_directory_and_file_raise_os_error(tmp_path, write_csv):
    with pytest.raises(FileNotFoundError, match="absent"):
        sk.load_folder(tmp_path / "absent")
    with pytest.raises(NotADirectoryError, match="read_recording"):
        sk.load_folder(write_csv("a.csv"))


def test_uestc_loads_with_default_parameters(real_data):
    with pytest.warns(UserWarning, match=r"I_1400_1\.mat: .* clipped") as caught:
        uestc = sk.load_folder(real_data("uestc"))
    assert len(caught) == 1
    assert uestc.fs == 20000
    assert "".join(uestc.target) == "BBBBIIIINNNNOOOO"
    assert {x.shape for x in uestc.data} == {(262144,)}
