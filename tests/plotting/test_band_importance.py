import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import sdpkit as sk
from sdpkit.signal._band_swap import compute_difference_spectrum, swap_band

FS = 8000


def make_tone_dataset(seed):
    """Return noise with a tone at 2500 Hz in every second row, and the labels."""
    X = np.random.default_rng(seed).normal(size=(6, 4096))
    X[::2] += np.sin(2 * np.pi * 2500 * np.arange(4096) / FS)
    return X, ["tone", "none"] * 3


@pytest.mark.parametrize("fs", [FS, None])
def test_discriminative_band_has_the_highest_importance(fs):
    model = sk.make_spectrum_pipeline(fs=fs, random_state=0).fit(*make_tone_dataset(0))
    X, y = make_tone_dataset(1)
    display = sk.BandImportanceDisplay.from_estimator(model, X, y, n_bands=4, random_state=0)
    heights = [bar.get_height() for bar in display.ax_.patches]
    assert heights[2] > 0.5 > 0.1 > np.abs(np.delete(heights, 2)).max()
    assert display.ax_.patches[2].get_x() == (2000 if fs else 0.25)
    assert ("Hz" in display.ax_.get_xlabel()) == bool(fs)


def test_classifier_without_probabilities_is_scored_by_its_predictions():
    amplitude_spectrum = FunctionTransformer(lambda X: np.abs(np.fft.rfft(X)))
    model = make_pipeline(amplitude_spectrum, LinearSVC(random_state=0)).fit(*make_tone_dataset(0))
    X, y = make_tone_dataset(1)
    display = sk.BandImportanceDisplay.from_estimator(model, X, y, n_bands=4, random_state=0)
    assert display.importances.mean(axis=1).tolist() == [0, 0, 1, 0]
    with pytest.raises(ValueError, match=r"y must hold two or more of .* not \{'tone'\}"):
        sk.BandImportanceDisplay.from_estimator(model, X, ["tone"] * 6)


def test_speed_channel_is_not_swapped():
    signals = sk.make_bearing_signals(2, duration=1, rpm_channel=True, random_state=0)
    model = sk.FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm_channel=-1)
    X, y = signals.data, signals.target
    display = sk.BandImportanceDisplay.from_estimator(model, X, y, n_bands=1)
    assert display.importances.min() > 0.5


def test_swap_band_replaces_one_band_at_equal_rms():
    low_tone, high_tone = np.sin(2 * np.pi * np.outer([0.125, 0.375], np.arange(64)))[:, None]
    difference = compute_difference_spectrum(low_tone, 5 * high_tone[:, :16])
    assert_allclose(swap_band(low_tone, difference, 0.25, 0.5), low_tone + high_tone, atol=1e-12)
    assert_allclose(swap_band(low_tone, difference, 0, 0.5), high_tone, atol=1e-12)
