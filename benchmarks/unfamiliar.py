"""How often `diagnose` flags a recording as unfamiliar (novel), with the spectrum pipeline.

Models are trained on the first 70% of some recordings, and tested on the last 30% of others.
"""

import math
from collections import defaultdict

import numpy as np

import sdpkit as sk
from benchmarks import protocols, rigs
from benchmarks.common import Run, print_table

FS = 12000  # nominal: any sample rate works if training and test use the same
MAX_CASES_PER_RIG = 60


def iterate_rigs(source):
    """Yield each rig's name, its varied quantity, and its recordings at each value of that."""
    yield "CWRU, drive end", "load", [source.load_cwru(load) for load in protocols.CWRU_LOADS]
    yield "UESTC", "speed", [source.load_uestc(rpm) for rpm in protocols.UESTC_SPEEDS]


def get_fault_type(label):
    """Remove the fault size from a label such as "IR007"."""
    return label.rstrip("0123456789")


def merge_recordings(conditions, fault_types=None):
    """Concatenate (recordings, labels) pairs, keeping only the `fault_types` if given."""
    pairs = [pair for data, y in conditions for pair in zip(data, y, strict=True)]
    if fault_types is not None:
        pairs = [(x, label) for x, label in pairs if get_fault_type(label) in fault_types]
    return [x for x, _ in pairs], [label for _, label in pairs]


def flag_unfamiliar(train, recordings):
    """Fit on `train`, and return whether each of the `recordings` is unfamiliar."""
    model = sk.make_spectrum_pipeline(fs=FS, random_state=0).set_params(segmenter__max_windows=30)
    model.fit(*train)
    return [sk.diagnose(model, x, FS).unfamiliar for x in recordings]


def flag_scenarios(early, late, varied_quantity):
    """Return the flags of each scenario, given each condition's `early` and `late` recordings."""
    flags, all_early = defaultdict(list), merge_recordings(early)
    all_late, _ = merge_recordings(late)
    flags["known classes, later in the same recordings"] = flag_unfamiliar(all_early, all_late)
    for index in range(len(early)):
        others = [other for other in range(len(early)) if other != index]
        for title, train_indices, test_indices in [
            (f"known classes at a held-out {varied_quantity}", others, [index]),
            (f"known classes, trained at one other {varied_quantity} only", [index], others),
        ]:
            train = merge_recordings(early[k] for k in train_indices)
            test, _ = merge_recordings(late[k] for k in test_indices)
            flags[title] += flag_unfamiliar(train, test)

    noise = np.random.default_rng(0).normal(size=(20, FS)) * np.std(all_late[0])
    inactive = [np.zeros(FS), *noise[:4].round() / 1000]
    flags["white noise"] = flag_unfamiliar(all_early, noise)
    flags["an inactive channel"] = flag_unfamiliar(all_early, inactive)

    fault_types = set(map(get_fault_type, all_early[1]))
    for held_out in sorted(fault_types):
        train = merge_recordings(early, fault_types - {held_out})
        test, _ = merge_recordings(late, {held_out})
        flags[f"{held_out}, left out of training"] = flag_unfamiliar(train, test)
    return flags


def report_same_rig(run):
    rows = []
    for rig, varied_quantity, conditions in iterate_rigs(run.source):
        early, late = zip(*map(run.source.split_recordings, conditions), strict=True)
        for title, flags in flag_scenarios(early, late, varied_quantity).items():
            rows.append([rig, title, f"{sum(flags)} of {len(flags)}"])
    print_table("Recordings flagged as unfamiliar", ["rig", "recordings", "flagged"], rows)


def report_other_rigs(run):
    """Apply a model of CWRU's drive end to evenly spaced recordings of each other rig."""
    if run.quick:
        return
    by_load = [run.source.load_cwru(load) for load in protocols.CWRU_LOADS]
    model = sk.make_spectrum_pipeline(fs=FS, random_state=0)
    model.fit(*merge_recordings(map(run.source.crop_for_validation, by_load)))
    cases, rows = [*rigs.iterate_indexed_cases(), *rigs.iterate_uestc_cases()], []
    for rig in dict.fromkeys(case.rig for case in cases):
        rig_cases = [case for case in cases if case.rig == rig]
        step = math.ceil(len(rig_cases) / MAX_CASES_PER_RIG)
        results = [sk.diagnose(model, case.x, case.fs) for case in rig_cases[::step]]
        n_flagged = sum(result.unfamiliar for result in results)
        n_beyond_threshold = sum(result.distance > result.threshold for result in results)
        rows.append([rig, len(results), n_flagged, n_beyond_threshold])
    print_table("Other rigs", ["rig", "recordings", "flagged", "by the spectrum alone"], rows)


if __name__ == "__main__":
    experiments = {"flags": report_same_rig, "other_rigs": report_other_rigs}
    Run("unfamiliar", __doc__, experiments).run_experiments()
