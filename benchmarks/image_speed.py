"""The table of `benchmarks.speed` that compares the imagers with their peers."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import sdpkit as sk
from benchmarks import peers, protocols
from benchmarks.common import print_table
from benchmarks.timing import (
    HEADER,
    format_overhead_row,
    format_speedup_row,
    load_training_windows,
    measure_seconds,
)
from sdpkit.search._fitness import neg_similarity


def format_min_correlation(results, reference_results):
    """Format the least correlation of two results for one window, rounded down."""
    pairs = zip(results, reference_results, strict=False)
    minimum = min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs)
    return f"{np.floor(minimum * 1e4) / 1e4:.4f}"


def make_batched_job(function, X, batch_size):
    """Return a job that applies a peer's `function` in batches, so that they fit the CPU cache."""
    starts = range(0, len(X), batch_size)
    return lambda: [function(X[start : start + batch_size]) for start in starts]


def render_with_numpy(X):
    return peers.render_sdp_with_numpy(peers.compute_arms(X))


def render_with_matplotlib(X):
    return peers.render_sdp_with_matplotlib(peers.compute_arms(X))


def count_band_spectra(X):
    return len(peers.compute_band_spectra(X))  # discards the arrays, so that memory is reused


def time_sdp_images(run):
    X = load_training_windows(run, 8192).X
    imager, sample = sk.WaveletFFTFusionSDP().fit(X), X[:: len(X) // 5][:5]
    packets = sk.make_sdp_pipeline()["imager"].estimator.fit(X)
    job, floor = "`WaveletFFTFusionSDP()`, 8192 samples", "its floor: `wavedec` and `rfft`"
    for name, windows in [(job, X.astype(float)), ("the same, on float32", X.astype(np.float32))]:
        jobs = partial(imager.transform, windows), make_batched_job(count_band_spectra, windows, 16)
        seconds, floor_seconds = measure_seconds(run, *jobs, repeats=15) / len(X)
        yield [*format_overhead_row(name, seconds, floor, floor_seconds), ""]

    for name, render, windows in [
        ("NumPy", render_with_numpy, X[::5]),
        ("matplotlib", render_with_matplotlib, sample),
    ]:
        jobs = partial(imager.transform, X), make_batched_job(render, windows, 4)
        seconds, peer_seconds = measure_seconds(run, *jobs, repeats=5) / [len(X), len(windows)]
        correlation = format_min_correlation(imager.transform(sample), render(sample))
        yield [*format_speedup_row(job, seconds, name, peer_seconds), correlation]

    windows = X[::5]
    jobs = (
        partial(packets.transform, X),
        make_batched_job(peers.compute_packet_spectra, windows, 16),
    )
    seconds, floor_seconds = measure_seconds(run, *jobs, repeats=5) / [len(X), len(windows)]
    job, peer = "the SDP pipeline's packets, likewise", "PyWavelets' packets and `rfft` alone"
    yield [*format_speedup_row(job, seconds, peer, floor_seconds), ""]


def time_stft_images(run):
    X = load_training_windows(run, 1024).X
    imager, job = sk.STFTImager().fit(X), "`STFTImager()`, 1024 samples"
    torch_stft = partial(peers.compute_stft_with_torch, imager=imager)
    scipy_stft = partial(peers.compute_stft_with_scipy, imager=imager)
    for name, peer, batch_size in [
        ("`torch.stft`, in float32 and cache-sized batches", torch_stft, 32),
        ("SciPy, likewise", scipy_stft, 32),
        ("SciPy, in one call and float64", partial(scipy_stft, dtype=float), len(X)),
    ]:
        jobs = partial(imager.transform, X), make_batched_job(peer, X, batch_size)
        seconds, peer_seconds = measure_seconds(run, *jobs, repeats=15) / len(X)
        correlation = format_min_correlation(imager.transform(X), peer(X))
        yield [*format_speedup_row(job, seconds, name, peer_seconds), correlation]


def time_scwt_images(run):
    X = load_training_windows(run, 1024).X
    imager, sample = sk.SCWTImager().fit(X), X[:: len(X) if run.quick else 35].astype(np.float32)
    full_resolution, job = sk.SCWTImager(time_step=1).fit(X), "`SCWTImager()`, 1024 samples"
    transforms = peers.make_synchrosqueezers(imager)
    with threadpool_limits(1):  # again, for the libraries that have just been loaded
        for name, peer in transforms.items():
            jobs = partial(imager.transform, X), lambda peer=peer: list(map(peer, sample))
            seconds, peer_seconds = measure_seconds(run, *jobs) / [len(X), len(sample)]
            yield [*format_speedup_row(job, seconds, name, peer_seconds), ""]
    jobs = [partial(item.transform, X) for item in (imager, full_resolution)]
    seconds, peer_seconds = measure_seconds(run, *jobs, repeats=3) / len(X)
    correlation = format_min_correlation(*(compute() for compute in jobs))
    yield [
        *format_speedup_row(job, seconds, "itself with `time_step=1`", peer_seconds),
        correlation,
    ]


def time_cwt_images(run):
    """Time the whole image against each peer's transform alone."""
    X = load_training_windows(run, 1024).X
    imager, sample = sk.CWTImager().fit(X), X[:: len(X) if run.quick else 7].astype(np.float32)
    images = peers.select_interior(sk.CWTImager(floor_db=-200).fit_transform(sample))
    transforms, job = peers.make_wavelet_transforms(imager), "`CWTImager()`, 1024 samples"
    with threadpool_limits(1):  # again, for the libraries that have just been loaded
        for name, peer in transforms.items():
            jobs = partial(imager.transform, X), lambda peer=peer: [len(peer(x)) for x in sample]
            seconds, peer_seconds = measure_seconds(run, *jobs) / [len(X), len(sample)]
            peer_images = [peers.convert_to_scalogram(peer(x - x.mean())) for x in sample]
            correlation = format_min_correlation(images, map(peers.select_interior, peer_images))
            yield [*format_speedup_row(job, seconds, name, peer_seconds), correlation]


def time_vmd(run):
    """Compare with each installed peer. At unit variance, all have the same stopping rule."""
    X = protocols.take_first_per_class(load_training_windows(run, 2048), 1).X
    X = (X / X.std(axis=1, keepdims=True))[: 1 if run.quick else None]
    vmd, job = sk.VMD().fit(X), "`VMD()`, 2048 samples, 6 modes"
    for package in filter(find_spec, ["fast_vmdpy", "vmdpy"]):
        jobs = partial(vmd.transform, X), partial(peers.compute_variational_modes, package, X)
        correlation = format_min_correlation(*(np.concatenate(compute()) for compute in jobs))
        seconds, peer_seconds = measure_seconds(run, *jobs, repeats=3, warm_up=False) / len(X)
        name = package.replace("_", "-")
        yield [*format_speedup_row(job, seconds, name, peer_seconds), correlation]


def time_bat_search(run):
    X, y = protocols.take_first_per_class(load_training_windows(run, 8192), 1)
    options = {"n_iter": 2 if run.quick else 100, "random_state": 0}
    search = sk.BatSDPSearchCV(n_windows=1, **options)

    def search_with_numpy():
        arms, labels = peers.compute_arms(X), np.arange(len(y))

        def compute_similarity(point):
            images = peers.render_sdp_with_numpy(arms, lag=point[1], gain=point[0])
            return -neg_similarity(images.reshape(len(y), -1), labels)

        sk.bat_minimize(compute_similarity, [(20.0, 60.0), (1, 10)], **options)

    jobs = partial(search.fit, X, y), search_with_numpy
    seconds, peer_seconds = measure_seconds(run, *jobs, repeats=3)
    job = (
        f"the paper's bat search: {len(search.cv_results_['params'])} candidates, {len(X)} windows"
    )
    yield [*format_speedup_row(job, seconds, "the same with NumPy's images", peer_seconds), ""]


def report_images(run):
    benchmarks = (
        time_sdp_images,
        time_stft_images,
        time_scwt_images,
        time_cwt_images,
        time_vmd,
        time_bat_search,
    )
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = [row for benchmark in benchmarks for row in benchmark(run)]
    torch.set_num_threads(n_threads)
    print_table("Images", [*HEADER, "least correlation"], rows)
