"""The shaft speed that a file states, and whether it replaces the model's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from sdpkit import io
from sdpkit._utils.channel_names import normalize_name

# It matches a normalised name, followed by the value's unit. "X105RPM" is CWRU's; a rated or a
# maximum speed does not match, and nor does a speed without a unit.
SPEED_NAME = re.compile(
    r"(?:x \d+ |(?:\w+ )?(?:info|meta\w*|header) )?"
    r"(?:(?:shaft|motor|rotor|rotation|rotational|rotating|running|actual|mean) )?"
    r"(?:speed )?(?:rpm|1 min|r min)(?: rpm)?"
)
NUMBER_AND_UNIT = re.compile(r"(\d+(?:\.\d+)?)\s*([^\d.,]*|1/min)")


def select_file_speed(
    recording: Any, metadata: Mapping[str, Any], model_rpm: float | None, tolerance: float
) -> float | np.ndarray | None:
    """Return the file's speed in rpm, or None if it has none or agrees with ``model_rpm``.

    ``metadata`` is the result of :func:`read_recording`, and ``recording`` may be its path. Speeds
    agree within the fraction ``tolerance``. One that varies by more is returned per sample.
    """

    def is_near(speed: Any, reference: float) -> bool:
        return bool(np.all(np.abs(speed - reference) <= tolerance * reference))

    speeds = _list_scalar_speeds(metadata.get("metadata", {}))
    if isinstance(recording, str | os.PathLike):
        speeds = _read_speed_columns(recording, metadata) or speeds
    if not speeds or (model_rpm and any(is_near(speed, model_rpm) for speed in speeds.values())):
        return None
    means = {name: float(np.mean(speed)) for name, speed in speeds.items()}
    name, mean = next(iter(means.items()))
    if not is_near(np.array(list(means.values())), mean):
        raise ValueError(f"The file states several speeds, {means}. Pass the shaft's as rpm=.")
    return mean if is_near(speeds[name], mean) else speeds[name]


def _list_scalar_speeds(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the positive speeds among a file's scalars. Loggers write 0 without a tachometer."""
    speeds = {}
    for name, value in values.items():
        unit = ""
        if isinstance(value, str) and (match := NUMBER_AND_UNIT.fullmatch(value.strip())):
            value, unit = float(match[1]), match[2]
        is_speed = SPEED_NAME.fullmatch(normalize_name(f"{name} {unit}"))
        if is_speed and isinstance(value, Real) and 0 < float(value) < np.inf:
            speeds[name] = float(value)
    return speeds


def _read_speed_columns(path: Any, recording: Mapping[str, Any]) -> dict[str, Any]:
    """Return the speed columns that the reader left out, as ``(times,)`` or else as their mean."""
    speeds = {}
    for name in recording["left_out"]:
        if SPEED_NAME.fullmatch(normalize_name(name)) and name not in recording["metadata"]:
            with suppress(ValueError):  # a column with blank cells states no speed
                speed = io.read_recording(path, channels=name).data[0]
                if speed.any():
                    is_per_sample = len(speed) == recording["data"].shape[1]
                    speeds[name] = speed if is_per_sample else speed.mean()
    return speeds
