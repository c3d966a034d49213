import hashlib
import json
from pathlib import Path
from typing import Any


def key_of(*parts: Any) -> str:
    """A name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with open(path, "rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def signature(path: Path) -> list[int]:
    """Changes with any write to the file."""
    found = path.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
