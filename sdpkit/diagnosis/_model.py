"""The structure of a model, and the sample rate, speed and channels that it takes."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.composition import flatten_steps, has_several_outputs, list_pipeline_branches
from sdpkit._utils.labels import HEALTHY
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.parameters import check_positive
from sdpkit._validation.speed import normalize_rpm_channel
from sdpkit.envelope import EnvelopeFeatures, FaultFrequencyClassifier
from sdpkit.preprocessing import OverlapSegmenter
from sdpkit.signal._resampling import is_same_rate

INPUT_STEP_TYPES = (OverlapSegmenter, EnvelopeFeatures, FaultFrequencyClassifier)


class Branch(NamedTuple):
    """One path from a model's input to its prediction, split at the step that holds ``fs``."""

    preprocessing: list[Any]
    input_step: Any  # one of INPUT_STEP_TYPES
    later_steps: list[Any]

    @property
    def speed_channel(self) -> int | None:
        steps = [self.input_step, *_iterate_speed_imagers(self.later_steps)]
        channels = (normalize_rpm_channel(getattr(step, "rpm_channel", None)) for step in steps)
        return next((channel for channel in channels if channel is not None), None)


class SpeedSettings(NamedTuple):
    """A model's constant speed in rpm, its relative tolerance, and the line frequencies in Hz."""

    rpm: float | None
    tolerance: float
    mains: list[float]


@dataclass
class ModelStructure:
    """A model's top-level steps, of which the last may be an ensemble, and its branches."""

    steps: list[Any]
    branches: list[Branch]

    def __post_init__(self) -> None:
        self.window_branches = [
            branch for branch in self.branches if isinstance(branch.input_step, OverlapSegmenter)
        ]
        self.envelope_branches = [
            branch for branch in self.branches if branch not in self.window_branches
        ]
        # The top-level steps before the input step, or before the ensemble that contains it.
        self.n_leading_steps = min(len(self.branches[0].preprocessing), len(self.steps) - 1)
        self.is_fitted = any(hasattr(b.input_step, "n_features_in_") for b in self.branches)
        channels = (branch.speed_channel for branch in self.branches)
        self.speed_channel = next((channel for channel in channels if channel is not None), None)


def inspect_model(model: Any) -> ModelStructure:
    """Return the structure of a model. Raise ValueError unless :func:`diagnose` supports it."""
    check_is_fitted(model)
    branches = []
    for steps in list_pipeline_branches(model):
        for index, step in enumerate(steps):
            if isinstance(step, INPUT_STEP_TYPES):
                branches.append(Branch(steps[:index], step, steps[index + 1 :]))
                break
    if not (branches and hasattr(model, "predict")):
        raise ValueError(
            "model must be a classifier of signals with a sample rate: a Pipeline with an "
            "OverlapSegmenter or EnvelopeFeatures, or a FaultFrequencyClassifier. "
            f"Got a {type(model).__name__} that is none of these."
        )
    if has_several_outputs(model):
        raise ValueError(
            f"model must predict one label, but this {type(model).__name__} predicts several. Use "
            "predict_windows, or diagnose with each binary pipeline in the estimators_ of a "
            "OneVsRestClassifier."
        )
    structure = ModelStructure(list(flatten_steps(model)), branches)
    if any(branch.input_step.reference_ is None for branch in structure.window_branches):
        raise ValueError(
            "The model has no sample rate: it was fitted with fs=None. Pass fs= to the "
            "pipeline factory or to OverlapSegmenter, and fit again."
        )
    return structure


def _iterate_speed_imagers(steps: list[Any]) -> Iterator[Any]:
    """Yield the imagers that take the shaft speed, also those inside an ``ImageUnion``."""
    for step in steps:
        if hasattr(step, "image_shape_") and hasattr(step, "rpm"):
            yield step
        for member in getattr(step, "imagers_", {}).values():
            yield from _iterate_speed_imagers(list(flatten_steps(member)))


def _list_constant_speed_imagers(model: Any) -> list[Any]:
    steps = [step for branch in list_pipeline_branches(model) for step in branch]
    return [imager for imager in _iterate_speed_imagers(steps) if imager.rpm is not None]


def replace_imager_speed(model: Any, rpm: Any) -> Any:
    """Return a copy whose imagers have the speed ``rpm``, or ``model`` if none has a speed."""
    if rpm is None or not _list_constant_speed_imagers(model):
        return model
    model = deepcopy(model)
    for imager in _list_constant_speed_imagers(model):
        imager.rpm = rpm
    return model


def get_speed_settings(model: ModelStructure) -> SpeedSettings:
    """Return the speed of the first step that has one, and the first envelope step's tolerances."""
    envelope_steps = [branch.input_step for branch in model.envelope_branches]
    imagers = _iterate_speed_imagers([s for branch in model.branches for s in branch.later_steps])
    rpm = next((step.rpm for step in [*envelope_steps, *imagers] if step.rpm is not None), None)
    step = envelope_steps[0] if envelope_steps else EnvelopeFeatures()  # which has the defaults
    mains = [] if step.mains is None else np.ravel(step.mains).tolist()
    return SpeedSettings(
        rpm=None if rpm is None else check_positive("rpm", rpm),
        tolerance=check_scalar(step.speed_tolerance, "speed_tolerance", Real, min_val=0),
        mains=[check_positive("mains", frequency) for frequency in mains],
    )


def get_healthy_label(model: ModelStructure) -> Any:
    """Return the healthy class that a fitted :class:`FaultFrequencyClassifier` found, or None."""
    is_classifier = isinstance(model.steps[-1], FaultFrequencyClassifier)
    labels = getattr(model.steps[-1], "labels_", None) if is_classifier else None
    return labels[HEALTHY] if labels else None


def get_channel_names(model: ModelStructure, rpm: Any) -> list[str] | None:
    """Return the ``channel_names`` to read, without the speed channel if ``rpm`` replaces it."""
    for branch in model.branches if keeps_channels(model) else []:
        if branch.input_step.channel_names is not None:
            names = list(map(str, branch.input_step.channel_names))
            if names and rpm is not None and model.speed_channel is not None:
                del names[model.speed_channel]
            return names
    return None


def count_channels(model: ModelStructure, rpm: Any) -> int | None:
    """Return the channel count that the recording must have, or None if it is not known."""
    preprocessing, input_step, _ = model.branches[0]
    first_step = [*preprocessing, input_step][0]
    if isinstance(first_step, (RowEstimator, *INPUT_STEP_TYPES)):
        n_channels = getattr(first_step, "n_features_in_", None)
    else:  # a user's step may split each channel, and its n_features_in_ may count samples
        n_channels = 1 if getattr(input_step, "n_features_in_", None) == 1 else None
    lacks_speed_channel = rpm is not None and model.speed_channel is not None
    return None if n_channels is None else n_channels - lacks_speed_channel


def keeps_channels(model: ModelStructure) -> bool:
    """Return whether the input step gets the recording's channels, and not a decomposer's modes."""
    n_channels = getattr(model.branches[0].input_step, "n_features_in_", None)
    return n_channels is None or count_channels(model, rpm=None) in (None, n_channels)


def resolve_sample_rates(model: ModelStructure, fs: float | None) -> tuple[float, float]:
    """Return the recording's sample rate and the rate at which it is analysed, in Hz."""
    rates = [branch.input_step.fs for branch in model.branches]
    model_fs = rates[0]
    if not model.is_fitted and fs is None:
        fs = model_fs  # without training data, the parameter describes the recording
    if fs is None:
        raise ValueError("The recording's sample rate is unknown. Pass fs= in Hz.")
    if not model.is_fitted:
        return fs, fs
    if None in rates or not all(is_same_rate(rate, model_fs) for rate in rates):
        raise ValueError(f"The model's steps have the sample rates {rates}. Give all the same fs.")
    if fs >= model_fs or is_same_rate(fs, model_fs):
        return fs, model_fs
    if model.window_branches or any(branch.preprocessing for branch in model.branches):
        raise ValueError(
            f"The recording's rate is {fs:g} Hz, below the model's {model_fs:g} Hz, so it lacks "
            f"frequencies that the model relies on. Fit a model to data resampled to {fs:g} Hz."
        )
    return fs, fs  # envelope features do not depend on the sample rate


def resolve_speed_channel(model: ModelStructure, rpm: Any) -> int | None:
    """Return the channel of the stream that holds the speed, if one does.

    It is the model's ``rpm_channel``. Without one, a speed per sample is appended to the stream.
    """
    if np.ndim(rpm) == 0 or all(b.speed_channel is not None for b in model.envelope_branches):
        return model.speed_channel
    if model.is_fitted or model.speed_channel is not None:
        raise ValueError(
            "This model was fitted with one speed for a whole recording, but rpm has the shape "
            f"{np.shape(rpm)}. Give rpm as a number, or fit with rpm_channel=-1 to track a speed "
            "that varies."
        )
    return -1


def list_settings(model: ModelStructure, fs: float, rpm: Any) -> dict[str, Any]:
    """Return the first branch's steps and input parameters, with the rate and speed in effect."""
    preprocessing, input_step, later_steps = model.branches[0]
    names = ", ".join(type(step).__name__ for step in [*preprocessing, input_step, *later_steps])
    settings = {"steps": names} | input_step.get_params(deep=False) | {"fs": fs}
    if rpm is not None and model.envelope_branches:
        settings["rpm"] = f"{np.min(rpm):g} to {np.max(rpm):g}" if np.ndim(rpm) else rpm
    return {name: value for name, value in settings.items() if value is not None}
