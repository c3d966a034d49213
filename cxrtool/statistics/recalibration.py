"""A new offset and scale for a model's scores, fitted on a few patients of another hospital."""

import numpy as np

from cxrtool.records import Record
from cxrtool.target import MultiLabel, Target, target_for
from cxrtool.target.base import LEAST_PROBABILITY
from cxrtool.target.multi_label import ONE_FINDING

_SCALES = (0.01, 100.0)  # Always positive: a few patients must not turn a model's ranking upside down.
_SIZES = (5, 10, 20, 50, 100, 200, 500)
DRAWS = 40


class Recalibration(Record, frozen=True):
    """New logits are `scale` times the log-probabilities, plus `offsets`. For two classes it is Platt's method."""

    classes: tuple[str, ...]
    scale: float | tuple[float, ...]  # Findings are judged one by one, so each has its own.
    offsets: tuple[float, ...]

    def __post_init__(self) -> None:
        is_whole = len(self.offsets) == len(self.classes) and np.shape(self.scale) in ((), (len(self.classes),))
        if not is_whole or not np.isfinite(np.append(self.scale, self.offsets)).all():
            raise ValueError("its recalibration does not fit its classes")

    @property
    def target(self) -> Target:
        return target_for(self.classes, is_multi_label=isinstance(self.scale, tuple))

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return self.target.probabilities(self.applied(self.target.logits(probabilities)))

    def applied(self, logits: np.ndarray) -> np.ndarray:
        return np.array(self.scale) * logits + self.offsets


class Growth(Record, frozen=True):
    """What recalibrating on this many random patients scores on the others, over many draws."""

    patients: int
    balanced_accuracy: float
    low: float  # The 5th and the 95th percentile of the draws.
    high: float
    brier: float


def fit(target: Target, labels: np.ndarray, logits: np.ndarray, balance: bool) -> Recalibration:
    """By maximum likelihood. Every class must be among the labels."""
    from scipy.optimize import minimize

    if isinstance(target, MultiLabel):
        return _fit_findings(target, labels, logits, balance)
    logits, classes = logits - logits.mean(1, keepdims=True), len(target.classes)
    centre, weights = logits.mean(0), target.weights(labels, balance)
    logits = logits - centre
    # Platt's softened labels keep the scale finite where a few patients happen to be separated perfectly.
    sizes = np.bincount(labels, weights)
    wanted = ((np.diag(sizes) + 1) / (sizes + classes)[:, None])[labels]

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = target.probabilities(values[0] * logits + values[1:])
        losses, errors = -(wanted * np.log(fitted + LEAST_PROBABILITY)).sum(1), fitted - wanted
        slopes = np.column_stack([(errors * logits).sum(1), errors])
        return float(np.average(losses, weights=weights)), np.average(slopes, 0, weights)

    start, bounds = [np.clip(1 / (logits.std() + 1e-9), *_SCALES), *[0] * classes], [_SCALES, *[(None, None)] * classes]
    scale, *offsets = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Recalibration(target.classes, float(scale), tuple((offsets - scale * centre).tolist()))


def _fit_findings(target: MultiLabel, labels: np.ndarray, logits: np.ndarray, balance: bool) -> Recalibration:
    scales, offsets = [1.0] * len(target.classes), [0.0] * len(target.classes)
    for each in target.one_by_one(labels):
        fitted = fit(ONE_FINDING, each.labels, np.outer(logits[each.rows, each.column], [0, 1]), balance)
        assert isinstance(fitted.scale, float)
        scales[each.column], offsets[each.column] = fitted.scale, fitted.offsets[1] - fitted.offsets[0]
    return Recalibration(target.classes, tuple(scales), tuple(offsets))


def draw_patients(
    target: Target, labels: np.ndarray, patients: np.ndarray, number: int, seed: int = 0
) -> np.ndarray | None:
    """Which images are of `number` random patients. Every class is among them and among the others, or it is None."""
    _, patient_of = np.unique(patients, return_inverse=True)
    turn = np.random.default_rng(seed).permutation(patient_of.max() + 1)[patient_of]
    # Each class's first patient comes before all others, and its last one after them.
    classes = [turn[has] for has in target.has(labels).T]
    is_first = np.isin(turn, [own.min() for own in classes])
    is_last = np.isin(turn, [own.max() for own in classes])
    _, place = np.unique(turn + len(turn) * (is_last.astype(int) - is_first), return_inverse=True)
    is_drawn = place < number
    has_every_class = all(target.is_scorable(labels[side]).all() for side in (is_drawn, ~is_drawn))
    return is_drawn if has_every_class else None


def growth(
    target: Target, labels: np.ndarray, patients: np.ndarray, probabilities: np.ndarray, balance: bool, asked: int
) -> list[Growth]:
    """From no patient at all to half of them, and for the number that was asked for."""

    def scored(rows: np.ndarray | slice, given: np.ndarray) -> list[float]:
        values = target.metrics(labels[rows], given, only=["balanced_accuracy", "brier"])
        return [values["balanced_accuracy"][0], values["macro_brier"][0]]

    def trial(is_local: np.ndarray) -> list[float]:
        recalibrate = fit(target, labels[is_local], target.logits(probabilities[is_local]), balance)
        return scored(~is_local, recalibrate(probabilities[~is_local]))

    trials = {0: [scored(slice(None), probabilities)]}
    for number in sorted({asked, *(size for size in _SIZES if 2 * size <= len(np.unique(patients)))}):
        draws = (draw_patients(target, labels, patients, number, seed) for seed in range(DRAWS))
        trials[number] = [trial(is_local) for is_local in draws if is_local is not None]
    return [_summary(number, *np.transpose(scores)) for number, scores in trials.items() if scores]


def _summary(patients: int, accuracies: np.ndarray, briers: np.ndarray) -> Growth:
    low, high = np.percentile(accuracies, [5, 95]).tolist()
    return Growth(patients, float(accuracies.mean()), low, high, float(briers.mean()))
