"""The power of the continuous wavelet transform on an image's pixel grid.

As in the synchrosqueezed transform, the signal is mirrored at its ends, and its spectrum is folded,
so that a short inverse FFT gives the exact coefficients on a coarse time grid. Those are
conjugate-symmetric, so each lane of an inverse FFT serves two scales.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.fft import dct

from sdpkit._utils.registry import saved_as
from sdpkit._utils.simd import LANES, allocate_aligned
from sdpkit.signal._synchrosqueeze_kernels import WaveletVectors, compute_wavelet_power
from sdpkit.signal._vector_fft import FFTPlan, allocate_fft_buffer, make_fft_plan
from sdpkit.signal._wavelets import (
    MAX_RADIANS,
    Wavelet,
    check_scale_count,
    load_wavelet,
    sample_wavelets,
)

MAX_STEP_BANDWIDTH = 0.11  # the time step times a wavelet's RMS bandwidth, in cycles


@saved_as("ScalogramBank")
@dataclass(eq=False, repr=False)
class ScalogramBank:
    """One wavelet of unit energy per scalogram row. Construct it with :meth:`from_frequencies`.

    Attributes
    ----------
    scales, values, bands
        As for :class:`WaveletBank`.
    n_columns : int
        Width of the scalogram.
    points_per_column : ndarray of shape (scales,)
        The number of evenly spaced times whose power a pixel averages.
    """

    scales: np.ndarray
    values: np.ndarray
    bands: np.ndarray
    n_columns: int
    points_per_column: np.ndarray

    @classmethod
    def from_frequencies(
        cls,
        n_times: int,
        frequencies: np.ndarray,
        wavelet: Wavelet,
        n_columns: int,
        time_step: int | None,
    ) -> Self:
        """Sample wavelets that peak at ``frequencies``, in cycles per sample.

        The signals have ``n_times`` samples. ``time_step`` is as for :class:`CWTImager`.
        """
        check_scale_count(len(frequencies), n_times, f"image_size={len(frequencies), n_columns}")
        response, peak_radians = load_wavelet(wavelet)
        scales = peak_radians / (2 * np.pi * frequencies)
        radians, spacing = np.linspace(0, MAX_RADIANS, 10_000, retstep=True)
        density = np.square(response(radians))
        gains, bands = sample_wavelets(response, scales, n_times)
        unit_energy_factors = np.sqrt(2 * np.pi * scales / (density.sum() * spacing))
        gains *= unit_energy_factors.repeat(bands[:, 2] - bands[:, 1]) / (2 * n_times)

        column_size = n_times / n_columns
        if time_step is None:
            bandwidths = np.sqrt(np.cov(radians, aweights=density, ddof=0)) / (2 * np.pi * scales)
            # Powers of two, so that many rows share one FFT length.
            counts = 2 ** np.ceil(np.log2(column_size * bandwidths / MAX_STEP_BANDWIDTH))
        else:
            counts = np.full(len(scales), column_size / time_step)
        return cls(scales, gains.astype(np.float32), bands, n_columns, np.ceil(counts).astype(int))

    def compute_power(self, signals: np.ndarray) -> np.ndarray:
        """Return the float32 power ``(n, scales, n_columns)`` of float32 ``(n, times)``."""
        cosines = dct(signals)
        power = np.empty((len(signals), len(self.scales), self.n_columns), np.float32)
        columns = allocate_aligned((2 * self.n_columns, LANES), np.float32)
        for wavelets, plan, rows in self._row_bands:
            buffer = allocate_fft_buffer(plan)
            compute_wavelet_power(cosines, wavelets, plan, buffer, columns, power, rows)
        return power

    @cached_property
    def _row_bands(self) -> list[tuple[WaveletVectors, FFTPlan, tuple[int, int]]]:
        """The wavelets, the FFT, and the start and stop row of each time grid."""
        row_bands, bins = [], np.arange((self.bands @ [1, -1, 1]).max())
        for n_averaged in np.unique(self.points_per_column).tolist():
            rows = np.flatnonzero(self.points_per_column == n_averaged).tolist()
            n_points = self.n_columns * n_averaged
            phase_factors = np.exp(0.5j * np.pi * bins / n_points)  # centre the time grid
            bands = self.bands[rows]
            wavelets = WaveletVectors.from_bands(self.values, bands, (2, LANES), phase_factors)
            plan = make_fft_plan(2 * n_points, np.float32)
            row_bands.append((wavelets, plan, (rows[0], rows[-1] + 1)))
        return row_bands
