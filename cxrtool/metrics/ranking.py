"""One class's images in the order of their scores. They are sorted once, for any number of weightings."""

from typing import NamedTuple

import numpy as np


class Steps(NamedTuple):
    """Weights `(thresholds, B)`. Each distinct score of a positive image is a threshold, the highest first."""

    positives: np.ndarray  # At the threshold.
    ties: np.ndarray  # Negatives at the threshold.
    false_calls: np.ndarray  # Negatives at it or above.


class Ranking:
    def __init__(self, has: np.ndarray, is_known: np.ndarray, score: np.ndarray) -> None:
        from scipy.sparse import csr_array

        thresholds = np.unique(-score[has])
        step = np.searchsorted(thresholds, -score)  # The first threshold that each image reaches.
        is_false_call = is_known & ~has & (step < len(thresholds))
        is_tie = is_false_call & (np.append(thresholds, np.inf)[step] == -score)
        parts, images = np.nonzero([has, is_tie, is_false_call])
        places = parts * len(thresholds) + step[images], images
        self._sums = csr_array((np.ones(len(images)), places), shape=(3 * len(thresholds), len(score)))

    def steps(self, weights: np.ndarray) -> Steps:
        """`weights` is `(N, B)`."""
        positives, ties, joining = np.vsplit(self._sums @ weights, 3)
        return Steps(positives, ties, joining.cumsum(0))
