"""The spectrum and the envelope spectrum that a report shows over those of the baseline."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from sdpkit._utils.registry import saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit.monitoring._features import Machine, convert_to_db
from sdpkit.monitoring._tuning import MAX_REFERENCE_SPECTRA
from sdpkit.signal._spectra import compute_band_envelopes, compute_welch_spectrum

MAX_WINDOW_SIZE, MAX_SAMPLES = 8192, 2**17  # of a Welch spectrum, and of the analysed signal
ENVELOPE_BAND = (0.25, 1.0)  # the demodulated band, as fractions of the Nyquist frequency
MAX_ENVELOPE_FREQUENCY = 1000.0  # in Hz


@saved_as("reference_spectra")
@dataclass(eq=False, repr=False)
class ReferenceSpectra:
    """Amplitudes ``(snapshots, sensors, bins)`` in dB, of a few snapshots of the baseline."""

    window_size: int = MAX_WINDOW_SIZE
    indices: np.ndarray | None = None  # in the baseline; None if an older file has no spectra
    spectra: np.ndarray | None = None
    envelope_spectra: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: Sequence[np.ndarray], machine: Machine) -> ReferenceSpectra:
        """Analyse evenly spaced ``(channels, times)`` rows."""
        indices = select_evenly_spaced_indices(len(rows), MAX_REFERENCE_SPECTRA)
        size = min(MAX_WINDOW_SIZE, *(row.shape[1] for row in rows))
        pairs = [_compute_spectra(rows[k][machine.channels], machine.fs, size) for k in indices]
        spectra, envelope_spectra = (np.array(x, np.float32) for x in zip(*pairs, strict=True))
        return cls(size, indices, spectra, envelope_spectra)

    def compare_snapshot(
        self, row: np.ndarray, sensor: int, distances: np.ndarray, machine: Machine, time: Any
    ) -> str:
        """Return one sensor's spectra and the nearest reference's, as JSON for ``TrendDisplay``.

        ``distances`` are those to the baseline's snapshots. Text is used because pandas copies,
        compares and serialises a table's ``attrs``.
        """
        channel, size = machine.channels[sensor], min(self.window_size, row.shape[1])
        latest = [levels[0] for levels in _compute_spectra(row[[channel]], machine.fs, size)]
        curves = {"latest": [_serialize_spectrum(x, machine.fs / size) for x in latest]}
        if self.indices is not None and self.spectra is not None:
            index = distances[self.indices].argmin()
            reference = (
                self.spectra[index, sensor],
                np.asarray(self.envelope_spectra)[index, sensor],
            )
            step = machine.fs / self.window_size
            curves["baseline"] = [_serialize_spectrum(x, step) for x in reference]
        rpm, unit = machine.get_speed(row, 0), machine.units[sensor].name
        return json.dumps(
            {
                "time": str(time),
                "channel": channel,
                "unit": unit,
                "shaft_frequency": None if rpm is None else float(np.mean(rpm)) / 60,
                "orders": {str(name): float(k) for name, k in (machine.orders or {}).items()},
                "envelope_band": [fraction * machine.fs / 2 for fraction in ENVELOPE_BAND],
                "curves": curves,
            }
        )


def _compute_spectra(signals: np.ndarray, fs: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the peak amplitudes and the envelope's modulation depths ``(sensors, bins)`` in dB."""
    signals = signals[:, :MAX_SAMPLES].astype(float)
    n_times, window = signals.shape[1], np.hanning(size + 2)[1:-1]
    starts = select_evenly_spaced_indices(n_times - size + 1, 2 * n_times // size)
    spectrum = fft.rfft(signals)
    low, high = (int(fraction * spectrum.shape[1]) for fraction in ENVELOPE_BAND)
    envelopes = compute_band_envelopes(list(spectrum[:, low:high]), n_times)
    envelopes /= envelopes.mean(axis=1, keepdims=True) + np.finfo(float).tiny
    power = compute_welch_spectrum(np.array([signals, envelopes]), starts, window, detrend="mean")
    levels = convert_to_db(2 * np.sqrt(power) / window.sum())
    return levels[0], levels[1, :, : int(min(MAX_ENVELOPE_FREQUENCY / fs, 1 / 4) * size) + 1]


def _serialize_spectrum(levels: np.ndarray, step: float) -> dict[str, Any]:
    return {"frequency_step": step, "levels_db": levels.astype(float).round(1).tolist()}
