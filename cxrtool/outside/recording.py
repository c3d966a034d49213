"""Checked predictions, stored as a run."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np

from cxrtool.outside.matching import Matched
from cxrtool.runs.fold import OWN_SCORES, SCORES_FILE
from cxrtool.runs.run import Run, RunRecord
from cxrtool.runs.starting import give_name
from cxrtool.splitting.split import Split
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import key_of


def record_run(matched: Matched, dataset: Dataset, split: Split, name: str, positive: str | None) -> Run:
    by_image = np.zeros((*split.assignments.shape, len(matched.target.classes)))
    by_image[matched.repeats - 1, matched.rows] = matched.probabilities
    writers = {}
    for place in split.places:
        _, rows = split.rows(*place)
        probabilities = by_image[place.repeat - 1, rows]
        key = key_of(split.record.id, place, hashlib.sha256(probabilities.data).hexdigest())
        writers[Entry(dataset.workspace, "folds", key)] = partial(_write, rows, probabilities)
    record = RunRecord(
        name=name,
        dataset=dataset.reference,
        split=split.entry.key,
        recipe=None,
        seed=0,
        folds=tuple(entry.key for entry in writers),
        positive=positive,
        table=matched.table,
        has_own_folds=matched.folds is not None,
    )
    run = give_name(dataset.workspace, record, is_named=True)
    build_all(writers)
    return run


def _write(rows: np.ndarray, probabilities: np.ndarray, folder: Path) -> None:
    np.savez(folder / SCORES_FILE, allow_pickle=False, rows=rows, **{OWN_SCORES: probabilities})
