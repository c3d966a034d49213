"""The points of ROC, precision-recall and calibration curves."""

import numpy as np


def threshold_counts(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score, starting from none."""
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    hits = positive[order].cumsum()[ends]
    return np.append(0, hits), np.append(0, ends + 1 - hits)


def reliability(
    positive: np.ndarray, probability: np.ndarray, bins: int = 10, fewest: int = 15
) -> tuple[np.ndarray, ...]:
    """The mean probability and the share of positives in each bin. One with too few cases joins the next."""
    where = np.minimum((probability * bins).astype(int), bins - 1)
    counts, joined, waiting = np.bincount(where, minlength=bins), np.zeros(bins, int), 0
    for at in range(1, bins):
        waiting += counts[at - 1]
        is_full = waiting >= fewest and counts[at:].sum() >= fewest
        joined[at], waiting = joined[at - 1] + is_full, 0 if is_full else waiting
    where, sizes = joined[where], np.bincount(joined[where])
    return np.bincount(where, probability) / sizes, np.bincount(where, positive) / sizes
