"""What the user said about reading a dataset."""

import re
from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.options import option


@dataclass(frozen=True)
class Choices:
    labels: tuple[str, ...] = option((), "A CSV, TSV, text or xlsx table, on disk or inside a source.", metavar="TABLE")
    file_column: str | None = option(None, "The table's column of file names.", metavar="COL")
    label_column: str | None = option(None, "The table's column of labels.", metavar="COL")
    patient_column: str | None = option(None, "The table's column of patient ids.", metavar="COL")
    where: tuple[str, ...] = option((), "Keep only these rows. Also COL!=A.", metavar="COL=A,B")
    map: tuple[str, ...] = option((), "Rename or merge labels. * stands for any text.", metavar="OLD=NEW")
    classes: tuple[str, ...] = option((), "Keep only these classes.", metavar="A,B", commas=True)
    blank: str | None = option(None, "The label of rows whose label is blank.", metavar="LABEL", shown="leave them out")
    folder_labels: bool = option(False, "The folders are the classes, whatever their names and tables say.")
    label_pattern: str | None = option(None, "Finds the label in a file's name or path.", metavar="REGEX")
    patient_pattern: str | None = option(None, "Finds the patient id in a file's name or path.", metavar="REGEX")
    separate_patients: bool = option(False, "Equal ids in different sources are different people.")

    def __post_init__(self) -> None:
        ways = {
            "--label-column": self.label_column,
            "--label-pattern": self.label_pattern,
            "--folder-labels": self.folder_labels,
        }
        if len(given := [flag for flag, value in ways.items() if value]) > 1:
            raise UsageError(f"{' and '.join(given)} each say where the labels are. Give only one of them.")
        if self.blank is not None and not self.blank.strip():
            raise UsageError("--blank needs the name of a class, as in --blank normal.")
        for flag, pattern in (("--label-pattern", self.label_pattern), ("--patient-pattern", self.patient_pattern)):
            try:
                re.compile(pattern or "")
            except re.PatternError as error:
                raise UsageError(f"{flag} {pattern}: not a regular expression ({error}).") from None

    @property
    def columns(self) -> dict[str, str]:
        named = {"file": self.file_column, "label": self.label_column, "patient": self.patient_column}
        return {role: column for role, column in named.items() if column}

    @property
    def labels_in_paths(self) -> bool:
        return self.folder_labels or bool(self.label_pattern)
