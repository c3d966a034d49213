"""The points of ROC, precision-recall and calibration curves."""

import numpy as np


def threshold_counts(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score, starting from none."""
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    hits = positive[order].cumsum()[ends]
    return np.append(0, hits), np.append(0, ends + 1 - hits)


def calibration(
    labels: np.ndarray, probabilities: np.ndarray, bins: int = 10
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean confidence, accuracy and share of samples, in each occupied bin of confidence."""
    confidence = probabilities.max(1)
    where = np.minimum((confidence * bins).astype(int), bins - 1)
    counts = np.bincount(where)
    correct = probabilities.argmax(1) == labels
    used = counts > 0
    return (
        np.bincount(where, confidence)[used] / counts[used],
        np.bincount(where, correct)[used] / counts[used],
        counts[used] / len(labels),
    )
