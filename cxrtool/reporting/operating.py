"""The positive class, or each finding, as a test: at an operating point, and how well it is calibrated."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from cxrtool.reporting.measure import Measure
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.statistics import calibration, intervals, thresholds
from cxrtool.statistics.calibration import Coefficient
from cxrtool.statistics.intervals import Estimate
from cxrtool.target import UNUSED
from cxrtool.target.multi_label import ONE_FINDING

RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "precision": "PPV", "npv": "NPV"}


@dataclass(frozen=True)
class OperatingPoint:
    thresholds: list[float]  # One for each fold.
    rates: dict[str, Estimate]


type Points = dict[tuple[str, str], OperatingPoint]  # By run and class.


def operating_points(section: Section) -> Points:
    """At the sensitivity that was asked for, wherever there are other patients to choose the thresholds on."""
    cohort, found = section.cohort, {}
    for name in section.examined if section.question.sensitivity else ():
        column = cohort.classes.index(name)
        labels = np.where(cohort.target.is_known(cohort.labels), cohort.target.has(cohort.labels), UNUSED)[:, column]
        for scores in section.ranked:
            chosen = _thresholds(section, scores, name, labels)
            if not np.isnan(chosen).any() and (labels == 1).any():
                calls = [
                    replace(fold, probabilities=np.eye(2)[(fold.probabilities[:, column] >= threshold).astype(int)])
                    for fold, threshold in zip(scores.folds, chosen)
                ]
                estimates = intervals.estimate(calls, labels, cohort.patients, ONE_FINDING, list(RATES))
                found[scores.name, name] = OperatingPoint(
                    chosen, {rate: estimates[f"{rate}[present]"] for rate in RATES}
                )
    return found


def operating_table(section: Section, points: Points) -> ReportTable:
    share, has_findings, rows = Measure("sensitivity"), section.cohort.target.is_multi_label, []
    for scores, name in product(section.ranked, section.examined):
        start, own = (
            [scores.name, *[name] * has_findings],
            (scores.estimates[Measure(rate, name).key] for rate in RATES),
        )
        rows.append([*start, *(("Fixed", "50") if has_findings else ("Likeliest class", "")), *map(share.cell, own)])
        if point := points.get((scores.name, name)):
            span = " to ".join(dict.fromkeys(f"{100 * end(point.thresholds):.3g}" for end in (min, max)))
            aim = f"Aims at {100 * (section.question.sensitivity or 0):g}%"
            rows.append([*start, aim, span, *map(share.cell, point.rates.values())])
    prevalence = "" if has_findings else f" of {section.ranked[0].of_class(section.positive).has.mean():.1%}"
    caption = (
        f"{_subject(section)}, with 95% intervals. PPV and NPV hold at this set's prevalence{prevalence}. "
        f"{how_thresholds_were_chosen(section, points)}"
    )
    header = [
        "Run",
        *["Finding"] * has_findings,
        "Decision",
        "Threshold (%)",
        *(f"{title} (%)" for title in RATES.values()),
    ]
    return ReportTable(header, rows, "operating-point", caption)


def how_thresholds_were_chosen(section: Section, points: Points) -> str:
    if section.question.sensitivity is None:
        return "For a threshold that aims at a sensitivity, add --sensitivity 0.9."
    if not points:
        return (
            "No threshold could be chosen for --sensitivity, as that needs positive patients outside each test set. "
            "Train with --folds."
        )
    if section.cohort.local:
        return "Each threshold was chosen on the patients who recalibrated the model, and not on these images."
    if external := section.cohort.external:
        return (
            f"Each threshold was chosen on the run's test predictions for {external.trained_on}, "
            "and not on these images."
        )
    return "Each fold's threshold was chosen on the other folds' test predictions, without any of its own patients."


def calibration_line(scores: RunScores, name: str) -> dict[str, Coefficient]:
    """For one class against the rest."""
    own = scores.of_class(name)
    data = own.has, own.probabilities, scores.cohort.patients[own.rows]
    return {"slope": calibration.slope(*data), "intercept": calibration.intercept(*data)}


def calibration_table(section: Section) -> ReportTable:
    def cell(coefficient: Coefficient) -> str:
        low, high = coefficient.interval
        return "n/a" if np.isnan(coefficient.value) else f"{coefficient.value:z.2f} ({low:z.2f} to {high:z.2f})"

    has_findings, rows = section.cohort.target.is_multi_label, []
    for scores, name in product(section.ranked, section.examined):
        line, brier = calibration_line(scores, name).values(), Measure("brier", name)
        rows.append([scores.name, *[name] * has_findings, *map(cell, line), brier.cell(scores.estimates[brier.key])])
    caption = (
        f"{_subject(section)}, with 95% intervals. The ideal slope is 1: below it the probabilities are too extreme. "
        "The ideal intercept is 0: below it they are too high. A lower Brier score is better."
    )
    if any(scores.run.recipe and scores.run.recipe.balance for scores in section.ranked):
        caption += (
            " A model trained on balanced classes assumes that they are equally common, which shifts its intercept."
        )
    return ReportTable(
        ["Run", *["Finding"] * has_findings, "Slope", "Intercept", "Brier score"], rows, "calibration", caption
    )


def _subject(section: Section) -> str:
    if section.cohort.target.is_multi_label:
        return "Each finding against its absence"
    return f"{section.positive} against the rest"


def _thresholds(section: Section, scores: RunScores, name: str, labels: np.ndarray) -> list[float]:
    """`labels` say which images have this class."""
    sensitivity, cohort = section.question.sensitivity or 0, scores.cohort
    if scores.internal is None:
        return thresholds.cross_fitted(
            scores.folds, labels == 1, cohort.patients, cohort.classes.index(name), sensitivity
        )
    known = scores.local or scores.internal
    if name not in known.cohort.classes:
        return [np.nan]
    own = section.in_unit(known).of_class(name)
    return [thresholds.threshold_for(own.probabilities[own.has], sensitivity)]
