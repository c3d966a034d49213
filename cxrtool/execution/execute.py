"""Running the missing folds of any number of runs, here or on a cluster."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial

from cxrtool.errors import CxrError
from cxrtool.execution import slurm, slurm_queue, workers
from cxrtool.execution.features import build_features
from cxrtool.execution.options import Hardware
from cxrtool.messages import count, listing, note, share_progress
from cxrtool.runs.job import Job
from cxrtool.runs.run import Run
from cxrtool.runs.starting import Started

type Ended = Iterator[tuple[Job, BaseException | None]]

_SHARE_FOR_PROGRESS = 0.01  # Of a core.


def execute(runs: Sequence[Started], hardware: Hardware) -> dict[str, BaseException]:
    """The failure of each run that had one. The other runs go on."""
    owners = defaultdict(list)
    missing = {}
    for started in runs:
        for job in started.jobs:
            if not job.entry.exists():
                missing[job.key] = job
                owners[job.key].append(started.run.name)
    if not missing:
        note("Every fold is cached from an earlier command, so there is nothing to train.")
        return {}

    failures: dict[str, BaseException] = {}
    try:
        for job, error in (_on_slurm if hardware.slurm else _here)(list(missing.values()), hardware):
            if error is not None:
                failures = dict.fromkeys(owners[job.key], error) | failures
    except CxrError:
        # What Slurm was given may still be running, whatever has failed here.
        _forget_empty([started for started in runs if not any(map(slurm_queue.submitted_as, started.jobs))])
        raise
    _forget_empty([started for started in runs if isinstance(failures.get(started.run.name), CxrError)])
    return failures


def _forget_empty(runs: Sequence[Started]) -> None:
    """A run that was refused before it trained anything leaves no name behind."""
    for started in runs:
        if not any(job.entry.path.exists() or any(job.scratch.glob("*.npz")) for job in started.jobs):
            Run.names(started.run.workspace).remove(started.run.name)


def _here(jobs: list[Job], hardware: Hardware) -> Ended:
    from cxrtool.execution.fold import train_fold

    find_gpus = cache(partial(workers.choose_gpus, hardware.device))  # Asking starts Keras, which a head does without.
    if hardware.device != "auto":
        find_gpus()
    alike = defaultdict(list)
    for job in jobs:
        try:
            _prepare_for(job, find_gpus)
            alike[job.threads, job.recipe.is_frozen].append(job)
        except CxrError as error:
            yield job, error
    for (threads, is_frozen), own in alike.items():
        gpus = {} if is_frozen else find_gpus()
        environments = workers.environments(len(own), threads, list(gpus), hardware.workers)
        where = f"GPU ({listing(gpus.values())})" if gpus else f"the CPU, in {count(len(environments), 'worker')}"
        note(f"Training {count(len(own), 'fold')} on {where}.")
        waiting = deque(own)
        with _progress("Training", own) as tick:
            for job, failure in workers.run(train_fold, waiting, threads, environments, tick):
                if failure is not None:  # The run's other folds would fail alike.
                    for other in list(filter(job.is_of_same_run, waiting)):
                        waiting.remove(other)
                yield job, failure


def _prepare_for(job: Job, find_gpus: Callable[[], Mapping[str, str]]) -> None:
    """What the folds share is made here, where it has every core and a bar, and not in the first fold that needs it."""
    if not job.recipe.is_frozen:
        job.components.build()
    elif not all(cache.is_complete for cache in job.features):
        job.components.build()
        gpus = find_gpus()
        build_features(job.features, "Computing features" + f" on GPU ({listing(gpus.values())})" * bool(gpus), gpus)


def _on_slurm(jobs: list[Job], hardware: Hardware) -> Ended:
    with _progress("Training on Slurm", jobs) as tick:
        yield from slurm.run(jobs, hardware, tick)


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
