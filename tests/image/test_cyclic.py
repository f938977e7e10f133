import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import sdpkit as sk

FS, WINDOW_SIZE = 12_000, 16_384
ORDERS = sk.fault_orders(9, 0.3126, 1.537)
NOISE = np.random.default_rng(0).normal(size=(3, WINDOW_SIZE))


def simulate_faults(faults=("inner", "outer"), n_per_class=1, **options):
    options = {"duration": WINDOW_SIZE / FS, "rpm_channel": True, "random_state": 0} | options
    return sk.make_bearing_signals(n_per_class, faults=faults, **options)


def append_speed(x, rpm):
    return np.vstack([x, np.broadcast_to(rpm, x.shape[-1])])


def make_imager(**params):
    return sk.CyclicSpectrumImager(FS, rpm_channel=-1, **params)


def find_peak_orders(imager, X):
    return imager.fit(X).orders_[imager.transform(X)[:, 0].max(axis=1).argmax(axis=1)]


@pytest.mark.parametrize("rpm", [600, 3000, (900, 1500)])
def test_peak_is_at_the_fault_order_at_any_speed(rpm):
    actual = find_peak_orders(make_imager(), simulate_faults(rpm=rpm).data)
    np.testing.assert_allclose(actual, [ORDERS["inner"], ORDERS["outer"]], rtol=0.025)


def test_low_order_range_shows_a_cage_fault():
    imager, X = make_imager(order_range=(0.3, 3)), simulate_faults(["cage"], snr_db=12).data
    np.testing.assert_allclose(find_peak_orders(imager, X), ORDERS["cage"], rtol=0.06)


@pytest.mark.parametrize("resonance", [1500, 4500])
def test_brightest_row_is_at_the_resonance(resonance):
    carrier = np.fft.rfft(NOISE[0])
    carrier[np.abs(np.fft.rfftfreq(WINDOW_SIZE, 1 / FS) - resonance) > 600] = 0
    bursts = (np.arange(WINDOW_SIZE) * 5 * 30 / FS) % 1 < 0.15
    x = np.fft.irfft(carrier) * bursts + 0.1 * NOISE[1]
    imager = sk.CyclicSpectrumImager(FS, 1800)
    image = imager.fit_transform([x])[0, 0]
    assert imager.frequencies_[image.max(axis=1).argmax()] == pytest.approx(resonance, abs=100)


def test_image_hardly_depends_on_the_transfer_path():
    x = simulate_faults(rpm_channel=False).data[0]
    images = sk.CyclicSpectrumImager(FS, 1800).fit_transform([x, lfilter([1], [1, -0.9], x)])
    assert np.abs(images[0] - images[1]).max() < 0.05


def test_noise_and_tones_give_a_uniform_image_that_is_not_zero():
    tones = np.sin(2 * np.pi * np.outer([30, 1000, 1107], np.arange(WINDOW_SIZE) / FS)).sum(axis=0)
    images = sk.CyclicSpectrumImager(FS, 1800).fit_transform([NOISE[0], NOISE[1] + 5 * tones])
    assert images.min() == images.max() > 0


def test_narrow_peak_width_separates_the_sidebands():
    imager = make_imager(peak_width=0, n_harmonics=1, image_size=(8, 256))
    profile = imager.fit_transform(simulate_faults(["inner"], rpm_spread=0).data)[0, 0].max(axis=0)
    peak, gap, sideband = np.interp(ORDERS["inner"] + np.r_[0, 0.25, 1], imager.orders_, profile)
    assert peak > sideband > 0.15 > gap


def test_speed_channel_gets_no_plane_and_equals_the_rpm_parameter():
    X = np.array(simulate_faults(rpm_channel=False, n_channels=2).data)
    expected = sk.CyclicSpectrumImager(FS, 900).fit(X).set_params(rpm=1800).transform(X)
    imager = sk.CyclicSpectrumImager(FS, rpm_channel=1)
    np.testing.assert_array_equal(imager.fit_transform(np.insert(X, 1, 1800, axis=1)), expected)
    assert imager.channels_ == [0, 2]


def test_model_carries_over_to_other_resonances_and_speeds(tmp_path):
    faults = ("healthy", "inner", "outer")
    train = simulate_faults(faults, n_per_class=2)
    model = make_pipeline(
        sk.OverlapSegmenter(WINDOW_SIZE, fs=FS),
        make_imager(image_size=(8, 32), flatten=True),
        sk.WindowVotingClassifier(LogisticRegression()),
    ).fit(train.data, train.target)
    sk.save_model(model, tmp_path / "model.sdpkit")
    loaded = sk.load_model(tmp_path / "model.sdpkit")
    test = simulate_faults(faults, rpm=700, resonances=(5000, 900, 2100), duration=3)
    X = [test.data[0][:, :20_000], *test.data[1:]]
    np.testing.assert_array_equal(loaded.predict(X), faults)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert [sk.diagnose(loaded, x, FS).label for x in X] == list(faults)


def test_slow_windows_and_dead_sensors_give_zeros():
    X = [append_speed(NOISE[0], rpm) for rpm in (1800, 0, 100)]
    X.append(append_speed(np.ones(WINDOW_SIZE), 1800))
    with pytest.warns(UserWarning, match=r"rows \[1, 2\] have windows of under 4 revolutions"):
        images = make_imager().fit_transform(X)
    assert images.any(axis=(1, 2, 3)).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("speed", "message"),
    [
        (30, "0.68 revolutions at 30 rpm"),
        (0, "0 revolutions at 0 rpm"),
        (NOISE[1], "Channel 1 of row 1 must be a shaft speed"),
        (1e6, "1e.06 rpm of row 1, order 12 exceeds half the sample rate"),
    ],
)
def test_invalid_speed_channel_raises_value_error(speed, message):
    with pytest.raises(ValueError, match=message):
        make_imager().fit([append_speed(NOISE[0], 0), append_speed(NOISE[0], speed)])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rpm": None}, "Give the shaft speed once"),
        ({"rpm_channel": -1}, "Give the shaft speed once"),
        ({"rpm": None, "rpm_channel": -1}, "rows have 1 channel"),
        ({"rpm": 30}, "Use longer windows"),
        ({"fs": None}, "fs must be"),
        ({"order_range": (0, 12)}, "order_range must be"),
        ({"order_range": 12}, "order_range must be"),
        ({"n_harmonics": 10**6}, "n_harmonics"),
        ({"threshold": 0.5}, "threshold"),
        ({"peak_width": -1}, "peak_width"),
        ({"image_size": (8, 10**6)}, "image_size"),
    ],
)
def test_invalid_parameters_raise_value_error(params, message):
    with pytest.raises(ValueError, match=message):
        sk.CyclicSpectrumImager(FS, 1800).set_params(**params).fit(NOISE)


def test_sample_rate_other_than_the_segmenters_raises_value_error():
    model = make_pipeline(sk.OverlapSegmenter(8192, fs=20_000), sk.CyclicSpectrumImager(FS, 1800))
    with pytest.raises(ValueError, match="an earlier step has fs=20000"):
        model.fit(NOISE)


def test_augmenter_keeps_a_varying_speed():
    windows = sk.OverlapSegmenter(8192).fit_transform(simulate_faults(rpm=(900, 1500)).data)[:, :1]
    copies = sk.NoiseAugmenter(n_colored=1, rpm_channel=-1, random_state=0).fit_transform(windows)
    np.testing.assert_allclose(copies[:, :, 1], windows[:, :, 1].repeat(5, axis=1), rtol=1e-6)
    assert make_imager().fit_transform(copies).shape == (2, 5, 1, 64, 64)
    with pytest.raises(ValueError, match="NoiseAugmenter rpm_channel=-1"):
        make_imager().fit(sk.NoiseAugmenter(random_state=0).fit_transform(windows))


def test_augmenter_keeps_a_constant_speed_without_rpm_channel():
    windows = sk.OverlapSegmenter(8192).fit_transform(simulate_faults().data)[:, :1]
    copies = sk.NoiseAugmenter(n_colored=1, random_state=0).fit_transform(windows)
    assert make_imager().fit_transform(copies).shape == (2, 5, 1, 64, 64)


@pytest.mark.parametrize("in_union", [False, True])
@pytest.mark.parametrize("speed", [{"rpm": 1800}, {"rpm_channel": -1}])
def test_diagnose_passes_rpm_to_the_imager(speed, in_union):
    train = simulate_faults(n_per_class=2, rpm_channel="rpm_channel" in speed)
    imager = sk.CyclicSpectrumImager(FS, image_size=(8, 32), **speed)
    model = make_pipeline(
        sk.OverlapSegmenter(WINDOW_SIZE, fs=FS),
        (sk.ImageUnion([("cyclic", imager)]) if in_union else imager).set_params(flatten=True),
        sk.WindowVotingClassifier(LogisticRegression()),
    ).fit(train.data, train.target)
    expected = model.predict_proba(train.data)
    X = simulate_faults(rpm=1200, rpm_channel=False).data
    assert [sk.diagnose(model, x, FS, rpm=1200).label for x in X] == ["inner", "outer"]
    np.testing.assert_array_equal(model.predict_proba(train.data), expected)
