import numpy as np
import pytest

import sdpkit as sk
from sdpkit._utils.compilation import import_isolated

NOISE = np.random.default_rng(0).normal(size=(200, 1024))


def compute_power(imager, X):
    images = imager.fit_transform(X)
    return imager.intensity_scale_.to_power(np.asarray(images[:, 0]))


@pytest.mark.parametrize(
    ("wavelet", "options", "length", "size"),
    [
        ("gmw", {}, 1024, (64, 64)),
        ("gmw", {"freq_scale": "linear", "freq_range": (0.02, 0.4)}, 630, (21, 30)),
        ("morlet", {"freq_range": (0.01, 0.3)}, 512, (32, 16)),
    ],
)
@pytest.mark.filterwarnings("ignore:::ssqueezepy")
def test_power_matches_ssqueezepy(wavelet, options, length, size, monkeypatch):
    monkeypatch.setenv("SSQ_PARALLEL", "0")
    ssqueezepy = import_isolated("ssqueezepy")
    x = NOISE[0, :length] - NOISE[0, :length].mean()
    imager = sk.CWTImager(wavelet, time_step=1, image_size=size, **options)
    actual = compute_power(imager, [x])[0]
    reference = ssqueezepy.Wavelet((wavelet, {"dtype": "float64"}))
    mirrored, expected = np.r_[x, x[::-1]], []
    for scale in imager.scales_:
        response = np.real(reference(scale=scale, N=2 * length)).ravel()
        coefficients = np.fft.ifft(np.fft.fft(mirrored) * response)[:length]
        expected.append(scale * np.abs(coefficients.reshape(size[1], -1)) ** 2)
    expected = np.mean(expected, axis=2)
    np.testing.assert_allclose(actual / actual.mean(), expected / expected.mean(), atol=2e-3)


def test_white_noise_has_unit_power_in_all_rows():
    row_means = compute_power(sk.CWTImager(), NOISE).mean(axis=(0, 2))
    np.testing.assert_allclose(row_means[:-2], 1, atol=0.2)


@pytest.mark.parametrize("length", [100, 1024, 5000])
@pytest.mark.parametrize("options", [{}, {"freq_scale": "linear"}, {"image_size": (15, 100)}])
def test_default_time_step_approximates_full_resolution(options, length):
    X = sk.make_bearing_signals(1, duration=length / 12_000, random_state=0).data
    coarse, full = (sk.CWTImager(time_step=step, **options).fit_transform(X) for step in (None, 1))
    for coarse_image, full_image in zip(coarse, full, strict=True):
        assert np.corrcoef(coarse_image.ravel(), full_image.ravel())[0, 1] > 0.995


def test_frequencies_far_below_the_resolution_give_finite_images():
    imager = sk.CWTImager(freq_range=(1e-9, 0.5))
    assert np.isfinite(imager.fit_transform(NOISE[:2])).all()


def test_zero_frequency_raises_value_error():
    with pytest.raises(ValueError, match="freq_range must start above 0"):
        sk.CWTImager(freq_range=(0, 0.4), freq_scale="linear").fit(NOISE)
