"""Decoded files, kept in batches so that an interrupted ingest resumes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from cxrtool.imaging import formats
from cxrtool.imaging.formats import Window
from cxrtool.imaging.header import NO_HEADER
from cxrtool.imaging.levels import to_16_bits
from cxrtool.ingestion.decoding import Decoded, Facts, decode_squares, map_files
from cxrtool.messages import progress
from cxrtool.records import to_json
from cxrtool.sources.files import File
from cxrtool.store.entry import Entry
from cxrtool.store.shards import SHARD_IMAGES, write_shard
from cxrtool.store.workspace import Workspace

_MOST_BYTES_A_BATCH = 128 * 2**20

type Batches = dict[Entry, Sequence[File]]


def batches(workspace: Workspace, request: str, files: Sequence[File]) -> Batches:
    found: Batches = {}
    start, size = 0, 0
    for end, file in enumerate(files, 1):
        size += file.size
        is_full = end - start == SHARD_IMAGES or size > _MOST_BYTES_A_BATCH or formats.is_volume_name(file.name)
        if is_full or end == len(files):
            found[Entry(workspace, "staging", f"{request}-{start}")] = files[start:end]
            start, size = end, 0
    return found


def fill(staged: Batches, size: int, window: Window) -> list[list[Facts]]:
    """Fill the batches that are missing, and return the facts about each picture of every file."""
    missing = {entry: files for entry, files in staged.items() if not entry.exists()}
    waiting = [file for batch in missing.values() for file in batch]
    decoded = map_files(partial(decode_squares, size=size, window=window), waiting, ahead=32)
    with progress("Decoding", len(waiting), "file") as bar:
        for entry, batch in missing.items():
            results = []
            for result in islice(decoded, len(batch)):
                results.append(result)
                bar.update()
            entry.build(partial(_write, results))
    stored = (own for entry in staged for own in entry.read("facts.json", list[list[Facts]]))
    return [list(map(_sharing_empty_header, own)) for own in stored]


def _sharing_empty_header(facts: Facts) -> Facts:
    return replace(facts, header=NO_HEADER) if facts.header == NO_HEADER else facts


def _write(results: list[list[Decoded]], folder: Path) -> None:
    every = [each for own in results for each in own]
    deep = any(facts.deep for _, facts in every)
    write_shard(folder, images=np.stack([to_16_bits(pixels) if deep else pixels for pixels, _ in every]))
    (folder / "facts.json").write_text(to_json([[facts for _, facts in own] for own in results]))
