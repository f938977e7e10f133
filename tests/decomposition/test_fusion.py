"""FusionSDP with any decomposer, and users' subclasses of DotPatternImager."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest
import pywt
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk

NOISE = np.random.default_rng(0).normal(size=(4, 2, 256))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def compute_wavelet_details(signals):
    _, *details = pywt.mra(signals, "db2", 3, transform="dwt", mode="periodization")
    return np.stack(details[::-1], axis=1)


class RecordingDecomposer(BaseEstimator):
    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def transform(self, X):
        return X[:, None] / X.std(axis=1)[:, None, None]  # warns for a constant row


@dataclass(eq=False, repr=False, kw_only=True)
class PowerSDP(sk.DotPatternImager):
    """A signal's magnitude in one plane, and a power of it in another."""

    exponent: float = 2.0

    def fit(self, X, y=None):
        self.peak_ = np.abs(X).max()
        return super().fit(X, y)

    def arms(self, x):
        magnitude, n = np.abs(x) / self.peak_, x.shape[-1]
        values = np.concatenate([magnitude, magnitude**self.exponent], axis=-1)
        return sk.Arms(values, [(0, n, 0), (n, 2 * n, 1)], [90, 90])


@pytest.mark.parametrize(
    "options", [{}, {"spectrum": "linear", "scaling": "range", "layout": "pairs", "lag": 2}]
)
def test_wavelet_function_gives_the_images_of_the_wavelet_fusion(options):
    options = options | {"image_size": 31, "smooth": False}
    imager = sk.FusionSDP(FunctionTransformer(compute_wavelet_details), **options)
    wavelet_imager = sk.WaveletFFTFusionSDP(wavelet="db2", level=3, bands="rebuilt", **options)
    with config_context(transform_output="pandas"):
        images = imager.fit_transform(NOISE)
    # Rounding to float32 may move a dot that is on a pixel boundary.
    assert np.isclose(images, wavelet_imager.fit_transform(NOISE), atol=1e-5).mean() > 0.998


def test_decomposer_is_fitted_to_standardized_channels_with_their_labels():
    rows = [5 + 3 * NOISE[:1], NOISE[1:]]
    imager = sk.FusionSDP(RecordingDecomposer()).fit(rows, ["a", "b"])
    assert not hasattr(imager.decomposer, "X_")
    assert imager.decomposer_.y_.tolist() == ["a"] * 2 + ["b"] * 6
    signals = NOISE.reshape(8, -1)
    expected = (signals - signals.mean(axis=1, keepdims=True)) / signals.std(axis=1, keepdims=True)
    np.testing.assert_allclose(imager.decomposer_.X_, expected, atol=1e-6)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        imager.fit(rows, ["a"])


def test_constant_channel_is_not_decomposed():
    imager = sk.FusionSDP(RecordingDecomposer())
    images = imager.fit_transform([[np.ones(256), NOISE[0, 1]]])
    assert np.isfinite(images).all()
    np.testing.assert_array_equal(images[0, 1], imager.transform(NOISE[:1])[0, 1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X, r"map \(n, times\) to \(n, components, times\)"),
        (lambda X: None, "gave 0 rows"),
        (lambda X: X[:1, None], "gave 1 rows"),
        (lambda X: [[x] * (1 + k) for k, x in enumerate(X)], r"shapes \[\(1, 256\), \(2, 256\)"),
        (lambda X: np.stack([X] * len(X), axis=1), r"\(1, 256\) in fit, and now \(8, 256\)"),
        (lambda X: np.stack([X, X], axis=2), "more times than components"),
        (lambda X: X[:, None] * np.nan, "finite real numbers"),
        (lambda X: X[:, None] * 1j, "complex128"),
    ],
)
def test_invalid_components_raise_value_error(function, message):
    with pytest.raises(ValueError, match=message):
        sk.FusionSDP(FunctionTransformer(function)).fit_transform(NOISE)


def test_bare_function_raises_type_error():
    with pytest.raises(TypeError, match=r"Wrap a function in .*FunctionTransformer"):
        sk.FusionSDP(compute_wavelet_details).fit(NOISE)


def test_vmd_fusion_replaces_the_imager_of_the_sdp_pipeline(signals):
    model = sk.make_sdp_pipeline(512, fs=signals.fs, random_state=0).set_params(
        imager__estimator=sk.FusionSDP(sk.VMD(), image_size=16),
        imager__estimator__decomposer__n_modes=2,
        imager__n_iter=1,
        segmenter__max_windows=2,
        augmenter__min_windows=0,
        classifier__max_steps=2,
    )
    X, y = signals.data[::3], signals.target[::3]
    assert model.fit(X, y).predict_proba(X).shape == (4, 4)
    panel = sk.DotPatternDisplay.from_estimator(model, X[:1]).ax_[0, 0]
    assert [text.get_text() for text in panel.texts] == ["C1", "C1 FFT", "C2", "C2 FFT"]
    assert sk.BatSearchDisplay.from_estimator(model).score_name == "Score (separation)"


def test_subclass_renders_its_arms_and_its_fit_is_called():
    images = PowerSDP(2, 40, exponent=1, image_size=16).fit_transform(NOISE)
    assert images.shape == (4, 4, 16, 16)
    arms = sk.Arms(np.abs(NOISE) / np.abs(NOISE).max(), [(0, 256, 0)], [90])
    expected = sk.dot_pattern(arms, 2, 40, image_size=16)[:, :, 0]
    np.testing.assert_array_equal(images, expected.repeat(2, axis=1))


def test_subclass_is_tuned_plotted_and_saved(tmp_path):
    X, y = NOISE[:, 0], [0, 0, 1, 1]
    bounds = {"exponent": (1, 3), "gain": (20, 60)}
    search = sk.BatSDPSearchCV(PowerSDP(image_size=8), bounds, n_iter=1, random_state=0)
    images = make_pipeline(search).fit_transform(X, y)
    assert search.best_score_ == pytest.approx(sk.compute_neg_similarity(images, y), abs=1e-6)
    assert sk.BatSearchDisplay.from_estimator(search).score_name == "Score (negative similarity)"
    axes = sk.DotPatternDisplay.from_estimator(search, X[:1]).ax_[0]
    assert [ax.get_title() for ax in axes] == ["plane 0", "plane 1"]
    grid = sk.LagGainDisplay.from_estimator(PowerSDP(), X, lags=[1], gains=[20], plane=1)
    assert grid.arms == [("plane 1 90°", 90)]
    with pytest.warns(UserWarning, match="will need trusted"):
        sk.save_model(search, tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model", trusted=[f"{__name__}.PowerSDP"])
    np.testing.assert_array_equal(loaded.transform(X), images)
    assert clone(loaded.best_estimator_).exponent == search.best_params_["exponent"]


@pytest.mark.parametrize(
    ("make_arms", "error", "message"),
    [
        (lambda x: x, TypeError, "Expected Arms"),
        (lambda x: sk.mirror_arms(x.ravel()), ValueError, "must keep the leading axes"),
        (lambda x: sk.Arms(x, [(0, 256)], [0]), ValueError, r"spans of shape \(arms, 3\)"),
        (lambda x: sk.Arms(x, [(0, 256, 1)], [0]), ValueError, "numbered from 0"),
        (lambda x: sk.Arms(x, [(0, 256, 0)], [0, 1]), ValueError, r"angles of shape \(2,\)"),
    ],
)
def test_invalid_arms_raise_in_fit(make_arms, error, message):
    class InvalidSDP(sk.DotPatternImager):
        def arms(self, x):
            return make_arms(x)

    with pytest.raises(error, match=message):
        InvalidSDP().fit(NOISE)
