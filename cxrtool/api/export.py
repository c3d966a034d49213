from pathlib import Path

from cxrtool.api.command import command
from cxrtool.api.options import Export
from cxrtool.api.outcome import Done
from cxrtool.inference.model import load_run
from cxrtool.messages import byte_size
from cxrtool.store.names import file_name


@command
def export(options: Export) -> Done:
    """
    Returns
    -------
    Done
        It has the `file` that was written, and its size in `bytes`.

    Examples
    --------
    >>> cxrtool.export("fusion", "fusion.onnx")
    """
    path = options.file or options.out or Path(f"{file_name(options.run)}.cxrmodel")
    load_run(options.run, options.workspace).export(path)
    size = path.stat().st_size
    return Done([f"Exported {options.run} to {path} ({byte_size(size)})."], run=options.run, file=path, bytes=size)
