"""A file's cells as people save them: CSV, TSV, a list with spaces, or a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zstd
from functools import lru_cache
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.imaging.formats import is_image_name
from cxrtool.imaging.limits import MAX_FILE_BYTES
from cxrtool.sources.files import ARCHIVE_ERRORS

type Grid = list[list[str]]

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
LIST_SUFFIXES = (".txt", ".lst")
SUFFIXES = (".csv", ".tsv", *LIST_SUFFIXES, *SPREADSHEET_SUFFIXES)

_COMPRESSIONS: dict[str, Any] = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}
_ENCODINGS = ["utf-8", "windows-1252"]
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.00?")
_SAMPLED_LINES = 200


def without_compression(name: str) -> str:
    start, _, suffix = name.lower().rpartition(".")
    return start if suffix in _COMPRESSIONS else name.lower()


def is_spreadsheet(name: str, data: bytes) -> bool:
    return without_compression(name).endswith(SPREADSHEET_SUFFIXES) or data.startswith(b"PK\x03\x04")


def decompressed(name: str, data: bytes) -> bytes:
    if without_compression(name) == name.lower():
        return data
    try:
        with _COMPRESSIONS[name.lower().rpartition(".")[2]].open(io.BytesIO(data)) as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, *ARCHIVE_ERRORS) as error:
        raise CxrError(f"{name} cannot be unpacked: {error}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise CxrError(f"{name} expands over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return data


def sheets(name: str, data: bytes) -> dict[str, Grid]:
    from cxrtool.sources.tables import spreadsheets

    return {title: [list(map(_cell, row)) for row in rows] for title, rows in spreadsheets.sheets(name, data)}


def text_of(data: bytes) -> str:
    """UTF-16 by its byte-order mark, or else the first of the encodings that fits. Guessing misreads valid UTF-8."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""


def delimited(name: str, text: str, delimiter: str) -> Iterator[list[str]]:
    try:
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
            yield list(map(_cell, row))
    except csv.Error as error:
        raise CxrError(f"{name} cannot be read as a table: {error}. Look for an unclosed quote.") from None


def spaced(text: str, is_file: Callable[[str], bool]) -> Grid:
    """A list with spaces between its columns. File names, labels and COVIDx's patient ids may hold spaces too."""
    lines = [[_cell(word) for word in line.split()] for line in text.splitlines()]
    ends = [next((at + 1 for at, word in enumerate(words) if is_image_name(word)), 0) for words in lines]
    named = [(words, end) for words, end in zip(lines, ends) if end]
    sampled = named[:_SAMPLED_LINES]
    starts_with_file = any(end == 1 or is_file(" ".join(words[:end])) for words, end in sampled)
    is_ragged = len({len(words) - end for words, end in named}) > 1

    def cells(words: list[str], end: int) -> list[str]:
        rest = words[end:]
        if starts_with_file:
            is_one_label = is_ragged and not any(map(str.isdecimal, rest))
            return [" ".join(words[:end]), *([" ".join(rest)] if is_one_label else rest)]
        start = next((at for at in range(1, end) if is_file(" ".join(words[at:end]))), end - 1)
        return [" ".join(words[:start]), " ".join(words[start:end]), *rest[:1], " ".join(rest[1:])]

    return [cells(words, end) if end else words for words, end in zip(lines, ends)]


@lru_cache(4096)  # Most cells repeat, and can then share one string too.
def _cell(text: str) -> str:
    if not text.isascii():
        text = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", text)).replace("\xa0", " ")
    text = text.replace("\0", "").strip()
    whole = text.endswith((".0", ".00")) and _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
