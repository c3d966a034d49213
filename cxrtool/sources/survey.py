"""Every image's label and the clues to its patient, before it is decoded."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.sources import labelling, layout, patients, selection, vocabulary
from cxrtool.sources.choices import Choices, search_path
from cxrtool.sources.files import File
from cxrtool.sources.labelling import Labelling
from cxrtool.sources.patients import Clue, Kind
from cxrtool.sources.source import Image, LeftOut, Source, open_sources
from cxrtool.sources.spelling import usual_spellings
from cxrtool.sources.tables.finding import Tables, find_tables
from cxrtool.sources.tables.matching import Joined
from cxrtool.sources.tables.roles import Row

type Rows = dict[Joined, list[Row]]  # One image's.

# Each kind of exclusion, as it reads after "left out 3".
LEFT_OUT = {
    "unreadable": "as unreadable",
    "unread format": "in a format that cxrtool does not read",
    "conflicting labels": "with conflicting labels",
    "blank label": "with a blank label",
    "undecided label": "that nobody has labelled yet",
    "no row": "without a row in the table",
    "no file": "of the table's rows without a file",
    "no class": "without a class in their path",
    "no slice": "as scouts, dose screens or reports",
    "duplicate": "identical to another image",
    "version": "as second versions of other images",
    "mask": "as masks",
}
_PATTERN_ORIGIN = "the paths, by a pattern"


@dataclass(slots=True)
class Candidate:
    source: str
    file: File
    labels: list[str]  # As found. Exactly one once the survey is done.
    clues: list[Clue]
    split: str  # train, val, test, empty, or a table's word that means none of them.
    sex: str
    columns: dict[str, str]


@dataclass(frozen=True)
class Mapped:
    label: str
    files: int
    went_to: str | None


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    label_map: list[Mapped] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    rows: int = 0
    filtered_rows: int = 0
    decisions: list[str] = field(default_factory=list)
    assumes_folders: bool = False
    advice: list[str] = field(default_factory=list)

    def leave_out(self, source: str, file: str, kind: str, reason: str) -> None:
        self.left_out.append(LeftOut(source, file, kind, reason))


def survey(paths: Sequence[Path], choices: Choices, stack: ExitStack) -> Survey:
    """The candidates' files stay readable until `stack` closes."""
    # A large dataset makes millions of objects that all stay, and looking them over would take half of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _survey(open_sources(paths, stack), choices)
    finally:
        if collecting:
            gc.enable()


def _survey(sources: Sequence[Source], choices: Choices) -> Survey:
    tables = find_tables(sources, choices)
    labellings = {source: labelling.decide(source, tables[source], choices) for source in sources}
    labelling.check_together(list(labellings.values()))
    every = list(dict.fromkeys(joined for own in tables.values() for joined in own.all))
    conditions = selection.Conditions(choices.where, [joined.table for joined in every])

    found = Survey(
        tables=[joined.table.name for joined in every],
        decisions=_decisions(labellings, every, choices),
        assumes_folders=all(each.is_assumed for each in labellings.values()),
        advice=[each.advice for each in labellings.values() if each.advice],
    )
    for source in sources:
        _add_source(found, source, tables[source], labellings[source], conditions, choices)
    deciding = dict.fromkeys(joined for source in sources for joined in _deciding(tables[source], labellings[source]))
    for joined in deciding:
        for row in joined.unmatched:
            if conditions.keep(joined.table, row):
                name = "/".join(filter(None, (row[column] for column in joined.key_columns)))
                found.leave_out(joined.table.name, name or listing(row.values()), "no file", "the row has no file")

    if choices.patient_pattern and found.candidates and not any(_has_stated_id(each) for each in found.candidates):
        example = found.candidates[0].file.path
        raise UsageError(f"--patient-pattern {choices.patient_pattern}: it matches no file, such as {example}.")
    _settle_labels(found, choices)
    return found


def most_held_out(splits: Iterable[str]) -> str:
    """An image that anything marks for testing is never trained on. An unknown word may mean just that."""
    order = ("", "train", "val", "test")
    return max(splits, key=lambda split: order.index(split) if split in order else len(order), default="")


def _deciding(tables: Tables, labels: Labelling) -> Sequence[Joined]:
    """The tables that say what is a sample."""
    return labels.tables or tables.named


def _add_source(
    found: Survey, source: Source, tables: Tables, labels: Labelling, conditions: selection.Conditions, choices: Choices
) -> None:
    found.left_out += source.left_out
    deciding = _deciding(tables, labels)
    filtering = [joined for joined in tables.all if conditions.apply_to(joined.table)]
    counted = deciding or filtering or tables.all[:1]
    path_clues = patients.PathClues(source)
    stated = {joined: joined.table.column(choices.patient_column or "") for joined in tables.all}
    all_rows: set[int] = set()  # By identity, as one row may be about many images.
    used_rows: set[int] = set()

    for image in source.images:
        rows = {joined: joined.rows[image] for joined in tables.all if image in joined.rows}
        kept = {joined: [row for row in own if conditions.keep(joined.table, row)] for joined, own in rows.items()}
        if any(required and rows.keys().isdisjoint(required) for required in (deciding, filtering)):
            found.leave_out(source.name, image.file.path, "no row", "the table has no row for it")
            continue
        is_kept = all(kept.values())
        for joined in counted:
            all_rows.update(map(id, rows.get(joined, ())))
            used_rows.update(map(id, kept.get(joined, ()) if is_kept else ()))
        if not is_kept:
            continue
        if not labels.tables and image not in labels.by_path and not (choices.label_pattern and choices.blank):
            reason = "--label-pattern does not match it" if choices.label_pattern else "it is outside the class folders"
            found.leave_out(source.name, image.file.path, "no class", reason)
            continue
        clues = [
            clue
            for joined, own in rows.items()
            for row in own
            for clue in patients.of_row(joined.table, row, stated[joined])
        ]
        if choices.patient_pattern and (patient := search_path(choices.patient_pattern, image)):
            clues.insert(0, Clue(Kind.STATED, _PATTERN_ORIGIN, patient))
        found.candidates.append(
            Candidate(
                source.name,
                image.file,
                _labels(image, kept, labels, choices.blank),
                [*clues, *path_clues.of(image)],
                _split(image, kept),
                _first(kept, lambda joined, row: vocabulary.sex_of(joined.table.value(row, joined.table.roles.sex))),
                {column: own[0][column] for joined, own in reversed(kept.items()) for column in joined.table.extras},
            )
        )
    found.rows += len(used_rows)
    found.filtered_rows += len(all_rows - used_rows)


def _has_stated_id(candidate: Candidate) -> bool:
    return any(clue.origin == _PATTERN_ORIGIN for clue in candidate.clues)


def _labels(image: Image, rows: Rows, labels: Labelling, blank: str | None) -> list[str]:
    if not labels.tables:
        return [labels.by_path.get(image) or str(blank)]
    found = (
        label for joined in labels.tables for row in rows.get(joined, ()) for label in joined.table.labels(row, blank)
    )
    return list(dict.fromkeys(found))


def _split(image: Image, rows: Rows) -> str:
    """From a column, or else a folder, or else the name of the source or the table."""
    cells = [joined.table.value(row, joined.table.roles.split) for joined, own in rows.items() for row in own]
    in_column = most_held_out(vocabulary.split_name(cell) or cell for cell in cells)
    in_path = layout.split_of(image.file.path) or vocabulary.split_name(image.source)
    if in_path and in_column not in vocabulary.SPLITS:  # A column called "set" may mean something else.
        return in_path
    return in_column or most_held_out(joined.table.split for joined in rows)


def _first(rows: Rows, value: Callable[[Joined, Row], str]) -> str:
    return next((text for joined, own in rows.items() for row in own if (text := value(joined, row))), "")


def _decisions(labellings: dict[Source, Labelling], tables: Sequence[Joined], choices: Choices) -> list[str]:
    ways = dict.fromkeys(each.said for each in labellings.values())
    if len(ways) > 1:
        said = listing((f"{each.said} for {source.name}" for source, each in labellings.items()), 6)
    else:
        (said,) = ways
    decisions = [f"The labels come from {said}."]
    if choices.blank:
        decisions.append(f"A blank label counts as {choices.blank}.")
    for how in dict.fromkeys(joined.how for joined in tables):
        names = listing((joined.table.short_name for joined in tables if joined.how == how), 6)
        decisions.append(f"The rows of {names} were matched by {how}.")
    return decisions


def _settle_labels(found: Survey, choices: Choices) -> None:
    counts = Counter(label for candidate in found.candidates for label in candidate.labels)
    renames = selection.parse_map(choices.map)
    renamed = selection.rename(sorted(counts), renames)
    sizes: Counter[str] = Counter()
    for label, name in renamed.items():
        sizes[name] += counts[label]
    spelling = usual_spellings(sizes)
    class_of = {label: spelling[name] for label, name in renamed.items()}
    classes = sorted(set(class_of.values()))
    wanted = selection.find_classes(choices.classes, classes, "--classes") if choices.classes else classes
    found.label_map = [
        Mapped(label, counts[label], class_of[label] if class_of.get(label) in wanted else None)
        for label in sorted(counts)
    ]

    candidates, found.candidates = found.candidates, []
    for candidate in candidates:
        own, where = candidate.labels, (candidate.source, candidate.file.path)
        candidate.labels = sorted({class_of[label] for label in own if label in class_of})
        if not own:
            found.leave_out(*where, "blank label", "its label is blank")
        elif not candidate.labels:
            found.leave_out(
                *where, "undecided label", f"its label is {own[0]!r}, which only a --map of that name takes"
            )
        elif len(candidate.labels) > 1:
            found.leave_out(
                *where, "conflicting labels", f"its rows give different labels: {listing(candidate.labels)}"
            )
        elif candidate.labels[0] in wanted:
            found.candidates.append(candidate)
