"""The SVMs, and the sampling of their training windows."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from sdpkit.classification._least_squares_svm import FeaturePartition, LeastSquaresSVM
from sdpkit.classification._svm import SVMHead
from sdpkit.classification._training_set import WindowSet


def make_window_set(labels, weights, group_size=1):
    batch = SimpleNamespace(is_original=np.arange(len(labels)) % group_size == 0)
    return WindowSet(batch, np.arange(len(labels)), labels, weights)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("gamma", [None, 0.7])
def test_svm_head_equals_scikit_learn_svc(n_classes, gamma):
    rng = np.random.default_rng(0)
    y = np.arange(80) % n_classes
    X, X_test = rng.normal(size=(2, 80, 4)) + 4 * np.eye(4)[y]
    weights = rng.uniform(0.5, 2, 80)
    head = SVMHead.fit(X, make_window_set(y, weights), 3.0, "rbf" if gamma else "linear", gamma)
    scaled, scaled_test = ((part - X.mean(0)) / np.sqrt(X.var(0).sum()) for part in (X, X_test))
    kernel = {"kernel": "linear"} if gamma is None else {"gamma": gamma}
    svc = SVC(C=3, decision_function_shape="ovo", **kernel).fit(scaled, y, weights)
    expected = svc.decision_function(scaled_test).reshape(80, -1) * (-1 if n_classes == 2 else 1)
    actual = head.compute_margins(X_test)[:, *np.triu_indices(n_classes, 1)]
    np.testing.assert_allclose(actual, expected, atol=2e-3)  # libsvm's tolerance is 1e-3
    labels = head.predict_proba(X_test).argmax(axis=1)
    np.testing.assert_array_equal(labels, svc.predict(scaled_test))


@pytest.mark.parametrize("n_windows", [60, 1500])
def test_least_squares_svm_equals_ridge_regression_on_nystroem_features(n_windows):
    rng, y = np.random.default_rng(0), np.arange(n_windows) % 3
    X, X_test = rng.normal(size=(2, n_windows, 30)) + 2 * np.eye(30)[y]
    weights = rng.uniform(0.5, 2, n_windows)
    svm = LeastSquaresSVM.fit(X, make_window_set(y, weights), rng, C=3, kernel="rbf", gamma=0.7)
    assert len(svm.landmarks) == min(n_windows, 720)
    mapping = Nystroem(gamma=0.7, n_components=len(svm.landmarks)).fit(svm.landmarks)
    train, test = (
        mapping.transform((x - X.mean(0)) / np.sqrt(X.var(0).sum())) for x in (X, X_test)
    )
    ridge = Ridge(alpha=1 / 3).fit(train, np.eye(3)[y], weights / weights.mean())
    np.testing.assert_allclose(svm.compute_scores(X_test), ridge.predict(test), atol=1e-4)


def test_partitioned_svm_equals_ridge_regression_on_nystroem_features_of_each_group():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    X, X_test = rng.normal(size=(2, 900, 24)) + 2 * np.eye(24)[y]
    partitions = [FeaturePartition(np.arange(24).reshape(2, 12), n_centered=8)]
    windows = make_window_set(y, np.ones(900))
    svm = LeastSquaresSVM.fit(X, windows, rng, C=3, kernel="rbf", gamma=0.7, partitions=partitions)

    def select_group(x, index):
        group = x[:, 12 * index : 12 * index + 12]
        return np.hstack([group[:, :8] - group[:, :8].mean(1, keepdims=True), group[:, 8:]])

    def map_features(x):
        x = (x - X.mean(0)) / np.sqrt(X.var(0).sum())
        mapped = [
            Nystroem(gamma=0.7, n_components=360, random_state=0)
            .fit(svm.landmarks[:360])
            .transform(x)
        ]
        for index, landmarks in enumerate(np.split(svm.landmarks[360:], 2)):
            mapping = Nystroem(gamma=2 * 0.7, n_components=180, random_state=0).fit(
                select_group(landmarks, index)
            )
            mapped.append(mapping.transform(select_group(x, index)) / np.sqrt(2))
        return np.hstack(mapped)

    expected = Ridge(alpha=1 / 3).fit(map_features(X), np.eye(3)[y]).predict(map_features(X_test))
    np.testing.assert_allclose(svm.compute_scores(X_test), expected, atol=1e-4)


def test_partitioned_svm_classifies_by_the_groups_that_are_intact():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    X = rng.normal(size=(4, 32))[y] + rng.normal(size=(400, 32)) / 3
    corrupted = X + rng.normal(0, 30, X.shape) * (np.arange(32) < 8)

    def compute_accuracy(partitions):
        windows, params = make_window_set(y, np.ones(400)), {"C": 50, "kernel": "rbf", "gamma": 0.7}
        svm = LeastSquaresSVM.fit(X, windows, rng, partitions=partitions, **params)
        return np.mean(svm.compute_scores(corrupted).argmax(axis=1) == y)

    assert compute_accuracy([]) < 0.6
    assert compute_accuracy([FeaturePartition(np.arange(32).reshape(4, 8), n_centered=8)]) > 0.95


def test_landmarks_include_800_classes():
    rng, y = np.random.default_rng(0), np.arange(1600) % 800
    X = rng.normal(size=(800, 40))[y]
    windows = make_window_set(y, np.ones(1600))
    svm = LeastSquaresSVM.fit(X, windows, rng, C=50, kernel="rbf", gamma=0.7)
    np.testing.assert_array_equal(svm.compute_scores(X).argmax(axis=1), y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_identical_copies_do_not_change_least_squares_svm(kernel):
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    X = rng.normal(size=(20, 5))

    def compute_scores(n):
        windows = make_window_set(y.repeat(n), np.ones(20 * n), group_size=n)
        svm = LeastSquaresSVM.fit(X.repeat(n, 0), windows, rng, C=1, kernel=kernel, gamma=1)
        return svm.compute_scores(X)

    np.testing.assert_allclose(compute_scores(7), compute_scores(1), atol=1e-5)


def test_svm_head_memory_is_bounded_with_300_classes(measure_peak_memory):
    rng, y = np.random.default_rng(0), np.arange(900) % 300
    X = rng.normal(size=(300, 20))[y] + rng.normal(size=(900, 20)) / 100
    proba, peak_bytes = measure_peak_memory(
        lambda: SVMHead.fit(X, make_window_set(y, np.ones(900)), 10, "rbf", 2).predict_proba(X)
    )
    np.testing.assert_array_equal(proba.argmax(axis=1), y)
    assert peak_bytes < 60e6


def test_subsampling_keeps_rare_class_and_class_weights():
    labels = np.repeat([0, 1], [20_000, 10])
    windows = make_window_set(labels, np.where(labels, 2000.0, 1))
    subset = windows.subsample_classes(3000, np.random.default_rng(0))
    assert np.bincount(labels[subset.indices]).tolist() == [2990, 10]
    np.testing.assert_allclose(np.bincount(labels[subset.indices], subset.weights), 1500)
