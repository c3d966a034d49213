"""What a workspace holds, and freeing what can be made again."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from cxrtool.errors import CxrError, Damaged
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import size_of
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace
from cxrtool.training import slurm

_NOT_CACHES = ("datasets", "shards", "folds", "scores", "staging")


def status(workspace: Workspace) -> dict[str, Any]:
    datasets, runs, evaluations = _datasets(workspace), Run.all(workspace), Evaluation.all(workspace)
    sizes = {entry: size_of(entry.path) for entry in workspace.entries()}
    needed = _needed([*datasets, *runs, *evaluations])
    caches: Counter[str] = Counter()
    for entry, size in sizes.items():
        if entry not in needed:
            caches[_describe(entry)] += size
    if unfinished := size_of(workspace.scratch("")):
        caches["unfinished work"] += unfinished
    return {
        "workspace": str(workspace.root),
        "datasets": [
            {
                "name": each.name,
                "images": len(each),
                "classes": each.classes,
                "bytes": sum(sizes.get(entry, 0) for entry in each.entries()),
            }
            for each in datasets
        ],
        "runs": [
            {
                "name": run.name,
                "dataset": run.dataset.name,
                "protocol": run.record["recipe"]["protocol"],
                "folds": len(run.folds),
                "finished_folds": sum(fold.exists() for fold in run.folds),
                "bytes": sum(sizes.get(entry, 0) for entry in (*run.folds, *run.backbones)),
            }
            for run in runs
        ],
        "evaluations": [each.name for each in evaluations],
        "caches": [{"name": name, "bytes": size} for name, size in sorted(caches.items())],
        "bytes": sum(sizes.values()) + unfinished,
    }


def clean(
    workspace: Workspace, run_names: Sequence[str], dataset_names: Sequence[str], caches: bool, dry_run: bool
) -> dict[str, int]:
    """The bytes freed, by kind. What a remaining dataset or run needs is never touched."""
    for kind, names in (("runs", run_names), ("datasets", dataset_names)):
        for name in names:
            workspace.names(kind).require(name)
    if not workspace.root.joinpath("store").exists():
        return {}
    with nullcontext() if dry_run else workspace.alone():
        if slurm.has_queued_jobs(workspace):
            raise CxrError("Slurm jobs of this workspace are queued or running. Wait for them, or cancel them.")
        runs = [run for run in Run.all(workspace) if run.name not in run_names]
        dropped = [each for each in Evaluation.all(workspace) if each.run.name in run_names]
        evaluations = [each for each in Evaluation.all(workspace) if each not in dropped]
        needed = _needed(
            [*(each for each in _datasets(workspace) if each.name not in dataset_names), *runs, *evaluations]
        )
        doomed = [
            entry for entry in workspace.entries() if entry not in needed and (caches or entry.kind in _NOT_CACHES)
        ]
        checkpoints = {f"fold-{fold.key}" for run in runs for fold in run.folds if not fold.exists()}
        leftovers = [path for path in workspace.scratch("").glob("*") if path.name not in checkpoints]
        freed: Counter[str] = Counter()
        for entry in doomed:
            freed[_describe(entry)] += size_of(entry.path)
        freed["unfinished work"] += sum(map(size_of, leftovers))
        if not dry_run:
            for kind, names in (
                ("evaluations", [each.name for each in dropped]),
                ("runs", run_names),
                ("datasets", dataset_names),
            ):
                for name in names:
                    workspace.names(kind).remove(name)
            for entry in doomed:
                entry.discard()
            _remove([*leftovers, *(path for path in workspace.root.glob("locks/*") if path.name != "gate")])
    return {kind: size for kind, size in sorted(freed.items()) if size}


def _datasets(workspace: Workspace) -> list[Dataset]:
    return [Dataset(workspace, name, record["key"]) for name, record in workspace.names("datasets").all().items()]


def _needed(owners: Iterable[Dataset | Run | Evaluation]) -> set[Entry]:
    needed: set[Entry] = set()
    for owner in owners:
        try:
            needed.update(owner.entries())
        except Damaged as error:
            raise Damaged(f"{error} Or remove {owner.name} with cxrtool clean.") from None
    return needed


def _describe(entry: Entry) -> str:
    names = {"folds": "trained folds", "scores": "evaluations", "staging": "unfinished work"}
    return "replaced or removed datasets" if entry.kind in ("datasets", "shards") else names.get(entry.kind, entry.kind)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
