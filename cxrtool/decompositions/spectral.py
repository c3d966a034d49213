"""Filtering in the frequency domain, by gains that are the same for a frequency and its negative on each axis."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

_MOST_FOR_MATRICES = 64  # Pixels a side. Their cost grows with its cube, and yet they are the faster up to here.


def frequencies(length: int) -> np.ndarray:
    """In cycles per image, laid out as `rfft` is."""
    return np.arange(length // 2 + 1)


class Filters:
    """For images of one shape. `gains` `(K, rows, columns)` are given at the `frequencies` of the two axes."""

    def __init__(self, gains: np.ndarray, height: int, width: int) -> None:
        self._gains, self._shape = gains.astype(np.float32), (height, width)

    def __call__(self, images: Any) -> Any:
        """From `(N, H, W)` to `(N, H, W, K)`, for an array or for a graph."""
        if not isinstance(images, np.ndarray):
            return np.stack([rows @ across for rows, across in self._factors(images)], -1)
        results = np.empty((len(self._gains), *images.shape), np.float32)
        if max(self._shape) > _MOST_FOR_MATRICES:
            self._by_fft(images, results)
        else:
            for result, (rows, across) in zip(results, self._factors(images)):
                np.matmul(rows, across, out=result)
        return np.moveaxis(results, 0, -1)

    def _factors(self, images: Any) -> Iterator[tuple[Any, np.ndarray]]:
        """For each gain, two matrices whose product is the filtered image."""
        down, across = map(_waves, self._shape)
        spectrum = down.rows @ images @ across.columns
        for band in self._bands:
            rows, columns = band.shape
            yield down.columns[:, :rows] @ (spectrum[:, :rows, :columns] * band), across.rows[:columns]

    @cached_property
    def _bands(self) -> list[np.ndarray]:
        """Each gain at the waves that it lets pass."""
        down, across = (_waves(side).frequencies for side in self._shape)
        return [
            gain[np.ix_(down[down < _used(gain.any(1))], across[across < _used(gain.any(0))])] for gain in self._gains
        ]

    def _by_fft(self, images: np.ndarray, results: np.ndarray) -> None:
        from scipy import fft

        (height, width), spectrum = self._shape, fft.rfft2(images)
        folded = np.minimum(np.arange(height), np.arange(height, 0, -1))
        for result, gain in zip(results, self._gains):
            used = _used(gain.any(0))
            columns = fft.ifft(spectrum[..., :used] * gain[folded, :used], axis=1, overwrite_x=True)
            result[:] = fft.irfft(columns, width, overwrite_x=True)


def _used(passes: np.ndarray) -> int:
    """A low band stops most frequencies, which then need no transform."""
    return int(np.flatnonzero(passes).max(initial=0)) + 1


class _Waves(NamedTuple):
    """Orthonormal cosines and sines, from the slowest to the fastest."""

    rows: np.ndarray
    columns: np.ndarray  # The same, transposed in memory, where it multiplies faster.
    frequencies: np.ndarray


@lru_cache(8)
def _waves(length: int) -> _Waves:
    order = np.arange(length)
    cycles = (order + 1) // 2
    angles = 2 * np.pi * np.outer(cycles, order) / length
    waves = np.where(((order % 2 == 0) & (order > 0))[:, None], np.sin(angles), np.cos(angles))
    rows = (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)
    return _Waves(rows, rows.T.copy(), cycles)
