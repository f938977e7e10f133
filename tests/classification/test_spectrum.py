"""The spectrum features, in SpectrumSVC and in the dual stream."""

import pickle

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit.classification._spectrum_head import SpectrumHead
from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._spectrogram_statistics import SpectrogramStatistics


def compute_blocks(spectrum, level_std):
    """Return the RMS of the spectrum in dB, of the amplitude and of the level variation."""
    statistics = SpectrogramStatistics(spectrum[None, None], np.full((1, 1, 16), level_std))
    features = SpectrumHead().compute_features(statistics)[0]
    return [np.linalg.norm(block) for block in np.split(features, [128, 384])]


@pytest.mark.parametrize("contrast_db", [1, 20])
def test_feature_weights_do_not_depend_on_the_noise_floor(contrast_db):
    spectrum = -contrast_db * np.repeat([0.0, 2], 128)
    assert compute_blocks(spectrum, 2.0) == pytest.approx([contrast_db, 3, 1], rel=0.02)


def test_flat_spectrum_has_zero_features():
    assert compute_blocks(np.full(256, -50.0), 0.0) == pytest.approx([0, 0, 0], abs=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"C": 0.1},
        {"gamma": 1.0},
        {"kernel": "linear"},
        {"n_rows": 64},
        {"n_frames": 16},
        {"n_bands": 4},
        {"max_windows": 8},
    ],
    ids=str,
)
def test_each_parameter_changes_probabilities(signals, change):
    X = np.array(signals.data)[:, :1024]
    noisy = sk.add_noise(X, -3, random_state=0)
    default, changed = (
        sk.SpectrumSVC(random_state=0, **params).fit(X, signals.target) for params in ({}, change)
    )
    assert np.abs(default.predict_proba(noisy) - changed.predict_proba(noisy)).max() > 1e-5


def test_pipeline_is_robust_to_noise_and_unit(signals):
    model = sk.make_spectrum_pipeline(random_state=0).fit(signals.data, signals.target)
    test_set = sk.make_bearing_signals(3, duration=1, random_state=5)
    noisy = sk.add_noise(test_set.data, -4, random_state=0)
    assert model.score(test_set.data, test_set.target) == model.score(noisy, test_set.target) == 1
    scaled = model.predict_proba(1e-6 * noisy + 1)
    np.testing.assert_allclose(scaled, model.predict_proba(noisy), atol=1e-4)


def test_default_copies_beat_white_noise_under_other_interference(signals):
    test_set = sk.make_bearing_signals(3, duration=1, random_state=5)
    windows, y, _ = sk.OverlapSegmenter(1024, overlap=0).segment(test_set.data, test_set.target)
    noisy = [sk.add_noise(windows, 0, 0, kind=kind) for kind in ("pink", "colored", "band")]

    def score_model(**params):
        model = sk.make_spectrum_pipeline(random_state=0).set_params(**params)
        return model.fit(signals.data, signals.target).score(np.concatenate(noisy), np.tile(y, 3))

    default_error, white_error = 1 - score_model(), 1 - score_model(augmenter__kind="white")
    assert default_error < min(0.05, white_error / 2)


def test_image_input_raises_value_error(signals):
    with pytest.raises(ValueError, match="Leave the imager out"):
        make_pipeline(sk.STFTImager(), sk.SpectrumSVC()).fit(signals.data, signals.target)


def make_dual_stream(**params):
    model = sk.make_dual_stream_pipeline(random_state=0)
    return model.set_params(classifier__max_steps=1, segmenter__max_windows=3, **params)


@pytest.mark.parametrize("change", [{"floor_db": -80}, {"floor_db": -10}, {"magnitude": "linear"}])
def test_dual_stream_spectrum_is_independent_of_intensity_scale(signals, change):
    def compute_spectrum(**params):
        model = make_dual_stream(**params).fit(signals.data, signals.target)
        stft_images = model[:-1].transform(signals.data)[:, 0, :1]
        return model[-1].spectrum_head_.compute_statistics(stft_images).spectrum

    changed = compute_spectrum(**{f"imager__stft__{name}": value for name, value in change.items()})
    error = changed - compute_spectrum()
    assert np.ptp(error, axis=2).max() < 0.01
    # A linear image has no absolute level, so the image's mean power replaces the window's.
    assert np.median(np.abs(error)) < (1 if "magnitude" in change else 0.01)


@pytest.mark.parametrize(
    "first",
    [
        sk.STFTImager(color=True, image_size=(256, 16)),
        sk.SCWTImager(image_size=(256, 16)),
        sk.SDPImager(image_size=(256, 16)),
    ],
    ids=["colour", "scwt", "sdp"],
)
def test_non_stft_first_stream_raises_value_error(signals, first):
    with pytest.raises(ValueError, match="first stream as an STFT"):
        make_dual_stream(imager__stft=first).fit(signals.data, signals.target)


def test_scales_are_kept_by_indexing_and_pickling_but_not_arithmetic(signals):
    images = sk.STFTImager(floor_db=-30).fit_transform(signals.data)
    assert pickle.loads(pickle.dumps(images[[0, 2]])).scales == (IntensityScale(floor_db=-30),)
    assert (type(2 * images), type(images.max())) == (np.ndarray, np.float32)
    assert repr(images).startswith("array(")
