"""The network pipelines reject oversized images before the augmenter makes its copies."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk
from sdpkit._utils import memory

X = np.random.default_rng(0).normal(size=(4, 2, 1024))
Y = np.arange(4) % 2


@pytest.fixture(params=[sk.make_dual_stream_pipeline, sk.make_sdp_pipeline])
def model(request, monkeypatch):
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    model = request.param(1024).set_params(augmenter__min_windows=6, classifier="passthrough")
    return model.set_params(imager__n_iter=1) if "filter" in model.named_steps else model


def test_fit_raises_before_the_copies_and_only_beyond_the_limit(model, monkeypatch):
    images = model.fit_transform(X, Y)
    monkeypatch.setenv("SDPKIT_MAX_GB", str(1.01 * images.nbytes / 1e9))
    model.fit(X, Y)
    monkeypatch.setenv("SDPKIT_MAX_GB", str(0.99 * images.nbytes / 1e9))
    monkeypatch.delattr("sdpkit.preprocessing._noise.generate_noise")
    for copy in (clone(model), pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match=f"{4 * images.shape[1]} images would take"):
            copy.fit(X, Y)


def test_check_follows_changed_steps(model, monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", str(0.6 * model.fit_transform(X, Y).nbytes / 1e9))
    clone(model).set_params(imager=sk.STFTImager(image_size=8)).fit(X, Y)
    model.steps.insert(2, ("first_channel", FunctionTransformer(lambda x: x[:, :, :1])))
    model.fit(X, Y)


def test_only_large_training_images_have_half_precision(model, monkeypatch):
    model.set_params(augmenter__random_state=0, augmenter__min_windows=40)
    model.set_params(**{"imager__random_state": 0} if "filter" in model.named_steps else {})
    expected = model.fit_transform(X, Y)
    monkeypatch.setattr("sdpkit.image._base.MAX_FULL_PRECISION_VALUES", 0)
    monkeypatch.setenv("SDPKIT_MAX_GB", str(0.51 * expected.nbytes / 1e9))
    images = model.fit_transform(X, Y)
    assert (expected.dtype, images.dtype, model.transform(X).dtype) == ("f4", "f2", "f4")
    np.testing.assert_array_equal(images, expected.astype(np.float16))
    assert images.scales == expected.scales
    classifier = sk.DCNNClassifier(max_steps=1, random_state=0)
    weights = [classifier.fit(x, Y).network_.weights for x in (images, images.astype(np.float32))]
    np.testing.assert_equal(*weights)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, -np.nan])
def test_half_precision_input_must_be_finite(value):
    windows = np.full((2, 1024), np.finfo(np.float16).max) * np.float16([[1], [-1]])
    segmenter = sk.OverlapSegmenter(1024).fit(windows)
    windows[1, 5] = value
    with pytest.raises(ValueError, match="Row 1 contains NaN or infinity, first at index 5"):
        segmenter.fit(windows)
