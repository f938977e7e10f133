"""Listing and labelling a directory's recordings, and matching their sample rates and channels."""

import hashlib
import os
import re
import unicodedata
import warnings
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch
from tqdm import tqdm

from sdpkit._utils.bunch import add_rpm_channel, make_bunch
from sdpkit._utils.channel_names import compute_sensor_keys, match_channel_names, normalize_name
from sdpkit._utils.memory import check_memory_available
from sdpkit.io._labels import split_unit
from sdpkit.io._recording import convert_units, read_file
from sdpkit.io._records import Channels, Exclude, ReadOptions, Role
from sdpkit.signal._resampling import is_same_rate

CHANNEL_FIELDS = ("channel_names", "units", "quantities")  # each has one item per channel

_HIDDEN_NAME = re.compile(r"\.|~\$|__(?:MACOSX|pycache__)$|meta(?:data)?$")
# Files that phone apps save beside their Accelerometer.csv.
_OTHER_PHONE_SENSOR = re.compile(
    r"(?:gyro\w*|magnet\w*|gravity|orientation|location\w*|baro\w*|annotation|battery|compass|light"
    r"|pressure|proximity|\w+uncalibrated|totalacceleration|linear acceleration)\.csv",
    re.IGNORECASE,
)
_NON_RECORDING_NAME = re.compile(
    r"(?:read[ _-]?me|licen[cs]e|copying|citation|changelog)(?![a-z]).*"
    r"|(?:notes?|info|description|metadata|labels|checksums?|sha256sums|md5sums)(?:\.\w+)?"
    r"|.*\.(?:md|rst|pdf|docx?|pptx?|rtf|html?|png|jpe?g|gif|svg|bmp|tiff?|fig|py|ipynb|m|r|sh"
    r"|ya?ml|toml|ini|cfg|db|bak|lnk|url|md5|sha256|tdms_index)",
    re.IGNORECASE,
)
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_RESULT_FIELDS = {"data", "target", "fs", "fs_reason", "filenames", "skipped", "metadata"}
_EXAMPLE_PATTERN = 'pattern=r"(?P<label>[^_]+)"'


def load_folder(
    path: str | os.PathLike,
    pattern: str | re.Pattern[str] | None = None,
    fs: float | None = None,
    channels: Channels = None,
    resample_to: float | None = None,
    *,
    rpm_channel: bool = False,
    exclude: Exclude = None,
    unit: str | None = None,
    default_unit: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skiprows: int | None = None,
    gaps: str = "raise",
) -> Bunch:
    r"""Read every recording in a directory and its subdirectories, with its label.

    Each file is read by :func:`read_recording`, and an unreadable one raises an error.
    Hidden files, READMEs, notes, documents, images and scripts are skipped. The recordings are in
    the natural sort order of their paths, with ``run2`` before ``run10``.

    Parameters
    ----------
    path : path-like
        The directory. Unless ``pattern`` captures it, a file's label is its first subdirectory.
    pattern : str, default=None
        A regular expression that must be found in each file's name or, if it contains a slash,
        in the path relative to ``path``. The group ``label`` is the target, and each other named
        group becomes a field: ``rpm`` as a number, the rest (such as ``bearing``) as text.
    fs, channels, resample_to
        As in :func:`read_recording`. Mixed sample rates are an error without ``resample_to``.
    rpm_channel : bool, default=False
        Append the pattern's ``rpm`` as the last channel.
    exclude : str or sequence of str, default=None
        Case-insensitive globs of files or directories to skip, such as ``"*.json"`` or ``"old/*"``.
    unit, default_unit, format, encoding, sep, decimal, skiprows, gaps
        As in :func:`read_recording`. Without ``unit``, each channel is converted to its unit in the
        first file. Mixed quantities are an error.

    Returns
    -------
    recordings : Bunch
        ``data`` (a list of ``(times,)`` or ``(channels, times)``), ``fs`` (in Hz, or None with
        ``fs_reason``), ``channel_names``, ``units``, ``quantities``, ``skipped`` (other files),
        and per recording its ``target``, ``filenames``, ``metadata`` and the pattern's groups.

    Warns
    -----
    UserWarning
        For a dead or clipped channel, and for identical recordings.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> with tempfile.TemporaryDirectory() as root:
    ...     for name in ["inner_007_1500", "healthy_002_900"]:
    ...         np.save(f"{root}/{name}.npy", rng.normal(size=1000))
    ...     rig = load_folder(root, r"(?P<label>\w+)_(?P<bearing>\d+)_(?P<rpm>\d+)", fs=8000)
    >>> rig.target.tolist(), rig.bearing.tolist(), rig.rpm.tolist()
    (['healthy', 'inner'], ['002', '007'], [900.0, 1500.0])
    """
    root = Path(path).expanduser()
    options = ReadOptions.from_arguments(locals())
    regex = _compile_pattern(pattern, rpm_channel)
    files, skipped = list_files(root, exclude)
    path_parts = [file.parts[len(root.parts) :] for file in files]
    file_fields = [_extract_fields(*pair, regex) for pair in zip(files, path_parts, strict=True)]
    if regex is None or "label" not in regex.groupindex:
        _check_class_directories(root, path_parts)
    _check_distinct_labels([fields["target"] for fields in file_fields])

    recordings, n_samples = [], 0
    with tqdm(files, desc="Reading", unit="file", delay=1, leave=False) as progress:
        for file in progress:
            recordings.append(read_file(file, options, warn=True))
            n_samples += recordings[-1].data.size
            check_memory_available((n_samples,), float, "samples", "Use channels= or resample_to=.")
    reference = select_reference(recordings)
    signals = [match_reference(x, reference, options, warn=True) for x in recordings]
    _warn_about_duplicates(signals, files)

    if rpm_channel:
        signals = [add_rpm_channel(x, f["rpm"]) for x, f in zip(signals, file_fields, strict=True)]
        for key, item in zip(CHANNEL_FIELDS, ("rpm", "rpm", None), strict=True):
            reference[key].append(item)
    bunch = make_bunch(signals, reference.fs, file_fields)
    bunch.update({key: reference[key] for key in (*CHANNEL_FIELDS, "fs_reason")}, skipped=skipped)
    bunch.metadata = np.array([recording.metadata for recording in recordings])
    return bunch


def list_files(root: Path, exclude: Exclude) -> tuple[list[Path], list[str]]:
    """Return the recordings below ``root`` in natural sort order, and the skipped paths."""
    files, skipped = [], []
    globs = [glob.casefold() for glob in ([exclude] if isinstance(exclude, str) else exclude or ())]

    def should_skip(entry: Path) -> bool:
        names = (entry.name, entry.relative_to(root).as_posix()) if globs else ()
        return bool(
            any(fnmatchcase(name.casefold(), glob) for name in names for glob in globs)
            or _HIDDEN_NAME.match(entry.name)
            or (_NON_RECORDING_NAME.fullmatch(entry.name) and entry.is_file())
        )

    def scan_directory(directory: Path) -> None:
        entries = sorted(directory.iterdir(), key=_compute_natural_sort_key)
        is_from_phone = any(entry.name.casefold() == "accelerometer.csv" for entry in entries)
        for entry in entries:
            if should_skip(entry) or (is_from_phone and _OTHER_PHONE_SENSOR.fullmatch(entry.name)):
                skipped.append(str(entry))
            elif entry.is_dir():
                scan_directory(entry)
            else:
                files.append(entry)

    if root.is_file():
        raise NotADirectoryError(f"{root} is a file. Read it with read_recording.")
    scan_directory(root)
    if not files:
        raise ValueError(f"{root} contains no recordings ({len(skipped)} files were skipped).")
    return files, skipped


def _compute_natural_sort_key(path: Path) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _compile_pattern(pattern: str | re.Pattern | None, rpm_channel: bool) -> re.Pattern | None:
    try:
        regex = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise ValueError(
            f"pattern must be a regular expression, as in {_EXAMPLE_PATTERN}, not {pattern!r} "
            f"({error})."
        ) from error
    groups = list(regex.groupindex if regex else ())
    if reserved := sorted({*_RESULT_FIELDS, *CHANNEL_FIELDS}.intersection(groups)):
        raise ValueError(
            f"The pattern's groups {reserved} would overwrite fields of the result. Rename them; "
            "the target's group is called label."
        )
    if rpm_channel and "rpm" not in groups:
        raise ValueError(r'rpm_channel needs the speed: pass a pattern such as r"(?P<rpm>\d+)rpm".')
    return regex


def _extract_fields(file: Path, parts: tuple[str, ...], regex: re.Pattern | None) -> dict[str, Any]:
    """Return a file's target, its pattern's groups and its path, by field name."""
    relative_path = unicodedata.normalize("NFC", "/".join(parts))
    fields: dict[str, Any] = _match_groups(regex, relative_path, file) if regex else {}
    subdirectory, slash, _ = relative_path.partition("/")
    target = fields.pop("label", subdirectory if slash else "")
    if not target:
        raise ValueError(
            f"{file} has no label. Move it to a subdirectory named after its class, skip it with "
            f"exclude=, or extract labels from the names, as with {_EXAMPLE_PATTERN}."
        )
    if "rpm" in fields:
        if not re.fullmatch(r"\d+(\.\d+)?", fields["rpm"]):
            raise ValueError(f"{file}: the pattern's rpm is {fields['rpm']!r}, not a number.")
        fields["rpm"] = float(fields["rpm"])
    return {"target": target, **fields, "filenames": str(file)}


def _match_groups(regex: re.Pattern, relative_path: str, file: Path) -> dict[str, str]:
    name = relative_path if "/" in regex.pattern else relative_path.rpartition("/")[2]
    # Try without the extension first, which a group such as (?P<label>.+) would capture.
    stem = re.sub(r"\.[a-z]\w*$", "", name, flags=re.IGNORECASE)
    for text in (stem, name, stem + name[len(stem) :].lower()):
        if match := regex.search(text):
            return match.groupdict(default="")
    raise ValueError(
        f"{file}: the pattern {regex.pattern!r} is not found in {name!r}. Change the pattern, "
        "rename the file, or skip it with exclude=."
    )


def _check_class_directories(root: Path, path_parts: list[tuple[str, ...]]) -> None:
    """Raise ValueError if the subdirectories are only parents of the classes' directories."""
    first_level = {parts[0] for parts in path_parts}
    second_level = {parts[1] for parts in path_parts if len(parts) > 2}
    are_splits = {name.casefold() for name in first_level} <= _SPLIT_NAMES
    if (len(first_level) == 1 or are_splits) and len(second_level) > 1:
        raise ValueError(
            f"The subdirectories {sorted(first_level)} of {root} do not look like classes. Load "
            'the parent of the classes, or pass pattern=r"(?P<label>[^/]+)/[^/]+$".'
        )


def _check_distinct_labels(labels: list[str]) -> None:
    first_by_key: dict[str, str] = {}
    for label in labels:
        if (other := first_by_key.setdefault(label.strip().casefold(), label)) != label:
            raise ValueError(
                f"The labels {other!r} and {label!r} differ only in letter case or spaces. Rename "
                "the files or directories: identically for one class, distinctly for two."
            )


def _warn_about_duplicates(signals: list[np.ndarray], files: list[Path]) -> None:
    first_by_digest: dict[bytes, Path] = {}
    for signal, file in zip(signals, files, strict=True):
        digest = hashlib.sha256(np.ascontiguousarray(signal).data).digest()
        if (other := first_by_digest.setdefault(digest, file)) != file:
            hint = "Keep one: a copy in the test fold inflates the score."
            warnings.warn(f"{other} and {file} are identical. {hint}", stacklevel=3)


def select_reference(recordings: list[Bunch]) -> Bunch:
    """Return the first recording with the most channels, since a dead one may be left out."""
    return max(recordings, key=lambda recording: len(recording.channel_names))


def match_reference(
    recording: Bunch, reference: Bunch, options: ReadOptions, *, warn: bool
) -> np.ndarray:
    """Return a recording's data with the reference's channels and units, or raise ValueError."""
    # A column that is constant in one file and a signal in others is a dead channel.
    missing = set(reference.channel_names) - set(recording.channel_names)
    if options.channels is None and set(map(recording.left_out.get, missing)) == {Role.CONSTANT}:
        dead_options = replace(options, channels=reference.channel_names)
        recording = read_file(recording.filename, dead_options, warn=warn)
    try:
        _check_same_rate(recording.fs, reference.fs)
        order = _find_channel_order(recording, reference, reorder=options.channels is None)
        if order != sorted(order):
            recording.update({key: [recording[key][i] for i in order] for key in CHANNEL_FIELDS})
            recording.data = recording.data[order]
        for actual, expected in zip(recording.quantities, reference.quantities, strict=True):
            if actual and expected and actual != expected:
                raise ValueError(f"It has {actual}, and not {expected}. Skip it with exclude=.")
        convert_units(recording, reference.units)
    except ValueError as error:
        message = f"{recording.filename} differs from {reference.filename}: {error}"
        raise ValueError(message) from None
    return recording.data


def _check_same_rate(*rates: Any) -> None:
    """Raise ValueError unless the actual and the expected sample rate are equal or both None."""
    if not (is_same_rate(*rates) if all(rates) else not any(rates)):
        actual, expected = (f"{fs:.10g} Hz" if fs else "an unknown rate" for fs in rates)
        hint = "resample_to= to convert them" if all(rates) else "the rate as fs="
        raise ValueError(f"It has {actual}, and not {expected}. Pass {hint}.")


def _find_channel_order(recording: Bunch, reference: Bunch, *, reorder: bool) -> list[int]:
    """Return the index of each of the reference's channels: by name, or else by position."""
    expected, actual = ([split_unit(n)[0] for n in x.channel_names] for x in (reference, recording))
    identity = list(range(len(expected)))
    if expected == actual:
        return identity
    if len(expected) == len(actual):
        order = match_channel_names(expected, actual)
        if order is not None and (reorder or order == identity):
            return order
        if not _has_moved_channel(recording, reference):
            return identity
    raise ValueError(
        f"It has the {len(actual)} channels {actual}, and not the {len(expected)} channels "
        f"{expected}. Select the same ones in all files with channels=."
    )


def _has_moved_channel(recording: Bunch, reference: Bunch) -> bool:
    """Return whether matching by index would pair two channels that are known to differ."""
    expected, actual = reference.channel_names, recording.channel_names
    in_reference = set(map(normalize_name, [*expected, *reference.left_out]))
    in_recording = set(map(normalize_name, [*actual, *recording.left_out]))
    name_pairs = zip(map(normalize_name, expected), map(normalize_name, actual), strict=True)
    if any(a != b and a in in_recording and b in in_reference for a, b in name_pairs):
        return True
    expected_keys, actual_keys = compute_sensor_keys(expected), compute_sensor_keys(actual)
    return any(a != b and a in actual_keys for a, b in zip(expected_keys, actual_keys, strict=True))
