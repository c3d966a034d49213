"""The shortcut baselines' test scores, cached."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxrtool import parallel
from cxrtool.imaging.resize import to_square
from cxrtool.messages import progress
from cxrtool.reporting.scores import Cohort, Scores
from cxrtool.splitting.split import Place, Split
from cxrtool.statistics import shortcuts
from cxrtool.statistics.intervals import FoldScores
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of, stage_key


class _Trial(NamedTuple):
    place: Place
    training: np.ndarray
    test: np.ndarray


def on_folds(cohort: Cohort, split: Split) -> list[Scores]:
    trials = [_Trial(place, *split.rows(*place)) for place in split.places]
    return _scores(cohort.dataset, split, cohort, trials, "folds")


def external(trained_on: Dataset, split: Split, cohort: Cohort) -> list[Scores]:
    """Fitted on the images that the run could train on, and tested where it was."""
    trial = _Trial(Place(1, 1), split.training_rows, cohort.rows)
    return _scores(trained_on, split, cohort, [trial], key_of(cohort.rows.tolist()))


def _scores(trained_on: Dataset, split: Split, cohort: Cohort, trials: Sequence[_Trial], tested: str) -> list[Scores]:
    def write(folder: Path) -> None:
        import sklearn.ensemble  # noqa: F401 (A library must be loaded before its threads are limited.)
        from threadpoolctl import threadpool_limits

        known = _features(trained_on)
        unknown = known if cohort.dataset == trained_on else _features(cohort.dataset)
        tasks = [(name, at) for name in shortcuts.DESCRIPTIONS for at in range(len(trials))]

        def score(task: tuple[str, int]) -> np.ndarray:
            name, (_, training, test) = task[0], trials[task[1]]
            with threadpool_limits(1, "openmp"):  # OpenMP's limit holds for one thread alone.
                return shortcuts.fit_and_predict(
                    name, known[name][training], split.labels[training], unknown[name][test]
                )

        with threadpool_limits(1), progress("Fitting shortcuts", len(tasks), "fit") as bar:
            for (name, at), probabilities in zip(tasks, parallel.thread_map(score, tasks)):
                np.save(folder / f"{name}-{at}.npy", probabilities)
                bar.update()

    def folds(name: str) -> list[FoldScores]:
        stored = (np.load(entry.file(f"{name}-{at}.npy")) for at in range(len(trials)))
        merged = (split.target.merged(probabilities, cohort.target) for probabilities in stored)
        return [FoldScores(*trial.place, trial.test, probabilities) for trial, probabilities in zip(trials, merged)]

    key = stage_key("shortcuts", split.record.id, trained_on.key, cohort.dataset.key, tested)
    entry = Entry(trained_on.workspace, "shortcuts", key)
    entry.build(write)
    return [Scores(name, cohort, folds(name)) for name in shortcuts.DESCRIPTIONS]


def _features(dataset: Dataset) -> dict[str, np.ndarray]:
    return shortcuts.features(dataset.map_images(lambda image: to_square(image, 32)), dataset.samples)
