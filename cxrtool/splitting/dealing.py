"""Stratified folds that never divide a group."""

from collections.abc import Sequence

import numpy as np

from cxrtool.target import Target

_ATTEMPTS = 30


def deal(
    target: Target, labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: Sequence[int]
) -> np.ndarray | None:
    """Each sample's part, with every class in every part and near that part's share; None if none is found.

    Findings share their patients, so they are spread as well as they can be, and a part may lack a rare one.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    counts = np.column_stack([np.bincount(group_of, stratum) for stratum in target.strata(labels).T])
    can_be_everywhere = (counts > 0).sum(0) >= len(shares)
    if not (target.is_multi_label or can_be_everywhere.all()):
        return None
    random = np.random.default_rng(list(seed))
    for attempt in range(_ATTEMPTS):
        parts = _deal_groups(counts, np.array(shares), random, shuffled=attempt > 0)
        is_filled = len(np.unique(parts)) == len(shares)
        if is_filled and all(counts[parts == part].sum(0)[can_be_everywhere].all() for part in range(len(shares))):
            return parts[group_of]
    return parts[group_of] if target.is_multi_label and is_filled else None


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


def inner_folds(
    target: Target, labels: np.ndarray, groups: np.ndarray, most: int, seed: Sequence[int]
) -> np.ndarray | None:
    """Up to `most` folds within a training fold, as many as its smallest class allows."""
    for folds in range(most, 1, -1):
        parts = deal(target, labels, groups, [1 / folds] * folds, seed)
        if parts is not None:
            return parts
    return None
