"""Stage 5: reasons to predict ``"unknown"``. Each function returns one, or an empty string."""

import math
from dataclasses import replace

import numpy as np

from sdpkit._validation.speed import MIN_REVOLUTIONS
from sdpkit.envelope._band_spectra import BandSpectra
from sdpkit.envelope._candidates import N_BANDS, N_SEARCH_ROWS, Candidates
from sdpkit.envelope._depth import (
    compute_broad_depth,
    limit_to_series,
    measure_background_depth,
    sample_depths,
)
from sdpkit.envelope._network import NetworkScores
from sdpkit.envelope._shaft import estimate_shaft_speed
from sdpkit.envelope._tuning import AnalysisConfig, Tuning
from sdpkit.signal._demodulation import Speed
from sdpkit.signal._quality import find_signal_defect, split_into_blocks

MEDIAN_STD_DB = 10 / math.log(10) / math.log(2)  # of a median of noise bins, times sqrt(bins)


def detect_invalid_signal(x: np.ndarray, fs: float, rpm: Speed, tuning: Tuning) -> str:
    """Detect a stopped machine, a dead sensor or dropouts, which prevent any analysis."""
    if not np.any(rpm):
        return "the machine is stopped: its speed is zero"
    if np.ndim(rpm) and np.sum(rpm) / 60 / fs < MIN_REVOLUTIONS:  # a segment of a long row
        return f"the machine is stopped: it turns fewer than {MIN_REVOLUTIONS} times"
    # The level varies with the speed, so blocks are compared only at a constant one.
    n_revolutions = tuning.abstention.dropout_revolutions
    block_size = None if np.ndim(rpm) else round(n_revolutions * 60 / float(rpm) * fs)
    return find_signal_defect(x, block_size, tuning.quality)


def measure_band_levels(spectrum: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Return the median power in dB, which ignores tones, of equal bands of a one-sided FFT."""
    limits = tuning.abstention
    bands = split_into_blocks(np.abs(spectrum), max(1, len(spectrum) // limits.n_bands))
    return 20 * np.log10(np.sort(bands)[:, bands.shape[1] // 2] + np.float32(1e-30))


def detect_pure_noise(
    levels: np.ndarray, n_bins: int, spectra: BandSpectra, config: AnalysisConfig
) -> str:
    """Detect a signal with neither a resonance nor a shaft peak apart from the mains.

    ``levels`` are those of :func:`measure_band_levels`, from an FFT of ``n_bins``. A sensor's own
    noise may rise or fall with the frequency, but a resonance has lower levels on both sides.
    """
    limits, tolerance = config.tuning.abstention, config.speed_tolerance
    below, above = np.minimum.accumulate(levels), np.minimum.accumulate(levels[::-1])[::-1]
    prominence = np.max(levels - np.maximum(below, above))
    noise_std = MEDIAN_STD_DB * math.sqrt(len(levels) / n_bins)
    if prominence > limits.min_prominence_db + limits.prominence_stds * noise_std:
        return ""
    tuning = replace(config.tuning.shaft, mains_weight=0, mains_distances=limits.mains_distances)
    shaft = estimate_shaft_speed(spectra, tolerance, tuning, use_envelopes=False)
    if shaft.score >= tuning.min_score:
        return ""
    return "the sensor is dead or the machine is stopped: the signal is plain noise"


def detect_narrow_bandwidth(levels: np.ndarray, fs: float, config: AnalysisConfig) -> str:
    """Detect a sample rate or a low-pass filter that excludes the resonances of a bearing."""
    is_occupied = levels > levels.max() - config.tuning.abstention.stop_band_db
    bandwidth = fs / 2 * (np.flatnonzero(is_occupied)[-1] + 1) / len(levels)
    if bandwidth >= config.min_bandwidth:
        return ""
    return (
        f"the bandwidth of {bandwidth:.0f} Hz cannot exclude a defect, whose impacts may excite "
        f"only higher frequencies: record acceleration up to {config.min_bandwidth:g} Hz or more, "
        f"at a sample rate of at least {2.56 * config.min_bandwidth:.0f} Hz"
    )


def detect_saturation(x: np.ndarray, tuning: Tuning) -> str:
    """Detect clipping of so many samples that it would flatten a defect's impacts."""
    fraction = np.count_nonzero((x == x.max()) | (x == x.min())) / len(x)
    if fraction <= tuning.abstention.max_clipped_fraction:
        return ""
    return (
        f"{fraction:.0%} of the samples are clipped, which hides impacts: increase the input "
        "range, or use a less sensitive sensor"
    )


def find_explained_orders(
    spectra: BandSpectra, orders: np.ndarray, shaft_speed: float, tuning: Tuning
) -> np.ndarray:
    """Return whether ``orders`` are harmonics of the mains, or of a shaft with a clear peak."""
    fundamentals, limits = spectra.mains_orders, tuning.abstention
    if spectra.signal.interpolate_ratio(np.array(shaft_speed)) > limits.min_shaft_ratio:
        fundamentals = np.append(fundamentals, shaft_speed)
    distances = np.abs(orders[:, None] - fundamentals * np.rint(orders[:, None] / fundamentals))
    tolerances = spectra.envelope.resolution / 2 + limits.harmonic_tolerance * orders
    return distances.min(axis=1, initial=np.inf) < tolerances


def measure_unexplained_depths(
    spectra: BandSpectra, candidates: Candidates, tuning: Tuning
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the orders and depths of the search's series, and the depth of its broad peak.

    A depth is zero if the shaft or the mains explain it, for the broad peak by spectral leakage.
    """
    orders = candidates.frequency[-N_SEARCH_ROWS:].ravel()[:-N_BANDS]  # without the broad peak
    depths = sample_depths(spectra, orders)
    is_explained = find_explained_orders(spectra, orders, candidates.shaft_estimate.speed, tuning)
    leakage = tuning.abstention.leakage_ratio * np.max(depths * is_explained)
    broad_depth = compute_broad_depth(spectra, tuning)
    depths = limit_to_series(spectra, depths, orders, tuning.search)
    return orders, depths * ~is_explained, broad_depth if broad_depth > leakage else 0.0


def detect_unexplained_impacts(
    spectra: BandSpectra,
    candidates: Candidates,
    scores: NetworkScores,
    config: AnalysisConfig,
) -> str:
    """Detect impacts like those of a defect, at any order.

    The network judges their source, and their depth relative to a healthy bearing's adds to that.
    """
    tuning, limits = config.tuning, config.tuning.abstention
    orders, depths, broad_depth = measure_unexplained_depths(spectra, candidates, tuning)
    background = measure_background_depth(spectra, tuning.scoring)
    healthy_depth = math.hypot(tuning.scoring.healthy_depth, limits.background_weight * background)
    ratio = max(depths.max(), broad_depth, tuning.scoring.min_depth) / healthy_depth
    depth_score = min(tuning.scoring.depth_slope * math.log(ratio), limits.max_depth_score)
    defect_score = np.logaddexp.reduce(scores.defect, axis=(1, 2)).mean()
    if defect_score + depth_score < limits.max_defect_score:
        return ""
    if broad_depth > depths.max():
        return (
            "irregular impacts fit no fault: check the recording for lost samples and the speed "
            "for fluctuations, and look for a damaged ball or another source"
        )
    depth_scores = tuning.scoring.depth_slope * np.log(depths + tuning.scoring.min_depth)
    order = orders[np.argmax(scores.race.mean(axis=0).ravel()[: len(orders)] + depth_scores)]
    return (
        f"impacts at {order * spectra.shaft_frequency:.1f} Hz ({order:.2f} orders) fit no fault at "
        "the given speed: check the speed and the geometry, or look for another source"
    )
