"""Invariances and validation of both estimators, the features, and the pipeline."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict, cross_val_score

import sdpkit as sk

FS = 12_000
ORDERS = sk.fault_orders(9, 0.3126, 1.537)
ESTIMATORS = [sk.EnvelopeFeatures, sk.FaultFrequencyClassifier]
parametrize_estimators = pytest.mark.parametrize("cls", ESTIMATORS)


def make_estimator(cls, **options):
    return cls(**{"fs": FS, "orders": ORDERS, "rpm": 1800, **options})


def compute_output(estimator, X):
    if hasattr(estimator, "transform"):
        return estimator.transform(X)
    table = estimator.evidence(X, all_faults=True).sort_values(["row", "fault"])
    return table["strength"].to_numpy().reshape(len(X), -1)


@pytest.fixture(scope="module")
def rows(signals):
    return np.array(signals.data[::3])


@pytest.fixture(scope="module")
def mixed_speeds():
    return sk.make_bearing_signals(4, duration=1, rpm_spread=0.4, rpm_channel=True, random_state=0)


@parametrize_estimators
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_output_is_invariant_to_scale_and_offset(cls, rows, scale):
    expected = compute_output(make_estimator(cls), rows)
    np.testing.assert_allclose(
        compute_output(make_estimator(cls), scale * (rows + 100)), expected, atol=1e-3
    )


@parametrize_estimators
def test_float32_input_matches_float64(cls):
    X = np.array(
        sk.make_machine_signals(6, duration=1, rpm=1800, orders=ORDERS, random_state=0).data
    )
    np.testing.assert_allclose(
        compute_output(make_estimator(cls), X.astype("f4")),
        compute_output(make_estimator(cls), X),
        atol=0.02,
    )


@parametrize_estimators
def test_output_is_independent_of_batch_n_jobs_and_pickling(cls, rows):
    X = [rows[0], rows[1, :9001], rows[2, :7000]]
    X[0].setflags(write=False)
    fitted = pickle.loads(pickle.dumps(clone(make_estimator(cls, n_jobs=2)).fit(X[:1])))
    expected = np.vstack([compute_output(make_estimator(cls), [x]) for x in X])
    np.testing.assert_array_equal(compute_output(fitted, X), expected)


@parametrize_estimators
def test_int16_does_not_overflow(cls, rows):
    counts = (rows / np.abs(rows).max() * 32_767).astype(np.int16)
    X = np.stack([counts, np.full_like(counts, 1800)], axis=1)
    actual = compute_output(make_estimator(cls, rpm=None, rpm_channel=True), X)
    np.testing.assert_array_equal(actual, compute_output(make_estimator(cls), counts.astype(float)))


@parametrize_estimators
def test_degenerate_signals_give_finite_output_and_no_fault(cls):
    ramp = np.arange(FS)
    X = np.array([0 * ramp, 0 * ramp + 0.1, ramp, ramp == 5000, np.sin(ramp), (-1) ** ramp])
    assert np.isfinite(compute_output(make_estimator(cls), X)).all()
    if cls is sk.FaultFrequencyClassifier:
        assert set(make_estimator(cls).predict(X)) <= {"healthy", "unknown"}


@pytest.mark.parametrize("duration", [0.5, 1])
@pytest.mark.parametrize("noise_std", [0, 1e-4, 1e-3])
def test_leakage_of_strong_tone_is_no_fault(duration, noise_std):
    rng, times = np.random.default_rng(0), np.arange(duration * FS) / FS
    tones = np.sin(2 * np.pi * np.outer(rng.uniform(20, 5700, 12), times))
    X = tones + rng.normal(0, noise_std, tones.shape)
    assert set(make_estimator(sk.FaultFrequencyClassifier).predict(X)) <= {"healthy", "unknown"}


@given(
    cls=st.sampled_from(ESTIMATORS),
    fs=st.floats(2000, 30_000),
    rpm=st.floats(300, 1800),
    n_revolutions=st.floats(8.01, 150),
    orders=st.dictionaries(st.sampled_from(list(ORDERS)), st.floats(0.05, 11), min_size=1),
    tolerance=st.sampled_from([0, 0.02, 0.2]),
)
def test_valid_parameters_give_finite_output(cls, fs, rpm, n_revolutions, orders, tolerance):
    x = np.random.default_rng(0).standard_normal(int(n_revolutions * 60 / rpm * fs) + 1)
    estimator = cls(fs, orders, rpm=rpm, slip=tolerance, speed_tolerance=tolerance)
    assert np.isfinite(compute_output(estimator, [x])).all()


@parametrize_estimators
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fs": None}, "fs must be"),
        ({"fs": 12}, "fs is in Hz"),
        ({"orders": [3.6, 5.4]}, "fault_orders"),
        ({"orders": {"healthy": 1}}, "faults only"),
        ({"orders": {"inner": -1}}, r"orders\['inner'\]"),
        ({"rpm": None}, "speed once"),
        ({"rpm_channel": -1}, "speed once"),
        ({"rpm": [1800] * 4}, "rpm_channel=-1"),
        ({"rpm": None, "rpm_channel": -1}, "1 channel"),
        ({"rpm": 300}, r"Row 0 covers 5 revolutions .* at least 1.6 s \(19200 samples\)"),
        ({"slip": 2}, "slip"),
        ({"speed_tolerance": np.nan}, "speed_tolerance"),
        ({"mains": 0}, "mains"),
    ],
)
def test_invalid_parameters_raise_value_error(cls, rows, options, message):
    with pytest.raises(ValueError, match=message):
        make_estimator(cls, **options).fit(rows)


@parametrize_estimators
def test_invalid_rows_raise_value_error(cls, rows, mixed_speeds):
    with pytest.raises(ValueError, match="Channel 0 of row 0 must be a shaft speed"):
        compute_output(make_estimator(cls, rpm=None, rpm_channel=0), mixed_speeds.data)
    with pytest.raises(ValueError, match="channel count of row 0 is 2"):
        compute_output(make_estimator(cls).fit(rows), rows.reshape(2, 2, -1))
    with pytest.raises(ValueError, match="before the segmenter"):
        compute_output(make_estimator(cls), rows[:, None, None])


def test_speed_channel_works_in_cross_validation(mixed_speeds):
    X, y = mixed_speeds.data, mixed_speeds.target
    pipeline = sk.make_envelope_pipeline(FS, ORDERS, rpm_channel=-1, random_state=0)
    for model in (pipeline, sk.FaultFrequencyClassifier(FS, ORDERS, rpm_channel=-1)):
        assert cross_val_score(model, X, y, cv=2, scoring="f1_macro").min() == 1
        assert (cross_val_predict(model, X, y, cv=2) == y).all()
    assert make_estimator(sk.FaultFrequencyClassifier).score(np.array(X)[:, 0], y) < 0.7


def test_feature_names_match_values(rows):
    # Within the default speed_tolerance, the ball's order reaches the inner race's lower sideband.
    features = make_estimator(sk.EnvelopeFeatures, speed_tolerance=0.01)
    features.set_output(transform="pandas")
    table = features.fit_transform(rows).set_axis(["healthy", "inner", "outer", "ball"])
    for fault in ("inner", "outer", "ball"):
        for feature in ("match", "strength", "harmonic_1", "harmonic_2", "hump"):
            assert table[f"{fault}_{feature}"].idxmax() == fault
    assert table["inner_sidebands"].idxmax() == table["shaft_1"].idxmax() == "inner"
    assert table["kurtosis"].idxmin() == "healthy"

    paired = features.fit_transform([np.vstack([rows[0], rows[1]])])
    assert paired["ch1_inner_strength"][0] == table["inner_strength"]["inner"]


def test_fitted_pipeline_transfers_to_another_machine(signals):
    pipeline = sk.make_envelope_pipeline(FS, ORDERS, rpm=1800, random_state=0)
    pipeline.fit(signals.data, signals.target)
    machine = {"fs": 25_600, "orders": sk.fault_orders(12, 1, 7), "rpm": 950}
    other = sk.make_bearing_signals(1, **machine, random_state=1)
    pipeline["features"].set_params(**machine)
    assert pipeline.predict(other.data).tolist() == other.target.tolist()
