"""Inference on a stream of ``(channels, times)`` blocks, with one function per model family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdpkit._utils.composition import predict_proba_or_votes
from sdpkit._utils.labels import UNKNOWN
from sdpkit._validation.arrays import Recording
from sdpkit.diagnosis._model import Branch, ModelStructure
from sdpkit.envelope import EnvelopeFeatures, FaultFrequencyClassifier
from sdpkit.preprocessing import HighPassFilter
from sdpkit.signal import _streaming
from sdpkit.signal._statistics import center_signals, find_constant_windows
from sdpkit.signal._streaming import Stream

SEGMENT_SIZE = 2**22  # samples per channel that an envelope model or an ensemble takes at once
# These steps use or forward the rate and speed of a Recording, unless these methods are overridden.
RECORDING_STEP_TYPES = (HighPassFilter, EnvelopeFeatures, FaultFrequencyClassifier)
INFERENCE_METHODS = ("transform", "predict", "predict_proba", "evidence", "assess")


class Timeline(NamedTuple):
    """The results of consecutive windows. An envelope model's windows are its segments."""

    starts: np.ndarray  # (windows,), in samples
    proba: np.ndarray  # (windows, classes)
    rms: np.ndarray  # (windows, channels)


@dataclass
class NoveltyStatistics:
    """Accumulates the input of ``NoveltyDetector.judge`` for the segmenter of one branch."""

    branch: Branch
    band_power: np.ndarray | float = 0.0  # (channels, bands), summed over the windows
    window_rms: list[np.ndarray] = field(default_factory=list)  # batches of (windows, channels)

    def add_windows(self, windows: np.ndarray) -> np.ndarray:
        """Add ``(windows, channels, times)``, and return their RMS ``(windows, channels)``."""
        band_power, rms = self.branch.input_step.reference_.measure(windows)
        self.band_power += band_power
        self.window_rms.append(rms)
        return rms

    def add_segment(self, segment: np.ndarray) -> None:
        """Add all windows of a ``(channels, times)`` segment of the model's input."""
        signal = _preprocess_signal(self.branch.preprocessing, segment)
        for _, windows in _cut_windows(_streaming.iterate_blocks([signal]), self.branch):
            self.add_windows(windows)


class Inference(NamedTuple):
    """A model's output for one recording."""

    proba: np.ndarray  # (classes,), the mean over the recording
    timeline: Timeline
    window_size: int  # of the timeline, in samples
    novelty_statistics: list[NoveltyStatistics]  # one per branch with a segmenter
    # The other fields are set by envelope models only.
    evidence: pd.DataFrame | None = None
    make_display: Callable[[], Any] | None = None  # of the envelope spectrum; picklable
    label: Any = None  # the model's own prediction, which need not be the most probable class
    abstention_reason: str = ""  # why the label is "unknown"


def run_inference(model: ModelStructure, blocks: Stream, fs: float, rpm: Any) -> Inference:
    """Apply the model to a stream at ``fs`` Hz. ``rpm`` is the argument of :func:`diagnose`."""
    if model.envelope_branches:
        return _infer_envelope_model(model, blocks, fs, rpm)
    if model.branches[0].input_step in model.steps:
        return _infer_window_pipeline(model, blocks)
    return _infer_window_ensemble(model, blocks)


def _infer_window_pipeline(model: ModelStructure, blocks: Stream) -> Inference:
    """Replace the pipeline's segmenter by streaming, and classify each window as one row."""
    branch = model.branches[0]
    later_steps = model.steps[model.n_leading_steps + 1 :]
    if all(isinstance(step, HighPassFilter) for step in branch.preprocessing):
        for step in branch.preprocessing:
            blocks = _streaming.filter_stream(blocks, step.transform)
    else:  # a step such as a decomposer is not causal, and may change the channel count
        blocks = _streaming.iterate_blocks(_preprocess_segments(branch, blocks))
    novelty, batches = NoveltyStatistics(branch), []
    for starts, windows in _cut_windows(blocks, branch):
        rms = novelty.add_windows(windows)
        proba = _predict_windows(later_steps, windows, add_window_axis=True)
        batches.append(Timeline(starts, proba, rms))
    timeline, window_size = _concatenate_timelines(batches), branch.input_step.window_size
    return Inference(timeline.proba.mean(axis=0), timeline, window_size, [novelty])


def _infer_window_ensemble(model: ModelStructure, blocks: Stream) -> Inference:
    """Classify whole segments for the result, and the longest branch window for the timeline."""
    longest = max(model.branches, key=lambda branch: branch.input_step.window_size)
    novelties = [NoveltyStatistics(branch) for branch in model.branches]
    segment_probas, batches, last_start = [], [], -1
    for offset, segment in _streaming.iterate_segments(blocks, SEGMENT_SIZE):
        for novelty in novelties:
            novelty.add_segment(segment)
        segment_probas.append(_predict_rows(model.steps, segment[None]))
        for starts, windows in _cut_windows(_streaming.iterate_blocks([segment]), longest):
            is_new = offset + starts > last_start  # the last segment overlaps the one before
            if is_new.any():
                starts, windows = offset + starts[is_new], windows[is_new]
                proba = _predict_windows(model.steps, windows, add_window_axis=False)
                batches.append(Timeline(starts, proba, center_signals(windows)[1][..., 0]))
                last_start = starts[-1]
    proba, timeline = np.concatenate(segment_probas).mean(axis=0), _concatenate_timelines(batches)
    return Inference(proba, timeline, longest.input_step.window_size, novelties)


def _infer_envelope_model(model: ModelStructure, blocks: Stream, fs: float, rpm: Any) -> Inference:
    """Classify whole segments. In an ensemble, the first envelope branch gives the evidence."""
    preprocessing, estimator, _ = model.envelope_branches[0]
    leading_steps = model.steps[: model.n_leading_steps]  # these always get an array
    remaining_steps = model.steps[model.n_leading_steps :]
    novelties = [NoveltyStatistics(branch) for branch in model.window_branches]
    labels, tables, batches, max_strength = set(), [], [], -np.inf
    for index, (start, segment) in enumerate(_streaming.iterate_segments(blocks, SEGMENT_SIZE)):
        for novelty in novelties:
            novelty.add_segment(segment)
        recording = _make_recording(model, segment, fs, rpm)
        row = replace(recording, data=_preprocess_signal(preprocessing, recording.data))
        has_overrides = _check_overrides(model, recording)
        X = [row if has_overrides else row.data]
        if estimator is model.steps[-1]:
            predicted, proba, table = estimator.assess(X)
            labels.update(predicted.tolist())
        else:
            table = estimator.evidence(X, all_faults=True)
            if table["reason"][0]:  # scikit-learn's ensembles cannot return "unknown"
                proba = _make_uniform_proba(model.steps, n_rows=1)
            elif has_overrides:
                signal = _preprocess_signal(leading_steps, recording.data)
                proba = _predict_rows(remaining_steps, [replace(recording, data=signal)])
            else:
                proba = _predict_rows(model.steps, recording.data[None])
        tables.append(table.assign(row=index))
        batches.append(Timeline(np.array([start]), proba, center_signals(segment)[1].T))
        if table["strength"][0] >= max_strength:  # the table lists the strongest fault first
            max_strength, strongest_row, strongest_table = table["strength"][0], row, tables[-1]

    label = labels.pop() if len(labels) == 1 else None
    reasons = [table["reason"][0] for table in tables if table["reason"][0]]
    abstains = len(reasons) > len(tables) / 2
    timeline = _concatenate_timelines(batches)
    # The display gets its own parameters, so that a later set_params does not change the result.
    speed_params = {"rpm": estimator.rpm, "rpm_channel": estimator.rpm_channel}
    bearing = EnvelopeFeatures(fs, estimator.orders, **speed_params)
    return Inference(
        proba=timeline.proba.mean(axis=0),
        timeline=timeline,
        window_size=segment.shape[1],
        novelty_statistics=novelties,
        evidence=pd.concat(tables, ignore_index=True),
        make_display=partial(_make_envelope_display, bearing, strongest_row, strongest_table),
        label=UNKNOWN if abstains else label,
        abstention_reason=reasons[0] if abstains else "",
    )


def _make_recording(model: ModelStructure, segment: np.ndarray, fs: float, rpm: Any) -> Recording:
    """Return a segment of the stream as a row with its sample rate and speed."""
    if np.ndim(rpm) == 0:
        return Recording(segment, fs, rpm)
    if model.speed_channel is None:  # the speed was appended to the stream
        return Recording(segment[:-1], fs, segment[-1])
    return Recording(segment, fs)  # the speed is in the model's rpm_channel


def _check_overrides(model: ModelStructure, recording: Recording) -> bool:
    """Return whether the recording overrides a parameter. Raise ValueError if that may be lost.

    A user's step or method may convert the recording to an array, or read its own ``rpm``.
    """
    branches = [b for b in model.envelope_branches if _differs_from_params(recording, b)]
    steps = [branch.input_step for branch in branches]
    steps += [step for branch in branches for step in branch.preprocessing[model.n_leading_steps :]]
    if names := {type(step).__name__ for step in steps if not _supports_recordings(step)}:
        raise ValueError(
            f"fs={recording.fs:g} or rpm={recording.rpm} differs from the model's, and the steps "
            f"{sorted(names)} may ignore these values. Do custom preprocessing before the "
            "estimator or ensemble, as in make_pipeline(step, ensemble), or set fs and rpm on the "
            "fitted envelope estimator with set_params."
        )
    return bool(branches)


def _supports_recordings(step: Any) -> bool:
    """Return whether ``step`` is one of ``RECORDING_STEP_TYPES`` with sdpkit's own methods."""
    methods = (getattr(step, name) for name in INFERENCE_METHODS if hasattr(step, name))
    return isinstance(step, RECORDING_STEP_TYPES) and all(
        method.__module__.startswith("sdpkit.") for method in methods
    )


def _differs_from_params(recording: Recording, branch: Branch) -> bool:
    """Return whether the recording's rate or speed overrides a parameter of the branch."""
    if recording.fs != branch.input_step.fs:
        return True
    if recording.rpm is None or branch.speed_channel is not None:
        return False
    return not np.array_equal(recording.rpm, branch.input_step.rpm)


def _make_envelope_display(estimator: Any, row: Recording, evidence: pd.DataFrame) -> Any:
    from sdpkit.plotting import EnvelopeSpectrumDisplay

    return EnvelopeSpectrumDisplay.from_evidence(estimator, row, evidence)


def _preprocess_signal(steps: list[Any], signal: np.ndarray) -> np.ndarray:
    """Transform one ``(channels, times)`` signal by each step in turn."""
    for step in steps:
        signal = np.asarray(step.transform(signal[None]))[0]
    return np.atleast_2d(signal)


def _preprocess_segments(branch: Branch, blocks: Stream) -> Iterator[np.ndarray]:
    """Yield consecutive chunks of the segmenter's input, by preprocessing whole segments."""
    stop = 0
    for start, segment in _streaming.iterate_segments(blocks, SEGMENT_SIZE):
        signal = _preprocess_signal(branch.preprocessing, segment)
        if signal.shape != (expected := (branch.input_step.n_features_in_, segment.shape[1])):
            raise ValueError(
                f"The steps before the segmenter must give the shape {expected}, but they change "
                f"{segment.shape} to {signal.shape}. Check the recording's channels."
            )
        yield signal[:, stop - start :]  # the last segment overlaps the one before
        stop = start + segment.shape[1]


def _cut_windows(blocks: Stream, branch: Branch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the windows of a branch's segmenter, with its overlap limited to a half."""
    size = branch.input_step.window_size
    return _streaming.iterate_windows(blocks, size, hop=max(branch.input_step.hop, size // 2))


def _predict_windows(steps: list[Any], windows: np.ndarray, add_window_axis: bool) -> np.ndarray:
    """Return ``(windows, classes)`` probabilities, which are uniform for a constant window.

    Each of ``(windows, channels, times)`` is one row. Steps after a segmenter need a window axis.
    """
    proba, has_signal = _make_uniform_proba(steps, len(windows)), ~find_constant_windows(windows)
    if has_signal.any():
        X = windows if has_signal.all() else windows[has_signal]  # a mask would copy the view
        proba[has_signal] = _predict_rows(steps, X[:, None] if add_window_axis else X)
    return proba


def _make_uniform_proba(steps: list[Any], n_rows: int) -> np.ndarray:
    n_classes = len(steps[-1].classes_)
    return np.full((n_rows, n_classes), 1 / n_classes)


def _predict_rows(steps: list[Any], X: Any) -> np.ndarray:
    """Return the ``(rows, classes)`` probabilities of a pipeline of ``steps``."""
    for step in steps[:-1]:
        X = step.transform(X)
    return predict_proba_or_votes(steps[-1], X)


def _concatenate_timelines(timelines: list[Timeline]) -> Timeline:
    return Timeline(*map(np.concatenate, zip(*timelines, strict=True)))
