"""Numbers, lists and splits in words."""

import math

from cxrtool.messages import listing
from cxrtool.splitting.split import SplitRecord
from cxrtool.statistics import ALPHA
from cxrtool.store.dataset_record import DatasetRecord


def p_value(p: float, name: str = "") -> str:
    """With a `name`, as in "p = 0.012". It is never rounded up to the level that it lies below."""
    if math.isnan(p):
        return f"{name} n/a".lstrip()
    if p < 0.001:
        return f"{name} < 0.001".lstrip()
    shown = min(round(p, 3), ALPHA - 0.001) if p < ALPHA else p
    return f"{name} = {shown:.3f}" if name else f"{shown:.3f}"


def design_in_brief(split: SplitRecord) -> str:
    if split.is_drawn or split.is_users:
        shape = f"{split.holdout:.0%} hold-out" if split.holdout else f"{len(split.fold_names)} folds"
    else:
        shape = "its own test set" if split.by == "given" else f"{len(split.fold_names)} folds"
    parts = [
        f"{shape} of your own" if split.is_users else shape,
        {"grouped": "grouped", "given": ""}.get(split.by, f"by {split.by.removeprefix('column=')}"),
        f"{split.repeats} repeats" if split.repeats > 1 else "",
        f"split seed {split.seed}" if split.seed else "",
    ]
    return ", ".join(filter(None, parts))


def split_in_words(split: SplitRecord, dataset: DatasetRecord) -> str:
    by, names = split.by, split.fold_names
    kind = "folds from the table" if split.is_users else "stratified folds"
    shape = f"a stratified hold-out of {split.holdout:.0%}" if split.holdout else f"{len(names)} {kind}"
    shape += f", repeated {split.repeats} times" if split.repeats > 1 else ""
    if by == "image":
        return f"{shape}, split by {dataset.smallest_unit}, so a patient can be in both training and test"
    if by == "given":
        shape = f"the dataset's own {names[0]} set"
    elif not split.is_drawn:
        shape = f"each {by.removeprefix('column=')} held out in turn ({listing(names)})"
    copies = "" if by == "patient" else "; near-duplicates stay together"
    if not dataset.patients:
        return f"{shape}; with no patient ids, the split is by {dataset.smallest_unit}{copies}"
    known = " where one is known" if any(dataset.counts[name].unknown for name in split.classes) else ""
    return f"{shape}, grouped by patient{known}{copies}"
