"""Analytic wavelets, sampled at the frequencies of a signal's discrete cosine transform (DCT)."""

from collections.abc import Callable

import numpy as np

from sdpkit._utils.compilation import import_isolated

MIN_WAVELET_GAIN = 1e-5  # relative to its peak; smaller values are lost in float32 rounding
MORSE_GAMMA, MORSE_BETA = 3, 60  # the default wavelet, as in ssqueezepy
MAX_RADIANS = 100  # every wavelet's peak is below this, and the default's response is 0 above it
MAX_SCALES = 2**14
MAX_SAMPLED_GAINS = 2**30  # scales times samples

type Wavelet = str | tuple[str, dict]
type Response = Callable[[np.ndarray], np.ndarray]  # of the angular frequency times the scale


def load_wavelet(wavelet: Wavelet) -> tuple[Response, float]:
    """Return a wavelet's frequency response as a function of radians, and its peak's argument."""
    if wavelet == "gmw":  # the default avoids ssqueezepy, which takes seconds to import
        exponent = MORSE_BETA / MORSE_GAMMA
        peak = exponent ** (1 / MORSE_GAMMA)

        def compute_morse_response(radians: np.ndarray) -> np.ndarray:
            radians = np.minimum(radians, MAX_RADIANS)  # or the power overflows
            return 2 * (radians / peak) ** MORSE_BETA * np.exp(exponent - radians**MORSE_GAMMA)

        return compute_morse_response, peak
    name, options = (wavelet, {}) if isinstance(wavelet, str) else wavelet
    response = import_isolated("ssqueezepy").Wavelet((name, {**options, "dtype": "float64"}))
    radians = np.geomspace(0.01, MAX_RADIANS, 10_000)  # the search grid for the peak
    return lambda w: np.real(response(w)), radians[np.abs(np.real(response(radians))).argmax()]


def check_scale_count(n_scales: int, n_times: int, setting: str) -> None:
    """Limit the size of a bank. ``setting`` names the parameter that gives ``n_scales``."""
    limit = min(MAX_SCALES, MAX_SAMPLED_GAINS // n_times)
    if n_scales > limit:
        raise ValueError(
            f"{setting} gives {n_scales:,} wavelet scales, and the limit for signals of "
            f"{n_times:,} samples is {limit:,}. Lower it."
        )


def sample_wavelets(
    response: Response, scales: np.ndarray, n_times: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample ``response`` at each of ``scales``, at the DCT bins of ``n_times`` samples.

    Returns
    -------
    gains : ndarray
        The non-negligible part of each scale's response, concatenated.
    bands : ndarray of shape (scales, 3)
        For each scale, its first DCT bin, and its start and stop index in ``gains``.
    """
    radians = np.pi * np.arange(n_times) / n_times
    passbands, first_bins = [], []
    for scale in scales:
        gains = response(scale * radians)
        support = np.flatnonzero(np.abs(gains) >= MIN_WAVELET_GAIN * np.abs(gains).max())
        passbands.append(gains[support[0] : support[-1] + 1].copy())
        first_bins.append(support[0])
    edges = np.cumsum([0, *map(len, passbands)])
    return np.concatenate(passbands), np.column_stack([first_bins, edges[:-1], edges[1:]])
