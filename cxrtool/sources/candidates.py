"""One source's images, each with what its rows and its path say of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cxrtool.sources import findings, layout, patients, vocabulary
from cxrtool.sources.accounting import LeftOut
from cxrtool.sources.choices import Choices
from cxrtool.sources.conditions import Conditions
from cxrtool.sources.files import File
from cxrtool.sources.labelling import Labelling
from cxrtool.sources.patients import Clue, Kind
from cxrtool.sources.source import Image, Source, search_path
from cxrtool.sources.tables.finding import Tables
from cxrtool.sources.tables.finding_cells import FindingsReader
from cxrtool.sources.tables.matching import Joined
from cxrtool.sources.tables.roles import Row

PATTERN_ORIGIN = "the paths, by a pattern"

type Rows = dict[Joined, list[Row]]  # One image's.


@dataclass(slots=True)
class Candidate:
    source: str
    file: File
    labels: list[str]  # As found. Exactly one once the survey is done, which joins any findings.
    ignored: list[str]  # Findings that count neither as present nor as absent.
    clues: list[Clue]
    split: str  # train, val, test, empty, or a table's word that means none of them.
    sex: str
    columns: dict[str, str]


class SourceReader:
    def __init__(
        self, source: Source, tables: Tables, labelling: Labelling, conditions: Conditions, choices: Choices
    ) -> None:
        self._source, self._labelling, self._conditions, self._choices = source, labelling, conditions, choices
        self._path_clues = patients.PathClues(source)
        self._stated = {joined: joined.table.column(choices.patient_column or "") for joined in tables.all}
        self._rows: dict[Image, Rows] = defaultdict(dict)
        for joined in tables.all:
            for image, rows in joined.rows.items():
                self._rows[image][joined] = rows

        self.deciding = labelling.tables or tables.named  # The tables that say what is a sample.
        filtering = [joined for joined in tables.all if conditions.apply_to(joined.table)]
        self._required = [set(group) for group in (self.deciding, filtering) if group]
        self._counted = set(self.deciding or filtering or tables.all[:1])
        self._labelled = set(labelling.tables)
        self.findings = FindingsReader([joined.table for joined in labelling.tables if choices.multi_label], choices)

    def read(self) -> Iterator[Candidate | LeftOut]:
        """Nothing for an image whose rows --where filters out."""
        takes_every_path = self._choices.label_pattern and self._choices.blank
        for image in self._source.images:
            rows = self._rows.get(image, {})
            if (view := self._conditions.unwanted_views.get(image)) is not None:
                yield LeftOut(image.source, image.file.path, "view", f"its view is {view or 'not stated'}")
            elif any(group.isdisjoint(rows) for group in self._required):
                yield LeftOut(image.source, image.file.path, "no row", "the table has no row for it")
            elif (kept := self._kept(rows)) is None:
                continue
            elif self._labelled or image in self._labelling.by_path or takes_every_path:
                yield self._candidate(image, rows, kept)
            elif self._choices.label_pattern:
                yield LeftOut(image.source, image.file.path, "no class", "--label-pattern does not match it")
            else:
                yield LeftOut(image.source, image.file.path, "no class", "it is outside the class folders")

    def count_rows(self) -> tuple[int, int]:
        """Of the rows that have an image, how many are used and how many --where filters out."""
        every: set[int] = set()  # By identity, as one row may be about many images.
        used: set[int] = set()
        for image in self._source.images:
            rows = self._rows.get(image, {})
            kept = self._kept(rows) or {}
            for joined in self._counted.intersection(rows):
                every.update(map(id, rows[joined]))
                used.update(map(id, kept.get(joined, ())))
        return len(used), len(every - used)

    def _kept(self, rows: Rows) -> Rows | None:
        """The rows that pass --where; None if a table has none that does."""
        if not self._choices.where:
            return rows
        kept = {
            joined: [row for row in own if self._conditions.keep(joined.table, row)] for joined, own in rows.items()
        }
        return kept if all(kept.values()) else None

    def _candidate(self, image: Image, rows: Rows, kept: Rows) -> Candidate:
        sexes = (vocabulary.sex_of(joined.table.value(row, joined.table.roles.sex)) for joined, row in _each(kept))
        labels, ignored = self._findings(image, kept) if self._choices.multi_label else (self._labels(image, kept), [])
        return Candidate(
            image.source,
            image.file,
            labels,
            ignored,
            list(self._clues(image, rows)),
            _split(image, kept),
            next(filter(None, sexes), ""),
            # The first table's value wins.
            {column: own[0][column] for joined, own in reversed(kept.items()) for column in joined.table.extras},
        )

    def _labels(self, image: Image, rows: Rows) -> list[str]:
        blank = self._choices.blank
        if not self._labelled:
            return [self._labelling.by_path.get(image) or str(blank)]
        per_row = (joined.table.labels(row, blank) for joined, row in _each(rows) if joined in self._labelled)
        return list(dict.fromkeys(label for labels in per_row for label in labels))

    def _findings(self, image: Image, rows: Rows) -> tuple[list[str], list[str]]:
        if not self._labelled:
            return findings.in_label(self._labelling.by_path.get(image, "")), []
        return self.findings.of((joined.table, row) for joined, row in _each(rows) if joined in self._labelled)

    def _clues(self, image: Image, rows: Rows) -> Iterator[Clue]:
        if self._choices.patient_pattern and (patient := search_path(self._choices.patient_pattern, image)):
            yield Clue(Kind.STATED, PATTERN_ORIGIN, patient)
        for joined, row in _each(rows):
            yield from patients.of_row(joined, row, self._stated[joined])
        yield from self._path_clues.of(image)


def most_held_out(splits: Iterable[str]) -> str:
    """An image that anything marks for testing is never trained on. An unknown word may mean just that."""
    order: Sequence[str] = ("", *vocabulary.SPLITS)
    return max(splits, key=lambda split: order.index(split) if split in order else len(order), default="")


def _each(rows: Rows) -> Iterator[tuple[Joined, Row]]:
    return ((joined, row) for joined, own in rows.items() for row in own)


def _split(image: Image, rows: Rows) -> str:
    """From a column, or else a folder, or else the name of the source or the table."""
    cells = (joined.table.value(row, joined.table.roles.split) for joined, row in _each(rows))
    in_column = most_held_out(vocabulary.split_name(cell) or cell for cell in cells)
    if in_column in vocabulary.SPLITS:
        return in_column
    # Beside split folders, a column called "set" with other words in it means something else.
    in_path = layout.split_of(image.file.path) or vocabulary.split_name(image.source)
    return in_path or in_column or most_held_out(joined.table.split for joined in rows)
