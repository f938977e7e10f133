import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sdpkit.signal._resampling import resample_signal, resample_stream


@given(st.sampled_from([48000, 48828, 20000, 12001.0, 12500]), st.integers(50, 30000))
def test_resampling_a_stream_equals_resampling_the_whole(fs, chunk):
    signal = np.random.default_rng(0).normal(5, 1, (2, 30000))
    chunks = np.split(signal, np.arange(chunk, 30000, chunk * 7), axis=1)
    streamed = np.hstack(list(resample_stream(chunks, fs, 12000)))
    np.testing.assert_allclose(streamed, resample_signal(signal, fs, 12000), atol=1e-10)
