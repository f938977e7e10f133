"""Classifying the cells of a table, and converting columns of cells to numbers.

All cells of a text file are strings, and a workbook has numbers too. An empty cell is ``""``.
"""

import re
import unicodedata

import numpy as np
import pandas as pd

type Cell = str | float
type Row = list[Cell] | list[str]

N_END_CELLS = 32  # at either end of a column, which show whether it is numeric

PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][-+]?\d+)?")
# A number with grouped digits, brackets or a unit: 1,234.5 or (0.5) or 0.5 g.
_FORMATTED_NUMBER = re.compile(
    r"[-+\u2212(]?(?:\d[\d\s',.]*[.,]\d+(?:[eE][-+\u2212]?\d+)?[^\d:,;]*2?"
    r"|\d[\d\s]*(?:[-)]| [mμu]?[gmV](?:/s.*)?)?)"
)
MISSING_VALUE = re.compile(r"|[-+]?(?:nan|inf|infinity)|n/?a|null|none|-+|\?|#\S+[!?]|#n/a", re.I)
# The start of 2024-03-14, 14/Mar/24, 10:05, pandas' 0 days 10:05 or 14 March 2024.
_TIMESTAMP = re.compile(
    r"\d{1,4}([-./])\w{1,3}\1\d{2}|(?:\d+ days )?\d{1,2}:\d\d|\d{1,2} [^\W\d]{3,}\.? \d{4}"
)


def get_cell(row: Row, index: int) -> Cell:
    """Return a cell, or an empty one if the row is too short."""
    return row[index] if index < len(row) else ""


def drop_empty_cells(row: Row) -> list[Cell]:
    """Return the non-empty cells of a row."""
    return [cell for cell in row if cell != ""]


def join_cells(row: Row) -> str:
    """Return the non-empty cells of a header row as one line, separated by tabs."""
    return "\t".join(map(str, drop_empty_cells(row)))


def is_number(cell: Cell) -> bool:
    """Return whether a cell represents a number, even in a notation that cannot be parsed."""
    if not isinstance(cell, str):
        return True
    if PLAIN_NUMBER.fullmatch(cell):
        return True
    is_formatted = _FORMATTED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))
    return bool(is_formatted) and not is_timestamp(cell)


def is_timestamp(cell: Cell) -> bool:
    """Return whether a cell is a date or a time of day, or text that starts with one."""
    return isinstance(cell, str) and bool(_TIMESTAMP.match(cell))


def is_text(cell: Cell) -> bool:
    """Return whether a cell is neither a number, a timestamp nor a missing value."""
    return not (is_number(cell) or is_timestamp(cell) or MISSING_VALUE.fullmatch(str(cell)))


def has_decimals(cell: Cell) -> bool:
    """Return whether a cell is, or contains, a number with a fractional part."""
    return bool(re.search(r"\d[.,]\d", cell)) if isinstance(cell, str) else isinstance(cell, float)


def is_mostly_numeric(cells: np.ndarray) -> bool:
    """Return whether a column starts or ends with numbers, so that its text is invalid samples."""
    cells = cells[pd.notna(cells)]
    ends = cells[:N_END_CELLS], cells[-N_END_CELLS:]
    counts = (sum(is_number(str(cell).strip()) for cell in end) for end in ends)
    return len(cells) >= N_END_CELLS and max(counts) > N_END_CELLS / 2


def convert_numbers(cells: np.ndarray, decimal: str) -> np.ndarray:
    """Convert a column to float64, with NaN for each cell that is not a plain number."""
    if cells.dtype.kind in "fiu":
        return np.asarray(cells, float)
    is_typed = np.array([type(cell) in (int, float) for cell in cells], bool)
    replacements = {"\N{MINUS SIGN}": "-"} | ({",": ".", ".": ","} if decimal == "," else {})
    texts = pd.Series(cells[~is_typed]).astype(str).str.normalize("NFKC")
    texts = texts.str.translate(str.maketrans(replacements)).str.strip()
    numbers = np.empty(len(cells))
    numbers[is_typed] = cells[is_typed]
    numbers[~is_typed] = pd.to_numeric(texts, errors="coerce")
    return numbers
