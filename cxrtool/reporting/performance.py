"""Tables of how well each run did, and at what cost."""

from collections.abc import Sequence

import numpy as np

from cxrtool.metrics.registry import METRICS
from cxrtool.reporting import by_finding
from cxrtool.reporting.measure import BALANCED_ACCURACY, Measure
from cxrtool.reporting.scores import RunScores, Scores
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.settings import show


def ranking(section: Section) -> ReportTable:
    endpoint, positive, target = section.endpoint, section.positive, section.cohort.target
    usual = [BALANCED_ACCURACY, Measure("accuracy"), Measure("sensitivity", positive), Measure("specificity", positive)]
    usual.append(Measure("auc"))
    if target.is_multi_label:
        usual = [
            Measure.overall(metric, target) for metric in ("auc", "average_precision", "sensitivity", "specificity")
        ]
    measures = list(dict.fromkeys([endpoint, *usual]))
    has_folds = len(section.ranked[0].folds) > 1
    rows = [
        [
            scores.label,
            scores.protocol,
            *(measure.cell(scores.estimates[measure.key]) for measure in measures),
            *([_mean_and_deviation(scores, endpoint)] if has_folds else []),
            _beats_shortcuts(section, scores),
        ]
        for scores in (*section.ranked, *section.shortcuts)
    ]
    header = [
        "Run",
        "Protocol",
        *(measure.heading for measure in measures),
        *["Fold mean ± SD"] * has_folds,
        "Beats shortcuts",
    ]
    caption = f"Each score is computed once over all test {section.unit}s, and has its 95% interval."
    caption += f" The mean and SD of the folds are those of the {endpoint.title}." if has_folds else ""
    if target.is_multi_label:
        caption += " Means are over the findings, each of which is called where its probability is over 50%."
    elif len(target.classes) > 2:
        caption += " The AUC is the mean of each class's against the rest."
    return ReportTable(header, rows, "ranking", caption, len(section.shortcuts))


def overall(section: Section) -> ReportTable:
    measures = [Measure.overall(metric, section.cohort.target) for metric in METRICS]
    rows = [[scores.name, *_numbers(scores, measures)] for scores in section.ranked]
    caption = "A metric such as F1 is the mean of its value for each class. The intervals are in metrics.csv."
    return ReportTable(["Run", *(measure.heading for measure in measures)], rows, "overall", caption)


def per_class(section: Section) -> ReportTable:
    rows = [
        [scores.name, name, *_numbers(scores, [Measure(metric, name) for metric in METRICS])]
        for scores in section.ranked
        for name in section.cohort.classes
    ]
    headings = [Measure(metric).heading.removeprefix("Mean ") for metric in METRICS]
    header = ["Run", "Class", *(heading[0].upper() + heading[1:] for heading in headings)]
    return ReportTable(
        header,
        rows,
        "per-class",
        "Each class is scored against all the others together. The intervals are in metrics.csv.",
    )


def confusion(section: Section) -> ReportTable:
    if section.cohort.target.is_multi_label:
        return by_finding.confusion(section)
    classes = section.cohort.classes
    rows = [
        [scores.name, name, *counts]
        for scores in section.ranked
        for name, counts in zip(classes, scores.confusion.tolist())
    ]
    header = ["Run", "True class", *(f"Called {name}" for name in classes)]
    return ReportTable(header, rows, "confusion", f"Counts of {section.unit}s over all folds and repeats.")


def cost(section: Section) -> ReportTable:
    rows = [
        [
            scores.name,
            f"{scores.training[0].parameters:,}",
            f"{np.mean([len(fold.history) for fold in scores.training]):.0f}",
            f"{np.mean([fold.seconds for fold in scores.training]):.1f}",
            ", ".join(sorted({f"{fold.device}, {fold.precision}" for fold in scores.training})),
        ]
        for scores in section.ranked
        if scores.training and not section.cohort.external
    ]
    caption = "The time is that of one fold, by the clock, while other folds ran beside it."
    return ReportTable(["Run", "Trained parameters", "Epochs", "Seconds a fold", "Device"], rows, "cost", caption)


def searches(section: Section) -> ReportTable:
    rows = [
        [scores.name, number, show(fold.modes), f"{100 * fold.search[0].score:.1f}", len(fold.search)]
        for scores in section.ranked
        for number, fold in enumerate(scores.training, 1)
        if fold.search
    ]
    caption = "The modes that each fold chose, on its training images alone."
    return ReportTable(["Run", "Fold", "Modes", "Inner score (%)", "Sets tried"], rows, "mode-search", caption)


def _numbers(scores: Scores, measures: Sequence[Measure]) -> list[str]:
    return [measure.number(scores.estimates[measure.key].value) for measure in measures]


def _mean_and_deviation(scores: Scores, measure: Measure) -> str:
    by_fold = scores.by_fold(measure)
    if np.isnan(by_fold).any():
        return "n/a"
    return f"{measure.number(by_fold.mean())} ± {measure.number(by_fold.std(ddof=1))}"


def _beats_shortcuts(section: Section, scores: Scores) -> str:
    if not isinstance(scores, RunScores):
        return ""
    verdict = section.against_shortcuts[scores.name].verdict
    return {"better": "yes", "worse": "no, worse", "no clear difference": "not clearly"}[verdict]
