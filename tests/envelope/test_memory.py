"""Long recordings are analysed in segments of bounded memory."""

from dataclasses import replace

import numpy as np

import sdpkit as sk
from sdpkit.envelope._tuning import DEFAULT_TUNING


def test_peak_memory_is_independent_of_duration(measure_peak_memory):
    signals = sk.make_bearing_signals(1, faults=["healthy", "outer"], duration=10, random_state=0)
    healthy, outer = signals.data
    model = sk.FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm=1800)
    model.tuning_ = replace(DEFAULT_TUNING, max_segment_samples=2**17)
    peak_bytes = []
    for x in (np.r_[healthy, outer], np.r_[np.tile(healthy, 11), outer]):
        label, peak = measure_peak_memory(lambda x=x: model.predict([x]))
        assert label == "outer"
        peak_bytes.append(peak)
    assert peak_bytes[1] < 1.5 * peak_bytes[0]


def test_envelope_spectrum_averages_segments(monkeypatch):
    x = sk.make_bearing_signals(1, faults=["outer"], duration=20, slip=0, random_state=0).data[0]
    whole = sk.envelope_spectrum(x, 12_000, rpm=1800)
    tuning = replace(DEFAULT_TUNING, max_segment_samples=2**17)
    monkeypatch.setattr("sdpkit.envelope._spectrum.SEGMENT_TUNING", tuning)
    averaged = sk.envelope_spectrum(x, 12_000, rpm=1800)
    assert len(averaged.frequencies) < 0.6 * len(whole.frequencies)
    peaks = [each.frequencies[each.amplitude.argmax()] for each in (averaged, whole)]
    np.testing.assert_allclose(*peaks, rtol=1e-3)
    np.testing.assert_allclose(averaged.amplitude.max(), whole.amplitude.max(), rtol=0.05)
