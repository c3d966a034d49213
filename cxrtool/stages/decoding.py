"""The first half of ingest: files to square pixels, kept in batches so that an interrupted run resumes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.errors import NoPicture, UnreadableImage
from cxrtool.imaging.formats import Window
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.imaging.levels import to_16_bits
from cxrtool.imaging.picture import decode
from cxrtool.imaging.resize import to_square
from cxrtool.messages import progress
from cxrtool.sources.files import File
from cxrtool.store.entry import Entry
from cxrtool.store.shards import SHARD_IMAGES, write_shard
from cxrtool.store.workspace import Workspace

_MOST_MASKS = 0.8  # Beyond this share, flat pictures are what the dataset is about.


@dataclass(frozen=True, slots=True)
class Facts:
    """What decoding a file showed. One that holds no picture has only an `error`."""

    error: str = ""
    is_document: bool = False
    digest: str = ""
    deep: bool = False
    width: int = 0
    height: int = 0
    format: str = ""
    is_mask: bool = False
    header: Header = NO_HEADER


type Decoded = tuple[np.ndarray, Facts]


def decode_square(file: File, size: int, window: Window) -> Decoded:
    """The pixels as a dataset stores them, and facts about the file."""
    try:
        picture = decode(file.read(), window, enough=2 * size)
    except UnreadableImage as reason:
        return np.zeros((size, size), np.uint8), Facts(str(reason), isinstance(reason, NoPicture))
    pixels = to_square(picture.pixels, size)
    height, width = picture.shape
    return pixels, Facts(
        digest=digest_of(pixels),
        deep=pixels.dtype == np.uint16,
        width=width,
        height=height,
        format=picture.format,
        is_mask=picture.is_mask,
        header=picture.header,
    )


def digest_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(to_16_bits(pixels).data).hexdigest()[:32]


def not_samples(facts: Sequence[Facts]) -> dict[int, tuple[str, str]]:
    """The masks, scouts, screens and reports among the files, each with its kind of exclusion and the reason."""
    pictures = [each for each in facts if not each.error]
    drop_masks = sum(each.is_mask for each in pictures) <= _MOST_MASKS * len(pictures)
    drop_scouts = not all(each.header.other_than_slice for each in pictures)
    found = {}
    for index, each in enumerate(facts):
        if each.is_document:
            found[index] = "no slice", each.error
        elif each.header.other_than_slice and drop_scouts:
            found[index] = "no slice", f"it is {each.header.other_than_slice}"
        elif each.is_mask and drop_masks:
            found[index] = "mask", "it has only a few flat grey levels, as a mask does"
    return found


def batches(workspace: Workspace, request: str, files: int) -> list[Entry]:
    return [workspace.entry("staging", f"{request}-{start}") for start in range(0, files, SHARD_IMAGES)]


def stage(entries: Sequence[Entry], files: Sequence[File], size: int, window: Window) -> list[Facts]:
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
    return [_restored(facts) for entry in entries for facts in entry.json("facts.json")]


def _restored(facts: dict[str, Any]) -> Facts:
    header = Header(**facts.pop("header"))
    return Facts(**facts, header=NO_HEADER if header == NO_HEADER else header)


def _write(results: list[Decoded], folder: Path) -> None:
    deep = any(facts.deep for _, facts in results)
    write_shard(folder, images=np.stack([to_16_bits(pixels) if deep else pixels for pixels, _ in results]))
    (folder / "facts.json").write_text(json.dumps([asdict(facts) for _, facts in results]))
