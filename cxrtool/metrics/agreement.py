"""Agreement beyond chance: Cohen's kappa and Matthews's correlation."""

from typing import NamedTuple

import numpy as np

from cxrtool.metrics.outcomes import Outcomes, ratio_or_zero


class _Margins(NamedTuple):
    """Of a confusion matrix, with its classes on the last axis."""

    hits: np.ndarray
    actual: np.ndarray
    called: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return self.actual.sum(-1) ** 2

    @property
    def by_chance(self) -> np.ndarray:
        return (self.actual * self.called).sum(-1)

    @property
    def beyond_chance(self) -> np.ndarray:
        return self.hits.sum(-1) * self.actual.sum(-1) - self.by_chance


def kappa(outcomes: Outcomes) -> np.ndarray:
    return _kappa(_Margins(outcomes.hits, outcomes.actual, outcomes.called))


def kappa_by_class(outcomes: Outcomes) -> np.ndarray:
    return _kappa(_against_the_rest(outcomes))


def mcc(outcomes: Outcomes) -> np.ndarray:
    return _mcc(_Margins(outcomes.hits, outcomes.actual, outcomes.called))


def mcc_by_class(outcomes: Outcomes) -> np.ndarray:
    return _mcc(_against_the_rest(outcomes))


def _against_the_rest(outcomes: Outcomes) -> _Margins:
    actual, called = (np.dstack([own, outcomes.total - own]) for own in (outcomes.actual, outcomes.called))
    return _Margins(np.dstack([outcomes.hits, outcomes.rejections]), actual, called)


def _kappa(margins: _Margins) -> np.ndarray:
    return ratio_or_zero(margins.beyond_chance, margins.pairs - margins.by_chance)


def _mcc(margins: _Margins) -> np.ndarray:
    actual, called = (margins.pairs - (side**2).sum(-1) for side in (margins.actual, margins.called))
    return ratio_or_zero(margins.beyond_chance, np.sqrt(actual * called))
