"""Whether two runs on the same folds differ by more than noise.

A difference has one standard error, which gives both its interval and its p-value, so the two always agree. It joins
two kinds of chance: which patients were drawn, and how training happened to go.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from cxrtool.statistics import ALPHA
from cxrtool.statistics.intervals import Estimate, FoldScores

POWER = 0.8
# Each patient also trains the other folds' models, which fixed predictions do not show.
SHARED_TRAINING = 1.25

type Verdict = Literal["better", "worse", "no clear difference"]


@dataclass(frozen=True)
class Contender:
    name: str
    estimate: Estimate
    by_fold: np.ndarray


@dataclass(frozen=True)
class Trial:
    """How the contenders were tested."""

    patients: int
    folds_a_pass: float  # How many folds' worth of images were tested: K in cross-validation, and 1 for a hold-out.
    is_external: bool = False
    lower_is_better: bool = False
    is_share: bool = False

    @classmethod
    def of(cls, folds: Sequence[FoldScores], groups: np.ndarray, **kind: bool) -> Trial:
        tested = np.unique(np.concatenate([fold.rows for fold in folds]))
        return cls(len(np.unique(groups[tested])), len(tested) / float(np.mean([len(f.rows) for f in folds])), **kind)


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    difference: float  # The first's value less the second's.
    error: float
    freedom: float
    family: int  # How many comparisons share the 5% risk of a false finding (Bonferroni).
    lower_is_better: bool
    most: float = np.inf  # That any two values can differ by.

    @property
    def p(self) -> float:
        return float(2 * special.stdtr(self.freedom, -abs(self.difference) / self.error))

    @property
    def adjusted_p(self) -> float:
        return float(np.minimum(self.family * self.p, 1))

    @property
    def interval(self) -> tuple[float, float]:
        """It leaves out zero exactly when the adjusted p is below ALPHA."""
        margin = self._critical * self.error
        return max(self.difference - margin, -self.most), min(self.difference + margin, self.most)

    @property
    def lead(self) -> float:
        return -self.difference if self.lower_is_better else self.difference

    @property
    def verdict(self) -> Verdict:
        if not self.adjusted_p < ALPHA:
            return "no clear difference"
        return "better" if self.lead > 0 else "worse"

    @property
    def detectable(self) -> float:
        """The smallest true difference that such a study finds with the probability POWER."""
        return min(float((self._critical + special.stdtrit(self.freedom, POWER)) * self.error), self.most)

    @property
    def _critical(self) -> float:
        return float(special.stdtrit(self.freedom, 1 - ALPHA / 2 / self.family))


def compare(pairs: Sequence[tuple[Contender, Contender]], trial: Trial) -> list[Comparison]:
    """The pairs are one family."""
    return [
        Comparison(
            first.name,
            second.name,
            first.estimate.value - second.estimate.value,
            *_error_and_freedom(first, second, trial),
            len(pairs),
            trial.lower_is_better,
            1 if trial.is_share else np.inf,
        )
        for first, second in pairs
    ]


def winner(names: Sequence[str], comparisons: Sequence[Comparison]) -> str | None:
    """The one that is shown to beat every other."""
    wins = {(each.first, each.second) for each in comparisons if each.verdict == "better"}
    wins |= {(each.second, each.first) for each in comparisons if each.verdict == "worse"}
    beating_all = (name for name in names if all((name, other) in wins for other in names if other != name))
    return next(beating_all, None) if len(names) > 1 else None


def _error_and_freedom(first: Contender, second: Contender, trial: Trial) -> tuple[float, float]:
    replicates, by_fold = first.estimate.replicates - second.estimate.replicates, first.by_fold - second.by_fold
    replicates, by_fold = replicates[np.isfinite(replicates)], by_fold[np.isfinite(by_fold)]
    if len(replicates) < 2:
        return np.nan, np.nan
    # Draws that all agree, as when one run is perfect, still leave the doubt of one patient.
    sampling = max(replicates.var(), trial.patients**-2)
    parts = [(sampling, max(first.estimate.patients - 1, 1))]
    if len(by_fold) > 1:  # What the folds vary by, beyond what their few patients explain, comes from training.
        of_training = max(by_fold.var(ddof=1) - trial.folds_a_pass * sampling, 0) / len(by_fold)
        parts.append((of_training, len(by_fold) - 1))
    variance = sum(part for part, _ in parts)
    satterthwaite = variance**2 / sum(part**2 / freedom for part, freedom in parts)
    return float(np.sqrt(variance * (1 if trial.is_external else SHARED_TRAINING))), float(satterthwaite)
