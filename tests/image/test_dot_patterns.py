import numpy as np
import pytest
import pywt
from scipy.ndimage import convolve

import sdpkit as sk

X = np.random.default_rng(0).standard_t(5, size=2048).cumsum() % 7


def scale_min_max(x):
    return (x - x.min()) / (x.max() - x.min())


def count_dots(u, lag, gain, beta, size):
    """Count the dots per pixel of the arm `u` by the paper's equation 2, one dot at a time."""
    counts = np.zeros(size)
    for i in range(len(u) - lag):
        for angle in np.radians([beta + gain * u[i + lag], beta - gain * u[i + lag]]):
            row = int(size[0] * (1 - u[i] * np.sin(angle)) / 2)
            column = int(size[1] * (1 + u[i] * np.cos(angle)) / 2)
            counts[min(row, size[0] - 1), min(column, size[1] - 1)] += 1
    return counts


def assert_same_dots(image, counts):
    """Compare dot counts, allowing for float32 rounding of the dots on a pixel boundary."""
    actual = np.expm1(image.astype(float)) * counts.mean()
    assert np.abs(actual - counts).sum() / 2 < 0.001 * counts.sum() + 4


@pytest.mark.parametrize(
    ("lag", "gain", "n_mirrors", "size"),
    [(3, 30, 6, (64, 64)), (1, 57.3, 5, (33, 48)), (10, 180, 1, (128, 128))],
)
def test_sdp_matches_the_reference_implementation(lag, gain, n_mirrors, size):
    image = sk.SDPImager(lag, gain, n_mirrors, smooth=False, image_size=size).fit_transform([X])
    mirrors = 360 * np.arange(1, n_mirrors + 1) / n_mirrors
    expected = sum(count_dots(scale_min_max(X), lag, gain, beta, size) for beta in mirrors)
    assert_same_dots(image[0, 0], expected)


def test_smoothing_is_a_binomial_blur():
    sharp, smooth = (
        np.expm1(sk.SDPImager(smooth=s).fit_transform([X])[0, 0]) for s in (False, True)
    )
    blur = np.outer([1, 2, 1], [1, 2, 1]) / 16
    np.testing.assert_allclose(smooth, convolve(sharp, blur, mode="constant"), atol=1e-4)


def compute_reference_bands(x, bands, wavelet, level):
    if bands == "packets":
        tree = pywt.WaveletPacket(x - x.mean(), wavelet, "periodization")
        return [node.data for node in tree.get_level(level, "freq")][::-1]
    levels = pywt.wavedec(x, wavelet, "periodization", level)
    if bands == "rebuilt":
        masked_copies = ([band * (band is kept) for band in levels] for kept in levels)
        levels = [pywt.waverec(masked, wavelet, "periodization") for masked in masked_copies]
    return levels[:0:-1]


@pytest.mark.parametrize(
    ("bands", "spectrum", "scaling", "layout"),
    [
        ("coefficients", "db", "rms", "rosette"),
        ("coefficients", "linear", "range", "rosette"),
        ("rebuilt", "linear", "range", "planes"),
        ("coefficients", "db", "range", "planes"),
        ("packets", "db", "rms", "pairs"),
    ],
)
def test_fusion_renders_each_band_and_its_spectrum(bands, spectrum, scaling, layout):
    options = {"bands": bands, "spectrum": spectrum, "scaling": scaling, "layout": layout}
    options["image_size"] = 63  # odd: clipped dots are on the axes, and not on pixel boundaries
    planes = sk.WaveletFFTFusionSDP(2, 40, "db2", 3, smooth=False, **options).fit_transform([X])[0]
    band_signals, arms = compute_reference_bands(X, bands, "db2", 3), []
    power = sum(np.sum(band**2) for band in band_signals) / len(X)
    for band in band_signals:
        magnitude = np.abs(np.fft.rfft(band))[1:]
        decibels = 10 * np.log10(magnitude**2 / len(band) / power + 1e-30)
        if scaling == "range":
            arms += [
                scale_min_max(band),
                scale_min_max(decibels if spectrum == "db" else magnitude),
            ]
        else:
            arms += [0.5 + band / (8 * np.sqrt(np.mean(band**2))), (decibels + 40) / 65]
    arms_per_plane = len(arms) // len(planes)
    assert arms_per_plane == {"rosette": len(arms), "pairs": 2, "planes": 1}[layout]
    for index, plane in enumerate(planes):
        counts = [
            count_dots(arm.clip(0, 1), 2, 40, 360 * k / arms_per_plane, (63, 63))
            for k, arm in enumerate(arms[index * arms_per_plane :][:arms_per_plane])
        ]
        assert_same_dots(plane, sum(counts))


def test_window_too_short_for_level_or_lag_raises_value_error():
    with pytest.raises(ValueError, match=r"Row 0.*lag=9.*lower lag or wavelet level"):
        sk.WaveletFFTFusionSDP(lag=9).fit([X[:1024]])
    with pytest.raises(ValueError, match=r"Row 0.*level=6.*at most 5"):
        sk.WaveletFFTFusionSDP(wavelet="db8").fit([X[:512]])


def test_functions_match_the_imagers():
    signals = X.reshape(2, 1, -1)
    plain, fused = sk.SDPImager(2, 40, 5), sk.WaveletFFTFusionSDP(2, 40, level=3, layout="pairs")
    np.testing.assert_array_equal(sk.dot_pattern(signals, 2, 40, 5), plain.fit_transform(signals))
    arms = sk.wavelet_arms(signals[:, 0], level=3, layout="pairs")
    np.testing.assert_array_equal(sk.dot_pattern(arms, 2, 40), fused.fit_transform(signals))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1, 2, 3], "too few for lag=3"),
        ([1, 2, np.nan, 4, 5], "NaN"),
        (sk.mirror_arms(X)._replace(values=X[:100]), "within the values"),
    ],
)
def test_invalid_input_raises_value_error(x, message):
    with pytest.raises(ValueError, match=message):
        sk.dot_pattern(x)


@pytest.mark.parametrize(
    ("imager", "message"),
    [
        (sk.SDPImager(image_size=100_000), "image_size must give at most 16,777,216 pixels"),
        (sk.WaveletFFTFusionSDP(image_size=(8, 10**7)), "not 8 x 10000000"),
        (sk.BatSDPSearchCV(sk.SDPImager(image_size=100_000)), "image_size must give at most"),
        (sk.SDPImager(n_mirrors=10**10), "n_mirrors must be at most 360"),
        (sk.BatSDPSearchCV(n_bats=10**12), "Lower n_bats"),
    ],
)
def test_oversized_parameter_raises_value_error_in_fit(imager, message):
    with pytest.raises(ValueError, match=message):
        imager.fit([X, X], [0, 1])


def test_function_raises_value_error_for_oversized_images(monkeypatch):
    with pytest.raises(ValueError, match="image_size must give at most"):
        sk.dot_pattern(X, image_size=4097)
    monkeypatch.setenv("SDPKIT_MAX_GB", "1")
    with pytest.raises(ValueError, match=r"128 images would take .* Lower image_size"):
        sk.dot_pattern(X.reshape(128, -1), image_size=4096)
