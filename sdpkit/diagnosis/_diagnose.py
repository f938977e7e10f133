"""Diagnosis of one new recording with a model."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sdpkit._validation.parameters import check_positive
from sdpkit.diagnosis import _model, _recording
from sdpkit.diagnosis._assessment import assess_bearing
from sdpkit.diagnosis._decision import assess_novelty, decide_label, mark_healthy_classes
from sdpkit.diagnosis._inference import SEGMENT_SIZE, run_inference
from sdpkit.diagnosis._measurement import VibrationMeter
from sdpkit.diagnosis._result import REPLACED_SPEED_SETTING, Diagnosis
from sdpkit.diagnosis._stated_speed import select_file_speed
from sdpkit.diagnosis._vibration import assess_vibration, check_machine_class
from sdpkit.signal._resampling import resample_stream
from sdpkit.signal._streaming import Stream


def diagnose(
    model: Any,
    recording: Any,
    fs: float | None = None,
    *,
    rpm: Any = None,
    unit: str | Sequence[str | None] | None = None,
    group: int | None = None,
    support: str | None = None,
    time: Any = None,
    channels: str | int | Sequence[str | int] | None = None,
    false_alarm_rate: float | None = None,
    healthy_label: Any = None,
) -> Diagnosis:
    """Diagnose the bearing and assess the vibration, in one recording of any length.

    A higher rate is resampled to the model's. Windows cover the whole recording, with the
    segmenter's overlap but at most a half. An envelope model or an ensemble takes the recording
    whole, or in segments of about four million samples whose probabilities are averaged.

    Parameters
    ----------
    model : classifier
        A fitted pipeline that was given ``fs``, or a :class:`FaultFrequencyClassifier`. It may be
        wrapped in a search, ``FrozenEstimator``, or a meta-estimator that predicts one label, such
        as ``CalibratedClassifierCV`` or ``VotingClassifier``. It is not modified.
    recording : path, Bunch, array-like or iterable of arrays
        A file; the result of :func:`read_recording`; ``(times,)`` or ``(channels, times)``; or
        consecutive chunks of that shape, which give the same result as the whole.
    fs : float, default=None
        The recording's sample rate in Hz, unless the file stores it. For a classifier that was
        never fitted, the default is its ``fs``.
    rpm : float or array of shape (times,), default=None
        This recording's shaft speed in rpm. It replaces the model's ``rpm``, or the speed channel,
        which the recording then lacks. None uses the speed that the file states, unless that agrees
        with the model's. A model that takes no speed needs it only for the dominant component.
    unit : str or sequence, default=None
        The signal's unit of acceleration, velocity or displacement, such as ``"g"`` or ``"mm/s"``,
        or one per sensor. A file's own units need no argument, and must not contradict it.
    group : {1, 2}, default=None
        The machine group of ISO 20816-3: 1 is above 300 kW, and 2 is from 15 to 300 kW. None uses
        the more lenient zone boundaries.
    support : {"rigid", "flexible"}, default=None
        It is rigid if the lowest natural frequency is at least 25% above the shaft frequency. None
        uses the more lenient zone boundaries.
    time : datetime-like, default=None
        The date and time of the measurement, for the report. None uses the file's start time.
    channels : str, int or sequence of them, default=None
        For a path, as in :func:`read_recording`. None selects the model's ``channel_names``.
    false_alarm_rate : float, default=None
        The fraction of recordings like the training ones that may be flagged as unfamiliar. None
        uses that of the segmenter's :class:`NoveltyDetector`, which is 0.02 by default. With ``n``
        training recordings, a rate below ``1 / (n + 1)`` is extrapolated.
    healthy_label : object, default=None
        The model's healthy class, which a sustained fault overrides as the label. None recognises
        0 and the common names, such as ``"Normal"``.

    Returns
    -------
    diagnosis : Diagnosis
        The severity, the predicted label, its timeline and the vibration. Print it for a summary.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> import sdpkit as sk
    >>> train = sk.make_bearing_signals(n_per_class=2, random_state=0)
    >>> model = make_pipeline(
    ...     sk.OverlapSegmenter(1024, fs=train.fs),
    ...     sk.STFTImager(image_size=16, flatten=True),
    ...     sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
    ... ).fit(train.data, train.target)
    >>> new = sk.make_bearing_signals(n_per_class=1, faults=["outer"], random_state=1)
    >>> result = diagnose(model, new.data[0], fs=new.fs)
    >>> result.label, result.unfamiliar
    ('outer', False)
    """
    if false_alarm_rate is not None:
        check_positive("false_alarm_rate", false_alarm_rate, maximum=0.5)
    machine_class = check_machine_class(group, support)
    structure = _model.inspect_model(model)
    source = _recording.open_recording(
        recording, fs, channels, _model.get_channel_names(structure, rpm)
    )
    time = _recording.resolve_time(time, source)
    speed = _model.get_speed_settings(structure)
    settings: dict[str, Any] = {}
    if source.filename:
        settings["recording"] = os.path.basename(source.filename)
    if rpm is None and structure.speed_channel is None:
        rpm = select_file_speed(recording, source.fields, speed.rpm, speed.tolerance)
        if rpm is not None and speed.rpm:
            settings[REPLACED_SPEED_SETTING] = speed.rpm
    if rpm is not None:
        structure = _model.inspect_model(_model.replace_imager_speed(model, rpm))
    fs, analysis_fs = _model.resolve_sample_rates(structure, source.fs)
    speed_channel = _model.resolve_speed_channel(structure, rpm)

    # The stream is lazy: it is read, and `clipped` and `meter` are filled, during inference.
    clipped: set[int] = set()
    blocks, meter = _open_measured_stream(source, structure, fs, rpm, unit)
    blocks = resample_stream(_recording.record_clipping(blocks, clipped), fs, analysis_fs)
    inference = run_inference(structure, blocks, analysis_fs, rpm)

    classes, timeline = np.asarray(model.classes_), inference.timeline
    novelty = assess_novelty(inference.novelty_statistics, false_alarm_rate)
    if healthy_label is None:
        healthy_label = _model.get_healthy_label(structure)
    is_healthy = mark_healthy_classes(classes.tolist(), healthy_label)
    decision = decide_label(inference, classes.tolist(), is_healthy, analysis_fs)
    reason = inference.abstention_reason or novelty.reason or decision.low_confidence_reason
    evidence, units = inference.evidence, dict(zip(meter.sensors, meter.units, strict=True))
    if evidence is not None:
        sensors = meter.sensors if _model.keeps_channels(structure) else {}
        evidence["sensor"] = [sensors.get(k, f"channel {k}") for k in evidence["channel"].tolist()]
    window_rms = timeline.rms
    if speed_channel is not None:
        clipped.discard(speed_channel % window_rms.shape[1])
        window_rms = np.delete(window_rms, speed_channel, axis=1)
    duration = (timeline.starts[-1] + inference.window_size) / analysis_fs
    settings |= {"sample rate (Hz)": fs, "duration (s)": duration}
    settings |= {"machine group": group, "support": support}
    return Diagnosis(
        label=decision.label,
        classes=classes,
        proba=decision.proba,
        unfamiliar=bool(reason),
        reason=reason,
        distance=novelty.distance,
        threshold=novelty.threshold,
        rms=np.sqrt(np.mean(window_rms**2, axis=0)),
        window_starts=timeline.starts / analysis_fs,
        window_duration=inference.window_size / analysis_fs,
        window_labels=classes[timeline.proba.argmax(axis=1)],
        window_proba=timeline.proba,
        window_rms=window_rms,
        bearing=assess_bearing(decision, bool(reason), evidence, units),
        _assess_vibration=partial(assess_vibration, meter, clipped, machine_class),
        time=time,
        evidence=evidence,
        envelope=inference.make_display,
        settings=settings | _model.list_settings(structure, analysis_fs, rpm),
        stretches=decision.intervals,
        clipped=sorted(clipped),
    )


def _open_measured_stream(
    source: _recording.Source, model: _model.ModelStructure, fs: float, rpm: Any, unit: Any
) -> tuple[Stream, VibrationMeter]:
    """Return the model's input at the recording's rate ``fs``, and the meter that it passes."""
    speed, model_channel = (
        _model.get_speed_settings(model),
        _model.resolve_speed_channel(model, rpm),
    )
    names, units = _recording.describe_sensors(source, unit, model_channel if rpm is None else None)
    blocks = _recording.stream_signal(source.signal, _model.count_channels(model, rpm))
    # The meter reads a varying speed from a channel, which a model without a speed does not get.
    channel = -1 if model_channel is None and np.ndim(rpm) else model_channel
    if rpm is not None and channel is not None:
        blocks = _recording.insert_speed_channel(blocks, np.asarray(rpm, float), channel)
    elif rpm is not None:
        speed = speed._replace(rpm=check_positive("rpm", np.asarray(rpm).item()))
    meter = VibrationMeter(fs, names, units, speed.rpm, channel, speed.tolerance, speed.mains)
    if model.envelope_branches:  # these hold a segment anyway, so its measurement can be deferred
        meter.buffer_size = SEGMENT_SIZE
    blocks = meter.measure_stream(blocks)
    return blocks if channel == model_channel else (block[:-1] for block in blocks), meter
