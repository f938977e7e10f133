"""sdpkit changes no global state. Each test runs in a new interpreter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import sdpkit


def run_program(program, **options):
    result = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        **options,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_heavy_libraries_load_only_when_needed():
    program = """
import sys
import sdpkit
heavy = {"torch", "pyts", "ssqueezepy", "matplotlib", "numba", "sklearn"}
print(sorted(heavy & set(sys.modules)))
sdpkit.HighPassFilter().fit_transform([range(1024)])
print(sorted(heavy & set(sys.modules)))
for imager in sdpkit.STFTImager, sdpkit.SCWTImager, sdpkit.WaveletFFTFusionSDP:
    imager().fit_transform([range(1024)])
print(sorted(heavy & set(sys.modules)))
"""
    assert run_program(program).splitlines() == ["[]", "['sklearn']", "['numba', 'sklearn']"]


def test_global_state_and_input_arrays_are_unchanged():
    program = """
import logging, pickle, random
import numpy as np, scipy.linalg, threadpoolctl, torch
import sdpkit as sk

def get_state():
    root = logging.getLogger()
    return pickle.dumps([
        np.random.get_state(), random.getstate(), torch.get_rng_state().numpy(), X,
        torch.get_num_threads(), torch.is_grad_enabled(), len(root.handlers), root.level,
        [pool["num_threads"] for pool in pools.info()],
    ])

torch.set_num_threads(3)
pools = threadpoolctl.ThreadpoolController()
X = np.array(sk.make_bearing_signals(1, duration=0.2).data)
before = get_state()
sdp = sk.make_sdp_pipeline(1024).set_params(imager__n_iter=1)
dual = sk.make_dual_stream_pipeline().set_params(imager__scwt__wavelet="morlet")
for model in (sdp, dual):
    model.set_params(classifier__max_steps=2).fit(X, list("abcd")).predict(X)
print(get_state() == before)
"""
    assert run_program(program) == "True"


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    # A file with the name of each cache directory stops even root from writing there.
    package = shutil.copytree(
        Path(sdpkit.__file__).parent,
        tmp_path / "sdpkit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for directory in [package, *(path for path in package.iterdir() if path.is_dir())]:
        (directory / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG", "NUMBA"))}
    program = """
import sdpkit
images = [imager().fit_transform([range(1024)]) for imager in (sdpkit.SDPImager, sdpkit.SCWTImager)]
print(sdpkit.__file__, [image.shape for image in images])
"""
    output = run_program(program, cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "home")})
    assert output == f"{package / '__init__.py'} [(1, 1, 64, 64), (1, 1, 64, 64)]"


def test_compiled_kernels_are_kept_outside_the_package(tmp_path):
    source, ignore = Path(sdpkit.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "sdpkit", ignore=ignore)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG", "NUMBA"))}
    program = "import sdpkit; sdpkit.mirror_arms(range(9))"
    run_program(program, cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "home")})
    assert not list(package.rglob("*.nb?"))
    assert list((tmp_path / "home").rglob("*.nbi"))
