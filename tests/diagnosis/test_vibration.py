"""The severity, the velocity levels and the dominant component of a diagnosis."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk

FS, ORDERS = 12000, sk.fault_orders(9, 0.3126, 1.537)
ADI_ORDERS = {"inner": 4.9484, "outer": 3.0516, "ball": 3.9805, "cage": 0.3814}
ADI_VOLTS_PER_G = 0.02


def make_tones(velocities, duration=2.0, fs=FS):
    """Return an acceleration in g, given each tone's RMS in mm/s by frequency, with weak noise."""
    t = np.arange(round(duration * fs)) / fs
    x = 0.01 * np.random.default_rng(0).normal(size=len(t))
    for frequency, velocity in velocities.items():
        x += velocity * 2**0.5 * 2 * np.pi * frequency / 9806.65 * np.sin(2 * np.pi * frequency * t)
    return x


def simulate_bearing(fault, velocity_1x=0, rpm=1800):
    options = {"rpm": rpm, "rpm_spread": 0, "random_state": 9}
    x = 0.1 * sk.make_bearing_signals(1, faults=[fault], **options).data[0]
    return x + make_tones({rpm / 60: velocity_1x})


def make_window_model(*steps):
    return make_pipeline(
        *steps,
        sk.OverlapSegmenter(1000, fs=FS),
        sk.STFTImager(image_size=(16, 8), flatten=True),
        sk.WindowVotingClassifier(LogisticRegression(alpha=0.01, max_iter=1000)),
    )


@pytest.fixture(scope="module")
def window_model(signals):
    X = [0.1 * x + make_tones({}, duration=1) for x in signals.data]
    return make_window_model(sk.HighPassFilter(400, FS)).fit(X, signals.target)


@pytest.fixture(scope="module")
def classifier():
    return sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800)


@pytest.mark.parametrize(
    ("fault", "velocity", "severity", "summary"),
    [
        ("healthy", 0, "normal", "No bearing defect found; vibration in zone A"),
        ("healthy", 9, "alarm", "No bearing defect found; vibration in zone C"),
        ("healthy", 51, "danger", "No bearing defect found; vibration in zone D"),
        ("outer", 0, "alarm", "Outer-race fault; vibration in zone A"),
        ("inner", 9, "danger", "Inner-race fault; vibration in zone C"),
    ],
)
@pytest.mark.parametrize("family", ["classifier", "window_model"])
def test_severity_combines_the_bearing_and_the_zone(
    request, family, fault, velocity, severity, summary
):
    model, x = request.getfixturevalue(family), simulate_bearing(fault, velocity)
    result = sk.diagnose(model, x, FS, rpm=1800, unit="g")
    assert (result.label, result.severity, result.summary) == (fault, severity, summary)
    assert ("unbalance" in str(result)) == (velocity > 0)
    assert str(result).startswith("Diagnosis: healthy") == (severity == "normal")


def test_severity_without_a_unit_is_never_normal(classifier):
    result = sk.diagnose(classifier, simulate_bearing("healthy", 51))
    assert (result.label, result.severity, result.bearing.severity) == (
        "healthy",
        "unknown",
        "normal",
    )
    assert "Supply the signal's unit" in result.action
    assert result.vibration["amplitude_1x"][0] > 1
    assert sk.diagnose(classifier, simulate_bearing("outer")).severity == "alarm"


def test_unreliable_label_gives_no_bearing_severity(window_model, signals):
    for velocity, severity in [(1, "unknown"), (20, "danger")]:
        result = sk.diagnose(window_model, make_tones({900: velocity}), FS, unit="g")
        assert (result.unfamiliar, result.severity) == (True, severity)
    model = make_window_model().fit(signals.data, np.char.add("state ", signals.target))
    assert sk.diagnose(model, signals.data[6], FS).severity == "unknown"
    result = sk.diagnose(model, signals.data[6], FS, healthy_label="state healthy")
    assert (result.severity, result.bearing.summary) == ("alarm", "Classified as state outer")


def test_uncertain_fault_is_watch(signals):
    model = make_window_model()
    model[-1].estimator = LogisticRegression(alpha=10)
    result = sk.diagnose(model.fit(signals.data, signals.target), signals.data[6], FS)
    assert 0.1 < result.proba[result.classes == "healthy"] < result.proba.max()
    assert (result.severity, result.bearing.summary) == ("watch", "Possible outer-race fault")


def test_healthy_label_of_a_fitted_classifier_is_used(signals):
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800, healthy_label=1)
    model.fit(signals.data[:6], [1, 1, 1, 0, 0, 0])
    assert sk.diagnose(model, signals.data[6], FS).bearing.summary == "Outer-race fault"  # no label
    assert [sk.diagnose(model, signals.data[k], FS).bearing.severity for k in (0, 3)] == [
        "normal",
        "alarm",
    ]


@pytest.mark.parametrize(
    ("options", "zone", "text"),
    [
        ({}, "B", "Without the machine's group and support, the most lenient"),
        ({"group": 2}, "C", "Without the machine's support, the most lenient"),
        ({"group": 2, "support": "rigid"}, "D", "begin at 1.4, 2.8 and 4.5 mm/s"),
    ],
)
def test_group_and_support_select_the_boundaries(window_model, options, zone, text):
    result = sk.diagnose(window_model, make_tones({30: 5}), FS, unit="g", **options)
    assert result.machine.zone == result.vibration["zone"][0] == zone
    assert text in str(result)


@pytest.mark.parametrize(
    ("rpm", "velocities", "dominant", "cause"),
    [
        (1500, {24.3: 12, 48.6: 3}, "1x", "unbalance"),
        (1500, {24.3: 8, 48.6: 6, 72.9: 6}, "1x", "together with other sources"),
        (1500, {24.3: 4, 48.6: 12}, "2x", "misalignment"),
        (1500, {24.3: 4, 72.9: 7, 97.2: 7, 24.3 * 23: 7}, "shaft harmonics", "looseness"),
        (1500, {24.3: 1, 50: 12}, "line frequency", "electrical fault"),
        (2950, {49.6: 1, 100: 12}, "line frequency", "electrical fault"),
        (2950, {49.6: 3, 99.2: 12}, "2x", "misalignment"),
        (1800, {30: 3, 60: 12}, "2x", "an electrical source, which has the same frequency"),
        (2400, {40: 2, 40 * 3.05: 12}, "non-synchronous", "a bearing"),
        (1500, {24.3: 2, 10.5: 12}, "non-synchronous", "a belt"),
        (1500, {25 * 7.09: 12}, "non-synchronous", "a bearing"),
        (300, {5.1: 12}, "1x", "unbalance"),
    ],
)
def test_dominant_component_and_its_causes(window_model, rpm, velocities, dominant, cause):
    result = sk.diagnose(window_model, make_tones(velocities), FS, rpm=rpm, unit="g")
    row = result.vibration.loc[0]
    assert row["velocity_rms"] == pytest.approx(np.linalg.norm([*velocities.values()]), rel=0.02)
    assert row["dominant"] == result.machine.dominant == dominant
    assert cause in row["causes"]
    assert ("unbalance" in row["causes"]) == (cause == "unbalance")


def test_noise_is_broadband_and_a_low_level_has_no_causes(window_model):
    row = sk.diagnose(window_model, 2000 * make_tones({}), FS, rpm=1500, unit="g").vibration.loc[0]
    assert (row["dominant"], row["zone"]) == ("broadband", "D")
    row = sk.diagnose(window_model, make_tones({25: 2}), FS, rpm=1500, unit="g").vibration.loc[0]
    assert (row["dominant"], row["causes"]) == ("1x", "")


def test_varying_speed_is_order_tracked(window_model):
    rpm = np.linspace(1400, 2000, 2 * FS)
    angle = 2 * np.pi * np.cumsum(rpm / 60) / FS
    velocity = 2**0.5 * (4 * np.sin(angle) + 12 * np.sin(2 * angle)) + make_tones({})
    row = sk.diagnose(window_model, velocity, FS, rpm=rpm, unit="mm/s").vibration.loc[0]
    assert row["dominant"] == "2x"
    assert row[["velocity_1x", "velocity_2x"]].tolist() == pytest.approx([4, 12], rel=0.02)


@pytest.mark.parametrize("unit", ["g", "mm/s", "um"])
def test_levels_match_condition_indicators_for_each_quantity(window_model, unit):
    x = make_tones({24.3: 50, 48.6: 20, 333: 5}, duration=13) + 1
    actual = sk.diagnose(window_model, iter(np.split(x, 10)), FS, rpm=1480, unit=unit).vibration
    indicators = sk.ConditionIndicators(FS, unit, rpm=1480).set_output(transform="pandas")
    expected = indicators.fit_transform([x])
    columns = ["velocity_rms", "amplitude_1x", "amplitude_2x", "velocity_1x", "velocity_2x"]
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=0.01)


def test_deferred_measurement_equals_the_streamed_one(window_model, classifier):
    x = np.r_[make_tones({30: 3}, duration=8), make_tones({30: 9}, duration=5)]
    deferred = pickle.loads(pickle.dumps(sk.diagnose(classifier, x, unit="g")))
    x_copy, x[:] = x.copy(), 0  # a caller may reuse its buffer
    streamed = sk.diagnose(window_model, x_copy, FS, rpm=1800, unit="g")
    pd.testing.assert_frame_equal(deferred.vibration, streamed.vibration)
    assert deferred.machine.highest.velocity_rms**2 == pytest.approx(
        (8 * 9 + 5 * 81) / 13, rel=0.01
    )
    assert deferred.machine.excerpt.start == 8


@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        (np.zeros(FS), {}, "the sensor is dead"),
        (make_tones({}), {"rpm": 1800}, "the signal is noise"),
        (make_tones({30: 5}, duration=0.3), {}, "too short"),
        (make_tones({30: 5}).clip(max=0.1), {}, "clipped"),
        (make_tones({6: 8}), {}, "higher at 600 rpm or less"),
        (make_tones({30: 2}), {"rpm": np.zeros(2 * FS)}, "stopped"),
    ],
)
def test_unsupported_zone_is_unknown_with_a_reason(window_model, x, options, reason):
    result = sk.diagnose(window_model, x, FS, unit="g", **options)
    assert result.severity == result.machine.zone == "unknown"
    assert reason in result.vibration["reason"][0]
    assert reason in result.to_html()


@pytest.mark.parametrize(
    ("velocity", "text"), [(2, "level unknown"), (9, "in zone C or above"), (20, "in zone D")]
)
def test_lower_bound_counts_only_in_zones_c_and_d(velocity, text):
    model = sk.FaultFrequencyClassifier(orders=ORDERS, rpm=1800)
    assert sk.diagnose(model, make_tones({30: velocity}, fs=1600), 1600, unit="g").summary.endswith(
        text
    )
    x = [make_tones({30: velocity}), np.zeros(2 * FS)]
    assert sk.diagnose(model, x, FS, unit="g").summary.endswith(text)


def write_csv(path, columns, header=""):
    table = pd.DataFrame({"Time (s)": np.arange(2 * FS) / FS} | columns)
    path.write_text(header + table.to_csv(index=False, float_format="%.8g"))
    return path


def test_file_gives_units_date_and_sensor_names(tmp_path):
    columns = {
        "Fan end (mm/s)": 12 * 2**0.5 * np.sin(np.arange(2 * FS) * np.pi / 200) + make_tones({}),
        "Drive end (m/s2)": 9.80665 * simulate_bearing("outer"),
    }
    path = write_csv(tmp_path / "pump.csv", columns, "Date: 2025-03-01 14:20\n")
    names = list(columns)[::-1]
    model = sk.FaultFrequencyClassifier(orders=ORDERS, rpm=1800, channel_names=names)
    result = sk.diagnose(model, path)
    assert result.vibration[["sensor", "unit", "zone"]].to_numpy().tolist() == [
        [names[0], "m/s2", "A"],
        [names[1], "mm/s", "D"],
    ]
    assert result.bearing.sensor == result.evidence["sensor"][0] == names[0]
    assert result.time == pd.Timestamp("2025-03-01 14:20")
    assert sk.diagnose(model, path, time=datetime.date(2025, 4, 1)).time.month == 4
    with pytest.raises(ValueError, match="unit='g' contradicts"):
        sk.diagnose(model, path, unit="g")


def test_speed_channel_is_not_a_sensor():
    x = np.array([np.full(2 * FS, 1800), simulate_bearing("outer", 12)])
    model = sk.FaultFrequencyClassifier(FS, ORDERS, rpm_channel=0, channel_names=["rpm", "DE"])
    for recording, rpm, unit in [(x, None, "g"), (x, None, ["rpm", "g"]), (x[1], 1800, ["g"])]:
        table = sk.diagnose(model, recording, rpm=rpm, unit=unit).vibration
        assert table[["sensor", "dominant"]].to_dict("index") == {
            1: {"sensor": "DE", "dominant": "1x"}
        }


@pytest.mark.parametrize("source", ["variable", "header", "column"])
def test_speed_in_a_file_replaces_a_contradicting_model_speed(classifier, tmp_path, source):
    x, path = simulate_bearing("outer", rpm=1300), tmp_path / "x.csv"
    if source == "variable":
        savemat(path := tmp_path / "x.mat", {"X105_DE_time": x, "X105RPM": 1300, "fs": FS})
    elif source == "header":
        write_csv(path, {"acc": x}, "Rated speed: 3000 rpm\nSpeed: 1300 rpm\n")
    else:
        write_csv(path, {"acc": x, "Speed (rpm)": 1299 + np.arange(len(x)) % 3})
    result = sk.diagnose(classifier, path)
    assert (result.label, result.settings["rpm"]) == ("outer", pytest.approx(1300))
    assert "The file's speed replaces the model's 1800 rpm." in result.remarks
    assert sk.diagnose(sk.FaultFrequencyClassifier(orders=ORDERS), path).label == "outer"
    assert sk.diagnose(classifier, path, rpm=1310).settings["rpm"] == 1310


def test_file_speed_that_is_zero_or_agrees_is_unused_and_an_ambiguous_one_raises(classifier):
    recording = {"data": simulate_bearing("outer"), "fs": FS}
    for metadata in [{"RPM": 0}, {"RPM": 1790}, {"Speed": 30}, {"RPM": 900, "Shaft RPM": 1790}]:
        assert sk.diagnose(classifier, recording | {"metadata": metadata}).settings["rpm"] == 1800
    with pytest.raises(ValueError, match=r"several speeds.*Pass the shaft's as rpm="):
        sk.diagnose(classifier, recording | {"metadata": {"RPM": 900, "Motor RPM": 3000}})


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "V"},
        {"unit": ["g", "g"]},
        {"group": 3},
        {"support": "soft"},
        {"time": 5},
        {"time": "01.02.2025"},
        {"rpm": -1},
    ],
    ids=str,
)
def test_invalid_argument_raises_value_error(window_model, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        sk.diagnose(window_model, make_tones({}), FS, **options)


def split_bands(X):
    X = np.reshape(X, (len(X), -1))
    return np.stack([X, np.gradient(X, axis=1)], axis=1)


@pytest.mark.parametrize("decomposer", [sk.VMD(2), FunctionTransformer(split_bands)])
def test_decomposer_may_precede_the_segmenter(signals, decomposer, monkeypatch):
    X = np.array(signals.data)[::3, :3000]
    model = make_window_model(decomposer).fit(X, signals.target[::3])
    result = sk.diagnose(model, X[2], FS)
    np.testing.assert_allclose(result.proba, model.predict_proba(X[2:3])[0], atol=1e-6)
    assert len(result.vibration) == 1
    monkeypatch.setattr("sdpkit.diagnosis._inference.SEGMENT_SIZE", 2000)
    np.testing.assert_array_equal(sk.diagnose(model, X[2], FS).window_starts, result.window_starts)


def diagnose_adi(path):
    model = sk.FaultFrequencyClassifier(20_000, ADI_ORDERS, rpm=int(path.name[:4]))
    return sk.diagnose(model, np.load(path)["x"] / ADI_VOLTS_PER_G, unit="g")


def test_adi_at_51_mm_per_second_is_danger(real_data):
    result = diagnose_adi(real_data("rigs/adi_unbalance/3000_GoB_GS_VHIL_WA_00lb.npz"))
    assert (result.severity, result.machine.dominant) == ("danger", "1x")
    assert result.summary == "No bearing defect found; vibration in zone D"
    assert result.vibration["velocity_rms"].max() == pytest.approx(51, abs=1)


def test_only_unbalanced_adi_recordings_are_reported_as_unbalanced(real_data):
    paths = sorted(real_data("rigs/adi").glob("2400_GoB_*"))
    assert len(paths) == 14
    for path in paths:
        result, is_unbalanced = diagnose_adi(path), "BaLo" not in path.name
        assert ("unbalance" in result.to_html()) == is_unbalanced
        assert (
            not is_unbalanced or result.machine.dominant == result.machine.highest.dominant == "1x"
        )


@pytest.mark.parametrize("load", ["00lb", "11lb"])
def test_good_adi_machine_ranks_last(real_data, load):
    states = [
        "GoB_GS_BaLo",
        "GoB_GS_VLIL",
        "GoB_GS_VHIL",
        "HOR_GS_BaLo",
        "LIR_GS_BaLo",
        "HIR_GS_BaLo",
    ]
    results = {s: diagnose_adi(real_data(f"rigs/adi/2400_{s}_WA_{load}.npz")) for s in states}
    assert sk.RouteReport(results).table.index[[0, -1]].tolist() == ["GoB_GS_VHIL", "GoB_GS_BaLo"]


@pytest.mark.parametrize("start", [0, 3.5, 7])
def test_zone_counts_a_burst_at_any_time(window_model, start):
    time = np.arange(8 * FS) / FS
    burst = make_tones({50: 40}, duration=8) * ((start <= time) & (time < start + 1))
    result = sk.diagnose(window_model, burst + make_tones({25: 0.5}, duration=8), fs=FS, unit="g")
    assert result.vibration["velocity_rms"].item() == pytest.approx(40 / 8**0.5, rel=0.2)
    assert result.vibration["zone"].item() == "D"
