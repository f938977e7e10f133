"""The kinds of module that train, skorch's callbacks on them, and the module that users get."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.base import clone
from skorch import callbacks
from skorch.dataset import ValidSplit
from torch import nn

import sdpkit as sk

Y = np.arange(8) % 2
X = np.random.default_rng(0).normal(size=(8, 4, 1, 64)) + Y[:, None, None, None]
TRAINING = {"max_epochs": 6, "batch_size": 8, "learning_rate": 0.02, "random_state": 0}
Outputs = namedtuple("Outputs", "logits features")
CONTAINERS = {
    "tensor": lambda logits, features: logits,
    "tuple": lambda logits, features: (logits, features),
    "list": lambda logits, features: [logits, features],
    "named tuple": Outputs,
    "dict": lambda logits, features: {"features": features, "logits": logits},
    "reversed": lambda logits, features: (features, logits),
    "unnamed": lambda logits, features: {"scores": logits},
    "complex": lambda logits, features: logits + 0j,
}


class Perceptron(nn.Module):
    def __init__(self, n_classes, container="tensor", dtype=torch.float32):
        super().__init__()
        self.hidden, self.output = nn.Linear(64, 5, dtype=dtype), nn.Linear(5, n_classes)
        self.container = container

    def forward(self, x):
        features = self.hidden(x.flatten(1).to(self.hidden.weight.dtype)).abs().float()
        return CONTAINERS[self.container](self.output(features), features)


def fit_perceptron(**params):
    return sk.TorchClassifier(Perceptron, **TRAINING).set_params(**params).fit(X, Y)


@pytest.mark.parametrize("container", ["tuple", "list", "named tuple", "dict"])
def test_further_outputs_do_not_change_results(container):
    expected = fit_perceptron(validation_fraction=0.25)
    actual = fit_perceptron(validation_fraction=0.25, module__container=container)
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    np.testing.assert_array_equal(actual.transform(X), expected.transform(X))
    np.testing.assert_equal(actual.history_, expected.history_)
    windows = X[:, 0].astype(np.float32)
    np.testing.assert_allclose(
        actual.net_.predict_proba(windows), expected.predict_proba(windows), atol=1e-6
    )


def test_custom_criterion_receives_whole_output():
    class FeaturePenalty(nn.CrossEntropyLoss):
        def forward(self, output, y):
            logits, features = output
            return super().forward(logits, y) + 10 * features.square().mean()

    penalized = fit_perceptron(module__container="tuple", criterion=FeaturePenalty)
    assert penalized.transform(X).mean() < fit_perceptron().transform(X).mean() / 2


@pytest.mark.parametrize(
    ("container", "message"),
    [("reversed", "before any other output"), ("unnamed", "Got dict"), ("complex", "complex64")],
)
def test_output_without_logits_raises_value_error(container, message):
    with pytest.raises(ValueError, match=message):
        fit_perceptron(module__container=container)


@pytest.mark.filterwarnings("ignore:To open")
@pytest.mark.parametrize("dtype", [torch.complex64, torch.float64, torch.bfloat16])
def test_parameters_of_other_dtypes_are_trained_and_saved(dtype, tmp_path):
    builder = {torch.complex64: make_complex_perceptron}.get(dtype)
    model = fit_perceptron(module=builder) if builder else fit_perceptron(module__dtype=dtype)
    assert model.score(X, Y) == 1
    assert model.network_.module().hidden.weight.dtype == dtype
    copies = [pickle.loads(pickle.dumps(model))]
    if builder:
        sk.save_model(model, tmp_path / "model")
        copies += [sk.load_model(tmp_path / "model", trusted=[f"{__name__}.{builder.__name__}"])]
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


def make_complex_perceptron(n_classes):
    return Perceptron(n_classes, dtype=torch.complex64)


@pytest.mark.parametrize("cls", [callbacks.Checkpoint, callbacks.TrainEndCheckpoint])
def test_checkpoint_pickles_a_net_that_predicts_and_trains(cls, tmp_path):
    checkpoint = cls(f_pickle="net.pkl", dirname=str(tmp_path), fn_prefix="")
    model = fit_perceptron(callbacks=[checkpoint], early_stopping=True, verbose=True)
    net, windows = pickle.loads((tmp_path / "net.pkl").read_bytes()), X[:, 0].astype(np.float32)
    assert net.history[-1, "valid_loss"] == model.history_["valid_loss"].min()
    np.testing.assert_allclose(net.predict_proba(windows), model.predict_proba(windows), atol=1e-6)
    n_epochs = len(net.history)
    net.set_params(train_split=ValidSplit(2)).partial_fit(windows, Y, epochs=1)
    assert len(net.history) == n_epochs + 1
    assert pickle.loads(pickle.dumps(model)).score(X, Y) == model.score(X, Y)


def test_checkpoint_restores_best_epoch(tmp_path):
    def is_second_epoch(net):
        return len(net.history) == 2

    checkpoint = callbacks.Checkpoint(is_second_epoch, dirname=str(tmp_path), load_best=True)
    restored = fit_perceptron(callbacks=[checkpoint], schedule="constant")
    expected = fit_perceptron(max_epochs=2, schedule="constant")
    np.testing.assert_array_equal(restored.predict_proba(X), expected.predict_proba(X))


def test_scoring_without_caching_reads_the_windows_and_leaves_training_unchanged():
    def count_correct(net, dataset, _):
        return np.sum(net.predict(dataset) == [label for _, label in dataset])

    scorers = [
        callbacks.EpochScoring("accuracy", name="valid", use_caching=False),
        callbacks.EpochScoring("accuracy", name="train", use_caching=False, on_train=True),
        callbacks.EpochScoring(count_correct, name="count"),
        callbacks.BatchScoring("accuracy", name="batch", use_caching=False),
    ]
    history = fit_perceptron(callbacks=scorers, validation_fraction=0.25).history_
    expected = fit_perceptron(validation_fraction=0.25).history_
    np.testing.assert_array_equal(history["train_loss"], expected["train_loss"])
    for accuracy in (history["valid"], history["batch"], history["count"] / 8):
        np.testing.assert_allclose(accuracy, expected["valid_accuracy"])
    assert history["train"][0] < history["train"][-1] == 1


def test_module_has_trained_layers_in_image_orientation():
    images = np.random.default_rng(0).normal(size=(4, 2, 64, 16)).astype(np.float32)
    model = sk.DualStreamCNNSVC(filters=(4,), max_steps=2).fit(images, Y[:4])
    model.predict(images)
    module, shapes = model.network_.module(), []
    assert module.state_dict().keys() == model.network_.weights.keys()
    for layer in module.branches["stream_1"]:
        layer.register_full_backward_hook(lambda _, __, grads: shapes.append(grads[0].shape[2:]))
    module(torch.from_numpy(images).requires_grad_()).sum().backward()
    assert shapes == [(16, 4), (16, 4), (32, 8), (32, 8)]


@pytest.mark.filterwarnings("ignore:.*LeafSpec")  # torch's ONNX exporter, about its own code
def test_onnx_export_of_dual_stream_is_one_file(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    images = np.random.default_rng(0).random((4, 2, 64, 8), np.float32)
    model = sk.DualStreamCNNSVC(head="softmax", rhythm="rows", filters=(4,), max_steps=2)
    module, path = model.fit(images, Y[:4]).network_.module(), tmp_path / "network.onnx"
    options = {"input_names": ["x"], "dynamic_shapes": [{0: "n"}], "verbose": False}
    torch.onnx.export(module, (torch.from_numpy(images),), path, external_data=False, **options)
    assert list(tmp_path.iterdir()) == [path]
    (logits,) = onnxruntime.InferenceSession(path.read_bytes()).run(None, {"x": images[:3]})
    np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(images[:3]), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 512), (2, 1500)])
def test_wdcnn_is_saved_without_trusted_types(shape, tmp_path):
    windows = np.random.default_rng(0).normal(size=(4, *shape))
    model = sk.TorchClassifier(sk.WDCNN, max_steps=2, random_state=0).fit(windows, Y[:4])
    sk.save_model(model, tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model")
    for copy in (loaded, clone(loaded).fit(windows, Y[:4])):
        np.testing.assert_array_equal(copy.predict_proba(windows), model.predict_proba(windows))


@pytest.mark.parametrize("input_shape", [(1, 511), (1, 512, 512)])
def test_wdcnn_rejects_short_windows_and_images(input_shape):
    with pytest.raises(ValueError, match="512 samples or more"):
        sk.WDCNN(input_shape, 2)
