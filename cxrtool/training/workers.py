"""Jobs on this machine: worker processes, each of which starts Keras once and keeps one device."""

import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cxrtool import parallel
from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import warn
from cxrtool.training import backend

_BYTES_A_WORKER = 2 * 2**30
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


def check_device(device: str) -> None:
    kind, _, numbers = device.partition(":")
    if device not in ("auto", "cpu", "gpu") and not (kind == "gpu" and all(map(str.isdecimal, numbers.split(",")))):
        raise UsageError(f"--device {device}: choose auto, cpu, gpu, or some GPUs as in gpu:0,1.")


def choose_gpus(device: str) -> dict[str, str]:
    """The GPUs to use, from CUDA's id to the name. None means the CPU."""
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return {}
    with parallel.process_pool(1) as pool:  # Asked elsewhere, so that this process holds no GPU memory.
        names = pool.submit(backend.gpus).result()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = list(zip(visible.split(",") if visible else map(str, range(len(names))), names))
    wanted = [int(number) for number in device[4:].split(",")] if ":" in device else range(len(found))
    advice = 'For an NVIDIA GPU, run: pip install ".[gpu]"'
    if device != "auto" and (not found or max(wanted) >= len(found)):
        seen = f"only {len(found)}, numbered from 0" if found else f"no GPU. Use --device cpu. {advice}"
        raise CxrError(f"--device {device}: Keras sees {seen}")
    if not found:
        warn(f"NVIDIA's driver is installed, but Keras sees no GPU. {advice}")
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


def run(
    function: Callable[[Any], Any],
    jobs: deque[Any],
    threads: int,
    places: Sequence[dict[str, str]],
    tick: Callable[[], Any],
) -> Iterator[tuple[Any, BaseException | None]]:
    """Each job as it ends, with its failure if it had one. The caller may remove jobs that are still waiting."""
    with ExitStack() as stack:
        running: dict[Any, tuple[Any, Any, dict[str, str]]] = {}

        def start(place: dict[str, str], pool: Any = None) -> None:
            if jobs:
                pool = pool or stack.enter_context(parallel.process_pool(1, threads, place))
                job = jobs.popleft()
                running[pool.submit(function, job)] = job, pool, place

        for place in places:
            start(place)
        while running:
            for future in wait(running, 0.25, FIRST_COMPLETED).done:
                job, pool, place = running.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor):
                    pool, error = (
                        None,
                        CxrError(
                            "A worker was killed, probably for lack of memory. Try --workers 1 or a smaller batch_size."
                        ),
                    )
                yield job, error
                start(place, pool)
            tick()
