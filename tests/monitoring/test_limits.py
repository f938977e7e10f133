"""The indicators of the whole machine, operating conditions, and limits from the baseline."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sdpkit as sk

FS, N_TIMES = 12_000, 6000
TIMES = np.arange(N_TIMES) / FS


def simulate_snapshots(count, seed, pole=0.6, frequency=30, velocity=1.0):
    """Return coloured noise in g, with a tone of ``velocity`` mm/s RMS at ``frequency`` Hz."""
    noise = lfilter([1, -1], [1, -pole], np.random.default_rng(seed).normal(size=(count, N_TIMES)))
    amplitude = velocity * np.sqrt(2) * 2 * np.pi * frequency / 9806.65
    return 0.3 * noise + amplitude * np.sin(2 * np.pi * frequency * TIMES)


def add_resonance(X, gain):
    return X + gain * lfilter([1, 0, -1], [1, 0, 0.9], X)  # at a quarter of the sample rate


def add_speed(X, rpm):
    return np.stack([X, np.full_like(X, rpm)], axis=1)


def get_states(monitor, X):
    return "".join(state[0] for state in monitor.track(X)["state"])


@pytest.mark.parametrize(("rpm", "reason"), [(None, "the velocity"), (1800, "frequency (1x)")])
def test_unbalance_alarms(rpm, reason):
    monitor = sk.HealthMonitor(FS, rpm=rpm).fit(simulate_snapshots(20, 0))
    assert get_states(monitor, simulate_snapshots(5, 1, velocity=1.05)) == "nnnnn"
    trend = monitor.track(simulate_snapshots(3, 2, velocity=3))
    assert trend["state"].iloc[-1] == "alarm"
    assert reason in trend["reason"].iloc[-1]


def test_second_harmonic_alarms_below_the_velocity_limit():
    monitor = sk.HealthMonitor(FS, rpm=1800).fit(simulate_snapshots(20, 0))
    X = simulate_snapshots(3, 1) + 0.05 * np.sin(2 * np.pi * 60 * TIMES)
    assert "the velocity" not in (reason := monitor.track(X)["reason"].iloc[-1])
    assert "(2x)" in reason


def test_snapshot_is_compared_at_the_same_speed():
    slow, fast = simulate_snapshots(8, 0, frequency=20), simulate_snapshots(8, 1, velocity=4)
    monitor = sk.HealthMonitor(FS, rpm_channel=-1)
    monitor.fit([*add_speed(slow, 1200), *add_speed(fast, 1800)])
    assert get_states(monitor, add_speed(simulate_snapshots(3, 2, velocity=4), 1800)) == "nnn"
    unbalanced = simulate_snapshots(3, 3, frequency=20, velocity=4)
    assert get_states(monitor, add_speed(unbalanced, 1200)).endswith("a")


@pytest.mark.parametrize("count", [2, 7])
def test_baseline_of_several_loads_is_no_run_in_period(count):
    poles = (0.8, 0.3, -0.4)
    baseline = np.concatenate([simulate_snapshots(count, k, pole) for k, pole in enumerate(poles)])
    monitor = sk.HealthMonitor(FS).fit(baseline)
    for pole in poles:
        healthy = simulate_snapshots(3, 5, pole)
        assert "a" not in get_states(monitor, healthy)
        trend = monitor.track(add_resonance(healthy, 0.15))
        assert trend["state"].iloc[-1] == "alarm"
        assert trend["reason"].iloc[-1].startswith("the band from")


def test_band_alarms_only_after_the_run_in_period():
    poles = np.r_[np.linspace(-0.5, 0.8, 30), [0.8] * 34]
    history = [simulate_snapshots(1, seed, pole)[0] for seed, pole in enumerate(poles)]
    faulty = list(add_resonance(simulate_snapshots(3, 100, 0.8), 0.3))
    monitor = sk.HealthMonitor(FS).fit(history[:20])
    assert "a" not in get_states(monitor, history[:40] + faulty)
    trend = monitor.track(history + faulty)
    assert (trend["state"] == "alarm").idxmax() >= len(history)
    assert "since the run-in period" in trend["reason"].iloc[-1]


def test_limits_widen_with_the_scatter_of_the_baseline():
    gains = np.array([1, 2, 1.1, 1.2])[:, None]
    baseline, X = simulate_snapshots(4, 0), 3.5 * simulate_snapshots(1, 1)
    assert sk.HealthMonitor(FS).fit(2 * baseline).predict(X) == -1
    assert sk.HealthMonitor(FS).fit(gains * baseline).predict(X) == 1


def test_velocity_zone_and_severity_need_a_unit():
    baseline, X = simulate_snapshots(10, 0, velocity=5), simulate_snapshots(1, 1, velocity=5)
    columns = ["state", "zone", "severity"]
    row = sk.HealthMonitor(FS).fit(baseline).track(X).iloc[0]
    assert (row[columns].tolist(), "velocity_0" in row) == (["normal", "unknown", "normal"], False)
    monitor = sk.HealthMonitor(FS, unit="g").fit(baseline)
    row = monitor.track(X).iloc[0]
    assert row[["velocity_0", "rms_0"]].tolist() == pytest.approx([5, X.std()], rel=0.02)
    assert row[columns].tolist() == ["normal", "B", "normal"]
    row = monitor.set_params(group=2, support="rigid").track(X).iloc[0]
    assert row[columns].tolist() == ["normal", "D", "danger"]


def test_short_snapshots_give_no_zone_a():
    X = simulate_snapshots(11, 0)[:, :3000]
    assert sk.HealthMonitor(FS, unit="g").fit(X[:10]).track(X[10:])["zone"][0] == "unknown"


@pytest.mark.parametrize(
    "params", [{"immediate": 0.5}, {"group": 3}, {"support": "soft"}, {"unit": "V"}]
)
def test_invalid_parameter_raises_value_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        sk.HealthMonitor(FS, **params).fit(simulate_snapshots(3, 0))


def test_ims_baselines_of_three_snapshots_cause_no_alarm(real_data):
    X = [np.load(path)["x"] for path in sorted(real_data("rigs/ims").glob("*.npz"))[:60]]
    for start in range(0, 30, 3):
        assert "a" not in get_states(sk.HealthMonitor(20_480).fit(X[start : start + 3]), X[30:])


def test_unbalance_rig_alarms(real_data):
    directory = real_data("rigs/unbalance")
    healthy, faulty = (np.load(directory / f"{name}.npz")["x"] for name in ("healthy", "unbalance"))
    monitor = sk.HealthMonitor(2560, rpm=1262).fit(healthy[:12])
    assert "a" not in get_states(monitor, healthy[12:])
    assert get_states(monitor, faulty)[2:] == "a" * 18


def test_broken_tooth_alarms_against_all_loads(real_data):
    def load_seconds(name):
        return np.split(np.load(real_data("rigs/gearbox") / f"{name}.npz")["x"], 5, axis=1)

    healthy = [load_seconds(f"healthy_{load}") for load in range(0, 100, 20)]
    monitor = sk.HealthMonitor(12_800).fit([x for seconds in healthy for x in seconds[:3]])
    assert "a" not in get_states(monitor, [x for seconds in healthy for x in seconds[3:]])
    for load in range(0, 100, 20):
        assert get_states(monitor, load_seconds(f"broken_tooth_{load}"))[2:] == "aaa"
