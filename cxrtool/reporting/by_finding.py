"""Tables with a row for each finding. They are empty where an image has one class."""

from dataclasses import replace

import numpy as np

from cxrtool.metrics.outcomes import Outcomes
from cxrtool.reporting.measure import Measure
from cxrtool.reporting.prose import p_value
from cxrtool.reporting.scores import Scores
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.statistics.comparing import Contender, compare

_METRICS = ("auc", "average_precision")


def findings(section: Section) -> ReportTable:
    target, rows = section.cohort.target, []
    for scores in section.ranked if target.is_multi_label else []:
        for name in target.classes:
            own, cells = scores.of_class(name), _cells(section, scores, [Measure(metric, name) for metric in _METRICS])
            with_it, without = (len(np.unique(own.rows[side])) for side in (own.has, ~own.has))
            rows.append(
                [
                    scores.name,
                    name,
                    f"{with_it:,}",
                    f"{without:,}",
                    f"{with_it / max(with_it + without, 1):.3f}",
                    *cells,
                ]
            )
        means = [Measure.overall(metric, target) for metric in _METRICS]
        rows.append([scores.name, "Mean of the findings", "", "", "", *_cells(section, scores, means)])
    header = ["Run", "Finding", "With it", "Without", "Prevalence", "AUC", "Average precision", "Best shortcut's AUC"]
    caption = (
        f"Counts of {section.unit}s, and scores with 95% intervals. By chance, the AUC is 0.5 and the average "
        "precision is the prevalence. Where a finding is ignored, it is not counted."
    )
    return ReportTable(header, rows, "findings", caption)


def pairs(section: Section) -> ReportTable:
    """All of them are one family of tests."""
    names = section.cohort.classes if section.cohort.target.is_multi_label and section.pairs else ()
    contenders = {
        (scores.name, name): _contender(scores, Measure("auc", name)) for scores in section.ranked for name in names
    }
    tested = [(first.name, second.name, name) for first, second in section.pairs for name in names]
    trial, auc = replace(section.trial, is_share=False, lower_is_better=False), Measure("auc")
    found = compare([(contenders[first, name], contenders[second, name]) for first, second, name in tested], trial)
    rows = [
        [
            *which,
            f"{auc.number(each.difference)} ({auc.limits(*each.interval)})",
            p_value(each.p),
            p_value(each.adjusted_p),
            each.verdict,
        ]
        for which, each in zip(tested, found)
    ]
    caption = (
        f"Differences in each finding's AUC. The 95% intervals and the adjusted p allow for all {len(rows)} of them "
        "(Bonferroni)."
    )
    return ReportTable(
        ["Run", "Against", "Finding", "Difference", "p", "Adjusted p", "Verdict"], rows, "finding-pairs", caption
    )


def confusion(section: Section) -> ReportTable:
    rows = []
    for scores in section.ranked:
        _, labels, probabilities = scores.pooled
        found = Outcomes(section.cohort.target.calls(labels, probabilities), np.ones((1, len(labels))))
        counts = np.vstack([found.hits, found.actual - found.hits, found.called - found.hits, found.rejections])
        rows += [[scores.name, name, *own] for name, own in zip(section.cohort.classes, counts.T.astype(int).tolist())]
    caption = (
        f"Counts of {section.unit}s over all folds and repeats. A finding is called where its probability is over 50%."
    )
    return ReportTable(
        ["Run", "Finding", "Found", "Missed", "Called falsely", "Rightly not called"], rows, "confusion", caption
    )


def _cells(section: Section, scores: Scores, measures: list[Measure]) -> list[str]:
    auc = measures[0]
    shortcuts = [each.estimates[auc.key].value for each in section.shortcuts]
    return [
        *(measure.cell(scores.estimates[measure.key]) for measure in measures),
        auc.number(max(shortcuts, default=np.nan)),
    ]


def _contender(scores: Scores, measure: Measure) -> Contender:
    return Contender(scores.name, scores.estimates[measure.key], scores.by_fold(measure))
