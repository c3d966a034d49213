from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@click.argument("run")
@click.argument("file", required=False, type=Path)
@click.option("--out", type=Path, metavar="FILE", help="The same as FILE. [default: RUN.cxrmodel]")
def export(run: str, file: Path | None, out: Path | None) -> None:
    """Write a run as one file that predicts on any machine."""
    from cxrtool.messages import byte_size
    from cxrtool.stages.model import load_run
    from cxrtool.store.names import file_name

    path = file or out or Path(f"{file_name(run)}.cxrmodel")
    load_run(run, common.workspace_path()).export(path)
    size = path.stat().st_size
    common.emit({"run": run, "file": str(path), "bytes": size}, f"Exported {run} to {path} ({byte_size(size)}).")
