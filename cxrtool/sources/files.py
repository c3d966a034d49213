"""A file of a source, wherever it is stored, and the files of a folder on disk."""

import lzma
import os
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cxrtool.errors import CxrError, UnreadableImage
from cxrtool.imaging import formats
from cxrtool.imaging.limits import check_bytes
from cxrtool.own_files import OVERLAY_SUFFIX, WORKSPACE_FOLDERS, WORKSPACE_MARKER

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError)
MAX_FOLDER_DEPTH = 40

_READ_ERRORS = (OSError, RuntimeError, *ARCHIVE_ERRORS)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "$recycle.bin", "@eadir"}


@dataclass(frozen=True, slots=True)
class File:
    path: str  # Inside its source, with forward slashes.
    size: int
    read_start: Callable[[int], bytes]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def read(self) -> bytes:
        check_bytes(self.size)
        try:
            return self.read_start(self.size)
        except _READ_ERRORS as error:
            raise UnreadableImage(f"it cannot be read ({getattr(error, 'strerror', None) or error})") from None

    def is_image(self) -> bool:
        """By content, or by a name that promises one, so that a broken image is reported and not overlooked."""
        if formats.is_image_name(self.path):
            return True
        if self.path.lower().endswith(".npy"):  # Nothing says which of its axes are rows, slices or images.
            return False
        try:
            return formats.identify(self.read_start(min(self.size, formats.SIGNATURE_BYTES))) is not None
        except _READ_ERRORS:
            return True


@dataclass(frozen=True, slots=True)
class OnDisk:
    path: str  # Inside its source.
    location: str
    found: os.stat_result

    def file(self) -> File:
        return File(self.path, self.found.st_size, partial(read_at, self.location, 0))


def archive_stem(name: str) -> str | None:
    """An archive's name without its suffix; None for any other file."""
    lowered = name.lower()
    if not lowered.endswith(ARCHIVE_SUFFIXES):
        return None
    return next(name[: -len(suffix)] for suffix in ARCHIVE_SUFFIXES if lowered.endswith(suffix))


def stamp(path: Path) -> list[tuple[str, int, int, int]]:
    """Changes whenever a file under `path` does: an edit moves the change time, even if it restores the other."""
    return [(each.path, each.found.st_size, each.found.st_mtime_ns, each.found.st_ctime_ns) for each in on_disk(path)]


def file_on_disk(path: Path) -> File:
    return OnDisk(clean_name(path.name), str(path), path.stat()).file()


def clean_name(name: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    if not name.isascii():
        printable = name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
        name = unicodedata.normalize("NFC", printable)
    return name.replace("\\", "/")


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER or name.endswith(OVERLAY_SUFFIX)


def on_disk(path: Path) -> Iterator[OnDisk]:
    try:
        found = path.stat()  # Path.exists would also say no where only the permission is missing.
    except FileNotFoundError, NotADirectoryError:
        raise CxrError(f"There is no file or folder {path}.") from None
    if stat.S_ISDIR(found.st_mode):
        yield from _walk(str(path), "", (os.path.realpath(path),))
    else:
        yield OnDisk(clean_name(path.name), str(path), found)


def read_at(location: str, offset: int, size: int) -> bytes:
    """No file stays open, as a source may have more archives than a process has file handles."""
    with open(location, "rb") as handle:
        handle.seek(offset)
        return handle.read(size)


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[OnDisk]:
    if len(ancestors) > MAX_FOLDER_DEPTH:
        raise CxrError(f"{folder} is nested over the limit of {MAX_FOLDER_DEPTH} folders.")
    entries = {entry.name: entry for entry in os.scandir(folder)}
    if WORKSPACE_MARKER in entries and prefix:
        return
    skipped = (WORKSPACE_MARKER, *WORKSPACE_FOLDERS) if WORKSPACE_MARKER in entries else ()
    for name, entry in sorted(entries.items()):
        if is_clutter(name) or name in skipped:
            continue
        path = prefix + clean_name(name)
        if entry.is_dir():
            real = os.path.realpath(entry) if entry.is_symlink() else os.path.join(ancestors[-1], name)
            if real not in ancestors:
                yield from _walk(entry.path, f"{path}/", (*ancestors, real))
        elif entry.is_file():
            yield OnDisk(path, entry.path, entry.stat())
        elif entry.is_symlink():  # A broken link is an unreadable file.
            yield OnDisk(path, entry.path, entry.stat(follow_symlinks=False))
