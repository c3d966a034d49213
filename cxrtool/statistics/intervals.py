"""Pooled out-of-fold metrics with a bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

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
    members: Sequence[np.ndarray] | None = None  # When a row stands for a patient: the rows of all their images.


@dataclass(frozen=True)
class Estimate:
    value: float
    replicates: np.ndarray
    patients: int  # How many it rests on.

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
    folds: Sequence[FoldScores],
    labels: np.ndarray,
    groups: np.ndarray,
    target: Target,
    only: Sequence[str] | None = None,
) -> dict[str, Estimate]:
    """Repeats are pooled apart, then averaged. Runs on one split draw the same patients, so they can be paired."""
    repeats = _by_repeat(folds)
    scored = pooled(folds)[0]
    tested = np.unique(groups[scored])
    step = max(1, _WEIGHTS_A_CHUNK // len(labels))

    def averaged(draws: np.ndarray) -> dict[str, np.ndarray]:
        each = [
            target.metrics(labels[rows], probabilities, draws.take(np.searchsorted(tested, groups[rows]), 1), only)
            for rows, probabilities in repeats
        ]
        return {metric: np.mean([scores[metric] for scores in each], 0) for metric in each[0]}

    def resampled(start: int) -> dict[str, np.ndarray]:
        return averaged(_draws(len(tested), start, min(step, REPLICATES - start)))

    starts = range(0, REPLICATES, step)
    chunks = list((parallel.thread_map if len(starts) > 1 else map)(resampled, starts))
    behind = _patients_behind(labels[scored], groups[scored], target.classes)
    fewest = min(filter(None, behind.values()))
    return {
        metric: Estimate(
            float(value[0]), np.concatenate([chunk[metric] for chunk in chunks]), behind.get(metric, fewest)
        )
        for metric, value in averaged(np.ones((1, len(tested)), np.int32)).items()
    }


@lru_cache(32)
def _draws(patients: int, seed: int, replicates: int) -> np.ndarray:
    """How often each patient is drawn, `(replicates, patients)`."""
    picks = np.random.default_rng(seed).integers(patients, size=(replicates, patients))
    picks += patients * np.arange(replicates)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.int32)


def _patients_behind(labels: np.ndarray, groups: np.ndarray, classes: Sequence[str]) -> dict[str, int]:
    """For the metrics that are a plain share of some images. The others rest on the smallest class."""
    among = {"accuracy": labels >= 0}
    for index, name in enumerate(classes):
        own = labels == index
        shares = {"sensitivity": own, "miss_rate": own, "specificity": ~own, "accuracy": labels >= 0}
        among |= {of_class(metric, name): rows for metric, rows in shares.items()}
    return {metric: len(np.unique(groups[rows])) for metric, rows in among.items()}


def by_fold(folds: Sequence[FoldScores], labels: np.ndarray, target: Target, metric: str, name: str) -> np.ndarray:
    """`metric` is a row of the table of metrics, and `name` one of the values that it gives."""
    return np.array([values([fold], labels, target, [metric])[name] for fold in folds])


def by_chance(folds: Sequence[FoldScores], labels: np.ndarray, target: Target, metric: str, name: str) -> float:
    """What the same predictions would score if they had nothing to do with the labels."""
    rows, probabilities = pooled(folds)
    present, counts = np.unique(labels[rows], return_counts=True)
    # Every prediction meets every label, as often as that label occurs.
    every_label, weights = np.repeat(present, len(rows)), np.repeat(counts / len(rows), len(rows))
    return float(
        target.metrics(every_label, np.tile(probabilities, (len(present), 1)), weights[None], [metric])[name][0]
    )
