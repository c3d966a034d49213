"""The folds of a dataset, stored so that every model shares them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.records import Record
from cxrtool.splitting.options import DRAWN
from cxrtool.store.entry import Entry
from cxrtool.store.handle import Handle
from cxrtool.target import Target, target_for

LEFT_OUT, NEVER_TESTED = -1, -2  # In place of an image's fold.


class SplitRecord(Record, frozen=True):
    id: str  # A hash of the images and their folds. Runs are compared only when it is equal.
    by: str
    classes: tuple[str, ...]
    holdout: float | None
    repeats: int
    seed: int
    fold_names: list[str]
    is_users: bool = False  # The folds came from a table of predictions.
    is_multi_label: bool = False
    too_rare: tuple[str, ...] = ()  # The findings that were asked for, and left out.

    @property
    def is_drawn(self) -> bool:
        return self.by in DRAWN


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
        return target_for(self.record.classes, self.record.is_multi_label)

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
        if self.record.by == "image":
            return self._arrays.get("scans", np.arange(len(self.labels)))
        return self.patients

    @property
    def assignments(self) -> np.ndarray:
        """`(repeats, images)`: the fold that tests each image, numbered from 0."""
        return self._arrays["assignments"]

    @property
    def places(self) -> list[Place]:
        repeats, folds = range(1, self.record.repeats + 1), range(1, len(self.record.fold_names) + 1)
        return [Place(repeat, fold) for repeat in repeats for fold in folds]

    def rows(self, repeat: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the test rows."""
        return rows_of_fold(self.assignments[repeat - 1], self.groups, fold - 1)

    @property
    def training_rows(self) -> np.ndarray:
        """The rows that any fold trains on."""
        return np.unique(np.concatenate([self.rows(*place)[0] for place in self.places]))

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(self.entry.file("split.npz")))


def rows_of_fold(assignment: np.ndarray, groups: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the test rows."""
    test = assignment == fold
    # A source's or a given split may divide a patient, who is then kept out of training.
    return np.flatnonzero((assignment != LEFT_OUT) & ~np.isin(groups, groups[test])), np.flatnonzero(test)
