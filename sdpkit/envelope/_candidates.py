"""Stage 2: candidates for each fault's frequency, shaft speed and demodulation band."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from sdpkit.envelope._band_spectra import HANN_BANDWIDTH, BandSpectra
from sdpkit.envelope._order_search import search_orders
from sdpkit.envelope._shaft import (
    ShaftEstimate,
    estimate_shaft_speed,
    score_peaks,
    score_shaft_speeds,
)
from sdpkit.envelope._tuning import AnalysisConfig, CandidateTuning
from sdpkit.signal._demodulation import ZERO_PADDING

FAULT_TYPES = ("inner", "outer", "ball", "cage")
UNKNOWN_ORDERS = {"inner": math.nan, "outer": math.nan}  # the faults of orders=None
SEARCH_TYPE, N_SEARCH_ROWS = "search", 2  # the rows of candidates that do not use the geometry
N_HARMONICS = 4  # of each fault, that are analysed
N_BANDS = 3  # candidates for each frequency, from _select_bands
N_MAIN_HARMONICS = 3  # the lowest of those: they select the band, and their sidebands are scored


class Candidates(NamedTuple):
    """The result of stage 2. The first four arrays have the shape ``(rows, candidates)``.

    There is a row for each fault in ``orders``, then ``N_SEARCH_ROWS`` from the order search.
    """

    frequency: np.ndarray  # in orders
    shaft_speed: np.ndarray  # the one that fits this frequency best
    band: np.ndarray  # index into BandSpectra.bands
    nominal_order: np.ndarray  # from the geometry; in a search row, the observed one
    fault_type: np.ndarray  # (rows, 1) of FAULT_TYPES, or SEARCH_TYPE
    cage_order: float
    shaft_estimate: ShaftEstimate  # from the shaft's harmonics alone

    def select_faults(self) -> Self:
        """Return the faults' rows."""
        return self._replace(**{name: getattr(self, name)[:-N_SEARCH_ROWS] for name in ROW_FIELDS})

    def assign_to_races(self) -> Self:
        """Return a row for each race of ``UNKNOWN_ORDERS``, with all candidates of the search."""
        rows: dict[str, Any] = {
            name: np.tile(getattr(self, name)[-N_SEARCH_ROWS:].ravel(), (len(UNKNOWN_ORDERS), 1))
            for name in ROW_FIELDS
        }
        return self._replace(**rows)._replace(fault_type=np.array([*UNKNOWN_ORDERS])[:, None])


ROW_FIELDS = Candidates._fields[:5]


def compute_max_order(config: AnalysisConfig) -> float:
    """Return the order that the spectra must reach to hold all harmonics and one sideband."""
    orders = config.orders.values() or [config.tuning.search.top_order]
    top_order = max(*orders, config.tuning.candidates.min_top_order)
    return (N_HARMONICS * top_order + 1) * (1 + (config.speed_tolerance + config.slip))


def find_candidates(spectra: BandSpectra, config: AnalysisConfig) -> Candidates:
    """Return each row's best frequencies, each with a shaft speed and in three bands."""
    tuning = config.tuning.candidates
    orders = np.array(list(config.orders.values()))[:, None]
    fault_types = [_get_fault_type(fault) for fault in config.orders]
    is_ball = np.array([name == "ball" for name in fault_types], bool)[:, None]
    shaft = estimate_shaft_speed(spectra, config.speed_tolerance, config.tuning.shaft)
    expected = _find_frequencies(spectra, orders, is_ball, shaft.speed, config)
    observed = search_orders(spectra, shaft, N_SEARCH_ROWS * tuning.n_frequencies, config.tuning)
    observed = observed.reshape(N_SEARCH_ROWS, -1)

    # The shaft speeds to try: those within the slip for a fault, and all for an observed order.
    slips = np.linspace(-config.slip, config.slip + tuning.extra_ball_slip, tuning.n_slips)
    slip_free = (expected / orders)[..., None]
    near = slip_free * (1 + slips * bool(config.slip))
    near = np.clip(near, 1 - config.speed_tolerance, 1 + config.speed_tolerance)
    errors = np.broadcast_to(np.linspace(-1, 1, tuning.n_slips), (*observed.shape, tuning.n_slips))
    speeds = np.vstack([near, 1 + config.speed_tolerance * errors])
    deviations = np.vstack([(slip_free / near - 1) / tuning.nominal_slip, errors])
    frequency = np.vstack([expected, observed])
    shaft_speed = _fit_shaft_speeds(spectra, frequency, speeds, deviations, config)

    nominal_order = frequency / shaft_speed
    nominal_order[: len(orders)] = orders
    bands = _select_bands(spectra, frequency, tuning)
    return Candidates(
        frequency=frequency.repeat(bands.shape[2], axis=1),
        shaft_speed=shaft_speed.repeat(bands.shape[2], axis=1),
        band=bands.reshape(len(bands), -1),
        nominal_order=nominal_order.repeat(bands.shape[2], axis=1),
        fault_type=np.array([*fault_types, *[SEARCH_TYPE] * N_SEARCH_ROWS])[:, None],
        cage_order=_get_cage_order(config.orders, tuning),
        shaft_estimate=shaft,
    )


def _get_fault_type(fault: str) -> str:
    """Return the type that a fault's name contains. Others are stationary, like an outer race."""
    return next((name for name in FAULT_TYPES if name in fault.lower()), "outer")


def _get_cage_order(orders: Mapping[str, float], tuning: CandidateTuning) -> float:
    """Return the FTF in orders: as given, or else BPFO / (BPFI + BPFO), or else the default."""
    if "cage" in orders:
        return orders["cage"]
    if "inner" in orders and "outer" in orders:
        return orders["outer"] / (orders["inner"] + orders["outer"])
    return tuning.default_cage_order


def _find_frequencies(
    spectra: BandSpectra,
    nominal_order: np.ndarray,
    is_ball: np.ndarray,
    shaft_speed: float,
    config: AnalysisConfig,
) -> np.ndarray:
    """Return ``(faults, frequencies)``: the highest maxima of a weighted harmonic sum."""
    tuning, envelope = config.tuning.candidates, spectra.envelope
    low = 1 - config.speed_tolerance - config.slip - tuning.extra_ball_slip * is_ball
    high = 1 + config.speed_tolerance + config.slip
    grid = nominal_order * (low + (high - low) * np.linspace(0, 1, tuning.n_grid_points))
    ratios = envelope.interpolate_ratio(np.multiply.outer(np.arange(1, N_HARMONICS + 1), grid))
    score = np.einsum("h,hfg->fg", tuning.harmonic_weights, np.log1p(ratios / tuning.noise_ratio))

    frequencies = []
    for index in range(tuning.n_frequencies):
        if index == tuning.n_frequencies - 1:
            # A ball fault may have no peak at all, so the last one stays near the expected order.
            expected = nominal_order * shaft_speed * (1 - tuning.nominal_ball_slip * is_ball)
            excess = np.maximum(np.abs(grid / expected - 1) - tuning.expected_tolerance, 0)
            score -= tuning.expected_penalty * excess
        best = np.take_along_axis(grid, score.argmax(axis=1)[:, None], axis=1)
        frequencies.append(best)
        is_duplicate = np.abs(grid - best) < tuning.duplicate_distance * envelope.resolution
        score -= tuning.duplicate_penalty * is_duplicate
    return np.hstack(frequencies)


def _fit_shaft_speeds(
    spectra: BandSpectra,
    frequency: np.ndarray,
    speeds: np.ndarray,
    deviations: np.ndarray,
    config: AnalysisConfig,
) -> np.ndarray:
    """Select one of ``(rows, frequencies, speeds)`` by shaft harmonics and sidebands.

    ``deviations`` are the speeds' distances from their Gaussian prior, in standard deviations.
    """
    tuning = config.tuning.shaft
    sidebands = frequency[..., None] + np.multiply.outer([-2, -1, 1, 2], speeds)
    sideband_scores = score_peaks(spectra.envelope.interpolate_ratio(sidebands), tuning)
    score = score_shaft_speeds(spectra, speeds, tuning).raw
    score += config.tuning.candidates.sideband_weight * sideband_scores.sum(axis=0)
    score -= np.square(deviations) / 2
    return np.take_along_axis(speeds, score.argmax(axis=2)[..., None], axis=2)[..., 0]


def _select_bands(
    spectra: BandSpectra, frequency: np.ndarray, tuning: CandidateTuning
) -> np.ndarray:
    """Return ``(rows, frequencies, 3)``: the bands of highest ratio, depth and variance."""
    envelope = spectra.envelope
    bins = envelope.find_bins(frequency[..., None] * np.arange(1, N_MAIN_HARMONICS + 1))
    by_ratio = np.log1p(envelope.ratio[:, bins]).sum(axis=3).argmax(axis=0)
    excess_power = envelope.power[:, bins] - tuning.noise_ratio * envelope.floor[:, bins]
    by_depth = excess_power.sum(axis=3).argmax(axis=0)
    # By Parseval's theorem, for white noise at the level of the highest bin.
    noise_variance = envelope.floor[:, -1] * envelope.n_bins / (2 * HANN_BANDWIDTH * ZERO_PADDING)
    by_variance = np.full_like(by_ratio, (spectra.statistics.variance - noise_variance).argmax())
    return np.stack([by_ratio, by_depth, by_variance], axis=2)
