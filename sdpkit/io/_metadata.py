"""The typed record of what a file states, and the parsing of entries into it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

from sdpkit._utils.channel_names import normalize_name
from sdpkit.io._labels import get_hertz, get_seconds, is_unit, split_unit
from sdpkit.io._timestamps import Start, parse_epoch_time, parse_start, parse_zone
from sdpkit.signal._resampling import RATE_TOLERANCE

type Entry = tuple[str, Any]  # a name and a scalar; a line of free text has the name ""

MAX_UNITLESS_INTERVAL = 0.01  # seconds; a larger interval without a unit may be in milliseconds
SIX_DIGIT_PRECISION = 5e-6  # of an interval that is written with six significant digits
BAUD_RATES = {9600 * factor for factor in (1, 2, 4, 6, 12, 24, 48, 96)}
RATE_TOLERANCES = {  # relative, by the kind of source
    "rate": RATE_TOLERANCE,
    "fallback": RATE_TOLERANCE,  # a name such as "update rate", which counts only without others
    "interval": 0.01,  # a logger's times or a rounded interval, against the nominal rate
    "uneven": 0.4,  # the mean of unevenly spaced times
}

# A "timing" is a sample rate or a sample interval: "fs", "SampleRate [kHz]", "dt in ms".
# A unit may follow without a space, so a name must be consumed whole: "fsamp" is tried before "fs",
# and the plural of "timesteps" is not seconds.
_SAMPLING = r"(?:sampl(?:e|ing)|samp|scan)[ _.]?"
_TIMING_KEY = rf"""
    (?:(?<![^\W_])|(?-i:(?<=[a-z])(?=S)))  # the start of a word, also in camel case
    (?:(?P<rate>{_SAMPLING}(?:rate|freq(?:uency)?\.?)|f_?samp(?:le|ling)?|f_?s|s_?rate|sr|sfreq
            |samples[ _]per[ _]second|abtast(?:rate|frequenz)|采样(?:频率|率))
        |(?P<output_rate>(?:update|acquisition|data)[ _]?rate|odr)
        |(?P<bare_interval>(?<![\w ])interval)
        |dt|delta[ _]?[tx]|(?:{_SAMPLING}(?:interval|period)|time[ _]?step|t[ _]?interval
            |x[ _-]axis[ _](?:step|delta)|(?:x_?)?increment)(?-i:s\b|(?<=[A-Z])S\b)?)
    (?:[ _\t]*[(\[]?(?:in[ ])?(?P<key_unit>[a-zμµ/]{{1,12}})[)\]]?)??"""
_TIMING_NAME = re.compile(rf"{_TIMING_KEY}[\s:=\uff1a]*$", re.I | re.VERBOSE)
TIMING_STATEMENT = re.compile(
    rf"""{_TIMING_KEY}[\s:=\uff1a]+
    (?P<number>\d{{1,3}}(?:[ ,'\t\xa0\u202f]\d{{3}})+(?![\d,])(?:\.\d+)?|\d*[.,]?\d+(?:e[-+]?\d+)?)
    \.?(?:\t(?=[kmuμµn]?(?:hz|s|sa)\b)|[ ]*)[(\[]?(?P<value_unit>(?:[^\W\d_]|[/\ufffd])*)""",
    re.I | re.VERBOSE,
)
_COUNT_NAME = re.compile(
    r"(?i)(?:\w+\.)*(?:(?:n|no\.?|num|number[ _]?of|total)[ _]?(?:of )?(?:samples|points|rows)"
    r"|samples|(?:sample|point)[ _]?count|record[ _]length|x[ _-]axis[ _]size)"
)
_COUNT_STATEMENT = re.compile(rf"{_COUNT_NAME.pattern}[\s:=]+(\d+)(?:\t\1)*(?:\t\D*)?")
_AXIS_UNIT = re.compile(r"(?:x axis|x|horizontal|time) (?:units?|dimension) (?:time )?(\w+)")
# The key ends at a colon or equals sign that is not part of a time, or else with the first cell.
_KEY_AND_TEXT = re.compile(r"([^:=]*[^\d:=](?=[:=])|[^\t,]*)[\t:=,]\s*(.*)")
# These match normalised keys.
_START_KEY = re.compile(
    r"(?:(?:data|acquisition|measurement|recording|test|trigger|start|info|meta\w*|header) )*"
    r"(?:start(?:ed)?|recorded|(?:start)?(?:date ?time|date|time ?stamp|time))(?: at| utc| local)?"
)
_ZONE_KEY = re.compile(r"time ?zone|tz|utc offset")
_SCALE_KEY = re.compile(
    r"(?:.* )?(?:scale|scaling|gain|multiplier|slope|lsb|conversion|cal|calibration)(?: ?factor)?"
)
_UNIT_KEY = re.compile(r"(.*?) ?\bunits?\b ?(.*)")
# Parts of a key that locate it in the file, and do not say what it describes.
_KEY_LOCATION = re.compile(r"(?i)\[\d+\]|(?<![a-z])(?:info|meta(?:data)?|header|config|settings)\b")


class SampleRate(NamedTuple):
    """A sample rate, and its source in the file."""

    hz: float
    source: str
    kind: str = "rate"  # a key of RATE_TOLERANCES
    subject: str = ""  # the normalised words before the key, such as "current" in "current_fs"

    def is_close(self, hz: float) -> bool:
        """Return whether ``hz`` is within the tolerance of the rate's kind."""
        return math.isclose(self.hz, hz, rel_tol=RATE_TOLERANCES[self.kind])


@dataclass
class Metadata:
    """What a file states about some of its columns. Later stages read only these typed fields."""

    sample_rates: list[SampleRate] = field(default_factory=list)
    sample_counts: list[int] = field(default_factory=list)
    # By normalised subject, such as "" or "acc": one unit for all its columns, or one for each.
    units: dict[str, list[str]] = field(default_factory=dict)
    axis_units: list[str] = field(default_factory=list)  # of the horizontal axis: "ms", "hz"
    starts: list[Start] = field(default_factory=list)
    zone: tzinfo | None = None  # of a start that states none
    has_fractional_scale: bool = False  # integer samples cannot include such a scale
    is_labview: bool = False  # LabVIEW may append further segments below a single header

    @classmethod
    def from_entries(cls, entries: Sequence[Entry]) -> Self:
        """Interpret each entry once. The unit of a number may be in an adjacent entry."""
        metadata = cls()
        units = {re.sub("units$", "unit", normalize_name(k)): str(value) for k, value in entries}
        for name, value in entries:
            value = parse_scalar(value) if isinstance(value, str) else value
            if isinstance(value, Real) and not isinstance(value, bool):
                metadata._interpret_number(name.removesuffix(".value"), value, units)
            else:
                metadata._interpret_text(f"{name}\t{value}".lstrip())
        return metadata

    def merge_with(self, outer: Self) -> Self:
        """Return a record whose empty fields are those of an enclosing scope."""
        return type(self)(**{key: value or vars(outer)[key] for key, value in vars(self).items()})

    def _interpret_number(self, name: str, value: Any, units: dict[str, str]) -> None:
        key = normalize_name(name)
        if match := _TIMING_NAME.search(name):
            first_words, _, last_word = key.rpartition(" ")
            stated = (units.get(f"{word} unit") for word in (key, last_word, first_words, "time"))
            valid = filter(get_hertz if _is_rate(match) else get_seconds, filter(None, stated))
            unit = match["key_unit"] or units.get(f"{key} unit") or next(valid, "")
            self._add_timing(match, name, float(value), unit)
        if isinstance(value, Integral) and int(value) > 1 and _COUNT_NAME.fullmatch(name):
            self.sample_counts.append(int(value))
        self.has_fractional_scale |= bool(_SCALE_KEY.fullmatch(key) and value % 1)
        # A number as small as a serial date is more likely a sample index.
        if _START_KEY.fullmatch(key) and value > 1e6 and (epoch_time := parse_epoch_time(value)):
            self.starts.append(epoch_time[0])

    def _interpret_text(self, line: str) -> None:
        for match in TIMING_STATEMENT.finditer(line):
            unit = match["key_unit"] or match["value_unit"]
            is_in_hz = _is_rate(match) and get_hertz(unit) == 1
            value = _parse_number(match["number"], allow_thousands_comma=is_in_hz)
            self._add_timing(match, " ".join(match[0].split()), value, unit)
        if (count := _COUNT_STATEMENT.fullmatch(line.strip("#% "))) and int(count[1]) > 1:
            self.sample_counts.append(int(count[1]))
        if axis := _AXIS_UNIT.match(normalize_name(line)):
            # LabVIEW states only the dimension, and always uses seconds or Hz.
            self.axis_units.append({"time": "s", "frequency": "hz"}.get(axis[1], axis[1]))
        self.is_labview |= "***End_of_Header***" in line
        if pair := _KEY_AND_TEXT.match(line):
            self._interpret_pair(normalize_name(_KEY_LOCATION.sub("", pair[1])), pair[2])

    def _interpret_pair(self, key: str, text: str) -> None:
        cells = dict.fromkeys(text.split("\t"))  # a value may be repeated for each channel
        if _START_KEY.fullmatch(key) and (start := parse_start(" ".join(cells), key)):
            self.starts.insert(0 if "start" in key else len(self.starts), start)
        elif _ZONE_KEY.fullmatch(key):
            self.zone = parse_zone(text)
        elif match := _UNIT_KEY.fullmatch(key):
            labels = re.split(r"[\t,]", text.partition(" since ")[0])  # CF: "seconds since 1970"
            units = [label if is_unit(label) else split_unit(label)[1] for label in labels]
            self.units.setdefault(" ".join(match.groups()).strip(), []).extend(units)

    def _add_timing(self, key: re.Match[str], name: str, value: float, unit: str) -> None:
        """Add a sample rate or interval, unless its unit is unknown or its value is invalid."""
        interval_unit = unit or ("s" if value <= MAX_UNITLESS_INTERVAL else "")
        scale = get_hertz(unit) if _is_rate(key) else get_seconds(interval_unit)
        if not (scale and 0 < value < math.inf):
            return
        value = float(f"{value * scale:.12g}")  # 12 digits remove the product's rounding error
        subject = normalize_name(key.string[: key.start()])
        hz = value if _is_rate(key) else convert_interval(value, SIX_DIGIT_PRECISION)
        is_vague = key["output_rate"] or key["bare_interval"]
        kind = "fallback" if is_vague else "rate" if key["rate"] else "interval"
        # A vague name may also be that of a snapshot schedule, or of a serial port's baud rate.
        if not is_vague or (hz > 1 and (unit or hz not in BAUD_RATES)):
            self.sample_rates.append(SampleRate(hz, repr(name), kind, subject))


def _is_rate(key: re.Match[str]) -> bool:
    return bool(key["rate"] or key["output_rate"])


def convert_interval(interval: float, precision: float = 1e-9) -> float:
    """Convert seconds to the rate in Hz with the fewest digits within a relative ``precision``.

    >>> convert_interval(1.52588e-05, precision=5e-6)
    65536.0
    """
    rounded_rates = (float(f"{1 / interval:.{n_digits}g}") for n_digits in range(1, 18))
    return next(hz for hz in rounded_rates if math.isclose(hz, 1 / interval, rel_tol=precision))


def parse_scalar(text: str) -> str | float:
    """Return a plain number as int or float. Any other text, even ``"007"``, remains a string."""
    if not (number := re.fullmatch(r"[-+]?(?:0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", text)):
        return text
    return float(text) if any(number.groups()) else int(text)


def _parse_number(text: str, *, allow_thousands_comma: bool) -> float:
    """Parse a number that may have grouped digits or a decimal comma."""
    first, *others = text.split("\t")
    if set(others) == {first}:  # the same value for each channel, not groups of digits
        text = first
    if allow_thousands_comma:
        text = re.sub(r",(?=\d{3}(?!\d))", "", text)
    return float(re.sub(r"[\s']", "", text).replace(",", ".", 1).replace(",", ""))
