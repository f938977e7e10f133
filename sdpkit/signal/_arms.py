"""The arms of a symmetric dot pattern: signals, components and spectra scaled to [0, 1].

Sequences of different lengths are concatenated along the last axis. ``spans`` of shape
``(sequences, 2)`` then holds the start and stop index of each one in the arms' ``values``.
"""

import math
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.fft import rfft

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel
from sdpkit._utils.simd import LANES
from sdpkit._validation.arrays import check_samples
from sdpkit._validation.parameters import check_choice, check_count, check_positive
from sdpkit.signal._statistics import safe_reciprocal
from sdpkit.signal._wavelet_bands import split_into_bands

MAGNITUDE_EPSILON = 1e-6  # the rounding error of a float32 spectrum; keeps logarithms finite
MAX_MIRRORS = 360  # one per degree


class Arms(NamedTuple):
    """The sequences that :func:`dot_pattern` draws. They depend on neither lag nor gain.

    Attributes
    ----------
    values : ndarray of shape (..., samples)
        Each signal's arms, concatenated. They are drawn clipped to [0, 1], and NaN counts as 0.
    spans : ndarray of shape (arms, 3)
        Each arm's start and stop index in ``values``, and the index of its image plane.
    angles : ndarray of shape (arms,)
        Each arm's direction in degrees.
    """

    values: np.ndarray
    spans: np.ndarray
    angles: np.ndarray


def mirror_arms(x: Any, n_mirrors: int = 6) -> Arms:
    """Min-max scale signals to [0, 1], and repeat each in evenly spaced directions.

    Parameters
    ----------
    x : array of shape (..., times)
        Signals.
    n_mirrors : int, default=6
        The number of directions, at most 360.

    Examples
    --------
    >>> arms = mirror_arms([2, 4, 3], n_mirrors=2)
    >>> arms.values.tolist(), arms.angles.tolist()
    ([0.0, 1.0, 0.5], [0.0, 180.0])
    """
    x, n_mirrors = check_samples(x), check_count("n_mirrors", n_mirrors)
    if n_mirrors > MAX_MIRRORS:
        raise ValueError(f"n_mirrors must be at most {MAX_MIRRORS}, not {n_mirrors}.")
    n_times = x.shape[-1]
    values = np.empty(x.shape, np.float32)
    _scale_min_max(_to_float_rows(x), values.reshape(-1, n_times), np.array([[0, n_times]]))
    angles = 360 * np.arange(n_mirrors) / n_mirrors
    return Arms(values, np.array([(0, n_times, 0)] * n_mirrors), angles)


def wavelet_arms(
    x: Any,
    wavelet: str = "db1",
    level: int = 6,
    *,
    bands: str = "coefficients",
    spectrum: str = "db",
    scaling: str = "rms",
    layout: str = "rosette",
    n_sigmas: float = 4.0,
    db_range: tuple[float, float] = (-40.0, 25.0),
) -> Arms:
    """Split signals into wavelet bands, and make an arm of each band and one of its spectrum.

    Parameters
    ----------
    x : array of shape (..., times)
        Signals.
    wavelet, level, bands, spectrum, scaling, layout, n_sigmas, db_range
        As for :class:`WaveletFFTFusionSDP`.

    Returns
    -------
    arms : Arms
        The highest band, its spectrum, the next band, and so on.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, section 2.2.

    Examples
    --------
    >>> wavelet_arms(np.arange(64), level=2).spans.tolist()
    [[0, 32, 0], [32, 48, 0], [48, 64, 0], [64, 72, 0]]
    """
    check_choice("bands", bands, ("coefficients", "rebuilt", "packets"))
    x = check_samples(x)
    band_signals, lengths = split_into_bands(x.reshape(-1, x.shape[-1]), wavelet, level, bands)
    return _fuse_bands(
        band_signals, lengths, x.shape, spectrum, scaling, layout, n_sigmas, db_range
    )


def compute_fusion_arms(
    components: Any,
    *,
    spectrum: str = "db",
    scaling: str = "rms",
    layout: str = "rosette",
    n_sigmas: float = 4.0,
    db_range: tuple[float, float] = (-40.0, 25.0),
) -> Arms:
    """Make an arm of each component of decomposed signals, and one of its spectrum.

    Parameters
    ----------
    components : array of shape (..., components, times)
        The modes or bands of signals.
    spectrum, scaling, layout, n_sigmas, db_range
        As for :class:`WaveletFFTFusionSDP`.

    Returns
    -------
    arms : Arms
        The first component, its spectrum, the next component, and so on.

    Examples
    --------
    >>> compute_fusion_arms(np.eye(2, 64), layout="pairs").spans.tolist()
    [[0, 64, 0], [64, 96, 0], [96, 160, 1], [160, 192, 1]]
    """
    components = check_samples(components)
    if components.ndim < 2 or components.shape[-2] >= components.shape[-1]:
        raise ValueError(
            "components must have the shape (..., components, times), with more times than "
            f"components, not {components.shape}."
        )
    *leading_shape, n_components, n_times = components.shape
    band_signals = _to_float_rows(components).reshape(-1, n_components * n_times)
    lengths, shape = np.full(n_components, n_times), (*leading_shape, n_times)
    return _fuse_bands(band_signals, lengths, shape, spectrum, scaling, layout, n_sigmas, db_range)


def _fuse_bands(
    band_signals: np.ndarray,
    lengths: np.ndarray,
    signal_shape: tuple[int, ...],
    spectrum: str,
    scaling: str,
    layout: str,
    n_sigmas: float,
    db_range: tuple[float, float],
) -> Arms:
    """Return the time and spectrum arms of the bands of signals of shape ``(..., times)``.

    ``band_signals`` has a row per signal, of its concatenated bands with these ``lengths``.
    """
    check_choice("spectrum", spectrum, ("db", "linear"))
    check_choice("scaling", scaling, ("range", "rms"))
    check_choice("layout", layout, ("rosette", "pairs", "planes"))
    n_sigmas = check_positive("n_sigmas", n_sigmas)
    if len(db_range) != 2 or not db_range[0] < db_range[1]:
        raise ValueError(f"db_range must be (low, high), not {db_range!r}.")
    *leading_shape, n_times = signal_shape
    edges = np.cumsum([0, *(size for length in lengths.tolist() for size in (length, length // 2))])
    values = np.empty((len(band_signals), edges[-1]), np.float32)
    spans = np.column_stack([edges[:-1], edges[1:]])
    time_spans, spectrum_spans = spans[::2].copy(), spans[1::2].copy()
    ranges = np.ones((len(values), len(lengths)))

    # The spectra are those of the scaled time arms, so they do not depend on the signal's unit.
    if scaling == "range":
        _scale_min_max(band_signals, values, time_spans)
        _write_spectrum_arms(values, time_spans, spectrum, 0 * ranges, ranges)
        magnitudes = np.hstack([values[:, start:stop] for start, stop in spectrum_spans])
        _scale_min_max(magnitudes, values, spectrum_spans)
    else:
        _scale_by_rms(band_signals, values, time_spans, n_sigmas, ranges)
        joint_range = np.sqrt((lengths * ranges**2).sum(axis=1, keepdims=True) / n_times)
        divisors = 2 * n_sigmas * ranges * safe_reciprocal(joint_range)
        # 0 dB in each arm's spectrum: the magnitude of white noise with the bands' joint RMS.
        reference = np.sqrt(lengths) / np.maximum(divisors, MAGNITUDE_EPSILON)
        limits = np.multiply.outer(10 ** (np.array(db_range) / 20), reference)
        lows, highs = np.log(limits) if spectrum == "db" else limits
        _write_spectrum_arms(values, time_spans, spectrum, lows, highs - lows)

    arms_per_plane = {"rosette": len(spans), "pairs": 2, "planes": 1}[layout]
    planes, indices_in_plane = np.divmod(np.arange(len(spans)), arms_per_plane)
    angles = 360 * indices_in_plane / arms_per_plane
    return Arms(values.reshape(*leading_shape, -1), np.column_stack([spans, planes]), angles)


def _to_float_rows(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.float64).reshape(-1, x.shape[-1])


def _write_spectrum_arms(
    values: np.ndarray, time_spans: np.ndarray, spectrum: str, lows: np.ndarray, ranges: np.ndarray
) -> None:
    """Write the magnitude spectrum, without 0 Hz, after each time arm in ``values``.

    ``spectrum="db"`` takes the natural logarithm. The result ``x`` is scaled to
    ``(x - low) / range``, by arrays of shape ``(rows, bands)``.
    """
    first_band, lengths = 0, (time_spans[:, 1] - time_spans[:, 0]).tolist()
    for length, group in groupby(lengths):  # arms of equal length share one FFT call
        n_bands, start = len(list(group)), time_spans[first_band, 0]
        arms = values[:, start : start + n_bands * (length + length // 2)]
        spectra = rfft(arms.reshape(len(values), n_bands, -1)[..., :length])
        _scale_spectra(spectra, values, time_spans, first_band, spectrum == "db", lows, ranges)
        first_band += n_bands


def _scale_min_max(sequences: np.ndarray, out: np.ndarray, spans: np.ndarray) -> None:
    """Write ``(x - min) / (max - min)`` of each concatenated sequence to its span of ``out``."""
    lengths = spans[:, 1] - spans[:, 0]
    starts = lengths.cumsum() - lengths
    lows = np.minimum.reduceat(sequences, starts, axis=1)
    highs = np.maximum.reduceat(sequences, starts, axis=1)
    _scale_sequences(sequences, out, spans, lows, highs - lows)


@compile_kernel
def _scale_spectra(
    spectra: np.ndarray,
    out: np.ndarray,
    time_spans: np.ndarray,
    first_band: int,
    is_log: bool,
    lows: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Do :func:`_write_spectrum_arms` for the ``(rows, bands, bins)`` from ``first_band`` on."""
    n_rows, n_bands, n_bins = spectra.shape
    for row in range(n_rows):
        for k in range(n_bands):
            band = first_band + k
            target = out[row, time_spans[band, 1] : time_spans[band, 1] + n_bins - 1]
            low, factor = lows[row, band], 1 / ranges[row, band]
            for i in range(0, n_bins - 1, LANES):
                magnitude = simd.sqrt(simd.square_magnitude(simd.load(spectra, (row, k, i + 1))))
                if is_log:
                    magnitude = simd.log(magnitude + MAGNITUDE_EPSILON)
                simd.store(target, i, (magnitude - low) * factor)


@compile_kernel
def _scale_by_rms(
    sequences: np.ndarray, out: np.ndarray, spans: np.ndarray, n_sigmas: float, ranges: np.ndarray
) -> None:
    """Map ``+-n_sigmas * rms`` of each sequence to [0, 1], and write this width to ``ranges``."""
    for row in range(len(sequences)):
        start = 0
        for k in range(len(spans)):
            target = out[row, spans[k, 0] : spans[k, 1]]
            source, energy = sequences[row, start : start + len(target)], simd.broadcast(0.0)
            for i in range(0, len(source), LANES):
                samples = simd.load(source, i)
                energy += samples * samples
            width = ranges[row, k] = 2 * n_sigmas * math.sqrt(simd.sum_lanes(energy) / len(source))
            factor, center = (1 / width, 0.5) if width > 0 else (0.0, 0.0)
            for i in range(0, len(source), LANES):
                simd.store(target, i, simd.load(source, i) * factor + center)
            start += len(source)


@compile_kernel
def _scale_sequences(
    sequences: np.ndarray, out: np.ndarray, spans: np.ndarray, lows: np.ndarray, ranges: np.ndarray
) -> None:
    """Write ``(x - low) / range``, or 0 if the range is 0. Both are ``(rows, sequences)``."""
    for row in range(len(sequences)):
        start = 0
        for k in range(len(spans)):
            target = out[row, spans[k, 0] : spans[k, 1]]
            low, factor = lows[row, k], 1 / ranges[row, k] if ranges[row, k] > 0 else 0.0
            for i in range(0, len(target), LANES):
                offsets = simd.cast(simd.load(sequences, (row, start + i)) - low, np.float64)
                simd.store(target, i, offsets * factor)  # the maximum rounds to exactly 1
            start += len(target)
