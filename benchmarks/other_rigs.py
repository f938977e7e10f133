"""Training on CWRU's drive-end faults, and classifying the race faults of other rigs.

Every recording is resampled to 12 kHz, and comes with its nominal speed. No model is told a
bearing's geometry. HIT has CWRU's bearing, a 6205; the others have fault orders 9 to 15% lower.
The cyclic spectrum's settings were chosen on the development rigs and on simulated machines.
"""

import functools
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from benchmarks import rigs
from benchmarks.common import Run, format_percent, limit_training, print_table
from sdpkit._utils.bunch import add_rpm_channel
from sdpkit.signal._resampling import resample_signal

FS = 12_000
WINDOW_SIZE = 16_384
RACE_FAULTS = ("inner", "outer")
DEVELOPMENT_RIGS = {"uestc": "UESTC", "cwru": "CWRU's fan end"}
TEST_RIGS = {"hit": "HIT", "adi": "ADI"}


class Recordings(NamedTuple):
    X: list  # of (2, times): the signal and the speed
    y: np.ndarray


def simulate_recordings(faults, rpm):
    signals = sk.make_bearing_signals(1, faults=faults, rpm=rpm, rpm_channel=True, random_state=0)
    return Recordings(list(signals.data), signals.target)


@functools.cache
def load_training_set(source, faults):
    if source.simulated:
        return simulate_recordings(faults, rpm=1800)
    cwru = sk.fetch_cwru(loads=[0, 1, 2], faults=faults, rpm_channel=True)
    return Recordings(cwru.data, cwru.fault)


@functools.cache
def load_test_sets(source):
    """Return the race faults by rig. With `validation`, only those of the development rigs."""
    if source.simulated:
        return {"simulated": simulate_recordings(RACE_FAULTS, rpm=900)}
    names = {key: f"{name} (development)" for key, name in DEVELOPMENT_RIGS.items()}
    names = names if source.validation else TEST_RIGS | names
    cases = [
        case
        for case in rigs.load_cases()
        if case.truth in RACE_FAULTS and not case.name.endswith(":drive")
    ]
    test_sets = {}
    for key, name in names.items():
        selected = [case for case in cases if case.rig == key]
        X = [add_rpm_channel(resample_signal(case.x, case.fs, FS), case.rpm) for case in selected]
        test_sets[name] = Recordings(X, np.array([case.truth for case in selected]))
    return test_sets


def make_cyclic_pipeline(random_state):
    return make_pipeline(
        sk.OverlapSegmenter(WINDOW_SIZE),
        sk.CyclicSpectrumImager(fs=FS, rpm_channel=-1),
        sk.DCNNClassifier(random_state=random_state),
    )


MODELS = {  # each with its training classes and its channels
    "cyclic spectrum": (make_cyclic_pipeline, (*RACE_FAULTS, "ball"), slice(None)),
    "the same, without the ball class": (make_cyclic_pipeline, RACE_FAULTS, slice(None)),
    "dual stream": (sk.make_dual_stream_pipeline, (*RACE_FAULTS, "ball"), 0),
}


def score_model(source, name, seed):
    """Return the accuracy on each rig's recordings."""
    factory, faults, channels = MODELS[name]
    X, y = load_training_set(source, faults)
    model = limit_training(factory(random_state=seed), source.simulated)
    model.fit([x[channels] for x in X], y)
    return [model.score([x[channels] for x in X], y) for X, y in load_test_sets(source).values()]


def report_accuracy(run):
    test_sets = load_test_sets(run.source)
    header = ["model", *(f"{name}, {len(y)} recordings" for name, (_, y) in test_sets.items())]
    rows = [
        [name, *map(format_percent, np.transpose(run.call_per_seed(score_model, name)))]
        for name in MODELS
    ]
    print_table("Race faults of other rigs, in percent", header, rows)


if __name__ == "__main__":
    Run("other_rigs", __doc__, {"accuracy": report_accuracy}).run_experiments()
