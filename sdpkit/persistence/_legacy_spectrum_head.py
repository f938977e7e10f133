"""Inference for saved spectrum and dual-stream models whose feature weights depend on the noise.

Release 0.2 and earlier trained such models. These classes only predict, and must never change.
A refit replaces them with the current head.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import grey_opening, uniform_filter1d
from scipy.special import softmax

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._spectrogram_statistics import (
    SpectrogramStatistics,
    compute_spectrogram_statistics,
)

_RENAME_EXTRACTOR_FIELDS = rename_fields(
    tone_parts="tone_width_divisor",
    floor_parts="floor_width_divisor",
    tilt_parts="tilt_width_divisor",
    given="input_scale",
    wanted="reference_scale",
    flicker_mean_="mean_level_std_",
    clean_share_="clean_noise_fraction_",
)


@saved_as("spectrum_mixer", [_RENAME_EXTRACTOR_FIELDS])
@dataclass(eq=False, repr=False, kw_only=True)
class LegacyFeatureExtractor:
    """Features whose weights follow each window's fraction of white noise."""

    tone_removal: float
    tilt_removal: float
    line_weight: float
    noise_weight: float
    flicker_weight: tuple[float, float]
    max_noise_share: float
    n_bands: int
    embedding_weight: float
    tone_width_divisor: int
    floor_width_divisor: int
    tilt_width_divisor: int
    input_scale: IntensityScale
    reference_scale: IntensityScale

    def make_head(self, svm: Any, gate: LegacyNoveltyGate | None = None) -> LegacySpectrumHead:
        """Return the object that an estimator's migration stores as ``spectrum_head_``."""
        return LegacySpectrumHead(self, svm, gate)

    def compute_features(self, statistics: SpectrogramStatistics, network: Any) -> np.ndarray:
        """Return ``(n, features)``: spectral shape, level variation, noise and any embedding."""
        (spectrum, level_std), state = statistics, vars(self)
        n_frequencies = spectrum.shape[2]
        noise_fraction, excess_noise = self.estimate_noise(spectrum)
        cleanness = (1 - excess_noise) ** 2
        noisiness = (1 - cleanness) ** 2

        tone_width = n_frequencies // self.tone_width_divisor | 1
        tones = spectrum - grey_opening(spectrum, (1, 1, tone_width))
        shape = spectrum - self.tone_removal * cleanness * tones
        tilt = uniform_filter1d(shape, n_frequencies // self.tilt_width_divisor)
        shape -= self.tilt_removal * tilt
        shape += self.line_weight * noisiness * np.exp(spectrum * (math.log(10) / 20))

        level_weight = np.interp(noisiness, (0, 1), self.flicker_weight)
        blocks = [
            shape - shape.mean(axis=2, keepdims=True),
            level_weight * (level_std - state["mean_level_std_"]),
            self.noise_weight * np.minimum(noise_fraction, self.max_noise_share),
        ]
        if network:
            embedding = (network.embedding - state["embedding_mean_"]) * state["embedding_scale_"]
            blocks.append(self.embedding_weight * cleanness.mean(axis=1) * embedding)
        flat_blocks = (block.reshape(len(block), -1) for block in blocks)
        return np.hstack([block / np.sqrt(block.shape[1]) for block in flat_blocks])

    def estimate_noise(self, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(n, planes, 1)``: the white noise's fraction of the power, and its excess.

        The excess is 0 for a clean training window, and 1 for white noise.
        """
        smoothed = uniform_filter1d(spectrum, max(1, spectrum.shape[2] // self.floor_width_divisor))
        fraction = 10 ** (np.minimum(smoothed.min(axis=2, keepdims=True), 0) / 10)
        clean = vars(self)["clean_noise_fraction_"]
        return fraction, np.maximum(fraction - clean, 0) / np.maximum(1 - clean, 1e-6)


def _upgrade_gate_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    rename_fields(
        span_db="distance_range_db",
        majority="min_probability",
        min_noise="min_excess_noise",
        doubt="probability_smoothing",
        known_="references_",
        known_squares_="squared_norms_",
        scatter_="baseline_squared_distance_",
    )(params, state)
    params["tilt_width_divisor"] = 2


@saved_as("strangeness", [_upgrade_gate_version_1])
@dataclass(eq=False, repr=False, kw_only=True)
class LegacyNoveltyGate:
    """The weights of the modulation branch: for a spectrum's novelty, and for its noise."""

    distance_range_db: tuple[float, float]
    max_weight: float
    min_probability: float
    min_excess_noise: float
    noise_weight: float
    probability_smoothing: float
    tilt_width_divisor: int

    def compute_factors(
        self, spectra: np.ndarray, excess_noise: np.ndarray, branch_proba: np.ndarray
    ) -> np.ndarray:
        """Return the factors ``(n, classes)`` on the SVM's probabilities."""
        state = vars(self)
        shape = spectra - uniform_filter1d(spectra, spectra.shape[2] // self.tilt_width_divisor | 1)
        shape -= shape.mean(axis=2, keepdims=True)
        vectors = (shape.reshape(len(shape), -1) / np.sqrt(shape[0].size)).astype(np.float32)
        squared_distances = (-2 * vectors) @ state["references_"].T + state["squared_norms_"]
        squared_distances += np.einsum("nf,nf->n", vectors, vectors)[:, None]
        excess = squared_distances.min(axis=1).astype(float) - state["baseline_squared_distance_"]
        distances = np.sqrt(np.maximum(excess, 0))[:, None]

        novelty_weights = np.interp(distances, self.distance_range_db, (0, self.max_weight))
        noise_weights = self.noise_weight * excess_noise * (excess_noise > self.min_excess_noise)
        confidence = np.maximum(branch_proba - self.min_probability, 0)
        noise_factors = (branch_proba + self.probability_smoothing) ** noise_weights[:, None]
        return np.exp(novelty_weights * confidence) * noise_factors


@saved_as("legacy_spectrum_head")
@dataclass(eq=False, repr=False)
class LegacySpectrumHead:
    """The extractor, its SVM and its gate, with the prediction interface of ``SpectrumHead``."""

    extractor: LegacyFeatureExtractor
    svm: Any
    gate: LegacyNoveltyGate | None

    def predict_proba(self, images: np.ndarray, network: Any = None) -> np.ndarray:
        """Return ``(n, classes)`` for STFT images, given any ``NetworkOutputs``."""
        extractor = self.extractor
        scales = extractor.input_scale, extractor.reference_scale
        statistics = compute_spectrogram_statistics(images, *scales, extractor.n_bands)
        proba = self.svm.predict_proba(extractor.compute_features(statistics, network))
        if self.gate is None:
            return proba
        excess_noise = extractor.estimate_noise(statistics.spectrum)[1].mean(axis=(1, 2))
        branch_proba = softmax(network.modulation_logits, axis=1)
        proba *= self.gate.compute_factors(statistics.spectrum, excess_noise, branch_proba)
        return proba / proba.sum(axis=1, keepdims=True)
