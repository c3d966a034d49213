"""What a workspace holds, and freeing what can be made again."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from cxrtool.errors import CxrError, Damaged
from cxrtool.messages import listing, warn
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.store import names
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import size_of
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace
from cxrtool.training import slurm

_NOT_CACHES = ("datasets", "shards", "folds", "scores", "staging")
_MAY_BE_NEEDED = ("datasets", "shards", "splits", "folds", "scores", "backbones")


def status(workspace: Workspace) -> dict[str, Any]:
    datasets, runs, evaluations = Dataset.all(workspace), Run.all(workspace), Evaluation.all(workspace)
    sizes = {entry: size_of(entry.path) for entry in workspace.entries()}
    needed, damaged = _needed([*datasets, *runs, *evaluations])
    if damaged:
        warn(
            f"The dataset record of {listing(damaged)} is damaged. Restore it from a backup, or ingest and train again."
        )
    caches: Counter[str] = Counter()
    for entry, size in sizes.items():
        if entry not in needed:
            caches[_describe(entry)] += size
    if unfinished := sum(map(size_of, workspace.leftovers())):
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
    for kind, wanted in (("runs", run_names), ("datasets", dataset_names)):
        for name in wanted:
            workspace.names(kind).require(name)
    if not workspace.root.joinpath("store").exists():
        return {}
    with nullcontext() if dry_run else workspace.alone():
        if slurm.has_queued_jobs(workspace):
            raise CxrError("Slurm jobs of this workspace are queued or running. Wait for them, or cancel them.")
        runs = [run for run in Run.all(workspace) if run.name not in run_names]
        dropped = [each for each in Evaluation.all(workspace) if each.run.name in run_names]
        evaluations = [each for each in Evaluation.all(workspace) if each not in dropped]
        needed, damaged = _needed(
            [*(each for each in Dataset.all(workspace) if each.name not in dataset_names), *runs, *evaluations]
        )
        # Folds that no run names may be those of a lost record, and the same train command finds them again.
        named_folds = {fold for run in Run.all(workspace) if run.name in run_names for fold in run.folds}
        unused = [
            entry for entry in workspace.entries() if entry not in needed and (caches or entry.kind in _NOT_CACHES)
        ]
        doomed = [entry for entry in unused if entry.kind != "folds" or entry in named_folds]
        checkpoints = {f"fold-{fold.key}" for run in runs for fold in run.folds if not fold.exists()}
        leftovers = [path for path in workspace.leftovers() if path.name not in checkpoints]
        damaged += [str(path) for kind in names.KINDS for path in workspace.names(kind).damaged()]
        if damaged:
            warn(f"Only caches are freed, because {listing(damaged, 3)} is damaged and may need the rest.")
            doomed = [entry for entry in doomed if entry.kind not in _MAY_BE_NEEDED]
            leftovers = [path for path in leftovers if not path.name.startswith("fold-")]
        freed: Counter[str] = Counter()
        for entry in doomed:
            freed[_describe(entry)] += size_of(entry.path)
        freed["unfinished work"] += sum(map(size_of, leftovers))
        if not dry_run:
            for kind, removed in (
                ("evaluations", [each.name for each in dropped]),
                ("runs", run_names),
                ("datasets", dataset_names),
            ):
                for name in removed:
                    workspace.names(kind).remove(name)
            for entry in doomed:
                entry.discard()
            _remove([*leftovers, *workspace.used_locks()])
    return {kind: size for kind, size in sorted(freed.items()) if size}


def _needed(owners: Iterable[Dataset | Run | Evaluation]) -> tuple[set[Entry], list[str]]:
    """What they need, and the names of those that are too damaged to say."""
    needed, damaged = set(), []
    for owner in owners:
        try:
            needed |= set(owner.entries())
        except Damaged:
            damaged.append(owner.name)
    return needed, damaged


def _describe(entry: Entry) -> str:
    names = {"folds": "trained folds", "scores": "evaluations", "staging": "unfinished work"}
    return "replaced or removed datasets" if entry.kind in ("datasets", "shards") else names.get(entry.kind, entry.kind)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
