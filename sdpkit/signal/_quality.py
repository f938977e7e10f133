"""Acquisition defects in a ``(times,)`` signal: dead sensors, dropouts, clipping and spikes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sdpkit._utils.registry import saved_as
from sdpkit.signal._spectra import compute_periodogram

MIN_CLIPPED_SAMPLES = 5  # fewer may be at an extreme by chance
MIN_CLIPPED_RATIO = 3  # samples at an extreme over the next level's; a quantised sine has 2.4
LEVEL_TOLERANCE = 1e-6  # values within this fraction of the signal's range are one level
NOISE_PEAK_PROBABILITY = 1e-4  # that white noise has a bin high enough to count as a peak
MAX_NOISE_TEST_CYCLES = 40  # of the band's lower edge: the rest of a long signal is not tested
MEDIAN_STRIDE = 16  # spikes are measured from the median of a subsample, for speed


@saved_as("quality_tuning")
@dataclass(frozen=True)
class QualityTuning:
    """The limits for dead sensors and dropouts. Older models rely on the field defaults."""

    max_dead_levels: int = 8  # distinct values: the lowest three bits of a converter are its noise
    min_level_test_samples: int = 256  # a shorter signal may have few values by chance
    constant_block_samples: int = 16  # a block of this size without any change is a dropout
    max_constant_fraction: float = 0.01  # of the blocks
    min_rms_ratio: float = 1 / 30  # to the upper-quartile RMS; a block under it is a dropout
    max_low_rms_fraction: float = 0.1  # of the blocks


DEFAULT_QUALITY_TUNING = QualityTuning()


def find_signal_defect(
    x: np.ndarray, block_size: int | None, tuning: QualityTuning = DEFAULT_QUALITY_TUNING
) -> str:
    """Return why a signal is invalid (a dead sensor or dropouts), or ``""`` if it is valid.

    The RMS is compared between blocks of ``block_size`` samples. None skips that comparison.
    """
    if count_quantization_levels(x, tuning):
        return "the sensor is dead or the machine is stopped: the signal takes only a few values"
    has_changed = split_into_blocks(x[1:] != x[:-1], tuning.constant_block_samples).any(axis=1)
    if (fraction := np.mean(~has_changed)) > tuning.max_constant_fraction:
        return f"the signal drops out: it is constant for {fraction:.0%} of the time"
    if block_size is not None:
        rms = np.sort(split_into_blocks(np.diff(x), block_size).std(axis=1))
        upper_quartile = rms[len(rms) * 3 // 4]
        fraction = np.mean(rms < tuning.min_rms_ratio * upper_quartile)
        if fraction > tuning.max_low_rms_fraction:
            return f"the signal drops out or the machine stops for {fraction:.0%} of the time"
    return ""


def count_quantization_levels(x: np.ndarray, tuning: QualityTuning = DEFAULT_QUALITY_TUNING) -> int:
    """Return the number of distinct values if it indicates a dead sensor, and otherwise 0."""
    max_levels = tuning.max_dead_levels if len(x) >= tuning.min_level_test_samples else 1
    if len(set(x[: 4 * max_levels].tolist())) > max_levels:  # spares most signals the sort
        return 0
    n_levels = len(np.unique(x))
    return n_levels if n_levels <= max_levels else 0


def split_into_blocks(values: np.ndarray, size: int) -> np.ndarray:
    """Reshape a vector to ``(blocks, size)`` without its remainder. A shorter one is one block."""
    size = max(1, min(size, len(values)))
    return values[: len(values) // size * size].reshape(-1, size)


def describe_channel_defects(channels: list[tuple[str, np.ndarray]]) -> Iterator[str]:
    """Yield a warning message for each dead or clipped channel among ``(name, signal)`` pairs."""
    for name, values in channels:
        if (n_levels := count_quantization_levels(values)) == 1:
            yield f"Channel {name!r} looks dead: all its samples equal {values[0]:g}."
        elif n_levels:
            yield f"Channel {name!r} looks dead: it takes only {n_levels} distinct values."
        elif clipping := detect_clipping(values):
            yield f"Channel {name!r} looks clipped: {clipping}."


def detect_clipping(values: np.ndarray) -> str:
    """Detect saturation: far more samples at the maximum or minimum than at the adjacent level.

    Return its description, or ``""`` if there is none.
    """
    minimum, maximum = values.min(), values.max()
    for limit in (maximum, minimum):
        n_at_limit = np.count_nonzero(values == limit)
        if n_at_limit < MIN_CLIPPED_SAMPLES or count_quantization_levels(values):
            continue
        tolerance = LEVEL_TOLERANCE * (float(maximum) - float(minimum))
        distances = np.subtract(values, limit, dtype=np.result_type(values, np.float32))
        is_inside = np.abs(distances, out=distances) > tolerance
        n_clipped = len(values) - np.count_nonzero(is_inside)
        min_distance = distances.min(where=is_inside, initial=np.inf)
        n_adjacent = np.count_nonzero(distances <= min_distance + tolerance) - n_clipped
        if n_clipped > MIN_CLIPPED_RATIO * n_adjacent:
            return f"{n_clipped} samples saturate at {limit:g}"
    return ""


def detect_white_noise(x: np.ndarray, fs: float, band: tuple[float, float]) -> bool:
    """Return whether ``(times,)`` has neither a peak nor a resonance within ``band``, in Hz."""
    x = x[: fft.prev_fast_len(min(len(x), round(MAX_NOISE_TEST_CYCLES / band[0] * fs)))]
    power = compute_periodogram(x, np.hanning(len(x)), detrend="mean")
    power = power[round(band[0] / fs * len(x)) : round(band[1] / fs * len(x)) + 1]
    # Each bin of white noise has an exponential distribution, whose median is ln 2 times its mean.
    max_ratio = math.log(len(power) / NOISE_PEAK_PROBABILITY) / math.log(2)
    return bool(power.max() < max_ratio * np.median(power))


@saved_as("spike_tuning")
@dataclass(frozen=True)
class SpikeTuning:
    """The values that :func:`remove_spikes` documents. Older models rely on the field defaults."""

    threshold: float = 3.0
    block_size: int = 32
    rank_fraction: float = 0.01
    min_rank: int = 12
    max_rank_fraction: float = 0.25


def remove_spikes(x: np.ndarray, tuning: SpikeTuning) -> np.ndarray:
    """Return ``(times,)`` with its spikes replaced by linear interpolation.

    A spike exceeds ``threshold`` times a reference: a peak value among the blocks of ``block_size``
    samples, so that repeated impacts are kept. Its rank from the top is ``rank_fraction`` of the
    blocks, raised to ``min_rank`` and then limited to ``max_rank_fraction`` of the blocks. One pass
    tests the deviation from the median, and a second the first difference.
    """
    for use_difference in (False, True):
        residual = np.diff(x, prepend=x[0]) if use_difference else x - np.median(x[::MEDIAN_STRIDE])
        magnitude = np.abs(residual, out=residual)
        block_peaks = np.sort(split_into_blocks(magnitude, tuning.block_size).max(axis=1))[::-1]
        rank = max(tuning.rank_fraction * len(block_peaks), tuning.min_rank)
        rank = int(min(rank, tuning.max_rank_fraction * len(block_peaks)))
        is_spike = magnitude > tuning.threshold * block_peaks[rank]
        if is_spike.any():
            x = np.interp(np.arange(len(x)), np.flatnonzero(~is_spike), x[~is_spike])
    return x
