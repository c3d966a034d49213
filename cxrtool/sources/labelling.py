"""Where a source's labels come from: a table, the class folders or the file names. When that is unclear, it stops."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import count, listing
from cxrtool.sources import class_folders, layout
from cxrtool.sources.choices import Choices
from cxrtool.sources.selection import matches_label
from cxrtool.sources.source import Image, Source, search_path
from cxrtool.sources.spelling import id_key, label_key
from cxrtool.sources.tables import roles
from cxrtool.sources.tables.finding import Tables, no_row_fits
from cxrtool.sources.tables.finding_cells import finding_columns
from cxrtool.sources.tables.matching import Joined
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.vocabulary import is_undecided, names_finding

_FOLDERS_AFTER_ALL = "If the folders are the classes, add --folder-labels."


@dataclass(frozen=True)
class Labelling:
    """Either `tables` or `by_path` gives the labels."""

    said: str
    tables: Sequence[Joined] = ()
    by_path: Mapping[Image, str] = field(default_factory=dict)
    is_assumed: bool = False  # Neither the user nor a table has confirmed that the folders are classes.
    advice: str = ""  # For when it finds only one class.


@dataclass(frozen=True)
class _Folders:
    source: Source
    wanted: Sequence[str]  # Those that the user asked for by name, if any.

    @cached_property
    def trees(self) -> dict[str, layout.Tree]:
        return layout.class_trees((image.file.path for image in self.source.images), self.source.name)

    @cached_property
    def of(self) -> dict[Image, str]:
        by_path = {path: name for name, tree in self.trees.items() for path in tree}
        return {image: by_path[image.file.path] for image in self.source.images if image.file.path in by_path}

    @cached_property
    def doubt(self) -> str:
        named = {
            name: tree for name, tree in self.trees.items() if any(matches_label(each, name) for each in self.wanted)
        }
        return class_folders.doubt(named if len(named) > 1 else self.trees) if len(self.trees) > 1 else ""

    @property
    def name_findings(self) -> bool:
        return any(map(names_finding, self.trees))

    def __str__(self) -> str:
        return f"the folders of {self.source.name} ({listing(self.trees, 4)})"

    def disagreeing(
        self, joined: Sequence[Joined], values: Callable[[Joined, Row], Sequence[str]]
    ) -> list[tuple[Image, str]]:
        """The images whose value is not their folder's. A table may call a folder's class by another name."""
        pairs = [
            (image, value)
            for each in joined
            for image, rows in each.rows.items()
            if image in self.of
            for row in rows
            for value in values(each, row)
            if not is_undecided(value)
        ]
        counts = Counter((label_key(self.of[image]), label_key(value)) for image, value in pairs)
        folders = set(map(label_key, self.trees))
        folder_of = {value: value for _, value in counts if value in folders}
        for (folder, value), _ in counts.most_common():
            if value not in folder_of and folder not in folder_of.values():
                folder_of[value] = folder
        return [
            (image, value) for image, value in pairs if folder_of.get(label_key(value)) != label_key(self.of[image])
        ]


def decide(source: Source, tables: Tables, choices: Choices) -> Labelling:
    folders = _Folders(source, () if choices.map else choices.classes)
    if choices.label_pattern:
        return _by_pattern(source, choices.label_pattern)
    if choices.folder_labels:
        return Labelling("the folders", by_path=folders.of)
    if labelled := [each for each in tables.named if each.table.has_labels]:
        return _by_tables(labelled, folders)
    if labelled := [each for each in tables.found if each.table.has_labels]:
        _require_one_story(source, labelled)
        if (
            choices.label_column
            or choices.multi_label
            or len(folders.trees) < 2
            or folders.doubt
            or _column_of_origins(folders, tables)
        ):
            return _by_tables(labelled, folders)
        _require_agreement(folders, labelled, _labels_of, _labels_option(labelled))
        return Labelling(f"the folders, with which {_names(labelled)} agrees", by_path=folders.of)
    return _by_folders(folders, tables)


def check_together(labellings: Sequence[Labelling]) -> None:
    """Sources without class folders are each a class, if their names allow it."""
    names = sorted({name for each in labellings if each.is_assumed for name in each.by_path.values()})
    if len(labellings) > 1 and (doubt := class_folders.doubt_of_names(names)):
        raise CxrError(
            f"The classes would be {listing(names, 6)}, but these {doubt}. "
            f"Give the labels with --labels or --label-pattern. {_FOLDERS_AFTER_ALL}"
        )


def _by_pattern(source: Source, pattern: str) -> Labelling:
    found = {image: label for image in source.images if (label := search_path(pattern, image))}
    if not found:
        raise UsageError(f"--label-pattern {pattern}: it matches no file, such as {source.images[0].file.path}.")
    return Labelling(f"the paths, by the pattern {pattern}", by_path=found)


def _by_tables(labelled: Sequence[Joined], folders: _Folders) -> Labelling:
    columns = dict.fromkeys(
        column for each in labelled for column in each.table.roles.one_hot or [str(each.table.roles.label)]
    )
    said = f"the {'columns' if len(columns) > 1 else 'column'} {listing(columns)} of {_names(labelled)}"
    table_classes = {
        label_key(label) for each in labelled for row in each.table.rows for label in each.table.labels(row)
    }
    folders_are_classes = sum(label_key(name) in table_classes for name in folders.trees) > 1
    if folders_are_classes and (overruled := {image for image, _ in folders.disagreeing(labelled, _labels_of)}):
        said += f", which overrules the folders for {count(len(overruled), 'image')}"
    return Labelling(said, labelled)


def _by_folders(folders: _Folders, tables: Tables) -> Labelling:
    """No table has a column that is known to hold labels."""
    is_forked = len(folders.trees) > 1
    doubt = folders.doubt or (_column_of_origins(folders, tables) if is_forked else "")
    are_plausible = is_forked and not doubt
    are_findings = folders.name_findings and not doubt
    confirming = [joined for joined in tables.all if are_plausible and _confirms(folders, joined)]

    for joined in tables.all:
        unexplained = _unexplained(joined)
        if joined in tables.named:
            may_hold_labels = bool(unexplained) or not (are_plausible or are_findings)
        elif are_plausible:
            may_hold_labels = not are_findings and any(map(roles.is_class_like, unexplained.values()))
        else:
            may_hold_labels = not are_findings and bool(unexplained)
        if may_hold_labels and joined not in confirming:
            raise _no_label_column(joined, are_plausible)
    for table in tables.unrelated:
        if table.has_labels and not are_findings:
            raise CxrError(f"{no_row_fits(table, folders.source.images[0].file.path)} {_FOLDERS_AFTER_ALL}")
    if doubt:
        raise CxrError(
            f"cxrtool will not guess the labels: {folders} {doubt}. "
            f"{_in_names(folders.source) if '--label-pattern' not in doubt else ''}"
            f"Give the labels with --labels or --label-pattern. {_FOLDERS_AFTER_ALL}"
        )
    advice = "" if is_forked else _advice(folders.source)
    return Labelling("the folders", by_path=folders.of, is_assumed=not confirming, advice=advice)


def _unexplained(joined: Joined) -> dict[str, set[str]]:
    """The values of each column that may hold the labels."""
    table = joined.table
    return {column: {row[column] for row in table.rows} for column in table.roles.unexplained}


def _confirms(folders: _Folders, joined: Joined) -> bool:
    """Whether a column of findings says just what the folders say. One that nearly does is an error."""
    classes = set(map(label_key, folders.trees))
    columns = _unexplained(joined)
    for column, values in columns.items():
        if folders.name_findings and len(classes.intersection(map(label_key, values))) > 1:
            option = f"{_labels_option([joined])} --label-column {shlex.quote(column)}"
            _require_agreement(folders, [joined], _cell_of(column), option)
        # Beside other columns, one that repeats folders of unknown meaning may name hospitals.
        is_label = folders.name_findings or any(map(names_finding, values)) or len(columns) == 1
        if is_label and roles.is_class_like(values) and not folders.disagreeing([joined], _cell_of(column)):
            return True
    return False


def _column_of_origins(folders: _Folders, tables: Tables) -> str:
    for joined in () if folders.name_findings else tables.all:
        table = joined.table
        for column in (*table.roles.patients, *joined.key_columns, *filter(roles.is_origin, table.columns)):
            if {id_key(row[column]) for row in table.rows} >= set(map(id_key, folders.trees)):
                return f"are the values of the column {column} of {table.name}"
    return ""


def _no_label_column(joined: Joined, folders_may_do: bool) -> CxrError:
    otherwise = _FOLDERS_AFTER_ALL if folders_may_do else "If the labels are in the paths, use --label-pattern."
    if len(flags := finding_columns(joined.table)) > 1:
        otherwise = f"If {listing(flags, 4)} are findings, of which an image may have several, add --multi-label."
        otherwise += f" {_FOLDERS_AFTER_ALL}" * folders_may_do
    return CxrError(
        f"cxrtool cannot tell which column of {joined.table.name} holds the labels. "
        f"{joined.table.describe_columns()} Name it with --label-column. {otherwise}"
    )


def _require_agreement(
    folders: _Folders, joined: Sequence[Joined], values: Callable[[Joined, Row], Sequence[str]], table_option: str
) -> None:
    if wrong := folders.disagreeing(joined, values):
        image, value = wrong[0]
        raise CxrError(
            f"{count(len(wrong), 'row')} of {_names(joined)} {'disagree' if len(wrong) > 1 else 'disagrees'} with "
            f"{folders}: for example, {image.file.path} is {value!r} there. "
            f"To follow the table, add {table_option}. To follow the folders, add --folder-labels."
        )


def _require_one_story(source: Source, labelled: Sequence[Joined]) -> None:
    """Several tables are one if each has its own images, as with a table for each split."""
    told: dict[Image, set[frozenset[str]]] = defaultdict(set)
    for each in labelled if len(labelled) > 1 else ():
        for image, rows in each.rows.items():
            told[image].add(frozenset(label_key(label) for row in rows for label in each.table.labels(row)))
    for image, stories in told.items():
        if len(stories) > 1:
            raise CxrError(
                f"{source.name} holds several label tables, which differ on {image.file.path}: "
                f"{_names([each for each in labelled if image in each.rows])}. Choose with --labels."
            )


def _in_names(source: Source) -> str:
    pattern = class_folders.pattern_in_names([image.file.path for image in source.images])
    return pattern and f"The file names seem to hold labels, which --label-pattern '{pattern}' would read. "


def _advice(source: Source) -> str:
    if in_names := _in_names(source):
        return in_names.strip()
    lists = [file.path for file in source.others if file.path.lower().endswith((".txt", ".csv", ".json"))]
    return f"No labels could be read from {listing(lists, 4)}." if lists else ""


def _labels_of(joined: Joined, row: Row) -> list[str]:
    return joined.table.labels(row)


def _cell_of(column: str) -> Callable[[Joined, Row], list[str]]:
    return lambda joined, row: [row[column]] if joined.table.value(row, column) else []


def _labels_option(joined: Sequence[Joined]) -> str:
    files = dict.fromkeys(each.table.name.partition(" (sheet ")[0] for each in joined)
    return " ".join(f"--labels {shlex.quote(name)}" for name in files)


def _names(joined: Sequence[Joined]) -> str:
    return listing((each.table.short_name for each in joined), 6)
