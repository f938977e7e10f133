"""Random changes of a vibration signal's transfer path and shaft speed."""

import math
from typing import Any

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import median_filter

from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._spectra import average_bands
from sdpkit.signal._statistics import standardize_signals

N_EQUALIZER_KNOTS = 24
N_ENVELOPE_BANDS = 256
ENVELOPE_MEDIAN_WIDTH = 5  # in bands: a narrower peak is a spectral line, a wider one a resonance
POWER_FLOOR = np.float32(1e-12)  # for signals of unit RMS; it keeps logarithms finite
OVERSAMPLING = 2  # before the linear interpolation in time


def draw_gain_curves(
    shape: tuple[int, ...], std_db: Any, n_knots: int, rng: np.random.Generator
) -> np.ndarray:
    """Return amplitude gains ``(..., bins)``: in dB, normal at ``n_knots`` and linear between."""
    log_gains = rng.standard_normal((*shape[:-1], n_knots)) * std_db * (math.log(10) / 20)
    positions = np.linspace(0, n_knots - 1, shape[-1])
    return np.exp(interpolate_linear(log_gains.astype(np.float32), positions))


def perturb_windows(
    windows: np.ndarray, n_copies: int, *, gain_db: float, speed: float, rng: np.random.Generator
) -> np.ndarray:
    """Return copies ``(n, n_copies, channels, times)`` of windows under other conditions.

    Each copy is filtered by a random equaliser whose gain has the standard deviation ``gain_db``.
    Its shaft speed is scaled by a log-normal ratio of the standard deviation ``speed``.
    """
    n_windows, n_channels, n_times = windows.shape
    standardized, rms = standardize_signals(windows)
    spectra = rfft(standardized)[:, None]
    if speed:
        ratios = rng.lognormal(0, speed, (n_windows, n_copies))
        spectra = _change_speed(spectra, ratios, n_times)
    shape = (n_windows, n_copies, n_channels, spectra.shape[-1])
    spectra = spectra * draw_gain_curves(shape, gain_db, N_EQUALIZER_KNOTS, rng)
    spectra[..., 0] = 0
    copies = irfft(spectra, n_times)
    copies *= rms[:, None].astype(np.float32)
    copies += windows.mean(axis=-1, keepdims=True)[:, None]
    return copies


def _change_speed(spectra: np.ndarray, ratios: np.ndarray, n_times: int) -> np.ndarray:
    """Return spectra ``(n, copies, channels, bins)`` at the speed ``ratios`` ``(n, copies)``.

    This is a source-filter model. The excitation (spectral lines and impact times) scales with the
    speed, while the spectral envelope (the structure's resonances) does not. A resonance that
    appears only in the heights of separate lines is not in that envelope, and moves with them.
    """
    envelope = _estimate_envelope(spectra)
    n_fine = OVERSAMPLING * n_times
    excitation = irfft(spectra[:, 0] / envelope[:, 0], n_fine)
    resampled = np.empty((*ratios.shape, spectra.shape[2], n_times), np.float32)
    for index, window_ratios in enumerate(ratios):
        positions = np.outer(OVERSAMPLING * window_ratios, np.arange(n_times, dtype=float))
        positions -= np.floor(positions / n_fine) * n_fine  # the excitation continues periodically
        resampled[index] = interpolate_linear(excitation[index], positions).swapaxes(0, 1)
    changed = rfft(resampled)
    changed *= envelope / _estimate_envelope(changed)
    return changed


def _estimate_envelope(spectra: np.ndarray) -> np.ndarray:
    """Return the smooth amplitude under the lines of complex ``(..., bins)``: a moving median."""
    n_bins = spectra.shape[-1]
    power = average_bands(np.square(np.abs(spectra)), N_ENVELOPE_BANDS).astype(np.float32)
    levels = median_filter(np.log(power + POWER_FLOOR), (ENVELOPE_MEDIAN_WIDTH,), axes=[-1])
    n_bands = levels.shape[-1]
    positions = np.linspace(-0.5, n_bands - 0.5, n_bins).clip(0, n_bands - 1)
    return np.exp(interpolate_linear(levels / 2, positions))
