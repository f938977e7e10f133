import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import chirp, stft

import sdpkit as sk

FS = 12000
TIME = np.arange(1024) / FS
NOISE = np.random.default_rng(0).normal(size=5000)


@pytest.mark.parametrize(
    ("length", "options"),
    [
        (1024, {}),
        (5000, {"frame_size": 200, "taper": ("kaiser", 6), "image_size": (32, 10)}),
        (300, {"image_size": (256, 16)}),
        # Odd radices, an odd frame size and Bluestein's algorithm, with unused SIMD lanes.
        (1001, {"frame_size": 301, "image_size": (35, 13)}),
        (1500, {"image_size": (257, 9)}),
    ],
)
def test_stft_matches_scipy(length, options):
    x = (NOISE[:length] - NOISE[:length].mean()) / NOISE[:length].std()
    imager = sk.STFTImager(fs=FS, **options)
    image = imager.fit_transform([x])[0, 0]
    (height, width), size = image.shape, len(imager.taper_)
    frequencies, times, spectra = stft(
        x,
        FS,
        options.get("taper", "hann"),
        nperseg=size,
        noverlap=size - imager.starts_[1],
        nfft=2 * height * imager.bins_per_row_,
        boundary=None,
        padded=False,
        scaling="psd",
    )
    n_frames = width * imager.frames_per_column_
    power = FS * np.abs(spectra[1:, :n_frames]) ** 2
    power = power.reshape(height, -1, width, imager.frames_per_column_).mean(axis=(1, 3))
    np.testing.assert_allclose(image, np.log10(1 + power * 1e5) / 7, atol=1e-4)
    np.testing.assert_allclose(imager.frequencies_, frequencies[1:].reshape(height, -1).mean(1))
    np.testing.assert_allclose(imager.times_, times[:n_frames].reshape(width, -1).mean(1))


def test_stft_frames_outside_the_window_raise_value_error():
    imager = sk.STFTImager().fit([NOISE[:1024]])
    imager.starts_ += 100
    with pytest.raises(ValueError, match="must lie within 1024 samples"):
        imager.transform([NOISE[:1024]])


@given(st.integers(128, 5000))
def test_stft_frames_cover_the_window(length):
    imager = sk.STFTImager().fit([NOISE[:length]])
    assert 0.97 * length <= imager.starts_[-1] + len(imager.taper_) <= length
    assert 0 < np.diff(imager.starts_).min() <= np.diff(imager.starts_).max() <= 65


IMAGERS = [
    sk.STFTImager(fs=FS),
    sk.CWTImager(fs=FS),
    sk.CWTImager("morlet", freq_range=(500, 5000), freq_scale="linear", fs=FS),
    sk.SCWTImager(fs=FS),
    sk.SCWTImager("morlet", freq_range=(500, 5000), fs=FS),
    sk.SCWTImager(("gmw", {"beta": 20}), freq_scale="log", fs=FS),
]


@pytest.mark.parametrize("imager", IMAGERS, ids=repr)
def test_ridges_match_tone_and_chirp_frequencies(imager):
    tone, sweep = np.sin(2 * np.pi * 2200 * TIME), chirp(TIME, 800, TIME[-1], 4000)
    ridges = imager.fit_transform([tone, sweep])[:, 0].argmax(axis=1)[:, 4:-4]
    expected = [np.full(64, 2200), 800 + 3200 * imager.times_ / TIME[-1]]
    rows = np.interp(expected, imager.frequencies_, np.arange(64))[:, 4:-4]
    assert np.abs(ridges - rows).max() < 0.8


def test_synchrosqueezing_concentrates_a_tone_in_one_row():
    image = sk.SCWTImager(magnitude="linear").fit_transform([np.sin(2 * np.pi * 3000 * TIME)])[0, 0]
    assert np.sort(image[:, 32])[-2] < 0.01 < 0.9 < image[:, 32].max()


@pytest.mark.parametrize("cls", [sk.STFTImager, sk.CWTImager, sk.SCWTImager])
def test_keep_level_scales_intensity_with_rms(cls):
    x = NOISE[:1024]
    imager = cls(keep_level=True, magnitude="linear").fit([x * 1e-6])
    low_rms, high_rms = imager.transform([x * 1e-6, x * 3e-6])
    np.testing.assert_allclose(low_rms, cls(magnitude="linear").fit_transform([x])[0], atol=1e-5)
    np.testing.assert_allclose(high_rms, 3 * low_rms, atol=1e-5)


def test_colormap_runs_from_blue_to_red():
    tone = np.sin(2 * np.pi * 3000 * TIME)
    image = sk.STFTImager(color=True, magnitude="linear").fit_transform([tone])[0]
    np.testing.assert_allclose(image[:, 5, 9], [0, 0, 0.5], atol=1e-3)
    np.testing.assert_allclose(image[:, 31, 9], [0.5, 0, 0], atol=1e-3)
    np.testing.assert_allclose(image[:, 30, 9], [0.5, 1, 0.5], atol=1e-3)


def test_freq_range_in_hz_without_fs_raises_value_error():
    with pytest.raises(ValueError, match="Give fs"):
        sk.SCWTImager(freq_range=(100, 3000)).fit([NOISE])
