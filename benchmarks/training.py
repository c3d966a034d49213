"""Training beside plain Keras."""

import json

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import cxrtool
from benchmarks import timing
from benchmarks.bench import row
from cxrtool.backends import loading
from cxrtool.imaging.resize import to_squares
from cxrtool.runs.run import Run
from cxrtool.store.workspace import Workspace
from cxrtool.training.choosing import choose
from cxrtool.training.options import RecipeOptions


def train_both(bench, model, modes, options, peer_epochs=None):
    """Ours with `options`, then the paper's recipe in plain Keras on the same folds."""
    recipe = choose(RecipeOptions(model, modes=tuple(modes), protocol="paper")).recipe
    method = recipe.input.method
    images = cxrtool.decompose(to_squares(bench.dataset.images(), recipe.input.size), method)[
        ..., np.array(recipe.input.modes) - 1
    ]
    timing.tool(bench.work, "decompose", "--method", method)
    ours = timing.tool(
        bench.work,
        "train",
        "--model",
        model,
        "--device",
        bench.device,
        *(f"--modes={mode}" for mode in modes),
        *options,
    )
    result = json.loads(ours.output)
    split = Run.named(Workspace.open(bench.work), result["run"]).split
    folds = np.full(len(images), -1)
    for _, fold in split.places:
        folds[split.rows(1, fold)[1]] = fold - 1
    settings = {"epochs": peer_epochs or recipe.settings["epochs"], "validation": recipe.settings["validation"]}
    np.savez(bench.folder / "job.npz", images=images, labels=split.labels, folds=folds, **settings)
    loading.backend()
    import keras

    from cxrtool.models.build import build_listed

    keras.utils.set_random_seed(0)
    build_listed(recipe.spec, images.shape[1:], len(split.target.classes), recipe.settings).save(
        bench.folder / "untrained.keras"
    )
    seconds = bench.script("fit", *(bench.folder / name for name in ("job.npz", "untrained.keras", "predicted.npy")))
    theirs = balanced_accuracy_score(split.labels[folds >= 0], np.load(bench.folder / "predicted.npy")[folds >= 0])
    return seconds, ours.seconds, theirs, result["balanced_accuracy"]


def training(bench):
    options = ["--protocol", "paper", "--epochs", 15, "--set", "precision=float32"]
    peer, ours, theirs, own = train_both(bench, "multiscale", ["1", "2"], options, 15)
    row(
        "5-fold `multiscale`, same network, 15 epochs, float32",
        peer,
        ours,
        f"balanced accuracy {theirs:.1%} and {own:.1%}",
    )


def schedule(bench):
    for model, modes in {"multiscale": ["1", "2"], "grayvic": []}.items():
        peer, ours, theirs, own = train_both(bench, model, modes, ["--holdout", 0.4])
        reached = "reached" if own >= theirs else "NOT reached"
        row(
            f"Default `{model}` against the paper's recipe",
            peer,
            ours,
            f"its {theirs:.1%} {reached}, with {own:.1%}",
        )
