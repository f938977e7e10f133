import subprocess
import sys
import warnings

import numpy as np
import pytest

import sdpkit as sk
from sdpkit._utils.parallel import balance_chunk_size


@pytest.mark.parametrize(
    ("n_items", "max_size", "n_jobs", "expected"),
    [(10, 64, None, 10), (10, 64, 2, 5), (130, 64, 2, 33), (1, 64, 4, 1), (5, 0, 2, 1)],
)
def test_chunks_give_all_workers_equal_work(n_items, max_size, n_jobs, expected):
    assert balance_chunk_size(n_items, max_size, n_jobs) == expected


@pytest.mark.parametrize("name", ["gaf", "mtf", "rp"])
def test_pyts_image_is_independent_of_the_other_signals_in_its_batch(name):
    X = np.random.default_rng(0).normal(size=(3, 2, 150))
    X[1, 0], X[2, 1] = X[1, 0].round(), 0  # equal quantiles, and a constant channel
    imager = sk.PytsImager(name, image_size=(16, 24)).fit(X)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of equal quantiles
        expected = [imager.transform(row[None])[0] for row in X]
        np.testing.assert_array_equal(imager.transform(X), expected)
    assert not expected[2][1].any()


def test_pyts_kernels_release_the_gil_and_numba_is_restored():
    program = """
import sys, numba
from sdpkit._utils.compilation import import_pyts_images
njit, images = numba.njit, import_pyts_images()
values = vars(sys.modules[images.MarkovTransitionField.__module__]).values()
kernels = [value for value in values if hasattr(value, "targetoptions")]
print(numba.njit is njit, {kernel.targetoptions.get("nogil") for kernel in kernels})
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == "True {True}"
