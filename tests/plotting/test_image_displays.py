import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import sdpkit as sk

FS = 12000
NOISE = np.random.default_rng(0).normal(size=(3, 2, 1024))


def make_tone(frequency, n_times=1024):
    return np.sin(2 * np.pi * frequency * np.arange(n_times) / FS)


def get_pixels(ax):
    return np.ma.filled(ax.images[0].get_array(), 0)


def get_texts(items):
    return [item.get_text() for item in items]


@pytest.mark.parametrize("as_published", [False, True])
def test_dot_patterns_equal_the_network_input(get_fitted_pipeline, signals, as_published):
    model = get_fitted_pipeline(sk.make_sdp_pipeline, as_published)
    X, y = signals.data[2:5], signals.target[2:5]  # healthy, inner, inner
    display = sk.DotPatternDisplay.from_estimator(model, X, y)
    actual = [[get_pixels(ax) for ax in row] for row in display.ax_]
    assert_allclose(actual, model[:-1].transform(X)[:2, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("bands", "names"),
    [
        ("coefficients", ["D1", "D1 FFT", "D2", "D2 FFT"]),
        ("rebuilt", ["D1", "D1 FFT", "D2", "D2 FFT"]),
        ("packets", ["P4", "P4 FFT", "P3", "P3 FFT", "P2", "P2 FFT", "P1", "P1 FFT"]),
    ],
)
def test_arms_are_labeled_in_each_layout(bands, names):
    def plot_layout(layout):
        imager = sk.WaveletFFTFusionSDP(level=2, bands=bands, layout=layout)
        return sk.DotPatternDisplay.from_estimator(imager, NOISE[:1, 0]).ax_[0]

    arm_labels = plot_layout("rosette")[0].texts
    assert get_texts(arm_labels) == names
    angles = [np.degrees(np.arctan2(*text.get_position()[::-1])) % 360 for text in arm_labels]
    assert_allclose(angles, np.arange(len(names)) * 360 / len(names), atol=1e-9)
    assert [ax.get_title() for ax in plot_layout("planes")] == names
    pairs = plot_layout("pairs")
    assert [ax.get_title() for ax in pairs] == names[::2]
    sides = {text.get_text(): text.get_position()[0] for text in pairs[0].get_xticklabels()}
    assert sides["FFT"] < 0 < sides["time"]


@pytest.mark.parametrize(
    ("bands", "title"), [("packets", "P2\n1500 to\n3000 Hz"), ("rebuilt", "D2\n1500 to\n3000 Hz")]
)
def test_band_titles_give_the_frequency_range(bands, title):
    imager = sk.WaveletFFTFusionSDP(wavelet="db20", level=2, bands=bands, layout="pairs")
    X = [make_tone(2200) + 0.01 * NOISE[0, 0]]
    model = make_pipeline(sk.OverlapSegmenter(1024, fs=FS), imager).fit(X)
    axes = sk.DotPatternDisplay.from_estimator(model, X).ax_[0]
    longest_spectrum_arm = min(axes, key=lambda ax: get_pixels(ax).any(axis=0).argmax())
    assert longest_spectrum_arm.get_title() == title


def test_channels_are_plotted_separately():
    plain = sk.SDPImager(flatten=True)
    display = sk.DotPatternDisplay.from_estimator(plain, NOISE, ["b", "a", "b"])
    assert not hasattr(plain, "image_shape_")
    assert display.ax_[0, 1].get_title() == "a\nchannel 1"
    assert get_texts(display.ax_[0, 1].texts)[:2] == ["0°", "60°"]
    assert_array_equal(get_pixels(display.ax_[0, 1]), sk.SDPImager().fit_transform(NOISE)[1, 1])

    pairs = sk.WaveletFFTFusionSDP(level=2, layout="pairs")
    display = sk.DotPatternDisplay.from_estimator(pairs, NOISE[:1])
    assert display.ax_[1, 0].get_ylabel() == "row 0, channel 1"
    assert_array_equal(get_pixels(display.ax_[1, 0]), pairs.fit_transform(NOISE)[0, 2])


def test_lag_gain_grid_does_not_modify_the_imager():
    imager = sk.SDPImager().fit(NOISE)
    display = sk.LagGainDisplay.from_estimator(imager, NOISE, lags=[1, 7], gains=[25], channel=1)
    assert [ax.get_ylabel() for ax in display.ax_[:, 0]] == ["lag 1", "lag 7"]
    assert display.ax_[0, 0].get_title() == "gain 25°"
    assert_array_equal(
        get_pixels(display.ax_[1, 0]), sk.SDPImager(7, 25).fit_transform(NOISE)[0, 1]
    )
    assert (imager.lag, imager.gain) == (3, 30)


@pytest.mark.parametrize("as_published", [False, True])
def test_lag_gain_grid_reproduces_the_pipeline_image(get_fitted_pipeline, signals, as_published):
    model = get_fitted_pipeline(sk.make_sdp_pipeline, as_published)
    best = model["imager"].best_params_
    grid = {
        "lags": [best["lag"]],
        "gains": [best["gain"]],
        "plane": -1 % model["imager"].best_estimator_.image_shape_[0],
    }
    display = sk.LagGainDisplay.from_estimator(model, signals.data, **grid)
    expected = model[:-1].transform(signals.data[:1])[0, 0, -1]
    assert_allclose(get_pixels(display.ax_[0, 0]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("imager", "scale"),
    [
        (sk.STFTImager(), "linear"),
        (sk.SCWTImager(fs=FS, color=True), "linear"),
        (sk.SCWTImager(freq_scale="log"), "log"),
    ],
)
def test_burst_is_plotted_at_its_frequency_and_time(imager, scale):
    burst = make_tone(1500) * np.exp(-(((np.arange(1024) / FS - 0.06) / 0.004) ** 2))
    model = make_pipeline(sk.OverlapSegmenter(1024, fs=FS), imager).fit([burst])
    ax = sk.TimeFrequencyDisplay.from_estimator(model, [burst]).ax_[0, 0]
    mesh = ax.collections[0]
    row, column = np.unravel_index(mesh.get_array().argmax(), (64, 64))
    (start, low), (stop, high) = mesh.get_coordinates()[[row, row + 1], [column, column + 1]]
    assert low < 1500 < high
    assert (start + stop) / 2 == pytest.approx(0.06, abs=0.002)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Time (s)", "Frequency (Hz)")
    assert ax.get_yscale() == scale


def test_axes_are_in_samples_if_any_imager_lacks_fs():
    union = sk.ImageUnion([("a", sk.STFTImager(fs=FS)), ("b", sk.STFTImager())])
    for ax in sk.TimeFrequencyDisplay.from_estimator(union, NOISE[:1, 0]).ax_[0]:
        assert ax.get_xlabel() == "Time (samples)"
        assert ax.get_ylim()[1] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("as_published", [False, True])
def test_time_frequency_images_equal_the_network_input(get_fitted_pipeline, signals, as_published):
    model = get_fitted_pipeline(sk.make_dual_stream_pipeline, as_published)
    X, y = signals.data, signals.target
    display = sk.TimeFrequencyDisplay.from_estimator(model, X, y, color=as_published)
    assert [ax.get_title() for ax in display.ax_[1]] == ["healthy\nstft", "healthy\nscwt"]
    stft, scwt = (ax.collections[0].get_array() for ax in display.ax_[1])
    actual = np.dstack([stft, scwt if as_published else scwt.T])
    assert_allclose(np.moveaxis(actual, -1, 0), model[:-1].transform(X[:1])[0, 0], atol=1e-5)


def test_keep_level_uses_the_training_rms():
    imager = sk.STFTImager(keep_level=True).fit(NOISE)
    display = sk.TimeFrequencyDisplay.from_estimator(imager, 10 * NOISE[:1])
    actual = display.ax_[0, 1].collections[0].get_array()
    assert_allclose(actual, imager.transform(10 * NOISE)[0, 1], atol=1e-5)


def test_image_display_plots_a_union_with_a_nested_pipeline():
    filtered = make_pipeline(sk.HighPassFilter(0.2), sk.SDPImager())
    union = sk.ImageUnion([("stft", sk.STFTImager(color=True)), ("dots", filtered)])
    display = sk.ImageDisplay.from_estimator(union, NOISE[:1, 0])
    assert_allclose([get_pixels(ax) for ax in display.ax_[0]], union.fit_transform(NOISE[:1, 0])[0])
    assert [ax.get_title() for ax in display.ax_[0, 2:]] == ["row 0\nstft, plane 2", "row 0\ndots"]


def test_gallery_wraps_without_empty_panels():
    display = sk.ImageDisplay(np.arange(7 * 128.0).reshape(7, 2, 8, 8), "abcdefg", "xy").plot()
    cells = [[ax.get_subplotspec().num1 for ax in row] for row in display.ax_]
    assert cells == [[0, 4], [1, 5], [2, 6], [3, 7], [8, 12], [9, 13], [10, 14]]
    assert len(display.figure_.axes) == 14


def test_ax_is_one_axes_per_panel_or_one_to_divide():
    display = sk.DotPatternDisplay.from_estimator(sk.SDPImager(), NOISE[:, 0])
    figure, axes = plt.subplots(1, 3)
    assert display.plot(ax=axes) is display
    assert display.figure_ is figure
    assert display.ax_[:, 0].tolist() == axes.tolist()

    figure, (left, right) = plt.subplots(1, 2)
    display.plot(ax=right)
    assert all(ax.get_position().x0 > left.get_position().x1 for ax in display.ax_.flat)
    with pytest.raises(ValueError, match="has 3 panel"):
        display.plot(ax=axes[:2])


def test_invalid_input_raises_error_with_hint():
    with pytest.raises(ValueError, match=r"needs an SDPImager .* got: STFTImager"):
        sk.DotPatternDisplay.from_estimator(sk.STFTImager(), NOISE)
    with pytest.raises(NotFittedError):
        sk.DotPatternDisplay.from_estimator(sk.make_sdp_pipeline(), NOISE)
    with pytest.raises(ValueError, match="Pass fewer rows"):
        sk.ImageDisplay.from_estimator(sk.SDPImager(), np.zeros((100, 64)))
    with pytest.raises(ValueError, match="one label per row"):
        sk.ImageDisplay.from_estimator(sk.SDPImager(), NOISE, ["a"])
    with pytest.raises(ValueError, match=r"plane must be one of \[0\]"):
        sk.LagGainDisplay.from_estimator(sk.SDPImager(), NOISE, plane=1)
    with pytest.raises(ValueError, match="lists of values"):
        sk.LagGainDisplay.from_estimator(sk.SDPImager(), NOISE, lags=3)


def test_sharp_pattern_marks_pixels_with_nonzero_density():
    X = NOISE[:2, 0]
    density = sk.SDPImager(smooth=False, image_size=300).fit_transform(X[[1, 0]])
    display = sk.DotPatternDisplay.from_estimator(sk.SDPImager(), X, ["b", "a"], sharp=True)
    assert_array_equal(display.images, density > 0)


def test_scalogram_and_cyclic_spectrum_have_physical_axes():
    X = sk.make_bearing_signals(1, faults=["outer"], n_channels=2, random_state=0).data
    imagers = [("cwt", sk.CWTImager(fs=FS)), ("cyclic", sk.CyclicSpectrumImager(FS, 1800))]
    display = sk.TimeFrequencyDisplay.from_estimator(sk.ImageUnion(imagers), X, color=True)
    scalogram, _, cyclic, _ = display.ax_[0]
    assert (scalogram.get_xlabel(), scalogram.get_yscale()) == ("Time (s)", "log")
    assert (cyclic.get_xlabel(), cyclic.get_xscale()) == ("Cyclic order", "log")
    assert_allclose([cyclic.get_xlim(), cyclic.get_ylim()], [(2, 12), (750, 5250)], rtol=0.05)


@pytest.mark.parametrize("display_type", [sk.ImageDisplay, sk.TimeFrequencyDisplay])
def test_speed_channel_gets_no_panel(display_type):
    X = np.insert(NOISE[:1], 1, 1200, axis=1)
    display = display_type.from_estimator(sk.CyclicSpectrumImager(2000, rpm_channel=1), X)
    names = getattr(display, "plane_names", None) or list(display.images)
    assert names == ["channel 0", "channel 2"]


def test_custom_imager_may_combine_the_channels():
    class ProductImager(sk.CustomImager):
        def compute_images(self, windows):
            return windows.prod(axis=1).reshape(-1, 32, 32)

    display = sk.ImageDisplay.from_estimator(ProductImager(), NOISE)
    assert display.ax_.shape == (3, 1)
    assert_allclose(get_pixels(display.ax_[2, 0]).ravel(), NOISE[2].prod(axis=0), rtol=1e-6)
