import numba
import numpy as np
import pytest

from sdpkit.signal._logarithm import write_scaled_log1p
from sdpkit.signal._vector_fft import allocate_fft_buffer, make_fft_plan, transform_vectors


@numba.njit
def call_transform_vectors(buffer, plan):
    transform_vectors(buffer, plan)


def test_transform_matches_numpy_at_any_length():
    rng = np.random.default_rng(0)
    for length in [*range(1, 70), 251, 257, 2 * 263, 512, 1155, 3200]:
        plan = make_fft_plan(length, np.float32)
        buffer = allocate_fft_buffer(plan)
        buffer[:] = rng.normal(size=buffer.shape)
        expected = np.fft.ifft(buffer[:length, 0] + 1j * buffer[:length, 1], axis=0, norm="forward")
        call_transform_vectors(buffer, plan)
        real, imag = buffer[plan.result_indices].swapaxes(0, 1)
        np.testing.assert_allclose(real + 1j * imag, expected, atol=3e-6 * np.sqrt(length))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 3e-9)])
def test_logarithm_matches_numpy_and_stays_within_the_array(dtype, tolerance):
    values = np.r_[0, np.geomspace(1e-3, 1e37, 10_002)].astype(dtype)
    out = np.full(len(values) + 8, -1, dtype)
    write_scaled_log1p(values, 2.0, 0.5, out[:-8])
    expected = 0.5 * np.log((1 + 2 * values).astype(float))
    np.testing.assert_allclose(out[:-8], expected, rtol=tolerance)
    assert (out[-8:] == -1).all()
