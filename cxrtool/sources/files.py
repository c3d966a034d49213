"""The files of a folder, zip or tar, under one interface.

Nothing is ever unpacked under a name that an archive chose, so no path can escape.
"""

import lzma
import os
import tarfile
import tempfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from cxrtool.errors import CxrError, UnreadableImage
from cxrtool.imaging import formats
from cxrtool.imaging.limits import check_bytes

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_ARCHIVE_DEPTH = 3
MAX_EXPANSION = 100
EXPANSION_ALLOWANCE = 256 * 2**20
MAX_FOLDER_DEPTH = 40

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "$recycle.bin"}
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


@dataclass(frozen=True, slots=True)
class File:
    path: str  # Inside its source, with forward slashes.
    size: int
    read_start: Callable[[int], bytes]

    def read(self) -> bytes:
        check_bytes(self.size)
        try:
            return self.read_start(self.size)
        except (OSError, RuntimeError, *_ARCHIVE_ERRORS) as error:
            raise UnreadableImage(f"it cannot be read ({getattr(error, 'strerror', None) or error})") from None

    def is_image(self) -> bool:
        """By content, or by a name that promises one, so that a broken image is reported and not overlooked."""
        if os.path.splitext(self.path)[1].lower() in formats.SUFFIXES:
            return True
        try:
            return formats.identify(self.read_start(min(self.size, formats.SIGNATURE_BYTES))) is not None
        except (OSError, RuntimeError, *_ARCHIVE_ERRORS):
            return True


def archive_stem(name: str) -> str | None:
    """An archive's name without its suffix; None for any other file."""
    return next((name[: -len(suffix)] for suffix in ARCHIVE_SUFFIXES if name.lower().endswith(suffix)), None)


def stamp(path: Path) -> list[tuple[str, int, int, int]]:
    """Changes whenever a file under `path` does: an edit moves the change time, even if it restores the other."""
    return [(name, found.st_size, found.st_mtime_ns, found.st_ctime_ns) for name, _, found in _on_disk(path)]


def list_files(path: Path, stack: ExitStack) -> list[File]:
    """Every file of a source, archives opened in place. They stay readable until `stack` closes."""
    files: list[File] = []
    for name, location, found in _on_disk(path):
        whole_source = location == str(path)
        if archive_stem(name) is not None or (whole_source and zipfile.is_zipfile(path)):
            opener = _Opener(name, found.st_size, stack)
            files += opener.members(stack.enter_context(open(location, "rb")), "" if whole_source else f"{name}/", 1)  # noqa: SIM115
        else:
            files.append(File(name, found.st_size, partial(_read_from_disk, location)))
    # An archive that holds one path twice means its last copy.
    return sorted({file.path: file for file in files}.values(), key=lambda file: file.path)


def file_on_disk(path: Path) -> File:
    return File(clean_name(path.name), path.stat().st_size, partial(_read_from_disk, str(path)))


def clean_name(name: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    printable = name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", printable).replace("\\", "/")


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def _on_disk(path: Path) -> Iterator[tuple[str, str, os.stat_result]]:
    if not path.exists():
        raise CxrError(f"There is no file or folder {path}.")
    if path.is_dir():
        yield from _walk(str(path), "", (os.path.realpath(path),))
    else:
        yield clean_name(path.name), str(path), path.stat()


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, str, os.stat_result]]:
    if len(ancestors) > MAX_FOLDER_DEPTH:
        raise CxrError(f"{folder} is nested over the limit of {MAX_FOLDER_DEPTH} folders.")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_clutter(entry.name):
            continue
        name = prefix + clean_name(entry.name)
        if entry.is_dir():
            real = os.path.realpath(entry)
            if real not in ancestors and not os.path.exists(os.path.join(real, "cxrtool-workspace.json")):
                yield from _walk(entry.path, f"{name}/", (*ancestors, real))
        elif entry.is_file():
            yield name, entry.path, entry.stat()
        elif entry.is_symlink():  # A broken link is an unreadable file.
            yield name, entry.path, entry.stat(follow_symlinks=False)


def _read_from_disk(location: str, size: int) -> bytes:
    with open(location, "rb") as handle:
        return handle.read(size)


class _Opener:
    """Lists one archive and those inside it, under one allowance for what they expand to."""

    def __init__(self, name: str, size: int, stack: ExitStack) -> None:
        self.name = name
        self.allowance = EXPANSION_ALLOWANCE + MAX_EXPANSION * size
        self.stack = stack

    def members(self, handle: IO[bytes], prefix: str, depth: int) -> list[File]:
        if depth > MAX_ARCHIVE_DEPTH:
            raise CxrError(f"{self.name} nests archives over the limit of {MAX_ARCHIVE_DEPTH} deep. Unpack it first.")
        is_zip = handle.read(2) == b"PK"
        handle.seek(0)
        try:
            return list((self._zip if is_zip else self._tar)(handle, prefix, depth))
        except (*_ARCHIVE_ERRORS, RuntimeError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            cause = str(error).splitlines()[0].rstrip(":")
            raise CxrError(f"{prefix[:-1] or self.name} is damaged, incomplete or not an archive: {cause}.") from None

    def _zip(self, handle: IO[bytes], prefix: str, depth: int) -> Iterator[File]:
        archive = self.stack.enter_context(zipfile.ZipFile(handle))
        self._spend(sum(member.file_size for member in archive.infolist()))
        opening = threading.Lock()  # zipfile counts its open members without a lock.

        def read(member: zipfile.ZipInfo, size: int) -> bytes:
            with opening:
                stream = archive.open(member)
            try:
                return stream.read(size)
            finally:
                with opening:
                    stream.close()

        for member in archive.infolist():
            name = self._member_path(_zip_name(member))
            if name is None or member.filename.endswith(("/", "\\")):
                continue
            if member.flag_bits & 1:
                raise CxrError(f"{self.name} needs a password. Unpack it first.")
            if archive_stem(name) is not None:
                yield from self._nested(archive.open(member), f"{prefix}{name}/", depth)
            else:
                yield File(prefix + name, member.file_size, partial(read, member))

    def _tar(self, handle: IO[bytes], prefix: str, depth: int) -> Iterator[File]:
        archive = self.stack.enter_context(tarfile.open(fileobj=handle))  # noqa: SIM115
        # A compressed tar can only be read in order, so its files are copied to one that can be read anywhere.
        compressed = archive.fileobj is not handle
        store = self._temporary() if compressed else handle
        found: dict[str | None, File] = {}
        for member in archive:
            self._spend(member.size + tarfile.BLOCKSIZE)
            name = self._member_path(member.name)
            if name is not None and member.islnk() and (target := found.get(self._member_path(member.linkname))):
                yield File(prefix + name, target.size, target.read_start)
            if name is None or not member.isfile() or (stream := archive.extractfile(member)) is None:
                continue
            if archive_stem(name) is not None:
                yield from self._nested(stream, f"{prefix}{name}/", depth)
                continue
            offset = _append(stream, store) if compressed else member.offset_data
            found[name] = File(prefix + name, member.size, partial(_read_at, store, offset))
            yield found[name]

    def _nested(self, stream: IO[bytes], prefix: str, depth: int) -> list[File]:
        copy = self._temporary()
        _append(stream, copy)
        copy.seek(0)
        return self.members(copy, prefix, depth + 1)

    def _temporary(self) -> IO[bytes]:
        return self.stack.enter_context(tempfile.TemporaryFile())

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise CxrError(
                f"{self.name} expands over the limit of {MAX_EXPANSION} times its size. If you trust it, "
                "unpack it first."
            )

    def _member_path(self, name: str) -> str | None:
        parts = PurePosixPath(clean_name(name).lstrip("/")).parts
        if ".." in parts:
            raise CxrError(f"{self.name} holds a path that leads out of the archive: {name}. Pack it again without it.")
        if len(parts) > MAX_FOLDER_DEPTH:
            raise CxrError(f"{self.name} holds a path nested over the limit of {MAX_FOLDER_DEPTH} folders.")
        return None if not parts or any(map(_is_clutter, parts)) else "/".join(parts)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without setting the flag that says so."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _append(stream: IO[bytes], store: IO[bytes]) -> int:
    offset = store.tell()
    while block := stream.read(2**20):
        store.write(block)
    store.flush()
    return offset


def _read_at(store: IO[bytes], offset: int, size: int) -> bytes:
    return os.pread(store.fileno(), size, offset)
