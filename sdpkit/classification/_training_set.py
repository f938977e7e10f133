"""The labelled and weighted windows that a classifier trains on, and the validation split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_sample_weight

from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch


@dataclass
class WindowSet:
    """The windows of ``batch`` at ``indices``, each with its class index and its weight."""

    batch: Batch
    indices: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def is_original(self) -> np.ndarray:
        """A mask ``(windows,)`` that is False for an augmented copy."""
        return self.batch.is_original[self.indices]

    @property
    def n_chunks(self) -> int:
        """The number of cache-sized chunks that hold the windows."""
        return math.ceil(len(self) / compute_chunk_size(self.batch))

    def iterate_chunks(self) -> Iterator[np.ndarray]:
        """Yield the windows in order, as ``n_chunks`` arrays."""
        return map(self.batch.take_items, np.array_split(self.indices, self.n_chunks))

    def subsample_classes(self, max_count: int, rng: np.random.Generator) -> WindowSet:
        """Subsample the largest classes at random, to ``max_count`` windows in total.

        Each class keeps its fraction of the total weight. The weights are scaled to a mean of 1.
        """
        counts = np.bincount(self.labels)
        candidate_limits = np.arange(1, min(int(counts.max()), max_count) + 1)
        totals = np.minimum(counts, candidate_limits[:, None]).sum(axis=1)
        class_limit = max(1, int(np.count_nonzero(totals <= max_count)))
        by_class = (np.flatnonzero(self.labels == label) for label in range(len(counts)))
        kept = np.sort(np.concatenate([rng.permutation(part)[:class_limit] for part in by_class]))
        labels = self.labels[kept]
        weights = self.weights[kept] * np.maximum(counts / class_limit, 1)[labels]
        return WindowSet(self.batch, self.indices[kept], labels, weights / weights.mean())


def compute_chunk_size(batch: Batch) -> int:
    """Return the number of the batch's windows that fit the processor's cache."""
    return max(1, CHUNK_SAMPLES // math.prod(batch.item_shape))


def make_window_set(
    batch: Batch,
    classes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    class_weight: Any,
    *,
    include_copies: bool = True,
) -> WindowSet:
    """Return the windows of the rows of non-zero weight. ``labels`` and ``weights`` are per row."""
    is_included = batch.is_original | include_copies
    indices = np.flatnonzero(weights[batch.row_of_item] * is_included)
    if not len(indices):
        raise ValueError("The held-out rows hold only augmented copies. Keep their originals in X.")
    rows = batch.row_of_item[indices]
    class_weights = compute_sample_weight(class_weight, classes[labels[rows]])
    if not class_weights.min() > 0:
        raise ValueError(f"class_weight must be positive, not {class_weight!r}.")
    return WindowSet(batch, indices, labels[rows], class_weights * weights[rows])


def select_validation_rows(
    y: np.ndarray, is_eligible: np.ndarray, groups: Any, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask ``(rows,)`` of whole groups, with about ``fraction`` of each class's rows.

    Only eligible rows count, and without ``groups`` each row is a group. Unlike scikit-learn's
    group splitters, this guarantees every class a row in both training and validation.
    """
    if groups is not None and len(column_or_1d(groups)) != len(y):
        raise ValueError(f"groups must have one entry per row: {len(y)}, not {len(groups)}.")
    rows = np.flatnonzero(is_eligible)
    classes, labels = np.unique(y[rows], return_inverse=True)
    row_groups = rows if groups is None else column_or_1d(groups)[rows]
    group_names, group_indices = np.unique(row_groups, return_inverse=True)
    counts = np.zeros((len(group_names), len(classes)), int)  # of rows, by group and class
    np.add.at(counts, (group_indices, labels), 1)
    total_counts = counts.sum(axis=0)
    target_counts = np.maximum(np.rint(fraction * total_counts), 1)
    selected_counts, selected_groups = np.zeros(len(classes), int), []
    for group in rng.permutation(len(counts)):
        is_needed = counts[group, selected_counts < target_counts].any()
        if is_needed and (selected_counts + counts[group] < total_counts).all():
            selected_counts += counts[group]
            selected_groups.append(group)
    if not selected_counts.all():
        unit = "row" if groups is None else "group"
        label = classes.tolist()[selected_counts.argmin()]
        raise ValueError(
            f"Validation holds out whole {unit}s, and class {label!r} has no {unit} to spare from "
            "training. Cut the recordings into blocks with split_recordings first."
        )
    return np.isin(np.arange(len(y)), rows[np.isin(group_indices, selected_groups)])
