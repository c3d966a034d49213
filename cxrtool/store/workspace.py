"""The folder that holds a study. It stores no path to itself, so it can be moved."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cxrtool.errors import CxrError, Damaged, UsageError
from cxrtool.messages import listing
from cxrtool.own_files import WORKSPACE_FOLDERS, WORKSPACE_MARKER
from cxrtool.records import Record, parse, to_json
from cxrtool.store import disk
from cxrtool.store.locks import Busy, locked

# Each format adds what an earlier reader would misread, and reads the earlier ones unchanged.
FORMAT = 3

# The workspace may be a folder that the user works in too, so only what has these names is ever removed.
_KEY = r"[0-9a-f]{32}(?:-\d+)*"
_KIND = (
    "datasets|shards|staging|splits|folds|scores|duplicates|shortcuts|reports|audits|heatmaps|backbones|kinds|masks"
    "|(?:components|features)-.+"
)
_OWN_SCRATCH = re.compile(rf"(?:building-(?:{_KIND})|removing|fold)-{_KEY}")
_OWN_LOCK = re.compile(rf"(?:{_KIND}|command)-{_KEY}")
_OWN_SLURM_FILE = re.compile(
    rf"{_KEY}-(?:job|failure)\.json|\d+(?:_\d+)*_(?:log\.(?:out|err)|(?:submitted|result)\.pkl|submission\.sh)"
)


class Formatted(Record, frozen=True):
    format: int


def check_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise CxrError(f"{what} has format {found}, and this cxrtool reads up to {FORMAT}. Upgrade cxrtool.")


@dataclass(frozen=True)
class Workspace:
    root: Path
    spare: Path | None = None  # Takes new caches in place of a root that is read-only.

    @classmethod
    def open(cls, root: str | Path | None = None) -> Workspace:
        """Nothing is created until something is written."""
        path = Path(root or os.environ.get("CXRTOOL_WORKSPACE") or "work").absolute()
        if path.is_file():
            raise UsageError(f"The workspace {path} is a file. Name a folder with --workspace.")
        # Folders are looked at before the marker, which another command writes before any of them.
        foreign = [name for name in WORKSPACE_FOLDERS if (path / name).exists()]
        try:
            check_format(_format_of(path / WORKSPACE_MARKER), f"The workspace {path}")
        except FileNotFoundError:
            if foreign:
                raise UsageError(
                    f"{path} is not a workspace, but holds {listing(foreign)}. Name another with --workspace."
                ) from None
        return cls(path)

    @contextmanager
    def for_reading(self) -> Iterator[Workspace]:
        """For a command that writes only caches, and so can do without a writable workspace."""
        if self.is_read_only:
            with tempfile.TemporaryDirectory(prefix="cxrtool-") as spare:
                yield replace(self, spare=Path(spare))
        else:
            yield self

    @property
    def is_read_only(self) -> bool:
        folders = (self.root, *(self.root / name for name in WORKSPACE_FOLDERS))
        return any(folder.exists() and not os.access(folder, os.W_OK) for folder in folders)

    def path_of(self, kind: str, key: str) -> Path:
        path = self.root / "store" / kind / key
        return self.spare / "store" / kind / key if self.spare and not path.exists() else path

    def stored(self) -> list[Path]:
        """The folder of every entry."""
        found = (path for path in sorted(self.root.glob("store/*/*/")) if re.fullmatch(_KIND, path.parent.name))
        return [path for path in found if re.fullmatch(_KEY, path.name)]

    def scratch(self, name: str) -> Path:
        """A place for unfinished work, which nothing reads as a result."""
        return (self.spare or self.root) / "scratch" / name

    def output(self, name: str) -> Path:
        """Where a page goes unless the user says otherwise."""
        if self.is_read_only:
            raise UsageError(f"The workspace {self.root} is read-only. Name a folder for the result with --out.")
        return self.root / name

    def leftovers(self) -> list[Path]:
        """All that commands have left in the scratch folder."""
        work = [path for path in self.scratch("").glob("*") if _OWN_SCRATCH.fullmatch(path.name)]
        return work + [path for path in self.scratch("slurm").glob("*") if _OWN_SLURM_FILE.fullmatch(path.name)]

    def used_locks(self) -> list[Path]:
        return [path for path in self.root.glob("locks/*") if _OWN_LOCK.fullmatch(path.name)]

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[None]:
        if not self.spare and self.is_read_only:
            raise CxrError(f"The workspace {self.root} is read-only, and this command writes to it. Work on a copy.")
        if not (self.root / WORKSPACE_MARKER).exists():
            disk.write_json(self.root / WORKSPACE_MARKER, Formatted(FORMAT))
        self._locks.mkdir(exist_ok=True)
        return locked(self._locks / name, wait)

    def raise_format(self) -> None:
        """Before anything is stored that an earlier cxrtool would misread."""
        with self.lock("gate"):
            if _format_of(self.root / WORKSPACE_MARKER) < FORMAT:
                disk.write_json(self.root / WORKSPACE_MARKER, Formatted(FORMAT))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away while a command works."""
        mine = f"command-{uuid.uuid4().hex}"
        with ExitStack() as stack:
            with self.lock("gate"):
                stack.callback((self._locks / mine).unlink, missing_ok=True)
                stack.enter_context(self.lock(mine))
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every other command away, or fails if one is working."""
        with self.lock("gate"):
            for path in (path for path in self.used_locks() if path.name.startswith("command-")):
                try:
                    with self.lock(path.name, wait=False):
                        pass
                except Busy:
                    raise CxrError("Another cxrtool command is using this workspace. Wait for it to finish.") from None
            yield

    @property
    def _locks(self) -> Path:
        return (self.spare or self.root) / "locks"


def _format_of(marker: Path) -> int:
    try:
        return parse(marker.read_bytes(), Formatted).format
    except ValueError:
        raise Damaged(f"{marker} is damaged. Restore it: its whole text is {to_json(Formatted(FORMAT))}") from None
