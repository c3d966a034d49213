"""What became of the files and labels that were found."""

import msgspec

from cxrtool.records import Record

# Each kind of exclusion, as it reads after "left out 3".
LEFT_OUT = {
    "unreadable": "as unreadable",
    "unread format": "in a format that cxrtool does not read",
    "conflicting labels": "with conflicting labels",
    "blank label": "with a blank label",
    "undecided label": "that nobody has labelled yet",
    "no row": "without a row in the table",
    "no file": "of the table's rows without a file",
    "no class": "without a class in their path",
    "view": "for the view in their DICOM header",
    "no slice": "as scouts, dose screens or reports",
    "reformat": "as reformats of a scan",
    "blank slice": "as blank slices of a volume",
    "duplicate": "identical to another image",
    "version": "as second versions of other images",
    "mask": "as masks",
}


class LeftOut(Record, frozen=True):
    source: str
    file: str
    kind: str
    reason: str


class Mapped(Record, frozen=True):
    label: str
    files: int
    went_to: str | None = msgspec.field(name="class")
