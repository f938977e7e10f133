"""A network branch that classifies the repetition rate of impacts."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, interpolate

# The tuned values that decide a prediction. DualStreamCNNSVC saves them with its network.
DEFAULT_MODULATION_OPTIONS: dict[str, Any] = {
    "n_frequencies": 256,  # the maximum number of modulation frequencies, from 1 cycle per window
    "hidden_size": 32,
    "intensity_gain": 2.3,  # the envelope is exp(gain * intensity): by default power ** (1 / 7)
    "window_gain": 10,  # scales the modulation spectrum before its log1p compression
    "mean_removal": 0.5,  # the fraction of each pooled spectrum's mean that is subtracted from it
    "feature_gain": 3,  # scales the dense layer's input
}
# Training only. Speed changes are natural logarithms of the speed ratio.
MAX_LOAD_SPEED_CHANGE = 0.04  # as caused by another load, which must not change the prediction
OTHER_SPEED_RANGE = (0.12, 0.6)  # at these changes the probabilities must be uniform
UNIFORM_LOSS_WEIGHT = 1.5

MIN_POWER = 1e-30  # keeps the gradient of the square root finite
PLANES_PER_CHUNK = 4  # the temporary arrays of more planes would not fit the processor's cache


class UninitializedLinear(nn.Linear):
    def reset_parameters(self) -> None:
        """Do not use torch's global generator: ``StreamCNN`` initialises the weights."""


class ModulationSpectrumBranch(nn.Module):
    """Classify images ``(n, planes, bands, times)`` by the modulation spectra of their bands.

    Each band's envelope is divided by its mean and Fourier transformed. The mean and the maximum
    of those spectra over the bands are the input of a perceptron with one hidden layer.
    """

    taper: torch.Tensor

    def __init__(self, n_planes: int, n_times: int, n_classes: int, options: dict) -> None:
        super().__init__()
        if unknown := sorted(options.keys() - DEFAULT_MODULATION_OPTIONS):
            expected = list(DEFAULT_MODULATION_OPTIONS)
            raise ValueError(f"The keys of rhythm_options must be in {expected}, not {unknown}.")
        self.options = options = DEFAULT_MODULATION_OPTIONS | options
        self.n_frequencies = min(options["n_frequencies"], n_times // 2)
        sine_window = torch.hann_window(n_times).sqrt()
        self.register_buffer("taper", sine_window * options["window_gain"] / n_times)
        self.dense = UninitializedLinear(2 * n_planes * self.n_frequencies, options["hidden_size"])
        self.output = UninitializedLinear(options["hidden_size"], n_classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits ``(n, classes)``."""
        return self._compute_logits(images.split(PLANES_PER_CHUNK, dim=1))

    def compute_loss(
        self, images: torch.Tensor, y: torch.Tensor, rng: np.random.Generator
    ) -> torch.Tensor:
        """Return the cross entropy to ``y`` at a similar speed, plus that to uniform at another."""
        similar_ratio = math.exp(rng.uniform(-MAX_LOAD_SPEED_CHANGE, MAX_LOAD_SPEED_CHANGE))
        other_ratio = math.exp(rng.uniform(*OTHER_SPEED_RANGE) * rng.choice([-1, 1]))
        logits = self._compute_logits(
            torch.cat([_resample_time(planes, similar_ratio), _resample_time(planes, other_ratio)])
            for planes in images.split(PLANES_PER_CHUNK, dim=1)
        )
        uniform_loss = -logits[len(y) :].log_softmax(dim=1).mean()
        return cross_entropy(logits[: len(y)], y) + UNIFORM_LOSS_WEIGHT * uniform_loss

    def _compute_logits(self, plane_chunks: Iterable[torch.Tensor]) -> torch.Tensor:
        spectra = torch.cat(list(map(self._pool_spectra, plane_chunks)), dim=2).flatten(1, 2)
        centered = spectra - spectra.mean(dim=2, keepdim=True) * self.options["mean_removal"]
        features = self.options["feature_gain"] * centered.flatten(1)
        return self.output(self.dense(features).relu())

    def _pool_spectra(self, images: torch.Tensor) -> torch.Tensor:
        """Return ``(n, 2, planes, frequencies)``: the spectra's mean and maximum over the bands."""
        envelopes = images.mul(self.options["intensity_gain"]).softmax(dim=3)  # of unit sum
        modulation = torch.addcmul(-self.taper, envelopes, self.taper * images.shape[3])
        # This is three times as fast as the complex abs().
        squares = torch.view_as_real(torch.fft.rfft(modulation)).square()
        power = (squares[..., 0] + squares[..., 1])[..., 1 : self.n_frequencies + 1]
        spectra = (power + MIN_POWER).sqrt_().log1p()
        return torch.stack([spectra.mean(dim=2), spectra.amax(dim=2)], dim=1)


def _resample_time(images: torch.Tensor, ratio: float) -> torch.Tensor:
    """Scale the time axis by ``ratio``, above 0.5. The images are continued periodically."""
    repeated = images.flatten(1, 2).repeat(1, 1, 2)
    resampled = interpolate(repeated, scale_factor=ratio, mode="linear")
    return resampled[..., : images.shape[3]].reshape(images.shape)
