"""Interleaved timing, and the rows of the tables that compare two times."""

import time

import numpy as np

from benchmarks import protocols

HEADER = ["job", "time", "against", "its time", "ratio"]


def measure_seconds(run, *jobs, repeats=7, warm_up=True):
    """Return each job's median time. Each round shuffles them, so that drift affects all alike."""
    n_rounds = 1 if run.quick else warm_up + repeats
    durations, rng = np.empty((n_rounds, len(jobs))), np.random.default_rng(0)
    for round_durations in durations:
        for index in rng.permutation(len(jobs)):
            start = time.perf_counter()
            jobs[index]()
            round_durations[index] = time.perf_counter() - start
    return np.median(durations[-repeats:], axis=0)


def format_number(value):
    """Round to three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def format_duration(seconds):
    for scale, unit in [(1, "s"), (1e3, "ms")]:
        if seconds * scale >= 1:
            return f"{format_number(seconds * scale)} {unit}"
    return f"{format_number(seconds * 1e6)} µs"


def format_speedup_row(job, seconds, peer, peer_seconds):
    ratio = f"{format_number(peer_seconds / seconds)} times as fast"
    return [job, format_duration(seconds), peer, format_duration(peer_seconds), ratio]


def format_overhead_row(job, seconds, baseline, baseline_seconds):
    ratio = f"costs {format_number(seconds / baseline_seconds)} times"
    return [job, format_duration(seconds), baseline, format_duration(baseline_seconds), ratio]


def load_training_windows(run, window_size):
    """Return 70 windows of each CWRU class at 1 hp, with their labels."""
    train, _ = run.source.split_windows_by_time(run.source.load_cwru(1), window_size)
    return protocols.take_first_per_class(train, 4) if run.quick else train
