"""The device that torch runs on, and its threads and random generators."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from sdpkit._utils.parallel import single_blas_thread

CPU = torch.device("cpu")
# The least work for which device="auto" predicts on a GPU, as `count_operations` counts it. One CPU
# thread does about 25e9 per second, so these are 4 ms for the transfers, and 4 s for starting CUDA.
MIN_GPU_OPERATIONS, MIN_CUDA_STARTUP_OPERATIONS = 1e8, 1e11

_GLOBAL_STATE_LOCK, _THREAD_COUNT_LOCK = threading.RLock(), threading.Lock()
_ORIGINAL_THREAD_COUNTS: list[int] = []  # one entry per active `limit_threads`


def resolve_device(name: str, required: bool = False) -> torch.device:
    """Return the named device, or the CPU if it is not available.

    ``"auto"`` is CUDA, except in a worker process: a forked one cannot use CUDA, and many workers
    together would exhaust the GPU's memory.
    """
    if name == "auto" and multiprocessing.parent_process():
        return CPU
    device = torch.device("cuda" if name == "auto" else name)
    backend = getattr(torch, device.type, None)
    if backend and backend.is_available() and (device.index or 0) < backend.device_count():
        return device
    if required and name != "auto":
        raise ValueError(
            f"device={name!r}, but torch finds no {device.type.upper()} device of that name. "
            "Use device='auto'."
        )
    return CPU


def select_prediction_device(name: str, count_operations: Callable[[], int]) -> torch.device:
    """Return :func:`resolve_device`, but for ``"auto"`` the CPU if the job is small for a GPU."""
    device = resolve_device(name)
    if name != "auto" or device == CPU:
        return device
    minimum = MIN_GPU_OPERATIONS if torch.cuda.is_initialized() else MIN_CUDA_STARTUP_OPERATIONS
    return device if count_operations() >= minimum else CPU


def to_tensor(array: np.ndarray, device: torch.device, dtype: type = np.float32) -> torch.Tensor:
    """Return a tensor on ``device``, which shares the array's memory if it can."""
    tensor = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    # CUDA has read the array when the call returns, so there is no need to wait for the GPU.
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def seed_global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and of ``device`` under a lock, and restore them afterwards.

    Unlike ``torch.manual_seed``, this touches no other device.
    """
    devices = [] if device.type == "cpu" else [device]
    with _GLOBAL_STATE_LOCK, torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if devices:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


@contextmanager
def use_deterministic_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA, restrict cuDNN to its deterministic convolutions, under a lock."""
    if device.type != "cuda":
        yield
        return
    with _GLOBAL_STATE_LOCK:
        original, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
        try:
            yield
        finally:
            torch.backends.cudnn.deterministic = original


@contextmanager
def limit_threads(n_threads: int) -> Iterator[None]:
    """Use ``n_threads`` in torch and one thread in BLAS, and restore both counts afterwards."""
    # torch's count is thread-local, but a new thread inherits the last count that any thread set.
    # So concurrent callers all restore the count that the first of them saw.
    with _THREAD_COUNT_LOCK:
        original_count = next(iter(_ORIGINAL_THREAD_COUNTS), None) or torch.get_num_threads()
        _ORIGINAL_THREAD_COUNTS.append(original_count)
    try:
        if torch.get_num_threads() != n_threads:
            torch.set_num_threads(n_threads)
        with single_blas_thread:
            yield
    finally:
        with _THREAD_COUNT_LOCK:
            if original_count != n_threads:
                torch.set_num_threads(original_count)
            _ORIGINAL_THREAD_COUNTS.pop()
