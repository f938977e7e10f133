from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import sdpkit as sk

SIGNALS = np.random.default_rng(0).normal(3, 2, size=(4, 2, 256))


def fold_signals(signals, width=16):
    return signals.reshape(len(signals), -1, width)


def compute_log_spectra(signals):
    return np.log(np.abs(np.fft.rfft(fold_signals(signals))))


@dataclass(eq=False, repr=False)
class DifferenceImager(sk.CustomImager):
    """One plane from two channels, relative to the training data's scale."""

    width: int = 16

    def fit_windows(self, windows, y):
        self.scale_, self.labels_ = float(windows.std()), y

    def compute_images(self, windows):
        windows /= self.scale_
        return fold_signals(windows[:, 0] - windows[:, 1], self.width)


class PlainImager(sk.CustomImager):
    def __init__(self, width=16):
        self.width = width

    def compute_images(self, windows):
        return windows.reshape(*windows.shape[:2], -1, self.width)


def test_function_receives_standardized_channels_and_keyword_arguments():
    imager = sk.FunctionImager(fold_signals, kw_args={"width": 32})
    expected = (SIGNALS - SIGNALS.mean(axis=2, keepdims=True)) / SIGNALS.std(axis=2, keepdims=True)
    np.testing.assert_allclose(imager.fit_transform(SIGNALS), expected.reshape(4, 2, 8, 32), 1e-6)
    unscaled = imager.set_params(standardize=False).fit_transform(SIGNALS)
    np.testing.assert_allclose(unscaled, SIGNALS.reshape(4, 2, 8, 32), 1e-6)


def test_function_planes_are_ordered_by_channel():
    imager = sk.FunctionImager(lambda x: x.reshape(-1, 2, 8, 16), standardize=False)
    np.testing.assert_allclose(imager.fit_transform(SIGNALS), SIGNALS.reshape(4, 4, 8, 16), 1e-6)


def test_constant_channel_gives_zeros_without_a_logarithm_of_zero():
    X = SIGNALS.copy()
    X[0, 1] = X[1] = 5
    images = sk.FunctionImager(compute_log_spectra).fit_transform(X)
    assert images.any(axis=(2, 3)).tolist() == [[True, False], [False, False], *[[True, True]] * 2]


@pytest.mark.parametrize(
    ("func", "message"),
    [
        ("mel", "func must be callable"),
        (lambda x: x, r"func must return the shape .* n=2, not \(2, 256\)"),
        (lambda x: fold_signals(x)[:1], r"n=2, not \(1, 16, 16\)"),
        (lambda x: (x, fold_signals(x)), "not a tuple"),
        (lambda x: fold_signals(x) * 1j, "real numbers, not complex128"),
        (lambda x: fold_signals(x) * np.inf, "returned NaN or infinity"),
        (lambda x: fold_signals(x, 8 * len(x)), "All images must have one shape"),
    ],
)
def test_invalid_function_raises_value_error(func, message):
    with pytest.raises(ValueError, match=message):
        sk.FunctionImager(func).fit_transform(SIGNALS)


def test_subclass_learns_from_all_windows_and_cannot_modify_the_input():
    X = SIGNALS.copy()
    imager = clone(DifferenceImager(n_jobs=2)).set_params(width=32)
    images = imager.fit_transform([X[:1], X[1:]], ["a", "b"])
    expected = (SIGNALS[1:, 0] - SIGNALS[1:, 1]) / SIGNALS.std()
    np.testing.assert_allclose(images[1], expected.reshape(3, 1, 8, 32), atol=1e-6)
    np.testing.assert_array_equal(X, SIGNALS)
    assert imager.labels_.tolist() == list("abbb")


def test_subclass_with_a_plain_constructor_is_an_estimator():
    imager = clone(PlainImager(width=32))
    assert imager.get_params() == {"width": 32}
    assert imager.fit_transform(SIGNALS).shape == (4, 2, 8, 32)


@pytest.mark.parametrize(
    ("imager", "trusted"),
    [
        (sk.CWTImager(image_size=8), []),
        (sk.FunctionImager(compute_log_spectra), [f"{__name__}.compute_log_spectra"]),
        (DifferenceImager(), [f"{__name__}.DifferenceImager"]),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("ignore:To open .* load_model will need trusted")
def test_saved_model_diagnoses_as_before(imager, trusted, tmp_path):
    model = make_pipeline(
        sk.OverlapSegmenter(256, fs=1000),
        clone(imager).set_params(flatten=True),
        sk.WindowVotingClassifier(LogisticRegression()),
    ).fit(SIGNALS, list("aabb"))
    sk.save_model(model, tmp_path / "model.sdpkit")
    loaded = sk.load_model(tmp_path / "model.sdpkit", trusted=trusted)
    actual = [sk.diagnose(loaded, x, fs=1000).proba for x in SIGNALS]
    np.testing.assert_allclose(actual, model.predict_proba(SIGNALS), atol=1e-6)
