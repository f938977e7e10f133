"""Linear and parabolic interpolation between equally spaced samples."""

import numpy as np


def interpolate_linear(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate float ``(..., n)`` at the fractional indices ``(m,)``. Return ``(..., m)``."""
    left = np.minimum(positions.astype(np.intp), values.shape[-1] - 2)
    left_values, result = values.take(left, axis=-1), values.take(left + 1, axis=-1)
    result -= left_values
    result *= (positions - left).astype(values.dtype)
    result += left_values
    return result


def interpolate_parabolic(
    left: np.ndarray, center: np.ndarray, right: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """Evaluate the parabola through three samples, ``offset`` samples from the central one."""
    return center + offset * (right - left + offset * (left + right - 2 * center)) / 2


def find_parabola_vertex(left: np.ndarray, center: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the offset in samples, from the central one, of the parabola's maximum.

    A parabola without a maximum gives a very large offset towards the higher neighbour.
    """
    return (right - left) / np.maximum(4 * center - 2 * (left + right), 1e-9)
