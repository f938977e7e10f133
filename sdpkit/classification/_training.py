"""A training run as a classifier's parameters specify it: length, optimiser and callbacks."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from skorch.callbacks import EarlyStopping, LRScheduler
from tqdm.auto import tqdm

from sdpkit.classification._device import resolve_device, use_deterministic_kernels
from sdpkit.classification._history import convert_to_fractional_epochs
from sdpkit.classification._mini_batches import MiniBatchSampler, WindowDataset
from sdpkit.classification._net import TrainingNet, make_net
from sdpkit.classification._training_set import WindowSet

if TYPE_CHECKING:
    from sdpkit.classification._torch import TorchClassifier

MIN_HISTORY_LENGTH = 10  # a fit of fewer epochs is recorded in fractions of an epoch
WARMUP_FRACTION = 0.1  # of all steps, under the cosine schedule


def train_module(
    classifier: TorchClassifier,
    module: torch.nn.Module,
    training: WindowSet,
    validation: WindowSet | None,
    augment_batch: Callable[[torch.Tensor], torch.Tensor],
    rng: np.random.Generator,
) -> TrainingNet:
    """Train ``module`` in place, and return the skorch net that holds it and the history."""
    if names := {"iterator_train", "iterator_valid"} & set(classifier.net_params or ()):
        raise ValueError(
            f"net_params must not hold {sorted(names)}, since the classifier draws its own "
            "mini-batches. Augment in the module's forward, or in an earlier step."
        )
    steps_per_epoch = math.ceil(len(training) / classifier.batch_size)
    n_steps = classifier._count_steps(steps_per_epoch)
    steps_per_record = steps_per_epoch  # each record of the history is an epoch to skorch
    if classifier.max_epochs is None:
        steps_per_record = min(steps_per_epoch, math.ceil(n_steps / MIN_HISTORY_LENGTH))
    net = configure_net(classifier, module, _list_callbacks(classifier, n_steps))
    net.max_epochs = math.ceil(n_steps / steps_per_record)

    device = resolve_device(classifier.device)
    sampler = MiniBatchSampler(training.batch, device, rng)
    batch_size = min(int(classifier.batch_size), len(training))
    batches = (
        (augment_batch(windows), labels)
        for windows, labels in islice(sampler.generate_batches(training, batch_size), n_steps)
    )
    training_data = WindowDataset(  # each record continues where the last stopped
        training.batch, training.indices, training.labels, lambda: islice(batches, steps_per_record)
    )
    validation_data = sampler.make_validation_dataset(validation) if validation else None
    # One bar for the whole fit: skorch's ProgressBar starts a new one in each epoch.
    bar = tqdm(total=n_steps, desc="Training", unit="step", disable=not classifier.verbose)
    with bar, use_deterministic_kernels(device):
        net.train_on_datasets(training_data, validation_data, bar)
    if steps_per_record < steps_per_epoch:
        convert_to_fractional_epochs(net.history, steps_per_epoch)
    return net


def configure_net(classifier: TorchClassifier, module: Any, callbacks: list[Any]) -> TrainingNet:
    """Return an initialised net of ``module``, with the classifier's optimiser and criterion."""
    options = {
        "optimizer": classifier.optimizer or torch.optim.Adam,
        "criterion": classifier.criterion or torch.nn.CrossEntropyLoss,
        "lr": float(classifier.learning_rate),
        "batch_size": int(classifier.batch_size),
        "classes": np.arange(len(classifier.classes_)),
        "device": resolve_device(classifier.device),
    }
    if not classifier.optimizer:  # the fused kernel rejects complex parameters
        options["optimizer__fused"] = all(map(torch.is_floating_point, module.parameters()))
    if not classifier.criterion:
        options["criterion__label_smoothing"] = classifier.label_smoothing
    # The module is built already, and skorch rejects the parameters of absent callbacks.
    excluded = ("module__",) if callbacks else ("module__", "callbacks__")
    net_params = classifier.net_params or {}
    options |= {key: value for key, value in net_params.items() if not key.startswith(excluded)}
    return make_net(module, callbacks, **options)


def _list_callbacks(classifier: TorchClassifier, n_steps: int) -> list[Any]:
    """Return the user's callbacks, and those for ``schedule`` and ``early_stopping``."""
    callbacks = list(classifier.callbacks or ())
    unnamed = (entry[1] if isinstance(entry, tuple | list) else entry for entry in callbacks)
    has_scheduler = any(isinstance(callback, LRScheduler) for callback in unnamed)
    if classifier.schedule == "cosine" and not has_scheduler:
        factor = partial(_compute_cosine_factor, n_steps)
        policy = torch.optim.lr_scheduler.LambdaLR
        callbacks.append(("schedule", LRScheduler(policy, lr_lambda=factor, step_every="batch")))
    if classifier.early_stopping:
        early_stopping = EarlyStopping(patience=classifier.patience, threshold=0, load_best=True)
        callbacks.append(("early_stopping", early_stopping))
    return callbacks


def _compute_cosine_factor(n_steps: int, step: int) -> float:
    """Return the learning rate's factor: a linear warm-up, and a cosine decay to zero."""
    progress = (step + 0.5) / n_steps
    return min(progress / WARMUP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2
