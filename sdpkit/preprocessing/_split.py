"""Splitting recordings into disjoint blocks, for cross-validation in time."""

from typing import Any

import numpy as np

from sdpkit._validation.arrays import Rows, check_signals, check_target, stack_if_equal
from sdpkit._validation.parameters import check_count


def split_recordings(X: Any, y: Any, n_blocks: int = 5) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Cut each recording into disjoint blocks, so that one recording per class can be validated.

    A score on blocks measures how well a model recognises these same recordings. It does not
    carry over to another load, machine or bearing.

    Parameters
    ----------
    X : array-like of shape (rows, times) or (rows, channels, times), or a list of recordings
        Signals.
    y : array-like of shape (rows,)
        Labels.
    n_blocks : int, default=5
        Number of equal blocks per recording. The few samples that are left over are dropped.

    Returns
    -------
    blocks : ndarray or list
        ``rows * n_blocks`` signals.
    y : ndarray
        Each block's label.
    groups : ndarray
        Each block's index in time, so that a group splitter holds out the same interval of
        every recording.

    Examples
    --------
    >>> blocks, y, groups = split_recordings(np.zeros((2, 900)), ["a", "b"], n_blocks=3)
    >>> blocks.shape, y.tolist(), groups.tolist()
    ((6, 300), ['a', 'a', 'a', 'b', 'b', 'b'], [0, 1, 2, 0, 1, 2])
    """
    rows = check_signals(X)
    labels = check_target(y, len(rows))
    check_count("n_blocks", n_blocks)
    blocks = []
    for index, row in enumerate(rows):
        length = row.shape[-1] // n_blocks
        if length == 0:
            raise ValueError(
                f"Row {index} has {row.shape[-1]} samples, fewer than n_blocks={n_blocks}. "
                "Lower n_blocks, or drop the row."
            )
        signal = row[0] if len(row) == 1 else row
        blocks += np.split(signal[..., : length * n_blocks], n_blocks, axis=-1)
    groups = np.tile(np.arange(n_blocks), len(rows))
    return stack_if_equal(blocks), np.repeat(labels, n_blocks), groups
