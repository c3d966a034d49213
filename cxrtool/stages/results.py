"""A run's stored scores."""

from typing import Any

import numpy as np

from cxrtool.evaluation import intervals
from cxrtool.evaluation.intervals import Fold
from cxrtool.report.result import Result, Samples
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.stages.split import Split
from cxrtool.store.dataset import Dataset


def samples_of(dataset: Dataset, split: Split) -> Samples:
    sizes = np.array([list(map(len, split.rows(*place))) for place in split.folds]).sum(0)
    return Samples(dataset, split.classes, split.labels, split.patients, split.record, sizes[1] / sizes[0])


def results_of(run: Run, samples: Samples) -> list[Result]:
    """The run's own, then those of its variants, such as the plain SVM beside a deep one."""
    scores = [dict(np.load(fold.file("scores.npz"))) for fold in run.folds]
    facts = [fold.json("fold.json") for fold in run.folds]
    return [
        Result(
            run.name if kind == "probabilities" else f"{run.name}/{kind}",
            samples,
            [Fold(*place, own["rows"], own[kind]) for place, own in zip(run.split.folds, scores)],
            run.record,
            facts,
            kind != "probabilities",
        )
        for kind in scores[0]
        if kind != "rows"
    ]


def headline(run: Run) -> dict[str, Any]:
    result = results_of(run, samples_of(run.dataset, run.split))[0]
    return {
        "run": run.name,
        "finished": True,
        "dataset": run.dataset.name,
        "classes": run.split.classes,
        "protocol": result.protocol,
        **intervals.accuracies(result.folds, run.split.labels),
        "fold_balanced_accuracy": result.fold_scores.tolist(),
        "devices": sorted({facts["device"] for facts in result.facts}),
    }


def external_samples(evaluation: Evaluation) -> Samples:
    run, stored = evaluation.run, np.load(evaluation.entry.file("scores.npz"))
    external = {**evaluation.entry.json("value.json"), "trained_on": run.dataset.name}
    return Samples(
        evaluation.dataset, run.split.classes, stored["labels"], stored["patients"], run.split.record, 0, external
    )


def external_result(evaluation: Evaluation, samples: Samples) -> Result:
    scores = Fold(
        1, 1, np.flatnonzero(samples.labels >= 0), np.load(evaluation.entry.file("scores.npz"))["probabilities"]
    )
    facts = [fold.json("fold.json") for fold in evaluation.run.folds]
    return Result(evaluation.name, samples, [scores], evaluation.run.record, facts)
