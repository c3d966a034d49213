"""From a file to its tables: finding the header, wherever that is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from cxrtool.errors import CxrError
from cxrtool.imaging.formats import is_image_name
from cxrtool.messages import listing
from cxrtool.sources.tables import grids, headerless, roles
from cxrtool.sources.tables.grids import Grid
from cxrtool.sources.tables.table import Table

_MOST_TITLE_ROWS = 30


class NoTable(CxrError):
    """The file says nothing about images."""


@dataclass(frozen=True)
class _Start:
    """Where a grid's header is, or its first row if it has none."""

    row: int
    has_header: bool
    evidence: tuple[bool, int]  # Whether it has several columns, and how many of their names are known.


def read_tables(name: str, data: bytes, chosen: Mapping[str, str], is_file: Callable[[str], bool]) -> list[Table]:
    """One, or one for each sheet of a workbook, the likeliest first.

    `chosen` maps a role to the column that the user named for it, and `is_file` knows the images' names.
    """
    if not (data := grids.decompressed(name, data)):
        raise NoTable(f"{name} is empty.")
    if not grids.is_spreadsheet(name, data):
        return [_table(name, *_read_text(name, data, chosen, is_file), chosen, is_file)]

    sheets = grids.sheets(name, data)
    starts = {sheet: start for sheet, grid in sheets.items() if (start := _start(grid, chosen, is_file))}
    if not starts:
        raise _no_table(name, list(sheets.values()))
    tables, best = [], max(start.evidence for start in starts.values())
    for sheet in sorted(starts, key=lambda sheet: starts[sheet].evidence, reverse=True):
        title = f"{name} (sheet {sheet})" if len(starts) > 1 else name
        try:
            if starts[sheet].has_header or starts[sheet].evidence == best:
                tables.append(_table(title, sheets[sheet], starts[sheet], chosen, is_file))
        except CxrError as error:
            # A lesser sheet holds notes or totals, and an empty one may be a template.
            if not tables or (starts[sheet].evidence == best and not isinstance(error, NoTable)):
                raise
    return tables


def _table(name: str, grid: Grid, start: _Start, chosen: Mapping[str, str], is_file: Callable[[str], bool]) -> Table:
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
    find_roles = roles.from_header if start.has_header else headerless.from_values
    return Table(name, list(rows[0]), rows, find_roles(name, header, rows, chosen, is_file), start.has_header)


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
