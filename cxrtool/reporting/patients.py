"""Scores for patients in place of images."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cxrtool.reporting.scores import Cohort, Scores
from cxrtool.statistics.intervals import FoldScores


def cases(cohort: Cohort, by_class: bool = True) -> np.ndarray:
    """A number for each image, shared by a patient's images of one class. An image without an id stands alone."""
    samples = cohort.dataset.samples
    first_rows: dict[tuple[str, int, int], int] = {}
    known = zip(samples["patient"], samples["group"], (cohort.labels * by_class).tolist())
    return np.array([first_rows.setdefault(case, row) if case[0] else row for row, case in enumerate(known)])


def by_patient[Kind: Scores](scores: Kind) -> Kind:
    """Each case gets the mean of its images' probabilities. Its first image's row and fold stand for it."""
    case_of, merged = cases(scores.cohort), []
    for repeat in sorted({fold.repeat for fold in scores.folds}):
        folds = [fold for fold in scores.folds if fold.repeat == repeat]
        tested = defaultdict(list)
        for fold in folds:
            for row, probabilities in zip(fold.rows.tolist(), fold.probabilities):
                tested[case_of[row]].append((row, probabilities))
        by_first_row = {min(row for row, _ in own): own for own in tested.values()}
        for fold in folds:
            rows = [row for row in fold.rows.tolist() if row in by_first_row]
            means = [np.mean([each for _, each in by_first_row[row]], 0) for row in rows]
            members = [np.array([member for member, _ in by_first_row[row]]) for row in rows]
            merged += [FoldScores(repeat, fold.number, np.array(rows), np.array(means), members)] if rows else []
    return replace(scores, folds=merged)
