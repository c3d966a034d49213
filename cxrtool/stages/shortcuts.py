"""The shortcut baselines' test scores, cached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.evaluation import shortcuts
from cxrtool.evaluation.intervals import Fold
from cxrtool.imaging.resize import to_square
from cxrtool.messages import progress
from cxrtool.report.result import Result, Samples
from cxrtool.stages.split import Split
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of

Trial = tuple[tuple[int, int], np.ndarray, np.ndarray]  # Repeat and fold, training rows, test rows.


def on_folds(samples: Samples, split: Split) -> list[Result]:
    trials = [(place, *split.rows(*place)) for place in split.folds]
    return _results(samples.dataset, split, samples, trials, "folds")


def external(trained_on: Dataset, split: Split, samples: Samples) -> list[Result]:
    """Fitted on the images that the run could train on, and tested where it was."""
    test = np.flatnonzero(samples.labels >= 0)
    return _results(trained_on, split, samples, [((1, 1), split.training_rows, test)], key_of(test.tolist()))


def _results(trained_on: Dataset, split: Split, samples: Samples, trials: Sequence[Trial], tested: str) -> list[Result]:
    def write(folder: Path) -> None:
        import sklearn.ensemble  # noqa: F401 (A library must be loaded before its threads are limited.)
        from threadpoolctl import threadpool_limits

        known = _features(trained_on)
        unknown = known if samples.dataset == trained_on else _features(samples.dataset)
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

    key = key_of(shortcuts.VERSION, split.record["id"], trained_on.key, samples.dataset.key, tested)
    entry = trained_on.workspace.entry("shortcuts", key)
    entry.build(write)
    return [
        Result(
            name,
            samples,
            [Fold(*place, test, np.load(entry.file(f"{name}-{at}.npy"))) for at, (place, _, test) in enumerate(trials)],
        )
        for name in shortcuts.DESCRIPTIONS
    ]


def _features(dataset: Dataset) -> dict[str, np.ndarray]:
    return shortcuts.features(dataset.map_images(lambda image: to_square(image, 32)), dataset.samples)
