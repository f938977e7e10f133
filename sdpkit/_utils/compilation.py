"""numba's settings, for sdpkit's kernels and for libraries that compile on import."""

import hashlib
import importlib
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

numba_config: Any = numba.config
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}
KERNEL_SOURCE_PATTERN = re.compile(rb"import numba|from numba|@compile_")
_PYTS_IMPORT_LOCK = threading.Lock()


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` at its first call, and cache it in the user's cache directory.

    Kernels are serial and release the GIL, so that threads run them concurrently: numba's
    ``parallel=True`` changes torch's thread count and is unsafe after a fork.
    """
    kernel = numba.njit(function, nogil=True, **OPTIONS)
    with _redirect_cache(_hash_sources()) as is_writable, suppress(OSError, RuntimeError):
        if is_writable:  # otherwise each process compiles again
            kernel.enable_caching()
    return kernel


def compile_subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. They contain its code, also in their cache."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(function, **options)


@contextmanager
def _redirect_cache(name: str) -> Iterator[bool]:
    """Point numba to the subdirectory ``name`` of the user's cache, and yield if it is writable.

    By default numba caches inside the package. Those files survive ``pip uninstall``, and their
    directory then shadows a later editable install.
    """
    configured_directory = numba_config.CACHE_DIR
    directory = Path(configured_directory or user_cache_path("sdpkit") / "kernels", name)
    with suppress(OSError):
        os.makedirs(directory, exist_ok=True)
    numba_config.CACHE_DIR = str(directory)
    try:
        yield os.access(directory, os.W_OK)
    finally:
        numba_config.CACHE_DIR = configured_directory


@cache
def _hash_sources() -> str:
    """Return a digest of the modules that kernels can share.

    numba validates a cached kernel by its own file alone, and not by those of its subroutines.
    """
    package = Path(__file__).parents[1]
    paths = sorted([*package.glob("_utils/*.py"), *package.glob("signal/*.py")])
    sources = filter(KERNEL_SOURCE_PATTERN.search, map(Path.read_bytes, paths))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def import_pyts_images() -> ModuleType:
    """Import ``pyts.image`` with kernels that release the GIL, and that are cached on the disk.

    pyts sets neither option, so it would compile for many seconds in each process, and threads
    would run it one at a time. This has no effect if the program has already imported it.
    """
    if "pyts.image" in sys.modules:
        return importlib.import_module("pyts.image")
    with _PYTS_IMPORT_LOCK, _redirect_cache(f"pyts-{version('pyts')}") as is_writable:
        njit: Any = numba.njit
        patched_njit: Any = partial(njit, nogil=True, cache=is_writable)
        numba.njit = patched_njit
        try:
            return import_isolated("pyts.image")
        finally:
            numba.njit = njit


def import_isolated(name: str) -> ModuleType:
    """Import ssqueezepy or pyts, and restore the root logger and the thread counts afterwards.

    Enabling numba's cache on import raises RuntimeError if no directory is writable.
    """
    if name in sys.modules:
        return importlib.import_module(name)
    logger = logging.getLogger()
    handlers, level, cache_directory = logger.handlers[:], logger.level, numba_config.CACHE_DIR
    try:
        with threadpool_limits(None):  # sets no limit, and restores the counts on exit
            numba.get_num_threads()  # starts numba's pool now, which resets OpenMP's count
            try:
                return importlib.import_module(name)
            except RuntimeError:
                numba_config.CACHE_DIR = tempfile.mkdtemp(prefix="sdpkit-")
                return importlib.import_module(name)
    finally:
        logger.handlers[:] = handlers
        logger.setLevel(level)
        numba_config.CACHE_DIR = cache_directory
