"""Nearest neighbours among unit vectors, in time nearly linear in their number."""

import numpy as np

from cxrtool import parallel

_CELL = 500
_CELLS_A_TARGET = 6  # So the search is exhaustive up to 3,000 targets.
_BLOCK = 256


def nearest(queries: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """For each row of `queries` `(N, views, F)`, the targets nearest to any of its views. -1 fills what is short.

    Targets are listed in their nearest few cells of a clustering, and each view searches its nearest cell alone.
    """
    views = queries.reshape(-1, queries.shape[-1])
    centres = _centres(targets)
    listed = np.argsort(-(targets @ centres.T), axis=1)[:, :_CELLS_A_TARGET]
    homes = np.concatenate([(views[at : at + 4096] @ centres.T).argmax(1) for at in range(0, len(views), 4096)])
    found, scores = np.full((len(views), count), -1, np.int32), np.full((len(views), count), -np.inf, np.float32)
    for cell in range(len(centres)):
        members, asking = np.flatnonzero((listed == cell).any(1)), np.flatnonzero(homes == cell)
        among, most = np.ascontiguousarray(targets[members].T), min(count, len(members))

        def search(rows: np.ndarray, among: np.ndarray = among, most: int = most) -> tuple[np.ndarray, np.ndarray]:
            closeness = views[rows] @ among
            best = np.argpartition(closeness, -most, axis=1)[:, -most:]
            return best, np.take_along_axis(closeness, best, 1)

        blocks = [asking[at : at + _BLOCK] for at in range(0, len(asking) if most else 0, _BLOCK)]
        for rows, (best, closeness) in zip(blocks, parallel.thread_map(search, blocks)):
            found[rows, :most], scores[rows, :most] = members[best], closeness

    order = np.argsort(-scores.reshape(len(queries), -1), axis=1)
    ranked = np.take_along_axis(found.reshape(len(queries), -1), order, 1)
    distinct = (list(dict.fromkeys(row.tolist())) for row in ranked)
    return np.array([(row + [-1] * count)[:count] for row in distinct])


def _centres(targets: np.ndarray) -> np.ndarray:
    """A few rounds of spherical k-means."""
    cells = len(targets) // _CELL if len(targets) > _CELL * _CELLS_A_TARGET else 1
    centres = targets[np.random.default_rng(0).choice(len(targets), cells, replace=False)]
    for _ in range(5):
        homes = (targets @ centres.T).argmax(1)
        centres = np.stack([targets[homes == cell].sum(0) for cell in range(cells)])
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
    return centres
