"""What every metric is computed from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Outcomes:
    """N test images, under B weightings such as a bootstrap's. The counts below are `(B, classes)`."""

    classes: tuple[str, ...]
    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray  # (N, classes)
    weights: np.ndarray  # (B, N)

    @cached_property
    def matrix(self) -> np.ndarray:
        """`(B, true, predicted)`."""
        draws, classes = len(self.weights), len(self.classes)
        cells = (np.arange(draws)[:, None] * classes + self.labels) * classes + self.predicted
        return np.bincount(cells.ravel(), self.weights.ravel(), draws * classes**2).reshape(draws, classes, classes)

    @cached_property
    def hits(self) -> np.ndarray:
        return np.einsum("bii->bi", self.matrix)

    @cached_property
    def actual(self) -> np.ndarray:
        return self.matrix.sum(2)

    @cached_property
    def called(self) -> np.ndarray:
        return self.matrix.sum(1)

    @cached_property
    def total(self) -> np.ndarray:
        """`(B, 1)`."""
        return self.actual.sum(1, keepdims=True)

    @cached_property
    def rejections(self) -> np.ndarray:
        return self.total - self.actual - self.called + self.hits

    def mean_over_classes(self, values: np.ndarray) -> np.ndarray:
        """Classes without a test image are left out."""
        return values[:, np.bincount(self.labels, minlength=len(self.classes)) > 0].mean(1)


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts `(true, predicted)`."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def ratio_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
