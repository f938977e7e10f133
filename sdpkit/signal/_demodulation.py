"""Spectral whitening, amplitude demodulation in many bands, and the envelopes' order spectra."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from sdpkit._utils.registry import saved_as
from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._order_tracking import compute_angular_positions
from sdpkit.signal._spectra import (
    compute_band_envelopes,
    compute_welch_spectrum,
    estimate_noise_floor,
)

ZERO_PADDING = 2  # FFT length over segment length, in Welch's method
HOP_TOLERANCE = 0.2  # a remainder under this fraction of a hop gets no further Welch segment
MIN_SPEED_RATIO, MAX_SPEED_RATIO = 0.125, 4  # to the mean speed: oversampling covers this range
MIN_CELL_BINS = 5
UNIFORM_NOISE_GAIN = 3.5  # about sqrt(12), which gives uniform noise of width 1 unit variance

type Speed = float | np.ndarray  # in rpm: a scalar, or (times,)


@saved_as("demodulation_tuning")
@dataclass(frozen=True)
class DemodulationTuning:
    """The taper, the whitening and the filter bank. Older models rely on the field defaults."""

    taper_fraction: float = 0.02  # of the signal, that a Tukey window tapers at each end
    cell_orders: float = 0.125  # finer than shaft harmonics, and independent of the duration
    floor_cells: int = 48  # spans several fault harmonics
    max_tone_ratio: float = 10.0
    dither_power: float = 1e-7  # about the noise of a 12-bit converter
    max_bands: int = 8  # per width; higher bands would be narrower than a damped resonance
    min_band_width: float = 0.6  # as a fraction of the envelope's bandwidth


class OrderSpectra(NamedTuple):
    """Power spectra on an axis of orders, which are multiples of the mean shaft frequency."""

    power: np.ndarray  # (rows, bins): squared amplitudes
    order_step: float  # between bins
    resolution: float  # in orders: the reciprocal of the revolutions per segment
    n_averaged: float  # the equivalent number of independent segments


class Demodulator:
    """The FFT of one signal, from which any number of bands are demodulated.

    Envelopes are decimated to ``samples_per_revolution``. If the speed varies, they are also
    resampled at equal shaft angles (computed order tracking).

    Parameters
    ----------
    x : ndarray of shape (times,)
        The signal. ``spectrum`` is its one-sided FFT, after division by its peak value ``scale``.
    fs : float
        Sample rate in Hz.
    rpm : float or ndarray of shape (times,)
        Shaft speed. ``shaft_frequency`` is its mean in Hz.
    max_order : float
        Highest order to keep in each envelope.
    tuning : DemodulationTuning
        The tuned values, which the methods' docstrings name.
    """

    def __init__(
        self, x: np.ndarray, fs: float, rpm: Speed, max_order: float, tuning: DemodulationTuning
    ) -> None:
        self.fs, self.max_order, self.tuning = fs, max_order, tuning
        self.shaft_frequency = float(np.mean(rpm, dtype=float)) / 60
        self.has_speed_profile = np.ndim(rpm) > 0
        self._n_fft = fft.next_fast_len(len(x), real=True)
        self._bins_per_order = self.shaft_frequency * self._n_fft / fs

        centered = np.subtract(x, x[0], dtype=float)  # exactly zero for a constant signal
        centered -= centered.mean()
        self.scale = max(centered.max(), -centered.min()) or 1.0
        taper = np.sin(np.linspace(0, np.pi / 2, max(1, int(tuning.taper_fraction * len(x))))) ** 2
        centered[: len(taper)] *= taper
        centered[-len(taper) :] *= taper[::-1]
        self.spectrum = fft.rfft((centered / self.scale).astype(np.float32), self._n_fft)

        # Linear interpolation needs twice the bandwidth of max_order at the highest speed.
        max_ratio = min(float(np.max(rpm)) / 60 / self.shaft_frequency, MAX_SPEED_RATIO)
        oversampling = 2 * max_ratio if self.has_speed_profile else 1
        self._n_envelope_bins = math.ceil(oversampling * max_order * self._bins_per_order) + 1
        self._n_envelope_fft = fft.next_fast_len(2 * self._n_envelope_bins, real=True)
        self.samples_per_revolution = self._n_envelope_fft / self._bins_per_order
        self._n_samples = self._n_envelope_fft * len(x) // self._n_fft  # without the zero padding
        self._angular_positions = None
        if isinstance(rpm, np.ndarray):
            # The lowest speed maps the envelope's bandwidth to the highest orders. This factor
            # keeps their aliases above max_order.
            min_ratio = max(float(np.min(rpm)) / 60 / self.shaft_frequency, MIN_SPEED_RATIO)
            angular_oversampling = max(1, 0.5 / min_ratio + 0.25)
            self.samples_per_revolution *= angular_oversampling
            self._n_samples = int(self._n_samples * angular_oversampling)
            positions = compute_angular_positions(
                rpm / 60 / fs, self._n_samples, 1 / self.samples_per_revolution
            )
            self._angular_positions = positions * self._n_envelope_fft / self._n_fft

    def whiten_spectrum(self) -> np.ndarray:
        """Return ``spectrum`` with a flat noise floor, and tones limited to ``max_tone_ratio``.

        Power is smoothed in cells of ``cell_orders``, and the floor is the median of
        ``floor_cells``. Tones are limited, not removed: the few of a gear or an inverter then beat
        weakly, while a periodic fault, which has hundreds, keeps its modulation. Noise of relative
        ``dither_power`` is added first, or a noiseless signal's rounding errors would be amplified.
        """
        tuning, n_bins = self.tuning, len(self.spectrum)
        energy = np.vdot(self.spectrum, self.spectrum).real
        dither_rms = math.sqrt(tuning.dither_power * energy / n_bins)
        noise = np.random.default_rng(0).random(2 * n_bins, np.float32) - 0.5
        dithered = self.spectrum + UNIFORM_NOISE_GAIN * dither_rms * noise.view(np.complex64)
        cell_bins = max(MIN_CELL_BINS, round(tuning.cell_orders * self._bins_per_order))
        power = uniform_filter1d(np.abs(dithered) ** 2, cell_bins, mode="constant")
        cell_power = power[None, cell_bins // 2 :: cell_bins]
        cell_floor = estimate_noise_floor(cell_power, tuning.floor_cells, cell_bins)[0]
        floor = np.pad(cell_floor, (0, 1), "edge").repeat(cell_bins)[: len(power)]
        return dithered / np.sqrt(np.maximum(floor, power / tuning.max_tone_ratio))

    def compute_rms(self, min_frequency: float) -> float:
        """Return the RMS above ``min_frequency`` in Hz, in the signal's unit."""
        bins = self.spectrum[round(min_frequency * self._n_fft / self.fs) :]
        return float(self.scale) * math.sqrt(2 * np.vdot(bins, bins).real) / self._n_fft

    def make_filter_bank(self) -> list[np.ndarray]:
        """Return the ``(bands, 2)`` edges in Hz of each level of a dyadic filter bank.

        The first level is the whole spectrum. Each further one has the lowest ``max_bands`` of half
        the previous width, with 50% overlap, down to ``min_band_width`` times ``max_order``.
        """
        levels: list[np.ndarray] = []
        width, tuning = self.fs / 2, self.tuning
        while not levels or width >= tuning.min_band_width * self.max_order * self.shaft_frequency:
            lower_edges = np.arange(min(2 ** (len(levels) + 1) - 1, tuning.max_bands)) * width / 2
            levels.append(np.column_stack([lower_edges, lower_edges + width]))
            width /= 2
        return levels

    def compute_envelopes(self, spectrum: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """Return the ``(bands, samples)`` envelopes of ``(bands, 2)`` in Hz, of equal widths."""
        starts = (bands[:, 0] * self._n_fft / self.fs).astype(int)
        width = max(1, int((bands[0, 1] - bands[0, 0]) * self._n_fft / self.fs))
        alias_free_length = max(width, self._n_envelope_bins) + self._n_envelope_bins
        envelopes = compute_band_envelopes(
            [spectrum[start : start + width] for start in starts],
            fft.next_fast_len(alias_free_length, real=True),
        )
        return self._resample_spectra(fft.rfft(envelopes, norm="forward")) * (2 / self._n_fft)

    def decimate_signal(self) -> np.ndarray:
        """Return the low-pass filtered signal as ``(1, samples)``, sampled like the envelopes."""
        return self._resample_spectra(self.spectrum[None]) / self._n_fft

    def compute_order_spectra(
        self, series: np.ndarray, *, max_revolutions: float = np.inf
    ) -> OrderSpectra:
        """Return the Welch spectra of ``(rows, samples)``, sampled like the envelopes.

        Segments span up to ``max_revolutions``, with a Hann window and about 50% overlap.
        """
        n_samples = series.shape[1]
        length = round(min(n_samples, max_revolutions * self.samples_per_revolution))
        n_segments = math.ceil(2 * (n_samples - length) / length - HOP_TOLERANCE) + 1
        starts = np.linspace(0, n_samples - length, n_segments).astype(int)
        window = np.hanning(length + 1)[:-1].astype(np.float32)
        window /= window.sum()
        n_fft = fft.next_fast_len(ZERO_PADDING * length, real=True)
        order_step = self.samples_per_revolution / n_fft
        n_bins = int(self.max_order / order_step) + 1
        power = compute_welch_spectrum(
            series, starts, window, detrend="weighted", n_fft=n_fft, n_bins=n_bins
        )
        power *= 4  # a one-sided amplitude is twice the FFT's
        resolution = self.samples_per_revolution / length
        return OrderSpectra(power, order_step, resolution, n_samples / length)

    def _resample_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Convert one-sided ``(rows, bins)`` to low-pass filtered ``(rows, samples)``."""
        low_bins = spectra[:, : self._n_envelope_bins]
        series = fft.irfft(low_bins, self._n_envelope_fft, norm="forward")
        if self._angular_positions is None:
            return series[:, : self._n_samples]
        return interpolate_linear(series, self._angular_positions)
