"""The user's choice of classes: --map and --classes."""

import re
from collections.abc import Iterable, Mapping, Sequence

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.options import split_list
from cxrtool.sources.spelling import label_key
from cxrtool.sources.vocabulary import is_undecided


def matches(pattern: str, name: str) -> bool:
    """Blind to case. A `*` stands for any text, and nothing else is special."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.casefold().split("*"))), name.casefold(), re.DOTALL))


def matches_label(pattern: str, label: str) -> bool:
    """Also blind to the spelling of a whole label."""
    return label_key(pattern) == label_key(label) or matches(pattern, label)


def find_classes(patterns: Iterable[str], classes: Sequence[str], option: str) -> list[str]:
    """The classes that the patterns name, in the order of `classes`."""
    found = set()
    for pattern in patterns:
        named = [pattern] if pattern in classes else [name for name in classes if matches_label(pattern, name)]
        if not named:
            raise UsageError(f"{option} {pattern}: there is no such class. The classes are: {listing(classes, 40)}.")
        found.update(named)
    return [name for name in classes if name in found]


def find_class(pattern: str, classes: Sequence[str], option: str) -> str:
    first, *others = named = find_classes([pattern], classes, option)
    if others:
        raise UsageError(f"{option} {pattern}: choose one of {listing(named)}.")
    return first


def parse_map(options: Iterable[str]) -> dict[str, str]:
    """OLD=NEW pairs. A label may hold a comma with or without quotes, as only a pair holds an equals sign."""
    renames: dict[str, str] = {}
    for option in options:
        items = split_list([option])
        for pair in items if all("=" in item for item in items) else [option]:
            old, equals, new = (part.strip().strip('"') for part in pair.rpartition("="))
            if not (old and equals and new):
                raise UsageError(f"--map {option}: write it as OLD=NEW.")
            if renames.setdefault(old, new) != new:
                raise UsageError(f"--map gives {old} two new names: {renames[old]} and {new}.")
    return renames


def rename(labels: Sequence[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Each label's new name. An exact name wins over a pattern, and a lone `*` takes what no other rule names.

    A label such as `todo` is no finding, so where only the lone `*` would take it, it gets no name at all.
    """
    for old in renames:
        find_classes([old], labels, "--map")
    renamed = {}
    for label in labels:
        fitting = [old for old in renames if old != "*" and matches_label(old, label)]
        rules = [old for old in fitting if old == label] or [old for old in fitting if "*" not in old] or fitting
        if len({label_key(renames[old]) for old in rules}) > 1:
            raise UsageError(
                f"--map: the label {label!r} fits both {' and '.join(f'{old}={renames[old]}' for old in rules)}. "
                f'Narrow the patterns, or give this label a rule of its own, as in --map "{label}={renames[rules[0]]}".'
            )
        if rules:
            renamed[label] = renames[rules[0]]
        elif "*" not in renames or not is_undecided(label):
            renamed[label] = renames.get("*", label)
    return renamed
