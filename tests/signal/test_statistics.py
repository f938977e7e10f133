import numpy as np
import pytest
from scipy import stats

from sdpkit.signal._statistics import (
    center_signals,
    compute_kurtosis,
    find_constant_windows,
    safe_reciprocal,
    standardize_signals,
)

SIGNALS = 5 + np.random.default_rng(0).standard_t(5, size=(3, 2, 1000))


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_centered_signals_and_rms_match_numpy(dtype):
    signals = (1000 * SIGNALS).astype(dtype)
    exact = signals.astype(float)
    centered, rms = center_signals(signals)
    np.testing.assert_allclose(centered, exact - exact.mean(axis=-1, keepdims=True), atol=1e-9)
    np.testing.assert_allclose(rms, exact.std(axis=-1, keepdims=True))


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_standardized_signals_match_scipy_in_any_unit(unit):
    standardized, rms = standardize_signals(SIGNALS * unit)
    assert standardized.dtype == np.float32
    np.testing.assert_allclose(standardized, stats.zscore(SIGNALS, axis=-1), atol=1e-6)
    np.testing.assert_allclose(rms[..., 0], SIGNALS.std(axis=-1) * unit)


@pytest.mark.parametrize("value", [0, 0.1, 1e9 / 3])
def test_constant_signal_standardizes_to_zero(value):
    standardized, rms = standardize_signals(np.full((1, 1001), value))
    assert not standardized.any()
    assert rms == 0


def test_window_is_constant_only_if_all_samples_of_all_channels_are():
    windows = np.ones((3, 2, 100)) * [[1], [2]]
    windows[1, 0], windows[2, 1, 99] = np.arange(100), 0
    assert find_constant_windows(windows).tolist() == [True, False, False]


def test_kurtosis_matches_scipy_and_is_zero_if_constant():
    expected = stats.kurtosis(SIGNALS, axis=-1, fisher=False)
    np.testing.assert_allclose(compute_kurtosis(center_signals(SIGNALS)[0]), expected)
    assert compute_kurtosis(np.zeros(10)) == 0


def test_safe_reciprocal_of_zero_is_zero():
    assert safe_reciprocal(np.array([-2.0, 0.0, 4.0])).tolist() == [-0.5, 0, 0.25]
