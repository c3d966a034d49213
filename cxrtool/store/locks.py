"""Locks that the system releases when their holder dies. They save work; no stored result depends on them."""

import errno
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cxrtool.messages import warn_once

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_MOUNTS = Path("/proc/self/mounts")
_LOCAL_OPTIONS = {"localflock", "nolock", "local_lock=flock", "local_lock=all"}  # Of Lustre and NFS.
_SHARING_TYPES = {"nfs", "nfs4", "lustre", "ceph", "cifs", "smb3", "gfs2", "ocfs2"}
_DISK_TYPES = {"ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}
_RISK = "Results stay right, but work may be done twice, and clean cannot tell that another command is running."


class Busy(Exception):
    """Someone else holds the lock."""


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            # The library's own way out is a marker file, which would outlive a killed job on another node.
            stack.enter_context(FileLock(path, fallback_to_soft=False).acquire(blocking=wait))
        except Timeout:
            raise Busy from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            warn_once(f"The file system of {path.parent} has no locks. {_RISK}")
        yield


def warn_unless_shared(folder: Path) -> None:
    """For work on several machines, where a file system may grant each of them the same lock."""
    kind, options = _mount_of(folder)
    if local := sorted(options & _LOCAL_OPTIONS):
        warn_once(f"{folder} is mounted with {local[0]}, so its locks hold on one node only. {_RISK}")
    elif kind not in _SHARING_TYPES | _DISK_TYPES:
        warn_once(f"{folder} is on {kind}, whose locks may hold on one node only. {_RISK}")


def _mount_of(folder: Path) -> tuple[str, set[str]]:
    """The type and options of the file system that holds it."""
    mounts = {}
    for line in _MOUNTS.read_text(errors="surrogateescape").splitlines() if _MOUNTS.exists() else []:
        _, escaped, kind, options, *_ = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        mounts[Path(point)] = kind, set(options.split(","))
    nearest_first = [folder.resolve(), *folder.resolve().parents]
    return next((mounts[each] for each in nearest_first if each in mounts), ("an unknown file system", set()))
