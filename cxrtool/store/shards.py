"""HDF5 shards, and reading images from many of them as from one array."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.imaging.levels import to_16_bits

SHARD_FILE = "shard.h5"
SHARD_IMAGES = 128


def import_all() -> None:
    """Imports what the functions below would only when called."""
    import h5py  # noqa: F401


def write_shard(folder: Path, **arrays: Any) -> None:
    import h5py

    # Built in memory: HDF5 can crash on a full disk, where a plain write fails cleanly.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as shard:
        for name, values in arrays.items():
            shard.create_dataset(name, data=values, track_times=False)
    (folder / SHARD_FILE).write_bytes(buffer.getbuffer())


def count_arrays(path: Path) -> int:
    import h5py

    with h5py.File(path, "r", locking=False) as shard:
        return len(shard)


class Rows:
    """The arrays called `names` in each shard, joined along their first axis and stacked along a last one.

    Shards store arrays contiguously, so any image is one read at a known offset, and no file stays open.
    """

    def __init__(self, paths: Sequence[Path], names: Sequence[str]) -> None:
        import h5py

        self._shards = []
        lengths = []
        for path in paths:
            with h5py.File(path, "r", locking=False) as shard:
                arrays = [shard[name] for name in names]
                self._shards.append((str(path), arrays[0].dtype, [array.id.get_offset() for array in arrays]))
                lengths.append(len(arrays[0]))
                self.shape: tuple[int, ...] = (*arrays[0].shape[1:], len(names))
        self.dtype = np.result_type(*{dtype for _, dtype, _ in self._shards})
        self._starts = np.concatenate([[0], np.cumsum(lengths)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def bytes_for(self, count: int) -> int:
        return count * math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.shape), self.dtype)
        owners = np.searchsorted(self._starts, rows, "right") - 1
        for owner in set(owners.tolist()):
            path, dtype, offsets = self._shards[owner]
            plane = np.empty(self.shape[:-1], dtype)
            with open(path, "rb") as handle:
                for position in np.flatnonzero(owners == owner):
                    for channel, offset in enumerate(offsets):
                        handle.seek(offset + (rows[position] - self._starts[owner]) * plane.nbytes)
                        handle.readinto(plane.data)
                        result[position, ..., channel] = plane if dtype == self.dtype else to_16_bits(plane)
        return result


def in_batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
