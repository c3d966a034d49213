"""What fitting is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cxrtool.errors import CxrError
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.splitting.dealing import deal, inner_folds
from cxrtool.statistics.pooling import Pooling
from cxrtool.target import Target
from cxrtool.training.heads.head import Head
from cxrtool.training.recipe import Recipe
from cxrtool.training.schedule import Epoch
from cxrtool.training.search import Trial

if TYPE_CHECKING:
    from cxrtool.backends.network import KerasNetwork


@dataclass(frozen=True)
class Lesson:
    """One fold's training images. Nothing in it says which images are tested."""

    recipe: Recipe
    trust: tuple[str, ...]
    components: ComponentCache
    target: Target
    rows: np.ndarray
    labels: np.ndarray  # These two have a value for each of `rows`.
    groups: np.ndarray
    seed: tuple[int, ...]

    @property
    def is_by_scan(self) -> bool:
        return self.components.dataset.record.is_labelled_by_scan

    @property
    def scans(self) -> np.ndarray:
        return self.components.dataset.scans[self.rows]

    def at(self, positions: np.ndarray) -> Lesson:
        return replace(self, rows=self.rows[positions], labels=self.labels[positions], groups=self.groups[positions])

    def inner_folds(self, whole_scans: bool = False) -> np.ndarray:
        # A class with a single patient cannot be split by patient. The test fold stays untouched either way.
        for groups in (self.groups, self.scans, *[self.rows] * (not whole_scans)):
            if (folds := inner_folds(self.target, self.labels, groups, 3, self.seed)) is not None:
                return folds
        unit = "scans" if whole_scans else "images"
        raise CxrError(f"{self.recipe.model} needs two {unit} of every class in each training fold. Use more --folds.")

    def set_aside(self, share: float) -> np.ndarray:
        """Which of the rows are kept for validation."""
        parts = deal(self.target, self.labels, self.groups, [1 - share, share], self.seed)
        if parts is None:
            raise CxrError(
                "A class has too few patients to set some aside for validation inside a training fold. "
                "Use more --folds, or --set validation=0 and no search."
            )
        return parts == 1


@dataclass(frozen=True)
class Fitted:
    preprocessor: Preprocessor
    parameters: int
    network: KerasNetwork | None = None
    save_network: Callable[[Path], None] | None = None
    head: Head | None = None
    other_heads: Mapping[str, Head] = field(default_factory=dict)  # Scored beside it, and not kept.
    history: tuple[Epoch, ...] = ()
    search: tuple[Trial, ...] = ()
    precision: str = "float32"
    pooling: Pooling | None = None  # Where the labels are of scans.
