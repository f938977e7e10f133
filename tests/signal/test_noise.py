import numpy as np
import pytest

import sdpkit as sk

TONES = np.sin(np.arange(50_000)) * np.array([[1], [1e-6]]) + 9.81


@pytest.mark.parametrize("snr_db", [-6, [0, 10]])
def test_snr_is_independent_of_level_and_offset(snr_db):
    noise = sk.add_noise(TONES, snr_db, random_state=0) - TONES
    actual_snr_db = 10 * np.log10(TONES.var(axis=1) / noise.var(axis=1))
    np.testing.assert_allclose(actual_snr_db, np.broadcast_to(snr_db, 2), atol=0.1)


def test_signals_of_different_lengths_get_independent_noise():
    first, second = sk.add_noise([TONES[0], TONES[0, :-1]], -20, random_state=0)
    assert (len(first), len(second)) == (50_000, 49_999)
    assert abs(np.corrcoef(first[:-1], second)[0, 1]) < 0.05


KINDS = ["white", "pink", "colored", "band", "impulsive", "tonal"]
SIGNALS = np.sin(np.arange(4096)) * np.ones((100, 1))


def generate_noise(kind, x=SIGNALS):
    return sk.add_noise(x, 0, random_state=0, kind=kind) - x


def compute_power(noise):
    return np.abs(np.fft.rfft(noise * np.hanning(noise.shape[-1]))) ** 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", [*KINDS, 5 + 1e-4 * np.cos(np.arange(999) ** 2)], ids=[*KINDS, "x"]
)
def test_each_kind_has_the_stated_power_and_is_seeded(kind, dtype):
    x = (SIGNALS[:6] * np.arange(1, 7)[:, None]).reshape(3, 2, -1).astype(dtype)
    noisy = sk.add_noise(x, [-4, 6], random_state=0, kind=kind)
    assert noisy.dtype == dtype
    snr_db = 10 * np.log10(x.var(axis=2) / (noisy - x).var(axis=2))
    np.testing.assert_allclose(snr_db, [[-4, 6]] * 3, atol=0.3)
    np.testing.assert_array_equal(noisy, sk.add_noise(x, [-4, 6], random_state=0, kind=kind))


@pytest.mark.parametrize("length", [1, 2, 3, 17])
@pytest.mark.parametrize("kind", KINDS)
def test_short_signals_stay_finite(kind, length):
    assert np.isfinite(sk.add_noise(np.arange(length), 0, random_state=0, kind=kind)).all()


def test_pink_noise_has_equal_power_per_octave():
    power = compute_power(generate_noise("pink")).mean(axis=0)
    octaves = [power[start : 2 * start].sum() for start in (32, 128, 1024)]
    np.testing.assert_allclose(octaves, np.mean(octaves), rtol=0.1)


def test_band_noise_occupies_one_random_band():
    is_occupied = np.abs(np.fft.rfft(generate_noise("band"))) > 1e-2
    first, last = is_occupied.argmax(axis=1), 2048 - is_occupied[:, ::-1].argmax(axis=1)
    assert 0.049 < ((last - first) / 2048).min() < ((last - first) / 2048).max() < 0.351
    assert np.ptp(first) > 1000


def test_impulsive_noise_has_a_high_kurtosis():
    noise = generate_noise("impulsive")
    assert np.median((noise**4).mean(axis=1) / noise.var(axis=1) ** 2) > 15


def test_tonal_noise_has_few_lines():
    power = np.sort(compute_power(generate_noise("tonal")))
    assert (power[:, -40:].sum(axis=1) > 0.99 * power.sum(axis=1)).all()


def test_recorded_channels_are_cut_at_one_time():
    first = np.random.default_rng(0).normal(size=9000)
    noise = generate_noise(np.array([first, -3 * first]), SIGNALS.reshape(50, 2, -1))
    np.testing.assert_allclose(noise[:, 0], -noise[:, 1], atol=1e-5)
    assert np.correlate(first, noise[0, 0]).max() > 0.95 * 4096 * noise.std()
    assert not np.allclose(noise[0], noise[1])


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("brown", "kind must be .*pink"),
        (None, "kind must be .*pink"),
        (np.ones((100, 2)), "time on the last axis"),
        (np.array([]), "time on the last axis"),
        (np.ones(100), "constant"),
        (np.r_[np.arange(9), np.nan], "NaN"),
    ],
)
def test_invalid_kind_raises_value_error(kind, message):
    with pytest.raises(ValueError, match=message):
        generate_noise(kind)
