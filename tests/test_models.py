"""The contract of every model. test_jax.py runs this file again on the other backend."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import cxrtool
from cxrtool.backends import loading
from cxrtool.models.registry import MODELS
from cxrtool.target import SingleLabel
from cxrtool.training.choosing import choose
from cxrtool.training.options import RecipeOptions
from tests import weights
from tests.support import read_csv, run_onnx

STILL = ["shift=0", "zoom=0", "contrast=0", "dropout=0", "batch_size=16", "epochs=10"]
SMALL = {
    "multiscale": [*STILL, "widths=8,8", "dense=32"],
    "grayvic": [*STILL, "widths=8,16", "last_width=32", "dense=32", "learning_rate=0.01"],
    "wmr": [*STILL, "width=0.25", "variant=A"],
    "dws-dsvm": [*STILL, "widths=16,32"],
    "fusion": ["backbone=resnet18,dinov2_small_inner", "size=42"],
    "vgg16": ["size=64"],
    "vgg19": ["size=64"],
    "transfer": ["backbone=efficientnet_b0"],
}


def backbone_files(backbones, folder):
    return ",".join(str(weights.generate(name, folder / f"{name}.safetensors")) for name in backbones)


def settings_for(model, folder):
    settings = dict(pair.split("=") for pair in ["size=32", *SMALL.get(model, [])])
    if MODELS[model].pretrained:
        backbones = settings.get("backbone", model).split(",")
        settings["weights"] = backbone_files(backbones, folder)
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


@pytest.mark.parametrize("model", MODELS)
def test_contract(model, ingested, phantom_folder):
    """It fits its training images; and exported, without its workspace, it gives the stored probabilities."""
    tool = ingested
    modes = ["--modes", "1,2"] if model == "multiscale" else []
    tool("train", "--model", model, "--name", "run", "--holdout", 0.5, *modes, *settings_for(model, tool.folder))
    stored = np.load(next(tool.work.glob("store/folds/*/scores.npz")))
    dataset = cxrtool.load_dataset(workspace=tool.work)
    files, labels = dataset.samples["file"], dataset.samples["label"]
    tool("export", "run", "model.zip")
    images = dataset.images()
    shutil.rmtree(tool.work)

    tool("predict", "model.zip", phantom_folder, "--fold", 1, "--out", "p.csv", "--explain", "why")
    rows = {row["file"]: row for row in read_csv(tool.folder / "p.csv")}
    found = np.array([[float(rows[file][f"p_{name}"]) for name in ("clear", "diffuse", "focal")] for file in files])
    np.testing.assert_allclose(found[stored["rows"]], stored["probabilities"], atol=1e-4)
    if MODELS[model].input == "emd":
        assert "empirical mode decomposition" in tool("export", "model.zip", "model.onnx", code=1).stderr
        assert not (tool.folder / "model.onnx").exists()
    else:
        tool("export", "model.zip", "model.onnx")
        np.testing.assert_allclose(run_onnx(tool.folder / "model.onnx", images), found, atol=1e-3)
    training = np.setdiff1d(np.arange(len(files)), stored["rows"])
    assert np.mean([rows[files[row]]["predicted"] == labels[row] for row in training]) > 0.85
    assert len(list(tool.folder.glob("why/*.png"))) == len(files)
    overlays = [cv2.imread(str(path)).astype(int) for path in tool.folder.glob("why/*.png")]
    assert np.mean([(each[..., 2] - each[..., 0]).max() > 30 for each in overlays]) > 0.5  # Their peaks are red.
    if kept := os.environ.get("KEEP_MODELS_IN"):
        shutil.move(tool.folder / "model.zip", Path(kept) / f"{model}.zip")
        shutil.move(tool.folder / "p.csv", Path(kept) / f"{model}.csv")


def test_a_fast_step_equals_keras_own():
    loading.backend()
    import keras

    from cxrtool.models.build import build_listed
    from cxrtool.training.trainer import Trainer

    plain = {"size": 16, "dropout": 0, "precision": "float32", "optimizer": "sgd", "learning_rate": 0.01}
    recipe = choose(RecipeOptions(protocol="paper", set=plain)).recipe
    images, labels = (
        np.random.default_rng(0).normal(size=(8, 16, 16, 2)).astype("float32"),
        np.arange(8, dtype="int32") % 3,
    )
    model, reference = (build_listed(recipe.spec, (16, 16, 2), 3, recipe.settings) for _ in range(2))
    trainer = Trainer(model, recipe.schedule, SingleLabel(tuple("abc")))
    trainer.start_from(reference)
    trainer.run_epoch([(np.array(0.01, "float32"), (images, labels, {}))] * 3)
    reference.compile(keras.optimizers.SGD(0.01, 0.9), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    reference.fit(images, labels, epochs=3, verbose=0)
    for ours, theirs in zip(trainer.twin.get_weights(), reference.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
    np.testing.assert_allclose(trainer.network()(images), reference.predict(images, verbose=0), atol=1e-3)
