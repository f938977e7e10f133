"""Files written by earlier releases load completely, and predict as they did."""

import inspect
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import sdpkit as sk
from sdpkit._utils.composition import flatten_steps
from sdpkit._utils.registry import TYPE_REGISTRY, SavedType
from sdpkit.persistence import _format_1
from sdpkit.persistence._saving import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "saved"
ENVELOPE_MODELS = ("envelope", "fault_frequency")
PROBA_TOLERANCE, MIN_PROBA_CHANGE = 2e-3, 0.02
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def parametrize_fixtures(pattern, include=lambda path: True):
    paths = [path for path in sorted(FIXTURES.glob(pattern)) if include(path)]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def load_probes(path):
    return dict(np.load(path.with_name("probes.npz")))


def load_and_resave(path, directory):
    """Return the model in a file, and the same model after a further save and load."""
    model = sk.load_model(path)
    assert repr(clone(model)) == repr(model)
    sk.save_model(model, directory / "resaved")
    return model, sk.load_model(directory / "resaved")


def compute_probe_error(model, path):
    """Return the largest difference from the probabilities recorded for the fixture `path`."""
    probes = load_probes(path)
    actual = model.predict_proba(probes[f"{path.stem}.X"].astype(float))
    return np.abs(actual - probes[f"{path.stem}.proba"]).max()


def copy_with_params(source, target, type_name, **params):
    """Copy a file of format 2, and set saved parameters of each object of one type."""

    def update_params(node):
        if node.get("kind") == type_name:
            node["params"] |= params
        return node

    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w") as copy:
        manifest = json.dumps(json.loads(original.read("sdpkit.json"), object_hook=update_params))
        for name in original.namelist():
            copy.writestr(name, manifest if name == "sdpkit.json" else original.read(name))
    return target


@parametrize_fixtures("*/*.skops", lambda path: path.stem not in ENVELOPE_MODELS)
def test_predictions_on_clean_recordings_are_unchanged(path, tmp_path):
    expected = dict(np.load(path.with_name("answers.npz")))
    for model in load_and_resave(path, tmp_path):
        proba = model.predict_proba(expected["X"])
        np.testing.assert_allclose(proba, expected[path.stem], atol=PROBA_TOLERANCE)
        result = sk.diagnose(model, expected["X"][0], float(expected["fs"]))
        assert result.distance < result.threshold


@parametrize_fixtures("*/*.model", lambda path: path.stem not in ENVELOPE_MODELS)
def test_predictions_on_hard_probes_are_unchanged(path, tmp_path):
    probes = load_probes(path)
    for model in load_and_resave(path, tmp_path):
        assert compute_probe_error(model, path) < PROBA_TOLERANCE
        result = sk.diagnose(model, probes["strange"], float(probes["fs"]))
        expected = probes[f"{path.stem}.novelty"]
        np.testing.assert_allclose([result.distance, result.threshold], expected, rtol=1e-4)


@parametrize_fixtures("*/*.model", lambda path: path.stem in ENVELOPE_MODELS)
def test_envelope_labels_on_clear_faults_are_unchanged(path, tmp_path):
    probes = load_probes(path)
    for model in load_and_resave(path, tmp_path):
        assert model.n_features_in_ == 1
        assert model.predict(probes["clear.X"].astype(float)).tolist() == probes["clear.y"].tolist()


@parametrize_fixtures("*/*.monitor")
def test_monitor_keeps_its_baseline_and_alarm_state(path, tmp_path):
    probes = load_probes(path)
    for monitor in load_and_resave(path, tmp_path):
        trend = monitor.update(probes["clear.X"][1:].astype(float))
        assert trend[["time", "state", "fault"]].iloc[0].tolist() == [2, "alarm", "inner"]
        np.testing.assert_allclose(trend.filter(regex="^band_"), probes["health.levels"], atol=0.05)


def test_format_1_keeps_raised_thresholds():
    # Written by format 1 after a fit to a simulated outer-race fault at -9 dB.
    model = sk.load_model(FIXTURES / "format_1_hard" / "raised_thresholds.skops1")
    expected = {"ball": 3, "cage": 3, "inner": 3, "outer": 30.029676}
    assert model.thresholds_ == pytest.approx(expected)
    clear = sk.make_bearing_signals(1, random_state=3)
    assert model.predict(clear.data).tolist() == clear.target.tolist()


@pytest.mark.parametrize(
    ("type_name", "params"),
    [
        ("spectrum_mixer", {"line_weight": 12.0}),
        ("svm_head", {"sharpness": 1.0}),
    ],
)
def test_probes_detect_a_changed_value_in_the_file(tmp_path, type_name, params):
    path = FIXTURES / "format_2" / "dual_stream.model"
    model = sk.load_model(copy_with_params(path, tmp_path / "edited", type_name, **params))
    assert compute_probe_error(model, path) > MIN_PROBA_CHANGE


def test_probes_detect_a_changed_constant_of_format_1(monkeypatch):
    path = FIXTURES / "format_1_hard" / "dual_stream.model"
    monkeypatch.setitem(_format_1.SPECTRUM_FEATURE_PARAMS, "line_weight", 12.0)
    assert compute_probe_error(sk.load_model(path), path) > MIN_PROBA_CHANGE


@parametrize_fixtures("*/dual_stream.model")
def test_retuned_defaults_do_not_change_predictions(path, monkeypatch):
    def halve_float(default):
        return default / 2 if type(default) is float else default

    sk.load_model(path)  # registers the model's types
    for constructor in {saved_type.cls.__init__ for saved_type in TYPE_REGISTRY.values()}:
        if constructor.__module__.startswith("sdpkit."):
            positional = tuple(map(halve_float, constructor.__defaults__ or ()))
            keyword = {
                name: halve_float(x) for name, x in (constructor.__kwdefaults__ or {}).items()
            }
            monkeypatch.setattr(constructor, "__defaults__", positional)
            monkeypatch.setattr(constructor, "__kwdefaults__", keyword)
    assert sk.OverlapSegmenter().overlap == 0.25
    assert compute_probe_error(sk.load_model(path), path) < PROBA_TOLERANCE


@parametrize_fixtures("*/dual_stream.model")
def test_class_can_move_and_gain_a_parameter(path, monkeypatch):
    signature = inspect.signature(sk.OverlapSegmenter.__init__)
    new_parameter = inspect.Parameter("taper", inspect.Parameter.KEYWORD_ONLY, default=7)

    class MovedSegmenter(sk.OverlapSegmenter):
        def __init__(self, *, taper=7, **params):
            super().__init__(**params)
            self.taper = taper

        __init__.__signature__ = signature.replace(
            parameters=[*signature.parameters.values(), new_parameter]
        )

    upgrades = TYPE_REGISTRY["OverlapSegmenter"].upgrades
    moved = SavedType("OverlapSegmenter", MovedSegmenter, upgrades)
    monkeypatch.setitem(TYPE_REGISTRY, "OverlapSegmenter", moved)
    model = sk.load_model(path)
    assert model.get_params()["segmenter__taper"] == 7
    assert "MovedSegmenter" in repr(model)
    assert compute_probe_error(model, path) < PROBA_TOLERANCE


@parametrize_fixtures("*/*.model", lambda path: path.stem != "search")
def test_loaded_model_has_the_attributes_of_a_refitted_one(path):
    def list_attributes(model):
        steps = [step for step in flatten_steps(model) if type(step).__name__ in TYPE_REGISTRY]
        ignored = {"solver_"}  # set by newer scikit-learn, and not used in prediction
        return [{name for name in vars(step) if name[0] != "_"} - ignored for step in steps]

    loaded = sk.load_model(path)
    train = sk.make_bearing_signals(1, duration=0.4, fs=6000, random_state=0)
    assert list_attributes(loaded) == list_attributes(clone(loaded).fit(train.data, train.target))


def test_each_format_has_fixtures():
    for version in range(1, FORMAT_VERSION + 1):
        assert len(list(FIXTURES.glob(f"format_{version}*/*.model"))) >= 8


def test_estimators_are_registered_under_their_public_names():
    for name in sk.__all__:
        if inspect.isclass(cls := getattr(sk, name)) and issubclass(cls, BaseEstimator):
            assert TYPE_REGISTRY[name].cls is cls


def test_upgrades_run_in_order_from_the_saved_version(tmp_path, monkeypatch):
    sk.save_model(sk.HighPassFilter(0.1).fit([range(9)]), tmp_path / "1")
    upgrades = [lambda params, _: params.update(order=2), lambda _, state: state.update(new_=1)]
    with monkeypatch.context() as later_release:
        version_3 = SavedType("HighPassFilter", sk.HighPassFilter, upgrades)
        later_release.setitem(TYPE_REGISTRY, "HighPassFilter", version_3)
        upgraded = sk.load_model(tmp_path / "1")
        assert (upgraded.cutoff, upgraded.order, upgraded.new_) == (0.1, 2, 1)
        sk.save_model(upgraded.set_params(order=3), tmp_path / "3")
        assert sk.load_model(tmp_path / "3").order == 3
    with pytest.raises(ValueError, match=r"version 3 of HighPassFilter.*Upgrade sdpkit"):
        sk.load_model(tmp_path / "3")


def test_saved_logistic_c_becomes_alpha(tmp_path):
    source = FIXTURES / "format_2" / "envelope.model"
    path = copy_with_params(source, tmp_path / "edited", "AbstainingLogisticRegression", C=4.0)
    classifier = clone(sk.load_model(path)[-1])
    assert classifier.fit([[0], [1]], [0, 1]).alpha == 0.25  # a FutureWarning would raise


def test_unknown_scikit_learn_parameter_is_dropped_with_a_warning(tmp_path):
    source = FIXTURES / "format_2" / "envelope.model"
    path = copy_with_params(source, tmp_path / "edited", "AbstainingLogisticRegression", renamed=1)
    with pytest.warns(UserWarning, match=r"lacks the saved parameters \['renamed'\]"):
        model = sk.load_model(path)
    np.testing.assert_array_equal(model[-1].coef_, sk.load_model(source)[-1].coef_)
