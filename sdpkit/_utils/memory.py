"""Size limits for arrays, and disk-backed allocation of those that exceed the memory.

Each function takes the array's ``shape`` and ``dtype``. For the error message, ``item_name`` says
what the first axis counts (such as ``"windows"``), and ``hint`` how to make the array smaller.
"""

import math
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

MIN_CHECKED_BYTES = 2**25  # smaller arrays are allocated without querying the system
MAX_MEMORY_FRACTION = 0.25  # a larger array goes to the disk, since later steps need memory too
MAX_DISK_FRACTION = 0.8
CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

type Shape = tuple[int, ...]


def check_memory_available(shape: Shape, dtype: DTypeLike, item_name: str, hint: str) -> None:
    """Raise ValueError if the array exceeds the free memory, or ``SDPKIT_MAX_GB`` if set."""
    n_bytes = _count_bytes(shape, dtype)
    available = math.inf if n_bytes < MIN_CHECKED_BYTES else min(_get_free_memory())
    _check_size(shape[0], n_bytes, available, item_name, hint)


def check_storage_available(shape: Shape, dtype: DTypeLike, item_name: str, hint: str) -> None:
    """Raise ValueError if the array fits neither in memory nor on the disk."""
    n_bytes, available = _count_bytes(shape, dtype), math.inf
    if n_bytes >= MIN_CHECKED_BYTES:
        memory, address_space = _get_free_memory()
        available = min(max(memory, _get_usable_disk_space()), address_space)
    _check_size(shape[0], n_bytes, available, item_name, hint)


def allocate_array(shape: Shape, dtype: DTypeLike, item_name: str, hint: str) -> np.ndarray:
    """Return an uninitialised array, memory-mapped if it is large for the free memory.

    The temporary file has no name, so it disappears however the process ends.
    """
    check_storage_available(shape, dtype, item_name, hint)
    n_bytes = _count_bytes(shape, dtype)
    if n_bytes < MIN_CHECKED_BYTES or not (
        MAX_MEMORY_FRACTION * _get_free_memory()[0] <= n_bytes <= _get_usable_disk_space()
    ):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=_get_temporary_directory()) as file:
        if hasattr(os, "posix_fallocate"):  # otherwise a disk that fills up later causes SIGBUS
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.asarray(np.memmap(file, dtype, "w+", shape=tuple(map(int, shape))))


@cache
def raise_malloc_trim_threshold() -> None:
    """Stop glibc from returning each chunk's temporary arrays to the operating system.

    Its threshold is twice the largest block freed so far, so a new process would spend longer on
    page faults than on the chunks. Freeing one large, untouched block raises it at no cost.
    """
    np.empty(30 * 2**20, np.uint8)


def _count_bytes(shape: Shape, dtype: DTypeLike) -> int:
    return math.prod(map(int, shape)) * np.dtype(dtype).itemsize


def _check_size(n_items: int, n_bytes: int, available: float, item_name: str, hint: str) -> None:
    limit_gb = float(os.environ.get("SDPKIT_MAX_GB", available / 1e9))
    if n_bytes / 1e9 > limit_gb:
        raise ValueError(
            f"{n_items:,} {item_name} would take {n_bytes / 1e9:,.4g} GB, and the limit is "
            f"{limit_gb:,.4g} GB. {hint} The environment variable SDPKIT_MAX_GB sets another limit."
        )


def _get_free_memory() -> tuple[float, float]:
    """Return the process's free memory and free address space, in bytes."""
    import psutil

    process = psutil.Process()
    usage, limits = process.memory_info(), [psutil.virtual_memory().available]
    address_space = math.inf
    for path in map(Path, CGROUP_LIMIT_PATHS):  # a container's limit
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            limits.append(int(limit) - (usage.rss - usage.shared))
    if hasattr(process, "rlimit"):
        if (limit := process.rlimit(psutil.RLIMIT_DATA)[0]) != psutil.RLIM_INFINITY:
            limits.append(limit - usage.data)
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            address_space = limit - usage.vms
    return min(limits), address_space


def _get_temporary_directory() -> str:
    """Return the temporary directory, or ``/var/tmp`` where ``/tmp`` is a tmpfs in memory."""
    import psutil

    directory = tempfile.gettempdir()
    mounts = {(mount.mountpoint, mount.fstype) for mount in psutil.disk_partitions(True)}
    is_in_memory = directory == "/tmp" and (directory, "tmpfs") in mounts
    return "/var/tmp" if is_in_memory and os.access("/var/tmp", os.W_OK) else directory


def _get_usable_disk_space() -> float:
    try:
        return MAX_DISK_FRACTION * shutil.disk_usage(_get_temporary_directory()).free
    except OSError:  # no temporary directory is writable
        return 0
