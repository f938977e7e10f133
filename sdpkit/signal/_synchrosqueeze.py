"""The synchrosqueezed wavelet transform, on a time grid of any density.

The signal is mirrored at its ends, so its spectrum is a real cosine series (a DCT). Therefore:

* One inverse FFT gives the wavelet coefficients ``W`` and their time derivative, as its
  conjugate-symmetric and antisymmetric parts.
* Folding the spectrum onto ``2 * n_points`` bins gives the exact ``W`` at ``n_points`` evenly
  spaced times, so a coarser grid needs only a shorter FFT.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.fft import dct

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import saved_as
from sdpkit._utils.simd import LANES, allocate_aligned
from sdpkit._validation.arrays import check_samples
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.signal._synchrosqueeze_kernels import RowGrid, WaveletVectors, synchrosqueeze_signals
from sdpkit.signal._vector_fft import FFTPlan, allocate_fft_buffer, make_fft_plan
from sdpkit.signal._wavelets import Wavelet, check_scale_count, load_wavelet, sample_wavelets

MARGIN_OCTAVES = 0.25  # by which the wavelets' peak frequencies extend beyond the rows
MAX_REASSIGNMENT_RATIO = 1.05  # a wavelet hardly contributes to rows further from its peak
ROW_STEP_TOLERANCE = 1e-4  # relative difference between steps that count as equal


def synchrosqueeze(
    x: Any,
    fs: float = 1.0,
    *,
    frequencies: Any = 64,
    wavelet: Wavelet = "gmw",
    n_voices: int = 32,
    n_points: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the synchrosqueezed continuous wavelet transform.

    Each wavelet coefficient is reassigned to the row of its instantaneous frequency, where the
    complex values are summed. Coefficients outside the rows' frequency range are dropped.

    Parameters
    ----------
    x : array of shape (..., times)
        Signals.
    fs : float, default=1
        Sample rate in Hz.
    frequencies : int or array of shape (rows,), default=64
        The rows' centres in Hz, ascending in equal steps or by a constant factor. A number gives
        that many equal steps up to half the sample rate.
    wavelet, n_voices
        As for :class:`SCWTImager`.
    n_points : int, default=None
        The number of evenly spaced times to compute. None is every sample.

    Returns
    -------
    frequencies : ndarray of shape (rows,)
        In Hz.
    times : ndarray of shape (n_points,)
        In seconds.
    transform : ndarray of shape (..., rows, n_points)
        The complex transform. A tone has the power that it would have in an STFT with these rows.

    References
    ----------
    Symmetry 16(9), 1178, 2024, doi:10.3390/sym16091178, equations 5 to 7.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 3000 * np.arange(1024) / 12000)
    >>> frequencies, times, transform = synchrosqueeze(tone, 12000)
    >>> transform.shape, float(frequencies[abs(transform[:, 500]).argmax()])
    ((64, 1024), 3000.0)
    """
    x, fs = check_samples(x), check_positive("fs", fs)
    n_times, is_count = x.shape[-1], np.ndim(frequencies) == 0
    n_rows = check_count("frequencies", frequencies, minimum=2) if is_count else len(frequencies)
    n_points = n_times if n_points is None else check_count("n_points", n_points)
    signals = x.reshape(-1, n_times).astype(float)
    shape = (len(signals), n_rows, n_points)
    check_memory_available(shape, complex, "transforms", "Lower n_points or frequencies.")
    if is_count:
        frequencies = np.arange(1, n_rows + 1) * fs / 2 / n_rows
    frequencies = np.asarray(frequencies, float)
    bank = WaveletBank.design(n_times, frequencies / fs, wavelet, n_voices, dtype=float)
    transform = np.empty(shape, complex)
    for block, planes in bank.planes(dct(signals), n_points):
        transform[block] = planes[:, :-1]
    times = compute_grid_centers(n_times, n_points) / fs
    return frequencies, times, transform.reshape(*x.shape[:-1], *shape[1:])


def compute_grid_centers(n_times: int, n_points: int) -> np.ndarray:
    """Return the fractional sample index at the centre of each of ``n_points`` equal intervals."""
    return (np.arange(n_points) + 0.5) * n_times / n_points - 0.5


@saved_as("WaveletBank")
@dataclass(eq=False, repr=False)
class WaveletBank:
    """The wavelets of :func:`synchrosqueeze`, sampled once for many signals of one length.

    Construct it with :meth:`design`.

    Attributes
    ----------
    n_times : int
        Number of samples per signal.
    scales : ndarray of shape (scales,)
        In ssqueezepy's convention.
    values : ndarray
        The non-negligible part of each wavelet's frequency response, concatenated.
    bands : ndarray of shape (scales, 3)
        For each scale, its first DCT bin, and its start and stop index in ``values``.
    rows : (int, float, float, bool)
        The number of rows, the first one's frequency, the step to the next, and whether these two
        are natural logarithms. Frequencies are in cycles per sample.
    """

    n_times: int
    scales: np.ndarray
    values: np.ndarray
    bands: np.ndarray
    rows: tuple[int, float, float, bool]

    @classmethod
    def design(
        cls,
        n_times: int,
        frequencies: np.ndarray,
        wavelet: Wavelet = "gmw",
        n_voices: int = 32,
        dtype: Any = np.float32,
    ) -> Self:
        """Sample the wavelets for signals of ``n_times`` samples, in the precision ``dtype``.

        The other parameters are as for :func:`synchrosqueeze`, but ``frequencies`` is an array in
        cycles per sample.
        """
        rows = _check_row_frequencies(frequencies)
        response, peak_radians = load_wavelet(wavelet)
        n_voices = check_count("n_voices", n_voices)
        # The range of the wavelets' peak frequencies, which spans at least half an octave.
        highest = min(0.5, frequencies[-1] * 2**MARGIN_OCTAVES)
        lowest = min(max(frequencies[0] * 2**-MARGIN_OCTAVES, 1 / n_times), highest / 2**0.5)
        n_scales = int(n_voices * np.log2(highest / lowest)) + 1
        check_scale_count(n_scales, n_times, f"n_voices={n_voices}")
        voices = np.arange(n_scales)
        scales = peak_radians / (2 * np.pi * highest) * 2 ** (voices / n_voices)
        gains, bands = sample_wavelets(response, scales, n_times)
        # Normalise by the response summed over the scales of 8 octaves around the peak, so that a
        # tone has the power that it would have in an STFT with these rows.
        total_gain = np.mean(response(peak_radians * 2 ** np.linspace(-4, 4, 801))) * 8 * n_voices
        values = gains * np.sqrt(2 * len(frequencies)) / total_gain
        return cls(n_times, scales, values.astype(dtype), bands, rows)

    def planes(self, cosines: np.ndarray, n_points: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of signals as a slice, with its transform ``(n, rows + 1, n_points)``.

        ``cosines`` is the signals' DCT, of shape ``(signals, times)``. Point ``j`` is at sample
        ``(j + 0.5) * times / n_points - 0.5``. The last row receives the coefficients outside the
        frequency range.
        """
        cosines, band = self._check_signals(cosines), self._plan_rows(0, self.rows[0], n_points, 1)
        no_power = np.empty((1, 0, 0), np.float32)
        for index in range(len(cosines)):
            block = slice(index, index + 1)
            yield block, band.synchrosqueeze(cosines[block], no_power)

    def power(
        self,
        signals: np.ndarray,
        n_columns: int,
        points_per_column: int,
        thinning: Sequence[float] = (),
    ) -> np.ndarray:
        """Return the float32 power ``(n, rows, n_columns)`` of signals of shape ``(n, times)``.

        A column is the mean of ``points_per_column`` time points. Lower rows vary more slowly, so
        that count is halved, down to one, below each cutoff in ``thinning``. The cutoffs are
        descending fractions of the highest row's frequency.
        """
        cosines = dct(self._check_signals(signals))
        power = np.empty((len(cosines), self.rows[0], n_columns), np.float32)
        layout = n_columns, points_per_column, tuple(thinning)
        if layout not in self._row_bands:
            self._row_bands[layout] = list(self._plan_row_bands(*layout))
        for band in self._row_bands[layout]:
            band.synchrosqueeze(cosines, power)
        return power

    def _check_signals(self, signals: np.ndarray) -> np.ndarray:
        signals = np.ascontiguousarray(signals, self.values.dtype)
        if signals.shape[1:] != (self.n_times,):
            raise ValueError(f"Expected signals of shape (n, {self.n_times}), not {signals.shape}.")
        return signals

    @cached_property
    def _row_bands(self) -> dict[tuple, list[_RowBand]]:
        """The results of :meth:`_plan_row_bands`, by its arguments."""
        return {}

    def _plan_row_bands(
        self, n_columns: int, points_per_column: int, thinning: Sequence[float]
    ) -> Iterator[_RowBand]:
        """Yield the bands between the cutoffs, for the parameters of :meth:`power`."""
        stop = self.rows[0]
        frequencies = self._compute_frequencies(np.arange(stop))
        for n_halvings, cutoff in enumerate([*thinning, 0]):
            n_averaged = max(1, points_per_column >> n_halvings)
            start = int(np.sum(frequencies < cutoff * frequencies[-1])) if n_averaged > 1 else 0
            if start < stop:
                yield self._plan_rows(start, stop, n_columns, n_averaged)
            stop = start

    def _compute_frequencies(self, row_indices: np.ndarray) -> np.ndarray:
        """Convert fractional row indices to cycles per sample."""
        _, first, step, is_log = self.rows
        return np.exp(first + step * row_indices) if is_log else first + step * row_indices

    def _plan_rows(self, start: int, stop: int, n_columns: int, n_averaged: int) -> _RowBand:
        """Prepare the rows ``start:stop``, with the scales that contribute to them."""
        n_rows, first, step, is_log = self.rows
        edge_frequencies = self._compute_frequencies(np.array([start, stop]) - 0.5)
        low_bin, high_bin = 2 * self.n_times * edge_frequencies
        mask = (self._peak_bins >= low_bin / MAX_REASSIGNMENT_RATIO) | (start == 0)
        mask &= (self._peak_bins <= high_bin * MAX_REASSIGNMENT_RATIO) | (stop == n_rows)
        mask[np.abs(self._peak_bins - high_bin).argmin()] = True  # at least one scale
        bins, n_points = np.arange(self.n_times), n_columns * n_averaged
        # The first factor adds the time derivative to W, and the second centres the time grid.
        weights = (1 + 0.5j * bins / self.n_times) * np.exp(0.5j * np.pi * bins / n_points)
        weights /= 4 * self.n_times
        return _RowBand(
            WaveletVectors.from_bands(self.values, self.bands[mask], (LANES,), weights),
            make_fft_plan(2 * n_points, self.values.dtype),
            (float(first + start * step), float(1 / step), bool(is_log)),
            start,
            (n_averaged, stop - start + 1, n_columns),
        )

    @cached_property
    def _peak_bins(self) -> np.ndarray:
        """The DCT bin of each wavelet's maximum."""
        bands = self.bands.tolist()
        return np.array([first + self.values[start:stop].argmax() for first, start, stop in bands])


class _RowBand(NamedTuple):
    """Consecutive rows with one time grid, as :func:`synchrosqueeze_signals` takes them."""

    wavelets: WaveletVectors
    plan: FFTPlan
    row_grid: RowGrid
    first_row: int
    transform_shape: tuple[int, int, int]

    def synchrosqueeze(self, cosines: np.ndarray, power: np.ndarray) -> np.ndarray:
        """Write these rows of each signal's ``power``, and return the last signal's transform."""
        buffer = allocate_fft_buffer(self.plan)
        transform = allocate_aligned(self.transform_shape, self.plan.roots.dtype)
        synchrosqueeze_signals(
            cosines,
            self.wavelets,
            self.row_grid,
            self.plan,
            buffer,
            transform,
            power,
            self.first_row,
        )
        return transform


def _check_row_frequencies(frequencies: np.ndarray) -> tuple[int, float, float, bool]:
    """Validate frequencies in cycles per sample, and return them as ``WaveletBank.rows``."""
    is_vector = frequencies.ndim == 1 and len(frequencies) > 1
    if is_vector and 0 <= frequencies[0] < frequencies[-1] <= 0.5 + 1e-9:
        for is_log in (False, True) if frequencies.min() > 0 else (False,):
            axis = np.log(frequencies) if is_log else frequencies
            step = axis[1] - axis[0]
            if np.allclose(np.diff(axis), step, rtol=ROW_STEP_TOLERANCE, atol=0):
                return len(axis), float(axis[0]), float(step), is_log
    raise ValueError(
        "frequencies must ascend in equal steps or by a constant factor, between 0 and 0.5 times "
        f"the sample rate, not {np.array2string(frequencies, threshold=6)} times the sample rate. "
        "Make them with numpy.linspace or numpy.geomspace."
    )
