"""The epoch loop. Each epoch is seeded by its number, so a fit that resumes equals an unbroken one."""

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
from cxrtool.training import augment, scans
from cxrtool.training.examples import Examples
from cxrtool.training.lesson import Lesson
from cxrtool.training.schedule import Epoch, Schedule, best_epoch
from cxrtool.training.trainer import Trainer, assign, values

_SHARE_ON_ALL_SLICES = 0.25  # Of the epochs.
_SHARE_FOR_CHECKPOINTS = 0.02  # Of the time. On a GPU, saving an epoch can take longer than training it.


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
    training, balance = lesson.at(np.flatnonzero(task.training)), lesson.recipe.balance
    read = task.examples.reader(training.rows, bool(loading.gpus()))
    size = trainer.twin.input_shape[1]
    checkpoint_due = 0.0
    while not schedule.is_finished(history):
        started = time.perf_counter()
        random = np.random.default_rng([*lesson.seed, len(history)])
        taught = _slices_to_teach(trainer, task, training, len(history), random) if lesson.is_by_scan else training
        positions = np.searchsorted(training.rows, taught.rows)
        labels = lesson.target.for_training(taught.labels, balance)
        batches = lesson.target.draw_batches(taught.labels, schedule.batch_size, balance, random)
        rates = schedule.learning_rates(history, len(batches))
        reports = trainer.run_epoch(
            (np.array(rate), (read(positions[batch]), labels[batch], augment.draw(schedule, len(batch), size, random)))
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
        if checkpoint and (now := time.perf_counter()) >= checkpoint_due:
            _save(checkpoint, history, values(trainer.state), best)
            checkpoint_due = now + (time.perf_counter() - now) / _SHARE_FOR_CHECKPOINTS
        if on_epoch:
            on_epoch(len(history))
    if best:
        assign(trainer.twin.variables, best)
    return history


def _slices_to_teach(trainer: Trainer, task: Task, training: Lesson, epoch: int, random: np.random.Generator) -> Lesson:
    """A network must have learned something before its scores can pick the slices."""
    if epoch < _SHARE_ON_ALL_SLICES * task.schedule.epochs:
        return scans.spread(training, random)
    logits = task.examples.through(trainer.network(), training.rows)
    return scans.focused(training, scans.fit_pooling(training, logits), logits, random)


def _validate(trainer: Trainer, task: Task) -> tuple[float, float]:
    """The loss and the balanced accuracy."""
    lesson, network = task.lesson.at(np.flatnonzero(task.validation)), trainer.network()
    target, labels, logits = lesson.target, lesson.labels, task.examples.through(network, lesson.rows)
    if lesson.is_by_scan:
        labels, logits = scans.by_scan(lesson, logits)
    accuracy = target.balanced_accuracy(labels, target.probabilities(logits))
    return target.log_loss(logits, labels, lesson.recipe.balance), accuracy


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
