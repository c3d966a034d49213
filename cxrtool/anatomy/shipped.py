"""Running a network that ships in the package, so that it needs no download and no Keras."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cxrtool.graphs.session import Session
from cxrtool.imaging.resize import to_square


@dataclass(frozen=True)
class ShippedNetwork:
    """Threads may share it."""

    file: str
    side: int

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.file)

    def logits(self, image: np.ndarray) -> np.ndarray:
        """`(channels, h, w)` for a float32 image of any size."""
        return self._session(to_square(image, self.side)[None, None])[0][0]

    @cached_property
    def _session(self) -> Session:
        return Session(self.path.read_bytes(), may_use_gpu=False)
