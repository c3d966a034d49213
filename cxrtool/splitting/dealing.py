"""Stratified folds that never divide a group."""

from collections.abc import Sequence

import numpy as np

_ATTEMPTS = 30


def deal(labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: Sequence[int]) -> np.ndarray | None:
    """Each sample's part, with every class in every part and near that part's share; None if none is found."""
    _, group_of = np.unique(groups, return_inverse=True)
    _, class_of = np.unique(labels, return_inverse=True)
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    if (counts > 0).sum(0).min() < len(shares):
        return None
    random = np.random.default_rng(list(seed))
    for attempt in range(_ATTEMPTS):
        parts = _deal_groups(counts, np.array(shares), random, shuffled=attempt > 0)
        if all(counts[parts == part].sum(0).all() for part in range(len(shares))):
            return parts[group_of]
    return None


def _deal_groups(counts: np.ndarray, shares: np.ndarray, random: np.random.Generator, shuffled: bool) -> np.ndarray:
    weights = counts / counts.sum(0)
    # Heavy groups go first, while light ones are left to even things out. Noise makes repeats differ.
    order = np.argsort(-weights.max(1) * random.lognormal(0, 3 if shuffled else 0.5, len(counts)))
    groups_left = (counts > 0).sum(0)
    filled = np.zeros((len(shares), counts.shape[1]))
    ties = random.random((len(counts), len(shares))) * 1e-15
    parts = np.empty(len(counts), int)
    complete = False
    for group in order:
        weight = weights[group]
        cost = (filled + weight / 2) @ weight / shares + ties[group]
        if not complete:  # A class's last groups must go to the parts that still lack it.
            lacking = filled == 0
            cost -= 1e6 * (lacking & (weight > 0) & (groups_left <= lacking.sum(0))).sum(1)
            groups_left -= weight > 0
            complete = not lacking.any()
        parts[group] = part = cost.argmin()
        filled[part] += weight
    return parts


def inner_folds(labels: np.ndarray, groups: np.ndarray, most: int, seed: Sequence[int]) -> np.ndarray | None:
    """Up to `most` folds within a training fold, as many as its smallest class allows."""
    for folds in range(most, 1, -1):
        parts = deal(labels, groups, [1 / folds] * folds, seed)
        if parts is not None:
            return parts
    return None
