"""Selecting a file's reader, and passing on what each format's library returns."""

import importlib
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_choice
from sdpkit.io._json import add_json_value, convert_json_lists, read_json_lines
from sdpkit.io._labels import NO_UNIT, get_hertz, get_seconds, split_unit
from sdpkit.io._metadata import SIX_DIGIT_PRECISION, convert_interval
from sdpkit.io._records import TRUNCATED_FILE_MESSAGE, Column, FileContents, ReadOptions, Role
from sdpkit.io._text import read_text
from sdpkit.io._variables import Node, add_variables, convert_frame
from sdpkit.io._workbook import add_sheets
from sdpkit.signal._units import UNITS, Quantity

# libsndfile reports a truncated file only in its log: by sizes in bytes, or for RF64 in frames.
AUDIO_SIZES = re.compile(r"(?m)^ *(?:data|riff|SSND|Data Size) +: (\d+) \(should be (\d+)")
RF64_FRAME_COUNTS = re.compile(r"frame count \d+ does not match .* of (\d+)")
CF_PACKING = {"_FillValue": np.nan, "missing_value": np.nan, "scale_factor": 1, "add_offset": 0}
TDMS_UNSET_SECONDS = 86_400  # since 1904; an earlier start time is LabVIEW's default
TDMS_UNSET_VALUES = {"0", "1", ""}  # what LabVIEW writes before a property is set
TDMS_CONSTANT_PROPERTY = re.compile(r"wf_increment|unit_string|NI_Scale\[.*")
# Codes of UFF data set 58. A function type or an abscissa type of 0 is unspecified.
UFF_TIME_RESPONSE, UFF_TIME_ABSCISSA, UFF_FREQUENCY_ABSCISSA = 1, 17, 18
UFF_QUANTITIES = {8: Quantity.DISPLACEMENT, 11: Quantity.VELOCITY, 12: Quantity.ACCELERATION}
UFF_CONDITIONS = (5, 19)  # temperature and rpm
UFF_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}
UFF_VALUES_PER_LINE = 6  # the last line may be padded


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read a file in the format that ``options.format`` or its extension specifies."""
    suffix = path.suffix.lower().lstrip(".")
    key = suffix if options.format is None else str(options.format).lower().lstrip(".")
    if options.format is not None:
        check_choice("format", key, READERS)
    key = suffix if key == "json" and suffix in ("jsonl", "ndjson") else key
    contents = FileContents(options)
    with contents.open_scope():
        READERS.get(key, read_text)(path, contents)
    return contents


@contextmanager
def _use_library(format_name: str, module: str) -> Iterator[Any]:
    """Import a format's library, and convert its exceptions for a corrupt file to ValueError."""
    package = module.partition(".")[0]
    try:
        yield importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this format requires the package {package}, which is part of the extra "
            f"sdpkit[io] where it has a build for your Python version: pip install {package}"
        ) from error
    except MemoryError, PermissionError, Warning:
        raise
    except Exception as error:
        raise ValueError(
            f"This is not a valid {format_name} file ({error}). Export it again or, if its "
            'extension is wrong, pass the format, as in format="text".'
        ) from error


def _read_workbook(path: Path, contents: FileContents) -> None:
    """Read the typed cells of each sheet of an Excel or OpenDocument workbook."""
    with _use_library("workbook", "python_calamine") as calamine, path.open("rb") as file:
        book = calamine.load_workbook(file)
        names = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    add_sheets(sheets, contents)


def _read_mat(path: Path, contents: FileContents) -> None:
    """Read the variables of a MATLAB file of any version."""
    with _use_library("MAT", "scipy.io.matlab") as matlab, path.open("rb") as file:
        is_hdf5 = matlab.matfile_version(file)[0] >= 2  # v7.3
        variables = {} if is_hdf5 else matlab.loadmat(file, simplify_cells=True)
    if is_hdf5:
        with _use_library("MAT", "pymatreader") as pymatreader:
            variables = _sort_keys(pymatreader.read_mat(path))  # they have no defined order
    add_variables(contents, {k: v for k, v in variables.items() if not k.startswith(("__", "#"))})


def _sort_keys(node: Any) -> Any:
    return {key: _sort_keys(node[key]) for key in sorted(node)} if isinstance(node, dict) else node


def _read_numpy(path: Path, contents: FileContents) -> None:
    """Read one array, or an archive of arrays. Pickled objects raise ValueError."""
    with _use_library("NumPy", "numpy"), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            return add_variables(contents, dict(loaded))
    fields = {name: loaded[name] for name in loaded.dtype.names or ()}
    add_variables(contents, fields or {"data": loaded}, min_samples=2)


def _read_hdf5(path: Path, contents: FileContents) -> None:
    """Read the data sets and attributes of an HDF5 file, with the packing of the CF conventions."""
    with _use_library("HDF5", "h5py") as h5py:
        file = h5py.File(path)

    def load_node(node: Any) -> Any:
        stated = dict(node.attrs.items())  # each access to attrs reads the file
        if isinstance(node, h5py.Group):
            value: Any = {key: load_node(item) for key, item in node.items() if item is not None}
        else:
            check_memory_available((node.size or 0,), node.dtype, "values", "Split the file.")
            value = node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]
            if node.dtype.kind in "fiu" and stated.keys() & CF_PACKING.keys():
                *missing, scale, offset = (stated.get(*item) for item in CF_PACKING.items())
                is_missing = np.isin(value, np.hstack(missing))
                value = np.where(is_missing, np.nan, value.astype(float) * scale + offset)
        attributes = {k: v for k, v in stated.items() if np.size(v) == 1 or "unit" in k.lower()}
        return Node(value, attributes) if attributes or node.name == "/" else value

    with file:
        root = load_node(file)
    add_variables(contents, root.value | root.attributes)


def _read_json(path: Path, contents: FileContents) -> None:
    """Read the arrays in a JSON document, or a table with one object per sample."""
    with _use_library("JSON", "json"):
        document = json.loads(path.read_bytes())
    add_json_value(contents, convert_json_lists(document))


def _read_parquet(path: Path, contents: FileContents) -> None:
    """Read a Parquet table, with its index and its attributes."""
    with _use_library("Parquet", "pyarrow.parquet") as parquet, parquet.ParquetFile(path) as file:
        frame, schema = file.read().to_pandas(), file.schema_arrow

    def decode_metadata(item: Any) -> dict[str, str]:
        pairs = ((key.decode(), text) for key, text in (item.metadata or {}).items())
        return {k: text.decode(errors="replace") for k, text in pairs if "pandas" not in k.lower()}

    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    variables = decode_metadata(schema) | convert_frame(frame) | frame.attrs
    for item in schema:
        if item.metadata and item.name in variables:
            variables[item.name] = Node(variables[item.name], decode_metadata(item))
    add_variables(contents, variables, min_samples=2)


def _read_audio(path: Path, contents: FileContents) -> None:
    """Read an audio file, with integer samples scaled to the range from -1 to 1."""
    with _use_library("audio", "soundfile") as soundfile:
        file = soundfile.SoundFile(path)
    with file:
        check_memory_available((file.frames, file.channels), float, "samples", "Split the file.")
        fs, log = file.samplerate, file.extra_info
        n_frames = max([file.frames, *map(int, RF64_FRAME_COUNTS.findall(log))])
        with _use_library("audio", "soundfile"):
            data = file.read(file.frames, always_2d=True)
    sizes = AUDIO_SIZES.findall(log)
    if len(data) < n_frames or any(_is_truncated(*map(int, pair)) for pair in sizes):
        raise ValueError(TRUNCATED_FILE_MESSAGE)
    for number, values in enumerate(data.T if len(data) else (), 1):
        contents.columns.append(Column(f"channel {number}", values, fs=float(fs)))


def _is_truncated(stated_bytes: int, actual_bytes: int) -> bool:
    """Compare the sizes, unless a streaming recorder stated about a multiple of 2 GiB."""
    is_placeholder = stated_bytes > 2**30 and abs(math.remainder(stated_bytes, 2**31)) <= 2**16
    return actual_bytes < stated_bytes and not is_placeholder


def _read_tdms(path: Path, contents: FileContents) -> None:
    """Read the scaled channels and the properties of a LabVIEW TDMS file."""
    with _use_library("TDMS", "nptdms") as nptdms:
        file, history = _open_tdms(nptdms, path)
        samples = {channel: channel[:] for group in file.groups() for channel in group.channels()}
    if file.file_status.incomplete_final_segment:
        raise ValueError(TRUNCATED_FILE_MESSAGE)
    _add_tdms_properties(contents, file.properties)
    has_several_groups = len({channel.group_name for channel in samples}) > 1
    for channel, values in samples.items():
        name = f"{channel.group_name}.{channel.name}" if has_several_groups else channel.name
        levels = [channel.properties, file[channel.group_name].properties, file.properties]
        properties = {**levels[2], **levels[1], **levels[0]}
        segments = history[channel.path] if channel.properties else {}
        error = _find_tdms_change(segments)
        status = properties.get("NI_Scaling_Status")
        has_scale = any(key.endswith("]_Scale_Type") for key in properties)
        if status != "scaled" and has_scale and nptdms.scaling.get_scaling(*levels) is None:
            error = "npTDMS does not support the scaling. Export scaled values."
        if status == "unscaled" and not has_scale:
            properties |= {"unit_string": "", "NI_UnitDescription": ""}  # those of scaled values
        times = segments.get("wf_start_time", ())
        starts = [t.as_datetime() for t in times if getattr(t, "seconds", 0) > TDMS_UNSET_SECONDS]
        span = (max(starts) - min(starts)).total_seconds() if starts else 0
        with contents.open_scope():
            _add_tdms_properties(contents, {**levels[1], **levels[0]})
            columns = _add_tdms_channel(contents, name, values, channel.group_name, properties)
        for column in columns:
            column.error = error
            column.start = column.start or (pd.Timestamp(starts[0], tz=UTC) if starts else None)
            if column.fs and span > len(values) / column.fs and contents.options.gaps != "join":
                column.error = f'the segments start over {span:g} s, with gaps. Pass gaps="join".'


def _open_tdms(nptdms: Any, path: Path) -> tuple[Any, dict[str, Any]]:
    """Return the file, and each property's value in each segment, by object path and by name.

    npTDMS keeps only the last value. Its public alternative, reading each prefix of the file, takes
    quadratic time, so its reader's method is wrapped. If a release no longer calls the wrapper,
    looking up a channel raises KeyError.
    """
    history: dict[str, dict[str, list[Any]]] = {}

    class RecordingFile(nptdms.TdmsFile):
        def _read_file(self, reader: Any, *args: Any) -> None:
            def _update_object_properties(properties: dict[str, Any] | None, *args: Any) -> None:
                for object_path, items in (properties or {}).items():
                    for key, value in items:
                        history.setdefault(object_path, {}).setdefault(key, []).append(value)
                update(properties, *args)

            update = reader._update_object_properties
            reader._update_object_properties = _update_object_properties
            super()._read_file(reader, *args)

    return RecordingFile(path), history


def _find_tdms_change(history: dict[str, list[Any]]) -> str:
    """Describe a property that must be constant and changes, or return ``""``."""
    for key, values in history.items():
        if len(values) > 1 and TDMS_CONSTANT_PROPERTY.fullmatch(key):
            texts = {f"{value:.6g}" if isinstance(value, float) else str(value) for value in values}
            if len(stated := texts - TDMS_UNSET_VALUES) > 1:
                return f"{key} changes between segments: {sorted(stated)}. Split the file."
    return ""


def _add_tdms_properties(contents: FileContents, properties: dict[str, Any]) -> None:
    for key, value in properties.items():
        if not key.startswith("wf_"):  # waveform properties describe the time axis
            contents.values[key] = value
        if not key.startswith(("wf_", "NI_", "unit_string")):  # these need no interpretation
            contents.entries.append((key, f"{value}Z" if type(value) is np.datetime64 else value))


def _add_tdms_channel(
    contents: FileContents, name: str, values: Any, group: str, properties: dict[str, Any]
) -> list[Column]:
    axis_name, axis_unit = properties.get("wf_xname"), properties.get("wf_xunit_string") or "s"
    if get_hertz(axis_unit) or str(axis_name).lower().startswith("freq"):
        contents.excluded[name] = Role.SPECTRUM.value
        return []
    values = pd.DatetimeIndex(values, tz="UTC") if values.dtype.kind == "M" else values
    unit = str(properties.get("unit_string") or properties.get("NI_UnitDescription", ""))
    interval = properties.get("wf_increment", 0) * (get_seconds(axis_unit) or 0)
    columns = contents.add_array(name, values, group, min_samples=2)
    for column in columns:
        column.unit = unit if column.is_sensor and not NO_UNIT.fullmatch(unit) else column.unit
        column.start_offset = properties.get("wf_start_offset", 0.0)
        # LabVIEW writes an interval of 1 for data without timing.
        column.fs = convert_interval(interval) if interval > 0 and interval != 1 else None
    return columns


def _read_uff(path: Path, contents: FileContents) -> None:
    """Read the time records (data set 58) of a Universal File."""
    with _use_library("UFF", "pyuff") as pyuff:
        datasets = pyuff.UFF(str(path)).read_datasets()
    with path.open("rb") as file:  # a complete file ends with the delimiter -1, and any padding
        file.seek(max(0, path.stat().st_size - 4096))
        if not file.read().rstrip(b" \t\r\n\0\x1a").endswith(b"  -1"):
            raise ValueError(TRUNCATED_FILE_MESSAGE)
    units_per_meter, n_records = 0.0, 0
    for dataset in datasets if isinstance(datasets, list) else [datasets]:
        if dataset["type"] == 164:  # the system of units of the records that follow
            units_per_meter = dataset["length"]
        elif dataset["type"] == 58:
            n_records += 1
            name = _format_uff_name(dataset) or f"record {n_records}"
            with contents.open_scope():
                _add_uff_record(contents, dataset, name, units_per_meter)


def _add_uff_record(
    contents: FileContents, record: dict[str, Any], name: str, units_per_meter: float
) -> None:
    title, axis_type = record["id1"].strip(), record["abscissa_spec_data_type"]
    axis_unit = record["abscissa_axis_units_lab"].strip()
    has_frequency_unit = axis_unit and get_hertz(axis_unit)
    has_time_axis = axis_type in (0, UFF_TIME_ABSCISSA) and not has_frequency_unit
    if record["func_type"] > UFF_TIME_RESPONSE or not has_time_axis:
        is_spectrum = axis_type in (0, UFF_FREQUENCY_ABSCISSA)
        reason = Role.SPECTRUM.value if is_spectrum else "not a time record"
        contents.excluded[title or name] = reason
        return
    n_samples, values = record["num_pts"], record["data"]
    if not n_samples <= len(values) < n_samples + UFF_VALUES_PER_LINE:
        raise ValueError(
            f"The record {name!r} states {n_samples} values, and contains {len(values)}. Export it "
            "again."
        )
    seconds_per_unit = get_seconds(axis_unit) or 1
    interval, is_uniform = record["abscissa_inc"] * seconds_per_unit, record["abscissa_spacing"]
    data_type, unit = record["ordinate_spec_data_type"], record["ordinate_axis_units_lab"].strip()
    quantity = UFF_QUANTITIES.get(data_type) if abs(record["rsp_dir"]) <= 3 else None  # translation
    if NO_UNIT.fullmatch(unit):  # a label takes precedence over the system of units
        candidates = (u for u in UNITS.values() if abs(u.si_factor * units_per_meter - 1) < 1e-4)
        system_unit = next((u.name for u in candidates if u.quantity == quantity), "")
        unit = split_unit(record["ordinate_axis_lab"].strip())[1] or system_unit
    contents.entries.append(("date", record["id3"]))
    for column in contents.add_array(name, values[:n_samples], "", min_samples=2):
        column.alias, column.start_offset = title, record["x"][0] * seconds_per_unit
        column.unit, column.quantity = unit or column.unit, quantity
        column.role = Role.CONDITION if data_type in UFF_CONDITIONS else Role.SIGNAL
        if is_uniform and interval > 0:
            column.fs = convert_interval(interval, SIX_DIGIT_PRECISION)
    if not is_uniform:
        times = record["x"][:n_samples] * seconds_per_unit
        contents.columns.append(Column(f"time of {name}", times, "s", role=Role.TIME))


def _format_uff_name(record: dict[str, Any]) -> str:
    """Name a record by its node and direction, since titles such as "Record 1" depend on order."""
    entity, node, direction = record["rsp_ent_name"].strip(), record["rsp_node"], record["rsp_dir"]
    entity = "" if entity.upper() == "NONE" else entity
    if not (entity or node):
        return record["id1"].strip()
    axis, sign = UFF_DIRECTIONS.get(abs(direction)), "-" if direction < 0 else "+"
    return f"{entity} node {node} {sign + axis if axis else ''}".strip()


READERS = {  # by the formats' names and extensions
    "mat": _read_mat,
    **dict.fromkeys(["numpy", "npy", "npz"], _read_numpy),
    **dict.fromkeys(["hdf5", "h5", "hdf"], _read_hdf5),
    "json": _read_json,
    **dict.fromkeys(["jsonl", "ndjson"], read_json_lines),
    **dict.fromkeys(["parquet", "pq"], _read_parquet),
    **dict.fromkeys(["excel", "xlsx", "xlsm", "xlsb", "xls", "ods"], _read_workbook),
    **dict.fromkeys(["sound", "wav", "flac"], _read_audio),
    "tdms": _read_tdms,
    **dict.fromkeys(["uff", "unv", "uf", "uff58"], _read_uff),
    **dict.fromkeys(["text", "csv", "tsv", "txt"], read_text),
}
