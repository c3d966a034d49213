"""The fold that tests each image."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import count, listing
from cxrtool.sources.tables.roles import named
from cxrtool.sources.vocabulary import SPLITS
from cxrtool.splitting.dealing import deal
from cxrtool.splitting.options import SplitOptions
from cxrtool.splitting.split import LEFT_OUT, NEVER_TESTED, rows_of_fold
from cxrtool.store.dataset import Dataset
from cxrtool.target import Target

_FEWEST_PATIENTS = 3


class Assigned(NamedTuple):
    labels: np.ndarray
    assignments: np.ndarray  # Each image's test fold in each repeat, numbered from 0.
    fold_names: list[str]


def assign(dataset: Dataset, options: SplitOptions, target: Target, patients: np.ndarray, unit: str) -> Assigned:
    """`unit` says what `patients` numbers, for the message when there are too few."""
    labels = target.encode(dataset)
    used = target.is_used(labels)
    assignments = np.full((options.repeats, len(labels)), LEFT_OUT)
    if not options.is_random:
        assignments[0, used], names = _fixed_folds(dataset, options.by, used)
        for fold, name in enumerate(names):
            if absent := untaught(target, labels[rows_of_fold(assignments[0], patients, fold)[0]]):
                raise CxrError(
                    f"--split {options.by}: with {name!r} held out, no {listing(absent)} image is left to train on. "
                    f"Leave that {target.noun} out with --classes, or choose another split."
                )
        return Assigned(labels, assignments, names)

    groups, unit = (dataset.scans, dataset.record.smallest_unit) if options.by == "image" else (patients, unit)
    for repeat in range(options.repeats):
        parts = deal(target, labels[used], groups[used], options.shares, [options.split_seed, repeat])
        if parts is None:
            units = dict(zip(target.classes, _groups_with(target.has(labels), groups)))
            raise _too_few(options, target, units, unit)
        assignments[repeat, used] = np.where(parts == 0, 0, NEVER_TESTED) if options.holdout else parts
    folds = 1 if options.holdout else len(options.shares)
    return Assigned(labels, assignments, [str(fold + 1) for fold in range(folds)])


def untaught(target: Target, labels: np.ndarray) -> list[str]:
    """The classes that these training images have no example of."""
    return list(compress(target.classes, ~target.has(labels).any(0)))


def too_rare(dataset: Dataset, options: SplitOptions, target: Target) -> list[str]:
    """The findings that too few patients have, or too few lack, to be both learned and scored."""
    labels, patients = target.encode(dataset), np.array(dataset.samples["group"])
    used, fewest = target.is_used(labels), fewest_patients(options)
    with_it, without = (_groups_with(side, patients) for side in (target.has(labels), target.lacks(labels)))
    is_rare = np.minimum(with_it, without) < fewest
    if not options.is_random:
        assignment = np.full(len(labels), LEFT_OUT)
        assignment[used], names = _fixed_folds(dataset, options.by, used)
        for fold in range(len(names)):
            is_rare |= ~target.is_scorable(labels[rows_of_fold(assignment, patients, fold)[0]])
    return list(compress(target.classes, is_rare))


def fewest_patients(options: SplitOptions) -> int:
    return max(_FEWEST_PATIENTS, len(options.shares) if options.is_random else 0)


def _groups_with(cells: np.ndarray, groups: np.ndarray) -> list[int]:
    return [len(np.unique(groups[column])) for column in cells.T]


def _too_few(options: SplitOptions, target: Target, units: dict[str, int], unit: str) -> CxrError:
    name, parts = min(units, key=lambda name: units[name]), len(options.shares)
    fewer = f"use --folds {min(units[name], parts - 1)}, " if min(units[name], parts - 1) >= 2 else ""
    joined = " of patients and near-duplicates (see cxrtool audit)" if unit == "group" else ""
    copies = " To let near-duplicates cross folds, which is a leak, use --split patient." if joined else ""
    return CxrError(
        f"The {target.noun} {name!r} has {count(units[name], unit)}{joined}, too few to put it into each of "
        f"{'training and test' if options.holdout else f'{parts} folds'}. "
        f"Add images, {fewer}or leave it out with --classes.{copies}"
    )


def _fixed_folds(dataset: Dataset, by: str, used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A scan goes where its first slice does."""
    if by == "given":
        given = np.array(dataset.samples["split"])[dataset.scans][used]
        if unknown := sorted(set(given.tolist()) - {"", *SPLITS}):
            raise UsageError(
                f"--split given: cxrtool cannot tell whether the rows marked {listing(map(repr, unknown))} are for "
                "training or testing. Mark them train, val or test, or ingest without them by using --where."
            )
        held_out = next((name for name in ("test", "val") if name in given), None)
        if held_out is None:
            raise UsageError(f"--split given: {dataset.name} has no test folder, and no split column that names one.")
        return np.where(given == held_out, 0, NEVER_TESTED), [held_out]
    column = by.removeprefix("column=")
    column = next(iter(named(list(dataset.columns), column)), column)
    if by != "source" and column not in dataset.columns:
        raise UsageError(f"--split {by}: the columns of {dataset.name} are: {listing(dataset.columns, 40) or 'none'}.")
    values = np.array(dataset.samples["source"] if by == "source" else dataset.columns[column])[dataset.scans][used]
    names = sorted(set(values.tolist()) - {""})
    if len(names) < 2:
        hint = " If the table names the sources, use --split column=NAME." if by == "source" else ""
        raise UsageError(f"--split {by}: there must be two or more to hold one out, but there is only {names}.{hint}")
    return np.where(values == "", NEVER_TESTED, np.searchsorted(names, values)), names
