"""A run's scores on another dataset, without the images and patients that it was trained on."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.evaluation import duplicates as near
from cxrtool.imaging.formats import show_window
from cxrtool.messages import listing, progress
from cxrtool.sources import selection
from cxrtool.sources.spelling import label_key
from cxrtool.stages import duplicates
from cxrtool.stages.features import Features
from cxrtool.stages.model import Model
from cxrtool.stages.overlap import overlap
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of
from cxrtool.store.shards import in_batches

VERSION = 2


def evaluate(
    run: Run,
    dataset: Dataset,
    renames: Sequence[str] = (),
    classes: Sequence[str] = (),
    trust: Sequence[Path] = (),
    separate_patients: bool = False,
) -> Evaluation:
    if dataset.record["content"] == run.dataset.record["content"]:
        raise UsageError(f"{run.name} was trained on {dataset.name}. Name another dataset with --dataset.")
    _require_same_window(run, dataset)
    mapping = _map_classes(run, dataset, selection.parse_map(renames), classes)

    def write(folder: Path) -> None:
        model = Model.of_run(run, trust)
        labels = np.array(
            [run.split.classes.index(mapping[name]) if name in mapping else -1 for name in dataset.classes]
        )[dataset.labels]
        patients = duplicates.groups_of(dataset)
        copies, relatives = overlap(run, dataset, patients, separate_patients)
        summary: dict[str, Any] = {
            "near_duplicates": int((copies & (labels >= 0)).sum()),
            "same_patient": int((relatives & ~copies & (labels >= 0)).sum()),
        }
        labels[relatives] = -1
        rows = np.flatnonzero(labels >= 0)
        if not len(rows):
            advice = " If the two datasets only number their patients alike, add --separate-patients."
            raise CxrError(
                f"Nothing is left to score: every image of {dataset.name} is a training image or of a training patient."
                + (advice if summary["same_patient"] and not separate_patients else "")
            )
        np.savez(folder / "scores.npz", labels=labels, patients=patients, probabilities=_score(model, dataset, rows))
        summary |= {"images": len(rows), "samples": key_of(dataset.record["content"], labels.tolist()), "map": mapping}
        (folder / "value.json").write_text(json.dumps(summary))

    workspace = run.workspace
    key = key_of(VERSION, near.VERSION, run.record["folds"], run.dataset.key, dataset.key, mapping, separate_patients)
    record = {
        "name": f"{run.name}@{dataset.name}",
        "run": run.record,
        "dataset": [dataset.name, dataset.key],
        "key": key,
    }
    with workspace.in_use():
        workspace.entry("scores", key).build(write)
        workspace.names("evaluations").put(record)
    return Evaluation(workspace, record)


def _require_same_window(run: Run, dataset: Dataset) -> None:
    """Shards hold windowed pixels, so a slice cannot be shown to the model in another window."""
    trained, given = run.dataset.record["window"], dataset.record["window"]
    if trained != given and run.dataset.has_ct_slices and dataset.has_ct_slices:
        raise CxrError(
            f"{run.name} was trained on CT slices in the window {show_window(trained)}, but {dataset.name} was "
            f"ingested in {show_window(given)}. Ingest it again with --window={show_window(trained)}."
        )


def _score(model: Model, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    cached = _cached_features(model, dataset)
    parts = []
    with progress("Scoring", len(rows)) as bar:
        for batch in in_batches(rows, 512):
            parts.append(model.predict(dataset.images(batch)) if cached is None else model.from_outputs(cached[batch]))
            bar.update(len(batch))
    return np.concatenate(parts)


def _cached_features(model: Model, dataset: Dataset) -> np.ndarray | None:
    """Those that a run on this dataset left, if they are what the model would compute."""
    if not model.frozen or dataset.size != model.record["size"]:
        return None
    recipe = model.record["recipe"]
    each = [Features(dataset, model.input, backbone, recipe["settings"]["grid"]) for backbone in recipe["backbones"]]
    return np.hstack([features.load() for features in each]) if all(features.cached for features in each) else None


def _map_classes(run: Run, dataset: Dataset, renames: Mapping[str, str], only: Sequence[str]) -> dict[str, str]:
    """The run's class for each chosen class of the dataset. Case and punctuation do not matter."""
    known = {label_key(name): name for name in run.split.classes}
    renamed = selection.rename(dataset.classes, renames)
    mapping = {
        name: renamed[name] if renamed[name] in run.split.classes else known.get(label_key(renamed[name]), "")
        for name in selection.find_classes(only or ["*"], dataset.classes, "--classes")
        if name in renamed
    }
    if unknown := [name for name, target in mapping.items() if not target]:
        raise UsageError(
            f"{run.name} knows {listing(run.split.classes)}, "
            f"but {dataset.name} has {listing(renamed[name] for name in unknown)}. "
            f'Map each, as in --map "{unknown[0]}={run.split.classes[0]}", or leave it out with --classes.'
        )
    return mapping


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    from cxrtool.evaluation.intervals import accuracies
    from cxrtool.stages import results

    samples = results.external_samples(evaluation)
    stored = {key: value for key, value in evaluation.entry.json("value.json").items() if key != "samples"}
    scores = accuracies(results.external_result(evaluation, samples).folds, samples.labels)
    return {"run": evaluation.run.name, "dataset": evaluation.dataset.name, **stored, **scores}
