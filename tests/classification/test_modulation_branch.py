"""The modulation branch, and the novelty gate that weights it."""

import numpy as np
import pytest
import torch
from sklearn.base import clone

import sdpkit as sk
from sdpkit.classification import _modulation_branch
from sdpkit.classification._modulation_branch import DEFAULT_MODULATION_OPTIONS
from sdpkit.classification._novelty_gate import NoveltyGate


def generate_impacts(impact_hz, resonance_hz, seed):
    """Return 2 s at 12 kHz of periodic impacts that excite one resonance, in weak noise."""
    rng, time = np.random.default_rng(seed), np.arange(24_000) / 12_000
    elapsed = (time + rng.random()) % (1 / impact_hz)
    response = np.exp(-900 * elapsed) * np.sin(2 * np.pi * resonance_hz * elapsed)
    return response + rng.normal(size=24_000) / 100


def test_unseen_bearing_and_other_speed_are_both_classified():
    X, y = [generate_impacts(160, 1500, 0), generate_impacts(105, 4500, 1)], ["inner", "outer"]
    dual = sk.make_dual_stream_pipeline(random_state=0).fit(X, y)
    unseen = [generate_impacts(160, 4000, 2), generate_impacts(105, 1900, 3)]
    assert sk.make_spectrum_pipeline(random_state=0).fit(X, y).predict(unseen).tolist() != y
    assert dual.predict(unseen).tolist() == y
    other_speed = [generate_impacts(135, 1500, 4), generate_impacts(90, 4500, 5)]
    assert dual.predict(other_speed).tolist() == y


def test_novelty_rises_with_distance_but_not_with_level():
    rng = np.random.default_rng(0)
    training = rng.normal(0, 6, (30, 1, 64)).repeat(2, axis=0) + rng.normal(size=(60, 1, 64))
    gate = NoveltyGate().fit(training, rng)
    assert gate.compute_novelty(training + 20 + rng.normal(size=training.shape)).max() == 0
    assert gate.compute_novelty(training + rng.normal(0, 6, training.shape)).min() == 1


def test_long_windows_keep_the_fault_frequency_in_range():
    """At 8192 samples, 105 and 160 Hz are 72 and 109 cycles per window."""
    X, y = [generate_impacts(160, 1500, 0), generate_impacts(105, 4500, 1)], ["inner", "outer"]
    model = sk.make_dual_stream_pipeline(8192, random_state=0).set_params(augmenter__min_windows=50)
    unseen = [generate_impacts(160, 4000, 2), generate_impacts(105, 1900, 3)]
    assert model.fit(X, y).predict(unseen).tolist() == y


def test_plane_chunk_size_does_not_change_logits(monkeypatch):
    images = torch.rand((3, 12, 8, 64), generator=torch.Generator().manual_seed(0))
    module = sk.StreamCNN((12, 8, 64), 2, streams=(1, 11), rhythm="columns", seed=0)
    expected = module.rhythm_logits(images)
    monkeypatch.setattr(_modulation_branch, "PLANES_PER_CHUNK", 11)
    torch.testing.assert_close(expected, module.rhythm_logits(images))


@pytest.fixture(scope="module")
def fitted_model():
    X = np.random.default_rng(0).random((4, 2, 8, 64), np.float32)
    model = sk.DualStreamCNNSVC(rhythm="columns", max_steps=2, random_state=0)
    return model.fit(X, [0, 1, 0, 1]), X


@pytest.mark.parametrize("name", DEFAULT_MODULATION_OPTIONS)
def test_retuned_default_affects_only_new_models(fitted_model, name, monkeypatch, tmp_path):
    model, X = fitted_model
    expected = model.predict_proba(X)
    sk.save_model(model, tmp_path / "model")
    monkeypatch.setitem(DEFAULT_MODULATION_OPTIONS, name, DEFAULT_MODULATION_OPTIONS[name] // 9)
    np.testing.assert_array_equal(sk.load_model(tmp_path / "model").predict_proba(X), expected)
    assert not np.array_equal(clone(model).fit(X, [0, 1, 0, 1]).predict_proba(X), expected)


def test_unknown_rhythm_option_raises_value_error():
    with pytest.raises(ValueError, match=r"rhythm_options must be in .* not \['width'\]"):
        sk.StreamCNN((2, 8, 64), 2, streams=(1, 1), rhythm="columns", rhythm_options={"width": 8})


def test_modulation_branch_has_input_gradients():
    images = np.random.default_rng(0).random((4, 2, 8, 64), np.float32)
    model = sk.DualStreamCNNSVC(head="softmax", rhythm="columns", filters=(2,), max_steps=1)
    inputs = torch.tensor(images, requires_grad=True)
    model.fit(images, list("aabb")).network_.module()(inputs)[:, 0].sum().backward()
    assert inputs.grad[:, 1].abs().sum() > 0
