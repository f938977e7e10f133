import tracemalloc
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import sdpkit as sk
from sdpkit.envelope._tuning import DEFAULT_TUNING as ENVELOPE_TUNING
from sdpkit.monitoring._tuning import MonitorTuning
from sdpkit.signal._quality import QualityTuning

FS, ORDERS = 12_000, sk.fault_orders(9, 0.3126, 1.537)
MACHINE = {"fs": FS, "orders": ORDERS, "rpm": 1800}


def simulate_snapshots(fault, count, seed=0, **options):
    options = {"duration": 0.5, "rpm_spread": 0.002, "random_state": seed, **options}
    return np.array(sk.make_bearing_signals(count, faults=[fault], **options).data)


BASELINE = simulate_snapshots("healthy", 20, seed=0, n_channels=2)
HEALTHY = simulate_snapshots("healthy", 24, seed=1, n_channels=2)
# An outer-race fault grows near sensor 1, and reaches sensor 0 at half the amplitude.
FAULT_GAINS = np.r_[np.zeros(6), np.geomspace(0.1, 5, 18)]
OUTER_FAULT = simulate_snapshots("outer", 24, seed=2, snr_db=30)[:, None] * [[0.5], [1]]
RUN = HEALTHY + FAULT_GAINS[:, None, None] * OUTER_FAULT


@pytest.fixture(scope="module")
def fitted_monitor():
    return sk.HealthMonitor(**MACHINE).fit(BASELINE)


@pytest.fixture
def monitor(fitted_monitor):
    return deepcopy(fitted_monitor)


def track_states(monitor, X):
    """Return the initials of the states: normal, watch, alarm or unknown."""
    return "".join(state[0] for state in monitor.track(X)["state"])


def test_run_to_failure_alarms_with_correct_channel_and_fault(monitor):
    trend = monitor.track(RUN, pd.date_range("2025-01-01", periods=24))
    expected_columns = ["time", "health_index", "state", "channel", "fault", "reason"]
    assert list(trend.columns[:6]) == expected_columns
    assert list(dict.fromkeys(trend["state"])) == ["normal", "watch", "alarm"]
    alarms = trend[trend["state"] == "alarm"]
    assert set(zip(alarms["channel"], alarms["fault"], strict=True)) == {(1, "outer")}
    assert "'outer' modulation depth at 10" in alarms["reason"].iloc[0]
    assert trend["health_index"][6:].corr(pd.Series(FAULT_GAINS), method="spearman") > 0.95
    assert (monitor.predict(RUN) == np.where(trend["health_index"] > 1, -1, 1)).all()


def test_low_rms_with_impacts_is_standby_unless_a_speed_channel_runs(monitor):
    def add_speed(X):
        return np.concatenate([X, np.full_like(X[:, :1], 1800)], axis=1)

    X = RUN[-3:] / 100
    assert track_states(monitor, X) == "uuu"
    with_speed = sk.HealthMonitor(FS, rpm_channel=-1).fit(add_speed(BASELINE))
    assert track_states(with_speed, add_speed(X)).endswith("a")


def test_short_snapshots_alarm_without_fault_label():
    trend = sk.HealthMonitor(**MACHINE).fit(BASELINE[..., :1200]).track(RUN[..., :1200])
    assert (trend["state"].iloc[0], trend["state"].iloc[-1]) == ("normal", "alarm")
    assert set(trend["fault"]) == {""}


def test_alarm_start_and_reset_require_several_snapshots(monitor):
    monitor.set_params(immediate=None)
    assert track_states(monitor, RUN[[0, -1, -1, 1, 2, 3, 4, 5, 0, -1]]) == "nwwnnnnnnw"
    assert track_states(monitor, RUN[[-1, -1, -1, 0, -1, 0, 1, 2, -1]]) == "wwaaaaanw"


@pytest.mark.parametrize(
    ("indices", "expected"), [([-1, -1, 0] * 2, "wwnaaa"), ([-1, 0, 1] * 3, "wnnwnnaaa")]
)
def test_intermittent_fault_alarms(monitor, indices, expected):
    assert track_states(monitor.set_params(immediate=None), RUN[indices]) == expected


def test_large_excess_alarms_at_once(monitor):
    trend = monitor.track([HEALTHY[0], 2 * HEALTHY[1], RUN[-1], 5 * HEALTHY[2]])
    assert 1 < trend["health_index"][1] < monitor.immediate < trend["health_index"][2]
    assert trend["state"].tolist() == ["normal", "watch", "alarm", "alarm"]
    assert trend["severity"].iloc[[0, 1, 3]].tolist() == ["normal", "watch", "danger"]


def test_single_impact_causes_no_alarm(monitor):
    knocked = HEALTHY[:4].copy()
    knocked[..., 2000:2100] += np.random.default_rng(0).normal(scale=100 * HEALTHY.std(), size=100)
    assert track_states(monitor, [knocked[0], HEALTHY[0]]).endswith("n")
    assert not monitor.track(knocked)["reason"].str.contains("band|RMS|kurtosis").any()


def test_fault_is_cleared_while_the_alarm_is_latched(monitor):
    trend = monitor.track([RUN[-1], HEALTHY[0]])
    assert trend[["state", "fault"]].to_numpy().tolist() == [["alarm", "outer"], ["alarm", ""]]


def test_fault_of_the_baseline_is_not_reported_for_another_change():
    X = HEALTHY + 0.5 * OUTER_FAULT
    assert set(sk.FaultFrequencyClassifier(**MACHINE).predict(X[:4])) == {"outer"}
    tone = HEALTHY.std() * np.sin(2 * np.pi * 5000 * np.arange(X.shape[-1]) / FS)
    trend = sk.HealthMonitor(**MACHINE).fit(X[:20]).track(X[20:] - 0.1 * OUTER_FAULT[20:] + tone)
    assert (trend["state"].iloc[-1], set(trend["fault"])) == ("alarm", {""})
    assert "the band from 4875 to 5062 Hz" in trend["reason"].iloc[-1]


def test_index_channel_and_reason_describe_one_sensor():
    x = HEALTHY[0] * [[2.5], [1]]
    x[1] = lfilter([1, 0, 0, 0, 0, 0, 0.3], [1], x[1])
    rows = [
        sk.HealthMonitor(FS).fit(BASELINE[:, channels]).track([x[channels]]).iloc[0]
        for channels in ([0, 1], [0], [1])
    ]
    assert rows[1]["health_index"] > rows[2]["health_index"] > 1
    assert rows[0]["channel"] == 0
    assert rows[0]["reason"] == rows[1]["reason"]
    assert rows[0]["health_index"] == pytest.approx(rows[1]["health_index"])


@pytest.mark.parametrize("gain", [0.1, 0.4])
def test_standby_changes_no_other_row(monitor, gain):
    standby = list(gain * HEALTHY[10:15])
    restarted = [lfilter([0.8], [1, -0.2], x) for x in HEALTHY[3:6]]
    for before, after in [(HEALTHY[:3], restarted), (RUN[-3:], RUN[-3:])]:
        trend = monitor.track([*before, *standby, *after]).drop(columns="time")
        assert trend["reason"][3:8].str.contains("standby").all()
        assert set(trend["state"][3:8]) == set(trend["severity"][3:8]) == {"unknown"}
        expected = monitor.track([*before, *after]).drop(columns="time")
        assert_frame_equal(trend.drop(index=range(3, 8)).reset_index(drop=True), expected)


def test_random_sensor_gain_causes_no_alarm():
    rng = np.random.default_rng(0)
    varied_baseline, varied = (
        X * rng.uniform(0.8, 1.2, (len(X), 2, 1)) for X in (BASELINE, HEALTHY)
    )
    for baseline in (varied_baseline, BASELINE):
        assert "a" not in track_states(sk.HealthMonitor(**MACHINE).fit(baseline), varied)


def test_run_in_causes_no_alarm_and_lowers_the_reference_level():
    def simulate_run_in(X, progress):  # all levels decrease, most at high frequencies
        return [
            0.4**p * lfilter([1 - 0.7 * p], [1, -0.7 * p], x)
            for x, p in zip(X, progress, strict=True)
        ]

    monitor = sk.HealthMonitor(FS).fit(BASELINE)
    history = simulate_run_in(HEALTHY, np.linspace(0, 1.5, 24).clip(max=1))
    assert "a" not in track_states(monitor, history)
    amplified = [2.2 * x for x in history[-4:]]  # the RMS is still below the baseline's
    assert track_states(monitor, history + amplified).endswith("a")
    assert "a" not in track_states(monitor, history + list(HEALTHY[:5]))


def test_speed_outside_the_baseline_is_unknown_unless_faulty():
    def simulate_speed(rpm, count, seed, fault="healthy"):
        options = {"rpm": rpm, "rpm_channel": True, "gear_teeth": 40, "duration": 1}
        return list(simulate_snapshots(fault, count, seed, **options) * [[(rpm / 900) ** 2], [1]])

    monitor = sk.HealthMonitor(FS, orders=ORDERS, rpm_channel=-1)
    monitor.fit(simulate_speed(900, 8, 0) + simulate_speed(1800, 8, 1))
    assert track_states(monitor, simulate_speed(900, 6, 2) + simulate_speed(1800, 4, 3)) == "n" * 10
    assert "no speed near 2" in monitor.track(simulate_speed(2700, 1, 4))["reason"][0]
    for rpm in (900, 2700):
        assert track_states(monitor, simulate_speed(rpm, 3, 5, "inner"))[-1] == "a"


@pytest.mark.parametrize(
    "stopped",
    [
        0 * HEALTHY[0],
        HEALTHY[0] * [[1], [0]],
        HEALTHY[0] / 100,
        np.random.default_rng(0).normal(scale=0.1, size=HEALTHY[0].shape),
    ],
    ids=["zeros", "one dead sensor", "very low RMS", "white noise"],
)
def test_inactive_sensor_is_unknown_and_keeps_the_alarm_state(monitor, stopped):
    trend = monitor.set_params(immediate=None).track([RUN[-1], RUN[-1], *[stopped] * 6, RUN[-1]])
    assert "".join(state[0] for state in trend["state"]) == "wwuuuuuua"
    assert trend["reason"][2].startswith("the s")
    assert np.isnan(trend["health_index"][2])
    assert monitor.predict([stopped]) == -1


def test_fit_excludes_snapshots_of_a_stopped_machine(monitor):
    with_stops = sk.HealthMonitor(**MACHINE).fit([*BASELINE, 0 * HEALTHY[0], HEALTHY[0] / 10])
    assert_frame_equal(with_stops.track(RUN[::4]), monitor.track(RUN[::4]))
    with pytest.raises(ValueError, match="needs 3 snapshots"):
        sk.HealthMonitor(FS).fit(0 * BASELINE)


SNAPSHOTS = [*RUN[::3], 0 * RUN[0], RUN[0] / 3]
FITTED_MONITOR = sk.HealthMonitor(**MACHINE).fit(BASELINE[:8])


@settings(max_examples=12)
@given(st.lists(st.integers(0, len(SNAPSHOTS) - 1), min_size=2, max_size=14), st.data())
def test_track_is_causal_and_update_resumes_it(indices, data):
    X, split = [SNAPSHOTS[index] for index in indices], data.draw(st.integers(1, len(indices) - 1))
    expected = FITTED_MONITOR.track(X)
    assert_frame_equal(FITTED_MONITOR.track(X[:split]), expected[:split])
    assert_frame_equal(FITTED_MONITOR.update(X[split:]), expected[split:].reset_index(drop=True))


def test_invalid_input_keeps_the_alarm_state(monitor):
    monitor.set_params(immediate=None).track(RUN[-2:])
    with pytest.raises(ValueError, match="no snapshots"):
        monitor.track([])
    for X, times, message in [
        ([RUN[-1], RUN[-1] * np.nan], None, "Row 1 contains NaN"),
        (RUN[:2], [2, 1], "must ascend"),
        (RUN[:2], [1], "2 snapshots and 1 times"),
        (RUN[:2, 0], None, "channel count"),
    ]:
        with pytest.raises(ValueError, match=message):
            monitor.update(X, times)
    assert monitor.update(RUN[-1:])[["time", "state"]].iloc[0].tolist() == [2, "alarm"]


def test_track_does_not_hold_all_snapshots_in_memory():
    monitor = sk.HealthMonitor(FS).fit(BASELINE)
    tracemalloc.start()
    monitor.track(HEALTHY[0].copy() for _ in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * HEALTHY[0].nbytes


def test_tuning_is_saved_and_applied(monitor, tmp_path):
    expected = monitor.track(RUN[-1:]).iloc[0]
    monitor.tuning_ = replace(monitor.tuning_, band_floor=1.0)
    monitor.depth_baseline_.classifier.set_params(false_alarm_rate=1e-300)
    sk.save_model(monitor, tmp_path / "model")
    actual = sk.load_model(tmp_path / "model").track(RUN[-1:]).iloc[0]
    assert (expected["fault"], actual["fault"]) == ("outer", "")
    assert actual.filter(like="band_").mean() > expected.filter(like="band_").mean() + 1


def test_quality_limits_are_saved_and_applied(monitor, tmp_path):
    quality = replace(monitor.tuning_.quality, max_constant_fraction=-1.0)
    monitor.tuning_ = replace(monitor.tuning_, quality=quality)
    sk.save_model(monitor, tmp_path / "model")
    assert "drops out" in sk.load_model(tmp_path / "model").track(HEALTHY[:1])["reason"][0]


def test_tuning_defaults_are_those_of_version_1():
    """Older files rely on the field defaults. To retune, override DEFAULT_MONITOR_TUNING."""
    assert asdict(MonitorTuning()) == {
        "kurtosis_quantile": 0.5,
        "transient_db": np.inf,
        "standby_db": np.inf,
        "min_length_ratio": 0.9,
        "harmonic_floor_db": -10.0,
        "danger_db": 12.0,
        "max_gap": 0,
        "can_run_in_hold_alarm": True,
        "run_in_limit_ratio": 1.0,
        "min_tied_index": 1.0,
        "is_index_maximum": True,
        "n_settled_bands": 0,
        "min_block_size": 20,
        "n_run_in_blocks": 3,
        "n_settled_sigmas": 4.0,
        "band_floor": 1e-6,
        "n_segments": 4,
        "speed_tolerance": 0.1,
        "random_increase_ratio": 0.75,
        "random_increase_margin": 2.0,
        "max_variability_ratio": 0.8,
        "max_nonstationary_index": 0.9,
        "low_band_fraction": 0.25,
        "run_in_median_size": 5,
        "run_in_tolerance_db": 2.0,
        "quality": asdict(QualityTuning()),  # pinned with the envelope's tuning
    }


def test_saved_monitor_is_unaffected_by_new_envelope_defaults(monitor, tmp_path, monkeypatch):
    expected = monitor.track(RUN[-1:])
    sk.save_model(monitor, tmp_path / "model")
    retuned = replace(ENVELOPE_TUNING, scoring=replace(ENVELOPE_TUNING.scoring, healthy_depth=0.5))
    monkeypatch.setattr("sdpkit.envelope._base.DEFAULT_TUNING", retuned)
    assert not sk.HealthMonitor(**MACHINE).fit(BASELINE).track(RUN[-1:]).equals(expected)
    assert_frame_equal(sk.load_model(tmp_path / "model").track(RUN[-1:]), expected)


def test_version_1_file_is_migrated_to_the_complete_state(monitor):
    migrated = sk.load_model(
        Path(__file__).parents[1] / "persistence/saved/format_2/health.monitor"
    )
    assert vars(migrated).keys() == vars(monitor).keys()
    assert (migrated.tuning_, migrated.baseline_.min_neighbors) == (MonitorTuning(), 3)
    for step in (migrated.novelty_, migrated.depth_baseline_.classifier):
        assert step.tuning_ == type(step.tuning_)()
    state = migrated.alarm_state_
    assert (state.n_snapshots, state.exceedances, migrated.immediate) == (2, [True, True], None)
    assert (len(state.min_broadband.recent), state.min_broadband.level) == (2, 0)
    assert migrated.trend_.empty
    healthy = sk.make_bearing_signals(1, faults=["healthy"], fs=6000, random_state=0).data
    migrated.update(healthy)
    assert migrated.trend_["time"].tolist() == [2]
    assert "latest spectra" in sk.TrendDisplay(migrated.trend_).to_html()


def test_ims_outer_race_fault_is_detected(real_data):
    X = np.array([np.load(path)["x"] for path in sorted(real_data("rigs/ims").glob("*.npz"))])
    monitor = sk.HealthMonitor(20_480, orders=sk.fault_orders(16, 0.331, 2.815, 15.17), rpm=2000)
    trend = monitor.fit(X[:33]).track(X, 2 + 3 * np.arange(len(X))).set_index("time")
    assert 500 < (trend["state"] == "alarm").idxmax() <= 550
    late = trend.loc[560:980]
    is_correct = (late["state"] == "alarm") & (late["fault"] == "outer") & (late["channel"] == 0)
    assert is_correct.mean() > 0.95
    assert trend["state"].iloc[-1] == "unknown"
