import dataclasses
from pathlib import Path
from typing import Any

import click

from cxrtool.cli import common, explain
from cxrtool.cli.hardware import hardware_options, take_hardware
from cxrtool.cli.report import lines
from cxrtool.errors import CxrError, UsageError


@common.command
@click.argument("file", type=Path, metavar="STUDY.toml")
@click.option("--dataset", metavar="NAME", help="The dataset for runs that name none.")
@click.option("--data", multiple=True, type=Path, metavar="SOURCE", help="Ingest this as that dataset.")
@click.option("--labels", multiple=True, metavar="TABLE", help="A label table for --data.")
@click.option("--out", type=Path, metavar="DIR", help="[default: reports/STUDY in the workspace]")
@click.option("--dry-run", is_flag=True, help="Check the file, and list what is cached and what is left.")
@hardware_options
def sweep(
    file: Path,
    dataset: str | None,
    data: tuple[Path, ...],
    labels: tuple[str, ...],
    out: Path | None,
    dry_run: bool,
    **options: Any,
) -> None:
    """Run a grid of runs or a mode search, then the report."""
    from cxrtool.messages import count, note
    from cxrtool.sources.choices import Choices
    from cxrtool.sources.source import source_names
    from cxrtool.stages import ingest, report, study
    from cxrtool.stages import sweep as stage
    from cxrtool.store.names import file_name

    if labels and not data:
        raise UsageError("--labels applies only with --data.")
    hardware, workspace, grid = take_hardware(options), common.workspace(), study.read(file)
    if data:
        dataset = dataset or "+".join(source_names(data))
        grid.datasets[dataset] = ingest.Request(data, Choices(labels=labels))
    if dataset and all(cell.dataset for cell in grid.cells):
        raise UsageError(f"{file} names a dataset for every run, so --data and --dataset have no use.")
    grid.cells[:] = [dataclasses.replace(cell, dataset=cell.dataset or dataset) for cell in grid.cells]

    if dry_run:
        rows = list(stage.outlook(workspace, grid))
        shown = [
            [row["run"], row["dataset"] + ("" if row["ingested"] else " (to ingest)"), row["cached"], row["left"]]
            for row in rows
        ]
        total = f"\n{count(len(rows), 'run')}, with {count(sum(row['left'] for row in rows), 'fold')} left to train."
        return common.emit({"runs": rows}, common.table(["Run", "Dataset", "Cached folds", "Left"], shown), total)

    runs, failures = stage.sweep(workspace, grid, hardware)
    finished = sorted({started.run.name for started in runs if started.run.finished})
    result = {"runs": finished, "failed": {name: explain(error) for name, error in failures.items()}}
    if finished:
        result |= report.report(workspace, finished, out or workspace.root / "reports" / file_name(grid.name))
    common.emit(result, *lines(result) if finished else ["No run has finished yet."])
    for name, error in failures.items():
        note(f"{name} failed: {explain(error)}")
    if failures:
        raise CxrError(f"{count(len(failures), 'run')} failed. The same command tries only those again.")
    return None
