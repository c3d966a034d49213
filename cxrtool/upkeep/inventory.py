"""A workspace's datasets, runs and caches, with their sizes."""

from collections import Counter
from collections.abc import Iterable

from cxrtool.errors import Damaged
from cxrtool.messages import listing, warn
from cxrtool.records import Record
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import size_of
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace

UNFINISHED = "unfinished work"


class StoredDataset(Record, frozen=True):
    name: str
    images: int
    classes: list[str]
    bytes: int


class StoredRun(Record, frozen=True):
    name: str
    dataset: str
    protocol: str
    folds: int
    finished_folds: int
    bytes: int


class StoredCache(Record, frozen=True):
    name: str
    bytes: int


class Inventory(Record, frozen=True):
    workspace: str
    datasets: list[StoredDataset]
    runs: list[StoredRun]
    evaluations: list[str]
    caches: list[StoredCache]
    bytes: int


def take_inventory(workspace: Workspace) -> Inventory:
    datasets, runs, evaluations = Dataset.all(workspace), Run.all(workspace), Evaluation.all(workspace)
    sizes = Counter({entry: size_of(entry.path) for entry in Entry.all(workspace)})
    needed, damaged = needed_by([*datasets, *runs, *evaluations])
    if damaged:
        warn(
            f"The dataset record of {listing(damaged)} is damaged. Restore it from a backup, or ingest and train again."
        )
    caches: Counter[str] = Counter()
    for entry in sizes.keys() - needed:
        caches[describe(entry)] += sizes[entry]
    if unfinished := sum(map(size_of, workspace.leftovers())):
        caches[UNFINISHED] += unfinished

    def stored_dataset(dataset: Dataset) -> StoredDataset:
        return StoredDataset(dataset.name, len(dataset), dataset.classes, sum(sizes[e] for e in dataset.entries()))

    def stored_run(run: Run) -> StoredRun:
        finished, size = sum(fold.entry.exists() for fold in run.folds), sum(sizes[e] for e in run.own_entries())
        protocol = run.record.recipe.protocol if run.record.recipe else "trained elsewhere"
        return StoredRun(run.name, run.dataset.name, protocol, len(run.folds), finished, size)

    return Inventory(
        workspace=str(workspace.root),
        datasets=list(map(stored_dataset, datasets)),
        runs=list(map(stored_run, runs)),
        evaluations=[each.name for each in evaluations],
        caches=[StoredCache(name, size) for name, size in sorted(caches.items())],
        bytes=sizes.total() + unfinished,
    )


def needed_by(owners: Iterable[Dataset | Run | Evaluation]) -> tuple[set[Entry], list[str]]:
    """What they need, and the names of those that are too damaged to say."""
    needed, damaged = set(), []
    for owner in owners:
        try:
            needed |= set(owner.entries())
        except Damaged:
            damaged.append(owner.name)
    return needed, damaged


def describe(entry: Entry) -> str:
    names = {"folds": "trained folds", "scores": "evaluations", "staging": UNFINISHED}
    return "replaced or removed datasets" if entry.kind in ("datasets", "shards") else names.get(entry.kind, entry.kind)
