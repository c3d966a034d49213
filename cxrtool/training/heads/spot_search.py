"""Finding what a lesion looks like, from labels that say only which scans have one.

The most unusual patches of the scans are tried as detectors (after Singh et al., 2012). Those whose best match tells
the classes apart are refined, each into the mean of its best matches. Beside them stands a ridge regression on each
scan's mean patch, for disease that is spread out. Inner folds choose between the two, and fit the pooling over slices.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.splitting import groups
from cxrtool.statistics import pooling
from cxrtool.statistics.pooling import Pooling
from cxrtool.store.shards import in_batches
from cxrtool.training.heads.head import Goal
from cxrtool.training.heads.spots import SpotHead

# These were chosen on scans with planted lesions.
_SEARCHED_SLICES, _SEARCHED_SCANS = 3000, (24, 64)
_USUAL_PATCHES, _WHITENING_A_SCAN = 6144, 512
_TRIED_A_SCAN, _REFINED, _ROUNDS = 40, 16, 2
_SLICES_AT_ONCE = 16


@dataclass(frozen=True)
class Scans:
    """A training fold's. They are larger than the memory, so each pass reads them again."""

    of_slices: np.ndarray
    read: Callable[[np.ndarray], np.ndarray]  # From positions to their features, `(N, patches, channels)`.

    @cached_property
    def slices(self) -> list[np.ndarray]:
        return groups.members(self.of_slices)

    def parts(self, scan: int) -> Iterator[np.ndarray]:
        return (self.read(own).astype(np.float32) for own in in_batches(self.slices[scan], _SLICES_AT_ONCE))

    def peaks(self, scan: int, detectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each slice's best score for each detector, and each detector's best patch in the whole scan."""
        by_slice, best, patches = [], np.full(len(detectors), -np.inf), np.empty_like(detectors)
        for part in self.parts(scan):
            flat = part.reshape(-1, part.shape[2])
            scores = detectors @ flat.T
            by_slice.append(scores.reshape(len(detectors), len(part), -1).max(2).T)
            is_better = by_slice[-1].max(0) > best
            best, patches[is_better] = np.maximum(best, by_slice[-1].max(0)), flat[scores[is_better].argmax(1)]
        return np.vstack(by_slice), patches


class _Sides(NamedTuple):
    """`(scans, tasks)`. A task is one class without one inner fold, or last with all of them."""

    has: np.ndarray
    lacks: np.ndarray

    def separation(self, scores: np.ndarray) -> np.ndarray:
        """How far apart the two sides score in each column."""
        (high, high_variance), (low, low_variance) = (_moments(scores, side) for side in self)
        spread = np.sqrt(high_variance + low_variance + 1e-12)
        return (high - low) / (spread + np.median(spread))  # Among many, some vary little by luck alone.


class _Detectors(NamedTuple):
    """One for each task."""

    weights: np.ndarray
    bias: np.ndarray
    by_slice: np.ndarray
    by_scan: np.ndarray

    def standardised(self, sides: _Sides) -> _Detectors:
        """So that detectors from different folds score alike."""
        (high, high_variance), (low, low_variance) = (_moments(self.by_scan, side) for side in sides)
        middle, spread = (high + low) / 2, np.sqrt(high_variance + low_variance + (high - low) ** 2 / 4) + 1e-9
        scores = ((each - middle) / spread for each in (self.by_slice, self.by_scan))
        return _Detectors(self.weights / spread[:, None], (self.bias - middle) / spread, *scores)


def fit(scans: Scans, goal: Goal, random: np.random.Generator) -> tuple[SpotHead, Pooling]:
    """`goal` has a row for each slice."""
    target, classes, by_scan = (
        goal.target,
        len(goal.target.classes),
        goal.at(np.array([own[0] for own in scans.slices])),
    )
    fits = goal.folds.max() + 2
    is_used = np.repeat(by_scan.folds[:, None] != np.arange(fits), classes, 1)
    sides = _Sides(
        *(np.tile(side, fits) & is_used for side in (target.has(by_scan.labels), target.lacks(by_scan.labels)))
    )
    affordable = np.clip(_SEARCHED_SLICES * len(scans.slices) // len(goal.labels), *_SEARCHED_SCANS)
    searched = target.sample(by_scan.labels, affordable, True, random)
    whitening = _Whitening.of(scans, searched, random)
    focal = _refined(scans, sides, whitening, _first_detectors(scans, sides, whitening, searched))
    kinds = [focal.standardised(sides), _spread(scans, sides, whitening).standardised(sides)]

    def held_out(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return scores.reshape(len(scores), fits, classes)[np.arange(len(scores)), folds]

    found = (target.metrics(by_scan.labels, held_out(each.by_scan, by_scan.folds), only=["auc"]) for each in kinds)
    aucs = np.nan_to_num([[own[f"auc[{name}]"][0] for name in target.classes] for own in found])
    is_focal, has_sign = aucs[0] >= aucs[1], np.ones(classes)
    if not target.is_multi_label:  # The background is the class that is named so, or else the hardest to detect.
        background = pooling.usual(target).background
        has_sign[target.classes.index(background) if background else aucs.max(0).argmin()] = 0
    logits = has_sign * np.where(is_focal, *(held_out(each.by_slice, goal.folds) for each in kinds))
    fitted = pooling.fit(target, goal.labels, scans.of_slices, logits, goal.balance)
    weights = np.where(is_focal, *(each.weights[-classes:].T for each in kinds))
    bias = np.where(is_focal, *(each.bias[-classes:] for each in kinds))
    # The calibration moves into the head, so that a single slice's probability means something too.
    assert fitted.calibration
    head = SpotHead(
        has_sign * weights * fitted.calibration.scale, fitted.calibration.applied(has_sign * bias), is_focal
    )
    return head, Pooling(fitted.classes, fitted.share, fitted.background)


class _Whitening(NamedTuple):
    """After it, what all patches share counts for little, and what is rare for much."""

    mean: np.ndarray
    matrix: np.ndarray
    samples: list[np.ndarray]  # Of each scan that it was measured on.

    @classmethod
    def of(cls, scans: Scans, searched: np.ndarray, random: np.random.Generator) -> _Whitening:
        samples = []
        for scan in searched:
            features = scans.read(np.sort(random.permutation(scans.slices[scan])[:_SLICES_AT_ONCE]))
            flat = features.reshape(-1, features.shape[2])
            samples.append(flat[random.permutation(len(flat))[:_WHITENING_A_SCAN]].astype(np.float32))
        every = np.vstack(samples)
        variances, axes = np.linalg.eigh(np.cov(every.T))
        matrix = axes / np.sqrt(variances.clip(0) + 0.01 * variances.mean() + 1e-12)
        return cls(every.mean(0), matrix.astype(np.float32), samples)

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        return (patches - self.mean) @ self.matrix

    def directions(self, patches: np.ndarray) -> np.ndarray:
        white = self(patches)
        return white / (np.linalg.norm(white, axis=-1, keepdims=True) + 1e-9)

    def detectors(self, patches: np.ndarray) -> np.ndarray:
        """For features as they are stored."""
        return (self.directions(patches) @ self.matrix.T).astype(np.float32)


def _first_detectors(scans: Scans, sides: _Sides, whitening: _Whitening, searched: np.ndarray) -> np.ndarray:
    """`(tasks, _REFINED, channels)`. Each comes from a scan of its task, and is judged on the task's other scans."""
    usual = [whitening.directions(own[: _USUAL_PATCHES // len(searched)]) for own in whitening.samples]
    tried, owners = [], []
    for place, scan in enumerate(searched):
        others = np.vstack(usual[:place] + usual[place + 1 :])
        tried.append(whitening.detectors(_least_like(others, scans.parts(scan), whitening)))
        owners += [scan] * len(tried[-1])
    detectors, is_other = np.vstack(tried), searched[:, None] != owners
    peaks = np.array([scans.peaks(scan, detectors)[0].max(0) for scan in searched])
    chosen = []
    for has, lacks in zip(sides.has.T, sides.lacks.T):
        separation = _Sides(has[searched, None] & is_other, lacks[searched, None] & is_other).separation(peaks)
        chosen.append(detectors[np.argsort(np.where(has[owners], -separation, np.inf))[:_REFINED]])
    return np.array(chosen)


def _least_like(usual: np.ndarray, parts: Iterator[np.ndarray], whitening: _Whitening) -> np.ndarray:
    """The patches that lie furthest from every one of the usual directions."""
    patches, distances = [], []
    for part in parts:
        flat = part.reshape(-1, part.shape[2])
        white = whitening(flat)
        distance = np.square(white).sum(1) - np.square((white @ usual.T).max(1))
        furthest = np.argsort(-distance)[:_TRIED_A_SCAN]
        patches.append(flat[furthest])
        distances.append(distance[furthest])
    return np.vstack(patches)[np.argsort(-np.concatenate(distances))[:_TRIED_A_SCAN]]


def _refined(scans: Scans, sides: _Sides, whitening: _Whitening, first: np.ndarray) -> _Detectors:
    tasks, each, channels = first.shape
    detectors, own_sides = first.reshape(-1, channels), _Sides(*(np.repeat(side, each, 1) for side in sides))
    # A detector moves to its matches in the scans with the class, and half as far away from those in the others.
    pulls = own_sides.has / own_sides.has.sum(0).clip(1) - own_sides.lacks / own_sides.lacks.sum(0).clip(1) / 2
    for rounds_left in reversed(range(_ROUNDS + 1)):
        by_slice, aims = np.empty((len(scans.of_slices), len(detectors)), np.float32), np.zeros(detectors.shape)
        for scan, own in enumerate(scans.slices):
            by_slice[own], patches = scans.peaks(scan, detectors)
            aims += pulls[scan, :, None] * (patches - whitening.mean)
        if rounds_left:
            detectors = whitening.detectors(whitening.mean + aims)
    by_scan = np.array([by_slice[own].max(0) for own in scans.slices])
    best = each * np.arange(tasks) + own_sides.separation(by_scan).reshape(tasks, each).argmax(1)
    return _Detectors(detectors[best], np.zeros(tasks), by_slice[:, best], by_scan[:, best])


def _spread(scans: Scans, sides: _Sides, whitening: _Whitening) -> _Detectors:
    from sklearn.linear_model import Ridge

    means = np.empty((len(scans.of_slices), len(whitening.mean)), np.float32)
    for scan, own in enumerate(scans.slices):
        means[own] = np.vstack([part.mean(1) for part in scans.parts(scan)])
    by_scan = np.array([means[own].mean(0) for own in scans.slices])
    white, weights = whitening(by_scan), np.zeros((sides.has.shape[1], means.shape[1]))
    for task, (has, lacks) in enumerate(zip(sides.has.T, sides.lacks.T)):
        if has.any() and lacks.any():
            ridge = Ridge(white.var(0).sum() + 1e-9).fit(white[has | lacks].astype(float), has[has | lacks])
            weights[task] = whitening.matrix @ ridge.coef_
    return _Detectors(weights, np.zeros(len(weights)), means @ weights.T.astype(np.float32), by_scan @ weights.T)


def _moments(scores: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    shares = is_counted / is_counted.sum(0).clip(1)
    mean = (shares * scores).sum(0)
    return mean, (shares * np.square(scores - mean)).sum(0)
