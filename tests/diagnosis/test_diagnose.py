import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import wavfile
from scipy.signal import resample_poly
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit.diagnosis._decision import find_fault_runs

FS = 12000


def make_model(fs=FS):
    return make_pipeline(
        sk.HighPassFilter(20, FS),
        sk.OverlapSegmenter(1000, fs=fs),
        sk.STFTImager(image_size=(16, 8), flatten=True),
        sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
    )


def simulate_signal(fault, duration=1.0, **options):
    return sk.make_bearing_signals(
        1, faults=[fault], duration=duration, random_state=9, **options
    ).data[0]


@pytest.fixture(scope="module")
def model(signals):
    return make_model().fit(signals.data, signals.target)


@pytest.fixture(scope="module")
def long_signal():
    return simulate_signal("inner", duration=25) + 3


def test_result_matches_the_pipeline_across_blocks(model, long_signal):
    result = sk.diagnose(model, long_signal, FS)
    windows = model[:2].transform([long_signal])[0]
    np.testing.assert_allclose(
        result.window_proba, model[2:].predict_proba(windows[:, None]), atol=1e-6
    )
    np.testing.assert_allclose(result.proba, model.predict_proba([long_signal])[0], atol=1e-6)
    np.testing.assert_allclose(result.window_starts, np.arange(len(windows)) * 500 / FS)
    np.testing.assert_allclose(result.rms, windows.std(), rtol=1e-3)
    assert (result.label, result.unfamiliar) == ("inner", False)
    assert str(result).startswith("Diagnosis: inner")


@settings(max_examples=8)
@given(st.lists(st.integers(0, 300_000), max_size=30), st.sampled_from([FS, 12500]))
def test_chunked_input_gives_identical_results(model, long_signal, cuts, fs):
    whole, chunked = (
        sk.diagnose(model, x, fs) for x in (long_signal, iter(np.split(long_signal, sorted(cuts))))
    )
    np.testing.assert_array_equal(chunked.window_proba, whole.window_proba)
    assert chunked.distance == whole.distance


def test_timeline_covers_the_recording_and_locates_a_change(model):
    result = sk.diagnose(
        model, np.r_[simulate_signal("healthy"), simulate_signal("outer")[:6123]].tolist(), FS
    )
    assert result.window_starts[-1] + result.window_duration == pytest.approx(18123 / FS)
    assert set(result.window_labels[result.window_starts < 0.9]) == {"healthy"}
    assert set(result.window_labels[result.window_starts >= 1]) == {"outer"}


def test_memory_does_not_grow_with_the_recording(model, long_signal):
    peaks = []
    for repeats in (2, 12):
        tracemalloc.start()
        sk.diagnose(model, (long_signal for _ in range(repeats)), FS)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < long_signal.nbytes


def test_higher_sample_rate_is_resampled(model, tmp_path):
    wavfile.write(tmp_path / "x.wav", 4 * FS, resample_poly(simulate_signal("ball"), 4, 1))
    for recording in (tmp_path / "x.wav", sk.read_recording(tmp_path / "x.wav")):
        result = sk.diagnose(model, recording)
        assert (result.label, len(result.window_labels)) == ("ball", 23)
    with pytest.raises(ValueError, match="contradicts"):
        sk.diagnose(model, recording, fs=FS)


def test_multichannel_input_with_a_grid_search():
    data = sk.make_bearing_signals(2, duration=0.5, n_channels=2, random_state=0)
    search = GridSearchCV(make_model(), {"highpassfilter": ["passthrough"]}, cv=2)
    search.fit(data.data, data.target)
    x = simulate_signal("outer", n_channels=2)
    for recording in (x, list(x), np.split(x, [1, 700], axis=1)):
        assert sk.diagnose(search, recording, FS).label == "outer"
    assert "channel 1 is dead" in sk.diagnose(search, x * [[1], [0]], FS).reason


NOISE = np.random.default_rng(0).normal(size=FS)


@pytest.mark.parametrize(
    ("recording", "reason"),
    [
        (NOISE, "white noise"),
        (NOISE[:1000] * 100, "white noise"),
        (np.full(FS, 0.3), "dead"),
        (NOISE.round() * 0.002, "dead"),
        (np.r_[simulate_signal("inner"), np.zeros(FS // 2)], "dead"),
        (np.sin(np.arange(FS)), "nearest training"),
    ],
)
def test_out_of_distribution_recordings_are_unfamiliar(model, recording, reason):
    result = sk.diagnose(model, recording, FS)
    assert result.unfamiliar is True
    assert str(result).startswith("Unfamiliar")
    assert reason in str(result).splitlines()[0]


def test_false_alarm_rate_defaults_to_the_detectors(signals):
    detector = sk.NoveltyDetector(1000, false_alarm_rate=0.4, tolerance_db=0)
    model = make_model().set_params(overlapsegmenter__novelty_detector=detector)
    model.fit(signals.data, signals.target)
    default, same, lower = (
        sk.diagnose(model, signals.data[0], FS, false_alarm_rate=rate).threshold
        for rate in (None, 0.4, 0.02)
    )
    assert default == same < lower
    with pytest.raises(ValueError, match="false_alarm_rate"):
        sk.diagnose(model, signals.data[0], FS, false_alarm_rate=0.6)


def test_white_noise_is_familiar_to_a_model_trained_on_it():
    model = make_model().fit([NOISE, simulate_signal("inner")], ["quiet", "inner"])
    assert not sk.diagnose(model, np.random.default_rng(1).normal(size=5 * FS), FS).unfamiliar


@pytest.mark.parametrize(
    ("recording", "fs", "message"),
    [
        (NOISE, None, "rate is unknown"),
        (NOISE, 8000, "below the model's"),
        (NOISE.reshape(2, -1), FS, "fitted on 1 channels"),
        (NOISE.reshape(-1, 1), FS, r"Pass \(channels, times\)"),
        (NOISE[:999], FS, "fewer than one window"),
        ([], FS, "has 0 samples"),
        ([NOISE, np.r_[0, np.nan]], FS, "Sample 12001"),
    ],
)
def test_invalid_recording_raises_value_error(model, recording, fs, message):
    with pytest.raises(ValueError, match=message):
        sk.diagnose(model, recording, fs)


def test_unsupported_model_raises(model, signals):
    with pytest.raises(NotFittedError):
        sk.diagnose(clone(model), NOISE, FS)
    with pytest.raises(ValueError, match="has no sample rate"):
        sk.diagnose(make_model(fs=None).fit(signals.data, signals.target), NOISE, FS)
    with pytest.raises(ValueError, match="OverlapSegmenter"):
        sk.diagnose(model[-1], NOISE, FS)


@pytest.mark.parametrize("factory", [sk.make_dual_stream_pipeline, sk.make_sdp_pipeline])
def test_12_khz_model_handles_48_khz_and_another_load(cwru, real_data, factory):
    train, path = cwru(loads=[0, 1]), real_data("cwru/109.mat")
    model = factory(fs=train.fs, random_state=0).set_params(segmenter__max_windows=30)
    model.fit(train.data, train.target)
    assert sk.diagnose(model, path, fs=48000, channels="DE").label == "IR007"
    assert not any(sk.diagnose(model, x, FS).unfamiliar for x in cwru(loads=2).data)
    assert sk.diagnose(model, NOISE, FS).unfamiliar


@pytest.mark.parametrize("healthy_label", [None, "healthy"])
def test_sustained_fault_overrides_the_healthy_label(model, healthy_label):
    x = np.r_[
        simulate_signal("healthy", 3), simulate_signal("outer", 1), simulate_signal("healthy", 2)
    ]
    result = sk.diagnose(model, x, FS, healthy_label=healthy_label)
    ((label, start, stop, _),) = result.stretches
    assert (result.label, label, result.classes[result.proba.argmax()]) == ("outer",) * 3
    assert (start, stop) == pytest.approx((3, 4), abs=0.1)
    assert f"outer persists from {start:.1f} to {stop:.1f} s" in str(result)


def test_isolated_fault_windows_form_no_interval(model):
    x, fault = simulate_signal("healthy", 4), simulate_signal("outer")
    for start in (5000, 20_000, 40_000):
        x[start : start + 1000] = fault[:1000]
    result = sk.diagnose(model, x, FS)
    assert "outer" in result.window_labels
    assert (result.label, result.stretches) == ("healthy", [])


def test_intervals_do_not_change_the_label_without_a_healthy_class(signals):
    renamed_model = make_model().fit(signals.data, np.char.add("state ", signals.target))
    result = sk.diagnose(
        renamed_model, np.r_[simulate_signal("healthy", 3), simulate_signal("outer", 1)], FS
    )
    assert [interval.label for interval in result.stretches] == ["state healthy", "state outer"]
    assert result.label == "state healthy"


def test_alternating_faults_form_a_single_run():
    predicted = np.r_[np.zeros(30, int), np.tile([1, 2, 3, 1], 5)]
    runs = find_fault_runs(np.eye(4)[predicted], np.arange(4) == 0, np.arange(50) / 10, 0.2, 5)
    assert [(label, run.start, run.stop) for label, run in runs] in ([(1, 30, 50)], [(1, 31, 50)])


def test_high_rms_clipping_and_low_confidence_are_reported(model, signals):
    x = simulate_signal("healthy")
    assert "times the maximum" in sk.diagnose(model, 1000 * x, FS).reason
    assert sk.diagnose(model, x, FS).clipped == []
    assert "Channel 0 is clipped" in str(sk.diagnose(model, x.clip(max=2 * x.std()), FS))
    uniform_model = make_model().set_params(windowvotingclassifier__estimator=DummyClassifier())
    assert (
        "the confidence is low"
        in sk.diagnose(uniform_model.fit(signals.data, signals.target), x, FS).reason
    )


@pytest.fixture(scope="module")
def two_sensors():
    train = sk.make_bearing_signals(2, duration=0.5, n_channels=2, random_state=0)

    def differentiate_channel_1(x):
        return np.array([x[0, 1:], np.diff(x[1])])

    model = sk.make_spectrum_pipeline(fs=FS, channel_names=["X1_DE", "X1_FE"], random_state=0)
    model.fit(list(map(differentiate_channel_1, train.data)), train.target)
    return model, differentiate_channel_1(simulate_signal("inner", n_channels=2))


def test_channels_are_matched_by_name(two_sensors, tmp_path):
    (model, x), path = two_sensors, tmp_path / "x.npz"
    expected = sk.diagnose(model, x, FS).proba
    np.savez(path, X7_FE=x[1], X7_BA=-x[0], X7_DE=x[0], fs=FS)
    for recording in (path, sk.read_recording(path)):
        np.testing.assert_allclose(sk.diagnose(model, recording).proba, expected)
    np.savez(path, fan=x[1], drive=x[0], fs=FS)
    with pytest.raises(ValueError, match="The model expects the channels"):
        sk.diagnose(model, path)
    np.testing.assert_allclose(sk.diagnose(model, path, channels=["drive", "fan"]).proba, expected)


def test_permuted_unnamed_channels_are_unfamiliar(two_sensors):
    model, x = two_sensors
    assert not sk.diagnose(model, x, FS).unfamiliar
    assert "in the order [1, 0]" in sk.diagnose(model, x[::-1], FS).reason


def test_speed_channel_is_matched_by_name_or_replaced_by_rpm(tmp_path):
    simulated = sk.make_bearing_signals(1, faults=["outer"], random_state=0)
    options = {"rpm_channel": -1, "channel_names": ["acc", "rpm"]}
    model, x = sk.FaultFrequencyClassifier(FS, simulated.orders[0], **options), simulated.data[0]
    np.savez(tmp_path / "x.npz", RPM=np.full(len(x), 1800), acc=x, fs=FS)
    assert sk.diagnose(model, tmp_path / "x.npz").label == "outer"
    assert sk.diagnose(model, tmp_path / "x.npz", rpm=1800).label == "outer"


@pytest.mark.parametrize("size", [1024, 8192])
def test_fault_in_the_last_quarter_is_detected(cwru, size):
    train, test = cwru(loads=[0, 1]), cwru(loads=2)
    model = sk.make_spectrum_pipeline(size, fs=FS, random_state=0)
    model.set_params(segmenter__max_windows=30).fit(train.data, train.target)
    healthy = test.data[test.target.tolist().index("Normal")]
    assert sk.diagnose(model, healthy, FS).stretches == []
    for x, label in zip(test.data, test.target, strict=True):
        assert sk.diagnose(model, np.r_[healthy[:90_000], x[:30_000]], FS).label == label


def test_other_rig_is_unfamiliar_with_several_bearings_per_class(cwru, real_data):
    train = cwru(loads=0)
    detector = sk.NoveltyDetector().fit(train.data, train.fault)
    paths = sorted(real_data("rigs/hit").glob("*_900.npz"))
    other_rig = [resample_poly(np.load(path)["x"][0], 15, 64) for path in paths]
    assert set(detector.predict(other_rig)) == {-1}
    assert set(detector.predict(cwru(loads=2).data)) == {1}


def test_low_odds_windows_form_no_run():
    proba = np.repeat([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1], [0.1, 0.9]], 20, axis=0)
    runs = find_fault_runs(proba, np.array([True, False]), np.arange(80) / 10, 0.2, 5)
    assert runs == [(1, slice(60, 80))]
