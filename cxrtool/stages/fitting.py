"""Training a job's network, after a search for its modes if it has one. Nothing here is given the test rows."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError
from cxrtool.evaluation.splits import deal
from cxrtool.models import weights
from cxrtool.models.build import build
from cxrtool.models.recipe import prepare
from cxrtool.stages.decompose import Cache
from cxrtool.stages.job import Job
from cxrtool.store.disk import write_json
from cxrtool.store.keys import key_of
from cxrtool.training import backend, examples, loop, search
from cxrtool.training.heads import softmax
from cxrtool.training.network import Network, Trainer

_SEARCH_VALIDATION = 0.3
_MOST_TRAINERS = 4
_trainers: dict[str, Trainer] = {}


@dataclass(frozen=True)
class Trained:
    network: Network
    examples: examples.Examples
    facts: dict[str, Any]


def train(job: Job, rows: np.ndarray) -> Trained:
    settings = job.recipe.settings
    job.scratch.mkdir(parents=True, exist_ok=True)
    Cache(job.dataset, job.recipe.input.method, job.recipe.input.size).build()
    searching = settings["search"] * settings["search_epochs"]

    def advance(epochs: int) -> None:
        job.report_progress(epochs / (searching + settings["epochs"]))

    tried = _search(job, rows, advance) if settings["search"] else {}
    modes = next(iter(tried), job.recipe.input.modes)
    training, validation = _set_aside(job, rows, settings["validation"]) if settings["validation"] else (rows, None)
    checkpoint = job.scratch / f"checkpoint-{backend.load().NAME}.npz"
    trained = _fit(job, modes, training, validation, settings, checkpoint, lambda epoch: advance(searching + epoch))
    trained.facts["search"] = [{"modes": each, "score": score} for each, score in tried.items()]
    return trained


def _set_aside(job: Job, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    parts = deal(job.split.labels[rows], job.split.groups[rows], [1 - share, share], [job.seed, job.repeat, job.fold])
    if parts is None:
        raise CxrError(
            "A class has too few patients to set some aside for validation inside a training fold. "
            "Use more --folds, or --set validation=0 and no search."
        )
    return rows[parts == 0], rows[parts == 1]


def _search(job: Job, rows: np.ndarray, advance: Callable[[int], None]) -> dict[search.Modes, float]:
    settings = job.recipe.settings
    brief = {**settings, "epochs": settings["search_epochs"], "patience": 0, "schedule": "one_cycle"}
    training, validation = _set_aside(job, rows, _SEARCH_VALIDATION)
    labels = job.split.labels[validation]
    saved = job.scratch / "search.json"
    known = json.loads(saved.read_text()) if saved.exists() else {}

    def score(modes: search.Modes) -> float:
        """Balanced accuracy, with each image counted by its probability, which is less noisy than by right or wrong."""
        if str(modes) not in known:
            trained = _fit(job, modes, training, None, brief)
            right = softmax(trained.examples.through(trained.network, validation))[np.arange(len(labels)), labels]
            known[str(modes)] = float(np.average(right, weights=1 / np.bincount(labels)[labels]))
            write_json(saved, known)
            advance(len(known) * brief["epochs"])
        return float(known[str(modes)])

    random = np.random.default_rng([job.seed, job.repeat, job.fold])
    return search.evolve(job.recipe.input.modes, score, settings["search"], random)


def _fit(
    job: Job,
    modes: Sequence[int],
    training: np.ndarray,
    validation: np.ndarray | None,
    settings: Mapping[str, Any],
    checkpoint: Path | None = None,
    advance: Callable[[int], Any] = int,
) -> Trained:
    recipe, seed = job.recipe, [job.seed, job.repeat, job.fold]
    source = Cache(job.dataset, recipe.input.method, recipe.input.size).rows(modes)
    normalisation = None if recipe.listed.pretrained else examples.measure(source, training)
    prepared = examples.Examples(source, partial(prepare, normalisation=normalisation))
    trainer = _trainer(
        job, 1 if recipe.listed.pretrained else len(modes), int(np.random.default_rng(seed).integers(2**31))
    )
    history = loop.fit(
        trainer, loop.Task(prepared, job.split.labels, training, validation, settings, seed), checkpoint, advance
    )
    facts = {
        "modes": list(modes),
        "normalisation": normalisation,
        "history": history,
        "parameters": sum(math.prod(weight.shape) for weight in trainer.network.model.trainable_weights),
        "precision": trainer.precision,
        "device": backend.device(),
        "versions": {backend.load().NAME: backend.load().VERSION},
    }
    return Trained(trainer.network, prepared, facts)


def _trainer(job: Job, channels: int, seed: int) -> Trainer:
    """At its first weights. Compiling takes seconds, so a process keeps its latest trainers."""
    recipe, classes = job.recipe, len(job.split.classes)
    files = [weights.entry(job.dataset.workspace, each).file(weights.FILE) for each in recipe.backbones]
    fresh = build(recipe, channels, classes, seed, files)
    key = key_of({**recipe.record(), "input": recipe.input.size}, channels, classes)
    _trainers[key] = trainer = _trainers.pop(key, None) or Trainer(fresh, recipe.settings)
    if len(_trainers) > _MOST_TRAINERS:
        del _trainers[next(iter(_trainers))]
    trainer.start_from(fresh)
    return trainer
