"""The array contract that all imagers share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk
from sdpkit.signal._intensity import IntensityScale, get_intensity_scales


def fold_signals(signals):
    return signals.reshape(len(signals), 25, -1)


IMAGERS = [
    sk.SDPImager(),
    sk.WaveletFFTFusionSDP(),
    sk.WaveletFFTFusionSDP(bands="rebuilt", scaling="range", layout="planes", image_size=16),
    sk.WaveletFFTFusionSDP(wavelet="db4", level=3, bands="packets", spectrum="linear"),
    sk.FusionSDP(sk.VMD(3)),
    sk.STFTImager(),
    sk.STFTImager(color=True, magnitude="linear", image_size=(32, 8)),
    sk.SCWTImager(n_voices=8),
    sk.SCWTImager(n_voices=8, freq_scale="log", color=True),
    sk.CWTImager(),
    sk.CyclicSpectrumImager(2000, 1200, threshold=1),
    sk.FunctionImager(fold_signals),
    sk.PytsImager(),
    sk.ImageUnion([("a", sk.STFTImager()), ("b", sk.SDPImager())]),
]
SIGNALS = np.random.default_rng(0).normal(size=(4, 2, 1000))


@pytest.fixture(params=IMAGERS, ids=lambda imager: type(imager).__name__, scope="module")
def imager(request):
    return request.param


def compute_images(imager, X, **params):
    return clone(imager).set_params(**params).fit_transform(X)


def test_output_shape_follows_the_input_layout(imager):
    images = compute_images(imager, SIGNALS)
    assert images.dtype == np.float32
    assert images.shape[:2] == (4, 2 * compute_images(imager, SIGNALS[:, 0]).shape[1])
    assert images.std(axis=0).max() > 0
    by_window = compute_images(imager, SIGNALS.reshape(2, 2, 2, 1000))
    np.testing.assert_array_equal(by_window, images.reshape(2, 2, *images.shape[1:]))
    ragged = compute_images(imager, [SIGNALS[:1], SIGNALS[1:]], flatten=True)
    np.testing.assert_array_equal(ragged[1], images[1:].reshape(3, -1))


@hypothesis_settings(max_examples=6)
@given(st.floats(-9, 9), st.integers(0, 3))
def test_image_is_independent_of_unit_and_other_rows(imager, exponent, row):
    scaled_row = compute_images(imager, SIGNALS[[row]] * 10**exponent)
    np.testing.assert_allclose(scaled_row[0], compute_images(imager, SIGNALS)[row], atol=1e-5)


def test_images_are_independent_of_threads_and_chunk_size(imager, monkeypatch):
    expected = compute_images(imager, SIGNALS)
    monkeypatch.setattr(type(imager), "_chunk_size", 1)
    np.testing.assert_array_equal(compute_images(imager, SIGNALS, n_jobs=2), expected)


def test_all_containers_give_equal_images_and_are_not_modified(imager):
    integers = (SIGNALS[:, 0] * 9000).astype(np.int16)
    read_only = integers.astype(float)
    read_only.flags.writeable = False
    expected = compute_images(imager, read_only)
    with config_context(transform_output="pandas"):
        for X in (integers, integers.tolist(), pd.DataFrame(integers), pd.Series(list(integers))):
            np.testing.assert_allclose(compute_images(imager, X), expected, atol=1e-5)
    np.testing.assert_array_equal(integers, read_only)


@pytest.mark.parametrize("value", [0, 0.1, 1e9])
def test_constant_window_gives_zeros_and_does_not_affect_other_rows(imager, value):
    images = compute_images(imager, np.vstack([np.full(1000, value), SIGNALS[0, 0]]))
    assert np.isfinite(images).all()
    assert not images[0].any()
    np.testing.assert_allclose(images[1], compute_images(imager, SIGNALS[:1, 0])[0], atol=1e-5)


def test_nan_raises_value_error_with_row_and_index(imager):
    X = SIGNALS.copy()
    X[2, 1, 17] = np.nan
    for method in (clone(imager).fit_transform, clone(imager).fit(SIGNALS).transform):
        with pytest.raises(ValueError, match=r"Row 2 contains NaN.*index 17"):
            method(X)


def test_mismatched_shapes_raise_value_error(imager):
    fitted = clone(imager).fit(SIGNALS)
    with pytest.raises(ValueError, match=r"window length of row 0 is 999.*fit again"):
        fitted.transform(SIGNALS[..., 1:])
    with pytest.raises(ValueError, match=r"channel count of row 0 is 1.*fit again"):
        fitted.transform(SIGNALS[:, 0])
    with pytest.raises(ValueError, match=r"Row 1.*OverlapSegmenter"):
        fitted.transform([SIGNALS[0], SIGNALS[1, :, 1:]])


def test_short_windows_raise_value_error(imager):
    if isinstance(imager, sk.FunctionImager):
        pytest.skip("the function decides which lengths it takes")
    with pytest.raises(ValueError, match=r"Row 0 has windows of 3 samples.*Use longer windows"):
        clone(imager).fit(SIGNALS[..., :3])


def test_output_above_the_memory_limit_raises_value_error(monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", "16")
    windows = np.broadcast_to(np.int8(0), (1, 2_000_000, 1, 32))
    with pytest.raises(ValueError, match=r"2,000,000 images.*lower image_size"):
        sk.SDPImager().fit_transform(windows)


def test_union_orders_planes_by_imager_then_channel_then_color():
    stft, sdp = sk.STFTImager(color=True), make_pipeline(sk.HighPassFilter(), sk.SDPImager())
    images = sk.ImageUnion([("stft", stft), ("sdp", sdp)]).fit_transform(SIGNALS)
    expected = [
        compute_images(step, SIGNALS[:, channel]) for step in (stft, sdp) for channel in (0, 1)
    ]
    np.testing.assert_allclose(images, np.concatenate(expected, axis=1), atol=1e-6)


def test_union_sets_nested_parameters_and_requires_equal_sizes():
    union = sk.ImageUnion([("a", sk.STFTImager()), ("b", sk.STFTImager())])
    union.set_params(b=sk.SDPImager(), b__image_size=32, n_jobs=2)
    assert (union.get_params()["b__lag"], union.n_jobs) == (3, 2)
    with pytest.raises(ValueError, match="one image_size"):
        union.fit(SIGNALS)


@pytest.mark.parametrize(("size", "transposed"), [((8, 16), False), ((16, 8), True)])
def test_union_marks_planes_without_a_scale_as_unknown(size, transposed):
    third_party = FunctionTransformer(lambda X: X[..., :128].reshape(len(X), -1, *size))
    stft, transposed_stft = sk.STFTImager(image_size=(8, 16)), sk.STFTImager(image_size=(16, 8))
    union = sk.ImageUnion([("a", stft), ("b", third_party), ("c", transposed_stft)])
    unknown = IntensityScale(content="unknown", transposed=transposed)
    expected = (IntensityScale(),) * 2 + (unknown,) * 2 + (IntensityScale(transposed=True),) * 2
    assert get_intensity_scales(union.fit_transform(SIGNALS)) == expected


@pytest.mark.parametrize("name", ["gaf", "mtf", "rp"])
def test_pyts_imager_matches_pyts(name):
    from pyts import image

    x = SIGNALS[:1, 0, :128]
    x = (x - x.mean()) / x.std()
    expected = {
        "gaf": lambda: image.GramianAngularField(image_size=64).transform(x),
        "mtf": lambda: image.MarkovTransitionField(image_size=64).transform(x),
        "rp": lambda: image.RecurrencePlot().transform(x).reshape(1, 64, 2, 64, 2).mean((2, 4)),
    }[name]()
    actual = make_pipeline(sk.PytsImager(name)).fit(x).transform(x)
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-5)
    from_instance = sk.PytsImager(clone(sk.PytsImager(name).fit(x).transformer_))
    np.testing.assert_array_equal(from_instance.fit_transform(x), actual)
    with_pyts_size = sk.PytsImager(image.GramianAngularField(image_size=100))
    assert with_pyts_size.fit_transform(x).shape == (1, 1, 100, 100)


def test_image_shape_attribute_matches_output(imager):
    fitted = clone(imager).fit(SIGNALS)
    assert fitted.image_shape_ == fitted.transform(SIGNALS).shape[1:]
