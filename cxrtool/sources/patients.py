"""Everything that says whose an image is, from its rows and its path."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from cxrtool.imaging import formats
from cxrtool.sources import vocabulary
from cxrtool.sources.catalogue import NAMING_SCHEMES, NamingScheme
from cxrtool.sources.source import Image, Source
from cxrtool.sources.tables.folder_keys import numbered_role
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table

_ROBOFLOW = r"(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+"
_ALTERED = r"(?:[ _-]+(?:aug|augmented|h?flip|flipped|mirror|mirrored|rot|rotated|copy)[ _-]?\d*)+"
_COPY = re.compile(rf"(.+?)(?:{_ROBOFLOW}|{_ALTERED})+", re.IGNORECASE)
_PATIENT_FILE = re.compile(r"(?:patient|subject)[ _-]?\d+", re.IGNORECASE)
_VIEWER_FILE = re.compile(r"(IM-\d{4})(?:-\d{4})+")


class Kind(Enum):
    """The surest come first."""

    STATED = auto()  # A patient id where the user said that it is.
    PATIENT = auto()  # One where such ids usually are, which may yet be a placeholder or name an image.
    PUBLIC = auto()  # A public set's, which means the same person everywhere.
    NAMED = auto()  # A name such as patient7: the patient id, unless there is a better one.
    CASE = auto()  # A case number, which is a patient's or an examination's.
    ORIGINAL = auto()  # The name of the file that this is an altered copy of.
    EXAM = auto()  # One examination, and so one person.
    NEIGHBOUR = auto()  # A small folder or series, which is probably one person.


@dataclass(frozen=True, slots=True)
class Clue:
    kind: Kind
    origin: str  # Such as "the column mrn".
    value: str


class PathClues:
    """Some names mean a patient only in the company of others."""

    def __init__(self, source: Source) -> None:
        stems = [formats.stem(image.file.name) for image in source.images]
        self._original_of = {stem: match[1] for stem in stems if (match := _COPY.fullmatch(stem))}
        self._originals = set(self._original_of.values())
        originals = {self._original_of.get(stem, stem) for stem in stems}
        self._schemes = [
            scheme for scheme in NAMING_SCHEMES if not scheme.beside or any(map(scheme.beside.match, originals))
        ]

    def of(self, image: Image) -> Iterator[Clue]:
        stem = formats.stem(image.file.name)
        stem = self._original_of.get(stem, stem)
        if stem in self._originals:
            yield Clue(Kind.ORIGINAL, "the names of altered copies", stem)
        public = [clue for scheme in self._schemes if (clue := _public(scheme, stem, image))]
        yield from public
        if match := _PATIENT_FILE.match(stem):
            yield Clue(Kind.NAMED, "the file names", match[0])
        if not public and (match := _VIEWER_FILE.fullmatch(stem)):
            yield Clue(Kind.NEIGHBOUR, "a viewer's series numbers", "/".join([*image.folders, match[1]]))
        yield from _of_folders(image.folders)


def of_row(table: Table, row: Row, stated: str | None) -> Iterator[Clue]:
    roles = table.roles
    kinds = {
        **dict.fromkeys(roles.patients, Kind.PATIENT),
        **dict.fromkeys(roles.cases, Kind.CASE),
        **dict.fromkeys(roles.exams, Kind.EXAM),
    }
    for column, kind in kinds.items():
        if value := table.value(row, column):
            yield Clue(Kind.STATED if column == stated else kind, f"the column {column}", value)
    if above := table.id_above.get(id(row)):
        yield Clue(Kind.NEIGHBOUR, "the id above their blank cells", f"{table.name}/{above}")


def _public(scheme: NamingScheme, stem: str, image: Image) -> Clue | None:
    match = scheme.pattern.fullmatch(stem.partition(".")[0])
    if not match or (scheme.beside and image.file.name.lower().endswith(".dcm")):
        return None
    return Clue(Kind.PUBLIC, f"{scheme.title} file names", f"{scheme.prefix}-{match[1].lstrip('0')}")


def _of_folders(folders: Sequence[str]) -> Iterator[Clue]:
    # The deepest, as MIMIC files p10000032 under p10.
    if patient := next((name for name in reversed(folders) if numbered_role(name) == "patient"), None):
        yield Clue(Kind.NAMED, "the folder names", patient)
        return
    for depth, name in enumerate(folders[1:], 2):
        if numbered_role(name) or (any(map(str.isdigit, name)) and not vocabulary.words(name) and len(name) > 1):
            yield Clue(Kind.NEIGHBOUR, "numbered folders", "/".join(folders[:depth]))
