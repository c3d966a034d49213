"""What an audit found, as it is stored."""

from cxrtool.records import Record
from cxrtool.statistics.confounds import Confound


class Findings(Record, frozen=True):
    dataset: str
    against: str | None
    duplicates: list[list[str]]  # The files of each group of near-duplicates.
    duplicate_pairs: int
    duplicates_across_classes: int
    overlap: list[list[str]]  # Pairs of a file here and one of the other dataset.
    overlapping_images: int
    patients_in_several_classes: dict[str, list[str]]
    confounds: list[Confound]
    shortcuts: dict[str, float]  # Balanced accuracies.
    findings: tuple[str, ...] = ()
