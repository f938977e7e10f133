"""Polyphase sample rate conversion, of a whole recording or of a stream of chunks."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_positive

RATE_TOLERANCE = 1e-4  # relative error of a sample rate derived from a rounded time column
MAX_DOWNSAMPLING_FACTOR = 10_000  # limits the filter length
FILTER_HALF_LENGTH = 10  # that of scipy.signal.resample_poly, in samples of the lower rate


def is_same_rate(first: float, second: float) -> bool:
    """Return whether two sample rates are equal within ``RATE_TOLERANCE``."""
    return math.isclose(first, second, rel_tol=RATE_TOLERANCE)


def resample_signal(signal: np.ndarray, fs: float, new_fs: float) -> np.ndarray:
    """Resample ``(..., times)`` from ``fs`` to ``new_fs`` Hz, with an anti-aliasing filter."""
    up, down = _compute_rate_ratio(fs, new_fs)
    if up == down:
        return signal
    check_memory_available((signal.size * up // down,), float, "samples", "Use a lower rate.")
    # The filter's phases differ slightly in gain, which would convert a DC offset into a tone.
    offset = signal[..., :1].astype(float)
    return _resample_polyphase(signal - offset, up, down) + offset


def resample_stream(chunks: Iterable[np.ndarray], fs: float, new_fs: float) -> Iterator[np.ndarray]:
    """Yield :func:`resample_signal` of the concatenated chunks, buffering about one at a time."""
    up, down = _compute_rate_ratio(fs, new_fs)
    if up == down:
        yield from chunks
        return
    # `margin`, `start` and `stop` count input samples. They are multiples of `down`, where an input
    # and an output sample coincide. Output within `margin` of the buffer's end needs more input.
    margin = math.ceil((FILTER_HALF_LENGTH * max(up, down) / up + 1) / down) * down
    buffer, offset, start = None, np.zeros(1), 0
    for chunk in chunks:
        if buffer is None:
            buffer, offset = chunk[..., :0], chunk[..., :1].astype(float)
        buffer = np.concatenate([buffer, chunk - offset], axis=-1)
        stop = (buffer.shape[-1] - margin) // down * down
        if stop > max(start, margin):
            complete = slice(start * up // down, stop * up // down)
            yield _resample_polyphase(buffer, up, down)[..., complete] + offset
            buffer, start = buffer[..., stop - margin :], margin
    if buffer is not None:
        yield _resample_polyphase(buffer, up, down)[..., start * up // down :] + offset


def _compute_rate_ratio(fs: float, new_fs: float) -> tuple[int, int]:
    """Return the upsampling and the downsampling factor."""
    fs, new_fs = check_positive("fs", fs), check_positive("the new rate", new_fs)
    if is_same_rate(fs, new_fs):
        return 1, 1
    return Fraction(new_fs / fs).limit_denominator(MAX_DOWNSAMPLING_FACTOR).as_integer_ratio()


def _resample_polyphase(signal: np.ndarray, up: int, down: int) -> np.ndarray:
    from scipy.signal import resample_poly  # slow to import

    return resample_poly(signal, up, down, axis=-1, padtype="edge")
