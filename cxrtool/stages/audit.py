"""Duplicates, leaks and shortcuts in a dataset."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.evaluation import groups, intervals
from cxrtool.evaluation.confounds import confounds
from cxrtool.evaluation.duplicates import Pairs
from cxrtool.evaluation.shortcuts import DESCRIPTIONS
from cxrtool.messages import count, listing, warn
from cxrtool.stages import duplicates, results, shortcuts
from cxrtool.stages import split as splitting
from cxrtool.stages.report import code_version
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of
from cxrtool.store.names import file_name
from cxrtool.store.outputs import publish

_MOST_PICTURED = 48


def audit(dataset: Dataset, against: Dataset | None = None, out: Path | None = None) -> dict[str, Any]:
    if against and against.name == dataset.name:
        raise UsageError(f"--against {against.name}: name another dataset. Without it, audit looks within this one.")
    workspace = dataset.workspace
    entry = workspace.entry(
        "audits", key_of(code_version(), [(each.name, each.key) for each in (dataset, against) if each])
    )
    out = out or workspace.output(f"audit/{file_name(dataset.name)}")
    with workspace.in_use():
        entry.build(lambda folder: _write(dataset, against, folder))
        with workspace.lock("publishing"):
            publish(entry.outputs(), out, "audit")
        return {**entry.json("value.json"), "page": str(out / "index.html")}


def _write(dataset: Dataset, against: Dataset | None, folder: Path) -> None:
    from cxrtool.report.page import render
    from cxrtool.report.tables import Table

    samples = dataset.samples
    within, between = duplicates.within(dataset), duplicates.between(dataset, against) if against else []
    copies = [own for own in groups.members(groups.join(len(dataset), [pair[:2] for pair in within])) if len(own) > 1]
    classes_of = defaultdict(set)
    for patient, label in zip(samples["patient"], samples["label"]):
        classes_of[patient].add(label)
    mixed = {patient: sorted(own) for patient, own in classes_of.items() if patient and len(own) > 1}
    result: dict[str, Any] = {
        "dataset": dataset.name,
        "against": against and against.name,
        "duplicates": [[samples["file"][row] for row in own] for own in copies],
        "duplicate_pairs": len(within),
        "duplicates_across_classes": sum(len(set(dataset.labels[own])) > 1 for own in copies),
        "overlap": [[samples["file"][own], against.samples["file"][other]] for own, other, _ in between]
        if against
        else [],
        "overlapping_images": len({own for own, _, _ in between}),
        "patients_in_several_classes": mixed,
        "confounds": confounds(samples, dataset.columns),
        "shortcuts": _shortcuts(dataset),
    }
    result["findings"] = list(_findings(dataset, result))
    rows = [[patient, listing(own)] for patient, own in mixed.items()]
    page = render(
        "audit.html",
        result=result,
        within=list(_pictured(within, dataset, dataset)),
        between=list(_pictured(between, dataset, against or dataset)),
        mixed=Table(
            "patients", "A patient's images share a fold, whatever their labels.", ["Patient", "Classes"], rows
        ),
    )
    (folder / "index.html").write_text(page, "utf-8")
    (folder / "value.json").write_text(json.dumps(result))


def _shortcuts(dataset: Dataset) -> dict[str, float]:
    for folds in (5, 4, 3, 2):
        try:
            split = splitting.make(dataset, splitting.Design(folds=folds))
        except CxrError as error:
            if folds == 2:
                warn(f"The shortcuts cannot be scored. {error}")
        else:
            found = shortcuts.on_folds(results.samples_of(dataset, split), split)
            return {each.name: intervals.accuracies(each.folds, split.labels)["balanced_accuracy"] for each in found}
    return {}


def _findings(dataset: Dataset, result: dict[str, Any]) -> Iterator[str]:
    if copies := result["duplicates"]:
        yield (
            f"Near-duplicates: {count(sum(map(len, copies)), 'image')} in {count(len(copies), 'group')}, "
            f"{result['duplicates_across_classes']:,} of them across classes. Each group shares a fold by default."
        )
    else:
        yield "Near-duplicates: none."
    if result["against"]:
        yield (
            f"Shared with {result['against']}: {count(result['overlapping_images'], 'image')}, "
            "which evaluate leaves out."
        )
    if dataset.record["patients"]:
        yield f"Patients in several classes: {len(result['patients_in_several_classes']):,}."
    if dataset.patient_warning:
        yield dataset.patient_warning
    differing = listing(each["property"] for each in result["confounds"])
    yield (
        f"The classes differ in: {differing}."
        if differing
        else "The classes are alike in source, size, shape and format."
    )
    for name, score in result["shortcuts"].items():
        yield (
            f"Shortcut: {score:.1%} balanced accuracy from {DESCRIPTIONS[name]}; "
            f"chance is {1 / len(dataset.classes):.1%}."
        )


def _pictured(pairs: Pairs, first: Dataset, second: Dataset) -> Iterator[dict[str, Any]]:
    from cxrtool.report.pictures import thumbnail_uri

    ordered = sorted(pairs, key=lambda pair: -pair[2])
    for at in np.linspace(0, len(pairs) - 1, min(len(pairs), _MOST_PICTURED)).round().astype(int):
        sides = list(zip((first, second), ordered[at][:2]))
        yield {
            "similarity": ordered[at][2],
            "uris": [thumbnail_uri(dataset.images(row)[0]) for dataset, row in sides],
            "names": [f"{dataset.samples['file'][row]} ({dataset.samples['label'][row]})" for dataset, row in sides],
        }
