"""A multi-layer SVM: layers of RBF SVMs whose decision values are the features of the next, and last a main SVM.

The architecture is Wiering's. Its layers are fitted in turn and not by back-propagation, and each is cross-fitted:
the next layer learns from scores that came from SVMs which never saw that row. With no hidden layer it is a plain SVM.
"""

from collections.abc import Mapping

import numpy as np

from cxrtool.training.heads import Head, sharpness, standardiser

_MOST_ROWS = 3000  # An SVM's cost grows with the square of its rows.
_PENALTY = 3.0
_SHARE_OF_FEATURES = 0.5
_WIDTHS = (0.25, 1.0, 4.0)


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    balance: bool,
    random: np.random.Generator,
    layers: int = 0,
    units: int = 0,
) -> Head:
    if len(labels) > _MOST_ROWS:
        cells = labels * (folds.max() + 1) + folds
        each = _MOST_ROWS // len(np.unique(cells))
        kept = np.concatenate([random.permutation(np.flatnonzero(cells == cell))[:each] for cell in np.unique(cells)])
        features, labels, folds = features[kept], labels[kept], folds[kept]
    head = standardiser([features])
    inputs = (features - head["mean"]) / head["scale"]
    for layer in range(layers + 1):
        if layer < layers:  # Each hidden unit sees its own half of the inputs, at its own width.
            masks = np.array(
                [random.permutation(inputs.shape[1]) < _SHARE_OF_FEATURES * inputs.shape[1] for _ in range(units)]
            )
            metrics = masks * np.resize(_WIDTHS, units)[:, None]
        else:
            metrics = np.ones((1, inputs.shape[1]))
        metrics = metrics / (2 * (metrics > 0) @ inputs.var(0) + 1e-12)[:, None]
        fitted = [_fit_unit(_kernel(inputs, inputs, metric), labels, folds, balance) for metric in metrics]
        coefficients, biases, held_out = zip(*fitted)
        head |= {
            f"centres{layer}": inputs,
            f"metrics{layer}": metrics,
            f"coefficients{layer}": np.array(coefficients),
            f"biases{layer}": np.array(biases),
        }
        inputs = np.hstack(held_out)
    return {**head, "layers": np.array(layers + 1), "sharpness": np.array(sharpness(inputs, labels, balance))}


def logits(head: Mapping[str, np.ndarray], inputs: np.ndarray) -> np.ndarray:
    for layer in range(head["layers"]):
        units = zip(head[f"metrics{layer}"], head[f"coefficients{layer}"], head[f"biases{layer}"])
        inputs = np.hstack(
            [_kernel(inputs, head[f"centres{layer}"], metric) @ own + bias for metric, own, bias in units]
        )
    return head["sharpness"] * inputs


def _kernel(first: np.ndarray, second: np.ndarray, metric: np.ndarray) -> np.ndarray:
    exponent = 2 * (first * metric) @ second.T
    exponent -= (first**2 @ metric)[:, None]
    exponent -= second**2 @ metric
    return np.exp(exponent, out=exponent)


def _fit_unit(kernel: np.ndarray, labels: np.ndarray, folds: np.ndarray, balance: bool) -> tuple[np.ndarray, ...]:
    """One SVM a class against the rest: its coefficients and biases on all rows, and each row's held-out scores."""
    from sklearn.svm import SVC

    classes = labels.max() + 1

    def solve(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefficients, biases = np.zeros((len(labels), classes)), np.zeros(classes)
        among = kernel[np.ix_(rows, rows)]
        weights = len(rows) / classes / np.bincount(labels[rows])[labels[rows]] if balance else None
        for label in range(classes):
            svm = SVC(C=_PENALTY, kernel="precomputed").fit(among, labels[rows] == label, weights)
            coefficients[rows[svm.support_], label], biases[label] = svm.dual_coef_[0], svm.intercept_[0]
        return coefficients, biases

    held_out = np.empty((len(labels), classes))
    for fold in np.unique(folds):
        coefficients, biases = solve(np.flatnonzero(folds != fold))
        held_out[folds == fold] = kernel[folds == fold] @ coefficients + biases
    return *solve(np.arange(len(labels))), held_out
