"""The dominant component and the severity of `diagnose`, and the cost of its reports."""

import time
import tracemalloc
from collections import Counter, defaultdict

import numpy as np

import sdpkit as sk
from benchmarks.common import Run, print_table
from benchmarks.rigs import get_data_home, iterate_cwru_cases, iterate_uestc_cases

ORDERS = sk.fault_orders(9, 0.3126, 1.537)  # where only the vibration is scored
ADI_ORDERS = {"inner": 4.9484, "outer": 3.0516, "ball": 3.9805, "cage": 0.3814}
ADI_VOLTS_PER_G = 0.02  # an assumption
COMPONENTS = ("1x", "2x", "shaft harmonics", "line frequency", "non-synchronous", "broadband")


def diagnose(x, fs, rpm, unit="g", orders=ORDERS):
    return sk.diagnose(sk.FaultFrequencyClassifier(fs, orders, rpm=rpm), x, unit=unit)


def format_counts(values):
    return ", ".join(f"{name} {count}" for name, count in Counter(values).most_common())


def simulate_velocity(component, rng, fs=6000):
    """Return a velocity in which `component` has twice the RMS of each other, and a nominal rpm.

    The speed is 600 to 3600 rpm. It drifts by up to 0.5%, and is stated with an error of up to 5%.
    """
    t, rpm = np.arange(round(rng.uniform(1, 6) * fs)) / fs, rng.uniform(600, 3600)
    angle = 2 * np.pi * np.cumsum(rpm / 60 * (1 + rng.uniform(-0.005, 0.005) * t / t[-1])) / fs
    line = rng.choice([50, 60, 100, 120]) * rng.uniform(0.9995, 1.0005)
    harmonics = rng.choice(np.arange(3, 13), 3, replace=False)
    parts = [
        np.sin(angle),
        np.sin(2 * angle + 1),
        sum(np.sin(k * angle + k) for k in harmonics),
        np.sin(2 * np.pi * line * t),
        np.sin(rng.uniform(1.1, 12) * angle),
        np.convolve(rng.normal(size=len(t)), np.hanning(12), "same"),
    ]
    x = sum(
        (1 + (name == component)) * p / p.std() for name, p in zip(COMPONENTS, parts, strict=True)
    )
    return x + 0.05 * rng.normal(size=len(t)), fs, rpm * rng.uniform(0.95, 1.05)


def score_simulated(run):
    rng, rows = np.random.default_rng(run.seeds[0]), []
    for component in COMPONENTS:
        cases = (simulate_velocity(component, rng) for _ in range(1 if run.quick else 100))
        rows.append(
            [component, format_counts(diagnose(*c, "mm/s").machine.dominant for c in cases)]
        )
    print_table("Dominant component of simulated velocities", ["true", "reported"], rows)


def score_adi(run):
    """Diagnose all three axes together. A file's name gives its conditions."""
    if run.quick:
        return
    groups, routes = defaultdict(list), defaultdict(dict)
    for path in sorted((get_data_home() / "rigs").glob("adi*/*.npz")):
        rpm, bearing, shaft, balance, alignment, load = path.stem.split("_")
        result = diagnose(np.load(path)["x"] / ADI_VOLTS_PER_G, 20_000, int(rpm), "g", ADI_ORDERS)
        groups["balanced" if balance == "BaLo" else "unbalanced", rpm].append(result)
        if path.parent.name == "adi":
            routes[rpm, load]["_".join([bearing, shaft, balance, alignment])] = result
    rows = [
        [
            *key,
            len(results),
            format_counts(result.machine.dominant for result in results),
            sum("unbalance" in result.machine.causes for result in results),
            format_counts(result.severity for result in results),
        ]
        for key, results in sorted(groups.items())
    ]
    header = ["rotor", "rpm", "recordings", "dominant", "unbalance named", "severity"]
    print_table("ADI", header, rows)
    rows = []
    for key, results in routes.items():
        names = sk.RouteReport(results).table.index.tolist()
        rank = names.index("GoB_GS_BaLo_WA") + 1
        rows.append([*key, f"{rank} of {len(names)}", ", ".join(names[rank:])])
    print_table("ADI as routes", ["rpm", "load", "rank of the good machine", "after it"], rows)


def iterate_other_rigs():
    """Yield each recording's group, signals, rate and speed. A missing unit is taken as g."""
    directory = get_data_home() / "rigs"
    for state in ("healthy", "unbalance"):
        for x in np.load(directory / "unbalance" / f"{state}.npz")["x"]:
            yield f"unbalance rig, {state}", x, 2560, 1262
    for path in sorted(directory.glob("gearbox/*.npz")):
        yield "gearbox", np.load(path)["x"], 12_800, 1780
    for path in sorted(directory.glob("hit/*.npz")):
        yield "HIT", np.load(path)["x"], 51_200, int(path.stem.split("_")[1])
    for path in sorted(directory.glob("ims/*.npz"))[:-1:16]:
        yield "IMS", np.load(path)["x"] / 1000, 20_480, 2000
    for case in (*iterate_cwru_cases(), *iterate_uestc_cases()):
        yield case.rig.upper(), case.x, case.fs, case.rpm


def score_other_rigs(run):
    groups = defaultdict(list)
    for group, *recording in () if run.quick else iterate_other_rigs():
        groups[group].append(diagnose(*recording).machine)
    rows = [
        [
            group,
            format_counts(m.dominant for m in machines),
            sum("unbalance" in m.causes for m in machines),
        ]
        for group, machines in groups.items()
    ]
    print_table("Other rigs", ["rig", "dominant", "unbalance named"], rows)


def measure_seconds(function, n_calls=1):
    """Return the median CPU time of the calls, and the last result."""
    times = []
    for _ in range(n_calls):
        start, result = time.process_time(), function()
        times.append(time.process_time() - start)
    return np.median(times), result


def measure_cost(run):
    rows = []
    for duration in (1,) if run.quick else (1, 10, 60, 600):
        x = sk.make_bearing_signals(
            1, faults=["outer"], duration=min(duration, 60), fs=48_000, random_state=0
        ).data[0]
        x, n_calls = (
            np.tile(x, max(1, duration // 60)),
            1 if run.quick else 1 + 30 // duration + 2 * (duration < 600),
        )
        label_seconds, result = measure_seconds(lambda x=x: diagnose(x, 48_000, 1800), n_calls)
        severity_seconds, _ = measure_seconds(
            lambda x=x: diagnose(x, 48_000, 1800).severity, n_calls
        )
        tracemalloc.start()
        result.to_html()
        peak = tracemalloc.get_traced_memory()[1] / x.nbytes
        tracemalloc.stop()
        fractions = [f"1/{duration / seconds:.0f}" for seconds in (label_seconds, severity_seconds)]
        rows.append(
            [duration, *fractions, f"{measure_seconds(result.to_html)[0]:.2f}", f"{peak:.1f}"]
        )
    header = [
        "seconds",
        "diagnose",
        "with severity",
        "to_html, s",
        "its peak memory over the input's",
    ]
    print_table("CPU time at 48 kHz, as a fraction of the duration (simulated)", header, rows)


def measure_route(run):
    signals = sk.make_bearing_signals(
        1 if run.quick else 50, fs=25_600, n_channels=3, random_state=0
    )
    results = dict(enumerate(diagnose(0.1 * x, signals.fs, 1800) for x in signals.data))
    seconds, page = measure_seconds(lambda: sk.RouteReport(results).to_html())
    row = [len(results), f"{seconds:.1f}", f"{len(page.encode()) / 1e6:.1f}"]
    print_table("A route of simulated machines with three sensors", ["machines", "s", "MB"], [row])


EXPERIMENTS = {
    "simulated": score_simulated,
    "adi": score_adi,
    "rigs": score_other_rigs,
    "cost": measure_cost,
    "route": measure_route,
}

if __name__ == "__main__":
    Run("severity", __doc__, EXPERIMENTS).run_experiments()
