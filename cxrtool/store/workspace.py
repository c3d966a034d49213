"""The folder that holds a study. It stores no path to itself, so it can be moved."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cxrtool.errors import CxrError, Damaged, UsageError
from cxrtool.messages import listing
from cxrtool.store import disk
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of

FORMAT = 1
MARKER = "cxrtool-workspace.json"
_FOLDERS = ("store", "scratch", "locks", "datasets", "runs", "evaluations")


def check_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise CxrError(f"{what} has format {found}, and this cxrtool reads up to {FORMAT}. Upgrade cxrtool.")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, root: str | Path | None = None) -> Workspace:
        """Nothing is created until something is written."""
        path = Path(root or os.environ.get("CXRTOOL_WORKSPACE") or "work").absolute()
        if path.is_file():
            raise UsageError(f"The workspace {path} is a file. Name a folder with --workspace.")
        # Folders are looked at before the marker, which another command writes before any of them.
        foreign = [name for name in _FOLDERS if (path / name).exists()]
        if (path / MARKER).exists():
            check_format(_read(path / MARKER)["format"], f"The workspace {path}")
        elif foreign:
            raise UsageError(f"{path} is not a workspace, but holds {listing(foreign)}. Name another with --workspace.")
        return cls(path)

    def entry(self, kind: str, key: str) -> Entry:
        return Entry(self, kind, key)

    def entries(self) -> list[Entry]:
        return [Entry(self, path.parent.name, path.name) for path in sorted(self.root.glob("store/*/*"))]

    def scratch(self, name: str) -> Path:
        """A place for unfinished work, which nothing reads as a result."""
        return self.root / "scratch" / name

    def lock(self, name: str) -> FileLock:
        """The system releases it when its holder dies."""
        if not (self.root / MARKER).exists():
            disk.write_json(self.root / MARKER, {"format": FORMAT})
        (self.root / "locks").mkdir(exist_ok=True)
        return FileLock(self.root / "locks" / name)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away while a command works."""
        with self.lock("gate"):
            mine = self.lock(f"command-{uuid.uuid4().hex}")
            mine.acquire()
        try:
            yield
        finally:
            mine.release()
            Path(mine.lock_file).unlink(missing_ok=True)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every other command away, or fails if one is working."""
        with self.lock("gate"):
            for path in self.root.glob("locks/command-*"):
                try:
                    self.lock(path.name).acquire(blocking=False).lock.release()
                except Timeout:
                    raise CxrError("Another cxrtool command is using this workspace. Wait for it to finish.") from None
            yield

    def names(self, kind: str) -> Names:
        return Names(self, kind)


@dataclass(frozen=True)
class Names:
    """The records that give datasets, runs or evaluations the names that users know them by."""

    workspace: Workspace
    kind: str

    def all(self) -> dict[str, dict[str, Any]]:
        records = map(_read, (self.workspace.root / self.kind).glob("*.json"))
        return {record["name"]: record for record in sorted(records, key=lambda record: record["name"])}

    def get(self, name: str) -> dict[str, Any] | None:
        return _read(self._path(name)) if self._path(name).exists() else None

    def require(self, name: str) -> dict[str, Any]:
        record = self.get(name)
        if record is None:
            known = listing(self.all(), 40) or "none yet"
            raise UsageError(
                f"There is no {self.kind[:-1]} {name!r} in {self.workspace.root}. The {self.kind} are: {known}."
            )
        return record

    def put(self, record: dict[str, Any]) -> None:
        disk.write_json(self._path(record["name"]), record)

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.workspace.root / self.kind / f"{file_name(name)}.json"


def file_name(name: str) -> str:
    """A safe file name for any text. Distinct texts get distinct names, even where the disk ignores case."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:80]
    return plain if plain == name else f"{plain}-{key_of(name)[:8]}".lstrip("-")


def _read(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError:
        raise Damaged(
            f"{path} is damaged. Delete it and run the command that made it again; finished work is kept."
        ) from None
    return record
