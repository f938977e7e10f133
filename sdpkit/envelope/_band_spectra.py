"""Stage 1: the envelope spectra of one channel in all bands, corrected for a drift of the speed."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from sdpkit.envelope._tuning import SpectraTuning, Tuning
from sdpkit.signal._demodulation import Demodulator, OrderSpectra
from sdpkit.signal._interpolation import interpolate_linear, interpolate_parabolic
from sdpkit.signal._order_tracking import compute_angular_positions, track_spectral_peaks
from sdpkit.signal._spectra import estimate_noise_floor

HANN_BANDWIDTH = 1.5  # equivalent noise bandwidth, in resolutions
HIGH_PASS_FREQUENCY = 1000  # in Hz: the upper edge of the rotor's vibration in ISO 20816
NEIGHBORS = np.array([-1, 0, 1])
LOG_OFFSET = 0.5  # added to a ratio before its logarithm, which must stay finite


class NormalizedSpectra:
    """Order spectra ``(rows, bins)`` with their noise ``floor``.

    ``ratio`` is the power over ``limited_floor``, which is at least ``min_amplitude`` squared.
    ``max_ratio`` of shape ``(bins,)`` is its maximum over the rows.
    """

    def __init__(self, spectra: OrderSpectra, tuning: SpectraTuning, min_amplitude: float = 0.0):
        self.power, self.order_step, self.resolution, self.n_averaged = spectra
        self.n_bins = self.power.shape[1]
        floor_orders = max(tuning.floor_orders, tuning.floor_resolutions * self.resolution)
        floor_bins = round(floor_orders / self.order_step)
        self.floor = estimate_noise_floor(self.power, floor_bins, self.n_averaged)
        self.limited_floor = self.floor
        if min_amplitude:
            self.limited_floor = np.sqrt(np.square(self.floor) + np.float32(min_amplitude**4))
        self.ratio = self.power / self.limited_floor
        self.max_ratio = self.ratio.max(axis=0)
        self._log_max_ratio = np.log(self.max_ratio + LOG_OFFSET)

    def rescale_orders(self, factor: float) -> Self:
        """Return the same spectra in orders of ``factor`` times the speed."""
        rescaled = copy(self)
        rescaled.order_step, rescaled.resolution = (
            self.order_step / factor,
            self.resolution / factor,
        )
        return rescaled

    def find_bins(self, orders: np.ndarray | float) -> np.ndarray:
        """Return the indices of the bins nearest to ``orders``, in the same shape."""
        return np.minimum(np.rint(np.abs(orders) / self.order_step).astype(int), self.n_bins - 1)

    def interpolate_ratio(self, orders: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return ``ratio`` at ``orders`` in ``rows``, or ``max_ratio`` if ``rows`` is None.

        The interpolation is parabolic in the logarithm, which locates a peak well within a bin.
        """
        position = np.minimum(np.abs(orders) / self.order_step, self.n_bins - 1)
        center = np.minimum(np.maximum(np.rint(position), 1), self.n_bins - 2)
        indices = np.add.outer(NEIGHBORS, center.astype(int))
        if rows is None:
            left, middle, right = self._log_max_ratio.take(indices)
        else:
            left, middle, right = np.log(self.ratio.take(indices + rows * self.n_bins) + LOG_OFFSET)
        log_ratio = interpolate_parabolic(left, middle, right, position - center)
        return np.maximum(np.exp(log_ratio) - LOG_OFFSET, 0)


class EnvelopeStatistics(NamedTuple):
    """Moments ``(bands,)`` of envelopes with a mean of 1."""

    variance: np.ndarray
    kurtosis: np.ndarray  # the fourth raw moment over the squared second, minus 1
    revolution_variance: np.ndarray  # of the means of whole revolutions


class BandSpectra(NamedTuple):
    """The result of stage 1."""

    envelope: NormalizedSpectra  # one row per band; amplitudes are modulation depths
    signal: NormalizedSpectra  # one row, of the signal without demodulation
    bands: np.ndarray  # (bands, 2) edges in Hz; the first band is the whole spectrum
    band_weights: np.ndarray  # (bands,) of the power: a healthy bearing can modulate a narrow band
    depths: np.ndarray  # (bins,) of a narrow peak at each bin, as the maximum over the bands
    statistics: EnvelopeStatistics
    shaft_frequency: float  # the mean input speed in Hz, which is order 1
    mains_orders: np.ndarray
    high_frequency_rms: float  # above HIGH_PASS_FREQUENCY, in the signal's unit
    drift: float  # the corrected peak-to-peak change of the speed, as a fraction
    angular_positions: np.ndarray | None  # the fractional sample indices that correct it

    def rescale_speed(self, factor: float) -> Self:
        """Return the spectra for ``factor`` times the input speed, without demodulating again."""
        return self._replace(
            envelope=self.envelope.rescale_orders(factor),
            signal=self.signal.rescale_orders(factor),
            shaft_frequency=self.shaft_frequency * factor,
            mains_orders=self.mains_orders / factor,
        )


def compute_band_spectra(
    demodulator: Demodulator, mains: Sequence[float], tuning: Tuning
) -> BandSpectra:
    """Whiten a signal, demodulate all bands and compute their spectra. ``mains`` is in Hz."""
    whitened, levels = demodulator.whiten_spectrum(), demodulator.make_filter_bank()
    envelopes = np.vstack([demodulator.compute_envelopes(whitened, bands) for bands in levels])
    _limit_tapered_ends(envelopes, demodulator.tuning.taper_fraction)
    statistics = _normalize_envelopes(envelopes, demodulator.samples_per_revolution, tuning.spectra)
    series = np.vstack([demodulator.decimate_signal(), envelopes])
    signal, envelope = _compute_normalized_spectra(demodulator, series, tuning.spectra)
    drift, positions = _estimate_drift(demodulator, series, envelope, tuning)
    if positions is not None:
        series = interpolate_linear(series, positions)
        signal, envelope = _compute_normalized_spectra(demodulator, series, tuning.spectra)
    bands, frequency = np.vstack(levels), demodulator.shaft_frequency
    widths = np.ptp(bands, axis=1) / frequency
    band_weights = np.minimum(widths / min(tuning.depth.full_weight_bandwidth, widths[0]), 1)
    excess = envelope.power - tuning.depth.noise_ratio * envelope.floor
    excess *= band_weights[:, None].astype(excess.dtype)
    return BandSpectra(
        envelope,
        signal,
        bands,
        band_weights,
        depths=np.sqrt(excess.max(axis=0).clip(min=0)),
        statistics=statistics,
        shaft_frequency=frequency,
        mains_orders=np.array(mains, float) / frequency,
        high_frequency_rms=demodulator.compute_rms(min(HIGH_PASS_FREQUENCY, demodulator.fs / 4)),
        drift=drift,
        angular_positions=positions,
    )


def _limit_tapered_ends(envelopes: np.ndarray, taper_fraction: float) -> None:
    """Limit both ends of ``(bands, samples)`` to the mean between them, in place.

    Whitening turns the spectral leakage of a strong tone into a burst around each taper.
    """
    n_samples = math.ceil(2 * taper_fraction * envelopes.shape[1])
    mean = envelopes[:, n_samples:-n_samples].mean(axis=1, keepdims=True)
    for end in (envelopes[:, :n_samples], envelopes[:, -n_samples:]):
        np.minimum(end, mean, out=end)


def _normalize_envelopes(
    envelopes: np.ndarray, samples_per_revolution: float, tuning: SpectraTuning
) -> EnvelopeStatistics:
    """Clip rare impacts and scale ``(bands, samples)`` to a mean of 1, in place. Return moments."""
    n_bands, n_samples = envelopes.shape
    length = min(round(samples_per_revolution), n_samples)
    n_revolutions = n_samples // length
    revolutions = envelopes[:, : n_revolutions * length].reshape(n_bands, -1, length)  # a view
    rank = min(max(1, int(tuning.clip_rank_fraction * n_revolutions)), n_revolutions - 1)
    reference_peaks = np.sort(revolutions.max(axis=2))[:, -1 - rank, None]
    np.minimum(envelopes, tuning.clip_factor * reference_peaks, out=envelopes)
    envelopes /= envelopes.mean(axis=1, keepdims=True) + np.float32(1e-30)
    squares = np.square(envelopes)
    second_moment = squares.mean(axis=1) + np.float32(1e-9)
    fourth_moment = np.einsum("bt,bt->b", squares, squares) / n_samples
    kurtosis = fourth_moment / second_moment**2 - 1
    return EnvelopeStatistics(second_moment - 1, kurtosis, revolutions.mean(axis=2).var(axis=1))


def _compute_normalized_spectra(
    demodulator: Demodulator, series: np.ndarray, tuning: SpectraTuning
) -> tuple[NormalizedSpectra, NormalizedSpectra]:
    """Return the spectra of the signal and of the envelopes in ``(1 + bands, samples)``."""
    spectra = demodulator.compute_order_spectra(series, max_revolutions=tuning.welch_revolutions)
    signal, envelope = (spectra._replace(power=power) for power in np.split(spectra.power, [1]))
    return NormalizedSpectra(signal, tuning), NormalizedSpectra(envelope, tuning, tuning.min_depth)


def _estimate_drift(
    demodulator: Demodulator, series: np.ndarray, envelope: NormalizedSpectra, tuning: Tuning
) -> tuple[float, np.ndarray | None]:
    """Track the speed in ``(1 + bands, samples)``, unless it was given per sample.

    Return its peak-to-peak drift and the positions at equal shaft angles, or ``(0, None)`` unless
    resampling at those sharpens the spectral peaks.
    """
    if demodulator.has_speed_profile:
        return 0.0, None
    limits = tuning.spectra
    best_bands = np.argsort(np.square(envelope.ratio).sum(axis=1))[-limits.n_reference_bands :]
    references = series[[0, *(1 + best_bands)]]
    rate, max_order = demodulator.samples_per_revolution, demodulator.max_order
    speed = track_spectral_peaks(references, rate, max_order, limits.max_drift, tuning.tracking)
    drift = float(np.ptp(speed))
    if drift > limits.min_drift:
        positions = compute_angular_positions(speed, len(speed), 1)
        both = np.vstack([references, interpolate_linear(references, positions)])
        spectra = demodulator.compute_order_spectra(both, max_revolutions=limits.welch_revolutions)
        peak_ratios = np.sort(NormalizedSpectra(spectra, limits).ratio)[:, -limits.n_peak_bins :]
        before, after = np.sqrt(peak_ratios).reshape(2, -1).mean(axis=1) ** 2
        if after > max(limits.min_sharpening * before, limits.min_sharpened_ratio):
            return drift, positions
    return 0.0, None
