"""The format-independent records that the reading stages pass to each other."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
import pandas as pd

from sdpkit._utils.channel_names import normalize_name
from sdpkit._validation.parameters import check_choice, check_count, check_positive
from sdpkit.io._labels import NO_UNIT, contains_words, find_quantity, get_seconds, split_unit
from sdpkit.io._metadata import Entry, Metadata
from sdpkit.io._timestamps import Start, convert_timestamps
from sdpkit.signal._units import Quantity, check_unit, parse_unit

MIN_SAMPLES = 32  # shorter arrays and sheets are metadata, not signals
TRUNCATED_FILE_MESSAGE = "The file is truncated. Copy or export it again."
# Normalised subjects of a unit that, unless a column has that name, describes all signals.
_ANY_SIGNAL = re.compile(
    r"(?:(?:y|axis|vertical|amplitude|signal|data|values?|channels?|sensors?|engineering|physical"
    r"|acc\w*|vel\w*|disp\w*|vib\w*)(?: |$))*"
)

type Channels = int | str | Sequence[int | str] | None
type Exclude = str | Sequence[str] | None


@dataclass(frozen=True)
class ReadOptions:
    """The validated parameters of :func:`read_recording`, except the path."""

    fs: float | None
    channels: Channels
    resample_to: float | None
    unit: str | None
    default_unit: str | None
    format: str | None
    encoding: str | None
    sep: str | None
    decimal: str | None
    skiprows: int | None
    gaps: str

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """Select the options from a function's arguments, by name."""
        return cls(**{name: arguments[name] for name in cls.__match_args__})

    def __post_init__(self) -> None:
        for name, rate in {"fs": self.fs, "resample_to": self.resample_to}.items():
            if rate is not None:
                check_positive(name, rate)
        if self.unit is not None:
            check_unit("unit", self.unit)
        if not isinstance(self.default_unit, str | None):
            raise ValueError(f"default_unit must be a string or None, not {self.default_unit!r}.")
        check_choice("gaps", self.gaps, ("raise", "longest", "join"))
        check_choice("decimal", self.decimal, (None, ".", ","))
        if self.skiprows:
            check_count("skiprows", self.skiprows, minimum=0)
        if self.sep not in (None, r"\s+") and len(str(self.sep)) != 1:
            raise ValueError(f"sep must be one character, or r'\\s+', not {self.sep!r}.")


class Role(StrEnum):
    """What a column contains. The values are the reasons in a recording's ``left_out``."""

    SIGNAL = "not picked"
    TIME = "time or index"
    CONSTANT = "constant"
    CONDITION = "operating condition or label"
    DURATION = "a duration"
    SPECTRUM = "a spectrum"
    TEXT = "text"


@dataclass(eq=False)
class Column:
    """One column, variable or channel of a file."""

    name: str
    values: np.ndarray  # (n_samples,), NaN for invalid cells; for text, categorical codes
    unit: str = ""
    group: str = ""  # the sheet or struct; only columns of one group were sampled together
    role: Role = Role.SIGNAL
    is_named: bool = True  # False if the name was generated from the column's index
    alias: str = ""  # a second name that ``channels`` accepts
    quantity: Quantity | None = None  # from the name or the format, apart from the unit
    metadata: Metadata = field(default_factory=Metadata)  # of the narrowest scope that states it
    start: Start | None = None  # the origin of its time axis
    texts: Sequence[str] = ()  # what the values 0, 1, ... encode; of timestamps, only the first
    error: str = ""  # why the samples are invalid, which matters only if the column is selected
    # For formats in which each channel has its own time axis:
    fs: float | None = None  # Hz
    start_offset: float = 0.0  # seconds
    # For tables:
    locate_cell: Callable[[int], tuple[str, Any]] | None = None  # sample -> ("line 7", cell)
    discontinuities: dict[int, str] = field(default_factory=dict)  # sample -> row skipped before it
    blank_lines: Sequence[int] = ()  # line numbers

    def __post_init__(self) -> None:
        """Complete the unit from the name. If the two contradict each other, it is unknown."""
        stated, named = self.unit.strip("()[] "), split_unit(self.name)[1]
        self.unit = named if NO_UNIT.fullmatch(stated) or named.endswith(f"_{stated}") else stated
        if parse_unit(named).quantity and parse_unit(named) != parse_unit(self.unit):
            self.unit = ""
        self.quantity = find_quantity(self.name)

    @property
    def field_name(self) -> str:
        """The normalised name without its struct or sheet, or ``""`` if it was generated."""
        return normalize_name(self.name.rpartition(".")[2] or self.name) if self.is_named else ""

    @property
    def first_sample_time(self) -> Any:
        """``start`` plus ``start_offset``, which only a column with a date has."""
        offset = self.start_offset
        return pd.Timedelta(seconds=offset) + self.start if offset else self.start

    @property
    def is_sensor(self) -> bool:
        """Whether the column is a signal, even a constant one, and not a time or a condition."""
        return self.role in (Role.SIGNAL, Role.CONSTANT)

    def accepts_unit(self, unit: str) -> bool:
        """Return whether the column is a sensor whose quantity does not contradict ``unit``."""
        quantities = {self.quantity, parse_unit(unit).quantity} - {None}
        return self.is_sensor and len(quantities) < 2 and not get_seconds(unit)


@dataclass
class FileContents:
    """A file's columns and scalar values, and the reason for each item that is not a column."""

    options: ReadOptions
    columns: list[Column] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # the recording's ``metadata``
    excluded: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)  # warnings about what is not a column
    entries: list[Entry] = field(default_factory=list)  # those that describe no column yet
    unit_statements: list[tuple[list[Column], list[str]]] = field(default_factory=list)

    @contextmanager
    def open_scope(self, prefix: str = "") -> Iterator[None]:
        """Let the entries that are added within the context describe the columns added within it.

        A scope is a file, sheet, struct or data set, and its entries' names start with ``prefix``.
        If it has no columns, as a struct of settings, its entries pass to the enclosing scope.
        """
        n_columns, n_entries = len(self.columns), len(self.entries)
        yield
        if len(self.columns) > n_columns and len(self.entries) > n_entries:
            entries = [(k.removeprefix(prefix), value) for k, value in self.entries[n_entries:]]
            del self.entries[n_entries:]
            columns, metadata = self.columns[n_columns:], Metadata.from_entries(entries)
            for column in columns:
                column.metadata = column.metadata.merge_with(metadata)
            for subject in sorted(metadata.units, key=len, reverse=True):  # specific ones first
                described = _select_described_columns(columns, subject)
                self.unit_statements.append((described, metadata.units[subject]))

    def assign_units(self, *, has_roles: bool) -> None:
        """Give each column without a unit that of the first statement that describes it.

        Roles depend on units, so the statements with one unit per column are applied before them.
        With the roles, the others follow: one unit per sensor, or one for all of its quantity.
        """
        for described, units in self.unit_statements:
            columns = [c for c in described if (c.is_sensor if has_roles else c.role != Role.TEXT)]
            if has_roles and len(set(units)) == 1:
                columns = [column for column in columns if column.accepts_unit(units[0])]
                units = units[:1] * len(columns)
            if len(columns) == len(units):
                for column, unit in zip(columns, units, strict=True):
                    column.unit = column.unit or unit

    def add_array(self, name: str, value: Any, group: str, min_samples: int) -> list[Column]:
        """Add a scalar as metadata, or a vector or matrix as columns, and return those columns."""
        array = value if isinstance(value, pd.Index) else np.asarray(value).squeeze()
        if array.dtype.kind == "S":
            array = np.char.decode(array, errors="replace")
        kind, columns = array.dtype.kind, []
        if array.size == 1 and kind in "bfiuUM":
            self.values[name] = array.item()
            self.entries.append((name, array.item()))
            self.excluded[name] = Role.TEXT.value if kind == "U" else "single value"
        elif kind in "UmM" and array.ndim == 1 and array.size:
            return [self.add_column(convert_text_column(name, array, group))]
        elif kind not in "fiu":
            self.excluded[name] = "not real numbers"
        elif array.ndim > 2 or array.size == 0 or max(array.shape) < min_samples:
            self.excluded[name] = f"array of shape {array.shape}"
        elif array.ndim == 1:
            columns = [Column(name, array, group=group)]
        else:  # time is the longer axis
            rows = array.T if array.shape[0] > array.shape[1] else array
            for index, row in enumerate(rows):
                columns.append(Column(f"{name}[{index}]", row, group=group, is_named=False))
        self.columns += columns
        return columns

    def add_column(self, column: Column) -> Column:
        """Add and return a column. Constant text, such as a repeated unit, is an entry too."""
        if column.role == Role.TEXT and len(column.texts) == 1:
            self.entries.append((column.name, column.texts[0]))
        self.columns.append(column)
        return column

    def list_signals(self) -> list[Column]:
        """Return the columns whose role is signal."""
        return [column for column in self.columns if column.role == Role.SIGNAL]

    def list_non_signals(self) -> dict[str, str]:
        """Return the reason for each item that is not a signal, by name."""
        roles = {c.name: c.role.value for c in self.columns if c.role != Role.SIGNAL}
        return roles | self.excluded


def convert_text_column(name: str, cells: Any, group: str = "") -> Column:
    """Return a column of timestamps as seconds, and one of other text as categorical codes."""
    if timestamps := convert_timestamps(cells, name):
        seconds, start = timestamps
        return Column(name, seconds, "s", group, Role.TIME, start=start, texts=[cells[0]])
    codes, categories = pd.factorize(cells)
    return Column(name, codes, group=group, role=Role.TEXT, texts=categories)


def _select_described_columns(columns: list[Column], subject: str) -> list[Column]:
    """Return the columns that a unit's subject, such as "channel 1" or "velocity", refers to."""
    quantity, is_vertical_axis = find_quantity(subject), subject in ("y", "y axis")
    named = [c for c in columns if contains_words(c.name, subject) and not is_vertical_axis]
    measuring = [c for c in columns if quantity and c.quantity == quantity]
    return named or measuring or (columns if _ANY_SIGNAL.fullmatch(subject) else [])
