import numpy as np
import pytest
import pywt

from sdpkit.signal._wavelet_bands import split_into_bands

WAVELETS = ["db1", "db2", "db8", "sym5", "bior2.2", "coif2"]


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize(("length", "level"), [(32, 1), (101, 2), (256, 4), (1001, 5)])
def test_details_match_pywavelets(wavelet, length, level):
    x = np.random.default_rng(0).normal(size=(2, length))
    expected = pywt.wavedec(x, wavelet, "periodization", level)[:0:-1]
    actual, lengths = split_into_bands(x, wavelet, level, "coefficients")
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-12)
    assert lengths.tolist() == [band.shape[1] for band in expected]


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize(("length", "level"), [(15, 1), (64, 3), (101, 2), (1001, 4)])
def test_packets_match_pywavelets_in_descending_frequency(wavelet, length, level):
    x = 5 + np.random.default_rng(0).normal(size=(2, length))
    tree = pywt.WaveletPacket(x - x.mean(axis=1, keepdims=True), wavelet, "periodization", level)
    expected = [node.data for node in tree.get_level(level, "freq")[::-1]]
    actual, _ = split_into_bands(x, wavelet, level, "packets")
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-12)


@pytest.mark.parametrize("bands", ["coefficients", "packets", "rebuilt"])
def test_float32_is_decomposed_in_float64(bands):
    x = (1000 + np.random.default_rng(0).normal(size=(2, 203))).astype(np.float32)
    actual, expected = (split_into_bands(rows, "db4", 3, bands)[0] for rows in (x, x.astype(float)))
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_band_of_one_sample_raises_value_error():
    with pytest.raises(ValueError, match="a level of at most 5"):
        split_into_bands(np.ones((1, 64)), "db1", 6, "coefficients")
