"""Flattening the nested variables of MAT, NumPy, HDF5, JSON and Parquet files."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.io.matlab import mat_struct

from sdpkit.io._cells import convert_numbers, is_mostly_numeric
from sdpkit.io._records import MIN_SAMPLES, FileContents


class Node(NamedTuple):
    """An array or a dict, and its attributes, as in an HDF5 file."""

    value: Any
    attributes: dict[str, Any]


def add_variables(
    contents: FileContents, variables: dict[str, Any], min_samples: int = MIN_SAMPLES
) -> None:
    """Add the arrays in nested structs and cell arrays, under names such as ``bearing.gs``."""
    for name, value in variables.items():
        _add_variable(contents, name, value, "", min_samples)


def _add_variable(
    contents: FileContents, name: str, value: Any, group: str, min_samples: int
) -> None:
    value = _normalize_container(value, min_samples)
    if not isinstance(value, list | dict | Node):
        contents.add_array(name, value, group, min_samples)
        return
    with contents.open_scope(f"{name}."):
        for child in _iterate_children(name, value, group):
            _add_variable(contents, *child, min_samples)


def _iterate_children(name: str, container: Any, group: str) -> Iterator[tuple[str, Any, str]]:
    """Yield the name, the value and the group of each item of a container."""
    if isinstance(container, list):
        for index, item in enumerate(container):
            item_name = f"{name}[{index}]"
            yield item_name, item, name if _is_channel_struct(item) else item_name
    elif isinstance(container, Node):
        yield name, container.value, group
        yield from ((f"{name}.{key}", item, name) for key, item in container.attributes.items())
    elif _is_channel_struct(container):
        fields = _get_fields(container)
        is_named = isinstance(fields["name"], str) and fields["name"].strip()
        yield f"{group or name}.{fields['name']}" if is_named else name, fields.pop("data"), group
        scalars = {key: item for key, item in fields.items() if isinstance(item, str | int | float)}
        yield from _iterate_children(name, scalars, group)
    else:
        yield from ((f"{name}.{k}", item, name) for k, item in container.items() if k[:1] != "_")


def _normalize_container(value: Any, min_samples: int) -> Any:
    """Return structs and tables as dicts, cell arrays as lists, and a text column as an array."""
    value = vars(value) if isinstance(value, mat_struct) else value
    if isinstance(names := _get_fields(value).get("name"), list):
        # MAT v7.3 represents an array of structs as one list per field.
        lists = [item if isinstance(item, list) else [item] for item in value.values()]
        structs = [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=False)]
        return structs if len(structs) == len(names) else list(value.values())
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {key: value[key] for key in value.dtype.names}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSU":
        is_short_list = 1 < value.size < min_samples
        value = list(value.flat) if is_short_list or value.dtype == object else value
    is_long_list = isinstance(value, list) and len(value) >= min_samples
    return np.array(value) if is_long_list and all(isinstance(x, str) for x in value) else value


def _get_fields(value: Any) -> dict[str, Any]:
    """Return a struct's fields by lower-case name, and none for any other value."""
    fields = vars(value) if isinstance(value, mat_struct) else value
    return {key.lower(): item for key, item in fields.items()} if isinstance(fields, dict) else {}


def _is_channel_struct(value: Any) -> bool:
    """Return whether a struct is one named channel, as dSPACE and MATLAB write it."""
    return {"name", "data"} <= _get_fields(value).keys()


def convert_frame(frame: pd.DataFrame) -> dict[str, Any]:
    """Return a table's columns by name, as floats, times or strings."""
    return {str(name): convert_series(series) for name, series in frame.items()}


def convert_series(series: pd.Series) -> Any:
    """Return floats, times or strings. Numbers stored as text are floats, unless constant."""
    if series.dtype.kind in "fiu":
        return series.to_numpy(float, na_value=np.nan)
    if series.dtype.kind in "mM":
        return pd.Index(series)
    texts = series.astype(str).to_numpy()  # missing values remain NaN
    if is_mostly_numeric(texts) and (texts != texts[0]).any():
        return convert_numbers(texts, ".")
    return texts.astype(str)
