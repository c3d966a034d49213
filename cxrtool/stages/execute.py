"""Running the missing folds of any number of runs, here or on a cluster."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.messages import count, listing, note, share_progress
from cxrtool.stages import fold
from cxrtool.stages.decompose import Cache
from cxrtool.stages.job import Job
from cxrtool.stages.train import Started
from cxrtool.training import slurm, workers

Outcomes = Iterator[tuple[Job, BaseException | None]]

_SHARE_FOR_PROGRESS = 0.01  # Of a core.


@dataclass(frozen=True)
class Hardware:
    device: str = "auto"
    workers: int | None = None
    cluster: slurm.Cluster | None = None

    def __post_init__(self) -> None:
        workers.check_device(self.device)
        if self.cluster:
            self.cluster.check()


def execute(runs: Sequence[Started], hardware: Hardware) -> dict[str, BaseException]:
    """The failure of each run that had one. The other runs go on."""
    owners = defaultdict(list)
    missing = {}
    for started in runs:
        for job in started.jobs:
            if not job.entry.exists():
                missing[job.entry.key] = job
                owners[job.entry.key].append(started.run.name)
    if not missing:
        note("Every fold is cached: nothing to train.")
        return {}

    failures: dict[str, BaseException] = {}
    jobs = list(missing.values())
    try:
        outcomes = _on_cluster(jobs, hardware.cluster) if hardware.cluster else _here(jobs, hardware)
        for job, error in outcomes:
            if error is not None:
                failures = dict.fromkeys(owners[job.entry.key], error) | failures
    except CxrError:
        _forget_empty(runs)
        raise
    _forget_empty([started for started in runs if isinstance(failures.get(started.run.name), CxrError)])
    return failures


def _forget_empty(runs: Sequence[Started]) -> None:
    """A run that was refused before it trained anything leaves no name behind."""
    for started in runs:
        if not any(job.entry.path.exists() or any(job.scratch.glob("*.npz")) for job in started.jobs):
            started.run.workspace.names("runs").remove(started.run.name)


def _here(jobs: list[Job], hardware: Hardware) -> Outcomes:
    gpus = workers.choose_gpus(hardware.device)
    by_threads = defaultdict(list)
    for job in jobs:
        try:
            _decompose_for(job)
            by_threads[job.threads].append(job)
        except CxrError as error:
            yield job, error
    for threads, own in by_threads.items():
        places = workers.environments(len(own), threads, list(gpus), hardware.workers)
        where = f"GPU ({listing(gpus.values())})" if gpus else f"the CPU, in {count(len(places), 'worker')}"
        note(f"Training {count(len(own), 'fold')} on {where}.")
        by_key = {job.entry.key: job for job in own}
        waiting = deque((key, job.describe()) for key, job in by_key.items())
        with _progress("Training", own) as tick:
            for (key, _), failure in workers.run(_work, waiting, threads, places, tick):
                if failure is not None:  # The run's other folds would fail alike.
                    for other in [each for each in waiting if _same_run(by_key[each[0]], by_key[key])]:
                        waiting.remove(other)
                yield by_key[key], failure


def _work(task: tuple[str, dict[str, Any]]) -> None:
    fold.run(task[1])


def _same_run(first: Job, second: Job) -> bool:
    return (first.split, first.recipe, first.seed) == (second.split, second.recipe, second.seed)


def _decompose_for(job: Job) -> None:
    """Here, where it has every core and a bar, and not in the first worker that needs it."""
    if not job.recipe.frozen or not all(features.cached for features in job.features):
        Cache(job.dataset, job.recipe.input.method, job.recipe.input.size).build()


def _on_cluster(jobs: list[Job], cluster: slurm.Cluster) -> Outcomes:
    by_key = {job.entry.key: job for job in jobs}
    tasks = [slurm.Task(job.entry, job.describe(), job.threads) for job in jobs]
    with _progress("Training on Slurm", jobs) as tick:
        for task, error in slurm.run(fold.run, tasks, cluster, tick):
            yield by_key[task.entry.key], error


@contextmanager
def _progress(description: str, jobs: Sequence[Job]) -> Iterator[Callable[[], None]]:
    """A function that moves the bar. A large study has thousands of files to look at, so it paces itself."""
    shares, due = [0.0] * len(jobs), 0.0

    def look() -> None:
        shares[:] = [share if share == 1 else max(share, job.progress()) for share, job in zip(shares, jobs)]
        bar.update(sum(shares) - bar.n)

    def tick() -> None:
        nonlocal due
        if time.monotonic() >= due:
            before = time.thread_time()
            look()
            due = time.monotonic() + (time.thread_time() - before) / _SHARE_FOR_PROGRESS

    with share_progress(description, len(jobs), "fold") as bar:
        yield tick
        look()
