"""What the network classifiers do with a GPU, and that they do not touch one unasked."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed
from sklearn.base import clone
from skorch.callbacks import Callback, Checkpoint
from torch import nn

import sdpkit as sk
from sdpkit.classification._device import (
    resolve_device,
    select_prediction_device,
    use_deterministic_kernels,
)
from sdpkit.classification._torch_module import count_multiply_adds

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
Y = np.arange(8) % 2
X = np.random.default_rng(0).random((8, 8, 2, 16, 64), np.float32)
X[Y == 1, :, :, 3] += 1
TRAINING = {"max_epochs": 3, "batch_size": 8, "learning_rate": 0.01, "random_state": 0}


def make_dropout_module(n_channels, n_classes):
    features = nn.Conv2d(n_channels, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Dropout(0.2)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(8 * 12 * 60, n_classes))


MODELS = {
    "torch": sk.TorchClassifier(make_dropout_module, **TRAINING),
    "dcnn": sk.DCNNClassifier(**TRAINING),
    "dual": sk.DualStreamCNNSVC(rhythm="columns", **TRAINING),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def run_program(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def test_cpu_device_makes_no_cuda_call(model, monkeypatch):
    def fail_test(*_, **__):
        pytest.fail("CUDA was touched.")

    expected = model.set_params(device="cpu", max_steps=2).fit(X, Y).predict_proba(X)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", fail_test)
    for name in ("get_rng_state", "manual_seed_all", "mem_get_info"):
        monkeypatch.setattr(torch.cuda, name, fail_test)
    np.testing.assert_array_equal(model.fit(X, Y).predict_proba(X), expected)


def test_auto_device_is_cpu_in_a_worker_process(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert resolve_device("auto").type == "cuda"
    monkeypatch.setattr("multiprocessing.parent_process", object)
    assert (resolve_device("auto").type, resolve_device("cuda").type) == ("cpu", "cuda")


@pytest.mark.parametrize(
    ("is_initialized", "expected"),
    [(False, ["cpu", "cpu", "cuda"]), (True, ["cpu", "cuda", "cuda"])],
)
def test_auto_device_predicts_small_jobs_on_the_cpu(monkeypatch, is_initialized, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: is_initialized)
    devices = [select_prediction_device("auto", lambda k=k: 10**k) for k in (6, 9, 12)]
    assert [device.type for device in devices] == expected
    assert select_prediction_device("cuda", lambda: 1).type == "cuda"


def test_single_window_is_predicted_without_the_gpu(model, monkeypatch):
    expected = model.set_params(device="cpu", max_steps=2).fit(X, Y).predict_proba(X[:1, :1])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    actual = model.set_params(device="auto").predict_proba(X[:1, :1])
    np.testing.assert_array_equal(actual, expected)


def test_multiply_adds_of_convolutions_and_linear_layers_are_counted():
    expected = 8 * 14 * 62 * (2 * 9) + 8 * 12 * 60 * (8 * 9) + 3 * (8 * 12 * 60)
    assert count_multiply_adds(make_dropout_module(2, 3), (2, 16, 64)) == expected


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_deterministic_kernels_are_set_only_during_cuda_training(device):
    with use_deterministic_kernels(torch.device(device)):
        assert torch.backends.cudnn.deterministic == (device == "cuda")
    assert not torch.backends.cudnn.deterministic


def test_batch_callback_reads_numbers_and_changes_no_record():
    class LossRecorder(Callback):
        def on_batch_end(self, net, **_):
            losses.append(net.history[-1, "batches", -1, "train_loss"])

    losses, model = [], clone(MODELS["dcnn"]).set_params(max_epochs=1)
    expected = model.fit(X, Y).net_.history[-1, "batches"]
    model.set_params(callbacks=[LossRecorder()]).fit(X, Y)
    assert model.net_.history[-1, "batches"] == expected
    assert losses == [record["train_loss"] for record in expected]
    assert {type(loss) for loss in losses} == {float}


@requires_gpu
def test_cpu_device_leaves_cuda_uninitialized():
    program = """
import numpy as np, torch, sdpkit as sk
X = np.random.default_rng(0).normal(size=(4, 512))
sk.TorchClassifier(sk.WDCNN, max_steps=2, device="cpu").fit(X, [0, 1, 0, 1]).predict(X)
print(torch.cuda.is_initialized())
"""
    assert run_program(program) == "False"


@requires_gpu
def test_seed_repeats_on_gpu_without_changing_its_generator(model):
    before = torch.cuda.get_rng_state()
    first, repeated = (clone(model).set_params(device="cuda").fit(X, Y) for _ in range(2))
    assert next(first.net_.module_.parameters()).is_cuda
    assert first.predict(X).tolist() == Y.tolist()
    np.testing.assert_equal(first.network_.weights, repeated.network_.weights)
    assert torch.equal(before, torch.cuda.get_rng_state())


@requires_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_training_steps_do_not_wait_for_gpu(model):
    class SynchronizationGuard(Callback):
        def on_batch_begin(self, net, **_):
            is_inner_step = 2 <= len(net.history[-1, "batches"]) <= 6
            torch.cuda.set_sync_debug_mode("error" if is_inner_step else "default")

    try:
        model.set_params(device="cuda", callbacks=[SynchronizationGuard()]).fit(X, Y)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert model.net_.history[:, "train_batch_count"] == [8, 8, 8]


@requires_gpu
def test_model_trained_on_gpu_loads_without_one(tmp_path):
    model = clone(MODELS["dual"]).set_params(device="cuda")
    checkpoint = Checkpoint(None, f_pickle="net.pkl", dirname=str(tmp_path))
    expected = model.set_params(callbacks=[checkpoint]).fit(X, Y).predict_proba(X)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    sk.save_model(model.set_params(callbacks=None), tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    program = f"""
import os, pickle, numpy as np, torch, sdpkit as sk
assert not torch.cuda.is_available()
os.chdir({str(tmp_path)!r})
X, models = np.load("X.npy"), [sk.load_model("model"), pickle.load(open("model.pkl", "rb"))]
np.save("proba.npy", [model.predict_proba(X) for model in models])
print(pickle.load(open("net.pkl", "rb")).predict(X[:, 0]).tolist())
"""
    printed = run_program(program, CUDA_VISIBLE_DEVICES="")
    assert printed == str(model.net_.predict(X[:, 0]).tolist())
    np.testing.assert_allclose(np.load(tmp_path / "proba.npy"), [expected] * 2, atol=1e-2)  # TF32


@requires_gpu
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_worker_processes_fit_after_parent_used_gpu(device):
    model = clone(MODELS["dcnn"]).set_params(device="cuda").fit(X, Y).set_params(device=device)
    for fitted in Parallel(2)(delayed(clone(model).fit)(X, Y) for _ in range(2)):
        assert fitted.predict(X).tolist() == Y.tolist()


@requires_gpu
def test_windows_that_do_not_fit_gpu_give_the_same_model(model, monkeypatch):
    expected = model.set_params(device="cuda").fit(X, Y).network_.weights
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    np.testing.assert_equal(model.fit(X, Y).network_.weights, expected)
