"""From the files that were found to the images that were tested: what was left out, and why."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from cxrtool.messages import count
from cxrtool.reporting.scores import Cohort
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.sources.accounting import LEFT_OUT
from cxrtool.store.dataset_record import DatasetRecord


@dataclass(frozen=True)
class Step:
    title: str
    images: int
    detail: str = ""
    left_out: dict[str, int] = field(default_factory=dict)  # On the way to the next step, by reason.


def steps(section: Section) -> list[Step]:
    cohort, dataset = section.cohort, section.cohort.dataset
    excluded = excluded_at_ingest(dataset.record)
    no_file = sum(each.kind == "no file" for each in dataset.record.left_out)
    unmatched = f"The tables also had {count(no_file, 'row')} without a file." if no_file else ""
    found = [Step("Found in the sources", len(dataset) + sum(excluded.values()), unmatched, excluded)]

    unused = _left_out_of_a_test(cohort) + Counter(outside_the_study(cohort))
    tested = np.unique(section.runs_by_image[0].pooled[0])
    unused["for training only"] = len(cohort.rows) - len(tested)
    if left_out := +unused:
        found.append(Step(f"In the dataset {dataset.name}", len(dataset), _patients(section, None), left_out))
    classes = ", ".join(
        f"{len(own):,} {name}" for name, own in cohort.target.rows_by_class(cohort.labels[tested]).items()
    )
    return [*found, Step("Tested", len(tested), f"{_patients(section, tested)} {classes}.".lstrip())]


def outside_the_study(cohort: Cohort) -> dict[str, int]:
    """The dataset's images that have none of the study's classes, under that reason."""
    number = len(cohort.dataset) - len(cohort.rows) - _left_out_of_a_test(cohort).total()
    has_findings = cohort.target.is_multi_label
    reason = "in which no finding of this study is known" if has_findings else "of classes outside this study"
    return {reason: number} if number else {}


def _left_out_of_a_test(cohort: Cohort) -> Counter[str]:
    reasons: Counter[str] = Counter()
    if cohort.external:
        reasons["as near-duplicates of training images"] = cohort.external.tested.near_duplicates
        reasons["of those images' patients, or of training patients"] = cohort.external.tested.same_patient
    if cohort.local:
        reasons["of the patients who recalibrated the model"] = len(cohort.local.rows)
    return reasons


def excluded_at_ingest(record: DatasetRecord) -> dict[str, int]:
    reasons = Counter(LEFT_OUT[each.kind] for each in record.left_out if each.kind != "no file")
    # Format 1 may count only the rows.
    reasons["by a filter on the table"] = (
        record.filtered_rows if record.filtered_files is None else record.filtered_files
    )
    if not record.is_multi_label:
        reasons["of classes that were not chosen"] = sum(each.files for each in record.label_map if not each.went_to)
    reasons["beyond the limit for a class"] = record.beyond_per_class
    return dict((+reasons).most_common())


def flow_table(found: list[Step]) -> ReportTable:
    rows: list[list[object]] = []
    for step in found:
        rows += [[step.title, step.images], *([f"Left out {why}", number] for why, number in step.left_out.items())]
    return ReportTable(["Step", "Images"], rows, "flow", "The images that were found, left out and tested.")


def _patients(section: Section, rows: np.ndarray | None) -> str:
    ids = np.array(section.cohort.dataset.samples["patient"])[slice(None) if rows is None else rows]
    known = len(set(ids.tolist()) - {""})
    sentences = [f"{count(known, 'patient' if all(ids) else 'known patient')}."] if known else []
    if (dataset := section.cohort.dataset).record.scans:
        sentences.append(f"{count(len(np.unique(dataset.scans[slice(None) if rows is None else rows])), 'scan')}.")
    return " ".join(sentences)
