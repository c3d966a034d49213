"""The options that say where folds run."""

import re
from typing import TYPE_CHECKING, Any

import click

from cxrtool.cli import common
from cxrtool.errors import UsageError

if TYPE_CHECKING:
    from cxrtool.stages.execute import Hardware

hardware_options = common.options(
    click.option("--device", default="auto", show_default=True, help="auto, cpu, gpu, or some GPUs as in gpu:0,1."),
    click.option(
        "--workers", type=click.IntRange(1), help="Folds at once. [default: by cores and memory, or one a GPU]"
    ),
    click.option("--slurm", is_flag=True, help="Submit the missing folds as a Slurm job array."),
    click.option("--partition", help="Slurm's partition."),
    click.option("--account", help="Slurm's account."),
    click.option("--time", metavar="MINUTES|H:MM:SS", help="Slurm's limit for a fold. [default: 240]"),
    click.option("--mem", "--memory", "memory", metavar="SIZE", help="Slurm's memory for a fold, such as 8G."),
    click.option("--gpus", type=click.IntRange(0), help="Slurm's GPUs for a fold."),
    click.option("--cpus", type=click.IntRange(1), help="Slurm's cores for a fold. [default: as in a local run]"),
    click.option("--no-wait", is_flag=True, help="Submit to Slurm and leave. The same command picks the jobs up."),
)


def take_hardware(options: dict[str, Any]) -> Hardware:
    """Removes its own options."""
    from cxrtool.stages.execute import Hardware
    from cxrtool.training.slurm import Cluster

    device, workers = options.pop("device"), options.pop("workers")
    own = {name: options.pop(name) for name in ("partition", "account", "time", "memory", "gpus", "cpus", "no_wait")}
    if not options.pop("slurm"):
        if given := [name for name, value in own.items() if value]:
            raise UsageError(f"--{given[0].replace('_', '-')} applies only with --slurm.")
        return Hardware(device, workers)
    gpus = own["gpus"] or int(device.startswith("gpu"))
    minutes = _minutes(own["time"] or "240")
    return Hardware(
        device,
        workers,
        Cluster(own["partition"], minutes, own["memory"], gpus, own["cpus"], own["account"], not own["no_wait"]),
    )


def _minutes(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + (seconds > 0)
    raise UsageError(f"--time {text}: give minutes, H:MM:SS or D-HH:MM:SS.")
