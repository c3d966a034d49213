import numpy as np

from cxrtool.metrics.outcomes import Outcomes


def brier(outcomes: Outcomes) -> np.ndarray:
    """For each class, the mean squared gap between its probability and the truth."""
    return outcomes.weights @ outcomes.calls.squared_errors / outcomes.total
