import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import sdpkit as sk
from sdpkit._validation.arrays import Recording

PIPELINES = [
    (factory, as_published)
    for factory in (sk.make_sdp_pipeline, sk.make_dual_stream_pipeline)
    for as_published in (False, True)
]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("as_published", [False, True])
def test_search_display_plots_the_pipeline_search(get_fitted_pipeline, as_published):
    model = get_fitted_pipeline(sk.make_sdp_pipeline, as_published)
    search, (curve_ax, points_ax) = model["imager"], sk.BatSearchDisplay.from_estimator(model).ax_
    assert_array_equal(curve_ax.lines[0].get_ydata(), search.convergence_)
    assert {points_ax.get_xlabel(), points_ax.get_ylabel()} == {"lag (samples)", "gain (degrees)"}

    _, points_ax = sk.BatSearchDisplay.from_estimator(search, params=["lag", "gain"]).ax_
    dots, best = points_ax.collections
    points = [[p["lag"], p["gain"]] for p in search.cv_results_["params"]]
    assert_array_equal(dots.get_offsets(), points)
    assert_array_equal(dots.get_array(), search.cv_results_["mean_test_score"])
    assert_array_equal(best.get_offsets(), [points[search.best_index_]])


def test_single_parameter_is_plotted_against_the_score():
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2
    search = sk.BatSDPSearchCV(
        KNeighborsClassifier(), {"n_neighbors": (1, 5)}, cv=2, n_iter=1, random_state=0
    ).fit(X, y)
    display = sk.BatSearchDisplay.from_estimator(search)
    best = [[search.best_params_["n_neighbors"], search.best_score_]]
    assert_array_equal(display.ax_[1].collections[1].get_offsets(), best)
    with pytest.raises(ValueError, match=r"must be one of \['n_neighbors'\]"):
        display.plot(params=["lag"])


def test_failed_points_are_marked():
    points = {"a": np.array([1, 2]), "b": np.array([3.0, 4.0])}
    display = sk.BatSearchDisplay(np.array([-np.inf, 0.5]), points, np.array([np.nan, 0.5])).plot()
    assert get_legend_labels(display.ax_[1]) == ["best", "failed"]
    assert_array_equal(display.ax_[1].collections[2].get_offsets(), [[1, 3]])


@pytest.mark.parametrize("pipeline_args", PIPELINES)
def test_network_displays_accept_a_pipeline(get_fitted_pipeline, signals, pipeline_args):
    model = get_fitted_pipeline(*pipeline_args)
    loss, _ = sk.TrainingDisplay.from_estimator(model).ax_
    assert_array_equal(loss.lines[0].get_ydata(), model[-1].history_["train_loss"])

    display = sk.EmbeddingDisplay.from_estimator(model, signals.data, signals.target, n_windows=4)
    assert get_legend_labels(display.ax_[1]) == ["ball", "healthy", "inner", "outer"]
    for ax in display.ax_:
        assert [len(dots.get_offsets()) for dots in ax.collections] == [4] * 4


def test_network_displays_accept_a_classifier_with_validation():
    y = np.repeat(["a", "b"], 8)
    images = np.random.default_rng(0).normal(size=(16, 1, 8, 8))
    images[y == "b", :, :4] += 10
    model = sk.DCNNClassifier(filters=[4], max_epochs=9, validation_fraction=0.25, random_state=0)
    _, accuracy = sk.TrainingDisplay.from_estimator(model.fit(images, y)).ax_
    assert get_legend_labels(accuracy) == ["training", "validation"]
    assert_allclose(accuracy.lines[1].get_ydata(), 100 * model.history_["valid_accuracy"])

    first, second = (
        sk.EmbeddingDisplay.from_estimator(model, images, y, random_state=0) for _ in range(2)
    )
    for title, points in first.embeddings.items():
        assert_array_equal(points, second.embeddings[title])
        assert KNeighborsClassifier(3).fit(points, first.labels).score(points, first.labels) == 1


def test_network_displays_accept_a_custom_module_on_raw_windows():
    def build_module(n_classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(4096, 8), nn.ReLU(), nn.Linear(8, n_classes))

    (X_train, X_test), y = np.random.default_rng(0).normal(size=(2, 6, 4096)), ["a", "b"] * 3
    model = sk.TorchClassifier(build_module, max_steps=12).fit(X_train, y)
    assert len(sk.TrainingDisplay.from_estimator(model).ax_[0].lines[0].get_xdata()) == 12
    display = sk.EmbeddingDisplay.from_estimator(model, X_test, y)
    assert [points.shape for points in display.embeddings.values()] == [(6, 2), (6, 2)]


def test_classes_differ_by_marker():
    ax = sk.EmbeddingDisplay({"": np.zeros((10, 2))}, np.arange(10)).plot().ax_[0]
    assert len({dots.get_paths()[0].vertices.tobytes() for dots in ax.collections}) == 10


@pytest.mark.parametrize("unit", ["hz", "order"])
def test_cursors_are_at_the_fault_frequencies(signals, unit):
    display = sk.EnvelopeSpectrumDisplay.from_signal(
        signals.data[6], signals.fs, {"outer": 3.5}, rpm=1800, unit=unit, n_harmonics=2
    )
    spectrum, *cursors = display.ax_.lines
    assert_array_equal(spectrum.get_ydata(), display.spectrum.amplitude)
    assert [cursor.get_xdata()[0] for cursor in cursors] == {"hz": [105, 210], "order": [3.5, 7]}[
        unit
    ]
    assert get_legend_labels(display.ax_) == [
        {"hz": "outer (BPFO): 105 Hz", "order": "outer (BPFO): 3.5 orders"}[unit]
    ]


@pytest.mark.parametrize("factory", [sk.FaultFrequencyClassifier, sk.make_envelope_pipeline])
def test_estimator_cursors_use_the_refined_speed(signals, factory):
    model = factory(signals.fs, {"outer": signals.orders[6]["outer"]}, rpm_channel=0)
    row = np.array([np.full(12000, 1730), signals.data[0], signals.data[6]])  # 4% too slow
    spectrum, cursor, *_ = sk.EnvelopeSpectrumDisplay.from_estimator(model, row).ax_.lines
    peak = spectrum.get_xdata()[spectrum.get_ydata().argmax()]
    assert cursor.get_xdata()[0] == pytest.approx(peak, rel=0.01)


def test_recording_overrides_the_sample_rate_and_speed(signals):
    x, orders = signals.data[6][None], signals.orders[6]
    model = sk.FaultFrequencyClassifier(signals.fs, orders, rpm=1800)
    evidence = model.evidence([x], all_faults=True)
    expected = sk.EnvelopeSpectrumDisplay.from_evidence(model, x, evidence).spectrum
    other_model, recording = (
        sk.FaultFrequencyClassifier(5000, orders),
        Recording(x, signals.fs, 1800),
    )
    actual = sk.EnvelopeSpectrumDisplay.from_evidence(other_model, recording, evidence).spectrum
    assert_array_equal(actual.frequencies, expected.frequencies)
    assert_array_equal(actual.amplitude, expected.amplitude)


def test_envelope_display_highlights_only_detected_faults(signals):
    model = sk.FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm=1800)
    display = sk.EnvelopeSpectrumDisplay.from_estimator(model, signals.data[3], unit="order")
    ax, strongest = display.ax_, display.evidence.iloc[0]
    assert ax.get_title().startswith("Diagnosis: inner (BPFI)")
    highlighted = [line.get_xdata()[0] for line in ax.lines[1:] if line.get_color() != "0.6"]
    assert highlighted == pytest.approx(signals.orders[0]["inner"] * np.arange(1, 4), rel=0.005)
    sidebands, shaft, threshold = ax.collections
    assert sidebands.get_offsets()[0, 0] == pytest.approx(highlighted[0] - 1, rel=0.005)
    assert [segment[0, 0] for segment in shaft.get_segments()[:3]] == [1, 2, 3]
    assert threshold.get_segments()[0][0, 1] == strongest.trace_depth
    for x, label in [(signals.data[0], "healthy"), (np.zeros(12000), "unknown")]:
        title = sk.EnvelopeSpectrumDisplay.from_estimator(model, x).ax_.get_title()
        assert title.startswith(f"Diagnosis: {label}")


@pytest.mark.parametrize("pipeline_args", PIPELINES)
def test_diagnosis_display_plots_window_results(get_fitted_pipeline, signals, pipeline_args):
    display = sk.DiagnosisDisplay.from_estimator(
        get_fitted_pipeline(*pipeline_args), signals.data[0], signals.fs
    )
    (classes, level), result = display.ax_, display.diagnosis
    assert_array_equal(classes.collections[0].get_array(), result.window_proba.T)
    assert [text.get_text() for text in classes.get_yticklabels()] == result.classes.tolist()
    assert_array_equal(level.patches[0].get_data().values, result.window_rms[:, 0])
    assert classes.get_xlim() == level.get_xlim() == pytest.approx((0, 1))


def test_title_warns_of_an_unfamiliar_recording(get_fitted_pipeline, signals):
    tone = np.sin(np.arange(2048))  # a single window
    display = sk.DiagnosisDisplay.from_estimator(
        get_fitted_pipeline(*PIPELINES[2]), tone, signals.fs
    )
    assert display.ax_[0].get_title().startswith("Unfamiliar")


def test_labels_are_not_parsed_as_mathtext(get_fitted_pipeline, signals):
    names = ["$5_a$", "_x", r"$\nonsense$", "a"]
    result = sk.diagnose(get_fitted_pipeline(*PIPELINES[2]), signals.data[0], signals.fs)
    spectrum = sk.envelope_spectrum(signals.data[0], signals.fs, rpm=1800)
    for display in [
        sk.DotPatternDisplay(np.ones((4, 1, 8, 8)), names, [("", 0)]),
        sk.ImageDisplay(np.ones((4, 1, 8, 8)), names, [""]),
        sk.EmbeddingDisplay({"": np.eye(4, 2)}, np.array(names)),
        sk.DiagnosisDisplay(dataclasses.replace(result, classes=np.array(names), label=names[2])),
        sk.EnvelopeSpectrumDisplay(spectrum, dict.fromkeys(names, 3.0)),
    ]:
        figure = display.plot().figure_
        figure.draw_without_rendering()  # as mathtext, the third name would raise
        literal = [text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()]
        assert set(names) <= {text.partition(":")[0] for text in literal}


def test_invalid_input_raises_error_with_hint(get_fitted_pipeline, signals):
    dual_stream = get_fitted_pipeline(sk.make_dual_stream_pipeline)
    with pytest.raises(ValueError, match="needs a BatSDPSearchCV"):
        sk.BatSearchDisplay.from_estimator(dual_stream)
    with pytest.raises(ValueError, match="needs a TorchClassifier"):
        sk.TrainingDisplay.from_estimator(dual_stream[:-1])
    with pytest.raises(NotFittedError):
        sk.TrainingDisplay.from_estimator(sk.DCNNClassifier())
    with pytest.raises(ValueError, match="Pass more rows"):
        sk.EmbeddingDisplay.from_estimator(dual_stream, signals.data[:1], ["a"])
    with pytest.raises(ValueError, match="needs a FaultFrequencyClassifier"):
        sk.EnvelopeSpectrumDisplay.from_estimator(dual_stream, signals.data[0])
    with pytest.raises(ValueError, match="Give rpm"):
        sk.EnvelopeSpectrumDisplay.from_signal(signals.data[0], signals.fs, signals.orders[0])


def test_only_plotting_requires_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import sdpkit as sk;"
        "[getattr(sk, name) for name in sk.plotting.__all__]; sk.TrainingDisplay({}).plot()"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    error = process.stderr.splitlines()[-1]
    assert error.startswith("ImportError: Plots need the package matplotlib")
    assert error.endswith("pip install 'sdpkit[plot]'")


def test_reports_and_their_displays_do_not_import_torch():
    script = (
        "import sys, sdpkit as sk, sdpkit.plotting._diagnosis_report;"
        "sk.EnvelopeSpectrumDisplay, sk.DiagnosisDisplay, sk.TrendDisplay;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
