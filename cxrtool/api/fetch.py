import os
import shlex

from cxrtool.api.command import command
from cxrtool.api.options import Fetch
from cxrtool.api.outcome import Done
from cxrtool.sources import catalogue


@command
def fetch(options: Fetch) -> Done:
    """
    Returns
    -------
    Done
        It has the downloaded `file`. Without a name, it has the known `sets`.

    Examples
    --------
    >>> cxrtool.ingest(cxrtool.fetch("dataset-a").file)
    """
    if options.name is None:
        lines = [
            f"{name}: {each.about}\n  {f'cxrtool fetch {name}' if each.url else f'Get it from {each.where}'}"
            for name, each in catalogue.CATALOGUE.items()
        ]
        return Done(lines, sets=catalogue.CATALOGUE)
    path = catalogue.fetch(options.name, options.out, options.mirror or os.environ.get("CXRTOOL_MIRROR"))
    ingest = f"cxrtool ingest {shlex.quote(str(path))} {catalogue.CATALOGUE[options.name].ingest}".strip()
    return Done([f"{options.name} is in {path}. Next: {ingest}"], name=options.name, file=path, ingest=ingest)
