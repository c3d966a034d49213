"""What every kind of target offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cxrtool.metrics.outcomes import Calls, Outcomes
from cxrtool.metrics.scoring import metric_values
from cxrtool.store.dataset import Dataset

LEAST_PROBABILITY = 1e-100


@dataclass(frozen=True)
class Target(ABC):
    """`labels` always has a row for each image. What a row holds is each kind's own affair."""

    classes: tuple[str, ...]
    is_multi_label: ClassVar[bool]
    noun: ClassVar[str]  # For one of `classes`.

    @abstractmethod
    def encode(self, dataset: Dataset) -> np.ndarray:
        """The labels of a dataset of this kind, which has these classes and perhaps more."""

    @abstractmethod
    def name(self, label: Any) -> str:
        """One image's label as text."""

    @abstractmethod
    def has(self, labels: np.ndarray) -> np.ndarray:
        """`(N, classes)`: whether each image has each class."""

    @abstractmethod
    def is_known(self, labels: np.ndarray) -> np.ndarray:
        """`(N, classes)`: whether that counts, in a loss or a metric."""

    @abstractmethod
    def only(self, labels: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
        """The labels without those of each image's own classes that `is_kept` `(N, classes)` does not mark."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """`(N, kinds)`: the kinds of image that each fold or sample should get its share of."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def logits(self, probabilities: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The labels that a model gives."""

    @abstractmethod
    def lead(self, classes: np.ndarray) -> np.ndarray:
        """Weights on the logits whose sum is the evidence for one class of each image, given by its index."""

    @abstractmethod
    def membership(self, into: Target) -> np.ndarray:
        """Which of its classes make up each of `into`'s."""

    @abstractmethod
    def merged(self, probabilities: np.ndarray, into: Target) -> np.ndarray:
        """This target's probabilities for `into`."""

    @abstractmethod
    def weights(self, labels: np.ndarray, balance: bool) -> np.ndarray | None:
        """How much each label counts. With `balance`, rare classes count as much as common ones."""

    @abstractmethod
    def likelihoods(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The probability that each label gets."""

    @abstractmethod
    def for_training(self, labels: np.ndarray, balance: bool) -> np.ndarray:
        """The labels as `training_loss` takes them."""

    @abstractmethod
    def training_loss(self, ops: Any, logits: Any, labels: Any, smoothing: float) -> tuple[Any, Any]:
        """A batch's mean loss and its accuracy, inside a compiled step. `ops` is `keras.ops`."""

    @abstractmethod
    def by_chance(self, labels: np.ndarray, probabilities: np.ndarray, metric: str, name: str) -> float:
        """What the same predictions would score if they had nothing to do with the labels."""

    def lacks(self, labels: np.ndarray) -> np.ndarray:
        return self.is_known(labels) & ~self.has(labels)

    def is_used(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(self.is_known(labels).any(1))

    def is_scorable(self, labels: np.ndarray) -> np.ndarray:
        """Whether each class has images both with it and without it."""
        return self.has(labels).any(0) & self.lacks(labels).any(0)

    def rows_by_class(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.flatnonzero(has) for name, has in zip(self.classes, self.has(labels).T)}

    def sample(self, labels: np.ndarray, most: int, balance: bool, random: np.random.Generator) -> np.ndarray:
        """The positions of at most so many images. With `balance`, those of rare classes are the last to go."""
        order = random.permutation(len(labels))
        if balance:
            strata = self.strata(labels)[order]
            turns = np.where(strata, strata.cumsum(0), len(labels)).min(1)
            order = order[np.argsort(turns, kind="stable")]
        return np.sort(order[:most])

    def draw_batches(self, labels: np.ndarray, size: int, balance: bool, random: np.random.Generator) -> np.ndarray:
        """An epoch's positions in `labels`, `(steps, size)`. Every batch is full, so that the step compiles once."""
        return np.resize(random.permutation(len(labels)), (math.ceil(len(labels) / size), size))

    def log_loss(self, logits: np.ndarray, labels: np.ndarray, balance: bool) -> float:
        losses = -np.log(self.likelihoods(logits, labels) + 1e-12)
        return float(np.average(losses, weights=self.weights(labels, balance)))

    def calls(self, labels: np.ndarray, probabilities: np.ndarray) -> Calls:
        called = self.has(self.decide(probabilities))
        return Calls(self.classes, self.has(labels), self.is_known(labels), called, probabilities, self.is_multi_label)

    def metrics(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray | None = None,
        only: Sequence[str] | None = None,
    ) -> dict[str, np.ndarray]:
        """Each metric's value for every row of `weights` `(B, N)`. `only` names rows of the table of metrics."""
        weights = np.ones((1, len(labels))) if weights is None else weights
        return metric_values(Outcomes(self.calls(labels, probabilities), weights), only)

    def balanced_accuracy(self, labels: np.ndarray, probabilities: np.ndarray) -> float:
        return float(self.metrics(labels, probabilities, only=["balanced_accuracy"])["balanced_accuracy"][0])
