"""Training with the user's modules, callbacks, optimisers, weights and groups."""

import pickle

import numpy as np
import pytest
import torch
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, Freezer, LRScheduler
from torch import nn

import sdpkit as sk
from sdpkit.classification._mini_batches import sample_by_weight


class SmallModule(nn.Module):
    def __init__(self, input_shape, n_classes, width=16):
        super().__init__()
        self.hidden = nn.Linear(int(np.prod(input_shape)), width)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(width, n_classes)

    def forward(self, x):
        return self.output(self.dropout(self.hidden(x.flatten(1)).relu()))


class RowRecorder(Callback):
    """Record the row index that is stored in the first value of each window."""

    def initialize(self):
        self.rows_ = {True: [], False: []}
        return self

    def on_batch_end(self, net, batch, training, **_):
        self.rows_[training] += batch[0].flatten(1)[:, 0].round().int().tolist()


TRAINING = {"max_steps": 40, "learning_rate": 0.01, "random_state": 0}
NO_AUGMENTATION = {"filters": (4,), "time_pooling": False, "jitter": 0}
Y = np.arange(12) % 2


@pytest.fixture(params=["torch", "dcnn", "dual"])
def model(request):
    return {
        "torch": sk.TorchClassifier(SmallModule, **TRAINING),
        "dcnn": sk.DCNNClassifier(filters=(4,), **TRAINING),
        "dual": sk.DualStreamCNNSVC(**NO_AUGMENTATION, **TRAINING),
    }[request.param]


def make_images(contrast=2.0, seed=0):
    X = np.random.default_rng(seed).normal(size=(12, 8, 2, 8, 8))
    X[Y == 1, :, :, 3] += contrast
    return X


def make_indexed_images():
    X = make_images()
    X[:, :, 0, 0, 0] = np.arange(12)[:, None]
    return X


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 64), (1, 64)),
        ((4, 2, 64), (2, 64)),
        ((4, 3, 2, 64), (2, 64)),
        ((4, 3, 8, 256), (8, 256)),
        ((4, 3, 16, 16), (3, 16, 16)),
        ((4, 5, 3, 16, 16), (3, 16, 16)),
    ],
)
def test_module_receives_shape_of_signals_windows_or_images(shape, expected):
    X = np.random.default_rng(0).normal(size=shape)
    model = sk.TorchClassifier(SmallModule, **TRAINING).fit(X, list("abca"))
    assert model.network_.settings == {"input_shape": expected, "n_classes": 3}
    assert model.predict(X).tolist() == list("abca")
    assert model.transform(X).shape == (4, 16)


def test_input_parameter_resolves_ambiguous_shape():
    model = sk.TorchClassifier(SmallModule, input="signals", max_steps=1)
    assert model.fit(np.ones((2, 3, 16, 16)), [0, 1]).input_shape_ == (16, 16)


def test_user_module_is_seeded_without_changing_global_generator():
    model, before = sk.TorchClassifier(SmallModule, **TRAINING), torch.get_rng_state()
    first, repeated = (
        clone(model).fit(make_images(), Y).predict_proba(make_images()) for _ in range(2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (SmallModule((2, 8, 8), 2), "must be a class"),
        (lambda input_shape: SmallModule(input_shape, 5), "one logit per class"),
        (
            lambda input_shape: nn.Sequential(SmallModule(input_shape, 2), nn.Softmax(1)),
            "its softmax",
        ),
    ],
)
def test_invalid_module_raises_value_error(module, message):
    with pytest.raises(ValueError, match=message):
        sk.TorchClassifier(module).fit(make_images(), Y)


def test_grid_search_sets_module_and_optimizer_parameters():
    grid = {"module__width": [3], "optimizer__weight_decay": [0.5]}
    best = GridSearchCV(sk.TorchClassifier(SmallModule, max_steps=2), grid, cv=2).fit(
        make_images(), Y
    )
    assert best.best_estimator_.net_.module_.hidden.out_features == 3
    assert best.best_estimator_.net_.optimizer_.defaults["weight_decay"] == 0.5
    assert best.estimator.net_params is None


def test_custom_optimizer_criterion_and_callbacks_are_used(model):
    model.set_params(
        optimizer=torch.optim.SGD,
        criterion=nn.MultiMarginLoss,
        max_epochs=3,
        validation_fraction=0.3,
        callbacks=[
            LRScheduler(torch.optim.lr_scheduler.StepLR, step_size=1, gamma=0.5),
            EpochScoring("f1", lower_is_better=False),
        ],
    )
    net = model.fit(make_images(), Y).net_
    assert isinstance(net, NeuralNetClassifier)
    assert (type(net.optimizer_), type(net.criterion_)) == (torch.optim.SGD, nn.MultiMarginLoss)
    np.testing.assert_allclose(model.history_["event_lr"], [0.01, 0.005, 0.0025])
    assert len(model.history_["f1"]) == 3


def test_net_matches_estimator_before_and_after_pickling(model):
    model.set_params(**{"head": "softmax"} if hasattr(model, "head") else {}).fit(make_images(), Y)
    windows = make_images(seed=1)[:, 0].astype(np.float32)
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(
            estimator.net_.predict_proba(windows), model.predict_proba(windows), atol=1e-5
        )
        assert estimator.net_.history[-1, "train_loss"] == model.history_["train_loss"][-1]


@pytest.mark.parametrize("use_callback", [False, True])
def test_early_stopping_restores_best_epoch(use_callback):
    X, recorder = make_images(contrast=0), RowRecorder()
    X[:, :, 0, 0, 0] = np.arange(12)[:, None]
    stopping = [EarlyStopping(patience=3, threshold=0, load_best=True)] if use_callback else []
    model = sk.DCNNClassifier(filters=(8,), **TRAINING | {"max_steps": 400}, patience=3)
    model.set_params(
        validation_fraction=0.3, early_stopping=not use_callback, callbacks=[recorder, *stopping]
    )
    losses = model.fit(X, Y).history_["valid_loss"]
    assert len(losses) == losses.argmin() + 4
    held_out = set(recorder.rows_[False])
    loss = np.mean([-np.log(model.predict_proba(X[row])[:, Y[row]]) for row in held_out])
    assert loss == pytest.approx(losses.min(), abs=1e-5)


def test_interrupt_in_callback_is_not_early_stopping(model):
    class InterruptCallback(Callback):
        def on_epoch_end(self, net, **_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[InterruptCallback()], early_stopping=True).fit(make_images(), Y)


@pytest.mark.parametrize("groups", [None, np.arange(12) // 4, np.arange(12) % 4])
def test_validation_holds_out_whole_groups_of_each_class(model, groups):
    recorder = RowRecorder()
    model.set_params(validation_fraction=0.3, callbacks=[recorder]).fit(
        make_indexed_images(), Y, groups=groups
    )
    trained, held_out = (sorted(set(recorder.rows_[is_training])) for is_training in (True, False))
    row_groups = np.arange(12) if groups is None else groups
    assert not set(row_groups[trained]) & set(row_groups[held_out])
    assert set(Y[trained]) == set(Y[held_out]) == {0, 1}
    assert sorted(trained + held_out) == list(range(12))


def test_validation_of_single_group_class_raises_value_error(model):
    with pytest.raises(ValueError, match="no group to spare"):
        model.set_params(early_stopping=True).fit(make_images(), Y, groups=Y)


def test_groups_are_accepted_under_metadata_routing(model):
    with config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(12) // 6}
        scores = cross_val_score(
            make_pipeline(model), make_images(), Y, cv=GroupKFold(2), params=params
        )
    assert scores.min() > 0.8


def test_sample_weight_sets_sampling_frequency(model):
    recorder, weights = RowRecorder(), np.r_[0, 1, 3, np.ones(9)]
    model.set_params(callbacks=[recorder], class_weight=None).fit(make_indexed_images(), Y, weights)
    counts = np.bincount(recorder.rows_[True])
    np.testing.assert_allclose(counts / counts.sum(), weights / weights.sum(), atol=0.01)
    assert counts[0] == 0


@pytest.mark.parametrize("weights", [Y, -np.ones(12), np.ones(5)])
def test_invalid_sample_weight_raises_value_error(model, weights):
    with pytest.raises(ValueError, match="weight"):
        model.fit(make_images(), Y, weights)


@pytest.mark.filterwarnings("ignore:To open")
def test_warm_start_continues_from_saved_model(model, tmp_path):
    freezer = Freezer(["hidden.*", "dense.*"])
    sk.save_model(model.fit(make_images(), Y), tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model", trusted=[f"{__name__}.SmallModule"])
    np.testing.assert_array_equal(
        loaded.predict_proba(make_images()), model.predict_proba(make_images())
    )
    X = np.concatenate([make_images(), make_images(seed=1)])[:, :4]
    loaded.set_params(warm_start=True, callbacks=[freezer]).fit(X, np.tile(Y, 2))
    before, after = model.network_.weights, loaded.network_.weights
    name = next(name for name in ("hidden.weight", "dense.weight") if name in before)
    np.testing.assert_array_equal(before[name], after[name])
    assert not np.array_equal(before["output.weight"], after["output.weight"])
    assert len(loaded.net_.history) == 2 * len(model.history_["epoch"])
    assert (np.diff(loaded.history_["epoch"]) > 0).all()
    with pytest.raises(ValueError, match="classes of the last fit"):
        loaded.fit(make_images(), Y + 1)
    assert loaded.predict(make_images()).tolist() == Y.tolist()


@pytest.mark.filterwarnings("ignore:To open")
def test_model_with_used_callbacks_can_be_saved(tmp_path):
    scheduler = LRScheduler(torch.optim.lr_scheduler.StepLR, step_size=2)
    model = sk.DCNNClassifier(filters=(4,), callbacks=[scheduler], **TRAINING).fit(make_images(), Y)
    sk.save_model(model, tmp_path / "model")
    trusted = ["skorch.callbacks.lr_scheduler.LRScheduler", "torch.optim.lr_scheduler.StepLR"]
    assert sk.load_model(tmp_path / "model", trusted=trusted).callbacks[0].step_size == 2


def test_short_fit_has_ten_history_records(model):
    epochs = model.set_params(batch_size=4).fit(make_images(), Y).history_["epoch"]
    np.testing.assert_allclose(epochs, np.arange(4, 41, 4) / 24)


@pytest.mark.parametrize("device", ["mps", "cuda:99", "xpu:99"])
def test_prediction_falls_back_to_cpu(model, device):
    proba = model.fit(make_images(), Y).predict_proba(make_images())
    unpickled = pickle.loads(pickle.dumps(model.set_params(device=device)))
    np.testing.assert_allclose(unpickled.predict_proba(make_images()), proba, atol=1e-3)


def test_windows_are_sampled_in_proportion_to_weight():
    rng = np.random.default_rng(0)
    assert sorted(sample_by_weight(np.ones(50), 50, rng)) == list(range(50))
    counts = np.bincount(sample_by_weight(np.array([1.0, 0, 5, 2]), 16, rng))
    assert counts.tolist() == [2, 0, 10, 4]


def test_custom_iterator_raises_value_error():
    network = sk.DCNNClassifier(max_steps=1, net_params={"iterator_train": iter})
    with pytest.raises(ValueError, match=r"must not hold \['iterator_train'\]"):
        network.fit(np.random.default_rng(0).normal(size=(4, 1, 16, 16)), list("aabb"))
