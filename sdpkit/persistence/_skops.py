"""skops archives for third-party objects, and search and replacement in an object graph."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

# The types that load without `trusted=`, in addition to skops's defaults.
TRUSTED_TYPES = {
    "numpy.dtype",
    "pyts.image._gaf.GramianAngularField",
    "pyts.image._mtf.MarkovTransitionField",
    "pyts.image._recurrence.RecurrencePlot",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.frozen._frozen.FrozenEstimator",
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._classification.f1_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split._CVIterableWrapper",
    "sklearn.model_selection._split.GroupKFold",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.LeaveOneGroupOut",
    "sklearn.model_selection._split.StratifiedGroupKFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
}

type Predicate = Callable[[Any], bool]


def dump_archive(value: Any) -> bytes:
    """Serialise a value as a skops archive."""
    import skops.io  # slow to import

    return skops.io.dumps(value)


def load_archive(data: bytes, trusted: Sequence[str]) -> Any:
    """Load a skops archive. Raise ValueError if it holds an untrusted type."""
    import skops.io

    if untrusted := sorted(find_untrusted_types(data) - set(trusted)):
        raise ValueError(
            f"The file holds the untrusted types {untrusted}. If you know them to be safe, pass "
            "them as trusted=."
        )
    return skops.io.loads(data, trusted=[*TRUSTED_TYPES, *trusted])


def find_untrusted_types(data: bytes) -> set[str]:
    """Return the types in a skops archive that load only if they are passed as ``trusted``."""
    import skops.io

    return set(skops.io.get_untrusted_types(data=data)) - TRUSTED_TYPES


def find_objects(value: Any, predicate: Predicate) -> list[Any]:
    """Return each matching object in ``value`` once, including those inside another match."""
    matches: dict[int, Any] = {}

    class CollectingPickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> None:
            if predicate(item):
                matches[id(item)] = item

    CollectingPickler(io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return list(matches.values())


def replace_objects(value: Any, predicate: Predicate, replace: Callable[[Any], Any]) -> Any:
    """Return a deep copy in which each outermost matching object is ``replace(object)``.

    pickle only traverses the object graph: its bytes never leave this function.
    """
    originals: list[Any] = []  # kept alive, so that no id is reused
    replacements: dict[int, Any] = {}

    class ReplacingPickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if not predicate(item):
                return None
            if id(item) not in replacements:
                originals.append(item)
                replacements[id(item)] = replace(item)
            return id(item)

        def reducer_override(self, item: Any) -> Any:
            # A metadata request refers back to its estimator, and skops cannot store a cycle.
            is_request = type(item).__module__ == MetadataRequest.__module__
            if not is_request or isinstance(getattr(item, "owner", ""), str | None):
                return NotImplemented
            state = vars(item) | {"owner": type(item.owner).__name__}
            return object.__new__, (type(item),), state

    class ReplacingUnpickler(pickle.Unpickler):
        def persistent_load(self, object_id: int) -> Any:
            return replacements[object_id]

    buffer = io.BytesIO()
    ReplacingPickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    buffer.seek(0)
    return ReplacingUnpickler(buffer).load()
