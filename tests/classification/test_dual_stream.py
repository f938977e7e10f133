"""The streams and the warm start of DualStreamCNNSVC."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import sdpkit as sk

Y = [0, 1, 0, 1]
GREY, COLOR = sk.STFTImager(image_size=8), sk.STFTImager(image_size=8, color=True)


def make_images(imagers, n_channels):
    X = np.random.default_rng(0).normal(size=(4, n_channels, 256))
    union = sk.ImageUnion([(f"imager_{k}", imager) for k, imager in enumerate(imagers)])
    return (union if len(imagers) > 1 else imagers[0]).fit_transform(X)


def fit_streams(images, **params):
    model = sk.DualStreamCNNSVC(filters=(2,), max_steps=1, random_state=0, **params)
    return model.fit(images, Y).network_.settings["streams"]


@pytest.mark.parametrize(
    ("imagers", "n_channels", "expected"),
    [
        ([COLOR, sk.SCWTImager(image_size=8, n_voices=4)], 1, [3, 1]),
        ([GREY, GREY, GREY], 2, [2, 2, 2]),
        ([COLOR], 2, [6]),
    ],
)
def test_default_is_one_stream_per_imager(imagers, n_channels, expected):
    images = make_images(imagers, n_channels)
    for X in (images, images[[1, 0, 3, 2]], list(images), pickle.loads(pickle.dumps(images))):
        assert fit_streams(X) == expected
    with pytest.raises(ValueError, match="Give streams"):
        fit_streams(images * 1)
    assert fit_streams(images * 1, streams=expected) == expected


def test_explicit_streams_apply_and_equal_parts_across_imagers_warn():
    images = make_images([COLOR, GREY], 1)
    assert fit_streams(images, streams=1) == [4]
    assert fit_streams(images, streams=4) == [1, 1, 1, 1]
    assert fit_streams(images, streams=(2, 2)) == [2, 2]
    with pytest.warns(UserWarning, match=r"streams of \[2, 2\] planes.* imagers have \[3, 1\]"):
        assert fit_streams(images, streams=2) == [2, 2]


@pytest.fixture
def fitted_model(signals):
    model = sk.make_dual_stream_pipeline(random_state=0)
    model.set_params(segmenter__max_windows=2, augmenter__min_windows=0, classifier__max_steps=2)
    model.fit(signals.data, signals.target)
    return model.set_params(classifier__warm_start=True, classifier__learning_rate=1e-9)


def test_warm_start_of_svc_needs_the_earlier_rows(fitted_model, signals, tmp_path):
    sk.save_model(fitted_model, tmp_path / "model")
    model, expected = sk.load_model(tmp_path / "model"), fitted_model.predict_proba(signals.data)
    other = sk.make_bearing_signals(1, duration=1, rpm=900, random_state=1)
    with pytest.raises(ValueError, match=r"lacks 12 of the 12 .* together.* head='softmax'"):
        model[-1].fit(model[:-1].transform(other.data), other.target)
    np.testing.assert_array_equal(model.predict_proba(signals.data), expected)

    X, y = [*other.data, *signals.data], [*other.target, *signals.target]
    model.set_params(segmenter__max_windows=3, augmenter__random_state=1).fit(X, y)
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="lacks 4 of the 16"):
        model.fit(signals.data, signals.target)


def test_warm_start_of_softmax_takes_other_rows(fitted_model):
    other = sk.make_bearing_signals(1, duration=1, rpm=900, random_state=1)
    for head in ("softmax", "svc"):  # the second fit moves the SVC to the new rows alone
        fitted_model.set_params(classifier__head=head).fit(other.data, other.target)
    assert fitted_model.score(other.data, other.target) == 1


def test_warm_start_of_model_without_recorded_rows_warns():
    model = sk.load_model(
        Path(__file__).parents[1] / "persistence/saved/format_2/dual_stream.model"
    )
    data = sk.make_bearing_signals(1, duration=0.2, fs=6000, random_state=0)
    model.set_params(classifier__warm_start=True, classifier__max_steps=1)
    with pytest.warns(UserWarning, match="does not record its rows"):
        model.fit(data.data, data.target)
