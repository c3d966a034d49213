"""Thresholds that aim at a sensitivity, each chosen without the patients that it is tested on."""

import math
from collections.abc import Sequence

import numpy as np

from cxrtool.statistics.intervals import FoldScores, pooled


def threshold_for(positives: np.ndarray, sensitivity: float) -> float:
    """From the scores of known positives, the highest threshold that a new positive reaches that often on average.

    A new score is as likely to fall into any of the n + 1 gaps between n known ones. With too few, it is the lowest.
    """
    if not len(positives):
        return np.nan
    rank = min(math.ceil(round(sensitivity * (len(positives) + 1), 9)), len(positives))
    return float(np.sort(positives)[-rank])


def cross_fitted(
    folds: Sequence[FoldScores], is_positive: np.ndarray, groups: np.ndarray, positive: int, sensitivity: float
) -> list[float]:
    """Each fold's, from other patients' test scores in the other folds. NaN where there are none."""
    thresholds = []
    for fold in folds:
        same_repeat = [other for other in folds if other.repeat == fold.repeat]
        rows, probabilities = pooled(same_repeat if len(same_repeat) > 1 else folds)
        usable = is_positive[rows] & ~np.isin(groups[rows], groups[fold.rows])
        thresholds.append(threshold_for(probabilities[usable, positive], sensitivity))
    return thresholds
