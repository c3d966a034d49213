"""Which files a row means, when its name may lack a folder or a suffix, or come from another machine.

Every step is a lookup, so that a table in which all files share one name costs no more than any other.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from cxrtool.errors import CxrError, UnreadableImage
from cxrtool.imaging import formats
from cxrtool.messages import listing
from cxrtool.sources import layout
from cxrtool.sources.files import clean_name
from cxrtool.sources.source import Image
from cxrtool.sources.spelling import id_key
from cxrtool.sources.tables import folder_keys
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table

type Hint = Callable[[Row], Sequence[str]]  # The keys of which a row's file should have one among its folders'.


@dataclass(frozen=True, slots=True)
class _Name:
    """A row's path. `folders` are its last folders, as far up as the sources have them."""

    base: str
    folders: tuple[str, ...]
    foreign: tuple[str, ...]  # The folders above those.
    hints: tuple[str, ...] = ()


class PathIndex:
    def __init__(self, images: Sequence[Image]) -> None:
        self._by_stem: dict[str, set[Image]] = defaultdict(set)
        for image in images:
            self._by_stem[_stem_key(image.file.name)].add(image)
        self._folders = {folder.casefold() for own in {image.folders for image in images} for folder in own}
        self._by_key = cache(self._group_by_key)
        self.candidates = cache(self._candidates)

    @cached_property
    def keys(self) -> set[str]:
        return {key for folder in self._folders for key in folder_keys.of_folder(folder)}

    def is_file(self, name: str) -> bool:
        return bool(name) and _stem_key(clean_name(name).rstrip("/")) in self._by_stem

    def parse(self, path: str) -> _Name:
        path = clean_name(path).rstrip("/")
        folders = tuple(folder.casefold() for folder in layout.folders(path) if folder not in (".", ".."))
        start = len(folders)
        while start and folders[start - 1] in self._folders:
            start -= 1
        return _Name(path.rpartition("/")[2], folders[start:], folders[:start])

    def _candidates(self, stem: str, folders: tuple[str, ...], hints: tuple[str, ...]) -> set[Image]:
        """The files of that name which lie under those folders, in that order, and have those keys."""
        namesakes = self._by_stem.get(stem, set())
        if hints:
            return self.candidates(stem, folders, hints[:-1]) & self._by_key(stem).get(hints[-1], set())
        if not folders:
            return namesakes
        if len(namesakes) > 8:
            namesakes = min((self._by_key(stem).get(id_key(folder), set()) for folder in folders), key=len)
        return {image for image in namesakes if _lies_under(image, folders)}

    def _group_by_key(self, stem: str) -> dict[str, set[Image]]:
        by_key = defaultdict(set)
        for image in self._by_stem.get(stem, ()):
            for folder in image.folders:
                for key in folder_keys.of_folder(folder):
                    by_key[key].add(image)
        return by_key


def match(
    table: Table, column: str, index: PathIndex, home: Sequence[str], folders: bool = False
) -> list[Sequence[Image]]:
    """The images of each row. `home` is the folder that holds the table, and `folders` says that no image has bytes."""
    names = [index.parse(_path(table, row, column)) for row in table.rows]
    # Where other rows name a folder that exists, one that does not is another patient's, and no old location.
    telling = {len(name.foreign) + at for name in names for at in range(len(name.folders))}
    names = [_Name("", (), ()) if len(name.foreign) - 1 in telling else name for name in names]
    names = _with_hints(table, names, index, home)

    @cache
    def best(base: str, below: tuple[str, ...], hints: tuple[str, ...]) -> list[Image]:
        return _best_fits(index.candidates(_stem_key(base), below, hints), base, below, home)

    found = []
    for name in names:
        images = best(name.base, name.folders, name.hints) if name.base else []
        if len(images) > 1 and (folders or not _are_identical(images)):
            if not name.foreign:
                paths = listing((image.file.path for image in images), 4)
                raise CxrError(
                    f"{table.name}: {name.base} may be any of {paths}. Add each file's folder to its name in the table."
                )
            images = []
        found.append([image for image in images if not _is_another_number(name, image)])
    return _without_rivals(names, found)


def _path(table: Table, row: Row, column: str) -> str:
    name, folder = table.value(row, column), table.value(row, table.roles.folder)
    is_bare = name and "/" not in name and "\\" not in name
    return f"{folder}/{name}" if folder and is_bare and column != table.roles.folder else name


def _with_hints(table: Table, names: list[_Name], index: PathIndex, home: Sequence[str]) -> list[_Name]:
    """Where files or rows share a name, the table's place and its other columns tell which folder a row means.

    What most rows follow then binds them all, so that a row whose file is missing does not take a namesake.
    """

    def candidates(name: _Name) -> set[Image]:
        return index.candidates(_stem_key(name.base), name.folders, name.hints)

    def narrowed(name: _Name, keys: Sequence[str]) -> _Name:
        options = [replace(name, hints=(*name.hints, key)) for key in keys]
        return next(filter(candidates, options), options[0]) if options and name.base else name

    def is_settled(rows_may_share: bool) -> bool:
        live = [name for name in names if candidates(name)]
        return all(len(candidates(name)) == 1 for name in live) and (rows_may_share or len(set(live)) == len(live))

    for hint, is_label in () if is_settled(False) else _hints(table, index, home):
        if is_settled(rows_may_share=is_label):
            break
        live = [name for name in names if candidates(name)]
        hinted = [narrowed(name, hint(row)) for name, row in zip(names, table.rows)]
        if 2 * sum(bool(name.hints and candidates(name)) for name in hinted) > len(live):
            names = hinted
    return names


def _hints(table: Table, index: PathIndex, home: Sequence[str]) -> list[tuple[Hint, bool]]:
    """Each with whether it is the label, which comes last: a table may well correct the class folders."""
    roles = table.roles
    kinds = {
        **dict.fromkeys(table.columns, ""),
        **dict.fromkeys(roles.exams, "exam"),
        **dict.fromkeys(roles.cases, "case"),
        **dict.fromkeys(roles.patients, "patient"),
    }

    def of_column(column: str) -> Hint:
        def keys(row: Row) -> list[str]:
            value = table.value(row, column)
            own = [*folder_keys.of_value(value, kinds[column]), *folder_keys.of_split(value)] if value else []
            return own if kinds[column] or not index.keys.isdisjoint(own) else []

        return keys

    def distinct_folders(column: str) -> int:
        hint = of_column(column)
        return sum(not index.keys.isdisjoint(hint({column: value})) for value in {row[column] for row in table.rows})

    def always(key: str) -> Hint:
        return lambda row: [key]

    def of_labels(row: Row) -> list[str]:
        return [key for key in map(id_key, table.labels(row)) if key in index.keys]

    # Ages and other measures would match numbered folders by chance.
    usable = [
        column
        for column in table.columns
        if column not in (roles.file, roles.label, roles.folder, *roles.one_hot)
        and (kinds[column] or not table.rows[0][column].isdecimal())
    ]
    sizes = {column: distinct_folders(column) for column in usable}
    columns = sorted(filter(sizes.get, usable), key=lambda column: -sizes[column])
    places = [id_key(folder) for folder in home[1:]] + folder_keys.of_split(table.split)
    return [
        *((always(key), False) for key in places if key in index.keys),
        *((of_column(column), False) for column in columns),
        (of_labels, True),
    ]


def _best_fits(images: set[Image], base: str, folders: tuple[str, ...], home: Sequence[str]) -> list[Image]:
    if len(images) < 2:
        return list(images)
    beside_table = [*map(str.casefold, home), *folders]

    def fit(image: Image) -> tuple[int, bool, bool, bool, bool]:
        own_folders, own = [folder.casefold() for folder in image.folders], image.file.name
        shared = layout.shared_start([own_folders[::-1], folders[::-1]])
        same_stem = formats.stem(own) == formats.stem(base)
        return shared, own == base, same_stem, own.casefold() == base.casefold(), own_folders == beside_table

    fits = {image: fit(image) for image in images}
    best = max(fits.values())
    return sorted((image for image in images if fits[image] == best), key=lambda image: image.file.path)


def _are_identical(images: Sequence[Image]) -> bool:
    first = images[0].file
    try:
        return all(image.file.size == first.size for image in images) and all(
            image.file.read() == first.read() for image in images[1:]
        )
    except UnreadableImage:
        return False


def _is_another_number(name: _Name, image: Image) -> bool:
    """`patient77` is no old name of the folder `patient1`."""
    if not name.foreign or "#" not in (wanted := layout.without_numbers(name.foreign[-1])):
        return False
    others = (folder for folder in image.folders[1:] if folder.casefold() not in name.folders)
    return wanted in map(layout.without_numbers, others)


def _without_rivals(names: Sequence[_Name], found: list[list[Image]]) -> list[Sequence[Image]]:
    """Of different paths that lead to one file, only the closest means it. The others' files are missing."""
    claims: dict[Image, set[_Name]] = defaultdict(set)
    for name, images in zip(names, found):
        for image in images:
            claims[image].add(name)

    def closeness(name: _Name, image: Image) -> tuple[bool, bool]:
        return not name.foreign, image.file.name.casefold().startswith(name.base.casefold())

    beaten: set[tuple[_Name, Image]] = set()
    for image, rivals in claims.items():
        if len(rivals) > 1:
            closest = max(closeness(name, image) for name in rivals)
            winners = {name for name in rivals if closeness(name, image) == closest}
            if len({name.foreign for name in winners}) > 1:
                winners = set()
            beaten.update((name, image) for name in rivals - winners)
    return [[image for image in images if (name, image) not in beaten] for name, images in zip(names, found)]


def _lies_under(image: Image, folders: Sequence[str]) -> bool:
    own = map(str.casefold, image.folders)
    return all(folder in own for folder in folders)  # Searching an iterator keeps the order.


@lru_cache(4096)
def _stem_key(path: str) -> str:
    """Blind to case and to the leading zeros that a spreadsheet drops."""
    stem = formats.stem(path).casefold()
    return (stem.lstrip("0") or "0") if stem.isdigit() else stem
