"""A trained fold as it is stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cxrtool.preprocessing.records import Normalisation
from cxrtool.records import Record
from cxrtool.statistics.pooling import Pooling
from cxrtool.store.entry import Entry
from cxrtool.training.schedule import Epoch
from cxrtool.training.search import Trial

RECORD_FILE, SCORES_FILE, HEAD_FILE, NETWORK_FILE = "fold.json", "scores.npz", "head.npz", "network.keras"
OWN_SCORES = "probabilities"


class FoldInput(Record, frozen=True):
    """What a fold fitted besides its weights."""

    modes: tuple[int, ...]
    normalisation: Normalisation | None
    pooling: Pooling | None = None  # Where the labels are of scans.


class FoldRecord(FoldInput, frozen=True, kw_only=True):
    history: tuple[Epoch, ...]
    training_images: int
    parameters: int
    threads: int
    device: str
    seconds: float
    versions: dict[str, str]  # Of the software.
    precision: str = "float32"
    search: tuple[Trial, ...] = ()


@dataclass(frozen=True)
class Fold:
    entry: Entry

    @cached_property
    def record(self) -> FoldRecord:
        return self.entry.read(RECORD_FILE, FoldRecord)

    def scores(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The test rows, and their probabilities: under OWN_SCORES, and under the name of each other head."""
        with np.load(self.entry.file(SCORES_FILE)) as stored:
            probabilities = dict(stored)
        return probabilities.pop("rows"), probabilities
