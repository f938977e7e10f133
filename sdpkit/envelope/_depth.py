"""Modulation depths: the amplitudes of an envelope's peaks, as fractions of its mean."""

import numpy as np

from sdpkit.envelope._band_spectra import HANN_BANDWIDTH, BandSpectra
from sdpkit.envelope._candidates import Candidates
from sdpkit.envelope._order_search import measure_broad_levels
from sdpkit.envelope._tuning import DepthTuning, ScoringTuning, SearchTuning, Tuning


def compute_candidate_depths(
    spectra: BandSpectra, candidates: Candidates, tuning: DepthTuning
) -> np.ndarray:
    """Return the depth ``(bands, faults, candidates)`` of the fundamental, across its width."""
    envelope, frequency = spectra.envelope, candidates.frequency
    fraction = np.where(candidates.fault_type == "ball", tuning.ball_half_width, tuning.half_width)
    half_width = np.maximum(fraction * frequency, tuning.min_half_width * envelope.resolution)
    first, last = envelope.find_bins(np.array([frequency - half_width, frequency + half_width]))
    used = slice(last.max() + 1)
    excess = envelope.power[:, used] - tuning.integrated_noise_ratio * envelope.floor[:, used]
    cumulative = excess.cumsum(axis=1, dtype=float)
    peak_sum = cumulative[:, last] - cumulative[:, np.maximum(first - 1, 0)]
    power = peak_sum * envelope.order_step / envelope.resolution
    power *= spectra.band_weights[:, None, None] / HANN_BANDWIDTH
    return np.sqrt(power.clip(min=0))


def sample_depths(spectra: BandSpectra, orders: np.ndarray, half_width: int = 1) -> np.ndarray:
    """Return the maxima of ``spectra.depths`` within ``half_width`` bins of ``orders``."""
    bins = np.add.outer(spectra.envelope.find_bins(orders), np.arange(-half_width, half_width + 1))
    return spectra.depths.take(bins, mode="clip").max(axis=-1)


def limit_to_series(
    spectra: BandSpectra,
    depths: np.ndarray,
    orders: np.ndarray,
    tuning: SearchTuning,
) -> np.ndarray:
    """Limit the ``depths`` at ``orders`` by their second harmonics, which impacts always have."""
    second_depths = sample_depths(spectra, 2 * orders, half_width=2)
    return np.minimum(depths, tuning.max_harmonic_ratio * second_depths)


def compute_broad_depth(spectra: BandSpectra, tuning: Tuning) -> float:
    """Return the depth of the strongest broad peak, as from irregular or interrupted impacts."""
    envelope = spectra.envelope
    edges, log_levels = measure_broad_levels(
        envelope, tuning.search, tuning.search.n_intervals // 2
    )
    levels = np.exp(log_levels)
    excess = (levels - np.median(levels, axis=1, keepdims=True)) * np.diff(edges)
    power = excess.max(axis=1) * spectra.band_weights
    return float(np.sqrt(power.max() * envelope.order_step / envelope.resolution / HANN_BANDWIDTH))


def measure_background_depth(spectra: BandSpectra, tuning: ScoringTuning) -> float:
    """Return the depth of the shaft's and the cage's modulation, which raises a healthy race's."""
    background = spectra.depths[: spectra.envelope.find_bins(tuning.background_max_order)].max()
    return min(float(background), tuning.max_background_depth)
