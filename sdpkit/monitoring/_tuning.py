"""The tuned values that are not parameters. Those that apply after ``fit`` are saved.

Never edit a field's default: it is the value that files without that field were written with. To
retune, override it in ``DEFAULT_MONITOR_TUNING`` or ``DEFAULT_INDICATOR_TUNING``.
"""

import math
from dataclasses import dataclass, field

from sdpkit._utils.registry import saved_as
from sdpkit.signal._quality import QualityTuning
from sdpkit.signal._vibration_levels import VELOCITY_FRAME_CYCLES

# These apply in HealthMonitor.fit only.
WINDOW_SIZE, MAX_WINDOWS = 512, 256  # of a snapshot's Welch spectrum: samples, and windows
MIN_SNAPSHOTS, MAX_SNAPSHOTS = 3, 400  # in the baseline
MAX_ENVELOPE_SNAPSHOTS = 40  # of these, the number whose fault depths are measured
DEPTH_QUANTILES = (0.5, 0.9)  # the median and the upper quantile of a fault's healthy depths
MAX_REFERENCE_SPECTRA = 8  # of these, the number whose spectra are kept for the report
# A snapshot is on standby below this ratio to this quantile of the RMS. A speed channel shows that
# the machine runs, so with one the second ratio applies.
MIN_RMS_RATIO, MIN_RUNNING_RMS_RATIO, RMS_QUANTILE = 0.125, 0.05, 0.75
VARIABILITY_QUANTILE = 0.9  # of the cross-validated deviations in the baseline
PREDICTION_LEVEL = 0.99  # of the Student's t quantile that widens the limits of a small baseline
MAX_RADIUS_RATIO = 2.0  # Baseline.max_radius_ratio
MAX_VELOCITY_EDGE = 20.0  # in Hz: a band that starts higher misses the shaft of most machines


@saved_as("monitor_tuning")
@dataclass(frozen=True)
class MonitorTuning:
    """The values of :class:`HealthMonitor`. Its two baselines have their own as fields."""

    band_floor: float = 1e-6  # of the mean band power: a weaker band holds only quantisation noise
    n_segments: int = 4  # of a snapshot: they are compared, so that a single impact is ignored
    kurtosis_quantile: float = 0.5  # of the segments' kurtosis
    transient_db: float = math.inf  # a segment this far above the lowest is not in the spectrum
    standby_db: float = math.inf  # an RMS this far below that of the running machine is standby
    min_length_ratio: float = 0.9  # to the baseline's snapshots: a shorter file is truncated
    harmonic_floor_db: float = -10.0  # the least reference of 1x and 2x, relative to the velocity
    danger_db: float = 12.0  # the increase of the RMS or velocity at which an alarm is "danger"
    max_gap: int = 0  # the mean number of snapshots between two that count towards one alarm
    speed_tolerance: float = 0.1  # the largest relative distance to a speed of the baseline
    random_increase_ratio: float = 0.75  # the largest random band increase, over the variability
    random_increase_margin: float = 2.0  # the minimum ratio of a limit to that increase
    max_variability_ratio: float = 0.8  # of band_db: a baseline that drifts more is a run-in,
    max_nonstationary_index: float = 0.9  # and then the band indicator is limited to this
    can_run_in_hold_alarm: bool = True  # whether that limited indicator prevents a reset
    run_in_limit_ratio: float = 1.0  # widens RUN_IN_PARAMETERS if the baseline is a run-in period
    low_band_fraction: float = 0.25  # of the bands: these are ignored in locating a fault's sensor
    min_tied_index: float = 1.0  # of several sensors above it, the nearest to a fault is reported
    is_index_maximum: bool = True  # whether the index is then the highest, or the reported sensor's
    run_in_median_size: int = 5  # in snapshots: the median filter of the broadband level
    run_in_tolerance_db: float = 2.0  # a smaller decrease is due to sensor mounting, not run-in
    n_settled_bands: int = 0  # of the reference that is learned after a run-in; 0: none is learned
    min_block_size: int = 20  # in snapshots; otherwise a block is as long as the baseline
    n_run_in_blocks: int = 3  # the last of these blocks is the first settled reference
    n_settled_sigmas: float = 4.0  # the least limit over it, in standard deviations of its block
    quality: QualityTuning = field(default_factory=QualityTuning)


@saved_as("indicator_tuning")
@dataclass(frozen=True)
class IndicatorTuning:
    """The values of :class:`ConditionIndicators`. The tolerances are fractions of a frequency."""

    speed_tolerance: float = 0.04  # the error of rpm, which may be a nameplate value
    edge_tolerance: float = 0.001  # widens the band, so that it includes a tone at its edge
    # Of the band's lower edge, and of the shaft, in a valid recording. None: every one is valid.
    min_cycles: float | None = None
    segment_samples: int | None = None  # the least per segment of a long row; None: one segment
    segment_cycles: float = 16  # likewise, of the band's lower edge and of the shaft
    frame_cycles: float | None = None  # of the band's lower edge, per frame of the velocity RMS
    has_shaft_velocities: bool = False  # whether there are columns for 1x and 2x in mm/s
    quality: QualityTuning = field(default_factory=QualityTuning)

    def count_segments(self, n_times: int, fs: float, min_frequency: float) -> int:
        """Return the number of segments of a row that is measured from ``min_frequency`` Hz."""
        if self.segment_samples is None:
            return 1
        size = max(self.segment_samples, self.segment_cycles * fs / min_frequency)
        return max(1, int(n_times / size))


DEFAULT_MONITOR_TUNING = MonitorTuning(
    kurtosis_quantile=0.0,
    transient_db=2.0,
    standby_db=6.0,
    max_gap=2,
    min_tied_index=3.0,
    is_index_maximum=False,
    can_run_in_hold_alarm=False,
    max_variability_ratio=0.95,
    n_settled_bands=8,
    run_in_limit_ratio=1.3,
)
DEFAULT_INDICATOR_TUNING = IndicatorTuning(
    min_cycles=4,
    segment_samples=2**16,
    frame_cycles=VELOCITY_FRAME_CYCLES,
    has_shaft_velocities=True,
)
