"""Prediction beside a Keras script, and prediction and a first `fusion` beside earlier versions of cxrtool."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.bench import agree, row
from benchmarks.decompositions import rfft2_filters
from cxrtool.models import hub
from cxrtool.models.registry import BACKBONES

RELEASE = "5190027"
BEFORE_ONNX = "2f98449"  # The last commit that predicted with Keras.
_QUICK = ["--modes", "1,2", "--epochs", 1, "--name", "multiscale"]


def probabilities(timed):
    result = json.loads(timed.output)
    rows = sorted(result["predictions"], key=lambda each: Path(each["file"]))
    return np.array([[each[f"p_{label}"] for label in result["classes"]] for each in rows])


def fastest(function, repeats):
    return min((function() for _ in range(repeats)), key=lambda timed: timed.seconds)


def predict(bench):
    folders = {"full-size": bench.full_size, "256 px": bench.small}
    timing.tool(bench.work, "train", *_QUICK)
    model, constants = cxrtool.load_run("multiscale", bench.work), bench.folder / "constants.npz"
    normalisation = [[fold.normalisation.mean, fold.normalisation.deviation] for fold in model.record.folds]
    np.savez(constants, bank=rfft2_filters()[:2], normalisation=normalisation)
    networks = [locate() for locate in model.parts.files.values()]
    for name, folder in folders.items():
        peer = min(bench.script("predict", folder, constants, bench.folder / "p.npy", *networks) for _ in range(2))
        ours = fastest(partial(timing.tool, bench.work, "predict", "multiscale", folder, "--force"), 2)
        check = agree(probabilities(ours), np.load(bench.folder / "p.npy"), 0.03)
        row(f"`predict` on 1,000 {name} files, 5 folds", peer, ours.seconds, check)


def first_fusion(bench):
    """The two versions have different `fusion` models."""
    for name in ("dinov2_small", "densenet121", "efficientnet_b0"):  # So that no download is timed.
        hub.download(BACKBONES[name].hub, hub.WEIGHTS_FILE)
    seconds = []
    for tool in (partial(bench.earlier, RELEASE, "first"), partial(timing.tool, bench.folder / "first")):
        tool(*bench.ingest_a)
        seconds.append(tool("train", "--model", "fusion").seconds)
    row(f"First `train --model fusion` on dataset A, against {RELEASE}", *seconds, "")


def one_file(bench):
    """Each version has its own `fusion`, and both have the same `multiscale`."""
    old, new = partial(bench.earlier, RELEASE, "old"), partial(timing.tool, bench.folder / "new")
    old(*bench.ingest_a, "--per-class", 40)
    old("train", *_QUICK)
    shutil.copytree(bench.folder / "old", bench.folder / "new")
    for tool in (old, new):
        tool("train", "--model", "fusion")
    file = min(bench.small.rglob("*.png"))
    for model in ("multiscale", "fusion"):
        # In turns, as a shared machine's speed drifts.
        turns = [[tool("predict", model, file) for tool in (old, new)] for _ in range(5)]
        peer, ours = (min(own, key=lambda timed: timed.seconds) for own in zip(*turns))
        check = agree(probabilities(peer), probabilities(ours), 1e-4) if model == "multiscale" else ""
        row(f"`predict` of one file with `{model}`, against {RELEASE}", peer.seconds, ours.seconds, check)


def explain(bench):
    """Both versions explain the same trained models."""
    old = partial(bench.earlier, BEFORE_ONNX, "explained")
    old(*bench.ingest_a, "--per-class", 40)
    old("train", *_QUICK)
    old("train", "--model", "fusion")
    new = partial(timing.tool, bench.folder / "explained")
    for model, number in {"multiscale": 1000, "fusion": 100}.items():
        files, outs = sorted(bench.small.rglob("*.*"))[:number], [bench.folder / f"{model}-{at}" for at in (1, 2)]
        peer, ours = (tool("predict", model, *files, "--explain", out) for tool, out in zip((old, new), outs))
        shares = (
            np.array([each["heat_in_lungs"] or 0 for each in json.loads(timed.output)["explanations"]])
            for timed in (peer, ours)
        )
        work = f"`predict --explain` of {number:,} files with `{model}`, against {BEFORE_ONNX}"
        row(work, peer.seconds, ours.seconds, "heat in the lungs " + agree(*shares, 0.01))
