"""A table of predictions from any program: a file, a probability for each class, and perhaps a fold."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.imaging.limits import MAX_FILE_BYTES
from cxrtool.messages import listing
from cxrtool.sources import vocabulary
from cxrtool.sources.spelling import is_missing
from cxrtool.sources.tables import grids
from cxrtool.sources.tables.grids import Grid

_MOST_TITLE_ROWS = 30
_PROBABILITY = re.compile(r"p[_ ](.+)", re.IGNORECASE | re.DOTALL)
_COLUMNS = {
    "file": ("file", "filename", "filepath", "path", "image"),
    "source": ("source",),
    "label": ("label",),
    "repeat": ("repeat",),
    "fold": ("fold",),
}


@dataclass(frozen=True, slots=True)
class Prediction:
    number: int  # Of its row, as a spreadsheet counts them.
    file: str
    source: str
    label: str
    repeat: str
    fold: str
    cells: list[str]  # One for each class.

    def __str__(self) -> str:
        return f"row {self.number} ({self.file})"


@dataclass(frozen=True)
class Predictions:
    name: str
    classes: list[str]  # As the header spells them.
    rows: list[Prediction]
    has_folds: bool


def read_predictions(path: Path) -> Predictions:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CxrError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    grid, start = _grid_and_header(path)
    header = grid[start]
    body = [
        (number, cells + [""] * (len(header) - len(cells)))
        for number, cells in enumerate(grid[start + 1 :], start + 2)
        if any(cells) and cells != header  # Tables that were joined end to end repeat their header.
    ]
    if not body:
        raise CxrError(f"{path} has a header, but no rows.")
    if long := [f"row {number}" for number, cells in body if any(cells[len(header) :])]:
        raise CxrError(
            f"{path} has more cells than its header in {listing(long, 5)}. Put quotes around values with commas."
        )
    columns = {role: _column(path, header, names) for role, names in _COLUMNS.items()}
    classes = [
        (at, found[1])
        for at, name in enumerate(header)
        if (found := _PROBABILITY.fullmatch(name)) and any(cells[at] for _, cells in body)
    ]
    rows = [
        Prediction(
            number,
            **{role: "" if at is None else cells[at] for role, at in columns.items()},
            cells=[cells[at] for at, _ in classes],
        )
        for number, cells in body
    ]
    return Predictions(path.name, [name for _, name in classes], rows, any(row.fold for row in rows))


def probability(cell: str) -> float:
    """NaN for anything but a number. A decimal comma and a percent sign are understood."""
    number, is_percent = cell.removesuffix("%").replace(",", ".").replace("−", "-"), cell.endswith("%")
    try:
        return math.nan if is_missing(cell) else float(number) / (100 if is_percent else 1)
    except ValueError:
        return math.nan


def _grid_and_header(path: Path) -> tuple[Grid, int]:
    found = [(grid, start) for grid in _readings(path) if (start := _header_row(grid)) is not None]
    if len(found) > 1:
        raise CxrError(f"{path} has predictions on {len(found)} sheets. Save them as one table.")
    if not found:
        raise CxrError(
            f"{path} needs a header with the column file, and a column of probabilities for each class, "
            "as in: file,fold,p_normal,p_pneumonia"
        )
    return found[0]


def _readings(path: Path) -> Iterator[Grid]:
    """Each sheet, or the text as read with the one delimiter that gives a header."""
    data = grids.decompressed(path.name, path.read_bytes())
    if grids.is_spreadsheet(path.name, data):
        yield from grids.sheets(path.name, data).values()
        return
    text = grids.text_of(data)
    for delimiter in ",;\t|":
        if _header_row(list(islice(grids.delimited(path.name, text, delimiter), _MOST_TITLE_ROWS))) is not None:
            yield list(grids.delimited(path.name, text, delimiter))
            return


def _header_row(grid: Grid) -> int | None:
    for at, cells in enumerate(grid[:_MOST_TITLE_ROWS]):
        if any(map(_PROBABILITY.fullmatch, cells)) and set(map(vocabulary.plain, cells)) & set(_COLUMNS["file"]):
            return at
    return None


def _column(path: Path, header: Sequence[str], names: Sequence[str]) -> int | None:
    for name in names:
        places = [at for at, cell in enumerate(header) if vocabulary.plain(cell) == name]
        if len(places) > 1:
            raise CxrError(f"{path} has {len(places)} columns called {name}. Keep one.")
        if places:
            return places[0]
    return None
