"""Detection of dead and clipped channels, and removal of spikes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdpkit.signal._quality import (
    SpikeTuning,
    count_quantization_levels,
    describe_channel_defects,
    remove_spikes,
)

TIME = np.arange(24_000) / 12_000


@pytest.mark.parametrize(
    ("n_levels", "n_samples", "expected"),
    [(1, 10, 1), (2, 255, 0), (2, 256, 2), (8, 256, 8), (9, 256, 0)],
)
def test_short_signal_is_dead_only_if_constant(n_levels, n_samples, expected):
    assert count_quantization_levels(np.arange(n_samples) % n_levels) == expected


def test_each_defective_channel_is_described():
    ramp = np.arange(1000.0)
    channels = {"valid": ramp, "a": np.full(10, 2.5), "b": ramp % 3, "c": ramp.clip(max=990)}
    assert list(describe_channel_defects(list(channels.items()))) == [
        "Channel 'a' looks dead: all its samples equal 2.5.",
        "Channel 'b' looks dead: it takes only 3 distinct values.",
        "Channel 'c' looks clipped: 10 samples saturate at 990.",
    ]


def test_isolated_spike_is_interpolated():
    x = np.sin(2 * np.pi * 30 * TIME)
    spiked = x + 100 * (np.arange(len(x)) == 5000)
    assert_allclose(remove_spikes(spiked, SpikeTuning()), x, atol=1e-3)


def test_repeated_impacts_are_kept():
    x = np.random.default_rng(0).normal(size=len(TIME))
    x[::400] += 100
    assert_array_equal(remove_spikes(x, SpikeTuning()), x)
