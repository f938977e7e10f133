"""The skorch net that trains a module on prepared mini-batches."""

import math
from typing import Any, ClassVar, Self

import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, LRScheduler, PassthroughScoring
from tqdm.auto import tqdm

from sdpkit.classification._mini_batches import WindowDataset
from sdpkit.classification._torch_module import get_logits


class TrainingNet(NeuralNetClassifier):
    """skorch's classifier, with a module's ``extra_loss(X, y)`` and each mini-batch's accuracy.

    It holds no reference to the data, so a callback can pickle it at any time.
    """

    # The module is passed as an instance, so it is on the device like `module_`.
    cuda_dependent_attributes_: ClassVar[list[str]] = ["module"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # skorch passes these options to torch for the tensors inside the pickle too, which torch
        # cannot read with weights_only. The caller trusts the pickle; files keep the restriction.
        super().__setstate__(state | {"torch_load_kwargs": {"weights_only": False}})
        self.torch_load_kwargs = state["torch_load_kwargs"]

    def initialize_optimizer(self, *args: Any, **kwargs: Any) -> Self:
        super().initialize_optimizer(*args, **kwargs)
        if torch.device(self.device).type == "cpu":
            # In each step torch asks whether a CUDA graph is being captured, which starts CUDA.
            self.optimizer_.__dict__["_accelerator_graph_capture_health_check"] = lambda: None
        return self

    def infer(self, x: Any, **fit_params: Any) -> Any:
        output = super().infer(x, **fit_params)
        return tuple(output) if isinstance(output, tuple) else output  # skorch fails on subclasses

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Any:
        if type(self.criterion_).__module__.startswith("torch."):  # others get the whole output
            y_pred = get_logits(y_pred)
        loss = super().get_loss(y_pred, y_true, X=X, training=training)
        if training and hasattr(self.module_, "extra_loss"):
            return loss + self.module_.extra_loss(X.to(loss.device), y_true.to(loss.device))
        return loss

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        """Run skorch's loop, but wait for the device only at its end, to read the metrics."""
        if iterator is None:
            return
        has_batch_reader = any(_reads_batches(callback) for _, callback in self.callbacks_)
        records = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch, **fit_params)
            predicted = get_logits(step["y_pred"]).argmax(dim=1)
            record = self.history[-1]["batches"][-1]
            record[f"{prefix}_loss"] = step["loss"].detach()
            record[f"{prefix}_batch_size"] = len(predicted)
            record[f"{prefix}_acc"] = (predicted == batch[1].to(predicted.device)).sum()
            records.append(record)
            if has_batch_reader:
                _fetch_metrics([record], prefix)
            self.notify("on_batch_end", batch=batch, training=training, **step)
        if not has_batch_reader:
            _fetch_metrics(records, prefix)
        self.history.record(f"{prefix}_batch_count", len(records))

    def train_on_datasets(
        self, training: WindowDataset, validation: WindowDataset | None, bar: tqdm
    ) -> None:
        """Run ``partial_fit``'s steps, but propagate Ctrl-C, which skorch would suppress."""
        self.notify("on_train_begin", X=training, y=None)
        try:
            for _ in range(self.max_epochs):
                self._run_epoch(training, validation, bar)
        except KeyboardInterrupt:  # EarlyStopping raises it too
            stoppers = (entry for _, entry in self.callbacks_ if isinstance(entry, EarlyStopping))
            if not any(stopper.misses_ == stopper.patience for stopper in stoppers):
                raise
        self.notify("on_train_end", X=training, y=None)

    def _run_epoch(
        self, training: WindowDataset, validation: WindowDataset | None, bar: tqdm
    ) -> None:
        datasets = {"dataset_train": training, "dataset_valid": validation}
        self.notify("on_epoch_begin", **datasets)
        self.run_single_epoch(training.iterate_batches(), True, "train", self.train_step)
        if validation is not None:
            batches = validation.iterate_batches()
            self.run_single_epoch(batches, False, "valid", self.validation_step)
        self.notify("on_epoch_end", **datasets)
        record = self.history[-1]
        if not math.isfinite(record["train_loss"]):
            raise ValueError("Training diverged: the loss is not finite. Lower learning_rate.")
        bar.set_postfix(loss=record["train_loss"], refresh=False)
        bar.update(record["train_batch_count"])


def make_net(module: torch.nn.Module, callbacks: list[Any], **options: Any) -> TrainingNet:
    """Return an initialised net that records accuracies, prints nothing and holds out no data."""
    train_accuracy = PassthroughScoring("train_acc", lower_is_better=False, on_train=True)
    callbacks = [("train_acc", train_accuracy), *callbacks]
    defaults = {
        "train_split": None,
        "predict_nonlinearity": _compute_probabilities,
        "verbose": 0,
        "callbacks__print_log": None,
        # skorch's default calls scikit-learn's scorer, which takes longer than a short epoch.
        "callbacks__valid_acc": PassthroughScoring("valid_acc", lower_is_better=False),
    }
    return TrainingNet(module, callbacks=callbacks, **defaults | options).initialize()


def _reads_batches(callback: Callback) -> bool:
    """Return whether a callback may need each mini-batch's metrics as numbers at once."""
    return type(callback).on_batch_end not in (Callback.on_batch_end, LRScheduler.on_batch_end)


def _fetch_metrics(records: list[dict[str, Any]], prefix: str) -> None:
    """Replace the records' tensors of loss and correct count with the loss and the accuracy."""
    loss_key, accuracy_key = f"{prefix}_loss", f"{prefix}_acc"
    for record in records:
        record[loss_key] = record[loss_key].item()
        record[accuracy_key] = record[accuracy_key].item() / record[f"{prefix}_batch_size"]


def _compute_probabilities(output: Any) -> torch.Tensor:
    return get_logits(output).softmax(dim=1)
