import itertools

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedGroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sdpkit as sk


def compute_multimodal_cost(point):
    lag, gain = point
    return [3, 1, 4, 2, 5, 9, 2, 6, 0, 3][lag - 1] + ((gain - 31) / 9) ** 2 + np.sin(gain) / 2


@pytest.mark.parametrize("seed", range(5))
def test_bat_minimize_matches_grid_search(seed):
    result = sk.bat_minimize(compute_multimodal_cost, [(1, 10), (20.0, 60.0)], random_state=seed)
    grid = itertools.product(range(1, 11), np.linspace(20, 60, 401))
    assert result.x == pytest.approx(min(grid, key=compute_multimodal_cost), abs=0.2)
    assert result.fun == min(result["values"]) == result.convergence[-1]
    assert result.fun == compute_multimodal_cost(result.x)
    assert (np.diff(result.convergence) <= 0).all()
    assert all(
        type(lag) is int and 1 <= lag <= 10 and 20 <= gain <= 60 for lag, gain in result.points
    )


def test_points_are_evaluated_once_and_nan_ranks_last():
    calls = []

    def record_call(point):
        calls.append(point)
        return np.nan if point[0] < 3 else point[0]

    assert sk.bat_minimize(record_call, [(1, 5)], random_state=0).x == (3,)
    assert sorted(calls) == [(1,), (2,), (3,), (4,), (5,)]


@pytest.mark.parametrize("bounds", [[], (1, 5), [(5, 1)], [(0.0, np.inf)], [(1, 2, 3)]])
def test_invalid_bounds_raise_value_error(bounds):
    with pytest.raises(ValueError, match=r"\(low, high\) pairs"):
        sk.bat_minimize(sum, bounds)


@pytest.fixture(scope="module")
def one_row_per_class(signals):
    return np.array(signals.data[::3])[:, :2048], signals.target[::3]


def compute_paper_similarity(X, lag, gain):
    images = sk.WaveletFFTFusionSDP(lag, gain).fit_transform(X).reshape(len(X), -1)
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in itertools.combinations(images, 2)])


def test_image_search_minimizes_the_papers_similarity(one_row_per_class):
    X, y = one_row_per_class
    search = sk.BatSDPSearchCV(random_state=0)
    images = search.fit_transform(X, y)
    grid = [
        compute_paper_similarity(X, lag, gain) for lag in range(1, 11) for gain in range(20, 61, 4)
    ]
    assert -search.best_score_ == pytest.approx(
        compute_paper_similarity(X, **search.best_params_), abs=1e-5
    )
    assert -search.best_score_ <= min(grid) + 1e-4
    np.testing.assert_array_equal(
        images, sk.WaveletFFTFusionSDP(**search.best_params_).fit_transform(X)
    )
    results = search.cv_results_
    assert results["params"][search.best_index_] == search.best_params_
    assert results["rank_test_score"][search.best_index_] == 1
    assert search.convergence_.shape == (101,)
    assert not hasattr(search, "predict")


def test_threads_give_equal_results_and_short_windows_limit_the_lag(one_row_per_class):
    X, y = one_row_per_class[0][:, :1024], one_row_per_class[1]
    serial, threaded = (
        sk.BatSDPSearchCV(scoring="separation", n_iter=10, n_jobs=n, random_state=0).fit(X, y)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(serial.convergence_, threaded.convergence_)
    assert serial.cv_results_["param_lag"].max() == 7


@pytest.fixture
def pipeline():
    imager = sk.SDPImager(image_size=8, flatten=True)
    return make_pipeline(
        sk.OverlapSegmenter(512, n_windows=3),
        imager,
        sk.WindowVotingClassifier(LogisticRegression()),
    )


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validated_scores_match_cross_val_score(signals, pipeline, routing):
    X, y, groups = signals.data, signals.target, np.tile([0, 1, 2], 4)
    options = {"scoring": "neg_log_loss", "n_bats": 3, "n_iter": 2, "random_state": 0}
    with config_context(enable_metadata_routing=routing):
        search = sk.BatSDPSearchCV(pipeline, cv=3, **options).fit(X, y, groups=groups)
    best = clone(pipeline).set_params(**search.best_params_)
    expected = cross_val_score(
        best, X, y, groups=groups, cv=StratifiedGroupKFold(3), scoring="neg_log_loss"
    )
    actual = [search.cv_results_[f"split{k}_test_score"][search.best_index_] for k in range(3)]
    np.testing.assert_allclose(actual, expected)
    assert search.best_score_ == pytest.approx(search.cv_results_["mean_test_score"].max())
    assert set(search.best_params_) == {"sdpimager__lag", "sdpimager__gain"}
    np.testing.assert_array_equal(search.predict_proba(X), best.fit(X, y).predict_proba(X))
    assert is_classifier(search)
    assert search.score(X, y) < 0


def test_splits_stay_fixed_and_failed_candidates_score_nan():
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2
    bounds = {"n_neighbors": (9, 11), "leaf_size": (1, 50)}
    cv = KFold(2, shuffle=True, random_state=np.random.RandomState(0))
    search = sk.BatSDPSearchCV(
        KNeighborsClassifier(), bounds, cv=cv, n_iter=3, refit=False, random_state=0
    )
    with pytest.warns(FitFailedWarning):
        results = search.fit(X, y).cv_results_
    scores, n_neighbors = results["mean_test_score"], results["param_n_neighbors"]
    assert len(set(scores[n_neighbors == 9])) == 1 < (n_neighbors == 9).sum()
    assert np.isnan(scores[n_neighbors == 11]).all()
    assert not hasattr(search, "predict")


def test_first_error_is_raised_if_all_fits_fail():
    search = sk.BatSDPSearchCV(KNeighborsClassifier(), {"n_neighbors": (11, 12)}, cv=2)
    with pytest.raises(ValueError, match="n_neighbors <= n_samples_fit"):
        search.fit(np.eye(20), np.arange(20) % 2)


def test_invalid_parameters_raise_value_error(one_row_per_class, pipeline):
    X, y = one_row_per_class
    for search, message in [
        (sk.BatSDPSearchCV(cv=3), "cv needs an estimator"),
        (sk.BatSDPSearchCV(scoring="accuracy"), "similarity"),
        (sk.BatSDPSearchCV(param_bounds={"depth": (1, 3)}), "names 'depth'"),
        (sk.BatSDPSearchCV(param_bounds={"lag": (1, 99)}), "too short for lag=99"),
        (sk.BatSDPSearchCV(param_bounds={"lag": (5, 1)}), "low, high"),
        (sk.BatSDPSearchCV(pipeline, cv=KFold(2)), "split_recordings"),
        (sk.BatSDPSearchCV(pipeline, scoring=["accuracy", "f1_macro"]), "takes one score"),
        (sk.BatSDPSearchCV(LogisticRegression()), "Give param_bounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            search.fit(X, y)
