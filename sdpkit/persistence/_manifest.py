"""Format 2: a model as a JSON tree, whose arrays are separate files of the zip.

Numbers, strings and lists are stored as themselves. A JSON object has one of these forms:

==========================================  ======================================================
``{"kind", "version", "params", ...}``      a registered class, or one of ``SKLEARN_TYPE_MODULES``
``{"array"}``                               the name of an ``.npy`` file
``{"objects", "shape"}``                    an array of Python objects, such as labels
``{"strings", "options"}``                  an array of ``StringDType``, as one of objects
``{"scalar"}``                              a NumPy scalar, as a 0-dimensional array
``{"tuple"}``, ``{"dict"}``, ``{"float"}``  a tuple; key-value pairs; NaN or infinity
``{"function"}``                            a function or class of sdpkit, by its public name
``{"skops", "parts", "base_versions"}``     any other object, and the sdpkit objects inside it
==========================================  ======================================================

An instance of a user's subclass is stored by skops. ``base_versions`` maps the type name of its
base class to the version that was saved, which is 1 if it is absent.
"""

import inspect
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context

import sdpkit
from sdpkit._utils.registry import SavedType
from sdpkit.persistence import _migration, _skops

PLACEHOLDER_KEY = "sdpkit.part"  # in a skops archive, {PLACEHOLDER_KEY: index} replaces a part
STRING_OPTIONS = ("coerce", "na_object")  # of StringDType

type Node = dict[str, Any]


@dataclass
class Encoder:
    """Convert a model to a JSON tree, and collect the ``files`` that the tree refers to."""

    files: dict[str, bytes] = field(default_factory=dict)

    def encode_value(self, value: Any) -> Any:
        """Return the JSON tree of any value."""
        cls = type(value)
        if value is None or cls in (bool, int, str):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if cls is list:
            return [self.encode_value(item) for item in value]
        if cls is tuple:
            return {"tuple": self.encode_value(list(value))}
        if cls is dict:
            return {"dict": [self.encode_value(list(pair)) for pair in value.items()]}
        if isinstance(value, np.generic):
            return {"scalar": self.encode_value(np.asarray(value))}
        if cls in (np.ndarray, np.memmap):
            return self._encode_array(value)
        if saved_type := _migration.get_saved_type(value):
            return self._encode_object(value, saved_type)
        if _is_public_callable(value):
            return {"function": value.__name__}
        return self._encode_with_skops(value)

    def _encode_array(self, array: np.ndarray) -> Node:
        if array.dtype == object:
            return {"objects": self.encode_value(list(array.ravel())), "shape": array.shape}
        if _is_string_array(array):  # NumPy would pickle it
            dtype = array.dtype
            options = {key: getattr(dtype, key) for key in STRING_OPTIONS if hasattr(dtype, key)}
            strings = self._encode_array(array.astype(object))
            return {"strings": strings, "options": self.encode_value(options)}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"array": self._add_file(buffer.getvalue(), "npy")}

    def _encode_object(self, instance: Any, saved_type: SavedType) -> Node:
        attributes = instance.__getstate__() or {}
        state = {name: value for name, value in attributes.items() if not name.startswith("_")}
        params, is_sklearn = {}, _migration.has_sklearn_constructor(saved_type.cls)
        for name, parameter in inspect.signature(saved_type.cls).parameters.items():
            value, default = state.pop(name), parameter.default
            # scikit-learn renames parameters between versions, so its defaults are not stored.
            if not (is_sklearn and type(value) is type(default) and value == default):
                params[name] = value
        node: Node = {"kind": saved_type.name, "version": saved_type.version}
        sections = {"params": params, "state": state, "config": _get_config_calls(instance)}
        for section, fields in sections.items():
            node[section] = {name: self.encode_value(value) for name, value in fields.items()}
        return node

    def _encode_with_skops(self, value: Any) -> Node:
        parts: list[Any] = []

        def is_part(item: Any) -> bool:
            is_saved_type = bool(_migration.get_saved_type(item))
            return is_saved_type or _is_public_callable(item) or _is_string_array(item)

        def make_placeholder(part: Any) -> dict[str, int]:
            parts.append(part)
            return {PLACEHOLDER_KEY: len(parts) - 1}

        remainder = _skops.replace_objects(value, is_part, make_placeholder)
        instances = _skops.find_objects(remainder, _migration.is_subclass_instance)
        base_types = map(_migration.get_base_type, instances)
        return {
            "skops": self._add_file(_skops.dump_archive(remainder), "skops"),
            "parts": self.encode_value(parts),
            "base_versions": {base_type.name: base_type.version for base_type in base_types},
        }

    def _add_file(self, data: bytes, suffix: str) -> str:
        name = f"{len(self.files)}.{suffix}"
        self.files[name] = data
        return name


@dataclass
class Decoder:
    """Convert a JSON tree back to a model, given the ``files`` that the tree refers to."""

    files: Mapping[str, bytes]
    trusted: Sequence[str]

    def decode_node(self, node: Any) -> Any:
        """Return the value of any JSON tree."""
        match node:
            case list():
                return [self.decode_node(item) for item in node]
            case {"kind": _, "version": _}:
                return self._decode_object(node)
            case {"array": name}:
                return np.load(io.BytesIO(self.files[name]), allow_pickle=False)
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode_node(items), object, len(items)).reshape(shape)
            case {"strings": strings, "options": options}:
                dtype = np.dtypes.StringDType(**self.decode_node(options))
                return self.decode_node(strings).astype(dtype)
            case {"scalar": array}:
                return self.decode_node(array)[()]
            case {"tuple": items}:
                return tuple(self.decode_node(items))
            case {"dict": pairs}:
                return dict(self.decode_node(pairs))
            case {"float": text}:
                return float(text)
            case {"function": name} if name in dir(sdpkit):
                return getattr(sdpkit, name)
            case {"skops": _, "parts": _}:
                return self._decode_with_skops(node)
            case dict():
                raise _migration.make_newer_release_error(f"an entry with the keys {sorted(node)}")
        return node

    def _decode_object(self, node: Node) -> Any:
        saved_type = _migration.import_saved_type(node["kind"])
        params, state, config_calls = (
            {name: self.decode_node(value) for name, value in node[section].items()}
            for section in ("params", "state", "config")
        )
        instance = _migration.build_object(saved_type, node["version"], params, state)
        for method, arguments in config_calls.items():
            if re.fullmatch(r"set_(output|\w+_request)", method):
                with config_context(enable_metadata_routing=True):
                    getattr(instance, method)(**arguments)
        return instance

    def _decode_with_skops(self, node: Node) -> Any:
        remainder = _skops.load_archive(self.files[node["skops"]], self.trusted)
        instances = _skops.find_objects(remainder, _migration.is_subclass_instance)
        parts = self.decode_node(node["parts"])
        # Both are copied in one call, so that `instances` refers to the objects inside `value`.
        value, instances = _skops.replace_objects(
            (remainder, instances),
            predicate=lambda item: type(item) is dict and PLACEHOLDER_KEY in item,
            replace=lambda placeholder: parts[placeholder[PLACEHOLDER_KEY]],
        )
        for instance in reversed(instances):  # nested objects first, as in _decode_object
            version = node.get("base_versions", {}).get(_migration.get_base_type(instance).name, 1)
            _migration.upgrade_subclass_instance(instance, version)
        return value


def _is_string_array(value: Any) -> bool:
    return type(value) is np.ndarray and isinstance(value.dtype, np.dtypes.StringDType)


def _is_public_callable(value: Any) -> bool:
    """Return whether ``value`` is a function or class that sdpkit exports."""
    name = value.__name__ if inspect.isfunction(value) or inspect.isclass(value) else ""
    return name in dir(sdpkit) and getattr(sdpkit, name) is value


def _get_config_calls(instance: Any) -> dict[str, Any]:
    """Return the arguments of earlier ``set_output`` and ``set_<method>_request`` calls."""
    calls = {}
    if output_config := vars(instance).get("_sklearn_output_config"):
        calls["set_output"] = output_config
    if (requests := vars(instance).get("_metadata_request")) is not None:
        for method in dir(instance):
            if match := re.fullmatch(r"set_(\w+)_request", method):
                # An unset request is left out, since setting it would disable its default.
                items = getattr(requests, match[1]).requests.items()
                calls[method] = {name: alias for name, alias in items if alias is not None}
    return calls
