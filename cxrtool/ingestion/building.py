"""Sources into a dataset of balanced shards."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.imaging.formats import parse_window
from cxrtool.ingestion import patients, samples, staging
from cxrtool.ingestion.decoding import Facts, name_of
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.request import unchanged
from cxrtool.ingestion.scans import Scan, gather
from cxrtool.messages import count, note, progress
from cxrtool.records import to_json
from cxrtool.sources import findings
from cxrtool.sources.found import Survey
from cxrtool.sources.naming import source_names
from cxrtool.sources.spelling import unified
from cxrtool.sources.survey import survey
from cxrtool.sources.tables import roles
from cxrtool.store.dataset import Dataset, DatasetName
from cxrtool.store.dataset_record import ClassCount, DatasetRecord, Samples, Shard
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of
from cxrtool.store.names import file_name
from cxrtool.store.shards import SHARD_FILE, Rows, write_shard
from cxrtool.store.workspace import Workspace


def build_dataset(
    workspace: Workspace, options: IngestOptions, name: str, request: str, before_naming: Callable[[Dataset], None]
) -> Dataset | None:
    """None if another command has built it meanwhile.

    `before_naming` gets the new dataset while its name still belongs to any earlier one.
    """
    with ExitStack() as stack:
        found = survey(options.sources, options.choices, stack)
        samples.require_classes(
            (candidate.labels[0] for candidate in found.candidates), found, options.choices.multi_label
        )
        stack.enter_context(workspace.in_use())
        stack.enter_context(workspace.lock(f"ingest-{file_name(name)}"))
        if unchanged(workspace, name, request):
            return None
        staged = staging.batches(workspace, key_of(name, request), [each.file for each in found.candidates])
        dataset = Dataset(workspace, name, _store(workspace, options, found, staged).key)
        before_naming(dataset)
        _give_name(dataset, request)
        _discard(staged)
        return dataset


def _store(workspace: Workspace, options: IngestOptions, found: Survey, staged: staging.Batches) -> Entry:
    window, is_multi_label = parse_window(options.window), options.choices.multi_label
    paths, facts = _one_candidate_a_picture(found, staging.fill(staged, options.size, window))
    try:
        gathered = gather(paths, facts, samples.usable(found, facts, options.skip_bad))
        scans = samples.distinct(found, facts, gathered, is_multi_label)
        labels = [{found.candidates[index].labels[0] for index in scan.slices} for scan in scans]
        classes = samples.require_classes(set().union(*labels), found, is_multi_label)
        has_scans = any(len(scan.slices) > 1 for scan in scans)
        is_by_scan = has_scans and all(len(own) == 1 for own in labels)
        by_class = _by_class(found, scans, is_multi_label)
        if found.assumes_folders and not is_multi_label:
            samples.check_against_headers(by_class, facts)
    except CxrError:
        _discard(staged)
        raise
    most = min(map(len, by_class.values())) if options.per_class == "min" else int(options.per_class or len(facts))
    dealt = samples.deal({label: own[:most] for label, own in by_class.items()}, not is_multi_label and not has_scans)
    order = [index for indices, _ in dealt for index in indices]
    if is_multi_label or has_scans:
        workspace.raise_format()
    for candidate in found.candidates:
        candidate.ignored = [name for name in candidate.ignored if name in classes]
    pixels = Rows([batch.file(SHARD_FILE) for batch in staged], ["images"])
    shards = []
    with progress("Writing shards", len(order)) as bar:
        for shard in parallel.thread_map(partial(_store_shard, workspace, pixels, found, facts), dealt, ahead=1):
            shards.append(shard)
            bar.update(shard.count)
    people = patients.identify(found.candidates, facts, gathered, options.choices.separate_patients)
    described = samples.describe(found, facts, people, order)
    if is_multi_label:
        described["ignored"] = [findings.joined(found.candidates[index].ignored) for index in order]
    if has_scans:
        described["scan"] = _scan_names(found, scans, order, len(options.sources) > 1)
    cautions = Counter(facts[index].header.caution for index in order if facts[index].header.caution)
    record = DatasetRecord(
        classes=classes,
        size=options.size,
        window=window,
        shards=shards,
        content=key_of(
            [shard.key for shard in shards], *filter(None, [described.get("ignored"), described.get("scan")])
        ),
        origins=dict(zip(source_names(options.sources), (str(path.resolve()) for path in options.sources))),
        beyond_per_class=sum(len(scan.slices) for scan in scans) - len(order),
        patients=len(set(described["patient"]) - {""}),
        counts=_counts(described, classes, sum(shard.count for shard in shards if shard.balanced) // len(by_class)),
        left_out=found.left_out,
        label_map=found.label_map,
        tables=found.tables,
        rows=found.rows,
        filtered_rows=found.filtered_rows,
        filtered_files=found.filtered_files,
        ct_slices=sum(facts[index].header.is_ct_slice for index in order),
        decisions=(*found.decisions, *people.decisions),
        cautions=tuple(f"In {count(number, 'image')}, {caution}." for caution, number in cautions.items()),
        is_multi_label=is_multi_label,
        scans=len(set(described.get("scan", ()))),
        is_labelled_by_scan=is_by_scan,
    )
    files = {"dataset.json": record, "samples.json": described, "columns.json": _columns(found, facts, order)}
    entry = Entry(workspace, "datasets", key_of(files))
    entry.build(lambda folder: [(folder / file).write_text(to_json(value)) for file, value in files.items()])
    return entry


def _one_candidate_a_picture(found: Survey, by_file: Sequence[Sequence[Facts]]) -> tuple[list[str], list[Facts]]:
    """Each slice of a volume becomes a candidate. Returns each candidate's source and file, and its facts."""
    files, found.candidates, paths = found.candidates, [], []
    for candidate, own in zip(files, by_file):
        for facts in own:
            file = replace(
                candidate.file, path=name_of(candidate.file.path, facts), size=candidate.file.size // len(own)
            )
            found.candidates.append(replace(candidate, file=file) if facts.frame else candidate)
            paths.append(f"{candidate.source}/{candidate.file.path}")
    return paths, [facts for own in by_file for facts in own]


def _by_class(found: Survey, scans: Sequence[Scan], is_multi_label: bool) -> dict[str, list[Scan]]:
    """A scan goes by its first slice, and images with findings all go together."""
    by_class = defaultdict(list)
    for scan in scans:
        by_class["" if is_multi_label else found.candidates[scan.slices[0]].labels[0]].append(scan)
    return dict(sorted(by_class.items()))


def _scan_names(found: Survey, scans: Sequence[Scan], order: Sequence[int], with_sources: bool) -> list[str]:
    names: dict[int, str] = {}
    for scan in scans:
        source = "" if with_sources else f"{found.candidates[scan.slices[0]].source}/"
        names |= dict.fromkeys(scan.slices, scan.name.removeprefix(source))
    return [names[index] for index in order]


def _give_name(dataset: Dataset, request: str) -> None:
    names = Dataset.names(dataset.workspace)
    earlier = names.get(dataset.name)
    names.put(DatasetName(name=dataset.name, key=dataset.key, request=request))
    if earlier and earlier.key != dataset.key:
        note(f"This replaces the earlier dataset {dataset.name}. Runs that were trained on it keep their data.")


def _discard(staged: Iterable[Entry]) -> None:
    for batch in staged:
        batch.discard()


def _store_shard(
    workspace: Workspace, pixels: Rows, found: Survey, facts: Sequence[Facts], dealt: tuple[list[int], bool]
) -> Shard:
    indices, balanced = dealt
    chosen = [found.candidates[index] for index in indices]
    names = {
        "labels": [each.labels[0] for each in chosen],
        "sources": [each.source for each in chosen],
        "files": [each.file.path for each in chosen],
    }
    digest = hashlib.sha256("".join(facts[index].digest for index in indices).encode()).hexdigest()[:32]
    deep = any(facts[index].deep for index in indices)

    def write(folder: Path) -> None:
        images = pixels[np.array(indices)][..., 0]
        write_shard(
            folder, images=images if deep or images.dtype == np.uint8 else (images >> 8).astype(np.uint8), **names
        )

    entry = Entry(workspace, "shards", key_of(digest, deep, names))
    entry.build(write)
    return Shard(entry.key, len(indices), balanced, digest)


def _columns(found: Survey, facts: Sequence[Facts], order: Sequence[int]) -> dict[str, list[str]]:
    """The tables' columns, and what DICOM headers say where no table does."""
    cells = [found.candidates[index].columns for index in order]
    names = dict.fromkeys(column for own in cells for column in own)
    columns = {column: [own.get(column, "") for own in cells] for column in names}
    headers = [facts[index].header for index in order]
    for name, is_same, values in (
        ("PatientAge", roles.is_age, [header.age for header in headers]),
        ("ViewPosition", roles.is_view, [header.view for header in headers]),
        ("InstitutionName", roles.is_origin, [header.institution for header in headers]),
    ):
        if any(values) and not any(map(is_same, names)):
            columns[name] = values
    return {column: unified(values) for column, values in columns.items()}


def _counts(described: Samples, classes: Sequence[str], balanced: int) -> dict[str, ClassCount]:
    rows_of = defaultdict(list)
    for row, label in enumerate(described["label"]):
        for name in findings.parted(label) if "ignored" in described else [label]:
            rows_of[name].append(row)
    ignored = Counter(name for text in described.get("ignored", ()) for name in findings.parted(text))
    counts = {}
    for name in classes:
        ids = [described["patient"][row] for row in rows_of[name]]
        scans = {described["scan"][row] for row in rows_of[name]} if "scan" in described else ()
        counts[name] = ClassCount(len(ids), len(set(ids) - {""}), ids.count(""), balanced, ignored[name], len(scans))
    return counts
