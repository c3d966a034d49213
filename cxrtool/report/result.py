"""What a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cxrtool.evaluation import intervals, metrics
from cxrtool.evaluation.intervals import Estimate, Fold
from cxrtool.store.dataset import Dataset


@dataclass(frozen=True)
class Samples:
    """The images that some runs were tested on. `labels` index `classes`, with a value for every row of `dataset`."""

    dataset: Dataset
    classes: list[str]
    labels: np.ndarray
    patients: np.ndarray
    split: dict[str, Any]
    test_to_train: float = 0.0
    external: dict[str, Any] | None = None  # For an evaluation: `trained_on`, and what was left out.


@dataclass(frozen=True)
class Result:
    """A run's or a shortcut's test scores. `facts` has each fold's record."""

    name: str
    samples: Samples
    folds: Sequence[Fold]
    run: dict[str, Any] = field(default_factory=dict)
    facts: Sequence[dict[str, Any]] = ()
    variant: bool = False

    @property
    def label(self) -> str:
        return self.name if self.run else f"shortcut: {self.name.replace('_', ' ')}"

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return intervals.estimate(self.folds, self.samples.labels, self.samples.patients, self.samples.classes)

    @cached_property
    def fold_scores(self) -> np.ndarray:
        return intervals.fold_scores(self.folds, self.samples.labels)

    @cached_property
    def pooled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, their labels and their probabilities, over all folds and repeats."""
        rows, probabilities = intervals.pooled(self.folds)
        return rows, self.samples.labels[rows], probabilities

    @property
    def confusion(self) -> np.ndarray:
        _, labels, probabilities = self.pooled
        return metrics.confusion(labels, probabilities.argmax(1), len(self.samples.classes))[0]

    @property
    def protocol(self) -> str:
        """`grouped` is kept for folds that are grouped, whatever the recipe."""
        recipe, by = self.run["recipe"]["protocol"], self.samples.split["by"]
        if by == {"grouped": "grouped", "paper": "image"}[recipe]:
            return str(recipe)
        return f"{'paper' if recipe == 'paper' else 'default'} recipe with {by} split"
