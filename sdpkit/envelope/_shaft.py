"""The shaft's speed, from its peaks in the spectra of the signal and of the envelopes.

A shaft speed here is relative to the input speed, so it is also the shaft's order.
"""

from typing import NamedTuple

import numpy as np

from sdpkit.envelope._band_spectra import BandSpectra, NormalizedSpectra
from sdpkit.envelope._tuning import AnalysisConfig, ShaftTuning
from sdpkit.signal._demodulation import Demodulator


class ShaftEstimate(NamedTuple):
    """A relative shaft speed and its :func:`score_shaft_speeds`."""

    speed: float
    score: float


class ShaftScores(NamedTuple):
    """The scores of shaft speeds, by the peaks at their first two harmonics."""

    weighted: np.ndarray  # with less weight on peaks at the mains frequency
    raw: np.ndarray  # that weight shifts maxima, so this one locates them


def score_shaft_speeds(
    spectra: BandSpectra, speeds: np.ndarray, tuning: ShaftTuning, *, use_envelopes: bool = True
) -> ShaftScores:
    """Score ``speeds`` of any shape.

    Higher harmonics are ignored, because fault orders such as 3.05 or 4.95 coincide with them.
    """
    harmonics = np.multiply.outer([1, 2], speeds)
    in_signal = score_peaks(spectra.signal.interpolate_ratio(harmonics), tuning)
    offsets = np.subtract.outer(np.outer(spectra.mains_orders, (1, 2)).ravel(), harmonics)
    distance = np.abs(offsets).min(axis=0, initial=np.inf) / spectra.signal.resolution
    mains_weights = np.interp(distance, tuning.mains_distances, (tuning.mains_weight, 1))
    in_envelopes: np.ndarray | float = 0.0
    if use_envelopes:
        envelope_ratios = spectra.envelope.interpolate_ratio(harmonics)
        in_envelopes = score_peaks(envelope_ratios, tuning).sum(axis=0)
    first_weight, second_weight = tuning.signal_weights
    return ShaftScores(
        *(
            first_weight * first + second_weight * second + in_envelopes
            for first, second in (in_signal * mains_weights, in_signal)
        )
    )


def score_peaks(ratio: np.ndarray, tuning: ShaftTuning) -> np.ndarray:
    """Return a score that is near zero for noise, and logarithmic in a significant ratio."""
    return np.log1p(np.square(ratio / tuning.significant_ratio)) / 2


def estimate_shaft_speed(
    spectra: BandSpectra, tolerance: float, tuning: ShaftTuning, *, use_envelopes: bool = True
) -> ShaftEstimate:
    """Return the best-scoring speed within ``1 ± tolerance``, with a slight bias towards 1."""
    speeds = 1 + tolerance * np.linspace(-1, 1, tuning.n_speeds)
    score, raw = score_shaft_speeds(spectra, speeds, tuning, use_envelopes=use_envelopes)
    if tolerance:  # keep local maxima only: a rise towards either end is a peak outside the range
        score[1:-1] *= (raw[1:-1] >= raw[:-2]) & (raw[1:-1] >= raw[2:])
        score[[0, -1]] = 0
    best = (score - np.abs(speeds - 1)).argmax()
    return ShaftEstimate(float(speeds[best]), float(score[best]))


def measure_shaft_peak(x: np.ndarray, fs: float, rpm: float, config: AnalysisConfig) -> float:
    """Return the highest power ratio to the noise floor near 1x or 2x, in ``(times,)`` itself."""
    tuning, tolerance = config.tuning.spectra, config.speed_tolerance
    demodulator = Demodulator(x, fs, rpm, tuning.floor_orders, config.tuning.demodulation)
    series = demodulator.decimate_signal()
    power = demodulator.compute_order_spectra(series, max_revolutions=tuning.welch_revolutions)
    speeds = 1 + tolerance * np.linspace(-1, 1, config.tuning.shaft.n_speeds)
    return float(NormalizedSpectra(power, tuning).interpolate_ratio(np.outer([1, 2], speeds)).max())


def find_other_speed(spectra: BandSpectra, config: AnalysisConfig) -> tuple[float, float]:
    """Return the order of the signal's highest peak around 1x, apart from the mains.

    Also return its ratio to the highest peak within ``speed_tolerance``, or to a significant one.
    """
    signal, tuning = spectra.signal, config.tuning.shaft
    orders = np.arange(signal.n_bins) * signal.order_step
    low, high = config.tuning.abstention.other_speed_range
    mains_distance = np.abs(orders[:, None] - spectra.mains_orders).min(axis=1, initial=np.inf)
    is_searched = (orders > low) & (orders < high)
    is_searched &= mains_distance > tuning.mains_distances[1] * signal.resolution
    is_expected = np.abs(orders - 1) <= config.speed_tolerance + signal.order_step
    best = np.argmax(signal.max_ratio * is_searched)
    expected_ratio = signal.max_ratio.max(where=is_expected, initial=tuning.significant_ratio)
    return float(orders[best]), float(signal.max_ratio[best] * is_searched[best] / expected_ratio)
