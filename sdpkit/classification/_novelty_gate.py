"""The weight of the modulation branch, from a spectrum's distance to the training spectra."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from sdpkit._utils.registry import saved_as

MAX_REFERENCE_WINDOWS = 1000  # training spectra that the gate stores


@saved_as("novelty_gate")
@dataclass(eq=False, repr=False, kw_only=True)
class NoveltyGate:
    """Measure how far a spectrum is from the nearest training spectrum, from 0 to 1.

    On a bearing seen in training, the spectrum identifies the class at any speed, while the
    modulation frequencies are misleading at another speed. On an unseen bearing only they apply.
    """

    distance_range_db: tuple[float, float] = (3.1, 3.7)  # the novelty rises from 0 to 1 across it
    tilt_width_divisor: int = 2  # the tilt is a moving average over the frequencies divided by this

    def fit(self, spectra: np.ndarray, rng: np.random.Generator) -> Self:
        """Store ``(n, planes, frequencies)`` in dB, and their median nearest-neighbour distance."""
        indices = rng.permutation(len(spectra))[:MAX_REFERENCE_WINDOWS]
        self.references_ = self._normalize_spectra(spectra[indices]).astype(np.float32)
        squared_distances = self._compute_squared_distances(self.references_)
        to_nearest_other = np.partition(squared_distances, 1)[:, 1]
        self.baseline_squared_distance_ = float(np.median(to_nearest_other))
        return self

    def compute_novelty(self, spectra: np.ndarray) -> np.ndarray:
        """Return ``(n,)``, from the RMS difference to the nearest reference, less the baseline."""
        nearest = self._compute_squared_distances(self._normalize_spectra(spectra)).min(axis=1)
        distances_db = np.sqrt(np.maximum(nearest - self.baseline_squared_distance_, 0))
        return np.interp(distances_db, self.distance_range_db, (0, 1))

    def _normalize_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Remove level and tilt, which vary with speed. Return vectors whose norm is the RMS."""
        tilt = uniform_filter1d(spectra, spectra.shape[2] // self.tilt_width_divisor | 1)
        shape = spectra - tilt
        shape -= shape.mean(axis=2, keepdims=True)
        return shape.reshape(len(shape), -1) / np.sqrt(shape[0].size)

    def _compute_squared_distances(self, vectors: np.ndarray) -> np.ndarray:
        """Return the squared distances ``(n, references)``, in the references' dtype."""
        vectors = vectors.astype(self.references_.dtype)
        squared_distances = (-2 * vectors) @ self.references_.T
        squared_distances += np.einsum("nf,nf->n", self.references_, self.references_)
        squared_distances += np.einsum("nf,nf->n", vectors, vectors)[:, None]
        return squared_distances
