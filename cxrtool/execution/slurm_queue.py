"""What Slurm has been given, and what it still holds."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.messages import warn_once
from cxrtool.records import parse
from cxrtool.runs.job import Job
from cxrtool.store.disk import write_json
from cxrtool.store.workspace import Workspace

JOB_NAME = "cxrtool"
_PAUSES = (1, 2, 4, 8, 16)  # Seconds between tries. A busy or restarting controller often fails to answer.


def folder(workspace: Workspace) -> Path:
    return workspace.scratch("slurm")


def note_submission(job: Job, slurm_id: str) -> None:
    write_json(_note(job, "job"), slurm_id)


def submitted_as(job: Job) -> str | None:
    return _read(_note(job, "job"))


def note_failure(job: Job, message: str) -> None:
    write_json(_note(job, "failure"), message)


def forget_failure(job: Job) -> None:
    _note(job, "failure").unlink(missing_ok=True)


def failure_of(job: Job) -> str | None:
    return _read(_note(job, "failure"))


def queued() -> set[str]:
    """The ids of cxrtool's jobs that wait or run."""
    command = ["squeue", "--noheader", "--array", "--all", f"--name={JOB_NAME}", "--format=%i"]
    # Variables such as SQUEUE_PARTITION filter the answer, and a job that they hid would be submitted again.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        answer = subprocess.run(command, capture_output=True, text=True, env=environment)
        if not answer.returncode:
            return set(answer.stdout.split())
        warn_once(f"squeue failed, and will be asked again: {answer.stderr.strip()}")
    raise CxrError(
        f"squeue failed for {sum(_PAUSES)} seconds: {answer.stderr.strip()}. "
        "The jobs go on; run this command again to follow them."
    )


def has_queued_jobs(workspace: Workspace) -> bool:
    ours = {_read(path) for path in folder(workspace).glob("*-job.json")}
    return bool(ours and shutil.which("squeue") and ours & queued())


def _note(job: Job, kind: str) -> Path:
    return folder(job.dataset.workspace) / f"{job.key}-{kind}.json"


def _read(path: Path) -> str | None:
    """A damaged note counts as none. At worst a fold is submitted twice, and is still stored once."""
    try:
        return parse(path.read_bytes(), str)
    except FileNotFoundError, ValueError:
        return None
