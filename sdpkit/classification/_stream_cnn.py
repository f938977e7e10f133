"""The convolutional network of both papers: one branch for each stream of planes."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from sdpkit.classification._modulation_branch import ModulationSpectrumBranch, UninitializedLinear

MIN_RELATIVE_STD = 1e-6  # a plane that varies less, relative to the largest mean, is constant


class _UninitializedConv2d(nn.Conv2d):
    def reset_parameters(self) -> None:
        """Do not use torch's global generator: ``StreamCNN`` initialises the weights."""


class _SlicedMaxPool2d(nn.Module):
    """Max-pooling for inference. It is three times as fast as torch's, which stores indices too."""

    def __init__(self, kernel_size: Any) -> None:
        super().__init__()
        self.kernel_size = kernel_size  # (height, width), each 1 or 2

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if self.kernel_size[0] == 2:
            maps = torch.maximum(maps[:, :, :-1:2], maps[:, :, 1::2])
        if self.kernel_size[1] == 2:
            maps = torch.maximum(maps[..., :-1:2], maps[..., 1::2])
        return maps


class StreamCNN(nn.Module):
    """The torch module of both papers: convolutional branches, a dense layer and an output.

    Its methods take float32 images of the shape ``(n, planes, height, width)``.

    Parameters
    ----------
    input_shape : (int, int, int)
        Planes, height and width of the images.
    n_classes : int
        Width of the output.
    streams : sequence of int, default=None
        Number of planes per branch. None is one branch.
    filters : sequence of int, default=(16, 32, 32)
        Number of filters in each block. A block is a 3 x 3 convolution, 2 x 2 max-pooling and ReLU.
    stride : int or (int, int), default=2
        Stride of the first convolution, whose kernel grows to cover it.
    batch_norm : bool, default=True
        Normalise after each convolution.
    time_pooling : bool, default=False
        Average each branch's output over the columns.
    hidden_size : int, default=64
        Width of the dense layer.
    rhythm : {None, "rows", "columns"}, default=None
        Pass the last stream to the modulation branch, which classifies the repetition rate of
        impacts and adds its logits to the output. The value is the time axis of those planes.
    seed : int, default=None
        Seed of the initial weights. None draws them from torch's global generator.
    rhythm_options : dict, default=None
        Replacements for the modulation branch's tuned values, such as ``n_frequencies`` (at most
        256 modulation frequencies) and ``hidden_size`` (32).

    Examples
    --------
    >>> StreamCNN((2, 32, 32), n_classes=4, streams=(1, 1))(torch.zeros(5, 2, 32, 32)).shape
    torch.Size([5, 4])
    """

    # Model files store the weights under the names of the buffers and layers.
    shift: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        n_classes: int,
        streams: Sequence[int] | None = None,
        filters: Sequence[int] = (16, 32, 32),
        stride: int | Sequence[int] = 2,
        batch_norm: bool = True,
        time_pooling: bool = False,
        hidden_size: int = 64,
        rhythm: str | None = None,
        seed: int | None = None,
        *,
        rhythm_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        n_planes, *size = input_shape
        self.streams = list(streams or [n_planes])
        self.convolved_streams = self.streams[:-1] if rhythm else self.streams
        if not self.convolved_streams:
            raise ValueError(f"rhythm needs two streams or more, not streams={streams!r}.")
        self.time_pooling, self.time_axis, self.has_transposed_kernels = time_pooling, rhythm, False
        self.register_buffer("shift", torch.zeros(sum(self.streams), *size, dtype=torch.float32))
        self.register_buffer("scale", torch.ones(sum(self.streams), 1, 1, dtype=torch.float32))

        self.branches, n_features = nn.ModuleDict(), 0
        for number, stream_planes in enumerate(self.convolved_streams, 1):
            branch, height, width = _build_branch(stream_planes, size, filters, stride, batch_norm)
            self.branches[f"stream_{number}"] = branch
            n_features += filters[-1] * height * (1 if time_pooling else width)
        self.rhythm = None
        if rhythm:
            n_times, options = size[0 if rhythm == "rows" else 1], rhythm_options or {}
            self.rhythm = ModulationSpectrumBranch(self.streams[-1], n_times, n_classes, options)
        self.dense = UninitializedLinear(n_features, hidden_size)
        self.output = UninitializedLinear(hidden_size, n_classes)
        self.float()

        seed = int(torch.randint(2**31, ())) if seed is None else seed
        generator, self._rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
        for layer in self.modules():
            if isinstance(layer, _UninitializedConv2d | UninitializedLinear):
                nn.init.kaiming_uniform_(layer.weight, a=5**0.5, generator=generator)  # as torch
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        self.branches.to(memory_format=torch.channels_last)

    def standardize_like(self, images: np.ndarray) -> None:
        """Centre inputs on the mean of ``images``, and scale each plane to unit variance."""
        mean = images.mean(axis=(0, 3) if self.time_pooling else 0, keepdims=True, dtype=float)[0]
        std = np.sqrt(np.mean((images - mean) ** 2, axis=(0, 2, 3)))[:, None, None]
        scale = 1 / np.where(std > MIN_RELATIVE_STD * np.abs(mean).max(), std, 1)
        self.scale.copy_(torch.from_numpy(scale))
        self.shift.copy_(torch.from_numpy(-mean * scale))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits ``(n, classes)``."""
        logits = self.output(self.embed(images))
        return logits + self.rhythm_logits(images) if self.rhythm else logits

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        """Return the dense layer's output ``(n, hidden_size)``."""
        n_planes = sum(self.convolved_streams)
        scaled = torch.addcmul(self.shift[:n_planes], images[:, :n_planes], self.scale[:n_planes])
        streams, features = scaled.split(self.convolved_streams, dim=1), []
        for branch, stream in zip(self.branches.values(), streams, strict=True):
            maps = branch(stream.mT).mT if self.has_transposed_kernels else branch(stream)
            features.append((maps.mean(dim=3) if self.time_pooling else maps).flatten(1))
        return self.dense(torch.cat(features, dim=1)).relu()

    def rhythm_logits(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits ``(n, classes)`` of the modulation branch alone."""
        assert self.rhythm
        return self.rhythm(self._get_last_stream(images))

    def extra_loss(self, images: torch.Tensor, y: torch.Tensor) -> torch.Tensor | float:
        """Return the modulation branch's loss for the class indices ``y``, or 0 without one."""
        if not self.rhythm:
            return 0
        return self.rhythm.compute_loss(self._get_last_stream(images), y, self._rng)

    def _get_last_stream(self, images: torch.Tensor) -> torch.Tensor:
        """Return the last stream as ``(n, planes, bands, times)``."""
        stream = images[:, -self.streams[-1] :]
        return stream.transpose(2, 3).contiguous() if self.time_axis == "rows" else stream

    def disable_inplace_layers(self) -> None:
        """Let no layer overwrite its input, so that hooks work on every layer."""
        for layer in self.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = False

    def optimize_for_inference(self) -> None:
        """Merge each batch norm into its convolution, and convolve tall images in transposed form.

        The output is the same, and for tall images over twice as fast. The weights no longer load
        into another ``StreamCNN``.
        """
        branch: Any
        for branch in self.branches.values():
            for name, layer in list(branch.named_children()):
                if isinstance(layer, nn.BatchNorm2d):
                    conv_name = name.replace("norm", "conv")
                    setattr(branch, conv_name, fuse_conv_bn_eval(getattr(branch, conv_name), layer))
                    delattr(branch, name)
                elif isinstance(layer, nn.MaxPool2d):
                    setattr(branch, name, _SlicedMaxPool2d(layer.kernel_size))
            branch.to(memory_format=torch.channels_last)
        if not self.has_transposed_kernels and self.shift.shape[1] > self.shift.shape[2]:
            self.has_transposed_kernels = True
            self.branches.apply(_transpose_layer)


def _transpose_layer(layer: Any) -> None:
    """Swap the height and width axes of a convolution or pooling layer, in place."""
    if isinstance(layer, nn.Conv2d):
        layer.weight = nn.Parameter(layer.weight.mT.clone(memory_format=torch.channels_last))
    for name in ("kernel_size", "stride", "padding"):
        if isinstance(pair := getattr(layer, name, None), tuple):
            setattr(layer, name, pair[::-1])


def _build_branch(
    n_planes: int,
    size: Sequence[int],
    filters: Sequence[int],
    stride: int | Sequence[int],
    batch_norm: bool,
) -> tuple[nn.Sequential, int, int]:
    """Return the convolutional blocks for images of ``size``, and their output height and width."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    height, width = size
    row_stride, column_stride = np.broadcast_to(stride, 2).tolist()
    for block, n_filters in enumerate(filters, 1):
        kernel = (max(3, row_stride | 1), max(3, column_stride | 1))
        padding = (kernel[0] // 2, kernel[1] // 2)
        layers[f"conv_{block}"] = _UninitializedConv2d(
            n_planes, n_filters, kernel, (row_stride, column_stride), padding, bias=not batch_norm
        )
        if batch_norm:
            layers[f"norm_{block}"] = nn.BatchNorm2d(n_filters)
        height, width = -(-height // row_stride), -(-width // column_stride)
        # The height is never pooled down to 1, where batch norm would fail on a single image.
        pool = (2 if height >= 4 else 1, 2 if width >= 2 else 1)
        layers[f"pool_{block}"] = nn.MaxPool2d(pool)
        layers[f"relu_{block}"] = nn.ReLU(inplace=True)  # the same as before pooling, but cheaper
        height, width = height // pool[0], width // pool[1]
        n_planes, row_stride, column_stride = n_filters, 1, 1
    return nn.Sequential(layers), height, width
