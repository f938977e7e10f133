"""The results for a fault, a channel and a row, and the evidence table."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from sdpkit._utils.labels import UNKNOWN

MAX_ABSTENTION_RATE = 0.1  # a cause that affects more of the training rows is normal for a machine
INVALID_SIGNAL = "invalid signal"


class FaultEvidence(NamedTuple):
    """One fault in one channel. :meth:`FaultFrequencyClassifier.evidence` documents the fields."""

    channel: int = 0  # set by aggregate_channels, like the threshold
    fault: str = UNKNOWN
    strength: float = 0.0
    threshold: float = 0.0
    depth: float = 0.0
    amplitude: float = 0.0
    trace_depth: float = 0.0
    height_db: float = 0.0
    rpm: float = 0.0
    band_low: float = 0.0
    band_high: float = 0.0
    expected_frequency: float = 0.0
    frequency: float = 0.0
    order: float = 0.0
    harmonics: tuple[float, ...] = ()
    sidebands: tuple[float, ...] = ()

    @property
    def margin(self) -> float:
        """The strength minus the threshold, which is positive for a detected fault."""
        return self.strength - self.threshold


class ChannelAnalysis(NamedTuple):
    """All faults in one channel."""

    evidence: dict[str, FaultEvidence]
    defect: str  # why the signal is invalid, if it is; then the strengths are zero
    abstention_reasons: dict[str, str]  # by cause; they apply only if no fault is detected
    features: dict[str, float]  # for EnvelopeFeatures

    @property
    def max_strength(self) -> float:
        """The strength of the strongest fault."""
        return max(evidence.strength for evidence in self.evidence.values())


type RowAnalysis = dict[int, ChannelAnalysis]  # by channel index


class RowResult(NamedTuple):
    """All faults in one row, each from the channel in which it is strongest."""

    evidence: list[FaultEvidence]  # by descending margin
    reason: str = ""  # why the row is unknown, if it is
    cause: str = ""  # of that reason: INVALID_SIGNAL, or a key of abstention_reasons

    def get_margins(self, names: Iterable[str]) -> list[float]:
        """Return the margin of each named fault, and 0 for ``"healthy"``."""
        margins = {entry.fault: entry.margin for entry in self.evidence}
        return [margins.get(name, 0.0) for name in names]


def find_detected_fault(evidence: Mapping[str, FaultEvidence], threshold: float) -> str:
    """Return the strongest fault if it exceeds ``threshold``, or else an empty string."""
    strongest = max(evidence.values(), key=lambda entry: entry.strength)
    return strongest.fault if strongest.strength > threshold else ""


def aggregate_channels(
    row: RowAnalysis, thresholds: Mapping[str, float], ignored_causes: Collection[str] = ()
) -> RowResult:
    """Combine a row's channels: any one can detect a fault, but ``"healthy"`` requires all."""
    valid = {channel: analysis for channel, analysis in row.items() if not analysis.defect} or row
    evidence = []
    for fault, threshold in thresholds.items():
        best = max(valid, key=lambda channel: row[channel].evidence[fault].strength)
        evidence.append(row[best].evidence[fault]._replace(channel=best, threshold=threshold))
    evidence.sort(key=lambda entry: -entry.margin)

    reasons = [
        (channel, analysis.defect, INVALID_SIGNAL)
        for channel, analysis in row.items()
        if analysis.defect
    ]
    reasons += [
        (channel, reason, cause)
        for channel, analysis in valid.items()
        for cause, reason in analysis.abstention_reasons.items()
        if cause not in ignored_causes
    ]
    if not reasons or evidence[0].margin > 0:
        return RowResult(evidence)
    channel, reason, cause = reasons[0]
    prefix = f"on channel {channel}, " if len(row) > 1 else ""
    return RowResult(evidence, prefix + reason, cause)


def find_frequent_causes(
    rows: Sequence[RowAnalysis], causes: Iterable[str], max_strength: float = math.inf
) -> list[str]:
    """Return the ``causes`` of abstention that affect over ``MAX_ABSTENTION_RATE`` of the rows.

    A row with a fault above ``max_strength`` is not affected.
    """
    counts = Counter[str]()
    for channels in (row.values() for row in rows):
        if max(channel.max_strength for channel in channels) <= max_strength:
            counts.update(set().union(*(channel.abstention_reasons for channel in channels)))
    return [cause for cause in causes if counts[cause] > MAX_ABSTENTION_RATE * len(rows)]


def build_evidence_table(results: Sequence[RowResult], all_faults: bool) -> pd.DataFrame:
    """Return the table that :meth:`FaultFrequencyClassifier.evidence` documents."""
    records = []
    for row, (evidence, reason, _) in enumerate(results):
        top, listed = evidence[0], [entry for entry in evidence if all_faults or entry.margin > 0]
        if reason and not all_faults:
            listed = [FaultEvidence(top.channel, UNKNOWN, threshold=top.threshold, rpm=top.rpm)]
        records += [(row, *entry, reason) for entry in listed]
    return pd.DataFrame(records, columns=["row", *FaultEvidence._fields, "reason"])
