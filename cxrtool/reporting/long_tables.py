"""Every metric and every prediction, a row for each, for further analysis."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cxrtool.reporting.prose import design_in_brief
from cxrtool.reporting.scores import Scores

METRICS_HEADER = ("run", "dataset", "classes", "protocol", "metric", "value", "low", "high")


def metric_rows(every: Iterable[Scores]) -> Iterator[list[Any]]:
    for scores in every:
        cohort = scores.cohort
        protocol = scores.protocol or design_in_brief(cohort.split)
        start = [scores.name, cohort.dataset.name, "|".join(cohort.classes), protocol]
        yield from ([*start, name, estimate.value, *estimate.interval] for name, estimate in scores.estimates.items())
        if len(by_fold := scores.by_fold) > 1:
            yield [*start, "fold_mean_balanced_accuracy", float(by_fold.mean()), None, None]
            yield [*start, "fold_sd_balanced_accuracy", float(by_fold.std(ddof=1)), None, None]


def predictions(every: Sequence[Scores]) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows. A class that a run does not know has None."""
    classes = list(dict.fromkeys(name for scores in every for name in scores.cohort.classes))
    header = ["run", "repeat", "fold", "source", "file", "patient", "label", "predicted"]
    rows = (row for scores in every for row in _predictions(scores, classes))
    return [*header, *(f"p_{name}" for name in classes)], rows


def _predictions(scores: Scores, classes: Sequence[str]) -> Iterator[list[Any]]:
    target, labels, samples = scores.cohort.target, scores.cohort.labels, scores.cohort.dataset.samples
    columns = [target.classes.index(name) if name in target.classes else None for name in classes]
    for fold in scores.folds:
        for row, predicted, own in zip(
            fold.rows.tolist(), target.decide(fold.probabilities), fold.probabilities.tolist()
        ):
            yield [
                *(scores.name, fold.repeat, fold.number),
                *(samples["source"][row], samples["file"][row], samples["patient"][row]),
                *(target.name(labels[row]), target.name(predicted)),
                *(None if column is None else own[column] for column in columns),
            ]
