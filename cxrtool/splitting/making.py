"""Making a dataset's split, once."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import listing, warn_once
from cxrtool.records import to_json
from cxrtool.sources.selection import find_classes
from cxrtool.splitting import duplicates
from cxrtool.splitting.assigning import Assigned, assign, fewest_patients, too_rare
from cxrtool.splitting.options import SplitOptions
from cxrtool.splitting.split import Split, SplitRecord
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of, stage_key
from cxrtool.target import MultiLabel, Target, target_for


def check_split(dataset: Dataset, options: SplitOptions) -> Target:
    """The target, once the faults that show without any search are ruled out."""
    classes = _chosen(dataset, options)
    if dataset.record.is_multi_label:
        classes = _without_rare(dataset, options, classes)
    elif len(classes) < 2:
        raise UsageError(f"--classes {classes[0]}: name two classes or more of {listing(dataset.classes)}.")
    target = target_for(classes, dataset.record.is_multi_label)
    if not _entry(dataset, options).exists():
        assign(dataset, options, target, np.array(dataset.samples["group"]), "patient")
    return target


def existing_split(dataset: Dataset, options: SplitOptions) -> Split | None:
    check_split(dataset, options)
    entry = _entry(dataset, options)
    return Split(entry) if entry.exists() else None


def make_split(dataset: Dataset, options: SplitOptions) -> Split:
    target = check_split(dataset, options)

    def write(folder: Path) -> None:
        plain = options.by in ("image", "patient")
        patients = np.array(dataset.samples["group"]) if plain else duplicates.groups_of(dataset)
        _write(folder, dataset, options, target, patients, assign(dataset, options, target, patients, "group"))

    entry = _entry(dataset, options)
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


def _chosen(dataset: Dataset, options: SplitOptions) -> list[str]:
    return find_classes(options.classes or ["*"], dataset.classes, "--classes")


def _without_rare(dataset: Dataset, options: SplitOptions, findings: list[str]) -> list[str]:
    rare = too_rare(dataset, options, MultiLabel(tuple(findings)))
    rule = f"A finding needs {fewest_patients(options)} patients with it and as many without, and some in training."
    if rare == findings:
        raise CxrError(f"Too rare to score: {listing(rare)}. {rule} Add images, or use fewer --folds.")
    if rare:
        warn_once(f"Too rare to score, and so left out: {listing(rare, 40)}. {rule}")
    return [name for name in findings if name not in rare]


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
    scans = {"scans": dataset.scans} if dataset.record.scans else {}
    np.savez(
        folder / "split.npz", allow_pickle=False, labels=labels, patients=patients, assignments=assignments, **scans
    )
    record = SplitRecord(
        id=_identity(dataset, target, options.by, labels, patients, assignments),
        by=options.by,
        classes=target.classes,
        holdout=options.holdout,
        repeats=len(assignments),
        seed=options.split_seed,
        fold_names=names,
        is_users=is_users,
        is_multi_label=target.is_multi_label,
        too_rare=tuple(name for name in _chosen(dataset, options) if name not in target.classes),
    )
    (folder / "split.json").write_text(to_json(record))


def _identity(dataset: Dataset, target: Target, by: str, labels: np.ndarray, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(np.vstack([labels.T, *arrays]).astype("<i8").tobytes()).hexdigest()
    return key_of(dataset.record.content, target.classes, digest, by == "image")


def _entry(dataset: Dataset, options: SplitOptions) -> Entry:
    filled_in = options.by, options.shares, options.holdout, options.repeats, options.split_seed
    return Entry(dataset.workspace, "splits", stage_key("splits", dataset.key, _chosen(dataset, options), filled_in))
