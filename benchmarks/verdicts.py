"""How often the report names a winner, in simulated studies whose truth is known.

python -m benchmarks.verdicts [--studies N]

Real classifiers are fitted, so folds share training data and a patient's images are alike. Each model sees features of
its own, which are partly those of the others, as real models are wrong about many of the same images.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import optimize

from cxrtool.splitting.dealing import deal
from cxrtool.statistics import comparing, intervals
from cxrtool.target import SingleLabel

_TARGET = SingleLabel(("a", "b", "c"))
_FEATURES = 16
_SIGNAL = 1.75  # A balanced accuracy of about 80%.
_OF_THE_PATIENT = 0.5  # The share of the noise that a patient's images have in common.


@dataclass(frozen=True)
class Case:
    lead: float = 0  # Of the first model, in points of balanced accuracy.
    wobble: float = 0  # Noise on each fold's fitted class means, as from an unlucky seed.
    models: int = 2
    folds: int = 5  # 1 is a hold-out of a fifth.
    repeats: int = 1
    alike: float = 0.85  # The share of the noise that all models have in common.
    images: tuple[int, ...] = (124, 499, 500)  # Dataset A's classes, with about 1.5 images a patient.
    metric: str = "balanced_accuracy"


@dataclass(frozen=True)
class Found:
    winner: float  # The share of studies that name the model that leads, or any model if none does.
    any_pair: float  # The share in which any pair differs.
    covered: float  # The share in which the first pair's interval holds its true difference.
    error: float  # The median of that pair's standard error, and of how much a model's folds vary.
    fold_spread: float


def simulate(case, studies):
    name = "macro_auc" if case.metric == "auc" else case.metric
    rows = []
    for study in range(studies):
        random = np.random.default_rng([study, case.models, case.folds])
        labels, patients = _cohort(case.images, random)
        shares = [1 / case.folds] * case.folds if case.folds > 1 else [0.2, 0.8]
        splits = [deal(_TARGET, labels, patients, shares, [study, repeat]) for repeat in range(case.repeats)]
        common, contenders = _noise(patients, random), []
        for model in range(case.models):
            features = np.sqrt(case.alike) * common + np.sqrt(1 - case.alike) * _noise(patients, random)
            features += (_signal_for(case.lead) if model == 0 else _SIGNAL) * np.eye(_FEATURES)[labels]
            folds = [
                intervals.FoldScores(repeat, fold, *_nearest_mean(features, labels, parts == fold, case.wobble, random))
                for repeat, parts in enumerate(splits)
                for fold in range(case.folds)
            ]
            estimate = intervals.estimate(folds, labels, patients, _TARGET, [case.metric])[name]
            by_fold = intervals.by_fold(folds, labels, _TARGET, case.metric, name)
            contenders.append(comparing.Contender(str(model), estimate, by_fold))
        pairs = comparing.compare(list(combinations(contenders, 2)), comparing.Trial.of(folds, patients))
        winner = comparing.winner([each.name for each in contenders], pairs)
        low, high = pairs[0].interval
        is_named = winner == "0" if case.lead else winner is not None
        differs = any(pair.verdict != "no clear difference" for pair in pairs)
        spread = by_fold.std(ddof=1) if len(by_fold) > 1 else np.nan
        rows.append([is_named, differs, low <= case.lead / 100 <= high, pairs[0].error, spread])
    return Found(*np.mean(rows, 0)[:3], *np.median(rows, 0)[3:])


def _cohort(images, random):
    labels = np.repeat(np.arange(len(images)), images)
    is_new_patient = (random.random(len(labels)) < 0.68) | (np.diff(labels, prepend=-1) != 0)
    return labels, is_new_patient.cumsum() - 1


def _noise(patients, random):
    own, each = random.normal(size=(2, len(patients), _FEATURES))
    return np.sqrt(_OF_THE_PATIENT) * own[patients] + np.sqrt(1 - _OF_THE_PATIENT) * each


def _nearest_mean(features, labels, test, wobble, random):
    means = np.stack([features[~test & (labels == label)].mean(0) for label in range(3)])
    means += wobble * random.normal(size=means.shape)
    return np.flatnonzero(test), _TARGET.probabilities(-np.square(features[test, None] - means).sum(2) / 2)


@cache
def _signal_for(lead):
    """The signal whose steady models score that many points more, over many studies of dataset A's size."""

    def score(signal):
        scores = []
        for study in range(200):
            random = np.random.default_rng([study, 99])
            labels, patients = _cohort(Case().images, random)
            features = _noise(patients, random) + signal * np.eye(_FEATURES)[labels]
            for fold in range(5):
                rows, probabilities = _nearest_mean(features, labels, patients % 5 == fold, 0, random)
                scores.append(np.mean([np.mean(probabilities[labels[rows] == c].argmax(1) == c) for c in range(3)]))
        return 100 * np.mean(scores)

    wanted = score(_SIGNAL) + lead
    return optimize.brentq(lambda signal: score(signal) - wanted, _SIGNAL, 3, xtol=1e-3) if lead else _SIGNAL


UNSTEADY, VERY_UNSTEADY = 0.25, 0.6
CASES = {
    "A 3-point lead": Case(lead=3),
    "A 5-point lead": Case(lead=5),
    "A 5-point lead, less alike models": Case(lead=5, alike=0.7),
    "A 5-point lead over four others": Case(lead=5, models=5),
    "Equal models": Case(),
    "Equal, unsteady training": Case(wobble=UNSTEADY),
    "Equal, very unsteady training": Case(wobble=VERY_UNSTEADY),
    "Equal, by AUC": Case(metric="auc"),
    "Equal, by AUC, unsteady": Case(metric="auc", wobble=UNSTEADY),
    "Five equal models, unsteady": Case(models=5, wobble=UNSTEADY),
    "Equal, 10 folds, unsteady": Case(folds=10, wobble=UNSTEADY),
    "Equal, 3 repeats, very unsteady": Case(repeats=3, wobble=VERY_UNSTEADY),
    "Equal, 90 images": Case(images=(18, 36, 36)),
    "Equal, one hold-out": Case(folds=1),
    "Equal, one hold-out, unsteady": Case(folds=1, wobble=UNSTEADY),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    studies = parser.parse_args().studies
    print("| Truth | Names a winner | Any pair differs | Interval holds the truth | Standard error | SD of folds |")
    print("|---|---|---|---|---|---|")
    for title, case in CASES.items():
        found = simulate(case, studies)
        shares = f"{found.winner:.1%} | {found.any_pair:.1%} | {found.covered:.1%}"
        spread = f"{100 * found.fold_spread:.1f}" if case.folds > 1 else ""
        print(f"| {title} | {shares} | {100 * found.error:.1f} | {spread} |", flush=True)
