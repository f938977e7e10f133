"""A vectorised logarithm for whole images, several times as fast as NumPy's without AVX-512."""

import numpy as np

from sdpkit._utils import simd
from sdpkit._utils.compilation import compile_kernel


@compile_kernel
def write_scaled_log1p(values: np.ndarray, gain: float, factor: float, out: np.ndarray) -> None:
    """Write ``factor * log(1 + gain * values)`` of ``(n,)`` to ``out``, which may be ``values``."""
    for i in range(0, len(values), simd.LANES):
        simd.store(out, i, simd.log(simd.load(values, i) * gain + 1) * factor)
