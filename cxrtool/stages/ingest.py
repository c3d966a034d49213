"""Sources into a dataset of balanced shards."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError, UsageError
from cxrtool.imaging.formats import LUNG_WINDOW, Window
from cxrtool.messages import count, note, progress
from cxrtool.sources.choices import Choices
from cxrtool.sources.files import stamp
from cxrtool.sources.source import source_names
from cxrtool.sources.spelling import unified
from cxrtool.sources.survey import Survey, survey
from cxrtool.stages import decoding, outdated, patients, samples
from cxrtool.stages.decoding import Facts
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import file_digest, key_of
from cxrtool.store.names import file_name
from cxrtool.store.shards import SHARD_FILE, Rows, write_shard
from cxrtool.store.workspace import Workspace

VERSION = 2


@dataclass(frozen=True)
class Request:
    sources: Sequence[Path]
    choices: Choices = field(default_factory=Choices)
    size: int = 256
    per_class: str | None = None
    skip_bad: bool = False
    window: Window = LUNG_WINDOW

    def __post_init__(self) -> None:
        if not 16 <= self.size <= 2048:
            raise UsageError(f"--size {self.size}: it must be from 16 to 2048 pixels.")
        if self.per_class not in (None, "min") and not (str(self.per_class).isdecimal() and int(str(self.per_class))):
            raise UsageError(f"--per-class {self.per_class}: give a number of images, or min.")

    def key(self) -> str:
        """Changes with any option, and with any write to a source or table."""
        tables = [file_digest(Path(name)) for name in self.choices.labels if Path(name).is_file()]
        sources = [(str(path.resolve()), stamp(path)) for path in self.sources]
        return key_of(VERSION, {**asdict(self), "sources": sources}, source_names(self.sources), tables)


def ingest(workspace: Workspace, request: Request, name: str | None = None) -> Dataset:
    name = name or "+".join(source_names(request.sources))
    key = request.key()
    if (dataset := unchanged(workspace, name, key)) is None:
        with ExitStack() as stack:
            found = survey(request.sources, request.choices, stack)
            samples.require_classes((candidate.labels[0] for candidate in found.candidates), found)
            stack.enter_context(workspace.in_use())
            stack.enter_context(workspace.lock(f"ingest-{file_name(name)}"))
            if (dataset := unchanged(workspace, name, key)) is None:
                return _build(workspace, request, found, name, key)
    note(f"{name} is up to date: nothing has changed since it was ingested.")
    return dataset


def unchanged(workspace: Workspace, name: str, request_key: str) -> Dataset | None:
    known = workspace.names("datasets").get(name)
    if known is None or known["request"] != request_key:
        return None
    dataset = Dataset(workspace, name, known["key"])
    return dataset if all(entry.exists() for entry in dataset.entries()) else None


def _build(workspace: Workspace, request: Request, found: Survey, name: str, request_key: str) -> Dataset:
    staged = decoding.batches(workspace, key_of(name, request_key), len(found.candidates))
    facts = decoding.stage(staged, [candidate.file for candidate in found.candidates], request.size, request.window)
    try:
        by_class = samples.distinct(found, facts, request.skip_bad)
    except CxrError:
        for batch in staged:
            batch.discard()
        raise
    most = min(map(len, by_class.values())) if request.per_class == "min" else int(request.per_class or len(facts))
    dealt = samples.deal({label: indices[:most] for label, indices in by_class.items()})
    order = [index for indices, _ in dealt for index in indices]
    pixels = Rows([batch.file(SHARD_FILE) for batch in staged], ["images"])
    shards = []
    with progress("Writing shards", len(order)) as bar:
        for shard in parallel.thread_map(partial(_store_shard, workspace, pixels, found, facts), dealt, ahead=1):
            shards.append(shard)
            bar.update(shard["count"])

    people = patients.identify(found.candidates, facts, request.choices.separate_patients)
    described = samples.describe(found, facts, people, order)
    extras = [found.candidates[index].columns for index in order]
    columns = {
        column: unified([own.get(column, "") for own in extras])
        for column in dict.fromkeys(column for own in extras for column in own)
    }
    cautions = Counter(facts[index].header.caution for index in order if facts[index].header.caution)
    record = {
        "classes": list(by_class),
        "size": request.size,
        "window": request.window,
        "shards": shards,
        "content": key_of([shard["key"] for shard in shards]),
        "origins": dict(zip(source_names(request.sources), (str(path.resolve()) for path in request.sources))),
        "beyond_per_class": sum(map(len, by_class.values())) - len(order),
        **_census(described, sum(shard["count"] for shard in shards if shard["balanced"]) // len(by_class)),
        "left_out": [asdict(each) for each in found.left_out],
        "label_map": [{"label": each.label, "files": each.files, "class": each.went_to} for each in found.label_map],
        "tables": found.tables,
        "rows": found.rows,
        "filtered_rows": found.filtered_rows,
        "ct_slices": sum(facts[index].header.is_ct_slice for index in order),
        "decisions": [*found.decisions, *people.decisions],
        "cautions": [f"In {count(number, 'image')}, {caution}." for caution, number in cautions.items()],
    }
    files = {"dataset.json": record, "samples.json": described, "columns.json": columns}
    entry = workspace.entry("datasets", key_of(files))
    entry.build(lambda folder: [(folder / file).write_text(json.dumps(value)) for file, value in files.items()])
    dataset = Dataset(workspace, name, entry.key)
    earlier = workspace.names("datasets").get(name)
    # First, so that no interruption leaves the new labels under this name beside runs on the old.
    outdated.retire(dataset)
    workspace.names("datasets").put({"name": name, "key": entry.key, "request": request_key})
    if earlier and earlier["key"] != entry.key:
        note(f"This replaces the earlier dataset {name}. Runs that were trained on it keep their data.")
    for batch in staged:
        batch.discard()
    return dataset


def _store_shard(
    workspace: Workspace, pixels: Rows, found: Survey, facts: Sequence[Facts], dealt: tuple[list[int], bool]
) -> dict[str, Any]:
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

    entry = workspace.entry("shards", key_of(digest, deep, names))
    entry.build(write)
    return {"key": entry.key, "count": len(indices), "balanced": balanced, "pixels": digest}


def _census(described: dict[str, list[Any]], balanced: int) -> dict[str, Any]:
    by_class = defaultdict(list)
    for label, patient in zip(described["label"], described["patient"]):
        by_class[label].append(patient)
    return {
        "patients": len(set(described["patient"]) - {""}),
        "counts": {
            label: {
                "images": len(own),
                "patients": len(set(own) - {""}),
                "unknown": own.count(""),
                "balanced": balanced,
            }
            for label, own in sorted(by_class.items())
        },
    }
