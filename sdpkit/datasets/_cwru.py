"""The bearing recordings of Case Western Reserve University."""

import os
from collections.abc import Collection, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from sdpkit._utils.bunch import add_rpm_channel, make_bunch
from sdpkit._validation.parameters import check_choice
from sdpkit.datasets import _download
from sdpkit.datasets._download import CORRUPT_FILE_HINT
from sdpkit.signal._fault_frequencies import ORDERS_6205
from sdpkit.signal._resampling import resample_signal

URL = "https://engineering.case.edu/sites/default/files/{number}.mat"
NOMINAL_RPM = {0: 1797.0, 1: 1772.0, 2: 1750.0, 3: 1730.0}  # by load in hp
MAX_RPM_DEVIATION = 0.01  # of a stored speed from the nominal one; only file 279 exceeds it
SENSOR_CODES = {"drive": "DE", "fan": "FE", "base": "BA"}
FAULT_CODES = {"healthy": "Normal", "inner": "IR", "outer": "OR", "ball": "B"}
ORDERS = {
    "drive": ORDERS_6205,
    "fan": {"inner": 4.9469, "outer": 3.0530, "ball": 3.9874, "cage": 0.3817},
}
NTN_MILS = "28"  # these faults are in NTN bearings of unpublished geometry; the others are in SKF's
# The number in a file's variable names, where it differs from the file's own number.
VARIABLE_NUMBERS = {174: 173} | dict(enumerate([56, 57, 58, 59, 48, 49, 50, 51], start=3001))

type Entry = dict[str, str]  # a row of the registry; "mils" is the fault diameter in 0.001 inch


def fetch_cwru(
    *,
    loads: int | Sequence[int] = (0, 1, 2, 3),
    fault_end: str | Sequence[str] = "drive",
    sensor: str | Sequence[str] = "drive",
    faults: str | Sequence[str] = ("healthy", "inner", "outer", "ball"),
    diameters: float | Sequence[float] = (0.007, 0.014, 0.021),
    outer_position: int | Sequence[int] | None = None,
    fs: int = 12000,
    resample_healthy: bool = True,
    rpm_channel: bool = False,
    data_home: str | os.PathLike | None = None,
    download_if_missing: bool = True,
) -> Bunch:
    """Load the CWRU bearing recordings, and download those that are missing.

    The defaults give the ten classes of both papers, one recording for each class and load.
    The data belong to the Case Western Reserve University Bearing Data Center.

    Parameters
    ----------
    loads : int or sequence of int, default=(0, 1, 2, 3)
        Motor loads in hp.
    fault_end : {"drive", "fan", "both"}, default="drive"
        Which bearing is faulty. With both, labels start with ``DE-`` or ``FE-``.
    sensor : {"drive", "fan", "base", "both"} or sequence, default="drive"
        Accelerometers, one channel each. ``"both"`` is drive and fan.
    faults : str or sequence of {"healthy", "inner", "outer", "ball"}, default=all
        Fault types.
    diameters : float or sequence of {0.007, 0.014, 0.021, 0.028}, default=the first three
        Fault sizes in inches.
    outer_position : {3, 6, 12}, sequence or None, default=None
        Clock position of outer-race faults. None takes 6, and 3 where 6 was not recorded (the
        larger fan-end faults under load). With several, labels end in ``@3``, ``@6`` or ``@12``.
    fs : {12000, 48000}, default=12000
        Sample rate of the fault recordings in Hz.
    resample_healthy : bool, default=True
        The healthy files are sampled at 48 kHz. False returns them unchanged but reports ``fs``,
        as many papers do; a model can then recognise the healthy class by its sample rate.
    rpm_channel : bool, default=False
        Append the shaft speed as the last channel.
    data_home : path, default=None
        The files are stored in its ``cwru`` subdirectory. The default is the environment variable
        ``SDPKIT_DATA``, and then the user's cache directory.
    download_if_missing : bool, default=True
        If False, a missing file is an error.

    Returns
    -------
    cwru : Bunch
        ``data`` (a list of ``(times,)`` or ``(channels, times)``), ``fs``, and one value per
        recording of ``target``, ``fault``, ``fault_end``, ``diameter``, ``load``, ``rpm``,
        ``orders``, ``bearing`` and ``filenames``. ``orders`` is None for the 0.028-inch faults,
        whose bearings are of another make, with an unknown geometry.
    """
    check_choice("fs", fs, (12000, 48000))
    ends = _check_locations("fault_end", fault_end, ORDERS)
    sensors = _check_locations("sensor", sensor, SENSOR_CODES)
    positions = []
    if outer_position is not None:
        positions = _download.check_selection("outer_position", outer_position, (3, 6, 12))
    loads = _download.check_selection("loads", loads, NOMINAL_RPM)
    faults = _download.check_selection("faults", faults, FAULT_CODES)
    diameters = _download.check_selection("diameters", diameters, (0.007, 0.014, 0.021, 0.028))
    signals, fields = [], []
    for entry in _select_entries(loads, ends, faults, diameters, positions, fs):
        path = _download.get_data_directory(data_home, "cwru") / f"{entry['number']}.mat"
        if _download.needs_download(path, download_if_missing):
            _download.download_file(URL.format(**entry), entry["sha256"], path)
        signal, rpm = _read_recording(path, sensors, NOMINAL_RPM[int(entry["load"])])
        if resample_healthy:
            signal = resample_signal(signal, int(entry["fs"]), fs)
        signals.append(add_rpm_channel(signal, rpm) if rpm_channel else signal)
        orders = ORDERS[entry["end"] or ends[0]]
        fields.append(
            {
                "target": _format_label(entry, len(ends) > 1, len(positions) > 1),
                "fault": entry["fault"],
                "fault_end": entry["end"],
                "diameter": int(entry["mils"]) / 1000,
                "load": int(entry["load"]),
                "rpm": rpm,
                "orders": None if entry["mils"] == NTN_MILS else dict(orders),
                "bearing": _format_label(entry, with_end=True, with_position=False),
                "filenames": str(path),
            }
        )
    return make_bunch(signals, fs, fields)


def _check_locations(name: str, value: Any, choices: Collection[str]) -> list[str]:
    """Return the selected locations on the motor, where ``"both"`` is the drive and fan ends."""
    is_both = isinstance(value, str) and value == "both"
    return ["drive", "fan"] if is_both else _download.check_selection(name, value, choices)


def _select_entries(
    loads: list, ends: list, faults: list, diameters: list, positions: list, fs: int
) -> list[Entry]:
    """Return the matching entries by load. Without ``positions``, take 6 o'clock, or else 3."""
    registry = _download.read_registry("cwru")
    get_condition = itemgetter("end", "mils", "load", "fs")
    centered_conditions = {get_condition(entry) for entry in registry if entry["position"] == "6"}

    def matches_fault(entry: Entry) -> bool:
        accepted_positions = positions or [6 if get_condition(entry) in centered_conditions else 3]
        return (
            entry["end"] in ends
            and int(entry["fs"]) == fs
            and int(entry["mils"]) / 1000 in diameters
            and (entry["fault"] != "outer" or int(entry["position"]) in accepted_positions)
        )

    entries = [row for row in registry if int(row["load"]) in loads and row["fault"] in faults]
    healthy = [entry for entry in entries if entry["fault"] == "healthy"]
    faulty = list(filter(matches_fault, entries))
    if not faulty and faults != ["healthy"]:
        raise ValueError(
            f"CWRU has no such fault recordings: {faults=}, fault_end={ends}, {diameters=}, {fs=}. "
            "Fan-end faults and 0.028-inch faults (inner and ball, drive end) require fs=12000."
        )
    return sorted(healthy + faulty, key=itemgetter("load"))


def _format_label(entry: Entry, with_end: bool, with_position: bool) -> str:
    """Return a class label such as ``"Normal"``, ``"IR007"`` or ``"DE-OR021@6"``."""
    if entry["fault"] == "healthy":
        return FAULT_CODES["healthy"]
    prefix = f"{SENSOR_CODES[entry['end']]}-" if with_end else ""
    suffix = f"@{entry['position']}" if with_position and entry["position"] else ""
    return f"{prefix}{FAULT_CODES[entry['fault']]}{int(entry['mils']):03}{suffix}"


def _read_recording(path: Path, sensors: list[str], nominal_rpm: float) -> tuple[np.ndarray, float]:
    """Return a file's ``(sensors, times)`` signal, and its stored or else nominal speed in rpm."""
    variables, number = _download.read_mat_file(path), int(path.stem)
    # Select by name, because some files also contain another file's variables.
    prefix = f"X{VARIABLE_NUMBERS.get(number, number):03}"
    names = {sensor: f"{prefix}_{code}_time" for sensor, code in SENSOR_CODES.items()}
    available = [sensor for sensor, name in names.items() if name in variables]
    if not available:
        actual = [name for name in variables if name.endswith("_time")]
        raise ValueError(f"{path} must contain {prefix}_*_time, not {actual}. {CORRUPT_FILE_HINT}")
    if not set(sensors) <= set(available):
        raise ValueError(f"{path} has the sensors {available}, but sensor={sensors}.")
    signal = np.array([variables[names[sensor]].ravel() for sensor in sensors], dtype=float)
    if signal.size == 0 or not np.isfinite(signal).all():
        raise ValueError(f"{path} contains an empty signal or NaN. {CORRUPT_FILE_HINT}")
    rpm = float(np.ravel(variables.get(f"{prefix}RPM", nominal_rpm))[0])
    return signal, rpm if abs(rpm / nominal_rpm - 1) < MAX_RPM_DEVIATION else nominal_rpm
