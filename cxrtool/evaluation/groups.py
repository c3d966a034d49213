from collections.abc import Hashable, Iterable

import numpy as np


def join(size: int, pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    """A group number for each of `size` items, the same for all that a chain of pairs connects."""
    parent = list(range(size))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for first, second in pairs:
        low, high = sorted((root(first), root(second)))
        parent[high] = low
    return np.unique([root(item) for item in range(size)], return_inverse=True)[1]


def sharing(tags: Iterable[Iterable[Hashable]]) -> list[tuple[int, int]]:
    """Pairs that connect all the items that have a tag in common."""
    first: dict[Hashable, int] = {}
    return [(first.setdefault(tag, item), item) for item, own in enumerate(tags) for tag in own]


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The items of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
