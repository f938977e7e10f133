import hashlib
import io
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import sdpkit as sk
from sdpkit.datasets import _cwru, _download
from sdpkit.datasets._download import download_file, get_data_directory, read_registry

N_SAMPLES = 480
REGISTRY = read_registry("cwru")
# The numbers in the variable names, in file order, where they differ from the file's number.
VARIABLE_NUMBERS = {99: [98, 99], 174: [173], 175: [217, 175], 217: [215, 217]}
VARIABLE_NUMBERS |= {3001 + i: [n] for i, n in enumerate([56, 57, 58, 59, 48, 49, 50, 51])}
FILE_105 = {"loads": 0, "faults": "inner", "diameters": 0.007}


def make_mat_file(number, **extra):
    """Return a MAT file whose drive-end samples equal the number in their variable's name."""
    variables = {}
    for variable_number in VARIABLE_NUMBERS.get(number, [number]):
        variables[f"X{variable_number:03}_FE_time"] = np.full(
            (N_SAMPLES, 1), -variable_number, float
        )
        variables[f"X{variable_number:03}_DE_time"] = np.full(
            (N_SAMPLES, 1), variable_number, float
        )
    buffer = io.BytesIO()
    savemat(buffer, variables | extra)
    return buffer.getvalue()


def get_file_numbers(bunch):
    return [int(Path(name).stem) for name in bunch.filenames]


@pytest.fixture
def data_directory(tmp_path, server, monkeypatch):
    """An empty data directory, with downloads redirected to the local server."""
    monkeypatch.setattr(_cwru, "URL", server.url + "/{number}.mat")
    monkeypatch.setenv("SDPKIT_DATA", str(tmp_path))
    (tmp_path / "cwru").mkdir()
    return tmp_path / "cwru"


@pytest.fixture(scope="module")
def fetch_local(tmp_path_factory):
    """Return fetch_cwru on synthetic copies of all files, without downloads."""
    directory = tmp_path_factory.mktemp("data_home") / "cwru"
    directory.mkdir()
    for entry in REGISTRY:
        (directory / f"{entry['number']}.mat").write_bytes(make_mat_file(int(entry["number"])))
    return partial(sk.fetch_cwru, data_home=directory.parent, download_if_missing=False)


def test_defaults_select_the_ten_classes_of_the_papers(fetch_local):
    cwru = fetch_local()
    assert get_file_numbers(cwru)[:10] == [97, 105, 118, 130, 169, 185, 197, 209, 222, 234]
    assert cwru.target[:4].tolist() == ["Normal", "IR007", "B007", "OR007"]
    assert np.unique(cwru.target, return_counts=True)[1].tolist() == [4] * 10
    assert cwru.load.tolist() == np.repeat([0, 1, 2, 3], 10).tolist()
    assert cwru.fs == 12000


def test_all_161_files_are_selectable_and_variables_are_read_by_name(fetch_local):
    all_faults = {"diameters": (0.007, 0.014, 0.021, 0.028), "outer_position": (3, 6, 12)}
    means = {}
    for fs in (12000, 48000):
        cwru = fetch_local(fs=fs, fault_end="both", **all_faults)
        assert len(set(zip(cwru.target, cwru.load, strict=True))) == len(cwru.data)
        means |= dict(zip(get_file_numbers(cwru), [x.mean() for x in cwru.data], strict=True))
    assert len(means) == 161
    assert means == {number: VARIABLE_NUMBERS.get(number, [number])[-1] for number in means}


def test_healthy_files_are_resampled_from_48_khz(fetch_local):
    assert [len(x) for x in fetch_local(loads=0).data[:2]] == [N_SAMPLES // 4, N_SAMPLES]
    assert [len(x) for x in fetch_local(loads=0, resample_healthy=False).data[:2]] == [
        N_SAMPLES,
        N_SAMPLES,
    ]
    assert [len(x) for x in fetch_local(loads=0, fs=48000).data[:2]] == [N_SAMPLES, N_SAMPLES]


def test_fan_end_outer_faults_fall_back_to_position_3(fetch_local):
    cwru = fetch_local(fault_end="fan", faults="outer", diameters=[0.014, 0.021], loads=[0, 1])
    assert get_file_numbers(cwru) == [313, 315, 309, 316]
    assert cwru.orders[0]["outer"] == 3.0530
    centered = fetch_local(fault_end="fan", faults="outer", diameters=0.021, outer_position=6)
    assert get_file_numbers(centered) == [315]


def test_ntn_bearings_have_no_orders(fetch_local):
    skf, ntn = fetch_local(loads=0, faults="inner", diameters=[0.021, 0.028]).orders
    assert (skf["inner"], ntn) == (pytest.approx(5.4152, abs=1e-4), None)


def test_sensor_selection_and_rpm_channel(fetch_local):
    cwru = fetch_local(**FILE_105, sensor="both", rpm_channel=True)
    assert cwru.data[0][:, 0].tolist() == [105, -105, 1797]
    assert cwru.orders[0]["inner"] == pytest.approx(5.4152, abs=1e-4)
    with pytest.raises(ValueError, match=r"has the sensors \['drive', 'fan'\]"):
        fetch_local(**FILE_105, sensor="base")


@pytest.mark.parametrize(
    ("stored", "expected_rpm"), [({"X279RPM": 1775}, 1775), ({"X279RPM": 1732}, 1772), ({}, 1772)]
)
def test_missing_or_implausible_rpm_falls_back_to_nominal(data_directory, stored, expected_rpm):
    (data_directory / "279.mat").write_bytes(make_mat_file(279, **stored))
    assert sk.fetch_cwru(**FILE_105 | {"loads": 1}, fault_end="fan").rpm.tolist() == [expected_rpm]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loads": 4}, "loads must be one of"),
        ({"loads": [], "faults": "healthy"}, "loads must be one of"),
        ({"diameters": 7}, "diameters must be one of"),
        ({"fs": 24000}, "fs must be one of"),
        ({"fs": 48000, "fault_end": "fan"}, "no such fault recordings"),
    ],
)
def test_invalid_arguments_raise_value_error(fetch_local, options, message):
    with pytest.raises(ValueError, match=message):
        fetch_local(**options)


def test_download_is_verified_cached_and_prints_progress(
    data_directory, server, monkeypatch, capsys
):
    content = make_mat_file(105)
    (server.directory / "105.mat").write_bytes(content)
    registry = [entry | {"sha256": hashlib.sha256(content).hexdigest()} for entry in REGISTRY]
    monkeypatch.setattr(_download, "read_registry", lambda name: registry)
    for _ in range(2):
        assert sk.fetch_cwru(**FILE_105).data[0][0] == 105
    assert [request.path for request in server.requests] == ["/105.mat"]
    assert [path.name for path in data_directory.iterdir()] == ["105.mat"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(("served_name", "cause"), [("105.mat", "SHA256"), ("other.mat", "404")])
def test_failed_download_is_retried_twice_and_creates_no_file(
    data_directory, server, served_name, cause
):
    (server.directory / served_name).write_bytes(make_mat_file(105))
    with pytest.raises(OSError, match=rf"105\.mat.*{cause}.*put the file there"):
        sk.fetch_cwru(**FILE_105)
    assert list(data_directory.iterdir()) == []
    assert len(server.requests) == 3


def test_truncated_download_is_retried(data_directory, server, monkeypatch):
    content, byte_limits = make_mat_file(105), [100]
    (server.directory / "105.mat").write_bytes(content)

    def copy_truncated_once(self, source, target):
        target.write(source.read(byte_limits.pop() if byte_limits else -1))

    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", copy_truncated_once)
    download_file(
        f"{server.url}/105.mat", hashlib.sha256(content).hexdigest(), data_directory / "105.mat"
    )
    assert ((data_directory / "105.mat").read_bytes(), len(server.requests)) == (content, 2)


def test_missing_file_raises_when_downloads_are_disabled(data_directory, server):
    with pytest.raises(FileNotFoundError, match=r"105\.mat is missing"):
        sk.fetch_cwru(**FILE_105, download_if_missing=False)
    assert server.requests == []


@pytest.mark.parametrize(
    ("number", "content"),
    [
        (105, b""),
        (105, b"<html>Not found</html>" * 20),
        (105, make_mat_file(105)[:-100]),
        (105, make_mat_file(106)),
        (105, make_mat_file(105, X105_DE_time=np.full(N_SAMPLES, np.nan))),
        (3001, make_mat_file(105)),
        (3001, make_mat_file(3005)),
    ],
    ids=["empty", "web page", "truncated", "another file", "NaN", "105 as 3001", "3005 as 3001"],
)
def test_corrupt_local_file_raises_value_error_and_is_not_overwritten(
    data_directory, number, content
):
    (data_directory / f"{number}.mat").write_bytes(content)
    with pytest.raises(ValueError, match=rf"{number}\.mat .*Delete it"):
        sk.fetch_cwru(**FILE_105 | {"diameters": 0.028 if number == 3001 else 0.007})
    assert (data_directory / f"{number}.mat").read_bytes() == content


def test_data_directory_precedence(tmp_path, monkeypatch):
    monkeypatch.setenv("SDPKIT_DATA", str(tmp_path / "set"))
    assert get_data_directory(tmp_path, "cwru") == tmp_path / "cwru"
    assert get_data_directory(None, "cwru") == tmp_path / "set" / "cwru"
    monkeypatch.delenv("SDPKIT_DATA")
    assert "sdpkit" in get_data_directory(None, "cwru").parts


def test_real_healthy_spectra_peak_at_the_shaft_frequency(cwru):
    healthy = cwru(faults="healthy")
    for signal, shaft_hz in zip(healthy.data, [29.94, 29.53, 29.16], strict=True):
        spectrum = np.abs(np.fft.rfft(signal - signal.mean(), 2**19))
        hz = np.fft.rfftfreq(2**19, 1 / healthy.fs)
        peak_hz = hz[np.argmax(spectrum * (np.abs(hz - 30) < 3))]
        assert peak_hz == pytest.approx(shaft_hz, abs=0.1)


def test_real_files_with_irregular_variables(cwru):
    assert cwru(**FILE_105 | {"diameters": 0.014}, fs=48000).data[0].shape == (
        63788,
    )  # contains X173
    assert cwru(**FILE_105 | {"diameters": 0.028}).rpm.tolist() == [
        1797
    ]  # contains X056, and no speed
    assert cwru(**FILE_105 | {"loads": 1}, fault_end="fan").rpm.tolist() == [1772]  # stores 1732
    assert len(set(cwru(fault_end="both").bearing)) == 19
