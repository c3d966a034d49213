"""The records that give datasets, runs and evaluations the names that users know them by."""

import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from cxrtool.errors import Damaged, UsageError
from cxrtool.messages import listing, warn, warn_once
from cxrtool.records import Record, parse
from cxrtool.store import disk
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace


class NamedRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    was: str | None = None  # The name that it gave up when it became outdated.


@dataclass(frozen=True)
class Names[Named: NamedRecord]:
    folder: Path
    shape: type[Named]
    command: str  # The one that makes such records.

    def all(self) -> dict[str, Named]:
        """One damaged record does not hide the others."""
        records = {path: self._read(path) for path in self._paths()}
        for path in (path for path, record in records.items() if record is None):
            warn_once(self._damage(path))
        sound = {record.name: record for record in records.values() if record}
        return {name: sound[name] for name in sorted(sound)}

    def damaged(self) -> list[Path]:
        return [path for path in self._paths() if self._read(path) is None]

    def get(self, name: str) -> Named | None:
        return self._read(self._path(name))

    def require(self, name: str) -> Named:
        if record := self.get(name):
            return record
        if self._path(name).exists():
            raise Damaged(self._damage(self._path(name)))
        kind, known = self.folder.name, self.all()
        if retired := [each.name for each in known.values() if each.was == name]:
            raise UsageError(
                f"The {kind[:-1]} {name} is outdated, as its dataset has been ingested again with other labels or "
                f"patients. Run its {self.command} command again, or use the old one as {listing(retired)}."
            )
        raise UsageError(
            f"There is no {kind[:-1]} {name!r} in {self.folder.parent}. "
            f"The {kind} are: {listing(known, 40) or 'none yet'}."
        )

    def put(self, record: Named) -> None:
        path = self._path(record.name)
        if path.exists() and self._read(path) is None:
            kept = path.rename(path.with_name(f"{path.name}.{uuid.uuid4().hex[:6]}.kept"))
            warn(f"{path} could not be read as a cxrtool record. It is kept as {kept.name}.")
        disk.write_json(path, record)

    def rename(self, name: str, record: Named) -> None:
        self.put(record)
        self.remove(name)

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{file_name(name)}.json"

    def _paths(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*.json") if path.is_file())

    def _read(self, path: Path) -> Named | None:
        try:
            record = parse(path.read_bytes(), self.shape)
        except FileNotFoundError, ValueError:
            return None
        return record if self._path(record.name) == path else None

    def _damage(self, path: Path) -> str:
        return (
            f"{path} is damaged, or cxrtool did not write it. Restore it from a backup, or run the "
            f"{self.command} command that made it again, which reuses the finished work."
        )


@dataclass(frozen=True)
class Registered[Named: NamedRecord]:
    """A run or an evaluation, which is its named record."""

    workspace: Workspace
    record: Named
    kept_as: ClassVar[tuple[str, type, str]]  # The folder, the record's type, and the command that makes one.

    @classmethod
    def names(cls, workspace: Workspace) -> Names[Named]:
        folder, shape, command = cls.kept_as
        return Names(workspace.root / folder, shape, command)

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        return [cls(workspace, record) for record in cls.names(workspace).all().values()]

    @property
    def name(self) -> str:
        return self.record.name


def file_name(name: str) -> str:
    """A safe file name for any text. Distinct texts get distinct names, even where the disk ignores case."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:80]
    return plain if plain == name else f"{plain}-{key_of(name)[:8]}".lstrip("-")
