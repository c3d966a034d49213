"""Pooled out-of-fold metrics with a bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cxrtool import parallel
from cxrtool.messages import progress
from cxrtool.metrics.outcomes import Outcomes
from cxrtool.metrics.registry import of_class
from cxrtool.metrics.scoring import metric_values
from cxrtool.statistics.pooling import Vote
from cxrtool.target import Target

REPLICATES = 1000
_WEIGHTS_A_CHUNK, _FEWEST_A_CHUNK = 250_000, 16


@dataclass(frozen=True)
class FoldScores:
    repeat: int
    number: int
    rows: np.ndarray
    probabilities: np.ndarray
    members: Sequence[np.ndarray] | None = None  # When a row stands for a scan or a patient: all their rows.
    votes: Sequence[Vote] = ()  # Of the models behind these scores, if they learned from scans.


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
    scored = pooled(folds)[0]
    tested = np.unique(groups[scored])
    step = max(_FEWEST_A_CHUNK, _WEIGHTS_A_CHUNK // len(labels))

    repeats = [
        (target.calls(labels[rows], probabilities), np.searchsorted(tested, groups[rows]))
        for rows, probabilities in _by_repeat(folds)
    ]

    def averaged(draws: np.ndarray) -> dict[str, np.ndarray]:
        by_patient = np.ascontiguousarray(draws.T, float)
        each = [metric_values(Outcomes(calls, by_patient[patients].T), only) for calls, patients in repeats]
        return {metric: np.mean([scores[metric] for scores in each], 0) for metric in each[0]}

    def resampled(start: int) -> dict[str, np.ndarray]:
        return averaged(_draws(len(tested), start, min(step, REPLICATES - start)))

    found = averaged(np.ones((1, len(tested))))  # First, so that the threads share what the calls keep.
    starts = range(0, REPLICATES, step)
    chunks = []
    with progress("Computing intervals", len(starts), "batch") as bar:
        bar.leave = False  # A large report has dozens.
        for chunk in (parallel.thread_map if len(starts) > 1 else map)(resampled, starts):
            chunks.append(chunk)
            bar.update()
    behind = _patients_behind(labels[scored], groups[scored], target)
    fewest = min(filter(None, behind.values()), default=0)
    return {
        metric: Estimate(
            float(value[0]), np.concatenate([chunk[metric] for chunk in chunks]), behind.get(metric, fewest)
        )
        for metric, value in found.items()
    }


@lru_cache(32)
def _draws(patients: int, seed: int, replicates: int) -> np.ndarray:
    """How often each patient is drawn, `(replicates, patients)`."""
    picks = np.random.default_rng(seed).integers(patients, size=(replicates, patients))
    picks += patients * np.arange(replicates)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.int32)


def _patients_behind(labels: np.ndarray, groups: np.ndarray, target: Target) -> dict[str, int]:
    """For the metrics that are a plain share of some images. The others rest on the smallest class."""
    among = {"accuracy": target.is_used(labels)}
    for name, has, lacks in zip(target.classes, target.has(labels).T, target.lacks(labels).T):
        shares = {"sensitivity": has, "miss_rate": has, "specificity": lacks, "accuracy": has | lacks}
        among |= {of_class(metric, name): rows for metric, rows in shares.items()}
    return {metric: len(np.unique(groups[rows])) for metric, rows in among.items()}


def by_fold(folds: Sequence[FoldScores], labels: np.ndarray, target: Target, metric: str, name: str) -> np.ndarray:
    """`metric` is a row of the table of metrics, and `name` one of the values that it gives."""
    return np.array([values([fold], labels, target, [metric])[name] for fold in folds])
