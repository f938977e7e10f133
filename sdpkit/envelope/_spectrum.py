"""The envelope spectrum of one signal."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sdpkit._validation.arrays import check_signals
from sdpkit._validation.parameters import check_choice, check_positive
from sdpkit._validation.speed import check_speed
from sdpkit.envelope._band_spectra import compute_band_spectra
from sdpkit.envelope._base import DEFAULT_MAINS, DEFAULT_SPEED_TOLERANCE
from sdpkit.envelope._channel_analysis import split_into_segments
from sdpkit.envelope._shaft import estimate_shaft_speed
from sdpkit.envelope._tuning import DEFAULT_TUNING
from sdpkit.signal._demodulation import MIN_SPEED_RATIO, Demodulator
from sdpkit.signal._interpolation import interpolate_linear

DEFAULT_MAX_ORDER = 32  # covers five harmonics of a common bearing's faults
DEFAULT_MAX_HZ = 1000  # about the same at 1800 rpm
MIN_REVOLUTIONS = 2
SEGMENT_TUNING = replace(DEFAULT_TUNING, max_segment_samples=2**20)
HARMONIC_HALF_WIDTH = 1.5  # of a shaft or mains peak, in resolutions


class EnvelopeSpectrum(NamedTuple):
    """The result of :func:`envelope_spectrum`.

    Attributes
    ----------
    frequencies : ndarray of shape (bins,)
        In ``unit``, from zero.
    amplitude : ndarray of shape (bins,)
        The amplitude at each frequency. With whitening it is the modulation depth, a fraction of
        the envelope's mean. Without whitening it is in the signal's unit.
    band : (float, float)
        The band that was demodulated, in Hz.
    unit : {"hz", "order"}
        Orders are multiples of ``rpm``.
    rpm : float or None
        The mean of the given speed.
    """

    frequencies: np.ndarray
    amplitude: np.ndarray
    band: tuple[float, float]
    unit: str
    rpm: float | None


def envelope_spectrum(
    x: Any,
    fs: float,
    *,
    rpm: Any = None,
    unit: str = "hz",
    band: tuple[float, float] | str = "auto",
    whiten: bool = True,
    max_frequency: float | None = None,
    follow_speed: bool = False,
) -> EnvelopeSpectrum:
    """Compute the spectrum of a band's envelope, in which periodic impacts appear as peaks.

    A signal of over 1,048,576 samples and 256 revolutions is divided into equal segments, and their
    power spectra are averaged.

    Parameters
    ----------
    x : array of shape (times,)
        One signal.
    fs : float
        Sample rate in Hz.
    rpm : float or array of shape (times,), default=None
        Shaft speed. Where it varies, the envelope is resampled at equal angles of the shaft
        (order tracking), and a frequency in Hz is that at the mean speed.
    unit : {"hz", "order"}, default="hz"
        The unit of the frequencies. Orders need ``rpm``.
    band : (float, float) or "auto", default="auto"
        The band to demodulate, in Hz. ``"auto"`` selects the band whose envelope spectrum has the
        highest peaks. Unlike a kurtogram, this is robust to isolated impacts. With ``rpm``, shaft
        and mains harmonics are ignored.
    whiten : bool, default=True
        Flatten the signal's spectrum first, which attenuates gear and shaft tones.
    max_frequency : float, default=None
        The highest frequency to return, in ``unit``. None is 32 orders, or 1000 Hz without ``rpm``.
    follow_speed : bool, default=False
        Correct a drift around a constant ``rpm``, as :class:`FaultFrequencyClassifier` does.

    Returns
    -------
    spectrum : EnvelopeSpectrum
        ``frequencies``, ``amplitude``, ``band``, ``unit`` and ``rpm``.

    Examples
    --------
    >>> import sdpkit as sk
    >>> outer = sk.make_bearing_signals(1, faults=["outer"], random_state=0)
    >>> spectrum = envelope_spectrum(outer.data[0], outer.fs, rpm=outer.rpm[0], unit="order")
    >>> round(float(spectrum.frequencies[spectrum.amplitude.argmax()]), 1)
    3.6
    """
    check_choice("unit", unit, ("hz", "order"))
    fs = check_positive("fs", fs)
    if np.ndim(x) != 1:
        raise ValueError(f"x must have the shape (times,), not {np.shape(x)}. Pick a channel.")
    x = check_signals([x])[0][0]
    if rpm is None and unit == "order":
        raise ValueError('unit="order" needs the shaft speed. Give rpm.')
    if np.ndim(rpm) > 0 and np.shape(rpm) != x.shape:
        raise ValueError(f"rpm must be a number or have x's shape {x.shape}, not {np.shape(rpm)}.")

    # Without rpm, a nominal speed sets the scales of the whitening and of the bands.
    nominal_rpm = 60 * DEFAULT_MAX_HZ / DEFAULT_MAX_ORDER
    speed = nominal_rpm if rpm is None else check_speed(np.asarray(rpm), fs, "rpm")
    shaft_frequency = float(np.mean(speed, dtype=float)) / 60
    units_per_order = 1.0 if unit == "order" else shaft_frequency
    nyquist = fs / 2 / shaft_frequency * units_per_order
    if max_frequency is None:
        max_frequency = min(DEFAULT_MAX_ORDER * units_per_order, nyquist)
    max_frequency = check_positive("max_frequency", max_frequency, maximum=nyquist)
    if len(x) < MIN_REVOLUTIONS * fs / shaft_frequency:
        min_duration = MIN_REVOLUTIONS / shaft_frequency
        raise ValueError(f"x lasts {len(x) / fs:.3g} s. Record at least {min_duration:.3g} s.")

    max_order = max(max_frequency / units_per_order, DEFAULT_MAX_ORDER)
    segments = [
        (segment, segment_rpm)
        for segment, segment_rpm in split_into_segments(x, fs, speed, SEGMENT_TUNING)
        if np.mean(segment_rpm) > MIN_SPEED_RATIO * 60 * shaft_frequency
    ]

    def iterate_demodulators() -> Iterator[Demodulator]:
        for segment, segment_rpm in segments:
            yield Demodulator(segment, fs, segment_rpm, max_order, DEFAULT_TUNING.demodulation)

    if isinstance(band, str):
        check_choice("band", band, ("auto",))
        choices = (_select_band(each, has_speed=rpm is not None) for each in iterate_demodulators())
        _, edges = max(choices, key=itemgetter(0))
    else:
        edges = np.asarray(band, dtype=float)
        if edges.shape != (2,) or not 0 <= edges[0] < edges[1] <= fs / 2:
            raise ValueError(f"band must be (low, high) within 0 to {fs / 2:g} Hz, not {band!r}.")
    spectra = (_compute_power(each, edges, whiten, follow_speed) for each in iterate_demodulators())
    orders, total_power = next(spectra)
    for segment_orders, power in spectra:
        total_power += np.interp(orders, segment_orders, power)
    frequencies = orders * units_per_order
    in_range = frequencies <= max_frequency
    return EnvelopeSpectrum(
        frequencies=frequencies[in_range],
        amplitude=np.sqrt(total_power[in_range] / len(segments)),
        band=(float(edges[0]), float(edges[1])),
        unit=unit,
        rpm=None if rpm is None else 60 * shaft_frequency,
    )


def _compute_power(
    demodulator: Demodulator, edges: np.ndarray, whiten: bool, follow_speed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the orders and the squared amplitudes of one band's envelope spectrum."""
    source = demodulator.whiten_spectrum() if whiten else demodulator.spectrum
    envelope = demodulator.compute_envelopes(source, edges[None])
    if follow_speed:
        positions = compute_band_spectra(demodulator, (), DEFAULT_TUNING).angular_positions
        envelope = envelope if positions is None else interpolate_linear(envelope, positions)
    spectra = demodulator.compute_order_spectra(envelope)
    scale = 1 / (float(envelope.mean()) or 1.0) if whiten else demodulator.scale
    power = spectra.power[0].astype(float) * scale**2
    return np.arange(len(power)) * spectra.order_step, power


def _select_band(demodulator: Demodulator, has_speed: bool) -> tuple[float, np.ndarray]:
    """Return the highest sum of significant peaks, and its band in Hz: the widest if it is 0."""
    spectra = compute_band_spectra(demodulator, (), DEFAULT_TUNING)
    envelope, tuning = spectra.envelope, DEFAULT_TUNING.shaft
    is_counted = envelope.ratio > tuning.significant_ratio
    if has_speed:
        shaft = estimate_shaft_speed(spectra, DEFAULT_SPEED_TOLERANCE, tuning)
        orders = np.arange(envelope.n_bins) * envelope.order_step
        for fundamental in (shaft.speed, *np.divide(DEFAULT_MAINS, spectra.shaft_frequency)):
            distance = np.abs(orders - fundamental * np.rint(orders / fundamental))
            is_counted &= distance > HARMONIC_HALF_WIDTH * envelope.resolution
    scores = (envelope.ratio * is_counted).sum(axis=1)
    return float(scores.max()), spectra.bands[scores.argmax()]
