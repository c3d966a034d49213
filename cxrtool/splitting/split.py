"""The folds of a dataset, stored so that every model shares them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.records import Record, to_json
from cxrtool.sources.selection import find_classes
from cxrtool.splitting import duplicates
from cxrtool.splitting.assigning import assign, rows_of_fold
from cxrtool.splitting.options import SplitOptions
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.handle import Handle
from cxrtool.store.keys import key_of, stage_key
from cxrtool.target import Target


class SplitRecord(Record, frozen=True):
    id: str  # A hash of the images and their folds. Runs are compared only when it is equal.
    by: str
    classes: tuple[str, ...]
    holdout: float | None
    repeats: int
    seed: int
    fold_names: list[str]


class Place(NamedTuple):
    """Both are numbered from 1."""

    repeat: int
    fold: int


@dataclass(frozen=True)
class Split(Handle):
    entry: Entry

    @cached_property
    def record(self) -> SplitRecord:
        return self.entry.read("split.json", SplitRecord)

    @property
    def target(self) -> Target:
        return Target(self.record.classes)

    @property
    def labels(self) -> np.ndarray:
        """One for every image of the dataset, as the target encodes them."""
        return self._arrays["labels"]

    @property
    def patients(self) -> np.ndarray:
        """The units that the bootstrap draws."""
        return self._arrays["patients"]

    @property
    def groups(self) -> np.ndarray:
        """The units that no fold divides."""
        return np.arange(len(self.labels)) if self.record.by == "image" else self.patients

    @property
    def places(self) -> list[Place]:
        repeats, folds = range(1, self.record.repeats + 1), range(1, len(self.record.fold_names) + 1)
        return [Place(repeat, fold) for repeat in repeats for fold in folds]

    def rows(self, repeat: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the test rows."""
        return rows_of_fold(self._arrays["assignments"][repeat - 1], self.groups, fold - 1)

    @property
    def training_rows(self) -> np.ndarray:
        """The rows that any fold trains on."""
        return np.unique(np.concatenate([self.rows(*place)[0] for place in self.places]))

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(self.entry.file("split.npz")))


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
