"""A run's stored scores on another dataset."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.records import Record
from cxrtool.runs.fold import SCORES_FILE
from cxrtool.runs.run import Run, RunRecord
from cxrtool.statistics.pooling import Vote
from cxrtool.statistics.recalibration import Growth, Recalibration
from cxrtool.store.dataset import Dataset, DatasetReference
from cxrtool.store.entry import VALUE, Entry
from cxrtool.store.names import NamedRecord, Registered

LOCAL_FILE, VOTES_FILE = "local.npz", "votes.npy"


class EvaluationRecord(NamedRecord, frozen=True, kw_only=True):
    run: RunRecord
    dataset: DatasetReference
    key: str


class Recalibrated(Record, frozen=True):
    fitted: Recalibration
    patients: int  # These two count what it was fitted on.
    images: int
    before: float  # The balanced accuracy without it, on the same test images.
    growth: tuple[Growth, ...]


class Tested(Record, frozen=True):
    """Which images were scored, and how many were left out."""

    near_duplicates: int
    same_patient: int
    images: int
    samples: str  # A hash of the images and their labels. Evaluations are compared only when it is equal.
    map: dict[str, str]  # The run's class for each class of the dataset.
    classes: tuple[str, ...] | None = None  # In place of the run's: some of them, or one against the rest.
    recalibrated: Recalibrated | None = None
    only_in_run: tuple[str, ...] = ()  # These two are the findings that could not be matched.
    only_in_dataset: tuple[str, ...] = ()


class Scored(NamedTuple):
    labels: np.ndarray  # These two have a value for every image of the dataset.
    patients: np.ndarray
    probabilities: np.ndarray  # A row for each image whose label is in use.


class Evaluation(Registered[EvaluationRecord]):
    kept_as = "evaluations", EvaluationRecord, "evaluate"

    @cached_property
    def run(self) -> Run:
        return Run(self.workspace, self.record.run)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.workspace, *self.record.dataset)

    @property
    def entry(self) -> Entry:
        return Entry(self.workspace, "scores", self.record.key)

    @cached_property
    def tested(self) -> Tested:
        return self.entry.read(VALUE, Tested)

    @cached_property
    def scored(self) -> Scored:
        return self._read(SCORES_FILE)

    @cached_property
    def local(self) -> Scored | None:
        """The images that it was recalibrated on."""
        return self._read(LOCAL_FILE) if self.tested.recalibrated else None

    @cached_property
    def votes(self) -> list[Vote]:
        """Each fold's own scores, if the run learned from scans."""
        poolings = [fold.record.pooling for fold in self.run.folds if fold.record.pooling]
        return list(map(Vote, poolings, np.load(self.entry.file(VOTES_FILE)))) if poolings else []

    def entries(self) -> Iterator[Entry]:
        yield from (*self.dataset.entries(), self.entry)

    def _read(self, file: str) -> Scored:
        with np.load(self.entry.file(file)) as stored:
            return Scored(**stored)
