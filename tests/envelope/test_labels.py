"""FaultFrequencyClassifier with users' labels, and inside scikit-learn's meta-estimators."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score

import sdpkit as sk

MODEL = sk.FaultFrequencyClassifier(12_000, sk.fault_orders(9, 0.3126, 1.537), rpm=1800)
BASELINE = sk.make_bearing_signals(4, faults=["outer"], snr_db=-6, duration=1, random_state=0).data
DAMAGED = sk.make_bearing_signals(1, faults=["outer", "inner"], duration=1, random_state=1).data


@pytest.mark.parametrize(
    ("healthy", "faults", "healthy_label"),
    [
        ("Normal", ["OR007", "IR007"], None),
        ("Healthy", ["Outer", "Inner"], None),
        ("no fault", ["outer", "inner"], None),
        (0, [1, 2], None),
        (False, [True, True], None),
        ("gut", ["outer", "inner"], "gut"),
        (7, [0, 1], 7),
    ],
)
def test_healthy_label_is_recognized(healthy, faults, healthy_label):
    model = (
        clone(MODEL)
        .set_params(healthy_label=healthy_label)
        .fit(BASELINE + DAMAGED, [healthy] * 4 + faults)
    )
    assert model.thresholds_ == clone(MODEL).fit(BASELINE).thresholds_
    assert model.thresholds_["outer"] > model.thresholds_["inner"]
    expected = ["healthy", "outer", "inner"] if healthy == "Normal" else [healthy, *faults]
    assert model.predict([BASELINE[0], *DAMAGED]).tolist() == expected


@pytest.mark.parametrize(
    ("y", "healthy_label"), [(["a", "b"], None), ([1, 2], None), (["ok", "b"], "c")]
)
def test_missing_healthy_label_raises_value_error(y, healthy_label):
    with pytest.raises(ValueError, match="healthy_label="):
        clone(MODEL).set_params(healthy_label=healthy_label).fit(DAMAGED, y)


def test_baseline_of_invalid_signals_raises_value_error():
    with pytest.raises(ValueError, match=r"No healthy row of X is a valid signal.*few values"):
        clone(MODEL).fit(np.zeros((2, 12_000)))


def test_fault_without_label_is_predicted_by_name():
    model = clone(MODEL).fit([BASELINE[0], DAMAGED[0]], ["healthy", "outer"])
    assert model.classes_.tolist() == ["healthy", "outer"]
    assert model.predict(DAMAGED).tolist() == ["outer", "inner"]
    assert model.predict_proba(DAMAGED)[1, 0] < 0.05
    assert sk.diagnose(model, DAMAGED[1], 12_000).label == "inner"


def test_numeric_label_of_dead_sensor_and_unlabelled_fault_is_minus_one():
    healthy, inner, outer = sk.make_bearing_signals(1, duration=1, random_state=0).data[:3]
    model = clone(MODEL).fit([healthy, inner], [0, 1])
    assert model.predict([healthy, inner, outer, 0 * inner]).tolist() == [0, 1, -1, -1]


@pytest.mark.parametrize(
    "model", [CalibratedClassifierCV(MODEL, cv=2), VotingClassifier([("a", MODEL)], voting="soft")]
)
def test_dead_sensor_gets_no_class_from_probabilities(model):
    signals = sk.make_bearing_signals(2, faults=["healthy", "outer"], duration=1, random_state=0)
    model = clone(model).fit(signals.data, signals.target)
    with pytest.raises(ValueError, match=r"Row 1 has no class probabilities.*dead"):
        model.predict([signals.data[0], np.zeros(12_000)])


def test_faulty_row_in_baseline_is_ignored():
    healthy = sk.make_bearing_signals(4, faults=["healthy"], duration=1, random_state=0).data
    model = clone(MODEL).fit([*healthy[:2], DAMAGED[0], *healthy[2:]])
    assert model.ignored_rows_ == [2]
    assert model.thresholds_ == clone(MODEL).fit(healthy).thresholds_


def test_predict_proba_works_in_cross_validation(signals):
    X, y = signals.data, signals.target
    proba = cross_val_predict(MODEL, X, y, cv=3, method="predict_proba")
    assert np.unique(y)[proba.argmax(axis=1)].tolist() == y.tolist()
    assert cross_val_score(MODEL, X, y, cv=3, scoring="roc_auc_ovr").tolist() == [1, 1, 1]


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_works_in_voting_classifier(signals, voting):
    members = [
        ("physics", MODEL),
        ("spectrum", sk.make_spectrum_pipeline(fs=12_000, random_state=0)),
    ]
    model = VotingClassifier(members, voting=voting, weights=[2, 1]).fit(
        signals.data, signals.target
    )
    assert model.predict(signals.data).tolist() == signals.target.tolist()
    assert sk.diagnose(model, DAMAGED[1], 12_000).label == "inner"


def test_set_params_after_fit_takes_effect():
    model = clone(MODEL).fit(BASELINE)
    for change in ({"false_alarm_rate": 1e-6}, {"false_alarm_rate": 0.2}):
        expected = clone(MODEL).set_params(**change).fit(BASELINE).thresholds_
        assert model.set_params(**change).thresholds_ == expected
    assert model.set_params(orders={"roller": 5.415}).predict(DAMAGED[1:]) != "inner"
    assert model.classes_.tolist() == ["healthy", "roller"]
