"""The stored scores of runs and evaluations."""

import numpy as np

from cxrtool.reporting.scores import Cohort, External, RunScores
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.fold import OWN_SCORES
from cxrtool.runs.run import Run
from cxrtool.splitting.split import Split
from cxrtool.statistics.intervals import FoldScores
from cxrtool.store.dataset import Dataset


def cohort_of(dataset: Dataset, split: Split) -> Cohort:
    trained, tested = np.array([list(map(len, split.rows(*place))) for place in split.places]).sum(0)
    return Cohort(dataset, split.target, split.labels, split.patients, split.record, tested / trained)


def scores_of(run: Run, cohort: Cohort | None = None) -> list[RunScores]:
    """The run's own, then those of its variants. Runs on one split may share a cohort."""
    cohort = cohort or cohort_of(run.dataset, run.split)
    stored = [fold.scores() for fold in run.folds]
    return [
        RunScores(
            run.name if head == OWN_SCORES else f"{run.name}/{head}",
            cohort,
            [FoldScores(*place, rows, by_head[head]) for place, (rows, by_head) in zip(run.split.places, stored)],
            run.record,
            [fold.record for fold in run.folds],
            is_variant=head != OWN_SCORES,
        )
        for head in stored[0][1]
    ]


def external_cohort(evaluation: Evaluation) -> Cohort:
    run, (labels, patients, _) = evaluation.run, evaluation.scored
    external = External(run.dataset.name, evaluation.tested)
    return Cohort(evaluation.dataset, run.split.target, labels, patients, run.split.record, 0, external)


def external_scores(evaluation: Evaluation, cohort: Cohort | None = None) -> RunScores:
    cohort, run = cohort or external_cohort(evaluation), evaluation.run
    folds = [FoldScores(1, 1, cohort.rows, evaluation.scored.probabilities)]
    return RunScores(evaluation.name, cohort, folds, run.record, [fold.record for fold in run.folds])
