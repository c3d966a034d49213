"""Sources into a dataset of balanced shards."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.imaging.formats import parse_window
from cxrtool.ingestion import patients, samples, staging
from cxrtool.ingestion.decoding import Facts
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.request import unchanged
from cxrtool.messages import count, note, progress
from cxrtool.records import to_json
from cxrtool.sources.naming import source_names
from cxrtool.sources.spelling import unified
from cxrtool.sources.survey import Survey, survey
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
        samples.require_classes((candidate.labels[0] for candidate in found.candidates), found)
        stack.enter_context(workspace.in_use())
        stack.enter_context(workspace.lock(f"ingest-{file_name(name)}"))
        if unchanged(workspace, name, request):
            return None
        staged = staging.batches(workspace, key_of(name, request), len(found.candidates))
        dataset = Dataset(workspace, name, _store(workspace, options, found, staged).key)
        before_naming(dataset)
        _give_name(dataset, request)
        _discard(staged)
        return dataset


def _store(workspace: Workspace, options: IngestOptions, found: Survey, staged: Sequence[Entry]) -> Entry:
    window = parse_window(options.window)
    facts = staging.fill(staged, [candidate.file for candidate in found.candidates], options.size, window)
    try:
        by_class = samples.distinct(found, facts, options.skip_bad)
    except CxrError:
        _discard(staged)
        raise
    most = min(map(len, by_class.values())) if options.per_class == "min" else int(options.per_class or len(facts))
    dealt = samples.deal({label: indices[:most] for label, indices in by_class.items()})
    order = [index for indices, _ in dealt for index in indices]
    pixels = Rows([batch.file(SHARD_FILE) for batch in staged], ["images"])
    shards = []
    with progress("Writing shards", len(order)) as bar:
        for shard in parallel.thread_map(partial(_store_shard, workspace, pixels, found, facts), dealt, ahead=1):
            shards.append(shard)
            bar.update(shard.count)

    people = patients.identify(found.candidates, facts, options.choices.separate_patients)
    described = samples.describe(found, facts, people, order)
    cautions = Counter(facts[index].header.caution for index in order if facts[index].header.caution)
    record = DatasetRecord(
        classes=list(by_class),
        size=options.size,
        window=window,
        shards=shards,
        content=key_of([shard.key for shard in shards]),
        origins=dict(zip(source_names(options.sources), (str(path.resolve()) for path in options.sources))),
        beyond_per_class=sum(map(len, by_class.values())) - len(order),
        patients=len(set(described["patient"]) - {""}),
        counts=_counts(described, sum(shard.count for shard in shards if shard.balanced) // len(by_class)),
        left_out=found.left_out,
        label_map=found.label_map,
        tables=found.tables,
        rows=found.rows,
        filtered_rows=found.filtered_rows,
        filtered_files=found.filtered_files,
        ct_slices=sum(facts[index].header.is_ct_slice for index in order),
        decisions=(*found.decisions, *people.decisions),
        cautions=tuple(f"In {count(number, 'image')}, {caution}." for caution, number in cautions.items()),
    )
    files = {"dataset.json": record, "samples.json": described, "columns.json": _columns(found, facts, order)}
    entry = Entry(workspace, "datasets", key_of(files))
    entry.build(lambda folder: [(folder / file).write_text(to_json(value)) for file, value in files.items()])
    return entry


def _give_name(dataset: Dataset, request: str) -> None:
    names = Dataset.names(dataset.workspace)
    earlier = names.get(dataset.name)
    names.put(DatasetName(name=dataset.name, key=dataset.key, request=request))
    if earlier and earlier.key != dataset.key:
        note(f"This replaces the earlier dataset {dataset.name}. Runs that were trained on it keep their data.")


def _discard(staged: Sequence[Entry]) -> None:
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


def _counts(described: Samples, balanced: int) -> dict[str, ClassCount]:
    by_class = defaultdict(list)
    for label, patient in zip(described["label"], described["patient"]):
        by_class[label].append(patient)
    return {
        label: ClassCount(len(own), len(set(own) - {""}), own.count(""), balanced)
        for label, own in sorted(by_class.items())
    }
