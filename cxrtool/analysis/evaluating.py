"""A run's scores on another dataset, without the images and patients that it was trained on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cxrtool.analysis import class_matching
from cxrtool.analysis.options import Matching
from cxrtool.anatomy.kinds import in_words
from cxrtool.errors import CxrError, UsageError
from cxrtool.imaging.formats import show_window
from cxrtool.inference.model import TrainedModel
from cxrtool.inference.parts import Parts
from cxrtool.messages import progress, warn
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.contents import remember_kinds, require_no_ct
from cxrtool.preprocessing.features import FeatureCache
from cxrtool.records import to_json
from cxrtool.runs.evaluation import VOTES_FILE, Evaluation, EvaluationRecord, Scored, Tested
from cxrtool.runs.fold import SCORES_FILE
from cxrtool.runs.run import Run
from cxrtool.splitting import duplicates
from cxrtool.splitting.overlap import overlap
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import VALUE
from cxrtool.store.keys import key_of, stage_key
from cxrtool.store.shards import in_batches
from cxrtool.target import UNUSED
from cxrtool.training.frozen import feature_caches, through


def evaluate_run(
    run: Run, dataset: Dataset, matching: Matching, classes: Sequence[str] = (), trust: Sequence[str | Path] = ()
) -> Evaluation:
    run.require_model()
    if dataset.record.content == run.dataset.record.content:
        raise UsageError(f"{run.name} was trained on {dataset.name}. Name another dataset with --dataset.")
    _require_same_window(run, dataset)
    _check_kinds(run, dataset)
    matched = class_matching.match(run, dataset, matching, classes)
    target, mapping = matched.target, matched.map

    def write(folder: Path) -> None:
        model = TrainedModel(Parts.of_run(run), trust, on_keras_gpu=True)
        labels = matched.labels.copy()
        patients, wanted = duplicates.groups_of(dataset), target.is_used(labels)
        copies, relatives = overlap(run.dataset, run.split, dataset, patients, matching.separate_patients)
        labels[relatives] = UNUSED
        rows = np.flatnonzero(target.is_used(labels))
        tested = Tested(
            near_duplicates=int((copies & wanted).sum()),
            same_patient=int((relatives & ~copies & wanted).sum()),
            images=len(rows),
            samples=key_of(dataset.record.content, labels.tolist()),
            map=mapping,
            classes=None if target == run.split.target else target.classes,
            only_in_run=matched.only_in_run,
            only_in_dataset=matched.only_in_dataset,
        )
        if not len(rows):
            advice = " If the two datasets only number their patients alike, add --separate-patients."
            raise CxrError(
                f"Nothing is left to score: every image of {dataset.name} is a training image or of a training patient."
                + (advice if tested.same_patient and not matching.separate_patients else "")
            )
        by_fold = _score(model, dataset, rows)
        probabilities = run.split.target.merged(by_fold.mean(1), target)
        if model.poolings():
            np.save(folder / VOTES_FILE, by_fold.swapaxes(0, 1))
        np.savez(folder / SCORES_FILE, **Scored(labels, patients, probabilities)._asdict())
        (folder / VALUE).write_text(to_json(tested))

    key = stage_key(
        "scores", run.record.folds, run.dataset.key, dataset.key, target, mapping, matching.separate_patients
    )
    record = EvaluationRecord(name=f"{run.name}@{dataset.name}", run=run.record, dataset=dataset.reference, key=key)
    evaluation = Evaluation(run.workspace, record)
    with run.workspace.in_use():
        evaluation.entry.build(write)
        Evaluation.names(run.workspace).put(record)
    return evaluation


def _require_same_window(run: Run, dataset: Dataset) -> None:
    """Shards hold windowed pixels, so a slice cannot be shown to the model in another window."""
    trained, given = run.dataset.record.window, dataset.record.window
    if trained != given and run.dataset.has_ct_slices and dataset.has_ct_slices:
        raise CxrError(
            f"{run.name} was trained on CT slices in the window {show_window(trained)}, but {dataset.name} was "
            f"ingested in {show_window(given)}. Ingest it again with --window={show_window(trained)}."
        )


def _check_kinds(run: Run, dataset: Dataset) -> None:
    """Every image is scored, as leaving out the odd ones would flatter the model."""
    kinds = remember_kinds(dataset)
    if run.require_model().input.region != "whole":
        require_no_ct(dataset, kinds, f"The run {run.name}")
    if foreign := [kind for kind in kinds if kind not in run.kinds]:
        warn(f"{dataset.name} seems to hold {in_words(foreign)}, but {run.name} is for {in_words(run.kinds)}.")


def _score(model: TrainedModel, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """`(rows, folds, classes)`."""
    caches, parts = _cached_features(model, dataset), []

    def from_features(features: np.ndarray) -> np.ndarray:
        return np.stack([each.probabilities(features) for each in model.predictors()], 1)

    with progress("Scoring", len(rows)) as bar:
        for batch in in_batches(rows, 512):
            parts.append(
                through(from_features, caches, batch)
                if caches
                else model.predict_by_fold(dataset.images(batch), force=True)
            )
            bar.update(len(batch))
    return np.concatenate(parts)


def _cached_features(model: TrainedModel, dataset: Dataset) -> list[FeatureCache]:
    """Those that a run on this dataset left, if they are what the model would compute."""
    if not model.record.recipe.is_frozen or dataset.size != model.record.size:
        return []
    caches = feature_caches(model.record.recipe, ComponentCache(dataset, model.preprocessor))
    return caches if all(cache.is_complete for cache in caches) else []
