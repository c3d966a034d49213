"""One-way ANOVA and Tukey's HSD over fold scores, as the papers use them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Anova:
    f: float
    between: int
    within: int
    p: float
    tukey: dict[tuple[int, int], float]


def anova(scores: np.ndarray) -> Anova | None:
    """One-way ANOVA and Tukey's HSD over `(runs, folds)`; None where the scores do not vary enough to define them."""
    runs, folds = scores.shape
    if runs < 2 or folds < 2 or not (noise := scores.var(1, ddof=1).mean()) > 1e-20:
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
