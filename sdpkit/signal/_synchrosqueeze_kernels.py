"""The inner loops of the wavelet transforms, synchrosqueezed and plain, with a scale per lane."""

import math
from typing import NamedTuple, Self

import numpy as np

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel, compile_subroutine
from sdpkit._utils.simd import LANES
from sdpkit.signal._vector_fft import FFTPlan, transform_vectors

type RowGrid = tuple[float, float, bool]


class WaveletVectors(NamedTuple):
    """Wavelets in groups of adjacent scales, each of which takes one inverse FFT.

    ``gains`` and ``bands`` are like ``values`` and ``bands`` of :class:`WaveletBank`, for groups.
    """

    gains: np.ndarray  # (n, LANES), or (n, 2, LANES) where the second vector is an imaginary part
    bands: np.ndarray  # (groups, 3)
    bin_weights: np.ndarray  # (bins,) complex factors of the signal's DCT

    @classmethod
    def from_bands(
        cls, values: np.ndarray, bands: np.ndarray, shape: tuple[int, ...], bin_weights: np.ndarray
    ) -> Self:
        """Interleave the wavelets of a bank, into a block of this ``shape`` per DCT bin."""
        group_size = math.prod(shape)
        group_starts = np.arange(0, len(bands), group_size)
        first_bins = np.minimum.reduceat(bands[:, 0], group_starts)
        stop_bins = np.maximum.reduceat(bands @ [1, -1, 1], group_starts)
        edges = np.cumsum([0, *(stop_bins - first_bins)])
        gains = simd.allocate_aligned((edges[-1], group_size), values.dtype)
        for scale, (first_bin, start, stop) in enumerate(bands.tolist()):
            group, lane = divmod(scale, group_size)
            offset = edges[group] + first_bin - first_bins[group]
            gains[offset : offset + stop - start, lane] = values[start:stop]
        weights = bin_weights[: stop_bins.max()].astype(np.result_type(values, 1j))
        group_bands = np.column_stack([first_bins, edges[:-1], edges[1:]])
        return cls(gains.reshape(-1, *shape), group_bands, weights)


@compile_kernel
def synchrosqueeze_signals(
    cosines: np.ndarray,
    wavelets: WaveletVectors,
    row_grid: RowGrid,
    plan: FFTPlan,
    buffer: np.ndarray,
    transform: np.ndarray,
    power: np.ndarray,
    first_row: int,
) -> None:
    """Compute the transform of each DCT in ``(signals, times)``, and its mean power per column.

    ``transform`` is ``(points per column, rows + 1, columns)``, and keeps the last signal's result.
    With ``row_grid = (first, inverse_step, is_log)``, row ``k`` has the frequency, or log
    frequency, ``first + k / inverse_step``. The last row receives all other coefficients.

    ``power`` is ``(signals, all rows, columns)``, from ``first_row`` on. It may have no columns.
    """
    first, inverse_step, is_log = row_grid
    n_averaged, n_rows, n_columns = transform.shape
    indices = plan.result_indices
    for signal in range(len(cosines)):
        simd.clear(transform, n_averaged)
        for group in range(len(wavelets.bands)):
            simd.clear(buffer, len(plan.roots))
            _fold_spectrum(cosines[signal], wavelets, group, len(indices), buffer)
            transform_vectors(buffer, plan)
            for phase in range(n_averaged):
                for column in range(n_columns):
                    j = column * n_averaged + phase
                    a = simd.load_block(buffer, indices[np.uint64(j)])
                    b = simd.load_block(buffer, indices[np.uint64(len(indices) - 1 - j)])
                    # The conjugate-symmetric part is the coefficient, and the rest its derivative.
                    w = complex(a.real + b.real, a.imag - b.imag)
                    d = complex(a.real - b.real, a.imag + b.imag)
                    frequency = simd.absolute(d.imag * w.real - d.real * w.imag)
                    frequency = frequency / simd.square_magnitude(w)  # |Im(d / w)|, or NaN
                    if is_log:
                        frequency = simd.log(frequency)
                    rows = (frequency - first) * inverse_step + 0.5
                    simd.scatter_add(transform[phase], rows, column, w)
        for row in range(n_rows - 1):
            for column in range(0, power.shape[2], LANES):
                total = simd.square_magnitude(simd.load(transform, (0, row, column)))
                for phase in range(1, n_averaged):
                    total += simd.square_magnitude(simd.load(transform, (phase, row, column)))
                simd.store(power, (signal, first_row + row, column), total * (1 / n_averaged))


@compile_kernel
def compute_wavelet_power(
    cosines: np.ndarray,
    wavelets: WaveletVectors,
    plan: FFTPlan,
    buffer: np.ndarray,
    columns: np.ndarray,
    power: np.ndarray,
    rows: tuple[int, int],
) -> None:
    """Write the scalogram of each DCT in ``(signals, times)`` to ``(signals, all rows, columns)``.

    A group is two vectors of scales, and all groups fill the ``rows`` from start to stop.
    ``columns`` is a ``(2 * columns, LANES)`` scratch array.
    """
    indices, n_columns = plan.result_indices, power.shape[2]
    n_averaged = len(indices) // (2 * n_columns)
    for signal in range(len(cosines)):
        for group in range(len(wavelets.bands)):
            simd.clear(buffer, len(plan.roots))
            _fold_spectrum(cosines[signal], wavelets, group, len(indices), buffer)
            transform_vectors(buffer, plan)
            for column in range(n_columns):
                symmetric = antisymmetric = simd.broadcast(np.float32(0))
                for j in range(column * n_averaged, (column + 1) * n_averaged):
                    a = simd.load_block(buffer, indices[np.uint64(j)])
                    b = simd.load_block(buffer, indices[np.uint64(len(indices) - 1 - j)])
                    symmetric += simd.square_magnitude(complex(a.real + b.real, a.imag - b.imag))
                    antisymmetric += simd.square_magnitude(
                        complex(a.real - b.real, a.imag + b.imag)
                    )
                simd.store_block(columns, 2 * column, symmetric * (0.25 / n_averaged))
                simd.store_block(columns, 2 * column + 1, antisymmetric * (0.25 / n_averaged))
            first_row = rows[0] + 2 * LANES * group
            for row in range(first_row, min(first_row + 2 * LANES, rows[1])):
                part, lane = divmod(row - first_row, LANES)
                for column in range(n_columns):
                    power[signal, row, column] = columns[2 * column + part, lane]


@compile_subroutine
def _fold_spectrum(
    cosines: np.ndarray, wavelets: WaveletVectors, group: int, n_fft: int, buffer: np.ndarray
) -> None:
    """Filter one DCT with a group of wavelets, and add its bins modulo ``n_fft`` to ``buffer``."""
    first_bin, start = wavelets.bands[group, 0], wavelets.bands[group, 1]
    target = first_bin % n_fft
    for index in range(start, wavelets.bands[group, 2]):
        k = np.uint64(first_bin + index - start)
        term = simd.load_block(wavelets.gains, index) * cosines[k] * wavelets.bin_weights[k]
        simd.store_block(buffer, target, simd.load_block(buffer, target) + term)
        target = target + 1 if target + 1 < n_fft else 0
