import numpy as np
import pytest

from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._spectrogram_statistics import MAX_INTENSITY, compute_spectrogram_statistics


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistics_match_their_definition_and_keep_the_input(dtype):
    scale, rng = IntensityScale(), np.random.default_rng(0)
    images = rng.uniform(0, 1.2, (3, 2, 32, 9)).astype(dtype)
    images[0, 0, :3] = np.array([-50, 0, 50])[:, None]
    original = images.astype(float)
    spectrum, level_std = compute_spectrogram_statistics(images, scale, scale, n_bands=4)
    power = 10 ** (7 * np.minimum(original, MAX_INTENSITY))
    np.testing.assert_allclose(spectrum, 10 * np.log10(power.mean(axis=3) + 1e-9) - 50, atol=5e-5)
    band_levels = 70 * original.reshape(3, 2, 4, 8, 9).mean(axis=3)
    np.testing.assert_allclose(level_std, band_levels.std(axis=3), rtol=1e-4)
    np.testing.assert_array_equal(images, original)
