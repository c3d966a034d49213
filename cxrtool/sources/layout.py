"""What a file's folders say about it: its class, its split, and whether it is a sample at all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from cxrtool.sources import vocabulary
from cxrtool.sources.files import archive_stem

type Tree = dict[str, tuple[str, ...]]  # For each path, its folders below some level.

_IMAGE_FOLDER = re.compile(r"(?:images?|imgs?)(?:[ _-]?\d+)?")
_MASK_FOLDER = re.compile(r"(?:.*[ _-]|manual|left|right|lung)?masks?|segmentations?|annotations?", re.IGNORECASE)
_MASK_FILE = re.compile(r"[ _.-](?:mask|seg)\.\w+(?:\.gz)?$", re.IGNORECASE)
_DOCUMENT_FOLDERS = {"docs", "figures", "plots", "assets", "screenshots"}
_STRAY_SHARE = 0.02


def split_of(path: str) -> str:
    return next(filter(None, map(vocabulary.split_name, folders(path))), "")


def named_as_masks(paths: Sequence[str]) -> set[str]:
    """A folder that holds every image, such as `Lung Segmentation`, says nothing about any of them."""
    shared = shared_start([folders(path) for path in paths])
    return {path for path in paths if _MASK_FILE.search(path) or _has_mask_folder(folders(path)[shared:])}


def folders(path: str) -> tuple[str, ...]:
    """The folders above a file. A nested archive counts as a folder."""
    return _folder_names(path.rpartition("/")[0])


def without_numbers(name: str) -> str:
    """The form that the folders of a series share: `case#` for `Case12`."""
    return re.sub(r"(?=[a-f-]*\d)[0-9a-f-]{8,}|\d+", "#", name.casefold())


def shared_start(sequences: Sequence[Sequence[str]]) -> int:
    """How many names all the sequences begin with."""
    return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*sequences)))


def class_trees(paths: Iterable[str], source_name: str) -> dict[str, Tree]:
    """The folders at the first level where the tree forks, each with the paths inside it."""
    below = {path: _telling_folders(folders(path)) for path in paths}
    parent = source_name
    while True:
        children: dict[str, Tree] = defaultdict(dict)
        for path, names in below.items():
            while names[:1] == (parent,) and len(names) > 1:  # A second copy, nested under the same name.
                names = names[1:]
            if names and names[0].lower() not in _DOCUMENT_FOLDERS:
                children[names[0]][path] = names[1:]
        if not children:
            return {parent: {path: () for path, names in below.items() if not names}}
        largest = max(children, key=lambda name: len(children[name]))
        if len(children) > 1 and not _is_wrapper(largest, children):
            return children
        if len(children) == 1 and not any(children[largest].values()) and 2 * len(children[largest]) < len(below):
            return {parent: dict.fromkeys(below, ())}
        parent, below = largest, children[largest]


def has_class_folder(path: str) -> bool:
    return bool(_telling_folders(folders(path)))


def subfolders(tree: Tree) -> set[str]:
    return {names[0] for names in tree.values() if names}


def _is_wrapper(name: str, children: dict[str, Tree]) -> bool:
    """Whether a folder holds the class folders, and its siblings only a few stray pictures and no rare class."""
    inside, total = children[name], sum(map(len, children.values()))
    if len(inside) < (1 - _STRAY_SHARE) * total or not all(inside.values()) or len(subfolders(inside)) < 2:
        return False
    if any(vocabulary.names_finding(sibling) for sibling in children if sibling != name):
        return False
    holds_findings = any(map(vocabulary.names_finding, subfolders(inside)))
    return vocabulary.names_origin(name) or (holds_findings and not vocabulary.names_finding(name))


@lru_cache(4096)
def _has_mask_folder(names: tuple[str, ...]) -> bool:
    return any(map(_MASK_FOLDER.fullmatch, names))


@lru_cache(4096)
def _folder_names(folder: str) -> tuple[str, ...]:
    names = tuple(filter(None, folder.split("/")))
    return tuple(map(_without_archive_suffix, names)) if "." in folder else names


@lru_cache(4096)
def _without_archive_suffix(name: str) -> str:
    return archive_stem(name) or name


@lru_cache(4096)
def _telling_folders(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        name for name in names if not vocabulary.split_name(name) and not _IMAGE_FOLDER.fullmatch(name.lower())
    )
