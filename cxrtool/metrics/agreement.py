"""Agreement beyond chance: Cohen's kappa and Matthews's correlation."""

import numpy as np

from cxrtool.metrics.outcomes import Outcomes, ratio_or_zero


def kappa(outcomes: Outcomes) -> np.ndarray:
    return _kappa(outcomes.matrix)


def kappa_by_class(outcomes: Outcomes) -> np.ndarray:
    return _kappa(_against_the_rest(outcomes))


def mcc(outcomes: Outcomes) -> np.ndarray:
    return _mcc(outcomes.matrix)


def mcc_by_class(outcomes: Outcomes) -> np.ndarray:
    return _mcc(_against_the_rest(outcomes))


def _against_the_rest(outcomes: Outcomes) -> np.ndarray:
    hits = outcomes.hits
    cells = [hits, outcomes.actual - hits, outcomes.called - hits, outcomes.rejections]
    return np.stack(cells, -1).reshape(*hits.shape, 2, 2)


def _kappa(matrix: np.ndarray) -> np.ndarray:
    return ratio_or_zero(_beyond_chance(matrix), matrix.sum((-1, -2)) ** 2 - _by_chance(matrix))


def _mcc(matrix: np.ndarray) -> np.ndarray:
    actual, called = (matrix.sum((-1, -2)) ** 2 - (matrix.sum(axis) ** 2).sum(-1) for axis in (-1, -2))
    return ratio_or_zero(_beyond_chance(matrix), np.sqrt(actual * called))


def _by_chance(matrix: np.ndarray) -> np.ndarray:
    return (matrix.sum(-1) * matrix.sum(-2)).sum(-1)


def _beyond_chance(matrix: np.ndarray) -> np.ndarray:
    return np.trace(matrix, axis1=-2, axis2=-1) * matrix.sum((-1, -2)) - _by_chance(matrix)
