"""Any number of findings for each image."""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cxrtool.metrics.registry import of_class
from cxrtool.sources.findings import joined
from cxrtool.store.dataset import Dataset
from cxrtool.store.dataset_record import UNUSED
from cxrtool.target.base import Target
from cxrtool.target.single_label import SingleLabel

ONE_FINDING = SingleLabel(("absent", "present"))
_EDGE = 1e-15  # Probabilities of 0 and 1 have no log-odds.


class OneFinding(NamedTuple):
    """A finding as a task of its own, for the target ONE_FINDING."""

    column: int
    rows: np.ndarray  # The positions where it is known.
    labels: np.ndarray


class MultiLabel(Target):
    """A label has a cell for each finding: 1, 0, or UNUSED where it is ignored."""

    is_multi_label = True
    noun = "finding"

    def encode(self, dataset: Dataset) -> np.ndarray:
        return dataset.labels[:, [dataset.classes.index(name) for name in self.classes]]

    def name(self, label: Any) -> str:
        return joined(compress(self.classes, (label == 1).tolist()))

    def has(self, labels: np.ndarray) -> np.ndarray:
        return labels == 1

    def is_known(self, labels: np.ndarray) -> np.ndarray:
        return labels != UNUSED

    def only(self, labels: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
        return np.where(self.has(labels) & ~is_kept, UNUSED, labels)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        has = self.has(labels)
        every = np.column_stack([has, self.lacks(labels), ~has.any(1)])
        return every[:, every.any(0)]

    def rows_by_class(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Those with none of the findings come last."""
        without = np.flatnonzero(self.is_used(labels) & ~self.has(labels).any(1))
        return super().rows_by_class(labels) | {"None of these": without}

    def one_by_one(self, labels: np.ndarray) -> Iterator[OneFinding]:
        """Each finding that some of these images have and others lack."""
        for column in np.flatnonzero(self.is_scorable(labels)).tolist():
            rows = np.flatnonzero(labels[:, column] != UNUSED)
            yield OneFinding(column, rows, labels[rows, column].astype(int))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits.astype(float)))

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        inside = probabilities.astype(float).clip(_EDGE, 1 - _EDGE)
        return np.log(inside / (1 - inside))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(np.int8)

    def lead(self, classes: np.ndarray) -> np.ndarray:
        return np.eye(len(self.classes))[classes]

    def membership(self, into: Target) -> np.ndarray:
        return np.equal.outer(self.classes, into.classes)

    def merged(self, probabilities: np.ndarray, into: Target) -> np.ndarray:
        return probabilities @ self.membership(into)

    def weights(self, labels: np.ndarray, balance: bool) -> np.ndarray:
        """For each cell. With `balance`, a finding's images count as much together as those without it."""
        if not balance:
            return self.is_known(labels).astype(float)
        sides = self.has(labels), self.lacks(labels)
        return np.sum([side * (len(labels) / 2 / np.maximum(side.sum(0), 1)) for side in sides], 0)

    def likelihoods(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.probabilities(np.where(self.has(labels), logits, -logits))

    def for_training(self, labels: np.ndarray, balance: bool) -> np.ndarray:
        """Each cell's weight, negative where the finding is absent. No draw of images could balance every finding."""
        return (np.where(self.has(labels), 1, -1) * self.weights(labels, balance)).astype(np.float32)

    def training_loss(self, ops: Any, logits: Any, labels: Any, smoothing: float) -> tuple[Any, Any]:
        weights, margins = ops.abs(labels), ops.sign(labels) * logits
        losses = (1 - smoothing / 2) * ops.softplus(-margins) + smoothing / 2 * ops.softplus(margins)
        right = ops.sum(weights * ops.cast(margins > 0, "float32"))
        return ops.mean(weights * losses), right / ops.maximum(ops.sum(weights), 1e-9)

    def by_chance(self, labels: np.ndarray, probabilities: np.ndarray, metric: str, name: str) -> float:
        chances = {}
        for each in self.one_by_one(labels):
            own = probabilities[each.rows, each.column]
            chance = ONE_FINDING.by_chance(
                each.labels, np.column_stack([1 - own, own]), metric, of_class(metric, "present")
            )
            chances[of_class(metric, self.classes[each.column])] = chance
        return chances.get(name, float(np.mean(list(chances.values()))) if chances else np.nan)
