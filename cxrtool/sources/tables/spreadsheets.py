"""A workbook's sheets as text. A cell that is merged down several rows gives its value to each."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

import python_calamine

from cxrtool.errors import CxrError

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass(frozen=True)
class _Merge:
    top: int
    column: int
    rows: int


def sheets(name: str, data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sheet's name and rows."""
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        in_ods = _merges_in_ods(data)
        found = [book.get_sheet_by_name(sheet, load_merged_cells=not in_ods) for sheet in book.sheet_names]
    except (python_calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise CxrError(f"{name} is not a readable spreadsheet: {error}.") from None
    for sheet in found:
        if in_ods:
            merges = in_ods.get(sheet.name, [])
        else:
            merges = [_Merge(top, left, bottom - top + 1) for (top, left), (bottom, _) in sheet.merged_cell_ranges]
        grid = [[str(value) for value in row] for row in sheet.to_python()]
        first_row, first_column = sheet.start or (0, 0)
        for merge in merges:
            top, column = merge.top - first_row, merge.column - first_column
            if 0 <= top < len(grid) and 0 <= column < len(grid[top]):
                for row in grid[top : top + merge.rows]:
                    row[column] = grid[top][column]
        yield sheet.name, grid


def _merges_in_ods(data: bytes) -> dict[str, list[_Merge]]:
    """By sheet, or nothing for any other format. calamine reads the merges of Excel's formats alone."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "content.xml" not in archive.namelist():
            return {}
        content = ElementTree.fromstring(archive.read("content.xml"))
    return {sheet.get(f"{_TABLE}name", ""): list(_merges_of(sheet)) for sheet in content.iter(f"{_TABLE}table")}


def _merges_of(sheet: ElementTree.Element) -> Iterator[_Merge]:
    top = 0
    for row in sheet.iter(f"{_TABLE}table-row"):
        column = 0
        for cell in row:
            if (rows := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                yield _Merge(top, column, rows)
            column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        top += int(row.get(f"{_TABLE}number-rows-repeated", 1))
