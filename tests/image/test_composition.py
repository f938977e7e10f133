"""Imagers inside unions and scikit-learn's containers, and their size limits."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import sdpkit as sk
from sdpkit.signal._intensity import get_plane_counts

SIGNALS = np.random.default_rng(0).normal(size=(4, 256))
SIZE = {"image_size": 8}
IMAGERS = [
    sk.SDPImager(**SIZE),
    sk.WaveletFFTFusionSDP(level=2, **SIZE),
    sk.STFTImager(**SIZE),
    sk.CWTImager(**SIZE),
    sk.SCWTImager(n_voices=4, **SIZE),
    sk.CyclicSpectrumImager(600, 1200, **SIZE),
    sk.FunctionImager(lambda x: x[:, :64].reshape(-1, 8, 8)),
    sk.ImageUnion([("a", sk.STFTImager(**SIZE)), ("b", sk.SDPImager(**SIZE))]),
]


def make_two_imager_union():
    return sk.ImageUnion([("a", sk.STFTImager(color=True, **SIZE)), ("b", sk.SDPImager(**SIZE))])


@pytest.mark.parametrize("imager", IMAGERS, ids=lambda imager: type(imager).__name__)
def test_flattened_output_becomes_a_data_frame(imager):
    images = clone(imager).fit_transform(SIGNALS)
    flat = clone(clone(imager).set_params(flatten=True).set_output(transform="pandas"))
    X = pd.DataFrame(SIGNALS, index=list("wxyz"))
    for table in flat.fit_transform(X), flat.transform(X):
        assert table.index.tolist() == list("wxyz")
        assert table.columns.tolist() == flat.get_feature_names_out().tolist()
        np.testing.assert_array_equal(table["plane0_row3_column5"], images[:, 0, 3, 5])
        np.testing.assert_array_equal(table, images.reshape(4, -1))


def test_output_with_more_axes_stays_an_array():
    imager = sk.STFTImager(**SIZE).set_output(transform="pandas")
    assert imager.fit_transform(SIGNALS).shape == (4, 1, 8, 8)
    windows = SIGNALS.reshape(2, 2, 1, 256)
    assert imager.set_params(flatten=True).fit_transform(windows).shape == (2, 2, 64)
    assert imager.transform([windows[0], windows[1, :1]])[1].shape == (1, 64)


def test_feature_names_pass_through_containers_and_the_global_setting():
    imagers = sk.STFTImager(flatten=True, **SIZE), sk.SDPImager(flatten=True, **SIZE)
    model = make_pipeline(make_union(*imagers), StandardScaler())
    with config_context(transform_output="pandas"):
        table = model.fit_transform(SIGNALS)
        assert type(imagers[0].set_output(transform="default").fit_transform(SIGNALS)) is np.ndarray
    assert table.columns[64] == "sdpimager__plane0_row0_column0"
    assert table.columns.tolist() == model.get_feature_names_out().tolist()


def test_feature_names_need_a_fitted_flattening_imager():
    with pytest.raises(NotFittedError):
        sk.STFTImager(flatten=True).get_feature_names_out()
    with pytest.raises(ValueError, match="need flatten=True"):
        sk.STFTImager().fit(SIGNALS).get_feature_names_out()


def test_union_of_all_imagers_stacks_their_images():
    union = sk.ImageUnion([(type(imager).__name__, imager) for imager in IMAGERS])
    expected = np.concatenate([clone(imager).fit_transform(SIGNALS) for imager in IMAGERS], axis=1)
    np.testing.assert_array_equal(union.fit_transform(SIGNALS), expected)


def test_union_omits_dropped_imagers():
    original = make_two_imager_union()
    union = sk.ImageUnion(original.imagers).set_params(a="drop", b__lag=2)
    images = clone(union).fit_transform(SIGNALS)
    np.testing.assert_array_equal(images, sk.SDPImager(lag=2, **SIZE).fit_transform(SIGNALS))
    assert (get_plane_counts(images), union.get_params()["a"]) == ((1,), "drop")
    assert isinstance(original.imagers[0][1], sk.STFTImager)
    assert union.set_params(a=sk.CWTImager(), a__image_size=8).fit(SIGNALS).n_planes_ == (1, 1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"a": "drop", "b": "drop"}, "one transformer or more"),
        ({"a": "passthrough"}, "otherwise only 'drop'"),
        ({"a": None}, "otherwise only 'drop'"),
        ({"a": "drop", "a__color": False}, "the imager 'a' is 'drop'"),
        ({"c__lag": 1}, "Invalid parameter 'c' for estimator ImageUnion"),
        ({"verbose": True}, "Invalid parameter 'verbose' for estimator ImageUnion"),
        ({"imagers": [sk.STFTImager()]}, r"must be \(name, imager\) pairs"),
        ({"imagers": [("a", sk.STFTImager())] * 2}, "distinct names"),
        ({"imagers": [("flatten", sk.STFTImager())]}, "distinct names"),
        ({"imagers": [("a__b", sk.STFTImager())]}, "distinct names"),
    ],
)
def test_invalid_union_raises_value_error(params, message):
    with pytest.raises(ValueError, match=message):
        make_two_imager_union().set_params(**params).fit(SIGNALS)


@pytest.mark.parametrize(
    ("imager", "message"),
    [
        (sk.SCWTImager(n_voices=10**6), r"n_voices=1000000 gives .* limit .* is 16,384"),
        (sk.SCWTImager(image_size=(10**6, 8), time_step=1), "Lower image_size"),
        (sk.CWTImager(image_size=(10**6, 8)), "1,000,000 wavelet scales"),
        (sk.STFTImager(frame_size=2, image_size=(10**5, 8)), "frames of one window"),
        (sk.STFTImager(image_size=(10**9, 8)), "image_size"),
        (sk.CWTImager(image_size=10**5), "image_size"),
        (sk.SDPImager(image_size=10**5), "image_size"),
        (sk.CyclicSpectrumImager(600, 1200, image_size=10**5), "image_size"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_oversized_settings_raise_value_error_in_fit(imager, message, monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", "4")
    with pytest.raises(ValueError, match=message):
        imager.fit(SIGNALS.reshape(1, -1).repeat(8, axis=1))


@pytest.mark.parametrize("options", [{"n_voices": 10**6}, {"frequencies": 10**10}])
def test_oversized_synchrosqueezing_raises_value_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sk.synchrosqueeze(SIGNALS, **options)


def test_pipeline_set_output_leaves_signals_and_windows_as_arrays():
    imager = sk.STFTImager(flatten=True, **SIZE)
    features = make_pipeline(sk.HighPassFilter(), imager).set_output(transform="pandas")
    assert list(features.fit_transform(SIGNALS)) == list(imager.get_feature_names_out())
    windows = make_pipeline(sk.OverlapSegmenter(64), sk.NoiseAugmenter(), sk.VMD(2))
    assert windows.set_output(transform="pandas").fit(SIGNALS).transform(SIGNALS).ndim > 2
