"""WindowVotingClassifier: pooling, weights and inner cross-validation."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneGroupOut
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import sdpkit as sk

WINDOWS = [np.array([[[-1.0, 0]], [[-1, 0]]]), np.array([[[1.0, 0]], [[1, 0]], [[1, 0]]])]
MIXED_ROW = [np.concatenate([WINDOWS[0][:1], WINDOWS[1]])]
Y = np.arange(24) % 2
GRID = {"n_neighbors": [1]}


def make_uninformative_rows():
    """Return 24 rows, each of 7 nearly equal windows that are independent of the class."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(24, 1, 30)) + rng.normal(size=(24, 7, 30)) / 100


def test_voting_averages_probabilities():
    voter = sk.WindowVotingClassifier(LogisticRegression()).fit(WINDOWS, ["low", "high"])
    expected = voter.estimator_.predict_proba(MIXED_ROW[0][:, 0]).mean(axis=0)
    np.testing.assert_allclose(voter.predict_proba(MIXED_ROW)[0], expected)


def test_voting_counts_votes_and_does_not_modify_input():
    mutating_pipeline = make_pipeline(StandardScaler(copy=False), RidgeClassifier())
    voter = sk.WindowVotingClassifier(mutating_pipeline).fit(WINDOWS, ["low", "high"])
    assert voter.predict_proba(MIXED_ROW).tolist() == [[0.75, 0.25]]
    assert MIXED_ROW[0][0, 0, 0] == WINDOWS[0][0, 0, 0] == -1


def test_many_classes_of_one_row_emit_no_warning():
    voter = sk.WindowVotingClassifier(DummyClassifier())
    model = make_pipeline(sk.OverlapSegmenter(10, fs=100), voter)
    assert len(model.fit(np.ones((30, 50)), np.arange(30)).classes_) == 30


def test_unsegmented_input_raises_value_error():
    with pytest.raises(ValueError, match="OverlapSegmenter before"):
        sk.WindowVotingClassifier(DummyClassifier()).fit(np.ones((2, 100)), [0, 1])


def test_sample_weight_is_passed_to_last_step():
    model = sk.WindowVotingClassifier(make_pipeline(StandardScaler(), LogisticRegression()))
    proba = model.fit(np.ones((2, 50, 3)), [0, 1], [1, 9]).predict_proba(np.ones((1, 1, 3)))
    np.testing.assert_allclose(proba, [[0.1, 0.9]], atol=0.01)


@pytest.mark.parametrize("cv", [None, 4, KFold(3, shuffle=True, random_state=0), GroupKFold(3)])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_inner_search_splits_by_row(cv, in_pipeline):
    search = GridSearchCV(KNeighborsClassifier(), GRID, cv=cv)
    estimator = make_pipeline(StandardScaler(), search) if in_pipeline else search
    fitted = sk.WindowVotingClassifier(estimator).fit(make_uninformative_rows(), Y).estimator_
    fitted = fitted[-1] if in_pipeline else fitted
    assert all(not set(train // 7) & set(test // 7) for train, test in fitted.cv)
    assert fitted.best_score_ < 0.75
    assert search.cv is cv


@pytest.mark.parametrize("cv", [3, LeaveOneGroupOut()])
def test_inner_calibration_splits_by_group(cv):
    model = sk.WindowVotingClassifier(CalibratedClassifierCV(LogisticRegression(), cv=cv))
    splits = model.fit(make_uninformative_rows(), Y, groups=np.arange(24) // 8).estimator_.cv
    assert sorted(np.unique(test // 56).tolist() for _, test in splits) == [[0], [1], [2]]


def test_one_row_per_class_fails_in_search_but_not_in_ridge():
    X = make_uninformative_rows()[:2]
    with pytest.raises(ValueError, match="split_recordings"):
        sk.WindowVotingClassifier(GridSearchCV(KNeighborsClassifier(), GRID)).fit(X, [0, 1])
    assert sk.WindowVotingClassifier(RidgeClassifierCV()).fit(X, [0, 1]).score(X, [0, 1]) == 1


class RowRecorder(ClassifierMixin, BaseEstimator):
    """Record whether a row, which the first feature identifies, is in training and in a test."""

    overlaps = None  # each test sets a list

    def fit(self, X, y):
        self.classes_, self.rows_ = np.unique(y), set(X[:, 0])
        return self

    def predict_proba(self, X):
        self.overlaps.append(bool(self.rows_ & set(X[:, 0])))
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def make_identified_rows(is_ragged):
    return [np.full((5 + is_ragged * (k % 5), 2), float(k)) for k in range(14)], Y[:14]


def wrap_in_search(estimator):
    return GridSearchCV(estimator, {}, cv=2)


def wrap_in_calibration(estimator, ensemble=True):
    return CalibratedClassifierCV(estimator, cv=2, ensemble=ensemble)


def wrap_in_stacking(estimator):
    return StackingClassifier([("member", estimator)], cv=2)


ROUTED_NESTINGS = {
    "search in calibration": lambda: wrap_in_calibration(wrap_in_search(RowRecorder())),
    "calibration in search": lambda: wrap_in_search(
        make_pipeline(StandardScaler(), wrap_in_calibration(RowRecorder()))
    ),
    "stacking in one-vs-rest": lambda: OneVsRestClassifier(wrap_in_stacking(RowRecorder())),
}


@pytest.mark.parametrize("nesting", ROUTED_NESTINGS)
def test_nested_cross_validation_splits_by_row(nesting, monkeypatch):
    monkeypatch.setattr(RowRecorder, "overlaps", [])
    sk.WindowVotingClassifier(ROUTED_NESTINGS[nesting]()).fit(*make_identified_rows(True))
    assert set(RowRecorder.overlaps) == {False}


@pytest.mark.parametrize(
    "head",
    [
        wrap_in_search(wrap_in_stacking(RowRecorder())),
        wrap_in_search(wrap_in_calibration(RowRecorder(), ensemble=False)),
        wrap_in_stacking(wrap_in_search(RowRecorder())),
    ],
)
def test_nested_step_without_routing_splits_equal_rows_and_warns_of_others(head, monkeypatch):
    monkeypatch.setattr(RowRecorder, "overlaps", [])
    model = sk.WindowVotingClassifier(head)
    model.fit(*make_identified_rows(False))
    assert set(RowRecorder.overlaps) == {False}
    with pytest.warns(UserWarning, match="folds may share rows"):
        model.fit(*make_identified_rows(True))


def test_nested_cross_validation_can_be_saved(tmp_path):
    X, head = make_uninformative_rows(), wrap_in_search(wrap_in_calibration(RidgeClassifier()))
    model = sk.WindowVotingClassifier(head).fit(
        X, Y, sample_weight=1 + Y, groups=np.arange(24) // 2
    )
    sk.save_model(model, tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_frozen_search_is_not_modified():
    X = make_uninformative_rows()
    search = wrap_in_search(RidgeClassifier()).fit(X[:, 0], Y)
    sk.WindowVotingClassifier(CalibratedClassifierCV(FrozenEstimator(search))).fit(X, Y)
    assert search.cv == 2


class MetadataRecorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, speed=None, groups=None, X_val=None, y_val=None):
        self.classes_ = np.unique(y)
        self.metadata_ = {"speed": speed, "groups": groups, "X_val": X_val, "y_val": y_val}
        return self

    def predict(self, X, speed=None):
        return speed


@pytest.mark.parametrize("is_routed", [False, True])
def test_row_metadata_is_repeated_for_windows(is_routed):
    with config_context(enable_metadata_routing=is_routed):
        head = MetadataRecorder()
        if is_routed:
            head.set_fit_request(speed="rpm", X_val=True, y_val=True)
            head.set_predict_request(speed="rpm")
        name, model = "rpm" if is_routed else "speed", sk.WindowVotingClassifier(head)
        model.fit(WINDOWS, [0, 1], X_val=WINDOWS[::-1], y_val=[1, 0], **{name: [600, 900]})
        assert model.predict(WINDOWS, **{name: np.array([1, 0])}).tolist() == [1, 0]
        assert model.score(WINDOWS, [1, 0], **{name: np.array([1, 0])}) == 1
    received = model.estimator_.metadata_
    assert received["speed"] == [600, 600, 900, 900, 900]
    assert received["y_val"] == [1, 1, 1, 0, 0]
    assert received["X_val"][:, 0].tolist() == [1, 1, 1, -1, -1]


def test_estimator_that_requests_groups_gets_the_rows_by_default():
    with config_context(enable_metadata_routing=True):
        model = sk.WindowVotingClassifier(MetadataRecorder().set_fit_request(groups=True))
    assert model.fit(WINDOWS, [0, 1]).estimator_.metadata_["groups"].tolist() == [0, 0, 1, 1, 1]


@config_context(enable_metadata_routing=True)
def test_sample_weight_follows_the_requests():
    X, y, weights = np.ones((2, 50, 3)), [0, 1], np.array([1, 9])
    model = make_pipeline(sk.WindowVotingClassifier(DummyClassifier()))
    assert model.fit(X, y, sample_weight=weights).predict_proba(X)[0, 1] == pytest.approx(0.9)
    model[0].set_fit_request(sample_weight=False)
    assert model.fit(X, y, sample_weight=weights).predict_proba(X)[0, 1] == 0.5
    with pytest.raises(TypeError, match="sample_weight"):
        sk.WindowVotingClassifier(KNeighborsClassifier()).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("head", [AdaBoostClassifier(n_estimators=1), RidgeClassifierCV()])
@config_context(enable_metadata_routing=True)
def test_estimator_without_routing_is_accepted(head):
    model = make_pipeline(sk.WindowVotingClassifier(head))
    assert model.fit(WINDOWS, [0, 1], groups=[1, 2]).score(WINDOWS, [0, 1]) == 1


def test_semi_supervised_estimator_has_no_class_for_unlabeled_rows():
    model = sk.WindowVotingClassifier(SelfTrainingClassifier(LogisticRegression()))
    assert model.fit(2 * WINDOWS, [3, 4, -1, -1]).predict(WINDOWS).tolist() == [3, 4]


@pytest.mark.parametrize(
    "head",
    [OneVsRestClassifier(RidgeClassifier()), wrap_in_search(KNeighborsClassifier(1))],
    ids=["votes", "list of probabilities"],
)
def test_multilabel_estimator_gives_indicator_rows(head):
    y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1))
    X = np.repeat(np.tile(2 * y - 1, 32)[:, None], 3, axis=1)
    model = sk.WindowVotingClassifier(head).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    with pytest.warns(UserWarning, match="no signal"):
        assert model.predict_proba(0 * X[:1]).tolist() == [[0.5, 0.5]]
    with pytest.raises(ValueError, match=r"column 0 holds \[0, 2\]"):
        clone(model).fit(X, 2 * y)
