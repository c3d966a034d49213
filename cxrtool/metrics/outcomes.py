"""What every metric is computed from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cxrtool.metrics.ranking import Ranking, Steps


@dataclass(frozen=True)
class Calls:
    """A model's answers for N test images. Every array is `(N, classes)`. It keeps what all weightings share."""

    classes: tuple[str, ...]
    has: np.ndarray
    is_known: np.ndarray  # Any other cell counts in no metric.
    is_called: np.ndarray
    probabilities: np.ndarray
    is_multi_label: bool

    @cached_property
    def cells(self) -> np.ndarray:
        """`(N, 4 * classes)`: the hits, the actual cases, the calls and the known cells."""
        return np.hstack(
            [self.has & self.is_called, self.has, self.is_called & self.is_known, self.is_known], dtype=float
        )

    @cached_property
    def squared_errors(self) -> np.ndarray:
        return np.square(self.probabilities - self.has) * self.is_known

    @cached_property
    def rankings(self) -> list[Ranking]:
        return [Ranking(*column) for column in zip(self.has.T, self.is_known.T, self.probabilities.T)]

    @cached_property
    def is_in_mean(self) -> np.ndarray:
        """A class needs a test image, and a finding also one without it."""
        is_ever_absent = (self.is_known & ~self.has).any(0) if self.is_multi_label else True
        return self.has.any(0) & is_ever_absent


@dataclass(frozen=True)
class Outcomes:
    """The calls under B weightings of the images, such as a bootstrap's. The counts are `(B, classes)`."""

    calls: Calls
    weights: np.ndarray  # (B, N)

    @property
    def hits(self) -> np.ndarray:
        return self._counts[0]

    @property
    def actual(self) -> np.ndarray:
        return self._counts[1]

    @property
    def called(self) -> np.ndarray:
        return self._counts[2]

    @property
    def total(self) -> np.ndarray:
        return self._counts[3]

    @cached_property
    def rejections(self) -> np.ndarray:
        return self.total - self.actual - self.called + self.hits

    @cached_property
    def steps(self) -> list[Steps]:
        """For each class."""
        by_image = np.ascontiguousarray(self.weights.T, float)
        return [ranking.steps(by_image) for ranking in self.calls.rankings]

    def mean_over_classes(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.calls.is_in_mean].sum(1) / self.calls.is_in_mean.sum()

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        return np.hsplit(self.weights @ self.calls.cells, 4)


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts `(true, predicted)`."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def ratio_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
