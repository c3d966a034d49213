"""The one epoch loop. Each epoch is seeded by its number and checkpointed, so a resumed fit equals an unbroken one."""

import json
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import CxrError
from cxrtool.evaluation.metrics import balanced_accuracy
from cxrtool.store.disk import replacing
from cxrtool.training import augment, backend, schedule
from cxrtool.training.examples import Examples
from cxrtool.training.heads import log_loss
from cxrtool.training.network import Trainer, assign, values

History = list[dict[str, float]]


@dataclass(frozen=True)
class Task:
    examples: Examples
    labels: np.ndarray
    training: np.ndarray
    validation: np.ndarray | None
    settings: Mapping[str, Any]
    seed: Sequence[int]


def fit(trainer: Trainer, task: Task, checkpoint: Path | None = None, advance: Callable[[int], Any] = int) -> History:
    """Leaves the trained weights in `trainer.network`: the last epoch's, or with `patience` the best one's."""
    settings = task.settings
    history, best = _resume(trainer, checkpoint)
    read = task.examples.reader(task.training, bool(backend.gpus()))
    labels = task.labels[task.training].astype(np.int32)
    size = trainer.twin.input_shape[1]
    while not schedule.is_finished(settings, history):
        started = time.perf_counter()
        random = np.random.default_rng([*task.seed, len(history)])
        batches = schedule.draw_batches(labels, settings, random)
        rates = schedule.learning_rates(settings, history, len(batches))
        reports = trainer.run_epoch(
            (np.array(rate), (read(batch), labels[batch], augment.draw(settings, len(batch), size, random)))
            for rate, batch in zip(rates, batches)
        )
        loss, accuracy = np.mean([np.asarray(report) for report in reports], 0).tolist()
        if not np.isfinite(loss):
            lower = settings["learning_rate"] / 10
            raise CxrError(f"Training diverged in epoch {len(history) + 1}. Try --set learning_rate={lower:g}.")
        epoch = {"loss": loss, "accuracy": accuracy, "learning_rate": float(rates.mean()), **_validate(trainer, task)}
        history.append({**epoch, "seconds": time.perf_counter() - started})
        if settings["patience"] and schedule.best_epoch(history) == len(history):
            best = values(trainer.twin.variables)
        if checkpoint:
            _save(checkpoint, history, values(trainer.state), best)
        advance(len(history))
    if best:
        assign(trainer.twin.variables, best)
    trainer.publish()
    return history


def _validate(trainer: Trainer, task: Task) -> dict[str, float]:
    if task.validation is None:
        return {}
    trainer.publish()
    logits, labels = task.examples.through(trainer.network, task.validation), task.labels[task.validation]
    return {
        "validation_loss": log_loss(logits, labels, task.settings["balance"]),
        "validation_balanced_accuracy": balanced_accuracy(labels, logits.argmax(1)),
    }


def _save(path: Path, history: History, state: list[np.ndarray], best: list[np.ndarray]) -> None:
    with replacing(path) as handle:
        np.savez(handle, np.array(json.dumps(history)), *state, *best)


def _resume(trainer: Trainer, path: Path | None) -> tuple[History, list[np.ndarray]]:
    if path is None:
        return [], []
    try:
        with np.load(path) as saved:
            history, *arrays = saved.values()
    except OSError, ValueError, EOFError, zipfile.BadZipFile:  # None yet, or a damaged one: start afresh.
        return [], []
    state = trainer.state
    assign(state, arrays[: len(state)])
    return json.loads(str(history)), arrays[len(state) :]
