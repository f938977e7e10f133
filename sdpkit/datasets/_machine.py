"""The source-filter model of a simulated machine.

A source is a force signal, filtered by its own transfer path: a random mix of the housing's
resonances. A phase is an increasing ``(times,)`` count of cycles, such as the shaft angle.

The envelope network was trained on these signals: keep the ranges and the order of random draws.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy import fft

from sdpkit.signal._spectra import average_bands, compute_band_envelopes

BAND_EDGES = np.linspace(0, 1, 9) ** 1.7  # in which strength is measured, as fractions of Nyquist
POWER_RATIOS = np.geomspace(0.003, 300, 8, dtype=np.float32)  # of a source to the background noise
MAX_TONE_FREQUENCY = 0.48  # in cycles per sample; higher harmonics are omitted


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw from the log-uniform distribution between ``low`` and ``high``."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Machine:
    """A shaft at the ``(times,)`` speed ``rpm``, in a random housing, sampled at ``fs`` Hz.

    ``outer_order`` is its bearing's BPFO in orders. Disturbances add the logarithms of ``(times,)``
    gains to ``log_loads``, and each of those modulates every source by a random amount.
    """

    def __init__(
        self, rpm: np.ndarray, fs: float, outer_order: float, rng: np.random.Generator
    ) -> None:
        self.fs, self.outer_order, self.rng = fs, outer_order, rng
        self.log_loads: list[np.ndarray] = []
        self.shaft_frequency = float(rpm.mean()) / 60  # in Hz
        self.shaft_angle = np.cumsum(rpm) / 60 / fs + rng.random()  # in revolutions
        self.times = np.arange(len(rpm)) / fs  # in seconds
        self.modulation_level = rng.random()  # 0 to 1, of the noise and of a healthy bearing
        self._n_fft = fft.next_fast_len(len(rpm), real=True)
        n_bins = self._n_fft // 2 + 1
        self._frequencies = np.linspace(0, 1, n_bins, dtype=np.float32)  # as fractions of Nyquist
        self._band_edges = np.unique((BAND_EDGES * n_bins).astype(int))
        # Two to six resonances filter the rolling noise. White noise is 3 to 40 dB below it.
        self._centers = [draw_log_uniform(rng, 0.04, 1.1) for _ in range(rng.integers(2, 7))]
        self._resonances = [self._draw_resonance(center) for center in self._centers]
        self._rolling_path = self._draw_transfer_path(tilt=rng.uniform(-1, 0.5))
        rolling_power = np.abs(self._rolling_path) ** 2
        self._white_power = rolling_power.mean() * draw_log_uniform(rng, 1e-4, 0.5)
        self._noise_power = rolling_power + self._white_power
        self._sources: list[tuple[np.ndarray, float, float | None]] = []
        self._tones = np.zeros(len(rpm), np.float32)

    def generate_smooth_noise(self, knot_spacing: float) -> np.ndarray:
        """Interpolate ``(times,)`` between normal values ``knot_spacing`` revolutions apart."""
        positions = (self.shaft_angle - self.shaft_angle[0]) / knot_spacing + self.rng.random()
        knots = self.rng.standard_normal(int(positions[-1]) + 2)
        return np.interp(positions, np.arange(len(knots)), knots)

    def generate_impacts(
        self, phase: np.ndarray, onsets: np.ndarray, amplitudes: np.ndarray, width: float = 0.0
    ) -> np.ndarray:
        """Return the ``(times,)`` force of impacts where ``phase`` passes each of the ``onsets``.

        With a ``width`` in cycles, as of a spall, each is an entry and exit pair or a noise burst.
        """
        rng, n_times = self.rng, len(phase)
        is_inside = (onsets >= phase[0]) & (onsets < phase[-1])
        indices = np.searchsorted(phase, onsets[is_inside])
        force = np.bincount(indices, amplitudes[is_inside], n_times)
        width_samples = min(int(width / (phase[-1] - phase[0]) * n_times), n_times // 4)
        if width_samples < 2:
            return force
        if rng.random() < 0.3:  # entry and exit
            return force + rng.uniform(-1, 1) * np.roll(force, width_samples)
        for length in (width_samples, width_samples // 2):  # two moving sums make a trapezoid
            cumulative = np.cumsum(force)
            force = cumulative - np.r_[np.zeros(length), cumulative[:-length]]
        return force * rng.standard_normal(n_times, np.float32)

    def add_source(self, force: np.ndarray, strength: float, tilt: float | None = 0.0) -> None:
        """Add the housing's response to a ``(times,)`` force.

        ``strength`` is the relative increase of the mean envelope in the band of the highest SNR,
        about half the modulation depth of periodic impacts. The resonances' gains are proportional
        to their frequency to the power ``tilt``; None gives a low-pass path instead.
        """
        self._sources.append((force.astype(np.float32), strength, tilt))

    def add_harmonics(
        self, phase: np.ndarray, levels_db: Iterable[float], modulation: np.ndarray | float = 1.0
    ) -> None:
        """Add tones at 1, 2, ... times ``phase``, ``levels_db`` above the noise in one order."""
        fundamental = (phase[-1] - phase[0]) / len(phase)  # in cycles per sample
        phase_fraction = (phase - np.floor(phase)).astype(np.float32)
        for harmonic, level_db in enumerate(map(float, levels_db), start=1):
            if (frequency := harmonic * fundamental) < MAX_TONE_FREQUENCY:
                density = self._noise_power[int(2 * frequency * (len(self._frequencies) - 1))]
                noise_per_order = 2 * density * self.shaft_frequency / self.fs
                amplitude = math.sqrt(2 * noise_per_order * 10 ** (level_db / 10))
                cycles = harmonic * phase_fraction + np.float32(self.rng.random())
                self._tones += amplitude * modulation * np.sin(2 * np.pi * cycles)

    def synthesize_signal(self, modulation: np.ndarray) -> np.ndarray:
        """Sum the sources, white noise and rolling noise times ``modulation``, at unit RMS."""
        rng, n_times = self.rng, len(self.times)
        rolling_force = (modulation * rng.standard_normal(n_times, np.float32)).astype(np.float32)
        spectrum = fft.rfft(self._apply_loads(rolling_force), self._n_fft) * self._rolling_path
        for force, strength, tilt in self._sources:
            spectrum += self._compute_response(self._apply_loads(force), strength, tilt)
        white_spectrum = rng.standard_normal(2 * len(spectrum), np.float32).view(np.complex64)
        spectrum += white_spectrum * math.sqrt(self._white_power * self._n_fft / 2)
        signal = np.add(fft.irfft(spectrum, self._n_fft)[:n_times], self._tones, dtype=float)
        return signal / signal.std()

    def _apply_loads(self, force: np.ndarray) -> np.ndarray:
        for log_load in self.log_loads:
            force = force * np.exp(self.rng.random() ** 2 * log_load)
        return force

    def _compute_response(
        self, force: np.ndarray, strength: float, tilt: float | None
    ) -> np.ndarray:
        """Return the ``(bins,)`` spectrum of a source that :meth:`add_source` describes."""
        spectrum = fft.rfft(force - force.mean(), self._n_fft)
        spectrum *= self._draw_low_pass_path() if tilt is None else self._draw_transfer_path(tilt)
        whitened = spectrum / np.sqrt(self._noise_power)
        band_powers = average_bands(np.abs(whitened) ** 2, self._band_edges)
        band = np.split(whitened, self._band_edges[1:-1])[band_powers.argmax()]
        power_ratio = _find_power_ratio(band, strength)
        return spectrum * math.sqrt(power_ratio * self._n_fft / (band_powers.max() or 1))

    def _draw_resonance(self, center: float) -> np.ndarray:
        """Return the ``(bins,)`` response of a second-order band-pass filter at ``center``."""
        damping = draw_log_uniform(self.rng, 0.015, 0.2)
        ratio = self._frequencies / np.float32(center)
        return 2 * damping * ratio / (1 - ratio**2 + 2j * damping * ratio)

    def _draw_transfer_path(self, tilt: float) -> np.ndarray:
        """Return the ``(bins,)`` sum of the resonances, with log-normal gains."""
        gains = self.rng.lognormal(0, 0.7, len(self._centers)) * np.array(self._centers) ** tilt
        pairs = zip(gains.tolist(), self._resonances, strict=True)
        return np.sum([gain * resonance for gain, resonance in pairs], axis=0)

    def _draw_low_pass_path(self) -> np.ndarray:
        """Return the ``(bins,)`` amplitude of the noise, low-pass filtered at 20 to 60 orders."""
        cutoff = min(self.rng.uniform(20, 60) * 2 * self.shaft_frequency / self.fs, 0.2)
        return np.sqrt(self._noise_power) / (1 + (self._frequencies / np.float32(cutoff)) ** 4)


def _find_power_ratio(band: np.ndarray, strength: float) -> float:
    """Return the SNR at which a ``(bins,)`` spectrum raises the mean envelope by ``strength``."""
    envelope_power = compute_band_envelopes([band], fft.next_fast_len(len(band)))[0] ** 2
    envelope_power /= envelope_power.mean() + np.float32(1e-30)
    strengths = np.sqrt(1 + POWER_RATIOS[:, None] * envelope_power).mean(axis=1) - 1 + 1e-9
    return math.exp(np.interp(math.log(strength), np.log(strengths), np.log(POWER_RATIOS)))
