"""From the scores of a scan's slices to one for the scan.

A lesion may show in a few slices only. So each class is judged by the slices that speak most for it, against a
background class that no single slice can prove, such as "normal". For a finding, the background is its absence.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cxrtool.records import Record
from cxrtool.sources.vocabulary import names_negative
from cxrtool.splitting import groups
from cxrtool.statistics import recalibration
from cxrtool.statistics.recalibration import Recalibration
from cxrtool.target import Target, target_for

SHARES = (0.01, 0.03, 0.1, 0.3, 1.0)
USUAL_SHARE = 0.1
KEY_SLICES = 3  # How many are named for each scan.


class Pooling(Record, frozen=True):
    classes: tuple[str, ...]
    share: float  # Of a scan's slices, and at least one. With 1 it is the plain mean of the logits.
    background: str | None = None  # Findings have none.
    calibration: Recalibration | None = None

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1 or self.background not in (None, *self.classes):
            raise ValueError("its pooling does not fit its classes")

    def evidence(self, logits: np.ndarray) -> np.ndarray:
        """Each slice's, for each class."""
        return logits if self.background is None else logits - logits[:, [self.classes.index(self.background)]]

    def counted(self, slices: int) -> int:
        return math.ceil(round(self.share * slices, 9))

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """One scan's logits, from those of its slices."""
        pooled = np.sort(self.evidence(logits), 0)[-self.counted(len(logits)) :].mean(0)
        return self.calibration.applied(pooled) if self.calibration else pooled


class Vote(NamedTuple):
    """One fold's model: its pooling, and its own probabilities for some slices."""

    pooling: Pooling
    probabilities: np.ndarray

    def at(self, positions: np.ndarray | list[int]) -> Vote:
        return Vote(self.pooling, self.probabilities[positions])


class Pooled(NamedTuple):
    probabilities: np.ndarray
    order: np.ndarray  # The slices, from the one that mattered most.


def usual(target: Target) -> Pooling:
    """For scores that came without one. It is fitted to nothing."""
    negatives = [] if target.is_multi_label else list(filter(names_negative, target.classes))
    if len(negatives) == 1:
        return Pooling(target.classes, USUAL_SHARE, negatives[0])
    return Pooling(target.classes, USUAL_SHARE if target.is_multi_label else 1.0)


def fit(target: Target, labels: np.ndarray, scans: np.ndarray, logits: np.ndarray, balance: bool) -> Pooling:
    """The pooling under which the scans' labels are likeliest. All the arrays have a row for each slice."""
    slices = groups.members(scans)
    truth, known = labels[[own[0] for own in slices]], usual(target)
    backgrounds = [known.background] if known.background or target.is_multi_label else list(target.classes)
    losses = {}
    for plain in (Pooling(target.classes, share, background) for background in backgrounds for share in SHARES):
        pooled = np.array([plain(logits[own]) for own in slices])
        calibration = recalibration.fit(target, truth, pooled, balance)
        fitted = Pooling(target.classes, plain.share, plain.background, calibration)
        losses[fitted] = target.log_loss(calibration.applied(pooled), truth, balance)
    return min(losses, key=losses.__getitem__)


def pool(votes: Sequence[Vote], target: Target) -> Pooled:
    """One scan, by the mean of some models. Each pools its own scores, as their scales differ."""
    trained = target_for(votes[0].pooling.classes, target.is_multi_label)
    logits = [trained.logits(vote.probabilities) for vote in votes]
    pooled = trained.probabilities(np.array([vote.pooling(own) for vote, own in zip(votes, logits)])).mean(0)
    # A scan that was called normal rests on its most suspect slices too: they were not suspect enough.
    backgrounds = [vote.pooling.background for vote in votes]
    is_background = np.equal(trained.classes, max(backgrounds, key=backgrounds.count) or "")
    is_asked = trained.membership(target).any(1)
    likeliest = np.where(is_asked & ~is_background, pooled, -1).argmax()
    evidence = np.mean([vote.pooling.evidence(own)[:, likeliest] for vote, own in zip(votes, logits)], 0)
    return Pooled(trained.merged(pooled[None], target)[0], np.argsort(-evidence, kind="stable"))
