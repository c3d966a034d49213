"""What a dataset records of each image, and of each class."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cxrtool.ingestion.dealing import Dealt
from cxrtool.ingestion.decoding import Facts
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.patients import People
from cxrtool.ingestion.scans import Scan
from cxrtool.sources import findings
from cxrtool.sources.found import Survey
from cxrtool.sources.spelling import unified
from cxrtool.sources.tables import roles
from cxrtool.store.dataset_record import ClassCount, Samples


def describe(found: Survey, facts: Sequence[Facts], people: People, dealt: Dealt, options: IngestOptions) -> Samples:
    order = dealt.order
    ids_of: dict[str, set[tuple[str, str]]] = defaultdict(set)
    patient_of: dict[str, str] = {}
    for index in [*order, *range(len(facts))]:
        digest = facts[index].digest
        ids_of[digest].update((each.scope, each.key) for each in people.ids[index])
        if people.names[index]:
            patient_of.setdefault(digest, people.names[index])

    chosen, known = [found.candidates[index] for index in order], [facts[index] for index in order]
    numbers: dict[int, int] = {}
    described: Samples = {
        "source": [each.source for each in chosen],
        "file": [each.file.path for each in chosen],
        "label": [each.labels[0] for each in chosen],
        "split": [each.split for each in chosen],
        "patient": [patient_of.get(each.digest, "") for each in known],
        "ids": [sorted(ids_of[each.digest]) for each in known],
        "sex": [people.sexes[index] for index in order],
        "group": [numbers.setdefault(people.groups[index], len(numbers)) for index in order],
        "width": [each.width for each in known],
        "height": [each.height for each in known],
        "format": [each.format for each in known],
        "bytes": [each.file.size for each in chosen],
    }
    if options.choices.multi_label:
        described["ignored"] = [
            findings.joined(name for name in each.ignored if name in dealt.classes) for each in chosen
        ]
    if dealt.has_scans:
        described["scan"] = _scan_names(found, dealt.scans, order, len(options.sources) > 1)
    return described


def columns(found: Survey, facts: Sequence[Facts], order: Sequence[int]) -> dict[str, list[str]]:
    """The tables' columns, and what DICOM headers say where no table does."""
    cells = [found.candidates[index].columns for index in order]
    names = dict.fromkeys(column for own in cells for column in own)
    kept = {column: [own.get(column, "") for own in cells] for column in names}
    headers = [facts[index].header for index in order]
    for name, is_same, values in (
        ("PatientAge", roles.is_age, [header.age for header in headers]),
        ("ViewPosition", roles.is_view, [header.view for header in headers]),
        ("InstitutionName", roles.is_origin, [header.institution for header in headers]),
    ):
        if any(values) and not any(map(is_same, names)):
            kept[name] = values
    return {column: unified(values) for column, values in kept.items()}


def counts(described: Samples, classes: Sequence[str], balanced: int) -> dict[str, ClassCount]:
    rows_of = defaultdict(list)
    for row, label in enumerate(described["label"]):
        for name in findings.parted(label) if "ignored" in described else [label]:
            rows_of[name].append(row)
    ignored = Counter(name for text in described.get("ignored", ()) for name in findings.parted(text))
    found = {}
    for name in classes:
        ids = [described["patient"][row] for row in rows_of[name]]
        scans = {described["scan"][row] for row in rows_of[name]} if "scan" in described else ()
        found[name] = ClassCount(len(ids), len(set(ids) - {""}), ids.count(""), balanced, ignored[name], len(scans))
    return found


def _scan_names(found: Survey, scans: Sequence[Scan], order: Sequence[int], with_sources: bool) -> list[str]:
    names: dict[int, str] = {}
    for scan in scans:
        source = "" if with_sources else f"{found.candidates[scan.slices[0]].source}/"
        names |= dict.fromkeys(scan.slices, scan.name.removeprefix(source))
    return [names[index] for index in order]
