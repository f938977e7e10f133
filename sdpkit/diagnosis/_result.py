"""The result of :func:`diagnose`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from sdpkit._utils.labels import UNKNOWN
from sdpkit.diagnosis import _assessment
from sdpkit.diagnosis._assessment import BearingCondition
from sdpkit.diagnosis._decision import FaultInterval
from sdpkit.diagnosis._vibration import HIGH_ZONES, MachineVibration
from sdpkit.signal._severity import NORMAL

MAX_PRINTED_INTERVALS = 10
REPLACED_SPEED_SETTING = "model's rpm, replaced by the file's"


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The condition of a machine in one recording: its severity, bearing and vibration.

    Attributes
    ----------
    severity : {"normal", "watch", "alarm", "danger", "unknown"}
        The machine's, from the bearing and the vibration. ``"normal"`` requires both: a healthy
        label, and zone A or B. Without the signal's unit it is therefore at best ``"unknown"``.
    summary, action : str
        The finding, such as ``"No bearing defect found; vibration in zone D"``, and what to do.
    vibration : DataFrame
        A row per sensor, indexed by channel: the ``sensor``'s name and ``unit``; ``velocity_rms``
        in mm/s and its ``zone`` of ISO 20816-3; ``amplitude_1x`` and ``amplitude_2x`` (peak, in the
        signal's unit); ``velocity_1x`` and ``velocity_2x`` (mm/s RMS); the ``dominant`` component
        with its ``dominant_fraction`` of the velocity's power, and in zones C and D its probable
        ``causes``; and the ``reason`` why the zone is unknown or only a lower bound.
    machine : named tuple
        The ``zone``, ``dominant``, ``dominant_fraction``, ``causes`` and ``reason`` of all sensors
        together, and the ``excerpt`` of up to 8 s that the report plots.
    bearing : named tuple
        The ``severity``, ``summary`` and ``action`` that follow from the label alone. With an
        envelope model, also the ``sensor`` of a detected fault and its ``amplitude``.
    time : Timestamp or None
        The date and time of the measurement.
    label : object
        The class with the highest mean probability. If that is the healthy class, but there are
        ``stretches``, it is the fault of the longest. ``"unknown"`` if an envelope model abstains.
    classes : ndarray of shape (classes,)
        The model's labels.
    proba : ndarray of shape (classes,)
        The mean of the windows' probabilities. If one of the ``stretches`` gives the label, only
        its windows count.
    unfamiliar : bool
        The recording is unlike the training data, or its label is ``"unknown"``. Either way, do not
        rely on its probabilities.
    reason : str
        Why it is unfamiliar; empty if it is not.
    distance, threshold : float
        The distance in dB from its spectrum to the nearest training recording's, and the limit
        above which it is unfamiliar. NaN for an envelope model, which compares no spectra.
    rms : ndarray of shape (channels,)
        The RMS of the model's input, without the mean, in the recording's unit.
    window_starts : ndarray of shape (windows,)
        In seconds.
    window_duration : float
        In seconds.
    window_labels : ndarray of shape (windows,)
    window_proba : ndarray of shape (windows, classes)
    window_rms : ndarray of shape (windows, channels)
    stretches : list of (label, start, stop, probability)
        The intervals in which one fault persists for five windows or more, and for a second or a
        tenth of the recording. Times are in seconds.
    clipped : list of int
        The channels that saturate at their highest or lowest value.
    evidence : DataFrame or None
        With an envelope model: the table of :meth:`FaultFrequencyClassifier.evidence` for all
        faults, in which ``row`` is the index of the recording's segment, and ``sensor`` the name of
        the channel.
    envelope : callable or None
        With an envelope model: it returns the :class:`EnvelopeSpectrumDisplay` of the segment with
        the strongest evidence, ready to ``plot``.
    settings : dict
        The recording's source and sample rate, and the model's steps.
    headline : str
        The label and its probability, preceded by the reason if the recording is unfamiliar.
    remarks : list of str
        Sentences on the vibration, the fault intervals, clipped channels and the file's speed.
    """

    label: Any
    classes: np.ndarray
    proba: np.ndarray
    unfamiliar: bool
    reason: str
    distance: float
    threshold: float
    rms: np.ndarray
    window_starts: np.ndarray
    window_duration: float
    window_labels: np.ndarray
    window_proba: np.ndarray
    window_rms: np.ndarray
    bearing: BearingCondition
    _assess_vibration: Callable[[], MachineVibration]  # deferred until it is needed; picklable
    time: pd.Timestamp | None = None
    evidence: pd.DataFrame | None = None
    envelope: Callable[[], Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    stretches: list[FaultInterval] = field(default_factory=list)
    clipped: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        severity = f"Severity: {self.severity}. {self.summary}."
        return "\n".join([self.headline, severity, *self.remarks, f"Action: {self.action}"])

    @property
    def severity(self) -> str:
        """The machine's severity."""
        return _assessment.combine_severities(self.bearing, self.machine)

    @property
    def summary(self) -> str:
        """The finding on the bearing and the vibration, as a heading."""
        return _assessment.format_summary(self.bearing, self.machine)

    @property
    def action(self) -> str:
        """The recommended action."""
        return _assessment.format_action(self.bearing, self.machine)

    @cached_property
    def machine(self) -> MachineVibration:
        """The vibration of all sensors together."""
        return self._assess_vibration()

    @cached_property
    def vibration(self) -> pd.DataFrame:
        """The levels and the dominant component of each sensor."""
        return self.machine.to_frame()

    @property
    def _duration(self) -> float:
        return self.window_starts[-1] + self.window_duration

    @property
    def remarks(self) -> list[str]:
        """Sentences on the vibration, partial fault intervals, clipping and the file's speed."""
        lines = [
            f"{label} persists from {start:.1f} to {stop:.1f} s."
            for label, start, stop, _ in self.stretches
            if stop - start < self._duration - 1e-9  # allows for rounding
        ]
        if (n_omitted := len(lines) - MAX_PRINTED_INTERVALS) > 0:
            lines[-n_omitted:] = [f"There are {n_omitted} more intervals."]
        names = [sensor.sensor for sensor in self.machine.sensors if sensor.channel in self.clipped]
        lines += [f"{n[:1].upper()}{n[1:]} is clipped, which distorts its spectrum." for n in names]
        if replaced_rpm := self.settings.get(REPLACED_SPEED_SETTING):
            lines.append(f"The file's speed replaces the model's {replaced_rpm:g} rpm.")
        return _assessment.describe_vibration(self.machine) + lines

    @property
    def headline(self) -> str:
        """The label and its probability, preceded by the reason if it is unreliable."""
        if self.unfamiliar and self.label == UNKNOWN and self.evidence is not None:
            return f"Diagnosis: unknown, because {self.reason}."
        n_agreeing = np.sum(self.window_labels == self.label)
        is_misleading = self.bearing.severity == NORMAL and self.machine.zone in HIGH_ZONES
        label = f"high vibration, with the bearing {self.label}" if is_misleading else self.label
        summary = (
            f"{label} (probability {self.proba.max():.2f}, "
            f"{n_agreeing} of {len(self.window_labels)} windows, {self._duration:.1f} s)"
        )
        warning = f"Unfamiliar recording: {self.reason}.\nDo not trust its nearest class,"
        return f"{warning if self.unfamiliar else 'Diagnosis:'} {summary}"

    def to_html(
        self, path: str | os.PathLike | None = None, *, title: str | None = None
    ) -> str | None:
        """Export a report as one self-contained HTML page. A timeline needs matplotlib.

        Parameters
        ----------
        path : path, default=None
            The file. None returns the page as a string.
        title : str, default=None
            The heading, such as the machine's name. None uses the recording's file name, if any.
        """
        from sdpkit.plotting._diagnosis_report import build_diagnosis_report

        return build_diagnosis_report(self, title).render_page(path)

    def _repr_html_(self) -> str | None:
        from sdpkit.plotting._diagnosis_report import build_diagnosis_report

        return build_diagnosis_report(self).render_fragment() if find_spec("matplotlib") else None
