"""Fine-tuning from a fitted model, a saved one or a state dict."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Freezer
from torch import nn

import sdpkit as sk

TRAINING = {"max_steps": 20, "learning_rate": 0.01, "random_state": 0}
NO_UPDATE = {"max_steps": 1, "learning_rate": 1e-12, "random_state": 1}
MODELS = {
    "torch": sk.TorchClassifier(sk.StreamCNN, net_params={"module__filters": (4,)}, **TRAINING),
    "dcnn": sk.DCNNClassifier(filters=(4,), **TRAINING),
    "dual": sk.DualStreamCNNSVC(filters=(4,), rhythm="columns", **TRAINING),
}
CONVOLUTION = "branches.stream_1.conv_1.weight"


def make_images(labels, seed=0):
    """Return two rows per label, whose bright image row is the label's index in the alphabet."""
    y = np.repeat(list(labels), 2)
    X = np.random.default_rng(seed).normal(size=(len(y), 4, 2, 8, 64))
    for row, label in zip(X, y, strict=True):
        row[:, :, 2 * "abcd".index(label)] += 3
    return X, y


@pytest.fixture(scope="module", params=MODELS)
def source(request):
    return clone(MODELS[request.param]).fit(*make_images("abc"))


@pytest.mark.parametrize("labels", ["bd", "bcd", "abcd"])
def test_output_weights_follow_their_labels_and_others_are_copied(source, labels):
    tuned = clone(source).set_params(pretrained=source, **NO_UPDATE).fit(*make_images(labels))
    assert tuned.classes_.tolist() == list(labels)
    for name, before in source.network_.weights.items():
        after = tuned.network_.weights[name]
        if "output." in name:
            np.testing.assert_allclose(after[labels.index("b")], before[1], atol=1e-6)
            assert not any(np.allclose(after[-1], row) for row in before)
        elif "running" not in name and "tracked" not in name:
            np.testing.assert_allclose(after, before, atol=1e-6)


def test_weights_survive_cross_validation_and_source_is_unchanged(source):
    before = pickle.dumps(source)
    model = clone(source).set_params(pretrained=source, callbacks=[Freezer("*.conv_1.*")])
    results = cross_validate(model, *make_images("ad", seed=1), cv=2, return_estimator=True)
    assert results["test_score"].tolist() == [1, 1]
    for fold in results["estimator"]:
        actual, expected = fold.network_.weights, source.network_.weights
        np.testing.assert_array_equal(actual[CONVOLUTION], expected[CONVOLUTION])
    assert pickle.dumps(source) == before
    assert not any(name.startswith("pretrained__") for name in model.get_params())


def test_grid_takes_frozen_model_and_rejects_cloned_one(source):
    model, data = clone(source).set_params(**NO_UPDATE), make_images("ad")
    search = GridSearchCV(model, {"pretrained": [FrozenEstimator(source)]}, cv=2).fit(*data)
    actual = search.best_estimator_.network_.weights[CONVOLUTION]
    np.testing.assert_allclose(actual, source.network_.weights[CONVOLUTION], atol=1e-6)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        GridSearchCV(model, {"pretrained": [source]}, cv=2, error_score="raise").fit(*data)


@pytest.mark.parametrize("form", ["pipeline", "embedder", "state dict"])
def test_fine_tuned_model_is_saved_and_refits_identically(source, form, tmp_path):
    sk.save_model(make_pipeline(source), tmp_path / "source")
    pretrained = sk.load_model(tmp_path / "source")
    if form == "state dict":
        pretrained = pretrained[-1].network_.module().state_dict()
    if form == "embedder":
        pretrained = sk.NetworkEmbedder(source).fit(*make_images("abc"))
    X, y = make_images("cd")
    tuned = clone(source).set_params(pretrained=pretrained, max_steps=2).fit(X, y)
    sk.save_model(tuned, tmp_path / "tuned")
    loaded = sk.load_model(tmp_path / "tuned")
    for model in (loaded, clone(loaded).fit(X, y)):
        np.testing.assert_array_equal(model.predict_proba(X), tuned.predict_proba(X))


def test_state_dict_gets_new_output_layer_even_for_equal_class_count():
    def make_module(n_classes):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(2), nn.Linear(2, n_classes))

    X, y = make_images("ab")
    module = make_module(2)
    module(torch.zeros(X.shape[1:]))
    model = sk.TorchClassifier(make_module, pretrained=module.state_dict(), **NO_UPDATE).fit(X, y)
    trained = model.network_.module()
    torch.testing.assert_close(trained[1].weight, module[1].weight)
    assert not torch.allclose(trained[2].weight, module[2].weight)


@pytest.mark.parametrize(
    ("pretrained", "message"),
    [
        ("model.sdpkit", r"load_model\(path\)"),
        (nn.Linear(2, 2), r"module.state_dict\(\)"),
        (sk.DCNNClassifier(), "must hold a fitted network"),
        (
            sk.StreamCNN((2, 8, 64), 3, filters=(5,)).state_dict(),
            r"conv_1.weight is \(5, 2, 3, 3\) instead of \(4, 2, 3, 3\)",
        ),
        ({}, "is absent"),
    ],
)
def test_invalid_pretrained_raises_value_error(pretrained, message):
    with pytest.raises(ValueError, match=message):
        sk.DCNNClassifier(filters=(4,), pretrained=pretrained).fit(*make_images("ab"))
