"""FaultFrequencyClassifier on simulated and real machines."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import sdpkit as sk

FS = 12_000
TIME = np.arange(2 * FS) / FS
ORDERS = sk.fault_orders(9, 0.3126, 1.537)
NEAR_INTEGERS = sk.fault_orders(8, 6.75, 28.5)  # 4.95, 3.05 and 3.99
CLASSES = ["healthy", "inner", "outer", "ball", "cage"]
NO_FAULT = {"healthy", "unknown"}  # for impacts whose source the signal cannot prove


def simulate_signals(fault, n_rows=1, **options):
    options = {"rpm": 1730, "rpm_spread": 0, "random_state": 0, **options}
    return np.array(sk.make_bearing_signals(n_rows, faults=np.atleast_1d(fault), **options).data)


def simulate_periodic_impacts(order, n_rows=3, **options):
    return simulate_signals("outer", n_rows, orders={"outer": order}, slip=0, **options)


def make_classifier(orders=ORDERS, **options):
    return sk.FaultFrequencyClassifier(**{"fs": FS, "orders": orders, "rpm": 1730, **options})


@pytest.mark.parametrize(
    ("fs", "rpm", "duration", "geometry"),
    [
        (12_000, 1730, 1, (9, 0.3126, 1.537)),
        (100_000, 600, 1.5, (9, 0.3126, 1.537)),
        (25_600, 900, 4, (8, 6.75, 28.5)),
        (20_000, 2000, 1, (16, 0.331, 2.815, 15.17)),
    ],
)
@pytest.mark.parametrize("speed_factor", [0.96, 1.04])
def test_predicts_each_fault_and_refines_speed(fs, rpm, duration, geometry, speed_factor):
    orders = sk.fault_orders(*geometry)
    X = simulate_signals(
        CLASSES, fs=fs, rpm=rpm, duration=duration, orders=orders, gear_teeth=23, mains=50
    )
    classifier = make_classifier(orders, fs=fs, rpm=rpm * speed_factor)
    assert classifier.predict(X).tolist() == CLASSES
    np.testing.assert_allclose(classifier.evidence(X)["rpm"], rpm, rtol=0.004)


@pytest.mark.parametrize("fault", ["inner", "outer"])
def test_near_integer_orders_are_detected_in_ten_revolutions(fault):
    X = simulate_signals(fault, 3, rpm=620, duration=1, orders=NEAR_INTEGERS, slip=0.002)
    assert set(make_classifier(NEAR_INTEGERS, rpm=600).predict(X)) == {fault}


def test_ball_fault_at_shaft_harmonic_is_detected_by_sidebands():
    orders = {**NEAR_INTEGERS, "ball": 4.0}
    assert (
        make_classifier(orders).predict(simulate_signals("ball", orders=orders, slip=0)) == "ball"
    )


def test_whitening_preserves_strictly_periodic_fault():
    assert make_classifier().predict(simulate_signals("outer", slip=0, duration=20)) == "outer"


def test_intermittent_ball_fault_is_detected():
    options = {"duration": 8, "slip": 0.05, "snr_db": 0}
    assert make_classifier().predict(simulate_signals("ball", **options)) == "ball"


@pytest.mark.parametrize("orders", [ORDERS, NEAR_INTEGERS], ids=["6205", "6203"])
@pytest.mark.parametrize("impacts_per_revolution", [1, 3, 4, 5])
@pytest.mark.parametrize("drift", [0, 0.01])
def test_shaft_synchronous_impacts_are_healthy(orders, impacts_per_revolution, drift):
    X = simulate_periodic_impacts(
        impacts_per_revolution,
        2,
        rpm=(1730 * (1 - drift), 1730 * (1 + drift)),
        duration=1 + 500 * drift,
    )
    assert set(make_classifier(orders, rpm=1780).predict(X)) == {"healthy"}


@pytest.mark.parametrize("rpm", [2930, 2960, 2975, 2995])
def test_vane_impacts_at_mains_synchronous_speed_are_no_fault(rpm):
    X = simulate_periodic_impacts(3, rpm=rpm, mains=50, duration=1)
    assert set(make_classifier(NEAR_INTEGERS, rpm=2900).predict(X)) <= NO_FAULT


def test_harmonic_series_of_slower_shaft_is_no_fault():
    X = simulate_periodic_impacts(ORDERS["outer"] / 5)
    assert set(make_classifier().predict(X)) <= NO_FAULT


@pytest.mark.parametrize("order", [0.395, 0.4, 0.405])
def test_belt_impacts_at_the_cage_frequency_are_no_fault(order):
    assert set(make_classifier().predict(simulate_periodic_impacts(order))) <= NO_FAULT


def test_vanes_near_the_bpfo_of_a_shaft_without_peaks_are_no_fault():
    orders = sk.fault_orders(16, 0.331, 2.815, 15.17)  # the BPFO is 7.09
    X = np.diff([simulate_periodic_impacts(order, 1)[0] for order in (7, orders["outer"])], n=4)
    vanes, outer = make_classifier(orders).predict(
        X + np.random.default_rng(0).normal(size=X.shape)
    )
    assert (vanes in NO_FAULT, outer) == (True, "outer")


def test_mains_modulation_is_healthy():
    noise = np.random.default_rng(0).standard_normal(len(TIME))
    X = simulate_signals("healthy", rpm=1660) + 3 * np.sin(2 * np.pi * 50 * TIME) ** 8 * noise
    assert make_classifier(rpm=1660, mains=None).predict(X) == "outer"  # 99.2 Hz
    assert make_classifier(rpm=1660).predict(X) == "healthy"


def test_tones_beating_at_fault_frequency_are_healthy():
    beat = ORDERS["outer"] * 1730 / 60
    tones = sum(3 * np.sin(2 * np.pi * (4000 + side * beat) * TIME) for side in range(-2, 3))
    assert make_classifier().predict(simulate_signals("healthy") + tones) == "healthy"


def test_false_alarm_rate_holds_on_machines_with_disturbances():
    healthy = sk.make_machine_signals(
        150, faults=["healthy"], rpm=1730, orders=ORDERS, random_state=0
    )
    max_strengths = (
        make_classifier().evidence(healthy.data, all_faults=True).groupby("row")["strength"].max()
    )
    for rate in (0.001, 0.02, 0.1):
        assert np.mean(max_strengths > -np.log10(rate)) <= 2 * rate + 0.02


def test_depth_increases_with_snr_and_is_independent_of_duration():
    def measure_depth(snr_db, duration):
        table = make_classifier().evidence(
            simulate_signals("outer", snr_db=snr_db, duration=duration), True
        )
        return table.set_index("fault")["depth"]["outer"]

    short, long = ([measure_depth(snr, duration) for snr in (-12, -6, 0, 6)] for duration in (1, 8))
    assert (np.diff(short) > 0).all()
    np.testing.assert_allclose(short, long, rtol=0.2, atol=0.03)


@pytest.mark.parametrize("duration", [1, 6])
def test_ten_percent_drift_is_corrected_without_tachometer(duration):
    X = simulate_signals(CLASSES[:4], rpm=(1640, 1820), duration=duration, snr_db=0)
    assert make_classifier().predict(X).tolist() == CLASSES[:4]
    steady_depth = make_classifier().evidence(
        simulate_signals("outer", duration=duration, snr_db=0)
    )["depth"][0]
    assert make_classifier().evidence(X[2:3])["depth"][0] == pytest.approx(steady_depth, rel=0.2)


def test_evidence_lists_only_the_two_present_faults():
    X = simulate_signals(["healthy", "inner+outer"])
    table = make_classifier(rpm=1780).evidence(X).set_index("fault")
    assert sorted(table.index) == ["inner", "outer"]
    assert set(table["row"]) == {1}
    assert table.index[0] == make_classifier(rpm=1780).predict(X)[1]
    inner = table.loc["inner"]
    expected = ORDERS["inner"] * 1730 / 60
    assert inner.expected_frequency == pytest.approx(expected, rel=0.002)
    assert inner.harmonics[:2] == pytest.approx([expected, 2 * expected], rel=0.003)
    assert inner.sidebands[0] == pytest.approx(expected - 1730 / 60, rel=0.003)
    assert inner.band_low < 0.34 * FS < inner.band_high
    assert inner.strength > inner.threshold == -np.log10(0.02)
    assert make_classifier().evidence(X[:1]).empty
    assert len(make_classifier().evidence(X, all_faults=True)) == 8


def test_fault_peaks_determine_speed_without_shaft_peaks():
    X = np.diff(simulate_signals("outer", 30, duration=1), n=4)  # a steep high-pass filter
    X += np.random.default_rng(0).standard_normal(X.shape)
    table = make_classifier(rpm=1660).evidence(X)
    assert table["fault"].tolist() == ["outer"] * 30  # no noise peak is taken for the shaft
    np.testing.assert_allclose(table["rpm"], 1730, rtol=0.005)


def test_probabilities_are_monotonic_in_snr():
    X = np.vstack([simulate_signals("outer", snr_db=snr) for snr in (-30, -6, 0)])
    classifier = make_classifier()
    proba = classifier.predict_proba(X)
    assert classifier.classes_.tolist() == sorted(CLASSES)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert proba[0, 2] > 0.9
    assert (np.diff(proba[:, 2]) < 0).all()
    assert classifier.classes_[proba.argmax(axis=1)].tolist() == ["healthy", "outer", "outer"]


def test_fit_raises_only_the_exceeded_threshold():
    baseline = simulate_signals("outer", 8, snr_db=-7)
    damaged = np.vstack([simulate_signals("outer"), simulate_signals("inner", snr_db=-3)])
    assert "outer" in make_classifier().predict(baseline[6:])
    fitted = make_classifier().fit(baseline[:6])
    assert fitted.predict(np.vstack([baseline[6:], damaged])).tolist() == [
        *["healthy"] * 2,
        "outer",
        "inner",
    ]
    labelled = make_classifier().fit(
        np.vstack([baseline[:6], damaged]), ["healthy"] * 6 + ["outer", "inner"]
    )
    assert labelled.thresholds_ == fitted.thresholds_


def test_run_up_is_order_tracked():
    X = simulate_signals(CLASSES, rpm=(800, 2400), duration=3, rpm_channel=True, gear_teeth=23)
    assert make_classifier(rpm=None, rpm_channel=-1).predict(X).tolist() == CLASSES


def test_vane_impacts_in_run_up_are_healthy():
    X = simulate_periodic_impacts(
        3, 6, rpm=(700, 2000), duration=4, rpm_channel=True, gear_teeth=29, random_state=1
    )
    assert set(make_classifier(NEAR_INTEGERS, rpm=None, rpm_channel=-1).predict(X)) == {"healthy"}


def test_noiseless_tones_are_healthy():
    X = simulate_signals("healthy", 5, snr_db=200, gear_teeth=29, mains=50, rpm_spread=0.05)
    assert set(make_classifier(NEAR_INTEGERS, min_bandwidth=0).predict(X)) == {"healthy"}


def test_evidence_reports_the_faulty_channel():
    X = [np.vstack([np.zeros(len(TIME)), simulate_signals("healthy"), simulate_signals("inner")])]
    assert make_classifier().evidence(X)[["channel", "fault"]].to_numpy().tolist() == [[2, "inner"]]


def test_false_alarm_rate_is_divided_among_sensors():
    X = simulate_signals("outer", n_channels=4, duration=1)
    assert make_classifier().evidence(X)["threshold"][0] == pytest.approx(-np.log10(0.02 / 4))


def test_amplitude_is_in_the_signal_unit():
    X = simulate_signals("outer", duration=1)
    table = make_classifier().evidence(np.vstack([X, 10 * X]))
    assert table["amplitude"][1] == pytest.approx(10 * table["amplitude"][0], rel=1e-3)
    assert 0.5 < table["amplitude"][0] / (table["depth"][0] * X.std()) < 1


def test_custom_fault_name_is_predicted():
    assert make_classifier({"roller": 7.3}).predict(simulate_periodic_impacts(7.3, 1)) == "roller"


@pytest.mark.parametrize("speed_factor", [0.96, 1, 1.04])
def test_cwru_predictions(cwru, speed_factor):
    data = cwru(rpm_channel=True)
    numbers = np.array([int(Path(name).stem) for name in data.filenames])
    has_signature = np.isin(data.target, ["Normal", "IR007", "IR014", "IR021", "OR007", "OR021"])
    indices = np.flatnonzero(has_signature | np.isin(numbers, [222, 223]))
    X = [data.data[i] * [[1], [speed_factor]] for i in indices]
    assert (
        make_classifier(rpm=None, rpm_channel=-1).predict(X).tolist()
        == data.fault[indices].tolist()
    )


def test_mfpt_prediction(real_data):
    x = loadmat(real_data("formats/mfpt_struct.mat"), simplify_cells=True)["bearing"]["gs"]
    assert (
        make_classifier(sk.fault_orders(8, 0.235, 1.245), fs=48_828, rpm=1500).predict([x])
        == "inner"
    )


@pytest.mark.parametrize(("rig", "min_accuracy"), [("ims", 0.95), ("hit", 1), ("adi", 0.85)])
def test_accuracy_on_other_rigs(real_data, rig, min_accuracy):
    index = pd.read_csv(real_data("rigs/index.csv")).query("rig == @rig and truth != 'ball'")
    is_correct = []
    for row in index[:: 7 if rig == "ims" else 1].itertuples():
        x = np.load(real_data(f"rigs/{row.file}"))["x"][row.channel]
        orders = {fault: getattr(row, fault) for fault in ORDERS}
        label = make_classifier(orders, fs=row.fs, rpm=row.rpm).predict([x])[0]
        is_correct.append(label == row.truth.replace("sound", "healthy"))
    assert np.mean(is_correct) >= min_accuracy


def test_gearbox_and_heavy_unbalance_are_rarely_a_bearing_fault(real_data):
    index = pd.read_csv(real_data("rigs/index_2.csv")).query("channel == 'all'")
    labels = [
        make_classifier(
            {fault: getattr(row, fault) for fault in ORDERS}, fs=row.fs, rpm=row.rpm
        ).predict([np.load(real_data(f"rigs/{row.file}"))["x"]])[0]
        for row in index.itertuples()
    ]
    assert np.isin(labels, ["healthy", "unknown"]).mean() >= 0.85
