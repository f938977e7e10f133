"""The sequence of stages for one sensor channel."""

import math

import numpy as np

from sdpkit._utils.labels import format_fault_name
from sdpkit.envelope import _abstention
from sdpkit.envelope._band_spectra import BandSpectra, compute_band_spectra
from sdpkit.envelope._candidate_features import extract_candidate_features, stack_features
from sdpkit.envelope._candidates import (
    UNKNOWN_ORDERS,
    Candidates,
    compute_max_order,
    find_candidates,
)
from sdpkit.envelope._evidence import ChannelAnalysis, FaultEvidence, find_detected_fault
from sdpkit.envelope._network import NetworkScores, score_candidates
from sdpkit.envelope._scoring import score_faults
from sdpkit.envelope._shaft import find_other_speed
from sdpkit.envelope._tuning import AnalysisConfig, Tuning
from sdpkit.signal._demodulation import Demodulator, Speed
from sdpkit.signal._quality import remove_spikes


def analyze_channel(
    x: np.ndarray, fs: float, rpm: Speed, config: AnalysisConfig
) -> ChannelAnalysis:
    """Analyse ``(times,)`` at ``fs`` Hz, in equal segments if it is long.

    Return the segment with the strongest fault, or the first invalid one if most are invalid. The
    spectra are not kept: ``config.extractor`` can reduce them to the result's ``features``.
    """
    segments = split_into_segments(x, fs, rpm, config.tuning)
    analyses = [
        _analyze_segment(np.asarray(segment, float), fs, speed, config)
        for segment, speed in segments
    ]
    invalid = [analysis for analysis in analyses if analysis.defect]
    if 2 * len(invalid) > len(segments):
        return invalid[0]
    valid = [analysis for analysis in analyses if not analysis.defect]
    return max(valid, key=lambda analysis: analysis.max_strength)


def split_into_segments(
    x: np.ndarray, fs: float, rpm: Speed, tuning: Tuning
) -> list[tuple[np.ndarray, Speed]]:
    """Return equal segments of ``(times,)`` within the limits of ``tuning``, with their speeds."""
    min_samples = tuning.min_segment_revolutions * 60 * fs / (float(np.mean(rpm)) or 1)
    n_segments = math.ceil(len(x) / max(tuning.max_segment_samples, min_samples))
    speeds = np.array_split(rpm, n_segments) if np.ndim(rpm) else [rpm] * n_segments
    return list(zip(np.array_split(x, n_segments), speeds, strict=True))


def make_demodulator(x: np.ndarray, fs: float, rpm: Speed, config: AnalysisConfig) -> Demodulator:
    """Remove the spikes from ``(times,)``, and prepare to demodulate all faults' harmonics."""
    despiked = remove_spikes(x, config.tuning.spikes)
    return Demodulator(despiked, fs, rpm, compute_max_order(config), config.tuning.demodulation)


def _analyze_segment(
    x: np.ndarray, fs: float, rpm: Speed, config: AnalysisConfig
) -> ChannelAnalysis:
    if defect := _abstention.detect_invalid_signal(x, fs, rpm, config.tuning):
        return _make_invalid_analysis(rpm, defect, config)
    demodulator = make_demodulator(x, fs, rpm, config)
    spectra = compute_band_spectra(demodulator, config.mains, config.tuning)
    candidates, scores = _find_and_score_candidates(spectra, config)
    evidence = score_faults(spectra, candidates, scores, config)
    if defect := _detect_wrong_speed(spectra, evidence, config):
        return _make_invalid_analysis(rpm, defect, config)
    levels = _abstention.measure_band_levels(demodulator.spectrum, config.tuning)
    reasons = {
        "noise": _abstention.detect_pure_noise(levels, len(demodulator.spectrum), spectra, config),
        "clipping": _abstention.detect_saturation(x, config.tuning),
        "impacts": _abstention.detect_unexplained_impacts(spectra, candidates, scores, config),
        "bandwidth": _abstention.detect_narrow_bandwidth(levels, fs, config),
    }
    reasons = {cause: reason for cause, reason in reasons.items() if reason}
    features = {}
    if config.extractor:
        features = config.extractor(spectra, candidates.select_faults(), evidence, config)
    return ChannelAnalysis(evidence, "", reasons, features)


def _make_invalid_analysis(rpm: Speed, defect: str, config: AnalysisConfig) -> ChannelAnalysis:
    mean_rpm, faults = float(np.mean(rpm)), config.orders or UNKNOWN_ORDERS
    evidence = {fault: FaultEvidence(fault=fault, rpm=mean_rpm) for fault in faults}
    return ChannelAnalysis(evidence, defect, abstention_reasons={}, features={})


def _find_and_score_candidates(
    spectra: BandSpectra, config: AnalysisConfig
) -> tuple[Candidates, NetworkScores]:
    candidates = find_candidates(spectra, config)
    features = extract_candidate_features(spectra, candidates, config)
    return candidates, score_candidates(stack_features(features, candidates))


def _detect_wrong_speed(
    spectra: BandSpectra, evidence: dict[str, FaultEvidence], config: AnalysisConfig
) -> str:
    """Detect a shaft peak at another speed, at which there is a fault that ``evidence`` lacks."""
    threshold, limits = config.tuning.features.threshold, config.tuning.abstention
    fault = find_detected_fault(evidence, threshold)
    peak_order, peak_ratio = find_other_speed(spectra, config)
    if peak_ratio < limits.other_speed_ratios[bool(fault)]:
        return ""
    for factor in (peak_order, peak_order / 2):  # the peak may be at 1x or at 2x
        if factor < limits.other_speed_range[0]:
            break
        rescaled = spectra.rescale_speed(factor)
        other = score_faults(rescaled, *_find_and_score_candidates(rescaled, config), config)
        if (other_fault := find_detected_fault(other, threshold)) not in ("", fault):
            entry, input_rpm = other[other_fault], 60 * spectra.shaft_frequency
            return (
                f"the shaft seems to turn at {entry.rpm:.0f} rpm, not at {input_rpm:.0f}, and at "
                f"that speed the impacts at {entry.order:.2f} orders fit the "
                f"{format_fault_name(other_fault)}: check the speed"
            )
    return ""
