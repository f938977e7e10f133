"""Validation scores the original windows, and never a NoiseAugmenter's copies."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skorch.callbacks import Callback

import sdpkit as sk
from sdpkit._validation.arrays import check_windowed
from sdpkit.classification._training_set import make_window_set


class ValidationRecorder(Callback):
    def initialize(self):
        self.windows_ = []
        return self

    def on_batch_end(self, net, batch, training, **_):
        if not training:
            self.windows_ += list(batch[0].numpy())


def make_user_pipeline(window_size, random_state):
    return make_pipeline(
        sk.OverlapSegmenter(window_size),
        sk.NoiseAugmenter(1, random_state=random_state),
        sk.NoiseAugmenter(0),
        sk.HighPassFilter(),
        sk.NoiseAugmenter(1, random_state=random_state),
        sk.STFTImager(image_size=16),
        FunctionTransformer(lambda X: [row * 2 for row in X]),
        sk.DCNNClassifier(filters=(2,), random_state=random_state),
    )


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize(
    "factory", [sk.make_dual_stream_pipeline, sk.make_sdp_pipeline, make_user_pipeline]
)
def test_validation_receives_only_original_windows(signals, factory, is_ragged):
    X = [x[: 2048 + 600 * is_ragged * (k % 2)] for k, x in enumerate(signals.data)]
    model, recorder = factory(1024, random_state=0), ValidationRecorder()
    overrides = {"imager__n_iter": 1, "segmenter__max_windows": 10}
    model.set_params(**{k: v for k, v in overrides.items() if k in model.get_params()})
    model[-1].set_params(max_steps=1, early_stopping=True, callbacks=[recorder])
    originals = np.concatenate(list(model.fit(X, signals.target)[:-1].transform(X)))
    assert 4 <= len(recorder.windows_) < len(originals) / 2
    for window in recorder.windows_:
        assert np.abs(originals - window).mean(axis=(1, 2, 3)).min() < 1e-4


def make_augmented_rows(*steps):
    X = np.random.default_rng(0).normal(size=(4, 2, 2, 128))
    return make_pipeline(sk.NoiseAugmenter(2, random_state=0), *steps).fit_transform(X)


OPERATIONS = {
    "row selection": (lambda X: X[np.array([2, 0]), ...], [1, 0, 0] * 4),
    "window selection": (lambda X: X[:2, 1:4], [0, 0, 1] * 2),
    "window reversal": (lambda X: X[:1, ::-1], [0, 0, 1] * 2),
    "channel selection": (lambda X: X[:, :, :1], [1, 0, 0] * 8),
    "cropping": (lambda X: X[..., :8], [1, 0, 0] * 8),
    "list": (list, [1, 0, 0] * 8),
    "partly marked list": (lambda X: [X[0], np.asarray(X[1])], [1, 0, 0] * 2 + [1] * 6),
    "arithmetic": (lambda X: X - X.mean(axis=-1, keepdims=True), [1, 0, 0] * 8),
    "astype": (lambda X: X.astype(float), [1, 0, 0] * 8),
    "deepcopy": (copy.deepcopy, [1, 0, 0] * 8),
    "pickle": (lambda X: pickle.loads(pickle.dumps(X)), [1, 0, 0] * 8),
    "asarray": (np.asarray, [1] * 24),
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("steps", [[], [sk.STFTImager(image_size=8)]], ids=["windows", "images"])
def test_mask_follows_the_windows(name, steps):
    operation, expected = OPERATIONS[name]
    assert check_windowed(operation(make_augmented_rows(*steps))).is_original.tolist() == expected


def test_window_set_marks_its_originals():
    batch, labels = check_windowed(make_augmented_rows()), np.array([0, 1, 0, 1])
    windows = make_window_set(batch, np.arange(2), labels, np.array([1, 0, 0, 1]), None)
    assert windows.indices[windows.is_original].tolist() == [0, 3, 18, 21]


def test_validation_without_originals_raises_value_error():
    copies = make_augmented_rows(sk.STFTImager(image_size=8))[:, 1:3]
    with pytest.raises(ValueError, match="only augmented copies"):
        sk.DCNNClassifier(early_stopping=True).fit(copies, [0, 1, 0, 1])


def test_inner_search_and_window_scorer_count_only_originals():
    def count_windows(estimator, X, y):
        return len(y)

    X, y = make_augmented_rows(sk.STFTImager(image_size=8, flatten=True)), [0, 1, 0, 1]
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1]}, scoring=count_windows, cv=2)
    model = sk.WindowVotingClassifier(search).fit(X, y)
    assert model.estimator_.best_score_ == 4
    assert sk.window_scorer(count_windows)(model, X, y) == 8
    calibration = CalibratedClassifierCV(RidgeClassifier(), ensemble=False)  # predicts all windows
    assert clone(model).set_params(estimator=calibration).fit(X, y).predict(X).shape == (4,)
