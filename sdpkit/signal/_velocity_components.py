"""The division of a spectrum into shaft harmonics, line frequency, other tones and noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._order_tracking import compute_angular_positions
from sdpkit.signal._spectra import estimate_noise_floor
from sdpkit.signal._vibration_levels import compute_reassigned_spectrum

COMPONENTS = ("1x", "2x", "shaft harmonics", "line frequency", "non-synchronous", "broadband")
NOISE_BANDWIDTH_BINS = 1.5  # of the Hann window
MIN_TONE_RATIO = 10  # in power, to the noise floor: 5 in 100,000 bins of noise exceed it
FLOOR_WIDTH_HZ, MIN_FLOOR_BINS = 25, 32  # the blocks of the noise floor's median
MIN_RELATIVE_FLOOR = 1e-8  # of the highest power: under it are window leakage and rounding errors
# A tone matches a frequency within this many bins, or else within one of these fractions.
TOLERANCE_BINS, SHAFT_TOLERANCE, LINE_TOLERANCE = 0.5, 0.005, 0.001
MAX_TOLERANCE_ORDERS = 0.1  # or high harmonics would match every tone
MAX_LINE_HARMONIC = 6  # a thyristor drive's ripple
N_SCORED_HARMONICS = 10  # in the search for the shaft frequency
LINE_SCORE_WEIGHT = 0.25  # a tone at a line harmonic is weak evidence, since it may be electrical


class Spectrum(NamedTuple):
    """The spectra of several channels, by a Hann window."""

    frequencies: np.ndarray  # (channels, bins) in Hz; all bins of a tone have its frequency
    power: np.ndarray  # (channels, bins): its sum is the mean square
    resolution: float  # in Hz


def compute_spectrum(
    signals: np.ndarray, fs: float, high: float, rpm: float | np.ndarray | None = None
) -> Spectrum:
    """Return the spectrum of zero-mean ``(channels, times)`` at ``fs`` Hz, up to ``high`` Hz.

    With a ``(times,)`` speed, the signals are order-tracked, and frequencies are at its mean.
    """
    n_times = fft.prev_fast_len(signals.shape[1], real=True)
    if isinstance(rpm, np.ndarray):
        positions = compute_angular_positions(rpm / rpm.mean(), n_times, 1)
        signals = interpolate_linear(signals, positions)
    # A Hann window without zero endpoints. In float32 it costs a tenth of np.hanning.
    window = np.arange(1, n_times + 1, dtype=signals.dtype) * (np.pi / (n_times + 1))
    window = np.square(np.sin(window, out=window), out=window)
    frequencies, power = compute_reassigned_spectrum(signals[:, :n_times], window, fs, high)
    return Spectrum(frequencies, power * (2 / n_times / float(window @ window)), fs / n_times)


def compute_tone_amplitudes(spectrum: Spectrum) -> np.ndarray:
    """Return ``(channels, bins)`` amplitudes, whose peaks are the RMS values of the tones."""
    offsets = spectrum.frequencies / spectrum.resolution - np.arange(spectrum.power.shape[1])
    offsets = offsets.clip(-0.5, 0.5)  # in bins, from which the window's scalloping loss follows
    return np.sqrt(NOISE_BANDWIDTH_BINS * spectrum.power) * (1 - offsets**2) / np.sinc(offsets)


def compute_tone_ratios(spectrum: Spectrum) -> np.ndarray:
    """Return each bin's power over the noise floor, ``(channels, bins)``."""
    width = max(MIN_FLOOR_BINS, round(FLOOR_WIDTH_HZ / spectrum.resolution))
    min_floor = MIN_RELATIVE_FLOOR * spectrum.power.max(axis=1, keepdims=True)
    return spectrum.power / (estimate_noise_floor(spectrum.power, width) + min_floor)


def find_shaft_frequency(
    spectrum: Spectrum,
    ratios: np.ndarray,
    nominal: float,
    tolerance: float,
    mains: Sequence[float],
) -> float:
    """Return the shaft frequency in Hz within the fraction ``tolerance`` of ``nominal``.

    Each tone near 1x or 2x gives a candidate, which is scored by the tones at its harmonics.
    Without such a tone, the result is ``nominal``. ``ratios`` is from :func:`compute_tone_ratios`.
    """
    power = spectrum.power
    is_peak = (power > np.roll(power, 1, axis=1)) & (power >= np.roll(power, -1, axis=1))
    is_peak &= (ratios > MIN_TONE_RATIO) & (spectrum.frequencies < N_SCORED_HARMONICS * nominal)
    tones, scores = spectrum.frequencies[is_peak], np.log(ratios[is_peak])
    scores[match_line_harmonics(tones, mains, spectrum.resolution)] *= LINE_SCORE_WEIGHT
    candidates = np.r_[tones, tones / 2]
    candidates = candidates[np.abs(candidates / nominal - 1) <= tolerance]
    if len(candidates) == 0:
        return nominal
    harmonics = match_shaft_harmonics(tones, candidates[:, None], spectrum.resolution)
    return float(candidates[((harmonics > 0) / harmonics.clip(min=1) @ scores).argmax()])


def match_shaft_harmonics(
    frequencies: np.ndarray, shaft_frequency: float | np.ndarray, resolution: float
) -> np.ndarray:
    """Return the number of the shaft harmonic at each frequency, or 0. All are in Hz."""
    harmonics = np.rint(frequencies / shaft_frequency)
    tolerance = np.minimum(SHAFT_TOLERANCE * frequencies, MAX_TOLERANCE_ORDERS * shaft_frequency)
    tolerance = np.maximum(tolerance, TOLERANCE_BINS * resolution)
    return harmonics * (np.abs(frequencies - harmonics * shaft_frequency) <= tolerance)


def match_line_harmonics(
    frequencies: np.ndarray, mains: Sequence[float], resolution: float
) -> np.ndarray:
    """Return a mask of the frequencies at a harmonic of one of ``mains``. All are in Hz."""
    tolerance = np.maximum(LINE_TOLERANCE * frequencies, TOLERANCE_BINS * resolution)
    mask = np.zeros(frequencies.shape, bool)
    for line in mains:
        nearest = line * np.rint(frequencies / line).clip(1, MAX_LINE_HARMONIC)
        mask |= np.abs(frequencies - nearest) <= tolerance
    return mask


def classify_bins(
    spectrum: Spectrum, ratios: np.ndarray, shaft_frequency: float, mains: Sequence[float]
) -> np.ndarray:
    """Return each bin's index in ``COMPONENTS``, ``(channels, bins)``.

    A shaft harmonic takes precedence over a line harmonic from which it is not resolved.
    """
    is_tone = ratios > MIN_TONE_RATIO
    tones, resolution = spectrum.frequencies[is_tone], spectrum.resolution
    harmonics = match_shaft_harmonics(tones, shaft_frequency, resolution)
    is_line = match_line_harmonics(tones, mains, resolution)
    is_line &= ~match_line_harmonics(harmonics * shaft_frequency, mains, resolution)
    masks = {
        "line frequency": is_line,
        "1x": harmonics == 1,
        "2x": harmonics == 2,
        "shaft harmonics": harmonics > 2,
    }
    indices = np.full(ratios.shape, COMPONENTS.index("broadband"))
    indices[is_tone] = np.select(
        list(masks.values()),
        list(map(COMPONENTS.index, masks)),
        COMPONENTS.index("non-synchronous"),
    )
    return indices
