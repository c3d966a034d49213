"""What the user said about reading a dataset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.sources.source import Image


@dataclass(frozen=True)
class Choices:
    labels: Sequence[str] = ()
    file_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    where: Sequence[str] = ()
    map: Sequence[str] = ()
    classes: Sequence[str] = ()
    blank: str | None = None
    folder_labels: bool = False
    label_pattern: str | None = None
    patient_pattern: str | None = None
    separate_patients: bool = False

    def __post_init__(self) -> None:
        ways = {
            "--label-column": self.label_column,
            "--label-pattern": self.label_pattern,
            "--folder-labels": self.folder_labels,
        }
        if len(given := [option for option, value in ways.items() if value]) > 1:
            raise UsageError(f"{' and '.join(given)} each say where the labels are. Give only one of them.")
        if self.blank is not None and not self.blank.strip():
            raise UsageError("--blank needs the name of a class, as in --blank normal.")
        for option, pattern in (("--label-pattern", self.label_pattern), ("--patient-pattern", self.patient_pattern)):
            try:
                re.compile(pattern or "")
            except re.PatternError as error:
                raise UsageError(f"{option} {pattern}: not a regular expression ({error}).") from None

    @property
    def columns(self) -> dict[str, str]:
        named = {"file": self.file_column, "label": self.label_column, "patient": self.patient_column}
        return {role: column for role, column in named.items() if column}

    @property
    def labels_in_paths(self) -> bool:
        return self.folder_labels or bool(self.label_pattern)


def search_path(pattern: str, image: Image) -> str:
    """The first group, or else the whole match, in the file's name or failing that its path."""
    for text in (image.file.name, image.file.path, f"{image.source}/{image.file.path}"):
        if match := re.search(pattern, text):
            return match[min(1, match.re.groups)] or ""
    return ""
