"""Constant signals, thread counts, and the limits on memory and disk space."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit._utils import memory


def make_voting_pipeline(**_):
    last = sk.WindowVotingClassifier(LogisticRegression(max_iter=2000))
    return make_pipeline(sk.OverlapSegmenter(1024), sk.SDPImager(image_size=8, flatten=True), last)


@pytest.mark.parametrize(
    "factory",
    [
        sk.make_spectrum_pipeline,
        sk.make_dual_stream_pipeline,
        sk.make_sdp_pipeline,
        make_voting_pipeline,
    ],
)
def test_constant_rows_get_equal_probabilities_and_a_warning(signals, factory):
    model = factory(window_size=1024)
    overrides = {"classifier__max_steps": 5, "imager__n_iter": 1, "segmenter__max_windows": 3}
    model.set_params(
        **{key: value for key, value in overrides.items() if key in model.get_params()}
    )
    model.fit(signals.data, signals.target)
    with pytest.warns(UserWarning, match=r"\[1, 2\]"):
        proba = model.predict_proba([signals.data[0], np.zeros(3000), np.full(3000, 9.81)])
    np.testing.assert_allclose(proba[1:], 0.25)
    assert np.ptp(proba[0]) > 0


def test_threaded_prediction_restores_thread_counts():
    X = np.random.default_rng(0).normal(size=(4, 1, 8, 8))
    model, before = sk.DCNNClassifier(max_steps=1).fit(X, [0, 1, 0, 1]), torch.get_num_threads()
    with threadpoolctl.threadpool_limits(3, "blas"):
        torch.set_num_threads(3)
        counts = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        for _ in range(5):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(model.predict, [X] * 20))
        assert [pool["num_threads"] for pool in threadpoolctl.threadpool_info()] == counts
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 3
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    "imager", [sk.STFTImager, sk.SCWTImager, sk.WaveletFFTFusionSDP, sk.SDPImager]
)
@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 2**21), "OverlapSegmenter"), ((50_000, 3), "transposed"), ((1, 50_000, 3), "transposed")],
)
def test_imager_raises_on_unsegmented_or_transposed_input(imager, shape, message):
    with pytest.raises(ValueError, match=message):
        imager().fit_transform(np.ones(shape, np.float32))


def test_large_arrays_are_mapped_to_an_unnamed_file(signals, monkeypatch, tmp_path):
    model = sk.make_sdp_pipeline(1024, random_state=0)
    model.set_params(classifier__max_steps=3, imager__n_iter=1, segmenter__max_windows=4)
    model.set_params(imager__n_windows=1)
    X = [x[: 9000 + 10 * k] for k, x in enumerate(signals.data)]
    expected = clone(model).fit(X, signals.target).predict_proba(X)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    free_bytes = 100_000  # enough for the search's few windows, and not for the copies or images
    monkeypatch.setattr(memory, "_get_free_memory", lambda: (free_bytes, np.inf))
    np.testing.assert_array_equal(model.fit(X, signals.target).predict_proba(X), expected)
    base = model[:-1].transform(X)
    while isinstance(base.base, np.ndarray):
        base = base.base
    assert isinstance(base, np.memmap)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(memory, "_get_usable_disk_space", lambda: 1000)
    with pytest.raises(ValueError, match="the limit is"):
        model.predict(X)


@pytest.mark.parametrize("factory", [sk.make_dual_stream_pipeline, sk.make_sdp_pipeline])
@pytest.mark.parametrize("size", [1024, 8192])
def test_fit_raises_only_beyond_the_size_limit(signals, monkeypatch, factory, size):
    model = factory(size).set_params(segmenter__max_windows=2, augmenter__min_windows=0)
    model.set_params(**{"imager__n_iter": 1} if factory is sk.make_sdp_pipeline else {})
    X, y = signals.data, signals.target
    max_bytes = max(np.asarray(model[:end].fit_transform(X, y)).nbytes for end in (3, -1))
    monkeypatch.setenv("SDPKIT_MAX_GB", str(1.01 * max_bytes / 1e9))
    model[:-1].fit(X, y)
    monkeypatch.setenv("SDPKIT_MAX_GB", str(0.99 * max_bytes / 1e9))
    with pytest.raises(ValueError, match=r"would take .*SDPKIT_MAX_GB"):
        model.fit(X, y)


def test_augmenter_checks_the_size_limit_before_making_copies(monkeypatch):
    monkeypatch.setenv("SDPKIT_MAX_GB", "1e-5")
    monkeypatch.delattr("sdpkit.preprocessing._noise.generate_noise")
    with pytest.raises(ValueError, match=r"their copies would take .* n_copies"):
        sk.NoiseAugmenter(3).fit_transform(np.ones((1, 2, 1, 1000), np.float32))


@pytest.mark.parametrize(
    ("temporary_directory", "filesystem", "expected"),
    [("/tmp", "ext4", "/tmp"), ("/tmp", "tmpfs", "/var/tmp"), ("/scratch", "tmpfs", "/scratch")],
)
def test_tmpfs_is_not_used_as_disk(monkeypatch, temporary_directory, filesystem, expected):
    mounts = [SimpleNamespace(mountpoint="/tmp", fstype=filesystem)]
    monkeypatch.setattr("psutil.disk_partitions", lambda everything: mounts)
    monkeypatch.setattr("os.access", lambda path, mode: True)
    monkeypatch.setattr(tempfile, "tempdir", temporary_directory)
    assert memory._get_temporary_directory() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_size_limit_follows_rlimit_data():
    program = """
import resource, psutil, sdpkit as sk
make = sk.make_bearing_signals
limit = psutil.Process().memory_info().data + 10**8
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
make(1, duration=1000)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "would take 0.384 GB, and the limit is 0." in result.stderr
