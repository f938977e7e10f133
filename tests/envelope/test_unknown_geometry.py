"""FaultFrequencyClassifier with orders=None, and with a wrong speed or geometry."""

import numpy as np
import pytest

import sdpkit as sk

FS, ORDERS = 20_000, sk.fault_orders(9, 0.3126, 1.537)
CLASSES = ["healthy", "inner", "outer"]


def simulate_signals(faults, orders=ORDERS, **options):
    options = {"fs": FS, "rpm": 1500, "rpm_spread": 0, "random_state": 0, **options}
    return sk.make_bearing_signals(1, faults=faults, orders=orders, **options).data


@pytest.mark.parametrize("n_balls", [7, 9, 13, 19])
def test_races_are_identified_with_their_orders(n_balls):
    orders = sk.fault_orders(n_balls, 1.9, n_balls)
    X = simulate_signals(CLASSES, orders, gear_teeth=23, mains=50)
    model = sk.FaultFrequencyClassifier(FS, rpm=1540)
    assert model.classes_.tolist() == model.predict(X).tolist() == CLASSES
    table = model.evidence(X)
    assert table["fault"].tolist() == ["inner", "outer"]
    np.testing.assert_allclose(table["order"], [orders["inner"], orders["outer"]], rtol=0.005)
    assert table["expected_frequency"].isna().all()


@pytest.mark.parametrize("n_vanes", [3, 5])
def test_shaft_synchronous_impacts_are_no_fault(n_vanes):
    X = simulate_signals(["outer"], {"outer": n_vanes}, slip=0)
    assert sk.FaultFrequencyClassifier(FS, rpm=1540).predict(X) == "healthy"


def test_model_without_geometry_is_fitted_and_saved(tmp_path):
    X = simulate_signals(CLASSES)
    sk.save_model(sk.FaultFrequencyClassifier(FS, rpm=1500).fit(X, [0, 1, 2]), tmp_path / "model")
    assert sk.load_model(tmp_path / "model").predict(X).tolist() == [0, 1, 2]


@pytest.mark.parametrize("fault", ["inner", "outer"])
@pytest.mark.parametrize("n_balls", [8, 10, 11])
def test_wrong_ball_count_reports_the_observed_order(fault, n_balls):
    model = sk.FaultFrequencyClassifier(FS, sk.fault_orders(n_balls, 0.3126, 1.537), rpm=1500)
    (entry,) = model.evidence(simulate_signals([fault], slip=0.002)).itertuples()
    assert entry.fault == "unknown"
    assert f"({ORDERS[fault]:.1f}"[:-1] in entry.reason
    assert "check the speed and the geometry" in entry.reason


@pytest.mark.parametrize("factor", [0.7, 0.88, 1.5])
def test_wrong_speed_reports_the_observed_speed(factor):
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1500 * factor)
    labels, _, table = model.assess(simulate_signals(CLASSES))
    assert labels.tolist() == ["healthy", "unknown", "unknown"]
    speeds = table["reason"][table["row"] > 0].str.extract(r"turn at (\d+) rpm").astype(float)
    np.testing.assert_allclose(speeds, 1500, rtol=0.005)


def test_speed_in_hz_raises_value_error():
    X = simulate_signals(["outer"], duration=20, fs=8000)
    with pytest.raises(ValueError, match="Give rpm=1500"):
        sk.FaultFrequencyClassifier(8000, ORDERS, rpm=25).predict(X)
    slow = simulate_signals(["outer"], duration=20, fs=8000, rpm=100)
    assert sk.FaultFrequencyClassifier(8000, ORDERS, rpm=100).predict(slow) == "outer"
