"""A run's scores on another dataset, without the images and patients that it was trained on."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.evaluation import duplicates as near
from cxrtool.messages import listing, progress
from cxrtool.sources import selection
from cxrtool.stages import duplicates
from cxrtool.stages.features import Features
from cxrtool.stages.model import Model
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.stages.samples import PUBLIC
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of
from cxrtool.store.shards import in_batches

VERSION = 1


def evaluate(
    run: Run, dataset: Dataset, renames: Sequence[str] = (), classes: Sequence[str] = (), trust: Sequence[Path] = ()
) -> Evaluation:
    if dataset.record["content"] == run.dataset.record["content"]:
        raise UsageError(f"{run.name} was trained on {dataset.name}. Name another dataset with --dataset.")
    mapping = _map_classes(run, dataset, selection.parse_map(renames), classes)

    def write(folder: Path) -> None:
        model = Model.of_run(run, trust)
        labels = np.array(
            [run.split.classes.index(mapping[name]) if name in mapping else -1 for name in dataset.classes]
        )[dataset.labels]
        patients = duplicates.groups_of(dataset)
        copies, relatives = _overlap(run, dataset, patients)
        summary: dict[str, Any] = {
            "near_duplicates": int((copies & (labels >= 0)).sum()),
            "same_patient": int((relatives & ~copies & (labels >= 0)).sum()),
        }
        labels[relatives] = -1
        rows = np.flatnonzero(labels >= 0)
        if not len(rows):
            raise CxrError(
                f"Nothing is left to score: every image of {dataset.name} is a training image or of a training patient."
            )
        np.savez(folder / "scores.npz", labels=labels, patients=patients, probabilities=_score(model, dataset, rows))
        summary |= {"images": len(rows), "samples": key_of(dataset.record["content"], labels.tolist()), "map": mapping}
        (folder / "value.json").write_text(json.dumps(summary))

    workspace = run.workspace
    key = key_of(VERSION, near.VERSION, run.record["folds"], run.dataset.key, dataset.key, mapping)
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

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold())) or name

    known = {plain(name): name for name in run.split.classes} | {name: name for name in run.split.classes}
    renamed = selection.rename(dataset.classes, renames)
    mapping = {
        name: known.get(renamed[name]) or known.get(plain(renamed[name]), "")
        for name in selection.find_classes(only or ["*"], dataset.classes, "--classes")
    }
    if unknown := [name for name, target in mapping.items() if not target]:
        raise UsageError(
            f"{run.name} knows {listing(run.split.classes)}, "
            f"but {dataset.name} has {listing(renamed[name] for name in unknown)}. "
            f'Map each, as in --map "{unknown[0]}={run.split.classes[0]}", or leave it out with --classes.'
        )
    return mapping


def _overlap(run: Run, dataset: Dataset, patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dataset's near-duplicates of training images; and those with all images of their or training patients."""
    trained = np.zeros(len(run.dataset), bool)
    trained[run.split.training_rows] = True
    pairs = [pair[:2] for pair in duplicates.between(dataset, run.dataset)]
    # A copy of any image of a training patient shows that patient, even if its own class was not trained on.
    of_patient = np.isin(run.split.patients, run.split.patients[trained])
    copies, related = np.zeros((2, len(dataset)), bool)
    copies[[own for own, other in pairs if trained[other]]] = True
    related[[own for own, other in pairs if of_patient[other]]] = True

    same_scope = _same_scopes(dataset, run.dataset, pairs)
    seen = {tuple(each) for ids, counts in zip(run.dataset.samples["ids"], of_patient) if counts for each in ids}
    related |= [
        any((other, bare) in seen for scope, bare in ids for other in same_scope.get(scope, ()))
        for ids in dataset.samples["ids"]
    ]
    return copies, np.isin(patients, patients[related])


def _same_scopes(first: Dataset, second: Dataset, pairs: Sequence[tuple[int, int]]) -> dict[str, set[str]]:
    """Where ids may be compared: public schemes, one folder or table, or sources that give a shared image one id."""
    same = {PUBLIC: {PUBLIC}}
    for scope, origin in first.record["origins"].items():
        same[scope] = {other for other, where in second.record["origins"].items() if where == origin}
    for own, other in pairs:
        for scope, bare in first.samples["ids"][own]:
            same.setdefault(scope, set()).update(theirs for theirs, id in second.samples["ids"][other] if id == bare)
    return same


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    from cxrtool.evaluation.intervals import accuracies
    from cxrtool.stages import results

    samples = results.external_samples(evaluation)
    stored = {key: value for key, value in evaluation.entry.json("value.json").items() if key != "samples"}
    scores = accuracies(results.external_result(evaluation, samples).folds, samples.labels)
    return {"run": evaluation.run.name, "dataset": evaluation.dataset.name, **stored, **scores}
