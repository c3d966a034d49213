from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cxrtool.analysis.results import scores_of
from cxrtool.api.command import command
from cxrtool.api.options import Train
from cxrtool.api.outcome import Block
from cxrtool.api.scored import Scored
from cxrtool.errors import CxrError
from cxrtool.execution.execute import execute
from cxrtool.reporting.measure import BALANCED_ACCURACY, capitalised
from cxrtool.reporting.prose import split_in_words
from cxrtool.reporting.scores import RunScores
from cxrtool.runs.plan import Plan
from cxrtool.runs.run import Run
from cxrtool.runs.starting import start
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace

if TYPE_CHECKING:
    from cxrtool.inference.model import TrainedModel

_PARTS = {"whole": "", "lungs": "the lungs of ", "outside": "all but the lungs of "}


class TrainedRun(Scored):
    """A run with its test scores."""

    def __init__(self, run: Run, trust: tuple[str, ...] = ()) -> None:
        self._run, self._trust = run, trust
        self.name, self.workspace, self.dataset = run.name, run.workspace, run.dataset.name

    @property
    def finished(self) -> bool:
        """False while Slurm still has some of its folds."""
        return self._run.is_finished

    @cached_property
    def model(self) -> TrainedModel:
        from cxrtool.inference.model import TrainedModel
        from cxrtool.inference.parts import Parts

        return TrainedModel(Parts.of_run(self._finished_run()), self._trust)

    def predict(self, images: Iterable[Any], fold: int | None = None, force: bool = False) -> np.ndarray:
        """Probabilities `(N, classes)` for new images, given as paths or as arrays `(H, W)`."""
        return self.model.predict(images, fold, force)

    def blocks(self) -> Iterator[Block]:
        if not self.finished:
            yield f"{self.name} is with Slurm."
            return
        scores = self._scores
        if scores.run.recipe:
            part, devices = _PARTS[scores.run.recipe.input.region], ", ".join(self._devices)
            yield f"{self.name} on {part}{self.dataset}, {scores.protocol} protocol, trained on {devices}"
        else:
            assumed = "" if scores.run.has_own_folds else " The table names no folds, so the split below is used."
            yield f"{self.name} on {self.dataset}, from the predictions in {scores.run.table}.{assumed}"
        yield f"Split: {split_in_words(scores.cohort.split, scores.cohort.dataset.record)}"
        yield f"{capitalised(self._headline_in_words)}, pooled over test folds"
        first = self._headline_measures[0]
        yield f"{capitalised(first.title)} by fold: {' '.join(map(first.amount, self._in_unit.by_fold(first)))}"
        yield self._by_finding

    def to_dict(self) -> dict[str, Any]:
        if not self.finished:
            return {"run": self.name, "finished": False}
        return {
            "run": self.name,
            "finished": True,
            "dataset": self.dataset,
            "classes": self.classes,
            "too_rare": list(self._scores.cohort.split.too_rare),
            "unit": self._scores.cohort.natural_unit,
            "region": recipe.input.region if (recipe := self._run.record.recipe) else None,
            "protocol": self._scores.protocol,
            **self._headline,
            "fold_balanced_accuracy": self._in_unit.by_fold(BALANCED_ACCURACY).tolist(),
            "devices": self._devices,
        }

    @property
    def _devices(self) -> list[str]:
        return sorted({fold.device for fold in self._scores.training})

    def _read_scores(self) -> RunScores:
        return scores_of(self._finished_run())[0]

    def _finished_run(self) -> Run:
        if not self.finished:
            raise CxrError(
                f"The run {self.name} is unfinished or removed. Run the same train command again to finish it."
            )
        return self._run


@command
def train(options: Train) -> TrainedRun:
    """
    Returns
    -------
    TrainedRun
        It has `name`, `metrics`, `intervals`, `predictions` and `predict()`.

    Examples
    --------
    >>> run = cxrtool.train(model="multiscale", modes=[1, 2], folds=3, name="m")
    >>> run.metrics["balanced_accuracy"]
    """
    plan = Plan.checked(options.run)
    dataset = Dataset.named(Workspace.open(options.workspace), options.run.dataset)
    plan.check_against(dataset)
    with dataset.workspace.in_use():
        started = start(dataset, plan)
        for error in execute([started], options.hardware).values():
            raise error
        if started.jobs[0].components.preprocessor.needs_lungs:
            started.jobs[0].components.masks.warn_of_doubts()
    return TrainedRun(started.run, plan.chosen.code_files)
