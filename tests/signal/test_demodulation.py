"""Demodulator."""

import numpy as np
import pytest

from sdpkit.signal._demodulation import DemodulationTuning, Demodulator

FS = 12_000
TIME = np.arange(2 * FS) / FS


@pytest.mark.parametrize(
    "rpm", [1800, np.linspace(1200, 2400, len(TIME))], ids=["constant", "ramp"]
)
def test_order_spectrum_recovers_modulation_order_and_amplitude(rpm):
    revolutions = np.cumsum(np.broadcast_to(rpm, TIME.shape)) / 60 / FS
    x = (2 + 0.6 * np.cos(2 * np.pi * 3.5 * revolutions)) * np.sin(2 * np.pi * 3000 * TIME)
    demodulator = Demodulator(x, FS, rpm, 16, DemodulationTuning())
    envelope = demodulator.compute_envelopes(demodulator.spectrum, np.array([[2000, 4000]]))
    spectra = demodulator.compute_order_spectra(envelope, max_revolutions=20)
    assert spectra.power.argmax() * spectra.order_step == pytest.approx(3.5, abs=0.02)
    assert np.sqrt(spectra.power.max()) * demodulator.scale == pytest.approx(0.6, rel=0.03)


def test_filter_bank_halves_widths_with_half_overlap():
    demodulator = Demodulator(
        np.sin(TIME), FS, 1800, 50, DemodulationTuning(max_bands=4, min_band_width=1)
    )
    levels = demodulator.make_filter_bank()
    assert [level[:, 0].tolist() for level in levels] == [
        [0],
        [0, 1500, 3000],
        [0, 750, 1500, 2250],
    ]
    assert [np.ptp(level[0]) for level in levels] == [6000, 3000, 1500]
