"""Loading a machine's snapshots in time order, without keeping them in memory."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from sdpkit.io._directory import CHANNEL_FIELDS, list_files, match_reference, select_reference
from sdpkit.io._recording import read_file
from sdpkit.io._records import Channels, Exclude, ReadOptions
from sdpkit.io._timestamps import parse_path_times

TIME_FORMAT_HINT = (
    'time_format: a format of the names such as "%d.%m.%Y %H-%M", "number" for numbered files, or '
    '"modified" for modification times'
)


def load_history(
    path: str | os.PathLike,
    time_format: str | None = None,
    fs: float | None = None,
    channels: Channels = None,
    resample_to: float | None = None,
    *,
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
    """List the snapshots of one machine in a directory and its subdirectories, oldest first.

    A snapshot is read each time that it is accessed, so a history of any size fits in memory. An
    unreadable file raises its error then. Dead channels cause no warning, since
    :class:`HealthMonitor` reports them.

    Parameters
    ----------
    path : path-like
        The directory. Files that are not recordings are skipped as by :func:`load_folder`.
    time_format : str, default=None
        The ``strptime`` format of the time in each file's path, relative to ``path``.
        ``"number"`` uses the last number in each name, and ``"modified"`` the modification time.
        None uses an unambiguous date in the path, or else the start time inside the file.
    unit, default_unit : str, default=None
        As in :func:`read_recording`. Without ``unit``, each channel is converted to its unit in the
        oldest snapshot. Mixed quantities are an error.
    fs, channels, resample_to, exclude, format, encoding, sep, decimal, skiprows, gaps
        As in :func:`load_folder`.

    Returns
    -------
    history : Bunch
        ``data`` (a sequence of ``(times,)`` or ``(channels, times)``, which accepts slices, masks
        and lists of indices), ``times`` (a pandas ``Index``, in UTC if it has a time zone),
        ``filenames``, ``fs`` (in Hz, or None), ``channel_names``, ``units``, ``quantities`` and
        ``skipped``.

    Examples
    --------
    >>> import tempfile
    >>> rng = np.random.default_rng(0)
    >>> with tempfile.TemporaryDirectory() as root:
    ...     for day in ["01.02.2024", "31.01.2024"]:
    ...         np.save(f"{root}/pump {day}.npy", rng.normal(size=(2, 1000)))
    ...     history = load_history(root, "%d.%m.%Y", fs=8000)
    ...     history.times.strftime("%b %d").tolist(), history.data[0].shape
    (['Jan 31', 'Feb 01'], (2, 1000))
    """
    root = Path(path).expanduser().absolute()
    options = ReadOptions.from_arguments(locals())
    files, skipped = list_files(root, exclude)
    times = _find_times(root, files, time_format, options)
    order = times.argsort()
    times, files = times[order], [files[index] for index in order]
    if times.has_duplicates:
        index = int(times.duplicated().argmax())
        raise ValueError(
            f"{files[index - 1]} and {files[index]} have the same time, {times[index]}. Skip one "
            "with exclude=, or pass a time_format that distinguishes them."
        )
    probes = []
    for index in (0, len(files) // 2, -1):
        with suppress(ValueError):  # an unreadable file raises its error on access
            probes.append(read_file(files[index], options, warn=False))
    probes = probes or [read_file(files[0], options, warn=False)]
    reference = select_reference(probes)
    for probe in probes:  # raise early if the files are inconsistent
        match_reference(probe, reference, options, warn=False)
    return Bunch(
        data=LazySnapshots(files, options, reference),
        times=times,
        filenames=np.array([str(file) for file in files]),
        fs=reference.fs,
        skipped=skipped,
        **{key: list(reference[key]) for key in CHANNEL_FIELDS},
    )


@dataclass(repr=False, eq=False)
class LazySnapshots(Sequence):
    """Recordings that are read on access, with the rate, channels and units of ``reference``."""

    files: list[Path]
    options: ReadOptions
    reference: Bunch

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            recording = read_file(self.files[key], self.options, warn=False)
            data = match_reference(recording, self.reference, self.options, warn=False)
            return data[0] if len(data) == 1 else data
        return replace(self, files=[self.files[index] for index in np.arange(len(self))[key]])

    def __repr__(self) -> str:
        return f"<{len(self)} snapshots of {self.reference.channel_names}, read on access>"


def _find_times(
    root: Path, files: list[Path], time_format: str | None, options: ReadOptions
) -> pd.Index:
    """Return each file's time, from the source that ``time_format`` specifies."""

    def require_all(times: Any, problem: str) -> pd.Index:
        if (is_missing := pd.isna(times)).any():
            hint = f"Skip it with exclude=, or pass {TIME_FORMAT_HINT}."
            raise ValueError(f"{files[is_missing.argmax()]} {problem}. {hint}")
        if len(has_zone := {bool(getattr(time, "tzinfo", None)) for time in times}) > 1:
            raise ValueError(f"Only some times in {root} have a zone. Pass {TIME_FORMAT_HINT}.")
        return pd.to_datetime(times, utc=True) if True in has_zone else pd.Index(times)

    paths = [file.relative_to(root).as_posix() for file in files]
    if time_format == "modified":
        return pd.to_datetime([file.stat().st_mtime_ns for file in files], utc=True)
    if time_format == "number":
        file_numbers = [re.findall(r"\d+", file.stem) for file in files]
        times = [int(numbers[-1]) if numbers else None for numbers in file_numbers]
        return require_all(times, "has no number in its name")
    path_times = parse_path_times(paths, time_format)
    if time_format is not None:
        return require_all(path_times, f"has no time of the form {time_format!r} in its name")
    # The times inside the files are needed if most paths have none, or if several have the same.
    n_distinct = len(set(path_times) - {pd.NaT})
    is_incomplete = n_distinct <= len(files) / 2 or n_distinct < pd.notna(path_times).sum()
    if is_incomplete and read_file(files[0], options, warn=False).start_time is not None:
        start_times = [read_file(file, options, warn=False).start_time for file in files]
        return require_all(start_times, "states no unambiguous start time")
    return require_all(path_times, "has no date in its name, or an ambiguous one")
