"""How often the report's verdict names a winner between equally good models.

python -m benchmarks.verdicts
"""

import numpy as np

from cxrtool.splitting.dealing import deal
from cxrtool.statistics import intervals, significance
from cxrtool.target import Target

_PATIENTS, _FEATURES = 150, 8
_TARGET = Target(("a", "b", "c"))


def false_winners(runs, folds, trials, repeats=1, advantage=0.0):
    """Real classifiers are fitted, so folds share training data and a patient's images are alike, as in a study.

    Each run sees its own features, which are all equally telling. `folds=1` is a hold-out of a fifth.
    """
    shares = [1 / folds] * folds if folds > 1 else [0.2, 0.8]
    named = 0
    for trial in range(trials):
        random = np.random.default_rng([trial, runs, folds])
        patients = np.repeat(np.arange(_PATIENTS), random.geometric(0.5, _PATIENTS))
        labels = random.choice(3, _PATIENTS, p=[0.2, 0.4, 0.4])[patients]
        splits = [deal(labels, patients, shares, [trial, repeat]) for repeat in range(repeats)]
        contenders = []
        for run in range(runs):
            features = random.normal(size=(_PATIENTS, _FEATURES))[patients] + 0.5 * random.normal(
                size=(len(labels), _FEATURES)
            )
            features += (1.5 + advantage * (run == 0)) * np.eye(_FEATURES)[labels]
            tests = [
                intervals.FoldScores(repeat, fold, *_nearest_mean(features, labels, parts == fold))
                for repeat, parts in enumerate(splits)
                for fold in range(folds)
            ]
            score = intervals.estimate(tests, labels, patients, _TARGET)["balanced_accuracy"]
            contenders.append(significance.Contender(str(run), score, intervals.by_fold(tests, labels, _TARGET)))
        named += significance.winner(significance.all_pairs(contenders, shares[0] / (1 - shares[0]))) is not None
    return named / trials


def _nearest_mean(features, labels, test):
    means = np.stack([features[~test & (labels == label)].mean(0) for label in range(3)])
    return np.flatnonzero(test), -np.square(features[test, None] - means).sum(2)


if __name__ == "__main__":
    for runs, folds, repeats, trials in [
        (2, 5, 1, 1000),
        (2, 10, 1, 400),
        (2, 5, 3, 400),
        (2, 1, 1, 1000),
        (5, 5, 1, 200),
    ]:
        rate = false_winners(runs, folds, trials, repeats)
        print(f"{runs} runs, {folds} folds, {repeats} repeats: a winner in {rate:.1%} of {trials} studies")
