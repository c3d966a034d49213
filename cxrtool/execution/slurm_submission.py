"""Handing jobs to Slurm, and what runs on the node."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import submitit
from threadpoolctl import threadpool_limits

from cxrtool import parallel
from cxrtool.backends import loading
from cxrtool.errors import CxrError, UsageError
from cxrtool.execution import slurm_queue, workers
from cxrtool.execution.fold import train_fold
from cxrtool.execution.options import Hardware
from cxrtool.messages import count, note
from cxrtool.runs.job import Job

# A job inherits the environment, where these describe the allocation that the command was typed in.
_OF_AN_ALLOCATION = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_TO_REACH_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
# sbatch lets a variable overrule the script. The user's other SBATCH_ variables, such as a default account, stay.
_OVERRULING = {
    "job_name": ("SBATCH_JOB_NAME", "SBATCH_ARRAY_INX", "SBATCH_WAIT"),
    "time": ("SBATCH_TIMELIMIT",),
    "partition": ("SBATCH_PARTITION",),
    "account": ("SBATCH_ACCOUNT",),
    "mem": ("SBATCH_MEM_PER_",),
    "gres": ("SBATCH_GRES", "SBATCH_GPUS"),
}


def submit(jobs: Sequence[Job], hardware: Hardware) -> None:
    cluster, folder = hardware.cluster, slurm_queue.folder(jobs[0].dataset.workspace)
    if "\n" in str(folder):
        raise UsageError(f"The workspace's path {str(folder)!r} has a line break, which no job script can hold.")
    cpus = cluster.cpus or max(job.threads for job in jobs)
    asked = {
        "job_name": slurm_queue.JOB_NAME,
        "time": cluster.minutes,
        "partition": cluster.partition,
        "account": cluster.account,
        "mem": cluster.mem,
        "gres": f"gpu:{hardware.gpus_a_job}" if hardware.gpus_a_job else None,
    }
    asked = {name: value for name, value in asked.items() if value not in (None, "")}
    executor = submitit.SlurmExecutor(folder)
    # In Slurm 22.05 and 23.02, srun does not take the count of CPUs over from sbatch.
    executor.update_parameters(**asked, ntasks_per_node=1, cpus_per_task=cpus, srun_args=[f"--cpus-per-task={cpus}"])
    for job in jobs:
        slurm_queue.forget_failure(job)
    # If this process dies before the ids are written, a fold is submitted twice, and is still stored once.
    try:
        with _hiding([prefix for name in asked for prefix in _OVERRULING[name]]):
            submitted = executor.map_array(partial(_on_node, cpus=cluster.cpus, on_gpu=bool(hardware.gpus_a_job)), jobs)
    except submitit.core.utils.FailedJobError as error:
        raise CxrError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
    for job, each in zip(jobs, submitted):
        slurm_queue.note_submission(job, each.job_id)
    array = submitted[0].job_id.partition("_")[0]
    note(f"Submitted {count(len(jobs), 'fold')} as Slurm job {array}. They go on if you leave.")


@contextmanager
def _hiding(overruling: Sequence[str]) -> Iterator[None]:
    """submitit passes the environment on whole, and its own helper would hide SLURM_CONF as well."""
    prefixes = (*_OF_AN_ALLOCATION, *overruling)
    names = [name for name in os.environ if name.startswith(prefixes) and name not in _TO_REACH_THE_CLUSTER]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _on_node(job: Job, cpus: int | None, on_gpu: bool) -> None:
    # submitit ignores SIGTERM, which would keep a cancelled job's node busy. The checkpoint is already written.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    threads = cpus or job.threads
    os.environ.update(parallel.thread_limits(threads))
    parallel.cores.cache_clear()
    try:
        if not on_gpu:
            workers.use_cpu_only()
        elif not loading.gpus():
            raise CxrError(f"The job was given a GPU, but Keras sees none. Run: {loading.how_to_install_cuda()}")
        with threadpool_limits(threads):
            train_fold(job)
    except Exception as error:
        slurm_queue.note_failure(job, str(error) or type(error).__name__)
        raise
