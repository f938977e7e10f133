"""The transfer of a pretrained network's weights to a module for other classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sdpkit._utils.composition import flatten_steps
from sdpkit.classification._torch_module import TrainedNetwork, convert_to_arrays, load_weights

MAX_REPORTED_WEIGHTS = 3  # in an error message


class PretrainedWeights(NamedTuple):
    """A state dict of NumPy arrays, and the labels of its outputs, which are empty if unknown."""

    weights: dict[str, np.ndarray]
    classes: list[Any]


def check_pretrained(pretrained: Any) -> PretrainedWeights:
    """Return the weights of a state dict, or of the first fitted network classifier in a model."""
    if isinstance(pretrained, Mapping):
        return PretrainedWeights(convert_to_arrays(pretrained), [])
    if not hasattr(pretrained, "get_params"):
        raise ValueError(
            "pretrained must be a fitted classifier or pipeline, such as load_model(path), or a "
            f"state dict, such as module.state_dict(). Got a {type(pretrained).__name__}."
        )
    for step in flatten_steps(pretrained):
        network = next(flatten_steps(getattr(step, "estimator_", step)))  # as in a NetworkEmbedder
        if hasattr(network, "network_") and network.__sklearn_is_fitted__():
            return PretrainedWeights(network.network_.weights, network.classes_.tolist())
    raise ValueError(
        f"pretrained must hold a fitted network, but the {type(pretrained).__name__} has none. "
        "A search clones the values in its grid, so wrap a model there in FrozenEstimator."
    )


def transfer_weights(
    pretrained: PretrainedWeights, module: Any, classes: list[Any], class_axes: Mapping[str, int]
) -> None:
    """Load the pretrained weights into ``module``, whose outputs are ``classes``.

    ``class_axes`` names the weights that depend on the class count, each with the axis that does.
    Those keep their initial values, except for the classes that the pretrained network has too.
    """
    source, weights = pretrained.weights, convert_to_arrays(module.state_dict())
    actual, expected = (
        {name: values.shape for name, values in state.items() if name not in class_axes}
        for state in (source, weights)
    )
    if names := [name for name in expected | actual if actual.get(name) != expected.get(name)]:
        examples = "; ".join(
            f"{name} is {actual.get(name, 'absent')} instead of {expected.get(name, 'absent')}"
            for name in names[:MAX_REPORTED_WEIGHTS]
        )
        raise ValueError(
            f"pretrained differs from the module in the shapes of {len(names)} weights: "
            f"{examples}. Use the pretrained network's architecture and input shape. For other "
            "classes, the module's constructor must take n_classes."
        )
    weights |= {name: source[name] for name in expected}
    for name in class_axes.keys() & source.keys():
        new_rows = np.moveaxis(weights[name], class_axes[name], 0)  # a view
        source_rows = np.moveaxis(source[name], class_axes[name], 0)
        if (len(source_rows), len(new_rows)) == (len(pretrained.classes), len(classes)):
            for label in set(classes) & set(pretrained.classes):
                new_rows[classes.index(label)] = source_rows[pretrained.classes.index(label)]
    load_weights(module, weights)


def find_class_axes(module: Any, network: TrainedNetwork, sample: np.ndarray) -> dict[str, int]:
    """Return the axis of each weight of ``module`` that grows if ``network`` has another class."""
    if "n_classes" not in network.settings:
        return {}
    n_classes = network.settings["n_classes"] + 1
    wider_network = replace(network, settings=network.settings | {"n_classes": n_classes})
    wider_weights = wider_network.initialize_module(sample, n_classes).state_dict()
    return {
        name: int(axis)
        for name, values in module.state_dict().items()
        for axis in np.flatnonzero(np.not_equal(values.shape, wider_weights[name].shape))
    }
