import hashlib
import io
import json
import re

import numpy as np
import pytest
from scipy.io import savemat

import sdpkit as sk
from sdpkit.datasets import _download, _ottawa
from sdpkit.datasets._download import read_registry

FS, N_SAMPLES = 200_000, 40_000  # the documented layout, shortened to 0.2 s
TIMES = np.arange(N_SAMPLES) / FS
REGISTRY = read_registry("ottawa")


def make_mat_file(**variables):
    buffer = io.BytesIO()
    savemat(buffer, {name: values[:, None] for name, values in variables.items()})
    return buffer.getvalue()


def make_recording_file(number, times=TIMES):
    """Return a MAT file: a tone of amplitude `number + 1`, at 900 rpm plus 600 rpm per second."""
    revolutions = 15 * times + 5 * times**2
    noise = np.random.default_rng(0).normal(scale=0.2, size=len(times))
    encoder = 2.5 + 2.5 * np.tanh(3 * np.sin(2 * np.pi * 1024 * revolutions)) + noise
    return make_mat_file(
        Channel_1=(number + 1) * np.sin(2 * np.pi * 500 * times), Channel_2=encoder
    )


@pytest.fixture
def mendeley(server, tmp_path, monkeypatch):
    """Mock Mendeley on the local server; `.publish_files(pattern)` serves the matching files."""
    registry = [dict(entry) for entry in REGISTRY]
    monkeypatch.setattr(_ottawa, "HOST", server.url)
    monkeypatch.setattr(_ottawa, "N_SAMPLES", N_SAMPLES)
    monkeypatch.setattr(_download, "read_registry", lambda name: registry)
    monkeypatch.setenv("SDPKIT_DATA", str(tmp_path / "home"))

    def write_served_file(url_path, content):
        (server.directory / url_path).parent.mkdir(parents=True, exist_ok=True)
        (server.directory / url_path).write_bytes(content)

    def publish_files(pattern):
        listing = []
        for number, entry in enumerate(registry):
            if re.match(pattern, entry["name"]):
                content = make_recording_file(number)
                entry["sha256"] = hashlib.sha256(content).hexdigest()
                file_id = entry["id"] or f"listed-{number}"
                url_path = f"public-files/datasets/v43hmbwxpm/files/{file_id}/file_downloaded"
                write_served_file(url_path, content)
                details = {"download_url": f"{server.url}/{url_path}"}
                listing.append({"filename": f"{entry['name']}.mat", "content_details": details})
        write_served_file("public-api/datasets/v43hmbwxpm/folders/2", b'[{"id": "five"}]')
        write_served_file("public-api/datasets/v43hmbwxpm/files", json.dumps(listing).encode())

    server.publish_files, server.registry = publish_files, registry
    server.data_directory = tmp_path / "home" / "ottawa"
    return server


FIRST_FILE = {"states": "healthy", "speeds": "rising", "trials": 1}


def test_registry_lists_60_distinct_files():
    assert len({entry["sha256"] for entry in REGISTRY}) == 60
    assert {entry["name"][0] for entry in REGISTRY if not entry["id"]} == {"C"}


def test_all_60_files_are_selectable_and_defaults_match_the_paper(mendeley):
    mendeley.publish_files("")
    all_files = sk.fetch_ottawa(speeds=["rising", "falling", "rising-falling", "falling-rising"])
    assert [name[-9:-4] for name in all_files.filenames] == [entry["name"] for entry in REGISTRY]
    np.testing.assert_allclose([x.max() for x in all_files.data], np.arange(1, 61))
    endpoints = [request.path.split("v43hmbwxpm/")[1] for request in mendeley.requests]
    assert endpoints[48:50] == ["folders/2", "files?folder_id=five&version=2"]
    assert len(endpoints) == 62
    assert all("sdpkit" in request.headers["User-Agent"] for request in mendeley.requests)

    ottawa = sk.fetch_ottawa()
    assert len(mendeley.requests) == 62
    assert np.unique(ottawa.target, return_counts=True)[1].tolist() == [3] * 10
    assert ottawa.fs == FS
    last = [ottawa[field][-1] for field in ("target", "fault", "speed", "trial")]
    assert last == ["combined-falling", "combined", "falling", 3]


def test_resampling_and_encoder_speed(mendeley):
    mendeley.publish_files("H-A-1")
    ottawa = sk.fetch_ottawa(**FIRST_FILE, fs=20_000, rpm_channel=True)
    (vibration, rpm), interior = ottawa.data[0], slice(400, -400)
    assert ottawa.fs == 20_000
    np.testing.assert_allclose(
        vibration[interior], np.sin(2 * np.pi * 500 * TIMES[::10])[interior], atol=0.01
    )
    np.testing.assert_allclose(rpm[interior], 900 + 600 * TIMES[::10][interior], rtol=2e-3)
    assert ottawa.rpm[0] == pytest.approx(960, rel=2e-3)


def test_full_length_local_file_is_read_without_download(mendeley, monkeypatch):
    monkeypatch.setattr(_ottawa, "N_SAMPLES", 2_000_000)
    mendeley.data_directory.mkdir(parents=True)
    (mendeley.data_directory / "H-A-1.mat").write_bytes(
        make_recording_file(0, np.arange(2_000_000) / FS / 10)
    )
    assert sk.fetch_ottawa(**FIRST_FILE).data[0].shape == (2_000_000,)
    assert mendeley.requests == []


@pytest.mark.parametrize(
    "content",
    [
        make_recording_file(0)[:-1000],
        b"<html>Forbidden</html>",
        make_mat_file(Channel_1=TIMES),
        make_recording_file(0, TIMES[:1000]),
        make_mat_file(Channel_1=TIMES * np.nan, Channel_2=TIMES),
        make_mat_file(Channel_1=TIMES, Channel_2=TIMES * 0),
    ],
    ids=["truncated", "web page", "no encoder", "short", "NaN", "no pulses"],
)
def test_corrupt_local_file_raises_value_error(mendeley, content):
    mendeley.data_directory.mkdir(parents=True)
    (mendeley.data_directory / "H-A-1.mat").write_bytes(content)
    with pytest.raises(ValueError, match=r"H-A-1\.mat .*Delete it"):
        sk.fetch_ottawa(**FIRST_FILE)


@pytest.mark.parametrize("state", ["healthy", "combined"])
def test_checksum_mismatch_creates_no_file(mendeley, state):
    mendeley.publish_files("[HC]-A-1")
    for entry in mendeley.registry:
        entry["sha256"] = "0" * 64
    with pytest.raises(OSError, match="SHA256"):
        sk.fetch_ottawa(**FIRST_FILE | {"states": state})
    assert list(mendeley.data_directory.iterdir()) == []


def test_failed_url_lookup_raises_os_error_with_hint(mendeley):
    with pytest.raises(OSError, match=r"C-A-1\.mat .*404.* put it there"):
        sk.fetch_ottawa(states="combined")
    mendeley.publish_files("H-A-1")
    with pytest.raises(OSError, match=r"does not list .*C-A-1\.mat"):
        sk.fetch_ottawa(states="combined")


def test_disabled_downloads_and_invalid_arguments_send_no_request(mendeley):
    with pytest.raises(FileNotFoundError, match=r"C-A-1\.mat is missing"):
        sk.fetch_ottawa(states="combined", download_if_missing=False)
    for name, value in {"states": "cage", "speeds": [], "trials": 4, "fs": 400_000}.items():
        with pytest.raises(ValueError, match=f"{name} must be"):
            sk.fetch_ottawa(**{name: value})
    assert mendeley.requests == []
