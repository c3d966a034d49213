"""Decoded files, kept in batches so that an interrupted ingest resumes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.imaging.formats import Window
from cxrtool.imaging.header import NO_HEADER
from cxrtool.imaging.levels import to_16_bits
from cxrtool.ingestion.decoding import Decoded, Facts, decode_square
from cxrtool.messages import progress
from cxrtool.records import to_json
from cxrtool.sources.files import File
from cxrtool.store.entry import Entry
from cxrtool.store.shards import SHARD_IMAGES, write_shard
from cxrtool.store.workspace import Workspace


def batches(workspace: Workspace, request: str, files: int) -> list[Entry]:
    return [Entry(workspace, "staging", f"{request}-{start}") for start in range(0, files, SHARD_IMAGES)]


def fill(entries: Sequence[Entry], files: Sequence[File], size: int, window: Window) -> list[Facts]:
    """Fill the batches that are missing, and return the facts about every file."""
    missing = {
        entry: files[index * SHARD_IMAGES : (index + 1) * SHARD_IMAGES]
        for index, entry in enumerate(entries)
        if not entry.exists()
    }
    waiting = [file for batch in missing.values() for file in batch]
    decoded = parallel.thread_map(partial(decode_square, size=size, window=window), waiting, ahead=32)
    with progress("Decoding", len(waiting)) as bar:
        for entry, batch in missing.items():
            results = []
            for result in islice(decoded, len(batch)):
                results.append(result)
                bar.update()
            entry.build(partial(_write, results))
    return [_sharing_empty_header(facts) for entry in entries for facts in entry.read("facts.json", list[Facts])]


def _sharing_empty_header(facts: Facts) -> Facts:
    return replace(facts, header=NO_HEADER) if facts.header == NO_HEADER else facts


def _write(results: list[Decoded], folder: Path) -> None:
    deep = any(facts.deep for _, facts in results)
    write_shard(folder, images=np.stack([to_16_bits(pixels) if deep else pixels for pixels, _ in results]))
    (folder / "facts.json").write_text(to_json([facts for _, facts in results]))
