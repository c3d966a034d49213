"""The files of a source, with its zip and tar archives opened in place.

Nothing is ever unpacked under a name that an archive chose, so no path can escape.
"""

import io
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import threading
import zipfile
from bisect import bisect_left
from collections.abc import Buffer, Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from cxrtool.errors import CxrError
from cxrtool.sources import array_archives
from cxrtool.sources.array_archives import ReadAt
from cxrtool.sources.files import (
    ARCHIVE_ERRORS,
    MAX_FOLDER_DEPTH,
    File,
    archive_stem,
    clean_name,
    is_clutter,
    on_disk,
    read_at,
)

MAX_ARCHIVE_DEPTH = 3
MAX_EXPANSION = 100
EXPANSION_ALLOWANCE = 256 * 2**20

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD)
_MOST_LINKS_IN_A_ROW = 8


class Lister:
    """Lists sources. Their files stay readable until `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack

    def files(self, path: Path) -> list[File]:
        files: list[File] = []
        for each in on_disk(path):
            whole_source = each.location == str(path)
            if archive_stem(each.path) is not None or (whole_source and _is_unnamed_zip(path)):
                stream = _Stream(partial(read_at, each.location), each.found.st_size)
                opener = _Opener(each.path, each.found.st_size, self._keep)
                files += opener.members(stream, "" if whole_source else f"{each.path}/", 1)
            elif _is_array_archive(each.location):
                opener = _Opener(each.path, each.found.st_size, self._keep)
                files += opener.arrays(each.location, "" if whole_source else f"{each.path}/")
            else:
                files.append(each.file())
        return sorted(files, key=lambda file: file.path)

    @cached_property
    def _spill(self) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile())

    def _keep(self, stream: IO[bytes]) -> _Stream:
        """A copy that can be read anywhere, of what can only be read in order. All copies share one file."""
        start = self._spill.tell()
        shutil.copyfileobj(stream, self._spill)
        self._spill.flush()
        descriptor = self._spill.fileno()
        return _Stream(lambda offset, size: os.pread(descriptor, size, start + offset), self._spill.tell() - start)


class _Stream(io.RawIOBase):
    """A seekable file that holds no file handle."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self.read_at, self.size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        self._position = max(0, start + offset)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self.read_at(self._position, max(0, min(len(view), self.size - self._position)))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


@dataclass(frozen=True, slots=True)
class _Link:
    path: str
    target: str  # From the top of the archive.


class _Opener:
    """Lists one archive and those inside it, under one allowance for what they expand to."""

    def __init__(self, name: str, size: int, keep: Callable[[IO[bytes]], _Stream]) -> None:
        self.name = name
        self.allowance = EXPANSION_ALLOWANCE + MAX_EXPANSION * size
        self.keep = keep

    def members(self, stream: _Stream, prefix: str, depth: int) -> list[File]:
        if depth > MAX_ARCHIVE_DEPTH:
            raise CxrError(f"{self.name} nests archives over the limit of {MAX_ARCHIVE_DEPTH} deep. Unpack it first.")
        list_members = self._zip if stream.read_at(0, 2) == b"PK" else self._tar
        try:
            # An archive that holds one path twice means its last copy.
            found = {member.path: member for member in list_members(stream, prefix, depth)}
        except (*ARCHIVE_ERRORS, RuntimeError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            cause = str(error).splitlines()[0].rstrip(":")
            raise CxrError(f"{prefix[:-1] or self.name} is damaged, incomplete or not an archive: {cause}.") from None
        # Hidden files go last, as links may lead to them.
        shown = (file for file in self._follow_links(found, prefix, depth) if not _is_hidden(file.path))
        return [replace(file, path=prefix + file.path) for file in shown] if prefix else list(shown)

    def arrays(self, location: str, prefix: str) -> list[File]:
        def keep(stream: IO[bytes]) -> ReadAt:
            kept = self.keep(stream)
            return lambda offset, size: kept.read_at(offset, size) if offset < kept.size else b""

        try:
            with zipfile.ZipFile(location) as archive:
                self._spend(sum(member.file_size for member in archive.infolist()))
                found = array_archives.members(self.name, archive, keep)
                return [replace(file, path=prefix + file.path) for file in found]
        except ARCHIVE_ERRORS as error:
            raise CxrError(f"{self.name} is damaged or incomplete: {error}.") from None

    def _zip(self, stream: _Stream, prefix: str, depth: int) -> Iterator[File | _Link]:
        archive = zipfile.ZipFile(io.BufferedReader(stream, 4096))
        self._spend(sum(member.file_size for member in archive.infolist()))
        opening = threading.Lock()  # zipfile counts its open members without a lock.

        def read(member: zipfile.ZipInfo, size: int) -> bytes:
            with opening:
                content = archive.open(member)
            try:
                return content.read(size)
            finally:
                with opening:
                    content.close()

        for member in archive.infolist():
            path = self._member_path(_zip_name(member))
            if not path or member.filename.endswith(("/", "\\")):
                continue
            if member.flag_bits & 1:
                raise CxrError(f"{self.name} needs a password. Unpack it first.")
            if member.compress_type not in _ZIP_METHODS:
                method = "Deflate64" if member.compress_type == 9 else f"method {member.compress_type}"
                raise CxrError(f"{self.name} is compressed with {method}, which cxrtool cannot read. Unpack it first.")
            if stat.S_ISLNK(member.external_attr >> 16):
                yield _symbolic_link(path, os.fsdecode(read(member, 4096)))
            elif _is_nested_archive(path):
                yield from self._nested(self.keep(archive.open(member)), path, prefix, depth)
            else:
                yield File(path, member.file_size, partial(read, member))

    def _tar(self, stream: _Stream, prefix: str, depth: int) -> Iterator[File | _Link]:
        handle = io.BufferedReader(stream)
        with tarfile.open(fileobj=handle) as archive:
            compressed = archive.fileobj is not handle
            for member in archive:
                self._spend(member.size + tarfile.BLOCKSIZE)
                path = self._member_path(member.name)
                if member.issym():
                    yield _symbolic_link(path, member.linkname)
                elif member.islnk():
                    yield _Link(path, self._member_path(member.linkname))
                elif path and member.isfile() and (content := archive.extractfile(member)):
                    if _is_nested_archive(path):
                        yield from self._nested(self.keep(content), path, prefix, depth)
                    elif compressed or member.issparse():
                        yield File(path, member.size, partial(self.keep(content).read_at, 0))
                    else:
                        yield File(path, member.size, partial(stream.read_at, member.offset_data))

    def _nested(self, stream: _Stream, path: str, prefix: str, depth: int) -> Iterator[File]:
        for file in self.members(stream, f"{prefix}{path}/", depth + 1):
            yield replace(file, path=file.path.removeprefix(prefix))

    def _follow_links(self, found: dict[str, File | _Link], prefix: str, depth: int) -> Iterator[File]:
        paths = sorted(found)

        def follow(path: str, member: File | _Link, seen: tuple[str, ...]) -> Iterator[File]:
            if isinstance(member, File):
                if seen and _is_nested_archive(path):
                    yield from self._nested(self.keep(io.BytesIO(member.read())), path, prefix, depth)
                else:
                    yield replace(member, path=path) if seen else member
                return
            target = _through_linked_folders(member.target, found)
            if target in seen or len(seen) > _MOST_LINKS_IN_A_ROW or member.path.startswith(f"{target}/"):
                return  # A loop leads only to files that are listed already.
            # "0" is the character after "/".
            below = paths[bisect_left(paths, f"{target}/") : bisect_left(paths, f"{target}0")]
            reached = [target] if target in found else below
            if not reached:
                yield File(path, 0, partial(_leads_nowhere, target))
            for other in reached:
                self._spend(tarfile.BLOCKSIZE)
                yield from follow(path + other.removeprefix(target), found[other], (*seen, target))

        for path, member in found.items():
            yield from follow(path, member, ())

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise CxrError(
                f"{self.name} expands over the limit of {MAX_EXPANSION} times its size. If you trust it, "
                "unpack it first."
            )

    def _member_path(self, name: str) -> str:
        parts = PurePosixPath(clean_name(name).lstrip("/")).parts
        if ".." in parts:
            raise CxrError(f"{self.name} holds a path that leads out of the archive: {name}. Pack it again without it.")
        if len(parts) > MAX_FOLDER_DEPTH:
            raise CxrError(f"{self.name} holds a path nested over the limit of {MAX_FOLDER_DEPTH} folders.")
        return "/".join(parts)


def _is_unnamed_zip(path: Path) -> bool:
    """Spreadsheets and NumPy's archives are zips too, but hold no image files."""
    return path.suffix.lower() not in (".npz", ".xlsx", ".ods") and zipfile.is_zipfile(path)


def _is_array_archive(location: str) -> bool:
    if not location.lower().endswith(".npz"):
        return False
    try:
        with zipfile.ZipFile(location) as archive:
            return bool(array_archives.parts_of(archive))
    except zipfile.BadZipFile:
        raise CxrError(f"{location} is damaged or incomplete: it is not a NumPy archive.") from None


def _is_hidden(path: str) -> bool:
    return any(map(is_clutter, path.split("/")))


def _is_nested_archive(path: str) -> bool:
    return archive_stem(path) is not None and not _is_hidden(path)


def _symbolic_link(path: str, target: str) -> _Link:
    return _Link(path, posixpath.normpath(posixpath.join(posixpath.dirname(path), clean_name(target))))


def _through_linked_folders(target: str, found: dict[str, File | _Link]) -> str:
    *folders, name = target.split("/")
    path = ""
    for folder in folders:
        link = found.get(path := posixpath.join(path, folder))
        path = link.target if isinstance(link, _Link) else path
    return posixpath.join(path, name) if target[:1] != "/" else target


def _leads_nowhere(target: str, size: int) -> bytes:
    raise OSError(f"it is a link to {target}, which is not in the archive")


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without setting the flag that says so."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename
