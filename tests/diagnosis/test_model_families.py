"""diagnose supports every model family, alone or inside scikit-learn's wrappers."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk
from sdpkit.diagnosis._model import inspect_model

FS, ORDERS = 12000, sk.fault_orders(9, 0.3126, 1.537)


def simulate_signal(fault="outer", **options):
    options = {"duration": 1.5, "random_state": 9, **options}
    return sk.make_bearing_signals(1, faults=[fault], **options).data[0]


def make_spectrum_model(size=1024):
    return sk.make_spectrum_pipeline(size, fs=FS, random_state=0).set_params(
        segmenter__max_windows=4, augmenter__min_windows=0
    )


MODELS = {
    "spectrum": make_spectrum_model,
    "fault frequency": lambda: sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800),
    "envelope": lambda: sk.make_envelope_pipeline(FS, ORDERS, rpm=1800),
}
WRAPPERS = {
    "plain": lambda model, X, y: model,
    "search": lambda model, X, y: GridSearchCV(model, {}, cv=2),
    "frozen": lambda model, X, y: FrozenEstimator(model.fit(X, y)),
    "calibrated": lambda model, X, y: CalibratedClassifierCV(model, cv=3),
    "calibrated frozen": lambda model, X, y: CalibratedClassifierCV(
        FrozenEstimator(model.fit(X, y)), cv=3
    ),
    "soft vote": lambda model, X, y: VotingClassifier(
        [("a", model), ("b", make_spectrum_model(512)), ("c", "drop")], voting="soft"
    ),
    "hard vote": lambda model, X, y: VotingClassifier(
        [("a", model), ("b", make_spectrum_model(512))]
    ),
    "filtered vote": lambda model, X, y: make_pipeline(
        sk.HighPassFilter(), VotingClassifier([("a", model)], voting="soft")
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("family", MODELS)
def test_each_model_diagnoses_before_and_after_saving(signals, tmp_path, family, wrapper):
    X, y = np.array(signals.data), signals.target
    model = WRAPPERS[wrapper](MODELS[family](), X, y).fit(X, y)
    sk.save_model(model, tmp_path / "m")
    result, reloaded = (
        sk.diagnose(m, simulate_signal(), FS) for m in (model, sk.load_model(tmp_path / "m"))
    )
    assert (result.label, result.unfamiliar) == ("outer", False)
    np.testing.assert_array_equal(reloaded.window_proba, result.window_proba)
    assert len(result.window_starts) == len(result.window_rms) == len(result.window_labels)
    if family == "spectrum":
        assert result.evidence is None
        assert len(result.window_starts) > 30
        assert sk.diagnose(model, np.cumsum(np.cumsum(simulate_signal())), FS).unfamiliar
    else:
        assert result.evidence["fault"][0] == "outer"
        assert sk.diagnose(model, np.zeros(FS), FS).label == "unknown"
    if hasattr(model, "predict_proba") and wrapper not in ("plain", "search", "frozen"):
        np.testing.assert_allclose(result.proba, model.predict_proba([simulate_signal()])[0])


def test_unfitted_classifier_uses_the_recordings_rate_and_speed():
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)
    assert sk.diagnose(model, simulate_signal()).label == "outer"
    result = sk.diagnose(model, simulate_signal("inner", fs=8000, rpm=1100), 8000, rpm=1100)
    assert (result.label, result.window_duration) == ("inner", 1.5)
    assert (model.fs, model.rpm) == (FS, 1800)
    run_up = simulate_signal(rpm=(900, 2400), rpm_channel=True)
    result = sk.diagnose(model, run_up[0], rpm=run_up[1])
    assert (result.label, result.rms.shape) == ("outer", (1,))
    with pytest.raises(ValueError, match="one speed per sample"):
        sk.diagnose(model, run_up[0], rpm=run_up[1, :-1])
    with pytest.raises(ValueError, match="transposed"):
        sk.diagnose(model, run_up.T)


def make_vote(*steps):
    return VotingClassifier([("a", make_pipeline(*steps))], voting="soft")


def make_unit_converter():
    return FunctionTransformer(lambda X: X / 9.81)  # accepts arrays only


SPEED_WRAPPERS = {
    "plain": lambda model: model,
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=3),
    "vote with windows": lambda model: VotingClassifier(
        [("a", make_spectrum_model()), ("b", model)], voting="soft"
    ),
    "filter inside a vote": lambda model: make_vote(sk.HighPassFilter(), model),
    "converter": lambda model: make_pipeline(make_unit_converter(), model),
    "converter before a vote": lambda model: make_pipeline(make_unit_converter(), make_vote(model)),
}


@pytest.mark.parametrize("wrapper", SPEED_WRAPPERS)
@pytest.mark.parametrize("family", ["fault frequency", "envelope"])
def test_rpm_equals_setting_the_parameter_and_does_not_modify_the_model(signals, family, wrapper):
    model = SPEED_WRAPPERS[wrapper](MODELS[family]()).fit(np.array(signals.data), signals.target)
    x = simulate_signal(rpm=1300)
    actual = sk.diagnose(model, x, FS, rpm=1300)
    for branch in inspect_model(model).envelope_branches:
        assert branch.input_step.rpm == 1800
        branch.input_step.set_params(rpm=1300)
    np.testing.assert_array_equal(actual.proba, model.predict_proba(x[None, None])[0])
    assert actual.evidence["rpm"][0] == pytest.approx(1300, rel=0.01)


def test_step_that_would_drop_rpm_raises_value_error(signals):
    model = make_vote(make_unit_converter(), MODELS["envelope"]())
    model.fit(np.array(signals.data), signals.target)
    for rpm in (None, 1800):
        assert sk.diagnose(model, simulate_signal(), FS, rpm=rpm).label == "outer"
    with pytest.raises(ValueError, match=r"rpm=1300.*\['FunctionTransformer'\].*before the"):
        sk.diagnose(model, simulate_signal(rpm=1300), FS, rpm=1300)


class ConvertingFeatures(sk.EnvelopeFeatures):
    def transform(self, X):
        return super().transform(np.asarray(X))


class ConvertingClassifier(sk.FaultFrequencyClassifier):
    def assess(self, X):
        return super().assess([x.astype(float) for x in X])


class RenamedFeatures(sk.EnvelopeFeatures):
    pass


def make_features_pipeline(cls):
    features = cls(FS, ORDERS, rpm=1800)
    return make_pipeline(features, *[step for _, step in MODELS["envelope"]().steps[1:]])


@pytest.mark.parametrize(
    "model",
    [
        make_features_pipeline(ConvertingFeatures),
        make_vote(make_features_pipeline(ConvertingFeatures)),
        ConvertingClassifier(FS, ORDERS, rpm=1800),
    ],
    ids=["features", "features in a vote", "classifier"],
)
def test_subclass_that_may_ignore_rpm_raises_value_error(signals, model):
    model.fit(np.array(signals.data), signals.target)
    x = simulate_signal(rpm=1300)
    with pytest.raises(ValueError, match=r"rpm=1300.*\['Converting\w+'\].*set_params"):
        sk.diagnose(model, x, FS, rpm=1300)
    inspect_model(model).branches[0].input_step.set_params(rpm=1300)
    assert sk.diagnose(model, x, FS, rpm=1300).label == "outer"


def test_subclass_that_inherits_its_methods_uses_rpm(signals):
    actual, expected = (
        sk.diagnose(
            model.fit(signals.data, signals.target), simulate_signal(rpm=1300), FS, rpm=1300
        )
        for model in map(make_features_pipeline, [RenamedFeatures, sk.EnvelopeFeatures])
    )
    np.testing.assert_array_equal(actual.proba, expected.proba)


def test_varying_rpm_for_a_constant_speed_model_raises_value_error(signals):
    model, x = MODELS["envelope"]().fit(signals.data, signals.target), simulate_signal()
    with pytest.raises(ValueError, match="fitted with one speed"):
        sk.diagnose(model, x, FS, rpm=np.full(len(x), 1800))


def test_result_is_picklable_and_independent_of_the_model():
    model = MODELS["fault frequency"]()
    result = sk.diagnose(model, simulate_signal(fs=8000, rpm=1100), 8000, rpm=1100)
    assert (result.settings["fs"], result.settings["rpm"]) == (8000, 1100)
    model.set_params(orders={"outer": 2.0})
    display = pickle.loads(pickle.dumps(result)).envelope()
    assert display.orders == ORDERS
    assert display.spectrum.rpm == pytest.approx(1100, rel=0.01)


def test_rpm_replaces_the_speed_channel():
    train = sk.make_bearing_signals(2, duration=1, rpm_channel=True, random_state=0)
    model = sk.make_envelope_pipeline(FS, ORDERS, rpm_channel=-1).fit(train.data, train.target)
    x = simulate_signal(rpm=1400, rpm_channel=True)
    from_argument, from_channel = (
        sk.diagnose(model, x[0], FS, rpm=x[1, 0]),
        sk.diagnose(model, x, FS),
    )
    assert from_argument.label == "outer"
    np.testing.assert_array_equal(from_argument.proba, from_channel.proba)
    with pytest.raises(ValueError, match="rate is unknown"):
        sk.diagnose(model, x)


@pytest.mark.parametrize("length", [400_000, 450_000])
def test_long_recording_is_split_into_segments(signals, monkeypatch, length):
    monkeypatch.setattr("sdpkit.diagnosis._inference.SEGMENT_SIZE", 100_000)
    x = simulate_signal(duration=length / FS)
    result = sk.diagnose(sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800), iter(np.split(x, 8)))
    starts = sorted({*range(0, length - 99_999, 100_000), length - 100_000})
    np.testing.assert_allclose(result.window_starts * FS, starts)
    assert set(result.window_labels) == {"outer"}
    assert result.evidence["row"].max() == len(starts) - 1
    vote = VotingClassifier([("a", make_spectrum_model())], voting="soft").fit(
        signals.data, signals.target
    )
    hops = np.diff(sk.diagnose(vote, x, FS).window_starts * FS).round()
    assert 0 < hops.min() <= hops.max() <= 1024


@pytest.mark.parametrize("as_published", [False, True])
@pytest.mark.parametrize("factory", [sk.make_sdp_pipeline, sk.make_dual_stream_pipeline])
def test_only_the_segmenter_and_the_filter_have_a_sample_rate(factory, as_published):
    actual = factory(fs=12000, as_published=as_published).set_params(segmenter__fs=48000)
    expected = factory(fs=48000, as_published=as_published)
    if "filter" in actual.named_steps:
        actual.set_params(filter__fs=48000)
    assert repr(sorted(actual.get_params().items())) == repr(sorted(expected.get_params().items()))
