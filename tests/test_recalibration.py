"""Recalibrating a model on a few patients of another hospital."""

import shutil

import cv2
import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import cxrtool
from cxrtool.runs.evaluation import Evaluation
from cxrtool.sources import phantoms
from cxrtool.statistics import recalibration
from cxrtool.target import SingleLabel
from tests.support import Tool, read_csv, require_onnx_to_predict_the_same

TWO = SingleLabel(("a", "b"))
NAME = "run@other-recalibrated-10"


@pytest.mark.parametrize("balance", [False, True])
def test_two_classes_get_platts_fit(balance):
    random = np.random.default_rng(0)
    labels = (random.random(60) < 0.3).astype(int)
    scores = 3 * (labels + random.normal(0, 0.8, 60)) + 5
    fitted = recalibration.fit(TWO, labels, TWO.logits(expit(np.outer(scores, [-1, 1]))), balance)
    # Platt's targets, as two weighted rows for each image.
    sizes = np.bincount(labels)
    negatives, positives = (30, 30) if balance else sizes
    soft = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = np.r_[1 - soft, soft] / (np.tile(sizes[labels], 2) / 30 if balance else 1)
    oracle = LogisticRegression(alpha=1e-9, tol=1e-9).fit(np.tile(scores, 2)[:, None], np.repeat([0, 1], 60), weights)
    found = fitted(expit(np.outer(scores, [-1, 1])))[:, 1]
    np.testing.assert_allclose(found, oracle.predict_proba(scores[:, None])[:, 1], atol=1e-3)


def test_a_known_distortion_of_three_classes_is_undone():
    random = np.random.default_rng(1)
    logits = random.normal(0, 1.5, (20_000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    distorted = softmax(4 * logits + [9, 0, -5], 1)
    fitted = recalibration.fit(SingleLabel(tuple("abc")), labels, np.log(distorted), balance=False)
    assert fitted.scale == pytest.approx(0.25, abs=0.01)
    assert np.abs(fitted(distorted) - softmax(logits, 1)).max() < 0.02


@pytest.mark.parametrize("given", [[0.9, 0.8, 0.2, 0.1], [0, 0, 1, 1], [1, 1, 1, 1]])
def test_a_few_odd_patients_never_reverse_the_ranking(given):
    fitted = recalibration.fit(
        TWO, np.array([0, 0, 1, 1]), TWO.logits(np.column_stack([1 - np.array(given), given])), True
    )
    rising = fitted(np.array([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]]))[:, 1]
    assert np.isfinite(rising).all() and (np.diff(rising) >= 0).all() and fitted.scale > 0


def test_patients_who_say_nothing_of_the_scale_still_set_the_threshold():
    given = expit(np.outer([5, 6, 6, 7, 5.5], [-1, 1]))
    fitted = recalibration.fit(TWO, np.array([0, 0, 0, 0, 1]), TWO.logits(given), balance=True)
    assert TWO.decide(fitted(expit(np.outer([5, 6.5], [-1, 1])))).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_whole_patients_are_drawn_with_every_class_on_both_sides(seed):
    random = np.random.default_rng(seed)
    patients = 7 * np.r_[np.arange(40), random.integers(0, 40, 60)]
    labels = np.select([patients < 14, patients < 100], [2, 1], 0)
    number = int(random.integers(3, 38))
    target = SingleLabel(tuple(map(str, np.unique(labels))))
    drawn = recalibration.draw_patients(target, labels, patients, number, seed)
    assert len(set(patients[drawn])) == number and not set(patients[drawn]) & set(patients[~drawn])
    assert set(labels[drawn]) == set(labels[~drawn]) == {0, 1, 2}
    assert all(recalibration.draw_patients(target, labels, patients, each, seed) is None for each in (2, 38, 40, 10**9))


def test_the_score_grows_from_chance_to_what_the_ranking_allows():
    random = np.random.default_rng(2)
    labels = np.arange(1000) % 2
    shifted = expit(np.outer(2 * labels + random.normal(size=1000) + 8, [-1, 1]))
    steps = recalibration.growth(TWO, labels, np.arange(1000), shifted, True, 30)
    assert [step.patients for step in steps] == [0, 5, 10, 20, 30, 50, 100, 200, 500]
    assert steps[0].balanced_accuracy == 0.5 < steps[1].balanced_accuracy < steps[-1].balanced_accuracy
    assert steps[-1].balanced_accuracy == pytest.approx(0.841, abs=0.025)  # The normal distribution at 1.
    assert steps[1].high - steps[1].low > steps[-2].high - steps[-2].low


@pytest.fixture(scope="module")
def recalibrated(tmp_path_factory, phantom_folder):
    """A model of three classes, at a hospital that has two of them and brighter films."""
    tool = Tool(tmp_path_factory.mktemp("recalibration"))
    phantoms.write(tool.folder / "other", 40, seed=3)
    shutil.rmtree(tool.folder / "other/focal")
    for path in tool.folder.glob("other/*/*.png"):
        cv2.imwrite(str(path), np.uint8(255 * (cv2.imread(str(path), 0) / 255) ** 0.6))
    for source in (phantom_folder, "other"):
        tool("ingest", source, "--size", 32)
    small = ["--size", 32, "--set", "widths=8,8", "--set", "dense=16", "--epochs", 10, "--input", "raw"]
    tool("train", "--dataset", "phantoms", "--name", "run", "--folds", 2, *small)
    return tool, tool.json("evaluate", "run", "--recalibrate", 10)


def test_only_the_other_patients_are_scored(recalibrated):
    tool, result = recalibrated
    assert (result["name"], result["images"], result["recalibrated"]["images"]) == (NAME, 60, 20)
    assert result["balanced_accuracy"] > result["recalibrated"]["before"] + 0.15
    evaluation = next(each for each in Evaluation.all(tool.workspace) if each.name == NAME)
    patients = np.array(evaluation.dataset.samples["patient"])
    local, tested = (set(patients[scored.labels >= 0]) for scored in (evaluation.local, evaluation.scored))
    assert (len(local), len(tested), len(local | tested)) == (10, 30, 40)
    # The fit is that of the local images alone.
    rows = np.flatnonzero(evaluation.local.labels >= 0)
    before = cxrtool.load_run("run", tool.work).predict(evaluation.dataset.images(rows), force=True)[:, :2]
    alone = recalibration.fit(TWO, evaluation.local.labels[rows], TWO.logits(before), True)
    assert result["recalibrated"]["fitted"]["scale"] == pytest.approx(alone.scale, rel=0.01)


def test_the_report_and_the_export_agree_with_it(recalibrated):
    tool, result = recalibrated
    tool("report", NAME, "--sensitivity", 0.9)
    reported = {row["file"]: row for row in read_csv(tool.work / "report/predictions.csv")}
    calls = [[row[column] for row in reported.values()] for column in ("label", "predicted")]
    assert balanced_accuracy_score(*calls) == pytest.approx(result["balanced_accuracy"])
    growth = read_csv(tool.work / "report/tables/1-recalibration.csv")
    assert [row["Local patients"] for row in growth] == ["0", "5", "10", "20"]
    methods = (tool.work / "report/methods.txt").read_text()
    assert "20 images, of 10 patients" in methods and "chosen on the patients who recalibrated" in methods

    tool("export", NAME, "local.cxrmodel")
    require_onnx_to_predict_the_same(tool, NAME, "other")
    found = tool.json("predict", "local.cxrmodel", "other", "--explain", "why")
    assert found["classes"] == ["clear", "diffuse"]
    exported = {row["file"]: row["p_diffuse"] for row in found["predictions"]}
    for file, row in reported.items():
        assert exported[file] == pytest.approx(float(row["p_diffuse"]), abs=1e-4)
    original = tool.json("predict", "run", "other")["predictions"]
    odds = [np.log(row["p_diffuse"] / row["p_clear"]) for row in original]
    assert np.corrcoef(odds, [logit(exported[row["file"]]) for row in original])[0, 1] > 0.9999
    assert "mean of all" in tool("predict", NAME, "other", "--fold", 1, code=2).stderr


def test_it_says_why_a_number_cannot_be_used(recalibrated):
    tool, _ = recalibrated
    assert "40 patients: 20 clear, 20 diffuse" in tool("evaluate", "run", "--recalibrate", 39, code=2).stderr
    assert "two classes" in tool("evaluate", "run", "--recalibrate", 5, "--classes", "clear", code=2).stderr
