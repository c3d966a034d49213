"""Freeing space. What a remaining dataset or run needs is never touched."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.execution.slurm_queue import has_queued_jobs
from cxrtool.messages import listing, warn
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import size_of
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace
from cxrtool.upkeep.inventory import UNFINISHED, describe, needed_by

_NOT_CACHES = ("datasets", "shards", "folds", "scores", "staging")
_MAY_BE_NEEDED = ("datasets", "shards", "splits", "folds", "scores", "backbones")


@dataclass(frozen=True)
class _Unneeded:
    evaluations: list[str]
    entries: list[Entry]
    leftovers: list[Path]


def free(workspace: Workspace, runs: Sequence[str], datasets: Sequence[str], dry_run: bool) -> dict[str, int]:
    """Removes the named runs and datasets, or with none named, the caches. Returns the bytes freed, by kind."""
    for name in runs:
        Run.names(workspace).require(name)
    for name in datasets:
        Dataset.names(workspace).require(name)
    if not workspace.root.joinpath("store").exists():
        return {}
    with nullcontext() if dry_run else workspace.alone():
        if has_queued_jobs(workspace):
            raise CxrError("Slurm jobs of this workspace are queued or running. Wait for them, or cancel them.")
        unneeded = _unneeded(workspace, runs, datasets)
        freed = Counter({UNFINISHED: sum(map(size_of, unneeded.leftovers))})
        for entry in unneeded.entries:
            freed[describe(entry)] += size_of(entry.path)
        if not dry_run:
            _remove(workspace, unneeded, runs, datasets)
    return {kind: size for kind, size in sorted(freed.items()) if size}


def _unneeded(workspace: Workspace, run_names: Sequence[str], dataset_names: Sequence[str]) -> _Unneeded:
    runs, evaluations = Run.all(workspace), Evaluation.all(workspace)
    kept_runs = [run for run in runs if run.name not in run_names]
    kept_datasets = [each for each in Dataset.all(workspace) if each.name not in dataset_names]
    kept_evaluations = [each for each in evaluations if each.run.name not in run_names]
    needed, damaged = needed_by([*kept_datasets, *kept_runs, *kept_evaluations])
    entries = [entry for entry in Entry.all(workspace) if entry not in needed]
    if run_names or dataset_names:
        entries = [entry for entry in entries if entry.kind in _NOT_CACHES]
    # Folds that no run names may be those of a lost record, and the same train command finds them again.
    named_folds = {fold.entry for run in runs if run.name in run_names for fold in run.folds}
    entries = [entry for entry in entries if entry.kind != "folds" or entry in named_folds]
    checkpoints = {f"fold-{fold.entry.key}" for run in kept_runs for fold in run.folds if not fold.entry.exists()}
    leftovers = [path for path in workspace.leftovers() if path.name not in checkpoints]
    damaged += [str(path) for kind in (Dataset, Run, Evaluation) for path in kind.names(workspace).damaged()]
    if damaged:
        warn(f"Only caches are freed, because {listing(damaged, 3)} is damaged and may need the rest.")
        entries = [entry for entry in entries if entry.kind not in _MAY_BE_NEEDED]
        leftovers = [path for path in leftovers if not path.name.startswith("fold-")]
    return _Unneeded([each.name for each in evaluations if each.run.name in run_names], entries, leftovers)


def _remove(workspace: Workspace, unneeded: _Unneeded, runs: Sequence[str], datasets: Sequence[str]) -> None:
    for kind, names in ((Evaluation, unneeded.evaluations), (Run, runs), (Dataset, datasets)):
        for name in names:
            kind.names(workspace).remove(name)
    for entry in unneeded.entries:
        entry.discard()
    for path in [*unneeded.leftovers, *workspace.used_locks()]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
