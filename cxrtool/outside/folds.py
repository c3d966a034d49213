"""A split as a table."""

from cxrtool.outside.files import file_names
from cxrtool.splitting.split import LEFT_OUT, NEVER_TESTED, Split
from cxrtool.store.dataset import Dataset
from cxrtool.tabular import Sheet

TRAINING_ONLY = 0  # The fold of an image that is never tested.


def folds_table(dataset: Dataset, split: Split) -> Sheet:
    """Each image's test fold in each repeat. An image that no model may train on or test has no row."""
    files, samples, rows = file_names(dataset), dataset.samples, []
    for repeat, assignment in enumerate(split.assignments, 1):
        places = [place for place in split.places if place.repeat == repeat]
        trained = {row for place in places for row in split.rows(*place)[0].tolist()}
        for row, fold in enumerate(assignment.tolist()):
            if fold != LEFT_OUT and (fold != NEVER_TESTED or row in trained):
                number = TRAINING_ONLY if fold == NEVER_TESTED else fold + 1
                rows.append([files[row], samples["patient"][row], samples["label"][row], repeat, number])
    return Sheet(["file", "patient", "label", "repeat", "fold"], rows)


def images_kept_from_training(split: Split) -> int:
    """Those of other folds whom a fold may not train on, as it tests their patients. A table cannot show that."""
    if len(split.record.fold_names) == 1:
        return 0
    used = int(split.target.is_used(split.labels).sum())
    return sum(used - sum(map(len, split.rows(*place))) for place in split.places)
