from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@click.argument("name", required=False)
@click.option("--out", default="downloads", type=Path, metavar="DIR", show_default=True)
@click.option("--mirror", envvar="CXRTOOL_MIRROR", metavar="URL", help="A server that holds the same archives.")
def fetch(name: str | None, out: Path, mirror: str | None) -> None:
    """List the public datasets, or download one."""
    import shlex
    from dataclasses import asdict

    from cxrtool.sources import catalogue

    if name is None:
        sets = catalogue.CATALOGUE
        entries = [
            f"{key}: {each.about}\n  {f'cxrtool fetch {key}' if each.url else f'Get it from {each.where}'}"
            for key, each in sets.items()
        ]
        common.emit({"sets": {key: asdict(each) for key, each in sets.items()}}, *entries)
    else:
        path = catalogue.fetch(name, out, mirror)
        command = f"cxrtool ingest {shlex.quote(str(path))} {catalogue.CATALOGUE[name].ingest}".strip()
        common.emit({"name": name, "file": str(path), "ingest": command}, f"{name} is in {path}. Next: {command}")
