"""Jobs on this machine: worker processes, each of which starts Keras once and keeps one device."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path

from cxrtool import parallel
from cxrtool.backends import loading
from cxrtool.errors import CxrError
from cxrtool.messages import warn

_BYTES_A_WORKER = 2 * 2**30
_KILLED = "A worker was killed, probably for lack of memory. Try --workers 1 or a smaller batch_size."
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


def choose_gpus(device: str) -> dict[str, str]:
    """The GPUs to use, from CUDA's id to the name. None means the CPU."""
    if device == "cpu" or (device == "auto" and not parallel.may_have_gpu()):
        return {}
    with parallel.process_pool(1) as pool:  # Asked elsewhere, so that this process holds no GPU memory.
        names = pool.submit(loading.gpus).result()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = list(zip(visible.split(",") if visible else map(str, range(len(names))), names))
    wanted = [int(number) for number in device[4:].split(",")] if ":" in device else range(len(found))
    advice = f"For an NVIDIA GPU, run: {loading.how_to_install_cuda()}"
    if device != "auto" and (not found or max(wanted) >= len(found)):
        seen = f"only {len(found)}, numbered from 0" if found else f"no GPU. Use --device cpu. {advice}"
        raise CxrError(f"--device {device}: Keras sees {seen}")
    if not found:
        warn(f"This machine seems to have a GPU, but Keras sees none. {advice}")
    return dict(found[number] for number in wanted)


def use_cpu_only() -> None:
    os.environ.update(_CPU_ONLY)


def cpu_workers(jobs: int, threads: int) -> int:
    """Enough that no core idles in the last round: five folds on two cores end sooner with three than with two."""
    slots = max(1, parallel.cores() // threads)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(math.ceil(jobs / max(1, jobs // slots)), memory // _BYTES_A_WORKER))


def environments(jobs: int, threads: int, gpus: Sequence[str], workers: int | None) -> list[dict[str, str]]:
    """One for each worker."""
    if gpus:
        return [{"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} for at in range(min(jobs, workers or len(gpus)))]
    return [_CPU_ONLY] * min(jobs, workers or cpu_workers(jobs, threads))


def run[Work](
    function: Callable[[Work], object],
    jobs: deque[Work],
    threads: int,
    environments: Sequence[dict[str, str]],
    tick: Callable[[], object],
) -> Iterator[tuple[Work, BaseException | None]]:
    """Each job as it ends, with its failure if it had one. The caller may remove jobs that are still waiting."""
    with ExitStack() as stack:
        running: dict[Future[object], tuple[Work, Executor, dict[str, str]]] = {}

        def start(environment: dict[str, str], pool: Executor | None = None) -> None:
            if jobs:
                pool = pool or stack.enter_context(parallel.process_pool(1, threads, environment))
                job = jobs.popleft()
                running[pool.submit(function, job)] = job, pool, environment

        for environment in environments:
            start(environment)
        while running:
            for future in wait(running, 0.25, FIRST_COMPLETED).done:
                job, pool, environment = running.pop(future)
                was_killed = isinstance(future.exception(), BrokenExecutor)
                yield job, CxrError(_KILLED) if was_killed else future.exception()
                start(environment, None if was_killed else pool)
            tick()
