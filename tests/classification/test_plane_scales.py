"""DualStreamCNNSVC takes intensity scales and the time axis from its input or its parameters."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk
from sdpkit.signal._intensity import IntensityScale, attach_intensity_scales

SCALE_PARAMS = [{}, {"floor_db": -80}, {"magnitude": "linear"}, {"keep_level": True}]
UNKNOWN = IntensityScale("unknown")


@pytest.fixture(scope="module")
def windows(signals):
    return sk.OverlapSegmenter(1024, n_windows=2).fit_transform(signals.data)


def make_classifier(**params):
    return sk.DualStreamCNNSVC(filters=(2,), max_steps=2, random_state=0, **params)


def make_images(windows, time_axis="rows", **stft_params):
    """Return two planes, of which the second has 64 time steps along `time_axis`."""
    stft = sk.STFTImager(image_size=(64, 8) if time_axis == "rows" else (8, 64), **stft_params)
    union = sk.ImageUnion([("stft", stft), ("wide", sk.STFTImager(image_size=(8, 64)))])
    return union.fit_transform(windows)


@pytest.mark.parametrize("params", SCALE_PARAMS, ids=str)
def test_plain_arrays_need_stft_imager_and_then_give_same_result(signals, windows, params):
    imager = sk.STFTImager(image_size=16, **params)
    classifier = make_classifier(streams=1, spectrum=True)
    direct = make_pipeline(imager, clone(classifier)).fit(windows, signals.target)
    plain = make_pipeline(imager, FunctionTransformer(lambda x: x * 1), classifier)
    with pytest.raises(ValueError, match=r"needs the intensity scale.*stft_imager="):
        plain.fit(windows, signals.target)
    classifier.set_params(stft_imager=sk.STFTImager(frame_size=4096, **params))
    actual = clone(plain).fit(windows, signals.target).predict_proba(windows)
    np.testing.assert_array_equal(actual, direct.predict_proba(windows))


@pytest.mark.parametrize("time_axis", ["rows", "columns"])
def test_plain_arrays_need_time_axis_and_then_give_same_result(signals, windows, time_axis):
    images = make_images(windows, time_axis)
    direct = make_classifier(rhythm=True).fit(images, signals.target)
    assert direct.network_.settings["rhythm"] == time_axis
    with pytest.raises(ValueError, match="rhythm='rows' or rhythm='columns'"):
        make_classifier(rhythm=True).fit(images * 1, signals.target)
    plain = make_classifier(rhythm=time_axis).fit(images * 1, signals.target)
    np.testing.assert_array_equal(plain.predict_proba(images * 1), direct.predict_proba(images))


@pytest.mark.parametrize(
    ("params", "size"),
    [
        ({"spectrum": True, "head": "softmax"}, (8, 8)),
        ({"rhythm": True}, (63, 8)),
        ({"rhythm": True, "streams": 1}, (64, 8)),
        ({"rhythm": "columns"}, (64, 8)),
    ],
)
def test_unused_scale_or_time_axis_is_not_required(params, size):
    X = np.random.default_rng(0).random((2, 2, *size))
    assert make_classifier(**params).fit(X, [0, 1]).network_.settings["rhythm"] is None


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stft_imager": sk.STFTImager(floor_db=-30)}, r"Plane 0 .*-50.* stft_imager .*-30"),
        ({"rhythm": "columns"}, r"Plane 1 .*transposed=True.* rhythm has time along its columns"),
        ({"stft_imager": sk.SCWTImager()}, "stft_imager must be an STFTImager"),
        ({"stft_imager": sk.STFTImager(magnitude="dB")}, "magnitude must be"),
        ({"rhythm": "height"}, "rhythm must be one of"),
    ],
)
def test_invalid_or_contradicting_parameter_raises_value_error(signals, windows, params, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(spectrum=True, **params).fit(make_images(windows), signals.target)


def test_color_stft_imager_raises_value_error(signals, windows):
    model = make_classifier(spectrum=True, stft_imager=sk.STFTImager(color=True))
    with pytest.raises(ValueError, match="first stream as an STFT"):
        model.fit(make_images(windows) * 1, signals.target)


def test_unknown_planes_state_their_time_axis_but_no_scale(signals, windows):
    images = make_images(windows, floor_db=-30)
    imagers = sk.STFTImager(image_size=(64, 8), floor_db=-30), sk.STFTImager(image_size=(8, 64))
    stft, wide = (make_pipeline(imager, FunctionTransformer(np.asarray)) for imager in imagers)
    unknown = sk.ImageUnion([("stft", stft), ("wide", wide)]).fit_transform(windows)
    model = make_classifier(spectrum=True, rhythm=True)
    expected = clone(model).fit(images, signals.target).predict_proba(unknown)
    with pytest.raises(ValueError, match="stft_imager="):
        model.fit(unknown, signals.target)
    model.set_params(stft_imager=sk.STFTImager(floor_db=-30)).fit(unknown, signals.target)
    np.testing.assert_array_equal(model.predict_proba(images), expected)
    with pytest.raises(ValueError, match=r"Plane 1 .* its columns.* training data .* its rows"):
        model.predict(attach_intensity_scales(images * 1, (UNKNOWN, UNKNOWN)))


@pytest.mark.parametrize("fit_on_plain_arrays", [False, True])
def test_prediction_uses_fitted_scale_and_rejects_another(
    signals, windows, tmp_path, fit_on_plain_arrays
):
    images, model = make_images(windows, magnitude="linear"), make_classifier(spectrum=True)
    if fit_on_plain_arrays:
        model.set_params(stft_imager=sk.STFTImager(magnitude="linear"))
    model.fit(images * 1 if fit_on_plain_arrays else images, signals.target)
    sk.save_model(model, tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(images * 1), model.predict_proba(images))
    for method in (loaded.predict, loaded.transform):
        with pytest.raises(ValueError, match=r"Plane 0 .*'log'.* training data .*'linear'"):
            method(make_images(windows))


def test_warm_start_keeps_fitted_scale_and_rejects_another(signals, windows):
    images = make_images(windows, floor_db=-30)
    model = make_classifier(spectrum=True, rhythm=True, warm_start=True).fit(images, signals.target)
    assert model.fit(images * 1, signals.target).spectrum_head_.input_scale.floor_db == -30
    with pytest.raises(ValueError, match="training data"):
        model.fit(make_images(windows), signals.target)


@pytest.mark.parametrize("params", SCALE_PARAMS[1:3], ids=str)
@pytest.mark.parametrize(("container", "n_jobs"), [(None, 1), (list, 1), (None, 2), (list, 2)])
def test_scales_are_kept_in_cross_validation(signals, params, container, n_jobs):
    def check_fitted_scales(model, X, y):
        scale = model.spectrum_head_.input_scale
        is_expected = scale == IntensityScale(**params) and model.network_.settings["rhythm"]
        return float(is_expected == "rows" and len(model.predict(X)) == len(y))

    windows = sk.OverlapSegmenter(1024, n_windows=24).fit_transform(signals.data)
    images = make_images(windows, **params)
    assert images.nbytes > 2**20  # joblib memory-maps larger arrays
    model = make_classifier(spectrum=True, rhythm=True)
    X, options = container(images) if container else images, {"cv": 2, "n_jobs": n_jobs}
    scores = cross_val_score(model, X, signals.target, scoring=check_fitted_scales, **options)
    assert scores.tolist() == [1, 1]
