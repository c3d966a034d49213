import shlex
from collections.abc import Iterator
from typing import Any

from cxrtool.analysis.evaluating import evaluate_run
from cxrtool.analysis.recalibrating import recalibrate
from cxrtool.analysis.results import external_scores
from cxrtool.api.command import command
from cxrtool.api.options import Evaluate
from cxrtool.api.outcome import Block
from cxrtool.api.scored import Scored
from cxrtool.messages import count, listing, spoken
from cxrtool.records import plain
from cxrtool.reporting.growth import growth_table
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.verdicts import unmatched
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
        self.recalibrated = tested.recalibrated

    def blocks(self) -> Iterator[Block]:
        tested = self._evaluation.tested
        yield (
            f"{self.run} on {count(self.images, 'image')} of {self.dataset}: {self._headline_in_words}. "
            "It is added to the report."
        )
        yield self._by_finding
        yield from unmatched(tested, self.dataset)
        is_listed = tested.classes or self._scores.cohort.target.is_multi_label
        if is_listed and (renamed := [f"{old} as {new}" for old, new in tested.map.items() if old != new]):
            yield f"Counted {listing(renamed)}."
        yield (
            f"Left out: {count(self.near_duplicates, 'near-duplicate')} of training images, and "
            f"{count(self.same_patient, 'other image')} of their patients or of training patients."
        )
        if done := self.recalibrated:
            yield (
                f"It was recalibrated on {count(done.patients, 'other patient')} ({count(done.images, 'image')}), for "
                f"{spoken(self.classes)}. Without that, its balanced accuracy is {done.before:.1%}."
            )
            yield growth_table([self._scores])
            yield f"To keep the recalibrated model, use: cxrtool export {shlex.quote(self.name)}"

    def to_dict(self) -> dict[str, Any]:
        tested = self._evaluation.tested
        counts = {"near_duplicates": self.near_duplicates, "same_patient": self.same_patient, "images": self.images}
        return {
            "name": self.name,
            "run": self.run,
            "dataset": self.dataset,
            **counts,
            "map": tested.map,
            "unmatched": {"run": list(tested.only_in_run), "dataset": list(tested.only_in_dataset)},
            **self._headline,
            "recalibrated": plain(self.recalibrated),
        }

    def _read_scores(self) -> RunScores:
        return external_scores(self._evaluation)


@command
def evaluate(options: Evaluate) -> EvaluatedRun:
    """
    Returns
    -------
    EvaluatedRun
        It has `metrics`, `intervals` and `predictions`, and counts of the images that were left out. If you gave
        `recalibrate`, it also has `recalibrated`, and you can pass its `name` to `load_run` or `export`.

    Examples
    --------
    >>> cxrtool.evaluate("fusion", dataset="b", map={"COVID": "Covid-19"}).metrics["macro_auc"]
    """
    run = Run.named(Workspace.open(options.workspace), options.run)
    dataset = Dataset.named(run.workspace, options.dataset, besides=run.dataset.name)
    evaluation = evaluate_run(run, dataset, options.matching, options.classes, options.trust)
    return EvaluatedRun(recalibrate(evaluation, options.recalibrate) if options.recalibrate else evaluation)
