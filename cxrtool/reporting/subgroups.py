"""Every run's scores in each hospital and subgroup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool.reporting.characteristics import Characteristic, in_order
from cxrtool.reporting.measure import Measure
from cxrtool.reporting.scores import Scores
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.statistics import intervals
from cxrtool.statistics.intervals import Estimate, FoldScores
from cxrtool.target import Target

_FEW_PATIENTS, _FEW_OF_A_CLASS = 30, 10


@dataclass(frozen=True)
class Subgroup:
    characteristic: Characteristic
    level: str
    counts: list[int]  # By class.
    patients: int
    note: str
    estimates: dict[str, list[Estimate]]  # For each run, those of `measures`.


def measures(section: Section) -> list[Measure]:
    rates = [Measure.named(rate, section.cohort.target, section.positive) for rate in ("sensitivity", "specificity")]
    return list(dict.fromkeys([section.endpoint, *rates]))


def subgroups(section: Section, known: Sequence[Characteristic]) -> Iterator[Subgroup]:
    cohort, tested = section.cohort, np.unique(section.ranked[0].pooled[0])
    for characteristic in known:
        levels = _levels(characteristic, section.ranked[0])[tested]
        for level in in_order(levels) if len(set(levels.tolist())) > 1 else []:
            rows = tested[levels == level]
            labels, patients = cohort.labels[rows], cohort.patients[rows]
            counts = cohort.target.has(labels).sum(0).tolist()
            estimates = {each.name: _within(section, each, rows, characteristic.is_usual) for each in section.ranked}
            note = _note(cohort.target, labels, patients, cohort.labels[tested])
            yield Subgroup(characteristic, level, counts, len(np.unique(patients)), note, estimates)


def subgroup_table(section: Section, found: Sequence[Subgroup], runs: Sequence[Scores], name: str) -> ReportTable:
    shown, unit, has_ids = measures(section), section.unit, section.cohort.dataset.record.patients

    def cells(subgroup: Subgroup, scores: Scores) -> Iterator[str]:
        for measure, estimate in zip(shown, subgroup.estimates[scores.name]):
            yield measure.cell(estimate) if len(estimate.replicates) else measure.number(estimate.value)

    rows = [
        [
            *(scores.name, each.characteristic.title, each.level, each.patients if has_ids else "n/a"),
            " / ".join(f"{number:,}" for number in each.counts),
            *cells(each, scores),
            each.note,
        ]
        for scores in runs
        for each in found
    ]
    noun = section.cohort.target.noun
    plural = "findings" if section.cohort.target.is_multi_label else "classes"
    header = ["Run", "By", "Group", "Patients", f"{unit.capitalize()}s by {noun}", *(m.heading for m in shown), "Note"]
    caption = (
        f"The {plural} are {' / '.join(section.cohort.classes)}. "
        f"The intervals are 95%. A group is small with fewer than {_FEW_PATIENTS} patients, "
        f"or fewer than {_FEW_OF_A_CLASS} "
        f"in one of its {plural}, and its intervals are then rough. A mean over {plural} leaves out those that a group "
        "lacks, so such groups cannot be compared with the others."
    )
    return ReportTable(header, rows, name, caption)


def _levels(characteristic: Characteristic, scores: Scores) -> np.ndarray:
    """A patient whose images differ, as in their view, is of a level of their own."""
    levels = characteristic.levels.astype(object)
    for fold in scores.folds if not characteristic.is_of_patient else []:
        for row, members in zip(fold.rows, fold.members or []):
            if len(set(characteristic.levels[members].tolist())) > 1:
                levels[row] = "several"
    return levels


def _note(target: Target, labels: np.ndarray, patients: np.ndarray, all_labels: np.ndarray) -> str:
    sizes = [len(np.unique(patients[has])) for has in target.has(labels).T if has.any()]
    is_small = len(np.unique(patients)) < _FEW_PATIENTS or min(sizes, default=0) < _FEW_OF_A_CLASS
    lacking = "one class only" if len(sizes) == 1 and not target.is_multi_label else f"lacks a {target.noun}"
    return ", ".join(["small"] * is_small + [lacking] * bool(len(sizes) < target.has(all_labels).any(0).sum()))


def _within(section: Section, scores: Scores, rows: np.ndarray, with_intervals: bool) -> list[Estimate]:
    cohort, shown, folds = section.cohort, measures(section), []
    for fold in scores.folds:
        if (inside := np.isin(fold.rows, rows)).any():
            positions = np.searchsorted(rows, fold.rows[inside])
            folds.append(FoldScores(fold.repeat, fold.number, positions, fold.probabilities[inside]))
    labels, only = cohort.labels[rows], [measure.metric for measure in shown]
    if not with_intervals:
        values = intervals.values(folds, labels, cohort.target, only)
        return [Estimate(values[measure.key], np.empty(0), 0) for measure in shown]
    estimates = intervals.estimate(folds, labels, cohort.patients[rows], cohort.target, only)
    return [estimates[measure.key] for measure in shown]
