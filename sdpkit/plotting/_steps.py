"""Lookup of the pipeline step that a display plots, and of the sample rate."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import flatten_steps
from sdpkit.preprocessing import OverlapSegmenter


def split_at_step(estimator: Any, attribute: str, expected: str) -> tuple[list[Any], Any]:
    """Return the steps before the first that has ``attribute``, and that step.

    ``expected`` describes the step in the error that is raised if there is none.
    """
    steps = list(flatten_steps(estimator))
    for index, step in enumerate(steps):
        if hasattr(step, attribute):
            return steps[:index], step
    raise make_missing_step_error(estimator, expected)


def split_at_network(estimator: Any) -> tuple[list[Any], Any]:
    """Return the steps before the fitted network classifier, and that classifier."""
    check_is_fitted(estimator)
    expected = "a TorchClassifier, a DCNNClassifier or a DualStreamCNNSVC"
    steps = list(flatten_steps(estimator))
    for index, step in enumerate(steps):
        network = next(flatten_steps(getattr(step, "estimator_", step)))  # as in a NetworkEmbedder
        if hasattr(network, "network_"):
            return steps[:index], network
    raise make_missing_step_error(estimator, expected)


def find_sample_rate(steps: list[Any]) -> float | None:
    """Return the segmenter's ``fs`` in Hz, which :func:`diagnose` uses, or else another step's."""
    segmenters = [step for step in steps if isinstance(step, OverlapSegmenter)]
    return next((step.fs for step in segmenters + steps if getattr(step, "fs", None)), None)


def make_missing_step_error(estimator: Any, expected: str) -> ValueError:
    """Return the error for an estimator without the ``expected`` step."""
    actual = ", ".join(type(step).__name__ for step in flatten_steps(estimator))
    return ValueError(
        f"This display needs {expected} as estimator, or a pipeline with one, but got: {actual}."
    )
