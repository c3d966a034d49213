"""Everything that says whose an image is, from its rows and its path."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from cxrtool.imaging import formats
from cxrtool.sources import layout, vocabulary
from cxrtool.sources.catalogue import NAMING_SCHEMES, NamingScheme
from cxrtool.sources.placeholders import is_date
from cxrtool.sources.source import Image, Source
from cxrtool.sources.spelling import id_key
from cxrtool.sources.tables.folder_keys import numbered_role
from cxrtool.sources.tables.matching import Joined
from cxrtool.sources.tables.roles import Row

_ROBOFLOW = r"(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+"
_ALTERATIONS = "aug|augmented|[hv]?flip|flipped|mirror|mirrored|rot|rotated|copy|thumb|thumbnail|small|resized|cropped"
_ALTERED = rf"(?:[ _-]+(?:{_ALTERATIONS})[ _-]?\d*)"
_COPY = re.compile(rf"(.+?)(?:{_ROBOFLOW}|{_ALTERED})+", re.IGNORECASE)
_NAMED_PATIENT = re.compile(r"(?<![a-z])(?:patient|subject)[ _-]?\d+|^sub-[a-z]*\d+", re.IGNORECASE)
_LONG_NUMBER_AND_COUNT = re.compile(r"(\d{8})_\d{3}")
_VIEWER_FILE = re.compile(r"(IM-\d{4})(?:-\d{4})+")
_MOST_VERSIONS = 6
_PERSONAL_WORDS = {"patient", "subject", "study", "series", "exam"}


class Kind(Enum):
    """The surest come first."""

    STATED = auto()  # A patient id where the user said that it is.
    PATIENT = auto()  # One where such ids usually are, which may yet be a placeholder or name an image.
    PUBLIC = auto()  # A public set's, which means the same person everywhere.
    NAMED = auto()  # A name such as patient7: the patient id, unless there is a better one.
    CASE = auto()  # A case number, which is a patient's or an examination's.
    ORIGINAL = auto()  # What a file's name shares with its altered copies or follow-ups, in any dataset.
    EXAM = auto()  # One examination, and so one person.
    ALIAS = auto()  # A numbered folder's or a patient's name, which may be one person's wherever it stands.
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
        namesakes = Counter(stems)
        for stem, image in zip(stems, source.images):
            if 1 < namesakes[stem] <= _MOST_VERSIONS and any(map(vocabulary.names_processing, image.folders[1:])):
                self._originals.add(stem)
        self._numbered = _numbered_folders({folder for image in source.images for folder in image.folders[1:]})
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
        if match := _NAMED_PATIENT.search(stem):
            yield Clue(Kind.NAMED, "the file names", match[0])
        if not public and (match := _LONG_NUMBER_AND_COUNT.fullmatch(stem)) and not is_date(match[1]):
            yield Clue(Kind.ORIGINAL, "the number that starts their names", match[1])
        if not public and (match := _VIEWER_FILE.fullmatch(stem)):
            yield Clue(Kind.NEIGHBOUR, "a viewer's series numbers", "/".join([*image.folders, match[1]]))
        yield from self._of_folders(image.folders)

    def _of_folders(self, folders: Sequence[str]) -> Iterator[Clue]:
        for name in reversed(folders):  # The deepest, as MIMIC files p10000032 under p10.
            if patient := _patient_in(name):
                yield Clue(Kind.NAMED, "the folder names", patient)
                return
        numbered = [depth for depth, name in enumerate(folders) if depth and name in self._numbered]
        if numbered:
            yield Clue(Kind.ALIAS, "the names of numbered folders", folders[numbered[0]])
        for depth in numbered:
            kind = Kind.EXAM if numbered_role(folders[depth]) else Kind.NEIGHBOUR
            yield Clue(kind, "numbered folders", "/".join(folders[: depth + 1]))


def of_row(joined: Joined, row: Row, stated: str | None) -> Iterator[Clue]:
    table, roles = joined.table, joined.table.roles
    kinds = {
        **dict.fromkeys(roles.patients, Kind.PATIENT),
        **dict.fromkeys(roles.cases, Kind.CASE),
        **dict.fromkeys((*roles.exams, *roles.aliases), Kind.EXAM),
    }
    for column, kind in kinds.items():
        if value := table.value(row, column):
            yield Clue(Kind.STATED if column == stated else kind, f"the column {column}", value)
    for column in (*table.repeating_ids, *(column for column in roles.ids if column in joined.key_columns)):
        if value := table.value(row, column):  # Another table counts its own rows.
            yield Clue(Kind.NEIGHBOUR, f"the column {column}", f"{table.name}/{id_key(value)}")
    if above := table.id_above.get(id(row)):
        yield Clue(Kind.NEIGHBOUR, "the id above their blank cells", f"{table.name}/{above}")


def _public(scheme: NamingScheme, stem: str, image: Image) -> Clue | None:
    match = scheme.pattern.fullmatch(stem.partition(".")[0])
    if not match or (scheme.beside and image.file.name.lower().endswith(".dcm")):
        return None
    return Clue(Kind.PUBLIC, f"{scheme.title} file names", f"{scheme.prefix}-{match[1].lstrip('0')}")


@lru_cache(4096)
def _patient_in(folder: str) -> str:
    if numbered_role(folder) == "patient":
        return folder
    match = _NAMED_PATIENT.search(folder)
    return match[0] if match else ""


def _numbered_folders(names: set[str]) -> set[str]:
    """Those that are one of a series, and no classes, batches or hospitals."""
    by_form = defaultdict(set)
    for name in names:
        by_form[layout.without_numbers(name)].add(name)
    found = set()
    for form, alike in by_form.items():
        is_batch = vocabulary.names_origin(form) and _PERSONAL_WORDS.isdisjoint(vocabulary.words(form))
        if len(alike) >= (6 if form == "#" else 3) and not (
            is_batch or vocabulary.names_grade(form) or "image" in form
        ):
            found |= alike
    return found | {name for name in names if numbered_role(name)}
