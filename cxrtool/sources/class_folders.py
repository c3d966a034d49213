"""Whether folders can be taken for classes, or look like patients, batches or hospitals."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from cxrtool.imaging import formats
from cxrtool.messages import listing
from cxrtool.sources import layout, vocabulary
from cxrtool.sources.layout import Tree
from cxrtool.sources.spelling import label_key
from cxrtool.sources.vocabulary import names_finding

_MOST_UNKNOWN_CLASSES = 8
_MOST_CLASSES = 20
_CLASS_NUMBERS = ["0", "1", "2", "3", "4"]
_NAME_PATTERNS = (r"^([A-Za-z]+(?:[ -][A-Za-z]+)*)", r"_([^_.]+)\.\w+$", r"-([^-.]+)\.\w+$", r"_([A-Za-z][A-Za-z-]*)_")


def doubt(trees: Mapping[str, Tree]) -> str:
    """Why these are probably no classes, as the end of a sentence; otherwise empty."""
    if inner := _classes_further_down(trees):
        pattern = "|".join(re.escape(name).replace("\\ ", " ").replace("\\-", "-") for name in inner)
        return f"hold the folders {listing(inner)}, which --label-pattern '/({pattern})/' would take for the classes"
    if reason := doubt_of_names(trees):
        return reason
    if any(map(names_finding, trees)):
        return ""
    pattern = pattern_in_names([path for tree in trees.values() for path in tree])
    if pattern and any(len({_found(pattern, path) for path in tree}) > 1 for tree in trees.values()):
        return f"each mix files whose names seem to hold labels, which --label-pattern '{pattern}' would read"
    return ""


def doubt_of_names(names: Collection[str]) -> str:
    findings = [name for name in names if names_finding(name)]
    if _are_numbered(names):
        return "are numbered like patients, batches or the parts of an archive"
    if any(_is_no_class(name) for name in names if name not in findings):
        return "are named like hospitals, batches or versions"
    if any(map(_names_dataset, findings)):
        return "are named like whole datasets"
    # Such as covid_train and covid_test.
    parts = Counter(tuple(filter(names_finding, vocabulary.words(name))) for name in findings if _is_no_class(name))
    if max(parts.values(), default=0) > 1:
        return "divide a class into parts"
    if len(names) > _MOST_UNKNOWN_CLASSES and 4 * len(findings) < len(names):
        return "are so many that they may be patients"
    return ""


def pattern_in_names(paths: Sequence[str]) -> str:
    """A --label-pattern that fits the file names, if they seem to hold labels."""
    for pattern in _NAME_PATTERNS:
        values = [_found(pattern, path) for path in paths]
        distinct = {label_key(value) for value in values if value}
        if 10 * values.count("") > len(values) or not 2 <= len(distinct) <= _MOST_CLASSES:
            continue
        # A last 0 or 1 is a label, unless it counts the images that share the rest of a name.
        rests = {formats.stem(path)[:-1] for path in paths}
        if any(map(names_finding, set(values))) or (distinct == {"0", "1"} and len(rests) == len(paths) > 3):
            return pattern
    return ""


def _found(pattern: str, path: str) -> str:
    match = re.search(pattern, path.rpartition("/")[2])
    return match[1] if match else ""


def _is_no_class(name: str) -> bool:
    return vocabulary.names_origin(name) or vocabulary.names_form(name) or bool(vocabulary.split_in_name(name))


def _names_dataset(name: str) -> bool:
    """Such as covid-chestxray-dataset, which holds more than COVID-19."""
    others = {word for word in vocabulary.words(name) if not names_finding(word)}
    return len(others) > 1 and not others.isdisjoint(("dataset", "database", "challenge"))


def _are_numbered(names: Collection[str]) -> bool:
    by_form = defaultdict(list)
    for name in names:
        if any(map(str.isdigit, name)) and not vocabulary.names_grade(name):
            by_form[layout.without_numbers(name)].append(name)
    numbers = sorted(by_form.get("#", ()))
    if numbers in (_CLASS_NUMBERS[: len(numbers)], ["1", "2"]):
        by_form.pop("#", None)
    return any(len({label_key(name) for name in alike}) > 1 for alike in by_form.values())


def _classes_further_down(trees: Mapping[str, Tree]) -> list[str]:
    """The folders below these, if they are at least as likely to be the classes."""
    inner = {
        top: {name for names in set(tree.values()) for name in names if names_finding(name)} - {top}
        for top, tree in trees.items()
    }
    inner = {top: names for top, names in inner.items() if not _are_numbered(names)}
    every = sorted(set().union(*inner.values()))
    tops_with = Counter(label_key(name) for names in inner.values() for name in names)
    findings = {label_key(top) for top in trees if names_finding(top)}
    for names in inner.values():
        repeats_classes = not findings.isdisjoint(map(label_key, names)) and len(names) > 1
        if names and (not findings or repeats_classes or sum(tops_with[label_key(name)] > 1 for name in names) > 1):
            return every[:_MOST_CLASSES] if len(every) > 1 else []
    shared = set.intersection(*map(layout.subfolders, trees.values()))
    return sorted(shared) if not findings and len(shared) > 1 and not doubt_of_names(shared) else []
