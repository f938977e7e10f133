"""Class activation maps of any convolutional module."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate


class LayerOutput(NamedTuple):
    """What one call of a layer returned: ``(n, filters, *size)``."""

    layer: nn.Module
    activations: torch.Tensor


def compute_class_activation_maps(
    compute_logits: Callable[[torch.Tensor], torch.Tensor],
    branches: list[nn.Module],
    inputs: torch.Tensor,
    class_indices: list[int] | None,
    layer: str | None,
    average_gradients: bool,
) -> tuple[np.ndarray, list[int]]:
    """Return maps ``(n, branches, *size)`` of ``(n, planes, *size)``, and their class indices.

    ``compute_logits`` runs the module that holds the ``branches``. They keep the hooks that this
    function adds, so the module must be a copy. ``layer`` is a name within each branch.
    """
    outputs: list[list[LayerOutput]] = [[] for _ in branches]
    for branch, branch_outputs in zip(branches, outputs, strict=True):
        for submodule in branch.modules():
            submodule.register_forward_hook(partial(_record_output, branch_outputs, inputs.ndim))
    logits = compute_logits(inputs.requires_grad_().clone())  # even if all weights are frozen
    selected = [_select_activations(*pair, layer) for pair in zip(branches, outputs, strict=True)]
    if class_indices is None:
        class_indices = logits.argmax(dim=1).tolist()
    score = logits[np.arange(len(logits)), class_indices].sum()  # the rows are independent

    maps, mode = [], "bilinear" if inputs.ndim == 4 else "linear"
    all_gradients = torch.autograd.grad(score, selected, materialize_grads=True)
    for activations, gradients in zip(selected, all_gradients, strict=True):
        if average_gradients:
            gradients = gradients.mean(dim=tuple(range(2, inputs.ndim)), keepdim=True)
        relevance = (gradients.conj() * activations.detach()).real.sum(dim=1, keepdim=True).relu()
        maps.append(interpolate(relevance, inputs.shape[2:], mode=mode))
    return torch.cat(maps, dim=1).numpy(), class_indices


def _record_output(outputs: list[LayerOutput], ndim: int, layer: Any, _: Any, output: Any) -> Any:
    """Record a feature map of several positions. Later layers get a copy, which they may modify."""
    if getattr(output, "ndim", None) != ndim or output[0, 0].numel() == 1:
        return output
    outputs.append(LayerOutput(layer, output))
    return output.clone()


def _select_activations(
    branch: nn.Module, outputs: list[LayerOutput], layer: str | None
) -> torch.Tensor:
    """Return the output of ``layer``, or else the last one in the last convolution's shape."""
    if layer is not None:
        names = {submodule: name for name, submodule in branch.named_modules()}
        by_name = {names[output.layer]: output.activations for output in outputs}
        if layer not in by_name:
            raise ValueError(f"layer must be one of {list(by_name)} or None, not {layer!r}.")
        return by_name[layer]
    convolved = [output for output in outputs if isinstance(output.layer, nn.Conv1d | nn.Conv2d)]
    if not convolved:
        raise ValueError(
            f"Grad-CAM needs a convolution whose output has several positions, but "
            f"{type(branch).__name__} has none. Name another layer with layer=."
        )
    shape = convolved[-1].activations.shape
    return next(output for _, output in reversed(outputs) if output.shape == shape)
