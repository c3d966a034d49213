"""The features that a head is fitted on. They may be larger than the memory, so they are read in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.store.shards import in_batches

_MOST_RESIDENT_BYTES = 400 * 2**20
_BATCH = 512


class Batch(NamedTuple):
    positions: np.ndarray
    centred: np.ndarray


@dataclass(frozen=True)
class FeatureRows:
    count: int
    blocks: Callable[[np.ndarray], Sequence[np.ndarray]]  # From positions to each backbone's features.

    @cached_property
    def mean(self) -> np.ndarray:
        return np.sum([np.hstack(self.blocks(own)).sum(0, dtype=float) for own in self._positions()], 0) / self.count

    @cached_property
    def deviations(self) -> list[np.ndarray]:
        """For each block."""
        squares = np.sum([np.square(batch.centred).sum(0, dtype=float) for batch in self], 0)
        return np.split(np.sqrt(squares / self.count), np.cumsum(self._widths)[:-1])

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._resident or self._read())

    def _read(self) -> Iterator[Batch]:
        mean = self.mean.astype(np.float32)
        for positions in self._positions():
            features = np.hstack(self.blocks(positions))
            yield Batch(positions, np.subtract(features, mean, out=features))

    def _positions(self) -> Iterator[np.ndarray]:
        return in_batches(np.arange(self.count), _BATCH)

    @cached_property
    def _resident(self) -> list[Batch]:
        return list(self._read()) if 4 * self.count * sum(self._widths) <= _MOST_RESIDENT_BYTES else []

    @cached_property
    def _widths(self) -> list[int]:
        return [block.shape[1] for block in self.blocks(np.arange(1))]
