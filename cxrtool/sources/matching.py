"""Which files a table's row means, when its name may lack a folder or an extension."""

import os
from collections import defaultdict
from collections.abc import Iterable

from cxrtool.imaging.formats import SUFFIXES
from cxrtool.sources import layout
from cxrtool.sources.files import clean_name


class FileIndex:
    """Paths start with their source's name, which a row may use as a folder."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._parents: set[str] = set()
        for path in paths:
            self._by_stem[_stem(path)].append(path)
            self._parents.add(layout.folders(path)[-1].casefold())

    def find(self, name: str, hints: Iterable[str] = ()) -> list[str]:
        """The paths that fit `name` best. `hints` are folders to prefer, such as the row's label."""
        name = clean_name(name)
        found = self._by_stem.get(_stem(name), [])
        wanted = [folder.casefold() for folder in layout.folders(name) if folder not in (".", "..")]
        if wanted and wanted[-1] in self._parents:  # Its folder exists, so a namesake elsewhere is another image.
            found = [path for path in found if wanted[-1] in map(str.casefold, layout.folders(path))]
        if len(found) < 2:
            return found
        hinted = {hint.casefold() for hint in hints}
        base = name.rpartition("/")[2]

        def fit(path: str) -> tuple[int, bool, bool, bool, int]:
            folders = [folder.casefold() for folder in layout.folders(path)]
            shared = len(os.path.commonprefix([folders[::-1], wanted[::-1]]))  # noqa: RUF071 (Lists, not text.)
            own = path.rpartition("/")[2]
            same_stem = _without_suffix(own) == _without_suffix(base)
            return shared, own == base, same_stem, own.casefold() == base.casefold(), len(hinted.intersection(folders))

        fits = [fit(path) for path in found]
        best = max(fits)
        return [path for path, its_fit in zip(found, fits) if its_fit == best]


def _without_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in SUFFIXES else name


def _stem(path: str) -> str:
    """Blind to case and to the leading zeros that a spreadsheet drops."""
    stem = _without_suffix(path.rpartition("/")[2]).casefold()
    return stem.lstrip("0") if stem.isdigit() else stem
