"""Time averages of spectrogram images: the mean spectrum, and the variation of band levels."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sdpkit._utils.compilation import compile_kernel
from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._spectra import average_bands
from sdpkit.signal._statistics import safe_reciprocal

MAX_INTENSITY = 2  # far above any imager's output; higher values could overflow float32 as power
EXP2_COEFFICIENTS = tuple(
    np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1)
)


class SpectrogramStatistics(NamedTuple):
    """The time averages of ``n`` spectrograms."""

    spectrum: np.ndarray  # (n, planes, frequencies), in dB over white noise of the window's RMS
    level_std: np.ndarray  # (n, planes, bands): each band level's standard deviation in time, in dB


def compute_spectrogram_statistics(
    images: np.ndarray, input_scale: IntensityScale, scale: IntensityScale, n_bands: int
) -> SpectrogramStatistics:
    """Reduce ``(n, planes, frequencies, frames)`` over time.

    Images on another ``input_scale`` are first converted to the logarithmic ``scale``.
    """
    if input_scale != scale:
        power = input_scale.to_power(images)
        if input_scale.magnitude == "linear" or input_scale.keep_level:
            power *= safe_reciprocal(power.mean(axis=(2, 3), keepdims=True))
        images = scale.from_power(power, out=power)
    n_frequencies, n_frames = images.shape[2:]
    range_db = scale.ceiling_db - scale.floor_db
    frame_weights = np.full(n_frames, 1 / n_frames, np.float32)  # faster than mean()

    values = np.array(images, np.float32, order="C")
    band_levels = _make_band_matrix(n_frequencies, n_bands) @ values
    band_levels -= (band_levels @ frame_weights)[..., None]
    level_std = range_db * np.sqrt(np.square(band_levels) @ frame_weights)

    _convert_to_power(values.ravel(), np.float32(range_db / 10 * math.log2(10)))
    mean_power = (values.reshape(-1, n_frames) @ frame_weights).reshape(images.shape[:3])
    spectrum = 10 * np.log10(mean_power + np.float32(1e-9)) + np.float32(scale.floor_db)
    return SpectrogramStatistics(spectrum, level_std)


@compile_kernel
def _convert_to_power(intensities: np.ndarray, n_doublings: np.float32) -> None:
    """Replace float32 ``(n,)`` with ``2 ** (n_doublings * intensities)``: power over the floor.

    This is a Taylor series for the exponent's fraction, and float32's own exponent bits for its
    integer part. Unlike ``exp``, it is vectorised on any processor.
    """
    max_exponent = min(np.float32(MAX_INTENSITY) * n_doublings, np.float32(126))
    for i in range(len(intensities)):
        exponent = max(min(intensities[i] * n_doublings, max_exponent), np.float32(-125))
        integer, series = np.rint(exponent), np.float32(0)
        for coefficient in EXP2_COEFFICIENTS:
            series = series * (exponent - integer) + coefficient
        intensities[i] = series * np.int32((np.int32(integer) + 127) << 23).view(np.float32)


@cache
def _make_band_matrix(n_frequencies: int, n_bands: int) -> np.ndarray:
    """Return :func:`average_bands` as a float32 matrix ``(bands, frequencies)``, for speed."""
    identity = np.eye(n_frequencies, dtype=np.float32)
    return np.ascontiguousarray(average_bands(identity, n_bands).T, np.float32)
