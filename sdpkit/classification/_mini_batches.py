"""The mini-batches of a fit, and the datasets that skorch and its callbacks receive."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from skorch.dataset import Dataset

from sdpkit._validation.arrays import Batch
from sdpkit.classification._device import to_tensor
from sdpkit.classification._training_set import WindowSet, compute_chunk_size

MAX_GPU_MEMORY_FRACTION = 0.5  # of the free memory, for a copy of all windows

type MiniBatch = tuple[torch.Tensor, torch.Tensor]  # windows and class indices


@dataclass(eq=False, repr=False)
class WindowDataset(Dataset):
    """The windows of ``batch`` at ``indices``, and their class indices ``y``.

    Training reads whole mini-batches from ``iterate_batches``. Callbacks may read the windows as
    those of any skorch dataset, which does not advance the training's mini-batches.
    """

    batch: Batch
    indices: np.ndarray
    y: np.ndarray
    iterate_batches: Callable[[], Iterator[MiniBatch]]

    @cached_property
    def X(self) -> np.ndarray:
        """A float32 copy of all windows."""
        return np.asarray(self.batch.take_items(self.indices), np.float32)

    def __getitem__(self, index: int) -> tuple[np.ndarray, Any]:
        return self.batch.take_items(self.indices[[index]])[0].astype(np.float32), self.y[index]

    def __len__(self) -> int:
        return len(self.indices)


def sample_by_weight(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``count`` shuffled indices, in proportion to ``weights``, by systematic resampling."""
    order = rng.permutation(len(weights))
    cumulative = np.cumsum(weights[order])
    points = (np.arange(count) + rng.random()) * cumulative[-1] / count
    return rng.permutation(order[np.searchsorted(cumulative, points).clip(max=len(order) - 1)])


def _copy_to_gpu(batch: Batch, device: torch.device) -> torch.Tensor | None:
    """Return all windows as one tensor on a CUDA device, or None if they do not fit."""
    shape, (free_bytes, _) = (len(batch), *batch.item_shape), torch.cuda.mem_get_info(device)
    if math.prod(shape) * torch.float32.itemsize > MAX_GPU_MEMORY_FRACTION * free_bytes:
        return None
    try:
        windows = torch.empty(shape, dtype=torch.float32, device=device)
    except torch.OutOfMemoryError:  # another process took the memory first
        return None
    for chunk in batch.list_chunks(compute_chunk_size(batch)):
        windows[chunk] = to_tensor(batch.take_items(chunk), device)
    return windows


class MiniBatchSampler:
    """Sample mini-batches on ``device``. The windows are copied to a GPU once, if they fit.

    Weights set how often a window is sampled, not its weight in the loss, so a rare class appears
    in every mini-batch.
    """

    def __init__(self, batch: Batch, device: torch.device, rng: np.random.Generator) -> None:
        self.batch, self.device, self.rng = batch, device, rng
        self.gpu_copy = _copy_to_gpu(batch, device) if device.type == "cuda" else None

    def generate_batches(self, training: WindowSet, batch_size: int) -> Iterator[MiniBatch]:
        """Yield full mini-batches without end. The windows are sampled anew for each epoch."""
        epoch_size = math.ceil(len(training) / batch_size) * batch_size
        while True:
            epoch = sample_by_weight(training.weights, epoch_size, self.rng)
            for selection in epoch.reshape(-1, batch_size):
                yield self._load_batch(training, selection)

    def make_validation_dataset(self, validation: WindowSet) -> WindowDataset:
        """Return a dataset whose windows are sampled once, and are the same in each iteration."""
        sample = sample_by_weight(validation.weights, len(validation), self.rng)
        chunks = np.array_split(sample, validation.n_chunks)
        return WindowDataset(
            self.batch,
            validation.indices[sample],
            validation.labels[sample],
            lambda: (self._load_batch(validation, chunk) for chunk in chunks),
        )

    def _load_batch(self, window_set: WindowSet, selection: np.ndarray) -> MiniBatch:
        indices, labels = window_set.indices[selection], window_set.labels[selection]
        targets = to_tensor(labels, self.device, np.int64)
        if self.gpu_copy is None:
            return to_tensor(self.batch.take_items(indices), self.device), targets
        return self.gpu_copy[to_tensor(indices, self.device, np.int64)], targets
