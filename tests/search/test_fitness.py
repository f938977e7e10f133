import pickle

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk

FITNESS_FUNCTIONS = {"similarity": sk.compute_neg_similarity, "separation": sk.compute_separation}


@pytest.fixture(scope="module")
def windows(signals):
    return np.array(signals.data)[:, :512], signals.target


def test_separation_decreases_with_within_class_scatter():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 5)
    means, noise = rng.normal(size=(2, 500))[labels], rng.normal(size=(10, 500))
    assert sk.compute_separation(means + noise / 3, labels) == pytest.approx(np.log(10), abs=0.15)
    assert sk.compute_separation(means + noise, labels) == pytest.approx(np.log(2), abs=0.15)


@pytest.mark.parametrize("function", FITNESS_FUNCTIONS.values())
@pytest.mark.parametrize("flatten", [False, True])
def test_functions_take_any_output_of_an_imager(windows, function, flatten):
    X, y = windows
    imager = sk.STFTImager(image_size=8, flatten=flatten)
    images = imager.fit_transform(X[:5])
    expected = function(np.reshape(images, (5, -1)), [0, 0, 0, 1, 1])
    assert function(images, y[:5]) == pytest.approx(expected)
    assert function(imager.transform([X[:3, None], X[3:5, None]]), ["b", "a"]) == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="one class"):
        function(images, [0] * 5)


@pytest.mark.parametrize("scoring", FITNESS_FUNCTIONS)
def test_fitness_scores_the_images_of_the_imager(windows, scoring):
    imager = sk.FusionSDP(sk.VMD(2), gain=25, image_size=16)
    fitness = pickle.loads(pickle.dumps(sk.DotPatternFitness(imager, *windows, scoring=scoring)))
    actual = fitness(lag=2, decomposer__alpha=300)
    assert imager.decomposer.alpha == 2000
    images = imager.set_params(lag=2, decomposer__alpha=300).fit_transform(windows[0])
    assert actual == pytest.approx(FITNESS_FUNCTIONS[scoring](images, windows[1]), abs=1e-5)


def test_arms_are_reused_while_only_lag_and_gain_change(windows):
    calls = []

    def raise_to_powers(X):
        calls.append(len(X))
        return np.stack([X, X**3], axis=1)

    imager = sk.FusionSDP(FunctionTransformer(raise_to_powers), image_size=8)
    sk.BatSDPSearchCV(imager, n_iter=3, random_state=0).fit(*windows)
    assert calls.count(len(windows[0])) == 1


def test_search_tunes_a_parameter_of_the_decomposer(windows):
    imager, bounds = sk.FusionSDP(sk.VMD(2), image_size=16), {"decomposer__alpha": (10, 5000)}
    search = sk.BatSDPSearchCV(imager, bounds | {"lag": (1, 3)}, n_bats=4, n_iter=1, random_state=0)
    images = search.fit_transform(*windows)
    assert search.best_estimator_.decomposer_.alpha == search.best_params_["decomposer__alpha"]
    assert search.best_score_ == pytest.approx(
        sk.compute_neg_similarity(images, windows[1]), abs=1e-5
    )
    assert len(set(search.cv_results_["mean_test_score"])) > 3  # more than the lags alone give


def test_default_lag_bounds_are_limited_by_the_maximum_level(windows):
    bounds = {"level": (2, 6), "lag": (1, 10)}
    search = sk.BatSDPSearchCV(param_bounds=bounds, n_iter=3, random_state=0).fit(*windows)
    assert search.cv_results_["param_lag"].max() == 3
    assert set(search.cv_results_["param_level"]) == {2, 3, 4, 5, 6}


def test_windows_are_selected_in_proportion_to_their_weights():
    X = np.random.default_rng(0).normal(size=(4, 40, 1, 32))
    X[..., 0] = np.arange(4)[:, None, None]  # each window's first sample is its row's index

    def list_selected_rows(sample_weight):
        fitness = sk.DotPatternFitness(sk.SDPImager(), X, [0, 0, 1, 1], sample_weight=sample_weight)
        return fitness.windows[:, 0, 0].astype(int)

    assert np.bincount(list_selected_rows([3, 1, 0, 5])).tolist() == [6, 2, 0, 8]
    np.testing.assert_array_equal(list_selected_rows([0.1] * 4), list_selected_rows(None))
    with pytest.raises(ValueError, match=r"weights of the classes \[1\] are zero"):
        list_selected_rows([1, 1, 0, 0])
    for invalid in ([1, 1, 1], [1, 1, -1, 2]):
        with pytest.raises(ValueError, match="sample_weight must be 4 numbers"):
            list_selected_rows(invalid)


def test_other_imager_raises_type_error(windows):
    with pytest.raises(TypeError, match="must be a DotPatternImager, not a STFTImager"):
        sk.DotPatternFitness(sk.STFTImager(), *windows)
