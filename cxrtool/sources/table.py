"""Label tables as people save them: CSV, TSV or a spreadsheet, with the usual column names."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cxrtool.errors import CxrError, UsageError
from cxrtool.imaging.formats import SUFFIXES as IMAGE_SUFFIXES
from cxrtool.messages import listing

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *SPREADSHEET_SUFFIXES)

# For each role, ranks of names. A later rank counts only when no column has a name from an earlier one.
_USUAL_NAMES = {
    "file": [
        "file filename filepath path image imagename imagefile imagefilename imagepath imageindex img imgname imgpath",
        "imageid imgid fileid",
        "name id patientid",
    ],
    "label": ["label labels class classname classlabel finding findings findinglabels diagnosis category target"],
    "patient": ["patient patientid patientno patientnumber subject subjectid pid personid", "case caseid"],
    "split": ["split set subset partition"],
    "folder": ["folder directory dir"],
}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "--", "?", "–", "—"}
_COVIDX_COLUMNS = ["patient", "file", "label", "source"]
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[dict[str, str]]
    roles: dict[str, str]  # "file", and where present "label", "patient", "split" and "folder", to their columns.

    def value(self, row: dict[str, str], role: str) -> str:
        text = row[self.roles[role]] if role in self.roles else ""
        absent = text.lower() in _MISSING or (role == "patient" and text.lower() in ("none", "unknown"))
        return "" if absent else text

    def column(self, name: str) -> str | None:
        return next(iter(_named(self.columns, name)), None)

    def extras(self, row: dict[str, str]) -> dict[str, str]:
        taken = [self.roles.get(role) for role in ("file", "label", "patient")]
        return {column: text for column, text in row.items() if column not in taken}


class NoFileColumn(CxrError):
    """The file is no label table."""


def read_table(name: str, data: bytes, chosen: Mapping[str, str]) -> Table:
    """`chosen` maps a role to the column that the user named for it."""
    readings = list(_readings(name, data))
    headed = [(grid, top) for grid in readings if (top := _header_row(grid, chosen)) is not None]
    if not headed:
        first_rows = [next((row for row in grid if any(row)), []) for grid in readings]
        widest: list[str] = max(first_rows, key=len, default=[])
        columns = listing(filter(None, widest), 40)
        if not columns:
            raise NoFileColumn(f"{name} is empty, or not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
        wanted = f"no column {chosen['file']!r}" if "file" in chosen else "no column of file names"
        raise NoFileColumn(f"{name} has {wanted}. Its first row is: {columns}. Name the column with --file-column.")
    grid, top = max(headed, key=lambda found: _roles_in(found[0][found[1]], chosen))
    header = grid[top]
    if name.lower().endswith(SPREADSHEET_SUFFIXES):  # Sheets with the same columns continue one table.
        body = [row for other, start in headed if other[start] == header for row in other[start + 1 :]]
    else:
        body = grid[top + 1 :]
    roles = _find_roles(name, header, chosen)
    rows = []
    for cells in body:
        if any(cells[len(header) :]):
            raise CxrError(
                f"{name}: the row {listing(cells)} has more cells than the header. "
                "Put quotes around values with commas."
            )
        if any(cells) and cells != header:
            padded = cells + [""] * (len(header) - len(cells))
            rows.append({column: text for column, text in zip(header, padded) if column})
    return Table(name, [column for column in header if column], rows, roles)


def _readings(name: str, data: bytes) -> Iterator[list[list[str]]]:
    """The grids that the file may be: one a sheet, or one a delimiter."""
    if name.lower().endswith(SPREADSHEET_SUFFIXES) or data.startswith(b"PK\x03\x04"):
        import python_calamine

        try:
            book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
            sheets = [book.get_sheet_by_name(sheet, load_merged_cells=False).to_python() for sheet in book.sheet_names]
        except python_calamine.CalamineError as error:
            raise CxrError(f"{name} is not a readable spreadsheet: {error}.") from None
        yield from ([[_cell(value) for value in row] for row in sheet] for sheet in sheets)
        return

    import charset_normalizer

    # Left to choose among all encodings, or to judge how odd the text looks, it misreads valid UTF-8.
    text = str(charset_normalizer.from_bytes(data, threshold=9, cp_isolation=_ENCODINGS).best() or "")
    for delimiter in ",;\t|":
        if delimiter == "," or delimiter in text[:10_000]:
            try:
                rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
                yield [[_cell(value) for value in row] for row in rows]
            except csv.Error as error:
                raise CxrError(f"{name} cannot be read as a table: {error}. Look for an unclosed quote.") from None
    first = text.lstrip().partition("\n")[0].split()
    if len(first) >= 3 and any(map(_is_image_name, first[1:3])):
        yield [_COVIDX_COLUMNS, *map(_covidx_row, text.splitlines())]


def _covidx_row(line: str) -> list[str]:
    """COVIDx lists have no header, and some of their patient ids hold a space."""
    words = line.split()
    at = next((index for index, word in enumerate(words) if index and _is_image_name(word)), 1)
    return [" ".join(words[:at]), *words[at : at + 2], " ".join(words[at + 2 :])]


def _is_image_name(text: str) -> bool:
    return os.path.splitext(text)[1].lower() in IMAGE_SUFFIXES


def _cell(value: object) -> str:
    text = str(value)
    if not text.isascii():
        text = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", text)).replace("\xa0", " ")
    text = text.replace("\0", "").strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _named(header: list[str], name: str) -> list[str]:
    return [name] if name in header else [column for column in header if column and _plain(column) == _plain(name)]


def _candidates(header: list[str], role: str, chosen: Mapping[str, str]) -> list[str]:
    if role in chosen:
        return _named(header, chosen[role])
    ranks = ([column for column in header if _plain(column) in names.split()] for names in _USUAL_NAMES[role])
    return next(filter(None, ranks), [])


def _roles_in(header: list[str], chosen: Mapping[str, str]) -> int:
    return sum(bool(_candidates(header, role, chosen)) for role in _USUAL_NAMES)


def _header_row(grid: list[list[str]], chosen: Mapping[str, str]) -> int | None:
    rows = [index for index, row in enumerate(grid[:_MOST_TITLE_ROWS]) if _candidates(row, "file", chosen)]
    return max(rows, key=lambda index: _roles_in(grid[index], chosen), default=None)


def _find_roles(name: str, header: list[str], chosen: Mapping[str, str]) -> dict[str, str]:
    roles = {}
    for role in _USUAL_NAMES:
        found = _candidates(header, role, chosen)
        if role in chosen and not found:
            raise UsageError(
                f"--{role}-column {chosen[role]}: the columns of {name} are {listing(filter(None, header), 40)}."
            )
        if role in ("file", "label", "patient") and found and (len(found) > 1 or header.count(found[0]) > 1):
            way_out = f"Choose one with --{role}-column." if len(set(found)) > 1 else "Rename one of them."
            raise CxrError(f"{name} has several columns that may be the {role}: {listing(found)}. {way_out}")
        if len(found) == 1:
            roles[role] = found[0]
    return roles
