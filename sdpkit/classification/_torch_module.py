"""Storing and running any torch module: its weights and its outputs."""

import math
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import torch

from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import Batch
from sdpkit.classification._device import (
    CPU,
    limit_threads,
    seed_global_generators,
    select_prediction_device,
    to_tensor,
)
from sdpkit.classification._grad_cam import compute_class_activation_maps
from sdpkit.classification._stream_cnn import StreamCNN

OPERATIONS_PER_INPUT_VALUE = 100  # for scaling, pooling and other layers without weights


def _add_rhythm_options(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Store the modulation branch's tuned values, which were constants in version 1."""
    if params["settings"].get("rhythm") and params["builder"] is StreamCNN:
        params["settings"]["rhythm_options"] = {
            "n_frequencies": 64,
            "hidden_size": 32,
            "intensity_gain": 2.3,
            "window_gain": 10,
            "mean_removal": 0.5,
            "feature_gain": 3,
        }


@saved_as("network", [_add_rhythm_options])
@dataclass(eq=False, repr=False)
class TrainedNetwork:
    """The module ``builder(**settings)`` as NumPy ``weights``, which need no pickle and no GPU."""

    settings: dict[str, Any]
    weights: dict[str, np.ndarray]  # the state dict; empty before training
    builder: Any = StreamCNN

    _operation_count = 0  # cached; 0 until it is needed

    def __post_init__(self) -> None:
        self._modules: dict[tuple[torch.device, bool], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_modules": {}}

    def select_device(self, name: str, batch: Batch) -> torch.device:
        """Return the device on which a classifier with ``device=name`` predicts ``batch``."""
        return select_prediction_device(
            name, lambda: len(batch) * self._count_operations(batch.item_shape)
        )

    def run_module(
        self, function: Callable, windows: np.ndarray, device: torch.device
    ) -> np.ndarray:
        """Return ``function(module, windows)``, computed on ``device`` without gradients."""
        module = self.module(device, optimized=True)
        with torch.inference_mode():
            return function(module, to_tensor(windows, device)).cpu().numpy()

    def _count_operations(self, input_shape: tuple[int, ...]) -> int:
        """Estimate the work of predicting one window, in multiply-adds."""
        if not self._operation_count:
            count = count_multiply_adds(self.build_module(), input_shape)
            self._operation_count = count + OPERATIONS_PER_INPUT_VALUE * math.prod(input_shape)
        return self._operation_count

    def seed_torch(self, seed: int, device: torch.device = CPU) -> AbstractContextManager:
        """Return a context that seeds torch's global generators, if the module uses them."""
        has_private_generator = self.builder is StreamCNN and self.settings.get("seed") is not None
        return nullcontext() if has_private_generator else seed_global_generators(seed, device)

    def initialize_module(self, sample: np.ndarray, n_classes: int) -> Any:
        """Return an untrained module that is standardised to, and checked on, these windows."""
        module = self.builder(**self.settings)
        if hasattr(module, "standardize_like"):
            module.standardize_like(sample)
        check_module_output(module, sample[:2], n_classes)
        return module

    def build_module(self) -> Any:
        """Return a new module with these weights, on the CPU."""
        # The caller's random state must not advance, and the weights must allow gradients.
        with self.seed_torch(0), torch.inference_mode(False):
            module = self.builder(**self.settings)
            load_weights(module, self.weights)
        return module

    def module(self, device: torch.device | str = "cpu", *, optimized: bool = False) -> Any:
        """Return the cached torch module on ``device``, in evaluation mode.

        An ``optimized`` ``StreamCNN`` has the same output, but other layers and activations.
        """
        key = torch.device(device), optimized
        if key not in self._modules:
            module = self.build_module().eval()
            if isinstance(module, StreamCNN) and optimized:
                module.optimize_for_inference()
            elif isinstance(module, StreamCNN):
                module.disable_inplace_layers()
            self._modules[key] = module.to(device)
        return self._modules[key]

    def list_branch_planes(self) -> list[range] | None:
        """Return the input planes of each convolutional branch, or None if all planes share one."""
        module = self.module()
        if not isinstance(module, StreamCNN):
            return None
        return list(starmap(range, pairwise(accumulate(module.convolved_streams, initial=0))))

    def compute_grad_cam(
        self,
        inputs: np.ndarray,
        class_indices: list[int] | None = None,
        layer: str | None = None,
        average_gradients: bool = False,
    ) -> tuple[np.ndarray, list[int]]:
        """Return maps ``(n, branches, *size)`` of ``(n, planes, *size)``, and their class indices.

        By default those are the largest logits'. :class:`GradCAMDisplay` describes the maps.
        """
        with limit_threads(1), torch.inference_mode(False), torch.enable_grad():
            module = self.build_module().eval()
            return compute_class_activation_maps(
                partial(compute_logits, module),
                list(module.branches.values()) if isinstance(module, StreamCNN) else [module],
                to_tensor(inputs, CPU),
                class_indices,
                layer,
                average_gradients,
            )


def convert_to_arrays(state_dict: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return a copy of a state dict of tensors or arrays, as NumPy arrays."""
    arrays = {}
    for name, values in state_dict.items():
        if isinstance(values, torch.Tensor):
            dtype = torch.float32 if values.dtype == torch.bfloat16 else values.dtype  # for NumPy
            values = values.to(dtype).numpy(force=True)
        arrays[name] = np.array(values, order="C")
    return arrays


def load_weights(module: torch.nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    """Copy a state dict of NumPy arrays into ``module``."""
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def get_logits(output: Any) -> Any:
    """Return a module's output, or the first item of a sequence, or a mapping's ``"logits"``."""
    if isinstance(output, Mapping):
        return output.get("logits")
    return output[0] if isinstance(output, tuple | list) else output


def compute_logits(module: Any, windows: torch.Tensor) -> torch.Tensor:
    """Return the logits ``(n, classes)`` of ``n`` windows, without the module's other outputs."""
    return get_logits(module(windows))


@torch.no_grad()
def check_module_output(module: Any, windows: np.ndarray, n_classes: int) -> None:
    """Require that a module on the CPU maps ``n`` windows to logits ``(n, n_classes)``."""
    output = module.eval()(to_tensor(windows, CPU))
    logits = get_logits(output)
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        raise ValueError(
            "The module must return real logits: a tensor, the first item of a tuple, or the entry "
            f"'logits' of a dict. Got {getattr(logits, 'dtype', type(output).__name__)}."
        )
    if logits.shape != (len(windows), n_classes):
        raise ValueError(
            f"The module must return one logit per class, of the shape {len(windows), n_classes}, "
            f"not {tuple(logits.shape)}. Let its constructor take n_classes, and return the logits "
            "before any other output."
        )
    if logits.min() >= 0 and (logits.sum(dim=1) - 1).abs().max() < 1e-5:
        raise ValueError("The module must return logits, not probabilities. Remove its softmax.")


@torch.no_grad()
def count_multiply_adds(module: Any, input_shape: tuple[int, ...]) -> int:
    """Count those of the convolutions and linear layers for one window. Hooks stay on ``module``.

    torch's own counter takes over a second to import its compiler.
    """
    counts = []
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv1d | torch.nn.Conv2d):
            layer.register_forward_hook(
                lambda layer, _, output: counts.append(output.numel() * layer.weight[0].numel())
            )
    module.eval()(torch.zeros(1, *input_shape, dtype=torch.float32))
    return sum(counts)


def compute_embedding(module: Any, windows: torch.Tensor) -> torch.Tensor:
    """Return ``module.embed``, or else the last linear layer's input, or else the logits."""
    if hasattr(module, "embed"):
        return module.embed(windows)
    thread_id, linear_inputs = threading.get_ident(), []

    def record_input(_: Any, inputs: Any) -> None:
        if threading.get_ident() == thread_id:  # other threads may run the same module
            linear_inputs.append(inputs[0])

    linear_layers = (layer for layer in module.modules() if isinstance(layer, torch.nn.Linear))
    hooks = [layer.register_forward_pre_hook(record_input) for layer in linear_layers]
    try:
        logits = compute_logits(module, windows)
    finally:
        for hook in hooks:
            hook.remove()
    return (linear_inputs[-1] if linear_inputs else logits).flatten(1)
