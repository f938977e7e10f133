"""The decision rules of :func:`diagnose`: sustained faults, the label, and novelty."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sdpkit._utils.labels import is_healthy_label
from sdpkit._validation.parameters import check_choice
from sdpkit.diagnosis._inference import Inference, NoveltyStatistics

# A fault interval has at least this many windows, since one impact affects two or three.
MIN_INTERVAL_WINDOWS = 5
# It lasts at least this many seconds, or this fraction of the recording if that is shorter.
MIN_INTERVAL_SECONDS, MIN_INTERVAL_FRACTION = 1.0, 0.1
# Its odds of fault against healthy exceed this, since an uncertain model's errors come in runs too.
MIN_INTERVAL_ODDS = 3
# The label's probability is at least this fraction of the way from chance to 1.
MIN_CONFIDENCE = 0.15


class FaultInterval(NamedTuple):
    """A class that persists from ``start`` to ``stop``, in seconds, with its mean probability."""

    label: Any
    start: float
    stop: float
    probability: float


class FaultRun(NamedTuple):
    """A fault interval as indices."""

    class_index: int
    windows: slice


class Decision(NamedTuple):
    """A recording's label and ``(classes,)`` probabilities."""

    label: Any
    proba: np.ndarray
    intervals: list[FaultInterval]
    low_confidence_reason: str
    is_healthy: bool  # whether the label is a healthy class
    fault_probability: float | None  # of all other classes; None without a healthy class


class Novelty(NamedTuple):
    """The result of ``NoveltyDetector.judge``, with the distance and its threshold in dB."""

    distance: float = np.nan
    threshold: float = np.nan
    reason: str = ""


def assess_novelty(statistics: list[NoveltyStatistics], false_alarm_rate: float | None) -> Novelty:
    """Return the result of the branch to which the recording is most familiar.

    One branch suffices, since an ensemble's members are fitted to different training subsets.
    """
    results = []
    for entry in statistics:
        detector, rms = entry.branch.input_step.reference_, np.concatenate(entry.window_rms)
        results.append(Novelty(*detector.judge(entry.band_power, rms, false_alarm_rate)))
    return min(results, key=lambda item: (bool(item.reason), item.distance), default=Novelty())


def decide_label(
    inference: Inference, classes: list, is_healthy: np.ndarray, fs: float
) -> Decision:
    """Choose the most probable class, unless it is healthy and a fault is sustained."""
    is_envelope_model = inference.evidence is not None
    window_proba = inference.timeline.proba
    starts, duration = inference.timeline.starts / fs, inference.window_size / fs
    min_windows = 1 if is_envelope_model else MIN_INTERVAL_WINDOWS  # one segment is long enough
    runs = []
    if not inference.abstention_reason:
        runs = find_fault_runs(window_proba, is_healthy, starts, duration, min_windows)
    intervals = [
        FaultInterval(
            label=classes[class_index],
            start=float(starts[windows][0]),
            stop=float(starts[windows][-1] + duration),
            probability=float(window_proba[windows, class_index].mean()),
        )
        for class_index, windows in runs
    ]

    label, proba = classes[inference.proba.argmax()], inference.proba
    if inference.label is not None:
        label = inference.label
    elif runs and is_healthy[proba.argmax()]:
        longest = max(runs, key=lambda run: run.windows.stop - run.windows.start)
        label, proba = classes[longest.class_index], window_proba[longest.windows].mean(axis=0)

    interval_probas = [interval.probability for interval in intervals if interval.label == label]
    confidence = max([proba.max(), *interval_probas])
    reason = ""
    if not is_envelope_model and confidence < MIN_CONFIDENCE + (1 - MIN_CONFIDENCE) / len(classes):
        reason = f"the confidence is low: the highest probability is {proba.max():.2f}"
    has_healthy_label = label in compress(classes, is_healthy)
    fault_probability = 1 - float(proba[is_healthy].sum()) if is_healthy.any() else None
    return Decision(label, proba, intervals, reason, has_healthy_label, fault_probability)


def find_fault_runs(
    proba: np.ndarray, is_healthy: np.ndarray, starts: np.ndarray, duration: float, min_windows: int
) -> list[FaultRun]:
    """Return the sustained faults in ``(windows, classes)`` probabilities, in order of time.

    ``is_healthy`` is ``(classes,)``. The windows' ``starts`` and ``duration`` are in seconds.
    Windows that alternate between faults form one run, of the most probable fault.
    """
    min_seconds = min(MIN_INTERVAL_SECONDS, MIN_INTERVAL_FRACTION * (starts[-1] + duration))
    hop = starts[1] - starts[0] if len(starts) > 1 else duration
    min_length = max(min_windows, int(np.ceil((min_seconds - duration) / hop)) + 1)
    predicted = proba.argmax(axis=1)
    is_faulty = ~is_healthy[predicted]
    runs = [
        FaultRun(class_index, windows)
        for class_index in np.unique(predicted[is_faulty]).tolist()
        for windows in _find_true_runs(predicted == class_index, min_length)
    ]
    if is_healthy.any():
        for windows in _find_true_runs(is_faulty, min_length):
            if not any(windows.start < old.stop and old.start < windows.stop for _, old in runs):
                fault_totals = proba[windows].sum(axis=0) * ~is_healthy
                runs.append(FaultRun(int(fault_totals.argmax()), windows))

    def has_high_odds(run: FaultRun) -> bool:
        fault_total = proba[run.windows][:, ~is_healthy].max(axis=1).sum()
        return fault_total > MIN_INTERVAL_ODDS * proba[run.windows][:, is_healthy].sum()

    return sorted(filter(has_high_odds, runs), key=lambda run: run.windows.start)


def _find_true_runs(mask: np.ndarray, min_length: int) -> list[slice]:
    """Return the runs of at least ``min_length`` true values, after a majority filter that long."""
    odd_length = min_length | 1
    smoothed = uniform_filter1d(mask.astype(float), odd_length, mode="mirror") > 0.5
    edges = np.flatnonzero(np.diff(smoothed, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [slice(start, stop) for start, stop in edges if mask[start:stop].sum() >= min_length]


def mark_healthy_classes(classes: list, healthy_label: Any) -> np.ndarray:
    """Return a ``(classes,)`` mask of ``healthy_label``, or without it of the common names."""
    if healthy_label is None:
        return np.array([is_healthy_label(label) for label in classes])
    check_choice("healthy_label", healthy_label, classes)
    return np.array([label == healthy_label for label in classes])
