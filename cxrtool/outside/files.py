"""Which image of a dataset a table's file name means."""

import unicodedata
from collections.abc import Iterable

from cxrtool.imaging.formats import stem
from cxrtool.store.dataset import Dataset

AMBIGUOUS = -1

type _Parts = tuple[str, ...]


def file_names(dataset: Dataset) -> list[str]:
    """Their paths inside their sources; with the source before, if two would share a name."""
    files = dataset.samples["file"]
    if len(set(files)) == len(files):
        return files
    return [f"{source}/{file}" for source, file in zip(dataset.samples["source"], files)]


class FileFinder:
    """A name may be the end of an image's path, or end in all of it. Its suffix, such as .png, may be left out."""

    def __init__(self, files: Iterable[tuple[str, str]]) -> None:
        """Each file is a source and a path inside it."""
        self._by_end: dict[_Parts, int] = {}
        self._by_whole: dict[_Parts, int] = {}
        for row, (source, file) in enumerate(files):
            own, full = _parts(file), _parts(f"{source}/{file}")
            for index, ends in ((self._by_whole, {own, full}), (self._by_end, {full[at:] for at in range(len(full))})):
                for end in ends | {(*end[:-1], stem(end[-1])) for end in ends}:
                    index[end] = AMBIGUOUS if end in index else row

    def find(self, name: str) -> int | None:
        # A spreadsheet's apostrophe keeps a name such as -1.png from being a formula.
        for parts in filter(None, map(_parts, dict.fromkeys([name, name.removeprefix("'")]))):
            longest_first = (self._by_whole.get(parts[at:]) for at in range(1, len(parts)))
            candidates = (self._by_whole.get(parts), self._by_end.get(parts), *longest_first)
            if (row := next((row for row in candidates if row is not None), None)) is not None:
                return row
        return None


def _parts(path: str) -> _Parts:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part.strip() for part in parts if part not in ("", "."))
