"""The user's choice of rows: --where."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.messages import listing, warn
from cxrtool.options import split_list
from cxrtool.sources.selection import matches_label
from cxrtool.sources.tables.roles import Row
from cxrtool.sources.tables.table import Table


@dataclass(frozen=True)
class _Condition:
    columns: dict[Table, str]
    values: set[str]
    wanted: bool


class Conditions:
    """COL=A,B or COL!=A,B. Each applies to the tables that have its column."""

    def __init__(self, conditions: Iterable[str], tables: Sequence[Table]) -> None:
        self._conditions = [_parse_condition(condition, tables) for condition in conditions]

    def apply_to(self, table: Table) -> bool:
        return any(table in condition.columns for condition in self._conditions)

    def keep(self, table: Table, row: Row) -> bool:
        return all(
            (row[condition.columns[table]] in condition.values) == condition.wanted
            for condition in self._conditions
            if table in condition.columns
        )


def _parse_condition(condition: str, tables: Sequence[Table]) -> _Condition:
    match = re.fullmatch(r"\s*(.+?)\s*(!?=)(.*)", condition)
    if not match:
        raise UsageError(f"--where {condition}: write it as COLUMN=A,B or COLUMN!=A,B.")
    if not tables:
        raise UsageError(f"--where {condition}: there is no label table. Name one with --labels.")
    columns = {table: column for table in tables if (column := table.column(match[1]))}
    if not columns:
        known = listing(dict.fromkeys(column for table in tables for column in table.columns), 40)
        raise UsageError(f"--where {condition}: there is no column {match[1]!r}. The columns are: {known}.")
    present = {row[column] for table, column in columns.items() for row in table.rows}
    accepted = set()
    for pattern in split_list([match[3]]) or [""]:
        found = {value for value in present if matches_label(pattern, value)}
        if not found:
            warn(f"--where {condition}: no row has {pattern!r}. The values are: {listing(sorted(present))}.")
        accepted |= found
    return _Condition(columns, accepted, match[2] == "=")
