"""Synthetic and recorded interference, added at a specified signal-to-noise ratio."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

from sdpkit._validation.arrays import check_samples
from sdpkit._validation.parameters import check_choice, make_generator
from sdpkit.signal._perturbation import draw_gain_curves
from sdpkit.signal._statistics import center_signals, standardize_signals

# Frequencies are in cycles per sample.
BAND_WIDTH_RANGE = (0.025, 0.175)
SLOPE_RANGE = (-0.3, 1.5)  # of coloured noise, whose power falls as 1 / frequency ** slope
RESONANCE_COUNTS = (8, 40)  # the knots of coloured noise's two gain curves: broad and narrow
MAX_RESONANCE_STD_DB = 8.0
IMPULSE_DEGREES_OF_FREEDOM = 2.5  # of Student's t distribution
FUNDAMENTAL_RANGE = (0.004, 0.5)
MAX_HARMONIC_COUNT = 8

type Shape = tuple[int, ...]


def add_noise(x: Any, snr_db: Any, random_state: Any = None, *, kind: Any = "white") -> Any:
    """Return a copy of signals with noise added. Each signal gets its own random noise.

    Parameters
    ----------
    x : array of shape (..., times), or a list of signals of any lengths
        Signals. The noise power is proportional to each signal's variance.
    snr_db : float or array
        The signal-to-noise power ratio in dB. An array holds one value per signal, and is
        broadcast against ``x.shape[:-1]``.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    kind : str or array, default="white"
        - ``"white"``: Gaussian noise with a flat spectrum.
        - ``"pink"``: its power falls by 3 dB per octave.
        - ``"colored"``: it has a random slope and random resonances.
        - ``"band"``: it is limited to one random band, 5 to 35% of the spectrum wide.
        - ``"impulsive"``: Student's t noise with 2.5 degrees of freedom.
        - ``"tonal"``: one to eight harmonics of a random frequency.
        - An array of shape ``(times,)`` or ``(channels, times)``: recorded noise at the sample
          rate of ``x``. Each signal gets a random excerpt, which continues at the recording's
          start if it reaches the end. Where ``x`` has as many channels, each gets its own;
          otherwise the channel is random too.

    Returns
    -------
    noisy : ndarray or list
        float32 if ``x`` is, and float64 otherwise.

    Examples
    --------
    >>> tone = np.sin(np.arange(100_000))
    >>> round(float(add_noise(tone, snr_db=0, kind="pink", random_state=0).var() / tone.var()), 1)
    2.0
    """
    rng, kind = make_generator(random_state), check_noise_kind(kind)
    if not np.isfinite(snr_db).all():
        raise ValueError(f"snr_db must be finite, not {snr_db!r}.")
    if isinstance(x, list | tuple) and len(set(map(np.shape, x))) > 1:
        row_snrs = np.broadcast_to(snr_db, len(x))
        return [add_noise(row, snr, rng, kind=kind) for row, snr in zip(x, row_snrs, strict=True)]
    x = check_samples(x)
    noise_rms = center_signals(x)[1] * 10 ** (-np.asarray(snr_db, float)[..., None] / 20)
    dtype = np.float32 if x.dtype == np.float32 else np.float64
    noisy = generate_noise(kind, (*noise_rms.shape[:-1], x.shape[-1]), rng, dtype)
    noisy *= noise_rms.astype(dtype)
    noisy += x
    return noisy


def check_noise_kind(kind: Any) -> str | np.ndarray:
    """Return one of ``NOISE_KINDS``, or recorded noise as ``(channels, times)``."""
    if isinstance(kind, str) or np.ndim(kind) == 0:
        check_choice("kind", kind, NOISE_KINDS)
        return kind
    recording = np.atleast_2d(np.asarray(kind))
    if recording.ndim > 2 or recording.shape[0] >= recording.shape[1]:
        raise ValueError(
            "Recorded noise in kind must have the shape (times,) or (channels, times), with time "
            f"on the last axis, not {np.shape(kind)}."
        )
    if recording.dtype.kind not in "iuf" or not np.isfinite(recording).all():
        raise ValueError("Recorded noise in kind must hold real numbers, without NaN or infinity.")
    if constant := np.flatnonzero(recording.min(axis=1) == recording.max(axis=1)).tolist():
        raise ValueError(f"The recorded noise in kind is constant in the channels {constant}.")
    return recording


def generate_noise(
    kind: str | np.ndarray, shape: Shape, rng: np.random.Generator, dtype: Any = np.float32
) -> np.ndarray:
    """Return signals ``(..., times)`` of zero mean and unit variance, given a checked ``kind``."""
    if isinstance(kind, np.ndarray):
        noise = _cut_excerpts(kind, shape, rng)
    elif kind == "white":
        return rng.standard_normal(shape, dtype)
    else:
        noise = _GENERATORS[kind](shape, rng)
    return standardize_signals(noise)[0].astype(dtype, copy=False)


def _cut_excerpts(recording: np.ndarray, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return random excerpts of ``(channels, times)``. Matching channels are cut at one time."""
    n_channels, length = recording.shape
    if shape[-2:-1] == (n_channels,):
        channels, start_shape = np.arange(n_channels), (*shape[:-2], 1)
    else:
        channels, start_shape = rng.integers(n_channels, size=shape[:-1]), shape[:-1]
    n_starts = length - shape[-1] + 1 if length >= shape[-1] else length
    times = rng.integers(n_starts, size=start_shape)[..., None] + np.arange(shape[-1])
    return recording[channels[..., None], times % length]


def _filter_white_noise(gain: np.ndarray, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return Gaussian noise whose amplitude spectrum is ``gain`` ``(..., bins)``."""
    spectrum = rfft(rng.standard_normal(shape, np.float32))
    spectrum *= gain
    return irfft(spectrum, shape[-1])


def _get_frequencies(shape: Shape) -> np.ndarray:
    """Return the bins' frequencies, with the lowest positive one in place of 0."""
    return np.maximum(rfftfreq(shape[-1]), 1 / shape[-1]).astype(np.float32)


def _generate_pink(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return _filter_white_noise(_get_frequencies(shape) ** -0.5, shape, rng)


def _generate_colored(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    frequencies, per_signal = _get_frequencies(shape), (*shape[:-1], 1)
    gain = frequencies ** (-rng.uniform(*SLOPE_RANGE, per_signal) / 2).astype(np.float32)
    for n_knots in RESONANCE_COUNTS:
        std_db = rng.uniform(0, MAX_RESONANCE_STD_DB, per_signal)
        gain *= draw_gain_curves((*shape[:-1], len(frequencies)), std_db, n_knots, rng)
    return _filter_white_noise(gain, shape, rng)


def _generate_band(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    width = np.maximum(rng.uniform(*BAND_WIDTH_RANGE, (*shape[:-1], 1)), 2 / shape[-1])
    offsets = _get_frequencies(shape) - rng.random(width.shape) * (0.5 - width)
    return _filter_white_noise((offsets >= 0) & (offsets <= width), shape, rng)


def _generate_impulsive(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_t(IMPULSE_DEGREES_OF_FREEDOM, shape)


def _generate_tonal(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    per_signal = (*shape[:-1], 1)
    log_low, log_high = np.log(FUNDAMENTAL_RANGE)
    fundamental = np.exp(rng.uniform(log_low, log_high, per_signal))
    n_harmonics = np.minimum(
        rng.integers(MAX_HARMONIC_COUNT, size=per_signal) + 1, 0.5 / fundamental
    )
    # The phase is reduced in float64, after which float32 is exact enough and several times faster.
    phase = (math.tau * (fundamental * np.arange(shape[-1]) % 1)).astype(np.float32)
    noise = np.zeros(shape, np.float32)
    for harmonic in range(1, MAX_HARMONIC_COUNT + 1):
        amplitude = rng.rayleigh(size=per_signal) * (harmonic <= n_harmonics)
        offset = rng.uniform(0, math.tau, per_signal).astype(np.float32)
        noise += amplitude.astype(np.float32) * np.sin(harmonic * phase + offset)
    return noise


_GENERATORS: dict[str, Callable[[Shape, np.random.Generator], np.ndarray]] = {
    "pink": _generate_pink,
    "colored": _generate_colored,
    "band": _generate_band,
    "impulsive": _generate_impulsive,
    "tonal": _generate_tonal,
}
NOISE_KINDS = ("white", *_GENERATORS)
