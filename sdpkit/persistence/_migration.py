"""Lookup of saved types, and migration of saved objects to the current version of their class."""

import inspect
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator

import sdpkit
from sdpkit._utils.registry import TYPE_REGISTRY, SavedType

import_module("sdpkit.persistence._legacy_spectrum_head")  # registers the types of old files

# These are stored like sdpkit's classes, so that they load in other versions of scikit-learn.
SKLEARN_TYPE_MODULES = {
    "Pipeline": "sklearn.pipeline",
    "StandardScaler": "sklearn.preprocessing",
    "LogisticRegression": "sklearn.linear_model",
}

type Fields = dict[str, Any]


def import_saved_type(name: str) -> SavedType:
    """Return the type that files store under ``name``, and import its module if necessary."""
    if name in SKLEARN_TYPE_MODULES:
        return SavedType(name, getattr(import_module(SKLEARN_TYPE_MODULES[name]), name))
    # Importing a public name registers its class and the private classes of its state. The other
    # public names are needed only for a private object that was saved apart from its estimator.
    for public_name in [name, *dir(sdpkit)]:
        with suppress(ImportError):  # of an optional dependency
            getattr(sdpkit, public_name, None)
        if name in TYPE_REGISTRY:
            return TYPE_REGISTRY[name]
    raise make_newer_release_error(f"an object of the type {name!r}")


def get_saved_type(value: Any) -> SavedType | None:
    """Return the saved type whose class is exactly ``type(value)``, if there is one."""
    cls = type(value)
    is_sklearn = cls.__name__ in SKLEARN_TYPE_MODULES
    candidates = [import_saved_type(cls.__name__)] if is_sklearn else TYPE_REGISTRY.values()
    return next((saved_type for saved_type in candidates if saved_type.cls is cls), None)


def is_subclass_instance(value: Any) -> bool:
    """Return whether ``value`` is an instance of a user's subclass of an sdpkit estimator."""
    if not isinstance(value, BaseEstimator) or get_saved_type(value):
        return False
    return any(isinstance(value, saved_type.cls) for saved_type in TYPE_REGISTRY.values())


def get_base_type(instance: Any) -> SavedType:
    """Return the saved type of the nearest registered base class of a subclass instance."""
    saved_types = {saved_type.cls: saved_type for saved_type in TYPE_REGISTRY.values()}
    return next(saved_types[base] for base in type(instance).__mro__ if base in saved_types)


def has_sklearn_constructor(cls: Any) -> bool:
    """Return whether scikit-learn defines the parameters of ``cls``."""
    return cls.__init__.__module__.startswith("sklearn.")


def split_attributes(attributes: Fields) -> tuple[Fields, Fields]:
    """Split a ``__dict__`` into parameters and state, by scikit-learn's naming convention."""
    state = {name: value for name, value in attributes.items() if "_" in (name[0], name[-1])}
    return {name: value for name, value in attributes.items() if name not in state}, state


def apply_upgrades(saved_type: SavedType, version: int, params: Fields, state: Fields) -> None:
    """Migrate ``params`` and ``state`` in place, from ``version`` to the current version."""
    if version > saved_type.version:
        raise make_newer_release_error(f"version {version} of {saved_type.name}")
    for upgrade in saved_type.upgrades[version - 1 :]:
        upgrade(params, state)


def build_object(saved_type: SavedType, version: int, params: Fields, state: Fields) -> Any:
    """Migrate saved fields, call the constructor with ``params``, and restore ``state``."""
    apply_upgrades(saved_type, version, params, state)
    if has_sklearn_constructor(saved_type.cls):
        params = _adapt_sklearn_params(saved_type, params)
    elif unknown := sorted(params.keys() - inspect.signature(saved_type.cls).parameters):
        raise make_newer_release_error(f"the parameters {unknown} of {saved_type.name}")
    instance = saved_type.cls(**params)
    vars(instance).update(state)
    return instance


def upgrade_subclass_instance(instance: Any, version: int) -> None:
    """Migrate, in place, an instance of a user's subclass that was loaded without its constructor.

    Parameters that the base class has gained get their defaults. A parameter that it has lost is
    kept only if the subclass's constructor declares it.
    """
    base_type, attributes = get_base_type(instance), vars(instance)
    declared = inspect.signature(type(instance)).parameters
    retained = {name: value for name, value in attributes.items() if name in declared}
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(base_type.cls).parameters.items()
        if parameter.default is not parameter.empty
    }
    params, state = split_attributes(attributes)
    apply_upgrades(base_type, version, params, state)
    instance.__dict__ = defaults | retained | params | state


def make_newer_release_error(content: str) -> ValueError:
    """Return the error for ``content`` that only a later release can have written."""
    return ValueError(f"The file holds {content}, unknown to this release. Upgrade sdpkit.")


def _adapt_sklearn_params(saved_type: SavedType, params: Fields) -> Fields:
    """Return the parameters in the form that the installed scikit-learn accepts."""
    if saved_type.name.endswith("LogisticRegression") and "C" in params:  # deprecated in 1.10
        params["alpha"] = 1 / params.pop("C")
    if unknown := sorted(params.keys() - inspect.signature(saved_type.cls).parameters):
        warnings.warn(
            f"This version of scikit-learn's {saved_type.name} lacks the saved parameters "
            f"{unknown}. Set their equivalents before you fit again.",
            stacklevel=2,
        )
    return {name: value for name, value in params.items() if name not in unknown}
