"""Items that are joined, directly or through others."""

from collections.abc import Hashable, Iterable

import numpy as np


def join(size: int, pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    """A group number for each of `size` items, the same for all that a chain of pairs connects.

    Groups are numbered in the order of their first items.
    """
    links = np.array([(first, second) for first, second in pairs if first != second])
    if not len(links):
        return np.arange(size)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), links.T), shape=(size, size))
    return connected_components(graph, directed=False)[1].astype(int)


def sharing(tags: Iterable[Iterable[Hashable]]) -> list[tuple[int, int]]:
    """Pairs that connect all the items that have a tag in common."""
    first: dict[Hashable, int] = {}
    return [(first.setdefault(tag, item), item) for item, own in enumerate(tags) for tag in own]


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The items of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
