"""A table's rows, joined to the images that they are about."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cxrtool.imaging.formats import is_image_name
from cxrtool.sources.files import File
from cxrtool.sources.source import Image
from cxrtool.sources.spelling import id_key
from cxrtool.sources.tables import by_id, by_path
from cxrtool.sources.tables.places import FILE_NAMES
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table


@dataclass(frozen=True, eq=False)
class Joined:
    table: Table
    rows: dict[Image, list[Row]]
    unmatched: list[Row]
    key_columns: Sequence[str]
    how: str  # Such as "the column path to the file names".


class Matcher:
    """Indexes some images once, for any number of tables."""

    def __init__(self, images: Sequence[Image], patient_of: Callable[[Image], str] | None = None) -> None:
        self.images = images
        self._ids = by_id.IdIndex(images, patient_of)

    def is_file(self, name: str) -> bool:
        return self._paths.is_file(name)

    def join(self, table: Table, home: Sequence[str] = ()) -> Joined:
        """By a column of files, or else of folders, or else of ids. `home` is the folder that holds the table."""
        roles = table.roles
        if roles.file and any(found := by_path.match(table, roles.file, self._paths, home)):
            return _joined(table, found, {roles.file: FILE_NAMES})
        # A column of file names that are all missing must not fall back on its patients' other files.
        if roles.file and any(is_image_name(row[roles.file]) for row in table.rows):
            return _joined(table, [[]] * len(table.rows), {})
        if (column := roles.file or roles.folder) and any(found := self._by_folder(table, column, home)):
            return _joined(table, found, {column: "the folder names"})
        keys = self._ids.keys(table)
        for key in keys:
            if key.column in roles.ids and key.place.description == FILE_NAMES:
                found = by_path.match(table, key.column, self._paths, home)
                return _joined(table, found, {key.column: FILE_NAMES})
        found = by_id.within_own_folders(by_id.match(table, keys), table, home) if keys else [[]] * len(table.rows)
        return _joined(table, found, {key.column: key.place.description for key in keys})

    def _by_folder(self, table: Table, column: str, home: Sequence[str]) -> list[Sequence[Image]]:
        found = by_path.match(table, column, self._folder_paths, home, folders=True)
        return [[image for folder in own for image in self._folders[folder]] for own in found]

    @cached_property
    def _folders(self) -> dict[Image, list[Image]]:
        """The images below each folder. The folder poses as a file, so that it is looked up in the same way."""
        inside: dict[tuple[str, ...], list[Image]] = defaultdict(list)
        for image in self.images:
            for depth in range(1, len(image.folders) + 1):
                inside[image.folders[:depth]].append(image)
        return {Image("", File("/".join(path), 0, bytes), path[:-1]): images for path, images in inside.items()}

    @cached_property
    def _folder_paths(self) -> by_path.PathIndex:
        return by_path.PathIndex(list(self._folders))

    @cached_property
    def _paths(self) -> by_path.PathIndex:
        return by_path.PathIndex(self.images)


def join_through(joined: Joined, others: Sequence[Joined]) -> Joined:
    """A table without images of its own takes those of another table's rows with the same ids."""
    table, roles = joined.table, joined.table.roles
    ids = (*roles.patients, *roles.cases, *roles.exams, *roles.ids)
    found: list[dict[Image, None]] = [{} for _ in table.rows]
    places: dict[str, str] = {}
    for other in () if joined.rows or roles.file else others:
        shared = {column: theirs for column in ids if (theirs := other.table.column(column))}
        images = defaultdict(list)
        for image, rows in other.rows.items() if shared else ():
            for key in {tuple(id_key(other.table.value(row, column)) for column in shared.values()) for row in rows}:
                images[key].append(image)
        for row, own in zip(table.rows, found) if images else ():
            key = tuple(id_key(table.value(row, column)) for column in shared)
            if all(key) and key in images:
                own |= dict.fromkeys(images[key])
                places |= dict.fromkeys(shared, "that of another table")
    return _joined(table, list(map(list, found)), places) if places else joined


def _joined(table: Table, found: Sequence[Sequence[Image]], places: dict[str, str]) -> Joined:
    rows, unmatched = defaultdict(list), []
    for row, images in zip(table.rows, found):
        for image in images:
            rows[image].append(row)
        if not images:
            unmatched.append(row)
    how = " and ".join(f"the column {column} to {place}" for column, place in places.items())
    return Joined(table, dict(rows), unmatched, list(places), how)
