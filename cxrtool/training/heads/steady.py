"""A linear head that is meant for another hospital.

It is a ridge regression with a strong penalty, which is far stronger still along the directions in which features move
when only an image's exposure changes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cxrtool.statistics import recalibration
from cxrtool.training.heads.feature_rows import Batch, FeatureRows
from cxrtool.training.heads.head import Goal, Standardiser
from cxrtool.training.heads.logistic import LogisticHead

# These were tuned on the cross-hospital panel.
FLOOR = 1.0
STEADINESS = 30_000
BORROWING = 120  # A finding with this many images takes half of what it could from the others.


def fit(features: FeatureRows, goal: Goal, penalty: float, moves: np.ndarray) -> LogisticHead:
    """Each row of `moves` is what another exposure did to a training image's features."""
    standardiser = Standardiser.of_moments(features.mean, features.deviations, FLOOR)
    length = np.linalg.norm(np.concatenate(features.deviations) / standardiser.scale) + 1e-9
    standardiser = replace(standardiser, scale=standardiser.scale * length)
    squash = _squasher(moves / standardiser.scale * np.sqrt(STEADINESS / max(1, len(moves))))
    is_known, wanted = goal.target.is_known(goal.labels), _wanted(goal)
    # One regression for each class without each inner fold, and last with all of them.
    fits = goal.folds.max() + 2
    is_used = np.hstack([is_known & (goal.folds != fold)[:, None] for fold in range(fits)])
    ridges = _Ridges(features, standardiser.scale, squash, is_used)
    weights, bias, scores = ridges.solve(np.tile(wanted, fits), penalty)
    held_out = scores.reshape(len(scores), fits, -1)[np.arange(len(scores)), goal.folds]
    calibration, whole = (
        recalibration.fit(goal.target, goal.labels, held_out, goal.balance),
        slice(-wanted.shape[1], None),
    )
    weights = np.array(calibration.scale) * squash(weights[whole]).T
    return LogisticHead(standardiser, weights, calibration.applied(bias[whole]), 1 / penalty)


def _wanted(goal: Goal) -> np.ndarray:
    """What the regressions aim at, `(N, classes)`."""
    has, is_known = goal.target.has(goal.labels), goal.target.is_known(goal.labels)
    shares = has.sum(0) / np.maximum(is_known.sum(0), 1)
    if not goal.target.is_multi_label:
        # This makes a class's weights point from the mean of all images to its own, however rare it is.
        return has / shares
    # A finding with few images also learns from those that go with it, as consolidation does from pneumonia.
    standard = (has - shares) * is_known
    standard /= np.sqrt(np.square(standard).mean(0)) + 1e-9
    mix = (standard.T @ standard / len(standard)).clip(0) * BORROWING / (BORROWING + has.sum(0))
    np.fill_diagonal(mix, 1)
    return standard @ mix


class _Ridges:
    """Ridge regressions on the same features, each on its own rows. They share every pass over the features."""

    def __init__(
        self, features: FeatureRows, scale: np.ndarray, squash: Callable[[np.ndarray], np.ndarray], is_used: np.ndarray
    ) -> None:
        self._features, self._scale, self._squash = features, scale, squash
        self._shares = (is_used / np.maximum(is_used.sum(0), 1)).astype(np.float32)

    def solve(self, wanted: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights `(regressions, features)`, the biases, and every row's scores."""
        from scipy.sparse.linalg import LinearOperator, cg

        means, offsets = self._sums(lambda batch: 1), (self._shares * wanted).sum(0)

        def curvature(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(means.shape)
            unscaled = self._unscaled(weights)
            sums = self._sums(lambda batch: batch.centred @ unscaled)
            return (sums - means * (means * weights).sum(1, keepdims=True) + penalty * weights).ravel()

        pull = self._sums(lambda batch: wanted[batch.positions] - offsets)
        solved, _ = cg(LinearOperator((means.size,) * 2, curvature, dtype=float), pull.ravel(), rtol=1e-5, maxiter=500)
        weights = solved.reshape(means.shape)
        bias, unscaled = offsets - (means * weights).sum(1), self._unscaled(weights)
        return weights, bias, np.vstack([batch.centred @ unscaled for batch in self._features]) + bias

    def _unscaled(self, weights: np.ndarray) -> np.ndarray:
        """Changing the few weights is cheaper than changing the many features."""
        return (self._squash(weights.astype(np.float32)) / self._scale).T.astype(np.float32)

    def _sums(self, values: Callable[[Batch], np.ndarray | int]) -> np.ndarray:
        """For each regression, the mean over its rows of their features times their values."""
        sums = np.zeros((self._shares.shape[1], len(self._scale)), np.float32)
        for batch in self._features:
            sums += (self._shares[batch.positions] * values(batch)).astype(np.float32).T @ batch.centred
        return self._squash((sums / self._scale).astype(np.float32)).astype(float)


def _squasher(moves: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplies rows by the inverse square root of `I + moves.T @ moves`, without making that large matrix."""
    variances, mixes = np.linalg.eigh(moves @ moves.T)
    roots = np.sqrt(1 + variances)
    directions = (mixes.T @ moves / np.sqrt(roots * (1 + roots))[:, None]).astype(np.float32)
    return lambda rows: rows - rows @ directions.T @ directions
