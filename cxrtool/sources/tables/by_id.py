"""Which images a row means, when it is about a patient or an examination and names no file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cxrtool import parallel
from cxrtool.errors import CxrError, UnreadableImage
from cxrtool.imaging import formats
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.sources.source import Image
from cxrtool.sources.spelling import id_key
from cxrtool.sources.tables import folder_keys
from cxrtool.sources.tables.roles import is_origin
from cxrtool.sources.tables.table import Table

FILE_NAMES = "the file names"

_ENOUGH_IDS = 5
_HEADER_FIELDS = {  # With the roles of the columns that each may match, its own first.
    "patient": ("patient", "case", "id"),
    "accession": ("exam", "case", "id"),
    "study_id": ("exam",),
    "date": ("date",),
    "study": ("exam", "case", "id"),
    "series": ("exam", "id"),
    "instance": ("id",),
}


@dataclass(frozen=True, eq=False)
class Place:
    """Somewhere that ids may stand, such as a level of folders or a field of the headers."""

    description: str
    images: dict[str, set[Image]]  # By key.
    roles: Sequence[str] = ("patient", "case", "exam", "id", "date")
    is_sure: bool = False  # It is known to hold ids, so nothing matches there by chance.
    depth: int | None = None  # For folders. Below 0 it counts up from the file.

    def find(self, keys: Mapping[str, Sequence[str]]) -> dict[str, set[Image]]:
        """The images of each value that has any, from the keys to look it up by."""
        found = {}
        for value, own in keys.items():
            for key in own:
                if key in self.images:
                    found[value] = self.images[key]
                    break
        return found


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
        self._images, self._patient_of = images, patient_of

    def keys(self, table: Table) -> list[Key]:
        """The columns that together say which images a row is about."""
        roles = table.roles
        columns = {
            **dict.fromkeys(roles.patients, "patient"),
            **dict.fromkeys(roles.aliases, "id"),
            **dict.fromkeys(roles.cases, "case"),
            **dict.fromkeys(roles.exams, "exam"),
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
        keys = {value: folder_keys.of_value(value, role) for value in values}

        def among(places: Sequence[Place]) -> list[Key]:
            found = (Key(column, place, place.find(keys)) for place in places if role in place.roles)
            enough = min(_ENOUGH_IDS, len(values) / 2)
            return [key for key in found if key.images and (key.is_sure or len(key.images) >= enough)]

        options = among(self._places)
        if any(key.is_sure and 2 * len(key.images) > len(values) for key in options):
            return options  # Indexing the file names takes the longest.
        return options + among(self._places_in_names) + (among(self._later_words) if is_second else [])

    @cached_property
    def _places(self) -> list[Place]:
        places = []
        if self._patient_of:
            by_pattern = self._by(map(self._patient_of, self._images))
            places.append(Place("the pattern for patients", by_pattern, ("patient", "case", "id"), is_sure=True))
        headers = dict(zip(self._dicoms, parallel.thread_map(_read_header, self._dicoms)))
        for field, roles in _HEADER_FIELDS.items() if headers else ():
            by_field = self._by(getattr(headers.get(image, NO_HEADER), field) for image in self._images)
            places.append(Place("the DICOM headers", by_field, roles, is_sure=True))
        # In a tree of uneven depth, a level may be counted from the top or from the files.
        depths = {len(image.folders) for image in self._images}
        for depth in [*range(max(depths)), *(range(-1, -max(depths), -1) if len(depths) > 1 else ())]:
            by_folder = self._by("".join(image.folders[depth:][:1]) for image in self._images)
            places.append(Place("the folder names", by_folder, depth=depth))
        return places

    @cached_property
    def _places_in_names(self) -> list[Place]:
        stems = [formats.stem(image.file.name) for image in self._images]
        places = [Place(FILE_NAMES, self._by(stems))]
        for words in (1, 2, 3):
            start = re.compile(rf"[^\W_]+(?:[\W_]+[^\W_]+){{{words - 1}}}(?![^\W_])")
            by_start = self._by(found[0] if (found := start.match(stem)) else "" for stem in stems)
            places.append(Place("the starts of the file names", by_start, ("patient", "case", "exam")))
        return places

    @cached_property
    def _later_words(self) -> list[Place]:
        """Where a study's number or date may follow the patient's id."""
        words = [re.split(r"[_ .]+", formats.stem(image.file.name)) for image in self._images]
        return [
            Place("the file names' later parts", self._by("".join(own[at : at + 1]) for own in words), ("exam", "date"))
            for at in (1, 2)
        ]

    @cached_property
    def _dicoms(self) -> list[Image]:
        def may_be_dicom(name: str) -> bool:
            return not formats.is_image_name(name) or name.lower().endswith((".dcm", ".dicom", ".ima"))

        return [image for image in self._images if may_be_dicom(image.file.name)]

    def _by(self, names: Iterable[str]) -> dict[str, set[Image]]:
        """The images by the keys of a name for each."""
        by_name = defaultdict(set)
        for image, name in zip(self._images, names):
            by_name[name].add(image)
        by_key: dict[str, set[Image]] = {}
        for name, images in by_name.items():
            for key in folder_keys.of_name(name) if name else ():
                by_key[key] = by_key[key] | images if key in by_key else images
        return by_key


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


def _read_header(image: Image) -> Header:
    from cxrtool.imaging import dicom

    try:
        return dicom.read_header(image.file.read())
    except UnreadableImage:
        return NO_HEADER
