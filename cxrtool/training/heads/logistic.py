"""Logistic regression on features, or on their similarities to some training images."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cxrtool.target import MultiLabel
from cxrtool.target.multi_label import ONE_FINDING
from cxrtool.training.heads.head import Goal, Standardiser

CENTRES = 2048
_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_LENGTH = 10  # Rows about this long suit the solver's tolerance.
_GAMMA = 0.4


@dataclass(frozen=True)
class LogisticHead:
    standardiser: Standardiser
    weights: np.ndarray
    bias: np.ndarray
    strength: float  # The inverse of the penalty that was chosen.
    centres: np.ndarray | None = None  # With an RBF kernel.

    @classmethod
    def from_arrays(cls, standardiser: Standardiser, arrays: Mapping[str, np.ndarray]) -> LogisticHead:
        return cls(standardiser, arrays["weights"], arrays["bias"], float(arrays["C"]), arrays.get("centres"))

    def arrays(self) -> dict[str, np.ndarray]:
        own = {"weights": self.weights, "bias": self.bias, "C": np.array(self.strength)}
        return vars(self.standardiser) | own | ({} if self.centres is None else {"centres": self.centres})

    def logits(self, features: np.ndarray) -> np.ndarray:
        inputs = self.standardiser(features)
        if self.centres is not None:
            inputs = _similarities(inputs.astype(np.float32), self.centres)
        return inputs @ self.weights + self.bias

    def slopes(self, features: np.ndarray, mix: np.ndarray) -> np.ndarray:
        gradient = mix @ self.weights.T
        if self.centres is not None:
            standard = self.standardiser(features)
            pulls = 2 * _GAMMA * gradient * _similarities(standard, self.centres)
            gradient = pulls @ self.centres - pulls.sum(1, keepdims=True) * standard
        return gradient / self.standardiser.scale


def fit_linear(blocks: Sequence[np.ndarray], goal: Goal) -> LogisticHead:
    standardiser, features = _standardised(blocks)
    return LogisticHead(standardiser, *_regress(features, goal))


def fit_rbf(blocks: Sequence[np.ndarray], goal: Goal, most_centres: int = CENTRES) -> LogisticHead:
    """Kernel logistic regression. A large set is represented by an even sample of its rows (Nystrom's method)."""
    from scipy.linalg import cholesky, solve_triangular

    standardiser, features = _standardised(blocks)
    centres = features[np.linspace(0, len(features) - 1, min(len(features), most_centres)).astype(int)]
    root = cholesky(_similarities(centres, centres) + 1e-3 * np.eye(len(centres)))
    embedded = solve_triangular(root, _similarities(features, centres).T, trans="T").T
    mean = embedded.mean(0)
    weights, bias, strength = _regress(embedded - mean, goal)
    return LogisticHead(standardiser, solve_triangular(root, weights), bias - mean @ weights, strength, centres)


def _standardised(blocks: Sequence[np.ndarray]) -> tuple[Standardiser, np.ndarray]:
    """In float32, which halves the memory."""
    fitted = Standardiser.fit(blocks)
    return fitted, (np.hstack(blocks) - fitted.mean.astype(np.float32)) / fitted.scale.astype(np.float32)


def _similarities(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths = [np.einsum("nf,nf->n", each, each, dtype=float) for each in (rows, centres)]
    return np.exp(-_GAMMA * (lengths[0][:, None] + lengths[1] - 2 * (rows @ centres.T)))


def _regress(features: np.ndarray, goal: Goal) -> tuple[np.ndarray, np.ndarray, float]:
    """The weights, the bias and the strength. The penalty and the temperature are chosen on the inner folds."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if isinstance(goal.target, MultiLabel):
        return _regress_findings(features, goal.target, goal)

    features, labels, folds = _LENGTH * features.astype(np.float32), goal.labels, goal.folds

    def regression() -> Any:
        return LogisticRegression(class_weight="balanced" if goal.balance else None, warm_start=True, max_iter=200)

    def solve(model: Any, strength: float, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        if len(np.unique(labels[rows])) < 2:  # An inner fold may hold every image of a rare finding.
            return np.zeros((features.shape[1], 2)), np.zeros(2)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(alpha=1 / strength).fit(features[rows], labels[rows])
        sides = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else 1.0
        return model.coef_.T * sides, model.intercept_ * sides

    models = [regression() for _ in range(folds.max() + 1)]
    trials = []
    for strength in _STRENGTHS:
        held_out = np.empty((len(labels), len(goal.target.classes)))
        for fold, model in enumerate(models):
            weights, bias = solve(model, strength, folds != fold)
            held_out[folds == fold] = features[folds == fold] @ weights + bias
        factor = goal.sharpness(held_out)
        trials.append((goal.loss(factor * held_out), strength, factor))
        if trials[-1][0] > min(trials)[0] * 1.005:
            break
    _, strength, factor = min(trials)
    weights, bias = solve(models[0], strength, slice(None))
    return _LENGTH * factor * weights, factor * bias, strength


def _regress_findings(features: np.ndarray, target: MultiLabel, goal: Goal) -> tuple[np.ndarray, np.ndarray, float]:
    """Each finding chooses its own penalty. The strength is their median."""
    weights, bias, strengths = np.zeros((features.shape[1], len(target.classes))), np.zeros(len(target.classes)), []
    for each in target.one_by_one(goal.labels):
        own = Goal(ONE_FINDING, each.labels, goal.folds[each.rows], goal.balance)
        both_weights, both_biases, strength = _regress(features[each.rows], own)
        weights[:, each.column], bias[each.column] = both_weights @ [-1, 1], both_biases @ [-1, 1]
        strengths.append(strength)
    return weights, bias, float(np.median(strengths))
