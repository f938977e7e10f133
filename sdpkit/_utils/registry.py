"""The stable type names and versions under which model files store sdpkit's classes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

type Upgrade = Callable[[dict[str, Any], dict[str, Any]], object]


class SavedType(NamedTuple):
    """A class, its name in model files, and the migrations from its earlier versions."""

    name: str
    cls: type
    upgrades: Sequence[Upgrade] = ()

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return 1 + len(self.upgrades)


TYPE_REGISTRY: dict[str, SavedType] = {}


def saved_as[Class: type](name: str, upgrades: Sequence[Upgrade] = ()) -> Callable[[Class], Class]:
    """Register a class, so that model files store its parameters and other public attributes.

    Parameters
    ----------
    name : str
        The type name in files, which never changes. An estimator's is its public name.
    upgrades : sequence of callable
        One migration per earlier version, oldest first. Each converts the saved ``(params, state)``
        to the next version, in place. A new parameter needs none if its default keeps the old
        behaviour.
    """

    def register_class(cls: Class) -> Class:
        TYPE_REGISTRY[name] = SavedType(name, cls, upgrades)
        return cls

    return register_class


def rename_fields(**new_names: str) -> Upgrade:
    """Return a migration that renames parameters and attributes, given as ``old="new"``."""

    def apply_renaming(params: dict[str, Any], state: dict[str, Any]) -> None:
        for fields in (params, state):
            fields.update({new_names[old]: fields.pop(old) for old in new_names.keys() & fields})

    return apply_renaming
