import io
import json
import pkgutil
import re
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sdpkit as sk
from sdpkit._utils.registry import TYPE_REGISTRY


@pytest.fixture(scope="module")
def model(signals):
    model = sk.make_dual_stream_pipeline(fs=signals.fs, random_state=0)
    model.set_params(classifier__max_steps=3, segmenter__max_windows=2, augmenter__min_windows=0)
    model.fit(signals.data, signals.target).predict(signals.data)  # builds the torch module
    return model


@pytest.fixture
def path(model, tmp_path):
    sk.save_model(model, tmp_path / "model.skops")
    return tmp_path / "model.skops"


def test_new_process_predicts_identically(model, path, signals):
    np.save(path.with_name("X.npy"), signals.data)
    program = (
        "import numpy as np, sdpkit as sk; "
        "np.save('proba.npy', sk.load_model('model.skops').predict_proba(np.load('X.npy')))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=path.parent, check=True)
    np.testing.assert_array_equal(
        np.load(path.with_name("proba.npy")), model.predict_proba(signals.data)
    )


def test_file_holds_only_json_and_npy_entries(path):
    with zipfile.ZipFile(path) as archive:
        manifest = archive.read("sdpkit.json").decode()
        assert not re.search(r"sdpkit\.|branches\.\d|\.\d+\.weight", manifest)
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
        for name in archive.namelist():
            if name.endswith(".npy"):
                np.load(io.BytesIO(archive.read(name)), allow_pickle=False)


@pytest.mark.parametrize("label_type", [str, object, int])
@pytest.mark.parametrize("search", [GridSearchCV, sk.BatSDPSearchCV])
def test_searches_round_trip_with_any_label_type(model, signals, tmp_path, search, label_type):
    y = np.repeat([3, 10, 20, 7], 3).astype(str).astype(label_type)
    options = {"cv": StratifiedKFold(2), "scoring": "f1_macro"}
    if search is sk.BatSDPSearchCV:
        options |= {"n_bats": 1, "n_iter": 0, "random_state": np.random.RandomState(0)}
    fitted = search(model, {"classifier__C": (1.0, 2.0)}, **options).fit(signals.data, y)
    sk.save_model(fitted, tmp_path / "m")
    np.testing.assert_array_equal(
        sk.load_model(tmp_path / "m").predict(signals.data), fitted.predict(signals.data)
    )


def test_failed_write_keeps_the_existing_file(model, path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("No space left")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        sk.save_model(model, path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_damaged_file_raises_value_error(path):
    content = path.read_bytes()
    flipped = content[:100] + bytes([content[100] ^ 1]) + content[101:]
    for damaged in (b"", content[: len(content) // 2], content[:-1], flipped, b"\x80\x04K\x01."):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated or damaged"):
            sk.load_model(path)


def test_newer_format_raises_before_decoding(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("sdpkit.json", json.dumps({"format": 99, "sdpkit": "9.0"}))
    with pytest.raises(ValueError, match=r"newer format 99, from sdpkit 9\.0.*Upgrade"):
        sk.load_model(tmp_path / "m")


def test_untrusted_type_raises_unless_passed_as_trusted(tmp_path):
    step = sk.HighPassFilter().fit([range(9)])
    step.helper_ = json.dumps
    with pytest.warns(UserWarning, match=r"trusted=\['json.dumps'\]"):
        sk.save_model(step, tmp_path / "m")
    with pytest.raises(ValueError, match=r"untrusted types \['json.dumps'\]"):
        sk.load_model(tmp_path / "m")
    assert sk.load_model(tmp_path / "m", trusted=["json.dumps"]).helper_ is json.dumps


def test_unfitted_model_raises_not_fitted_error(tmp_path):
    with pytest.raises(NotFittedError):
        sk.save_model(sk.make_sdp_pipeline(), tmp_path / "m")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_keeps_an_existing_files_permissions(model, path, mode):
    path.chmod(mode)
    sk.save_model(model, path)
    assert path.stat().st_mode & 0o777 == mode


def test_skops_archive_names_no_sdpkit_module(model, signals, tmp_path):
    sk.save_model(GridSearchCV(model, {}, cv=2).fit(signals.data, signals.target), tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".skops"))
        schema = zipfile.ZipFile(io.BytesIO(archive.read(name))).read("schema.json").decode()
    assert "GridSearchCV" in schema
    assert '"__module__": "sdpkit' not in schema


def test_config_user_attributes_and_public_functions_round_trip(tmp_path):
    noise = FunctionTransformer(sk.add_noise, kw_args={"snr_db": 3, "random_state": 0})
    with config_context(enable_metadata_routing=True):
        classifier = LogisticRegression(max_iter=70).set_fit_request(sample_weight="weights")
    scaler = StandardScaler().set_output(transform="pandas")
    model = make_pipeline(noise, scaler, classifier).fit(np.eye(4), [0, 1, 0, 1])
    model.annotations = {("pump", 7): [np.float32(1.5), float("inf")]}
    sk.save_model(model, tmp_path / "m")
    loaded = sk.load_model(tmp_path / "m")
    assert (loaded.annotations, loaded[0].func, loaded[2].max_iter) == (
        model.annotations,
        sk.add_noise,
        70,
    )
    assert loaded[:2].transform(np.eye(4)).equals(model[:2].transform(np.eye(4)))
    assert loaded[2].get_metadata_routing().consumes("fit", ["weights"]) == {"weights"}


@pytest.mark.parametrize("family", ["spectrum", "envelope", "fault_frequency"])
def test_models_without_a_network_do_not_import_torch(signals, tmp_path, family):
    machine = (signals.fs, signals.orders[0])
    model = {
        "spectrum": sk.make_spectrum_pipeline(fs=signals.fs),
        "envelope": sk.make_envelope_pipeline(*machine, rpm=1800),
        "fault_frequency": sk.FaultFrequencyClassifier(*machine, rpm=1800),
    }[family]
    sk.save_model(model.fit(signals.data, signals.target), tmp_path / "m")
    np.save(tmp_path / "x.npy", signals.data[4])
    for package in ("torch", "skorch"):  # the working directory comes first on the path
        (tmp_path / f"{package}.py").write_text("raise SystemExit('torch was imported')")
    program = "import sdpkit as sk; print(sk.diagnose(sk.load_model('m'), 'x.npy', 12000).label)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == "inner\n"


def test_each_saved_type_resolves_in_a_new_process():
    for module in pkgutil.walk_packages(sk.__path__, "sdpkit."):
        import_module(module.name)
    names = sorted(TYPE_REGISTRY, key=lambda name: name in sk.__all__)  # the private types first
    program = """
import sys
from sdpkit.persistence._migration import import_saved_type
print(*[import_saved_type(name).name for name in sys.argv[1:]])
"""
    output = subprocess.check_output([sys.executable, "-c", program, *names], text=True)
    assert output.split() == names


def test_unknown_type_raises_value_error(tmp_path):
    manifest = {"format": 2, "sdpkit": "9.0", "model": {"kind": "future", "version": 1}}
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("sdpkit.json", json.dumps(manifest))
    with pytest.raises(ValueError, match=r"type 'future'.*Upgrade sdpkit"):
        sk.load_model(tmp_path / "m")
