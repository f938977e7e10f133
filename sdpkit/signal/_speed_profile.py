"""The reference signals of tacholess speed estimation, and the relative speed that they show.

Reference signals are ``(rows, samples)``: the low-pass filtered vibration, then its envelopes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.interpolate import make_lsq_spline
from scipy.ndimage import uniform_filter1d

from sdpkit.signal._interpolation import find_parabola_vertex, interpolate_linear
from sdpkit.signal._order_tracking import (
    TrackingTuning,
    compute_angular_positions,
    track_spectral_peaks,
)
from sdpkit.signal._spectra import compute_band_envelopes, compute_periodogram, estimate_noise_floor
from sdpkit.signal._statistics import safe_reciprocal, standardize_signals

SAMPLES_PER_CYCLE = 4  # in the reference signals, at their highest frequency
N_OCTAVES = 4  # envelope bands, downwards from the Nyquist frequency
TAPER_CYCLES = 8  # at each end, or a strong tone above that frequency would leak into them
# Automatic gain control, since the vibration's level rises with the speed.
GAIN_REVOLUTIONS, MIN_POWER_FRACTION = 8, 1e-3  # its window; its limit, over the mean power
DECIMATION = SAMPLES_PER_CYCLE // 2  # of order-tracked signals, which need no more interpolation
COARSE_TUNING = TrackingTuning(
    frame_revolutions=6,
    zero_padding=2,
    log_order_step=0.008,
    n_template_iterations=2,
    speed_change_std=0.04,
    max_speed_change=0.1,
    smoothing_std_frames=1,
    padding_frames=5,
)
FINE_TUNING = TrackingTuning(hop_revolutions=4, zero_padding=2, n_template_iterations=2)
# The largest logarithm of the speed ratio between two frames, in each tracking pass.
COARSE_DEVIATIONS, FINE_DEVIATION = (1.1, 0.3, 0.3), 0.06
CONVERGED_CHANGE = 0.01  # relative: a coarse pass that changes the profile less is the last
# A spline replaces the profile, unless the profile's detail sharpens the peaks by this factor.
SPLINE_REVOLUTIONS, MIN_SHARPNESS_GAIN = 40, 1.15
FLOOR_WIDTH_ORDERS = 2  # block width of the noise floor's median


class Track(NamedTuple):
    """A speed profile, and the reference signals after order tracking with it."""

    profile: np.ndarray  # (samples,): the speed over its mean
    positions: np.ndarray  # (samples // DECIMATION,): fractional indices at equal angles
    signals: np.ndarray  # (rows, samples // DECIMATION), at those positions
    sharpness: float  # the norm of their spectra's peak-to-floor power ratios


def compute_reference_signals(x: np.ndarray, max_frequency: float) -> tuple[np.ndarray, float]:
    """Return the reference signals of ``(times,)``, and the samples of ``x`` per sample of them.

    They reach ``max_frequency``, in cycles per sample of ``x``. Each envelope is of one octave.
    """
    n_fft = fft.next_fast_len(len(x), real=True)
    signal = standardize_signals(x)[0]
    taper = np.sin(np.linspace(0, np.pi / 2, round(TAPER_CYCLES / max_frequency))) ** 2
    signal[: len(taper)] *= taper
    signal[-len(taper) :] *= taper[::-1]
    return demodulate_octaves(fft.rfft(signal, n_fft, norm="forward"), len(x), max_frequency)


def demodulate_octaves(
    spectrum: np.ndarray, n_times: int, max_frequency: float
) -> tuple[np.ndarray, float]:
    """Return the result of :func:`compute_reference_signals`, from the signal's real FFT.

    The signal has ``n_times`` samples, and is zero-padded to the next fast length.
    """
    n_fft = fft.next_fast_len(n_times, real=True)
    size = fft.next_fast_len(round(SAMPLES_PER_CYCLE * max_frequency * n_fft), real=True)
    spectra, n_bins = [spectrum], size // SAMPLES_PER_CYCLE
    for octave in range(N_OCTAVES):
        band = spectrum[len(spectrum) >> (octave + 1) : len(spectrum) >> octave]
        if octave == 0 or len(band) >= n_bins:  # a narrower band's envelope lacks the high orders
            envelope = compute_band_envelopes([band], fft.next_fast_len(max(2 * len(band), size)))
            spectra.append(fft.rfft(envelope[0], norm="forward"))
    series = np.array([fft.irfft(row[:n_bins], size, norm="forward") for row in spectra])
    series = series[:, : math.ceil(n_times * size / n_fft)]
    return series - series.mean(axis=1, keepdims=True), n_fft / size


def find_local_maxima(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the local maxima of ``(n,)``, and their fractional positions."""
    peaks = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    return peaks, peaks + find_parabola_vertex(values[peaks - 1], values[peaks], values[peaks + 1])


def equalize_level(series: np.ndarray, samples_per_revolution: float) -> np.ndarray:
    """Divide ``(..., samples)`` by its running RMS."""
    power = uniform_filter1d(np.square(series), round(GAIN_REVOLUTIONS * samples_per_revolution))
    min_power = MIN_POWER_FRACTION * power.mean(axis=-1, keepdims=True)
    return series * safe_reciprocal(np.sqrt(np.maximum(power, min_power)))


def track_speed_profile(series: np.ndarray, samples_per_revolution: float) -> Track:
    """Return the speed profile under which ``(rows, samples)`` has the sharpest spectral peaks.

    It starts as a constant. Each pass tracks the shift of the peaks that remains after order
    tracking with the profile so far.
    """
    track = _apply_profile(series, np.ones(series.shape[1]), samples_per_revolution)
    for max_deviation in COARSE_DEVIATIONS:
        previous = track.profile
        track = _refine_track(series, track, samples_per_revolution, max_deviation, COARSE_TUNING)
        if np.abs(track.profile / previous - 1).max() < CONVERGED_CHANGE:
            break
    return _refine_track(series, track, samples_per_revolution, FINE_DEVIATION, FINE_TUNING)


def _refine_track(
    series: np.ndarray,
    track: Track,
    samples_per_revolution: float,
    max_deviation: float,
    tuning: TrackingTuning,
) -> Track:
    """Apply one tracking pass. Return ``track`` itself if that does not sharpen the peaks."""
    period = samples_per_revolution / DECIMATION
    residual = track_spectral_peaks(track.signals, period, period / 2, max_deviation, tuning)
    detailed = track.profile * np.interp(np.arange(series.shape[1]), track.positions, residual)
    # Where the peaks are weak the tracker follows noise, and the spline continues the trend.
    smooth = _fit_spline(detailed, samples_per_revolution)
    for profile, min_gain in ((smooth, 1), (detailed, MIN_SHARPNESS_GAIN)):
        candidate = _apply_profile(series, profile / profile.mean(), samples_per_revolution)
        if candidate.sharpness > min_gain * track.sharpness:
            track = candidate
    return track


def _apply_profile(series: np.ndarray, profile: np.ndarray, samples_per_revolution: float) -> Track:
    """Resample ``(rows, samples)`` by the angle of a ``(samples,)`` profile of mean 1."""
    positions = compute_angular_positions(profile, len(profile) // DECIMATION, DECIMATION)
    signals = interpolate_linear(series, positions)
    n_fft = fft.next_fast_len(2 * len(positions), real=True)  # so a peak between bins counts fully
    power = compute_periodogram(signals, n_fft=n_fft)
    bins_per_order = n_fft * DECIMATION / samples_per_revolution
    floor = estimate_noise_floor(power, round(FLOOR_WIDTH_ORDERS * bins_per_order))
    return Track(profile, positions, signals, float(np.linalg.norm((power / floor).astype(float))))


def _fit_spline(profile: np.ndarray, samples_per_revolution: float) -> np.ndarray:
    """Smooth a positive ``(samples,)`` by a least-squares quadratic spline."""
    last, n_revolutions = len(profile) - 1, len(profile) / samples_per_revolution
    indices = np.linspace(0, last, math.ceil(n_revolutions)).astype(int)
    knots = np.linspace(0, last, 1 + math.ceil(n_revolutions / SPLINE_REVOLUTIONS))
    spline = make_lsq_spline(indices, np.log(profile[indices]), np.pad(knots, 2, "edge"), k=2)
    return np.exp(np.interp(np.arange(len(profile)), indices, spline(indices)))
