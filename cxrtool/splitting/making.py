"""Making a dataset's split, once."""

import hashlib
from pathlib import Path

import numpy as np

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.records import to_json
from cxrtool.sources.selection import find_classes
from cxrtool.splitting import duplicates
from cxrtool.splitting.assigning import assign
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
        labels, assignments, names = assign(dataset, options, target, patients, "group")
        np.savez(folder / "split.npz", labels=labels, patients=patients, assignments=assignments)
        digest = hashlib.sha256(np.vstack([labels, patients, assignments]).astype("<i8").data).hexdigest()
        record = SplitRecord(
            id=key_of(dataset.record.content, target.classes, digest, options.by == "image"),
            by=options.by,
            classes=target.classes,
            holdout=options.holdout,
            repeats=options.repeats,
            seed=options.split_seed,
            fold_names=names,
        )
        (folder / "split.json").write_text(to_json(record))

    entry = _entry(dataset, options, target)
    entry.build(write)
    return Split(entry)


def _entry(dataset: Dataset, options: SplitOptions, target: Target) -> Entry:
    filled_in = options.by, options.shares, options.holdout, options.repeats, options.split_seed
    return Entry(dataset.workspace, "splits", stage_key("splits", dataset.key, target.classes, filled_in))
