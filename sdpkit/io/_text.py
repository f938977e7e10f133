"""Reading delimited text: decoding it, detecting its separator, and parsing it in blocks."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from sdpkit._utils.memory import check_memory_available
from sdpkit.io._cells import PLAIN_NUMBER, Row, convert_numbers, get_cell, is_number
from sdpkit.io._metadata import TIMING_STATEMENT
from sdpkit.io._records import TRUNCATED_FILE_MESSAGE, FileContents
from sdpkit.io._table import MAX_FOOTER_ROWS, NoTableError, Table, sample_data_rows, take_head

# A header has too few accents to identify a code page: "µs" in one is a Chinese word in another.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]
ENCODING_SAMPLE_BYTES = 2**13
MAX_LINE_CHARS = 100_000
MAX_NAME_LINES = 4  # of one quoted cell in the header
BLOCK_CHARS = 2**22  # the text that is parsed at once
WHITESPACE = " "  # as a separator, any run of whitespace
QUOTED_EMPTY_CELL = '""'  # in a single column, a missing sample and not a blank line

# A line of only numbers, timestamps and separators, with at least one decimal mark.
_DECIMAL_LINE = re.compile(r'(?=.*\d[.,]\d)[-+\d.,;:|/eETZ" \t]+\n')
_TAG = re.compile(r"\W*(?:headers?|columns?|fields?|names?|units?)\W*", re.I)
_LEADING_KEY = re.compile(r"\s*([^\t:=,;]*?(?:[^\W\d]|[)\]]) ?[:=]?)(?:(?<=[:=])|[,;\t]| +(?=\d))")
_EXPONENT = re.compile(r"(?:[eE][-+]?(\d+))?\W*$")
# A line of names that ends within a quoted name, and the following lines up to that name's end.
_WRAPPED_NAME = re.compile(r'(?!"?[-+]?\d)(?:.*[,;\t|])?"[^\W\d][^"\n]*\n[^"]*"[,;\t|\n]')
_STARTS_WITH_NUMBER = re.compile(r' *"?[-+]?\.?\d')


def read_text(path: Path, contents: FileContents) -> None:
    """Read a table of delimited text."""
    options = contents.options
    encoding, skiprows = options.encoding or detect_encoding(path), options.skiprows or 0

    def read_row(index: int) -> Row:
        with path.open(encoding=encoding, errors="replace") as file:
            return _split_line(next(islice(file, skiprows + index, None), ""), separator)

    with path.open(encoding=encoding, errors="replace") as file:
        lines = take_head(_read_lines(file, skiprows), _DECIMAL_LINE.fullmatch)
        _join_wrapped_names(lines)
        separator = WHITESPACE if options.sep == r"\s+" else options.sep or ""
        separator = separator or _detect_separator(lines, options.decimal)
        head: list[Row] = [_split_line(line, separator) for line in lines]
        table = Table(head, options, "line", read_row, partial(_split_header, lines, separator))
        if separator == WHITESPACE:
            table.metadata_rows[: table.data_start] = map(_split_key, lines[: table.data_start])
        if separator == "," and not options.decimal:
            _check_commas_only_separate(table)
        blocks = _read_blocks("".join(lines[table.data_start :]), file, table, separator)
        table.columns = _parse_blocks(blocks, table, separator)
    table.add_to(contents)


def detect_encoding(path: Path) -> str:
    """Return a text file's encoding, or raise ValueError if it is not text."""
    with path.open("rb") as file:  # strip non-ASCII bytes, so as not to end within a character
        sample = file.read(ENCODING_SAMPLE_BYTES).rstrip(bytes(range(128, 256)))
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False)
    # Text in a code page is almost never valid UTF-8, yet the ranking may prefer the code page.
    utf_8_matches = (m for m in matches if m.encoding == "utf_8" and m.multi_byte_usage)
    match = next(utf_8_matches, matches.best())
    if match is None or any(chr(code) in str(match) for code in range(9)):
        raise ValueError(
            "This format is not supported: the file is not text, and its extension specifies no "
            "other format. Pass format= for a supported format, or encoding= for text."
        )
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _read_lines(file: TextIO, skiprows: int) -> Iterator[str]:
    """Yield the lines after the first ``skiprows``, and raise ValueError at an overlong one."""
    lines = iter(partial(file.readline, MAX_LINE_CHARS), "")
    for number, line in islice(enumerate(lines, 1), skiprows, None):
        if len(line) == MAX_LINE_CHARS:
            raise ValueError(
                f"Line {number} has {MAX_LINE_CHARS:,} or more characters, so the table seems "
                "transposed. Save one column per channel."
            )
        yield line


def _join_wrapped_names(lines: list[str]) -> None:
    """Move each line that ends within a quoted name to the next, as in ``"Acc\\n(g)"``, in place.

    It leaves a blank line, so that the line numbers stay the same.
    """
    for index in range(len(lines) - 1):
        following = lines[index : index + MAX_NAME_LINES]
        if '"' in lines[index] and _WRAPPED_NAME.match("".join(following)):
            lines[index : index + 2] = "\n", f"{lines[index].rstrip()} {lines[index + 1]}"


def _split_line(line: str, separator: str) -> list[str]:
    """Split a line into cells, without quotes and surrounding whitespace."""
    if separator == WHITESPACE:
        line = " ".join(line.split())
    if '"' not in line:  # faster than the csv module
        return list(map(str.strip, line.split(separator))) if line.rstrip("\n") else []
    cells = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _split_header(lines: list[str], separator: str, index: int, n_columns: int) -> list[str]:
    """Split a line into column names, which may contain spaces: ``Time (s)  Acc X (g)``."""
    line = lines[index].lstrip("#%")
    if separator != WHITESPACE:
        names = _split_line(line, separator)
        # A tag may precede the names, as in ";Headers,time,x".
        is_tagged = len(names) == n_columns + 1 and all(names) and _TAG.fullmatch(names[0])
        return names[1:] if is_tagged else names
    # Split at wide gaps, at all gaps, at gaps that precede no unit, or not at all.
    for gap in (r"\s{2,}", r"\s+", r"\s+(?![(\[])", "\n"):
        if len(names := re.split(gap, line.strip())) == n_columns:
            return [name.strip('"') for name in names]
    return []


def _split_key(line: str) -> list[str]:
    """Split a metadata line at whitespace, except within its key: ``Sample rate: 8 kHz``."""
    key = _LEADING_KEY.match(line)
    text = re.sub(r";|,(?!\d)", " ", line[key.end() :]) if key else line  # "25,6" stays one cell
    return ([key[1]] if key else []) + _split_line(text, WHITESPACE)


def _detect_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that splits typical data lines into the most numbers."""
    sample = sample_data_rows(lines, re.compile(r"\d").search)

    def count_numbers(separator: str) -> int:
        rows = [row for line in sample if len(row := _split_line(line, separator)) > 1]
        if len(rows) <= len(sample) / 2:
            return 0
        # Decimal commas split other dialects into fragments, so only plain numbers count there.
        predicate = PLAIN_NUMBER.fullmatch if separator == "," else is_number
        return sum(bool(predicate(cell)) for row in rows for cell in row)

    if candidates := [separator for separator in "\t;|" if separator in "".join(sample)]:
        best = max(candidates, key=count_numbers)
        if count_numbers(best) >= max(count_numbers(","), 1):
            return best
    tokens = (token for line in sample for token in _split_line(line, WHITESPACE))
    comma_tokens = [token for token in tokens if "," in token]
    if sum(not PLAIN_NUMBER.fullmatch(token) for token in comma_tokens) > len(comma_tokens) / 2:
        return ","
    if not comma_tokens or count_numbers(WHITESPACE) > len(sample):
        return WHITESPACE
    # Each line is like "12,53": one number with a decimal comma, or two integers.
    has_decimal_comma = decimal == "," if decimal else _is_single_column(lines)
    return WHITESPACE if has_decimal_comma else ","


def _is_single_column(lines: list[str]) -> bool:
    """Return whether lines such as ``12,53`` are one number each, or raise if that is ambiguous."""
    lines = [line.strip() for line in lines if line.strip()]
    start = next(i for i, line in enumerate(lines) if re.match(r'"?[-+]?\d', line))
    if any(re.fullmatch(r"-?\d+,-\d+", line) for line in lines):
        return False
    if any(re.match(r'"|-0,|[-+]?\d+,(?:0\d|\d+[eE])', line) for line in lines[start:]):
        return True  # integers have no enclosing quotes, negative zero, leading zero or exponent
    if start > 0 and not TIMING_STATEMENT.search(header := lines[start - 1]):
        return len(_split_line(header, ",")) != 2
    raise ValueError(
        f"Lines such as {lines[start]!r} may be one number with a decimal comma, or two integers. "
        'Add a header line, or pass decimal="," for one and sep="," for two.'
    )


def _check_commas_only_separate(table: Table) -> None:
    """Raise ValueError for ``0,5,1,25`` below two names, whose commas also mark decimals."""
    header = next(filter(any, reversed(table.head[: table.data_start])), [])
    names = list(filter(None, header))
    if not 0 < len(names) < len(table.numeric_columns):
        return
    cells = [str(get_cell(row, i)) for row in table.sample_rows for i in table.numeric_columns]
    are_integers = all(re.fullmatch(r"[-+]?\d*", cell) for cell in cells)
    has_leading_zeros = any(re.fullmatch(r"-0|0\d+", cell) for cell in cells)
    # A single name may be a title, and a single unnamed column may be an index.
    if are_integers and (has_leading_zeros or 1 < len(names) < len(table.numeric_columns) - 1):
        raise ValueError(
            f"Rows such as {table.sample_rows[0]} have more cells than the header {names}, so "
            "commas seem to mark decimals too. Save the file with semicolons or decimal points, or "
            'pass decimal="." if the cells are integers.'
        )


def _read_blocks(prefix: str, file: TextIO, table: Table, separator: str) -> Iterator[str]:
    """Yield ``prefix`` and the rest of ``file`` in blocks of whole lines, without the footer."""
    block = prefix + file.read(BLOCK_CHARS) + file.readline()
    while len(next_block := file.read(BLOCK_CHARS) + file.readline()) >= BLOCK_CHARS:
        yield block
        block = next_block
    yield _remove_footer(block + next_block, table, separator)  # both, to contain the full footer


def _parse_blocks(blocks: Iterator[str], table: Table, separator: str) -> list[np.ndarray]:
    """Parse the data with pandas, and filter line by line only the blocks with invalid cells."""
    # Trailing separators give a row further cells, which are empty.
    padded_rows = (r for r in table.head[table.data_start :] if not any(r[table.n_columns :]))
    max_cells = max([table.n_columns, *map(len, padded_rows)])
    column_chunks: list[list[np.ndarray]] = [[] for _ in range(table.n_columns)]
    n_samples = 0
    for block in blocks:
        columns = _parse_csv(block, table, separator, max_cells)
        if columns is None or not all(_is_all_numeric(columns[i]) for i in table.numeric_columns):
            first_index = table.data_start + n_samples + len(table.skipped_rows)
            columns = _filter_and_parse(block, first_index, table, separator, max_cells)
        n_samples += len(columns[0])
        n_rows = table.data_start + n_samples + len(table.skipped_rows)
        check_memory_available((n_rows, table.n_columns), float, "rows", "Split the file.")
        for index in table.numeric_columns:
            if columns[index].dtype.kind not in "fiu":
                columns[index] = convert_numbers(columns[index], table.decimal)
        for chunks, cells in zip(column_chunks, columns, strict=True):
            chunks.append(cells)
    if n_samples == 0:
        raise NoTableError
    # Popping frees each column's chunks as soon as they are concatenated.
    return [np.concatenate(column_chunks.pop(0)) for _ in range(table.n_columns)]


def _is_all_numeric(cells: np.ndarray) -> bool:
    return cells.dtype.kind in "fiu" and not np.isnan(cells).any()


def _remove_footer(block: str, table: Table, separator: str) -> str:
    lines = block.rsplit("\n", MAX_FOOTER_ROWS)  # lines[0] is the unsplit remainder
    last_lines = takewhile(lambda line: line != QUOTED_EMPTY_CELL, reversed(lines[1:]))
    footer_length = table.consume_footer(_split_line(line, separator) for line in last_lines)
    if footer_length == 0 and len(lines) > 2:  # the last line is data, and has no line break
        *widths, last_width = (len(_EXPONENT.findall(line)[0]) for line in lines[1:])
        if last_width < min(widths) or lines[-1].endswith(("e-0", "E-0")):
            raise ValueError(f"The last line, {lines[-1]!r}, ends early. {TRUNCATED_FILE_MESSAGE}")
    return "\n".join(lines[: len(lines) - footer_length]) + "\n"


def _parse_csv(block: str, table: Table, separator: str, max_cells: int) -> list[np.ndarray] | None:
    """Return the columns, or None if a row has over ``max_cells`` cells or a surplus value."""
    if len(_split_line(block[: block.find("\n") + 1], separator)) > max_cells:
        return None  # pandas would use the first row's surplus cells as an index
    text_dtypes = {i: object for i in range(table.n_columns) if i not in table.numeric_columns}
    try:
        frame = pd.read_csv(
            io.BytesIO(block.encode()),
            sep=r"\s+" if separator == WHITESPACE else separator,
            decimal=table.decimal,
            compression=None,
            header=None,
            names=list(range(max_cells)),
            dtype=text_dtypes or None,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,  # otherwise a column with an invalid cell causes a DtypeWarning
        )
    except pd.errors.ParserError:
        return None
    columns = [series.to_numpy() for _, series in frame.items()]
    has_surplus_values = any(pd.notna(cells).any() for cells in columns[table.n_columns :])
    return None if has_surplus_values else columns[: table.n_columns]


def _filter_and_parse(
    block: str, first_index: int, table: Table, separator: str, max_cells: int
) -> list[np.ndarray]:
    """Parse a block without its empty rows and repeated headers."""
    data_lines = {}
    for index, line in enumerate(block.split("\n")[:-1], first_index):
        is_data = _STARTS_WITH_NUMBER.match(line) or line == QUOTED_EMPTY_CELL
        if is_data or not table.skip_row(index, _split_line(line, separator)):
            data_lines[index] = line
    text = "".join(f"{line}\n" for line in data_lines.values())
    if columns := _parse_csv(text, table, separator, max_cells + 1):  # allow a trailing separator
        return columns
    for index, line in data_lines.items():
        if any((row := _split_line(line, separator))[table.n_columns :]):
            is_first = index == table.data_start
            hint = f"skiprows={table.first_row_number + index} to skip it" if is_first else "sep="
            raise ValueError(
                f"On {table.format_row(index)} there are {len(row)} cells, and the table has "
                f"{table.n_columns} columns. Check it for an extra separator or a missing line "
                f"break, or pass {hint}."
            )
    raise ValueError("The table cannot be parsed to its end. Check it for an unmatched quote.")
