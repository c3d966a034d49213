"""The options that say where folds run."""

import re
import shutil
from dataclasses import dataclass
from importlib.util import find_spec

from cxrtool.errors import CxrError, UsageError
from cxrtool.options import declared, option

_USUAL_MINUTES = 240


@dataclass(frozen=True)
class Cluster:
    partition: str | None = option(None, "With --slurm, the partition to submit to.", metavar="NAME")
    account: str | None = option(None, "With --slurm, the account to charge.", metavar="NAME")
    time: str | None = option(
        None, "With --slurm, the time limit for each fold.", metavar="MINUTES|H:MM:SS", shown=str(_USUAL_MINUTES)
    )
    mem: str | None = option(
        None, "With --slurm, the memory for each fold, such as 8G.", metavar="SIZE", alias="memory"
    )
    gpus: int | None = option(None, "With --slurm, the number of GPUs for each fold.", metavar="N", least=0)
    cpus: int | None = option(
        None,
        "With --slurm, the number of cores for each fold.",
        metavar="N",
        shown="as many as it would use here",
        least=1,
    )
    no_wait: bool = option(
        False, "With --slurm, submit the jobs and do not wait. Run the same command later to get the results."
    )

    def __post_init__(self) -> None:
        _minutes(self.time)
        for flag, text in (("--partition", self.partition), ("--account", self.account), ("--mem", self.mem)):
            # They go into a job script's comments, which a line break would end.
            if text and not re.fullmatch(r"\S+", text):
                raise UsageError(f"{flag} {text!r}: Slurm allows no spaces or line breaks here.")

    @property
    def minutes(self) -> int:
        return _minutes(self.time)


@dataclass(frozen=True, kw_only=True)
class Hardware:
    device: str = option(
        "auto",
        "Where to train: cpu, gpu, or chosen GPUs as in gpu:0,1. auto takes a GPU if there is one.",
        metavar="DEVICE",
    )
    workers: int | None = option(
        None,
        "How many folds to train at the same time.",
        metavar="N",
        shown="what the cores and memory allow, or one for each GPU",
        least=1,
    )
    slurm: bool = option(False, "Train on a Slurm cluster, with one job for each fold.")
    cluster: Cluster

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|gpu(:\d+(,\d+)*)?", self.device):
            raise UsageError(f"--device {self.device}: choose auto, cpu, gpu, or some GPUs as in gpu:0,1.")
        given = [each.flag for each in declared(Cluster).values() if getattr(self.cluster, each.name)]
        if given and not self.slurm:
            raise UsageError(f"{given[0]} applies only with --slurm.")
        if self.slurm and not find_spec("submitit"):
            raise CxrError("--slurm needs the package submitit. Install it with: pip install submitit")
        if self.slurm and not shutil.which("sbatch"):
            raise CxrError("--slurm: there is no sbatch command here. Run this on a cluster's login node.")

    @property
    def gpus_a_job(self) -> int:
        return self.cluster.gpus or int(self.device.startswith("gpu"))


def _minutes(text: str | None) -> int:
    if not text or text.isdecimal():
        return int(text or _USUAL_MINUTES)
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + (seconds > 0)
    raise UsageError(f"--time {text}: give minutes, H:MM:SS or D-HH:MM:SS.")
