"""Class activation maps: their values, their orientation and their axes."""

import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from torch import nn
from torch.nn.functional import interpolate

import sdpkit as sk

FS, TONES = 8000, [700, 3200]
TIMES = np.arange(1024) / FS
Y = np.repeat(TONES, 2)
X = np.random.default_rng(0).normal(size=(4, 1024)) + 2 * np.sin(2 * np.pi * Y[:, None] * TIMES)
TINY = {"filters": (4,), "max_steps": 2, "random_state": 0}


class TwoLayerCNN(nn.Module):
    def __init__(self, n_channels, n_classes):
        super().__init__()
        self.first, self.second = nn.Conv2d(n_channels, 3, 3, 2), nn.Conv2d(3, 4, 3)
        self.relu, self.output = nn.ReLU(inplace=True), nn.LazyLinear(n_classes)

    def forward(self, x):
        features = self.relu(self.second(self.relu(self.first(x)))).flatten(1)
        return self.output(features), features


def fit_pipeline(*steps, signals=X):
    return make_pipeline(sk.OverlapSegmenter(512, fs=FS), *steps).fit(signals, Y)


@pytest.mark.parametrize("method", ["hirescam", "gradcam"])
@pytest.mark.parametrize("layer", [None, "first"])
def test_maps_match_the_definition(method, layer):
    images = np.random.default_rng(0).normal(size=(2, 1, 24, 12)).astype(np.float32)
    model = sk.TorchClassifier(TwoLayerCNN, max_steps=2, random_state=0).fit(images, ["b", "a"])
    with torch.inference_mode():
        display = sk.GradCAMDisplay.from_estimator(
            model, images, ["b", "a"], layer=layer, method=method
        )
    module = model.network_.module()
    for index, image in enumerate(torch.from_numpy(images).flip(0)):
        first = module.first(image[None])
        last = module.second(first.relu()).relu()
        activations = first if layer else last
        (gradients,) = torch.autograd.grad(module.output(last.flatten(1))[0, index], activations)
        weights = gradients.mean(dim=(2, 3), keepdim=True) if method == "gradcam" else gradients
        coarse = (weights * activations).sum(dim=1, keepdim=True).relu().detach()
        expected = interpolate(coarse, (24, 12), mode="bilinear")[0, 0]
        actual = display.maps[0].relevance[index]
        np.testing.assert_allclose(actual, expected / expected.max(), atol=1e-5)
    assert display.labels == ["a", "b"]


def test_map_peaks_at_a_tone_on_tall_and_on_transposed_images():
    imagers = [
        ("tall", sk.STFTImager(image_size=(32, 16))),
        ("wide", sk.STFTImager(image_size=(16, 32), color=True)),
    ]
    classifier = sk.DualStreamCNNSVC(time_pooling=False, jitter=0, **TINY | {"max_steps": 40})
    model = fit_pipeline(sk.ImageUnion(imagers), classifier)
    display = sk.GradCAMDisplay.from_estimator(model, X, Y)
    assert [entry.name for entry in display.maps] == ["tall", "wide"]
    for entry, panel in zip(display.maps, display.ax_[0], strict=True):
        assert (panel.get_xlabel(), panel.get_ylabel()) == ("Time (s)", "Frequency (Hz)")
        assert panel.get_ylim()[1] == pytest.approx(FS / 2, rel=0.05)
        peaks = entry.axes.y[entry.inputs.sum(axis=2).argmax(axis=1)]
        np.testing.assert_allclose(peaks, TONES, atol=250)
        # The absence of the other class's tone is evidence too.
        peaks = entry.axes.y[entry.relevance.sum(axis=2).argmax(axis=1)]
        assert np.abs(peaks[:, None] - TONES).min(axis=1).max() < 400


@pytest.mark.parametrize(
    ("factory", "as_published", "names"),
    [
        (sk.make_dual_stream_pipeline, False, ["stft"]),
        (sk.make_dual_stream_pipeline, True, ["stft", "scwt"]),
        (sk.make_sdp_pipeline, False, ["mean of 32 planes"]),
        (sk.make_sdp_pipeline, True, [""]),
    ],
)
def test_factory_pipelines_have_a_map_per_branch(
    get_fitted_pipeline, signals, factory, as_published, names
):
    model = get_fitted_pipeline(factory, as_published)
    display = sk.GradCAMDisplay.from_estimator(model, signals.data, signals.target)
    assert [entry.name for entry in display.maps] == names
    assert display.ax_.shape == (4, len(names))
    if factory is sk.make_sdp_pipeline:
        panel = display.ax_[0, 0]
        texts = {text.get_text() for text in [*panel.texts, *panel.get_xticklabels()]}
        assert texts >= ({"D1", "D6 FFT"} if as_published else {"time", "FFT"})


def test_sensors_in_separate_streams_have_separate_maps():
    signals = [np.stack([x, x[::-1]])[:, : 1024 - 100 * k] for k, x in enumerate(X)]
    steps = sk.STFTImager(image_size=16), sk.DualStreamCNNSVC(streams=2, **TINY)
    maps = sk.GradCAMDisplay.from_estimator(fit_pipeline(*steps, signals=signals), signals, Y).maps
    assert [entry.name for entry in maps] == ["stream 1", "stream 2"]
    assert not np.allclose(maps[0].relevance, maps[1].relevance)


def test_from_estimator_unwraps_network_embedder():
    imager, classifier = sk.STFTImager(image_size=16), sk.DCNNClassifier(**TINY)
    expected = sk.GradCAMDisplay.from_estimator(fit_pipeline(imager, classifier), X, Y)
    model = fit_pipeline(imager, sk.NetworkEmbedder(classifier), sk.WindowVotingClassifier(SVC()))
    actual = sk.GradCAMDisplay.from_estimator(model, X, Y)
    np.testing.assert_array_equal(actual.maps[0].relevance, expected.maps[0].relevance)


def test_resized_images_have_pixel_axes():
    crop = FunctionTransformer(lambda images: np.asarray(images)[..., :8, :])
    model = fit_pipeline(sk.STFTImager(image_size=16), crop, sk.DCNNClassifier(**TINY))
    display = sk.GradCAMDisplay.from_estimator(model, X, Y)
    assert (display.maps[0].inputs.shape, display.ax_[0, 0].get_ylabel()) == ((2, 8, 16), "Row")


def test_signal_network_without_labels_explains_its_predictions():
    model = fit_pipeline(sk.TorchClassifier(sk.WDCNN, max_steps=5, random_state=0))
    display = sk.GradCAMDisplay.from_estimator(model, X[1:3])
    predicted = model.predict(X[1:3, :512])
    assert display.labels == [f"row {k}: {label}" for k, label in enumerate(predicted)]
    assert display.maps[0].relevance.shape == (2, 512)
    assert display.ax_[0, 0].get_xlim() == pytest.approx((0, 512 / FS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "conv_9"}, r"layer must be one of \['conv_1'"),
        ({"method": "cam"}, "method must be"),
        ({"y": Y + 1}, r"not \[701, 3201\]"),
        ({"X": np.ones((4, 1, 8, 9))}, "input shape"),
    ],
)
def test_invalid_argument_raises_value_error(options, message):
    images = np.random.default_rng(0).normal(size=(4, 1, 8, 8))
    model = sk.DCNNClassifier(**TINY).fit(images, Y)
    with pytest.raises(ValueError, match=message):
        sk.GradCAMDisplay.from_estimator(model, **{"X": images, "y": Y} | options)


def test_module_without_convolution_raises_value_error():
    def make_module(n_classes):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(n_classes))

    with pytest.raises(ValueError, match="needs a convolution"):
        sk.GradCAMDisplay.from_estimator(sk.TorchClassifier(make_module, max_steps=1).fit(X, Y), X)


def test_cyclic_spectrum_has_an_axis_of_orders():
    imager = sk.CyclicSpectrumImager(FS, rpm=12000, image_size=16)
    model = make_pipeline(imager, sk.DCNNClassifier(**TINY)).fit(X, Y)
    panel = sk.GradCAMDisplay.from_estimator(model, X, Y).ax_[0, 0]
    assert (panel.get_xlabel(), panel.get_xscale()) == ("Cyclic order", "log")
    assert panel.get_xlim() == pytest.approx(imager.order_range, rel=0.1)
