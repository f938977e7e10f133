"""The training and test windows of each accuracy protocol.

A protocol is a function of a `RecordingSource`, a seed and a window size that yields `Split`s.
`recordings` is always a pair: a list of `(..., times)` arrays, and their labels.
"""

import functools
import os
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from sklearn.model_selection import train_test_split

import sdpkit as sk
from benchmarks.interference import KINDS, add_interference, generate_interference

CWRU_LOADS = (0, 1, 2)  # in hp
UESTC_SPEEDS = (800, 1000, 1200, 1400)  # in rpm
UESTC_CLASSES = ("N", "B", "I", "O")
HIT_CLASSES = ("Normal", "IR2", "IR5", "IR8", "OR2", "OR5", "OR8")
ADI_CLASSES = ("GoB", "LBF", "LIR", "LOR", "HBF", "HIR", "HOR")
N_TRAIN, N_TEST = 70, 30  # windows per class
TRAIN_FRACTION = 0.7  # of each recording's length


class Windows(NamedTuple):
    X: np.ndarray
    y: np.ndarray


class Split(NamedTuple):
    name: str
    train: Windows
    tests: dict[str, Windows]


@dataclass(frozen=True)
class RecordingSource:
    """Loads each rig's recordings, and splits them in time.

    With `validation`, the test part of every recording is removed first, and the protocol runs on
    the rest, for tuning. With `simulated`, simulated signals replace all rigs.
    """

    validation: bool = False
    simulated: bool = False
    fault_end: str = "drive"

    @functools.cache  # noqa: B019 (a few sources live as long as the process)
    def load_cwru(self, load, both_sensors=False, resample_healthy=True):
        if self.simulated:
            return _simulate_recordings(rpm=1797 - 24 * load, n_channels=1 + both_sensors)
        cwru = sk.fetch_cwru(
            loads=load,
            fault_end=self.fault_end,
            sensor="both" if both_sensors else self.fault_end,
            resample_healthy=resample_healthy,
        )
        return cwru.data, cwru.target

    @functools.cache  # noqa: B019
    def load_uestc(self, rpm):
        if self.simulated:
            return _simulate_recordings(rpm)
        directory = Path(os.environ["SDPKIT_DATA"]) / "uestc"
        paths = [directory / label / f"{label}_{rpm}_1.mat" for label in UESTC_CLASSES]
        return [loadmat(path)["Data"].ravel() for path in paths], np.array(UESTC_CLASSES)

    @functools.cache  # noqa: B019
    def load_hit(self, rpm):
        if self.simulated:
            return _simulate_recordings(rpm)
        directory = Path(os.environ["SDPKIT_DATA"]) / "rigs" / "hit"
        paths = [directory / f"{label}_{rpm}.npz" for label in HIT_CLASSES]
        return [np.load(path)["x"][0] for path in paths], np.array(HIT_CLASSES)

    @functools.cache  # noqa: B019
    def load_adi(self, rpm, load_lb):
        if self.simulated:
            return _simulate_recordings(rpm - load_lb)
        directory = Path(os.environ["SDPKIT_DATA"]) / "rigs" / "adi"
        names = [f"{rpm}_{label}_GS_BaLo_WA_{load_lb:02}lb.npz" for label in ADI_CLASSES]
        return [np.load(directory / name)["x"][0] for name in names], np.array(ADI_CLASSES)

    @functools.cache  # noqa: B019
    def load_other_machine(self):
        """Return `(recordings, times)`: IMS over its whole life, or FEMTO for validation."""
        if self.simulated:
            return np.array(_simulate_recordings(rpm=2500)[0])
        directory = Path(os.environ["SDPKIT_DATA"]) / "rigs"
        if self.validation:  # eight consecutive snapshots from early in each run
            paths = sorted((directory / "femto").glob("*.npz"))
            return np.array([np.load(path)["x"][20:28].ravel() for path in paths], float)
        paths = sorted((directory / "ims").glob("*.npz"))[::20]
        return np.concatenate([np.load(path)["x"] for path in paths]).astype(float)

    def crop_for_validation(self, recordings, fraction=TRAIN_FRACTION):
        """Return whole recordings, or with `validation` the first `fraction` of each."""
        data, y = recordings
        return [x[..., : int(fraction * x.shape[-1])] if self.validation else x for x in data], y

    def split_recordings(self, recordings, fraction=TRAIN_FRACTION):
        """Return the first `fraction` of each recording, and the remainders."""
        data, y = self.crop_for_validation(recordings, fraction)
        boundaries = [int(fraction * x.shape[-1]) for x in data]
        early = [x[..., :index] for x, index in zip(data, boundaries, strict=True)]
        late = [x[..., index:] for x, index in zip(data, boundaries, strict=True)]
        return (early, y), (late, y)

    def split_windows_by_time(self, recordings, window_size, n_train=N_TRAIN):
        """Return training windows from the early parts, and test windows from the late parts."""
        early, late = self.split_recordings(recordings)
        train = segment_recordings(early, window_size, n_train)
        return train, segment_recordings(late, window_size, N_TEST)


def _simulate_recordings(rpm, n_channels=1):
    simulated = sk.make_bearing_signals(
        1, duration=10, rpm=rpm, n_channels=n_channels, random_state=rpm
    )
    return simulated.data, simulated.target


def segment_recordings(recordings, window_size, n_windows=None, overlap=0.0):
    """Return `n_windows` evenly spaced windows per recording, or else all at that `overlap`."""
    X, y, _ = sk.OverlapSegmenter(window_size, overlap, n_windows).segment(*recordings)
    return Windows(X, y)


def concatenate_windows(parts):
    return Windows(*map(np.concatenate, zip(*parts, strict=True)))


def select_windows(windows, indices):
    return Windows(windows.X[indices], windows.y[indices])


def _list_class_indices(windows):
    return [np.flatnonzero(windows.y == label) for label in np.unique(windows.y)]


def sample_per_class(windows, count, seed):
    """Return `count` random windows of each class."""
    rng = np.random.default_rng(seed)
    chosen = [rng.choice(indices, count, replace=False) for indices in _list_class_indices(windows)]
    return select_windows(windows, np.concatenate(chosen))


def take_first_per_class(windows, count):
    chosen = [indices[:count] for indices in _list_class_indices(windows)]
    return select_windows(windows, np.concatenate(chosen))


def split_randomly(windows, n_train, n_test, seed):
    """Split windows at random, as both papers do. This leaks wherever windows overlap."""
    train_and_test = train_test_split(
        np.arange(len(windows.y)),
        train_size=n_train,
        test_size=n_test,
        stratify=windows.y,
        random_state=seed,
    )
    return [select_windows(windows, indices) for indices in train_and_test]


def add_white_noise(windows, snr_db, seed):
    noise = np.random.default_rng([seed, 1]).standard_normal(windows.X.shape)
    noise_rms = windows.X.std(axis=-1, keepdims=True) * 10 ** (-snr_db / 20)
    return Windows(windows.X + noise_rms * noise, windows.y)


def split_with_few_windows(source, seed, window_size):
    train, test = source.split_windows_by_time(source.load_cwru(1), window_size)
    for count in (1, 3, 5, 20):
        yield Split(f"{count}", sample_per_class(train, count, seed), {f"{count} per class": test})


def split_with_two_sensors(source, seed, window_size):
    by_load = [source.load_cwru(load, both_sensors=True) for load in (1, 2)]
    halves = [source.split_recordings(recordings, 0.5) for recordings in by_load]
    train = concatenate_windows(segment_recordings(early, window_size) for early, _ in halves)
    test = concatenate_windows(
        take_first_per_class(segment_recordings(late, window_size), 25) for _, late in halves
    )
    yield Split("3", sample_per_class(train, 3, seed), {"3 per class": test})


def split_with_test_noise(source, seed, window_size):
    train, test = source.split_windows_by_time(source.load_cwru(1), window_size)
    tests = {f"{snr_db} dB": add_white_noise(test, snr_db, seed) for snr_db in (0, -4, -8)}
    yield Split("1 hp", train, tests)


def list_cwru_loads(source):
    return {f"{load} hp": source.load_cwru(load) for load in CWRU_LOADS}


def list_fan_end_loads(source):
    return list_cwru_loads(replace(source, fault_end="fan"))


def list_uestc_speeds(source):
    return {f"{rpm} rpm": source.load_uestc(rpm) for rpm in UESTC_SPEEDS}


def list_hit_speeds(source):
    return {f"{rpm} rpm": source.load_hit(rpm) for rpm in (900, 600, 1200)}


def list_adi_loads(source):
    return {f"{load_lb} lb": source.load_adi(2400, load_lb) for load_lb in (0, 11)}


def split_across_conditions(list_conditions, source, seed, window_size, n_splits=None, snrs_db=()):
    """Train on each of the first `n_splits` conditions, and test on it and on each other one.

    The tests are named "same", "A to B", and for each of `snrs_db` as in "other, pink, 0 dB".
    """
    windows = {
        name: source.split_windows_by_time(recordings, window_size)
        for name, recordings in list_conditions(source).items()
    }
    rng = np.random.default_rng([seed, 2])
    for name, (train, same) in list(windows.items())[:n_splits]:
        pairs = {
            f"{name} to {other}": test for other, (_, test) in windows.items() if other != name
        }
        tests = {"same": same, **pairs}
        clean = {"same": same, "other": concatenate_windows(pairs.values())}
        if source.simulated:
            clean = {relation: take_first_per_class(test, 1) for relation, test in clean.items()}
        for (relation, (X, y)), kind in product(clean.items(), KINDS if snrs_db else ()):
            interference = generate_interference(kind, X.shape, rng, source.load_other_machine())
            for snr_db in snrs_db:
                noisy = add_interference(X, interference, snr_db)
                tests[f"{relation}, {kind}, {snr_db} dB"] = Windows(noisy, y)
        yield Split(name, train, tests)


def make_condition_protocol(list_conditions, **options):
    return functools.partial(split_across_conditions, list_conditions, **options)


def split_across_fault_sizes(source, seed, window_size):
    """Train on three fault types in two diameters at all loads, and test on the third diameter."""
    if source.simulated:  # the simulator has only one fault size
        return
    by_load = [
        source.split_windows_by_time(source.load_cwru(load), window_size, n_train=24)
        for load in CWRU_LOADS
    ]
    train, test = (concatenate_windows(parts) for parts in zip(*by_load, strict=True))

    def select_diameters(windows, diameters):
        """Select by the diameter in labels such as "IR007", and remove it from the labels."""
        selected = select_windows(windows, np.isin([label[-3:] for label in windows.y], diameters))
        return Windows(selected.X, np.array([label[:-3] for label in selected.y]))

    diameters = {"007", "014", "021"}
    for held_out in sorted(diameters):
        tests = {"mean of sizes": select_diameters(test, [held_out])}
        yield Split(held_out, select_diameters(train, sorted(diameters - {held_out})), tests)


PROTOCOLS = {
    "few windows": split_with_few_windows,
    "two sensors": split_with_two_sensors,
    "white noise": split_with_test_noise,
    "other fault size": split_across_fault_sizes,
    "CWRU": make_condition_protocol(list_cwru_loads),
    "HIT": make_condition_protocol(list_hit_speeds, n_splits=1),
    "CWRU, interference": make_condition_protocol(list_cwru_loads, snrs_db=(0, -4)),
    "UESTC, interference": make_condition_protocol(list_uestc_speeds, snrs_db=(0,)),
    "HIT, interference": make_condition_protocol(list_hit_speeds, n_splits=1, snrs_db=(0,)),
    "ADI, interference": make_condition_protocol(list_adi_loads, snrs_db=(0,)),
    "fan end, interference": make_condition_protocol(list_fan_end_loads, n_splits=1, snrs_db=(0,)),
    "from 0 hp, interference": make_condition_protocol(list_cwru_loads, n_splits=1, snrs_db=(0,)),
    "from 800 rpm": make_condition_protocol(list_uestc_speeds, n_splits=1),
}
