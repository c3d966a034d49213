"""What is stored about a dataset beside its pixels."""

from typing import NotRequired, TypedDict

from cxrtool.imaging.formats import Window
from cxrtool.records import Record
from cxrtool.sources.accounting import LeftOut, Mapped

UNUSED = -1  # In place of a label, or of a finding's cell, that is no part of a study.


class Shard(Record, frozen=True):
    key: str
    count: int
    balanced: bool
    pixels: str  # A hash of its images alone.


class ClassCount(Record, frozen=True):
    images: int
    patients: int
    unknown: int  # Images without a patient id.
    balanced: int  # Images in balanced shards.
    ignored: int = 0  # Images in which this finding is ignored.
    scans: int = 0


class DatasetRecord(Record, frozen=True):
    classes: list[str]
    size: int
    window: Window
    shards: list[Shard]
    content: str  # A hash of the images, their labels and their names.
    origins: dict[str, str]  # Where each source was.
    beyond_per_class: int
    patients: int
    counts: dict[str, ClassCount]
    left_out: list[LeftOut]
    label_map: list[Mapped]
    tables: list[str]
    rows: int
    filtered_rows: int
    # Format 1 does not require the rest.
    filtered_files: int | None = None
    ct_slices: int | None = None
    decisions: tuple[str, ...] = ()  # Sentences on where the labels and the patient ids came from.
    cautions: tuple[str, ...] = ()  # Sentences on pixels that were not what their headers declared.
    is_multi_label: bool = False  # The classes are then findings, of which an image has any number.
    scans: int = 0  # Unless it is 0, every image is a slice of one.
    is_labelled_by_scan: bool = False  # All slices of a scan then have its label, whatever each of them shows.

    @property
    def smallest_unit(self) -> str:
        """That a split may deal."""
        return "scan" if self.scans else "image"


class Samples(TypedDict):
    """A value of each field for every image. It is a dict, so that users can hand it to a data frame."""

    source: list[str]
    file: list[str]
    label: list[str]  # Findings are joined by |.
    ignored: NotRequired[list[str]]  # The findings that count neither as present nor as absent.
    scan: NotRequired[list[str]]  # Its name. A scan's slices follow each other, from head to foot.
    split: list[str]  # The dataset's own mark: train, val, test or none.
    patient: list[str]
    ids: list[list[tuple[str, str]]]  # All the ids known for its picture, as scope and id.
    sex: NotRequired[list[str]]
    group: list[int]  # Equal for images that may be of one person.
    width: list[int]
    height: list[int]
    format: list[str]
    bytes: list[int]
