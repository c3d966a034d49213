"""The area under the ROC curve."""

import numpy as np

from cxrtool.metrics.outcomes import Outcomes


def auc(outcomes: Outcomes) -> np.ndarray:
    """For each class, the chance that one of its images outscores one of the rest, with ties counting half."""
    columns = enumerate(outcomes.probabilities.T)
    return np.stack([_auc(outcomes.labels == label, column, outcomes.weights) for label, column in columns], 1)


def _auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    negatives = np.flatnonzero(~positive)[np.argsort(score[~positive])]
    below = np.zeros((len(weights), len(negatives) + 1), weights.dtype)
    np.cumsum(weights.take(negatives, 1), 1, out=below[:, 1:])
    beaten, not_above = (
        below.take(np.searchsorted(score[negatives], score[positive], side), 1) for side in ("left", "right")
    )
    own = weights.compress(positive, 1)
    return np.einsum("bn,bn->b", own, beaten + not_above, dtype=float) / (2.0 * own.sum(1) * below[:, -1])
