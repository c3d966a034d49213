"""Classifiers on fixed features. A head is a dictionary of arrays, so that it is saved without a pickle."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Head = dict[str, np.ndarray]

CENTRES = 2048
_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_LENGTH = 10  # Rows about this long suit the solver's tolerance.
_GAMMA = 0.4


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def log_loss(logits: np.ndarray, labels: np.ndarray, balance: bool) -> float:
    losses = -np.log(softmax(logits)[np.arange(len(labels)), labels] + 1e-12)
    return float(np.average(losses, weights=1 / np.bincount(labels)[labels] if balance else None))


def sharpness(logits: np.ndarray, labels: np.ndarray, balance: bool) -> float:
    """The inverse temperature that calibrates held-out logits."""
    return float(min(np.geomspace(0.05, 8, 45), key=lambda factor: log_loss(factor * logits, labels, balance)))


def logits(head: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    standard = (features.astype(float) - head["mean"]) / head["scale"]
    if "centres" in head:
        standard = _similarities(standard.astype(np.float32), head["centres"])
    if "weights" in head:
        return standard @ head["weights"] + head["bias"]
    from cxrtool.training import deep_svm

    return deep_svm.logits(head, standard)


def slopes(head: Mapping[str, np.ndarray], features: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """For each row, the gradient by its features of its logits weighted by `mix`."""
    if "weights" not in head:
        steps = 1e-3 * head["scale"]
        nudged = (logits(head, row + np.vstack([0 * steps, np.diag(steps)])) @ own for row, own in zip(features, mix))
        return np.array([(scores[1:] - scores[0]) / steps for scores in nudged])
    gradient = mix @ head["weights"].T
    if "centres" in head:
        standard = (features - head["mean"]) / head["scale"]
        pulls = 2 * _GAMMA * gradient * _similarities(standard, head["centres"])
        gradient = pulls @ head["centres"] - pulls.sum(1, keepdims=True) * standard
    return gradient / head["scale"]


def standardiser(blocks: Sequence[np.ndarray]) -> Head:
    """Each feature to unit variance, then each block to the same total, so that a wide one does not drown the rest."""
    deviations = [block.std(0, dtype=float) for block in blocks]
    return {
        "mean": np.concatenate([block.mean(0, dtype=float) for block in blocks]),
        # The floor keeps a feature that hardly ever fires in training from exploding in a test.
        "scale": np.concatenate(
            [(own + 0.05 * own.mean() + 1e-9) * np.sqrt(len(own) * len(blocks)) for own in deviations]
        ),
    }


def fit_linear(blocks: Sequence[np.ndarray], labels: np.ndarray, folds: np.ndarray, balance: bool) -> Head:
    head, features = _standardised(blocks)
    return {**head, **_logistic(features, labels, folds, balance)}


def fit_rbf(
    blocks: Sequence[np.ndarray], labels: np.ndarray, folds: np.ndarray, balance: bool, most_centres: int = CENTRES
) -> Head:
    """Kernel logistic regression. A large set is represented by an even sample of its rows (Nystrom's method)."""
    from scipy.linalg import cholesky, solve_triangular

    head, features = _standardised(blocks)
    centres = features[np.linspace(0, len(features) - 1, min(len(features), most_centres)).astype(int)]
    root = cholesky(_similarities(centres, centres) + 1e-3 * np.eye(len(centres)))
    embedded = solve_triangular(root, _similarities(features, centres).T, trans="T").T
    mean = embedded.mean(0)
    fitted = _logistic(embedded - mean, labels, folds, balance)
    weights, bias = solve_triangular(root, fitted["weights"]), fitted["bias"] - mean @ fitted["weights"]
    return {**head, **fitted, "centres": centres, "weights": weights, "bias": bias}


def _standardised(blocks: Sequence[np.ndarray]) -> tuple[Head, np.ndarray]:
    head = standardiser(blocks)
    return head, (np.hstack(blocks) - head["mean"].astype(np.float32)) / head["scale"].astype(np.float32)


def _similarities(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths = [np.einsum("nf,nf->n", each, each, dtype=float) for each in (rows, centres)]
    return np.exp(-_GAMMA * (lengths[0][:, None] + lengths[1] - 2 * (rows @ centres.T)))


def _logistic(features: np.ndarray, labels: np.ndarray, folds: np.ndarray, balance: bool) -> Head:
    """Logistic regression, with its penalty and its temperature chosen on the inner `folds`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    features = _LENGTH * features.astype(np.float32)

    def regression() -> Any:
        return LogisticRegression(class_weight="balanced" if balance else None, warm_start=True, max_iter=200)

    def solve(model: Any, strength: float, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(alpha=1 / strength).fit(features[rows], labels[rows])
        sides = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else 1.0
        return model.coef_.T * sides, model.intercept_ * sides

    models = [regression() for _ in range(folds.max() + 1)]
    trials = []
    for strength in _STRENGTHS:
        held_out = np.empty((len(labels), labels.max() + 1))
        for fold, model in enumerate(models):
            weights, bias = solve(model, strength, folds != fold)
            held_out[folds == fold] = features[folds == fold] @ weights + bias
        factor = sharpness(held_out, labels, balance)
        trials.append((log_loss(factor * held_out, labels, balance), strength, factor))
        if trials[-1][0] > min(trials)[0] * 1.005:
            break
    _, strength, factor = min(trials)
    weights, bias = solve(models[0], strength, slice(None))
    return {"weights": _LENGTH * factor * weights, "bias": factor * bias, "C": np.array(strength)}
