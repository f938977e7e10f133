"""Converting JSON values to arrays, and reading JSON Lines in blocks."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, chain, filterfalse
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from sdpkit._utils.memory import check_memory_available
from sdpkit.io._cells import convert_numbers
from sdpkit.io._records import MIN_SAMPLES, Column, FileContents, Role, convert_text_column
from sdpkit.io._text import detect_encoding
from sdpkit.io._variables import add_variables, convert_frame, convert_series

BLOCK_LINES = 4096  # parsed at once; as Python objects they take about 50 times their arrays' size
MAX_EARLIER_TEXTS = 100  # distinct values of a text column that have the same code in all blocks
HINT = "If the file is truncated, copy it again. If it is one document, name it *.json."


def convert_json_lists(node: Any) -> Any:
    """Recursively convert lists of numbers to arrays, and lists of samples to dicts of columns."""
    if isinstance(node, dict):
        if len(node) > 1 and list(node) == list(map(str, range(len(node)))):  # pandas' index
            return convert_json_lists(list(node.values()))
        return {key: convert_json_lists(item) for key, item in node.items()}
    if not isinstance(node, list):
        return node
    item_types = set(map(type, node)) - {type(None)}
    if item_types <= {int, float}:
        return np.array(node, float)
    if item_types <= {int, float, str} and len(node) >= MIN_SAMPLES:
        return convert_series(pd.Series(node))
    if item_types == {dict} and None not in node and list not in map(type, node[0].values()):
        is_nested = dict in map(type, node[0].values())  # otherwise the constructor is faster
        return convert_frame(pd.json_normalize(node, sep=" ") if is_nested else pd.DataFrame(node))
    items = [convert_json_lists(item) for item in node]
    are_arrays = all(isinstance(item, np.ndarray) for item in items)
    return np.array(items) if are_arrays and len({item.shape for item in items}) == 1 else items


def add_json_value(contents: FileContents, value: Any) -> None:
    """Add the result of :func:`convert_json_lists` as variables."""
    add_variables(contents, value if isinstance(value, dict) else {"data": value})


def read_json_lines(path: Path, contents: FileContents) -> None:
    """Read one JSON value per line, without keeping more than a block as Python objects."""
    with path.open(encoding=contents.options.encoding or detect_encoding(path)) as file:
        n_rows = sum(1 for _ in filterfalse(str.isspace, file))
        file.seek(0)
        blocks = _parse_blocks(file)
        first: Any = next(blocks, [])
        if n_rows <= BLOCK_LINES:
            add_json_value(contents, first)
        elif isinstance(first, dict):
            _add_table_blocks(contents, chain([first], blocks), n_rows)
        else:
            add_json_value(contents, np.concatenate([first, *blocks]))


def _parse_blocks(file: TextIO) -> Iterator[Any]:
    """Yield the converted values of each ``BLOCK_LINES`` lines that are not blank."""
    blocks = batched(filterfalse(str.isspace, file), BLOCK_LINES, strict=False)
    for index, lines in enumerate(blocks):
        try:
            values = json.loads(f"[{','.join(lines)}]")
        except json.JSONDecodeError as error:
            location = f"Record {index * BLOCK_LINES + min(error.lineno, len(lines))}"
            raise ValueError(f"{location} is not valid JSON ({error.msg}). {HINT}") from None
        if len(values) != len(lines):
            raise ValueError(f"The lines do not contain one JSON value each. {HINT}")
        yield convert_json_lists(values)


def _add_table_blocks(contents: FileContents, blocks: Iterator[Any], n_rows: int) -> None:
    """Fill preallocated columns. A key that a block lacks is NaN there."""
    columns: dict[str, Column] = {}
    for start, block in zip(range(0, n_rows, BLOCK_LINES), blocks, strict=True):
        if not isinstance(block, dict):
            raise ValueError(f"After record {start}, not all lines are objects of single values.")
        for name, cells in block.items():
            column = columns.get(name)
            if cells.dtype.kind == "f" or (column and column.role == Role.SIGNAL):
                part = Column(name, convert_numbers(cells, "."))
            else:  # earlier texts come first, so that the codes and the time origin stay the same
                earlier = np.array(column.texts[:MAX_EARLIER_TEXTS] if column else [], str)
                part = convert_text_column(name, np.concatenate([earlier, cells]))
            if not column or column.role == Role.TEXT != part.role:  # text above numbers is NaN
                check_memory_available((n_rows, len(block)), float, "rows", "Split the file.")
                dtype = np.float16 if part.role == Role.TEXT else float  # codes are small
                column = columns[name] = replace(part, values=np.full(n_rows, np.nan, dtype))
            if part.role == column.role:
                column.values[start : start + len(cells)] = part.values[-len(cells) :]
                column.texts = part.texts
    for column in columns.values():
        contents.add_column(column)
