"""Framing and filtering of a signal that arrives as consecutive ``(channels, times)`` blocks."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK_SIZE = 2**17  # samples per channel
SETTLING_SAMPLES = 2**16  # history prepended to a block, in which a filter's transient decays

type Stream = Iterable[np.ndarray]


def iterate_blocks(chunks: Stream) -> Iterator[np.ndarray]:
    """Copy chunks of any lengths into float64 blocks of ``BLOCK_SIZE``; the last may be shorter."""
    n_filled = 0
    for chunk in chunks:
        while n_copied := min(chunk.shape[1], BLOCK_SIZE - n_filled):
            if n_filled == 0:
                block = np.empty((len(chunk), BLOCK_SIZE))
            block[:, n_filled : n_filled + n_copied] = chunk[:, :n_copied]
            chunk, n_filled = chunk[:, n_copied:], (n_filled + n_copied) % BLOCK_SIZE
            if n_filled == 0:
                yield block
    if n_filled:
        yield block[:, :n_filled]


def filter_stream(blocks: Stream, apply_filter: Callable) -> Iterator[np.ndarray]:
    """Apply a causal filter of ``(1, channels, times)`` arrays to each block, by overlap-save."""
    history = None
    for block in blocks:
        extended = block if history is None else np.hstack([history, block])
        filtered = np.asarray(apply_filter(extended[None]))
        if filtered.shape != (1, *extended.shape):
            raise ValueError(
                "The steps before the segmenter must keep the shape, but one changes "
                f"{(1, *extended.shape)} to {filtered.shape}."
            )
        yield filtered[0, :, -block.shape[1] :]
        history = extended[:, -SETTLING_SAMPLES:]


def iterate_windows(blocks: Stream, size: int, hop: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of start indices ``(n,)`` and windows ``(n, channels, size)``.

    Windows start every ``hop`` samples. If samples remain, one more window ends at the last.
    """
    buffer, length, next_start = None, 0, 0
    for block in blocks:
        buffer = block if buffer is None else np.hstack([buffer, block])
        length += block.shape[1]
        starts = np.arange(next_start, length - size + 1, hop)
        if len(starts):
            buffer_start = length - buffer.shape[1]
            windows = sliding_window_view(buffer, size, axis=1).swapaxes(0, 1)
            yield starts, windows[next_start - buffer_start :: hop]
            buffer, next_start = buffer[:, -size:], starts[-1] + hop
    if buffer is None or length < size:
        raise ValueError(
            f"The recording has {length} samples at the model's rate, fewer than one window of "
            f"{size}. Record for longer."
        )
    if next_start - hop + size < length:
        yield np.array([length - size]), buffer[None, :, -size:]


def iterate_segments(blocks: Stream, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield start indices and segments ``(channels, size)``, or the whole of a shorter signal.

    The last segment ends at the last sample, and so may overlap the one before.
    """
    buffered: list[np.ndarray] = []
    length = next_start = 0
    for block in blocks:
        buffered.append(block)
        length += block.shape[1]
        if length - next_start >= size:
            buffer = np.hstack(buffered)
            while length - next_start >= size:
                yield next_start, buffer[:, next_start - length :][:, :size]
                next_start += size
            buffered = [buffer[:, -size:]]
    if length == 0:
        raise ValueError("The recording has 0 samples. Record for longer.")
    if length > next_start:
        yield max(0, length - size), np.hstack(buffered)[:, -size:]
