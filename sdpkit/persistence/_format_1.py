"""The reader of format 1: one skops archive that names sdpkit's classes by their former modules.

Each such object loads as a :class:`LegacyObject`, is converted to version 1 of its saved type, and
is then migrated like an object of format 2. So all field names here are those of version 1. The
literal values were constants in the code that wrote format 1, and must never change.
"""

import inspect
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from sdpkit._utils.composition import flatten_steps
from sdpkit.persistence import _migration, _skops
from sdpkit.persistence._migration import Fields

NESTED_CLASSES = ("Reference", "SpectrumMixer", "SVMHead", "TrainedNetwork")  # in fitted state
# The defaults of LogisticRegression's parameters that changed between versions of scikit-learn.
LOGISTIC_DEFAULTS: dict[str, list[Any]] = {
    "C": [1.0, "deprecated"],
    "l1_ratio": [None, 0.0],
    "multi_class": ["deprecated"],
    "n_jobs": [None],
    "penalty": ["l2", "deprecated"],
    "alpha": [1.0],
    "dual": [False, "deprecated"],
    "intercept_scaling": [1, "deprecated"],
    "solver": ["lbfgs", "auto"],
}
SPECTRUM_FEATURE_PARAMS = {
    "tone_removal": 0.5,
    "tilt_removal": 0.3,
    "line_weight": 24.0,
    "noise_weight": 40.0,
    "flicker_weight": (1.2, 4.0),
    "max_noise_share": 0.35,
    "n_bands": 16,
    "embedding_weight": 1.5,
    "tone_parts": 24,
    "floor_parts": 10,
    "tilt_parts": 2,
}
NOVELTY_PARAMS = {
    "false_alarm_rate": 0.02,
    "n_bands": 32,
    "floor_db": -30.0,
    "tolerance_db": 3.5,
    "max_db": math.inf,
    "white_db": 1.5,
    "silence": 0.05,
    "max_silent_share": 0.1,
    "max_rows": 400,
    "max_windows": 64,
}
# The attributes that a fitted estimator lacks in format 1.
MISSING_STATE: dict[str, Fields] = {
    "OverlapSegmenter": {"overlap_": math.nan},  # not recorded
    "NoiseAugmenter": {"color_db_": 0.0},
    "EnvelopeFeatures": {"usual_doubts_": []},
}


class LegacyObject:
    """The attributes of a saved object, and its class name as ``saved_class``."""


def load_files(files: Mapping[str, bytes], trusted: Sequence[str]) -> Any:
    """Return the model in the unzipped ``files`` of format 1."""
    schema = json.loads(files["schema.json"], object_hook=_redirect_node)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {**files, "schema.json": json.dumps(schema).encode()}.items():
            archive.writestr(name, data)
    # A trusted function of sdpkit is now loaded under its public name.
    public_names = [re.sub(r"^sdpkit\..*\.", "sdpkit.", name) for name in trusted]
    trusted = [*trusted, *public_names, f"{__name__}.{LegacyObject.__name__}"]
    return _convert_all(_skops.load_archive(buffer.getvalue(), trusted))


def _redirect_node(node: dict[str, Any]) -> dict[str, Any]:
    """Point a node of skops's schema at :class:`LegacyObject`, or at a function's public name."""
    module, name = node.get("__module__"), node.get("__class__")
    if not isinstance(module, str):
        return node
    is_sdpkit = module.startswith("sdpkit.")
    is_sklearn = module.startswith("sklearn.") and name in _migration.SKLEARN_TYPE_MODULES
    if node.get("__loader__") == "ObjectNode" and (is_sdpkit or is_sklearn):
        attributes, str_node = node["content"], {"__class__": "str", "__module__": "builtins"}
        name_node = {"__loader__": "JsonNode", "content": json.dumps(name), "is_json": True}
        attributes["content"]["saved_class"] = str_node | name_node
        attributes["key_types"]["content"].append(str_node | {"__loader__": "TypeNode"})
        return node | {"__module__": __name__, "__class__": LegacyObject.__name__}
    return node | {"__module__": "sdpkit"} if is_sdpkit else node


def _convert_all(value: Any) -> Any:
    """Return a deep copy with all legacy objects and instances of users' subclasses converted."""
    return _skops.replace_objects(
        value,
        predicate=lambda item: type(item) is LegacyObject or _migration.is_subclass_instance(item),
        replace=_convert_object,
    )


def _convert_object(instance: Any) -> Any:
    """Return an object of the current release, or the fields of one of ``NESTED_CLASSES``."""
    fields = _convert_all(vars(instance))
    name = fields.pop("saved_class", None) or _migration.get_base_type(instance).name
    if name in NESTED_CLASSES:
        return fields  # the converter of the enclosing estimator builds the object
    saved_type = _migration.import_saved_type(name)
    fields.pop("_sklearn_version", None)
    if "n_features_in_" in fields:
        fields |= deepcopy(MISSING_STATE.get(name, {}))
    if name in CONVERTERS:
        CONVERTERS[name](fields)
    if not isinstance(instance, LegacyObject):
        instance.__dict__ = fields
        _migration.upgrade_subclass_instance(instance, version=1)
        return instance
    params, state = _migration.split_attributes(fields)
    _migration.apply_upgrades(saved_type, 1, params, state)
    for key in params.keys() - inspect.signature(saved_type.cls).parameters:
        state[key] = params.pop(key)  # an attribute that the user added
    return _migration.build_object(saved_type, saved_type.version, params, state)


def _build_version_1(type_name: str, params: Fields, **state: Any) -> Any:
    return _migration.build_object(_migration.import_saved_type(type_name), 1, params, state)


def _build_intensity_scale(content: str, **overrides: Any) -> Any:
    params = {"content": content, "magnitude": "log", "floor_db": -50.0, "ceiling_db": 20.0}
    return _build_version_1("shades", params | {"keep_level": False, "turned": False} | overrides)


def _convert_segmenter(fields: Fields) -> None:
    if reference := fields.get("reference_"):
        fields["reference_"] = _build_version_1(
            "NoveltyDetector",
            {"window_size": fields["window_size"], **NOVELTY_PARAMS},
            window_size_=fields["window_size"],
            profiles_=reference["profiles"],
            quietest_=reference["quietest"],
            loudest_=np.full(len(reference["quietest"]), np.inf),  # not recorded
            neighbour_distances_=reference["held_out"],
            n_features_in_=fields["n_features_in_"],
        )


def _convert_stft(fields: Fields, content: str = "stft") -> None:
    if "image_shape_" in fields:
        fields["shades_"] = _build_intensity_scale(
            "other" if fields["color"] else content,
            magnitude=fields["magnitude"],
            floor_db=fields["floor_db"],
            keep_level=bool(fields["keep_level"]),
        )


def _convert_scwt(fields: Fields) -> None:
    _convert_stft(fields, content="other")
    if "image_shape_" in fields:
        bank = {"n_times": fields["window_size_"], "scales": fields["scales_"]}
        bank["values"] = fields.pop("wavelets_")
        bank["bands"], bank["rows"] = fields.pop("bands_"), fields.pop("rows_")
        fields.update(bank_=_build_version_1("WaveletBank", bank), thinning_=())


def _convert_union(fields: Fields) -> None:
    if "imagers_" in fields:
        scales, non_stft_scale = [], _build_intensity_scale("other")
        for imager, n_planes in zip(fields["imagers_"].values(), fields["n_planes_"], strict=True):
            *_, last_step = flatten_steps(imager)  # already migrated to the current release
            scales += [getattr(last_step, "intensity_scale_", non_stft_scale)] * n_planes
        fields["shades_"] = tuple(scales)


def _convert_cnn(fields: Fields) -> None:
    """Rename the weights from layer indices to layer names."""
    if "network_" not in fields:
        return
    settings, weights = fields["network_"]["settings"], fields["network_"]["weights"]
    layers = ["conv", *(["norm"] if settings["batch_norm"] else []), "pool", "relu"]

    def get_layer_name(match: re.Match[str]) -> str:
        block, layer = divmod(int(match[2]), len(layers))
        return f"branches.stream_{int(match[1]) + 1}.{layers[layer]}_{block + 1}"

    pattern = re.compile(r"branches\.(\d+)\.(\d+)")
    weights = {pattern.sub(get_layer_name, key): value for key, value in weights.items()}
    settings["input_shape"] = fields["input_shape_"] = fields.pop("image_shape_")
    settings["rhythm"] = None
    del settings["size"]
    fields["network_"] = _build_version_1("network", {"settings": settings, "weights": weights})


def _convert_dual_stream(fields: Fields) -> None:
    _convert_cnn(fields)
    if "network_" in fields:
        fields["strangeness_"] = None
    if extractor := fields.get("mixer_"):
        scale = _build_intensity_scale("stft")
        params = {**SPECTRUM_FEATURE_PARAMS, "given": scale, "wanted": scale}
        state = {f"{name}_": value for name, value in extractor.items()}
        fields["mixer_"] = _build_version_1("spectrum_mixer", params, **state)
    if svm := fields.get("svm_"):
        del svm["squares"]
        _convert_svm_coefficients(svm)
        svm.update(mean=fields.pop("feature_mean_"), scale=fields.pop("feature_scale_"))
        fields["svm_"] = _build_version_1("svm_head", svm | {"sharpness": 2.0})


def _convert_svm_coefficients(svm: Fields) -> None:
    """Convert one-vs-one dual coefficients from ``(vectors, pairs)`` to ``(vectors, classes)``.

    A coefficient was positive for a support vector of the pair's first class. It is now stored as
    a magnitude, in the column of the opposing class. The vectors are sorted by class.
    """
    n_classes, by_pair = svm.pop("n_classes"), svm["coefficients"]
    first, second = np.triu_indices(n_classes, 1)
    vectors, pairs = np.nonzero(by_pair)
    values = by_pair[vectors, pairs]
    vector_classes, by_class = np.zeros(len(by_pair), int), np.zeros((len(by_pair), n_classes))
    vector_classes[vectors] = np.where(values > 0, first[pairs], second[pairs])
    by_class[vectors, np.where(values > 0, second[pairs], first[pairs])] = np.abs(values)
    intercepts = np.zeros((n_classes, n_classes))
    intercepts[first, second] = svm["intercepts"]
    edges = np.searchsorted(vector_classes, np.arange(n_classes + 1))
    svm.update(edges=edges, coefficients=by_class, intercepts=intercepts - intercepts.T)


def _convert_fault_frequency(fields: Fields) -> None:
    """Store each raised threshold as a baseline of so many rows that no margin is added to it."""
    if "thresholds_" in fields:
        nominal_threshold = -math.log10(fields["false_alarm_rate"])
        fields["baseline_"] = {
            fault: (threshold, 0.0, 10**30)  # maximum, standard deviation and row count
            for fault, threshold in fields.pop("thresholds_").items()
            if threshold > nominal_threshold
        }
        fields.update(labels_=None, seen_classes_=np.array(["healthy"]))


def _convert_logistic(fields: Fields) -> None:
    for name, defaults in LOGISTIC_DEFAULTS.items():
        if name in fields and fields[name] in defaults:
            del fields[name]


CONVERTERS: dict[str, Callable[[Fields], None]] = {
    "OverlapSegmenter": _convert_segmenter,
    "WaveletFFTFusionSDP": lambda fields: fields.update(n_sigmas=4.0, db_range=(-40.0, 25.0)),
    "STFTImager": _convert_stft,
    "SCWTImager": _convert_scwt,
    "ImageUnion": _convert_union,
    "DCNNClassifier": _convert_cnn,
    "DualStreamCNNSVC": _convert_dual_stream,
    "FaultFrequencyClassifier": _convert_fault_frequency,
    "LogisticRegression": _convert_logistic,
}
