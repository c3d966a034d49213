import numpy as np

from cxrtool.metrics.outcomes import Outcomes


def brier(outcomes: Outcomes) -> np.ndarray:
    """For each class, the mean squared gap between its probability and the truth."""
    truth = np.eye(len(outcomes.classes))[outcomes.labels]
    return outcomes.weights @ np.square(outcomes.probabilities - truth) / outcomes.total
