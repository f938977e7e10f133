import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

import sdpkit as sk
from sdpkit._validation.arrays import Recording

lengths = st.lists(st.integers(40, 300), min_size=4, max_size=8)


def make_numbered_recordings(lengths):
    """Return recordings in which every sample has a unique value."""
    return np.split(np.arange(sum(lengths), dtype=float), np.cumsum(lengths)[:-1])


def test_windows_are_slices_of_all_channels():
    X = np.arange(2 * 3 * 50).reshape(2, 3, 50)
    windows = sk.OverlapSegmenter(20, overlap=0.25).fit_transform(X)
    expected = np.stack([X[..., start : start + 20] for start in (0, 15, 30)], axis=1)
    np.testing.assert_array_equal(windows, expected)


@pytest.mark.parametrize(
    ("options", "length", "starts"),
    [
        ({"n_windows": 3}, 110, [0, 50, 100]),
        ({"n_windows": 100}, 12, [0, 1, 2]),
        ({"n_windows": 1}, 110, [0]),
        ({"n_windows": 2}, 17, [0, 7]),
        ({"max_windows": 3}, 110, [0, 50, 100]),
        ({"max_windows": 100}, 22, [0, 5, 10]),
    ],
)
def test_window_starts(options, length, starts):
    windows = sk.OverlapSegmenter(10, **options).fit_transform([np.arange(length)])
    assert windows[0, :, 0, 0].tolist() == starts


def test_segment_gives_flat_windows_with_their_rows():
    windows, y, groups = sk.OverlapSegmenter(10, 0).segment(
        make_numbered_recordings([20, 30]), ["a", "b"]
    )
    assert windows[:, 0].tolist() == [0, 10, 20, 30, 40]
    assert (y.tolist(), groups.tolist()) == (list("aabbb"), [0, 0, 1, 1, 1])


@given(lengths, st.integers(2, 40), st.floats(0, 0.95))
def test_folds_have_no_sample_in_common(lengths, size, overlap):
    X, segmenter = make_numbered_recordings(lengths), sk.OverlapSegmenter(size, overlap)
    for train, test in KFold(2, shuffle=True, random_state=0).split(X):
        train_samples = np.concatenate(segmenter.fit_transform([X[k] for k in train]), axis=None)
        test_samples = np.concatenate(segmenter.transform([X[k] for k in test]), axis=None)
        assert not np.intersect1d(train_samples, test_samples).size


@given(lengths, st.integers(2, 5))
def test_blocks_are_disjoint_and_grouped_by_time(lengths, n_blocks):
    blocks, y, groups = sk.split_recordings(
        make_numbered_recordings(lengths), range(len(lengths)), n_blocks
    )
    samples = np.concatenate(blocks)
    assert (np.diff(samples) > 0).all()
    assert len(samples) > sum(lengths) - n_blocks * len(lengths)
    for _, test in GroupKFold(n_blocks).split(blocks, y, groups):
        assert y[test].tolist() == list(range(len(lengths)))


def test_high_pass_has_its_stated_gain():
    time = np.arange(12000) / 12000
    tones = np.sin(2 * np.pi * np.outer([25, 100, 1000], time)) + 9.81
    gains = sk.HighPassFilter(100, fs=12000).fit_transform(tones)[:, 6000:].std(axis=1) * 2**0.5
    np.testing.assert_allclose(gains, [4**-4, 0.5**0.5, 1], rtol=0.01)


def test_high_pass_keeps_shapes_and_does_not_wrap_integers():
    rows = [np.array([-30000, 30000] * n, np.int16) for n in (50, 60)]
    filtered = sk.HighPassFilter().fit_transform(rows)
    np.testing.assert_allclose(filtered[1], sk.HighPassFilter().fit_transform([rows[1] * 1.0])[0])
    assert sk.HighPassFilter().fit_transform(np.ones((2, 3, 1, 50))).shape == (2, 3, 1, 50)


def test_noise_has_the_stated_power_for_each_channel():
    windows = np.sin(np.arange(8192)) * np.array([1, 1e-6])[:, None] + 3e-6
    result = sk.NoiseAugmenter(2, snr_db=-4, random_state=0).fit_transform(windows[None, None])[0]
    np.testing.assert_allclose(result[0], windows, rtol=1e-6, atol=1e-12)
    snr = 10 * np.log10(windows.var(axis=1) / (result[1:] - windows).var(axis=2))
    np.testing.assert_allclose(snr, -4, atol=0.2)


def test_copies_are_added_within_rows_and_only_in_fit_transform():
    rows = [np.full((1, 1, 8), 1.0), np.full((3, 1, 8), 2.0)]
    augmenter = sk.NoiseAugmenter(1, min_windows=8)
    assert [row[:, 0, 0].tolist() for row in augmenter.fit_transform(rows)] == [[1] * 3, [2] * 9]
    assert [len(row) for row in augmenter.transform(rows)] == [1, 3]


@pytest.mark.parametrize(
    ("step", "X", "message"),
    [
        (sk.OverlapSegmenter(100), [np.ones(200), np.ones(99)], "Row 1 has 99.*Lower window_size"),
        (sk.OverlapSegmenter(2), np.ones((2, 500, 3)), "Row 0.*transposed"),
        (sk.OverlapSegmenter(100), np.ones((500, 3)), "Row 0 has 3.*transposed"),
        (sk.OverlapSegmenter(10), [np.ones(20), np.r_[1, np.nan]], r"Row 1.*NaN.*index 1.*Remove"),
        (sk.OverlapSegmenter(2), np.ma.masked_equal([[1, 2], [3, 4]], 4), "Row 1.*NaN"),
        (sk.OverlapSegmenter(10), [np.ones((2, 20)), np.ones((3, 20))], "Row 1 has 3 channels"),
        (sk.OverlapSegmenter(10), np.ones(100), r"pass \[x\]"),
        (sk.OverlapSegmenter(10, overlap=50), np.ones((1, 20)), "overlap is a fraction"),
        (sk.HighPassFilter(100), np.ones((1, 20)), "Give fs"),
        (sk.NoiseAugmenter(), np.ones((2, 20)), "OverlapSegmenter before"),
    ],
)
def test_invalid_input_raises_with_row_and_hint(step, X, message):
    with pytest.raises(ValueError, match=message):
        step.fit_transform(X)


def test_windows_beyond_the_size_limit_raise_value_error(monkeypatch):
    hour = np.broadcast_to(np.int8(0), (1, 3600 * 12000))
    monkeypatch.setenv("SDPKIT_MAX_GB", "16")
    with pytest.raises(ValueError, match=r"176\.9 GB.*Lower overlap.*SDPKIT_MAX_GB"):
        sk.OverlapSegmenter(1024, overlap=0.9999).fit(hour)
    monkeypatch.setenv("SDPKIT_MAX_GB", "200")
    assert sk.OverlapSegmenter(1024, 0.9999).fit_transform(hour).shape[1] == 3600 * 12000 - 1023


def test_set_params_reaches_the_novelty_detector(signals):
    factory_model = sk.make_spectrum_pipeline(512, fs=signals.fs)
    assert "segmenter__novelty_detector__n_bands" in factory_model.get_params()
    for segmenter in (factory_model["segmenter"], sk.OverlapSegmenter(512, fs=signals.fs)):
        segmenter.set_params(novelty_detector__n_bands=8, window_size=256)
        detector = clone(segmenter).fit(signals.data).reference_
        assert (detector.profiles_.shape[-1], detector.window_size_) == (8, 256)


def test_fit_leaves_the_novelty_detector_parameter_unchanged(signals):
    detector = sk.NoveltyDetector(tolerance_db=9.0)
    segmenter = sk.OverlapSegmenter(256, fs=signals.fs, novelty_detector=detector).fit(signals.data)
    assert segmenter.reference_.threshold() >= 9
    assert (detector.window_size, hasattr(detector, "profiles_")) == (1024, False)


def test_high_pass_keeps_the_rate_and_speed_of_a_recording():
    data = np.random.default_rng(0).normal(size=(2, 100))
    high_pass = sk.HighPassFilter().fit([data])
    (actual,) = high_pass.transform([Recording(data, fs=100.0, rpm=900.0)])
    assert (actual.fs, actual.rpm) == (100, 900)
    np.testing.assert_array_equal(actual.data, high_pass.transform([data])[0])
