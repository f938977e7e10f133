"""Stage 3: the features of each candidate that the network reads. None depends on the unit.

Their order, their formulas and all numbers in this module are fixed by ``weights.npz``: any change
requires retraining. In the names, ``f`` is the candidate's frequency, ``x`` its shaft speed, ``c``
the cage frequency, and ``n`` the number of the shaft harmonic nearest to ``f``.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sdpkit.envelope._band_spectra import BandSpectra, EnvelopeStatistics, NormalizedSpectra
from sdpkit.envelope._candidates import FAULT_TYPES, N_HARMONICS, SEARCH_TYPE, Candidates
from sdpkit.envelope._order_search import find_peak_orders
from sdpkit.envelope._shaft import estimate_shaft_speed, score_shaft_speeds
from sdpkit.envelope._tuning import AnalysisConfig
from sdpkit.signal._spectra import average_bands

type Features = dict[str, Any]  # each value broadcasts to (rows, candidates)

# The frequencies at which the spectra are sampled ("probes"), as multiples of (f, x, c).
PROBES = (
    {f"{k}f": (k, 0, 0) for k in (1, 2, 3, 4, 0.5, 1.5)}
    | {f"{k}f{m:+}x": (k, m, 0) for k in (1, 2) for m in (-3, -2, -1, 1, 2, 3)}
    | {f"{k}f{m:+}c": (k, 0, m) for k in (1, 2) for m in (-2, -1, 1, 2)}
    | {f"{m}x": (0, m, 0) for m in (1, 2, 3)}
    | {f"{m}c": (0, 0, m) for m in (1, 2, 3, 4)}
)
PROBE_MULTIPLES = np.array(list(PROBES.values()))
# Further probes: the shaft harmonics around f, and a series whose n-th harmonic is f.
PROBE_NAMES = [*PROBES, "(n-1)x", "nx", "(n+1)x", "2nx", "3nx"]
PROBE_NAMES += ["f/n", "(n-1)f/n", "(n+1)f/n", "(n+2)f/n", "(2n+1)f/n"]
# Edges of adjacent intervals, as multiples of f. The last interval is the reference.
EDGES_BELOW_F = (0.01, 0.05, 0.15, 0.3, 0.45, 0.55, 0.7, 0.85, 0.94, 0.985)
INTERVAL_EDGES = (*EDGES_BELOW_F, 1.015, 1.06, 1.15, 1.3, 1.6, 1.85, 1.97, 2.03, 2.15, 2.6)
INTERVAL_NAMES = [f"from_{edge}f" for edge in INTERVAL_EDGES[:-2]]
SUBHARMONIC_DIVISORS = np.arange(2, 25)[:, None, None]
MIN_SHAFT_DISTANCE = 0.04  # relative: a subharmonic closer to x is the shaft itself
BIN_RANKS = (0, 6, 20, 60)  # from the highest bin of a band
SPACING_RANGE = (0.08, 2.2)  # in orders, of sidebands
SLOW_ORDER_RANGE = (0.08, 0.85)  # of a belt, a cage or a slower shaft
SLOW_MULTIPLES = np.array([-3, -2, -1, 1, 2, 3])[:, None, None]
CAGE_ORDER_RANGE, N_CAGE_GRID_POINTS = (0.3, 0.5), 25
CAGE_HARMONIC_EDGES = (1, 5, 9, 17, 33)  # of groups; an irregular cage has only the lowest
COMB_HARMONICS = np.arange(4, 10)[:, None, None]  # of the shaft, above the probes
MAINS_MULTIPLES = (1, 2, 3, 4, 6)  # half-wave spikes, magnetic forces, a three-phase rectifier
MIN_POWER_FRACTION = 0.003  # of the power at f: any strong peak has weaker companions
NOISE_RATIO = 3  # noise reaches it in one bin of 20

# Scales and limits that compress the features to similar ranges.
RATIO_SCALE, MAX_RATIO, DEPTH_SCALE = 2, 300, 0.05
SPEED_SCALE, MIN_TOLERANCE = 0.01, 0.07  # fractions of the speed
STEPS_PER_RESOLUTION, MAX_HARMONIC_RESOLUTIONS = 10, 5
RELATIVE_DISTANCE_SCALE, MAX_RELATIVE_DISTANCE = 0.002, 0.03
MAX_BAND_ORDERS, MAX_AVERAGED = 300, 4
STATISTIC_OFFSETS = np.array([[0.1], [0.3], [0.005]])  # added before the logarithm


def extract_candidate_features(
    spectra: BandSpectra, candidates: Candidates, config: AnalysisConfig
) -> Features:
    """Return the features by name, in the network's order."""
    return (
        _extract_peak_features(spectra, candidates)
        | _extract_background_features(spectra, candidates)
        | _extract_modulation_features(spectra, candidates)
        | _extract_speed_features(spectra, candidates, config)
        | _extract_context_features(spectra, candidates)
    )


def stack_features(features: Features, candidates: Candidates) -> np.ndarray:
    """Return the network's float32 input ``(rows, candidates, features)``."""
    stacked = np.empty((len(features), *candidates.frequency.shape), np.float32)
    for row, values in zip(stacked, features.values(), strict=True):
        row[:] = values
    return stacked.transpose(1, 2, 0)


def _name_rows(prefix: str, suffixes: Iterable[Any], rows: Iterable[Any]) -> Features:
    return {f"{prefix}_{suffix}": row for suffix, row in zip(suffixes, rows, strict=True)}


def _compress_ratio(ratio: np.ndarray) -> np.ndarray:
    return np.log1p(np.minimum(ratio, MAX_RATIO) / RATIO_SCALE)


def _compress_depth(squared_depth: np.ndarray) -> np.ndarray:
    return np.log1p(np.maximum(squared_depth, 0) / DEPTH_SCALE**2) / 2


def _compress_distance(resolutions: np.ndarray, limit: float) -> np.ndarray:
    return np.log1p(np.minimum(resolutions, limit) * STEPS_PER_RESOLUTION)


def _compress_relative_distance(fraction: np.ndarray) -> np.ndarray:
    return np.log1p(np.minimum(fraction, MAX_RELATIVE_DISTANCE) / RELATIVE_DISTANCE_SCALE)


def _extract_peak_features(spectra: BandSpectra, candidates: Candidates) -> Features:
    """Sample the spectra at the candidate's harmonics and sidebands, and at shaft harmonics."""
    envelope, f, x = spectra.envelope, candidates.frequency, candidates.shaft_speed
    c = candidates.cage_order * f / candidates.nominal_order
    n = np.maximum(np.rint(f / x), 1)
    shaft_harmonics = x * np.array([n - 1, n, n + 1, 2 * n, 3 * n])
    subharmonic_series = f / n * np.array([np.ones_like(n), n - 1, n + 1, n + 2, 2 * n + 1])
    probes = np.tensordot(PROBE_MULTIPLES, [f, x, c], 1)
    orders = np.vstack([probes, shaft_harmonics, subharmonic_series])
    bins = envelope.find_bins(orders)
    ratio = envelope.interpolate_ratio(orders, candidates.band)
    limited_floor = envelope.limited_floor[candidates.band, bins]
    power = ratio * limited_floor
    ratio = np.minimum(ratio, power / (MIN_POWER_FRACTION * power[0] + 1e-12))
    excess = power - envelope.floor[candidates.band, bins]

    harmonic_names, harmonic_bins = PROBE_NAMES[:3], bins[:3]
    band_power, band_floor = envelope.power[:, harmonic_bins], envelope.floor[:, harmonic_bins]
    max_ratio = envelope.max_ratio[harmonic_bins]
    max_excess = (band_power - NOISE_RATIO * band_floor).max(axis=0)
    signal_probes = {"1f": f, "2f": 2 * f, "1x": x, "2x": 2 * x, "f/n": f / n, "2f/n": 2 * f / n}
    signal_ratio = spectra.signal.interpolate_ratio(np.array(list(signal_probes.values())))
    return {
        # In the candidate's band: the ratio and the depth at each probe, and the floor at f.
        **_name_rows("ratio", PROBE_NAMES, _compress_ratio(ratio)),
        **_name_rows("depth", PROBE_NAMES, _compress_depth(excess)),
        "floor_1f": np.log(limited_floor[0]) / 2,
        # At three harmonics: the maxima over all bands, and the depth in the widest band.
        **_name_rows("max_ratio", harmonic_names, _compress_ratio(max_ratio)),
        **_name_rows("max_depth", harmonic_names, _compress_depth(max_excess)),
        **_name_rows("wide_depth", harmonic_names, _compress_depth(band_power[0] - band_floor[0])),
        # The ratio in the spectrum of the signal itself.
        **_name_rows("signal_ratio", signal_probes, _compress_ratio(signal_ratio)),
    }


def _extract_background_features(spectra: BandSpectra, candidates: Candidates) -> Features:
    """Measure the broadened peaks and the other peaks in the candidate's band."""
    envelope, f = spectra.envelope, candidates.frequency
    used_bands, rows = np.unique(candidates.band, return_inverse=True)
    power = envelope.power[used_bands]
    edges = envelope.find_bins(np.multiply.outer(INTERVAL_EDGES, f))
    first = np.minimum(edges[:-1], envelope.n_bins - 2)
    last = np.maximum(edges[1:], first + 1)

    def average_intervals(values: np.ndarray) -> np.ndarray:
        cumulative = values.cumsum(axis=1, dtype=float)
        return (cumulative[rows, last] - cumulative[rows, first]) / (last - first)

    log_mean = np.log(average_intervals(power) + 1e-9)
    mean_log = average_intervals(np.log(power + 1e-9))

    k = SUBHARMONIC_DIVISORS
    neighbors = f * np.array([1 - 1 / k, 1 + 1 / k, 1 + 2 / k, 2 - 1 / k, 2 + 1 / k])
    index = candidates.band, envelope.find_bins(neighbors)
    series_depth = _compress_depth(envelope.power[index] - envelope.floor[index]).mean(axis=0)
    spacing = f / k / candidates.shaft_speed
    is_distinct = (np.abs(spacing - 1) > MIN_SHAFT_DISTANCE) & (spacing > 2 * envelope.resolution)

    sorted_excess = np.sort(power - envelope.floor[used_bands])[:, ::-1]
    ranked_excess = sorted_excess[:, np.minimum(BIN_RANKS, envelope.n_bins - 1)].T[:, rows]
    return {
        # Each interval's mean power over the reference's. An intermittent fault raises it near f.
        **_name_rows("mean_power", INTERVAL_NAMES, log_mean[:-1] - log_mean[-1]),
        # The same for the geometric mean, which ignores narrow peaks.
        **_name_rows("geometric_mean_power", INTERVAL_NAMES, mean_log[:-1] - mean_log[-1]),
        # The depth of the strongest series of spacing f / k, as from a belt or a slower shaft.
        "subharmonic_series_depth": (series_depth * is_distinct).max(axis=0),
        # The depths of the band's highest bins.
        **_name_rows("depth_at_rank", BIN_RANKS, _compress_depth(ranked_excess)),
    }


def _extract_modulation_features(spectra: BandSpectra, candidates: Candidates) -> Features:
    """Relate the candidate to its strongest sidebands, and to the strongest slow modulation."""
    envelope, f, x = spectra.envelope, candidates.frequency, candidates.shaft_speed
    c = candidates.cage_order * f / candidates.nominal_order
    min_order = 2 * envelope.resolution

    def measure_excess(bins: np.ndarray) -> np.ndarray:
        index = candidates.band * envelope.n_bins + bins.clip(0, envelope.n_bins - 1)
        return envelope.power.take(index) - envelope.floor.take(index)

    offsets = np.arange(*envelope.find_bins(np.maximum(SPACING_RANGE, min_order)))[:, None, None]
    center = envelope.find_bins(f)
    pairs = np.minimum(measure_excess(center - offsets), measure_excess(center + offsets))
    spacing = offsets.take(pairs.argmax(axis=0)) * envelope.order_step

    def find_highest_peak(order_range: tuple[float, float]) -> float:
        orders = find_peak_orders(envelope, *np.maximum(order_range, min_order))
        return orders[envelope.max_ratio[envelope.find_bins(orders)].argmax()]

    slow = find_highest_peak(SLOW_ORDER_RANGE)
    cage_like, cage_series = _fit_harmonic_series(envelope, find_highest_peak(CAGE_ORDER_RANGE))
    comb = measure_excess(envelope.find_bins(COMB_HARMONICS * x))

    def compress_offset(order: Any, step: Any) -> np.ndarray:
        distance = np.abs(order - step * np.rint(order / step)) / envelope.resolution
        return _compress_distance(distance, MAX_HARMONIC_RESOLUTIONS)

    return {
        # The strongest pair of sidebands, and its spacing's distance from multiples of x and c.
        "sideband_depth": _compress_depth(pairs.max(axis=0)),
        "sideband_spacing": np.log(spacing / x),
        "sideband_shaft_distance": compress_offset(spacing, x),
        "sideband_cage_distance": compress_offset(spacing, c),
        # The strongest slow modulation, and its distance from the cage's harmonics.
        "slow_depth": _compress_depth(measure_excess(envelope.find_bins(slow))),
        "slow_order": np.log(slow / x),
        "slow_cage_distance": compress_offset(slow, c),
        # The distance of f from its harmonics, and from its sidebands of the shaft's harmonics.
        "slow_harmonic_distance": compress_offset(f, slow),
        "slow_sideband_distance": compress_offset(f + SLOW_MULTIPLES * slow, x).min(axis=0),
        "shaft_comb_depth": _compress_depth(comb).mean(axis=0),
        # The strongest series that may be the cage's, or a belt's or a gear's, which are regular.
        "cage_like_depth": _compress_depth(measure_excess(envelope.find_bins(cage_like))),
        "cage_like_slip": np.arcsinh((cage_like / c - 1) / SPEED_SCALE),
        "cage_like_distance": compress_offset(f, cage_like),
        **_name_rows("cage_like_ratio_from", CAGE_HARMONIC_EDGES[:-1], cage_series),
    }


def _fit_harmonic_series(envelope: NormalizedSpectra, order: float) -> tuple[float, np.ndarray]:
    """Refine a peak's ``order`` by its harmonics. Also return the mean ratio of each group."""
    grid = order + envelope.resolution * np.linspace(-0.25, 0.25, N_CAGE_GRID_POINTS)
    harmonics = np.outer(grid, np.arange(CAGE_HARMONIC_EDGES[-1]))
    ratios = _compress_ratio(envelope.max_ratio[envelope.find_bins(harmonics)])
    groups = average_bands(ratios, np.array(CAGE_HARMONIC_EDGES))
    best = groups.sum(axis=1).argmax()
    return grid[best], groups[best]


def _extract_speed_features(
    spectra: BandSpectra, candidates: Candidates, config: AnalysisConfig
) -> Features:
    """Measure how well the speed supports the candidate, and how near shaft and mains peaks are."""
    f, x, resolution = candidates.frequency, candidates.shaft_speed, spectra.envelope.resolution
    tolerance, tuning = config.speed_tolerance, config.tuning.shaft
    score = score_shaft_speeds(spectra, x, tuning).weighted
    signal_score = score_shaft_speeds(spectra, x, tuning, use_envelopes=False).weighted
    features = {
        "shaft_score": np.log1p(score),  # of the candidate's speed
        "speed_error": np.abs(x - 1) / max(tolerance, MIN_TOLERANCE),  # from the input speed
        "shaft_level": np.log1p(spectra.signal.max_ratio[spectra.signal.find_bins(x)]),
        # The distance of f from the nearest harmonic of the input speed, which may be exact.
        "input_distance": _compress_relative_distance(np.abs(f - np.rint(f)) / f),
    }
    # The cage and other shafts also modulate the envelopes, so only the signal gives other speeds.
    hypotheses: dict[str, tuple[Any, Any]] = {
        "fitted": (x, score),
        "near": estimate_shaft_speed(spectra, tolerance, tuning, use_envelopes=False),
        "far": estimate_shaft_speed(spectra, tuning.wide_tolerance, tuning, use_envelopes=False),
    }
    for name, (estimate, estimate_score) in hypotheses.items():
        speed = np.where(estimate_score > tuning.min_score, estimate, x)
        signal_ratio = spectra.signal.max_ratio[spectra.signal.find_bins(speed)]
        distance = np.abs(f - speed * np.maximum(np.rint(f / speed), 1))
        features |= {
            # At this speed: the slip of f, the shaft's peak, and its score's lead over that of x.
            f"{name}_slip": np.arcsinh((f / candidates.nominal_order / speed - 1) / SPEED_SCALE),
            f"{name}_shaft_ratio": _compress_ratio(signal_ratio),
            f"{name}_score_lead": np.log1p(np.maximum(estimate_score - signal_score, 0)),
            # The distance of f from the nearest shaft harmonic: in resolutions, and relative.
            f"{name}_distance": _compress_distance(distance / resolution, MAX_HARMONIC_RESOLUTIONS),
            f"{name}_relative_distance": _compress_relative_distance(distance / f),
        }
    # The distance of f from mains interference, and of x or 2x from the mains frequency.
    for name, order, multiples in [("f", f, MAINS_MULTIPLES), ("x", x, (1, 0.5))]:
        interference = np.outer(spectra.mains_orders, multiples).ravel()
        distance = np.abs(order[..., None] - interference).min(axis=2, initial=np.inf)
        features[f"mains_distance_{name}"] = _compress_distance(distance / resolution, 1)
    return features


def _extract_context_features(spectra: BandSpectra, candidates: Candidates) -> Features:
    """Describe the fault type, the band and the recording."""
    low, high = spectra.bands[candidates.band].transpose(2, 0, 1) / spectra.shaft_frequency
    max_order = spectra.envelope.n_bins * spectra.envelope.order_step
    statistics = np.log(np.maximum(spectra.statistics, 0) + STATISTIC_OFFSETS)
    return {
        # The fault's type (one-hot) and its order from the geometry.
        **{f"is_{name}": candidates.fault_type == name for name in (*FAULT_TYPES, SEARCH_TYPE)},
        "nominal_order": np.log(candidates.nominal_order),
        # The number of harmonics that the spectra hold, up to those of the probes.
        "n_harmonics": np.minimum(max_order / candidates.frequency, N_HARMONICS),
        # The band's width and upper edge in orders, and its lower edge over the upper.
        "band_width": np.log(np.minimum(high - low, MAX_BAND_ORDERS)),
        "band_high": np.log(np.minimum(high, MAX_BAND_ORDERS)),
        "band_edge_ratio": low / high,
        # The spectra's resolution and averaging, and the corrected drift of the speed.
        "resolution": np.log(spectra.envelope.resolution),
        "n_averaged": np.log(min(spectra.envelope.n_averaged, MAX_AVERAGED)),
        "drift": np.log1p(spectra.drift / SPEED_SCALE),
        # The envelope's moments in the candidate's band, and two of them in the widest band.
        **_name_rows("band", EnvelopeStatistics._fields, statistics[:, candidates.band]),
        **_name_rows("wide", EnvelopeStatistics._fields[1:], statistics[1:, 0]),
    }
