import json
from unittest import mock

import cv2
import numpy as np
import pytest

import cxrtool
from cxrtool.execution import workers
from cxrtool.imaging.resize import to_squares
from cxrtool.runs.run import Run
from cxrtool.sources import phantoms
from cxrtool.splitting.making import make_split
from cxrtool.splitting.options import SplitOptions
from cxrtool.store.keras_file import read_keras_file
from tests import weights
from tests.support import TINY, write_images

QUICK = [*TINY, "--modes", "1", "--holdout", "0.3"]


@pytest.mark.parametrize(
    "arguments, code, message",
    [
        (["--modes", "3,9"], 2, "Error: --modes 3,9: ewt makes modes 1 to 7, so there is no mode 9."),
        (["--model", "alexnet"], 2, "Choose multiscale, grayvic"),
        (["--set", "colour=1"], 2, "batch_size, contrast"),
        (["--set", "epochs=many"], 2, "a whole number"),
        (["--classes", "clear"], 2, "two classes"),
        (["--positive", "covid"], 2, "clear, diffuse, focal"),
        (["--folds", "13"], 1, "has 12 patients, too few"),
        (["--split", "source"], 2, "two or more"),
        (["--model", "fusion", "--set", "copies=-1"], 2, "from 0 to 3"),
        (["--model", "vgg19", "--set", "weights=absent.safetensors"], 2, "no such file"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(arguments, code, message, ingested):
    before = sorted(ingested.work.rglob("*"))
    assert message in ingested("train", *arguments, code=code).stderr
    assert sorted(ingested.work.rglob("*")) == before


def saved_weights(tool, run):
    return read_keras_file(Run.named(tool.workspace, run).folds[0].entry.file("network.keras"))[1]


def test_weights_that_cannot_be_had_or_do_not_fit_are_an_error(ingested):
    with mock.patch("huggingface_hub.hf_hub_download", side_effect=OSError("no route")):
        assert "--set weights=FILE" in ingested("train", "--model", "vgg19", code=1).stderr
    other = weights.generate("resnet18", ingested.folder / "w.safetensors")
    command = ["train", "--model", "transfer", "--size", 32, "--set", f"weights={other}", "--holdout", 0.5]
    assert "not weights of DenseNet-121" in ingested(*command, code=1).stderr
    assert ingested.json("status")["runs"] == []

    tuning = [
        "--set",
        "backbone=resnet18",
        "--set",
        "finetune=true",
        "--epochs",
        1,
        "--set",
        "batch_size=4",
        "--name",
        "tuned",
    ]
    ingested(*command, *tuning)
    tuned = saved_weights(ingested, "tuned")[("conv1",)][0]
    import safetensors.numpy

    assert (
        0
        < np.abs(np.asarray(tuned) - safetensors.numpy.load_file(other)["conv1.weight"].transpose(2, 3, 1, 0)).max()
        < 0.01
    )


def test_patients_and_near_duplicates_share_a_fold(tool, source):
    for at in range(8):
        copy = cv2.resize(cv2.imread(str(source / f"diffuse/diffuse-{at:04}.png"))[3:, 2:], (150, 140))
        cv2.imwrite(str(source / f"clear/copy-{at}.jpg"), copy)
    tool("ingest", source)
    dataset = cxrtool.load_dataset(workspace=tool.work)
    files, patients = np.array(dataset.samples["file"]), np.array(dataset.samples["patient"])
    split = make_split(dataset, SplitOptions(repeats=3))
    for place in split.places:
        training, test = split.rows(*place)
        assert len(training) + len(test) == 80 and set(dataset.labels[test]) == {0, 1, 2}
        assert set(patients[training]) & set(patients[test]) <= {""}
        assert all(
            (f"clear/copy-{at}.jpg" in files[test]) == (f"diffuse/diffuse-{at:04}.png" in files[test])
            for at in range(8)
        )
    assert set(split.rows(1, 1)[1]) != set(split.rows(2, 1)[1])
    audit = tool.json("audit")
    assert sorted(map(sorted, audit["duplicates"])) == [
        [f"clear/copy-{at}.jpg", f"diffuse/diffuse-{at:04}.png"] for at in range(8)
    ]
    assert set(audit["shortcuts"]) == {"border", "thumbnail", "file_properties"}


def test_fixed_splits_keep_a_tested_patient_out_of_training(tool):
    for start, source in enumerate(["one", "two"]):
        names = [
            f"{part}/{label}/{start}{at}00000{label}_00{part == 'test':d}.png"
            for part, number in (("train", 3), ("test", 1))
            for label in "12"
            for at in range(number)
        ]
        write_images(tool.folder / source, names, 20 * start)
    tool("ingest", "one", "two")
    dataset = cxrtool.load_dataset(workspace=tool.work)
    training, test = make_split(dataset, SplitOptions("given")).rows(1, 1)
    assert (len(training), set(np.array(dataset.samples["split"])[test])) == (8, {"test"})
    sources = [
        set(np.array(dataset.samples["source"])[rows])
        for rows in make_split(dataset, SplitOptions("source")).rows(1, 2)
    ]
    assert sources == [{"one"}, {"two"}]


def test_nothing_is_fitted_on_test_images(ingested):
    """With the test images replaced by rubbish, training must end at the very same weights."""
    from cxrtool.store.shards import Rows

    command = ["train", *QUICK, "--name", "run", "--set", "validation=0.3", "--set", "patience=1"]
    ingested(*command)
    run = Run.named(ingested.workspace, "run")
    (training, test), facts = run.split.rows(1, 1), run.folds[0].record
    honest = [array for own in saved_weights(ingested, "run").values() for array in own]
    modes = cxrtool.decompose(to_squares(run.dataset.images(training), 32), "ewt")
    assert facts.normalisation.mean[0] == pytest.approx(modes[..., 0].mean(), abs=0.01)
    scores, read = ingested.scores(), Rows.__getitem__
    run.folds[0].entry.discard()
    with mock.patch.object(
        Rows,
        "__getitem__",
        lambda self, rows: read(self, rows) + 9 * np.isin(rows, test).astype("f")[:, None, None, None],
    ):
        ingested(*command)
    for first, second in zip(honest, [array for own in saved_weights(ingested, "run").values() for array in own]):
        np.testing.assert_array_equal(first, second)
    assert ingested.scores() != scores


def test_seeds_names_and_streaming(ingested):
    first = ingested.json("train", *QUICK)
    scores = ingested.scores()
    assert "cached" in ingested("train", *QUICK).stderr
    ingested("clean", first["run"])
    with mock.patch("cxrtool.training.examples._MOST_RESIDENT_BYTES", 0):
        ingested("train", *QUICK)
    assert ingested.scores() == scores
    ingested("train", *QUICK, "--seed", 1, "--name", "other")
    runs = Run.all(ingested.workspace)
    assert runs[0].split == runs[1].split and len({json.dumps(each) for each in ingested.scores().values()}) == 2
    assert "cxrtool clean other" in ingested("train", *QUICK, "--name", "other", code=2).stderr


def test_a_plugin_runs_only_when_named(ingested, phantom_folder):
    (ingested.folder / "mine.py").write_text(
        """
import pathlib, keras
pathlib.Path("executed").touch()

def edges(images, gain=1.0):
    return gain * (images - images.mean())

class Twice(keras.Layer):
    def call(self, x):
        return 2 * x

def tiny(shape, classes, width=4):
    layers = keras.layers
    body = [layers.Conv2D(width, 3), Twice(), layers.Flatten()]
    return keras.Sequential([keras.Input(shape), *body, layers.Dense(classes, "softmax")])
"""
    )
    ingested(
        "train",
        "--model",
        "mine.py:tiny",
        "--input",
        "mine.py:edges",
        "--set",
        "width=2",
        "--set",
        "gain=2",
        "--size",
        16,
        "--epochs",
        1,
        "--holdout",
        0.5,
        "--name",
        "own",
    )
    ingested("export", "own", "own.zip")
    (ingested.folder / "executed").unlink()
    assert "--trust" in ingested.process("predict", "own.zip", phantom_folder, code=1).stderr
    assert not (ingested.folder / "executed").exists()
    assert len(ingested.json("predict", "own.zip", phantom_folder, "--trust", "mine.py")["predictions"]) == 72
    ingested("predict", "own.zip", phantom_folder / "focal", "--trust", "mine.py", "--explain", "why")
    refusal = ingested("export", "own", "own.onnx", code=1).stderr
    assert "cannot be exported to ONNX" in refusal and "mine.py:edges" in refusal


@pytest.mark.parametrize("shuffled", [False, True])
def test_mode_search_finds_the_planted_band_and_nothing_in_noise(shuffled, tool):
    random, x = np.random.default_rng(0), np.arange(32)
    for at in range(120):
        label = "ab"[random.integers(2) if shuffled else at % 2]
        # 9 cycles in 32 pixels are 1.77 rad, the middle of mode 4.
        image = (
            phantoms.draw("clear", random, 32)[0]
            + random.normal(0, 12, (32, 32))
            + 14 * (at % 2) * np.sin(2 * np.pi * 9 * x / 32 + random.uniform(0, 6))
        )
        (tool.folder / "data" / label).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tool.folder / f"data/{label}/{at}.png"), image.clip(0, 255).astype(np.uint8))
    tool("ingest", "--size", 32)
    searching = ["--set", "search=8", "--set", "search_epochs=3", "--epochs", 4, "--set", "zoom=0"]
    result = tool.json("train", *TINY, *searching, "--folds", 2, "--split", "patient", "--name", "search")
    if shuffled:
        assert abs(result["balanced_accuracy"] - 0.5) < 0.13
    else:
        assert result["balanced_accuracy"] > 0.9
        assert all(4 in fold.record.modes for fold in Run.named(tool.workspace, "search").folds)
        tool("report")
        assert "Mode search" in (tool.work / "report/index.html").read_text()


def test_running_out_of_memory_names_a_batch_size(ingested):
    with mock.patch("cxrtool.training.loop.fit", side_effect=MemoryError):
        assert "--set batch_size=16" in ingested("train", *QUICK, code=1).stderr


def test_an_absent_gpu_is_an_error(ingested):
    failed = ingested.process("train", *QUICK, "--device", "gpu", code=1, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert "no GPU" in failed.stderr and ingested.json("status")["runs"] == []


def test_folds_spread_over_gpus_and_cores():
    assert [place["CUDA_VISIBLE_DEVICES"] for place in workers.environments(5, 1, ["2", "3"], None)] == ["2", "3"]
    with mock.patch("cxrtool.parallel.cores", return_value=2), mock.patch.object(workers, "_BYTES_A_WORKER", 1):
        assert [workers.cpu_workers(jobs, 1) for jobs in (1, 4, 5)] == [1, 2, 3]
