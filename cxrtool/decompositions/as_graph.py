"""Decompositions as steps of an ONNX graph. What OpenCV or PyWavelets does for arrays is written out here."""

from collections.abc import Callable

import numpy as np
import pywt

from cxrtool.decompositions import ewt, gaussian, homomorphic
from cxrtool.decompositions.method import Method
from cxrtool.decompositions.registry import METHODS
from cxrtool.errors import Unconvertible
from cxrtool.graphs.control import each_row
from cxrtool.graphs.values import Array, apply

_LEVELS = 256


def require_graph_for(name: str) -> None:
    if name not in _METHODS:
        raise Unconvertible(f"its input, {METHODS[name].about if name in METHODS else name}")


def decomposed(images: Array, method: Method) -> Array:
    """From `(N, S, S)` to `(N, S, S, C)`."""
    return _METHODS[method.name](images, **method.parameters)


def _gaussian(images: Array, sigma: float) -> Array:
    # Blurring lines that each run across the picture shows what becomes of each row.
    size = images.shape[1]
    lines = np.eye(size, dtype=np.float32)[..., None].repeat(2, -1)
    blur = gaussian.gaussian(lines, sigma=sigma)[:, :, 0, 0].T
    return (blur @ images @ blur.T)[..., None]


def _dwt(images: Array, wavelet: str, levels: int, orientations: bool) -> Array:
    size = images.shape[1]
    bands: list[Array] = []
    down = up = np.eye(size, dtype=np.float32)  # From the pixels of one axis to a level's approximation, and back.
    for _ in range(levels):
        length = len(down)
        down, detail = pywt.dwt(down, wavelet, axis=0)
        units = np.eye(len(down), dtype=np.float32)
        high = up @ pywt.idwt(None, units, wavelet, axis=0)[:length] @ detail
        up = up @ pywt.idwt(units, None, wavelet, axis=0)[:length]
        low = up @ down
        apart = [rows @ images @ columns.T for rows, columns in ((high, low), (low, high), (high, high))]
        bands[:0] = apart if orientations else [apart[0] + apart[1] + apart[2]]
    return np.stack([low @ images @ low.T, *bands], -1)


def _homomorphic(images: Array, clahe: bool, clip_limit: float, tiles: int, filter: bool, **gains: float) -> Array:
    images = images.clip(0, 1)
    if clahe:
        levels = np.rint(255 * images).astype(np.int64)
        images = each_row(lambda image: [_clahe(image, clip_limit, tiles)], levels)[0] / np.float32(255)
    return (homomorphic.filtered(images, **gains) if filter else images)[..., None]


def _clahe(levels: Array, clip_limit: float, tiles: int) -> Array:
    """With OpenCV's rounding."""
    size = levels.shape[0]
    side = -(-size // tiles)
    mirrored, tile_of = np.pad(np.arange(size), (0, side * tiles - size), "reflect"), np.arange(side * tiles) // side
    bins = levels[mirrored][:, mirrored] + _LEVELS * (tiles * tile_of[:, None] + tile_of)
    zeros, ones = np.zeros(tiles**2 * _LEVELS, np.int64), np.ones((side * tiles) ** 2, np.int64)
    counts = apply("ScatterElements", zeros, bins.reshape(-1), ones, reduction="add").reshape(-1, _LEVELS)

    clipped = np.minimum(counts, max(1, int(clip_limit * side**2 / _LEVELS)))
    excess, every = (counts - clipped).sum(1, keepdims=True), np.arange(_LEVELS)
    gap = _LEVELS // np.maximum(excess % _LEVELS, 1)
    counts = clipped + excess // _LEVELS + ((every % gap == 0) & (every // gap < excess % _LEVELS))
    tables = np.rint(counts.cumsum(1).astype(np.float32) * (np.float32(255) / np.float32(side**2))).reshape(-1)

    places = np.arange(size, dtype=np.float32) * (1 / np.float32(side)) - 0.5
    before, after = ((np.floor(places) + step).astype(int).clip(0, tiles - 1) for step in (0, 1))
    share = places - np.floor(places)

    def across(rows: np.ndarray) -> Array:
        left, right = (tables.take(levels + _LEVELS * (tiles * rows[:, None] + own)) for own in (before, after))
        return left * (1 - share) + right * share

    return np.rint(across(before) * (1 - share)[:, None] + across(after) * share[:, None])


_METHODS: dict[str, Callable[..., Array]] = {
    "raw": lambda images: images[..., None],
    "ewt": ewt.ewt,
    "gaussian": _gaussian,
    "dwt": _dwt,
    "homomorphic": _homomorphic,
}
