from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@click.argument("folder", required=False, type=Path)
@click.option("--out", type=Path, metavar="DIR", help="The same as FOLDER. [default: phantoms]")
@click.option("--per-class", default=60, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=0, type=click.IntRange(0))
def demo(folder: Path | None, out: Path | None, per_class: int, seed: int) -> None:
    """Draw synthetic phantoms to try the commands on."""
    from cxrtool.sources import phantoms

    folder = folder or out or Path("phantoms")
    phantoms.write(folder, per_class, seed)
    common.emit(
        {"folder": str(folder), "classes": dict.fromkeys(phantoms.CLASSES, per_class)},
        f"{per_class} phantoms of each of {', '.join(phantoms.CLASSES)} are in {folder}. "
        "They say nothing about accuracy.",
        f"Next: cxrtool ingest {folder}",
    )
