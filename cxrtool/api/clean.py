from cxrtool.api.command import command
from cxrtool.api.options import Clean
from cxrtool.api.outcome import Done
from cxrtool.messages import byte_size
from cxrtool.store.workspace import Workspace
from cxrtool.upkeep.cleaning import free


@command
def clean(options: Clean) -> Done:
    """
    Returns
    -------
    Done
        It has the `bytes` that were freed, and in `freed` the bytes of each kind.

    Examples
    --------
    >>> cxrtool.clean(dry_run=True).bytes
    """
    freed = free(Workspace.open(options.workspace), options.runs, options.dataset, options.dry_run)
    total = sum(freed.values())
    lines = [f"{byte_size(size):>8}  {kind}" for kind, size in freed.items()]
    lines.append(f"{'Would free' if options.dry_run else 'Freed'} {byte_size(total)}.")
    return Done(lines, freed=freed, bytes=total, runs=options.runs, datasets=options.dataset, dry_run=options.dry_run)
