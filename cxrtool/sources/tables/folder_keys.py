"""When a table's id and a folder's name are the same: patient `7` may be in `007`, `p7` or `Patient_07`."""

import re
from functools import lru_cache

from cxrtool.sources.spelling import id_key

_PREFIXES = {
    **dict.fromkeys(("p", "pt", "pat", "patient", "pid", "sub", "subj", "subject", "participant", "person"), "patient"),
    **dict.fromkeys(("s", "st", "study", "exam", "acc", "scan", "se", "series"), "exam"),
    "case": "case",
}
_PREFIXED = re.compile(r"([a-z]*)(\d+)")


@lru_cache(2**16)
def numbered_role(name: str) -> str:
    """Patient, exam or case, for a name such as `patient7`; otherwise empty."""
    match = _PREFIXED.fullmatch(id_key(name))
    return _PREFIXES.get(match[1], "") if match else ""


def of_name(name: str) -> list[str]:
    """The keys of a folder's or file's name."""
    key, role = id_key(name), numbered_role(name)
    return [key, f"{role}#{_digits(key)}"] if role else [key]


def of_value(value: str, role: str) -> list[str]:
    """The keys to look a cell up by, the surest first."""
    key = id_key(value)
    if key.isdecimal():
        return [key, f"{role}#{key}"]
    return [key, f"{role}#{_digits(key)}", _digits(key)] if numbered_role(value) == role else [key]


def _digits(key: str) -> str:
    return key.lstrip("abcdefghijklmnopqrstuvwxyz")
