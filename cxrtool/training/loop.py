"""The one epoch loop. Each epoch is seeded by its number and checkpointed, so a resumed fit equals an unbroken one."""

import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool.backends import loading
from cxrtool.errors import CxrError
from cxrtool.messages import OnProgress
from cxrtool.records import parse, to_json
from cxrtool.store.disk import replacing
from cxrtool.training import augment
from cxrtool.training.examples import Examples
from cxrtool.training.lesson import Lesson
from cxrtool.training.schedule import Epoch, Schedule, best_epoch
from cxrtool.training.trainer import Trainer, assign, values


@dataclass(frozen=True)
class Task:
    lesson: Lesson
    examples: Examples
    training: np.ndarray  # These two are masks over the lesson's rows.
    validation: np.ndarray
    schedule: Schedule


def fit(trainer: Trainer, task: Task, checkpoint: Path | None = None, on_epoch: OnProgress = None) -> list[Epoch]:
    """Leaves the trained weights in the trainer: the last epoch's, or with `patience` the best one's."""
    lesson, schedule = task.lesson, task.schedule
    history, best = _resume(trainer, checkpoint)
    read = task.examples.reader(lesson.rows[task.training], bool(loading.gpus()))
    labels = lesson.labels[task.training].astype(np.int32)
    size = trainer.twin.input_shape[1]
    while not schedule.is_finished(history):
        started = time.perf_counter()
        random = np.random.default_rng([*lesson.seed, len(history)])
        batches = lesson.target.draw_batches(labels, schedule.batch_size, lesson.recipe.balance, random)
        rates = schedule.learning_rates(history, len(batches))
        reports = trainer.run_epoch(
            (np.array(rate), (read(batch), labels[batch], augment.draw(schedule, len(batch), size, random)))
            for rate, batch in zip(rates, batches)
        )
        loss, accuracy = np.mean([np.asarray(report) for report in reports], 0).tolist()
        if not np.isfinite(loss):
            lower = schedule.learning_rate / 10
            raise CxrError(f"Training diverged in epoch {len(history) + 1}. Try --set learning_rate={lower:g}.")
        validated = _validate(trainer, task) if task.validation.any() else (None, None)
        history.append(Epoch(loss, accuracy, float(rates.mean()), time.perf_counter() - started, *validated))
        if schedule.patience and best_epoch(history) == len(history):
            best = values(trainer.twin.variables)
        if checkpoint:
            _save(checkpoint, history, values(trainer.state), best)
        if on_epoch:
            on_epoch(len(history))
    if best:
        assign(trainer.twin.variables, best)
    return history


def _validate(trainer: Trainer, task: Task) -> tuple[float, float]:
    """The loss and the balanced accuracy."""
    lesson, labels = task.lesson, task.lesson.labels[task.validation]
    logits = task.examples.through(trainer.network(), lesson.rows[task.validation])
    return lesson.target.log_loss(logits, labels, lesson.recipe.balance), lesson.target.balanced_accuracy(
        labels, logits
    )


def _save(path: Path, history: list[Epoch], state: list[np.ndarray], best: list[np.ndarray]) -> None:
    with replacing(path) as handle:
        np.savez(handle, np.array(to_json(history)), *state, *best)


def _resume(trainer: Trainer, path: Path | None) -> tuple[list[Epoch], list[np.ndarray]]:
    if path is None:
        return [], []
    try:
        with np.load(path) as saved:
            history, *arrays = saved.values()
    except OSError, ValueError, EOFError, zipfile.BadZipFile:  # None yet, or a damaged one: start afresh.
        return [], []
    state = trainer.state
    assign(state, arrays[: len(state)])
    return parse(str(history), list[Epoch]), arrays[len(state) :]
