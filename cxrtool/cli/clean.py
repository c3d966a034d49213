import click

from cxrtool.cli import common


@common.command
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME", help="Remove this dataset. Its runs keep their data."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
def clean(runs: tuple[str, ...], datasets: tuple[str, ...], dry_run: bool) -> None:
    """Free caches and leftovers, or remove the named runs.

    A trained run is removed only when it is named.
    """
    from cxrtool.messages import byte_size
    from cxrtool.stages import upkeep

    freed = upkeep.clean(common.workspace(), runs, datasets, not (runs or datasets), dry_run)
    total = sum(freed.values())
    common.emit(
        {"freed": freed, "bytes": total, "runs": runs, "datasets": datasets, "dry_run": dry_run},
        *(f"{byte_size(size):>8}  {kind}" for kind, size in freed.items()),
        f"{'Would free' if dry_run else 'Freed'} {byte_size(total)}.",
    )
