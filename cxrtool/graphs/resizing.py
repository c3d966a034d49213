"""`imaging.resize.to_square` as a step of a graph."""

from functools import reduce
from itertools import batched

import numpy as np

from cxrtool.graphs.values import Array


def to_squares(images: Array, size: int) -> Array:
    """From `(N, S, S)`. It adds in OpenCV's order, as the last bit decides how CLAHE rounds a mean of whole numbers."""
    stored = images.shape[1]
    factor, rest = divmod(stored, size)
    if stored == size:
        return images
    if factor > 2 and not rest:
        pixels = [images[:, row::factor, column::factor] for row in range(factor) for column in range(factor)]
        sums = [reduce(np.add, four) for four in batched(pixels, 4, strict=False)]
        return reduce(np.add, sums) * np.float32(1 / factor**2)
    weights = stretching(0, stored, stored, size)
    return _rows_mixed(_rows_mixed(images.swapaxes(1, 2), weights).swapaxes(1, 2), weights)


def stretching(start: Array, length: Array, full: int, size: int) -> Array:
    """The matrix `(size, full)` that stretches `length` pixels to `size`: by area if they shrink, or else linearly."""
    scale, pixels, places = length / size, np.arange(full), np.arange(size)[:, None]
    begins = start + places * scale - pixels
    by_area = ((begins + scale).clip(0, 1) - begins.clip(0, 1)) / scale
    centres = start + ((places + 0.5) * scale - 0.5).clip(0, length - 1)
    linear = (1 - abs(centres - pixels)).clip(0)
    return (by_area * (length >= size) + linear * (length < size)).astype(np.float32)


def _rows_mixed(images: Array, weights: np.ndarray) -> Array:
    """`weights @ images`, added from the first row to the last."""
    is_used = weights > 1e-6
    rows = np.argsort(~is_used, 1, stable=True)[:, : is_used.sum(1).max()]
    shares = np.take_along_axis(weights * is_used, rows, 1)
    return reduce(np.add, [images[:, own] * share[:, None] for own, share in zip(rows.T, shares.T)])
