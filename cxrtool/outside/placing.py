"""The split that a table's predictions belong to: one of cxrtool's if they fit it, or else the table's own."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import listing
from cxrtool.outside.files import file_names
from cxrtool.outside.matching import Matched, numbered, refuse_any
from cxrtool.runs.run import Run
from cxrtool.splitting import duplicates
from cxrtool.splitting.assigning import Assigned, untaught
from cxrtool.splitting.making import make_split, store_users_split, stored_splits
from cxrtool.splitting.options import SplitOptions
from cxrtool.splitting.split import LEFT_OUT, NEVER_TESTED, Split
from cxrtool.store.dataset import Dataset

_MISSING_ADVICE = "Every test image needs a row. For a hold-out, give the options that cxrtool split was given."


def place(matched: Matched, dataset: Dataset, options: SplitOptions) -> tuple[Split, Matched]:
    """The split, and the predictions for its test images."""
    options = replace(options, classes=matched.target.classes)
    if options.is_random and options == SplitOptions(options.split, options.classes):  # No exact split was asked for.
        for split in _candidates(dataset, matched, options):
            if _fits(tested := _without_training_rows(matched, split), split):
                return split, tested
        if matched.folds is not None and len(set(matched.folds)) > 1:
            return _own_split(matched, dataset, options), matched
        options = replace(options, repeats=int(matched.repeats.max()))
    split = make_split(dataset, options)
    tested = _without_training_rows(matched, split)
    _require_fit(tested, split, dataset)
    return split, tested


def _candidates(dataset: Dataset, matched: Matched, options: SplitOptions) -> list[Split]:
    """Those that runs use come first, and then the latest. One that may divide patients must be asked for."""
    uses = Counter(run.record.split for run in Run.all(dataset.workspace))
    found = [split for split in stored_splits(dataset) if split.target == matched.target]
    found = [
        split for split in found if (split.record.by == options.split if options.split else _keeps_patients(split))
    ]
    return sorted(found, key=lambda split: (-uses[split.entry.key], -split.entry.path.stat().st_mtime))


def _keeps_patients(split: Split) -> bool:
    tested = split.assignments[0] >= 0
    pairs = set(zip(split.patients[tested].tolist(), split.assignments[0][tested].tolist()))
    return split.record.by != "image" and len(pairs) == len({patient for patient, _ in pairs})


def _without_training_rows(matched: Matched, split: Split) -> Matched:
    """Where some images only train, `cxrtool split` gives them the fold 0."""
    has_training_rows = (split.assignments == NEVER_TESTED).any()
    return matched.only(matched.folds != "0") if has_training_rows and matched.folds is not None else matched


def _fits(matched: Matched, split: Split) -> bool:
    if matched.repeats.max(initial=0) != split.record.repeats:
        return False
    assigned = split.assignments[matched.repeats - 1, matched.rows]
    is_complete = (assigned >= 0).all() and len(assigned) == (split.assignments >= 0).sum()
    return bool(is_complete) and not _in_other_folds(matched, assigned).any()


def _in_other_folds(matched: Matched, assigned: np.ndarray) -> np.ndarray:
    """Which rows stray from the split. The table may name the folds in its own way, or as one test set."""
    if matched.folds is None or len(set(matched.folds)) == 1:
        return np.zeros(len(assigned), bool)
    pairs = list(zip(matched.repeats.tolist(), assigned.tolist(), matched.folds.tolist()))
    usual: dict[tuple[int, int], str] = {}
    for (repeat, fold, name), _ in Counter(pairs).most_common():
        if not any(known == name and other == repeat for (other, _), known in usual.items()):
            usual.setdefault((repeat, fold), name)
    return np.array([usual.get((repeat, fold)) != name for repeat, fold, name in pairs])


def _require_fit(matched: Matched, split: Split, dataset: Dataset) -> None:
    if (repeats := matched.repeats.max(initial=0)) != split.record.repeats:
        raise UsageError(
            f"{matched.table} has {repeats} repeats, but the split has {split.record.repeats}. Check --repeats."
        )
    _require_all(matched, split.assignments >= 0, dataset)
    assigned = split.assignments[matched.repeats - 1, matched.rows]
    untested = (line for line, fold in zip(matched.lines, assigned) if fold < 0)
    refuse_any(matched.table, "these are training images of that split", untested, "Predict only its test images.")
    strays = (line for line, is_stray in zip(matched.lines, _in_other_folds(matched, assigned)) if is_stray)
    advice = "To use the table's own folds, leave out the options that draw a split."
    refuse_any(matched.table, "these are in another fold of that split", strays, advice)


def _require_all(matched: Matched, expected: np.ndarray, dataset: Dataset) -> None:
    """`expected` is `(repeats, images)`."""
    missing, names = expected.copy(), file_names(dataset)
    missing[matched.repeats - 1, matched.rows] = False
    culprits = (
        names[row] + (f" in repeat {repeat + 1}" if len(missing) > 1 else "") for repeat, row in np.argwhere(missing)
    )
    refuse_any(matched.table, f"{missing.sum():,} of the test images are missing", culprits, _MISSING_ADVICE)


def _own_split(matched: Matched, dataset: Dataset, options: SplitOptions) -> Split:
    assert matched.folds is not None
    labels, repeats = matched.target.encode(dataset), int(matched.repeats.max())
    _require_all(matched, np.tile(matched.target.is_used(labels), (repeats, 1)), dataset)
    names, folds = numbered(matched.folds.tolist())
    assignments = np.full((repeats, len(labels)), LEFT_OUT)
    assignments[matched.repeats - 1, matched.rows] = folds
    patients = np.array(dataset.samples["group"])
    if dataset.record.scans:
        advice = "That is a leak. Train on the folds from cxrtool split."
        _require_together(matched, dataset.scans, "these scans are in several folds", advice, dataset)
    if options.by != "image":
        advice = (
            "That is a leak. Train on the folds from cxrtool split, or to score it all the same, add --split image."
        )
        _require_together(matched, patients, "these patients are in several folds", advice, dataset)
    if options.by == "grouped":
        patients = duplicates.groups_of(dataset)
        advice = "Train on the folds from cxrtool split, or to score it all the same, add --split patient."
        _require_together(matched, patients, "these near-duplicates are in several folds", advice, dataset)
    if names == ["0", "1"]:
        raise CxrError(
            f"{matched.table} has the folds 0 and 1, as a hold-out's training and test images do. For a hold-out, give "
            "the options that cxrtool split was given. For two folds, number them 1 and 2."
        )
    for assignment, (fold, name) in ((each, pair) for each in assignments for pair in enumerate(names)):
        if absent := untaught(matched.target, labels[(assignment != fold) & (assignment != LEFT_OUT)]):
            raise CxrError(
                f"{matched.table}: fold {name} holds every image of {listing(absent)}, so none trained its model."
            )
        if fold not in assignment:
            raise CxrError(f"{matched.table}: fold {name} is not in every repeat. Number each repeat's folds alike.")
    return store_users_split(dataset, options, matched.target, patients, Assigned(labels, assignments, names))


def _require_together(matched: Matched, groups: np.ndarray, problem: str, advice: str, dataset: Dataset) -> None:
    first_in_fold: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
    for at, (line, row) in enumerate(zip(matched.lines, matched.rows)):
        first_in_fold[matched.repeats[at], groups[row]].setdefault(line.fold, at)

    def described(own: dict[str, int]) -> str:
        patient = dataset.samples["patient"][matched.rows[next(iter(own.values()))]]
        places = " and ".join(f"{matched.lines[at]} in fold {fold}" for fold, at in list(own.items())[:3])
        return f"{patient} with {places}" if patient else places

    refuse_any(matched.table, problem, (described(own) for own in first_in_fold.values() if len(own) > 1), advice)
