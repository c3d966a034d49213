"""Sources into a dataset of balanced shards."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.imaging.formats import parse_window
from cxrtool.ingestion import describing, patients, samples, staging
from cxrtool.ingestion.dealing import Hand, deal
from cxrtool.ingestion.decoding import Facts, name_of
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.request import unchanged
from cxrtool.ingestion.scans import gather
from cxrtool.messages import count, note, progress
from cxrtool.records import to_json
from cxrtool.sources.found import Survey
from cxrtool.sources.naming import source_names
from cxrtool.sources.survey import survey
from cxrtool.store.dataset import Dataset, DatasetName
from cxrtool.store.dataset_record import DatasetRecord, Shard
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
        dealt = deal(found, facts, gathered, options)
    except CxrError:
        _discard(staged)
        raise
    if is_multi_label or dealt.has_scans:
        workspace.raise_format()
    order = dealt.order
    pixels = Rows([batch.file(SHARD_FILE) for batch in staged], ["images"])
    shards = []
    with progress("Writing shards", len(order)) as bar:
        for shard in parallel.thread_map(partial(_store_shard, workspace, pixels, found, facts), dealt.hands, ahead=1):
            shards.append(shard)
            bar.update(shard.count)
    people = patients.identify(found.candidates, facts, gathered, options.choices.separate_patients)
    described = describing.describe(found, facts, people, dealt, options)
    balanced = sum(shard.count for shard in shards if shard.balanced)
    cautions = Counter(facts[index].header.caution for index in order if facts[index].header.caution)
    record = DatasetRecord(
        classes=dealt.classes,
        size=options.size,
        window=window,
        shards=shards,
        content=key_of(
            [shard.key for shard in shards], *filter(None, [described.get("ignored"), described.get("scan")])
        ),
        origins=dict(zip(source_names(options.sources), (str(path.resolve()) for path in options.sources))),
        beyond_per_class=sum(len(scan.slices) for scan in dealt.scans) - len(order),
        patients=len(set(described["patient"]) - {""}),
        counts=describing.counts(described, dealt.classes, balanced // len(dealt.classes)),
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
        is_labelled_by_scan=dealt.is_labelled_by_scan,
    )
    files = {"dataset.json": record, "samples.json": described, "columns.json": describing.columns(found, facts, order)}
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


def _give_name(dataset: Dataset, request: str) -> None:
    names = Dataset.names(dataset.workspace)
    earlier = names.get(dataset.name)
    names.put(DatasetName(name=dataset.name, key=dataset.key, request=request))
    if earlier and earlier.key != dataset.key:
        note(f"This replaces the earlier dataset {dataset.name}. Runs that were trained on it keep their data.")


def _discard(staged: Iterable[Entry]) -> None:
    for batch in staged:
        batch.discard()


def _store_shard(workspace: Workspace, pixels: Rows, found: Survey, facts: Sequence[Facts], hand: Hand) -> Shard:
    indices, balanced = hand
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
