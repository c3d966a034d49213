"""Whether probabilities can be taken at their word: the line from their log-odds to the true ones."""

from dataclasses import dataclass

import numpy as np
from scipy import special

_EDGE = 1e-6  # Probabilities of 0 and 1 have no log-odds.
_MOST_STEPS = 100
_Z = float(special.ndtri(0.975))


@dataclass(frozen=True)
class Coefficient:
    value: float = np.nan
    error: float = np.nan

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - _Z * self.error, self.value + _Z * self.error


def slope(is_positive: np.ndarray, probability: np.ndarray, groups: np.ndarray) -> Coefficient:
    """1 is ideal, and below it the probabilities are too extreme. It is undefined if the classes do not overlap."""
    odds = _log_odds(probability)
    own, others = odds[is_positive], odds[~is_positive]
    if not len(own) or not len(others) or own.min() >= others.max() or own.max() <= others.min():
        return Coefficient()
    return _logistic(np.column_stack([odds, np.ones_like(odds)]), np.zeros_like(odds), is_positive, groups)


def intercept(is_positive: np.ndarray, probability: np.ndarray, groups: np.ndarray) -> Coefficient:
    """With the slope held at 1. 0 is ideal, and below it the probabilities are too high."""
    if is_positive.all() or not is_positive.any():
        return Coefficient()
    return _logistic(np.ones((len(probability), 1)), _log_odds(probability), is_positive, groups)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return special.logit(probability.clip(_EDGE, 1 - _EDGE))


def _logistic(design: np.ndarray, offset: np.ndarray, outcome: np.ndarray, groups: np.ndarray) -> Coefficient:
    """The first coefficient by Newton's method, with the sandwich error that lets a patient's images be alike."""

    def loss(coefficients: np.ndarray) -> float:
        return float(-special.log_expit(np.where(outcome, 1, -1) * (offset + design @ coefficients)).sum())

    coefficients = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = special.expit(offset + design @ coefficients)
        scores = design * (outcome - fitted)[:, None]
        inverse = np.linalg.pinv(design.T @ (design * (fitted * (1 - fitted))[:, None]))
        step, before = inverse @ scores.sum(0), loss(coefficients)
        while loss(coefficients + step) > before:  # Far from the answer, a whole step can overshoot.
            step /= 2
        coefficients += step
        if np.abs(step).max() < 1e-8:
            by_patient = np.bincount(groups, scores @ inverse[0])
            return Coefficient(float(coefficients[0]), float(np.sqrt(np.square(by_patient).sum())))
    return Coefficient()
