"""What the user said about reading a dataset."""

import re
from dataclasses import dataclass
from enum import StrEnum

from cxrtool.errors import UsageError
from cxrtool.options import option
from cxrtool.sources.vocabulary import is_no_finding


class State(StrEnum):
    """What a finding's cell counts as."""

    PRESENT = "present"
    ABSENT = "absent"
    IGNORED = "ignored"


_STATES = {
    **dict.fromkeys(("present", "positive", "1", "ones"), State.PRESENT),
    **dict.fromkeys(("absent", "negative", "0", "zeros"), State.ABSENT),
    **dict.fromkeys(("ignore", "ignored"), State.IGNORED),
}


@dataclass(frozen=True)
class Choices:
    labels: tuple[str, ...] = option(
        (), "A table of labels or patient ids, as text or a spreadsheet. It may lie inside a source.", metavar="TABLE"
    )
    file_column: str | None = option(
        None, "The table's column of file names, if cxrtool does not find it.", metavar="COL"
    )
    label_column: tuple[str, ...] = option(
        (),
        "The table's column of labels. If each class or finding has a column of its own, name them all.",
        metavar="COL",
    )
    multi_label: bool = option(False, "Let an image have several findings at once, as in NIH or CheXpert.")
    uncertain: str | None = option(
        None,
        "With --multi-label, what an uncertain cell (-1) counts as.",
        metavar="present|absent|ignore",
        shown="ignore",
    )
    patient_column: str | None = option(
        None, "The table's column of patient ids, if cxrtool does not find it.", metavar="COL"
    )
    where: tuple[str, ...] = option(
        (),
        "Keep only the table's rows whose column COL holds A or B. COL!=A leaves rows out. "
        "For DICOM files, ViewPosition=PA,AP works without such a column.",
        metavar="COL=A,B",
    )
    map: tuple[str, ...] = option(
        (),
        "Rename the label OLD, in which * stands for any text. Labels with the same new name become one class.",
        metavar="OLD=NEW",
    )
    classes: tuple[str, ...] = option((), "Keep only these classes.", metavar="A,B", commas=True)
    blank: str | None = option(
        None,
        "The label to give rows that have none. With --multi-label, it is present, absent or ignore.",
        metavar="LABEL",
        shown="leave them out, or absent with --multi-label",
    )
    folder_labels: bool = option(
        False, "Take the folders as the classes, even if their names or a table suggest otherwise."
    )
    label_pattern: str | None = option(
        None, "A regular expression whose first group finds the label in a file's name or path.", metavar="REGEX"
    )
    patient_pattern: str | None = option(
        None, "A regular expression whose first group finds the patient id in a file's name or path.", metavar="REGEX"
    )
    separate_patients: bool = option(False, "Treat equal patient ids in different sources as different people.")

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
        if self.uncertain and not self.multi_label:
            raise UsageError("--uncertain applies only with --multi-label. For one label, use --map=-1=CLASS.")
        if self.multi_label:
            _state("--uncertain", self.uncertain)
            _state("--blank", self.blank)
        for flag, pattern in (("--label-pattern", self.label_pattern), ("--patient-pattern", self.patient_pattern)):
            try:
                re.compile(pattern or "")
            except re.PatternError as error:
                raise UsageError(f"{flag} {pattern}: not a regular expression ({error}).") from None

    @property
    def columns(self) -> dict[str, str]:
        quoted = ",".join('"' + name.replace('"', '""') + '"' for name in self.label_column)
        label = self.label_column[0] if len(self.label_column) == 1 else quoted
        named = {"file": self.file_column, "label": label, "patient": self.patient_column}
        return {role: column for role, column in named.items() if column}

    @property
    def labels_in_paths(self) -> bool:
        return self.folder_labels or bool(self.label_pattern)

    @property
    def when_uncertain(self) -> State:
        return _state("--uncertain", self.uncertain) or State.IGNORED

    @property
    def when_blank(self) -> State:
        return _state("--blank", self.blank) or State.ABSENT


def _state(flag: str, word: str | None) -> State | None:
    if word is None:
        return None
    if word.lower() not in _STATES and not is_no_finding(word):
        raise UsageError(f"{flag} {word}: with --multi-label, choose present, absent or ignore.")
    return _STATES.get(word.lower(), State.ABSENT)
