"""Detecting the layout of a text file or sheet, and converting its data rows to columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from sdpkit._utils.channel_names import normalize_name
from sdpkit.io._cells import (
    MISSING_VALUE,
    Cell,
    Row,
    convert_numbers,
    drop_empty_cells,
    get_cell,
    has_decimals,
    is_mostly_numeric,
    is_number,
    is_text,
    is_timestamp,
    join_cells,
)
from sdpkit.io._header import add_header_rows, is_metadata_row, is_unit_cell, select_names_and_units
from sdpkit.io._metadata import TIMING_STATEMENT
from sdpkit.io._records import Column, FileContents, ReadOptions, convert_text_column

MAX_HEAD_ROWS = 1000  # the head is the first rows of a file; the data must start well within it
MIN_DECIMAL_ROWS = 16  # this many consecutive rows of decimal numbers may end the head early
MAX_SAMPLE_ROWS = 100  # rows at the end of the head that are candidates for typical data rows
MAX_HEADER_ROWS = 6  # above the data, for the names, units and settings of the columns
LVM_UNIT_TAG = "Y_Unit_Label"  # starts the row of units, which LabVIEW writes above the names
MAX_SIDE_METADATA_ROWS = 30  # data rows that are searched for metadata in their other columns
MAX_FOOTER_ROWS = 200  # the last rows, which are searched for remarks and totals
N_REFERENCE_ROWS = 5  # a header's key that also starts one of the first data rows is a label
GENERAL_PRECISIONS = (6, *range(10, 16))  # significant digits of %g; a float32 needs 7 to 9

_SUMMARY_LABEL = re.compile(r"(?:totals?|sum|mean|average|avg|min|max|std|rms|count)\W*", re.I)
_GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Normalised names of columns that instruments leave empty.
_OPTIONAL_COLUMN = re.compile(r"(?:comment|note|remark|marker|event|label)s?|x value|time")
# A float with a trailing zero, or with the 16 or 17 digits of Python's repr.
_PANDAS_FLOAT = re.compile(r"-?\d+[.,]\d*0(?:e.*)?|-?0?[.,]?0*[1-9](?:[.,]?\d){15,16}(?:e.*)?")


class NoTableError(ValueError):
    """The text or sheet contains no rows of numbers."""

    def __str__(self) -> str:
        return "No rows of numbers were found. If there are any, pass sep= or skiprows=."


def take_head[T](rows: Iterable[T], is_decimal_row: Callable[[T], object]) -> list[T]:
    """Return enough rows or lines to detect the layout, without consuming more.

    The head ends early once a run of decimal rows is twice as long as everything above it,
    unless the first line is ``0``: telling that from pandas' header takes more values.
    """
    head, run_length = [], 0
    for row in islice(rows, MAX_HEAD_ROWS):
        head.append(row)
        run_length = run_length + 1 if is_decimal_row(row) else 0
        if run_length == max(MIN_DECIMAL_ROWS, 2 * (len(head) - run_length)) and head[0] != "0\n":
            break
    return head


def sample_data_rows[T](head: list[T], has_number: Callable[[T], object]) -> list[T]:
    """Return typical data rows or lines: the second half of the last ones that have a number."""
    candidates = list(islice(filter(has_number, reversed(head)), MAX_SAMPLE_ROWS))[::-1]
    return candidates[len(candidates) // 2 :]  # in a short file, the first half may be metadata


@dataclass
class Table:
    """A table while it is read. Row indices start at 0, after the rows that ``skiprows`` skips.

    The constructor detects the layout. The reader then removes the footer (:meth:`consume_footer`),
    converts the other rows to ``columns``, filters the rows (:meth:`skip_row`) if cells are
    invalid, and calls :meth:`add_to`.
    """

    head: list[Row]
    options: ReadOptions
    row_label: Literal["line", "row"]  # in text files and in sheets
    read_row: Callable[[int], Row]  # by row index, for error messages
    split_header: Callable[[int, int], list[str]]  # (row index, n_columns) -> names, without "#"
    columns: list[np.ndarray] = field(default_factory=list)
    skipped_rows: dict[int, Literal["blank", "empty", "header"]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Detect the numeric columns, the first data row and the header from the first rows."""
        head, self.first_row_number = self.head, 1 + (self.options.skiprows or 0)
        self.sample_rows = sample_data_rows(head, lambda row: any(map(is_number, row)))
        self.numeric_columns = _find_columns(self.sample_rows, is_number)
        if not self.numeric_columns:
            raise NoTableError
        time_columns = _find_columns(self.sample_rows, is_timestamp)
        self.data_start = _find_data_start(head, self.numeric_columns, time_columns)
        self.data_start += self._starts_with_pandas_header()
        n_cells = Counter(map(len, self.sample_rows)).most_common(1)[0][0]

        indices = [i for i in range(self.data_start) if re.search(r"[^\W_]", join_cells(head[i]))]
        header = [self.split_header(index, n_cells) for index in indices[-MAX_HEADER_ROWS:]]
        names, units = select_names_and_units(header, self.numeric_columns)
        units = next((row for row in head[: self.data_start] if row[:1] == [LVM_UNIT_TAG]), units)
        self.n_columns = max(n_cells, len(names))
        self.names = [str(get_cell(names, i)) for i in range(self.n_columns)]  # "" if absent
        self.units = [str(get_cell(units, i)) for i in range(self.n_columns)]
        # The footer and repeated headers are appended later.
        self.metadata_rows = _collect_metadata_rows(head, self.data_start, self.numeric_columns)

    def _starts_with_pandas_header(self) -> bool:
        """Return whether the first data row is pandas' header of unnamed columns: 0 or ,0,1,2."""
        first, *rows = self.head[self.data_start : self.data_start + MAX_SAMPLE_ROWS]
        names, has_index = [str(cell) for cell in drop_empty_cells(first)], first[0] == ""
        if not rows or names != [str(i) for i in range(len(names))]:
            return False
        if has_index:
            return str(get_cell(rows[0], 0)) == "0"
        texts = np.array([[str(get_cell(row, i)) for i in range(len(names))] for row in rows])
        values = convert_numbers(texts.ravel(), self.decimal).reshape(texts.shape)
        offsets = values - range(len(names))
        is_first_line = self.data_start == 0 and self.options.skiprows is None
        is_outlier = (np.abs(offsets).min(axis=0) > np.ptp(offsets, axis=0)).any()
        if is_first_line and (len(names) > 2 or is_outlier):
            return True
        if len(names) > 1 and (np.diff(offsets[:, 0], prepend=0) > 0).all():  # times from 0
            return False
        # A writer of such numbers would have written a sample of 0 or 1 with decimals.
        if any(map(has_decimals if len(names) > 1 else _PANDAS_FLOAT.fullmatch, texts.flat)):
            return True
        if not is_first_line:
            return False
        if any(map(has_decimals, texts.flat)):
            return not _omits_zero_decimals(texts.ravel().tolist())
        raise ValueError(
            f"{self.format_row(0).capitalize()}, {','.join(names)!r}, may be a sample or pandas' "
            "default header. Pass skiprows=0 for a sample, or skiprows=1 for a header."
        )

    def _list_head_cells(self, index: int) -> list[Cell]:
        return [row[index] for row in self.head[self.data_start :] if index < len(row)]

    @cached_property
    def decimal(self) -> str:
        """The decimal mark of the numbers that are written as text, by majority in the head."""
        cells = (cell for index in self.numeric_columns for cell in self._list_head_cells(index))
        marks = re.findall(r"([.,])[^.,\n]*$", "\n".join(map(str, cells)), re.MULTILINE)
        return self.options.decimal or ("," if marks.count(",") > marks.count(".") else ".")

    def _check_no_thousands_separator(self, index: int, values: np.ndarray) -> None:
        """Raise ValueError for ``1.270`` or ``1,270`` among integers or a sheet's floats."""
        texts = [cell for cell in self._list_head_cells(index) if cell and isinstance(cell, str)]
        marked = [text for text in texts if self.decimal in text]
        if self.options.decimal or not all(map(_GROUPED_INTEGER.fullmatch, marked)):
            return
        has_typed_numbers = any(not isinstance(cell, str) for cell in self.head[-1])
        if has_typed_numbers or len(texts) - len(marked) > 1:  # one integer may be a coincidence
            location, cell = self._locate_cell(index, int(np.argmax(values > np.floor(values))))
            if isinstance(cell, str) and self.decimal in cell and _GROUPED_INTEGER.fullmatch(cell):
                raise ValueError(
                    f"On {location}, the {self.decimal!r} in {cell!r} may mark decimals or "
                    f"thousands. Pass decimal={self.decimal!r}, or save without digit grouping."
                )

    def format_row(self, index: int) -> str:
        """Return a row's location as an editor numbers it, such as ``"line 7"``."""
        return f"{self.row_label} {self.first_row_number + index}"

    def consume_footer(self, reversed_rows: Iterable[Row]) -> int:
        """Keep the closing remarks and totals as metadata, and return their number of rows.

        ``reversed_rows`` starts with the last row. A data row with invalid cells is not footer.
        """
        trailing_rows, footer_length = [], 0
        for row in reversed_rows:
            label = next(iter(drop_empty_cells(row)), "")
            values = [get_cell(row, index) for index in self.numeric_columns]
            is_summary = is_metadata_row(row) or _SUMMARY_LABEL.fullmatch(str(label))
            is_data = "" not in values and not any(map(is_text, values)) and not is_summary
            if is_data or (label != "" and not is_text(label)):
                break
            trailing_rows.append(row)
            if is_summary or all(map(is_text, drop_empty_cells(values))):
                footer_length = len(trailing_rows)
        self.metadata_rows += reversed(trailing_rows[:footer_length])
        return footer_length

    def skip_row(self, index: int, row: Row) -> bool:
        """Record a row as skipped if it is empty or repeats the header; return whether it was."""
        if not drop_empty_cells(row):
            is_blank_line = self.row_label == "line" and min(len(row), self.n_columns) <= 1
            self.skipped_rows[index] = "blank" if is_blank_line else "empty"
        elif _compute_row_key(row) in self._header_keys and not self._changes_header(row):
            self.skipped_rows[index] = "header"
            self.metadata_rows.append(row)
        return index in self.skipped_rows

    @cached_property
    def _header_keys(self) -> set[str]:
        """The keys of the rows above the data, which identify a repeated header."""
        start = self.data_start
        data_keys = set(map(_compute_row_key, self.head[start : start + N_REFERENCE_ROWS]))
        return set(map(_compute_row_key, self.head[:start])) - data_keys - {""}

    def _changes_header(self, row: Row) -> bool:
        """Return whether a row starts like the names or the units, but differs after that."""
        if "unit" in _compute_row_key(row).lower():
            return drop_empty_cells(row) not in map(drop_empty_cells, self.head[: self.data_start])
        cells = [str(cell) for cell in drop_empty_cells(row)]
        headers = map(drop_empty_cells, (self.names, self.units))
        return any(len(cells) == len(h) and cells[0] == h[0] and cells != h for h in headers)

    def add_to(self, contents: FileContents, group: str = "", name_prefix: str = "") -> None:
        """Add the table's metadata and columns to ``contents``."""
        headers = [row for row in (self.names, self.units) if row[0] != LVM_UNIT_TAG]
        add_header_rows(contents, self.metadata_rows, headers)
        discontinuities, blank_lines = self._list_interruptions()
        for index, cells in enumerate(self.columns):
            name, is_named = self.names[index] or f"column {index + 1}", bool(self.names[index])
            if index in self.numeric_columns or is_mostly_numeric(cells):
                values = convert_numbers(cells, self.decimal)
                if cells.dtype.kind not in "iu":
                    self._check_no_thousands_separator(index, values)
                column = Column(name_prefix + name, values, self.units[index], group)
            elif not all(MISSING_VALUE.fullmatch(str(cell)) for cell in cells[pd.notna(cells)]):
                column = convert_text_column(name_prefix + name, cells, group)
            else:
                if is_named:
                    contents.excluded[name] = "empty"
                is_setting = is_number(self.units[index])  # an oscilloscope's value below its name
                is_optional = is_setting or _OPTIONAL_COLUMN.fullmatch(normalize_name(name))
                if is_named and not is_optional:
                    contents.messages.append(f"The column {name!r} is empty, and was left out.")
                continue
            column.is_named, column.locate_cell = is_named, partial(self._locate_cell, index)
            column.discontinuities, column.blank_lines = discontinuities, blank_lines
            contents.add_column(column)

    def _list_interruptions(self) -> tuple[dict[int, str], list[int]]:
        """Return the rows skipped between samples, as ``Column`` stores them."""
        discontinuities, blank_lines, n_samples = {}, [], len(self.columns[0])
        for n_skipped, (index, reason) in enumerate(self.skipped_rows.items()):
            next_sample = index - self.data_start - n_skipped
            if not 0 < next_sample < n_samples:
                continue
            if reason == "header":
                discontinuities[next_sample] = f"a new header ends on {self.format_row(index)}"
            elif reason == "empty":
                discontinuities.setdefault(next_sample, f"{self.format_row(index)} is empty")
            else:
                blank_lines.append(self.first_row_number + index)
        has_doubled_line_ends = 2 * len(blank_lines) >= n_samples
        return discontinuities, [] if has_doubled_line_ends else blank_lines

    def _locate_cell(self, column_index: int, sample: int) -> tuple[str, Cell]:
        """Return the location and the value of a sample's cell."""
        row_index = self.data_start + sample
        for skipped_index in self.skipped_rows:  # in ascending order
            row_index += skipped_index <= row_index
        return self.format_row(row_index), get_cell(self.read_row(row_index), column_index)


def _omits_zero_decimals(texts: list[str]) -> bool:
    """Return whether a column's writer would write 0.0 as ``0``, as ``%g`` does, unlike pandas."""
    n_digits = {text: len(re.sub(r"e.*|\D", "", text).lstrip("0")) for text in texts}
    precision = max(n_digits.values())
    # The same precision at several magnitudes is not a fixed number of decimals.
    n_decimals = {len(re.split("[.,]", text)[-1]) for text in texts if n_digits[text] == precision}
    is_general_format = len(n_decimals) > 1 and precision in GENERAL_PRECISIONS
    return is_general_format or any(text.lstrip("-").isdigit() for text in texts)


def _find_columns(sample: list[Row], predicate: Callable[[Cell], bool]) -> list[int]:
    """Return the indices of the columns in which at least half the cells satisfy ``predicate``."""
    counts = Counter(i for row in sample for i, cell in enumerate(row) if predicate(cell))
    return sorted(i for i, count in counts.items() if count >= len(sample) / 2)


def _find_data_start(head: list[Row], numeric_columns: list[int], time_columns: list[int]) -> int:
    """Return the index of the first data row, even if it has invalid cells."""

    def is_valid_data(row: Row) -> bool:
        return (
            all(is_number(get_cell(row, i)) for i in numeric_columns)
            and all(is_timestamp(get_cell(row, i)) for i in time_columns)
            and not (1 in numeric_columns and is_metadata_row(row))
        )

    def is_below_names(index: int) -> bool:
        return index > 0 and all(is_text(get_cell(rows[index - 1], i)) for i in numeric_columns)

    # In a single column, a quoted empty cell is a missing sample, unlike a blank line.
    quoted_empty = [""] if numeric_columns == [0] else None
    head_indices = [i for i, row in enumerate(head) if drop_empty_cells(row) or row == quoted_empty]
    rows = [head[index] for index in head_indices]
    valid_indices = list(islice((i for i, row in enumerate(rows) if is_valid_data(row)), 2))
    start = valid_indices[0] if valid_indices else len(rows)

    # The first valid row may be metadata: its key is in a first column that the data leave empty,
    # or it is one row of values below their names. Then the data follow a new row of names.
    alternatives = []
    if valid_indices and is_text(rows[start][0]):
        alternatives = [i for i, row in enumerate(rows) if row[0] == "" and is_valid_data(row)][:1]
    if len(numeric_columns) > 1 and start > 0:
        alternatives += valid_indices[1:]
    for index in alternatives:
        if is_below_names(index) and rows[index - 1] not in rows[:start]:
            start = index
            break

    # Include preceding rows with invalid cells, which must raise an error and not become a title.
    columns = sorted(numeric_columns + time_columns)
    while start > 0 and _is_corrupt_data(rows[start - 1], columns, is_below_names(start - 1)):
        start -= 1
    if start == len(rows):
        raise NoTableError
    return head_indices[start]


def _is_corrupt_data(row: Row, data_columns: list[int], is_below_names: bool) -> bool:
    """Return whether a row above the valid data is a data row with an invalid or missing cell."""
    cells = [get_cell(row, i) for i in data_columns]
    is_horizontal_rule = all(re.fullmatch(r"-+|=+", str(cell)) for cell in cells)
    if is_horizontal_rule or is_metadata_row(row):
        return False
    n_text_cells = sum(map(is_text, cells))
    if n_text_cells == 0:
        has_time = is_below_names and any(map(is_timestamp, cells))
        return has_time or any(map(is_number, cells)) or "" not in cells or row == [""]
    # A row with text may also be metadata, units or a header such as "time,1,2".
    if len(cells) == 1:
        return is_below_names and bool(re.search(r"\d[.,]\d{3}", join_cells(row)))
    if n_text_cells > 1 or "" in cells or all(map(is_unit_cell, cells)):
        return False
    return is_below_names or any(map(has_decimals, cells))


def _collect_metadata_rows(head: list[Row], data_start: int, numeric: list[int]) -> list[Row]:
    """Return the rows above the data, and the metadata that oscilloscopes write elsewhere."""
    rows = head[:data_start]
    header = [row for row in rows if drop_empty_cells(row)][-2:]
    for row in head[data_start : data_start + MAX_SIDE_METADATA_ROWS]:  # beside the data
        rows.append([cell for i, cell in enumerate(row) if i not in numeric])
    if len(header) == 2:  # a value below its name
        for name, value in zip(*header, strict=False):
            if is_number(value) and not TIMING_STATEMENT.search(str(name)):
                rows.append([name, value])
    return rows


def _compute_row_key(row: Row) -> str:
    """Return a row's leading text without numbers, so that "Block 1" matches "Block 2"."""
    label = next(iter(drop_empty_cells(row)), "")
    return re.sub(r"[\d.,\s]+", "", str(label)) if is_text(label) else ""
