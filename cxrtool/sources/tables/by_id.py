"""Which images a row means, when it is about a patient or an examination and names no file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cxrtool.errors import CxrError
from cxrtool.sources.source import Image
from cxrtool.sources.spelling import id_key
from cxrtool.sources.tables import folder_keys
from cxrtool.sources.tables.places import FILE_NAMES, Place, Places
from cxrtool.sources.tables.roles import is_origin
from cxrtool.sources.tables.table import Table

_ENOUGH_IDS = 5


@dataclass(frozen=True)
class Key:
    """A column whose ids were found, and their images."""

    column: str
    place: Place
    images: dict[str, set[Image]]  # By the column's value.

    @cached_property
    def value_of(self) -> dict[Image, str]:
        return {image: id_key(value) for value, images in self.images.items() for image in images}

    @cached_property
    def is_sure(self) -> bool:
        """Plain numbers may match folders or files by chance, and anything else hardly will."""
        return self.place.is_sure or not all(
            id_key(value).isdecimal() and id_key(value) in self.place.images for value in self.images
        )

    @property
    def is_scattered(self) -> bool:
        """Numbers that recur all over the tree count slices or visits. A patient's files lie together."""
        parents = [{image.folders[: self.place.depth] for image in images} for images in self.images.values()]
        return sum(map(len, parents)) > 1.5 * len(parents)


class IdIndex:
    def __init__(self, images: Sequence[Image], patient_of: Callable[[Image], str] | None) -> None:
        self._places = Places(images, patient_of)

    def keys(self, table: Table) -> list[Key]:
        """The columns that together say which images a row is about."""
        roles = table.roles
        columns = {
            **dict.fromkeys(roles.patients, "patient"),
            **dict.fromkeys(roles.aliases, "id"),
            **dict.fromkeys(roles.cases, "case"),
            **{column: "series" if "series" in column.lower() else "exam" for column in roles.exams},
            **dict.fromkeys(filter(None, (roles.file, *roles.ids)), "id"),
            **dict.fromkeys(roles.dates, "date"),
        }
        keys: list[Key] = []
        for column, role in columns.items():
            if role == "date" and not keys:  # A date tells one patient's studies apart, and no more.
                break
            values = {table.value(row, column) for row in table.rows} - {""}
            options = [key for key in self._options(column, role, values, bool(keys)) if _can_join(key, keys, table)]
            if options:
                keys.append(_likeliest(options, role, table))
        if len(keys) == 1 and keys[0].place.description == FILE_NAMES and not keys[0].is_sure:
            _require_no_rival(keys[0], table)
        return keys

    def _options(self, column: str, role: str, values: set[str], is_second: bool) -> list[Key]:
        keys = {value: folder_keys.of_value(value, "exam" if role == "series" else role) for value in values}

        def among(places: Sequence[Place]) -> list[Key]:
            found = (Key(column, place, place.find(keys)) for place in places if role in place.roles)
            enough = min(_ENOUGH_IDS, len(values) / 2)
            return [key for key in found if key.images and (key.is_sure or len(key.images) >= enough)]

        options = among(self._places.outside_names)
        if any(key.is_sure and 2 * len(key.images) > len(values) for key in options):
            return options  # Indexing the file names takes the longest.
        return options + among(self._places.in_names) + (among(self._places.in_later_words) if is_second else [])


def within_own_folders(found: list[Sequence[Image]], table: Table, home: Sequence[str]) -> list[Sequence[Image]]:
    """Every hospital has a patient 1. If the table's place or a column names most rows' folders, it binds them all."""
    places = [*map(id_key, home[1:]), *folder_keys.of_split(table.split)]
    wanted = [[{key}] * len(found) for key in places]
    for column in filter(None, (table.roles.split, *filter(is_origin, table.columns))):
        wanted.append([set(folder_keys.of_folder(row[column])) for row in table.rows])

    def has_any(image: Image, keys: set[str]) -> bool:
        return any(not keys.isdisjoint(folder_keys.of_folder(folder)) for folder in image.folders)

    for keys_by_row in wanted:
        narrowed: list[Sequence[Image]] = [
            [image for image in images if has_any(image, keys)] for images, keys in zip(found, keys_by_row)
        ]
        if 2 * sum(map(bool, narrowed)) > sum(map(bool, found)):
            found = narrowed
    return found


def match(table: Table, keys: Sequence[Key]) -> list[Sequence[Image]]:
    """The images that have all of each row's ids."""
    found: list[Sequence[Image]] = []
    for row in table.rows:
        smallest, *others = sorted((key.images.get(row[key.column], set()) for key in keys), key=len)
        found.append(list(smallest.intersection(*others)))
    return found


def _can_join(key: Key, earlier: Sequence[Key], table: Table) -> bool:
    """A second column must fit the same images as the first, in another place."""
    if any(key.place is other.place for other in earlier):
        return False
    if not earlier:
        return True
    before, after = match(table, earlier), match(table, [*earlier, key])
    keeps_rows = 2 * sum(map(bool, after)) > sum(map(bool, before))
    return keeps_rows or 2 * len(set().union(*after)) > len(set().union(*before))


def _likeliest(options: list[Key], role: str, table: Table) -> Key:
    options = (
        [key for key in options if key.is_sure]
        or [key for key in options if not key.is_scattered]
        or [key for key in options if key.place.depth is not None]
        or options
    )
    best = max(options, key=lambda key: (key.place.is_sure, len(key.images), len(key.value_of)))
    # A header field of the column's own kind is believed, though an export's folders may count otherwise.
    for other in () if best.place.is_sure and best.place.roles[0] == role else options:
        if any(best.value_of.get(image, value) != value for image, value in other.value_of.items()):
            raise CxrError(
                f"The ids in the column {best.column} of {table.name} fit both {best.place.description} and "
                f"{'other folders' if other.place.description == best.place.description else other.place.description}"
                ". Say where they are with --patient-pattern, or add a column of file names."
            )
    return best


def _require_no_rival(key: Key, table: Table) -> None:
    """Files that are called 1, 2, 3 fit any column that counts."""
    for column in table.roles.unexplained:
        values = {row[column] for row in table.rows}
        fits = len(values) == len(table.rows) and sum(id_key(value) in key.place.images for value in values) >= len(
            key.images
        )
        if fits and any(id_key(row[column]) != id_key(row[key.column]) for row in table.rows):
            raise CxrError(
                f"The file names fit both the column {key.column} and the column {column} of {table.name}. "
                "Choose one with --file-column."
            )
