"""When two texts that people typed mean the same label, hospital or person."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

_MISSING = {"", "na", "n/a", "nan", "null", "<na>", "-", "--", "?", "–", "—"}
_FORMULA_ERRORS = {"#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!"}
_NUMBER = re.compile(r"[+-]?\d{1,30}(?:\.\d{1,30}(?:e[+-]?\d\d?)?|e[+-]\d\d|,00?)?")
_ACCOUNTANTS_MINUS = re.compile(r"\((\d+\.\d+)\)|(\d+\.\d+)-")
_GROUPED_DIGITS = re.compile(r"\d{1,3}(?:[,.' ]\d{3})+")
# Inside a label, but not between digits (1-2, 1.5) or as a sign (-1, PCR-).
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_.,-]+(?=[^\W_])|(?<=\d)[\s_.,-]+(?=[^\W\d_])|(?<!\d)\s+|\s+(?!\d)")
_LETTERS_THEN_NUMBER = re.compile(r"([A-Za-z]*)0*([0-9]+)")
_TITLED_NUMBER = re.compile(r"(?:patient|subject|mrn|pid|id)(?:id|no)?(\d+)")
_RUNS = re.compile(r"\d+|[^\W\d_]+")


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING or text.lower() in _FORMULA_ERRORS


@lru_cache(2**16)
def label_key(text: str) -> str:
    """Equal for `No Finding`, `no_finding` and `No finding.`, and for `1` and `1.0`."""
    folded = _folded(text)
    folded = folded.strip("\"' ").rstrip(".,;:! ") or folded
    return _number(folded) or _SEPARATORS.sub("", folded)


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text, the commonest of those with the same key. Numbers are written plainly."""
    commonest: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], len(text), text.isupper(), text)):
        commonest.setdefault(label_key(text), text if text.isdecimal() else _number(_folded(text)) or text)
    return {text: commonest[label_key(text)] for text in counts}


def unified(values: list[str]) -> list[str]:
    """A column with each value in its commonest spelling, and missing values blank."""
    counts = Counter(values)
    spelling = usual_spellings(counts)
    spelling.update({text: "" for text in counts if is_missing(text) and not (text == "-" and "+" in counts)})
    return [spelling[text] for text in values]


@lru_cache(2**16)
def id_key(text: str) -> str:
    """Equal for `P007`, `p7` and `P-7`, and for `7`, `7.00` and `'007`."""
    if simple := _LETTERS_THEN_NUMBER.fullmatch(text):  # Most are, and this is several times as fast.
        return simple[1].lower() + simple[2]
    folded = _folded(text).removeprefix("=").strip("\"' ")
    key = ""
    for run in _RUNS.findall(_number(folded) or folded):
        if run.isdecimal():
            run = ("-" if key[-1:].isdecimal() else "") + (run.lstrip("0") or "0")  # 1-11 is not 11-1.
        key += run
    return key or folded


def id_keys(text: str) -> set[str]:
    """Two ids are equal if they share a key. A long number may be typed with or without breaks, as 123 456 7890,
    and any number with or without its title, as MRN 4001.
    """
    key = id_key(text)
    if titled := _TITLED_NUMBER.fullmatch(key):
        return {key, titled[1]}
    has_breaks = "-" in key and key.count("-") < 4 and sum(map(str.isdecimal, text)) >= 6
    if has_breaks or _GROUPED_DIGITS.fullmatch(text):
        return {key, id_key(re.sub(r"[\W_]", "", text))}
    return {key}


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").casefold().strip()


def _number(text: str) -> str:
    """One spelling for a number; empty for other text. Only zeros after the point go, as 1.10 may be no fraction."""
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if not _NUMBER.fullmatch(text):
        return ""
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text.lstrip("+")
