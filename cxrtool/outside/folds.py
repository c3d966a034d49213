"""A split as a table."""

from cxrtool.outside.files import file_names
from cxrtool.splitting.split import LEFT_OUT, NEVER_TESTED, Split
from cxrtool.store.dataset import Dataset
from cxrtool.tabular import Sheet
from cxrtool.target import UNUSED

TRAINING_ONLY = 0  # The fold of an image that is never tested.


def folds_table(dataset: Dataset, split: Split) -> Sheet:
    """Each image's test fold in each repeat. An image that no model may train on or test has no row."""
    target, labels, rows = split.target, split.labels, []
    columns = {"file": file_names(dataset), "patient": dataset.samples["patient"], "label": dataset.samples["label"]}
    extras = {"scan": dataset.samples["scan"]} if dataset.record.scans else {}
    if target.is_multi_label:
        columns["label"] = list(map(target.name, labels))
        if (labels[target.is_used(labels)] == UNUSED).any():
            extras["ignored"] = list(map(target.name, labels == UNUSED))
    for repeat, assignment in enumerate(split.assignments, 1):
        places = [place for place in split.places if place.repeat == repeat]
        trained = {row for place in places for row in split.rows(*place)[0].tolist()}
        for row, fold in enumerate(assignment.tolist()):
            if fold != LEFT_OUT and (fold != NEVER_TESTED or row in trained):
                number = TRAINING_ONLY if fold == NEVER_TESTED else fold + 1
                rows.append(
                    [*(own[row] for own in columns.values()), repeat, number, *(own[row] for own in extras.values())]
                )
    return Sheet([*columns, "repeat", "fold", *extras], rows)


def images_kept_from_training(split: Split) -> int:
    """Those of other folds whom a fold may not train on, as it tests their patients. A table cannot show that."""
    if len(split.record.fold_names) == 1:
        return 0
    used = int(split.target.is_used(split.labels).sum())
    return sum(used - sum(map(len, split.rows(*place))) for place in split.places)
