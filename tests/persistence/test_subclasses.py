"""Instances of a user's subclass are migrated like those of their sdpkit base class."""

import json
import zipfile
from io import BytesIO

import numpy as np
import pytest
import skops.io
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit._utils.registry import TYPE_REGISTRY, SavedType, rename_fields

X = np.random.default_rng(0).normal(size=(2, 300))
pytestmark = pytest.mark.filterwarnings("ignore:To open .* will need trusted")


class UserFilter(sk.HighPassFilter):
    pass


class UserSegmenter(sk.OverlapSegmenter):
    pass


class FilterWithGain(sk.HighPassFilter):
    def __init__(self, gain=1.0):
        super().__init__()
        self.gain = gain


TRUSTED = [f"{__name__}.{cls.__name__}" for cls in (UserFilter, UserSegmenter, FilterWithGain)]


def save_format_1(model, path):
    """Write the container of format 1: a skops archive with a manifest added."""
    buffer = BytesIO(skops.io.dumps(model))
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("sdpkit.json", json.dumps({"format": 1, "sdpkit": "0.1.0"}))
    path.write_bytes(buffer.getvalue())


def save_without_base_versions(model, path):
    """Write format 2 as releases up to 0.3.0 did."""

    def drop_base_versions(node):
        return {key: value for key, value in node.items() if key != "base_versions"}

    sk.save_model(model, path)
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files["sdpkit.json"], object_hook=drop_base_versions)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (files | {"sdpkit.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


SAVE_FUNCTIONS = [save_format_1, save_without_base_versions, sk.save_model]


def set_filter_upgrades(monkeypatch, *upgrades):
    saved_type = SavedType("HighPassFilter", sk.HighPassFilter, upgrades)
    monkeypatch.setitem(TYPE_REGISTRY, "HighPassFilter", saved_type)


@pytest.mark.parametrize("save", SAVE_FUNCTIONS)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_migration_and_new_defaults_are_applied_once(tmp_path, monkeypatch, save, is_wrapped):
    def double_cutoff(params, state):
        params["cutoff"] *= 2

    step = UserFilter(0.1).fit(X)
    expected = step.transform(X)
    # An earlier version lacked `order`, and had another name for `sos_`.
    del step.order
    step.sections_ = vars(step).pop("sos_")
    set_filter_upgrades(monkeypatch)
    save(FrozenEstimator(make_pipeline(step)) if is_wrapped else step, tmp_path / "m")

    set_filter_upgrades(monkeypatch, rename_fields(sections_="sos_"), double_cutoff)
    for _ in range(2):
        model = sk.load_model(tmp_path / "m", trusted=TRUSTED)
        loaded = model.estimator[0] if is_wrapped else model
        assert (type(loaded), loaded.cutoff, loaded.order) == (UserFilter, 0.2, 4)
        assert not hasattr(loaded, "sections_")
        np.testing.assert_array_equal(model.transform(X), expected)
        sk.save_model(model, tmp_path / "m")


@pytest.mark.parametrize("save", SAVE_FUNCTIONS)
def test_removed_parameter_is_kept_only_if_the_subclass_declares_it(tmp_path, monkeypatch, save):
    inherited = UserFilter()
    inherited.gain = 3.0
    set_filter_upgrades(monkeypatch)
    save(make_pipeline(inherited, FilterWithGain(2.0)).fit(X), tmp_path / "m")
    set_filter_upgrades(monkeypatch, lambda params, _: params.pop("gain"))
    model = sk.load_model(tmp_path / "m", trusted=TRUSTED)
    assert not hasattr(model[0], "gain")
    assert clone(model[1]).gain == 2.0


def test_newer_base_version_raises_value_error(tmp_path, monkeypatch):
    set_filter_upgrades(monkeypatch, rename_fields())
    sk.save_model(UserFilter().fit(X), tmp_path / "m")
    set_filter_upgrades(monkeypatch)
    with pytest.raises(ValueError, match=r"version 2 of HighPassFilter.*Upgrade sdpkit"):
        sk.load_model(tmp_path / "m", trusted=TRUSTED)


def test_migration_receives_the_nested_sdpkit_objects(tmp_path, monkeypatch):
    sk.save_model(UserSegmenter(100, fs=1000).fit(X), tmp_path / "m")
    saved_type = TYPE_REGISTRY["OverlapSegmenter"]
    upgrades = [*saved_type.upgrades, lambda _, state: state.update(new_=type(state["reference_"]))]
    monkeypatch.setitem(TYPE_REGISTRY, saved_type.name, saved_type._replace(upgrades=upgrades))
    assert sk.load_model(tmp_path / "m", trusted=TRUSTED).new_ is sk.NoveltyDetector
