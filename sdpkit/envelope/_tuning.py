"""The tuned values of each stage and of its signal functions. They are saved with every model.

Never edit a field's default: it is the value that files without that field were written with. To
retune, override it in ``DEFAULT_TUNING``. The shipped network was trained with these values of
the stages before scoring.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdpkit._utils.registry import saved_as
from sdpkit.signal._demodulation import DemodulationTuning
from sdpkit.signal._order_tracking import TrackingTuning
from sdpkit.signal._quality import QualityTuning, SpikeTuning

type Pair = tuple[float, float]


@saved_as("envelope_spectra_tuning")
@dataclass(frozen=True)
class SpectraTuning:
    """Clipping of the envelopes, their Welch spectra and drift correction."""

    clip_rank_fraction: float = 0.1  # this fraction of the revolutions exceeds the reference peak
    clip_factor: float = 2.0  # envelopes are clipped at this multiple of the reference peak
    welch_revolutions: int = 64  # per segment; more would resolve slip and split a fault's peak
    floor_orders: float = 3.0  # minimum width of the noise floor's median, in orders
    floor_resolutions: int = 64  # the same, in multiples of the resolution
    min_depth: float = 0.018  # lower limit of the envelopes' floor, however long the recording
    n_reference_bands: int = 2  # in which the speed is tracked, besides the signal itself
    max_drift: float = 0.14  # search range of the speed, as a fraction
    min_drift: float = 0.004  # a smaller peak-to-peak drift broadens no peak
    n_peak_bins: int = 24  # the highest bins of each reference spectrum measure its sharpness
    min_sharpening: float = 1.15  # drift correction must raise their mean ratio by this factor
    min_sharpened_ratio: float = 10.0  # and above this value


@saved_as("envelope_shaft_tuning")
@dataclass(frozen=True)
class ShaftTuning:
    """Estimation of the shaft speed from its first two harmonics."""

    significant_ratio: float = 10.0  # noise reaches it in one bin of 20,000
    signal_weights: Pair = (1.5, 0.7)  # of the harmonics in the signal; 1 in the envelopes
    mains_weight: float = 0.3  # of a peak at a mains harmonic
    mains_distances: Pair = (0.5, 1.5)  # in resolutions: over these that weight rises to 1
    n_speeds: int = 257  # grid points across the tolerance
    min_score: float = 1.5  # of a detected shaft: a ratio of about 25 in the signal
    wide_tolerance: float = 0.25  # search range that reveals a wrong input speed, as a fraction


@saved_as("envelope_candidate_tuning")
@dataclass(frozen=True)
class CandidateTuning:
    """The search for each fault's frequency, shaft speed and bands. Slips are fractions."""

    n_frequencies: int = 3  # candidates per fault
    n_grid_points: int = 384  # across a fault's search range
    min_top_order: float = 3.0  # the spectra cover at least the harmonics of this order
    harmonic_weights: tuple[float, ...] = (1.5, 1.0, 0.7, 0.4)
    noise_ratio: float = 3.0  # noise reaches it in one bin of 20
    duplicate_distance: float = 0.7  # in resolutions, from an earlier candidate
    duplicate_penalty: float = 3.0  # on the score within that distance
    expected_tolerance: float = 0.015  # of the last candidate around the expected frequency
    expected_penalty: float = 100.0  # on its score, per unit of relative excess
    nominal_slip: float = 0.012  # standard deviation of the prior on slip
    nominal_ball_slip: float = 0.01  # of a ball's expected frequency
    extra_ball_slip: float = 0.02  # a ball's spin slips this much more than the cage
    n_slips: int = 65  # grid points in the fit of the shaft speed
    sideband_weight: float = 0.5  # of each sideband in that fit
    default_cage_order: float = 0.4  # if the orders do not determine it


@saved_as("envelope_search_tuning")
@dataclass(frozen=True)
class SearchTuning:
    """The search for impacts at any order."""

    order_range: Pair = (1.6, 16.0)  # the races of 6 to 24 balls, and a margin for a wrong speed
    top_order: float = 8.0  # without the geometry, the spectra cover this order's harmonics
    n_intervals: int = 64  # of equal relative width; a broad peak spans two
    max_harmonic_ratio: float = 2.5  # of the depths of an impact series' first two harmonics
    min_sideband_ratio: float = 0.2  # of an inner race's four sidebands to its peak, on average
    min_inner_order: float = 4.0  # a bearing of seven balls has a higher BPFI
    strength_penalty: float = 0.3  # the search has more chances of a false alarm
    max_other_race_score: float = -4.0  # of the race that the sidebands exclude


@saved_as("envelope_depth_tuning")
@dataclass(frozen=True)
class DepthTuning:
    """Measurement of the modulation depth."""

    half_width: float = 0.006  # of a peak that slip has broadened, as a fraction of its order
    ball_half_width: float = 0.05
    min_half_width: float = 1.2  # in resolutions
    integrated_noise_ratio: float = 1.5  # multiple of the floor subtracted across a broad peak
    noise_ratio: float = 3.0  # multiple of the floor subtracted from a single bin
    full_weight_bandwidth: float = 80.0  # in orders; narrower bands are weighted down


@saved_as("envelope_scoring_tuning")
@dataclass(frozen=True)
class ScoringTuning:
    """Conversion of network scores to strengths and probabilities.

    The first three were chosen on real rigs: see ``python -m benchmarks.no_training left_out``.
    """

    healthy_depth: float = 0.12  # rarely exceeded by a healthy race without background modulation
    zero_score_strength: float = 1.7  # one healthy machine in 50 has a score above zero
    ball_strength_offset: float = 0.0  # healthy machines score lower for a ball than for a race
    score_per_decade: float = 2.0  # a score higher by this much is ten times as rare
    background_max_order: float = 2.2  # modulation below it comes from the shaft or the cage
    max_background_depth: float = 0.4
    background_weight: float = 0.5  # with which it adds to healthy_depth, in quadrature
    inner_background_weight: float = 0.5  # likewise for the inner race, which causes it too
    depth_slope: float = 8.0  # a race's score is at most this times log(depth / healthy depth)
    min_depth: float = 0.02  # lower limit of the depth in that logarithm
    min_harmonic_distance: float = 0.25  # in resolutions, of a race from a multiple of the speed
    ambiguous_score: float = -1.0  # the most that a race scores within that distance
    bonus_depths: Pair = (0.2, 0.3)  # over these the significance's weight rises from 0 to 1
    bonus_scores: Pair = (0.0, 2.0)  # likewise
    floor_sample_size: float = 40.0  # equivalent number of bins in the noise floor's estimate
    log_n_trials: float = 5.0  # log10 of the number of harmonic series that are searched
    max_log_odds: float = 2.5  # log10: odds saturate at about 300 to 1


def _keep_dropout_limit(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Migrate from version 1, whose other limits belonged to tests that the network replaces."""
    for name in params.keys() - {"dropout_revolutions"}:
        del params[name]


@saved_as("envelope_abstention_tuning", upgrades=[_keep_dropout_limit])
@dataclass(frozen=True)
class AbstentionTuning:
    """Detection of dropouts, pure noise, a narrow bandwidth, clipping and unexplained impacts."""

    dropout_revolutions: float = 4.0  # length of the blocks whose levels are compared
    n_bands: int = 40  # in which the level of the signal's spectrum is measured
    min_prominence_db: float = 3.0  # of a resonance, over the bands on both sides
    prominence_stds: float = 4.0  # standard deviations of a band's level, added to that
    mains_distances: Pair = (4.0, 5.0)  # in resolutions: a closer peak may be mains leakage
    stop_band_db: float = 50.0  # a band this far under the highest has been filtered out
    max_clipped_fraction: float = 0.05  # of the samples
    background_weight: float = 0.5  # as in ScoringTuning, for impacts of an unknown source
    min_shaft_ratio: float = 300.0  # to the floor, of a peak that explains its harmonics
    harmonic_tolerance: float = 0.001  # relative, and added to half the resolution
    leakage_ratio: float = 0.6  # of a broad peak's depth to that of a narrow one that causes it
    max_depth_score: float = 4.0  # the most that their depth adds to the network's log odds
    max_defect_score: float = 0.5  # that sum, in a healthy signal
    other_speed_range: Pair = (0.45, 1.6)  # in which a shaft peak reveals a wrong input speed
    other_speed_ratios: Pair = (2.0, 20.0)  # to the expected peak; without and with a fault


@saved_as("envelope_feature_tuning")
@dataclass(frozen=True)
class FeatureTuning:
    """The features of :class:`EnvelopeFeatures`."""

    threshold: float = -math.log10(0.02)  # the strength at a false-alarm rate of 2%
    hump_half_width: float = 0.04  # of an intermittent fault's peak, as a fraction of its order
    slow_orders: Pair = (0.1, 1.0)  # the noise floor in this range gives slow_unrest
    fast_orders: Pair = (1.0, 3.0)  # likewise fast_unrest
    reference_orders: Pair = (10.0, 16.0)  # both are relative to the floor in this range


@saved_as("envelope_tuning")
@dataclass(frozen=True)
class Tuning:
    """The tuned values of all stages."""

    max_segment_samples: int = 2**22  # analysed at once, in about ten times their memory
    min_segment_revolutions: int = 256  # that limit is raised to cover this many
    quality: QualityTuning = field(default_factory=QualityTuning)
    spikes: SpikeTuning = field(default_factory=SpikeTuning)
    demodulation: DemodulationTuning = field(default_factory=DemodulationTuning)
    tracking: TrackingTuning = field(default_factory=TrackingTuning)
    spectra: SpectraTuning = SpectraTuning()
    shaft: ShaftTuning = ShaftTuning()
    candidates: CandidateTuning = CandidateTuning()
    search: SearchTuning = SearchTuning()
    depth: DepthTuning = DepthTuning()
    scoring: ScoringTuning = ScoringTuning()
    abstention: AbstentionTuning = AbstentionTuning()
    features: FeatureTuning = FeatureTuning()


DEFAULT_TUNING = Tuning(
    tracking=TrackingTuning(min_speed_change=0.004),
    scoring=ScoringTuning(
        background_weight=1.0, inner_background_weight=0.2, ball_strength_offset=0.3
    ),
)


def add_initial_tuning(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Migrate an estimator from version 1, whose tuned values were constants in the code."""
    state["tuning_"] = Tuning()


def add_bandwidth_limit(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Migrate an estimator from version 2, which accepted any bandwidth."""
    params["min_bandwidth"] = 0


class AnalysisConfig(NamedTuple):
    """An estimator's validated parameters and its tuned values, as the stages receive them."""

    orders: Mapping[str, float]  # empty if the geometry is unknown
    speed_tolerance: float
    slip: float
    mains: Sequence[float]  # in Hz
    tuning: Tuning
    min_bandwidth: float = 0.0  # in Hz
    extractor: Callable | None = None  # reduces the stages' results to EnvelopeFeatures' values
