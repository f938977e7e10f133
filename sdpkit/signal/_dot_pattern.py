"""The symmetric dot pattern, rasterised as a two-dimensional histogram of its dots."""

from typing import Any

import numpy as np

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel, compile_subroutine
from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.simd import LANES
from sdpkit._validation.arrays import ImageSize, check_image_size
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.signal._arms import Arms, mirror_arms

BLOCK_SIZE = 512  # samples whose pixel indices are computed in one vectorised pass
MAX_PIXELS = 4096**2  # per plane


def dot_pattern(
    x: Any,
    lag: int = 3,
    gain: float = 30.0,
    n_mirrors: int = 6,
    *,
    image_size: ImageSize = 64,
    smooth: bool = True,
    sharp: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Render the symmetric dot pattern (SDP) of signals, or of their arms.

    An arm is a sequence ``u``, clipped to [0, 1]. Sample ``i`` gives two dots at the radius
    ``u[i]`` and the angles ``beta +- gain * u[i + lag]``, where ``beta`` is the arm's direction,
    anticlockwise from the right. The unit circle fills the image, and a pixel's intensity is
    ``log(1 + dots / mean dots per pixel)``.

    Parameters
    ----------
    x : array of shape (..., times), or Arms
        Signals, or their :class:`Arms`, as from :func:`mirror_arms` or :func:`wavelet_arms`.
    lag : int, default=3
        The delay (tau) in samples of an arm.
    gain : float, default=30
        The angular gain (g) in degrees.
    n_mirrors : int, default=6
        The number of mirror planes (m), where ``x`` holds signals.
    image_size : int or (int, int), default=64
        The side, or the height and width, in pixels. The limit is 4096 x 4096 pixels.
    smooth : bool, default=True
        Blur the density over neighbouring pixels.
    sharp : bool, default=False
        Return the paper's binary image: 1 where a pixel contains a dot. ``smooth`` is ignored.
    out : ndarray, default=None
        A contiguous float32 array of the result's size, which receives the images.

    Returns
    -------
    images : ndarray
        ``(..., height, width)`` for signals, and ``(..., planes, height, width)`` for arms.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, equation 2.

    Examples
    --------
    >>> from sdpkit import wavelet_arms
    >>> x = np.random.default_rng(0).normal(size=8192)
    >>> dot_pattern(x).shape, dot_pattern(wavelet_arms(x, layout="pairs"), image_size=32).shape
    ((64, 64), (6, 32, 32))
    """
    values, spans, angles = check_arms(x) if isinstance(x, Arms) else mirror_arms(x, n_mirrors)
    starts, stops, planes = spans.T
    min_length = (stops - starts).min()
    if min_length <= check_count("lag", lag, minimum=0):
        raise ValueError(f"The shortest arm has {min_length} samples, too few for lag={lag}.")
    gain_radians = np.radians(check_positive("gain", gain, maximum=180))
    rows, size = values.reshape(-1, values.shape[-1]), check_pattern_size(image_size)
    shape = (len(rows), planes.max() + 1, *size)
    if out is not None and not (out.dtype == np.float32 and out.flags.c_contiguous):
        raise ValueError(
            f"out must be a contiguous float32 array, not {out.dtype} with strides {out.strides}."
        )
    if out is None:
        check_memory_available(shape, np.float32, "images", "Lower image_size.")
    images = np.empty(shape, np.float32) if out is None else out.reshape(shape)
    directions = np.exp(1j * np.radians(angles))
    counts = np.empty((size[0] + 2) * (size[1] + 2), np.int32)
    pixels = np.empty((2, BLOCK_SIZE), np.uint32)
    style = int(lag), gain_radians, bool(smooth and not sharp), bool(sharp)
    _render_patterns(rows, spans, directions, *style, counts, pixels, images)
    return images.reshape(*values.shape[:-1], *(shape[1:] if isinstance(x, Arms) else size))


def check_pattern_size(image_size: ImageSize) -> tuple[int, int]:
    """Return the height and the width of a dot pattern of at most ``MAX_PIXELS`` pixels."""
    height, width = check_image_size(image_size)
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"image_size must give at most {MAX_PIXELS:,} pixels (4096 x 4096), "
            f"not {height} x {width}."
        )
    return height, width


def check_arms(arms: Any) -> Arms:
    """Return arms whose fields are arrays that the kernel can index, with float32 values."""
    if not isinstance(arms, Arms):
        raise TypeError(f"Expected Arms(values, spans, angles), not a {type(arms).__name__}.")
    values, spans = np.asarray(arms.values), np.asarray(arms.spans)
    angles = np.asarray(arms.angles, np.float64)
    if values.dtype.kind not in "biuf" or values.ndim == 0:
        raise ValueError(
            f"Arms.values must be real numbers (..., samples), not {values.dtype} {values.shape}."
        )
    if spans.dtype.kind not in "iu" or spans.shape[1:] != (3,) or angles.shape != spans.shape[:1]:
        raise ValueError(
            "Arms needs integer spans of shape (arms, 3), and angles of shape (arms,). Got "
            f"{spans.dtype} spans of shape {spans.shape}, and angles of shape {angles.shape}."
        )
    starts, stops, planes = spans.T.tolist()
    if min(starts) < 0 or max(stops) > values.shape[-1]:
        raise ValueError(
            f"Each arm needs a span within the values (0 to {values.shape[-1]}), but the spans "
            f"run from {min(starts)} to {max(stops)}."
        )
    if (indices := sorted(set(planes))) != list(range(len(indices))):
        raise ValueError(f"The arms' planes must be numbered from 0 without gaps, not {indices}.")
    return Arms(np.ascontiguousarray(values, np.float32), spans.astype(np.int64), angles)


@compile_kernel
def _render_patterns(
    values: np.ndarray,
    spans: np.ndarray,
    directions: np.ndarray,
    lag: int,
    gain: float,
    smooth: bool,
    sharp: bool,
    counts: np.ndarray,
    pixels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the images of :func:`dot_pattern` to ``(rows, planes, height, width)``.

    ``values`` and ``spans`` are those of :class:`Arms`, ``directions`` has each arm's complex unit
    vector, and ``gain`` is in radians. ``counts`` and ``pixels`` are scratch arrays: a flat image
    with a border of one pixel, and the indices of a block of dots from its first inner pixel.
    """
    _, n_planes, height, width = out.shape
    interior = counts[width + 3 :]
    for row in range(len(values)):
        for plane in range(n_planes):
            simd.clear(counts, len(counts))
            n_dots = 0
            for arm in range(len(spans)):
                if spans[arm, 2] != plane:
                    continue
                stop = spans[arm, 1] - lag
                for first in range(spans[arm, 0], stop, BLOCK_SIZE):
                    n_samples = BLOCK_SIZE if first + BLOCK_SIZE < stop else stop - first
                    for i in range(0, n_samples, LANES):
                        radii = simd.load(values, (row, first + i))
                        lagged = simd.load(values, (row, first + i + lag))
                        dots = _locate_dots(radii, lagged, directions[arm], gain, height, width)
                        simd.store(pixels, (0, i), dots[0])
                        simd.store(pixels, (1, i), dots[1])
                    for i in range(n_samples):
                        interior[pixels[0, i]] += 1
                        interior[pixels[1, i]] += 1
                    n_dots += 2 * n_samples
            _write_intensities(counts, height * width / n_dots, smooth, sharp, out[row, plane])


@compile_subroutine
def _locate_dots(
    radii: Any, lagged: Any, direction: complex, gain: float, height: int, width: int
) -> tuple[Any, Any]:
    """Return the flat pixel indices of the dots at ``gain * lagged`` to each side of an arm."""
    radii, half_angle = simd.clip(radii, 0, 1), simd.clip(lagged, 0, 1) * (gain / 2)
    arm_cos, arm_sin = direction.real, direction.imag
    # These Taylor series are exact to float32 up to 90 degrees.
    q = half_angle * half_angle
    sin = 1 / 362880 - q * (1 / 39916800)
    sin = half_angle * (1 - q * (1 / 6 - q * (1 / 120 - q * (1 / 5040 - q * sin))))
    cos = 1 - q * (1 / 2 - q * (1 / 24 - q * (1 / 720 - q * (1 / 40320 - q * (1 / 3628800)))))
    # The double-angle formulas give the coordinates along the arm and across it.
    along, across = radii * (1 - 2 * sin * sin), radii * sin * cos
    x, dx = width / 2 + along * (width / 2 * arm_cos), across * (width * arm_sin)
    y, dy = height / 2 - along * (height / 2 * arm_sin), across * (height * arm_cos)
    anticlockwise = simd.cast(simd.clip(y - dy, 0, height - 1), np.int32) * (width + 2)
    anticlockwise += simd.cast(simd.clip(x - dx, 0, width - 1), np.int32)
    clockwise = simd.cast(simd.clip(y + dy, 0, height - 1), np.int32) * (width + 2)
    clockwise += simd.cast(simd.clip(x + dx, 0, width - 1), np.int32)
    return anticlockwise, clockwise


@compile_subroutine
def _write_intensities(
    counts: np.ndarray, weight: float, smooth: bool, sharp: bool, out: np.ndarray
) -> None:
    """Write ``log(1 + weight * counts)`` to ``(height, width)``, or the sign if ``sharp``.

    ``smooth`` applies a 3 x 3 binomial blur to the counts.
    """
    height, width = out.shape
    side, center = (0.25, 0.5) if smooth else (0.0, 1.0)
    for x in range(0, width, LANES):
        above = middle = simd.broadcast(np.float32(0))
        for y in range(-1, height):
            i = (y + 2) * (width + 2) + x
            neighbors = simd.cast(simd.load(counts, i) + simd.load(counts, i + 2), np.float32)
            below = neighbors * side + simd.cast(simd.load(counts, i + 1), np.float32) * center
            if y >= 0:
                density = (above + below) * side + middle * center
                intensity = simd.clip(density, 0, 1) if sharp else simd.log(density * weight + 1)
                simd.store(out, (y, x), intensity)
            above, middle = middle, below
