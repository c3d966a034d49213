"""A table's rows, read through the roles of its columns."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from cxrtool.messages import listing
from cxrtool.sources import vocabulary
from cxrtool.sources.spelling import is_missing
from cxrtool.sources.tables import roles
from cxrtool.sources.tables.roles import Roles, Row

_FEWEST_IDS = 4
_DITTO = "\"'”〃"


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: list[str]
    rows: list[Row]
    roles: Roles
    has_header: bool

    @property
    def has_labels(self) -> bool:
        return bool(self.roles.label or self.roles.one_hot)

    @property
    def short_name(self) -> str:
        """For a report, which should not tell where its author keeps files."""
        return os.path.basename(self.name) if os.path.isabs(self.name) or self.name.startswith("..") else self.name

    @cached_property
    def split(self) -> str:
        """The one that its name speaks of, if any."""
        return vocabulary.split_in_name(self.name.rpartition("/")[2])

    def column(self, name: str) -> str | None:
        return next(iter(roles.named(self.columns, name)), None)

    def value(self, row: Row, column: str | None) -> str:
        return "" if column is None or is_missing(row[column]) else row[column]

    def labels(self, row: Row, blank: str | None = None) -> list[str]:
        """`blank` is the label of a row that has none."""
        instead = [blank] if blank else []
        if self.roles.label is None:
            return roles.marked(row, self.roles.one_hot) or instead
        label = row[self.roles.label]
        if not is_missing(label) or (label == "-" and self._has_plus):
            return [label]
        return [] if label.startswith(("?", "#")) else instead  # A doubt or a formula's error is no negative.

    @cached_property
    def extras(self) -> list[str]:
        """The columns that are kept for subgroups and splits."""
        taken = (self.roles.file, self.roles.label, self.roles.verdict, *self.roles.one_hot, *self.roles.patients)
        return [column for column in self.columns if column not in taken]

    @cached_property
    def id_above(self) -> dict[int, str]:
        """For each row, by identity, the last patient id so far. Empty unless the ids look like merged cells.

        A CSV file keeps only the first row's value of a merged cell, so that no id stands twice in a row.
        """
        cells = [row[self.roles.patients[0]].strip(_DITTO) for row in self.rows] if self.roles.patients else []
        if not cells or not cells[0] or all(cells) or any(own and own == above for above, own in pairwise(cells)):
            return {}
        found, above = {}, ""
        for row, own in zip(self.rows, cells):
            above = own or above
            found[id(row)] = above
        return found

    @cached_property
    def repeating_ids(self) -> list[str]:
        """The other columns of ids that have many values, but do more than count the rows. They may be patients'."""
        unknown = [column for column in self.roles.unexplained if roles.is_some_id(column)]
        distinct = {column: len({row[column] for row in self.rows}) for column in (*self.roles.ids, *unknown)}
        return [column for column, number in distinct.items() if _FEWEST_IDS <= number < len(self.rows)]

    def describe_columns(self) -> str:
        if self.has_header:
            return f"Its columns are: {listing(self.columns, 40)}."
        numbered = listing((f"{column} ({text})" for column, text in self.rows[0].items()), 40)
        return f"It has no header, so its columns are called by number: {numbered}."

    @cached_property
    def _has_plus(self) -> bool:
        return any(row[self.roles.label or ""] == "+" for row in self.rows)
