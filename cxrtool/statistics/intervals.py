"""Pooled out-of-fold metrics with a bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool import parallel
from cxrtool.metrics.registry import of_class
from cxrtool.target import Target

REPLICATES = 1000
_WEIGHTS_A_CHUNK = 250_000


@dataclass(frozen=True)
class FoldScores:
    repeat: int
    number: int
    rows: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Estimate:
    value: float
    replicates: np.ndarray
    patients: int = 0  # How many a score rests on; none for a difference.

    @property
    def interval(self) -> tuple[float, float]:
        """The central 95% of the replicates in which the metric is defined."""
        defined = self.replicates[np.isfinite(self.replicates)]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        if self.patients and low == high and low in (0, 1):
            # Without a mistake to draw, the bootstrap sees no doubt. This is Clopper and Pearson's exact bound.
            doubt = 1 - 0.025 ** (1 / self.patients)
            low, high = (1 - doubt, 1) if low else (0, doubt)
        return float(low), float(high)

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.replicates - other.replicates)


def pooled(folds: Sequence[FoldScores]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([fold.rows for fold in folds]), np.concatenate([fold.probabilities for fold in folds])


def _by_repeat(folds: Sequence[FoldScores]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        pooled([fold for fold in folds if fold.repeat == repeat]) for repeat in sorted({fold.repeat for fold in folds})
    ]


def values(
    folds: Sequence[FoldScores], labels: np.ndarray, target: Target, only: Sequence[str] | None = None
) -> dict[str, float]:
    """The metrics without the bootstrap."""
    each = [target.metrics(labels[rows], probabilities, only=only) for rows, probabilities in _by_repeat(folds)]
    return {metric: float(np.mean([own[metric] for own in each])) for metric in each[0]}


def estimate(
    folds: Sequence[FoldScores], labels: np.ndarray, groups: np.ndarray, target: Target
) -> dict[str, Estimate]:
    """Repeats are pooled apart, then averaged. Runs on one split draw the same patients, so they can be paired."""
    repeats = _by_repeat(folds)
    scored = pooled(folds)[0]
    tested = np.unique(groups[scored])
    step = max(1, _WEIGHTS_A_CHUNK // len(labels))

    def averaged(draws: np.ndarray) -> dict[str, np.ndarray]:
        each = [
            target.metrics(labels[rows], probabilities, draws.take(np.searchsorted(tested, groups[rows]), 1))
            for rows, probabilities in repeats
        ]
        return {metric: np.mean([scores[metric] for scores in each], 0) for metric in each[0]}

    def resampled(start: int) -> dict[str, np.ndarray]:
        picks = np.random.default_rng(start).integers(len(tested), size=(min(step, REPLICATES - start), len(tested)))
        return averaged(np.array([np.bincount(row, minlength=len(tested)) for row in picks], np.int32))

    chunks = list(parallel.thread_map(resampled, range(0, REPLICATES, step)))
    behind = _patients_behind(labels[scored], groups[scored], target.classes)
    fewest = min(filter(None, behind.values()))
    return {
        metric: Estimate(
            float(value[0]), np.concatenate([chunk[metric] for chunk in chunks]), behind.get(metric, fewest)
        )
        for metric, value in averaged(np.ones((1, len(tested)), np.int32)).items()
    }


def _patients_behind(labels: np.ndarray, groups: np.ndarray, classes: Sequence[str]) -> dict[str, int]:
    """For the metrics that are a plain share of some images. The others rest on the smallest class."""
    among = {"accuracy": labels >= 0}
    for index, name in enumerate(classes):
        own = labels == index
        shares = {"sensitivity": own, "miss_rate": own, "specificity": ~own, "accuracy": labels >= 0}
        among |= {of_class(metric, name): rows for metric, rows in shares.items()}
    return {metric: len(np.unique(groups[rows])) for metric, rows in among.items()}


def by_fold(folds: Sequence[FoldScores], labels: np.ndarray, target: Target) -> np.ndarray:
    return np.array([target.balanced_accuracy(labels[fold.rows], fold.probabilities) for fold in folds])
