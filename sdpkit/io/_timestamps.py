"""Parsing dates and times in file names, in metadata and in columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sdpkit.io._cells import is_timestamp

type Start = pd.Timestamp | time  # a date, a date with its time of day, or only the latter

# The origin and the unit in seconds of spreadsheets' serial dates, and of Unix times.
EPOCHS = [(pd.Timestamp("1899-12-30"), 86_400.0)]
EPOCHS += [(pd.Timestamp("1970", tz="UTC"), scale) for scale in (1.0, 1e-3, 1e-6, 1e-9)]
EPOCH_RANGE = 946_684_800, 2_208_988_800  # the years 2000 to 2039, in Unix time
UNSET_YEAR = 1904  # LabVIEW's epoch, which it writes in local time for data without a start time

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A group's name is its strptime directive's letter and an underscore. The alternatives are
# 2025-03-01 or 20250301; 2025/3/1; 01.03.2025, with day and month in either order; and 1 Mar 2025.
_DATE = rf"""
    (?P<Y_1>(?:19|20)\d\d)(?P<gap1>[\W_]?)(?P<m_1>0[1-9]|1[0-2])(?P=gap1)(?P<d_1>[0-3]\d)
  | (?P<Y_2>(?:19|20)\d\d)[-./年](?P<m_2>\d\d?)[-./月](?P<d_2>\d\d?)(?!\d)日?
  | (?P<d_3>\d\d|\d(?!_))(?P<gap3>[-./_])(?P<m_3>\d\d?)(?P=gap3)(?P<Y_3>(?:19|20)\d\d|SHORT_YEAR)
  | (?P<d_4>\d\d?)[\W_]?(?P<b_4>{_MONTH})[\W_]{{0,2}}(?P<Y_4>(?:19|20)\d\d|SHORT_YEAR)"""
_TIME_OF_DAY = r"""
    (?:[\W_T]{0,3}|[ ]at[ ])(?!\d{4}\D\d\d\D\d\d)  # not a second date
    (?P<H_>\d\d|\d(?=:|[-.]\d\d[-.]\d\d|[-.\d]+[\s_]?[ap]m))(?P<gap>[-_.:h时 ]?)(?P<M_>\d\d)
    (?:(?:(?P=gap)|m|分)(?P<S_>\d\d)s?(?:[.,:](?P<f_>\d+))?)?
    (?:[\s_]?(?P<p_>[ap]m)(?![a-z]))?
    (?-i:(?:[ _]?(?:UTC|GMT)?(?P<z_>(?<=\d)Z(?![a-z])|OFFSET_SIGN(?:0\d|1[0-4]):?(?:00|30|45)))
        |[ _]?(?P<Z_>UTC|GMT))?
    (?![ _]?(?:rpm|k?hz)(?!\d)|(?<=\D\d{4})[a-z])  # not a quantity, such as 1500rpm or 1200N
"""
_DATETIME = rf"(?<!\d)(?:{_DATE})(?:{_TIME_OF_DAY})?(?!\d)"
_IN_TEXT, _IN_PATH = (
    re.compile(_DATETIME.replace("SHORT_YEAR", year).replace("OFFSET_SIGN", sign), re.I | re.X)
    # In a path, 10-05-00 is no date, and -0030 or -1000 is a counter or a speed. Where -1000 is a
    # UTC offset, it is constant all year, so the local times have the same order.
    for year, sign in [(r"\d\d", "[-+]"), ("(?!)", r"(?!-(?:00|1\d)\d\d)[-+]")]
)
# Parts of a time that a match would miss: a suffix that is not parsed, or a detached time of day.
_UNPARSED_SUFFIX = re.compile(
    r"[\s_]?(?:(?!TEST)[A-Z]{1,2}[SDE]T|(?i:[ap]\.?m))(?![A-Za-z])|(?: ?\+|(?<=[CT])-)\d"
    r"|-\d\d[-_]\d\d(?!\d)"
)
_DETACHED_TIME = re.compile(
    r"(?<![^\W_])(?:\d\d?([-.:])\d\d\1\d\d|[0-2]\d[0-5]\d[0-5]\d|\d\d? ?[ap]m)(?![^\W_])"
    r"|\0[ _T](?:[0-2]\d(?:h|\d\dz)?|\d\.\d\d)(?![^\W_])",  # an hour after the date
    re.I,
)
_AMBIGUOUS_OFFSET = re.compile(r"[^T]*-\d{4}")  # -0900 after neither ISO 8601's T nor "UTC"
# Notations that strptime cannot parse, and their replacements.
_SUBSTITUTIONS = {
    rf"(?i)\b({_MONTH}) +(\d\d?),? (?:(\d\d:\S+) )?(\d{{4}})": r"\2 \1 \4 \3",  # Mar 14, 2024
    r"(\d\d[.,:]\d{6})\d+": r"\1",  # digits beyond microseconds
    r"(T\d\d.\d\d.\d\d[-+]\d\d)[-_]": r"\1:",  # an offset without its colon, in a file name
    r"(:\d\d(?:\.\d+)? ?[-+]\d\d)$": r"\1:00",  # an offset of whole hours
}
_UTC_OFFSET = re.compile(r"(?:UTC|GMT|^(?=[-+])) ?(?:([-+])([01]?\d)(?::?([0-5]\d))?)?", re.I)
_ARBITRARY_DATE = "2000-01-01 "  # precedes a time of day, so that it parses as a date and time
_FRACTION_MARK = re.compile(r"(?<=:\d\d),(?=\d)|(?<=:\d\d:\d\d):(?=\d{3})")  # of the seconds
_STARTS_WITH_TIME = re.compile(r"\d\d?:\d\d(?![.,]\d)")  # 09:26.5 is minutes and seconds
_ISO_DATETIME = re.compile(r"\d{4}-[-+\d:.T ]+Z?")


def _guess_formats(match: re.Match[str], text: str) -> list[str]:
    """Return the possible ``strptime`` formats of ``text``, which contains ``match``."""
    fields = {key[0]: value for key, value in match.groupdict().items() if value and key[1] == "_"}
    variants = {"Y": "y"} if len(fields["Y"]) == 2 else {}
    variants |= {"H": "I"} if "p" in fields else {}
    variants |= {"b": "B"} if len(fields.get("b", "")) > 3 else {}
    for letter, value in fields.items():  # from left to right
        text = text.replace(value, "%" + variants.get(letter, letter), 1)
    if not match["d_3"]:
        return [text]
    orders = ["dmy", "mdy", "ymd"] if "%y" in text else ["dmY", "mdY"]
    return [re.sub("%d(.)%m.%[yY]", r"%{}\1%{}\1%{}".format(*order), text) for order in orders]


def _list_readings(text: str, pattern: re.Pattern[str]) -> list[pd.Timestamp]:
    """Return the last date and time in ``text`` in each possible order of its fields, or NaT."""
    for notation, replacement in _SUBSTITUTIONS.items():
        text = re.sub(notation, replacement, text)
    *_, match = None, *pattern.finditer(text)
    if match is None or _UNPARSED_SUFFIX.match(text, match.end()):
        return [pd.NaT]
    if not match["H_"] and _DETACHED_TIME.search(text.replace(match[0], "\0")):
        return [pd.NaT]
    if pattern is _IN_PATH and _AMBIGUOUS_OFFSET.fullmatch(match[0]) and match["z_"]:
        return [pd.NaT]
    return [_parse_match(match, format) for format in _guess_formats(match, match[0])]


def _parse_match(match: re.Match[str], format: str) -> pd.Timestamp:
    """Return a match's time, or NaT. For one string, this is faster than ``pandas.to_datetime``."""
    try:
        timestamp = pd.Timestamp(datetime.strptime(match[0], format))
    except ValueError:
        return pd.NaT
    return timestamp.tz_localize("UTC") if match["Z_"] else timestamp


def parse_start(text: str, name: str) -> Start | None:
    """Parse a date, a time of day or both. Return None unless there is exactly one reading.

    ``name``, the key or the column's name, may state the UTC offset.
    """
    has_no_date = bool(_STARTS_WITH_TIME.match(text))
    readings = _list_readings(_ARBITRARY_DATE * has_no_date + text, _IN_TEXT)
    if len(starts := {start for start in readings if start.year > UNSET_YEAR}) != 1:  # also not NaT
        return None
    start = starts.pop()
    if not start.tz and (offset := _UTC_OFFSET.search(name)):
        start = start.tz_localize(parse_zone(offset[0]))
    return start.timetz() if has_no_date else start


def parse_zone(text: str) -> tzinfo | None:
    """Parse ``UTC``, an offset such as ``GMT-05:00``, or a name such as ``Europe/Berlin``."""
    if offset := _UTC_OFFSET.fullmatch(text):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    with suppress(KeyError, ValueError, OSError):  # "CST" and others without a slash are ambiguous
        return ZoneInfo(text) if "/" in text else None
    return None


def combine_starts(starts: Sequence[Start], zone: tzinfo | None = None) -> pd.Timestamp | None:
    """Return the first date, with the first time of day and ``zone`` if it has none of its own."""
    date = next((start for start in starts if not isinstance(start, time)), None)
    times = [start for start in starts if isinstance(start, time)]
    if date and times and date == date.normalize():
        # A time in the hour after 00:00 may be an elapsed time, so any other takes precedence.
        date = pd.Timestamp.combine(date, min(times, key=lambda start: start.hour == 0))
    if date and zone and not date.tz:
        date = date.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")  # as clocks change
    return None if date is pd.NaT else date


def parse_path_times(paths: Sequence[str], time_format: str | None = None) -> list[pd.Timestamp]:
    """Return the time in each path, or NaT. All must have the same order of day and month."""
    if time_format is not None:
        return _apply_time_format(paths, time_format)
    readings = [_list_readings(path, _IN_PATH) for path in paths]
    day_first, month_first = ([times[index] for times in readings] for index in (0, -1))
    if day_first != month_first and day_first.count(pd.NaT) == month_first.count(pd.NaT):
        return [pd.NaT] * len(paths)
    return min(day_first, month_first, key=lambda times: times.count(pd.NaT))


def _apply_time_format(paths: Sequence[str], time_format: str) -> list[pd.Timestamp]:
    """Parse each name, or its path if the format has a slash. A partial match gives NaT."""
    texts = [path if "/" in time_format else path.rpartition("/")[2] for path in paths]
    utc = "%z" in time_format
    parse_texts = partial(pd.to_datetime, texts, errors="coerce", exact=False, utc=utc)
    # %H would ignore a following PM, and a format without %z a following UTC offset.
    suffix = r"\d[\s_]?[ap]m(?![a-z\d])" + ("" if utc else r"|\d\+\d\d:?\d\d")
    is_partial = np.array(["%H" in time_format and re.search(suffix, t, re.I) for t in texts], bool)
    if time_format.endswith("%y"):  # which would read 2025 as 2020
        is_partial |= parse_texts(format=time_format.removesuffix("y") + "Y").notna()
    return list(parse_texts(format=time_format).where(~is_partial))


def parse_epoch_time(value: float) -> tuple[pd.Timestamp, float] | None:
    """Return a serial date or Unix time, and its unit in seconds, if its year is plausible."""
    for origin, seconds_per_unit in EPOCHS:
        seconds = value * seconds_per_unit
        if EPOCH_RANGE[0] < origin.value / 1e9 + seconds < EPOCH_RANGE[1]:
            return origin + pd.Timedelta(milliseconds=round(1000 * seconds)), seconds_per_unit
    return None


def convert_timestamps(cells: Any, name: str) -> tuple[np.ndarray, Start | None] | None:
    """Convert datetimes or strings to the seconds since the first one, and that one if known.

    Return None if the column starts with no timestamp. If no format parses all strings, the
    seconds are 0 for timestamps and NaN for other cells.
    """
    if cells.dtype.kind in "mM":
        times = pd.Series(cells)
        return _count_seconds(times), times[0] if cells.dtype.kind == "M" else None
    if not is_timestamp(next((str(cell).strip() for cell in cells if pd.notna(cell)), "")):
        return None
    texts = pd.Series(cells, dtype=object)
    if any(_FRACTION_MARK.search(str(cell)) for cell in cells[:2]):  # the first may have none
        texts = texts.str.replace(_FRACTION_MARK, ".", regex=True)
    readings = _parse_column(texts)
    if not (complete := [times for times in readings if times.notna().all()]):
        is_valid = [isinstance(cell, str) and is_timestamp(cell.strip()) for cell in cells]
        return np.where(is_valid, 0, np.nan), None
    # Across midnight, the correct order of day and month gives the shortest span.
    spans = [times.max() - times.min() for times in complete]
    shortest = [times for times, span in zip(complete, spans, strict=True) if span == min(spans)]
    is_resolved = len(readings) > 1 and len(shortest) == 1
    start = parse_start(str(shortest[0][0]) if is_resolved else texts[0], name)
    return _count_seconds(shortest[0]), start


def _parse_column(texts: pd.Series) -> list[pd.Series]:
    """Parse the strings in each format that the first one may have, with NaT for failures."""
    example = texts.dropna().iloc[0]
    if re.fullmatch(r"\d+:\d\d\.\d+", example):  # minutes and seconds, as spreadsheets save times
        return [pd.to_timedelta("0:" + texts, errors="coerce")]
    if re.fullmatch(r"(?:\d+ days )?\d+:[\d:. ]+", example):  # a time of day, or an elapsed time
        return [pd.to_timedelta(texts, errors="coerce")]
    if _ISO_DATETIME.fullmatch(example):
        return [pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)]
    if _STARTS_WITH_TIME.match(example):
        return _parse_column(_ARBITRARY_DATE + texts)
    formats = _guess_formats(match, example) if (match := _IN_TEXT.match(example)) else []
    return [pd.to_datetime(texts, format=f, errors="coerce", utc="%z" in f) for f in formats]


def _count_seconds(times: pd.Series) -> np.ndarray:
    return (times - times[0]).dt.total_seconds().to_numpy()
