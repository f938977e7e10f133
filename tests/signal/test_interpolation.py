import numpy as np
import pytest

from sdpkit.signal._interpolation import (
    find_parabola_vertex,
    interpolate_linear,
    interpolate_parabolic,
)

VALUES = np.random.default_rng(0).normal(size=(3, 20))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_interpolation_matches_numpy(dtype):
    values, positions = VALUES.astype(dtype), np.array([0, 0.25, 7, 3.9, 18.5, 19])
    actual = interpolate_linear(values, positions)
    expected = [np.interp(positions, np.arange(20), row) for row in VALUES]
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, atol=10 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(values, VALUES.astype(dtype))


def test_parabolic_interpolation_matches_polyfit():
    offsets = np.linspace(-1, 1, 20)
    expected = np.polyval(np.polyfit([-1, 0, 1], VALUES, 2), offsets)
    np.testing.assert_allclose(interpolate_parabolic(*VALUES, offsets), expected, atol=1e-12)


def test_parabola_vertex_matches_polyfit():
    concave = VALUES + np.array([[0], [10], [0]])
    quadratic, linear, _ = np.polyfit([-1, 0, 1], concave, 2)
    np.testing.assert_allclose(find_parabola_vertex(*concave), -linear / (2 * quadratic))


def test_parabola_without_a_maximum_gives_an_offset_towards_the_higher_neighbor():
    rising, falling, constant = find_parabola_vertex(*np.transpose([[0, 1, 2], [5, 1, 0], [1] * 3]))
    assert falling < -1e6 < 1e6 < rising
    assert constant == 0
