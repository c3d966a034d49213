"""Scores for scans or patients in place of images."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from cxrtool.reporting.scores import Cohort, Scores
from cxrtool.splitting import groups
from cxrtool.statistics.intervals import FoldScores
from cxrtool.statistics.pooling import Vote, pool, usual


def cases(cohort: Cohort, by_class: bool = True) -> np.ndarray:
    """A number for each image, shared by a patient's images of one label. A scan without an id stands alone."""
    samples = cohort.dataset.samples
    known = zip(samples["patient"], samples["group"], cohort.dataset.scans.tolist())
    return _numbered(cohort, ((patient, group) if patient else scan for patient, group, scan in known), by_class)


def in_unit[Kind: Scores](scores: Kind, unit: str) -> Kind:
    """Where the labels are of scans, a patient's score is the mean of their scans'."""
    if unit == "scan" or (unit == "patient" and scores.cohort.dataset.record.is_labelled_by_scan):
        scores = _by_scan(scores)
    return _by_patient(scores) if unit == "patient" else scores


def _numbered(cohort: Cohort, owners: Iterable[Hashable], by_class: bool = True) -> np.ndarray:
    first_rows: dict[Hashable, int] = {}
    labels = (label.tobytes() * by_class for label in cohort.labels)
    return np.array([first_rows.setdefault(case, row) for row, case in enumerate(zip(owners, labels))])


def _by_scan[Kind: Scores](scores: Kind) -> Kind:
    """A scan's first slice stands for it, and its members start with the slice that mattered most."""
    target = scores.cohort.target
    scan_of, merged = _numbered(scores.cohort, scores.cohort.dataset.scans.tolist()), []
    for fold in scores.folds:
        scans = groups.members(scan_of[fold.rows])
        votes = fold.votes or [Vote(usual(target), fold.probabilities)]
        pooled = [pool([vote.at(own) for vote in votes], target) for own in scans]
        rows, members = (
            fold.rows[[own[0] for own in scans]],
            [fold.rows[own[each.order]] for own, each in zip(scans, pooled)],
        )
        merged.append(
            FoldScores(fold.repeat, fold.number, rows, np.array([each.probabilities for each in pooled]), members)
        )
    return replace(scores, folds=merged)


def _by_patient[Kind: Scores](scores: Kind) -> Kind:
    """Each case gets the mean of its probabilities. Its first image's row and fold stand for it."""
    case_of, merged = cases(scores.cohort), []
    for repeat in sorted({fold.repeat for fold in scores.folds}):
        folds = [fold for fold in scores.folds if fold.repeat == repeat]
        tested = defaultdict(list)
        for fold in folds:
            for row, probabilities, own in zip(
                fold.rows.tolist(), fold.probabilities, fold.members or fold.rows[:, None]
            ):
                tested[case_of[row]].append((row, probabilities, own))
        by_first_row = {min(row for row, *_ in own): own for own in tested.values()}
        for fold in folds:
            rows = [row for row in fold.rows.tolist() if row in by_first_row]
            means = [np.mean([each for _, each, _ in by_first_row[row]], 0) for row in rows]
            members = [np.concatenate([each for *_, each in by_first_row[row]]) for row in rows]
            merged += [FoldScores(repeat, fold.number, np.array(rows), np.array(means), members)] if rows else []
    return replace(scores, folds=merged)
