"""Classifiers on fixed features. A head is a dictionary of arrays, so that it is saved without a pickle."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Head = dict[str, np.ndarray]

_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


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
    if "weights" in head:
        return standard @ head["weights"] + head["bias"]
    from cxrtool.training import deep_svm

    return deep_svm.logits(head, standard)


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


def fit_logistic(blocks: Sequence[np.ndarray], labels: np.ndarray, folds: np.ndarray, balance: bool) -> Head:
    """Logistic regression, with its penalty and its temperature chosen on the inner `folds`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    head = standardiser(blocks)
    head["scale"] /= 10  # Lengths near 10 suit the solver's tolerance.
    features = (np.hstack(blocks) - head["mean"].astype(np.float32)) / head["scale"].astype(np.float32)

    def regression() -> Any:
        return LogisticRegression(class_weight="balanced" if balance else None, warm_start=True, max_iter=200)

    def solve(model: Any, strength: float, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(C=strength).fit(features[rows], labels[rows])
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
    return {**head, "weights": factor * weights, "bias": factor * bias, "C": np.array(strength)}
