"""Converting the typed cells of a workbook's sheets to columns and metadata."""

from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from sdpkit.io._cells import Cell, Row, convert_numbers, has_decimals, is_text
from sdpkit.io._header import add_header_rows
from sdpkit.io._records import MIN_SAMPLES, FileContents, ReadOptions
from sdpkit.io._table import MAX_FOOTER_ROWS, MAX_HEAD_ROWS, NoTableError, Table, take_head


def add_sheets(cells_by_sheet: dict[str, list[list[Any]]], contents: FileContents) -> None:
    """Add the table of each sheet as a group of columns, and other sheets as metadata."""
    sheets = {name: _list_rows(cells) for name, cells in cells_by_sheet.items()}
    tables, options = {}, contents.options
    for name, rows in sheets.items():
        try:
            tables[name] = _build_table(rows[options.skiprows :], options)
        except NoTableError:
            continue
        except ValueError as error:
            if len(rows) >= MIN_SAMPLES or len(sheets) == 1:
                raise ValueError(f"Sheet {name!r}: {error}") from error
    # Beside a long table, a short one is a list of settings.
    tables = {name: tables[name] for name in tables if len(sheets[name]) >= MIN_SAMPLES} or tables
    for name, rows in sheets.items():
        with contents.open_scope():
            if name in tables:
                tables[name].add_to(contents, name, f"{name}." if len(tables) > 1 else "")
            else:
                contents.excluded[name] = "sheet without signals"
                add_header_rows(contents, rows[:MAX_HEAD_ROWS], [])


def _list_rows(cells: list[list[Any]]) -> list[Row]:
    """Return a sheet's rows. In a single column, an empty cell is an empty row."""
    rows = (list(map(_normalize_cell, row)) for row in cells)
    return [[] if row == [""] else row for row in rows]


def _normalize_cell(value: Any) -> Cell:
    """Keep numbers, and return other values as text without quotes and line breaks."""
    if type(value) in (int, float):
        return int(value) if value.is_integer() else value
    if type(value) is date:  # calamine omits the time at midnight
        value = datetime.combine(value, time())
    elif isinstance(value, timedelta):  # its own text has days and negative signs apart
        hours, remainder = divmod(value, timedelta(hours=1))
        value = f"{hours}:{datetime.min + remainder:%M:%S.%f}"
    return " ".join(str(value).replace('"', "").split())


def _build_table(rows: list[Row], options: ReadOptions) -> Table:
    def split_header(index: int, _n_columns: int) -> list[str]:
        first, *others = map(str, rows[index])
        return [first.lstrip("#%").strip(), *others]

    head = take_head(rows, lambda row: any(map(has_decimals, row)) and not any(map(is_text, row)))
    table = Table(head, options, "row", rows.__getitem__, split_header)
    body = rows[table.data_start :]
    body = body[: len(body) - table.consume_footer(reversed(body[1:][-MAX_FOOTER_ROWS:]))]
    table.columns = _convert_rows(body, table)
    if any(np.isnan(table.columns[i]).any() for i in table.numeric_columns):
        body = [row for i, row in enumerate(body, table.data_start) if not table.skip_row(i, row)]
        table.columns = _convert_rows(body, table)
    if not body:
        raise NoTableError
    return table


def _convert_rows(rows: list[Row], table: Table) -> list[np.ndarray]:
    """Transpose rows to columns of numbers or of text, with NaN for empty cells."""
    cells = np.array([row or [""] for row in rows], object).reshape(-1, table.n_columns)
    cells[cells == ""] = np.nan
    return [
        convert_numbers(column, table.decimal) if index in table.numeric_columns else column
        for index, column in enumerate(cells.T)
    ]
