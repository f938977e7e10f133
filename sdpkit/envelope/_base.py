"""Validation, tuning and parallel analysis, for both envelope estimators."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sdpkit._utils.channel_names import check_channel_names
from sdpkit._utils.memory import raise_malloc_trim_threshold
from sdpkit._utils.parallel import single_blas_thread
from sdpkit._validation import speed
from sdpkit._validation.arrays import Recording, check_matches_fit, check_signals
from sdpkit._validation.parameters import check_positive
from sdpkit.envelope._channel_analysis import analyze_channel
from sdpkit.envelope._evidence import RowAnalysis
from sdpkit.envelope._shaft import measure_shaft_peak
from sdpkit.envelope._tuning import DEFAULT_TUNING, AnalysisConfig, Tuning
from sdpkit.signal._demodulation import Speed
from sdpkit.signal._fault_frequencies import check_orders
from sdpkit.signal._fault_frequencies import fault_orders as fault_orders  # for __init__.pyi

MIN_HARMONICS = 3  # of each fault, below the Nyquist frequency
MAX_TOLERANCE = 0.2  # upper limit of speed_tolerance and slip
DEFAULT_SPEED_TOLERANCE = 0.07  # covers the slip of an induction motor
DEFAULT_SLIP = 0.025  # the typical 1 to 2%, plus an uncertain contact angle
DEFAULT_MAINS = (50, 60)
DEFAULT_MIN_BANDWIDTH = 4500.0  # in Hz: it admits the common sample rate of 10 kHz, and no lower
MIN_RACE_ORDER = 3.0  # without the geometry, the sample rate must cover this order's harmonics
MAX_AMBIGUOUS_RPM = 120  # a lower rpm may be a speed in Hz


class ValidatedRow(NamedTuple):
    """A row with the sample rate and the speed that apply to it."""

    data: np.ndarray  # (channels, times)
    fs: float
    rpm: Speed


class EnvelopeEstimator(BaseEstimator):
    """Base of the estimators that take whole signals, their speed and the bearing's orders."""

    fs: float | None
    orders: Mapping[str, float] | None
    rpm: float | None
    rpm_channel: int | None
    speed_tolerance: float
    slip: float
    mains: float | Sequence[float] | None
    min_bandwidth: float
    n_jobs: int | None
    channel_names: Sequence[str] | None

    def shaft_speed(self, x: Any) -> float | np.ndarray:
        """Return the input speed of one recording in rpm: a scalar, or one value per sample."""
        return self._get_speed(x, check_signals([x])[0], 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.requires_fit = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Include the tuned values even without ``fit``, since such a model can predict."""
        return super().__getstate__() | {"tuning_": self._get_tuning()}

    def _get_tuning(self) -> Tuning:
        """Return the values set by ``fit`` or by loading, or else this release's defaults."""
        return getattr(self, "tuning_", DEFAULT_TUNING)

    def _make_config(self) -> AnalysisConfig:
        """Validate the parameters that are the same for all rows."""
        for name, value in {"speed_tolerance": self.speed_tolerance, "slip": self.slip}.items():
            if not (isinstance(value, Real) and 0 <= float(value) <= MAX_TOLERANCE):
                raise ValueError(
                    f"{name} must be a fraction from 0 to {MAX_TOLERANCE}, not {value!r}."
                )
        mains = [] if self.mains is None else np.ravel(self.mains).tolist()
        mains = [check_positive("mains", frequency) for frequency in mains]
        if not (isinstance(self.min_bandwidth, Real) and float(self.min_bandwidth) >= 0):
            raise ValueError(f"min_bandwidth must be 0 Hz or more, not {self.min_bandwidth!r}.")
        orders, tuning = self._check_orders(), self._get_tuning()
        return AnalysisConfig(
            orders, self.speed_tolerance, self.slip, mains, tuning, self.min_bandwidth
        )

    def _check_orders(self) -> dict[str, float]:
        return check_orders(self.orders)

    def _validate_rows(self, X: Any, reset: bool = False) -> list[ValidatedRow]:
        """Validate the parameters and all rows before any analysis. ``fit`` sets ``reset``."""
        config = self._make_config()
        highest_order = max(config.orders.values(), default=MIN_RACE_ORDER)
        arrays = check_signals(X)
        n_channels = len(arrays[0])
        if not reset and hasattr(self, "n_features_in_"):
            check_matches_fit(self, "channel count", n_channels, self.n_features_in_)
        sources = X if isinstance(arrays, list) else arrays  # only a list holds Recording objects
        rows = []
        for index, (source, data) in enumerate(zip(sources, arrays, strict=True)):
            fs = check_positive("fs", source.fs if isinstance(source, Recording) else self.fs)
            rows.append(ValidatedRow(data, fs, self._get_speed(source, data, index)))
            _check_sampling(rows[-1], index, highest_order)
            if self.rpm_channel is None:
                _check_speed_unit(rows[-1], index, config)
        if reset:
            check_channel_names(self.channel_names, n_channels)
            self.n_features_in_: int = n_channels
            self.tuning_ = DEFAULT_TUNING
        return rows

    def _get_speed(self, source: Any, data: np.ndarray, index: int) -> Speed:
        """Return a row's rpm: from ``rpm_channel``, or else its ``Recording``, or else ``rpm``."""
        if not isinstance(source, Recording):
            return speed.get_row_speed(self.rpm, self.rpm_channel, self.fs, data, index)
        speed_channel = speed.get_speed_channel(self.rpm, self.rpm_channel, len(data))
        if speed_channel is not None or source.rpm is None:
            return speed.get_row_speed(self.rpm, self.rpm_channel, source.fs, data, index)
        rpm, name, shape = np.asarray(source.rpm), f"The rpm of row {index}", data.shape[1:]
        if rpm.shape not in ((), shape):
            raise ValueError(f"{name} must be a number or of shape {shape}, not {rpm.shape}.")
        return 0.0 if rpm.ndim and not rpm.any() else speed.check_speed(rpm, source.fs, name)

    def _analyze_rows(
        self, rows: list[ValidatedRow], extractor: Callable | None = None
    ) -> list[RowAnalysis]:
        """Analyse all sensor channels, in processes: the many short NumPy calls hold the GIL."""
        config = self._make_config()._replace(extractor=extractor)
        sensors = speed.get_sensor_channels(self.rpm, self.rpm_channel, len(rows[0].data))
        parallel = Parallel(min(effective_n_jobs(self.n_jobs), len(rows)), max_nbytes=None)
        return parallel(delayed(_analyze_row)(row, sensors, config) for row in rows)


def _check_sampling(row: ValidatedRow, index: int, highest_order: float) -> None:
    """Require a sufficient sample rate and duration, unless the machine is stopped."""
    rpm = float(np.mean(row.rpm, dtype=float))
    if rpm == 0:
        return
    min_fs = math.ceil(2 * MIN_HARMONICS * highest_order * rpm / 60)
    if row.fs < min_fs:
        raise ValueError(
            f"Row {index} is at {rpm:g} rpm, so its fault harmonics need a sample rate of "
            f"{min_fs} Hz, but fs is {row.fs:g}. Check that fs is in Hz and the speed in rpm."
        )
    n_samples, min_samples = row.data.shape[1], math.ceil(speed.MIN_REVOLUTIONS * 60 / rpm * row.fs)
    if n_samples < min_samples:
        raise ValueError(
            f"Row {index} covers {n_samples / row.fs * rpm / 60:.3g} revolutions at {rpm:g} rpm, "
            f"and {speed.MIN_REVOLUTIONS} are needed. Record at least {min_samples / row.fs:.3g} s "
            f"({min_samples} samples), and give the speed in rpm, not Hz."
        )


def _check_speed_unit(row: ValidatedRow, index: int, config: AnalysisConfig) -> None:
    """Reject a low ``rpm`` if a sensor has a shaft peak at that many Hz, and none at that rpm."""
    if np.ndim(row.rpm) or not 0 < row.rpm < MAX_AMBIGUOUS_RPM or row.fs < 5 * row.rpm:
        return
    rpm, tuning = float(row.rpm), config.tuning
    x = row.data[:, : tuning.max_segment_samples]
    as_rpm, as_hz = (
        max(measure_shaft_peak(channel, row.fs, speed, config) for channel in x)
        for speed in (rpm, 60 * rpm)
    )
    if as_rpm < tuning.shaft.significant_ratio**2 < as_hz:
        raise ValueError(
            f"Row {index} has a spectral peak near {rpm:g} Hz and none near {rpm:g} rpm, so the "
            f"speed seems to be in Hz. Give rpm={60 * rpm:g}, or confirm {rpm:g} rpm by giving it "
            "as a channel with rpm_channel."
        )


def _analyze_row(row: ValidatedRow, sensors: list[int], config: AnalysisConfig) -> RowAnalysis:
    raise_malloc_trim_threshold()
    with single_blas_thread:  # as in a worker process, so that n_jobs does not change the rounding
        return {
            channel: analyze_channel(row.data[channel], row.fs, row.rpm, config)
            for channel in sensors
        }
