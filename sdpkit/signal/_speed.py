"""Shaft speed estimation without a tachometer, and angular resampling."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.arrays import check_samples
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit._validation.speed import check_speed
from sdpkit.signal import _mains, _shaft_harmonics, _speed_profile
from sdpkit.signal._interpolation import interpolate_linear
from sdpkit.signal._order_tracking import compute_angular_positions
from sdpkit.signal._speed_verification import find_inactive_section, find_untracked_section

# estimate_rpm.
MIN_REVOLUTIONS, MIN_SAMPLES_PER_REVOLUTION = 16, 8
MAX_TOLERANCE, MAX_RANGE_RATIO = 0.3, 16
RANGE_MARGIN = 0.02  # widens a range, so that it includes a speed at its limit
MAX_NOMINAL_RATIO = 1.4  # a speed further from the nominal one is tracked again, in its own frames
MIN_PROBABILITY = 0.9  # that the returned series is the shaft's
MAX_ORDER = 40  # the tracked peaks include most gear meshes, and all bearing fault frequencies
MAX_CHANGE_PER_REVOLUTION = 0.025  # relative: beyond it the tracked speed lags
MIN_MAINS_DISTANCE_BINS = 0.5  # two tones that are not resolved give a peak within this distance
BLOCK_REVOLUTIONS, OVERLAP_REVOLUTIONS = 160, 32  # blocks bound the memory of a long recording
MAX_BLOCK_MISMATCH = 0.02  # relative difference between two blocks in their overlap
N_REPORTED_CANDIDATES = 3
# resample_by_angle.
MIN_SPEED_FRACTION = 1 / 8  # of the mean: the lowest speed that is protected from aliasing
OVERSAMPLING_TOLERANCE = 0.999  # keeps rounding errors from raising the oversampling factor
SPLINE_ORDER = 5  # of the interpolation between samples


class SpeedRange(NamedTuple):
    """The limits of a mean speed in rpm, and the speed that sets the lengths of the analysis."""

    low: float
    high: float
    nominal: float


class TrackedBlock(NamedTuple):
    """A block's relative speed, and its reference signals after order tracking."""

    profile: np.ndarray  # (steps,): the speed over its mean
    step: float  # the block's samples per value of the profile
    variants: np.ndarray  # (n, rows, samples): without mains interference, then with it, if any
    times: np.ndarray  # (samples,): in seconds from the block's start
    revolution_samples: float  # if the mean speed were the nominal one
    mains: list[float]  # the mains frequencies in Hz that are not the shaft frequency


def estimate_rpm(
    x: Any,
    fs: float,
    rpm: float | tuple[float, float],
    *,
    tolerance: float = 0.15,
    mains: float | Sequence[float] | None = (50, 60),
) -> np.ndarray:
    """Estimate the instantaneous shaft speed from a vibration signal, without a tachometer.

    The shift of the spectral peaks of the signal and its envelopes gives the speed's profile, and
    the shaft harmonics give its mean. The speed may change by up to 2.5% per revolution, and by a
    factor of about three within 200 revolutions.

    Parameters
    ----------
    x : array of shape (times,)
        One signal, of 16 revolutions or more.
    fs : float
        Sample rate in Hz.
    rpm : float or (float, float)
        The approximate mean speed in revolutions per minute, as from the nameplate. Or the lowest
        and the highest possible speed, as of an inverter drive. A narrow range is more reliable.
    tolerance : float, default=0.15
        The largest relative difference between the mean speed and a single ``rpm``, at most 0.3.
    mains : float, sequence of float or None, default=(50, 60)
        The possible mains frequencies in Hz, whose harmonics are ignored. A shaft within 0.1% of
        one is recognised only if it modulates the noise. None ignores nothing.

    Returns
    -------
    rpm : ndarray of shape (times,)
        The speed at each sample.

    Raises
    ------
    ValueError
        If no harmonic series within the limits is clearly the shaft's; the message then names the
        likeliest speeds. Also if that series is not present throughout, as at a standstill, which
        looks like a dead sensor.

    Examples
    --------
    >>> from sdpkit import make_bearing_signals
    >>> slowing = make_bearing_signals(1, faults=["inner"], rpm=(1500, 1400), rpm_spread=0,
    ...                                duration=4, random_state=0)
    >>> estimate_rpm(slowing.data[0], slowing.fs, rpm=1400)[[4800, -4800]].round(-1).tolist()
    [1490.0, 1410.0]
    >>> float(estimate_rpm(slowing.data[0], slowing.fs, rpm=(600, 3000)).mean().round(-1))
    1450.0
    """
    x, fs, limits = check_samples(x), check_positive("fs", fs), _check_speed_range(rpm, tolerance)
    mains = [] if mains is None else np.ravel(mains).tolist()
    mains = [check_positive("mains", frequency) for frequency in mains]
    revolution_samples = 60 * fs / limits.nominal
    n_revolutions = x.shape[-1] / revolution_samples
    is_undersampled = 60 * fs < MIN_SAMPLES_PER_REVOLUTION * np.max(rpm)
    if x.ndim != 1 or n_revolutions < MIN_REVOLUTIONS or is_undersampled:
        raise ValueError(
            f"x must be one signal of {MIN_REVOLUTIONS} revolutions or more, at "
            f"{MIN_SAMPLES_PER_REVOLUTION} samples or more per revolution. It has the shape "
            f"{x.shape}, and covers {n_revolutions:.3g} revolutions at rpm={rpm} and fs={fs:g}."
        )
    n_blocks = max(1, round(n_revolutions / BLOCK_REVOLUTIONS))
    block_limits = limits
    if n_blocks > 1 and np.ndim(rpm) == 0:  # a block's mean may differ from the overall mean
        block_limits = limits._replace(
            low=limits.low * (1 - tolerance), high=limits.high * (1 + tolerance)
        )
    overlap = round(OVERLAP_REVOLUTIONS * revolution_samples) if n_blocks > 1 else 0
    edges = np.linspace(0, len(x) - overlap, n_blocks + 1).astype(int)
    speed = np.empty(len(x))
    for start, stop in zip(edges[:-1], edges[1:] + overlap, strict=True):
        previous = speed[start : start + overlap] if start > 0 else None
        block = _estimate_block_rpm(x[start:stop], fs, block_limits, mains, start / fs, previous)
        if previous is not None:
            block[:overlap] += np.linspace(1, 0, overlap) * (previous - block[:overlap])
        speed[start:stop] = block
        block_limits = block_limits._replace(nominal=block.mean())
    if not limits.low <= speed.mean() <= limits.high:
        raise ValueError(
            f"The mean speed appears to be {speed.mean():.0f} rpm, but rpm={rpm} allows "
            f"{limits.low:.0f} to {limits.high:.0f}. Check rpm."
        )
    return speed


def _check_speed_range(rpm: Any, tolerance: float) -> SpeedRange:
    tolerance = check_positive("tolerance", tolerance, maximum=MAX_TOLERANCE)
    if np.ndim(rpm) == 0:
        nominal = check_positive("rpm", rpm)
        return SpeedRange(nominal * (1 - tolerance), nominal * (1 + tolerance), nominal)
    if np.shape(rpm) == (2,):
        low, high = (check_positive("each limit of rpm", limit) for limit in rpm)
        if low <= high <= MAX_RANGE_RATIO * low:
            nominal = math.sqrt(low * high)
            return SpeedRange(low * (1 - RANGE_MARGIN), high * (1 + RANGE_MARGIN), nominal)
    raise ValueError(
        f"rpm must be a number, or (low, high) with low <= high <= {MAX_RANGE_RATIO} * low, "
        f"not {rpm!r}."
    )


def track_block(x: np.ndarray, fs: float, nominal_rpm: float, mains: list[float]) -> TrackedBlock:
    """Remove mains interference from ``(times,)``, and track the relative speed."""
    nominal_frequency = nominal_rpm / 60 / fs  # in revolutions per sample
    max_frequency = min(MAX_ORDER * nominal_frequency, 0.5)
    references, step = _speed_profile.compute_reference_signals(x, max_frequency)
    revolution_samples, sample_period = 1 / (nominal_frequency * step), step / fs
    tones = _mains.find_mains_tones(references, [sample_period * f for f in mains])
    mains = [
        frequency
        for frequency in mains
        if not _mains.match_mains(tones[0], [sample_period * frequency]).any()
        or not _mains.detect_synchronous_rotation(x, frequency / fs)
    ]
    tones = [
        row[_mains.match_mains(row / sample_period, mains, _mains.MAX_HARMONIC)] for row in tones
    ]
    variants = [references]
    if any(map(len, tones)):
        variants.insert(0, _mains.subtract_tones(references, tones))
    equalized = _speed_profile.equalize_level(np.array(variants), revolution_samples)
    profile, positions, _, _ = _speed_profile.track_speed_profile(equalized[0], revolution_samples)
    return TrackedBlock(
        profile=profile,
        step=step,
        variants=interpolate_linear(equalized, positions),
        times=positions * sample_period,
        revolution_samples=revolution_samples / _speed_profile.DECIMATION,
        mains=mains,
    )


def _estimate_block_rpm(
    x: np.ndarray,
    fs: float,
    limits: SpeedRange,
    mains: list[float],
    start_time: float,
    previous: np.ndarray | None,
    is_retry: bool = False,
) -> np.ndarray:
    """Return the speed ``(times,)`` of a block that starts ``start_time`` s into the recording.

    ``previous`` is the preceding block's speed in their overlap, which replaces the limits.
    """
    block = track_block(x, fs, limits.nominal, mains)
    min_probability = MIN_PROBABILITY
    if previous is not None:
        indices = np.arange(0, len(previous) - block.step, block.step).astype(int)
        expected = np.median(previous[indices] / block.profile[: len(indices)])
        margin, min_probability = MAX_BLOCK_MISMATCH * expected, 0.5
        limits = limits._replace(low=expected - margin, high=expected + margin)
    low, high = limits.low / limits.nominal, limits.high / limits.nominal
    candidates = _shaft_harmonics.find_candidates(
        block.variants[0], block.revolution_samples, low, high
    )
    order, probability = _shaft_harmonics.select_candidate(candidates, low, high)
    if not is_retry and probability > 0 and abs(math.log(order)) > math.log(MAX_NOMINAL_RATIO):
        min_nominal = 60 * MIN_REVOLUTIONS * fs / len(x)
        limits = limits._replace(nominal=max(limits.nominal * order, min_nominal))
        return _estimate_block_rpm(x, fs, limits, mains, start_time, previous, is_retry=True)
    if probability < min_probability:
        speeds = _shaft_harmonics.rank_candidates(candidates) * limits.nominal
        names = ", ".join(f"{speed:.0f}" for speed in speeds[:N_REPORTED_CANDIDATES])
        detail = f"The likeliest are at {names} rpm." if names else "The machine may be stopped."
        raise ValueError(
            f"No harmonic series from {limits.low:.0f} to {limits.high:.0f} rpm is clearly the "
            f"shaft's, between {start_time:.1f} and {start_time + len(x) / fs:.1f} s. {detail} "
            "Check rpm (and mains, for a synchronous machine), or use a tachometer."
        )
    rpm = limits.nominal * order * block.profile
    _check_not_mains(rpm, len(x) / fs, block.mains)
    changes = np.abs(np.diff(rpm)) / rpm[1:] ** 2 * 60 * fs / block.step  # relative, per revolution
    revolution_samples = block.revolution_samples / order
    if (index := find_untracked_section(block.variants, revolution_samples)) is not None:
        time = block.times[index]
    elif (index := find_inactive_section(x, 60 * fs / rpm.mean())) is not None:
        time = index / fs
    elif changes.max() > MAX_CHANGE_PER_REVOLUTION:
        time = changes.argmax() * block.step / fs
    else:
        return np.interp(np.arange(len(x)) / block.step, np.arange(len(rpm)), rpm)
    raise ValueError(
        f"The shaft speed cannot be tracked near {start_time + time:.1f} s: the shaft stops, its "
        f"speed changes by over {MAX_CHANGE_PER_REVOLUTION:.1%} per revolution, or its harmonics "
        "are too weak. Remove that interval from x, or use a tachometer."
    )


def _check_not_mains(rpm: np.ndarray, duration: float, mains: list[float]) -> None:
    for frequency in mains:
        min_distance = max(_mains.MAINS_TOLERANCE * frequency, MIN_MAINS_DISTANCE_BINS / duration)
        if np.mean(np.abs(rpm - 60 * frequency) < 60 * min_distance) > 0.5:
            raise ValueError(
                f"The harmonic series at {rpm.mean():.0f} rpm cannot be told from mains "
                f"interference at {frequency:g} Hz. The machine may be stopped. If it runs, record "
                "for longer, or pass mains=None."
            )


def resample_by_angle(
    x: Any, fs: float, rpm: Any, samples_per_rev: int | None = None
) -> np.ndarray:
    """Resample signals at equal increments of the shaft angle (computed order tracking).

    Speed-dependent components then have constant frequencies, which are orders of the shaft.

    Parameters
    ----------
    x : array of shape (..., times)
        Signals.
    fs : float
        Sample rate in Hz.
    rpm : float or array of shape (times,)
        The shaft speed in rpm, as from :func:`tacho_to_rpm` or :func:`estimate_rpm`.
    samples_per_rev : int, default=None
        Number of samples per revolution in the result. None is that of the signal at its mean
        speed. Orders above half of it are filtered out.

    Returns
    -------
    resampled : ndarray of shape (..., samples)
        Sample ``k`` is ``k / samples_per_rev`` revolutions after the first sample of ``x``.

    Examples
    --------
    >>> rpm = np.linspace(600, 1800, 10_000)
    >>> third_order = np.sin(2 * np.pi * 3 * np.cumsum(rpm / 60 / 10_000))
    >>> resampled = resample_by_angle(third_order, 10_000, rpm, samples_per_rev=32)
    >>> round(abs(np.fft.rfft(resampled)).argmax() * 32 / len(resampled))
    3
    """
    from scipy.signal import resample_poly  # slow to import

    x, fs = check_samples(x), check_positive("fs", fs)
    if np.ndim(rpm) > 0 and np.shape(rpm) != x.shape[-1:]:
        raise ValueError(
            f"rpm must be a number or have the shape {x.shape[-1:]}, not {np.shape(rpm)}."
        )
    rpm = np.broadcast_to(check_speed(np.asarray(rpm), fs, "rpm"), x.shape[-1])
    speed = rpm / 60 / fs  # revolutions per sample
    if samples_per_rev is None:
        samples_per_rev = max(1, round(1 / speed.mean()))
    check_count("samples_per_rev", samples_per_rev)
    # Oversample, so that nothing aliases even at the lowest speed. Then filter and decimate.
    min_speed = max(speed.min(), MIN_SPEED_FRACTION * speed.mean())
    oversampling = math.ceil(OVERSAMPLING_TOLERANCE / min_speed / samples_per_rev)
    n_points = int((speed.sum() - speed[-1]) * samples_per_rev * oversampling) + 1
    rows = x.reshape(-1, x.shape[-1])
    check_memory_available((len(rows), n_points), float, "signals", "Lower samples_per_rev.")
    positions = compute_angular_positions(speed, n_points, 1 / samples_per_rev / oversampling)
    oversampled = [
        map_coordinates(row, [positions], order=SPLINE_ORDER, mode="mirror")
        for row in rows.astype(float)
    ]
    resampled = resample_poly(np.array(oversampled), 1, oversampling, axis=1, padtype="line")
    return resampled.reshape(*x.shape[:-1], -1)
