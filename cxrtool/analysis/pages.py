"""Pages are cached like any stage, and then copied to where the user wants them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cxrtool
from cxrtool.records import to_json
from cxrtool.store.entry import VALUE, Entry
from cxrtool.store.keys import file_digest, stage_key
from cxrtool.store.outputs import publish
from cxrtool.store.workspace import Workspace

_CODE = (
    *("__init__.py", "target/*.py", "tabular.py"),
    *("analysis/*.py", "reporting/*.py", "reporting/templates/*", "statistics/*.py", "metrics/*.py"),
)


def make_page[Value](
    workspace: Workspace, command: str, inputs: Any, write: Callable[[Path], Value], shape: type[Value], out: Path
) -> Value:
    """`write` fills a folder and returns a record of its findings, which this returns in turn."""
    # A page follows the code that makes it, which no number need track.
    root = Path(cxrtool.__file__).parent
    code = [file_digest(path) for pattern in _CODE for path in sorted(root.glob(pattern))]
    entry = Entry(workspace, f"{command}s", stage_key(f"{command}s", code, inputs))
    with workspace.in_use():
        entry.build(lambda folder: (folder / VALUE).write_text(to_json(write(folder))))
        with workspace.lock("publishing"):
            publish(entry.outputs(), out, command)
        return entry.read(VALUE, shape)
