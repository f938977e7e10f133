"""Rows that carry their own sample rate and shaft speed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sdpkit as sk
from sdpkit._validation.arrays import Recording

ORDERS = sk.fault_orders(9, 0.3126, 1.537)


def compute_output(estimator, X):
    is_classifier = isinstance(estimator, sk.FaultFrequencyClassifier)
    return estimator.fit(X).predict_proba(X) if is_classifier else estimator.fit_transform(X)


@pytest.fixture(scope="module")
def signal():
    return sk.make_bearing_signals(1, faults=["outer"], random_state=0).data[0]


@pytest.mark.parametrize("cls", [sk.FaultFrequencyClassifier, sk.EnvelopeFeatures])
@pytest.mark.parametrize("parameters", [{}, {"fs": 48000, "rpm": 900}])
def test_recording_overrides_fs_and_rpm(cls, parameters, signal):
    expected = compute_output(cls(12000, ORDERS, rpm=1790), [signal])
    actual = compute_output(cls(orders=ORDERS, **parameters), [Recording(signal, 12000, 1790)])
    assert_array_equal(actual, expected)


def test_recordings_and_arrays_can_be_mixed(signal):
    features = sk.EnvelopeFeatures(12000, ORDERS, rpm=1790)
    actual = features.transform([Recording(signal, 11000), signal])
    assert_array_equal(actual[1:], features.transform([signal]))
    assert_array_equal(actual[:1], features.set_params(fs=11000).transform([signal]))


def test_per_sample_rpm_equals_speed_channel(signal):
    rpm = np.linspace(1750, 1850, len(signal))
    row = np.vstack([signal, rpm])
    expected = sk.EnvelopeFeatures(12000, ORDERS, rpm_channel=-1).transform([row])
    actual = sk.EnvelopeFeatures(orders=ORDERS).transform([Recording(signal, 12000, rpm)])
    assert_array_equal(actual, expected)


def test_speed_channel_takes_precedence_over_recording_rpm(signal):
    row = np.vstack([signal, np.full(len(signal), 1790)])
    model = sk.FaultFrequencyClassifier(orders=ORDERS, rpm_channel=-1)
    assert model.shaft_speed(Recording(row, 12000, 900)) == 1790
    assert model.set_params(rpm_channel=None).shaft_speed(Recording(row, 12000, 900)) == 900


def test_rpm_of_wrong_length_raises_value_error(signal):
    with pytest.raises(ValueError, match=r"rpm of row 0 must be a number or of shape"):
        sk.EnvelopeFeatures(orders=ORDERS).transform([Recording(signal, 12000, np.ones(3))])
