"""The fold worker: fits a predictor on the training rows, then scores the test rows once."""

import json
import platform
import shutil
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import cxrtool
from cxrtool.errors import CxrError
from cxrtool.evaluation.splits import inner_folds
from cxrtool.stages.job import Job
from cxrtool.training import backend, deep_svm, heads

if TYPE_CHECKING:
    from cxrtool.stages.fitting import Trained

PLAIN_SVM = "plain-svm"


@dataclass
class Fitted:
    logits: np.ndarray
    facts: dict[str, Any]
    head: heads.Head | None = None
    variants: dict[str, np.ndarray] = field(default_factory=dict)


def run(description: dict[str, Any]) -> None:
    job = Job.described(description)
    with job.dataset.workspace.in_use():
        if job.entry.build(lambda folder: _write(job, folder)):
            shutil.rmtree(job.scratch, ignore_errors=True)


def _write(job: Job, folder: Path) -> None:
    started = time.perf_counter()
    training, test = job.split.rows(job.repeat, job.fold)
    fitted = _on_frozen_features(job, training, test) if job.recipe.frozen else _on_images(job, training, test, folder)
    if not np.isfinite(fitted.logits).all():
        raise CxrError("Training diverged: the model's scores are not finite. Try a lower learning_rate.")
    if fitted.head:
        np.savez(folder / "head.npz", allow_pickle=False, **fitted.head)
    scores = {
        name: heads.softmax(logits) for name, logits in {"probabilities": fitted.logits, **fitted.variants}.items()
    }
    np.savez(folder / "scores.npz", allow_pickle=False, rows=test, **scores)
    facts = {
        "modes": list(job.recipe.input.modes),
        "normalisation": None,
        "history": [],
        "training_images": len(training),
        "threads": job.threads,
        "device": "CPU",
        **fitted.facts,
        "seconds": max(
            time.perf_counter() - started, sum(epoch["seconds"] for epoch in fitted.facts.get("history", []))
        ),
        "versions": {
            "cxrtool": cxrtool.__version__,
            "Python": platform.python_version(),
            **{name: version(name) for name in ("keras", "numpy", "scikit-learn")},
            **fitted.facts.get("versions", {}),
        },
    }
    (folder / "fold.json").write_text(json.dumps(facts))


def _inner_folds(job: Job, training: np.ndarray) -> np.ndarray:
    labels = job.split.labels[training]
    # A class with a single patient cannot be split by patient. The test fold stays untouched either way.
    for groups in (job.split.groups[training], training):
        if (folds := inner_folds(labels, groups, 3, [job.seed, job.repeat, job.fold])) is not None:
            return folds
    raise CxrError(f"{job.recipe.model} needs two images of every class in each training fold. Use more --folds.")


def _on_frozen_features(job: Job, training: np.ndarray, test: np.ndarray) -> Fitted:
    features, views, balance = job.features, job.views, job.recipe.settings["balance"]
    blocks, unknown = [], []
    for start in range(0, len(features), views):
        loaded = [each.load() for each in features[start : start + views]]
        blocks.append(np.vstack([view[training] for view in loaded]))
        unknown.append(loaded[0][test])
    # A copy stays in its image's inner fold, or the penalty would be chosen on images already seen.
    labels, folds = (np.tile(each, views) for each in (job.split.labels[training], _inner_folds(job, training)))
    if job.recipe.settings["head"] == "rbf":
        head = heads.fit_rbf(blocks, labels, folds, balance, views * heads.CENTRES)
    else:
        head = heads.fit_linear(blocks, labels, folds, balance)
    logits = heads.logits(head, np.hstack(unknown))
    return Fitted(logits, {"parameters": head["weights"].size + head["bias"].size}, head)


def _on_images(job: Job, training: np.ndarray, test: np.ndarray, folder: Path) -> Fitted:
    backend.load()
    from cxrtool.stages import fitting

    with backend.memory_guard(job.recipe.settings["batch_size"]):
        trained = fitting.train(job, training)
        trained.network.model.save(folder / "network.keras")
        if job.recipe.listed.svm:
            return _with_svms(job, trained, training, test)
        return Fitted(trained.examples.through(trained.network, test), trained.facts)


def _with_svms(job: Job, trained: Trained, training: np.ndarray, test: np.ndarray) -> Fitted:
    settings = job.recipe.settings
    known, unknown = (trained.examples.through(trained.network.trunk, rows) for rows in (training, test))
    common = known, job.split.labels[training], _inner_folds(job, training), settings["balance"]
    seed = [job.seed, job.repeat, job.fold]
    deep = deep_svm.fit(*common, np.random.default_rng(seed), settings["svm_layers"], settings["svm_units"])
    plain = deep_svm.fit(*common, np.random.default_rng(seed))
    return Fitted(heads.logits(deep, unknown), trained.facts, deep, {PLAIN_SVM: heads.logits(plain, unknown)})
