"""The pictures in one file."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cxrtool.imaging.header import Header


@dataclass(frozen=True)
class Frames:
    """Each is decoded when it is asked for, so that a volume is in memory only once."""

    count: int
    read: Callable[[int], tuple[np.ndarray, Header]]  # A volume's slices run from head to foot.
    is_mask: bool | None = None  # If the file as a whole says so.
