import os
from collections.abc import Sequence
from pathlib import Path

from cxrtool.errors import UsageError
from cxrtool.sources.files import archive_stem, clean_name


def source_names(paths: Sequence[Path]) -> list[str]:
    """Each source's own name, with as many parent folders as it takes to tell them apart."""
    parts = [Path(clean_name(os.path.abspath(path))).parts for path in paths]
    for bare in (True, False):
        for depth in range(1, max(map(len, parts)) + 1):
            names = ["/".join(own[-depth:]) for own in parts]
            names = [(bare and archive_stem(name)) or name for name in names]
            if len(set(names)) == len(names):
                return names
    raise UsageError("The same source is named twice.")
