"""Tuned values are saved with a model, so that retuning the defaults does not change it."""

import json
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import sdpkit as sk
from sdpkit._utils.composition import flatten_steps
from sdpkit.envelope._tuning import DEFAULT_TUNING, Tuning

FS, ORDERS = 12_000, sk.fault_orders(9, 0.3126, 1.537)
SAVED_DIRECTORY = Path(__file__).parents[1] / "persistence" / "saved"
RETUNED = replace(
    DEFAULT_TUNING,
    demodulation=replace(DEFAULT_TUNING.demodulation, max_tone_ratio=2.0),
    scoring=replace(DEFAULT_TUNING.scoring, healthy_depth=0.5, max_log_odds=1.0),
)


@pytest.fixture
def retune_defaults(monkeypatch):
    """Return a function that replaces the defaults, as a later release could."""
    return lambda: monkeypatch.setattr("sdpkit.envelope._base.DEFAULT_TUNING", RETUNED)


@pytest.fixture(params=["unfitted", "fitted", "pipeline"])
def make_model(request, signals):
    def build_model():
        if request.param == "pipeline":
            pipeline = sk.make_envelope_pipeline(FS, ORDERS, rpm=1800)
            return pipeline.fit(signals.data, signals.target)
        model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)
        return model.fit(signals.data[:3]) if request.param == "fitted" else model

    return build_model


def test_saved_model_is_unaffected_by_new_defaults(make_model, retune_defaults, signals, tmp_path):
    X, model = signals.data[::3], make_model()
    expected, pickled = model.predict_proba(X), pickle.dumps(model)
    sk.save_model(model, tmp_path / "model")
    retune_defaults()
    assert not np.allclose(make_model().predict_proba(X), expected)
    assert_array_equal(sk.load_model(tmp_path / "model").predict_proba(X), expected)
    assert_array_equal(pickle.loads(pickled).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("stage", "changes"),
    [
        ("quality", {"max_dead_levels": 10**6}),
        ("quality", {"min_rms_ratio": 2.0}),
        ("tracking", {"frame_revolutions": 1000}),
    ],
)
def test_signal_tuning_is_used_and_saved(stage, changes, tmp_path):
    X = sk.make_bearing_signals(1, faults=["outer"], rpm=(1850, 1750), random_state=0).data
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)
    default_evidence = model.evidence(X)
    retuned_stage = replace(getattr(DEFAULT_TUNING, stage), **changes)
    model.tuning_ = replace(DEFAULT_TUNING, **{stage: retuned_stage})
    sk.save_model(model, tmp_path / "model")
    assert not model.evidence(X).equals(default_evidence)
    assert sk.load_model(tmp_path / "model").evidence(X).equals(model.evidence(X))


def test_clone_and_fit_use_current_defaults(retune_defaults, signals):
    X = signals.data[:1]
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800).fit(X)
    retune_defaults()
    expected = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800).predict_proba(X)
    assert_array_equal(clone(model).predict_proba(X), expected)
    assert model.fit(X).tuning_ == RETUNED


@pytest.mark.parametrize("name", ["envelope", "fault_frequency"])
@pytest.mark.parametrize("pattern", ["format_1/{}.skops", "format_2/{}.model"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_version_1_file_gets_initial_tuning(pattern, name, retune_defaults):
    retune_defaults()
    first_step = next(flatten_steps(sk.load_model(SAVED_DIRECTORY / pattern.format(name))))
    assert first_step.tuning_ == Tuning()


def test_field_defaults_are_those_of_version_1():
    """Older files rely on the field defaults. To retune, override DEFAULT_TUNING instead."""
    expected = json.loads(Path(__file__).with_name("initial_tuning.json").read_text())
    assert json.loads(json.dumps(asdict(Tuning()))) == expected
