"""What a survey of the sources has found."""

from dataclasses import dataclass, field

from cxrtool.sources.accounting import LeftOut, Mapped
from cxrtool.sources.candidates import Candidate


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    label_map: list[Mapped] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    rows: int = 0
    filtered_rows: int = 0
    filtered_files: int = 0
    decisions: list[str] = field(default_factory=list)
    labels_are_paths: bool = False
    assumes_folders: bool = False
    advice: list[str] = field(default_factory=list)

    def leave_out(self, source: str, file: str, kind: str, reason: str) -> None:
        self.left_out.append(LeftOut(source, file, kind, reason))
