"""The periodic discrete wavelet transform (DWT) and wavelet packet transform.

The kernels equal ``pywt.dwt`` with ``mode="periodization"``, and use its filters. They take each
signal through all levels while it is in the CPU cache, which is several times as fast.
"""

import math

import numpy as np
import pywt

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel, compile_subroutine
from sdpkit._utils.simd import LANES
from sdpkit._validation.parameters import check_count

MIN_PACKET_LENGTH = 7  # samples; packets are periodic, so they may be shorter than the filters


def split_into_bands(
    signals: np.ndarray, wavelet: str, level: int, bands: str
) -> tuple[np.ndarray, np.ndarray]:
    """Decompose ``(rows, times)`` in float64, with the parameters of :func:`wavelet_arms`.

    Return each row's concatenated bands, highest frequency first, and each band's length.
    """
    filters, (n_rows, n_times) = pywt.Wavelet(wavelet), signals.shape
    max_level = pywt.dwt_max_level(n_times, filters)
    if bands == "packets":
        max_level = max(max_level, (n_times // MIN_PACKET_LENGTH).bit_length() - 1)
    elif bands == "coefficients":  # a band of one sample has no spectrum
        max_level = min(max_level, (n_times - 1).bit_length() - 1)
    if (level := check_count("level", level)) > max_level:
        raise ValueError(
            f"Row 0 has windows of {n_times} samples, too short for level={level} of "
            f"{wavelet!r}. Use longer windows, or a level of at most {max_level}."
        )
    if bands == "rebuilt":
        _, *details = pywt.mra(
            signals.astype(float, copy=False), filters, level, transform="dwt", mode="periodization"
        )
        return np.hstack(details[::-1]), np.full(level, n_times)
    detail_lengths = [math.ceil(n_times / 2**depth) for depth in range(1, level + 1)]
    lengths = detail_lengths[-1:] * 2**level if bands == "packets" else detail_lengths
    out = np.empty((n_rows, sum(lengths)))
    taps = np.array([filters.dec_lo[::-1], filters.dec_hi[::-1]])
    buffer, phases = (
        np.empty(max(n_times, out.shape[1])),
        np.zeros((2, n_times // 2 + filters.dec_len + LANES)),
    )
    decompose = _compute_packets if bands == "packets" else _compute_details
    dtype = np.float32 if signals.dtype == np.float32 else np.float64  # the kernels convert rows
    decompose(np.ascontiguousarray(signals, dtype), taps, level, buffer, phases, out)
    return out, np.array(lengths)


@compile_kernel
def _compute_details(
    signals: np.ndarray,
    taps: np.ndarray,
    level: int,
    buffer: np.ndarray,
    phases: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each row's detail coefficients, from level 1 to ``level``, to that row of ``out``.

    ``buffer`` is a scratch row. ``taps`` and ``phases`` are as for :func:`_split_band`.
    """
    for row in range(len(signals)):
        source, start = buffer[: signals.shape[1]], 0
        for i in range(0, len(source), LANES):
            simd.store(source, i, simd.load(signals, (row, i)))
        for _ in range(level):
            length = (len(source) + 1) // 2
            _split_band(source, taps, phases, buffer[:length], out[row, start : start + length])
            source, start = buffer[:length], start + length


@compile_kernel
def _compute_packets(
    signals: np.ndarray,
    taps: np.ndarray,
    level: int,
    buffer: np.ndarray,
    phases: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the ``2 ** level`` wavelet packets of each mean-removed row, highest first."""
    n_times = signals.shape[1]
    for row in range(len(signals)):
        # Source and target swap at each level, starting so that the last level is in `out`.
        source, target = (buffer, out[row]) if level % 2 else (out[row], buffer)
        total, length = simd.broadcast(0.0), n_times
        for i in range(0, n_times, LANES):
            total += simd.cast(simd.load(signals, (row, i)), np.float64)
        mean = simd.sum_lanes(total) / n_times
        for i in range(0, n_times, LANES):
            simd.store(source, i, simd.cast(simd.load(signals, (row, i)), np.float64) - mean)
        for depth in range(level):
            half = (length + 1) // 2
            for band in range(1 << depth):
                detail = target[2 * band * half : (2 * band + 1) * half]
                approximation = target[(2 * band + 1) * half : (2 * band + 2) * half]
                if ((1 << depth) - band) % 2 == 0:  # decimation has inverted this band's spectrum
                    detail, approximation = approximation, detail
                packet = source[band * length : (band + 1) * length]
                _split_band(packet, taps, phases, approximation, detail)
            source, target, length = target, source, half


@compile_subroutine
def _split_band(
    source: np.ndarray,
    taps: np.ndarray,
    phases: np.ndarray,
    approximation: np.ndarray,
    detail: np.ndarray,
) -> None:
    """Write one level of the DWT. Either output may overlap ``source``.

    ``taps`` is the reversed low-pass and high-pass filter. ``phases`` is scratch space for the even
    and odd samples of the periodically extended signal, on which the filters vectorise.
    """
    n_times, half, n_tap_pairs = len(source), len(approximation), taps.shape[1] // 2
    i = 0
    while i < half + n_tap_pairs - 1:
        first = 2 * i + 1 - n_tap_pairs
        if 0 <= first <= n_times - 2 * LANES:
            pairs = simd.load_pairs(source, first)
            simd.store(phases, (0, i), pairs.real)
            simd.store(phases, (1, i), pairs.imag)
            i += LANES
        else:
            for phase in range(2):  # a signal of odd length repeats its last sample
                index = (first + phase) % (2 * half)
                phases[phase, i] = source[index - (index == n_times)]
            i += 1
    for i in range(0, half, LANES):
        even_low = odd_low = even_high = odd_high = simd.broadcast(0.0)
        for pair in range(n_tap_pairs):
            even, odd = simd.load(phases, (0, i + pair)), simd.load(phases, (1, i + pair))
            even_low += even * taps[0, 2 * pair]
            odd_low += odd * taps[0, 2 * pair + 1]
            even_high += even * taps[1, 2 * pair]
            odd_high += odd * taps[1, 2 * pair + 1]
        simd.store(approximation, i, even_low + odd_low)
        simd.store(detail, i, even_high + odd_high)
