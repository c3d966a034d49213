"""Making a dataset's split, once."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.records import to_json
from cxrtool.sources.selection import find_classes
from cxrtool.splitting import duplicates
from cxrtool.splitting.assigning import Assigned, assign
from cxrtool.splitting.options import SplitOptions
from cxrtool.splitting.split import Split, SplitRecord
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of, stage_key
from cxrtool.target import Target


def check_split(dataset: Dataset, options: SplitOptions) -> Target:
    """The target, once the faults that show without any search are ruled out."""
    classes = find_classes(options.classes or ["*"], dataset.classes, "--classes")
    if len(classes) < 2:
        raise UsageError(f"--classes {classes[0]}: name two classes or more of {listing(dataset.classes)}.")
    target = Target(tuple(classes))
    if not _entry(dataset, options, target).exists():
        assign(dataset, options, target, np.array(dataset.samples["group"]), "patient")
    return target


def existing_split(dataset: Dataset, options: SplitOptions) -> Split | None:
    entry = _entry(dataset, options, check_split(dataset, options))
    return Split(entry) if entry.exists() else None


def make_split(dataset: Dataset, options: SplitOptions) -> Split:
    target = check_split(dataset, options)

    def write(folder: Path) -> None:
        plain = options.by in ("image", "patient")
        patients = np.array(dataset.samples["group"]) if plain else duplicates.groups_of(dataset)
        _write(folder, dataset, options, target, patients, assign(dataset, options, target, patients, "group"))

    entry = _entry(dataset, options, target)
    entry.build(write)
    return Split(entry)


def store_users_split(
    dataset: Dataset, options: SplitOptions, target: Target, patients: np.ndarray, assigned: Assigned
) -> Split:
    identity = _identity(dataset, target, options.by, assigned.labels, patients, assigned.assignments)
    entry = Entry(dataset.workspace, "splits", stage_key("splits", identity, options.by, assigned.fold_names))
    entry.build(lambda folder: _write(folder, dataset, options, target, patients, assigned, is_users=True))
    return Split(entry)


def stored_splits(dataset: Dataset) -> Iterator[Split]:
    for split in (Split(entry) for entry in Entry.all(dataset.workspace) if entry.kind == "splits" and entry.exists()):
        arrays = split.labels, split.patients, split.assignments
        if split.record.id == _identity(dataset, split.target, split.record.by, *arrays):
            yield split


def _write(
    folder: Path,
    dataset: Dataset,
    options: SplitOptions,
    target: Target,
    patients: np.ndarray,
    assigned: Assigned,
    is_users: bool = False,
) -> None:
    labels, assignments, names = assigned
    np.savez(folder / "split.npz", labels=labels, patients=patients, assignments=assignments)
    record = SplitRecord(
        id=_identity(dataset, target, options.by, labels, patients, assignments),
        by=options.by,
        classes=target.classes,
        holdout=options.holdout,
        repeats=len(assignments),
        seed=options.split_seed,
        fold_names=names,
        is_users=is_users,
    )
    (folder / "split.json").write_text(to_json(record))


def _identity(dataset: Dataset, target: Target, by: str, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(np.vstack(arrays).astype("<i8").data).hexdigest()
    return key_of(dataset.record.content, target.classes, digest, by == "image")


def _entry(dataset: Dataset, options: SplitOptions, target: Target) -> Entry:
    filled_in = options.by, options.shares, options.holdout, options.repeats, options.split_seed
    return Entry(dataset.workspace, "splits", stage_key("splits", dataset.key, target.classes, filled_in))
