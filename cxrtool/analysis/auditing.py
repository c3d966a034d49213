"""Duplicates, leaks and shortcuts in a dataset."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cxrtool.analysis import results, shortcuts
from cxrtool.analysis.findings import Findings
from cxrtool.errors import CxrError
from cxrtool.messages import count, listing, warn
from cxrtool.reporting.pictures import thumbnail_uri
from cxrtool.reporting.table import ReportTable
from cxrtool.reporting.templating import render
from cxrtool.sources.tables.roles import is_origin
from cxrtool.splitting import duplicates, groups
from cxrtool.splitting.making import make_split
from cxrtool.splitting.near_duplicates import Pairs
from cxrtool.splitting.options import SplitOptions
from cxrtool.statistics.confounds import confounds
from cxrtool.statistics.shortcuts import DESCRIPTIONS
from cxrtool.store.dataset import Dataset
from cxrtool.target import target_of

_MOST_PICTURED = 48


@dataclass(frozen=True)
class _PicturedPair:
    similarity: float
    uris: list[str]
    names: list[str]


def write_audit(dataset: Dataset, against: Dataset | None, folder: Path) -> Findings:
    files, other = dataset.samples["file"], against or dataset
    within, between = duplicates.within(dataset), duplicates.between(dataset, against) if against else []
    copies = [own for own in groups.members(groups.join(len(dataset), [pair[:2] for pair in within])) if len(own) > 1]
    audit = Findings(
        dataset=dataset.name,
        against=against.name if against else None,
        duplicates=[[files[row] for row in own] for own in copies],
        duplicate_pairs=len(within),
        duplicates_across_classes=sum(len({dataset.samples["label"][row] for row in own}) > 1 for own in copies),
        overlap=[[files[here], other.samples["file"][there]] for here, there, _ in between],
        overlapping_images=len({here for here, _, _ in between}),
        patients_in_several_classes={} if dataset.record.is_multi_label else _in_several_classes(dataset),
        confounds=confounds(dataset.samples, dataset.columns, target_of(dataset).rows_by_class(dataset.labels)),
        shortcuts=_shortcuts(dataset),
    )
    audit = replace(audit, findings=tuple(_findings(dataset, audit)))
    rows = [[patient, listing(own)] for patient, own in audit.patients_in_several_classes.items()]
    page = render(
        "audit.html",
        result=audit,
        within=list(_pictured(within, dataset, dataset)),
        between=list(_pictured(between, dataset, other)),
        mixed=ReportTable(
            ["Patient", "Classes"], rows, "patients", "A patient's images stay in one fold, whatever their labels."
        ),
    )
    (folder / "index.html").write_text(page, "utf-8")
    return audit


def _in_several_classes(dataset: Dataset) -> dict[str, list[str]]:
    classes_of = defaultdict(set)
    for patient, label in zip(dataset.samples["patient"], dataset.samples["label"]):
        classes_of[patient].add(label)
    return {patient: sorted(own) for patient, own in classes_of.items() if patient and len(own) > 1}


def _shortcuts(dataset: Dataset) -> dict[str, float]:
    for folds in (5, 4, 3, 2):
        try:
            split = make_split(dataset, SplitOptions(folds=folds))
        except CxrError as error:
            if folds == 2:
                warn(f"The shortcuts could not be measured. {error}")
        else:
            found = shortcuts.on_folds(results.cohort_of(dataset, split), split)
            return {each.name: each.values(["balanced_accuracy"])["balanced_accuracy"] for each in found}
    return {}


def _findings(dataset: Dataset, audit: Findings) -> Iterator[str]:
    if copies := audit.duplicates:
        yield (
            f"Near-duplicates: {count(sum(map(len, copies)), 'image')} in {count(len(copies), 'group')}, "
            f"{audit.duplicates_across_classes:,} of them across classes. By default, each group stays within one fold."
        )
    else:
        yield "Near-duplicates: none."
    if audit.overlapping_images:
        yield f"Shared with {audit.against}: {count(audit.overlapping_images, 'image')}, which evaluate leaves out."
    elif audit.against:
        yield f"Shared with {audit.against}: no images."
    if dataset.record.patients and not dataset.record.is_multi_label:
        yield f"Patients in several classes: {len(audit.patients_in_several_classes):,}."
    if warning := dataset.patient_warning():
        yield warning
    has_origins = len(set(dataset.samples["source"])) > 1 or any(
        is_origin(name) and any(values) for name, values in dataset.columns.items()
    )
    if differing := listing(each.property for each in audit.confounds):
        yield f"The classes differ in: {differing}."
    else:
        yield f"The classes are alike in {'source, ' if has_origins else ''}size, shape and format."
    if not has_origins:
        yield (
            "Where each image comes from is unknown, so the classes may still come from different hospitals. "
            "A column called hospital in the label table lets cxrtool check that."
        )
    for name, score in audit.shortcuts.items():
        yield (
            f"Shortcut: {score:.1%} balanced accuracy from {DESCRIPTIONS[name]}; "
            f"chance is {0.5 if dataset.record.is_multi_label else 1 / len(dataset.classes):.1%}."
        )


def _pictured(pairs: Pairs, first: Dataset, second: Dataset) -> Iterator[_PicturedPair]:
    ordered = sorted(pairs, key=lambda pair: -pair[2])
    for at in np.linspace(0, len(pairs) - 1, min(len(pairs), _MOST_PICTURED)).round().astype(int):
        sides = list(zip((first, second), ordered[at][:2]))
        yield _PicturedPair(
            ordered[at][2],
            [thumbnail_uri(dataset.images(row)[0]) for dataset, row in sides],
            [f"{dataset.samples['file'][row]} ({dataset.samples['label'][row]})" for dataset, row in sides],
        )
