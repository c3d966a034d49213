"""Jobs on a Slurm cluster, over a workspace on a shared disk.

The workspace says what is finished and `squeue` what is under way, so no accounting service is needed.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.messages import count, note
from cxrtool.store.disk import write_json
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace
from cxrtool.training import backend, workers

_JOB_NAME = "cxrtool"
_MOST_SUBMISSIONS = 4
_LARGEST_ARRAY = 1000  # Slurm's default limit.
_LONGEST_PAUSE = 20


@dataclass(frozen=True)
class Cluster:
    partition: str | None = None
    minutes: int = 240
    memory: str | None = None
    gpus: int = 0
    cpus: int | None = None
    account: str | None = None
    wait: bool = True

    def check(self) -> None:
        try:
            import submitit  # noqa: F401
        except ImportError:
            raise CxrError('--slurm needs submitit. Run: pip install ".[slurm]"') from None
        if not shutil.which("sbatch"):
            raise CxrError("--slurm: there is no sbatch command here. Run this on a cluster's login node.")


@dataclass(frozen=True)
class Task:
    entry: Entry
    description: dict[str, Any]
    threads: int

    def note_path(self, kind: str) -> Path:
        return self.entry.workspace.scratch("slurm") / f"{self.entry.key}-{kind}.json"

    def read(self, kind: str) -> Any:
        return _read_note(self.note_path(kind))


def run(
    function: Callable[[dict[str, Any]], None], tasks: Sequence[Task], cluster: Cluster, tick: Callable[[], Any]
) -> Iterator[tuple[Task, CxrError | None]]:
    """Each task as it ends. Those that Slurm drops are submitted again, and resume."""
    workspace = tasks[0].entry.workspace
    submissions: Counter[str] = Counter()
    waiting, pause, first_look = list(tasks), 0.5, True
    while waiting:
        ended: dict[str, CxrError | None] = {}
        with workspace.lock("slurm"):
            queued = _queued()  # Asked first: a job that has left the queue has written all that it will.
            idle = []
            for task in waiting:
                key = task.entry.key
                if task.entry.exists():
                    ended[key] = None
                elif task.read("job") in queued:
                    continue
                elif not first_look and (failure := task.read("failure")):
                    ended[key] = CxrError(failure)
                elif submissions[key] >= _MOST_SUBMISSIONS:
                    ended[key] = CxrError(
                        f"Slurm ended job {task.read('job')} unfinished, {_MOST_SUBMISSIONS} times. See its log in "
                        f"{workspace.scratch('slurm')}, and try more --time or --mem."
                    )
                else:
                    idle.append(task)
            for start in range(0, len(idle), _LARGEST_ARRAY):
                _submit(function, idle[start : start + _LARGEST_ARRAY], cluster, workspace)
            submissions.update(task.entry.key for task in idle)
        if first_look and (earlier := len(waiting) - len(idle) - len(ended)):
            note(f"{count(earlier, 'fold')} already in Slurm's queue.")
        yield from ((task, ended[task.entry.key]) for task in waiting if task.entry.key in ended)
        waiting, first_look = [task for task in waiting if task.entry.key not in ended], False
        if not cluster.wait:
            return
        tick()
        time.sleep(pause if waiting else 0)
        pause = min(1.05 * pause, _LONGEST_PAUSE)


def has_queued_jobs(workspace: Workspace) -> bool:
    ours = {_read_note(path) for path in workspace.scratch("slurm").glob("*-job.json")}
    return bool(ours and shutil.which("squeue") and ours & _queued())


def _read_note(path: Path) -> str | None:
    """A damaged note counts as none. At worst a fold is submitted twice, and its lock still trains it once."""
    try:
        return str(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError:
        return None


def _queued() -> set[str]:
    command = ["squeue", "--noheader", "--array", "--all", f"--name={_JOB_NAME}", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise CxrError(
            f"squeue failed: {answer.stderr.strip()}. The jobs go on; run this command again to follow them."
        )
    return set(answer.stdout.split())


def _submit(function: Callable[..., None], tasks: Sequence[Task], cluster: Cluster, workspace: Workspace) -> None:
    import submitit

    executor = submitit.SlurmExecutor(workspace.scratch("slurm"))
    options = {"partition": cluster.partition, "mem": cluster.memory, "account": cluster.account}
    executor.update_parameters(
        job_name=_JOB_NAME,
        time=cluster.minutes,
        cpus_per_task=cluster.cpus or max(task.threads for task in tasks),
        ntasks_per_node=1,
        **({"gres": f"gpu:{cluster.gpus}"} if cluster.gpus else {}),
        **{name: value for name, value in options.items() if value},
    )
    for task in tasks:
        task.note_path("failure").unlink(missing_ok=True)
    # If this process dies before the ids are written, a fold is submitted twice, and its lock still trains it once.
    try:
        jobs = executor.map_array(_Job(function, cluster), [task.description for task in tasks], tasks)
    except submitit.core.utils.FailedJobError as error:
        raise CxrError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
    for task, job in zip(tasks, jobs):
        write_json(task.note_path("job"), job.job_id)
    note(
        f"Submitted {count(len(tasks), 'fold')} as Slurm job {jobs[0].job_id.partition('_')[0]}. "
        "They go on if you leave."
    )


@dataclass(frozen=True)
class _Job:
    function: Callable[[dict[str, Any]], None]
    cluster: Cluster

    def __call__(self, description: dict[str, Any], task: Task) -> None:
        from threadpoolctl import threadpool_limits

        # submitit ignores SIGTERM, which would keep a cancelled job's node busy. The checkpoint is already written.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        threads = self.cluster.cpus or task.threads
        os.environ.update(parallel.thread_limits(threads))
        parallel.cores.cache_clear()
        try:
            if not self.cluster.gpus:
                workers.use_cpu_only()
            elif not backend.gpus():
                raise CxrError('The job was given a GPU, but Keras sees none. Run: pip install ".[gpu]"')
            with threadpool_limits(threads):
                self.function(description)
        except Exception as error:
            write_json(task.note_path("failure"), str(error) or type(error).__name__)
            raise
