"""Copying a finished page and its files out of the store."""

import json
from pathlib import Path

from cxrtool.store.disk import replacing
from cxrtool.store.entry import Entry

_LISTING = ".cxrtool-files.json"


def publish(entry: Entry, out: Path) -> None:
    """Files of an earlier copy that this one lacks are removed. No other file is."""
    names = [name for name in entry.files() if name != "value.json"]
    out.mkdir(parents=True, exist_ok=True)
    earlier = json.loads((out / _LISTING).read_text()) if (out / _LISTING).exists() else []
    for path in out.glob("*/*") if earlier else ():
        if path.relative_to(out).as_posix() in set(earlier) - set(names):
            path.unlink()
    contents = {_LISTING: json.dumps(names).encode(), **{name: entry.file(name).read_bytes() for name in names}}
    for name, content in contents.items():
        if not (out / name).is_file() or (out / name).read_bytes() != content:
            with replacing(out / name) as handle:
                handle.write(content)
