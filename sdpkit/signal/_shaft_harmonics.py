"""Identification of the shaft's harmonic series in order-tracked reference signals.

The signals are ``(rows, samples)``: the vibration, then its envelopes. Frequencies are in orders of
a nominal speed. Each candidate for the shaft frequency has six features, whose weighted sum is its
log-likelihood (a conditional logit model). ``scripts/fit_shaft_weights.py`` fits the weights
to simulated machines. The other constants were chosen on the benchmark's development rigs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft
from scipy.ndimage import convolve1d, maximum_filter1d

from sdpkit.signal._spectra import compute_periodogram, estimate_noise_floor
from sdpkit.signal._speed_profile import FLOOR_WIDTH_ORDERS, find_local_maxima

FEATURE_WEIGHTS = {
    "low_harmonics": 1.9,  # peaks at 1x and 2x, in the signal or in an envelope
    "complete_series": 0.55,  # the lowest of the signal's peaks at 1x, 2x and 3x
    "harmonics": 0.36,  # the signal's peaks at all HARMONICS
    "impacts": -0.3,  # the envelopes' peaks at 3x to 12x, as if the candidate were a fault's
    "subharmonics": -0.27,  # peaks between them, as if the candidate were a shaft's 2x or 3x
    "log_frequency": -0.99,  # bearings, gears and vanes multiply the shaft frequency
}
OUTSIDE_PRIOR = 0.075  # the prior of a candidate outside the limits, over that of one inside
# A series of which the result is a harmonic has a higher prior, as from a wrong pole count.
FUNDAMENTAL_PRIOR, HARMONIC_TOLERANCE = 0.5, 0.01
MIN_PEAK_SCORE, MIN_LOG_LIKELIHOOD = 0.8, 3  # noise rarely reaches them; the first is 8 dB
# Looseness and rubs produce a whole series at half the speed, far weaker at 1x than at 2x.
HALF_ORDER_RATIO = 200  # in power: a series above it competes, but is never the result

# The features.
SEGMENT_REVOLUTIONS, ZERO_PADDING = 64, 2  # of the Welch spectrum; FFT over segment length
MIN_RELATIVE_FLOOR = 1e-8  # of the highest power: under it are window leakage and rounding errors
N_SIDELOBES = 16  # of the window, to each side: the last is under MIN_RELATIVE_FLOOR
MIN_PEAK_RATIO = 2  # in power, to the noise floor: a lower peak scores 0
HARMONICS = np.arange(1, 25)
LOW_HARMONIC_WEIGHT = 5  # of 1x and 2x in locating a series; the others have 1
# Alternatives lie within these factors of the limits, and within the upper one of the result.
# Further up, most machines have a gear's or a bearing's series, which does not refute the result.
LOWER_EXTENSION, UPPER_EXTENSION = 5, 3
MIN_CYCLES = 4  # per segment, of the lowest candidate
LOG_STEP, CANDIDATE_RADIUS = 0.001, 20  # of the logarithmic frequency axis; in its points
# That axis reaches from a third of the lowest candidate to the last harmonic of the highest.
LOWER_MARGIN, UPPER_MARGIN = (round(math.log(ratio) / LOG_STEP) for ratio in (3, HARMONICS[-1]))


class Candidates(NamedTuple):
    """Harmonic series that may be the shaft's."""

    orders: np.ndarray  # (n,): their fundamental frequencies
    features: np.ndarray  # (n, features), in the order of FEATURE_WEIGHTS
    log_likelihoods: np.ndarray  # (n,)
    has_peak: np.ndarray  # (n, 2): whether 1x and 3x reach MIN_PEAK_SCORE
    is_half_order: np.ndarray  # (n,): whether HALF_ORDER_RATIO is exceeded


def find_candidates(
    signals: np.ndarray, samples_per_revolution: float, low: float, high: float
) -> Candidates:
    """Return the series with a peak at their fundamental, in and around ``low`` to ``high``."""
    size = min(signals.shape[1], round(SEGMENT_REVOLUTIONS * samples_per_revolution))
    power, _, bins_per_order = compute_segment_spectra(signals, size, samples_per_revolution)
    power, resolution = power.mean(axis=1), samples_per_revolution / size
    ratios = divide_by_floor(power, bins_per_order, signals.shape[1] / size)
    ratios[power < _estimate_leakage(power)] = 0

    first = max(low / LOWER_EXTENSION, MIN_CYCLES * resolution)
    n_points = round(math.log(high * UPPER_EXTENSION / first) / LOG_STEP)
    axis = first * np.exp(LOG_STEP * np.arange(-LOWER_MARGIN, n_points + UPPER_MARGIN))
    spectra = (ratios[0], ratios[1:].max(axis=0))
    peaks = np.array([_score_peaks(row, bins_per_order, axis, resolution) for row in spectra])
    indices, centers = _locate_series(peaks)
    orders, features = axis[LOWER_MARGIN + centers], _compute_features(peaks, axis)[indices]
    odd_peaks = _select_multiples(peaks.max(axis=0), [1, 3]).T[indices]
    bins = np.outer((1, 2), orders) * bins_per_order
    first_power, second_power = np.interp(bins, np.arange(power.shape[1]), power[0])
    return Candidates(
        orders,
        features,
        log_likelihoods=features @ list(FEATURE_WEIGHTS.values()),
        has_peak=odd_peaks >= MIN_PEAK_SCORE,
        is_half_order=second_power > HALF_ORDER_RATIO * first_power,
    )


def select_candidate(candidates: Candidates, low: float, high: float) -> tuple[float, float]:
    """Return the likeliest order from ``low`` to ``high``, and its posterior probability.

    They are NaN and 0 if no series within these limits is detected. Other series compete with it
    if they have a peak at 1x or 3x, since otherwise they mostly repeat the peaks of their 2x.
    """
    orders, _, log_likelihoods, has_peak, is_half_order = candidates
    is_inside = (low <= orders) & (orders <= high)
    is_eligible = is_inside & _is_detected(candidates) & ~is_half_order
    if not is_eligible.any():
        return math.nan, 0.0
    best = np.where(is_eligible, log_likelihoods, -np.inf).argmax()
    ratios = orders[best] / orders
    is_fundamental = np.abs(ratios - np.rint(ratios)) < HARMONIC_TOLERANCE * ratios
    is_fundamental &= has_peak[:, 0] & ~is_half_order
    is_near = ratios * UPPER_EXTENSION > 1 - HARMONIC_TOLERANCE
    priors = np.select([is_inside, is_fundamental, is_near], [1, FUNDAMENTAL_PRIOR, OUTSIDE_PRIOR])
    weights = priors * has_peak.any(axis=1) * np.exp(log_likelihoods)
    return orders[best], weights[best] / weights.sum()


def rank_candidates(candidates: Candidates) -> np.ndarray:
    """Return the orders of the detected series at any speed, the likeliest first."""
    ranking = np.argsort(-candidates.log_likelihoods)
    return candidates.orders[ranking[_is_detected(candidates)[ranking]]]


def _is_detected(candidates: Candidates) -> np.ndarray:
    """Return a mask of the candidates that noise does not explain, whatever their frequency."""
    frequency_terms = FEATURE_WEIGHTS["log_frequency"] * np.log(candidates.orders)
    is_likely = candidates.log_likelihoods - frequency_terms >= MIN_LOG_LIKELIHOOD
    return is_likely & candidates.has_peak[:, 0]


def compute_segment_spectra(
    signals: np.ndarray, size: int, samples_per_revolution: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the power ``(..., segments, bins)``, the segments' starts, and the bins per order.

    The segments have ``size`` samples, and overlap by half or more.
    """
    n_samples, n_fft = signals.shape[-1], fft.next_fast_len(ZERO_PADDING * size, real=True)
    starts = np.linspace(0, n_samples - size, math.ceil(2 * n_samples / size) - 1).astype(int)
    segments = sliding_window_view(signals, size, axis=-1)[..., starts, :]
    window = np.hanning(size).astype(np.float32)
    power = compute_periodogram(segments, window, detrend="mean", n_fft=n_fft)
    return power, starts, n_fft / samples_per_revolution


def divide_by_floor(power: np.ndarray, bins_per_order: float, n_averaged: float = 1) -> np.ndarray:
    """Return the ratio of ``(..., bins)``, each a mean of ``n_averaged`` spectra, to its floor."""
    rows = power.reshape(-1, power.shape[-1])
    floor = estimate_noise_floor(rows, round(FLOOR_WIDTH_ORDERS * bins_per_order), n_averaged)
    floor += MIN_RELATIVE_FLOOR * rows.max(axis=1, keepdims=True)
    return power / floor.reshape(power.shape)


def _select_multiples(values: np.ndarray, multiples: ArrayLike) -> np.ndarray:
    """Return ``(multiples, points)`` of values on the logarithmic axis, between its margins.

    On that axis each multiple is a constant number of points from its fundamental.
    """
    shifts = LOWER_MARGIN + np.rint(np.log(multiples) / LOG_STEP).astype(int)
    return sliding_window_view(values, len(values) - LOWER_MARGIN - UPPER_MARGIN)[shifts]


def _compute_features(peaks: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return ``(points, features)`` from the peak scores of the signal and of its envelopes."""
    excess = peaks - [_average_background(row, axis) for row in peaks]
    halves, thirds = (HARMONICS[HARMONICS % divisor > 0] for divisor in (2, 3))
    subharmonics = np.maximum(
        halves**-0.5 @ _select_multiples(excess.sum(axis=0), halves / 2),
        thirds**-0.5 @ _select_multiples(excess.sum(axis=0), thirds / 3),
    )
    return np.column_stack(
        [
            _select_multiples(excess.max(axis=0), [1, 2]).sum(axis=0),
            _select_multiples(peaks[0], [1, 2, 3]).min(axis=0),
            _select_multiples(excess[0], HARMONICS).sum(axis=0),
            _select_multiples(excess[1], HARMONICS[2:12]).sum(axis=0),
            subharmonics.clip(min=0),
            np.log(_select_multiples(axis, 1)),
        ]
    )


def _locate_series(peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices at which the harmonics' summed score has a local maximum, and centres.

    Chance peaks displace a maximum. The centre is the nearby maximum of the cubed scores, in which
    they count for little. Both index the logarithmic axis between its margins.
    """
    sums, cubed_sums = (
        _select_multiples(scores[0], HARMONICS).sum(axis=0)
        + LOW_HARMONIC_WEIGHT * _select_multiples(scores.max(axis=0), [1, 2]).sum(axis=0)
        for scores in (peaks, np.square(peaks) * peaks)
    )
    is_maximum = sums == maximum_filter1d(sums, 2 * CANDIDATE_RADIUS + 1)
    indices = np.flatnonzero(is_maximum & (_select_multiples(peaks.max(axis=0), 1) > 0))
    neighbors = indices[:, None] + np.arange(-CANDIDATE_RADIUS, CANDIDATE_RADIUS + 1)
    neighbors = neighbors.clip(0, len(sums) - 1)
    return indices, neighbors[np.arange(len(indices)), cubed_sums[neighbors].argmax(axis=1)]


def _estimate_leakage(power: np.ndarray) -> np.ndarray:
    """Return a bound on the power that the Hann window's sidelobes add to ``(rows, bins)``."""
    distances = np.arange(2, N_SIDELOBES, 1 / ZERO_PADDING)  # in resolution cells
    sidelobes = (np.pi * distances * (distances**2 - 1)) ** -2
    return convolve1d(power, np.r_[sidelobes[::-1], np.zeros(4 * ZERO_PADDING - 1), sidelobes])


def _score_peaks(
    ratios: np.ndarray, bins_per_order: float, orders: np.ndarray, resolution: float
) -> np.ndarray:
    """Return the score of the nearest peak of ``(bins,)`` at each order, less with its distance.

    The score grows slowly with the peak's height, so that many harmonics outweigh one high peak. It
    is 0 at a distance of ``resolution``. The spectrum's own lobes are wider, and would match a
    fault at 3.05 orders with the third harmonic.
    """
    log_ratios = np.log(ratios / MIN_PEAK_RATIO + 1e-30)
    peaks, centers = find_local_maxima(log_ratios)
    if len(peaks) == 0:
        return np.zeros_like(orders)
    centers /= bins_per_order
    nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, orders)
    distances = (orders - centers[nearest]) / (resolution + LOG_STEP * orders)
    return np.log1p(log_ratios[peaks].clip(min=0))[nearest] * (1 - np.square(distances)).clip(min=0)


def _average_background(scores: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Return the mean of ``(n,)`` scores around each order: what a harmonic scores by chance."""
    integral = np.cumsum(scores * orders * LOG_STEP)
    lower = np.maximum(orders - FLOOR_WIDTH_ORDERS, orders[0])
    upper = np.minimum(orders + FLOOR_WIDTH_ORDERS, orders[-1])
    totals = np.interp(upper, orders, integral) - np.interp(lower, orders, integral)
    return totals / (upper - lower)
