"""envelope_spectrum and fault_orders."""

import numpy as np
import pytest

import sdpkit as sk

FS = 12_000
TIME = np.arange(2 * FS) / FS


def find_peak_frequency(spectrum):
    return spectrum.frequencies[spectrum.amplitude.argmax()]


def test_6205_orders_match_published_values():
    published = {"inner": 5.4152, "outer": 3.5848, "ball": 4.7135, "cage": 0.39828}
    assert sk.fault_orders(9, 0.3126, 1.537) == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_modulation_amplitude_is_in_signal_unit(scale):
    x = scale * (2 + 0.6 * np.cos(2 * np.pi * 87 * TIME)) * np.sin(2 * np.pi * 3000 * TIME)
    spectrum = sk.envelope_spectrum(x, FS, band=(2000, 4000), whiten=False)
    assert find_peak_frequency(spectrum) == pytest.approx(87, abs=0.2)
    assert spectrum.amplitude.max() == pytest.approx(0.6 * scale, rel=0.01)
    assert (spectrum.band, spectrum.unit, spectrum.rpm) == ((2000, 4000), "hz", None)


def test_whitening_reveals_fault_masked_by_gear_tones():
    x = sk.make_bearing_signals(1, faults=["outer"], rpm_spread=0, random_state=0).data[0]
    x = x + 30 * (1 + np.cos(2 * np.pi * 30 * TIME) / 2) * np.sin(2 * np.pi * 1110 * TIME)
    options = {"rpm": 1800, "unit": "order", "band": (0, 6000)}
    assert find_peak_frequency(
        sk.envelope_spectrum(x, FS, whiten=False, **options)
    ) == pytest.approx(1, abs=0.02)
    assert find_peak_frequency(sk.envelope_spectrum(x, FS, **options)) == pytest.approx(
        3.585, abs=0.02
    )


@pytest.mark.parametrize("rpm", [None, 1800])
def test_band_selection_ignores_single_impact(rpm):
    options = {"resonances": (4400, 4500, 4600), "snr_db": -8, "rpm_spread": 0, "random_state": 0}
    x = sk.make_bearing_signals(1, faults=["outer"], **options).data[0]
    x[9000:9200] += 200 * np.hanning(200) * np.sin(2 * np.pi * 1000 * TIME[:200])
    spectrum = sk.envelope_spectrum(x, FS, rpm=rpm)
    assert 1500 <= spectrum.band[0] < 4500 < spectrum.band[1]
    peak_amplitude = spectrum.amplitude[np.abs(spectrum.frequencies - 107.5) < 0.5].max()
    assert peak_amplitude > 4 * np.median(spectrum.amplitude[spectrum.frequencies < 300])


def test_order_tracking_sharpens_run_up():
    run_up = {"rpm": (900, 2400), "slip": 0.002, "rpm_channel": True, "random_state": 0}
    x, rpm = sk.make_bearing_signals(1, faults=["outer"], **run_up).data[0]
    tracked = sk.envelope_spectrum(x, FS, rpm=rpm, unit="order", max_frequency=5)
    untracked = sk.envelope_spectrum(x, FS, rpm=rpm.mean(), unit="order", max_frequency=5)
    assert find_peak_frequency(tracked) == pytest.approx(3.585, abs=0.02)
    assert tracked.amplitude.max() > 3 * untracked.amplitude[untracked.frequencies > 1.5].max()
    assert 4.98 < tracked.frequencies[-1] <= 5


def test_constant_signal_has_zero_spectrum():
    assert not sk.envelope_spectrum(np.full(FS, 0.1), FS).amplitude.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.ones((2, FS))}, "Pick a channel"),
        ({"x": np.ones(100)}, "Record at least"),
        ({"x": np.full(FS, np.nan)}, "NaN"),
        ({"unit": "order"}, "Give rpm"),
        ({"rpm": [1800, 1700]}, "x's shape"),
        ({"rpm": -5}, "above 0"),
        ({"band": (3000, 7000)}, "within 0 to 6000"),
        ({"band": "best"}, "auto"),
        ({"max_frequency": 7000}, "at most 6000"),
    ],
)
def test_invalid_input_raises_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        sk.envelope_spectrum(**{"x": np.ones(FS), "fs": FS, **options})
