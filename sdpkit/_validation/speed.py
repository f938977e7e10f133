"""The shaft speed as estimators take it: a constant ``rpm``, or each row's ``rpm_channel``."""

from numbers import Integral
from typing import Any

import numpy as np

from sdpkit._validation.parameters import check_positive

MIN_REVOLUTIONS = 8  # a shorter envelope resolves neither sidebands nor the cage frequency
# A speed channel holds pulses or vibration if it spans this fraction of its maximum, and crosses
# that range more often than both limits allow.
MIN_PULSE_RANGE, MAX_SPEED_CYCLES, MAX_SPEED_CYCLES_PER_SECOND = 0.3, 3, 2


def normalize_rpm_channel(rpm_channel: Any) -> Any:
    """Convert True to -1, where the loaders put the speed, and False to None."""
    if isinstance(rpm_channel, bool | np.bool_):
        return -1 if rpm_channel else None
    return rpm_channel


def get_speed_channel(rpm: Any, rpm_channel: Any, n_channels: int) -> int | None:
    """Return the non-negative index of the speed channel, or None if there is none."""
    channel = normalize_rpm_channel(rpm_channel)
    if channel is None:
        return None
    if rpm is not None:
        raise _make_speed_source_error(rpm, rpm_channel)
    is_index = isinstance(channel, Integral) and -n_channels <= int(channel) < n_channels
    if not is_index or n_channels == 1:
        raise ValueError(
            f"rpm_channel is {rpm_channel!r}, but rows have {n_channels} channel(s). They need a "
            "signal and the speed: load them with rpm_channel=True, or give rpm."
        )
    return int(channel) % n_channels


def get_sensor_channels(rpm: Any, rpm_channel: Any, n_channels: int) -> list[int]:
    """Return the indices of the vibration channels."""
    speed_channel = get_speed_channel(rpm, rpm_channel, n_channels)
    return [channel for channel in range(n_channels) if channel != speed_channel]


def get_row_speed(
    rpm: Any, rpm_channel: Any, fs: Any, row: np.ndarray, row_index: int
) -> float | np.ndarray:
    """Return the rpm of a ``(channels, times)`` row: a scalar, 0 if stopped, or ``(times,)``."""
    channel = get_speed_channel(rpm, rpm_channel, len(row))
    if channel is not None:
        name, fs = f"Channel {channel} of row {row_index}", check_positive("fs", fs)
        return check_speed(row[channel], fs, name) if row[channel].any() else 0.0
    if rpm is None:
        raise _make_speed_source_error(rpm, rpm_channel)
    if np.asarray(rpm).ndim > 0:
        raise ValueError(
            f"rpm must be one number, not of shape {np.shape(rpm)}. Where the speed differs by "
            "row, append it to each row as a channel and set rpm_channel=-1."
        )
    return check_positive("rpm", rpm)


def _make_speed_source_error(rpm: Any, rpm_channel: Any) -> ValueError:
    return ValueError(
        "Give the shaft speed once: either rpm, or rpm_channel where it differs by row. "
        f"Got rpm={rpm!r} and rpm_channel={rpm_channel!r}."
    )


def check_speed(rpm: np.ndarray, fs: float, name: str) -> float | np.ndarray:
    """Validate a speed, scalar or ``(times,)`` at ``fs`` Hz. Return a scalar if it is constant."""
    if rpm.ndim == 0:
        return check_positive(name, rpm.item())
    minimum, maximum = float(rpm.min()), float(rpm.max())
    if maximum - minimum > MIN_PULSE_RANGE * abs(maximum):
        # Count rising crossings, with the middle third of the range as hysteresis.
        third = (maximum - minimum) / 3
        is_high = rpm[(rpm < minimum + third) | (rpm > maximum - third)] > minimum + third
        n_cycles = np.count_nonzero(is_high[1:] & ~is_high[:-1])
        if n_cycles > max(MAX_SPEED_CYCLES, MAX_SPEED_CYCLES_PER_SECOND * len(rpm) / fs):
            raise ValueError(
                f"{name} must be a shaft speed in rpm, but it oscillates {n_cycles} times, like "
                "pulses or vibration. Convert a tachometer's pulses with tacho_to_rpm."
            )
    if not (minimum >= 0 and 0 < maximum < np.inf):
        raise ValueError(
            f"{name} must be a shaft speed in rpm, above zero, but runs from {minimum:g} to "
            f"{maximum:g}. Check that it is the speed, and remove the intervals at standstill."
        )
    return maximum if minimum == maximum else rpm
