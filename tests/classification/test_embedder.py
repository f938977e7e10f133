"""NetworkEmbedder: a network's embeddings as the input of any head, and caching with memory."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sdpkit as sk
from sdpkit._validation.annotations import get_original_mask, get_stated_fs
from sdpkit.signal._intensity import get_intensity_scales, get_plane_counts

SMALL = {"filters": (4,), "hidden_size": 16, "max_steps": 10}


@pytest.fixture(scope="module")
def data():
    return sk.make_bearing_signals(3, duration=0.2, snr_db=10, random_state=0)


def make_linear_module(input_shape, n_classes):
    from torch import nn

    hidden = nn.Linear(int(np.prod(input_shape)), 16)
    return nn.Sequential(nn.Flatten(), hidden, nn.Linear(16, n_classes))


def make_imager():
    return sk.STFTImager(image_size=(32, 8))


def make_union():
    return sk.ImageUnion([("a", make_imager()), ("b", sk.SDPImager(image_size=(32, 8)))])


def make_model(imager, network, fs=12000, **options):
    return make_pipeline(
        sk.OverlapSegmenter(512, fs=fs),
        sk.NoiseAugmenter(1, snr_db=20, random_state=network.get_params().get("random_state")),
        imager,
        sk.NetworkEmbedder(network),
        sk.WindowVotingClassifier(SVC()),
        **options,
    )


MODELS = {
    "dcnn": lambda: make_model(make_imager(), sk.DCNNClassifier(**SMALL, random_state=0)),
    "dual stream": lambda: make_model(
        make_union(), sk.DualStreamCNNSVC(spectrum=True, **SMALL, random_state=0)
    ),
    "signals": lambda: make_model(
        "passthrough", sk.TorchClassifier(make_linear_module, max_steps=10, random_state=0)
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:To open .*make_linear_module")
def test_head_trains_on_windows_and_can_be_saved(data, name, tmp_path):
    X = [np.stack([x, -x])[:, : 2400 - 256 * (k % 2)] for k, x in enumerate(data.data)]
    model = MODELS[name]().fit(X, data.target)
    assert model[-1].estimator_.shape_fit_ == (2 * (6 * 8 + 6 * 7), 16)
    inputs = model[:-2].transform(X)
    means = [row.mean(axis=0) for row in model[-2].transform(inputs)]
    np.testing.assert_allclose(means, model[-2].estimator_.transform(inputs), atol=1e-4)
    assert model.score(X, data.target) > 0.7
    sk.save_model(model, tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model", trusted=[f"{__name__}.make_linear_module"])
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert sk.diagnose(loaded, X[0], data.fs).label == model.predict(X)[0]


@pytest.fixture(scope="module")
def fitted(data):
    return MODELS["dcnn"]().fit(data.data, data.target)


def test_augmented_copies_stay_marked(data):
    features = MODELS["dcnn"]()[:-1].fit_transform(data.data, data.target)
    assert get_original_mask(features).tolist() == [True, False] * 12 * 8


@pytest.mark.parametrize("length", [2400, 1000])
def test_row_without_signal_gets_equal_probabilities(data, fitted, length):
    with pytest.warns(UserWarning, match=r"rows \[1\] hold no signal"):
        proba = fitted.predict_proba([data.data[0], np.ones(length)])
    assert proba[1].tolist() == [0.25] * 4
    assert proba[0].max() > 0.5


def test_plain_images_give_one_embedding_per_row(data, fitted):
    images = fitted[:3].transform(data.data)
    features = fitted[3].transform(images[:, 0])
    np.testing.assert_allclose(features, fitted[3].transform(images)[:, 0], atol=1e-5)


def test_frozen_network_serves_other_classes(data, fitted):
    network, y = fitted[3].estimator_, data.target == "healthy"
    model = make_model(make_imager(), FrozenEstimator(network)).fit(data.data, y)
    np.testing.assert_array_equal(model[:-1].transform(data.data), fitted[:-1].transform(data.data))
    assert model.classes_.tolist() == [False, True]


def test_multilabel_combinations_become_the_networks_classes(data):
    y = np.transpose([np.isin(data.target, ["ball", fault]) for fault in ("inner", "outer")])
    model = MODELS["dcnn"]()
    model.set_params(windowvotingclassifier__estimator=OneVsRestClassifier(SVC()))
    assert model.fit(data.data, y).predict(data.data).shape == (12, 2)
    assert len(model[3].estimator_.classes_) == 4


def test_other_intensity_scale_raises_value_error(data):
    model = MODELS["dual stream"]().fit(data.data, data.target)
    union = make_union().set_params(a__magnitude="linear")
    with pytest.raises(ValueError, match="same imager settings"):
        model[3].transform(union.fit_transform(model[0].transform(data.data)))


@pytest.mark.parametrize("estimator", [SVC(), sk.SpectrumSVC()])
def test_other_estimator_raises_value_error(estimator):
    with pytest.raises(ValueError, match="one of sdpkit's networks"):
        sk.NetworkEmbedder(estimator).fit(np.ones((2, 1, 8, 8)), [0, 1])


@pytest.mark.parametrize(
    ("random_state", "fs", "is_ragged"),
    [(0, 12000, False), (None, None, False), (None, 12000, True)],
)
def test_cached_grid_trains_one_network_per_fold(
    data, tmp_path, monkeypatch, random_state, fs, is_ragged
):
    row_counts, fit = [], sk.DCNNClassifier.fit

    def count_fit(self, X, y):
        row_counts.append(len(y))
        return fit(self, X, y)

    monkeypatch.setattr(sk.DCNNClassifier, "fit", count_fit)
    X = [x[: 2400 - 256 * is_ragged * (k % 2)] for k, x in enumerate(data.data)]
    network = sk.DCNNClassifier(filters=(2,), max_steps=1, random_state=random_state)
    model = make_model(make_imager(), network, fs, memory=str(tmp_path))
    prefix = "windowvotingclassifier__estimator__"
    grid = {f"{prefix}C": [1, 10], f"{prefix}gamma": [0.1, 1]}
    GridSearchCV(model, grid, cv=3).fit(X if is_ragged else np.array(X), data.target)
    assert row_counts == [8, 8, 8, 12]


def test_cached_steps_keep_their_annotations(data, tmp_path):
    model = make_model(make_union(), sk.DCNNClassifier(), memory=str(tmp_path))[:3]
    model.steps.append(("last", "passthrough"))
    computed, cached = (model.fit_transform(data.data, data.target) for _ in range(2))
    np.testing.assert_array_equal(cached, computed)  # the augmenter has no seed
    for get in (get_original_mask, get_stated_fs, get_intensity_scales, get_plane_counts):
        assert get(cached) is not None
        assert np.array_equal(get(cached), get(computed))


@pytest.mark.parametrize("overlap", [0, 0.1, 0.875])
@pytest.mark.parametrize("shape", [(3, 100), (3, 199), (3, 2, 570)])
def test_pickled_windows_keep_their_hash(shape, overlap):
    X = np.random.default_rng(0).normal(size=shape)
    windows = sk.OverlapSegmenter(100, overlap).fit_transform(X)
    restored = pickle.loads(pickle.dumps(windows))
    assert joblib.hash(restored) == joblib.hash(windows)
    assert restored.flags.writeable == windows.flags.writeable


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_set_output_names_the_embedding_of_rows_without_windows(is_wrapped):
    images = np.random.default_rng(0).normal(size=(4, 1, 8, 8))
    network = sk.DCNNClassifier(filters=(2,), hidden_size=3, max_steps=1)
    step = (sk.NetworkEmbedder(network) if is_wrapped else network).set_output(transform="pandas")
    frame = step.fit_transform(images, list("aabb"))
    assert list(frame) == ["embedding0", "embedding1", "embedding2"]
    np.testing.assert_array_equal(frame, step.set_output(transform="default").transform(images))
