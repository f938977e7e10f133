"""Recognising times, units and quantities in the names of columns and in unit labels."""

import re
from functools import lru_cache

from sdpkit._utils.channel_names import normalize_name
from sdpkit.signal._units import Quantity, parse_unit

TIME_NAMES = r"t|time|times|timestamps?|datetime|date|elapsed|zeit|temps|tiempo|时间"
# Patterns of unit names, with the unit's size in seconds or in Hz.
_TIME_UNITS = {
    r"s|secs?|seconds?": 1.0,
    r"ms|msecs?|millis|milliseconds?": 1e-3,
    r"[uμµ]s|[uμµ]secs?|micros|microseconds?": 1e-6,
    r"ns|nsecs?|nanos|nanoseconds?": 1e-9,
}
_RATE_UNITS = {
    r"|hz|hertz|sa?/s|sps|samples(?:/s|/sec|/second)?": 1.0,
    r"khz|ksa?/s|ksps|k": 1e3,
    r"mhz|msa?/s|msps": 1e6,
}
_TIME_UNIT_NAMES = "|".join(_TIME_UNITS)
TIME_NAME = re.compile(rf"(?:{TIME_NAMES})(?: (?:{_TIME_UNIT_NAMES}))?")
CONDITION_UNIT = re.compile(r"rpm|[1r]/min|(?:[°\ufffd]|deg ?)[cf]|celsius", re.I)
_OTHER_UNIT = re.compile(
    rf"(?i:{_TIME_UNIT_NAMES}|{CONDITION_UNIT.pattern}|[mk]?(?:v|volts?|pa|hz)|counts?|lsb)"
    r"|(?:deg|°|rad)/s(?:ec)?|dps|[uμµ]T|dB|m?bar|psi|min|[mk]?[ANW]|N.?m|%|RN"  # RN: record number
)
NO_UNIT = re.compile(r"|-+|none|eu|sequence|.*unit.*", re.I)  # placeholders in a field for a unit
# Suffixes of a name that are more often not units, as in "bearing_in" and "sensor G".
_AMBIGUOUS_SUFFIXES = {"in", "m", "G", "ft", "foot", "feet", "meter"}
# After these, a unit belongs to a sensitivity, a range or a multiple: "mV_g", "±2 g", "(0.001 g)".
_UNIT_MODIFIER = re.compile(r"(?:(?<![a-z])(?:mv|lsb|per)|±\d+|[(\[][^)\]]*\d)$", re.I)
_QUANTITY_NAMES = {
    Quantity.ACCELERATION: re.compile(r"\bacc(?:el\w*)?\b"),
    Quantity.VELOCITY: re.compile(r"\bvel(?:oc\w*)?\b"),
    Quantity.DISPLACEMENT: re.compile(r"\bdisp(?:lac\w*)?\b"),
}


@lru_cache(maxsize=1024)
def find_quantity(name: str) -> Quantity | None:
    """Return the quantity that a word of a name, such as "acc" or "velocity", indicates."""
    words = normalize_name(name)
    return next((key for key, pattern in _QUANTITY_NAMES.items() if pattern.search(words)), None)


def contains_words(name: str, words: str) -> bool:
    """Return whether a name contains these normalised words, whole and in this order."""
    return f" {words} " in f" {normalize_name(name)} "


@lru_cache(maxsize=1024)
def has_time_name(name: str) -> bool:
    """Return whether a name contains a word such as "time" or "date"."""
    return re.search(rf"\b(?:{TIME_NAMES})\b", normalize_name(name)) is not None


def is_unit(text: str) -> bool:
    """Return whether text is a unit of vibration, or another unit that is common beside those."""
    return bool(parse_unit(text).quantity or _OTHER_UNIT.fullmatch(text.strip()))


@lru_cache(maxsize=1024)
def split_unit(label: str) -> tuple[str, str]:
    """Split a label into a name and a unit, which is in brackets or, for vibration, a suffix.

    >>> split_unit("Acc X [m/s²]"), split_unit("velocity_mm_s"), split_unit("Acc (DE)")
    (('Acc X', 'm/s²'), ('velocity', 'mm_s'), ('Acc (DE)', ''))
    """
    for brackets in re.finditer(r" *[(\[{<\uff08](?:in )?([^(\[]+?)[)\]}>\uff09]", label):
        if is_unit(brackets[1]):
            return label.replace(brackets[0], ""), brackets[1]
    for gap in re.finditer(r"(?: in | / |[ _,:]+)", label):
        name, suffix = label[: gap.start()], label[gap.end() :]
        is_ambiguous = suffix in _AMBIGUOUS_SUFFIXES and not (suffix == "G" and find_quantity(name))
        if parse_unit(suffix).quantity and not is_ambiguous:
            return (label, "") if _UNIT_MODIFIER.search(name) else (name, suffix)
    return label, ""


@lru_cache(maxsize=1024)
def get_seconds(unit: str) -> float | None:
    """Return the size of a unit of time in seconds, and None for any other text."""
    return next((size for key, size in _TIME_UNITS.items() if re.fullmatch(key, unit, re.I)), None)


@lru_cache(maxsize=1024)
def get_hertz(unit: str) -> float | None:
    """Return the size of a unit of frequency in Hz, 1 for ``""``, and None for any other text."""
    return next((size for key, size in _RATE_UNITS.items() if re.fullmatch(key, unit, re.I)), None)
