"""The classifier and the pipeline predict "unknown" for signals that support no label."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter, resample_poly

import sdpkit as sk
from sdpkit.envelope._tuning import DEFAULT_TUNING

FS, ORDERS = 12_000, sk.fault_orders(9, 0.3126, 1.537)
RNG = np.random.default_rng(0)
HEALTHY, INNER, OUTER = sk.make_bearing_signals(
    1, faults=["healthy", "inner", "outer"], rpm_spread=0, random_state=0
).data
TIME = np.arange(len(INNER)) / FS
UNKNOWN_CASES = {
    "constant": (np.full(24_000, 9.81), "few values"),
    "three levels": (RNG.integers(-1, 2, 24_000), "few values"),
    "white noise": (RNG.normal(size=24_000), "plain noise"),
    "noise and mains": (RNG.normal(size=24_000) + np.sin(2 * np.pi * 50 * TIME), "plain noise"),
    "lost packets": (HEALTHY * (TIME * 107.5 % 1 > 0.3), "drops out"),
    "loose cable": (np.where(TIME < 0.8, 1e-3, 1) * HEALTHY, "drops out"),
    "wrong speed": (
        sk.make_bearing_signals(1, faults=["outer"], rpm=1530, random_state=0).data[0],
        "check the speed",
    ),
    "red noise": (lfilter([1], [1, -0.9], RNG.normal(size=24_000)), "plain noise"),
    "blue noise": (np.diff(RNG.normal(size=24_001)), "plain noise"),
    "strong hum": (
        RNG.normal(size=24_000) + sum(9 / k * np.sin(120 * k * np.pi * TIME) for k in (1, 2, 3)),
        "plain noise",
    ),
    "clipped": (HEALTHY.clip(-0.3 * HEALTHY.std(), 0.3 * HEALTHY.std()), "clipped"),
    "low-pass filtered": (
        resample_poly(resample_poly(HEALTHY, 1, 6), 6, 1, window=("kaiser", 9)),
        "bandwidth",
    ),
}


@pytest.fixture(scope="module", params=["classifier", "pipeline"])
def model(request, signals):
    if request.param == "classifier":
        return sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)
    return sk.make_envelope_pipeline(FS, ORDERS, rpm=1800).fit(signals.data, signals.target)


@pytest.mark.parametrize("name", UNKNOWN_CASES)
def test_invalid_signal_is_unknown_with_reason(model, name):
    x, reason = UNKNOWN_CASES[name]
    assert model.predict([x, INNER]).tolist() == ["unknown", "inner"]
    assert "unknown" not in model.classes_
    np.testing.assert_allclose(model.predict_proba([x]), 1 / len(model.classes_))
    result = sk.diagnose(model, x, FS)
    assert (result.label, result.unfamiliar) == ("unknown", True)
    assert reason in str(result)


def test_low_sample_rate_shows_a_fault_but_cannot_exclude_one():
    X = sk.make_bearing_signals(1, faults=["healthy", "outer"], fs=5000, random_state=0).data
    model = sk.FaultFrequencyClassifier(5000, ORDERS, rpm=1800)
    assert model.predict(X).tolist() == ["unknown", "outer"]
    assert "bandwidth of 2500 Hz" in model.evidence(X)["reason"][0]
    assert model.set_params(min_bandwidth=2000).predict(X).tolist() == ["healthy", "outer"]
    with pytest.raises(ValueError, match="min_bandwidth must be"):
        model.set_params(min_bandwidth=-1).predict(X)


def test_fault_with_deleted_packets_is_not_healthy():
    is_kept = (np.random.default_rng(1).random(750) > 0.05).repeat(32)
    labels = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800).predict(
        [INNER[is_kept], OUTER[is_kept]]
    )
    assert labels[0] in ("inner", "unknown")
    assert labels[1] in ("outer", "unknown")


def test_evidence_has_entry_for_unknown_row():
    table = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800).evidence([HEALTHY, 0 * INNER, OUTER])
    assert table[["row", "fault"]].to_numpy().tolist() == [[1, "unknown"], [2, "outer"]]
    assert [bool(reason) for reason in table["reason"]] == [True, False]


@pytest.mark.parametrize("size", [10, 1e3, -1e9])
@pytest.mark.parametrize("indices", [[0], [5000], [-1], [77, 9000, 9001, 20_000]])
def test_spikes_do_not_change_predictions(model, size, indices):
    X = np.array([HEALTHY, INNER, OUTER])
    X[:, indices] += size * X.std()
    assert model.predict(X).tolist() == ["healthy", "inner", "outer"]


def test_inactive_sensor_allows_fault_but_not_healthy():
    classifier = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)
    X = [[INNER, 0 * INNER], [HEALTHY, 0 * INNER]]
    assert classifier.predict(X).tolist() == ["inner", "unknown"]
    assert classifier.evidence(X)["reason"][1].startswith("on channel 1")


def test_speed_channel_reports_stop_and_rejects_pulses():
    classifier = sk.FaultFrequencyClassifier(FS, ORDERS, rpm_channel=-1)
    assert "speed is zero" in classifier.evidence([[INNER, 0 * INNER]])["reason"][0]
    pulses = (30 * TIME % 1 < 0.1).astype(float)
    for train in (5 * pulses, 3000 * pulses + 1500, pulses - 0.5):
        with pytest.raises(ValueError, match="tacho_to_rpm"):
            classifier.predict([[INNER, train]])
    assert classifier.predict([[INNER, sk.tacho_to_rpm(pulses, FS)]]) == "inner"


def test_pipeline_skips_invalid_rows_and_learns_frequent_impacts(signals):
    pump = sk.make_bearing_signals(4, faults=["outer"], orders={"outer": 2.6}, random_state=0)
    X = [*signals.data, 0 * INNER, *pump.data[:3]]
    y = [*signals.target, "healthy", *["pump"] * 3]
    pipeline = sk.make_envelope_pipeline(FS, ORDERS, rpm=1800).fit(X, y)
    assert pipeline.predict([pump.data[3], 0 * INNER]).tolist() == ["pump", "unknown"]
    with pytest.raises(ValueError, match=r"No row of the classes \['off'\]"):
        pipeline.fit([*signals.data, 0 * INNER], [*signals.target, "off"])


def test_stopped_ims_rig_is_unknown(real_data):
    x = np.loadtxt(real_data("formats/2004.04.18.02.42.55")).T
    classifier = sk.FaultFrequencyClassifier(
        20_480, sk.fault_orders(16, 0.331, 2.815, 15), rpm=2000
    )
    assert set(classifier.predict(x)) == {"unknown"}


@pytest.mark.parametrize("running_duration", [3.001, 3.05, 3.2, 3.5])
def test_segment_at_standstill_reports_no_fault(running_duration):
    options = {"rpm": 1480, "duration": 6, "random_state": 0}
    machines = sk.make_bearing_signals(1, faults=["healthy", "outer"], **options)
    is_running = np.arange(6 * machines.fs) < running_duration * machines.fs
    noise = np.random.default_rng(0).normal(0, 0.01, len(is_running))
    X = [[x * is_running + noise, 1480.0 * is_running] for x in machines.data]
    classifier = sk.FaultFrequencyClassifier(machines.fs, machines.orders[0], rpm_channel=-1)
    limits = {"max_segment_samples": 3 * machines.fs, "min_segment_revolutions": 8}
    classifier.tuning_ = replace(DEFAULT_TUNING, **limits)
    healthy_label, outer_label = classifier.predict(X)
    assert outer_label == "outer"
    # After 3.5 s, the second segment has enough revolutions to be analysed with its standstill.
    assert healthy_label == "healthy" or (running_duration, healthy_label) == (3.5, "unknown")
