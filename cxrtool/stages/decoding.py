"""The first half of ingest: files to square pixels, kept in batches so that an interrupted run resumes."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.errors import UnreadableImage
from cxrtool.imaging.formats import Window
from cxrtool.imaging.levels import to_16_bits
from cxrtool.imaging.picture import decode
from cxrtool.imaging.resize import to_square
from cxrtool.messages import progress
from cxrtool.sources.files import File
from cxrtool.store.entry import Entry
from cxrtool.store.shards import SHARD_IMAGES, write_shard
from cxrtool.store.workspace import Workspace

Decoded = tuple[np.ndarray, dict[str, Any]]


def decode_square(file: File, size: int, window: Window) -> Decoded:
    """The pixels as a dataset stores them, and facts about the file. An unreadable one has only an `error`."""
    try:
        picture = decode(file.read(), window, enough=2 * size)
    except UnreadableImage as reason:
        return np.zeros((size, size), np.uint8), {"error": str(reason)}
    pixels = to_square(picture.pixels, size)
    height, width = picture.shape
    return pixels, {
        "digest": hashlib.sha256(to_16_bits(pixels).data).hexdigest()[:32],
        "deep": pixels.dtype == np.uint16,
        "width": width,
        "height": height,
        "format": picture.format,
        "bytes": file.size,
        "header_patient": picture.patient,
    }


def batches(workspace: Workspace, request: str, files: int) -> list[Entry]:
    return [workspace.entry("staging", f"{request}-{start}") for start in range(0, files, SHARD_IMAGES)]


def stage(entries: Sequence[Entry], files: Sequence[File], size: int, window: Window) -> list[dict[str, Any]]:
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
    return [facts for entry in entries for facts in entry.json("facts.json")]


def _write(results: list[Decoded], folder: Path) -> None:
    deep = any(facts.get("deep") for _, facts in results)
    write_shard(folder, images=np.stack([to_16_bits(pixels) if deep else pixels for pixels, _ in results]))
    (folder / "facts.json").write_text(json.dumps([facts for _, facts in results]))
