"""Variational mode decomposition (VMD), in the domain of the discrete cosine transform (DCT).

VMD filters the spectrum of the mirrored signal. That spectrum is the DCT times a fixed phase, and
the filters are real, so ``times`` real numbers replace ``2 * times`` complex ones.
"""

import numpy as np
from scipy.fft import dct, idct

from sdpkit._utils.compilation import compile_kernel
from sdpkit.signal._statistics import center_signals, safe_reciprocal


def compute_variational_modes(
    signals: np.ndarray, alpha: float, tau: float, tol: float, max_iterations: int, out: np.ndarray
) -> None:
    """Write the modes of ``(n, times)`` to ``(n, modes, times)``, by ascending centre frequency.

    The other parameters are those of :class:`VMD`.
    """
    n_times = signals.shape[1]
    spectra = dct(signals.astype(np.float64), overwrite_x=True)
    # Spectra with a peak of 1 neither overflow float32 nor depend on the signal's unit.
    peaks = np.abs(spectra).max(axis=1, keepdims=True)
    inverse_peaks = safe_reciprocal(peaks)
    _, rms = center_signals(signals * inverse_peaks)
    tolerances = 2 * n_times * tol * rms[:, 0] ** 2  # the DCT multiplies energy by 2 * n_times
    spectra = (spectra * inverse_peaks).astype(np.float32)
    modes = np.empty(out.shape, np.float32)
    _solve_mode_spectra(spectra, alpha, tau, tolerances, max_iterations, modes)
    np.multiply(idct(modes, overwrite_x=True), peaks[..., None], out=out)


@compile_kernel
def _solve_mode_spectra(
    spectra: np.ndarray,
    alpha: float,
    tau: float,
    tolerances: np.ndarray,
    max_iterations: int,
    out: np.ndarray,
) -> None:
    """Run the ADMM iterations on each of ``(n, bins)``, and write ``(n, modes, bins)``.

    A row stops when the squared change of its modes is at most its entry of ``tolerances``.
    """
    _, n_modes, n_bins = out.shape
    # In this unit of frequency, a mode's Wiener filter is 1 / (1 + (frequency - center) ** 2).
    nyquist = 0.5 * np.sqrt(alpha)
    frequencies = (np.arange(n_bins) * (nyquist / n_bins)).astype(np.float32)
    for row in range(len(spectra)):
        centers = np.arange(n_modes) * (nyquist / n_modes)
        modes = np.zeros((n_modes, n_bins), np.float32)
        dual = np.zeros(n_bins, np.float32)  # half the Lagrange multiplier
        residual = spectra[row].copy()  # the spectrum, plus `dual`, minus all modes
        for _ in range(max_iterations):
            total_change = 0.0
            for k in range(n_modes):
                centers[k], change = _update_mode(modes[k], residual, frequencies, centers[k])
                total_change += change
            if tau > 0:
                step = np.float32(tau / 2) * (residual - dual)
                dual += step
                residual += step
            if total_change <= tolerances[row]:
                break
        out[row] = modes[np.argsort(centers)]


@compile_kernel
def _update_mode(
    mode: np.ndarray, residual: np.ndarray, frequencies: np.ndarray, center: float
) -> tuple[float, float]:
    """Update ``mode`` and ``residual`` in place. Return the new centre and the squared change."""
    f32 = np.float32
    rounded_center, energy, moment, change = f32(center), f32(0), f32(0), f32(0)
    for i in range(len(mode)):
        offset = frequencies[i] - rounded_center  # its moment rounds less than the frequency's
        value = (residual[i] + mode[i]) / (f32(1) + offset * offset)
        difference = value - mode[i]
        mode[i] = value
        residual[i] -= difference
        power = value * value
        energy += power
        moment += offset * power
        change += difference * difference
    return float(rounded_center) + (float(moment / energy) if energy > 0 else 0.0), float(change)
