"""Evaluating, predicting and explaining with a trained run."""

import shutil

import cv2
import numpy as np
import onnx
import pytest

import cxrtool
from cxrtool.inference.explain import Explainer
from cxrtool.sources import phantoms
from tests.support import Tool, read_csv


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("using"))
    tool("demo", "data", "--per-class", 60)
    tool("ingest", "--size", 64)
    tool(
        "train",
        "--name",
        "run",
        "--classes",
        "clear,focal",
        "--modes",
        "1,5",
        "--folds",
        2,
        "--set",
        "widths=8,16,16",
        "--epochs",
        12,
        "--size",
        48,
    )
    return tool


def test_predict_averages_folds_and_goes_on_after_a_bad_file(trained, source):
    (source / "clear/broken.png").write_bytes(b"")
    mean = trained.json("predict", "run", source / "clear", source / "focal/focal-0001.png")
    assert [each["file"] for each in mean["rejected"]] == ["broken.png"] and len(mean["predictions"]) == 25
    model = cxrtool.load_run("run", trained.work)
    path = source / "focal/focal-0001.png"
    folds = [model.predict([path], fold)[0, 1] for fold in (1, 2)]
    assert folds[0] != folds[1] and mean["predictions"][-1]["p_focal"] == pytest.approx(np.mean(folds), abs=1e-5)
    assert model.predict([cxrtool.read_image(path)])[0, 1] == pytest.approx(np.mean(folds), abs=0.02)
    assert "folds 1 to 2" in trained("predict", "run", path, "--fold", 3, code=2).stderr


def test_the_map_finds_the_lesion_and_the_mode_that_shows_it(trained):
    random = np.random.default_rng(5)
    images, lesions = zip(*(phantoms.draw("focal", random) for _ in range(20)))
    model = cxrtool.load_run("run", trained.work)
    images = np.stack(images) / np.float32(255)
    with model.preprocessor.preparing() as prepare:
        found = Explainer(model, images, prepare(images), model.predictors()).explain(np.arange(20), np.ones(20, int))
    peaks = np.array([np.unravel_index(each.heat.argmax(), each.heat.shape) for each in found]) / 256
    shares = {mode: np.array([each.shares[mode] for each in found]) for mode in (1, 5)}
    assert np.mean(np.hypot(*(peaks - lesions).T) < 0.15) >= 0.85
    assert shares[1].mean() > shares[5].mean() and shares[1] + shares[5] == pytest.approx(1)


def test_evaluate_leaves_out_copies_and_their_patients(trained, tmp_path):
    other = tmp_path / "other"
    phantoms.write(other, 10, seed=7)  # The same bare ids as in training, from another source.
    shutil.rmtree(other / "diffuse")
    copy = cv2.resize(cv2.imread(str(trained.folder / "data/focal/focal-0040.png")), (200, 180))
    cv2.imwrite(str(other / "focal/focal-0000.png"), copy)
    trained("ingest", other, "--map", "focal=Mass", "--map", "clear=CLEAR")
    assert "--map" in trained("evaluate", "run", code=2).stderr
    result = trained.json("evaluate", "run", "--map", "Mass=focal")
    assert (result["images"], result["near_duplicates"], result["same_patient"]) == (18, 1, 1)
    assert result["balanced_accuracy"] > 0.7
    assert trained.json("audit", "--dataset", "other", "--against", "data")["overlap"] == [
        ["focal/focal-0000.png", "focal/focal-0040.png"]
    ]
    assert len(trained.json("report")["sections"]) == 2
    scored = {row["file"] for row in read_csv(trained.work / "report/predictions.csv") if row["run"] == "run@other"}
    assert len(scored) == 18 and "focal/focal-0001.png" not in scored

    assert [section["best"] for section in trained.json("report", "run@other")["sections"]] == ["run@other"]

    # New images of training patients, in the source that training used.
    for at, name in enumerate(["clear/clear-0000.png", "focal/focal-0000.png", "clear/new.png", "focal/new.png"]):
        cv2.imwrite(str(trained.folder / "data" / name), phantoms.draw(name[:5], np.random.default_rng(100 + at))[0])
    (tmp_path / "later.csv").write_text(
        "file,patient\nclear-0000,clear-0\nfocal-0000,focal-0\nclear/new,n1\nfocal/new,n2\n"
    )
    trained("ingest", "--name", "later", "--labels", tmp_path / "later.csv")
    result = trained.json("evaluate", "run", "--dataset", "later")
    assert (result["images"], result["near_duplicates"], result["same_patient"]) == (2, 0, 2)


def test_a_damaged_export_is_refused(trained, phantom_folder):
    trained("export", "run")
    path = trained.folder / "run.cxrmodel"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert "damaged" in trained("predict", path, phantom_folder, code=1).stderr


def test_an_onnx_export_replaces_only_its_own_kind_and_is_not_for_predict(trained, phantom_folder):
    for _ in range(2):
        trained("export", "run", "run.onnx")
    assert ".cxrmodel" in trained("predict", "run.onnx", phantom_folder, code=2).stderr
    theirs = onnx.load(trained.folder / "run.onnx")
    theirs.producer_name = "pytorch"
    for content in (theirs.SerializeToString(), b"notes"):
        path = trained.write("theirs.onnx", content)
        trained("export", "run", path, code=1)
        assert path.read_bytes() == content
