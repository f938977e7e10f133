"""sdpkit's speed against peers and lower bounds, as ratios within one run.

Run it on an idle machine. Times are medians after a first call, on one thread unless stated.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import sdpkit as sk
from benchmarks import peers, protocols
from benchmarks.accuracy import make_spectrum_peer_steps, normalize_rms
from benchmarks.common import Run, limit_training, print_table
from benchmarks.image_speed import render_with_matplotlib, report_images
from benchmarks.timing import (
    HEADER,
    format_duration,
    format_overhead_row,
    format_speedup_row,
    load_training_windows,
    measure_seconds,
)

DIAGNOSE_PROGRAM = """
import sys, numpy, psutil, sdpkit
sdpkit.diagnose(sdpkit.load_model(sys.argv[1]), numpy.sin(numpy.arange(12000.0) ** 2), fs=12000)
print(psutil.Process().memory_info().rss)
"""
IMAGE_PROGRAM = """
import sys, time, numpy, sdpkit
for name in sys.argv[1:]:
    imager, start = getattr(sdpkit, name)(), time.perf_counter()
    imager.fit_transform(numpy.arange(8192.0)[None] % 7)
    print(time.perf_counter() - start)
"""
FIRST_IMAGERS = ["SCWTImager", "WaveletFFTFusionSDP", "STFTImager"]
FORKED_JOBS = []  # inherited by forked processes, so that nothing is pickled
FACTORIES = {  # each with its window size
    "dual stream": (sk.make_dual_stream_pipeline, 1024),
    "SDP": (sk.make_sdp_pipeline, 8192),
}
SCHEDULE_DIVISOR = 25  # a paper's training time is extrapolated from this fraction of its schedule


def fit_pipeline(run, factory, train):
    return limit_training(factory(train.X.shape[1], random_state=0), run.quick).fit(*train)


def time_prediction(run):
    """Time signals to labels, against the fastest useful classifier and against MiniRocket."""
    short, long = load_training_windows(run, 1024), load_training_windows(run, 8192)
    peer = make_pipeline(FunctionTransformer(normalize_rms), *make_spectrum_peer_steps())
    dual_stream = fit_pipeline(run, sk.make_dual_stream_pipeline, short)
    models = {
        "the spectrum peer": (peer.fit(*short), short.X),
        "spectrum": (fit_pipeline(run, sk.make_spectrum_pipeline, short), short.X),
        "dual stream": (dual_stream, short.X),
        "SDP, 8192 samples": (fit_pipeline(run, sk.make_sdp_pipeline, long), long.X),
    }
    peer_name, *names = models
    for n_windows, repeats in [(len(short.X), 9), (1, 101)]:
        jobs = [partial(model.predict, X[:n_windows]) for model, X in models.values()]
        peer_seconds, *durations = measure_seconds(run, *jobs, repeats=repeats) / n_windows
        for name, seconds in zip(names, durations, strict=True):
            job = f"{name}, {'one window alone' if n_windows == 1 else 'in a batch'}"
            yield format_overhead_row(job, seconds, peer_name, peer_seconds)

    if find_spec("aeon"):
        from aeon.classification.convolution_based import MiniRocketClassifier

        minirocket = MiniRocketClassifier(random_state=0).fit(short.X[:, None], short.y)
        jobs = partial(dual_stream.predict, short.X), partial(minirocket.predict, short.X[:, None])
        seconds, peer_seconds = measure_seconds(run, *jobs, repeats=5) / len(short.X)
        yield format_speedup_row("dual stream, in a batch", seconds, "MiniRocket", peer_seconds)


def report_prediction(run):
    with threadpool_limits(1):
        print_table("Labels", HEADER, list(time_prediction(run)))


def estimate_training_seconds(run, classifier, images, y):
    """Extrapolate a fit's time linearly, from one step or epoch and from a part of the schedule."""
    name = "max_steps" if classifier.max_epochs is None else "max_epochs"
    n_total = getattr(classifier, name)
    n_part = max(2, n_total // SCHEDULE_DIVISOR)
    jobs = [partial(clone(classifier).set_params(**{name: n}).fit, images, y) for n in (1, n_part)]
    first, part = measure_seconds(run, *jobs, repeats=1, warm_up=False)
    return first + (part - first) * (n_total - 1) / (n_part - 1)


def estimate_script_seconds(run, name, train):
    """Return the time of the published pipeline as a plain script.

    The script renders its images one by one, also in the SDP's search, which is extrapolated from
    five. Then it trains on the paper's schedule.
    """
    factory, window_size = FACTORIES[name]
    model = limit_training(factory(window_size, as_published=True, random_state=0), run.quick)
    images, sample, n_images = model[:-1].fit_transform(*train), train.X[:5], len(train.y)
    if name == "SDP":
        render = render_with_matplotlib
        n_images += len(model["imager"].cv_results_["params"]) * len(set(train.y))
    else:
        transform = peers.make_synchrosqueezers(sk.SCWTImager().fit(sample))["ssqueezepy"]
        render = partial(np.apply_along_axis, transform, 1)
    (sample_seconds,) = measure_seconds(run, partial(render, sample), repeats=3)
    training_seconds = estimate_training_seconds(run, model[-1], images, train.y)
    return training_seconds + sample_seconds / len(sample) * n_images


def report_training(run):
    rows = []
    for name, (factory, window_size) in FACTORIES.items():
        train = load_training_windows(run, window_size)
        if not run.quick:  # a warm-up with minimal training
            limit_training(factory(window_size), True).fit(
                *protocols.take_first_per_class(train, 2)
            )
        job = partial(fit_pipeline, run, factory, train)
        (seconds,) = measure_seconds(run, job, repeats=1, warm_up=False)
        job, peer = f"{name}, {len(train.y)} windows of {window_size}", "the paper as a script"
        rows.append(
            format_speedup_row(job, seconds, peer, estimate_script_seconds(run, name, train))
        )
    print_table("Training", HEADER, rows)


def list_parallel_estimators(run):
    """Return each job's name, estimator, signals, and a row count that takes about 0.2 s."""
    machine = {"fs": 12_000, "orders": sk.fault_orders(9, 0.3126, 1.537), "rpm": 1772}
    signals = np.array([x[:48_000] for x in run.source.load_cwru(1)[0]])
    short, long = load_training_windows(run, 1024).X, load_training_windows(run, 8192).X
    jobs = [
        ("`SDPImager`", sk.SDPImager(), long, 1400),
        ("`WaveletFFTFusionSDP`", sk.WaveletFFTFusionSDP(), long, 2800),
        ("the SDP pipeline's packets", sk.make_sdp_pipeline()["imager"].estimator, long, 1000),
        ("`FusionSDP(VMD())`", sk.FusionSDP(sk.VMD()), short, 700),
        ("`STFTImager`", sk.STFTImager(), short, 10_000),
        ("`SCWTImager`", sk.SCWTImager(), short, 2000),
        ("`CWTImager`", sk.CWTImager(), short, 7000),
        ("the dual stream's `ImageUnion`", sk.make_dual_stream_pipeline()["imager"], short, 3000),
        ("`CyclicSpectrumImager`", sk.CyclicSpectrumImager(12_000, 1772), long, 100),
        ('`PytsImager("gaf")`', sk.PytsImager("gaf"), short, 7000),
        ('`PytsImager("mtf")`', sk.PytsImager("mtf"), short, 140),
        ("`EnvelopeFeatures`", sk.EnvelopeFeatures(**machine), signals, 20),
        ("`FaultFrequencyClassifier`", sk.FaultFrequencyClassifier(**machine), signals, 20),
    ]
    return jobs[:2] if run.quick else jobs  # the others start workers or compile pyts


def report_parallel_speedup(run):
    """Compare `n_jobs=2` with one job, and with two processes as the upper bound on two cores."""
    rows = []
    for name, model, X, n_rows in list_parallel_estimators(run):
        models = [clone(model).set_params(n_jobs=n_jobs).fit(X[:2]) for n_jobs in (1, 2)]
        serial, parallel = (
            getattr(item, "predict_proba", None) or item.transform for item in models
        )
        X = X[np.arange(4 if run.quick else n_rows) * 11 % len(X)]  # a stride over all classes
        assert np.array_equal(serial(X), parallel(X))
        FORKED_JOBS[:] = [partial(serial, half) for half in np.array_split(X, 2)]
        with threadpool_limits(1), multiprocessing.get_context("fork").Pool(2) as pool:
            run_both_halves = partial(pool.map, run_forked_job, [0, 1], chunksize=1)
            run_both_halves()  # warm up
            jobs = partial(serial, X), partial(parallel, X), run_both_halves
            serial_seconds, *durations = measure_seconds(run, *jobs, repeats=4, warm_up=False)
        speedups = [f"{serial_seconds / seconds:.2f}" for seconds in durations]
        rows.append([name, "{:,} of {:,}".format(*X.shape), *speedups])
    header = ["estimator", "rows and samples", "gain with `n_jobs=2`", "with two programs"]
    print_table("Two jobs", header, rows)


def run_forked_job(index):
    FORKED_JOBS[index]()


def run_program(program, *arguments, **environment):
    """Run Python code in a new process, and return the numbers that it prints."""
    command = [sys.executable, "-c", program, *arguments]
    return np.array(subprocess.check_output(command, env=os.environ | environment).split(), float)


def report_startup(run):
    """Time the first call in a new process, with numba's cache on the disk."""
    with tempfile.TemporaryDirectory() as directory:
        path, model = Path(directory, "model"), sk.make_spectrum_pipeline(fs=12_000, random_state=0)
        sk.save_model(model.fit(*load_training_windows(run, 1024)), path)
        megabytes = run_program(DIAGNOSE_PROGRAM, path)[0] / 1e6
        name = f"import, load a spectrum model, and diagnose one second (in {megabytes:.0f} MB)"
        jobs = {name: partial(run_program, DIAGNOSE_PROGRAM, path)}
        imagers = [] if run.quick else [*FIRST_IMAGERS, "PytsImager"]
        run_program(IMAGE_PROGRAM, *imagers)  # fills the cache
        for imager in imagers:
            jobs[f"import, and one image of `{imager}`"] = partial(
                run_program, IMAGE_PROGRAM, imager
            )
        baseline = partial(run_program, "import sklearn.svm")
        baseline_seconds, *durations = measure_seconds(
            run, baseline, *jobs.values(), repeats=3, warm_up=False
        )
    rows = [
        format_overhead_row(name, seconds, "`import sklearn.svm`", baseline_seconds)
        for name, seconds in zip(jobs, durations, strict=True)
    ]
    print_table("First calls", HEADER, rows)


def report_compilation(run):
    """Time the first images of one process with an empty cache, less those of the next process."""
    names, differences = [] if run.quick else FIRST_IMAGERS, []
    for _ in range(1 if run.quick else 3):
        with tempfile.TemporaryDirectory() as directory:
            job = partial(run_program, IMAGE_PROGRAM, *names, NUMBA_CACHE_DIR=directory)
            differences.append(job() - job())
    durations = np.median(differences, axis=0)
    row = ["compilation", *map(format_duration, [*durations, durations.sum()])]
    print_table("Compilation", ["", *(f"`{name}`" for name in names), "in all"], [row])


if __name__ == "__main__":
    experiments = {
        "images": report_images,
        "labels": report_prediction,
        "training": report_training,
        "jobs": report_parallel_speedup,
        "first": report_startup,
        "compilation": report_compilation,
    }
    Run("speed", __doc__, experiments).run_experiments()
