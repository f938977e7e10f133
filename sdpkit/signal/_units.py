"""The units of vibration: their spellings, quantities and conversion factors."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

STANDARD_GRAVITY = 9.80665  # m/s2


class Quantity(StrEnum):
    """What a vibration sensor measures."""

    DISPLACEMENT = "displacement"
    VELOCITY = "velocity"
    ACCELERATION = "acceleration"

    @property
    def derivative_order(self) -> int:
        """The order of the time derivative of displacement: 0, 1 or 2."""
        return list(Quantity).index(self)


@dataclass(frozen=True)
class Unit:
    """A unit's canonical name. Any other unit, such as V or rpm, keeps its text as its name."""

    name: str
    quantity: Quantity | None = None  # None unless it is a unit of vibration
    si_factor: float = 1.0  # its size in m, m/s or m/s2


# Canonical name: (size in metres, pattern of its spellings).
_LENGTHS = {
    "m": (1.0, r"m|met(?:er|re)s?"),
    "cm": (1e-2, r"cm|centimet(?:er|re)s?"),
    "mm": (1e-3, r"mm|millimet(?:er|re)s?"),
    "um": (1e-6, r"[uμ]m|microns?|micromet(?:er|re)s?"),
    "nm": (1e-9, r"(?-i:nm)|nanomet(?:er|re)s?"),  # "Nm" is a torque
    "ft": (0.3048, r"ft|foot|feet"),
    "in": (0.0254, r"in|inch(?:es)?"),
    "mil": (2.54e-5, r"mils?|thou"),
}
_SECOND = r"(?:s|secs?|seconds?)"
_PER_SECOND = rf"(?:/|_?per_?|p|_){_SECOND}"
# U+FFFD is a superscript two that was decoded with the wrong encoding.
_SQUARED = rf"(?:(?:\^|\*\*|_)?2|\ufffd|_?squared|{_PER_SECOND})"
# Quantity: (suffix of the canonical name, pattern of its spellings).
_TIME_FACTORS = {
    Quantity.DISPLACEMENT: ("", ""),
    Quantity.VELOCITY: ("/s", rf"{_PER_SECOND}|[.*·]?{_SECOND}\^?-1"),
    Quantity.ACCELERATION: ("/s2", rf"{_PER_SECOND}{_SQUARED}|[.*·]?{_SECOND}\^?-2"),
}
_UNIT_PATTERNS = [
    (r"g(?:'?s|_?n)?", Unit("g", Quantity.ACCELERATION, STANDARD_GRAVITY)),
    (r"mg|milli-?g", Unit("mg", Quantity.ACCELERATION, STANDARD_GRAVITY * 1e-3)),
    (r"[uμ]g|micro-?g", Unit("ug", Quantity.ACCELERATION, STANDARD_GRAVITY * 1e-6)),
    (r"(?-i:Gal)", Unit("cm/s2", Quantity.ACCELERATION, 1e-2)),
    (r"ms\^?2", Unit("m/s2", Quantity.ACCELERATION)),
    (r"ips", Unit("in/s", Quantity.VELOCITY, 0.0254)),
    *(
        (f"(?:{length_pattern})(?:{time_pattern})", Unit(length + suffix, quantity, size))
        for length, (size, length_pattern) in _LENGTHS.items()
        for quantity, (suffix, time_pattern) in _TIME_FACTORS.items()
    ),
]
UNITS = {unit.name: unit for _, unit in _UNIT_PATTERNS}  # by canonical name


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit:
    """Return the unit that ``text`` spells, such as ``"m/s2"`` for ``"m/s²"`` or ``"m s^-2"``."""
    # NFKC maps superscripts to digits, and the micro sign to the Greek letter.
    normalized = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    normalized = re.sub(r"(?i)(?<=m) (?=s2?$)", "/", normalized)  # "mm_s", written as words
    compact = re.sub(r"[\s()\[\]Â]", "", normalized)  # "Â" is UTF-8 that was decoded as Latin-1
    matches = (unit for pattern, unit in _UNIT_PATTERNS if re.fullmatch(pattern, compact, re.I))
    return next(matches, Unit(text.strip()))


def check_unit(name: str, value: object) -> Unit:
    """Parse ``value``, the parameter ``name``, or raise ValueError unless it is in ``UNITS``."""
    if isinstance(value, str) and (unit := parse_unit(value)).quantity:
        return unit
    raise ValueError(
        f"{name} must be a unit of acceleration, velocity or displacement, such as 'g', 'm/s2', "
        f"'mm/s', 'in/s', 'um' or 'mil', not {value!r}."
    )


def get_conversion_factor(source: Unit, target: Unit) -> float:
    """Return the factor from values in ``source`` to values in ``target``, of the same quantity."""
    if source != target and (source.quantity is None or source.quantity != target.quantity):
        raise ValueError(f"Cannot convert {format_unit(source)} to {format_unit(target)}.")
    return source.si_factor / target.si_factor


def format_unit(unit: Unit) -> str:
    """Return text for messages, such as ``"velocity in mm/s"`` or ``"values in V"``."""
    return f"{unit.quantity or 'values'} in {unit.name}"
