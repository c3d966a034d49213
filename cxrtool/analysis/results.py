"""The stored scores of runs and evaluations."""

from collections.abc import Iterator

from cxrtool.reporting.scores import Cohort, External, RunScores, Scores
from cxrtool.runs.evaluation import Evaluation, Scored
from cxrtool.runs.fold import OWN_SCORES
from cxrtool.runs.run import Run
from cxrtool.splitting.split import Split
from cxrtool.statistics.intervals import FoldScores
from cxrtool.statistics.pooling import Vote
from cxrtool.store.dataset import Dataset
from cxrtool.target import target_for


def cohort_of(dataset: Dataset, split: Split) -> Cohort:
    return Cohort(dataset, split.target, split.labels, split.patients, split.record)


def scores_of(run: Run, cohort: Cohort | None = None) -> list[RunScores]:
    """The run's own, then those of its variants. Runs on one split may share a cohort."""
    cohort = cohort or cohort_of(run.dataset, run.split)
    stored, training = [fold.scores() for fold in run.folds], [fold.record for fold in run.folds if run.record.recipe]
    poolings = [fold.pooling for fold in training] or [None] * len(stored)

    def folds(head: str) -> Iterator[FoldScores]:
        for place, (rows, by_head), pooling in zip(run.split.places, stored, poolings):
            yield FoldScores(*place, rows, by_head[head], votes=[Vote(pooling, by_head[head])] if pooling else ())

    return [
        RunScores(
            run.name if head == OWN_SCORES else f"{run.name}/{head}",
            cohort,
            list(folds(head)),
            run.record,
            training,
            is_variant=head != OWN_SCORES,
        )
        for head in stored[0][1]
    ]


def external_cohort(evaluation: Evaluation) -> Cohort:
    run, tested = evaluation.run, evaluation.tested
    target = target_for(tested.classes or run.split.record.classes, run.split.record.is_multi_label)

    def cohort(scored: Scored, external: External | None = None) -> Cohort:
        return Cohort(evaluation.dataset, target, scored.labels, scored.patients, run.split.record, external)

    local = cohort(evaluation.local) if evaluation.local else None
    return cohort(evaluation.scored, External(run.dataset.name, tested, local))


def external_scores(evaluation: Evaluation, cohort: Cohort | None = None) -> RunScores:
    cohort, internal = cohort or external_cohort(evaluation), scores_of(evaluation.run)[0]
    folds, local = [FoldScores(1, 1, cohort.rows, evaluation.scored.probabilities, votes=evaluation.votes)], None
    if cohort.local and evaluation.local:
        local = Scores(
            evaluation.name, cohort.local, [FoldScores(1, 1, cohort.local.rows, evaluation.local.probabilities)]
        )
    growth = evaluation.tested.recalibrated.growth if evaluation.tested.recalibrated else ()
    return RunScores(
        evaluation.name, cohort, folds, internal.run, internal.training, internal=internal, local=local, growth=growth
    )
