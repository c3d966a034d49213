"""The areas under the ROC curve and under the precision-recall curve."""

import numpy as np

from cxrtool.metrics.outcomes import Outcomes, ratio_or_zero


def auc(outcomes: Outcomes) -> np.ndarray:
    """For each class, the chance that one of its images outscores one of the rest, with ties counting half."""
    lost = [(each.positives * (each.false_calls - each.ties / 2)).sum(0) for each in outcomes.steps]
    return 1 - np.column_stack(lost) / (outcomes.actual * (outcomes.total - outcomes.actual))


def average_precision(outcomes: Outcomes) -> np.ndarray:
    """For each class, the mean over its images of the precision at that image's score."""
    sums = []
    for each in outcomes.steps:
        hits = each.positives.cumsum(0)
        sums.append((each.positives * ratio_or_zero(hits, hits + each.false_calls)).sum(0))
    return np.column_stack(sums) / outcomes.actual
