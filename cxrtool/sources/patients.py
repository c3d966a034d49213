"""Patient ids from file names."""

import re
import unicodedata

from cxrtool.errors import UsageError

_PUBLIC_SCHEMES = {
    "nih": re.compile(r"(\d{8})_\d{3}"),
    "kermany": re.compile(
        r"(person\d+_(?:bacteria|virus))(?:_\d+)+|((?:NORMAL2-)?IM-\d{4}|(?:BACTERIA|VIRUS|NORMAL)-\d+)(?:-\d{4})+"
    ),
}


def public_id(path: str) -> str:
    """The patient under a public set's naming scheme, who is the same person in every source; otherwise empty."""
    stem = path.rpartition("/")[2].partition(".")[0]
    for scheme, pattern in _PUBLIC_SCHEMES.items():
        if match := pattern.fullmatch(stem):
            return f"{scheme}-{match[match.lastindex or 0].lstrip('0')}"
    return ""


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--patient-pattern {pattern}: not a regular expression ({error}).") from None


def pattern_id(pattern: re.Pattern[str], path: str) -> str:
    """The first group, or else the whole match, in the file's name or failing that its path."""
    match = pattern.search(path.rpartition("/")[2]) or pattern.search(path)
    return (match[min(1, pattern.groups)] or "") if match else ""


def comparable(patient: str) -> str:
    """Spreadsheets change case, spacing and leading zeros; none of them makes another person."""
    text = " ".join(unicodedata.normalize("NFKC", patient).casefold().split())
    return (text.lstrip("0") or "0") if text.isdigit() else text
