"""The levels of ``(channels, times)`` vibration at ``fs`` Hz: overall, and at 1x and 2x."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy import fft

from sdpkit.signal._interpolation import (
    find_parabola_vertex,
    interpolate_linear,
    interpolate_parabolic,
)
from sdpkit.signal._order_tracking import compute_angular_positions
from sdpkit.signal._spectra import compute_periodogram
from sdpkit.signal._statistics import MEAN_ROUNDING_ERROR, center_signals, safe_reciprocal
from sdpkit.signal._units import Quantity, Unit

# Properties of the Hann window.
LEAKAGE_BINS = 5  # a tone at the band's edge spreads over fewer further bins than this
PEAK_HALF_WIDTH = 2  # in bins of a spectrum zero-padded to twice the length: the lobe above -6 dB
MAX_SCALLOPING_LOSS = 0.045  # natural log of the amplitude that a tone loses between two such bins
CHUNK_SAMPLES = 2**15  # of the time-domain statistics
BATCH_SAMPLES = 2**17  # of the frames that are transformed together
VELOCITY_FRAME_CYCLES = 8  # of the band's lower edge: a longer window would hide more of the ends
DECIMATED_RATE_RATIO = 2.5  # to the highest frequency that is measured
SHAFT_HARMONICS = np.array([[1], [2]])


class SpectralLevels(NamedTuple):
    """Velocities are RMS values in mm/s, and NaN for a channel without a unit of vibration."""

    velocity_rms: np.ndarray  # (channels,)
    shaft_amplitudes: np.ndarray  # (2, channels): peak values at 1x and 2x, in the signal's unit
    shaft_velocities: np.ndarray  # (2, channels)


def compute_waveform_statistics(signal: np.ndarray) -> tuple[float, float, float, float]:
    """Return the RMS, peak, crest factor and kurtosis of ``(times,)``: all 0 if it is constant."""
    mean = signal.mean(dtype=float)
    peak = max(float(signal.max()) - mean, mean - float(signal.min()))
    if peak <= MEAN_ROUNDING_ERROR * abs(mean):
        return 0, 0, 0, 0
    second_moment = fourth_moment = 0.0
    for start in range(0, len(signal), CHUNK_SAMPLES):
        squares = np.square((signal[start : start + CHUNK_SAMPLES] - mean) / peak)
        second_moment += squares.sum() / len(signal)
        fourth_moment += squares @ squares / len(signal)
    return peak * second_moment**0.5, peak, second_moment**-0.5, fourth_moment / second_moment**2


def measure_spectral_levels(
    signals: Sequence[np.ndarray],
    units: Sequence[Unit],
    fs: float,
    rpm: float | np.ndarray | None,
    band: tuple[float, float],
    *,
    n_segments: int = 1,
    frame_cycles: float | None = None,
    edge_tolerance: float = 0.0,
    speed_tolerance: float = 0.0,
) -> SpectralLevels:
    """Return the levels of ``(times,)`` signals.

    The shaft's are the RMS over ``n_segments`` equal segments, and NaN without ``rpm``.
    :func:`compute_velocity_rms` and :func:`compute_shaft_amplitudes` describe the other parameters.
    """
    velocity_rms = np.full(len(signals), np.nan)
    if any(unit.quantity for unit in units):
        velocity_rms = compute_velocity_rms(signals, units, fs, band, edge_tolerance, frame_cycles)
    if rpm is None:
        return SpectralLevels(velocity_rms, *np.full((2, 2, len(signals)), np.nan))
    size, levels = len(signals[0]) // n_segments, []
    window = _make_window(size)
    for start in range(0, n_segments * size, size):
        segment = _cut_frames(signals, [start], size)[:, : len(window)]
        speed = rpm[start : start + len(window)] if isinstance(rpm, np.ndarray) else rpm
        amplitudes, hz = compute_shaft_amplitudes(segment, window, fs, speed, speed_tolerance)
        gains = compute_velocity_gains(units, SHAFT_HARMONICS.T * (hz or 1)).T
        levels.append([amplitudes, gains * amplitudes / np.sqrt(2)])
    return SpectralLevels(velocity_rms, *np.sqrt(np.square(levels).mean(axis=0)))


def decimate_signals(signals: np.ndarray, fs: float, high: float) -> tuple[np.ndarray, float]:
    """Return ``(channels, times)`` at a rate that just covers ``high`` Hz, and that rate.

    Truncating the spectrum once spares the measurements their transforms at the full rate.
    """
    n_input = fft.prev_fast_len(signals.shape[1], real=True)
    min_samples = math.ceil(n_input * DECIMATED_RATE_RATIO * high / fs)
    n_output = min(n_input, fft.next_fast_len(min_samples, real=True))
    spectrum = fft.rfft(signals[:, :n_input], norm="forward")
    return fft.irfft(spectrum, n_output, norm="forward"), fs * n_output / n_input


def _make_window(max_size: int) -> np.ndarray:
    """Return a Hann window of a fast FFT length, without zero endpoints."""
    return np.hanning(fft.prev_fast_len(max_size) + 2)[1:-1]


def _cut_frames(signals: Sequence[np.ndarray], starts: Sequence[int], size: int) -> np.ndarray:
    """Return ``(starts * channels, size)`` samples, each row with zero mean."""
    return center_signals(np.array([x[i : i + size] for i in starts for x in signals]))[0]


def compute_velocity_gains(units: Sequence[Unit], frequencies: np.ndarray) -> np.ndarray:
    """Return the factors ``(channels, n)`` from each channel's unit to mm/s.

    ``frequencies`` is ``(1 or channels, n)`` in Hz. A unit that is not of vibration gives NaN.
    """
    factors = [1000 * unit.si_factor if unit.quantity else np.nan for unit in units]
    orders = [(unit.quantity or Quantity.VELOCITY).derivative_order for unit in units]
    return np.c_[factors] * (2 * np.pi * frequencies) ** (1 - np.c_[orders])


def compute_velocity_rms(
    signals: Sequence[np.ndarray],
    units: Sequence[Unit],
    fs: float,
    band: tuple[float, float],
    edge_tolerance: float,
    frame_cycles: float | None = VELOCITY_FRAME_CYCLES,
) -> np.ndarray:
    """Return the velocity RMS ``(channels,)`` in mm/s of ``(times,)`` signals.

    Integration in the frequency domain excludes drift outside ``band`` (Hz), whose edges are
    widened by the fraction ``edge_tolerance``. Linear detrending and a window limit leakage.
    Frames of ``frame_cycles`` of the lower edge overlap by half, so that vibration counts at any
    time. None is a single frame.
    """
    n_times = len(signals[0])
    size = min(n_times, math.ceil(frame_cycles * fs / band[0])) if frame_cycles else n_times
    starts = np.linspace(0, n_times - size, math.ceil(2 * n_times / size) - 1).astype(int)
    low, high = (1 - edge_tolerance) * band[0], (1 + edge_tolerance) * band[1]
    window, total = _make_window(size), np.zeros(len(signals))
    for batch in batched(starts, math.ceil(BATCH_SAMPLES / size / len(signals)), strict=False):
        frames = _cut_frames(signals, batch, size)[:, : len(window)]
        frequencies, power = compute_reassigned_spectrum(frames, window, fs, high)
        weights = compute_velocity_weights([*units] * len(batch), frequencies, (low, high))
        total += np.vecdot(power, weights).reshape(len(batch), -1).sum(axis=0)
    return np.sqrt(2 * total / (len(starts) * len(window) * window @ window))


def compute_velocity_weights(
    units: Sequence[Unit], frequencies: np.ndarray, band: tuple[float, float]
) -> np.ndarray:
    """Return the factors ``(channels, n)`` from power to (mm/s)^2, or 0 outside ``band`` in Hz."""
    in_band = (frequencies >= band[0]) & (frequencies <= band[1])
    # The lower limit only prevents a division by zero outside the band.
    return in_band * compute_velocity_gains(units, frequencies.clip(min=band[0])) ** 2


def compute_reassigned_spectrum(
    signals: np.ndarray, window: np.ndarray, fs: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's frequency in Hz and unscaled power, ``(channels, bins)`` up to ``high`` Hz.

    ``window`` is a Hann window ``(times,)``. All bins of a tone have the frequency of that tone.
    """
    n_times = signals.shape[1]
    ramp = np.linspace(-1, 1, n_times, dtype=window.dtype)
    # The fit is weighted by the window, so that a tone's incomplete cycles do not bias the slope.
    intercept = signals @ window / window.sum()
    slope = signals @ (window * ramp) / (window @ ramp**2 or 1)
    detrended = signals - intercept[:, None] - slope[:, None] * ramp
    n_bins = int(min(high / fs, 1) * n_times) + LEAKAGE_BINS
    power = compute_periodogram(detrended, window, n_bins=n_bins)
    # Frequency reassignment: each of a tone's bins is integrated at the frequency of the tone,
    # which the Hann window's three-point interpolation formula gives.
    amplitude = np.sqrt(np.pad(power, [(0, 0), (1, 1)]))
    left, center, right = amplitude[:, :-2], amplitude[:, 1:-1], amplitude[:, 2:]
    offsets = 2 * (right - left) * safe_reciprocal(left + 2 * center + right)
    return np.arange(power.shape[1]) * fs / n_times + offsets * fs / n_times, power


def compute_shaft_amplitudes(
    signals: np.ndarray,
    window: np.ndarray,
    fs: float,
    rpm: float | np.ndarray,
    speed_tolerance: float,
) -> tuple[np.ndarray, float]:
    """Return the peak amplitudes ``(2, channels)`` at 1x and 2x, and the shaft frequency in Hz.

    That frequency maximises their joint power within the fraction ``speed_tolerance`` of ``rpm``.
    A ``(times,)`` speed is order-tracked. The result is 0 at zero speed, or if 2x exceeds fs / 2.
    """
    n_times, shaft_frequency = signals.shape[1], float(np.mean(rpm)) / 60
    if isinstance(rpm, np.ndarray) and shaft_frequency > 0:
        positions = compute_angular_positions(rpm / 60 / shaft_frequency, n_times, 1)
        signals = interpolate_linear(signals, positions)
    n_fft = fft.next_fast_len(2 * n_times, real=True)
    nominal_bin = shaft_frequency * n_fft / fs
    half_width = speed_tolerance * nominal_bin
    candidates = np.arange(round(nominal_bin - half_width), round(nominal_bin + half_width) + 1)
    if shaft_frequency == 0 or 2 * candidates[-1] >= n_fft // 2:
        return np.zeros((2, len(signals))), shaft_frequency
    n_bins = 2 * candidates[-1] + PEAK_HALF_WIDTH + 1
    power = compute_periodogram(signals, window, n_fft=n_fft, n_bins=n_bins)
    shaft_bin = candidates[(power[:, candidates] + power[:, 2 * candidates]).sum(axis=0).argmax()]
    amplitude = 2 * np.sqrt(power) / window.sum()
    amplitudes = np.array([_interpolate_peak(amplitude, order * shaft_bin) for order in (1, 2)])
    neighbors = (shaft_bin + np.arange(-1, 2)).clip(min=0)
    joint_power = (power[:, neighbors] + power[:, 2 * neighbors]).sum(axis=0)
    offset = np.clip(find_parabola_vertex(*np.log(joint_power + 1e-300)), -0.5, 0.5)
    return amplitudes, (shaft_bin + offset) * fs / n_fft


def _interpolate_peak(amplitude: np.ndarray, index: int) -> np.ndarray:
    """Return the maximum of ``(channels, bins)`` within one bin of ``index``, refined in logs."""
    lobe = amplitude[:, max(0, index - PEAK_HALF_WIDTH) : index + PEAK_HALF_WIDTH + 1]
    channels, peaks = np.arange(len(lobe)), 1 + lobe[:, 1:-1].argmax(axis=1)
    left, center, right = (np.log(lobe[channels, peaks + shift] + 1e-300) for shift in (-1, 0, 1))
    vertex = interpolate_parabolic(left, center, right, find_parabola_vertex(left, center, right))
    # A convex parabola has no maximum, and a concave one overshoots beside a spectral null.
    correction = np.where(2 * center > left + right, vertex - center, 0)
    return lobe[channels, peaks] * np.exp(correction.clip(0, MAX_SCALLOPING_LOSS))
