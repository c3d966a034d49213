"""A multi-layer SVM: layers of RBF SVMs whose decision values are the features of the next, and last a main SVM.

The architecture is Wiering's. Its layers are fitted in turn and not by back-propagation, and each is cross-fitted:
the next layer learns from scores that came from SVMs which never saw that row. With no hidden layer it is a plain SVM.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cxrtool.store.shards import in_batches
from cxrtool.training.heads.head import Goal, Standardiser

_MOST_ROWS = 3000  # An SVM's cost grows with the square of its rows.
_PENALTY = 3.0
_SHARE_OF_FEATURES = 0.5
_WIDTHS = (0.25, 1.0, 4.0)


class Layer(NamedTuple):
    """All but the centres have a row for each unit."""

    centres: np.ndarray
    metrics: np.ndarray
    coefficients: np.ndarray
    biases: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        units = zip(self.metrics, self.coefficients, self.biases)
        return np.hstack([_kernel(inputs, self.centres, metric) @ own + bias for metric, own, bias in units])


@dataclass(frozen=True)
class SvmHead:
    standardiser: Standardiser
    layers: list[Layer]
    sharpness: float

    @classmethod
    def from_arrays(cls, standardiser: Standardiser, arrays: Mapping[str, np.ndarray]) -> SvmHead:
        layers = [Layer(*(arrays[f"{name}{at}"] for name in Layer._fields)) for at in range(arrays["layers"])]
        return cls(standardiser, layers, float(arrays["sharpness"]))

    def arrays(self) -> dict[str, np.ndarray]:
        own = {f"{name}{at}": each for at, layer in enumerate(self.layers) for name, each in layer._asdict().items()}
        sizes = {"layers": np.array(len(self.layers)), "sharpness": np.array(self.sharpness)}
        return vars(self.standardiser) | own | sizes

    def logits(self, features: np.ndarray) -> np.ndarray:
        def batches(rows: np.ndarray) -> Iterable[np.ndarray]:
            return in_batches(rows, _MOST_ROWS) if isinstance(rows, np.ndarray) else [rows]  # A graph has no length.

        inputs = self.standardiser(features)
        for layer in self.layers:
            inputs = np.concatenate([layer(batch) for batch in batches(inputs)])
        return self.sharpness * inputs

    def slopes(self, features: np.ndarray, mix: np.ndarray) -> np.ndarray:
        steps = 1e-3 * self.standardiser.scale
        nudged = (self.logits(row + np.vstack([0 * steps, np.diag(steps)])) @ own for row, own in zip(features, mix))
        return np.array([(scores[1:] - scores[0]) / steps for scores in nudged])


def fit(features: np.ndarray, goal: Goal, random: np.random.Generator, hidden: int = 0, units: int = 0) -> SvmHead:
    if len(features) > _MOST_ROWS:
        kept = _sample(goal, random)
        features, goal = features[kept], goal.at(kept)
    standardiser = Standardiser.fit([features])
    inputs, layers = standardiser(features), []
    for depth in range(hidden + 1):
        if depth < hidden:  # Each hidden unit sees its own half of the inputs, at its own width.
            masks = np.array(
                [random.permutation(inputs.shape[1]) < _SHARE_OF_FEATURES * inputs.shape[1] for _ in range(units)]
            )
            metrics = masks * np.resize(_WIDTHS, units)[:, None]
        else:
            metrics = np.ones((1, inputs.shape[1]))
        metrics = metrics / (2 * (metrics > 0) @ inputs.var(0) + 1e-12)[:, None]
        coefficients, biases, held_out = zip(*(_fit_unit(_kernel(inputs, inputs, metric), goal) for metric in metrics))
        layers.append(Layer(inputs, metrics, np.array(coefficients), np.array(biases)))
        inputs = np.hstack(held_out)
    return SvmHead(standardiser, layers, goal.sharpness(inputs))


def _sample(goal: Goal, random: np.random.Generator) -> np.ndarray:
    if goal.target.is_multi_label:
        return goal.target.sample(goal.labels, _MOST_ROWS, goal.balance, random)
    cells = goal.labels * (goal.folds.max() + 1) + goal.folds
    each = _MOST_ROWS // len(np.unique(cells))
    return np.concatenate([random.permutation(np.flatnonzero(cells == cell))[:each] for cell in np.unique(cells)])


def _kernel(first: np.ndarray, second: np.ndarray, metric: np.ndarray) -> np.ndarray:
    exponent = 2 * (first * metric) @ second.T
    exponent -= (first**2 @ metric)[:, None]
    exponent -= second**2 @ metric
    return np.exp(exponent, out=exponent)


def _fit_unit(kernel: np.ndarray, goal: Goal) -> tuple[np.ndarray, ...]:
    """One SVM a class against the rest: its coefficients and biases on all rows, and each row's held-out scores."""
    from sklearn.svm import SVC

    labels, folds, classes = goal.labels, goal.folds, len(goal.target.classes)

    def solve(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefficients, biases = np.zeros((len(labels), classes)), np.zeros(classes)
        has, is_known = goal.target.has(labels[rows]), goal.target.is_known(labels[rows])
        weights = goal.target.weights(labels[rows], goal.balance)
        weights = np.ones(has.shape) if weights is None else np.broadcast_to(weights.reshape(len(rows), -1), has.shape)
        for label in np.flatnonzero(goal.target.is_scorable(labels[rows])):
            known = is_known[:, label]
            among = kernel[np.ix_(rows[known], rows[known])]
            svm = SVC(C=_PENALTY, kernel="precomputed").fit(among, has[known, label], weights[known, label])
            coefficients[rows[known][svm.support_], label], biases[label] = svm.dual_coef_[0], svm.intercept_[0]
        return coefficients, biases

    held_out = np.empty((len(labels), classes))
    for fold in np.unique(folds):
        coefficients, biases = solve(np.flatnonzero(folds != fold))
        held_out[folds == fold] = kernel[folds == fold] @ coefficients + biases
    return *solve(np.arange(len(labels))), held_out
