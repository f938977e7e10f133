"""estimate_rpm on rigs of known speed: how often it is right, raises an error, or is wrong.

A result is right if it is within the rig's limit at every sample. The limit is 2% where the speed
was measured or simulated, 4% where only its set point is known, and 6% for UESTC.
"""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.ndimage import map_coordinates

import sdpkit as sk
from benchmarks.common import Run, print_table
from benchmarks.rigs import get_data_home

MAX_DURATION = 4  # in seconds
MEASURED_LIMIT, SET_POINT_LIMIT = 0.02, 0.04
UESTC_SPEED_RATIO, UESTC_LIMIT = 1.04, 0.06  # its 1x peaks are up to 8% above the stated speed
HIT_HEALTHY_RPM = 1200.0  # all three have a 60 dB peak at 20 Hz, though two state 600 and 900
WRONG_SPEED_FACTORS = (0.5, 0.62, 0.77, 1.35, 2)
INVERTER_RANGE = (500, 3700)
OUTCOMES = ("right", "error", "wrong")


class Case(NamedTuple):
    """One channel of one recording, with its true speed."""

    rig: str
    x: np.ndarray  # (times,)
    fs: float  # in Hz
    rpm: np.ndarray  # (times,)
    limit: float  # of the relative error


def make_case(rig, x, fs, rpm, limit=SET_POINT_LIMIT):
    n_times = round(MAX_DURATION * fs)
    return Case(rig, x[:n_times].astype(float), fs, np.full(len(x), rpm)[:n_times], limit)


def iterate_rig_files(pattern, step=1):
    """Yield the name and the arrays of every `step`-th file under rigs/."""
    for path in sorted((get_data_home() / "rigs").glob(f"{pattern}.npz"))[::step]:
        yield Path(path).stem, np.load(path)


def iterate_simulated_cases(n_per_class, random_state):
    machines = sk.make_machine_signals(n_per_class, rpm_channel=True, random_state=random_state)
    for x, rpm in machines.data:
        yield make_case("simulated", x, machines.fs, rpm, MEASURED_LIMIT)


def iterate_clean_cases():
    """Yield simulated machines without disturbances, other than gears and mains interference."""
    for seed, rpm in enumerate((640, 910, 1480, 1770, 2350, 2950)):
        options = {"gear_teeth": (None, 23)[seed % 3 == 1], "mains": (None, 50)[seed % 2]}
        machines = sk.make_bearing_signals(
            1, duration=3, rpm=rpm, rpm_channel=True, random_state=seed, **options
        )
        for x, true_rpm in machines.data:
            yield make_case("simulated, clean", x, machines.fs, true_rpm, MEASURED_LIMIT)


def iterate_development_cases():
    """Yield the rigs and simulated machines on which the method's constants were chosen."""
    for end in ("drive", "fan"):
        cwru = sk.fetch_cwru(loads=[0, 1, 2], fault_end=end, sensor=end)
        for x, rpm in list(zip(cwru.data, cwru.rpm, strict=True))[::2]:
            yield make_case("CWRU", x, cwru.fs, rpm, MEASURED_LIMIT)
    for index, (name, arrays) in enumerate(iterate_rig_files("adi*/*")):
        yield make_case("ADI", arrays["x"][index % 3], 20_000, float(name[:4]))
    for index, (_, arrays) in enumerate(iterate_rig_files("ims/*", step=17)):
        yield make_case("IMS", arrays["x"][index % 4], 20_480, 2000.0)
    yield from iterate_clean_cases()
    for name, arrays in iterate_rig_files("hit/*"):
        rpm = HIT_HEALTHY_RPM if name.startswith("Normal") else float(name.split("_")[1])
        yield make_case("HIT", arrays["x"][0], 51_200, rpm)
    for index, (_, arrays) in enumerate(iterate_rig_files("gearbox/*")):
        for x in arrays["x"][index % 2 :: 2]:
            yield make_case("gearbox", x, 12_800, 1780.0)
    for _, arrays in iterate_rig_files("unbalance/*"):
        for x in arrays["x"][::4]:
            yield make_case("unbalance", x, 2560, 1262.0)


def iterate_held_out_cases():
    """Yield the rigs that were held out at first, and simulated machines that still are."""
    for path in sorted((get_data_home() / "uestc").glob("*/*.mat")):
        x, rpm = loadmat(path)["Data"].ravel(), float(path.stem.split("_")[1])
        yield make_case("UESTC", x, 20_000, UESTC_SPEED_RATIO * rpm, UESTC_LIMIT)
    for _, arrays in iterate_rig_files("turbine/*"):
        (x,), fs = arrays["x"], 97_656
        rpm = sk.tacho_to_rpm(arrays["tach"], fs, pulses_per_rev=2, n_samples=len(x))
        yield make_case("turbine", x, fs, rpm, MEASURED_LIMIT)
    yield from iterate_simulated_cases(25, random_state=2027)


def warp_time(case, first_ratio, last_ratio):
    """Replay a recording at a rising rate. Unlike in a real run-up, its resonances move too."""
    rate = np.linspace(first_ratio, last_ratio, len(case.x))
    positions = np.cumsum(rate) - rate[0]
    x = map_coordinates(case.x, [positions], order=3, mode="mirror")
    return case._replace(x=x, rpm=rate * np.interp(positions, np.arange(len(x)), case.rpm))


def stop_shaft(case):
    """Replace the last third of a recording with weak noise."""
    is_running = np.arange(len(case.x)) < len(case.x) * 2 / 3
    noise = np.random.default_rng(0).normal(case.x.mean(), 0.03 * case.x.std(), len(case.x))
    return case._replace(x=np.where(is_running, case.x, noise), rpm=case.rpm * is_running)


def iterate_trials(case, index):
    """Yield each scenario's name, its recording and the `rpm` argument."""
    rpm = case.rpm.mean()
    yield "rpm 7% low or 4% high", case, rpm * (0.93, 1.04)[index % 2]
    yield "speed drifts by 20%", warp_time(case, 0.9, 1.1), rpm
    for factor in WRONG_SPEED_FACTORS:
        yield "rpm 0.5 to 2 times the speed", case, rpm * factor
    run_up = warp_time(case, 0.65, 1.35)
    yield "speed doubles", run_up, rpm
    yield "shaft stops", stop_shaft(case), rpm
    yield "range 0.6 to 1.5 times the speed", case, (0.6 * rpm, 1.5 * rpm)
    yield "range 500 to 3700 rpm", case, INVERTER_RANGE
    yield "speed doubles, within a range", run_up, (0.6 * rpm, 1.5 * rpm)


def score_trial(case, rpm):
    """Return one of OUTCOMES."""
    try:
        estimate = sk.estimate_rpm(case.x, case.fs, rpm)
    except ValueError:
        return "error"
    return "right" if (np.abs(estimate - case.rpm) <= case.limit * case.rpm).all() else "wrong"


def print_outcomes(title, cases):
    counts = Counter(
        (scenario, case.rig, score_trial(recording, rpm))
        for index, case in enumerate(cases)
        for scenario, recording, rpm in iterate_trials(case, index)
    )
    scenarios, rigs = (list(dict.fromkeys(key[axis] for key in counts)) for axis in (0, 1))
    rows = []
    for scenario in scenarios:
        table = np.array([[counts[scenario, rig, name] for name in OUTCOMES] for rig in rigs])
        rows.append([scenario, *(" / ".join(map(str, row)) for row in (*table, table.sum(axis=0)))])
    print_table(f"{title}: {' / '.join(OUTCOMES)}", ["", *rigs, "all"], rows)


def evaluate_development_rigs(run):
    cases = iterate_simulated_cases(1, random_state=0) if run.quick else iterate_development_cases()
    print_outcomes("Development rigs", cases)


def evaluate_held_out_rigs(run):
    if not (run.quick or run.options.validation):
        print_outcomes("Held-out rigs", iterate_held_out_cases())


if __name__ == "__main__":
    experiments = {"development": evaluate_development_rigs, "held_out": evaluate_held_out_rigs}
    Run("shaft_speed", __doc__, experiments).run_experiments()
