"""Stage 4: each fault's strength, from the network's scores and the modulation depth."""

import math

import numpy as np

from sdpkit.envelope._band_spectra import BandSpectra
from sdpkit.envelope._candidates import N_HARMONICS, N_MAIN_HARMONICS, UNKNOWN_ORDERS, Candidates
from sdpkit.envelope._depth import (
    compute_candidate_depths,
    limit_to_series,
    measure_background_depth,
    sample_depths,
)
from sdpkit.envelope._evidence import FaultEvidence
from sdpkit.envelope._network import NetworkScores
from sdpkit.envelope._tuning import AnalysisConfig, ScoringTuning, SearchTuning

MIN_LISTED_RATIO = 3.0  # of a peak in the evidence table; noise reaches it in one bin of 20


def score_faults(
    spectra: BandSpectra,
    candidates: Candidates,
    scores: NetworkScores,
    config: AnalysisConfig,
) -> dict[str, FaultEvidence]:
    """Return the evidence of each fault in ``config.orders``, or else of each race."""
    if config.orders:
        candidates, network_scores = candidates.select_faults(), scores.fault
    else:
        candidates = candidates.assign_to_races()
        network_scores = _score_races(spectra, candidates, scores, config.tuning.search)
    tuning, shaft_frequency = config.tuning.scoring, spectra.shaft_frequency
    faults, best = np.arange(len(candidates.frequency)), network_scores.mean(axis=0).argmax(axis=1)
    score = np.logaddexp.reduce(network_scores, axis=2).mean(axis=0)
    depths = compute_candidate_depths(spectra, candidates, config.tuning.depth)
    band_depths = depths[:, faults, best]
    depth = band_depths.max(axis=0)
    bands = np.where(depth > 0, band_depths.argmax(axis=0), candidates.band[faults, best])

    # Healthy races also have weak peaks, so a race's score is softly limited by its depth.
    is_inner = candidates.fault_type[:, 0] == "inner"
    weights = np.where(is_inner, tuning.inner_background_weight, tuning.background_weight)
    background = measure_background_depth(spectra, tuning)
    healthy_depth = np.hypot(tuning.healthy_depth, weights * background)
    frequency, series_depth = candidates.frequency[faults, best], depth
    if not config.orders:  # at an arbitrary order, a single peak has too many other causes
        series_depth = limit_to_series(spectra, depth, frequency, config.tuning.search)
    limit = tuning.depth_slope * np.log(np.maximum(series_depth, tuning.min_depth) / healthy_depth)
    has_shaft_peak = candidates.shaft_estimate.score >= config.tuning.shaft.min_score
    if not has_shaft_peak:  # then impacts at a harmonic of the input speed may be those of vanes
        distance = np.abs(frequency - np.rint(frequency)) / spectra.envelope.resolution
        limit[distance < tuning.min_harmonic_distance] = tuning.ambiguous_score
    is_race = is_inner | (candidates.fault_type[:, 0] == "outer")
    score = np.where(is_race, -np.logaddexp(-score, -limit), score)

    # No healthy data calibrates large depths, so there the significance against noise is added.
    orders, ratios = (values[faults, best] for values in measure_harmonics(spectra, candidates))
    bonus = np.interp(series_depth, tuning.bonus_depths, (0, 1))
    bonus *= np.interp(score, tuning.bonus_scores, (0, 1))
    bonus *= compute_significance(ratios, tuning).clip(min=0)
    strength = tuning.zero_score_strength + score / tuning.score_per_decade + bonus
    if spectra.envelope.n_averaged > 1:  # in a single segment, noise resembles a ball's broad peaks
        strength += tuning.ball_strength_offset * (candidates.fault_type[:, 0] == "ball")
    if not config.orders:
        strength -= config.tuning.search.strength_penalty

    # A detected race fault gives the most precise speed, followed by the shaft's own peaks.
    top = score.argmax()
    speed = candidates.shaft_estimate.speed if has_shaft_peak else 1.0
    if score[top] > 0 and (is_race[top] or not has_shaft_peak):
        speed = candidates.shaft_speed[top, best[top]]

    evidence = {}
    peak_hz, is_listed = (orders * shaft_frequency).round(2), ratios > MIN_LISTED_RATIO
    is_harmonic = np.arange(orders.shape[1]) < N_HARMONICS
    for index, (fault, nominal_order) in enumerate((config.orders or UNKNOWN_ORDERS).items()):
        band_low, band_high = spectra.bands[bands[index]].tolist()
        evidence[fault] = FaultEvidence(
            fault=fault,
            strength=float(strength[index]),
            depth=float(depth[index]),
            amplitude=float(depth[index] * spectra.high_frequency_rms),
            trace_depth=float(healthy_depth[index]),
            height_db=10 * math.log10(max(ratios[index, :N_HARMONICS].sum(), 1)),
            rpm=float(60 * speed * shaft_frequency),
            band_low=band_low,
            band_high=band_high,
            expected_frequency=float(nominal_order * speed * shaft_frequency),
            frequency=float(orders[index, 0] * shaft_frequency),
            order=float(orders[index, 0] / speed),
            harmonics=tuple(peak_hz[index, is_listed[index] & is_harmonic].tolist()),
            sidebands=tuple(sorted(peak_hz[index, is_listed[index] & ~is_harmonic].tolist())),
        )
    return evidence


def _score_races(
    spectra: BandSpectra,
    candidates: Candidates,
    scores: NetworkScores,
    tuning: SearchTuning,
) -> np.ndarray:
    """Return the ``(members, 2, candidates)`` log odds of the inner and the outer race.

    The best candidate decides the race. An inner one has sidebands at the shaft frequency, because
    it passes through the load zone, and a higher order than the outer race of a small bearing.
    """
    race = scores.race.reshape(len(scores.race), 1, -1)
    best = race.mean(axis=0).argmax()
    frequency, speed = candidates.frequency[0, best], candidates.shaft_speed[0, best]
    carrier, *sidebands = sample_depths(spectra, frequency + speed * np.array([0, -2, -1, 1, 2]))
    is_inner = np.mean(sidebands) > tuning.min_sideband_ratio * carrier
    is_inner &= frequency / speed > tuning.min_inner_order
    is_selected = np.array([[is_inner], [not is_inner]])
    return np.where(is_selected, race, np.minimum(race, tuning.max_other_race_score))


def measure_harmonics(spectra: BandSpectra, candidates: Candidates) -> tuple[np.ndarray, ...]:
    """Return the orders and the ratios of each candidate's peaks, in its band.

    Both are ``(faults, candidates, peaks)``: ``N_HARMONICS`` harmonics, then the first sidebands.
    Sidebands are spaced at the frequency with which the defect passes through the load zone. A
    stationary defect has none, and their ratios are zero.
    """
    is_inner, is_ball = candidates.fault_type == "inner", candidates.fault_type == "ball"
    load_order = np.select([is_inner, is_ball], [1, candidates.cage_order])
    spacing = (load_order * candidates.shaft_speed)[..., None]
    harmonics = candidates.frequency[..., None] * np.arange(1, N_HARMONICS + 1)
    carriers = harmonics[..., :N_MAIN_HARMONICS]
    orders = np.concatenate([harmonics, carriers - spacing, carriers + spacing], axis=2)
    index = candidates.band[..., None], spectra.envelope.find_bins(orders)
    ratios = spectra.envelope.power[index] / spectra.envelope.floor[index]
    ratios[..., N_HARMONICS:] *= load_order[..., None] > 0
    return orders, ratios.astype(float)


def compute_significance(ratios: np.ndarray, tuning: ScoringTuning) -> np.ndarray:
    """Return about -log10 of the probability that noise gives ``(..., peaks)`` in any series.

    The highest peak is replaced by the second highest, so that a single peak is not significant.
    """
    # The negative log survival function of exponential noise over an estimated floor.
    surprisal = np.sort(tuning.floor_sample_size * np.log1p(ratios / tuning.floor_sample_size))
    total = surprisal[..., :-1].sum(axis=-1) + surprisal[..., -2]
    noise_total = ratios.shape[-1] / 2  # noise contributes about half a decade per peak
    return total / math.log(10) - tuning.log_n_trials - noise_total
