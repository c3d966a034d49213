"""A table's findings: joined in one cell, each in its own column, or each in its own row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache

from cxrtool.errors import CxrError
from cxrtool.messages import listing
from cxrtool.sources import findings, vocabulary
from cxrtool.sources.choices import Choices, State
from cxrtool.sources.spelling import is_missing, label_key
from cxrtool.sources.tables import roles
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table

_VERDICT_COLUMNS = ("value", "label", "present", "presence", "status", "result", "verdict", "target", "positive")
_MOST_STRAYS = 0.1


class Cell(Enum):
    YES = auto()
    NO = auto()
    UNCERTAIN = auto()
    BLANK = auto()


_WORDS = {
    **dict.fromkeys(("present", "positive", "pos", "y"), Cell.YES),
    **dict.fromkeys(("absent", "negative", "neg", "n"), Cell.NO),
    **dict.fromkeys(("-1", "?", "u", "uncertain", "unsure", "equivocal"), Cell.UNCERTAIN),
}


@lru_cache(4096)
def read_cell(text: str) -> Cell | None:
    """None if it is no cell of a finding."""
    if (flag := roles.flag(text)) is not None:
        return Cell.YES if flag else Cell.NO
    if text.startswith("#"):  # A formula's error is no negative.
        return None
    return _WORDS.get(label_key(text)) or (Cell.BLANK if is_missing(text) else None)


def with_finding_columns(table: Table, label_is_chosen: bool) -> Table:
    """The table as --multi-label reads it."""
    own = table.roles
    if own.label and label_is_chosen and table.has_header and _holds_cells(table, own.label):
        return replace(table, roles=replace(own, label=None, one_hot=[own.label]))
    if own.label:
        named = (column for column in own.unexplained if vocabulary.plain(column) in _VERDICT_COLUMNS)
        return replace(table, roles=replace(own, verdict=next((c for c in named if _holds_cells(table, c)), None)))
    return table if label_is_chosen else replace(table, roles=replace(own, one_hot=finding_columns(table)))


def finding_columns(table: Table) -> list[str]:
    return [column for column in table.roles.unexplained if _holds_cells(table, column)]


def _holds_cells(table: Table, column: str) -> bool:
    cells = [read_cell(row[column]) for row in table.rows]
    filled = len(cells) - cells.count(Cell.BLANK)
    return cells.count(None) < filled and cells.count(None) <= max(_MOST_STRAYS * filled, filled > 3)


class FindingsReader:
    """For the tables that label one source."""

    def __init__(self, tables: Sequence[Table], choices: Choices) -> None:
        self._tables = {table: _Findings(table, choices) for table in tables}
        self._states = {
            Cell.YES: State.PRESENT,
            Cell.NO: State.ABSENT,
            Cell.UNCERTAIN: choices.when_uncertain,
            Cell.BLANK: choices.when_blank,
        }

    @property
    def names(self) -> set[str]:
        """The findings that they speak of."""
        return {name for each in self._tables.values() for name in each.names}

    def of(self, rows: Iterable[tuple[Table, Row]]) -> tuple[list[str], list[str]]:
        """An image's findings, and those to ignore. If it was read and has none, it has NO_FINDING."""
        said: dict[str, set[Cell]] = defaultdict(set)
        for table, row in rows:
            for name, cell in self._tables[table].cells(row):
                said[name].add(cell)
        states = {name: self._state(cells) for name, cells in said.items()}
        present = [name for name, state in states.items() if state is State.PRESENT]
        ignored = [name for name, state in states.items() if state is State.IGNORED]
        return present or [findings.NO_FINDING] * (len(ignored) < len(states)), ignored

    def _state(self, cells: set[Cell]) -> State:
        """Rows that disagree, as several readers' do, make a finding uncertain."""
        cell, *others = cells - {Cell.BLANK} or cells
        return self._states[Cell.UNCERTAIN if others else cell]


class _Findings:
    """Those of one table."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self._table, own = table, table.roles
        labels = {label for row in table.rows for label in table.labels(row)} if own.label else set()
        joiner = findings.joiner_of(labels)
        self._parts = {label: findings.in_label(label, joiner) for label in labels}
        every = set(own.one_hot).union(*self._parts.values())
        self.names = sorted(name for name in every if not vocabulary.is_no_finding(name))
        # A table that says "No Finding" where it means that, leaves a label blank where nobody has given one.
        is_blank_absent = choices.when_blank is State.ABSENT and (choices.blank or len(self.names) == len(every))
        self._blank = findings.NO_FINDING if is_blank_absent else None

    def cells(self, row: Row) -> list[tuple[str, Cell]]:
        own = self._table.roles
        if own.label is None:
            return [(column, self._cell(row, column)) for column in self.names]
        cell = self._cell(row, own.verdict) if own.verdict else Cell.YES
        named = [
            (name, cell) for label in self._table.labels(row, self._blank) for name in self._parts.get(label, [label])
        ]
        return named + [(name, Cell.BLANK) for name in self.names if own.verdict]

    def _cell(self, row: Row, column: str) -> Cell:
        if (cell := read_cell(row[column])) is None:
            raise CxrError(
                f"{self._table.name}: the column {column} has {row[column]!r} in the row {listing(row.values(), 3)}. "
                "A finding's cell must be 1, 0, -1 or blank. If this column is not a finding, name those that are with "
                "--label-column."
            )
        return cell
