import numpy as np
import pytest

import sdpkit as sk
from sdpkit._utils.compilation import import_isolated

NOISE = np.random.default_rng(0).normal(size=5000)


@pytest.mark.parametrize(
    ("wavelet", "is_log", "length"),
    [("gmw", True, 1024), ("gmw", False, 1024), ("morlet", True, 512), ("bump", False, 701)],
)
@pytest.mark.filterwarnings("ignore:::ssqueezepy")
def test_transform_matches_ssqueezepy(wavelet, is_log, length, monkeypatch):
    monkeypatch.setenv("SSQ_PARALLEL", "0")
    ssqueezepy = import_isolated("ssqueezepy")
    x = NOISE[:length] - NOISE[:length].mean()
    monkeypatch.setattr("sdpkit.signal._wavelets.MIN_WAVELET_GAIN", 1e-15)
    frequencies = (np.geomspace if is_log else np.linspace)(0.01, 0.25, 165)
    scales = sk.WaveletBank.design(length, frequencies, wavelet).scales
    assert len(scales) == len(frequencies)  # ssqueezepy requires this
    expected, *_ = ssqueezepy.ssq_cwt(
        np.r_[x, x[::-1]],
        ssqueezepy.Wavelet((wavelet, {"dtype": "float64"})),
        scales=scales,
        ssq_freqs=frequencies,
        padtype=None,
    )
    actual = sk.synchrosqueeze(x, frequencies=frequencies, wavelet=wavelet)[2][1:-1]
    # ssqueezepy adds out-of-range coefficients to the outer rows, and has descending frequencies.
    expected = expected[::-1][1:-1, :length]
    actual, expected = (plane / np.linalg.norm(plane) for plane in (actual, expected))
    assert np.linalg.norm(actual - expected) < 1e-3


def test_coarse_time_grid_equals_the_subsampled_full_grid():
    full, coarse = (sk.synchrosqueeze(NOISE[:600], 100, n_points=n) for n in (None, 120))
    np.testing.assert_allclose(full[1], np.arange(600) / 100)
    np.testing.assert_allclose(coarse[1], full[1][2::5])
    np.testing.assert_allclose(coarse[2], full[2][:, 2::5], atol=1e-9)


@pytest.mark.parametrize(("width", "points_per_column"), [(64, 1), (13, 3)])
def test_scwt_image_is_the_log_power_of_the_transform(width, points_per_column):
    x = NOISE[:2048].reshape(2, -1)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    power = np.abs(sk.synchrosqueeze(x, n_points=width * points_per_column)[2]) ** 2
    power = power.reshape(2, 64, width, -1).mean(axis=-1)
    time_step = -(-1024 // (width * points_per_column))
    imager = sk.SCWTImager(time_step=time_step, image_size=(64, width)).fit(x)
    imager.decimation_cutoffs_ = ()
    images = imager.transform(x)[:, 0]
    assert np.mean(np.abs(images - np.log10(1 + 100 * power) / 4) < 1e-3) > 0.995


@pytest.mark.parametrize("frequencies", [[1, 2, 5], [3, 2, 1], [40, 50, 60], [7]])
def test_invalid_frequencies_raise_value_error(frequencies):
    with pytest.raises(ValueError, match="must ascend"):
        sk.synchrosqueeze(NOISE, 100, frequencies=frequencies)


@pytest.mark.parametrize("options", [{}, {"freq_scale": "log"}, {"freq_range": (0.05, 0.2)}])
def test_default_time_step_approximates_full_resolution(options):
    X = sk.make_bearing_signals(1, duration=1024 / 12_000, random_state=0).data
    coarse, full = (sk.SCWTImager(time_step=step, **options).fit_transform(X) for step in (4, 1))
    for coarse_image, full_image in zip(coarse, full, strict=True):
        assert np.corrcoef(coarse_image.ravel(), full_image.ravel())[0, 1] > 0.96
    np.testing.assert_allclose(coarse.mean(axis=(0, 1, 3)), full.mean(axis=(0, 1, 3)), atol=0.06)
