"""Mapping between the labels in ``y`` and the names ``"healthy"``, ``"inner"`` and so on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sdpkit._utils.labels import HEALTHY, is_healthy_label, normalize_label

FIRST_LABEL_BIAS = 0.5  # in arcsinh(strength): the first label is healthy unless clearly worse


def list_healthy_labels(labels: list[Any], healthy_label: Any) -> list[Any]:
    """Return the sorted ``labels`` that may mean healthy. Raise ValueError if there is none."""
    # scikit-learn's meta-estimators encode the labels as 0, 1, 2 and so on, in alphabetical order.
    is_encoded = labels == list(range(len(labels)))
    if is_encoded and (healthy_label is None or isinstance(healthy_label, str)):
        return labels
    if healthy_label is None:
        matches = [label for label in labels if is_healthy_label(label)]
    else:
        matches = [label for label in labels if label == healthy_label]
    if not matches:
        expected = "0 or a name such as 'healthy'" if healthy_label is None else repr(healthy_label)
        raise ValueError(
            f"y must contain the label of the healthy rows ({expected}), but its labels are "
            f"{labels}. Specify it with healthy_label=, or omit y if all rows are healthy."
        )
    return matches


def select_healthiest_label(labels: Sequence[Any], y: np.ndarray, strengths: np.ndarray) -> Any:
    """Return the one of ``labels`` whose rows have the lowest ``(rows, faults)`` strengths."""
    damage = [np.mean(np.arcsinh(strengths[y == label].max(axis=1))) for label in labels]
    damage[0] -= FIRST_LABEL_BIAS
    return labels[int(np.argmin(damage))]


def match_labels(
    y: np.ndarray, healthy_label: Any, margins: Mapping[str, np.ndarray]
) -> dict[str, Any] | None:
    """Map ``"healthy"`` and the faults to labels, or return None if ``y`` has no usable faults.

    String labels match by name. Otherwise a fault gets the label in whose rows it is detected most
    often. ``margins`` holds each fault's ``(rows,)`` strengths minus its threshold.
    """
    fault_labels = [label for label in np.unique(y).tolist() if label != healthy_label]
    if not fault_labels:
        return None
    mapping = {HEALTHY: healthy_label}
    if isinstance(healthy_label, str):
        faults = {normalize_label(fault): fault for fault in margins}
        if not all(normalize_label(label) in faults for label in fault_labels):
            return None
        return mapping | {faults[normalize_label(label)]: label for label in fault_labels}
    for fault, margin in margins.items():
        detection_rates = [np.mean(margin[y == label] > 0) for label in fault_labels]
        if max(detection_rates) > 0:
            mapping[fault] = fault_labels[int(np.argmax(detection_rates))]
    return mapping


def build_label_matrix(
    names: np.ndarray, classes: np.ndarray, mapping: Mapping[str, Any]
) -> np.ndarray:
    """Return the ``(names, classes)`` matrix that converts probabilities to the labels of ``y``.

    An unmapped fault is divided equally among the unmapped classes, or else among all faulty ones.
    """
    is_unmapped = ~np.isin(classes, list(mapping.values()))
    fallback = is_unmapped if is_unmapped.any() else classes != mapping[HEALTHY]
    matrix = np.array([classes == mapping[name] if name in mapping else fallback for name in names])
    return matrix / matrix.sum(axis=1, keepdims=True)
