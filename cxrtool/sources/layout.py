"""What a file's folders say about it: its class, its split, and whether it is a sample at all."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from cxrtool.sources.files import archive_stem

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_SPLIT_FOLDER = re.compile(rf"(?:stage_\d_)?({'|'.join(_SPLITS)})(?:[ _-]?(?:set|data|images))?")
_IMAGE_FOLDER = re.compile(r"(?:images?|imgs?)(?:_\d+)?")
_MASK_FOLDER = re.compile(r"(?:.*[ _-]|manual|left|right|lung)?(?:masks?|segmentations?|annotations?)")
_MASK_FILE = re.compile(r"[ _.-](?:mask|seg)\.\w+$", re.IGNORECASE)
_DOCUMENT_FOLDERS = {"docs", "figures"}
_STRAY_SHARE, _MOST_CLASSES = 0.02, 20


def split_name(text: str) -> str:
    """train, val or test, however it is spelled; otherwise empty."""
    match = _SPLIT_FOLDER.fullmatch(text.strip().lower())
    return _SPLITS[match[1]] if match else ""


def split_of(path: str) -> str:
    return next(filter(None, map(split_name, folders(path))), "")


def is_mask(path: str) -> bool:
    return bool(_MASK_FILE.search(path)) or any(_MASK_FOLDER.fullmatch(name.lower()) for name in folders(path))


def folders(path: str) -> tuple[str, ...]:
    """The folders above a file. A nested archive counts as a folder."""
    return _folder_names(path.rpartition("/")[0])


def folder_classes(paths: Iterable[str], source_name: str) -> dict[str, str]:
    """The class of each path that has one: its folder at the first level where the tree forks."""
    below = {path: _telling_folders(folders(path)) for path in paths}
    parent = source_name
    while True:
        children: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for path, names in below.items():
            while names[:1] == (parent,) and len(names) > 1:  # A second copy, nested under the same name.
                names = names[1:]
            if names and names[0].lower() not in _DOCUMENT_FOLDERS:
                children[names[0]][path] = names[1:]
        if not children:
            return {path: parent for path, names in below.items() if not names}
        largest = max(children, key=lambda name: len(children[name]))
        if len(children) > 1 and not _is_wrapper(children[largest], len(below)):
            return {path: name for name, inside in children.items() for path in inside}
        if len(children) == 1 and not any(children[largest].values()) and 2 * len(children[largest]) < len(below):
            return {path: parent for path, names in below.items()}
        parent, below = largest, children[largest]


def _is_wrapper(inside: dict[str, tuple[str, ...]], total: int) -> bool:
    """Whether a folder holds the class folders, and its siblings only a few stray pictures."""
    subfolders = {names[:1] for names in inside.values()}
    return len(inside) >= (1 - _STRAY_SHARE) * total and () not in subfolders and 2 <= len(subfolders) <= _MOST_CLASSES


@lru_cache(4096)
def _folder_names(folder: str) -> tuple[str, ...]:
    return tuple(archive_stem(name) or name for name in folder.split("/") if name)


@lru_cache(4096)
def _telling_folders(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if not split_name(name) and not _IMAGE_FOLDER.fullmatch(name.lower()))
