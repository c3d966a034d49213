"""One finished piece of work: a folder that appears whole and never changes."""

import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import Damaged
from cxrtool.messages import warn
from cxrtool.records import Record, parse, to_json
from cxrtool.store import disk
from cxrtool.store.keys import current_digest, file_digest, signature
from cxrtool.store.locks import Busy
from cxrtool.store.workspace import Workspace

MANIFEST = "contents.json"
VALUE = "value.json"
_SIGNS_OF_DAMAGE = (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError)


class _Sealed(Record, frozen=True):
    sha256: str
    signature: list[int]


@dataclass(frozen=True)
class Entry:
    workspace: Workspace
    kind: str
    key: str

    @classmethod
    def all(cls, workspace: Workspace) -> list[Entry]:
        return [cls(workspace, path.parent.name, path.name) for path in workspace.stored()]

    @property
    def path(self) -> Path:
        return self.workspace.path_of(self.kind, self.key)

    def exists(self) -> bool:
        """Whether it is there and whole. Files that nothing has touched since they were written are not read."""
        try:
            return all(
                signature(self.path / name) == sealed.signature or current_digest(self.path / name) == sealed.sha256
                for name, sealed in self._manifest().items()
            )
        except _SIGNS_OF_DAMAGE:
            return False

    def build(self, write: Callable[[Path], object], wait: bool = True) -> bool:
        """Have `write` fill a folder, unless the entry exists. Returns whether this call did the work."""
        if self.exists():
            return False
        with self.workspace.lock(f"{self.kind}-{self.key}", wait):
            if self.exists():
                return False
            # A folder for each machine, as a shared disk may grant every machine the same lock.
            folder = self.workspace.scratch(
                f"building-{self.kind}-{self.key}-{zlib.crc32(os.uname().nodename.encode())}"
            )
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            try:
                write(folder)
                _seal(folder)
                return self._take_place(folder)
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def remember[Value](self, compute: Callable[[], Value], shape: type[Value]) -> Value:
        """A record, computed once."""
        self.build(lambda folder: (folder / VALUE).write_text(to_json(compute())))
        return self.read(VALUE, shape)

    def file(self, name: str) -> Path:
        """The path of a file whose content has just been checked."""
        path = self.path / name
        with suppress(*_SIGNS_OF_DAMAGE):
            if current_digest(path) == self._manifest()[name].sha256:
                return path
        with suppress(OSError):
            os.utime(path)  # So that `exists` looks at its content, and the work is done again.
        remedy = "the ingest command" if self.kind in ("shards", "datasets") else "the command that made it"
        raise Damaged(f"{path} is damaged or missing. Restore it from a backup, or run {remedy} again.")

    def read[Value](self, name: str, shape: type[Value]) -> Value:
        try:
            return parse(self.file(name).read_bytes(), shape)
        except ValueError as error:
            raise Damaged(f"{self.path / name} is not as this version of cxrtool expects it: {error}.") from None

    def files(self) -> list[str]:
        return list(self._manifest())

    def outputs(self) -> dict[str, Path]:
        """Its files for the user, which are all but its own value."""
        return {name: self.file(name) for name in self.files() if name != VALUE}

    def discard(self) -> None:
        if self.path.exists():
            doomed = self.workspace.scratch(f"removing-{uuid.uuid4().hex}")
            doomed.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(self.path.rename(doomed))

    def _take_place(self, folder: Path) -> bool:
        """False if another machine finished first. A rename never replaces a folder that holds files."""
        if self.path.exists() and not self.exists():
            warn(f"{self.path} was damaged, and has been made again.")
            self.discard()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            folder.rename(self.path)
        except OSError:
            if self.exists():
                return False
            raise
        disk.sync(self.path.parent)
        return True

    def _manifest(self) -> dict[str, _Sealed]:
        if manifest := parse((self.path / MANIFEST).read_bytes(), dict[str, _Sealed]):
            return manifest
        raise ValueError("it lists no files")


def build_all(writers: Mapping[Entry, Callable[[Path], object]]) -> list[Entry]:
    """Processes that need the same entries share the work. Returns those that this one built."""
    built = []
    for wait in (False, True):
        for entry, write in writers.items():
            with suppress(Busy):
                if entry.build(write, wait):
                    built.append(entry)
    return built


def _seal(folder: Path) -> None:
    manifest = {}
    for path in sorted(folder.rglob("*")):
        disk.sync(path)
        if path.is_file() and path.name != ".DS_Store":  # Finder rewrites its file whenever it shows the folder.
            manifest[path.relative_to(folder).as_posix()] = _Sealed(file_digest(path), signature(path))
    disk.write_json(folder / MANIFEST, manifest)
    disk.sync(folder)
