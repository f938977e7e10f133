"""A thread pool for the chunks of one array job, and a limit on BLAS threads."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import batched, chain
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

TASKS_PER_THREAD = 8  # balances the load
MAX_CHUNKS_PER_TASK = 32  # an exception or Ctrl-C waits for the running tasks


def count_workers(n_jobs: int | None) -> int:
    """Return the number of workers: None is one, and -1 one per core, whatever joblib's backend."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use None for one thread, or -1 for all cores.")
    n_workers = n_jobs or 1
    return n_workers if n_workers > 0 else max(1, n_workers + cpu_count() + 1)


def balance_chunk_size(n_items: int, max_size: int, n_jobs: int | None) -> int:
    """Return a chunk size of at most ``max_size``, or 1, that gives all workers equal work."""
    n_workers = count_workers(n_jobs)
    chunks_per_worker = math.ceil(n_items / (max(1, max_size) * n_workers))
    return math.ceil(n_items / (chunks_per_worker * n_workers))


def map_in_threads(function: Callable, chunks: Sequence[Any], n_jobs: int | None) -> list[Any]:
    """Apply ``function`` to each chunk on ``n_jobs`` threads.

    The active joblib backend is ignored, because the chunks share arrays.
    """
    n_threads = count_workers(n_jobs)
    if min(n_threads, len(chunks)) <= 1:
        return list(map(function, chunks))
    # A task is consecutive chunks, so that two threads rarely write to the same page of memory.
    task_size = min(-(-len(chunks) // (TASKS_PER_THREAD * n_threads)), MAX_CHUNKS_PER_TASK)
    tasks = batched(chunks, task_size, strict=False)
    with ThreadPoolExecutor(n_threads) as pool:
        return list(chain.from_iterable(pool.map(lambda task: list(map(function, task)), tasks)))


class _SingleBlasThread:
    """Context manager that limits BLAS to one thread, as its threads stall on a busy machine.

    The limit is process-wide, so it is reference-counted: the first thread to enter sets it, and
    the last to exit restores it.
    """

    def __init__(self) -> None:
        self.lock, self.n_entered = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_entered:
                self.limiter = _get_blas_controller().limit(limits=1)
            self.n_entered += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_entered -= 1
            if not self.n_entered:
                self.limiter.restore_original_limits()


single_blas_thread = _SingleBlasThread()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
