"""Predictions and scores per window, for each kind of model that has windows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import SelfTrainingClassifier

import sdpkit as sk


@pytest.fixture(scope="module")
def data():
    return sk.make_bearing_signals(2, duration=0.2, snr_db=0, random_state=0)


@pytest.fixture(scope="module")
def ragged_rows(data):
    return [x[: 1000 + 150 * k] for k, x in enumerate(data.data)]


def decimate_rows(X):
    return [x[..., ::2] for x in X]


def make_steps(window_size=128):
    segmenter = sk.OverlapSegmenter(window_size, overlap=0, fs=6000)
    imager = sk.STFTImager(image_size=8, flatten=True)
    return FunctionTransformer(decimate_rows), segmenter, imager


def make_head():
    return sk.WindowVotingClassifier(LogisticRegression(alpha=0.01, max_iter=1000))


def make_model(window_size=128):
    return make_pipeline(*make_steps(window_size), make_head())


MODELS = {
    "pipeline": make_model,
    "search": lambda: GridSearchCV(make_model(), {}, cv=2),
    "calibration": lambda: CalibratedClassifierCV(make_model(), cv=2),
    "hard vote": lambda: VotingClassifier([("a", make_model()), ("b", make_model(64))]),
    "stacking": lambda: StackingClassifier([("a", make_model())], cv=2),
    "one-vs-rest": lambda: OneVsRestClassifier(make_model()),
    "one-vs-one": lambda: OneVsOneClassifier(make_model()),
    "self-training": lambda: SelfTrainingClassifier(make_model()),
    "one-vs-rest head": lambda: make_pipeline(*make_steps(), OneVsRestClassifier(make_head())),
    "searched one-vs-rest": lambda: GridSearchCV(OneVsRestClassifier(make_model()), {}, cv=2),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
def test_window_prediction_equals_single_window_recording(data, name):
    X = np.array(data.data)
    model = MODELS[name]().fit(X, data.target.astype(object))
    windows = X[:, :2304].reshape(-1, 256)
    table = sk.predict_windows(model, X)
    assert table.columns.tolist() == ["row", "window", "label", *model.classes_]
    assert table[["row", "window"]].to_numpy().tolist() == [list(i) for i in np.ndindex(8, 9)]
    if name in ("one-vs-one", "self-training"):
        model.n_features_in_ = 256  # they check the length of the rows
    assert table["label"].tolist() == model.predict(windows).tolist()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(table[model.classes_], model.predict_proba(windows), atol=1e-5)
    else:
        assert table[model.classes_].idxmax(axis=1).tolist() == table["label"].tolist()
    accuracy = accuracy_score(data.target[table["row"]], table["label"])
    assert sk.window_scorer()(model, X, data.target) == accuracy > 0.4


def test_mean_of_windows_is_the_rows_probability(data, ragged_rows):
    X = [np.stack([x, x[::-1]]) for x in ragged_rows]
    model = make_pipeline(sk.HighPassFilter(), *make_steps()[1:], make_head()).fit(X, data.target)
    for inputs in ((model, X), (FrozenEstimator(model), X), (model[-1], model[:-1].transform(X))):
        means = sk.predict_windows(*inputs).groupby("row")[model.classes_.tolist()].mean()
        np.testing.assert_allclose(means, model.predict_proba(X), atol=1e-5)
    assert len(sk.predict_windows(model, X, n_windows=3)) == 24
    assert model[1].n_windows is None


def test_members_may_select_different_channels(data):
    X = np.stack([data.data, data.data], axis=1) * [[1], [2]]
    selectors = [FunctionTransformer(np.take, kw_args={"indices": k, "axis": 1}) for k in (0, 1)]
    members = [make_pipeline(selector, *make_steps()[1:], make_head()) for selector in selectors]
    model = VotingClassifier(list(zip("ab", members, strict=True)), voting="soft")
    means = sk.predict_windows(model.fit(X, data.target), X).groupby("row")["ball"].mean()
    np.testing.assert_allclose(means, model.predict_proba(X)[:, 0], atol=1e-5)


def test_label_follows_a_tuned_threshold(data):
    model = FixedThresholdClassifier(make_model(), threshold=0.1)
    table = sk.predict_windows(model.fit(data.data, data.target == "ball"), data.data)
    assert table["label"].tolist() == (table[True] >= 0.1).tolist() != (table[True] > 0.5).tolist()


def test_constant_windows_are_unknown(data):
    model = make_model().fit(data.data, np.where(data.target == "ball", "row", data.target))
    table = sk.predict_windows(model, [np.r_[np.zeros(256), data.data[0][:256]], np.ones(256)])
    assert (table["label"] == "unknown").tolist() == [True, False, True]
    assert table.loc[0, "proba_row"] == 0.25


def test_model_without_windows_raises_value_error():
    with pytest.raises(ValueError, match=r"OverlapSegmenter.*RidgeClassifier"):
        sk.predict_windows(RidgeClassifier().fit(np.eye(2), [0, 1]), np.eye(2))


MULTILABEL_MODELS = {
    "around the pipeline": lambda: OneVsRestClassifier(make_model(512)),
    "around the head": lambda: make_pipeline(*make_steps(512), OneVsRestClassifier(make_head())),
    "inside the head": lambda: make_model(512).set_params(
        windowvotingclassifier__estimator=OneVsRestClassifier(make_head().estimator)
    ),
    "multi-output": lambda: MultiOutputClassifier(make_model(512)),
}


@pytest.mark.parametrize("name", MULTILABEL_MODELS)
def test_compound_faults_are_predicted_as_multilabel(name, tmp_path):
    faults = ["healthy", "inner", "outer", "inner+outer"]
    mixed = sk.make_bearing_signals(2, faults=faults, duration=0.5, snr_db=10, random_state=0)
    X = [x[: 6000 - 300 * k] for k, x in enumerate(mixed.data)]
    y = np.array([[fault in state for fault in faults[1:3]] for state in mixed.target], int)
    with pytest.warns(UserWarning, match="decimate_rows"):
        sk.save_model(MULTILABEL_MODELS[name]().fit(X, y), tmp_path / "model")
    model = sk.load_model(tmp_path / "model", trusted=[f"{__name__}.decimate_rows"])
    np.testing.assert_array_equal(model.predict(X), y)
    table = sk.predict_windows(model, X)
    columns = ["0_1", "1_1"] if name == "multi-output" else [0, 1]
    assert table["label"].tolist() == list(map(tuple, table[columns].to_numpy() > 0.5))
    assert sk.window_scorer()(model, X, y) == accuracy_score(y[table["row"]], list(table["label"]))
    with pytest.raises(ValueError, match="predicts several"):
        sk.diagnose(model, X[0], 6000)
    folds = sk.cross_val_predict_windows(model, X, y, cv=2)
    assert folds["true_label"].tolist() == list(map(tuple, y[folds["row"]]))


def test_one_vs_rest_pipeline_can_diagnose(data):
    model = OneVsRestClassifier(make_pipeline(*make_steps(512)[1:], make_head()))
    result = sk.diagnose(model.fit(data.data, data.target), data.data[3], 6000)
    np.testing.assert_allclose(result.proba, model.predict_proba(data.data)[3], atol=1e-5)


def test_out_of_fold_predictions_match_window_scores(data, ragged_rows):
    X, y = pd.Series(ragged_rows, index=np.arange(8)[::-1]), pd.Series(data.target)
    table = sk.cross_val_predict_windows(make_model(), X, y, cv=2)
    scores = cross_val_score(make_model(), X, y, cv=2, scoring=sk.window_scorer())
    is_correct = table["label"] == table["true_label"]
    np.testing.assert_allclose(is_correct.groupby(table["fold"]).mean(), scores)
    assert table["row"].tolist() == [k for k in range(8) for _ in range(len(ragged_rows[k]) // 256)]


@pytest.mark.parametrize("is_routed", [False, True])
def test_out_of_fold_predictions_keep_groups_together(data, is_routed):
    with config_context(enable_metadata_routing=is_routed):
        table = sk.cross_val_predict_windows(
            make_model(), data.data, data.target, groups=data.target, cv=GroupKFold(4)
        )
        by_count = sk.cross_val_predict_windows(
            make_model(), data.data, data.target, groups=[0, 1, 1, 0, 0, 1, 1, 0], cv=2
        )
    for label, windows in table.groupby("true_label"):  # each class was held out as a whole
        assert (windows[label] == 0).all()
    assert by_count.groupby("row")["fold"].first()[[0, 3, 4, 7]].nunique() == 1


@pytest.mark.parametrize("is_multimetric", [False, True])
@pytest.mark.parametrize("routing", ["off", "default", "alias"])
def test_sample_weight_reaches_the_window_scorer(data, ragged_rows, routing, is_multimetric):
    weights, y, scorer = np.arange(1.0, 9) ** 2, data.target, sk.window_scorer()
    model = make_model()
    params = {"score_weight" if routing == "alias" else "sample_weight": weights}
    train, test = split = next(StratifiedKFold(2).split(y, y))
    X = pd.Series(ragged_rows)
    if routing == "off":  # a pipeline then takes no sample_weight
        X, model = pd.Series(model[:-1].fit_transform(X)), model[-1]
    with config_context(enable_metadata_routing=routing != "off"):
        if routing == "alias":
            scorer.set_score_request(sample_weight="score_weight")
        scoring = {"score": scorer} if is_multimetric else scorer
        search = GridSearchCV(model, {}, scoring=scoring, cv=[split], refit=False)
        actual = search.fit(X, y, **params).cv_results_["mean_test_score"][0]
        fit_params = {} if routing == "alias" else {"sample_weight": weights[train]}
        table = sk.predict_windows(clone(model).fit(X[train], y[train], **fit_params), X[test])
    rows = test[table["row"]]
    assert actual == accuracy_score(y[rows], table["label"], sample_weight=weights[rows])
    assert actual != accuracy_score(y[rows], table["label"])
