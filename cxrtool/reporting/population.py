"""Who was studied: the patients' characteristics by class."""

from collections.abc import Iterator, Sequence

import numpy as np

from cxrtool.reporting.characteristics import UNKNOWN, Characteristic, in_order
from cxrtool.reporting.scores import Cohort
from cxrtool.reporting.table import ReportTable
from cxrtool.reporting.units import cases


def population(cohort: Cohort, known: Sequence[Characteristic]) -> ReportTable:
    patient, rows = np.array(cohort.dataset.samples["patient"]), cohort.rows
    images = [*cohort.rows_by_class.values(), rows]
    # One image stands for each patient. Over all classes, a patient who is in several counts once.
    person = cases(cohort, by_class=False)
    persons = [_first_of_each(own, person) for own in images]
    table = [["Images", *(f"{len(own):,}" for own in images)]]
    if cohort.dataset.record.scans:
        table.append(["Scans", *(f"{len(np.unique(cohort.dataset.scans[own])):,}" for own in images)])
    table.append(["Patients with an id", *(f"{np.sum(patient[own] != ''):,}" for own in persons)])
    if (patient[rows] == "").any():
        table.append(["Images without a patient id", *(f"{np.sum(patient[own] == ''):,}" for own in images)])
    for each in (each for each in known if each.is_usual):
        table += _rows(each, persons if each.is_of_patient else images)
    caption = (
        "Counts, with their share of the column in percent. Sex and age count each patient once, and an image without "
        "an id as a patient of its own; the other rows count images."
    )
    if absent := [title.lower() for title in ("Age", "Sex") if title not in {each.title for each in known}]:
        caption = f"{caption if len(absent) < 2 else ''} The dataset does not record {' or '.join(absent)}.".lstrip()
    return ReportTable(["", *cohort.rows_by_class, "All"], table, "patients", caption)


def _first_of_each(rows: np.ndarray, person: np.ndarray) -> np.ndarray:
    return rows[np.unique(person[rows], return_index=True)[1]]


def _rows(characteristic: Characteristic, columns: Sequence[np.ndarray]) -> Iterator[list[str]]:
    levels = in_order(characteristic.levels[np.concatenate(columns)])
    if characteristic.numbers is not None:
        yield [
            f"{characteristic.title}, median (quartiles)",
            *(_median(characteristic.numbers[own]) for own in columns),
        ]
        levels = [level for level in levels if level == UNKNOWN]
    for level in levels:
        counts = [(np.sum(characteristic.levels[own] == level), len(own)) for own in columns]
        cells = (f"{number:,} ({100 * number / total:.1f})" if total else "0" for number, total in counts)
        yield [f"{characteristic.title}: {level}", *cells]


def _median(numbers: np.ndarray) -> str:
    if not np.isfinite(numbers).any():
        return "n/a"
    low, middle, high = np.nanpercentile(numbers, [25, 50, 75])
    return f"{middle:.3g} ({low:.3g} to {high:.3g})"
