from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@common.dataset_option
@click.option("--against", metavar="DATASET", help="Also find the images that it shares with this one.")
@click.option("--out", type=Path, metavar="DIR", help="[default: audit/DATASET in the workspace]")
def audit(dataset: str | None, against: str | None, out: Path | None) -> None:
    """Find duplicates, leaks and shortcuts in a dataset."""
    from cxrtool.stages import audit as stage

    workspace = common.workspace(only_reading=True)
    other = common.open_dataset(against, within=workspace) if against else None
    result = stage.audit(common.open_dataset(dataset, besides=against, within=workspace), other, out)
    common.emit(result, *result["findings"], f"Pictures and details: {result['page']}")
