"""Measure HealthMonitor on runs to failure, against simple peers.

The rigs are read from SDPKIT_DATA/rigs. All were used in development.

A method takes `(snapshots, channels, times)`, the number of leading snapshots to fit on, and
HealthMonitor's parameters. It returns each snapshot's alarm, and its trend table or None.
"""

import multiprocessing
import os
import shutil
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import ParameterGrid

import sdpkit as sk
from benchmarks import rigs
from benchmarks.common import Run, print_table

IMS = {"fs": 20_480, "orders": sk.fault_orders(16, 0.331, 2.815, 15.17), "rpm": 2000}
# IMS snapshot numbers: the end of the baseline, of the healthy period, and the clear fault's range.
IMS_BASELINE_END, IMS_HEALTHY_END, IMS_FAULT_START, IMS_FAULT_END = 100, 500, 560, 980
FEMTO = {"fs": 25_600}
LIFE_HEADER = [
    "ends in alarm",
    "no alarm from 10 to 30% (%)",
    "alarm from 30 to 70% (%)",
    "alarm in last tenth (%)",
]
TUNING_GRID = {"run_in_limit_ratio": [1.0, 1.3, 1.6], "n_settled_bands": [0, 4, 8, 16]}
SELECTION_WEIGHTS = [0, 10, -1, 1]  # of LIFE_HEADER: an early alarm costs ten times a missed one
ADI_ROTORS = ("BaLo", "LImL", "HImL", "VHIL")  # balanced; light, heavy and very heavy unbalance
ADI_ORDERS = {"inner": 4.9484, "outer": 3.0516, "ball": 3.9805, "cage": 0.3814}
N_CONSECUTIVE = 3  # snapshots beyond its threshold after which a peer raises an alarm


def debounce_alarms(exceeds_threshold):
    return pd.Series(exceeds_threshold).rolling(N_CONSECUTIVE).sum().eq(N_CONSECUTIVE).to_numpy()


def make_extractor(machine, unit=None):
    speed = {name: machine.get(name) for name in ("rpm", "rpm_channel")}
    return sk.ConditionIndicators(machine["fs"], unit, **speed)


def detect_with_indicator(indicator, X, n_baseline, machine):
    """Threshold each channel's `indicator` at three standard deviations above the baseline."""
    extractor = make_extractor(machine, unit="g").set_output(transform="pandas")
    values = extractor.fit_transform(X).filter(regex=rf"^(ch\d+_)?{indicator}$")
    thresholds = values[:n_baseline].mean() + 3 * values[:n_baseline].std()
    alarms = [debounce_alarms(values[column] > thresholds[column]) for column in values]
    return np.any(alarms, axis=0), None


def detect_with_isolation_forest(X, n_baseline, machine):
    """Score each sensor's indicators. The threshold is the baseline's lowest score."""
    values = make_extractor(machine).fit_transform(X)
    scores = IsolationForest(random_state=0).fit(values[:n_baseline]).score_samples(values)
    return debounce_alarms(scores < scores[:n_baseline].min()), None


def detect_with_monitor(X, n_baseline, machine):
    trend = sk.HealthMonitor(**machine).fit(X[:n_baseline]).track(X)
    return (trend["state"] == "alarm").to_numpy(), trend


def detect_without_geometry(X, n_baseline, machine):
    return detect_with_monitor(X, n_baseline, machine | {"orders": None})


METHODS = {
    "HealthMonitor": detect_with_monitor,
    "the same, without geometry": detect_without_geometry,
    "RMS at three standard deviations": partial(detect_with_indicator, "rms"),
    "kurtosis at three standard deviations": partial(detect_with_indicator, "kurtosis"),
    "IsolationForest": detect_with_isolation_forest,
}


def simulate_snapshots(n_channels, duration=0.5):
    """Return 20 healthy snapshots, followed by 20 with an outer-race fault."""
    options = {"duration": duration, "n_channels": n_channels, "random_state": 0, **IMS}
    return np.array(sk.make_bearing_signals(20, faults=["healthy", "outer"], **options).data)


def load_rig_arrays(rig):
    return [np.load(path)["x"] for path in sorted(rigs.get_data_home().glob(f"rigs/{rig}/*.npz"))]


def score_ims(detect, X, snapshot_numbers):
    """Return the false alarm count, the first true alarm, and the percentage identified."""
    alarms, trend = detect(X, np.sum(snapshot_numbers <= IMS_BASELINE_END), IMS)
    is_healthy = snapshot_numbers <= IMS_HEALTHY_END
    true_alarms = snapshot_numbers[alarms & ~is_healthy]
    identified_fraction = 0
    if trend is not None:
        is_identified = alarms & (trend["fault"] == "outer") & (trend["channel"] == 0)
        is_faulty = (snapshot_numbers >= IMS_FAULT_START) & (snapshot_numbers <= IMS_FAULT_END)
        identified_fraction = np.mean(is_identified[is_faulty])
    first_alarm = true_alarms[0] if len(true_alarms) else "none"
    return alarms[is_healthy].sum(), first_alarm, f"{100 * identified_fraction:.1f}"


def report_ims(run):
    if run.quick:
        X, snapshot_numbers = simulate_snapshots(n_channels=2), np.arange(40) * 24
    else:
        X = np.array(load_rig_arrays("ims"))
        snapshot_numbers = 2 + 3 * np.arange(len(X))
    # A handheld sensor has another gain for each snapshot and channel.
    gains = [np.random.default_rng(seed).uniform(0.8, 1.2, (*X.shape[:2], 1)) for seed in run.seeds]
    rows = []
    for name, detect in METHODS.items():
        fixed = score_ims(detect, X, snapshot_numbers)
        by_seed = [score_ims(detect, X * gain, snapshot_numbers) for gain in gains]
        handheld = [", ".join(map(str, column)) for column in zip(*by_seed, strict=True)]
        rows.append([name, *fixed, *handheld])
    header = [f"alarms up to {IMS_HEALTHY_END}", "first alarm after", "fault identified (%)"]
    print_table("IMS", ["method", *header, *(f"handheld: {title}" for title in header)], rows)


def format_mean_and_values(fractions):
    values = ", ".join(f"{100 * fraction:.0f}" for fraction in fractions)
    return f"{100 * np.mean(fractions):.1f} ({values})"


def load_femto_runs(run):
    if run.quick:
        return [simulate_snapshots(1)]
    return [X for rig in ("femto", "femto_test") for X in load_rig_arrays(rig)]


def score_life(alarms):
    """Return whether a run ends in alarm, and its fractions of `LIFE_HEADER`."""
    tenth = len(alarms) // 10
    early, middle, late = alarms[tenth : 3 * tenth], alarms[3 * tenth : 7 * tenth], alarms[-tenth:]
    return alarms[-1], 1 - early.mean(), middle.mean(), late.mean()


def format_life_scores(scores):
    """Return the cells of `LIFE_HEADER` for the `(runs, 4)` results of `score_life`."""
    is_detected, *fractions = np.transpose(scores)
    return f"{is_detected.sum():.0f} of {len(scores)}", *map(format_mean_and_values, fractions)


def report_femto(run):
    """Fit on the first tenth of each bearing's life."""
    histories, rows = load_femto_runs(run), []
    for name, detect in METHODS.items():
        if detect is not detect_without_geometry:  # no method gets FEMTO's geometry
            scores = [score_life(detect(X, len(X) // 10, FEMTO)[0]) for X in histories]
            rows.append([name, *format_life_scores(scores)])
    print_table("FEMTO: the mean, and each run", ["method", *LIFE_HEADER], rows)


def score_candidates(X, candidates):
    """Return `score_life` of one run for each dictionary of tuned values."""
    monitor = sk.HealthMonitor(**FEMTO).fit(X[: len(X) // 10])
    default_tuning, scores = monitor.tuning_, []
    for values in candidates:
        monitor.tuning_ = replace(default_tuning, **values)
        scores.append(score_life((monitor.track(X)["state"] == "alarm").to_numpy()))
    return scores


def report_selection(run):
    """Score each FEMTO run with the limits that are best on the other runs."""
    candidates = list(ParameterGrid(TUNING_GRID))[: 2 if run.quick else None]
    histories = load_femto_runs(run) * (2 if run.quick else 1)
    scores = np.array([run.call_cached(score_candidates, X, candidates) for X in histories])
    utilities = scores @ SELECTION_WEIGHTS  # (runs, candidates)
    choices = (utilities.sum(axis=0) - utilities).argmax(axis=1)
    rows = [
        [values, np.sum(choices == index), *format_life_scores(scores[:, index])]
        for index, values in enumerate(candidates)
    ]
    left_out_scores = scores[np.arange(len(scores)), choices]
    rows.append(["chosen without the scored run", "", *format_life_scores(left_out_scores)])
    print_table("FEMTO: selection of the limits", ["values", "chosen", *LIFE_HEADER], rows)


def split_recording(name, n_parts, rpm=None):
    """Return equal parts of a rig's recording, with a speed channel if `rpm` is given."""
    x = np.load(rigs.get_data_home() / "rigs" / f"{name}.npz")["x"].astype(float)
    return np.split(x if rpm is None else np.r_[x, np.full_like(x[:1], rpm)], n_parts, axis=1)


def load_machine_faults():
    """Return by rig: parameters, the baseline, later healthy snapshots, and faulty sequences."""
    orders = sk.fault_orders(9, 0.3126, 1.537)  # a 6205: the first two rigs state no bearing
    healthy, faulty = (list(X[:, None]) for X in load_rig_arrays("unbalance"))
    machine = {"fs": 2560, "rpm": 1262, "orders": orders}
    cases = {"unbalance rig": (machine, healthy[:12], healthy[12:], [faulty])}

    def add_case(name, machine, healthy, faulty):
        baseline = [x for parts in healthy for x in parts[:3]]
        cases[name] = machine, baseline, [x for parts in healthy for x in parts[3:]], faulty

    healthy, faulty = (
        [split_recording(f"gearbox/{state}_{load}", 5) for load in range(0, 100, 20)]
        for state in ("healthy", "broken_tooth")
    )
    add_case("broken tooth", {"fs": 12_800, "rpm": 1780, "orders": orders}, healthy, faulty)
    recordings = [
        split_recording(f"adi/{rpm}_GoB_GS_{rotor}_WA_{load}lb", 4, rpm)
        for rotor, rpm, load in product(ADI_ROTORS, (1200, 2400), ("00", "11"))
    ]
    machine = {"fs": 20_000, "rpm_channel": -1, "orders": ADI_ORDERS}
    add_case("ADI unbalance", machine, recordings[:4], recordings[4:])
    return cases


def report_machine_faults(run):
    """Fit on healthy snapshots of all speeds and loads, and track faults outside the bearings."""
    methods = METHODS | {"velocity, likewise": partial(detect_with_indicator, "velocity_rms")}
    rows = []
    for rig, case in ({} if run.quick else load_machine_faults()).items():
        machine, baseline, healthy, faulty = case
        for name, detect in methods.items():
            n_baseline = len(baseline)
            false_alarms = detect(np.array(baseline + healthy), n_baseline, machine)[0][n_baseline:]
            results = [detect(np.array(baseline + X), n_baseline, machine) for X in faulty]
            trends = [trend[n_baseline:] for _, trend in results if trend is not None]
            masks = [false_alarms, [alarms[-1] for alarms, _ in results]]
            masks += [pd.concat(trends)["fault"] != ""] if trends else []
            rows.append([rig, name, *(f"{np.sum(mask)}/{len(mask)}" for mask in masks)])
    header = ["healthy snapshots in alarm", "faults that end in alarm", "with a bearing fault"]
    print_table("Faults outside the bearings", ["rig", "method", *header], rows)


def split_into_snapshots(case, with_rpm_channel):
    """Return a case's whole seconds, each as `(channels, times)`."""
    seconds = case.x[: len(case.x) // case.fs * case.fs].reshape(-1, case.fs)
    return [np.array([x, np.full(len(x), case.rpm)] if with_rpm_channel else [x]) for x in seconds]


def score_several_speeds(cases, use_geometry):
    """Fit on the first 60% of the healthy cases, and return the counts on the rest as cells."""
    baseline, later_healthy, faulty = [], [], []
    for case in cases:
        snapshots = split_into_snapshots(case, with_rpm_channel=use_geometry)
        if case.truth == "healthy":
            n_baseline = len(snapshots) * 3 // 5
            baseline += snapshots[:n_baseline]
            later_healthy += snapshots[n_baseline:]
        else:
            faulty.append((snapshots, case.truth))
    options = {"orders": cases[0].orders, "rpm_channel": -1} if use_geometry else {}
    monitor = sk.HealthMonitor(cases[0].fs, **options).fit(baseline)
    states = monitor.track(later_healthy)["state"]
    final_rows = [(monitor.track(snapshots).iloc[-1], truth) for snapshots, truth in faulty]
    has_alarm = [row["state"] == "alarm" for row, _ in final_rows]
    is_identified = [row["fault"] == truth for row, truth in final_rows]
    masks = states == "normal", states == "alarm", has_alarm, is_identified
    return [f"{np.sum(mask)}/{len(mask)}" for mask in masks]


def report_several_speeds(run):
    rows = []
    for rig in () if run.quick else ("uestc", "hit"):
        cases = [case for case in rigs.load_cases() if case.rig == rig and case.truth != "ball"]
        for use_geometry in (True, False):
            rows.append([rig, use_geometry, *score_several_speeds(cases, use_geometry)])
    header = ["later healthy: normal", "alarm", "race faults: alarm", "identified"]
    print_table("Several speeds", ["rig", "geometry", *header], rows)


def run_nightly_job(directory, is_killed):
    """Load, update and save a monitor. If `is_killed`, the process dies while writing."""
    if is_killed:
        os.fsync = lambda descriptor: (os.ftruncate(descriptor, 1000), os._exit(1))
    monitor = sk.load_model(directory / "monitor.sdpkit")
    monitor.update_from_directory(directory, pattern="*.npy")
    sk.save_model(monitor, directory / "monitor.sdpkit")


def report_nightly_job(run):
    """Run each night in a new process, with repeated runs, copies, truncated files and kills."""
    if run.quick:  # the tests simulate this within one process
        return
    snapshots = simulate_snapshots(n_channels=2)
    monitor = sk.HealthMonitor(**IMS).fit(snapshots[:10])
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sdpkit.monitoring._monitor", "sdpkit.persistence._saving"])
    with tempfile.TemporaryDirectory() as name:
        directory, exit_codes = Path(name), []
        sk.save_model(monitor, directory / "monitor.sdpkit")
        for night, day in enumerate(pd.date_range("2025-03-01", periods=30)):
            np.save(path := directory / f"{day:%Y-%m-%d}.npy", snapshots[10 + night])
            if night % 7 == 3:
                os.truncate(path, 1000 * night)
            if night % 5 == 2:
                shutil.copy(path, path.with_stem(f"{path.stem} copy"))
            for is_killed in [[False], [False, False], [True], [True, False]][night % 4]:
                process = context.Process(target=run_nightly_job, args=(directory, is_killed))
                process.start()
                process.join()
                exit_codes.append(process.exitcode)
        history = sk.load_history(directory, fs=IMS["fs"], exclude=["*copy*", "*.sdpkit"])
        trend = sk.load_model(directory / "monitor.sdpkit").trend_
        is_equal = trend.equals(monitor.track(history.data, history.times))
    n_unknown = (trend["state"] == "unknown").sum()
    row = [len(exit_codes), np.count_nonzero(exit_codes), len(trend), n_unknown, is_equal]
    header = ["processes", "killed", "rows", "unknown", "equal to one track"]
    print_table("A simulated month of nightly jobs", header, [row])


def write_history(directory, snapshots, suffix, n_files):
    """Write 40 `snapshots` as hidden files, and `n_files` links: half healthy, then half faulty."""
    writers = {"npy": np.save, "txt": lambda path, x: np.savetxt(path, x.T, "%.3f", "\t")}
    targets = [Path(directory, f".{index}.{suffix}") for index in range(len(snapshots))]
    for target, x in zip(targets, snapshots, strict=True):
        writers[suffix](target, x)
    for index in range(n_files):
        offset = 20 if index >= n_files // 2 else 0
        Path(directory, f"{index}.{suffix}").hardlink_to(targets[offset + index % 20])


def report_throughput(run):
    """Measure the time and memory of tracking snapshots from disk."""
    snapshots, rows = simulate_snapshots(n_channels=4, duration=1), []
    settings = [("npy", 8)] if run.quick else [("npy", 200), ("npy", 1000), ("txt", 200)]
    for suffix, n_files in settings:
        with tempfile.TemporaryDirectory() as directory:
            write_history(directory, snapshots, suffix, n_files)
            monitor = sk.HealthMonitor(**IMS).fit(snapshots[:20])
            start = time.perf_counter()
            history = sk.load_history(directory, "number", fs=IMS["fs"])
            table_bytes = monitor.track(history.data, history.times).memory_usage(deep=True).sum()
            seconds = time.perf_counter() - start
            tracemalloc.start()
            monitor.track(history.data, history.times)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        megabytes = [f"{n_bytes / 1e6:.1f}" for n_bytes in (peak_bytes, table_bytes)]
        rows.append([suffix, n_files, f"{n_files / seconds:.0f}", *megabytes])
    header = ["files", "snapshots", "times real time", "peak memory (MB)", "the table (MB)"]
    print_table("One-second snapshots of four channels at 20,480 Hz", header, rows)


if __name__ == "__main__":
    experiments = {
        "ims": report_ims,
        "femto": report_femto,
        "selection": report_selection,
        "machine_faults": report_machine_faults,
        "nightly": report_nightly_job,
        "speeds": report_several_speeds,
        "speed": report_throughput,
    }
    Run("monitoring", __doc__, experiments).run_experiments()
