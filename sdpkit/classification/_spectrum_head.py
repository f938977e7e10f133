"""Classification of STFT images by their mean spectrum, alone or together with a network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sdpkit._utils.registry import saved_as
from sdpkit.classification._least_squares_svm import FeaturePartition, LeastSquaresSVM
from sdpkit.classification._novelty_gate import NoveltyGate
from sdpkit.classification._training_set import WindowSet
from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._spectra import average_bands
from sdpkit.signal._spectrogram_statistics import (
    SpectrogramStatistics,
    compute_spectrogram_statistics,
)

DEFAULT_C, DEFAULT_GAMMA = 50.0, 0.7
SUBBAND_COUNTS = (4, 16)  # of the partitions of the spectrum that have their own kernels
MAX_SPECTRUM_WINDOWS = 10_000  # more add little accuracy


class NetworkOutputs(NamedTuple):
    """What a ``StreamCNN`` computes for ``n`` images."""

    embedding: np.ndarray  # (n, hidden_size)
    logits: np.ndarray  # (n, classes), of all branches together
    modulation_logits: np.ndarray | None  # (n, classes), if there is a modulation branch


@saved_as("spectrum_tuning")
@dataclass(frozen=True, kw_only=True)
class SpectrumTuning:
    """The tuned values of :class:`SpectrumHead`. They are the same at any noise level."""

    scale: IntensityScale = field(default_factory=IntensityScale)  # of the images that are reduced
    n_shape_bands: int = 128  # of the spectrum in dB; narrower bands add only estimation error
    # Each feature block adds its mean square to a squared distance. The spectrum in dB weighs 1.
    amplitude_weight: float = 3.0  # of the amplitude spectrum, which has unit RMS
    min_amplitude_rms: float = 1e-3  # keeps that normalisation finite for a flat spectrum
    level_std_weight: float = 0.5  # of the band levels' standard deviations in dB
    # The SVM scores a class from about 0 to 1. A network's probabilities are added to that.
    network_weight: float = 0.15
    modulation_weight: float = 10.0  # at full novelty, of the probability above the minimum
    min_modulation_probability: float = 0.6
    inverse_temperature: float = 8.0  # of the softmax over the scores


@saved_as("spectrum_head")
@dataclass(eq=False, repr=False, kw_only=True)
class SpectrumHead:
    """A least-squares SVM on three time averages of each window's spectrogram.

    The spectrum in dB describes the resonances, including the weak ones. The amplitude spectrum
    describes the strongest peaks, which remain under noise. The variation of the band levels in
    time tells impacts from steady vibration. Robustness comes from the augmented training windows,
    and from kernels on sub-bands, of which interference leaves some intact.
    """

    input_scale: IntensityScale = field(default_factory=IntensityScale)
    n_bands: int = 16
    novelty_gate: NoveltyGate | None = None  # for a network that has a modulation branch
    tuning: SpectrumTuning = field(default_factory=SpectrumTuning)

    def fit(
        self,
        image_chunks: Iterable[np.ndarray],
        windows: WindowSet,
        rng: np.random.Generator,
        *,
        C: float,
        kernel: str,
        gamma: float,
    ) -> Self:
        """Fit to the images ``(n, planes, frequencies, frames)`` of ``windows``, in chunks."""
        statistics = [self.compute_statistics(images) for images in image_chunks]
        features = np.concatenate(list(map(self.compute_features, statistics)))
        block_shapes = [block.shape[1:] for block in self._compute_blocks(statistics[0])]
        partitions = [_make_subband_partition(block_shapes, count) for count in SUBBAND_COUNTS]
        self.svm_ = LeastSquaresSVM.fit(
            features, windows, rng, C=C, kernel=kernel, gamma=gamma, partitions=partitions
        )
        if self.novelty_gate:
            self.novelty_gate.fit(np.concatenate(list(map(self._compute_shape, statistics))), rng)
        return self

    def predict_proba(
        self, images: np.ndarray, network: NetworkOutputs | None = None
    ) -> np.ndarray:
        """Return ``(n, classes)`` for ``(n, planes, frequencies, frames)``."""
        statistics, tuning = self.compute_statistics(images), self.tuning
        scores = self.svm_.compute_scores(self.compute_features(statistics))
        if network:
            scores += tuning.network_weight * softmax(network.logits, axis=1)
        if network and self.novelty_gate:
            novelty = self.novelty_gate.compute_novelty(self._compute_shape(statistics))
            excess = softmax(network.modulation_logits, axis=1) - tuning.min_modulation_probability
            scores += tuning.modulation_weight * novelty[:, None] * np.maximum(excess, 0)
        return softmax(tuning.inverse_temperature * scores, axis=1)

    def compute_statistics(self, images: np.ndarray) -> SpectrogramStatistics:
        """Reduce ``(n, planes, frequencies, frames)`` on the ``input_scale`` over time."""
        scales = self.input_scale, self.tuning.scale
        return compute_spectrogram_statistics(images, *scales, self.n_bands)

    def compute_features(self, statistics: SpectrogramStatistics) -> np.ndarray:
        """Return ``(n, features)``: the flattened blocks, each divided by the root of its size."""
        flat_blocks = (block.reshape(len(block), -1) for block in self._compute_blocks(statistics))
        return np.hstack([block / math.sqrt(block.shape[1]) for block in flat_blocks])

    def _compute_blocks(self, statistics: SpectrogramStatistics) -> list[np.ndarray]:
        """Return ``(n, planes, bands)`` each: the dB and amplitude spectra, and level variation."""
        amplitude = np.exp(statistics.spectrum * np.float32(math.log(10) / 20))
        amplitude -= amplitude.mean(axis=2, keepdims=True)
        rms = np.sqrt(np.square(amplitude).mean(axis=2, keepdims=True))
        return [
            self._compute_shape(statistics),
            amplitude * (self.tuning.amplitude_weight / (rms + self.tuning.min_amplitude_rms)),
            self.tuning.level_std_weight * statistics.level_std,
        ]

    def _compute_shape(self, statistics: SpectrogramStatistics) -> np.ndarray:
        """Return the spectrum ``(n, planes, bands)`` in dB, less its mean."""
        shape = average_bands(statistics.spectrum, self.tuning.n_shape_bands)
        return shape - shape.mean(axis=2, keepdims=True)


def _make_subband_partition(
    block_shapes: Sequence[tuple[int, ...]], n_subbands: int
) -> FeaturePartition:
    """Group the features of blocks ``(planes, bands)`` by frequency.

    The spectrum in dB, which is the first block, is centred in each group. So a group ignores how
    interference in other sub-bands changes the window's level.
    """
    columns, offset = [], 0
    for n_planes, n_bands in block_shapes:
        n_columns = n_subbands * math.ceil(n_bands / n_subbands)  # repeats bands to divide evenly
        bands = (np.arange(n_columns) * n_bands // n_columns).reshape(n_subbands, -1)
        columns.append(np.hstack([offset + plane * n_bands + bands for plane in range(n_planes)]))
        offset += n_planes * n_bands
    return FeaturePartition(np.hstack(columns), n_centered=columns[0].shape[1])
