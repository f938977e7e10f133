"""Measure FaultFrequencyClassifier, at its defaults and without fit.

The real recordings are those of benchmarks/rigs.py. All eight rigs were used in development.
"""

import functools
import itertools
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import sdpkit as sk
from benchmarks import rigs
from benchmarks.common import Run, print_table
from benchmarks.degradations import DEGRADATIONS, PERTURBATIONS, SOURCES
from sdpkit.datasets._disturbances import DISTURBANCES
from sdpkit.envelope._tuning import DEFAULT_TUNING

GROUPS = {"healthy": ["healthy"], "race": ["inner", "outer"], "ball": ["ball"]}
TITLES = {"healthy": "healthy, no alarm", "race": "races identified", "ball": "balls identified"}
UNKNOWN_TITLE = "healthy, but unknown"
GROUP_WEIGHTS = (2, 1, 0.1)  # in the choice of thresholds: a false alarm costs two missed races
TUNED_FIELDS = ["healthy_depth", "background_weight", "inner_background_weight"]
TUNED_FIELDS += ["ball_strength_offset"]
DEFAULT_THRESHOLD = -np.log10(0.02)
MAX_CASES = 60  # of each rig and condition, where the cases are assessed many times


def simulate_cases(n_per_class, seed, disturbances=None):
    signals = sk.make_machine_signals(
        n_per_class, disturbances=disturbances, fs=20_000, random_state=seed
    )
    return [
        rigs.Case(f"simulated {index % 2}", "", x[None], signals.fs, rpm, orders, truth)
        for index, (x, rpm, orders, truth) in enumerate(
            zip(signals.data, signals.rpm, signals.orders, signals.target, strict=True)
        )
    ]


@functools.cache
def load_cases(quick):
    return simulate_cases(2, 0) if quick else rigs.load_sensor_cases()


def select_cases(run, truths=("healthy", "inner", "outer", "ball")):
    """Return the cases with one of `truths`, thinned to MAX_CASES, which only IMS exceeds."""
    groups = {}
    for case in load_cases(run.quick):
        if case.truth in truths:
            groups.setdefault((case.rig, case.truth), []).append(case)
    return [case for cases in groups.values() for case in cases[:: -(-len(cases) // MAX_CASES)]]


def assess_cases(cases, tuning=DEFAULT_TUNING):
    """Return a table with each case's prediction, and its strongest fault and that one's margin."""
    records = []
    for case in cases:
        model = sk.FaultFrequencyClassifier(case.fs, case.orders, rpm=case.rpm)
        model.tuning_ = tuning
        (prediction,), (proba,), evidence = model.assess([case.x])
        records.append(
            {
                "rig": case.rig,
                "truth": case.truth,
                "prediction": prediction,
                "fault": evidence.fault[0],
                "margin": evidence.strength[0] - evidence.threshold[0],
                "confidence": proba.max(),
                "correct": prediction == case.truth,
            }
        )
    return pd.DataFrame(records)


def score_group(table, group, threshold=None):
    """Return whether each case of a group is correct, by rig. "unknown" is not a false alarm."""
    rows = table[table.truth.isin(GROUPS[group])]
    if threshold is None:
        is_alarm = ~rows.prediction.isin(["healthy", "unknown"])
    else:
        is_alarm = rows.margin > threshold - DEFAULT_THRESHOLD
    is_correct = ~is_alarm if group == "healthy" else is_alarm & (rows.fault == rows.truth)
    return is_correct.groupby(rows.rig, sort=False)


def find_unknown_healthy(table):
    """Return whether each healthy case is "unknown", by rig."""
    healthy = table[table.truth == "healthy"]
    return (healthy.prediction == "unknown").groupby(healthy.rig, sort=False)


def format_mean(by_rig):
    """Format the mean of the rigs' means, in percent."""
    return f"{100 * by_rig.mean().mean():.1f}"


def format_scores(table):
    scores = [*(score_group(table, group) for group in GROUPS), find_unknown_healthy(table)]
    return [format_mean(by_rig) for by_rig in scores]


def print_by_rig(title, rig_names, scores):
    rows = []
    for label, by_rig in scores.items():
        cells = {rig: f"{values.sum()}/{len(values)}" for rig, values in by_rig}
        rows.append([label, *(cells.get(name, "") for name in rig_names), format_mean(by_rig)])
    print_table(title, ["", *rig_names, "mean"], rows)


def print_scores(title, table, groups=TITLES):
    scores = {TITLES[group]: score_group(table, group) for group in groups}
    scores[UNKNOWN_TITLE] = find_unknown_healthy(table)
    print_by_rig(title, table.rig.unique(), scores)


def evaluate_unknown_geometry(run):
    table = assess_cases(case._replace(orders=None) for case in load_cases(run.quick))
    print_scores("With orders=None", table, ["healthy", "race"])


def evaluate_real_rigs(run):
    table = assess_cases(load_cases(run.quick))
    print_scores("At the defaults", table)

    rows = []
    for rate in (0.1, 0.05, 0.02, 0.01, 0.001):
        healthy, race, ball = (score_group(table, group, -np.log10(rate)) for group in GROUPS)
        alarms = f"{(healthy.size() - healthy.sum()).sum()}/{healthy.size().sum()}"
        measured_rate = f"{1 - healthy.mean().mean():.3f}"
        rows.append([rate, measured_rate, alarms, format_mean(race), format_mean(ball)])
    header = ["false_alarm_rate", "measured, mean of rigs", "all healthy recordings"]
    print_table("False alarms", [*header, "races", "balls"], rows)

    known = table[table.prediction != "unknown"]
    bins = known.groupby(pd.cut(known.confidence, [0, 0.7, 0.9, 0.97, 1]), observed=True)
    rows = [
        [interval, len(cases), f"{cases.confidence.mean():.2f}", f"{cases.correct.mean():.2f}"]
        for interval, cases in bins
    ]
    print_table("Probabilities", ["probability", "predictions", "mean", "accuracy"], rows)


def cross_validate_thresholds(run):
    """Choose the scoring's values and the threshold without one rig, and score that rig."""
    tables = {}
    grid = list(itertools.product((0.11, 0.12, 0.13), [(0.5, 0.5), (1.0, 0.2)], (0, 0.3)))
    for depth, weights, offset in grid[: 1 if run.quick else None]:
        values = depth, *weights, offset
        scoring = replace(DEFAULT_TUNING.scoring, **dict(zip(TUNED_FIELDS, values, strict=True)))
        tables[values] = assess_cases(select_cases(run), replace(DEFAULT_TUNING, scoring=scoring))
    options = list(itertools.product(tables, np.arange(1.3, 2.4, 0.2)))

    def score_option(option, test_rig):
        key, threshold = option
        training = tables[key][tables[key].rig != test_rig]
        scores = [score_group(training, group, threshold).mean().mean() for group in GROUPS]
        return np.dot(np.nan_to_num(scores), GROUP_WEIGHTS)

    rig_names, test_tables, choices = next(iter(tables.values())).rig.unique(), [], []
    for rig in [*rig_names, "no rig"]:
        key, threshold = max(options, key=functools.partial(score_option, test_rig=rig))
        test = tables[key][tables[key].rig == rig]
        test_tables.append(test.assign(margin=test.margin + DEFAULT_THRESHOLD - threshold))
        choices.append([rig, *key, f"{threshold:.1f}"])
    margins = pd.concat(test_tables)
    scores = {TITLES[group]: score_group(margins, group, DEFAULT_THRESHOLD) for group in GROUPS}
    print_by_rig("Each rig left out of the choice of thresholds", rig_names, scores)
    print_table("The choices", ["left out", *TUNED_FIELDS, "threshold"], choices)


def iterate_changes(run, changes, cases):
    """Yield the title of each change, and the table of the changed cases."""
    for title, change in list(changes.items())[: 1 if run.quick else None]:
        yield title, assess_cases(map(change, cases))


def format_rate(table, is_counted):
    return format_mean(is_counted.groupby(table.rig))


def evaluate_degradations(run):
    rows = []
    cases = select_cases(run, ("healthy", *GROUPS["race"]))
    for title, table in iterate_changes(run, DEGRADATIONS, cases):
        races = table[table.truth != "healthy"]
        is_healthy = races.prediction == "healthy"
        is_other = ~races.correct & ~is_healthy & (races.prediction != "unknown")
        rates = [format_rate(races, mask) for mask in (is_healthy, races.correct, is_other)]
        healthy = score_group(table, "healthy"), find_unknown_healthy(table)
        rows.append([title, *rates, *map(format_mean, healthy)])
    header = ["input", 'races "healthy"', "identified", "another fault", TITLES["healthy"]]
    print_table("Degraded input", [*header, UNKNOWN_TITLE], rows)


def evaluate_perturbations(run):
    changes = iterate_changes(run, PERTURBATIONS, select_cases(run))
    rows = [[title, *format_scores(table)] for title, table in changes]
    print_table("Perturbed recordings", ["perturbation", *TITLES.values(), UNKNOWN_TITLE], rows)


def evaluate_sources(run):
    rows = [
        [
            title,
            format_mean(score_group(table, "healthy")),
            format_mean(find_unknown_healthy(table)),
        ]
        for title, table in iterate_changes(run, SOURCES, select_cases(run, ["healthy"]))
    ]
    header = ["source", TITLES["healthy"], UNKNOWN_TITLE]
    print_table("Simulated impacts, added to the healthy recordings", header, rows)


def evaluate_disturbances(run):
    rows = []
    for name in ["unbalance"] if run.quick else DISTURBANCES:
        table = assess_cases(simulate_cases(1 if run.quick else 100, run.seeds[0], [name]))
        rows.append([name, *format_scores(table)])
    print_table("Simulated machines", ["disturbance", *TITLES.values(), UNKNOWN_TITLE], rows)


def measure_cpu_time(run):
    rows = []
    for duration in (1,) if run.quick else (1, 10, 60):
        for rpm in (600, 1800, 3600):
            signals = sk.make_bearing_signals(
                1, faults=["inner"], duration=duration, fs=48_000, rpm=rpm, random_state=0
            )
            model, times = sk.FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm=rpm), []
            for _ in range(2 + 10 // duration):
                start = time.process_time()
                model.predict(signals.data)
                times.append(time.process_time() - start)
            median = np.median(times[1:])
            cells = f"{1e3 * times[0]:.1f}", f"{1e3 * median:.1f}", f"1/{duration / median:.0f}"
            rows.append([duration, rpm, *cells])
    header = ["seconds", "rpm", "first call, ms", "later calls, ms", "fraction of the duration"]
    print_table("CPU time of a diagnosis at 48 kHz (simulated inner-race fault)", header, rows)


EXPERIMENTS = {
    "real": evaluate_real_rigs,
    "no_geometry": evaluate_unknown_geometry,
    "left_out": cross_validate_thresholds,
    "changed": evaluate_perturbations,
    "degraded": evaluate_degradations,
    "sources": evaluate_sources,
    "simulated": evaluate_disturbances,
    "speed": measure_cpu_time,
}

if __name__ == "__main__":
    Run("no_training", __doc__, EXPERIMENTS).run_experiments()
