"""A table's rows, matched to a dataset's images and checked one by one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cxrtool.errors import CxrError
from cxrtool.messages import count, listing, note
from cxrtool.outside.files import AMBIGUOUS, FileFinder
from cxrtool.sources import findings
from cxrtool.sources.predictions import Prediction, Predictions, probability
from cxrtool.sources.selection import find_classes
from cxrtool.sources.spelling import label_key
from cxrtool.sources.vocabulary import is_no_finding
from cxrtool.splitting import groups
from cxrtool.splitting.making import check_split
from cxrtool.splitting.options import SplitOptions
from cxrtool.store.dataset import Dataset
from cxrtool.target import SingleLabel, Target

_MOST_NAMED = 10
_ROUNDING = 0.005  # Of one probability that is written with two decimals.


@dataclass(frozen=True)
class Matched:
    """The arrays have a value for each of `lines`."""

    table: str
    target: Target
    lines: list[Prediction]
    rows: np.ndarray  # Of the dataset.
    repeats: np.ndarray  # Numbered from 1.
    folds: np.ndarray | None  # As the table names them.
    probabilities: np.ndarray

    def only(self, kept: np.ndarray) -> Matched:
        lines = [line for line, is_kept in zip(self.lines, kept) if is_kept]
        folds = None if self.folds is None else self.folds[kept]
        return Matched(
            self.table, self.target, lines, self.rows[kept], self.repeats[kept], folds, self.probabilities[kept]
        )


def refuse_any(table: str, problem: str, culprits: Iterable[object], advice: str = "") -> None:
    if found := list(culprits):
        raise CxrError(f"{table}: {problem}: {listing(found, _MOST_NAMED)}. {advice}".rstrip())


def match(table: Predictions, dataset: Dataset, options: SplitOptions) -> Matched:
    named = _classes_of_columns(table, dataset)
    target = (_findings if dataset.record.is_multi_label else _classes)(table, dataset, named, options)
    columns = [named.index(name) if name in named else None for name in target.classes]
    labels, is_used = dataset.samples["label"], target.is_used(target.encode(dataset))
    # A hold-out's training images have the fold 0, and need no prediction.
    found = _images(table, [line for line in table.rows if any(line.cells) or line.fold != "0"], dataset)
    if options.classes or target.is_multi_label:
        found = [(line, row) for line, row in found if is_used[row]]
    refuse_any(
        table.name,
        "these images are of a class that has no column of probabilities",
        (f"{line}, {labels[row]}" for line, row in found if not is_used[row]),
        "Add its column, or leave that class out with --classes.",
    )
    if not found:
        raise CxrError(f"{table.name} has no prediction for an image of {listing(target.classes)}.")
    _check_labels(table.name, found, dataset, target)
    lines, rows = [line for line, _ in found], np.array([row for _, row in found])
    for column, cells in (("fold", [line.fold for line in lines]), ("repeat", [line.repeat for line in lines])):
        if any(cells):
            refuse_any(table.name, f"these have no {column}", (line for line, cell in zip(lines, cells) if not cell))
    repeats = numbered([line.repeat for line in lines])[1] + 1
    _check_once_each(table.name, lines, rows, repeats)
    folds = np.array([line.fold for line in lines]) if table.has_folds else None
    return Matched(table.name, target, lines, rows, repeats, folds, _probabilities(table, lines, target, columns))


def numbered(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct names, with numbers in their order as numbers, and each name's place among them."""
    distinct = sorted(set(names), key=lambda name: (len(name), name))
    place = {name: at for at, name in enumerate(distinct)}
    return distinct, np.array([place[name] for name in names])


def _classes_of_columns(table: Predictions, dataset: Dataset) -> list[str]:
    """A column for having no finding says nothing that the others do not, and gets no name."""
    by_key = {label_key(name): name for name in dataset.classes}
    by_key |= {label_key(name): "" for name in table.classes if dataset.record.is_multi_label and is_no_finding(name)}
    named = [name if name in dataset.classes else by_key.get(label_key(name)) for name in table.classes]
    refuse_any(
        table.name,
        f"these columns name no class of {dataset.name}",
        (f"p_{spelt}" for spelt, name in zip(table.classes, named) if name is None),
        f"The classes are: {listing(dataset.classes, 40)}.",
    )
    refuse_any(table.name, "these classes have several columns", {name for name in named if named.count(name) > 1})
    return list(map(str, named))


def _findings(table: Predictions, dataset: Dataset, named: list[str], options: SplitOptions) -> Target:
    """Those that were asked for, or else those that have a column; and in either case, none that is too rare."""
    wanted = options.classes or tuple(filter(None, named))
    if not wanted:
        raise CxrError(f"{table.name} has probabilities for none of the findings: {listing(dataset.classes, 40)}.")
    target = check_split(dataset, replace(options, classes=wanted))
    refuse_any(
        table.name, "these findings have no column of probabilities", (c for c in target.classes if c not in named)
    )
    return target


def _classes(table: Predictions, dataset: Dataset, named: list[str], options: SplitOptions) -> Target:
    """Of two classes, one may lack its column."""
    only = options.classes
    wanted = find_classes(only, dataset.classes, "--classes") if only else [c for c in dataset.classes if c in named]
    classes = wanted if len(wanted) > 1 or only else dataset.classes
    lacking = [name for name in classes if name not in named]
    if len(classes) < 2 or len(lacking) > (len(classes) == 2) or set(named) - set(classes):
        raise CxrError(
            f"{table.name} has probabilities for {listing(named) or 'no class'}, but the study's classes are "
            f"{listing(classes)}. Give one column for each class, and name two classes or more with --classes."
        )
    return SingleLabel(tuple(classes))


def _images(table: Predictions, lines: Sequence[Prediction], dataset: Dataset) -> list[tuple[Prediction, int]]:
    """Files that ingest left out, such as exact copies, are passed over."""
    samples, sources = dataset.samples, set(dataset.samples["source"])
    left_out = [(each.source, each.file) for each in dataset.record.left_out if each.kind not in ("no file", "mask")]
    in_dataset, among_left_out = FileFinder(zip(samples["source"], samples["file"])), FileFinder(left_out)
    names = [f"{line.source}/{line.file}" if line.source in sources else line.file for line in lines]
    if dataset.record.scans and (of_scans := _slices_of_scans(lines, names, dataset)):
        return of_scans
    rows = list(map(in_dataset.find, names))
    refuse_any(
        table.name,
        f"these names fit several images of {dataset.name}",
        (line for line, row in zip(lines, rows) if row == AMBIGUOUS),
        "Give the paths that cxrtool split writes.",
    )
    unknown = (line for line, name, row in zip(lines, names, rows) if row is None and among_left_out.find(name) is None)
    refuse_any(
        table.name,
        f"these are not images of {dataset.name}",
        unknown,
        f"Its files are named like {samples['file'][0]}.",
    )
    if passed_over := rows.count(None):
        note(f"Skipped {count(passed_over, 'row')} for files that ingest left out.")
    return [(line, row) for line, row in zip(lines, rows) if row is not None]


def _slices_of_scans(
    lines: Sequence[Prediction], names: Sequence[str], dataset: Dataset
) -> list[tuple[Prediction, int]]:
    """If every row names a scan, it speaks for all its slices."""
    scans, samples = groups.members(dataset.scans), dataset.samples
    finder = FileFinder((samples["source"][own[0]], samples["scan"][own[0]]) for own in scans)
    found = []
    for line, name in zip(lines, names):
        if (at := finder.find(name)) is None or at == AMBIGUOUS:
            return []
        found += [(line, row) for row in scans[at].tolist()]
    return found


def _check_labels(table: str, found: Sequence[tuple[Prediction, int]], dataset: Dataset, target: Target) -> None:
    """A column of class names that disagree with the dataset's betrays rows that have slipped."""

    @cache
    def keys(label: str) -> set[str]:
        if not target.is_multi_label:
            return {label_key(label)}
        return {label_key(name) for name in findings.in_label(label) if not is_no_finding(name)}

    labels, known = dataset.samples["label"], set(map(label_key, dataset.classes))
    compared = set(map(label_key, target.classes)) if target.is_multi_label else known
    if all(keys(line.label) <= known for line, _ in found) and any(line.label for line, _ in found):
        wrong = (
            f"{line} is {labels[row] or findings.NO_FINDING}"
            for line, row in found
            if (keys(line.label) ^ keys(labels[row])) & compared
        )
        refuse_any(table, "the column label disagrees with the dataset", wrong)


def _check_once_each(table: str, lines: Sequence[Prediction], rows: np.ndarray, repeats: np.ndarray) -> None:
    same = defaultdict(list)
    for line, row, repeat in zip(lines, rows.tolist(), repeats.tolist()):
        same[repeat, row].append(line)
    refuse_any(
        table,
        "these images are repeated",
        (f"{own[0].file} (rows {listing((line.number for line in own), 5)})" for own in same.values() if len(own) > 1),
        "Give each image one row, from the fold that tested it. Repeats need a column called repeat.",
    )


def _probabilities(
    table: Predictions, lines: Sequence[Prediction], target: Target, columns: Sequence[int | None]
) -> np.ndarray:
    given = np.array([[probability(cell) for cell in line.cells] for line in lines])

    def culprits(is_wrong: np.ndarray) -> Iterable[str]:
        return (
            f"{lines[at]} has {' '.join(cell or 'a blank' for cell in lines[at].cells)}"
            for at in np.flatnonzero(is_wrong).tolist()
        )

    refuse_any(table.name, "these probabilities are not numbers", culprits(~np.isfinite(given).all(1)))
    is_valid = ((given >= 0) & (given <= 1 + 1e-6)).all(1)
    advice = f"If they are logits, apply a {'sigmoid' if target.is_multi_label else 'softmax'}."
    refuse_any(table.name, "these probabilities are not from 0 to 1", culprits(~is_valid), advice)
    probabilities = np.column_stack([1 - given[:, 0] if at is None else given[:, at] for at in columns]).clip(0, 1)
    if target.is_multi_label:
        return probabilities
    sums = probabilities.sum(1, keepdims=True)
    is_off = np.abs(sums[:, 0] - 1) > _ROUNDING * len(columns) + 1e-9
    refuse_any(table.name, "these probabilities do not add up to 1", culprits(is_off), advice)
    # Scaling rows that are right to a float's precision would only break their ties.
    return np.where(np.abs(sums - 1) > 1e-5, probabilities / sums, probabilities)
