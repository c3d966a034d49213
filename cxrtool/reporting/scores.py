"""What a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.metrics.outcomes import confusion
from cxrtool.reporting.measure import Measure
from cxrtool.runs.evaluation import Recalibrated, Tested
from cxrtool.runs.fold import FoldRecord
from cxrtool.runs.run import RunRecord
from cxrtool.splitting.split import SplitRecord
from cxrtool.statistics import intervals
from cxrtool.statistics.intervals import Estimate, FoldScores
from cxrtool.statistics.recalibration import Growth
from cxrtool.store.dataset import Dataset
from cxrtool.target import Target


@dataclass(frozen=True)
class External:
    """How a cohort of another dataset came about."""

    trained_on: str
    tested: Tested
    local: Cohort | None = None  # The images that the models were recalibrated on.


@dataclass(frozen=True)
class Cohort:
    """The images that some runs were tested on. `labels` and `patients` have a value for every image of `dataset`."""

    dataset: Dataset
    target: Target
    labels: np.ndarray
    patients: np.ndarray
    split: SplitRecord
    external: External | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def local(self) -> Cohort | None:
        return self.external.local if self.external else None

    @property
    def recalibrated(self) -> Recalibrated | None:
        return self.external.tested.recalibrated if self.external else None

    @property
    def natural_unit(self) -> str:
        """What its labels are about."""
        return "scan" if self.dataset.record.is_labelled_by_scan else "image"

    @cached_property
    def rows_by_class(self) -> dict[str, np.ndarray]:
        return self.target.rows_by_class(self.labels)

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.target.is_used(self.labels))


class OfClass(NamedTuple):
    """One class against the rest, without the images in which it is ignored."""

    rows: np.ndarray
    has: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Scores:
    """Test scores on a cohort. Those of a shortcut have nothing more; see RunScores."""

    name: str
    cohort: Cohort
    folds: Sequence[FoldScores]

    @property
    def label(self) -> str:
        return f"shortcut: {self.name.replace('_', ' ')}"

    @property
    def protocol(self) -> str:
        return ""

    def values(self, only: Sequence[str] | None = None) -> dict[str, float]:
        """The metrics without their intervals, which take far longer."""
        return intervals.values(self.folds, self.cohort.labels, self.cohort.target, only)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return intervals.estimate(self.folds, self.cohort.labels, self.cohort.patients, self.cohort.target)

    def by_fold(self, measure: Measure) -> np.ndarray:
        return intervals.by_fold(self.folds, self.cohort.labels, self.cohort.target, measure.metric, measure.key)

    @cached_property
    def pooled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, their labels and their probabilities, over all folds and repeats."""
        rows, probabilities = intervals.pooled(self.folds)
        return rows, self.cohort.labels[rows], probabilities

    def of_class(self, name: str) -> OfClass:
        (rows, labels, probabilities), target = self.pooled, self.cohort.target
        column = target.classes.index(name)
        is_known = target.is_known(labels)[:, column]
        return OfClass(rows[is_known], target.has(labels)[is_known, column], probabilities[is_known, column])

    @property
    def confusion(self) -> np.ndarray:
        _, labels, probabilities = self.pooled
        return confusion(labels, self.cohort.target.decide(probabilities), len(self.cohort.classes))


@dataclass(frozen=True)
class RunScores(Scores):
    run: RunRecord
    training: Sequence[FoldRecord]  # None are known of a model that was trained elsewhere.
    is_variant: bool = False  # From another head than the run's own, such as the plain SVM beside a deep one.
    internal: RunScores | None = None  # On another dataset: the run's test scores on its own.
    local: Scores | None = None  # Its scores for the images that it was recalibrated on.
    growth: Sequence[Growth] = ()

    @property
    def own_run(self) -> str:
        """Its name on the dataset that it was trained on."""
        return self.internal.name if self.internal else self.name

    @property
    def label(self) -> str:
        return self.name

    @property
    def protocol(self) -> str:
        """`grouped` is kept for folds that are grouped, whatever the recipe."""
        if self.run.recipe is None:
            return "trained elsewhere"
        recipe, by = self.run.recipe.protocol, self.cohort.split.by
        if by == {"grouped": "grouped", "paper": "image"}[recipe]:
            return recipe
        return f"{'paper' if recipe == 'paper' else 'default'} recipe with {by} split"
