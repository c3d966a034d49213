"""The user's choice of rows and views: --where."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.messages import listing, warn
from cxrtool.options import split_list
from cxrtool.sources import vocabulary
from cxrtool.sources.headers import read_headers
from cxrtool.sources.selection import matches_label
from cxrtool.sources.source import Image
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table


@dataclass(frozen=True)
class _Condition:
    text: str
    column: str
    patterns: list[str]
    wanted: bool

    def passing(self, present: set[str], holder: str) -> set[str]:
        """The values that pass it, of those that are present."""
        matched = set()
        for pattern in self.patterns:
            found = {value for value in present if matches_label(pattern, value)}
            if not found:
                warn(f"--where {self.text}: no {holder} has {pattern!r}. The values are: {listing(sorted(present))}.")
            matched |= found
        return matched if self.wanted else present - matched


@dataclass(frozen=True)
class _RowFilter:
    columns: dict[Table, str]
    passing: set[str]


class Conditions:
    """COL=A,B or COL!=A,B. Each applies to the tables that have its column. A view may come from DICOM headers."""

    def __init__(self, conditions: Iterable[str], tables: Sequence[Table], images: Sequence[Image]) -> None:
        self._filters = []
        self.unwanted_views: dict[Image, str] = {}
        for condition in map(_parse, conditions):
            if columns := {table: column for table in tables if (column := table.column(condition.column))}:
                present = {row[column] for table, column in columns.items() for row in table.rows}
                self._filters.append(_RowFilter(columns, condition.passing(present, "row")))
            elif views := _views_asked_for(condition, images):
                passing = condition.passing(set(views.values()), "DICOM header")
                self.unwanted_views |= {image: view for image, view in views.items() if view not in passing}
            else:
                raise _no_such_column(condition, tables)

    def apply_to(self, table: Table) -> bool:
        return any(table in each.columns for each in self._filters)

    def keep(self, table: Table, row: Row) -> bool:
        return all(row[each.columns[table]] in each.passing for each in self._filters if table in each.columns)


def _parse(text: str) -> _Condition:
    match = re.fullmatch(r"\s*(.+?)\s*(!?=)(.*)", text)
    if not match:
        raise UsageError(f"--where {text}: write it as COLUMN=A,B or COLUMN!=A,B.")
    return _Condition(text, match[1], split_list([match[3]]) or [""], match[2] == "=")


def _views_asked_for(condition: _Condition, images: Sequence[Image]) -> dict[Image, str]:
    """Each image's view, if the condition is about that and some header states one."""
    if vocabulary.plain(condition.column) not in ("view", "viewposition"):
        return {}
    views = {image: header.view for image, header in read_headers(images).items()}
    return dict.fromkeys(images, "") | views if any(views.values()) else {}


def _no_such_column(condition: _Condition, tables: Sequence[Table]) -> UsageError:
    if not tables:
        return UsageError(f"--where {condition.text}: there is no label table. Name one with --labels.")
    known = listing(dict.fromkeys(column for table in tables for column in table.columns), 40)
    return UsageError(f"--where {condition.text}: there is no column {condition.column!r}. The columns are: {known}.")
