"""The interference, the changes of speed and the copy counts of NoiseAugmenter."""

import numpy as np
import pytest
from scipy.signal import hilbert, iirpeak, lfilter

import sdpkit as sk

TIMES = np.arange(4096)
WINDOWS = np.random.default_rng(0).normal(size=(2, 5, 1, 512))


def find_peak_bins(signals):
    return np.abs(np.fft.rfft(signals - signals.mean(axis=-1, keepdims=True))).argmax(axis=-1)


def test_speed_change_moves_the_impact_rate_but_not_the_resonance():
    rng = np.random.default_rng(0)
    excitation = rng.normal(size=4096) * (0.1 + np.exp(-(TIMES % 64) / 4))  # 64 impacts per window
    window = lfilter(*iirpeak(0.5, Q=4), excitation)  # a resonance at bin 1024
    augmenter = sk.NoiseAugmenter(0, n_colored=60, color_db=0.01, speed_change=0.1, random_state=0)
    copies = augmenter.fit_transform(window[None, None, None])[0, 1:, 0]
    impact_counts = 45 + np.abs(np.fft.rfft(np.abs(hilbert(copies))))[:, 45:90].argmax(axis=1)
    assert 0.07 < np.log(impact_counts / 64).std() < 0.13
    power = np.abs(np.fft.rfft(copies)) ** 2
    assert np.log(power @ np.arange(2049) / power.sum(axis=1)).std() < 0.04


def test_speed_ratio_is_equal_across_channels():
    windows = np.sin(0.3 * TIMES) + np.random.default_rng(0).normal(size=(1, 1, 2, 4096)) / 10
    augmenter = sk.NoiseAugmenter(0, n_colored=20, color_db=0.01, random_state=0)
    first, second = find_peak_bins(augmenter.fit_transform(windows)[0]).T
    assert np.abs(first - second).max() <= 1
    assert np.ptp(first) > 10


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, lambda x: ["white", x]])
def test_recorded_background_is_used(container):
    background = np.sin(np.pi / 4 * TIMES)
    augmenter = sk.NoiseAugmenter(4, snr_db=-5, kind=container(background), random_state=0)
    copies = augmenter.fit_transform(WINDOWS).reshape(10, 5, 512)[:, 1:]
    expected_fraction = 0.5 if len(augmenter.kind) == 2 else 1
    assert np.mean(find_peak_bins(copies) == 64) == pytest.approx(expected_fraction, abs=0.03)


def test_background_of_the_site_improves_accuracy_beside_it(signals):
    """No synthetic kind imitates this background: a machine with an outer-race fault."""
    machine = sk.make_bearing_signals(1, duration=4, random_state=7)
    background = machine.data[machine.target.tolist().index("outer")]
    test_set = sk.make_bearing_signals(3, duration=1, random_state=5)
    noisy = sk.add_noise(test_set.data, -3, random_state=0, kind=background[24_000:])
    model = sk.make_spectrum_pipeline(random_state=0)
    default_score = model.fit(signals.data, signals.target).score(noisy, test_set.target)
    model.set_params(augmenter__kind=[*model["augmenter"].kind, background[:24_000]])
    assert model.fit(signals.data, signals.target).score(noisy, test_set.target) > default_score


@pytest.mark.parametrize("name", ["n_copies", "n_colored"])
def test_copy_counts_have_an_effect_on_few_windows(name):
    augmenter = sk.make_spectrum_pipeline()["augmenter"].set_params(min_windows=25)
    sizes = [
        augmenter.set_params(**{name: n}).fit_transform(WINDOWS).shape[1] for n in (0, 1, 2, 3)
    ]
    assert (np.diff(sizes) > 0).all()


@pytest.mark.parametrize(("max_samples", "group_size"), [(None, 21), (512 * 30, 7), (1, 3)])
def test_max_samples_limits_only_the_further_copies(max_samples, group_size):
    augmenter = sk.NoiseAugmenter(2, min_windows=100, max_samples=max_samples)
    assert augmenter.fit_transform(WINDOWS).shape == (2, 5 * group_size, 1, 512)


@pytest.mark.parametrize("length", [2, 3, 8, 255, 1001])
def test_copies_keep_the_offset_and_scale_with_the_unit(length):
    windows = np.random.default_rng(0).normal(size=(2, 2, 2, length))
    windows[:, :, 1] = 0  # a dead channel
    augmenter = sk.NoiseAugmenter(6, n_colored=2, random_state=0)
    expected = 1e-6 * (augmenter.fit_transform(windows) + 5)
    np.testing.assert_allclose(augmenter.fit_transform(1e-6 * (windows + 5)), expected, atol=1e-9)


@pytest.mark.parametrize(
    "params", [{"kind": "brown"}, {"kind": []}, {"speed_change": -1}, {"max_samples": 0}], ids=str
)
def test_invalid_parameter_raises_value_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        sk.NoiseAugmenter(**params).fit(WINDOWS)


@pytest.mark.parametrize("counts", [(2, 2), (1, 3)])
def test_filter_overwrites_only_augmented_windows(counts):
    rng, high_pass = np.random.default_rng(0), sk.HighPassFilter(overwrite_copies=True)
    windows = [rng.standard_normal((count, 2, 256), np.float32) for count in counts]
    copies = sk.NoiseAugmenter(1, random_state=0).fit_transform(windows)
    for X, is_overwritten in [(windows, False), (copies, True)]:
        expected = sk.HighPassFilter().fit_transform(X)
        for row, actual_row, expected_row in zip(
            X, high_pass.fit_transform(X), expected, strict=True
        ):
            assert np.shares_memory(row, actual_row) == is_overwritten
            np.testing.assert_allclose(actual_row, expected_row, rtol=1e-7)
    assert actual_row.is_original.tolist() == [True, False] * counts[1]
