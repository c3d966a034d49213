"""Threads and worker processes, sized to the cores that this process may really use."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache


@cache
def cores() -> int:
    """Cores left by CPU affinity, a container's quota, a Slurm allocation and CXRTOOL_THREADS."""
    import loky

    available: int = loky.cpu_count()
    return min(
        available, *(int(os.environ.get(name, available)) for name in ("SLURM_CPUS_PER_TASK", "CXRTOOL_THREADS"))
    )


def may_have_gpu() -> bool:
    """A quick look, which starts no library: this process was given a GPU, or NVIDIA's driver is installed."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return bool(shutil.which("nvidia-smi")) if visible is None else visible not in ("", "-1")


def thread_limits(threads: int) -> dict[str, str]:
    """The environment that holds a process's numerical libraries to a number of threads."""
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "CXRTOOL_THREADS")
    return dict.fromkeys(names, str(threads))


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 8
) -> Iterator[Result]:
    """Like `map`, on every core, with at most `ahead` results a core waiting in memory."""
    if cores() == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(function, items, buffersize=ahead * cores())
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def process_pool(workers: int, threads: int = 1, environment: Mapping[str, str] | None = None) -> Iterator[Executor]:
    """An executor of fresh processes that never outlive this one.

    loky starts them, because multiprocessing's own default, forkserver, runs the caller's script again in each.
    """
    import loky

    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
        # loky would take a backbone's memory for a leak, and restart the worker with a warning.
        env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18", **thread_limits(threads), **(environment or {})},
    )
    try:
        yield pool
    finally:
        # Every result has been collected or is no longer wanted, and TensorFlow is slow to exit by itself.
        pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
