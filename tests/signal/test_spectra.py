from itertools import pairwise

import numpy as np
import pytest
from scipy import signal

from sdpkit.signal._spectra import (
    average_bands,
    compute_band_envelopes,
    compute_periodogram,
    compute_welch_spectrum,
    estimate_noise_floor,
)

SIGNALS = 3 + np.random.default_rng(0).normal(size=(2, 1024))
SIGNALS.flags.writeable = False
WINDOW = signal.get_window("hann", 256)


@pytest.mark.parametrize("detrend", [None, "mean", "weighted"])
def test_periodogram_matches_the_dft_definition(detrend):
    segments, window = SIGNALS[:, :256], WINDOW / WINDOW.sum()
    offset = {
        None: 0,
        "mean": segments.mean(axis=1, keepdims=True),
        "weighted": np.average(segments, axis=1, weights=window, keepdims=True),
    }[detrend]
    dft_matrix = np.exp(-2j * np.pi * np.outer(np.arange(256), np.arange(100)) / 300)
    expected = np.abs((segments - offset) * window @ dft_matrix) ** 2
    actual = compute_periodogram(segments, window, detrend=detrend, n_fft=300, n_bins=100)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_default_periodogram_has_all_bins_and_keeps_float32():
    actual = compute_periodogram(SIGNALS.astype(np.float32))
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, np.abs(np.fft.rfft(SIGNALS)) ** 2, rtol=1e-3)


@pytest.mark.parametrize(("detrend", "scipy_detrend"), [(None, False), ("mean", "constant")])
def test_welch_spectrum_matches_scipy(detrend, scipy_detrend):
    starts = np.arange(0, 1024 - 255, 128)
    actual = compute_welch_spectrum(SIGNALS, starts, WINDOW, detrend=detrend, n_fft=512, n_bins=200)
    _, density = signal.welch(
        SIGNALS, window=WINDOW, nfft=512, detrend=scipy_detrend, return_onesided=False
    )
    np.testing.assert_allclose(actual, density[:, :200] * np.sum(WINDOW**2))


@pytest.mark.parametrize(
    ("bands", "edges"),
    [
        (3, [0, 3, 6, 10]),
        (50, range(11)),
        (np.array([2, 3, 10]), [2, 3, 10]),
        (np.array([0, 4, 7]), [0, 4, 7]),
    ],
)
def test_band_averages_match_slice_means(bands, edges):
    values = SIGNALS[:, :10]
    expected = [values[:, start:stop].mean(axis=1) for start, stop in pairwise(edges)]
    np.testing.assert_allclose(average_bands(values, bands), np.transpose(expected))


@pytest.mark.parametrize("decimation", [1, 4])
def test_band_envelopes_match_scipy_hilbert(decimation):
    spectrum, bands = np.fft.rfft(SIGNALS[0]), [slice(50, 150), slice(200, 420)]
    envelopes = compute_band_envelopes([spectrum[band] for band in bands], 1024 // decimation)
    for envelope, band in zip(envelopes, bands, strict=True):
        filtered = np.zeros_like(spectrum)
        filtered[band] = spectrum[band]
        expected = np.abs(signal.hilbert(np.fft.irfft(filtered)))[::decimation]
        np.testing.assert_allclose(2 * envelope / 1024, expected, atol=1e-12)


@pytest.mark.parametrize("n_averaged", [1, 16])
def test_noise_floor_is_the_mean_power_under_the_peaks(n_averaged):
    expected = np.exp(-np.arange(8000) / 4000)
    power = expected * np.random.default_rng(0).gamma(n_averaged, 1 / n_averaged, (100, 8000))
    power[:, 50::200] *= 1000
    floor = estimate_noise_floor(power, 400, n_averaged)
    np.testing.assert_allclose(floor.mean(axis=0), expected, rtol=0.07)
