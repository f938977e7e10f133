from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit.novelty._detector import NoveltyTuning


def make_colored_noise(count):
    """Return noise whose 32 bands each have a random level."""
    rng = np.random.default_rng(count)
    gains = np.repeat(rng.lognormal(0, 0.6, (count, 32)), 16, axis=1)
    return np.fft.irfft(np.fft.rfft(rng.normal(size=(count, 1022))) * gains)


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_false_alarm_rate_holds_on_the_training_distribution(rate):
    detector = sk.NoveltyDetector(false_alarm_rate=rate).fit(make_colored_noise(400))
    actual = np.mean(detector.predict(make_colored_noise(1000)) == -1)
    assert actual == pytest.approx(rate, abs=0.04)


def test_predictions_agree_with_reasons(signals):
    known, detector = signals.data[4], sk.NoveltyDetector().fit(signals.data, signals.target)
    X = [3 * known, 1e-3 * known, np.random.default_rng(0).normal(size=9000), np.diff(known, 3) / 4]
    reasons = detector.explain(X)["reason"]
    for reason, expected in zip(reasons, ["", "dead", "white noise", "dB from"], strict=True):
        assert expected in reason
    assert detector.predict(X).tolist() == [1, -1, -1, -1]


def test_detector_on_windows_agrees_with_the_segmenters_reference(signals):
    segmenter = sk.OverlapSegmenter(512, fs=signals.fs)
    model = make_pipeline(segmenter, sk.NoveltyDetector()).fit(signals.data)
    X = [signals.data[0], np.cumsum(signals.data[0])]
    assert model.predict(X).tolist() == segmenter.reference_.predict(X).tolist() == [1, -1]


def test_excessive_rms_is_reported_with_its_ratio():
    X = make_colored_noise(1)
    assert (
        "RMS of channel 0 is 50 times" in sk.NoveltyDetector().fit(X).explain(50 * X)["reason"][0]
    )


def test_tuning_is_saved_and_applied(tmp_path):
    X = make_colored_noise(2)[None]
    detector = sk.NoveltyDetector().fit(X)
    assert "in the order [1, 0]" in detector.explain(X[:, ::-1])["reason"][0]
    detector.tuning_ = replace(detector.tuning_, min_permutation_gain_db=100.0)
    sk.save_model(detector, tmp_path / "model")
    assert "dB from" in sk.load_model(tmp_path / "model").explain(X[:, ::-1])["reason"][0]


def test_tuning_defaults_are_those_of_version_1():
    """Older files rely on the field defaults. To retune, override DEFAULT_TUNING instead."""
    assert asdict(NoveltyTuning()) == {
        "max_permuted_ratio": 0.7,
        "min_permutation_gain_db": 1.0,
        "scatter_factor": 1.4,
        "scatter_quantile": 0.1,
        "max_white_ratio": 0.5,
    }


def test_row_shorter_than_the_window_raises_value_error(signals):
    with pytest.raises(ValueError, match="Row 1 has 100 samples"):
        sk.NoveltyDetector().fit(signals.data).predict([signals.data[0], np.ones(100)])
