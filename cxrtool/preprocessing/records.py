"""What is stored of a preprocessor."""

from cxrtool.records import Record
from cxrtool.settings import Settings


class InputRecord(Record, frozen=True):
    """A preprocessor as it is stored, before a fold has fitted anything."""

    method: str
    version: int | str  # For the user's own method, its file's hash.
    parameters: Settings
    size: int
    modes: tuple[int, ...]


class Normalisation(Record, frozen=True):
    """Each mode's statistics over a fold's training images."""

    mean: list[float]
    deviation: list[float]
