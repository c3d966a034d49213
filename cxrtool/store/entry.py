"""One finished piece of work: a folder that appears whole and never changes."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from cxrtool.errors import Damaged
from cxrtool.messages import warn
from cxrtool.store import disk
from cxrtool.store.keys import file_digest, signature

if TYPE_CHECKING:
    from cxrtool.store.workspace import Workspace

MANIFEST = "contents.json"
_SIGNS_OF_DAMAGE = (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Entry:
    workspace: Workspace
    kind: str
    key: str

    @property
    def path(self) -> Path:
        return self.workspace.path_of(self.kind, self.key)

    def exists(self) -> bool:
        """Whether it is there and whole. Files that nothing has touched since they were written are not read."""
        try:
            return all(
                signature(self.path / name) == known["signature"] or _digest(self.path / name) == known["sha256"]
                for name, known in self._manifest().items()
            )
        except _SIGNS_OF_DAMAGE:
            return False

    def build(self, write: Callable[[Path], object], wait: bool = True) -> bool:
        """Have `write` fill a folder, unless the entry exists. Returns whether this call did the work."""
        if self.exists():
            return False
        with self.workspace.lock(f"{self.kind}-{self.key}").acquire(blocking=wait):
            if self.exists():
                return False
            folder = self.workspace.scratch(f"building-{self.kind}-{self.key}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            try:
                write(folder)
                _seal(folder)
                if self.path.exists():
                    warn(f"{self.path} was damaged, and has been made again.")
                    self.discard()
                self.path.parent.mkdir(parents=True, exist_ok=True)
                folder.rename(self.path)
                disk.sync(self.path.parent)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        return True

    def remember(self, compute: Callable[[], Any]) -> Any:
        """A JSON value, computed once."""
        self.build(lambda folder: (folder / "value.json").write_text(json.dumps(compute())))
        return self.json("value.json")

    def file(self, name: str) -> Path:
        """The path of a file whose content has just been checked."""
        path = self.path / name
        with suppress(*_SIGNS_OF_DAMAGE):
            if _digest(path) == self._manifest()[name]["sha256"]:
                return path
        with suppress(OSError):
            os.utime(path)  # So that `exists` looks at its content, and the work is done again.
        remedy = "the ingest command" if self.kind in ("shards", "datasets") else "the command that made it"
        raise Damaged(f"{path} is damaged or missing. Restore it from a backup, or run {remedy} again.")

    def json(self, name: str) -> Any:
        return json.loads(self.file(name).read_bytes())

    def files(self) -> list[str]:
        return list(self._manifest())

    def outputs(self) -> dict[str, Path]:
        """Its files for the user, which are all but its own value."""
        return {name: self.file(name) for name in self.files() if name != "value.json"}

    def discard(self) -> None:
        if self.path.exists():
            doomed = self.workspace.scratch(f"removing-{uuid.uuid4().hex}")
            doomed.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(self.path.rename(doomed))

    def _manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
        if not isinstance(manifest, dict) or not manifest:
            raise ValueError("it lists no files")
        return manifest


def build_all(writers: Mapping[Entry, Callable[[Path], object]]) -> list[Entry]:
    """Processes that need the same entries share the work. Returns those that this one built."""
    built = []
    for wait in (False, True):
        for entry, write in writers.items():
            with suppress(Timeout):
                if entry.build(write, wait):
                    built.append(entry)
    return built


def _seal(folder: Path) -> None:
    manifest = {}
    for path in sorted(folder.rglob("*")):
        disk.sync(path)
        if path.is_file() and path.name != ".DS_Store":  # Finder rewrites its file whenever it shows the folder.
            manifest[path.relative_to(folder).as_posix()] = {"sha256": file_digest(path), "signature": signature(path)}
    disk.write_json(folder / MANIFEST, manifest)
    disk.sync(folder)


def _digest(path: Path) -> str:
    return _digest_of_version(path, *signature(path))


@lru_cache(65536)
def _digest_of_version(path: Path, *version: int) -> str:
    return file_digest(path)
