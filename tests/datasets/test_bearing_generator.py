import numpy as np
import pytest
from scipy.signal import hilbert

import sdpkit as sk


def compute_envelope_spectrum(x, fs):
    envelope = np.abs(hilbert(x))
    return np.fft.rfftfreq(len(x), 1 / fs), np.abs(np.fft.rfft(envelope - envelope.mean()))


@pytest.mark.parametrize(
    ("fault", "order", "sideband"),
    [("inner", 5.4152, 1), ("outer", 3.5848, None), ("ball", 4.7135, 0.39828)],
)
def test_impacts_repeat_at_the_fault_frequency(fault, order, sideband):
    bunch = sk.make_bearing_signals(1, faults=[fault], slip=0.001, snr_db=20, random_state=0)
    frequencies, amplitudes = compute_envelope_spectrum(bunch.data[0], bunch.fs)
    orders = frequencies / (bunch.rpm[0] / 60)
    assert orders[np.where(orders > 3, amplitudes, 0).argmax()] == pytest.approx(order, abs=0.02)
    sideband_peak = amplitudes[np.abs(orders - order - (sideband or 0.39828)) < 0.02].max()
    assert (sideband_peak > 0.3 * amplitudes[orders > 3].max()) == (sideband is not None)


def test_run_up_matches_its_rpm_channel():
    options = {"faults": ["healthy"], "rpm_spread": 0, "snr_db": 60, "random_state": 0}
    signal, rpm = sk.make_bearing_signals(1, rpm=(600, 3000), rpm_channel=True, **options).data[0]
    assert (rpm[0], rpm[-1]) == (600, 3000)
    shaft_phasor = np.exp(2j * np.pi * np.cumsum(rpm / 60 / 12000))
    assert 2 * abs(np.mean(signal * shaft_phasor)) == pytest.approx(0.4, abs=0.02)


def test_seed_reproduces_signals_of_the_documented_shape():
    first, same_seed, other_seed = (
        sk.make_bearing_signals(2, n_channels=2, random_state=seed) for seed in (0, 0, 1)
    )
    assert np.shape(first.data) == (8, 2, 24000)
    np.testing.assert_array_equal(first.data, same_seed.data)
    assert not np.allclose(first.data, other_seed.data)
    assert len(set(first.bearing)) == 8


def test_unknown_fault_raises_value_error():
    with pytest.raises(ValueError, match="fault must be one of"):
        sk.make_bearing_signals(faults=["rust"])
