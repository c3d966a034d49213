"""One folder or archive that the user named, sorted into images, masks and tables."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import CxrError, UsageError
from cxrtool.sources import layout, table
from cxrtool.sources.files import File, archive_stem, clean_name, list_files


@dataclass(frozen=True)
class Source:
    name: str
    origin: str
    images: list[File]
    masks: list[File]
    others: list[File]

    @property
    def tables(self) -> list[File]:
        return [file for file in self.others if file.path.lower().endswith(table.SUFFIXES)]


def open_sources(paths: Sequence[Path], stack: ExitStack) -> list[Source]:
    sources = []
    for path, name in zip(paths, source_names(paths)):
        source = Source(name, clean_name(str(path.resolve())), [], [], [])
        for file in list_files(path, stack):
            (
                source.others if not file.is_image() else source.masks if layout.is_mask(file.path) else source.images
            ).append(file)
        if not source.images:
            raise CxrError(f"{path} holds no images. Give a folder or archive with one folder of images per class.")
        sources.append(source)
    return sources


def source_names(paths: Sequence[Path]) -> list[str]:
    """Each source's own name, with as many parent folders as it takes to tell them apart."""
    parts = [Path(clean_name(os.path.abspath(path))).parts for path in paths]
    for bare in (True, False):
        for depth in range(1, max(map(len, parts)) + 1):
            names = ["/".join(own[-depth:]) for own in parts]
            names = [(bare and archive_stem(name)) or name for name in names]
            if len(set(names)) == len(names):
                return names
    raise UsageError("The same source is named twice.")
