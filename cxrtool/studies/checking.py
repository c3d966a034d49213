"""What a study would do, found without decoding an image or writing a file."""

from collections.abc import Iterator
from contextlib import ExitStack

from cxrtool.ingestion.request import request_key, unchanged
from cxrtool.records import Record
from cxrtool.sources.selection import find_classes
from cxrtool.sources.survey import survey
from cxrtool.splitting.making import existing_split
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace
from cxrtool.studies.study import Study, located


class Outlook(Record, frozen=True):
    run: str
    dataset: str
    ingested: bool
    cached: int  # These two count folds.
    left: int


def check(workspace: Workspace, study: Study) -> dict[str | None, Dataset | None]:
    """Finds every fault that shows this early. Returns the datasets, with None for those to ingest."""
    datasets: dict[str | None, Dataset | None] = {}
    classes: dict[str | None, list[str]] = {}
    for name, options in study.datasets.items():
        with located(f"The dataset {name}"), ExitStack() as stack:
            datasets[name] = unchanged(workspace, name, request_key(options))
            if datasets[name] is None:
                found = survey(options.sources, options.choices, stack)
                classes[name] = sorted({candidate.labels[0] for candidate in found.candidates})
    for cell in study.cells:
        with located(f"The run {cell.plan.name}"):
            for wanted in (cell.dataset, *cell.evaluate):
                if wanted not in datasets:
                    datasets[wanted] = Dataset.named(workspace, wanted)
            if dataset := datasets[cell.dataset]:
                cell.plan.check_against(dataset)
            else:
                named = [*cell.plan.splitting.classes, cell.plan.options.positive or "*"]
                find_classes(named, classes[cell.dataset], "classes")
    return datasets


def outlook(workspace: Workspace, study: Study) -> Iterator[Outlook]:
    datasets = check(workspace, study)
    for cell in study.cells:
        dataset, splitting = datasets[cell.dataset], cell.plan.splitting
        split = existing_split(dataset, splitting) if dataset else None
        jobs = cell.plan.expected_jobs(dataset, split) if dataset and split else []
        cached = sum(job.entry.exists() for job in jobs)
        expected = splitting.repeats * (1 if splitting.holdout or splitting.by == "given" else len(splitting.shares))
        name = dataset.name if dataset else str(cell.dataset)
        yield Outlook(cell.plan.name, name, dataset is not None, cached, (len(jobs) or expected) - cached)
