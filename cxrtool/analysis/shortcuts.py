"""The shortcut baselines' test scores, cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxrtool import parallel
from cxrtool.analysis import control
from cxrtool.imaging.resize import to_square
from cxrtool.messages import progress
from cxrtool.reporting.scores import Cohort, Scores
from cxrtool.runs.run import Run
from cxrtool.splitting.split import Place, Split
from cxrtool.statistics import recalibration, shortcuts
from cxrtool.statistics.intervals import FoldScores
from cxrtool.statistics.shortcuts import CONTROL
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of, stage_key


class _Trial(NamedTuple):
    place: Place
    training: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Baselines:
    """Some shortcuts that are fitted and cached together."""

    names: tuple[str, ...]
    features: Callable[[Dataset], dict[str, np.ndarray]]
    keys: Callable[[Dataset], object]  # Of whatever the features depend on.


def _simple_features(dataset: Dataset) -> dict[str, np.ndarray]:
    return shortcuts.features(dataset.map_images(lambda image: to_square(image, 32)), dataset.samples)


SIMPLE = Baselines(("border", "thumbnail", "file_properties"), _simple_features, lambda dataset: dataset.key)
LUNGS_REMOVED = Baselines((CONTROL,), lambda dataset: {CONTROL: control.features(dataset)}, control.keys)


def on_folds(cohort: Cohort, split: Split, baselines: Baselines = SIMPLE) -> list[Scores]:
    trials = [_Trial(place, *split.rows(*place)) for place in split.places]
    return _scores(baselines, cohort.dataset, split, cohort, trials, "folds")


def external(run: Run, cohort: Cohort, baselines: Baselines) -> list[Scores]:
    """Fitted on the images that the run could train on, then recalibrated and tested as it was."""
    rows = np.concatenate([cohort.rows, cohort.local.rows]) if cohort.local else cohort.rows
    trial = _Trial(Place(1, 1), run.split.training_rows, rows)
    found = _scores(baselines, run.dataset, run.split, cohort, [trial], key_of(rows.tolist()))
    return [_recalibrated(scores, cohort.local) for scores in found] if cohort.local else found


def _recalibrated(scores: Scores, local: Cohort) -> Scores:
    (fold,) = scores.folds
    tested, known = np.split(fold.probabilities, [len(scores.cohort.rows)])
    recalibrate = recalibration.fit(local.target, local.labels[local.rows], local.target.logits(known), balance=True)
    return replace(scores, folds=[replace(fold, rows=scores.cohort.rows, probabilities=recalibrate(tested))])


def _scores(
    baselines: Baselines, trained_on: Dataset, split: Split, cohort: Cohort, trials: Sequence[_Trial], tested: str
) -> list[Scores]:
    def write(folder: Path) -> None:
        import sklearn.ensemble  # noqa: F401 (A library must be loaded before its threads are limited.)
        from threadpoolctl import threadpool_limits

        known = baselines.features(trained_on)
        unknown = known if cohort.dataset == trained_on else baselines.features(cohort.dataset)
        tasks = [(name, at) for name in baselines.names for at in range(len(trials))]

        def score(task: tuple[str, int]) -> np.ndarray:
            name, (_, training, test) = task[0], trials[task[1]]
            with threadpool_limits(1, "openmp"):  # OpenMP's limit holds for one thread alone.
                return shortcuts.predict(
                    name, split.target, known[name], training, split.labels[training], unknown[name][test]
                )

        with threadpool_limits(1), progress("Fitting shortcuts", len(tasks), "fit") as bar:
            for (name, at), probabilities in zip(tasks, parallel.thread_map(score, tasks)):
                np.save(folder / f"{name}-{at}.npy", probabilities)
                bar.update()

    def folds(name: str) -> list[FoldScores]:
        stored = (np.load(entry.file(f"{name}-{at}.npy")) for at in range(len(trials)))
        merged = (split.target.merged(probabilities, cohort.target) for probabilities in stored)
        return [FoldScores(*trial.place, trial.test, probabilities) for trial, probabilities in zip(trials, merged)]

    key = stage_key("shortcuts", split.record.id, baselines.keys(trained_on), baselines.keys(cohort.dataset), tested)
    entry = Entry(trained_on.workspace, "shortcuts", key)
    entry.build(write)
    return [Scores(name, cohort, folds(name)) for name in baselines.names]
