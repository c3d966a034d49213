from collections.abc import Iterator
from typing import Any

from cxrtool.analysis.evaluating import evaluate_run
from cxrtool.analysis.results import external_scores
from cxrtool.api.command import command
from cxrtool.api.options import Evaluate
from cxrtool.api.outcome import Block
from cxrtool.api.scored import Scored
from cxrtool.messages import count, listing
from cxrtool.reporting.scores import RunScores
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace


class EvaluatedRun(Scored):
    """A run's scores on another dataset. `near_duplicates` and `same_patient` count the images left out."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, tested = evaluation, evaluation.tested
        self.name, self.run, self.dataset = evaluation.name, evaluation.run.name, evaluation.dataset.name
        self.images, self.near_duplicates, self.same_patient = (
            tested.images,
            tested.near_duplicates,
            tested.same_patient,
        )

    def blocks(self) -> Iterator[Block]:
        yield (
            f"{self.run} on {count(self.images, 'image')} of {self.dataset}: balanced accuracy "
            f"{self._headline['balanced_accuracy']:.1%}, accuracy {self._headline['accuracy']:.1%}. "
            "It is added to the report."
        )
        if self._evaluation.tested.classes:
            yield f"Counted {listing(f'{old} as {new}' for old, new in self._evaluation.tested.map.items())}."
        yield (
            f"Left out: {count(self.near_duplicates, 'near-duplicate')} of training images, and "
            f"{count(self.same_patient, 'other image')} of their patients or of training patients."
        )

    def to_dict(self) -> dict[str, Any]:
        counts = {"near_duplicates": self.near_duplicates, "same_patient": self.same_patient, "images": self.images}
        return {
            "run": self.run,
            "dataset": self.dataset,
            **counts,
            "map": self._evaluation.tested.map,
            **self._headline,
        }

    def _read_scores(self) -> RunScores:
        return external_scores(self._evaluation)


@command
def evaluate(options: Evaluate) -> EvaluatedRun:
    """
    Returns
    -------
    EvaluatedRun
        It has `metrics`, `intervals` and `predictions`.

    Examples
    --------
    >>> cxrtool.evaluate("fusion", dataset="b", map={"COVID": "Covid-19"}).metrics["macro_auc"]
    """
    run = Run.named(Workspace.open(options.workspace), options.run)
    dataset = Dataset.named(run.workspace, options.dataset, besides=run.dataset.name)
    return EvaluatedRun(evaluate_run(run, dataset, options.matching, options.classes, options.trust))
