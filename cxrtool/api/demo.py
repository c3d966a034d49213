from cxrtool.api.command import command
from cxrtool.api.options import Demo
from cxrtool.api.outcome import Done
from cxrtool.sources import phantoms


@command
def demo(options: Demo) -> Done:
    """
    Returns
    -------
    Done
        It has the `folder` of images.

    Examples
    --------
    >>> cxrtool.ingest(cxrtool.demo("phantoms").folder)
    """
    folder = options.folder or options.out
    phantoms.write(folder, options.per_class, options.seed)
    lines = [
        f"{options.per_class} phantoms of each of {', '.join(phantoms.CLASSES)} are in {folder}. "
        "They say nothing about accuracy.",
        f"Next: cxrtool ingest {folder}",
    ]
    return Done(lines, folder=folder, classes=dict.fromkeys(phantoms.CLASSES, options.per_class))
