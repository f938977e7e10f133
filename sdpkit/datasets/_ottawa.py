"""The University of Ottawa's bearing recordings under time-varying speed."""

import json
import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
from sklearn.utils import Bunch

from sdpkit._utils.bunch import add_rpm_channel, make_bunch
from sdpkit._utils.memory import check_memory_available
from sdpkit._validation.parameters import check_positive
from sdpkit.datasets import _download
from sdpkit.datasets._download import CORRUPT_FILE_HINT, HEADERS, TIMEOUT_SECONDS
from sdpkit.signal import tacho_to_rpm
from sdpkit.signal._resampling import resample_signal

HOST = "https://data.mendeley.com"
DATASET, VERSION = "v43hmbwxpm", 2
FS, N_SAMPLES, PULSES_PER_REVOLUTION = 200_000, 2_000_000, 1024
STATE_CODES = {"healthy": "H", "inner": "I", "outer": "O", "ball": "B", "combined": "C"}
SPEED_CODES = {"rising": "A", "falling": "B", "rising-falling": "C", "falling-rising": "D"}


def fetch_ottawa(
    *,
    states: str | Sequence[str] = ("healthy", "inner", "outer", "ball", "combined"),
    speeds: str | Sequence[str] = ("rising", "falling"),
    trials: int | Sequence[int] = (1, 2, 3),
    fs: float = 200_000,
    rpm_channel: bool = False,
    data_home: str | os.PathLike | None = None,
    download_if_missing: bool = True,
) -> Bunch:
    """Load the Ottawa variable-speed recordings, and download those that are missing.

    The defaults give the dual-stream paper's ten classes, five states at rising and at falling
    speed, with three recordings of ten seconds each. The data are by Huang and Baddour [1]_,
    under CC BY 4.0.

    Parameters
    ----------
    states : str or sequence of {"healthy", "inner", "outer", "ball", "combined"}, default=all
        States of the bearing.
    speeds : str or sequence, default=("rising", "falling")
        Speed profiles: these two, ``"rising-falling"`` and ``"falling-rising"``.
    trials : int or sequence of {1, 2, 3}, default=all
        Repeats of each state and profile.
    fs : float, default=200000
        Sample rate in Hz. Below the recorded 200 kHz, the signals are resampled.
    rpm_channel : bool, default=False
        Append the shaft speed at each sample, measured by the encoder, as the last channel.
    data_home : path, default=None
        The files are stored in its ``ottawa`` subdirectory. The default is the environment variable
        ``SDPKIT_DATA``, and then the user's cache directory.
    download_if_missing : bool, default=True
        If False, a missing file is an error.

    Returns
    -------
    ottawa : Bunch
        ``data`` (a list of ``(times,)``, or ``(2, times)`` with the speed), ``fs``, and one value
        per recording of ``target`` (such as ``"inner-rising"``), ``fault`` (the state), ``speed``,
        ``trial``, ``rpm`` (the mean) and ``filenames``.

    References
    ----------
    .. [1] Huang and Baddour, Mendeley Data, doi:10.17632/v43hmbwxpm.2.
    """
    check_positive("fs", fs, maximum=FS)
    states = _download.check_selection("states", states, STATE_CODES)
    speeds = _download.check_selection("speeds", speeds, SPEED_CODES)
    trials = _download.check_selection("trials", trials, (1, 2, 3))
    runs = dict.fromkeys(product(states, speeds, trials))  # ordered, without duplicates
    shape = (len(runs), 1 + rpm_channel, int(N_SAMPLES * fs / FS))
    check_memory_available(shape, float, "recordings", "Lower fs.")
    registry = {f"{entry['name']}.mat": entry for entry in _download.read_registry("ottawa")}
    urls = {
        name: f"{HOST}/public-files/datasets/{DATASET}/files/{entry['id']}/file_downloaded"
        for name, entry in registry.items()
        if entry["id"]
    }
    signals, fields = [], []
    for state, speed, trial in runs:
        name = f"{STATE_CODES[state]}-{SPEED_CODES[speed]}-{int(trial)}.mat"
        path = _download.get_data_directory(data_home, "ottawa") / name
        if _download.needs_download(path, download_if_missing):
            if name not in urls:  # the registry lacks the ids of the combined faults
                urls = _look_up_urls(path) | urls
            _download.download_file(urls[name], registry[name]["sha256"], path)
        vibration, recorded_rpm = _read_recording(path)
        signal = resample_signal(vibration, FS, fs)
        rpm = np.interp(np.arange(len(signal)) / fs, np.arange(N_SAMPLES) / FS, recorded_rpm)
        signals.append(add_rpm_channel(signal, rpm) if rpm_channel else signal)
        fields.append(
            {
                "target": f"{state}-{speed}",
                "fault": state,
                "speed": speed,
                "trial": int(trial),
                "rpm": rpm.mean(),
                "filenames": str(path),
            }
        )
    return make_bunch(signals, fs, fields)


def _look_up_urls(path: Path) -> dict[str, str]:
    """Return each file name's URL from Mendeley's API, or raise OSError if ``path`` has none."""
    api = f"{HOST}/public-api/datasets/{DATASET}"

    def fetch_json(endpoint: str) -> Any:
        request = Request(f"{api}/{endpoint}", headers=HEADERS)
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)

    hint = f"Try again, or get the file from doi:10.17632/{DATASET}.{VERSION} and put it there."
    try:
        urls = {
            file["filename"]: file["content_details"]["download_url"]
            for directory in fetch_json(f"folders/{VERSION}")
            for file in fetch_json(f"files?folder_id={directory['id']}&version={VERSION}")
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        if isinstance(error, HTTPError):
            error.close()  # releases the connection
        raise OSError(f"Could not look up {path} at {api}: {error}. {hint}") from error
    if path.name not in urls:
        raise OSError(f"{api} does not list {path}. {hint}")
    return urls


def _read_recording(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a file's vibration and its encoder's speed in rpm, each of shape ``(N_SAMPLES,)``."""
    variables = _download.read_mat_file(path)
    channels = {name: np.ravel(variables.get(name, [])) for name in ("Channel_1", "Channel_2")}
    for name, values in channels.items():
        if values.size != N_SAMPLES or values.dtype.kind != "f" or not np.isfinite(values).all():
            raise ValueError(
                f"{path} must contain {N_SAMPLES:,} floats in {name}, all finite. It contains "
                f"{values.size:,} values of type {values.dtype}. {CORRUPT_FILE_HINT}"
            )
    try:
        return channels["Channel_1"], tacho_to_rpm(channels["Channel_2"], FS, PULSES_PER_REVOLUTION)
    except ValueError as error:
        message = f"{path} has no encoder pulses in Channel_2. {CORRUPT_FILE_HINT}"
        raise ValueError(message) from error
