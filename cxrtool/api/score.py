from cxrtool.api.command import command
from cxrtool.api.options import Score
from cxrtool.api.train import TrainedRun
from cxrtool.outside.matching import match
from cxrtool.outside.placing import place
from cxrtool.outside.recording import record_run
from cxrtool.sources.predictions import read_predictions
from cxrtool.sources.selection import find_class
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace


@command
def score(options: Score) -> TrainedRun:
    """
    Returns
    -------
    TrainedRun
        It has `name`, `metrics`, `intervals` and `predictions`.

    Examples
    --------
    >>> cxrtool.score("predictions.csv", name="resnet").metrics["macro_auc"]
    """
    dataset = Dataset.named(Workspace.open(options.workspace), options.dataset)
    matched = match(read_predictions(options.file), dataset, options.splitting)
    positive = find_class(options.positive, matched.target.classes, "--positive") if options.positive else None
    with dataset.workspace.in_use():
        split, tested = place(matched, dataset, options.splitting)
        return TrainedRun(record_run(tested, dataset, split, options.name or options.file.stem, positive))
