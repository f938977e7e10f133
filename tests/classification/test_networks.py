"""Behaviour that the three network classifiers have in common."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import sdpkit as sk

SMALL = {"filters": (8,), "max_steps": 40, "learning_rate": 0.01, "random_state": 0}
MODELS = [
    sk.TorchClassifier(
        sk.StreamCNN,
        max_steps=40,
        learning_rate=0.01,
        net_params={"module__filters": (8,)},
        random_state=0,
    ),
    sk.DCNNClassifier(**SMALL),
    sk.DualStreamCNNSVC(**SMALL),
    sk.DualStreamCNNSVC(spectrum=True, stft_imager=sk.STFTImager(), **SMALL),
    sk.DualStreamCNNSVC(streams=1, head="softmax", **SMALL),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def make_rows(counts, classes, contrast=3.0, seed=0):
    """Return rows of noise images with one bright image row, whose index encodes the class."""
    rng = np.random.default_rng(seed)
    X = [rng.normal(size=(count, 2, 8, 8)) for count in counts]
    for row, label in zip(X, classes, strict=True):
        row[:, :, 3 * label] += contrast
    return [(0.3 + row / 20).astype(np.float32) for row in X]


@pytest.mark.parametrize("cls", [sk.DCNNClassifier, sk.DualStreamCNNSVC])
def test_cnn_is_torch_classifier_without_module_or_input_parameter(cls):
    assert issubclass(cls, sk.TorchClassifier)
    assert not {"module", "input"} & {*cls().get_params(), *vars(cls())}


@pytest.mark.parametrize("labels", [["b", "c", "a"], [7, -2, 100]])
def test_fit_on_one_window_per_class(model, labels):
    X = make_rows([1, 1, 1], range(3))
    proba = model.fit(X, labels).predict_proba(X)
    assert model.predict(X).tolist() == model.classes_[proba.argmax(axis=1)].tolist() == labels
    np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_row_output_is_mean_of_its_windows(model):
    X = make_rows([5, 2, 9], [0, 1, 1], contrast=0.5)
    model.fit(X, [0, 1, 1])
    for method in (model.predict_proba, model.transform):
        by_window = np.vstack([method(window[None]) for window in X[2]])
        np.testing.assert_allclose(method(X)[2], by_window.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("counts", [[10] * 51, [500, 10]], ids=["50 to 1", "unequal lengths"])
def test_balanced_class_weight_recovers_rare_class(model, counts):
    y = [0] * (len(counts) - 1) + [1]
    rng = np.random.default_rng(0)

    def make_overlapping_row(count, label):
        """Return images that differ in one row's intensity, whose classes overlap."""
        row = np.full((count, 2, 8, 8), 0.3, np.float32)
        row[:, :, 3] += (rng.normal(size=(count, 1, 1)) + 1.5 * label) / 50
        return row

    X, rare_row = (
        list(map(make_overlapping_row, counts, y, strict=True)),
        make_overlapping_row(200, 1),
    )
    balanced = model.fit(X, y).predict(rare_row).mean()
    unweighted = model.set_params(class_weight=None).fit(X, y).predict(rare_row).mean()
    assert balanced > max(0.5, unweighted + 0.15)


def test_class_weight_dict_is_keyed_by_label(model):
    X = make_rows([50, 50], [0, 1], contrast=0)
    model.set_params(class_weight={"a": 1, "b": 1000}).fit(X, ["a", "b"])
    assert (model.predict(make_rows([50], [0], contrast=0, seed=1)[0]) == "b").mean() > 0.9


def test_random_state_is_reproducible_across_threads(model):
    X, y = make_rows([20, 20], [0, 1], contrast=0.3), [0, 1]
    with ThreadPoolExecutor(2) as pool:
        fitted = list(
            pool.map(lambda seed: clone(model).set_params(random_state=seed).fit(X, y), [0, 0, 1])
        )
    first, repeated, other = (estimator.predict_proba(X) for estimator in fitted)
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first, other)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted[0])).predict_proba(X), first)


def test_history_and_progress_bar(model, capsys):
    X, y = make_rows([40, 40], [0, 1]), [0, 1]
    history = model.set_params(max_epochs=5).fit(X, y).history_
    assert history["epoch"].tolist() == [1, 2, 3, 4, 5]
    assert history["train_loss"][-1] < history["train_loss"][0]
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y)
    assert "15/15" in capsys.readouterr().err


def test_keyboard_interrupt_leaves_model_unfitted(model, monkeypatch):
    X, y = make_rows([4, 4], [0, 1]), [0, 1]
    model.fit(X, y)

    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(torch.optim.Adam, "step", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_streams_have_separate_planes_and_equal_layers():
    X = np.random.default_rng(0).normal(size=(4, 4, 16, 16))
    weights = sk.DualStreamCNNSVC((3, 1), **SMALL).fit(X, [0, 1, 0, 1]).network_.weights
    assert [weights[f"branches.stream_{k}.conv_1.weight"].shape for k in (1, 2)] == [
        (8, 3, 3, 3),
        (8, 1, 3, 3),
    ]


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"validation_fraction": 0.2}, np.ones((2, 2, 8, 8)), "split_recordings"),
        ({}, np.ones((2, 5, 1, 1024)), "Put an imager"),
        ({"streams": 2}, np.ones((2, 3, 8, 8)), "streams=2 does not divide"),
        ({"head": "svm"}, np.ones((2, 2, 8, 8)), "head must be"),
    ],
)
def test_invalid_input_or_parameter_raises_value_error(params, X, message):
    with pytest.raises(ValueError, match=message):
        sk.DualStreamCNNSVC(**params).fit(X, [0, 1])


def test_different_image_shape_raises_value_error(model):
    model.fit(make_rows([1, 1], [0, 1]), [0, 1])
    with pytest.raises(ValueError, match=r"image shape of row 0.*fit again"):
        model.predict(np.ones((1, 2, 8, 9)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_missing_gpu_allows_predict_but_not_fit(model):
    X, y = make_rows([2, 2], [0, 1]), [0, 1]
    assert model.fit(X, y).set_params(device="cuda:0").predict(X).tolist() == y
    with pytest.raises(ValueError, match="no CUDA device"):
        model.fit(X, y)


@pytest.mark.parametrize("time_pooling", [False, True])
@pytest.mark.parametrize("size", [(16, 16), (41, 9), (9, 41)])
def test_inference_module_matches_trained_module(size, time_pooling):
    X = np.random.default_rng(0).normal(size=(6, 2, *size)).astype(np.float32)
    model = sk.DualStreamCNNSVC(stride=(4, 2), time_pooling=time_pooling, max_steps=3)
    network = model.fit(X, [0, 1] * 3).network_
    inference, trained = network.module(optimized=True), network.module()
    assert inference.has_transposed_kernels == (size == (41, 9))
    torch.testing.assert_close(inference(torch.from_numpy(X)), trained(torch.from_numpy(X)))
