"""Every metric, comparison and prediction, a row for each, for further analysis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cxrtool.metrics.registry import of_class
from cxrtool.reporting.measure import BALANCED_ACCURACY
from cxrtool.reporting.prose import design_in_brief
from cxrtool.reporting.scores import Scores

if TYPE_CHECKING:
    from cxrtool.reporting.operating import OperatingPoint
    from cxrtool.reporting.section import Section

METRICS_HEADER = ("run", "dataset", "classes", "protocol", "metric", "value", "low", "high")
COMPARISONS_HEADER = ("first", "second", "metric", "difference", "low", "high", "p", "adjusted_p", "verdict")


def metric_rows(scores: Scores) -> Iterator[list[Any]]:
    start = _start(scores)
    yield from ([*start, name, estimate.value, *estimate.interval] for name, estimate in scores.estimates.items())
    if len(by_fold := scores.by_fold(BALANCED_ACCURACY)) > 1:
        yield [*start, "fold_mean_balanced_accuracy", float(by_fold.mean()), None, None]
        yield [*start, "fold_sd_balanced_accuracy", float(by_fold.std(ddof=1)), None, None]


def run_rows(section: Section, points: Mapping[str, OperatingPoint]) -> Iterator[list[Any]]:
    """Each run's metrics, with its calibration and its operating point."""
    from cxrtool.reporting.operating import calibration_line

    for scores in section.ranked:
        yield from metric_rows(scores)
        for name in section.cohort.classes:
            for part, each in calibration_line(scores, name).items():
                yield [*_start(scores), of_class(f"calibration_{part}", name), each.value, *each.interval]
        for rate, estimate in points[scores.name].rates.items() if scores.name in points else ():
            name = of_class(f"{'ppv' if rate == 'precision' else rate}_at_threshold", section.positive)
            yield [*_start(scores), name, estimate.value, *estimate.interval]


def comparison_rows(sections: Sequence[Section]) -> Iterator[list[Any]]:
    for section in sections:
        for each in section.comparisons:
            numbers = each.difference, *each.interval, each.p, each.adjusted_p
            yield [each.first, each.second, section.endpoint.name, *numbers, each.verdict]


def predictions(every: Sequence[Scores]) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows. A class that a run does not know has None, and a patient's files are joined by |."""
    classes = list(dict.fromkeys(name for scores in every for name in scores.cohort.classes))
    header = ["run", "repeat", "fold", "source", "file", "patient", "label", "predicted"]
    rows = (row for scores in every for row in _predictions(scores, classes))
    return [*header, *(f"p_{name}" for name in classes)], rows


def _start(scores: Scores) -> list[str]:
    cohort = scores.cohort
    return [
        scores.name,
        cohort.dataset.name,
        "|".join(cohort.classes),
        scores.protocol or design_in_brief(cohort.split),
    ]


def _predictions(scores: Scores, classes: Sequence[str]) -> Iterator[list[Any]]:
    target, labels, samples = scores.cohort.target, scores.cohort.labels, scores.cohort.dataset.samples
    columns = [target.classes.index(name) if name in target.classes else None for name in classes]
    for fold in scores.folds:
        called, members = target.decide(fold.probabilities), fold.members or fold.rows[:, None]
        for row, own, predicted, probabilities in zip(fold.rows.tolist(), members, called, fold.probabilities.tolist()):
            yield [
                *(scores.name, fold.repeat, fold.number, samples["source"][row]),
                *("|".join(samples["file"][member] for member in own), samples["patient"][row]),
                *(target.name(labels[row]), target.name(predicted)),
                *(None if column is None else probabilities[column] for column in columns),
            ]
