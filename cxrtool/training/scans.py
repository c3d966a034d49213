"""Learning from labels that are of whole scans.

At first every slice is taught its scan's label. Then a pooling is fitted to the slices' scores, and a class is taught
only to the slices that this pooling picks for it (Andrews et al., 2002). Both see the training fold alone.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cxrtool.splitting import groups
from cxrtool.statistics import pooling
from cxrtool.statistics.pooling import Pooling
from cxrtool.training.lesson import Lesson

SLICES_A_SCAN = 32  # Neighbouring slices are much alike, and a long scan must not outweigh a short one.
ROUNDS = 3


def spread(lesson: Lesson, random: np.random.Generator) -> Lesson:
    """Some slices from all over each scan."""
    return lesson.at(np.sort(np.concatenate([_evenly(own, random) for own in groups.members(lesson.scans)])))


def fit_pooling(lesson: Lesson, logits: np.ndarray) -> Pooling:
    return pooling.fit(lesson.target, lesson.labels, lesson.scans, logits, lesson.recipe.balance)


def by_scan(lesson: Lesson, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each scan's label and logits, under the pooling that suits these scores best. It serves to compare models."""
    fitted, slices = fit_pooling(lesson, logits), groups.members(lesson.scans)
    return lesson.labels[[own[0] for own in slices]], np.array([fitted(logits[own]) for own in slices])


def focused(lesson: Lesson, fitted: Pooling, logits: np.ndarray, random: np.random.Generator) -> Lesson:
    """The slices that speak most for each class. In a scan without that class, they are the hardest to get right."""
    evidence, is_background = fitted.evidence(logits), np.equal(lesson.target.classes, fitted.background or "")
    is_picked, is_shown = np.zeros(logits.shape, bool), np.zeros(len(logits), bool)
    for own in groups.members(lesson.scans):
        is_shown[_evenly(own, random)] = True
        for label in np.flatnonzero(~is_background):
            picked = np.sort(own[np.argsort(-evidence[own, label])[: fitted.counted(len(own))]])
            is_picked[picked, label] = True
            is_shown[picked] |= len(picked) <= SLICES_A_SCAN
    taught = replace(lesson, labels=lesson.target.only(lesson.labels, is_picked | is_background))
    return taught.at(np.flatnonzero(is_shown & lesson.target.is_used(taught.labels)))


def search(lesson: Lesson, score: Callable[[Lesson, np.ndarray], np.ndarray]) -> tuple[Lesson, Pooling]:
    """For a model that is quick to fit: the slices to fit it on, and its pooling, both from held-out scores.

    `score` fits a model on a lesson, and gives its logits for some rows.
    """
    random, folds = np.random.default_rng(lesson.seed), lesson.inner_folds(whole_scans=True)
    taught, logits = spread(lesson, random), np.empty((len(lesson.rows), len(lesson.target.classes)))
    for rounds_left in reversed(range(ROUNDS)):
        for fold in np.unique(folds):
            held = lesson.rows[folds == fold]
            logits[folds == fold] = score(taught.at(np.flatnonzero(~np.isin(taught.rows, held))), held)
        fitted = fit_pooling(lesson, logits)
        if rounds_left and _is_enough(picked := focused(lesson, fitted, logits, random), lesson.rows, folds):
            taught = picked
    return taught, fitted


def _is_enough(taught: Lesson, rows: np.ndarray, folds: np.ndarray) -> bool:
    """A head has inner folds of its own, so it needs two slices of each class. A handful of scans may give one."""
    has, own_folds = taught.target.has(taught.labels), folds[np.searchsorted(rows, taught.rows)]
    return taught.target.is_multi_label or all(has[own_folds != fold].sum(0).min() > 1 for fold in np.unique(folds))


def _evenly(slices: np.ndarray, random: np.random.Generator) -> np.ndarray:
    number = min(len(slices), SLICES_A_SCAN)
    return slices[((np.arange(number) + random.random()) * len(slices) / number).astype(int)]
