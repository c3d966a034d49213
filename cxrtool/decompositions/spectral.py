"""Filtering in the frequency domain, by gains that are the same for a frequency and its negative on each axis."""

from functools import lru_cache
from typing import Any

import numpy as np

_MOST_FOR_MATRICES = 128  # Pixels a side. Their cost grows with its cube, and yet they are the faster up to here.


def frequencies(length: int) -> np.ndarray:
    """In cycles per image, laid out as `rfft` is."""
    return np.arange(length // 2 + 1)


def filtered(images: Any, gains: np.ndarray) -> list[Any]:
    """Images `(N, H, W)` under each of the gains, which are given at the `frequencies` of the rows and the columns."""
    if isinstance(images, np.ndarray) and max(images.shape[1:]) > _MOST_FOR_MATRICES:
        return _by_fft(images, gains)
    return _by_matrices(images, gains)


def _by_matrices(images: Any, gains: np.ndarray) -> list[Any]:
    """This also serves an ONNX graph."""
    (down, row_frequencies), (across, column_frequencies) = map(_waves, images.shape[1:])
    spectrum, results = down @ images @ across.T, []
    for gain in gains[:, row_frequencies][:, :, column_frequencies]:
        rows, columns = _used(gain.any(1)), _used(gain.any(0))
        results.append(down[:rows].T @ (spectrum[:, :rows, :columns] * gain[:rows, :columns]) @ across[:columns])
    return results


def _by_fft(images: np.ndarray, gains: np.ndarray) -> list[np.ndarray]:
    from scipy import fft

    height, width = images.shape[1:]
    spectrum, results = fft.rfft2(images), []
    for gain in gains[:, np.minimum(np.arange(height), np.arange(height, 0, -1))]:
        used = _used(gain.any(0))
        columns = fft.ifft(spectrum[..., :used] * gain[:, :used], axis=1, overwrite_x=True)
        results.append(fft.irfft(columns, width, overwrite_x=True))
    return results


def _used(passes: np.ndarray) -> int:
    """A low band stops most frequencies, which then need no transform."""
    return int(np.flatnonzero(passes).max(initial=0)) + 1


@lru_cache(8)
def _waves(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal cosines and sines as rows, from the slowest to the fastest, and the frequency of each."""
    order = np.arange(length)
    cycles = (order + 1) // 2
    angles = 2 * np.pi * np.outer(cycles, order) / length
    waves = np.where(((order % 2 == 0) & (order > 0))[:, None], np.sin(angles), np.cos(angles))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32), cycles
