"""The tables of `benchmarks.scaling` on the peak memory of a process, and on its limits (Linux)."""

import ctypes
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import sdpkit as sk
from benchmarks.common import limit_training, print_table
from benchmarks.timing import format_duration

FS, RPM = 12_000, 1800
NETWORK_FACTORIES = {"dual stream": sk.make_dual_stream_pipeline, "SDP": sk.make_sdp_pipeline}
RECORDING_SIZE = 52_800  # samples, for 100 windows of the dual stream
GB = 10**9


def make_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def make_labeled_rows(n_rows=20, n_channels=1, n_times=12_000, n_classes=2):
    """Return white noise plus a tone whose frequency depends on the class, and the labels."""
    y = np.arange(n_rows) % n_classes
    tones = np.sin(np.arange(n_times) * (0.3 + 2 * y[:, None, None] / n_classes))
    return (make_noise(n_rows, n_channels, n_times) + tones).astype(np.float32), y


def read_peak_resident_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def measure_process(job):
    """Return the CPU seconds of `job()`, and the resident bytes before it and at its peak."""
    ctypes.CDLL(None).malloc_trim(0)  # or the job reuses free memory that is still resident
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_bytes, start = read_peak_resident_bytes(), time.process_time()
    job()
    return time.process_time() - start, initial_bytes, read_peak_resident_bytes()


def call_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def make_recording_jobs(x, orders, directory):
    """Return the jobs on the signal `x`, by name."""
    path = Path(directory, f"{len(x)}.jsonl")
    table = pd.DataFrame({"time_s": np.arange(len(x)) / FS, "x": x})
    table.to_json(path, orient="records", lines=True)
    diagnosis = sk.diagnose(sk.FaultFrequencyClassifier(orders=orders, rpm=RPM), x, FS, unit="g")
    indicators = sk.ConditionIndicators(FS, rpm=RPM, unit="g")
    return {
        "`estimate_rpm`": partial(sk.estimate_rpm, x, FS, RPM),
        "`envelope_spectrum`": partial(sk.envelope_spectrum, x, FS, rpm=RPM),
        "`ConditionIndicators`": partial(indicators.fit_transform, x[None]),
        "`to_html` of a diagnosis": partial(diagnosis.to_html, Path(directory, "report.html")),
        "`read_recording` of JSON Lines": partial(sk.read_recording, path),
    }


def report_long_recordings(run):
    """Run each job on one minute, and on ten minutes, of a simulated fault in float64."""
    simulate = partial(sk.make_bearing_signals, 1, faults=["outer"], fs=FS, rpm=RPM, random_state=0)
    data = simulate(duration=2 if run.quick else 60)
    short = np.array(data.data[0], float)
    long, rows = np.tile(short, 1 if run.quick else 10), []
    with tempfile.TemporaryDirectory() as directory:
        signals = short[: 2 * FS], short, long
        jobs = [make_recording_jobs(x, data.orders[0], directory) for x in signals]
        for name in jobs[0]:
            _, (short_seconds, *_), (seconds, initial_bytes, peak_bytes) = (
                measure_process(jobs_by_name[name]) for jobs_by_name in jobs
            )
            ratios = seconds / short_seconds, (peak_bytes - initial_bytes) / long.nbytes
            rows.append([name, format_duration(seconds), *(f"{ratio:.1f}" for ratio in ratios)])
    header = ["job", "CPU time", "over that of one minute", "peak memory over the signal's size"]
    print_table("Ten minutes of signal", header, rows)


def measure_network_fit(factory, quick=False):
    """Return `measure_process` of a fit, after a warm-up that loads all libraries."""
    X, y = make_labeled_rows(4 if quick else 160, n_times=2 * FS, n_classes=4)
    limit_training(factory(), True).fit(X[:4], y[:4])
    return measure_process(partial(limit_training(factory(random_state=0), quick).fit, X, y))


def report_network_memory(run):
    rows = []
    for name, factory in NETWORK_FACTORIES.items():
        if run.quick:
            seconds, initial_bytes, peak_bytes = measure_network_fit(factory, True)
        else:
            seconds, initial_bytes, peak_bytes = call_in_new_process(measure_network_fit, factory)
        sizes = (f"{size / 1e6:,.0f} MB" for size in (peak_bytes - initial_bytes, peak_bytes))
        rows.append([name, format_duration(seconds), *sizes])
    header = ["pipeline", "CPU time", "peak memory that the fit adds", "of the whole process"]
    print_table("Fitting on 160 rows", header, rows)


def time_fits_under_limit(n_recordings):
    """Return the images' gigabytes, and the seconds per window without and with a memory limit."""
    X, y = make_labeled_rows(n_recordings, n_times=RECORDING_SIZE, n_classes=4)
    limit_training(sk.make_dual_stream_pipeline(), True).fit(X[:4], y[:4])  # warm up
    n_windows = 4 * 100 * n_recordings  # including the augmented copies
    image_bytes = n_windows * 2 * 256 * 16 * 2  # two float16 planes
    limits = resource.RLIM_INFINITY, psutil.Process().memory_info().data + image_bytes * 3 // 4
    durations = []
    for limit in limits:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        start = time.perf_counter()
        sk.make_dual_stream_pipeline(random_state=0).fit(X, y)
        durations.append((time.perf_counter() - start) / n_windows)
    return image_bytes / GB, *durations


def time_size_errors(limit_bytes):
    """Return the seconds until each pipeline's fit on 1 GB raises, under an address-space limit."""
    X, y = make_labeled_rows(48, n_times=RECORDING_SIZE, n_classes=4)
    X, y, durations = np.tile(X, (100, 1, 1)), np.tile(y, 100), []
    models = [factory() for factory in NETWORK_FACTORIES.values()]
    resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
    for model in models:
        start = time.perf_counter()
        try:
            model.fit(X, y)
        except ValueError as error:
            if "SDPKIT_MAX_GB" not in str(error):
                raise
            durations.append(time.perf_counter() - start)
        else:
            raise AssertionError(f"fit must raise ValueError at limit_bytes={limit_bytes}.")
    return durations


def report_memory_limits(run):
    if run.quick:  # the limits need a new process and a gigabyte of input
        return
    image_gb, in_memory, on_disk = call_in_new_process(time_fits_under_limit, 80)
    job = f"the dual stream's fit, per window of {image_gb:.1f} GB of images"
    rows = [
        [f"{job} in memory", format_duration(in_memory)],
        ["the same, with free memory for three quarters of them", format_duration(on_disk)],
    ]
    durations = call_in_new_process(time_size_errors, 8 * GB)
    for name, seconds in zip(NETWORK_FACTORIES, durations, strict=True):
        job = f"{name}: the size error for 1 GB of recordings, in 8 GB of address space"
        rows.append([job, format_duration(seconds)])
    print_table("Beyond the memory", ["job", "time"], rows)
