"""Whether runs on the same folds differ by more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from cxrtool.statistics.intervals import Estimate

ALPHA = 0.05


@dataclass(frozen=True)
class Contender:
    name: str
    balanced_accuracy: Estimate
    fold_scores: np.ndarray


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    difference: Estimate
    p: float
    adjusted_p: float
    folds_agree: bool

    @property
    def first_wins(self) -> bool:
        return self.adjusted_p < ALPHA and self.difference.value > 0 and self.folds_agree


@dataclass(frozen=True)
class Anova:
    f: float
    between: int
    within: int
    p: float
    tukey: dict[tuple[int, int], float]


def compare(pairs: Sequence[tuple[Contender, Contender]], test_to_train: float) -> list[Pair]:
    """Paired tests with Holm's adjustment: the corrected t-test, or for one hold-out the patient bootstrap."""
    differences = [first.balanced_accuracy - second.balanced_accuracy for first, second in pairs]
    by_fold = [first.fold_scores - second.fold_scores for first, second in pairs]
    raw = [
        corrected_t_test(folds, test_to_train) if len(folds) > 1 else bootstrap_p(pooled, test_to_train)
        for folds, pooled in zip(by_fold, differences)
    ]
    return [
        Pair(first.name, second.name, difference, p, adjusted, folds.mean() * difference.value > 0)
        for (first, second), difference, folds, p, adjusted in zip(pairs, differences, by_fold, raw, holm(raw))
    ]


def all_pairs(contenders: Sequence[Contender], test_to_train: float) -> list[Pair]:
    """Every pair, the better run first."""
    ranked = sorted(contenders, key=lambda contender: -contender.balanced_accuracy.value)
    return compare(list(combinations(ranked, 2)), test_to_train)


def winner(pairs: Sequence[Pair]) -> str | None:
    """The best run, if it beats every other."""
    return pairs[0].first if pairs and all(pair.first_wins for pair in pairs if pair.first == pairs[0].first) else None


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    """Nadeau and Bengio (2003): folds share training data, so the variance grows by the test-to-training ratio."""
    variance = differences.var(ddof=1) * (1 / len(differences) + test_to_train)
    if variance < 1e-20:  # Identical differences give no measure of noise; the sign test still applies.
        return 1.0 if abs(differences[0]) < 1e-10 else 2.0 ** (1 - len(differences))
    return float(2 * special.stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))


def bootstrap_p(difference: Estimate, test_to_train: float) -> float:
    """From the bootstrap's standard error, as counting replicates cannot reach the small values that Holm needs.

    It sees no variation from training, so it gets Nadeau and Bengio's correction too.
    """
    defined = difference.replicates[np.isfinite(difference.replicates)]
    error = defined.std() * np.sqrt(1 + test_to_train) if len(defined) > 1 else 0
    return float(2 * special.ndtr(-abs(difference.value) / error)) if error > 1e-10 else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return [float(p) for p in adjusted]


def anova(scores: np.ndarray) -> Anova | None:
    """One-way ANOVA and Tukey's HSD over `(runs, folds)`; None where the scores do not vary enough to define them."""
    runs, folds = scores.shape
    if runs < 2 or folds < 2 or (noise := scores.var(1, ddof=1).mean()) < 1e-20:
        return None
    means = scores.mean(1)
    between, within = runs - 1, runs * (folds - 1)
    f = float(folds * means.var(ddof=1) / noise)
    pairs = list(combinations(range(runs), 2))
    ranges = np.array([abs(means[first] - means[second]) for first, second in pairs]) / np.sqrt(noise / folds)
    return Anova(
        f,
        between,
        within,
        float(special.fdtrc(between, within, f)),
        dict(zip(pairs, _range_tail(ranges, runs, within))),
    )


def _range_tail(ranges: np.ndarray, runs: int, freedom: int) -> list[float]:
    """The studentized range's tail, on a fixed grid: SciPy's adaptive integral takes seconds for 40 runs."""
    log_scale = np.linspace(-max(9 / np.sqrt(freedom), 20 / freedom), 6 / np.sqrt(freedom), 200)
    log_density = freedom * (log_scale - np.exp(2 * log_scale) / 2)
    z = np.linspace(-8, 8, 81)
    normal, lower = special.softmax(-(z**2) / 2), special.ndtr(z)
    tails = []
    for value in ranges:
        inside = lower - special.ndtr(z - value * np.exp(log_scale)[:, None])
        tail = runs * special.softmax(log_density) @ (lower ** (runs - 1) - inside ** (runs - 1)) @ normal
        tails.append(float(np.clip(tail, 0, 1)))
    return tails
