"""The arithmetic of cxrtool's own layers. `ops` is `keras.ops`, or NumPy for arrays and for a graph's values."""

from typing import Any

import numpy as np


def haar(ops: Any, images: Any) -> list[Any]:
    """One level of the 2-D Haar transform, as PyWavelets has it: approximation, horizontal, vertical, diagonal."""
    if images.shape[1] % 2:
        images = ops.concatenate([images, images[:, -1:]], 1)
    if images.shape[2] % 2:
        images = ops.concatenate([images, images[:, :, -1:]], 2)
    a, b, c, d = (images[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
    return [(a + b + c + d) / 2, (a + b - c - d) / 2, (a - b + c - d) / 2, (a - b - c + d) / 2]


def grid_pool(ops: Any, maps: Any, cells: int) -> Any:
    """Each channel's mean over every cell of a `cells` x `cells` grid, which keeps where in the chest a feature was."""
    side, channels = maps.shape[1], maps.shape[3]
    if cells != side:
        cover = _cover(side, cells)
        maps = ops.matmul(np.kron(cover, cover), ops.reshape(maps, (-1, side * side, channels)))
    return ops.reshape(maps, (-1, cells**2 * channels))


def cell_means(ops: Any, pictures: Any, cells: int) -> Any:
    """A picture of one channel, shrunk to `cells` x `cells`."""
    cover = _cover(pictures.shape[1], cells)
    return ops.matmul(cover, ops.matmul(pictures[..., 0], cover.T))[..., None]


def selection(ops: Any, region: Any, side: int, kept: int) -> Any:
    """Ones and zeros `(N, kept, side * side)` that pick the cells which hold the most of a region."""
    # The slope breaks ties in a way that rounding cannot change.
    slope = np.linspace(0, 0.002, side * side, dtype=np.float32)
    shares = ops.reshape(cell_means(ops, region, side), (-1, 1, side * side)) + slope
    one, zero = np.float32(1), np.float32(0)
    order = ops.where(shares == ops.swapaxes(shares, 1, 2), np.tri(side * side, k=-1, dtype=np.float32).T, zero)
    ranks = ops.sum(ops.where(shares < ops.swapaxes(shares, 1, 2), one, order), 1, keepdims=True)
    return ops.where(ranks == np.arange(kept, dtype=np.float32)[:, None], one, zero)


def picked(ops: Any, tokens: Any, chosen: Any, back: bool) -> Any:
    """The class token and the chosen patches. Or `back` from those to all patches, the others being zeros."""
    return ops.concatenate(
        [tokens[:, :1], ops.matmul(ops.swapaxes(chosen, 1, 2) if back else chosen, tokens[:, 1:])], 1
    )


def zone_pool(ops: Any, maps: Any, region: Any, chosen: Any = None) -> Any:
    """Each channel's mean over the upper and the lower half of a region, and its deviation and peak over all of it.

    `region` is a picture of it at any size. Only the places that a `selection` has chosen count.
    """
    side, channels = maps.shape[1], maps.shape[3]
    maps = ops.reshape(maps, (-1, side * side, channels))
    region = ops.reshape(cell_means(ops, region, side), (-1, side * side, 1))
    region = (region if chosen is None else region * ops.sum(chosen, 1)[..., None]) + 1e-5

    def mean(values: Any, weights: Any) -> Any:
        return ops.matmul(ops.swapaxes(weights / ops.sum(weights, 1, keepdims=True), 1, 2), values)

    halves = np.repeat(_cover(side, 2).T, side, 0)
    overall = mean(maps, region)
    excess = maps - overall
    deviation = ops.sqrt(mean(excess * excess, region) + 1e-12)
    peak = overall + ops.max(excess * region, 1, keepdims=True)
    return ops.reshape(ops.concatenate([mean(maps, region * halves), deviation, peak], 1), (-1, 4 * channels))


def with_tokens(ops: Any, patches: Any, token: Any, positions: Any) -> Any:
    """Adds a position to each patch, and puts a class token before them."""
    return ops.concatenate([ops.zeros_like(patches[:, :1]) + token, patches + positions], 1)


def attention(ops: Any, joined: Any, head_width: int, softmax: Any) -> Any:
    """Self-attention, from the joined queries, keys and values."""
    tokens, width = joined.shape[1], joined.shape[2] // 3
    queries, keys, values = (
        ops.swapaxes(ops.reshape(joined[..., at : at + width], (-1, tokens, width // head_width, head_width)), 1, 2)
        for at in range(0, 3 * width, width)
    )
    weights = softmax(ops.matmul(queries * head_width**-0.5, ops.swapaxes(keys, 2, 3)))
    return ops.reshape(ops.swapaxes(ops.matmul(weights, values), 1, 2), (-1, tokens, width))


def _cover(side: int, cells: int) -> np.ndarray:
    """Each pixel's weight in each cell's mean along one axis, `(cells, side)`."""
    edges = np.linspace(0, side, cells + 1)
    return (np.diff((edges[:, None] - np.arange(side)).clip(0, 1), axis=0) * cells / side).astype(np.float32)
