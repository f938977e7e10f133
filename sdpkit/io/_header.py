"""Interpreting the rows around a table's data: names, units and metadata."""

import re
from collections.abc import Iterable

from sdpkit._utils.channel_names import normalize_name
from sdpkit.io._cells import Cell, Row, drop_empty_cells, get_cell, is_number, is_text, join_cells
from sdpkit.io._labels import NO_UNIT, TIME_NAME, get_seconds, is_unit
from sdpkit.io._metadata import TIMING_STATEMENT, parse_scalar
from sdpkit.io._records import FileContents
from sdpkit.signal._units import parse_unit

_SETTING = re.compile(r"(?:sensitivity|gain|range|offset|scale|serial|rate)\b[^\t]*\t[-+]?\d", re.I)
_KEY_VALUE_LINE = re.compile(  # the colon of a time does not end the key
    r"[#%;/ ]*([^\W\d][^\t]*?) *(?:(?:=|(?<!\d):|:(?!\d\d))[\t ]*|\t)([^\t]+)(?:\t\2)*"
)


def is_metadata_row(row: Row) -> bool:
    """Return whether a row is a key and its values, such as ``Operator:,A`` or ``fs,8000``."""
    if not is_text(key := get_cell(row, 0)):
        return False
    line = join_cells(row)
    return bool(
        str(key).endswith((":", "=")) or _SETTING.match(line) or TIMING_STATEMENT.search(line)
    )


def is_unit_cell(cell: Cell) -> bool:
    """Return whether a cell is a unit, any text in brackets, or a placeholder for a unit."""
    text = str(cell)
    return bool(is_unit(text) or NO_UNIT.fullmatch(text) or re.fullmatch(r"[(\[].*[)\]]", text))


def select_names_and_units(rows: list[list[str]], numeric_columns: list[int]) -> tuple[Row, Row]:
    """Return the rows of names and of units among those above the data; empty if absent.

    The names are in the last row, unless it is below a row of units or one that starts with "Time".
    """

    def covers_columns(row: Row) -> bool:
        filled = [i for i in numeric_columns if get_cell(row, i)]
        return numeric_columns[-1] in filled or len(filled) > len(numeric_columns) / 2

    def is_name_row(row: Row) -> bool:
        return covers_columns(row) and not is_metadata_row(row)

    def is_unit_row(row: Row) -> bool:
        cells = [str(cell) for i in numeric_columns if (cell := get_cell(row, i))]
        starts_with_time_unit = len(cells) > 1 and get_seconds(cells[0])
        has_majority = sum(map(is_unit, cells)) > len(cells) / 2
        if row is rows[-1]:  # these may be names that resemble units, as in "t,V,A"
            has_vibration_unit = any(parse_unit(c).quantity for c in cells if c not in "mM")
            has_majority = (has_majority and has_vibration_unit) or all(map(is_unit_cell, cells))
        return bool(starts_with_time_unit or (cells and has_majority))

    names: Row = rows[-1] if rows and is_name_row(rows[-1]) else []
    # A row such as "s,g,mm/s" may also be above the names, or instead of them.
    unit_rows = (row for row in rows if row and len(row) == len(names) and all(map(is_unit, row)))
    lone_units = next((row for row in unit_rows if parse_unit(row[-1]).quantity), [])
    units: Row = []
    for above, row in reversed(list(zip([[], *rows], rows, strict=False))):
        if not units and is_name_row(above) and is_unit_row(row):
            names, units = above, row
        elif not covers_columns(row) or is_number(row[0]) or re.search(r"\d:\d", join_cells(row)):
            break  # a title, or metadata
        elif TIME_NAME.fullmatch(normalize_name(row[0])) and is_name_row(row):
            is_header = (units or len(row) > 2) and all(map(is_text, drop_empty_cells(row)))
            names = row if is_header else names
            break
    return names, units or lone_units


def _fill_missing_units(row: Row) -> Row:
    """Put a placeholder in each gap of a row such as ``Unit:,,g``, so that it keeps its columns."""
    if not re.search(r"\bunits?\b", normalize_name(str(get_cell(row, 0)))):
        return row
    last_index = max(index for index, cell in enumerate(row) if cell != "")
    return ["-" if cell == "" else cell for cell in row[: last_index + 1]]


def add_header_rows(contents: FileContents, rows: Iterable[Row], headers: Iterable[Row]) -> None:
    """Add rows as metadata. Of equal names, the first is kept among the scalar values.

    ``headers`` are the rows of names and units, which are not key-value pairs.
    """
    header_lines = set(map(join_cells, headers))
    for line in filter(None, (join_cells(_fill_missing_units(row)) for row in rows)):
        pair = _KEY_VALUE_LINE.fullmatch(line)
        is_one_statement = pair and not TIMING_STATEMENT.search(pair[1])
        contents.entries.append((pair[1], pair[2]) if pair and is_one_statement else ("", line))
        if pair and line not in header_lines:
            contents.values.setdefault(pair[1], parse_scalar(pair[2]))
