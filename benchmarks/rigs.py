"""Labelled recordings of real rigs, read from SDPKIT_DATA."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

import sdpkit as sk

FAULTS = ("inner", "outer", "ball", "cage")


class Case(NamedTuple):
    """One recording, with its true condition."""

    rig: str
    name: str
    x: np.ndarray  # (times,), or (channels, times) from load_sensor_cases
    fs: float  # in Hz
    rpm: float
    orders: dict
    truth: str  # "healthy", or one of FAULTS


def get_data_home():
    return Path(os.environ["SDPKIT_DATA"])


def iterate_indexed_cases(index_name="index.csv", all_sensors=()):
    """Yield an index's rows. index.csv lists IMS, HIT, ADI and the turbine.

    The rigs in `all_sensors` give all their channels, and the others the one that is listed.
    """
    directory = get_data_home() / "rigs"
    for row in pd.read_csv(directory / index_name).itertuples():
        x = np.load(directory / row.file)["x"]
        x = x if row.rig in all_sensors else x[int(row.channel)]
        orders = {fault: getattr(row, fault) for fault in FAULTS}
        name = f"{Path(row.file).stem}:{row.channel}"
        truth = "healthy" if row.truth == "sound" else row.truth  # the index's label for healthy
        yield Case(row.rig, name, x, row.fs, row.rpm, orders, truth)


def iterate_cwru_cases():
    """Yield both ends at 0 to 2 hp, with the sensor at the faulty end."""
    for end in ("drive", "fan"):
        cwru = sk.fetch_cwru(loads=[0, 1, 2], fault_end=end, sensor=end)
        for x, path, rpm, orders, fault in zip(
            cwru.data, cwru.filenames, cwru.rpm, cwru.orders, cwru.fault, strict=True
        ):
            yield Case("cwru", f"{Path(path).stem}:{end}", x, cwru.fs, rpm, orders, str(fault))


def iterate_uestc_cases():
    """UESTC states no geometry. Its inner-race peaks match the BPFI of a 6203 bearing."""
    orders = sk.fault_orders(8, 6.75, 28.5)
    for code, truth in {"N": "healthy", "I": "inner", "O": "outer", "B": "ball"}.items():
        for rpm in (800, 1000, 1200, 1400):
            x = loadmat(get_data_home() / "uestc" / code / f"{code}_{rpm}_1.mat")["Data"].ravel()
            yield Case("uestc", f"{code}_{rpm}", x, 20_000, rpm, orders, truth)


def load_cases():
    return [*iterate_indexed_cases(), *iterate_cwru_cases(), *iterate_uestc_cases()]


def load_sensor_cases():
    """Return eight rigs, with all sensors together where they are on one machine's bearing."""
    indexed = [
        case
        for index_name in ("index.csv", "index_2.csv")
        for case in iterate_indexed_cases(index_name, all_sensors=("adi", "gearbox"))
    ]
    cases = [*indexed, *iterate_cwru_cases(), *iterate_uestc_cases()]
    return [case._replace(x=np.atleast_2d(case.x)) for case in cases]
