"""The records that give datasets, runs and evaluations the names that users know them by."""

import json
import re
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cxrtool.errors import Damaged, UsageError
from cxrtool.messages import listing, warn
from cxrtool.store import disk
from cxrtool.store.keys import key_of

type Record = dict[str, Any]

RECIPE = {
    "model": str,
    "protocol": str,
    "settings": dict,
    "backbones": [{"name": str, "weights": str}],
    "input": {"method": str, "size": int, "modes": [int], "parameters": dict},
}
_RUN = {"name": str, "dataset": (str, str), "split": str, "recipe": RECIPE, "seed": int, "folds": [str]}
_SHAPES = {
    "datasets": {"name": str, "key": str, "request": str},
    "runs": _RUN,
    "evaluations": {"name": str, "run": _RUN, "dataset": (str, str), "key": str},
}
_COMMANDS = {"datasets": "ingest", "runs": "train", "evaluations": "evaluate"}
KINDS = tuple(_SHAPES)


@dataclass(frozen=True)
class Names:
    folder: Path

    def all(self) -> dict[str, Record]:
        """One damaged record does not hide the others."""
        records = {path: self._read(path) for path in self._paths()}
        for path in (path for path, record in records.items() if record is None):
            _warn_once(self._damage(path))
        return dict(sorted((record["name"], record) for record in records.values() if record))

    def damaged(self) -> list[Path]:
        return [path for path in self._paths() if self._read(path) is None]

    def get(self, name: str) -> Record | None:
        return self._read(self._path(name))

    def require(self, name: str) -> Record:
        if record := self.get(name):
            return record
        if self._path(name).exists():
            raise Damaged(self._damage(self._path(name)))
        kind, known = self.folder.name, self.all()
        if retired := [each["name"] for each in known.values() if each.get("was") == name]:
            raise UsageError(
                f"The {kind[:-1]} {name} is outdated, as its dataset has been ingested again with other labels or "
                f"patients. Run its {_COMMANDS[kind]} command again, or use the old one as {listing(retired)}."
            )
        raise UsageError(
            f"There is no {kind[:-1]} {name!r} in {self.folder.parent}. "
            f"The {kind} are: {listing(known, 40) or 'none yet'}."
        )

    def put(self, record: Record) -> None:
        path = self._path(record["name"])
        if path.exists() and self._read(path) is None:
            kept = path.rename(path.with_name(f"{path.name}.{uuid.uuid4().hex[:6]}.kept"))
            warn(f"{path} was no sound record of cxrtool's. It is kept as {kept.name}.")
        disk.write_json(path, record)

    def rename(self, name: str, record: Record) -> None:
        self.put(record)
        self.remove(name)

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{file_name(name)}.json"

    def _paths(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*.json") if path.is_file())

    def _read(self, path: Path) -> Record | None:
        try:
            record: Record = json.loads(path.read_bytes())
        except FileNotFoundError, ValueError:
            return None
        is_sound = has_shape(record, _SHAPES[self.folder.name]) and self._path(record["name"]) == path
        return record if is_sound else None

    def _damage(self, path: Path) -> str:
        return (
            f"{path} is damaged, or is no record of cxrtool's. Restore it from a backup, or run the "
            f"{_COMMANDS[self.folder.name]} command that made it again, which reuses the finished work."
        )


def file_name(name: str) -> str:
    """A safe file name for any text. Distinct texts get distinct names, even where the disk ignores case."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:80]
    return plain if plain == name else f"{plain}-{key_of(name)[:8]}".lstrip("-")


def has_shape(value: Any, shape: Any) -> bool:
    """A shape is a type, a dict of required keys, a list of one shape for all items, or a tuple of one for each."""
    match shape:
        case dict():
            return isinstance(value, dict) and all(key in value and has_shape(value[key], shape[key]) for key in shape)
        case list():
            return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
        case tuple():
            return isinstance(value, list) and len(value) == len(shape) and all(map(has_shape, value, shape))
    return isinstance(value, shape)


_warn_once = cache(warn)
