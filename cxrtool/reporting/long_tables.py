"""Every metric, comparison and prediction, a row for each, for further analysis."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cxrtool.metrics.registry import of_class
from cxrtool.reporting.measure import BALANCED_ACCURACY
from cxrtool.reporting.prose import design_in_brief
from cxrtool.reporting.scores import Scores
from cxrtool.statistics.pooling import KEY_SLICES
from cxrtool.target import UNUSED

if TYPE_CHECKING:
    from cxrtool.reporting.operating import Points
    from cxrtool.reporting.section import Section

METRICS_HEADER = ("run", "dataset", "classes", "protocol", "metric", "value", "low", "high")
COMPARISONS_HEADER = ("first", "second", "metric", "difference", "low", "high", "p", "adjusted_p", "verdict")


def metric_rows(scores: Scores) -> Iterator[list[Any]]:
    start = _start(scores)
    yield from ([*start, name, estimate.value, *estimate.interval] for name, estimate in scores.estimates.items())
    if len(by_fold := scores.by_fold(BALANCED_ACCURACY)) > 1:
        yield [*start, "fold_mean_balanced_accuracy", float(by_fold.mean()), None, None]
        yield [*start, "fold_sd_balanced_accuracy", float(by_fold.std(ddof=1)), None, None]


def run_rows(section: Section, points: Points) -> Iterator[list[Any]]:
    """Each run's metrics, with its calibration and its operating point."""
    from cxrtool.reporting.operating import calibration_line

    for scores in section.ranked:
        yield from metric_rows(scores)
        for name in section.cohort.classes:
            for part, each in calibration_line(scores, name).items():
                yield [*_start(scores), of_class(f"calibration_{part}", name), each.value, *each.interval]
        for name in (name for name in section.examined if (scores.name, name) in points):
            for rate, estimate in points[scores.name, name].rates.items():
                metric = of_class(f"{'ppv' if rate == 'precision' else rate}_at_threshold", name)
                yield [*_start(scores), metric, estimate.value, *estimate.interval]


def comparison_rows(sections: Sequence[Section]) -> Iterator[list[Any]]:
    for section in sections:
        for each in section.comparisons:
            numbers = each.difference, *each.interval, each.p, each.adjusted_p
            yield [each.first, each.second, section.endpoint.name, *numbers, each.verdict]


def predictions(every: Sequence[tuple[Scores, str]]) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows, of some scores with their units.

    A class that a run does not know has None. Findings, a patient's files and a scan's key slices are joined by |.
    """
    cohorts = [scores.cohort for scores, _ in every]
    classes = list(dict.fromkeys(name for cohort in cohorts for name in cohort.classes))
    more = {
        "ignored": any(each.target.is_multi_label and (each.labels[each.rows] == UNUSED).any() for each in cohorts),
        "scan": any(each.dataset.record.scans and unit == "image" for each, (_, unit) in zip(cohorts, every)),
        "key_slices": any(unit == "scan" for _, unit in every),
    }
    extras = [name for name, is_needed in more.items() if is_needed]
    header = ["run", "repeat", "fold", "source", "file", "patient", "label", "predicted"]
    rows = (row for scores, unit in every for row in _predictions(scores, unit, classes, extras))
    return [*header, *(f"p_{name}" for name in classes), *extras], rows


def _start(scores: Scores) -> list[str]:
    cohort = scores.cohort
    return [
        scores.name,
        cohort.dataset.name,
        "|".join(cohort.classes),
        scores.protocol or design_in_brief(cohort.split),
    ]


def _predictions(scores: Scores, unit: str, classes: Sequence[str], extras: Sequence[str]) -> Iterator[list[Any]]:
    target, labels, samples = scores.cohort.target, scores.cohort.labels, scores.cohort.dataset.samples
    columns = [target.classes.index(name) if name in target.classes else None for name in classes]
    # A scan has too many files for one cell.
    names = samples["scan"] if unit != "image" and "scan" in samples else samples["file"]

    def extra(name: str, own: np.ndarray) -> str:
        if name == "ignored":
            return target.name(labels[own[0]] == UNUSED) if target.is_multi_label else ""
        if name == "scan":
            return samples["scan"][own[0]] if "scan" in samples else ""
        return "|".join(samples["file"][row] for row in own[:KEY_SLICES]) if unit == "scan" else ""

    for fold in scores.folds:
        called, members = target.decide(fold.probabilities), fold.members or fold.rows[:, None]
        for row, own, predicted, probabilities in zip(fold.rows.tolist(), members, called, fold.probabilities.tolist()):
            yield [
                *(scores.name, fold.repeat, fold.number, samples["source"][row]),
                *("|".join(dict.fromkeys(names[member] for member in own)), samples["patient"][row]),
                *(target.name(labels[row]), target.name(predicted)),
                *(None if column is None else probabilities[column] for column in columns),
                *(extra(name, own) for name in extras),
            ]


def listed(sections: Sequence[Section]) -> list[tuple[Scores, str]]:
    """What predictions.csv holds."""
    return [
        (scores, section.unit if section.question.unit else "image")
        for section in sections
        for scores in section.listed
    ]
