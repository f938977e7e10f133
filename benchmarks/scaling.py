"""How time and memory grow with the size of the job, on synthetic signals.

Run it on an idle Linux machine.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from torch import nn

import sdpkit as sk
from benchmarks import memory
from benchmarks.common import Run, limit_training, print_table
from benchmarks.memory import make_labeled_rows, make_noise
from benchmarks.timing import measure_seconds

IMAGERS = {  # each with the samples in a batch, and the shortest window
    "SDP": (sk.SDPImager(), 2**20, 0),
    "fusion SDP": (sk.WaveletFFTFusionSDP(level=4), 2**20, 0),
    "fusion SDP on VMD": (sk.FusionSDP(sk.VMD()), 2**16, 0),
    "STFT": (sk.STFTImager(), 2**20, 0),
    "CWT": (sk.CWTImager(), 2**20, 0),
    "SCWT": (sk.SCWTImager(), 2**18, 0),
    "cyclic spectrum": (sk.CyclicSpectrumImager(12_000, 1800), 2**16, 1600),
}
FACTORIES = {"spectrum pipeline": sk.make_spectrum_pipeline, **memory.NETWORK_FACTORIES}
DIMENSIONS = {
    "n_rows": "rows",
    "n_times": "length",
    "n_channels": "channels",
    "n_classes": "classes",
}
WINDOW_JOB = {"n_rows": 20, "n_times": 6144, "n_channels": 1, "n_classes": 2}
RECORDING_JOB = {"n_rows": 6, "n_times": 12_000, "n_channels": 1}


def measure_image_microseconds(run, imager, X):
    (seconds,) = measure_seconds(run, partial(imager.transform, X), repeats=3)
    return f"{seconds / len(X) * 1e6:,.0f}"


def report_window_sizes(run):
    sizes, rows = [4099] if run.quick else [256, 1000, 1024, 4099, 8192, 50_000, 65_536], []
    for name, (imager, batch_samples, min_size) in IMAGERS.items():
        batch_row, single_row = [name, "a batch"], ["", "one window"]
        for size in sizes:
            X = make_noise(2 if run.quick else max(2, batch_samples // size), size)
            fitted = clone(imager).fit(X) if size >= min_size else None
            for row, windows in [(batch_row, X), (single_row, X[:1])]:
                with threadpool_limits(1):
                    row.append(measure_image_microseconds(run, fitted, windows) if fitted else "")
        rows += [batch_row, single_row]
    print_table("Window length", ["µs per image", "called on", *sizes], rows)


def make_tiny_module(n_channels, n_classes):
    layers = nn.Conv1d(n_channels, 8, 64, 16), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, n_classes))


def make_window_models():
    """Return the models that classify or transform windows. They use all windows."""
    segmenter = sk.OverlapSegmenter(1024, overlap=0)
    all_windows = {"segmenter__max_windows": None, "segmenter__overlap": 0}
    voting_steps = (
        sk.STFTImager(image_size=8, flatten=True),
        sk.WindowVotingClassifier(GaussianNB()),
    )
    return {
        **{name: factory(1024).set_params(**all_windows) for name, factory in FACTORIES.items()},
        "`TorchClassifier`": make_pipeline(segmenter, sk.TorchClassifier(make_tiny_module)),
        "`WindowVotingClassifier`": make_pipeline(segmenter, *voting_steps),
        "`SDPImager`": make_pipeline(segmenter, sk.SDPImager()),
        "`CWTImager`": make_pipeline(segmenter, sk.CWTImager()),
        "`VMD`": make_pipeline(segmenter, sk.VMD(n_modes=3, max_iterations=20)),
        "`PytsImager`": make_pipeline(segmenter, sk.PytsImager(image_size=32)),
    }


def make_recording_models():
    """Return the models that take whole recordings."""
    machine = {"fs": 12_000, "orders": sk.fault_orders(9, 0.3126, 1.537), "rpm": 1800}
    return {
        "envelope pipeline": sk.make_envelope_pipeline(**machine),
        "`FaultFrequencyClassifier`": sk.FaultFrequencyClassifier(**machine),
        "`CyclicSpectrumImager`": sk.CyclicSpectrumImager(12_000, 1800),
        "`NoveltyDetector`": sk.NoveltyDetector(),
        "`ConditionIndicators`": sk.ConditionIndicators(12_000, rpm=1800, unit="g"),
        "`HealthMonitor`": sk.HealthMonitor(**machine),
    }


def fit_and_apply(model, X, y):
    fitted = clone(model).fit(X, y)
    return (getattr(fitted, "predict", None) or fitted.transform)(X)


def measure_fit(model, sizes):
    """Return the CPU seconds of a fit and its application, and NumPy's and Python's peak bytes."""
    X, y = make_labeled_rows(**sizes)
    start = time.process_time()
    fit_and_apply(model, X, y)
    seconds = time.process_time() - start
    tracemalloc.start()  # in a second run, because tracing slows Python down
    fit_and_apply(model, X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak_bytes])


def report_growth(make_models, sizes, title, run):
    """Compare each model's job of these `sizes` with ten times as much of each dimension."""
    models, dimensions, rows = list(make_models().items()), list(sizes), []
    if run.quick:
        models, dimensions = models[:1], dimensions[-1:]
    for name, model in models:
        fit_and_apply(limit_training(model, True), *make_labeled_rows(**sizes))  # warm up
        base, factor = measure_fit(model, sizes), 2 if run.quick else 10
        costs = (measure_fit(model, sizes | {key: factor * sizes[key]}) for key in dimensions)
        rows.append([name, *("{:.1f}, {:.1f}".format(*cost / base) for cost in costs)])
    print_table(title, ["time, memory", *map(DIMENSIONS.get, dimensions)], rows)


if __name__ == "__main__":
    experiments = {
        "lengths": report_window_sizes,
        "windows": partial(report_growth, make_window_models, WINDOW_JOB, "Growth on windows"),
        "recordings": partial(
            report_growth, make_recording_models, RECORDING_JOB, "Growth on recordings"
        ),
        "ten_minutes": memory.report_long_recordings,
        "networks": memory.report_network_memory,
        "limits": memory.report_memory_limits,
    }
    Run("scaling", __doc__, experiments).run_experiments()
