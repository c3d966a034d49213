"""A whole study: its datasets, its runs and their evaluations."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.sources.selection import find_classes
from cxrtool.sources.survey import survey
from cxrtool.stages import ingest, train
from cxrtool.stages import split as splitting
from cxrtool.stages.execute import Hardware, execute
from cxrtool.stages.study import Cell, Study, located
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace


def check(workspace: Workspace, study: Study) -> dict[str | None, Dataset | None]:
    """Finds every fault that shows without decoding an image. Returns the datasets, with None for those to ingest."""
    datasets: dict[str | None, Dataset | None] = {}
    classes = {}
    for name, request in study.datasets.items():
        with located(f"The dataset {name}"), ExitStack() as stack:
            datasets[name] = ingest.unchanged(workspace, name, request.key())
            if datasets[name] is None:
                found = survey(request.sources, request.choices, stack)
                classes[name] = sorted({candidate.labels[0] for candidate in found.candidates})
    for cell in study.cells:
        with located(f"The run {_name(cell)}"):
            for wanted in (cell.dataset, *cell.evaluate):
                if wanted not in datasets:
                    datasets[wanted] = Dataset.named(workspace, wanted)
            if dataset := datasets[cell.dataset]:
                cell.plan.check_against(dataset)
            else:
                request_of_run = cell.plan.request
                find_classes(
                    [*request_of_run.classes, request_of_run.positive or "*"], classes[str(cell.dataset)], "classes"
                )
    return datasets


def outlook(workspace: Workspace, study: Study) -> Iterator[dict[str, Any]]:
    """Each run's cached and missing folds. It writes nothing."""
    datasets = check(workspace, study)
    for cell in study.cells:
        dataset, design = datasets[cell.dataset], cell.plan.design
        split = dataset and splitting.existing(dataset, design)
        jobs = cell.plan.jobs(dataset, split) if dataset and split else []
        cached = sum(job.entry.exists() for job in jobs)
        folds = len(jobs) or design.repeats * (1 if design.holdout or design.by == "given" else len(design.shares))
        name = dataset.name if dataset else cell.dataset
        yield {
            "run": _name(cell),
            "dataset": name,
            "ingested": dataset is not None,
            "cached": cached,
            "left": folds - cached,
        }


def sweep(
    workspace: Workspace, study: Study, hardware: Hardware
) -> tuple[list[train.Started], dict[str, BaseException]]:
    """The runs, and the failures by name. One failure stops nothing else."""
    known = check(workspace, study)
    with workspace.in_use():
        datasets = {
            name: dataset or ingest.ingest(workspace, study.datasets[str(name)], name)
            for name, dataset in known.items()
        }
        runs, failures = [], {}
        for cell in study.cells:
            try:
                runs.append((cell, train.start(datasets[cell.dataset], cell.plan, insist_on_name=False)))
            except CxrError as error:
                failures[_name(cell)] = error
        failed: dict[str, BaseException] = {**failures, **execute([started for _, started in runs], hardware)}
        for cell, started in runs:
            for name in cell.evaluate if started.run.finished else ():
                from cxrtool.stages.evaluate import evaluate

                try:
                    evaluate(
                        started.run,
                        datasets[name],
                        cell.renames,
                        trust=[Path(each) for each in cell.plan.recipe.plugin_files],
                        separate_patients=cell.separate_patients,
                    )
                except CxrError as error:
                    failed[f"{started.run.name}@{name}"] = error
    return [started for _, started in runs], failed


def _name(cell: Cell) -> str:
    return cell.plan.request.name or cell.plan.default_name
