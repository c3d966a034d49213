"""The points of ROC, precision-recall and calibration curves."""

import numpy as np


def threshold_counts(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score, starting from none."""
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    hits = positive[order].cumsum()[ends]
    return np.append(0, hits), np.append(0, ends + 1 - hits)


def reliability(positive: np.ndarray, probability: np.ndarray, bins: int = 10) -> tuple[np.ndarray, ...]:
    """The mean probability, the share of positives and the share of all cases, in each occupied bin."""
    where = np.minimum((probability * bins).astype(int), bins - 1)
    counts = np.bincount(where)
    used = counts > 0
    return (
        np.bincount(where, probability)[used] / counts[used],
        np.bincount(where, positive)[used] / counts[used],
        counts[used] / len(positive),
    )
