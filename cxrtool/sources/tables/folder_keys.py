"""When a table's id and a folder's name are the same: patient `7` may be in `007`, `p7` or `Patient_07`."""

import re
from functools import lru_cache

from cxrtool.sources.spelling import id_key, id_keys
from cxrtool.sources.vocabulary import split_name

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
    if role:
        return [key, f"{role}#{_digits(key)}"]
    return sorted(id_keys(name)) if "-" in key else [key]  # Such as a date, with or without its breaks.


def of_value(value: str, role: str) -> list[str]:
    """The keys to look a cell up by, the surest first. The role `id` may be any."""
    key = id_key(value)
    if role == "date":
        return sorted(id_keys(value.partition(" ")[0]))
    if key.isdecimal():
        return [key, *(f"{each}#{key}" for each in (("patient", "case", "exam") if role == "id" else [role]))]
    if numbered_role(value) == role:
        return [key, f"{role}#{_digits(key)}", _digits(key)]
    return [key, key.removesuffix("study").removesuffix("image")] if value.endswith(("_study", "_image")) else [key]


@lru_cache(4096)
def of_folder(folder: str) -> list[str]:
    return [*of_name(folder), *of_split(folder)]


def of_split(text: str) -> list[str]:
    split = split_name(text)
    return [f"split#{split}"] if split else []


def _digits(key: str) -> str:
    return key.lstrip("abcdefghijklmnopqrstuvwxyz")
