"""An evaluation again, with some of its patients used to recalibrate the model, and only the others scored."""

from itertools import compress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cxrtool.analysis.results import external_cohort
from cxrtool.errors import UsageError
from cxrtool.messages import count
from cxrtool.records import to_json
from cxrtool.runs.evaluation import LOCAL_FILE, Evaluation, Recalibrated, Scored
from cxrtool.runs.fold import SCORES_FILE
from cxrtool.statistics import recalibration
from cxrtool.store.entry import VALUE
from cxrtool.store.keys import key_of, stage_key
from cxrtool.target import UNUSED, Target, target_for


def recalibrate(evaluation: Evaluation, number: int) -> Evaluation:
    """A class that the dataset lacks cannot be given an offset, so the result has only the others."""
    cohort, dataset = external_cohort(evaluation), evaluation.dataset
    if dataset.record.is_labelled_by_scan or evaluation.run.dataset.record.is_labelled_by_scan:
        raise UsageError("--recalibrate works on single images, and these labels are of whole scans. Leave it out.")
    (target, labels), patients = _scorable(cohort.target, cohort.labels[cohort.rows]), cohort.patients[cohort.rows]
    if not target.classes:
        only = cohort.target.name(cohort.labels[cohort.rows[0]])
        raise UsageError(f"--recalibrate needs two classes, but {dataset.name} has only {only} to score.")
    rows, is_used = cohort.rows[target.is_used(labels)], target.is_used(labels)
    labels, patients = labels[is_used], patients[is_used]
    is_local = recalibration.draw_patients(target, labels, patients, number)
    if is_local is None:
        sizes = (f"{len(np.unique(patients[has])):,} {name}" for has, name in zip(target.has(labels).T, target.classes))
        raise UsageError(
            f"--recalibrate {number}: every {target.noun} must be among these patients, and among those left to score. "
            f"{dataset.name} has {count(len(np.unique(patients)), 'patient')}: {', '.join(sizes)}."
        )

    def write(folder: Path) -> None:
        balance = evaluation.run.require_model().balance
        before = cohort.target.merged(evaluation.scored.probabilities[is_used], target)
        fitted = recalibration.fit(target, labels[is_local], target.logits(before[is_local]), balance)

        def save(file: str, is_kept: np.ndarray) -> Scored:
            scored = Scored(
                np.full((len(dataset), *labels.shape[1:]), UNUSED), cohort.patients, fitted(before[is_kept])
            )
            scored.labels[rows[is_kept]] = labels[is_kept]
            np.savez(folder / file, **scored._asdict())
            return scored

        local, others = save(LOCAL_FILE, is_local), save(SCORES_FILE, ~is_local)
        recalibrated = Recalibrated(
            fitted,
            patients=number,
            images=len(local.probabilities),
            before=target.balanced_accuracy(labels[~is_local], before[~is_local]),
            growth=tuple(recalibration.growth(target, labels, patients, before, balance, number)),
        )
        tested = replace(
            evaluation.tested,
            images=len(others.probabilities),
            samples=key_of(dataset.record.content, others.labels.tolist(), local.labels.tolist()),
            classes=target.classes,
            recalibrated=recalibrated,
        )
        (folder / VALUE).write_text(to_json(tested))

    key = stage_key("recalibrations", evaluation.record.key, number)
    record = replace(evaluation.record, name=f"{evaluation.name}-recalibrated-{number}", key=key)
    result = Evaluation(evaluation.workspace, record)
    result.workspace.raise_format()
    with result.workspace.in_use():
        result.entry.build(write)
        Evaluation.names(result.workspace).put(record)
    return result


def _scorable(target: Target, labels: np.ndarray) -> tuple[Target, np.ndarray]:
    """Without the classes that no image has, or that every image has."""
    is_kept = target.is_scorable(labels)
    narrowed = target_for(compress(target.classes, is_kept), target.is_multi_label)
    return narrowed, labels[:, is_kept] if target.is_multi_label else (np.cumsum(is_kept) - 1)[labels]
