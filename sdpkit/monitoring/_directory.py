"""The snapshot files of a directory, for a job that a single invalid file must not stop."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._utils.channel_names import match_channel_names
from sdpkit._utils.registry import saved_as
from sdpkit.io import read_recording
from sdpkit.io._timestamps import parse_path_times
from sdpkit.monitoring._input import check_times
from sdpkit.signal._units import Unit, get_conversion_factor, parse_unit

UNIT_SUFFIX = re.compile(r"\s*[(\[][^(\[]*[)\]]$")  # of a channel's name, as in "DE (g)"
MAX_CLOCK_SKEW = 86_400  # in seconds: allows for a local time in any zone


@saved_as("file_layout")
@dataclass(frozen=True)
class FileLayout:
    """The channels of the first file that a monitor read, to which later files are converted."""

    channel_names: list[str] = field(default_factory=list)
    units: list[str | None] = field(default_factory=list)

    def find_dead_channels(self, recording: Any) -> list[str]:
        """Return the names of this layout's channels that were left out as constant columns."""
        constants = [name for name, reason in recording.left_out.items() if reason == "constant"]
        expected = _strip_units(self.channel_names)
        return list(compress(constants, (name in expected for name in _strip_units(constants))))

    def convert_recording(self, recording: Any) -> np.ndarray:
        """Return ``(channels, times)``: matched by name or else by position, in ``units``."""
        names = recording.channel_names
        if len(names) != len(self.channel_names):
            raise ValueError(
                f"{recording.filename} has the channels {names}, and not {self.channel_names}."
            )
        order = match_channel_names(_strip_units(self.channel_names), _strip_units(names))
        order = order or list(range(len(names)))
        data = recording.data[order]
        for signal, index, target in zip(data, order, self.units, strict=True):
            if (source := recording.units[index]) and target:
                signal *= get_conversion_factor(parse_unit(source), parse_unit(target))
        return data


@dataclass(eq=False, repr=False)
class SnapshotFiles(Sequence):
    """Snapshots that are read on access. Each is one file, with any copies of the same time."""

    files: list[list[Path]]
    options: dict[str, Any]  # of read_recording
    layout: FileLayout | None = None

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        # The largest copy is read, since an interrupted transfer may have been repeated.
        file = max(self.files[index], key=lambda path: (path.stat().st_size, -len(path.name)))
        recording = read_recording(file, **self.options)
        layout = self.layout or FileLayout(recording.channel_names, recording.units)
        if "channels" not in self.options and (dead := layout.find_dead_channels(recording)):
            channels = recording.channel_names + dead
            recording = read_recording(file, channels=channels, **self.options)
        return layout.convert_recording(recording)

    def find_layout(self, n_channels: int, units: Mapping[int, Unit]) -> FileLayout | None:
        """Return the layout of the oldest readable file that has ``n_channels`` channels.

        ``units``, by channel index, are those of the baseline, and take precedence where known.
        """
        for file in (file for copies in self.files for file in copies):
            try:
                recording = read_recording(file, **self.options)
            except OSError, ValueError:
                continue  # it is reported as a row of the trend
            if len(recording.data) == n_channels:
                known = {index: unit.name for index, unit in units.items() if unit.name}
                targets = [known.get(index, unit) for index, unit in enumerate(recording.units)]
                return FileLayout(list(recording.channel_names), targets)
        return None


def _strip_units(names: Sequence[str]) -> list[str]:
    return [UNIT_SUFFIX.sub("", name) for name in names]


def list_snapshot_files(
    directory: str | os.PathLike, pattern: str, time_format: str | None
) -> tuple[list[list[Path]], pd.Index]:
    """Return the files of each time in their paths, and those times in ascending order."""
    root = Path(directory).expanduser().absolute()
    if not root.is_dir():
        raise NotADirectoryError(f"directory must be an existing directory, not {str(root)!r}.")
    paths = sorted(path.relative_to(root) for path in root.rglob(pattern) if path.is_file())
    names = [path.as_posix() for path in paths if not any(p[0] == "." for p in path.parts)]
    times = parse_path_times(names, time_format)
    files_by_time: dict[pd.Timestamp, list[Path]] = {}
    for name, time in zip(names, times, strict=True):
        time = time.tz_convert("UTC") if getattr(time, "tz", None) else time
        files_by_time.setdefault(time, []).append(root / name)
    if undated := files_by_time.pop(pd.NaT, None):
        message = (
            f"{len(undated)} file(s) have no unambiguous time in their path, such as {undated[0]}. "
            'Pass a time_format such as "%d.%m.%Y", or a pattern such as "*.csv" that omits them.'
        )
        if not files_by_time:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    # A logger's wrong clock would otherwise make all later files late, and hide them for good.
    latest = pd.Timestamp.now("UTC").timestamp() + MAX_CLOCK_SKEW
    for time in [time for time in files_by_time if time.timestamp() > latest]:
        message = f"{files_by_time.pop(time)[0]} is dated in the future, and was skipped."
        warnings.warn(message, stacklevel=3)
    if len({time.tz for time in files_by_time}) > 1:
        raise ValueError(f"Only some paths in {root} have a UTC offset. Pass a time_format.")
    sorted_times = sorted(files_by_time)
    return [files_by_time[time] for time in sorted_times], check_times(sorted_times)
