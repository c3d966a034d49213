from cxrtool.api.command import command
from cxrtool.api.options import Status
from cxrtool.api.outcome import Done
from cxrtool.messages import byte_size, listing
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet
from cxrtool.upkeep.inventory import take_inventory


@command
def status(options: Status) -> Done:
    """
    Returns
    -------
    Done
        It has `datasets`, `runs`, `evaluations` and `caches`.

    Examples
    --------
    >>> [run.name for run in cxrtool.status().runs]
    """
    found = take_inventory(Workspace.open(options.workspace))
    datasets = [[each.name, each.images, listing(each.classes, 6), byte_size(each.bytes)] for each in found.datasets]
    runs = [
        [each.name, each.dataset, each.protocol, f"{each.finished_folds} of {each.folds}", byte_size(each.bytes)]
        for each in found.runs
    ]
    sheets = [
        Sheet(["Dataset", "Images", "Classes", "Size"], datasets),
        Sheet(["Run", "Dataset", "Protocol", "Folds done", "Size"], runs),
        Sheet(["Evaluation"], [[name] for name in found.evaluations]),
        Sheet(["Cache", "Size"], [[each.name, byte_size(each.bytes)] for each in found.caches]),
    ]
    return Done.of([f"{found.workspace}: {byte_size(found.bytes) if any(sheets) else 'empty'}", *sheets], found)
