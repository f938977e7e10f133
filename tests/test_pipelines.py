"""The pipelines under scikit-learn's cloning, caching and model selection."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

import sdpkit as sk

FACTORIES = [sk.make_sdp_pipeline, sk.make_dual_stream_pipeline]


def make_small_pipeline(factory, window_size=1024, **options):
    model = factory(window_size, random_state=0, **options)
    overrides = {"classifier__max_steps": 30, "imager__n_iter": 1, "segmenter__max_windows": 8}
    overrides["augmenter__min_windows"] = 0
    return model.set_params(**{k: v for k, v in overrides.items() if k in model.get_params()})


@pytest.fixture(scope="module")
def ragged_data(signals):
    return [x[: 12000 - 700 * k] for k, x in enumerate(signals.data)], signals.target


@pytest.mark.parametrize("as_published", [False, True])
@pytest.mark.parametrize("factory", FACTORIES)
def test_pipelines_learn_clone_pickle_and_cache(factory, as_published, ragged_data, tmp_path):
    X, y = ragged_data
    model = make_small_pipeline(factory, as_published=as_published)
    assert type(model) is Pipeline
    assert cross_val_score(model, X, y, cv=[(np.arange(12) % 3 > 0, np.arange(0, 12, 3))]) >= 0.75
    proba = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), proba)
    for _ in ("computed", "from the cache"):
        cached = clone(model).set_params(memory=str(tmp_path)).fit(X, y)
        np.testing.assert_array_equal(cached.predict_proba(X), proba)


@pytest.mark.parametrize("factory", FACTORIES)
def test_prediction_is_independent_of_unit_and_other_rows(factory, ragged_data):
    X, y = ragged_data
    model = make_small_pipeline(factory).fit(X, y)
    expected = model.predict_proba(X)
    for row, unit in enumerate([1e-9, 1, 1e9]):
        np.testing.assert_allclose(
            model.predict_proba([X[row] * unit])[0], expected[row], atol=1e-5
        )
    with pytest.raises(ValueError, match="channel count of row 0 is 2"):
        model.predict([np.ones((2, 2000))])


@pytest.mark.parametrize("window_size", [256, 1000])
@pytest.mark.parametrize("factory", FACTORIES)
def test_other_window_sizes_and_several_channels(factory, window_size):
    data = sk.make_bearing_signals(1, duration=0.5, n_channels=3, snr_db=15, random_state=0)
    model = make_small_pipeline(factory, window_size).fit(data.data, data.target)
    assert model.score(data.data, data.target) >= 0.75


def make_sdp_model():
    classifier = sk.DCNNClassifier(filters=(4,), max_steps=10, random_state=0)
    return make_pipeline(sk.OverlapSegmenter(2048), sk.SDPImager(image_size=16), classifier)


GRID = {
    "overlapsegmenter__window_size": [1024, 2048],
    "sdpimager__lag": [1, 5],
    "dcnnclassifier__learning_rate": [0.001, 0.01],
}


def compute_search_scores(X, y, n_jobs):
    options = {"cv": 2, "n_jobs": n_jobs, "scoring": "neg_log_loss"}
    grid = GridSearchCV(make_sdp_model(), GRID, **options).fit(X, y)
    bat_search = sk.BatSDPSearchCV(
        make_sdp_model(), n_bats=2, n_iter=1, random_state=0, **options
    ).fit(X, y)
    fold_scores = cross_val_score(make_sdp_model(), X, y, **options)
    return np.r_[
        grid.cv_results_["mean_test_score"], bat_search.cv_results_["mean_test_score"], fold_scores
    ]


@pytest.fixture(scope="module")
def serial_scores(ragged_data):
    scores = compute_search_scores(*ragged_data, n_jobs=None)
    assert len(set(scores[:8])) == 8  # every parameter of the grid takes effect
    return scores


def test_searches_in_two_processes(ragged_data, serial_scores):
    np.testing.assert_array_equal(compute_search_scores(*ragged_data, n_jobs=2), serial_scores)
    assert cross_val_predict(
        make_sdp_model(), *ragged_data, cv=2, method="predict_proba"
    ).shape == (12, 4)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_searches_on_a_dask_cluster(ragged_data, serial_scores):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        np.testing.assert_array_equal(compute_search_scores(*ragged_data, n_jobs=2), serial_scores)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert [count > 0 for count in executed.values()] == [True, True]


@pytest.mark.parametrize(
    ("factory", "size", "target"), [(FACTORIES[0], 8192, 0.98), (FACTORIES[1], 1024, 0.995)]
)
def test_the_time_split_of_cwru(cwru, factory, size, target):
    data = cwru(loads=1)
    train_parts, test_parts = zip(
        *(np.split(x, [int(0.7 * len(x))]) for x in data.data), strict=True
    )
    train = sk.OverlapSegmenter(size, n_windows=70).segment(train_parts, data.target)[:2]
    test = sk.OverlapSegmenter(size, n_windows=30).segment(test_parts, data.target)[:2]
    assert factory(size, random_state=0).fit(*train).score(*test) >= target


@pytest.mark.filterwarnings("ignore:.*clip")
def test_loaded_directory_cross_validates(real_data):
    data = sk.load_folder(real_data("uestc"))
    model = sk.make_dual_stream_pipeline(fs=data.fs, random_state=0)
    model.set_params(segmenter__max_windows=20)
    assert cross_val_score(model, data.data, data.target, cv=4).min() == 1
