"""Classification metrics, for one weighting of the samples or for many at once."""

import numpy as np

PER_CLASS = ("sensitivity", "specificity", "precision", "f1", "f2", "miss_rate", "auc")


def of_class(metric: str, name: str) -> str:
    return f"{metric}[{name}]"


def scores(
    labels: np.ndarray, probabilities: np.ndarray, classes: list[str], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Every metric for each row of `weights` `(B, N)`. Macro means leave out classes that have no sample."""
    matrix = confusion(labels, probabilities.argmax(1), len(classes), weights)
    hits, actual, called = np.einsum("bii->bi", matrix), matrix.sum(2), matrix.sum(1)
    total = actual.sum(1, keepdims=True)
    rejections = total - actual - called + hits
    pairs = np.stack([hits, actual - hits, called - hits, rejections], -1).reshape(*hits.shape, 2, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        per_class = {
            "sensitivity": hits / actual,
            "specificity": rejections / (total - actual),
            "precision": _or_zero(hits, called),
            "f1": _or_zero(2 * hits, actual + called),
            "f2": _or_zero(5 * hits, 4 * actual + called),
            "miss_rate": 1 - hits / actual,
            "auc": np.stack([auc(labels == index, column, weights) for index, column in enumerate(probabilities.T)], 1),
            "accuracy": (hits + rejections) / total,
            **_agreement(pairs),
        }
    per_class["balanced_accuracy"] = (per_class["sensitivity"] + per_class["specificity"]) / 2
    present = np.bincount(labels, minlength=len(classes)) > 0
    macro = {f"macro_{metric}": per_class[metric][:, present].mean(1) for metric in PER_CLASS}
    return {
        "accuracy": hits.sum(1) / total[:, 0],
        "balanced_accuracy": macro["macro_sensitivity"],
        **macro,
        **_agreement(matrix),
        **{
            of_class(metric, name): values[:, index]
            for index, name in enumerate(classes)
            for metric, values in per_class.items()
        },
    }


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Counts `(B, true, predicted)`."""
    cells = labels * classes + predicted
    rows = [None] if weights is None else weights
    return np.array([np.bincount(cells, row, classes**2) for row in rows]).reshape(-1, classes, classes)


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean([(predicted[labels == label] == label).mean() for label in np.unique(labels)]))


def auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, ties counting half."""
    negatives = np.flatnonzero(~positive)[np.argsort(score[~positive])]
    below = np.zeros((len(weights), len(negatives) + 1), weights.dtype)
    np.cumsum(weights.take(negatives, 1), 1, out=below[:, 1:])
    beaten, not_above = (
        below.take(np.searchsorted(score[negatives], score[positive], side), 1) for side in ("left", "right")
    )
    own = weights.compress(positive, 1)
    return np.einsum("bn,bn->b", own, beaten + not_above, dtype=float) / (2.0 * own.sum(1) * below[:, -1])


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


def _agreement(matrix: np.ndarray) -> dict[str, np.ndarray]:
    actual, called, total = matrix.sum(-1), matrix.sum(-2), matrix.sum((-1, -2))
    chance = (actual * called).sum(-1)
    excess = np.trace(matrix, axis1=-2, axis2=-1) * total - chance
    spread = np.sqrt((total**2 - (actual**2).sum(-1)) * (total**2 - (called**2).sum(-1)))
    return {"kappa": _or_zero(excess, total**2 - chance), "mcc": _or_zero(excess, spread)}


def _or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
