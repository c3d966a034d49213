"""One class for each image."""

import math
from typing import Any

import numpy as np

from cxrtool.store.dataset import Dataset
from cxrtool.store.dataset_record import UNUSED
from cxrtool.target.base import LEAST_PROBABILITY, Target

_FEWEST_STEPS = 8


class SingleLabel(Target):
    """A label is an index into `classes`, or UNUSED."""

    is_multi_label = False
    noun = "class"

    @classmethod
    def against_rest(cls, name: str) -> SingleLabel:
        return cls((name, f"not {name}"))

    def encode(self, dataset: Dataset) -> np.ndarray:
        own = [self.classes.index(name) if name in self.classes else UNUSED for name in dataset.classes]
        return np.array(own)[dataset.labels]

    def name(self, label: Any) -> str:
        return str(self.classes[label])

    def has(self, labels: np.ndarray) -> np.ndarray:
        return np.equal.outer(labels, range(len(self.classes)))

    def is_known(self, labels: np.ndarray) -> np.ndarray:
        return np.repeat((labels != UNUSED)[:, None], len(self.classes), 1)

    def only(self, labels: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
        return np.where((self.has(labels) & is_kept).any(1), labels, UNUSED)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.equal.outer(labels, np.unique(labels))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        weights = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        logarithms = np.log(np.maximum(probabilities, LEAST_PROBABILITY, dtype=float))
        return logarithms - logarithms.mean(1, keepdims=True)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(1)

    def lead(self, classes: np.ndarray) -> np.ndarray:
        return np.eye(len(self.classes))[classes] - 1 / len(self.classes)

    def membership(self, into: Target) -> np.ndarray:
        """`into` has some of its classes, or one against the rest."""
        members = np.equal.outer(self.classes, into.classes)
        if into == self.against_rest(into.classes[0]):
            members[:, 1] = ~members[:, 0]
        return members

    def merged(self, probabilities: np.ndarray, into: Target) -> np.ndarray:
        if into == self:
            return probabilities
        sums = probabilities @ self.membership(into) + np.finfo(float).tiny
        return sums / sums.sum(1, keepdims=True)

    def weights(self, labels: np.ndarray, balance: bool) -> np.ndarray | None:
        return len(labels) / len(self.classes) / np.bincount(labels)[labels] if balance else None

    def likelihoods(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.probabilities(logits)[np.arange(len(labels)), labels]

    def draw_batches(self, labels: np.ndarray, size: int, balance: bool, random: np.random.Generator) -> np.ndarray:
        """With `balance`, the classes take turns."""
        if not balance:
            return super().draw_batches(labels, size, balance, random)
        steps = max(math.ceil(len(labels) / size), _FEWEST_STEPS)
        classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        each = math.ceil(steps * size / len(classes))
        turns = np.column_stack([np.resize(random.permutation(own), each) for own in classes])
        return random.permuted(turns, axis=1).ravel()[: steps * size].reshape(steps, size)

    def for_training(self, labels: np.ndarray, balance: bool) -> np.ndarray:
        return labels.astype(np.int32)

    def training_loss(self, ops: Any, logits: Any, labels: Any, smoothing: float) -> tuple[Any, Any]:
        wanted = ops.one_hot(labels, len(self.classes)) * (1 - smoothing) + smoothing / len(self.classes)
        loss = -ops.mean(ops.sum(wanted * ops.log_softmax(logits), 1))
        return loss, ops.mean(ops.equal(ops.argmax(logits, 1), labels))

    def by_chance(self, labels: np.ndarray, probabilities: np.ndarray, metric: str, name: str) -> float:
        present, counts = np.unique(labels, return_counts=True)
        # Every prediction meets every label, as often as that label occurs.
        every_label, weights = np.repeat(present, len(labels)), np.repeat(counts / len(labels), len(labels))
        repeated = np.tile(probabilities, (len(present), 1))
        return float(self.metrics(every_label, repeated, weights[None], [metric])[name][0])
