"""Nearest-neighbour novelty detection on the band spectra of recordings."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import linear_sum_assignment
from sklearn.base import OutlierMixin
from sklearn.utils import check_scalar

from sdpkit._utils.registry import saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices, select_indices_per_class
from sdpkit._validation.arrays import Rows, check_signals_or_windows, check_target
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.signal._spectra import average_bands, compute_periodogram
from sdpkit.signal._statistics import center_signals, safe_reciprocal

MAX_FALSE_ALARM_RATE = 0.5


@saved_as("novelty_tuning")
@dataclass(frozen=True)
class NoveltyTuning:
    """The tuned values. Older files need these defaults, so retune in ``DEFAULT_TUNING``."""

    # Channels are swapped if a permutation reduces the distance to this fraction, and by this much.
    max_permuted_ratio: float = 0.7
    min_permutation_gain_db: float = 1.0
    # Recordings of one bearing differ by up to this factor times this quantile of the
    # nearest-neighbour distances.
    scatter_factor: float = 1.4
    scatter_quantile: float = 0.1
    # White noise is closer to a flat profile than this fraction of its distance to a training one.
    max_white_ratio: float = 0.5


DEFAULT_TUNING = NoveltyTuning()


def _upgrade_from_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    if "n_features_in_" in state:
        state["tuning_"] = NoveltyTuning()


@saved_as("NoveltyDetector", upgrades=[_upgrade_from_version_1])
@dataclass(eq=False, repr=False)
class NoveltyDetector(OutlierMixin, RowEstimator):
    """Detect recordings whose spectrum or RMS differs from those of all training recordings.

    A recording's *profile* is its Welch spectrum, averaged in bands, in dB and with zero mean, so
    it does not depend on the gain. The *distance* of two profiles is their RMS difference on the
    channel where that is largest. A recording is novel if its distance to the nearest training
    profile exceeds a threshold, if a channel is much closer to white noise than to the training
    data, if a channel's RMS is far outside the training range, or if channels are swapped.

    Parameters
    ----------
    window_size : int, default=1024
        Number of samples per window of the Welch spectrum. It is reduced to the length of the
        shortest training row. Input that is already segmented uses its own window size.
    false_alarm_rate : float, default=0.02
        The fraction of recordings from the training distribution that may be predicted as novel.
        With ``n`` training recordings, a rate below ``1 / (n + 1)`` is extrapolated.
    n_bands : int, default=32
        Number of equal frequency bands in a profile.
    floor_db : float, default=-30
        The level in dB, relative to the mean power, below which a band is ignored as sensor noise.
    tolerance_db : float, default=3.5
        The minimum threshold in dB. A change of load or speed causes a distance of this size.
    max_db : float, default=4.5
        The maximum threshold in dB, unless all training recordings are about as far apart. Other
        machines exceed this distance, and two bearings with the same label can too.
    white_db : float, default=1.5
        White noise is not novel if a training profile is within this many dB of a flat one.
    silence : float, default=0.05
        A window is silent if its RMS is below this fraction of ``quietest_``.
    max_silent_share : float, default=0.1
        The maximum fraction of silent windows in a channel.
    loudness : float, default=8
        The maximum ratio of a channel's RMS to ``loudest_``.
    max_rows, max_windows : int, default=400 and 64
        The approximate number of training rows kept, equally many per class, and the maximum
        number of windows measured per row.

    Attributes
    ----------
    profiles_ : ndarray of shape (rows, channels, bands)
        The training recordings' profiles, in dB.
    neighbour_distances_ : ndarray
        The sorted distances in dB from each training recording to the nearest one of its class.
    quietest_, loudest_ : ndarray of shape (channels,)
        The minimum and the maximum RMS of a training recording, in the signals' unit.
    offset_ : float
        The negated distance threshold, in dB.

    Examples
    --------
    >>> import sdpkit as sk
    >>> known = sk.make_bearing_signals(6, faults=["healthy"], random_state=0)
    >>> new = sk.make_bearing_signals(1, faults=["healthy", "outer"], snr_db=20, random_state=1)
    >>> NoveltyDetector().fit(known.data).predict([known.data[0], new.data[1]]).tolist()
    [1, -1]
    """

    window_size: int = 1024
    _: KW_ONLY
    false_alarm_rate: float = 0.02
    n_bands: int = 32
    floor_db: float = -30.0
    tolerance_db: float = 3.5
    max_db: float = 4.5
    white_db: float = 1.5
    silence: float = 0.05
    max_silent_share: float = 0.1
    loudness: float = 8.0
    max_rows: int = 400
    max_windows: int = 64

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the profiles and the RMS range of the training recordings.

        Parameters
        ----------
        X : array-like or list
            Signals ``(rows, [channels,] times)`` of any lengths, or a segmenter's windows.
        y : array-like of shape (rows,), default=None
            Labels. With them, nearest-neighbour distances are measured within each class.
        """
        self._check_params()
        rows, n_channels = _check_input(X)
        labels = check_target(y, len(rows)) if np.asarray(y).ndim == 1 else np.zeros(len(rows))
        # A nearest neighbour needs two rows per class, so many classes need a limit on the total.
        indices = select_indices_per_class(labels, max(2, self.max_rows // len(np.unique(labels))))
        indices = indices[select_evenly_spaced_indices(len(indices), 2 * self.max_rows)]
        min_length = min(row.shape[-1] for row in rows)
        self.window_size_ = min_length if rows[0].ndim == 3 else min(self.window_size, min_length)
        powers, window_rms = zip(*(self._measure_row(rows, k) for k in indices), strict=True)
        self.profiles_ = self._compute_profile(np.array(powers))
        row_rms = np.array([np.median(rms, axis=0) for rms in window_rms])
        self.quietest_, self.loudest_ = row_rms.min(axis=0), row_rms.max(axis=0)
        distances = np.array([self._compute_distances(profile) for profile in self.profiles_])
        distances[labels[indices, None] != labels[indices]] = np.inf
        np.fill_diagonal(distances, np.inf)
        nearest = distances.min(axis=1)
        self.neighbour_distances_ = np.sort(nearest[np.isfinite(nearest)])
        self.tuning_, self.n_features_in_ = DEFAULT_TUNING, n_channels
        return self

    @property
    def offset_(self) -> float:
        """The negated distance threshold, in dB."""
        return -self.threshold()

    def explain(self, X: Any) -> pd.DataFrame:
        """Return a table of each row's ``distance`` and ``threshold`` in dB, and its ``reason``.

        The reason states why the row is novel, and is empty otherwise.
        """
        rows, n_channels = _check_input(X)
        self._check_channels(n_channels)
        records = [self.judge(*self._measure_row(rows, index)) for index in range(len(rows))]
        return pd.DataFrame(records, columns=["distance", "threshold", "reason"])

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negated distances in dB. Novelty for another reason adds the threshold."""
        table = self.explain(X)
        distance, threshold = table["distance"].to_numpy(), table["threshold"].to_numpy()
        has_other_reason = (table["reason"] != "") & (distance <= threshold)
        return -np.where(has_other_reason, np.nextafter(distance + threshold, np.inf), distance)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores minus ``offset_``, which are negative for novel rows."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for novel rows, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """Return the distance threshold in dB at ``false_alarm_rate``, by default the detector's.

        It is a quantile of ``neighbour_distances_``, limited by ``tolerance_db`` and ``max_db``.
        """
        rate = self.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        check_positive("false_alarm_rate", rate, maximum=MAX_FALSE_ALARM_RATE)
        distances, count = self.neighbour_distances_, len(self.neighbour_distances_)
        if count == 0:
            return self.tolerance_db
        rank = min(count, math.ceil((count + 1) * (1 - rate)))
        # A rate below 1 / (count + 1) is extrapolated with an exponential tail.
        tail = distances.std() * max(0, -math.log(rate * (count + 1)))
        scatter = distances[int(self.tuning_.scatter_quantile * count)]
        max_threshold = max(self.max_db, self.tuning_.scatter_factor * scatter)
        return max(self.tolerance_db, float(min(distances[rank - 1] + tail, max_threshold)))

    def windows(self, signal: np.ndarray) -> np.ndarray:
        """Cut ``(channels, times)`` into windows ``(n, channels, times)`` for :meth:`measure`.

        They are evenly spaced and overlap by about half, or by less if ``max_windows`` limits them.
        """
        size = getattr(self, "window_size_", self.window_size)
        frames = sliding_window_view(signal, size, axis=-1).swapaxes(0, 1)
        count = min(math.ceil(2 * (len(frames) - 1) / size) + 1, self.max_windows)
        return frames[select_evenly_spaced_indices(len(frames), count)]

    def measure(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the band power ``(channels, bands)`` and the RMS ``(n, channels)`` of windows.

        The power is the sum of the Hann-windowed periodograms of ``(n, channels, times)``, without
        0 Hz. To measure a long recording in parts, add the powers, concatenate the RMS values, and
        pass both to :meth:`judge`.
        """
        centered, rms = center_signals(windows)
        power = compute_periodogram(centered, np.hanning(windows.shape[-1]))[..., 1:].sum(axis=0)
        return average_bands(power, self.n_bands), rms[..., 0]

    def judge(
        self, power: np.ndarray, rms: np.ndarray, false_alarm_rate: float | None = None
    ) -> tuple[float, float, str]:
        """Return the distance, threshold and reason of :meth:`explain` from :meth:`measure`."""
        profile, threshold = self._compute_profile(power), self.threshold(false_alarm_rate)
        distance = float(self._compute_distances(profile).min())
        for channel, defect in enumerate(self.lifeless(power, rms)):
            if defect:
                return distance, threshold, f"channel {channel} {defect}"
        rms_ratios = np.median(rms, axis=0) * safe_reciprocal(self.loudest_)
        reason = ""
        if permutation := self._find_channel_permutation(profile, distance):
            reason = f"its channels match the training data far better in the order {permutation}"
        elif rms_ratios.max() > self.loudness:
            reason = (
                f"the RMS of channel {rms_ratios.argmax()} is {rms_ratios.max():.0f} times the "
                "maximum of the training recordings, so check its unit"
            )
        elif distance > threshold:
            reason = (
                f"its spectrum is {distance:.1f} dB from the nearest training recording's, "
                f"and the threshold is {threshold:.1f} dB"
            )
        return distance, threshold, reason

    def lifeless(self, power: np.ndarray, rms: np.ndarray) -> list[str]:
        """Detect inactive channels, which are silent or white noise, from :meth:`measure`.

        Return a description for each channel, which is empty if the channel is active.
        """
        profile = self._compute_profile(power)
        silent_fractions = (rms < self.silence * self.quietest_).mean(axis=0)
        nearest_distances = _compute_rms(self.profiles_ - profile).min(axis=0)
        # A flat profile is zero, so a profile's RMS is its distance from white noise.
        is_white = _compute_rms(profile) < self.tuning_.max_white_ratio * nearest_distances
        is_white &= _compute_rms(self.profiles_).min(axis=0) >= self.white_db
        defects = ["has the spectrum of white noise" if white else "" for white in is_white]
        for channel in np.flatnonzero(silent_fractions > self.max_silent_share):
            defects[channel] = (
                "is dead, or its RMS is far below that of all training recordings, in "
                f"{silent_fractions[channel]:.0%} of the windows"
            )
        return defects

    def _find_channel_permutation(self, profile: np.ndarray, distance: float) -> list[int]:
        """Return a channel order that reduces ``distance`` (dB) substantially, or an empty list."""
        min_gain_db = self.tuning_.min_permutation_gain_db
        if len(profile) == 1 or distance < min_gain_db:
            return []
        candidates = []
        for training_profile in self.profiles_:
            costs = _compute_rms(training_profile[:, None] - profile)  # of each pair of channels
            channels, assigned = linear_sum_assignment(costs**2)
            candidates.append((costs[channels, assigned].max(), assigned.tolist()))
        permuted_distance, permutation = min(candidates)
        max_distance = min(self.tuning_.max_permuted_ratio * distance, distance - min_gain_db)
        return permutation if permuted_distance < max_distance else []

    def _check_params(self) -> None:
        check_count("window_size", self.window_size, minimum=2)
        check_positive("false_alarm_rate", self.false_alarm_rate, maximum=MAX_FALSE_ALARM_RATE)
        for name in ("n_bands", "max_rows", "max_windows"):
            check_count(name, getattr(self, name))
        level_limits = ("silence", "max_silent_share", "loudness")
        for name in ("tolerance_db", "max_db", "white_db", *level_limits):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        check_scalar(self.floor_db, "floor_db", Real, min_val=-200, max_val=0)

    def _measure_row(self, rows: Rows, index: int) -> tuple[np.ndarray, np.ndarray]:
        row, size = rows[index], self.window_size_
        if row.shape[-1] < size:
            raise ValueError(
                f"Row {index} has {row.shape[-1]} samples, fewer than one window of {size}. "
                "Record for longer, or fit with a lower window_size."
            )
        if row.ndim < 3:
            return self.measure(self.windows(np.atleast_2d(row)))
        return self.measure(row[select_evenly_spaced_indices(len(row), self.max_windows), :, :size])

    def _compute_profile(self, power: np.ndarray) -> np.ndarray:
        """Convert band powers ``(..., bands)`` to zero-mean levels in dB."""
        relative_power = power * safe_reciprocal(power.mean(axis=-1, keepdims=True))
        levels = 10 * np.log10(relative_power + 10 ** (self.floor_db / 10))
        return levels - levels.mean(axis=-1, keepdims=True)

    def _compute_distances(self, profile: np.ndarray) -> np.ndarray:
        """Return the distance in dB from ``(channels, bands)`` to each training profile."""
        return _compute_rms(self.profiles_ - profile).max(axis=-1)


def _check_input(X: Any) -> tuple[Rows, int]:
    rows, n_channels = check_signals_or_windows(X)
    if rows[0].ndim > 3 or min(row.shape[-1] for row in rows) < 2:
        raise ValueError(
            "Expected signals or windows of two samples or more, but row 0 has the shape "
            f"{rows[0].shape}. Pass (rows, [channels,] times)."
        )
    return rows, n_channels


def _compute_rms(levels: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(levels).mean(axis=-1))
