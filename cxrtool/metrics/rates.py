"""Shares of right and wrong calls."""

import numpy as np

from cxrtool.metrics.outcomes import Outcomes, ratio_or_zero


def sensitivity(outcomes: Outcomes) -> np.ndarray:
    return outcomes.hits / outcomes.actual


def specificity(outcomes: Outcomes) -> np.ndarray:
    return outcomes.rejections / (outcomes.total - outcomes.actual)


def miss_rate(outcomes: Outcomes) -> np.ndarray:
    return 1 - sensitivity(outcomes)


def precision(outcomes: Outcomes) -> np.ndarray:
    return ratio_or_zero(outcomes.hits, outcomes.called)


def npv(outcomes: Outcomes) -> np.ndarray:
    return ratio_or_zero(outcomes.rejections, outcomes.total - outcomes.called)


def f1(outcomes: Outcomes) -> np.ndarray:
    return ratio_or_zero(2 * outcomes.hits, outcomes.actual + outcomes.called)


def f2(outcomes: Outcomes) -> np.ndarray:
    return ratio_or_zero(5 * outcomes.hits, 4 * outcomes.actual + outcomes.called)


def accuracy_by_class(outcomes: Outcomes) -> np.ndarray:
    return (outcomes.hits + outcomes.rejections) / outcomes.total


def accuracy(outcomes: Outcomes) -> np.ndarray:
    return outcomes.hits.sum(1) / outcomes.total[:, 0]


def balanced_accuracy_by_class(outcomes: Outcomes) -> np.ndarray:
    return (sensitivity(outcomes) + specificity(outcomes)) / 2


def balanced_accuracy(outcomes: Outcomes) -> np.ndarray:
    return outcomes.mean_over_classes(sensitivity(outcomes))
