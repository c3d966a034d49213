"""Training a network, after a search for its modes if it has one."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np

from cxrtool.backends import loading
from cxrtool.messages import OnProgress
from cxrtool.models.build import build_listed, build_users
from cxrtool.records import parse
from cxrtool.store.disk import write_json
from cxrtool.store.keys import key_of
from cxrtool.training import loop, scans, search
from cxrtool.training.examples import Examples
from cxrtool.training.heads import deep_svm
from cxrtool.training.heads.head import Goal
from cxrtool.training.lesson import Fitted, Lesson
from cxrtool.training.schedule import Schedule
from cxrtool.training.search import Trial
from cxrtool.training.trainer import Trainer

PLAIN_SVM = "plain-svm"
_SEARCH_VALIDATION = 0.3
_MOST_TRAINERS = 4
_trainers: dict[str, Trainer] = {}


def fit_network(lesson: Lesson, scratch: Path, on_share: Callable[[float], None]) -> Fitted:
    """`scratch` keeps the checkpoints, and `on_share` is told what share of the epochs is done."""
    schedule = lesson.recipe.schedule
    lesson.components.build()
    searching = schedule.search * schedule.search_epochs

    def on_epoch(done: int) -> None:
        on_share(done / (searching + schedule.epochs))

    trials = _search(lesson, scratch / "search.json", on_epoch) if schedule.search else ()
    modes = trials[0].modes if trials else lesson.recipe.input.modes
    held = lesson.set_aside(schedule.validation) if schedule.validation else np.zeros(len(lesson.rows), bool)
    checkpoint = scratch / f"checkpoint-{loading.backend().NAME}.npz"
    fitted = _fit(lesson, modes, ~held, held, schedule, checkpoint, lambda epoch: on_epoch(searching + epoch))
    fitted = replace(fitted, search=trials)
    if lesson.recipe.spec.svm:
        return _with_svms(lesson, fitted)
    if lesson.is_by_scan:
        return replace(fitted, pooling=scans.fit_pooling(lesson, _outputs(lesson, fitted, lesson.rows)))
    return fitted


def _search(lesson: Lesson, saved: Path, on_epoch: Callable[[int], None]) -> tuple[Trial, ...]:
    schedule, target = lesson.recipe.schedule, lesson.target
    brief = msgspec.structs.replace(schedule, epochs=schedule.search_epochs, patience=0, schedule="one_cycle")
    held = lesson.set_aside(_SEARCH_VALIDATION)
    known = parse(saved.read_bytes(), dict[str, float]) if saved.exists() else {}

    def score(modes: search.Modes) -> float:
        """Balanced accuracy, with each image counted by its probability, which is less noisy than by right or wrong."""
        if str(modes) not in known:
            logits = _outputs(lesson, _fit(lesson, modes, ~held, np.zeros_like(held), brief), lesson.rows[held])
            labels = lesson.labels[held]
            if lesson.is_by_scan:
                labels, logits = scans.by_scan(lesson.at(np.flatnonzero(held)), logits)
            right = target.likelihoods(logits, labels)
            known[str(modes)] = float(np.average(right, weights=target.weights(labels, balance=True)))
            write_json(saved, known)
            on_epoch(len(known) * brief.epochs)
        return known[str(modes)]

    scores = search.evolve(lesson.recipe.input.modes, score, schedule.search, np.random.default_rng(lesson.seed))
    return tuple(Trial(modes, score) for modes, score in scores.items())


def _fit(
    lesson: Lesson,
    modes: search.Modes,
    training: np.ndarray,
    validation: np.ndarray,
    schedule: Schedule,
    checkpoint: Path | None = None,
    on_epoch: OnProgress = None,
) -> Fitted:
    """`training` and `validation` are masks over the lesson's rows."""
    examples = Examples(lesson.components, replace(lesson.components.preprocessor, modes=modes))
    if not lesson.recipe.backbones:
        examples = examples.normalised_by(lesson.rows[training])
    trainer = _trainer(lesson, 1 if lesson.recipe.backbones else len(modes))
    history = loop.fit(trainer, loop.Task(lesson, examples, training, validation, schedule), checkpoint, on_epoch)
    return Fitted(
        examples.preprocessor,
        sum(math.prod(weight.shape) for weight in trainer.twin.trainable_weights),
        trainer.network(),
        trainer.save,
        history=tuple(history),
        precision=trainer.precision,
    )


def _outputs(lesson: Lesson, fitted: Fitted, rows: np.ndarray) -> np.ndarray:
    assert fitted.network
    return Examples(lesson.components, fitted.preprocessor).through(fitted.network, rows)


def _with_svms(lesson: Lesson, fitted: Fitted) -> Fitted:
    assert fitted.network
    fitted, svm = replace(fitted, network=fitted.network.trunk), lesson.recipe.svm
    features, rows, pooling = _outputs(lesson, fitted, lesson.rows), lesson.rows, None

    def fit(part: Lesson, *depth: int) -> deep_svm.SvmHead:
        goal = Goal(part.target, part.labels, part.inner_folds(), part.recipe.balance)
        return deep_svm.fit(features[np.searchsorted(rows, part.rows)], goal, np.random.default_rng(part.seed), *depth)

    def score(part: Lesson, held: np.ndarray) -> np.ndarray:
        return fit(part, svm.svm_layers, svm.svm_units).logits(features[np.searchsorted(rows, held)])

    if lesson.is_by_scan:
        lesson, pooling = scans.search(lesson, score)
    deep = fit(lesson, svm.svm_layers, svm.svm_units)
    return replace(fitted, head=deep, other_heads={PLAIN_SVM: fit(lesson)}, pooling=pooling)


def _trainer(lesson: Lesson, channels: int) -> Trainer:
    """At its first weights. Compiling takes seconds, so a process keeps its latest trainers."""
    recipe = lesson.recipe
    fresh = _untrained(lesson, channels)
    outputs = len(lesson.target.classes), lesson.target.is_multi_label
    key = key_of(recipe.model, recipe.version, recipe.settings, recipe.backbones, fresh.input_shape, outputs)
    _trainers[key] = trainer = _trainers.pop(key, None) or Trainer(fresh, recipe.schedule, lesson.target)
    if len(_trainers) > _MOST_TRAINERS:
        del _trainers[next(iter(_trainers))]
    trainer.start_from(fresh)
    return trainer


def _untrained(lesson: Lesson, channels: int) -> Any:
    recipe, classes = lesson.recipe, len(lesson.target.classes)
    keras.utils.set_random_seed(int(np.random.default_rng(lesson.seed).integers(2**31)))
    shape = (recipe.input.size, recipe.input.size, channels)
    if plugin := recipe.plugin(lesson.trust):
        return build_users(plugin, shape, classes, recipe.settings, lesson.target.is_multi_label)
    if not recipe.backbones:
        return build_listed(recipe.spec, shape, classes, recipe.settings)
    (backbone,) = recipe.backbones
    weights = backbone.file(lesson.components.dataset.workspace)
    return build_listed(recipe.spec, shape, classes, recipe.settings, source=backbone, weights=weights)
