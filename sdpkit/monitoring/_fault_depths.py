"""The healthy modulation depths at the bearing's fault frequencies, and increases over them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from sdpkit._utils.registry import TYPE_REGISTRY, saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._validation.arrays import Recording
from sdpkit._validation.speed import MIN_REVOLUTIONS, get_row_speed
from sdpkit.envelope import FaultFrequencyClassifier
from sdpkit.monitoring import _tuning
from sdpkit.monitoring._features import Machine


class Evidence(NamedTuple):
    """The columns of :meth:`FaultFrequencyClassifier.evidence` with these names."""

    fault: str
    strength: float
    threshold: float
    depth: float
    trace_depth: float
    frequency: float


class Indicator(NamedTuple):
    """A condition indicator divided by its alarm limit, and its description."""

    value: float
    reason: str
    affects_alarm: bool = True


class FaultDetection(NamedTuple):
    """The result of one sensor's envelope analysis."""

    depths: list[float] | None = None  # by the faults' sorted names; None without an analysis
    fault: str = ""
    indicator: Indicator = Indicator(0.0, "")


def _add_initial_classifier(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Add the classifier that version 1 created with its defaults, migrated like a saved one."""
    defaults: dict[str, Any] = {
        "false_alarm_rate": 0.02,
        "speed_tolerance": 0.07,
        "slip": 0.025,
        "mains": (50, 60),
    }
    classifier_state: dict[str, Any] = {}
    for upgrade in TYPE_REGISTRY["FaultFrequencyClassifier"].upgrades:
        upgrade(defaults, classifier_state)
    params["classifier"] = FaultFrequencyClassifier(**defaults)
    vars(params["classifier"]).update(classifier_state)


@saved_as("fault_watch", upgrades=[_add_initial_classifier])
@dataclass(eq=False, repr=False)
class FaultDepthBaseline:
    """The ``DEPTH_QUANTILES`` of the healthy modulation depths, by channel and fault."""

    depths: dict[int, dict[str, list[float]]] = field(default_factory=dict)
    margin: float = 1.25  # the alarm limit, as a multiple of the upper quantile
    # Never fitted: it holds the envelope analysis's parameters and tuning, so that they are saved.
    classifier: FaultFrequencyClassifier = field(default_factory=FaultFrequencyClassifier)
    # A fault's depth must exceed this multiple of the upper quantile, and in any case the median.
    detection_margin: float = 0.0

    def fit(self, rows: Sequence[np.ndarray], machine: Machine) -> Self:
        """Measure the depths in healthy ``(channels, times)`` rows."""
        indices = select_evenly_spaced_indices(len(rows), _tuning.MAX_ENVELOPE_SNAPSHOTS)
        for channel in machine.channels:
            results = (self._compute_evidence(rows[index], channel, machine) for index in indices)
            if depths := [_sort_depths(evidence) for evidence in results if evidence]:
                quantiles = np.quantile(depths, _tuning.DEPTH_QUANTILES, axis=0).T.tolist()
                faults = sorted(machine.orders or ())
                self.depths[channel] = dict(zip(faults, quantiles, strict=True))
        self.detection_margin = 1.0
        return self

    def detect_fault(self, row: np.ndarray, channel: int, machine: Machine) -> FaultDetection:
        """Return a channel's depths, and its strongest fault if it is significant and has grown."""
        if not (evidence := self._compute_evidence(row, channel, machine)):
            return FaultDetection()
        depths, best = _sort_depths(evidence), evidence[0]
        median_depth, upper_depth = self.depths.get(channel, {}).get(best.fault, (0, 0))
        min_depth = max(median_depth, self.detection_margin * upper_depth)
        if best.strength <= best.threshold or best.depth <= min_depth:
            return FaultDetection(depths)
        limit = max(self.margin * upper_depth, best.trace_depth)
        reason = (
            f"the {best.fault!r} modulation depth at {best.frequency:.1f} Hz is {best.depth:.2f}"
        )
        return FaultDetection(depths, best.fault, Indicator(best.depth / limit, reason))

    def _compute_evidence(self, row: np.ndarray, channel: int, machine: Machine) -> list[Evidence]:
        """Return each fault's evidence, strongest first: none without orders or revolutions."""
        if machine.orders is None:
            return []
        rpm = get_row_speed(machine.rpm, machine.rpm_channel, machine.fs, row, 0)
        if row.shape[1] / machine.fs * np.mean(rpm) / 60 < MIN_REVOLUTIONS:
            return []
        classifier = copy(self.classifier)  # keeps tuning_
        classifier.orders = machine.orders
        table = classifier.evidence([Recording(row[[channel]], machine.fs, rpm)], all_faults=True)
        columns = [table.columns.get_loc(name) for name in Evidence._fields]
        return [Evidence(*entry) for entry in table.to_numpy()[:, columns]]


def _sort_depths(evidence: list[Evidence]) -> list[float]:
    return [entry.depth for entry in sorted(evidence)]
