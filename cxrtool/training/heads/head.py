"""What all heads share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cxrtool.target import Target


class Head(Protocol):
    def logits(self, features: np.ndarray) -> np.ndarray: ...

    def slopes(self, features: np.ndarray, mix: np.ndarray) -> np.ndarray:
        """For each row, the gradient by its features of its logits weighted by `mix`."""

    def arrays(self) -> dict[str, np.ndarray]:
        """As it is stored."""


@dataclass(frozen=True)
class Goal:
    """What a head is fitted to. `folds` are the inner folds, on which it makes its own choices."""

    target: Target
    labels: np.ndarray
    folds: np.ndarray
    balance: bool

    def at(self, positions: np.ndarray) -> Goal:
        return replace(self, labels=self.labels[positions], folds=self.folds[positions])

    def loss(self, logits: np.ndarray) -> float:
        return self.target.log_loss(logits, self.labels, self.balance)

    def sharpness(self, logits: np.ndarray) -> float:
        """The inverse temperature that calibrates held-out logits."""
        return float(min(np.geomspace(0.05, 8, 45), key=lambda factor: self.loss(factor * logits)))


@dataclass(frozen=True)
class Standardiser:
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, blocks: Sequence[np.ndarray], floor: float = 0.05) -> Standardiser:
        mean = np.concatenate([block.mean(0, dtype=float) for block in blocks])
        return cls.of_moments(mean, [block.std(0, dtype=float) for block in blocks], floor)

    @classmethod
    def of_moments(cls, mean: np.ndarray, deviations: Sequence[np.ndarray], floor: float) -> Standardiser:
        """Each feature to unit variance, then each block to one total, so that a wide one does not drown the rest."""
        # The floor keeps a feature that hardly ever fires in training from exploding in a test.
        scales = [(own + floor * own.mean() + 1e-9) * np.sqrt(len(own) * len(deviations)) for own in deviations]
        return cls(mean, np.concatenate(scales))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.scale
