"""Files for the user. A command may replace only its own earlier output, and only while nobody has changed it."""

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.messages import note
from cxrtool.records import Record, parse
from cxrtool.store.disk import replacing, write_json
from cxrtool.store.keys import file_digest

_LISTING = ".cxrtool-files.json"


class _Written(Record, frozen=True):
    command: str
    digests: list[str]  # Two while the file is being replaced. Format 1 may list a file with none.

    def describes(self, path: Path) -> bool:
        return path.is_file() and not path.is_symlink() and file_digest(path) in self.digests


_Listing: Any = dict[str, _Written] | list[str]


def require_replaceable(path: Path, command: str, is_own: Callable[[Path], bool]) -> None:
    """For a single file, which `is_own` knows by its content. An empty file has nothing to lose."""
    if os.path.lexists(path) and not (path.is_file() and (not path.stat().st_size or is_own(path))):
        raise _in_the_way(path, command)


def publish(files: Mapping[str, Path], out: Path, command: str, remove_earlier: bool = True) -> None:
    """Copies files into a folder, all or none. The command's earlier files that are not among them may be removed."""
    listed = _listing(out)
    own = {name: each for name, each in listed.items() if each.command == command}
    digests = {name: file_digest(path) for name, path in files.items()}
    present = {name: file_digest(out / name) for name in files if (out / name).is_file()}
    changed = [name for name in files if present.get(name) != digests[name]]
    unchecked = [name for name, each in own.items() if not each.digests and (out / name).is_file()]
    for name in changed:
        is_own = name in unchecked or (name in own and own[name].describes(out / name))
        if os.path.lexists(out / name) and not is_own:
            raise _in_the_way(out / name, command)
    _set_aside([name for name in unchecked if name in changed or name not in files], out)

    # The listing goes first and knows both versions, so that an interrupted copy is still the command's own.
    done = {name: _Written(command, [digests[name]]) for name in files}
    if changed:
        either = {name: _Written(command, [digests[name], present.get(name, "")]) for name in changed}
        write_json(out / _LISTING, listed | either)
    for name in changed:
        with replacing(out / name) as handle:
            handle.write(files[name].read_bytes())
    stale = own.keys() - files.keys() if remove_earlier else set()
    for name in stale:
        if own[name].describes(out / name):
            (out / name).unlink()
    if (final := {name: each for name, each in listed.items() if name not in stale} | done) != listed or changed:
        write_json(out / _LISTING, final)


def _set_aside(names: Sequence[str], out: Path) -> None:
    """For files that are listed without a checksum, and so may hold the user's edits."""
    folder = out / f"earlier-{uuid.uuid4().hex[:6]}"
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).rename(folder / name)
    if names:
        note(f"The earlier files are kept in {folder}, as cxrtool cannot tell whether you edited them.")


def _in_the_way(path: Path, command: str) -> CxrError:
    return CxrError(
        f"{path} exists, and cxrtool {command} did not write it, or it has been changed since. "
        "Nothing was replaced. Choose another place for the output, or move what is there."
    )


def _listing(out: Path) -> dict[str, _Written]:
    """Without a sound listing, nothing in the folder counts as cxrtool's."""
    try:
        stored = parse((out / _LISTING).read_bytes(), _Listing)
        if isinstance(stored, list):  # Format 1 allows the names alone.
            listed = dict.fromkeys(stored, _Written("report" if "metrics.csv" in stored else "audit", []))
        else:
            listed = stored
        return {name: each for name, each in listed.items() if ".." not in Path(name).parts and not Path(name).anchor}
    except FileNotFoundError, ValueError:
        return {}
