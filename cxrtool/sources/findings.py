"""Several findings in one label, as text."""

import re
from collections.abc import Collection, Iterable

NO_FINDING = "No Finding"
_JOINER = "|"
_LIST = re.compile(r"""\[(?:\s*(['"]).*\1)?\s*\]""")  # As PadChest writes them: ['a', 'b'].


def joined(findings: Iterable[str]) -> str:
    return _JOINER.join(findings)


def parted(text: str) -> list[str]:
    return text.split(_JOINER) if text else []


def in_label(label: str, joiner: str = _JOINER) -> list[str]:
    """The findings in a label as people write it."""
    if _LIST.fullmatch(label):
        parts = [part for _, item in re.findall(r"""(['"])(.*?)\1""", label) for part in parted(item)]
    else:
        parts = parted(label.replace(joiner, _JOINER))
    return [part.strip() for part in parts if part.strip()] or [NO_FINDING]


def joiner_of(labels: Collection[str]) -> str:
    """A comma may be part of a name, so it counts only if some label's part is also a label alone, or in another."""
    if any(_JOINER in label for label in labels):
        return _JOINER
    if any(";" in label for label in labels):
        return ";"
    parts = [part.strip().casefold() for label in set(map(str.casefold, labels)) for part in label.split(",")]
    return "," if len(set(parts)) < len(parts) else _JOINER
