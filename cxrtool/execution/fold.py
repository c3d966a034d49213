"""A job's work: fit a predictor on the training rows, then score the test rows once."""

import platform
import shutil
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

import cxrtool
from cxrtool.backends import loading
from cxrtool.errors import CxrError
from cxrtool.graphs.session import runtime
from cxrtool.inference.predictor import Predictor
from cxrtool.records import to_json
from cxrtool.runs.fold import HEAD_FILE, NETWORK_FILE, OWN_SCORES, RECORD_FILE, SCORES_FILE, FoldRecord
from cxrtool.runs.job import Job
from cxrtool.training.examples import Examples
from cxrtool.training.frozen import feature_caches, fit_head, through
from cxrtool.training.heads.storage import save_head
from cxrtool.training.lesson import Fitted


def train_fold(job: Job) -> None:
    with job.dataset.workspace.in_use():
        if job.entry.build(lambda folder: _write(job, folder)):
            shutil.rmtree(job.scratch, ignore_errors=True)


def _write(job: Job, folder: Path) -> None:
    started = time.perf_counter()
    if job.recipe.is_frozen:
        fitted = fit_head(job.lesson)
        _score(job, fitted, folder)
    else:
        loading.backend()
        from cxrtool.training.fitting import fit_network

        job.scratch.mkdir(parents=True, exist_ok=True)
        with loading.memory_guard(job.recipe.schedule.batch_size):
            fitted = fit_network(job.lesson, job.scratch, job.report_progress)
            _score(job, fitted, folder)
    if fitted.head:
        save_head(fitted.head, folder / HEAD_FILE)
    if fitted.save_network:
        fitted.save_network(folder / NETWORK_FILE)
    (folder / RECORD_FILE).write_text(to_json(_record(job, fitted, time.perf_counter() - started)))


def _score(job: Job, fitted: Fitted, folder: Path) -> None:
    _, test = job.split.rows(*job.place)
    networks = [fitted.network] if fitted.network else []
    predictor = Predictor(job.split.target, fitted.preprocessor, lambda: networks, fitted.head)
    heads = {OWN_SCORES: fitted.head, **fitted.other_heads}
    if job.recipe.is_frozen:
        logits = {OWN_SCORES: through(predictor.logits, feature_caches(job.recipe, job.components), test)}
    else:
        outputs = Examples(job.components, fitted.preprocessor).through(predictor.outputs, test)
        logits = {name: replace(predictor, head=head).logits(outputs) for name, head in heads.items()}
    if not np.isfinite(logits[OWN_SCORES]).all():
        raise CxrError(
            "Training diverged, so the model's scores are not numbers. Try a lower rate, with --set learning_rate."
        )
    scores = {name: predictor.target.probabilities(own) for name, own in logits.items()}
    np.savez(folder / SCORES_FILE, allow_pickle=False, rows=test, **scores)


def _record(job: Job, fitted: Fitted, seconds: float) -> FoldRecord:
    software = {"cxrtool": cxrtool.__version__, "Python": platform.python_version()}
    software |= {name: version(name) for name in ("keras", "numpy", "scikit-learn")}
    if fitted.network:
        software[loading.backend().NAME] = loading.backend().VERSION
        device = loading.device()
    else:
        software["onnxruntime"] = runtime().__version__
        device = job.features[0].gpu or "CPU"
    return FoldRecord(
        modes=fitted.preprocessor.modes,
        normalisation=fitted.preprocessor.normalisation,
        pooling=fitted.pooling,
        history=fitted.history,
        training_images=len(job.lesson.rows),
        parameters=fitted.parameters,
        threads=job.threads,
        device=device,
        seconds=max(seconds, sum(epoch.seconds for epoch in fitted.history)),  # A resumed fold began earlier.
        versions=software,
        precision=fitted.precision,
        search=fitted.search,
    )
