"""The folds of a dataset, stored so that every model shares them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.evaluation.splits import deal
from cxrtool.messages import count, listing
from cxrtool.sources.selection import find_classes
from cxrtool.sources.tables.roles import named
from cxrtool.sources.vocabulary import SPLITS
from cxrtool.stages import duplicates
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of

VERSION = 1
UNUSED, NEVER_TESTED = -1, -2
_RANDOM = ("grouped", "patient", "image")


@dataclass(frozen=True)
class Design:
    by: str = "grouped"
    classes: Sequence[str] = ()
    folds: int | None = None
    holdout: float | None = None
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.by not in (*_RANDOM, "source", "given") and not self.by.startswith("column="):
            raise UsageError(f"--split {self.by}: choose grouped, patient, image, source, given or column=NAME.")
        if self.by not in _RANDOM and (self.folds or self.holdout or self.repeats > 1):
            raise UsageError(f"--split {self.by} fixes the folds, so leave out --folds, --holdout and --repeats.")
        if self.folds is not None and self.holdout is not None:
            raise UsageError("Give --folds or --holdout, not both.")
        if self.folds is not None and self.folds < 2:
            raise UsageError(f"--folds {self.folds}: it must be at least 2. For one test set, use --holdout 0.2.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UsageError(f"--holdout {self.holdout:g}: give the share to test on, between 0 and 1, such as 0.2.")
        if self.repeats < 1 or self.seed < 0:
            raise UsageError("--repeats must be at least 1, and --split-seed at least 0.")

    @property
    def shares(self) -> list[float]:
        return [self.holdout, 1 - self.holdout] if self.holdout else [1 / (self.folds or 5)] * (self.folds or 5)


@dataclass(frozen=True)
class Split:
    """`labels` index `classes`. `assignments` give each sample's test fold in each repeat."""

    entry: Entry

    @cached_property
    def record(self) -> dict[str, Any]:
        return dict(self.entry.json("split.json"))

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(self.entry.file("split.npz")))

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    @property
    def labels(self) -> np.ndarray:
        return self._arrays["labels"]

    @property
    def patients(self) -> np.ndarray:
        """The units that the bootstrap draws."""
        return self._arrays["patients"]

    @property
    def groups(self) -> np.ndarray:
        """The units that no fold divides."""
        return np.arange(len(self.labels)) if self.record["by"] == "image" else self.patients

    @property
    def folds(self) -> list[tuple[int, int]]:
        """Every repeat and fold, numbered from 1."""
        repeats, folds = range(1, self.record["repeats"] + 1), range(1, len(self.record["fold_names"]) + 1)
        return [(repeat, fold) for repeat in repeats for fold in folds]

    def rows(self, repeat: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the test rows."""
        return _rows(self._arrays["assignments"][repeat - 1], self.groups, fold - 1)

    @property
    def training_rows(self) -> np.ndarray:
        """The rows that any fold trains on."""
        return np.unique(np.concatenate([self.rows(*place)[0] for place in self.folds]))


def check(dataset: Dataset, design: Design) -> list[str]:
    """The classes of a design, once the faults that show without any search are ruled out."""
    classes = find_classes(design.classes or ["*"], dataset.classes, "--classes")
    if len(classes) < 2:
        raise UsageError(f"--classes {classes[0]}: name two classes or more of {listing(dataset.classes)}.")
    if not _entry(dataset, design, classes).exists():
        _assign(dataset, design, classes, np.array(dataset.samples["group"]), "patient")
    return classes


def existing(dataset: Dataset, design: Design) -> Split | None:
    entry = _entry(dataset, design, check(dataset, design))
    return Split(entry) if entry.exists() else None


def make(dataset: Dataset, design: Design) -> Split:
    classes = check(dataset, design)

    def write(folder: Path) -> None:
        plain = design.by in ("image", "patient")
        patients = np.array(dataset.samples["group"]) if plain else duplicates.groups_of(dataset)
        labels, assignments, names = _assign(dataset, design, classes, patients, "group")
        np.savez(folder / "split.npz", labels=labels, patients=patients, assignments=assignments)
        digest = hashlib.sha256(np.vstack([labels, patients, assignments]).astype("<i8").data).hexdigest()
        record = {
            **asdict(design),
            "classes": classes,
            "fold_names": names,
            "id": key_of(dataset.record["content"], classes, digest, design.by == "image"),
        }
        (folder / "split.json").write_text(json.dumps(record))

    entry = _entry(dataset, design, classes)
    entry.build(write)
    return Split(entry)


def _entry(dataset: Dataset, design: Design, classes: list[str]) -> Entry:
    filled = {**asdict(design), "classes": classes, "folds": len(design.shares)}
    return dataset.workspace.entry("splits", key_of(VERSION, dataset.key, filled))


def _rows(assignment: np.ndarray, groups: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
    test = assignment == fold
    # A source's or a given split may divide a patient, who is then kept out of training.
    return np.flatnonzero((assignment != UNUSED) & ~np.isin(groups, groups[test])), np.flatnonzero(test)


def _assign(
    dataset: Dataset, design: Design, classes: list[str], patients: np.ndarray, unit: str
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    labels = np.array([classes.index(name) if name in classes else UNUSED for name in dataset.classes])[dataset.labels]
    used = labels != UNUSED
    assignments = np.full((design.repeats, len(labels)), UNUSED)
    if design.by not in _RANDOM:
        assignments[0, used], names = _fixed_folds(dataset, design.by, used)
        for fold, name in enumerate(names):
            seen = set(labels[_rows(assignments[0], patients, fold)[0]])
            if absent := [label for index, label in enumerate(classes) if index not in seen]:
                raise CxrError(
                    f"--split {design.by}: with {name!r} held out, no {listing(absent)} image is left to train on. "
                    "Leave that class out with --classes, or choose another split."
                )
        return labels, assignments, names

    groups, unit = (np.arange(len(labels)), "image") if design.by == "image" else (patients, unit)
    for repeat in range(design.repeats):
        parts = deal(labels[used], groups[used], design.shares, [design.seed, repeat])
        if parts is None:
            raise _too_few(design, {name: len(set(groups[labels == at])) for at, name in enumerate(classes)}, unit)
        assignments[repeat, used] = np.where(parts == 0, 0, NEVER_TESTED) if design.holdout else parts
    return labels, assignments, [str(fold + 1) for fold in range(1 if design.holdout else len(design.shares))]


def _too_few(design: Design, units: dict[str, int], unit: str) -> CxrError:
    name, parts = min(units, key=lambda name: units[name]), len(design.shares)
    fewer = f"use --folds {min(units[name], parts - 1)}, " if min(units[name], parts - 1) >= 2 else ""
    joined = " of patients and near-duplicates (see cxrtool audit)" if unit == "group" else ""
    return CxrError(
        f"The class {name!r} has {count(units[name], unit)}{joined}, too few to put it into each of "
        f"{'training and test' if design.holdout else f'{parts} folds'}. "
        f"Add images, {fewer}or leave it out with --classes."
    )


def _fixed_folds(dataset: Dataset, by: str, used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if by == "given":
        given = np.array(dataset.samples["split"])[used]
        if unknown := sorted(set(given.tolist()) - {"", *SPLITS}):
            raise UsageError(
                f"--split given: cxrtool cannot tell whether the rows marked {listing(map(repr, unknown))} are for "
                "training or testing. Mark them train, val or test, or ingest without them by using --where."
            )
        held_out = next((name for name in ("test", "val") if name in given), None)
        if held_out is None:
            raise UsageError(f"--split given: {dataset.name} has no test folder, and no split column that names one.")
        return np.where(given == held_out, 0, NEVER_TESTED), [held_out]
    column = by.removeprefix("column=")
    column = next(iter(named(list(dataset.columns), column)), column)
    if by != "source" and column not in dataset.columns:
        raise UsageError(f"--split {by}: the columns of {dataset.name} are: {listing(dataset.columns, 40) or 'none'}.")
    values = np.array(dataset.samples["source"] if by == "source" else dataset.columns[column])[used]
    names = sorted(set(values.tolist()) - {""})
    if len(names) < 2:
        hint = " If the table names the sources, use --split column=NAME." if by == "source" else ""
        raise UsageError(f"--split {by}: there must be two or more to hold one out, but there is only {names}.{hint}")
    return np.where(values == "", NEVER_TESTED, np.searchsorted(names, values)), names
