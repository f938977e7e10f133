"""The short-time Fourier transform (STFT) on an image's pixel grid, and the jet colour map."""

from functools import lru_cache

import numpy as np

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._utils.simd import LANES
from sdpkit.signal._vector_fft import (
    FFTPlan,
    allocate_fft_buffer,
    make_fft_plan,
    transform_vectors,
)

MAX_UNCOVERED_FRACTION = 0.03  # of the signal, after the last frame


def make_taper(name: str | tuple, size: int) -> np.ndarray:
    """Return :func:`scipy.signal.get_window` as float32, scaled to unit energy."""
    if name == "hann":  # the default avoids scipy.signal, which is slow to import
        taper = np.hanning(size + 1)[:-1]
    else:
        from scipy.signal import get_window

        taper = get_window(name, size)
    return (taper / np.sqrt(np.sum(taper**2))).astype(np.float32)


def compute_frame_starts(n_times: int, frame_size: int, n_frames: int) -> np.ndarray:
    """Return each frame's first sample index, with a constant hop if that covers the signal."""
    hop, n_uncovered = divmod(n_times - frame_size, n_frames - 1)
    if n_uncovered > MAX_UNCOVERED_FRACTION * n_times:
        return select_evenly_spaced_indices(n_times - frame_size + 1, n_frames)
    return hop * np.arange(n_frames)


def compute_spectrogram(
    signals: np.ndarray,
    taper: np.ndarray,
    starts: np.ndarray,
    *,
    height: int,
    bins_per_row: int,
    frames_per_column: int,
) -> np.ndarray:
    """Return the STFT power ``(n, height, width)`` of float32 ``(n, times)``, without 0 Hz.

    Frames start at the indices ``starts``. A pixel is the mean over its bins and frames.
    """
    n_times, max_frame_size = signals.shape[1], 2 * height * bins_per_row
    if starts.min() < 0 or len(taper) > min(n_times - starts.max(), max_frame_size):
        raise ValueError(  # the kernel does not check its indices
            f"Frames of {len(taper)} samples at starts from {starts.min()} to {starts.max()} must "
            f"lie within {n_times} samples, and have at most {max_frame_size}."
        )
    plan, odd_factors = _plan_real_fft(height * bins_per_row)
    buffer = allocate_fft_buffer(plan)
    samples = buffer.reshape(-1, LANES)[: 2 * len(odd_factors)]
    frame_starts = np.ascontiguousarray(starts.reshape(-1, frames_per_column).T)
    power = np.empty((len(signals), height, frame_starts.shape[1]), np.float32)
    _write_frame_power(signals, taper, frame_starts, plan, odd_factors, buffer, samples, power)
    return power


def apply_jet_colormap(intensities: np.ndarray, out: np.ndarray) -> None:
    """Write three RGB planes to ``out`` for each plane of ``(n, planes, height, width)``."""
    scaled = 4 * np.minimum(intensities, 1)
    for plane, center in enumerate((3, 2, 1)):  # red, green and blue are shifted trapezoids
        np.clip(1.5 - np.abs(scaled - center), 0, 1, out=out[:, plane::3])


@lru_cache(maxsize=8)
def _plan_real_fft(n_bins: int) -> tuple[FFTPlan, np.ndarray]:
    """Plan the FFT of ``2 * n_bins`` real samples, whose odd ones are taken as imaginary parts.

    The array has the factor of the odd samples' spectrum in each of the bins 1 to ``n_bins``.
    """
    odd_factors = -1j * np.exp(1j * np.pi * np.arange(1, n_bins + 1) / n_bins)
    return make_fft_plan(n_bins, np.float32), odd_factors.astype(np.complex64)


@compile_kernel
def _write_frame_power(
    signals: np.ndarray,
    taper: np.ndarray,
    frame_starts: np.ndarray,
    plan: FFTPlan,
    odd_factors: np.ndarray,
    buffer: np.ndarray,
    samples: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``(n, height, width)``, with a column per SIMD lane.

    ``frame_starts`` is ``(frames per column, width)``. ``samples`` is the ``(2 * bins, LANES)``
    view of the FFT's input in ``buffer``.
    """
    n_signals, height, width = out.shape
    indices, bins_per_row = plan.result_indices, len(odd_factors) // height
    weight, zero = 0.25 / (len(frame_starts) * bins_per_row), simd.broadcast(np.float32(0))
    for signal in range(n_signals):
        for column in range(0, width, LANES):
            for frame in range(len(frame_starts)):
                starts = simd.load(frame_starts, (frame, column))
                for i in range(len(taper)):
                    simd.store_block(
                        samples, i, simd.gather(signals, (signal, i), starts) * taper[i]
                    )
                for i in range(len(taper), len(samples)):
                    simd.store_block(samples, i, zero)
                transform_vectors(buffer, plan)
                for row in range(height):
                    total = simd.load(out, (signal, row, column)) if frame else zero
                    for k in range(row * bins_per_row, (row + 1) * bins_per_row):
                        a = simd.load_block(buffer, indices[k + 1 - len(indices)])
                        b = simd.load_block(buffer, indices[-1 - k])
                        even = complex(a.real + b.real, a.imag - b.imag)
                        odd = complex(a.real - b.real, a.imag + b.imag)
                        total += simd.square_magnitude(even + odd * odd_factors[k]) * weight
                    simd.store(out, (signal, row, column), total)
