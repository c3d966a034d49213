"""Evolutionary search over sets of modes."""

from collections.abc import Callable, Sequence

import numpy as np

from cxrtool.records import Record

Modes = tuple[int, ...]

_PARENTS = 4
_COST_OF_A_MODE = 0.005  # Of two sets that score alike, the smaller wins.


class Trial(Record, frozen=True):
    """A set of modes that a search tried."""

    modes: tuple[int, ...]
    score: float


def evolve(
    modes: Sequence[int], score: Callable[[Modes], float], budget: int, random: np.random.Generator
) -> dict[Modes, float]:
    """The score of up to `budget` sets, the fittest first. Single modes come first, then children of the fittest."""
    scores: dict[Modes, float] = {}
    available = np.array(modes)

    def ranked() -> list[Modes]:
        return sorted(scores, key=lambda each: _COST_OF_A_MODE * len(each) - scores[each])

    for mode in random.permutation(available)[:budget].tolist():
        scores[mode,] = score((mode,))
    mutation = 1 / len(modes)
    while len(scores) < min(budget, 2 ** len(modes) - 1):
        fittest = ranked()[:_PARENTS]
        first, second = (np.isin(available, fittest[at]) for at in random.integers(len(fittest), size=2))
        genes = np.where(random.random(len(modes)) < 0.5, first | second, first) ^ (
            random.random(len(modes)) < mutation
        )
        child = tuple(available[genes].tolist())
        if child and child not in scores:
            scores[child], mutation = score(child), 1 / len(modes)
        else:  # The neighbourhood is used up, so look further afield.
            mutation = min(0.5, 1.1 * mutation)
    return {each: scores[each] for each in ranked()}
