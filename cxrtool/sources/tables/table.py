"""A table: its header, wherever that is, and its rows."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from cxrtool.errors import CxrError
from cxrtool.imaging.formats import is_image_name
from cxrtool.messages import listing
from cxrtool.sources import vocabulary
from cxrtool.sources.spelling import is_missing
from cxrtool.sources.tables import grids, roles
from cxrtool.sources.tables.grids import Grid
from cxrtool.sources.tables.roles import Roles, Row

_MOST_TITLE_ROWS = 30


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
        taken = (self.roles.file, self.roles.label, *self.roles.one_hot, *self.roles.patients)
        return [column for column in self.columns if column not in taken]

    @cached_property
    def id_above(self) -> dict[int, str]:
        """For each row, by identity, the last patient id so far. Empty unless the ids look like merged cells.

        A CSV file keeps only the first row's value of a merged cell, so that no id occurs twice.
        """
        cells = [row[self.roles.patients[0]] for row in self.rows] if self.roles.patients else []
        ids = list(filter(None, cells))
        if not ids or not cells[0] or len(ids) == len(cells) or len(set(ids)) < len(ids):
            return {}
        found, above = {}, ""
        for row, own in zip(self.rows, cells):
            above = own or above
            found[id(row)] = above
        return found

    def describe_columns(self) -> str:
        if self.has_header:
            return f"Its columns are: {listing(self.columns, 40)}."
        numbered = listing((f"{column} ({text})" for column, text in self.rows[0].items()), 40)
        return f"It has no header, so its columns are called by number: {numbered}."

    @cached_property
    def _has_plus(self) -> bool:
        return any(row[self.roles.label or ""] == "+" for row in self.rows)


class NoTable(CxrError):
    """The file says nothing about images."""


@dataclass(frozen=True)
class _Start:
    """Where a grid's header is, or its first row if it has none."""

    row: int
    has_header: bool
    evidence: tuple[bool, int]  # Whether it has several columns, and how many of their names are known.


def read_table(name: str, data: bytes, chosen: Mapping[str, str], is_file: Callable[[str], bool]) -> Table:
    """`chosen` maps a role to the column that the user named for it, and `is_file` knows the images' names."""
    if not (data := grids.decompressed(name, data)):
        raise NoTable(f"{name} is empty.")
    read = _read_sheets if grids.is_spreadsheet(name, data) else _read_text
    grid, start = read(name, data, chosen, is_file)
    body = [cells for cells in grid[start.row + start.has_header :] if any(cells)]
    header = grid[start.row] if start.has_header else [str(at + 1) for at in range(max(map(len, body)))]

    rows = []
    for cells in body:
        if any(cells[len(header) :]):
            raise CxrError(
                f"{name}: the row {listing(cells)} has more cells than the header. "
                "Put quotes around values with commas."
            )
        if cells != header or not start.has_header:
            row = dict(zip(header, cells + [""] * (len(header) - len(cells))))
            row.pop("", None)
            rows.append(row)
    if not rows:
        raise NoTable(f"{name} has a header, but no rows.")
    find_roles = roles.from_header if start.has_header else roles.from_values
    return Table(name, list(rows[0]), rows, find_roles(name, header, rows, chosen, is_file), start.has_header)


def _read_sheets(
    name: str, data: bytes, chosen: Mapping[str, str], is_file: Callable[[str], bool]
) -> tuple[Grid, _Start]:
    sheets = grids.sheets(name, data)
    started = [(grid, start) for grid in sheets if (start := _start(grid, chosen, is_file))]
    if not started:
        raise _no_table(name, sheets)
    best, start = max(started, key=lambda found: found[1].evidence)
    if not start.has_header:
        return best, start
    # Sheets with the same columns continue one table.
    header = best[start.row]
    body = [row for grid, own in started if grid[own.row] == header for row in grid[own.row + 1 :]]
    return [header, *body], _Start(0, True, start.evidence)


def _read_text(
    name: str, data: bytes, chosen: Mapping[str, str], is_file: Callable[[str], bool]
) -> tuple[Grid, _Start]:
    text = grids.text_of(data)
    tops = {
        delimiter: list(islice(grids.delimited(name, text, delimiter), _MOST_TITLE_ROWS))
        for delimiter in ",;\t|"
        if delimiter == "," or delimiter in text[:10_000]
    }
    starts = {delimiter: start for delimiter, top in tops.items() if (start := _start(top, chosen, is_file))}
    if not any(start.evidence[0] for start in starts.values()):
        grid = grids.spaced(text, is_file)
        if (start := _start(grid, chosen, is_file)) and start.evidence[0]:
            return grid, start
    if not starts:
        raise _no_table(name, list(tops.values()))
    delimiter = max(starts, key=lambda delimiter: starts[delimiter].evidence)
    return list(grids.delimited(name, text, delimiter)), starts[delimiter]


def _start(grid: Grid, chosen: Mapping[str, str], is_file: Callable[[str], bool]) -> _Start | None:
    top = [(at, cells) for at, cells in enumerate(grid[:_MOST_TITLE_ROWS]) if any(cells)]
    first_image = next((at for at, cells in top if any(map(is_image_name, cells))), None)
    headers = [
        _Start(at, True, (_width(cells) > 1, known))
        for at, cells in top
        if (first_image is None or at < first_image) and (known := roles.known_names(cells, chosen))
    ]
    best = max(headers, key=lambda start: start.evidence, default=None)
    if best and best.evidence[0]:
        return best

    # No name is known, so the rows begin where an image is named.
    first = (
        first_image if first_image is not None else next((at for at, cells in top if any(map(is_file, cells))), None)
    )
    if first is None:
        by_number = top and any(map(str.isdecimal, chosen.values()))
        return _Start(top[0][0], False, (_width(top[0][1]) > 1, 0)) if by_number else best
    above = max((at for at, _ in top if at < first), default=None)
    if above is not None and _width(grid[above]) >= _width(grid[first]):
        return _Start(above, True, (_width(grid[above]) > 1, 0))
    return _Start(first, False, (any(_width(cells) > 1 for at, cells in top if at >= first), 0))


def _width(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _no_table(name: str, readings: Sequence[Grid]) -> NoTable:
    first_rows = [next((row for row in grid if any(row)), []) for grid in readings]
    widest: list[str] = max(first_rows, key=len, default=[])
    if not widest:
        return NoTable(f"{name} is empty.")
    return NoTable(
        f"{name} has no column of file names or patient ids. Its first row is: {listing(filter(None, widest), 40)}. "
        "Name the column with --file-column or --patient-column."
    )
