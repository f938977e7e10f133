"""The cyclic spectrum: the periodic modulation of each frequency band, by shaft order."""

from dataclasses import dataclass

import numpy as np

from sdpkit._utils.registry import saved_as
from sdpkit.signal._demodulation import DemodulationTuning, Demodulator, Speed
from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._spectra import estimate_noise_floor

ORDER_MARGIN = 0.5  # computed beyond the highest harmonic, so that its peak is complete
POINTS_PER_RESOLUTION = 4  # of the grid of fundamental orders, whose harmonics are further apart
DEMODULATION_TUNING = DemodulationTuning(max_tone_ratio=3.0)  # tones would beat, and give peaks


@saved_as("cyclic_spectrum_tuning")
@dataclass(frozen=True)
class CyclicSpectrumTuning:
    """The bands, their spectra and the intensities. Older models rely on the field defaults."""

    band_counts: tuple[int, ...] = (1, 3, 7)  # per level of the filter bank; the last is the rows
    segment_revolutions: float = 13.0  # fixed, so that peak ratios do not depend on the speed
    floor_orders: float = 6.0  # block width of the noise floor's median
    min_depth: float = 0.001  # the lowest noise floor, as a modulation depth
    harmonic_decay: float = 0.5  # harmonic k has the weight k ** -harmonic_decay
    min_peak: float = 0.75  # a lower maximum, in amplitude above the threshold, stays below 1
    band_contrast: float = 0.5  # the fraction of an intensity that depends on the band
    background: float = 0.01  # the intensity without a peak, since zeros mean "no signal"
    demodulation: DemodulationTuning = DEMODULATION_TUNING


def make_order_grid(low: float, high: float, tuning: CyclicSpectrumTuning) -> np.ndarray:
    """Return evenly spaced orders from ``low`` to ``high``, dense enough to meet every peak."""
    n_steps = np.ceil((high - low) * POINTS_PER_RESOLUTION * tuning.segment_revolutions)
    return np.linspace(low, high, int(n_steps) + 1)


def make_overlapping_bands(fs: float, n_bands: int) -> np.ndarray:
    """Return the ``(bands, 2)`` edges in Hz of equal bands that overlap by half, up to fs / 2."""
    edges = np.linspace(0, fs / 2, n_bands + 2)
    return np.column_stack([edges[:-2], edges[2:]])


def compute_harmonic_ratios(
    x: np.ndarray,
    fs: float,
    rpm: Speed,
    orders: np.ndarray,
    n_harmonics: int,
    tuning: CyclicSpectrumTuning,
) -> np.ndarray:
    """Return the peak-to-floor power ratios ``(bands, orders)`` of the envelope spectra of ``x``.

    Each is a weighted geometric mean over the order's first ``n_harmonics``, and at least 1. So an
    impact rate outweighs its sidebands, whose multiples are weaker, and any single peak. The bands
    are those of all levels of the filter bank, on the whitened signal.
    """
    max_order = n_harmonics * orders[-1] + ORDER_MARGIN
    demodulator = Demodulator(x, fs, rpm, max_order, tuning.demodulation)
    whitened = demodulator.whiten_spectrum()
    levels = (make_overlapping_bands(fs, n_bands) for n_bands in tuning.band_counts)
    envelopes = np.vstack([demodulator.compute_envelopes(whitened, bands) for bands in levels])
    envelopes /= envelopes.mean(axis=1, keepdims=True)
    power, order_step, _, n_averaged = demodulator.compute_order_spectra(
        envelopes, max_revolutions=tuning.segment_revolutions
    )
    floor = estimate_noise_floor(power, round(tuning.floor_orders / order_step), n_averaged)
    log_ratios = np.log(np.maximum(power / np.maximum(floor, tuning.min_depth**2), 1))
    harmonics = np.arange(1, n_harmonics + 1)
    positions = np.outer(harmonics, orders / order_step)
    weights = harmonics**-tuning.harmonic_decay
    return np.exp(np.average(interpolate_linear(log_ratios, positions), axis=1, weights=weights))


def convert_ratios_to_intensities(
    ratios: np.ndarray, threshold: float, tuning: CyclicSpectrumTuning
) -> np.ndarray:
    """Convert :func:`compute_harmonic_ratios` to the last level's ``(bands, orders)``, 0 to 1.

    The mean ratio over all bands decides an order's intensity, since impacts excite wide bands and
    the resonances belong to the machine. A mean up to ``threshold`` gives 0, which leaves a network
    no noise to memorise.
    """
    peaks = np.maximum(np.sqrt(ratios.mean(axis=0)) - np.sqrt(threshold), 0)
    peaks /= max(peaks.max(), tuning.min_peak)
    amplitudes = np.sqrt(ratios[-tuning.band_counts[-1] :])
    return peaks * (1 - tuning.band_contrast * (1 - amplitudes / amplitudes.max(axis=0)))


def widen_peaks(
    values: np.ndarray, orders: np.ndarray, centers: np.ndarray, width: float
) -> np.ndarray:
    """Resample ``(bands, orders)`` at ``centers``, with each peak widened at its own height.

    This is a grey-scale dilation by a Gaussian, of the standard deviation ``width`` in log order.
    """
    is_peak = values.any(axis=0)  # most orders are zero
    distances = np.log(orders[is_peak, None] / centers) / width
    kernel = np.exp(-0.5 * np.square(distances))
    return np.array([(band[is_peak, None] * kernel).max(axis=0, initial=0) for band in values])
