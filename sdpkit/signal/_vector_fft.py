"""An inverse FFT inside compiled kernels, of one sequence per SIMD lane.

An image needs hundreds of short transforms. Here each is filled, transformed and consumed while it
is in the first-level cache, without the GIL, which is several times as fast as calls to SciPy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sdpkit._utils.compilation import compile_subroutine
from sdpkit._utils.simd import LANES, allocate_aligned, load_block, store_block

MAX_RADIX = 251  # for a larger prime factor, Bluestein's algorithm is faster


class FFTPlan(NamedTuple):
    """The passes of :func:`transform_vectors`. Construct it with :func:`make_fft_plan`.

    Bluestein's algorithm convolves with a chirp, by two transforms of a larger ``size``. Before,
    between and after them is a pass of radix 1, which gathers values and multiplies them.
    """

    radices: np.ndarray  # (passes,)
    roots: np.ndarray  # (size,) of unity
    sources: np.ndarray  # (3 * size,) buffer indices for the passes of radix 1, or empty
    factors: np.ndarray  # like `sources`
    result_indices: np.ndarray  # (length,) in the buffer


def make_fft_plan(length: int, dtype: DTypeLike) -> FFTPlan:
    """Plan the transform of ``length`` complex numbers, whose parts have the real ``dtype``."""
    size, radices = length, _find_small_radices(length)
    if math.prod(radices) == length:
        sources, factors = np.empty(0, int), np.empty(0)
        result_indices = _reverse_digits(radices)
    else:
        size = 1 << (2 * length - 2).bit_length()
        radices, indices = _find_small_radices(size), np.arange(size)
        chirp = np.exp(1j * np.pi * (indices**2 % (2 * length)) / length) * (indices < length)
        response = np.fft.ifft(np.r_[1, chirp[1:] + chirp[:0:-1]].conj())
        order = _reverse_digits(radices)  # read in reverse, a second transform inverts the first
        sources = np.r_[indices, size + order, order[-indices]]
        factors, result_indices = np.r_[chirp, response, chirp], size + indices[:length]
        radices = [1, *radices, 1, *radices, 1]
    roots, complex_dtype = np.exp(2j * np.pi * np.arange(size) / size), np.result_type(dtype, 1j)
    roots, factors = roots.astype(complex_dtype), factors.astype(complex_dtype)
    return FFTPlan(np.array(radices, int), roots, sources, factors, result_indices)


def allocate_fft_buffer(plan: FFTPlan) -> np.ndarray:
    """Return the ``(2 * size, 2, LANES)`` buffer of :func:`transform_vectors`."""
    return allocate_aligned((2 * len(plan.roots), 2, LANES), plan.roots.real.dtype)


def _find_small_radices(length: int) -> list[int]:
    """Return the factors of ``length`` up to ``MAX_RADIX``: 4, 2 and odd primes."""
    radices = []
    for radix in (*range(3, MAX_RADIX + 1, 2), 4, 2):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices


def _reverse_digits(radices: list[int]) -> np.ndarray:
    """Return the index at which the passes of these ``radices`` leave each result."""
    return np.arange(math.prod(radices)).reshape(radices).ravel("F")


@compile_subroutine
def transform_vectors(buffer: np.ndarray, plan: FFTPlan) -> None:
    """Compute the unnormalised inverse DFT of ``buffer[:length]`` by decimation in frequency.

    Result ``k`` is at ``plan.result_indices[k]``. The rest of ``buffer`` must be finite.
    """
    roots, size = plan.roots, len(plan.roots)
    first, span, n_gathered = 0, size, 0  # a pass splits transforms of `span` values
    for radix in plan.radices:
        if radix == 1:
            first, span = size - first, size  # the values move to the buffer's other half
            for k in range(size):
                value = load_block(buffer, plan.sources[n_gathered])
                store_block(buffer, first + k, value * plan.factors[n_gathered])
                n_gathered += 1
            continue
        step, root_step, angle_step = span // radix, np.uint64(size // span), size // radix
        for start in range(first, first + size, span):
            root = np.uint64(0)
            for i in range(start, start + step):
                a, b = load_block(buffer, i), load_block(buffer, i + step)
                if radix == 4:
                    c, d = load_block(buffer, i + 2 * step), load_block(buffer, i + 3 * step)
                    even, odd, rotated = a + c, b + d, complex(d.imag - b.imag, b.real - d.real)
                    store_block(buffer, i, even + odd)
                    store_block(buffer, i + step, (a - c + rotated) * roots[root])
                    store_block(buffer, i + 2 * step, (even - odd) * roots[root + root])
                    store_block(buffer, i + 3 * step, (a - c - rotated) * roots[root + root + root])
                elif radix == 2:
                    store_block(buffer, i, a + b)
                    store_block(buffer, i + step, (a - b) * roots[root])
                else:
                    _apply_odd_butterfly(buffer, i, step, radix, roots, np.int64(root), angle_step)
                root += root_step
        span = step


@compile_subroutine
def _apply_odd_butterfly(
    buffer: np.ndarray, i: int, step: int, radix: int, roots: np.ndarray, root: int, angle_step: int
) -> None:
    """Transform ``buffer[i::step][:radix]``, and multiply result ``m`` by ``roots[m * root]``.

    The results ``m`` and ``radix - m`` share their cosine and sine terms. The buffer's second half
    is scratch space, and ``angle_step`` is ``len(roots) // radix``.
    """
    size, n_pairs = len(roots), radix // 2
    total = first = load_block(buffer, i)
    for j in range(1, n_pairs + 1):
        a, b = load_block(buffer, i + j * step), load_block(buffer, i + (radix - j) * step)
        store_block(buffer, size + j, a + b)
        store_block(buffer, size + n_pairs + j, complex(b.imag - a.imag, a.real - b.real))
        total += a + b
    store_block(buffer, i, total)
    for m in range(1, n_pairs + 1):
        cosine_terms, sine_terms, angle = first, first * 0, 0
        for j in range(1, n_pairs + 1):
            angle += m * angle_step
            angle -= size if angle >= size else 0
            cosine_terms += load_block(buffer, size + j) * roots[np.uint64(angle)].real
            sine_terms += load_block(buffer, size + n_pairs + j) * roots[np.uint64(angle)].imag
        store_block(buffer, i + m * step, (cosine_terms + sine_terms) * roots[m * root])
        m = radix - m
        store_block(buffer, i + m * step, (cosine_terms - sine_terms) * roots[m * root])
