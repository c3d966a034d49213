"""The user's choice of rows and classes: --where, --map and --classes."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from cxrtool.errors import UsageError
from cxrtool.messages import listing, warn
from cxrtool.sources.table import Table


def split_list(values: Iterable[str]) -> list[str]:
    """The items of repeated, comma-separated options. CSV quotes protect a comma."""
    return [item.strip() for row in csv.reader(values, skipinitialspace=True) for item in row if item.strip()]


def matches(pattern: str, name: str) -> bool:
    """Blind to case. A `*` stands for any text, and nothing else is special."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.casefold().split("*"))), name.casefold(), re.DOTALL))


def find_classes(patterns: Iterable[str], classes: Sequence[str], option: str) -> list[str]:
    """The classes that the patterns name, in the order of `classes`."""
    found = set()
    for pattern in patterns:
        named = [pattern] if pattern in classes else [name for name in classes if matches(pattern, name)]
        if not named:
            raise UsageError(f"{option} {pattern}: there is no such class. The classes are: {listing(classes, 40)}.")
        found.update(named)
    return [name for name in classes if name in found]


def parse_map(options: Iterable[str]) -> dict[str, str]:
    """OLD=NEW pairs. A label may hold a comma with or without quotes, as only a pair holds an equals sign."""
    renames = {}
    for option in options:
        items = split_list([option])
        for pair in items if all("=" in item for item in items) else [option]:
            old, equals, new = (part.strip().strip('"') for part in pair.rpartition("="))
            if not (old and equals and new):
                raise UsageError(f"--map {option}: write it as OLD=NEW.")
            renames[old] = new
    return renames


def rename(labels: Sequence[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Each label's new name. An exact name wins over a pattern, and a lone `*` takes what no other rule names."""
    for old in renames:
        find_classes([old], labels, "--map")
    rules = sorted(renames, key=lambda old: ("*" in old) + (old == "*"))
    return {label: next((renames[old] for old in rules if matches(old, label)), label) for label in labels}


def row_filter(conditions: Iterable[str], tables: Sequence[Table]) -> Callable[[Table, dict[str, str]], bool]:
    """A test of all conditions, COL=A,B or COL!=A,B. Each applies to the tables that have its column."""
    parsed = []
    for condition in conditions:
        match = re.fullmatch(r"\s*(.+?)\s*(!?=)(.*)", condition)
        if not match:
            raise UsageError(f"--where {condition}: write it as COLUMN=A,B or COLUMN!=A,B.")
        if not tables:
            raise UsageError(f"--where {condition}: there is no label table. Name one with --labels.")
        columns = {table.name: column for table in tables if (column := table.column(match[1]))}
        if not columns:
            known = listing(dict.fromkeys(column for table in tables for column in table.columns), 40)
            raise UsageError(f"--where {condition}: there is no column {match[1]!r}. The columns are: {known}.")
        present = {row[columns[table.name]] for table in tables if table.name in columns for row in table.rows}
        accepted = set()
        for pattern in split_list([match[3]]) or [""]:
            found = {value for value in present if matches(pattern, value)}
            if not found:
                warn(f"--where {condition}: no row has {pattern!r}. The values are: {listing(sorted(present))}.")
            accepted |= found
        parsed.append((columns, accepted, match[2] == "="))

    def keep(table: Table, row: dict[str, str]) -> bool:
        return all(
            (row[columns[table.name]] in values) == wanted
            for columns, values, wanted in parsed
            if table.name in columns
        )

    return keep
