"""The search for periodic impacts at any order, which needs no geometry."""

import numpy as np

from sdpkit.envelope._band_spectra import BandSpectra, NormalizedSpectra
from sdpkit.envelope._shaft import ShaftEstimate
from sdpkit.envelope._tuning import SearchTuning, Tuning
from sdpkit.signal._interpolation import find_parabola_vertex
from sdpkit.signal._spectra import average_bands

MIN_FLOOR_RATIO = 1e-3  # added to a power ratio before its logarithm


def search_orders(
    spectra: BandSpectra, shaft: ShaftEstimate, count: int, tuning: Tuning
) -> np.ndarray:
    """Return the ``(count,)`` orders that are most probably those of a bearing defect.

    All but two are the fundamentals of the strongest harmonic series away from the shaft's
    harmonics. One is that of the strongest other series, since a fault's order can be nearly an
    integer. The last is the highest broad peak, as from irregular or interrupted impacts.
    """
    envelope, weights = spectra.envelope, tuning.candidates.harmonic_weights
    orders = find_peak_orders(envelope, *tuning.search.order_range)
    harmonics = np.outer(np.arange(1, len(weights) + 1), orders)
    ratios = envelope.interpolate_ratio(harmonics) / tuning.candidates.noise_ratio
    ranked = orders[np.argsort(-np.dot(weights, np.log1p(ratios)))]

    distance = np.abs(ranked - shaft.speed * np.rint(ranked / shaft.speed)) / envelope.resolution
    is_synchronous = distance < tuning.candidates.duplicate_distance
    is_synchronous &= shaft.score > tuning.shaft.min_score
    chosen = np.argsort(is_synchronous, kind="stable")[: count - 2]
    series = np.r_[ranked[chosen], np.delete(ranked, chosen)[:1]]
    return np.r_[np.resize(series, count - 1), _find_broad_peak(envelope, tuning.search)]


def find_peak_orders(envelope: NormalizedSpectra, low: float, high: float) -> np.ndarray:
    """Return the orders of the local maxima from ``low`` to ``high``, including the highest bin."""
    first, last = np.clip(envelope.find_bins(np.array([low, high])), 1, envelope.n_bins - 2)
    log_ratio = np.log(envelope.max_ratio[first - 1 : last + 2] + MIN_FLOOR_RATIO)
    left, center, right = log_ratio[:-2], log_ratio[1:-1], log_ratio[2:]
    (peaks,) = np.nonzero((center >= np.maximum(left, right)) | (center == center.max()))
    offsets = find_parabola_vertex(left[peaks], center[peaks], right[peaks]).clip(-1, 1)
    return (first + peaks + offsets) * envelope.order_step


def measure_broad_levels(
    envelope: NormalizedSpectra, tuning: SearchTuning, n_intervals: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge bins of geometric intervals, and the mean log power ``(bands, intervals)``.

    Narrow peaks count little in a mean of logarithms.
    """
    edges = np.unique(envelope.find_bins(np.geomspace(*tuning.order_range, n_intervals + 1)))
    return edges, average_bands(np.log(envelope.power[:, : edges[-1]] + np.float32(1e-12)), edges)


def _find_broad_peak(envelope: NormalizedSpectra, tuning: SearchTuning) -> float:
    """Return the order at which a band's spectrum most exceeds its median over two intervals."""
    edges, levels = measure_broad_levels(envelope, tuning, tuning.n_intervals)
    levels -= np.median(levels, axis=1, keepdims=True)
    best = (levels[:, :-1] + levels[:, 1:]).max(axis=0) * np.sqrt(edges[2:] - edges[:-2])
    return float(edges[1 + best.argmax()] * envelope.order_step)
