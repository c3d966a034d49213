from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrtool.api.command import command
from cxrtool.api.options import Split
from cxrtool.api.outcome import Block, Outcome
from cxrtool.messages import count, warn
from cxrtool.outside.folds import folds_table, images_kept_from_training
from cxrtool.reporting.prose import split_in_words
from cxrtool.splitting.making import check_split, make_split, stored_splits
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import replacing
from cxrtool.store.outputs import require_replaceable
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet


@dataclass(frozen=True, repr=False)
class WrittenFolds(Outcome):
    dataset: str
    classes: list[str]
    design: str
    folds: Sheet
    out: Path | None

    def blocks(self) -> Iterator[Block]:
        yield f"{self.dataset}: {self.design}."
        yield f"Wrote {count(len(self.folds), 'row')} to {self.out}." if self.out else self.folds[:10]

    def for_terminal(self) -> str:
        return repr(self) if self.out else self.folds.to_csv().removesuffix("\n")

    def to_dict(self) -> dict[str, Any]:
        where = {"file": str(self.out)} if self.out else {"folds": list(self.folds)}
        return {
            "dataset": self.dataset,
            "classes": self.classes,
            "split": self.design,
            "rows": len(self.folds),
            **where,
        }


@command
def split(options: Split) -> WrittenFolds:
    """
    Returns
    -------
    WrittenFolds
        Its `folds` has the rows: file, patient, label, repeat and fold.

    Examples
    --------
    >>> folds = cxrtool.split(folds=5).folds
    """
    dataset = Dataset.named(Workspace.open(options.workspace), options.dataset)
    check_split(dataset, options.splitting)
    with dataset.workspace.in_use():
        made = make_split(dataset, options.splitting)
        table = folds_table(dataset, made)
        if options.out:
            require_replaceable(options.out, "split", lambda path: _is_own(path, dataset.workspace))
            with replacing(options.out) as handle:
                handle.write(table.to_csv().encode())
    if kept := images_kept_from_training(made):
        warn(
            f"Some patients are in several folds. Keep each fold's test patients out of its training ({kept:,} in all)."
        )
    if warning := dataset.patient_warning(made.target.classes):
        warn(warning)
    design = split_in_words(made.record, dataset.record)
    return WrittenFolds(dataset.name, list(made.target.classes), design, table, options.out)


def _is_own(path: Path, workspace: Workspace) -> bool:
    content = path.read_bytes()
    tables = (folds_table(each, stored) for each in Dataset.all(workspace) for stored in stored_splits(each))
    return any(table.to_csv().encode() == content for table in tables)
