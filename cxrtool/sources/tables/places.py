"""Where in a dataset ids may stand: the DICOM headers, each level of folders, and the parts of file names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cxrtool.imaging import formats
from cxrtool.imaging.header import NO_HEADER
from cxrtool.sources.headers import read_headers
from cxrtool.sources.source import Image
from cxrtool.sources.tables import folder_keys

FILE_NAMES = "the file names"
_HEADER_FIELDS = {  # With the roles of the columns that each may match, its own first.
    "patient": ("patient", "case", "id"),
    "accession": ("exam", "case", "id"),
    "study_id": ("exam",),
    "date": ("date",),
    "study": ("exam", "case", "id"),
    "series": ("exam", "id", "series"),
    "series_number": ("series",),
    "instance": ("id",),
}


@dataclass(frozen=True, eq=False)
class Place:
    """Somewhere that ids may stand, such as a level of folders or a field of the headers."""

    description: str
    images: dict[str, set[Image]]  # By key.
    roles: Sequence[str] = ("patient", "case", "exam", "series", "id", "date")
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


class Places:
    """Each group is indexed when it is first asked for."""

    def __init__(self, images: Sequence[Image], patient_of: Callable[[Image], str] | None) -> None:
        self._images, self._patient_of = images, patient_of

    @cached_property
    def outside_names(self) -> list[Place]:
        places = []
        if self._patient_of:
            by_pattern = self._by(map(self._patient_of, self._images))
            places.append(Place("the pattern for patients", by_pattern, ("patient", "case", "id"), is_sure=True))
        headers = read_headers(self._images)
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
    def in_names(self) -> list[Place]:
        stems = [formats.stem(image.file.name) for image in self._images]
        places = [Place(FILE_NAMES, self._by(stems))]
        for words in (1, 2, 3):
            start = re.compile(rf"[^\W_]+(?:[\W_]+[^\W_]+){{{words - 1}}}(?![^\W_])")
            by_start = self._by(found[0] if (found := start.match(stem)) else "" for stem in stems)
            places.append(Place("the starts of the file names", by_start, ("patient", "case", "exam", "series")))
        return places

    @cached_property
    def in_later_words(self) -> list[Place]:
        """Where a study's number or date may follow the patient's id."""
        words = [re.split(r"[_ .]+", formats.stem(image.file.name)) for image in self._images]
        return [
            Place(
                "the file names' later parts",
                self._by("".join(own[at : at + 1]) for own in words),
                ("exam", "series", "date"),
            )
            for at in (1, 2)
        ]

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
