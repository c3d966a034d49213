"""A study of several findings, from training to a model that is used elsewhere."""

import cv2
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import cxrtool
from cxrtool.sources import phantoms
from tests import weights
from tests.support import TINY, Tool, read_csv, require_onnx_to_predict_the_same

PLACES = {"Left": (slice(20, 32), slice(38, 50)), "Low <b>": (slice(44, 56), slice(26, 38))}
PLACES["Right"] = slice(20, 32), slice(14, 26)
NAMES = list(PLACES)


def write_phantoms(tool, folder, count, seed, names=NAMES):
    """Returns each file's cells. A tenth of the first finding's are uncertain."""
    random, cells = np.random.default_rng(seed), {}
    for at in range(count):
        image, has = phantoms.draw("clear", random, 64)[0], random.random(3) < 0.35
        for place in (place for place, is_there in zip(PLACES.values(), has) if is_there):
            image[place] = np.indices((12, 12)).sum(0) // 3 % 2 * 120 + 135
        tool.write(f"{folder}/{at}.png", cv2.imencode(".png", image)[1].tobytes())
        cells[f"{at}.png"] = [-1 if at % 10 == 0 else int(has[0]), *has[1:].astype(int)]
    rows = ([file, f"{folder}{at // 2}", *own] for at, (file, own) in enumerate(cells.items()))
    tool.write(f"{folder}/labels.csv", [["file", "patient", *names], *rows])
    tool("ingest", folder, "--multi-label", "--size", 64)
    return cells


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("findings"))
    cells = write_phantoms(tool, "here", 120, 0)
    file = weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
    frozen = ["--size", 48, "--set", "backbone=efficientnet_b0_mid", "--set", f"weights={file}"]
    tool("train", "--model", "transfer", "--name", "frozen", *frozen, "--folds", 2)
    tool("train", "--name", "network", *TINY, "--epochs", 25, "--input", "raw", "--folds", 2, "--set", "validation=0.2")
    write_phantoms(tool, "there", 60, 1, ["left", "Basal", "RIGHT"])
    return tool, cells


def test_the_report_judges_each_finding_on_its_known_cells(study):
    tool, cells = study
    (section,) = tool.json("report", "frozen", "network", "--dataset", "here", "--sensitivity", 0.9)["sections"][:1]
    report = tool.work / "report"
    found = {(row["run"], row["metric"]): row for row in read_csv(report / "metrics.csv")}
    for run in ("frozen", "network"):
        rows, aucs = [row for row in read_csv(report / "predictions.csv") if row["run"] == run], []
        assert len(rows) == 120
        for row in rows:
            assert row["label"] == "|".join(name for name, cell in zip(NAMES, cells[row["file"]]) if cell == 1)
            assert row["predicted"] == "|".join(name for name in NAMES if float(row[f"p_{name}"]) > 0.5)
            assert bool(row["ignored"]) == (-1 in cells[row["file"]])
        for at, name in enumerate(NAMES):
            pairs = [(cells[row["file"]][at], float(row[f"p_{name}"])) for row in rows if cells[row["file"]][at] >= 0]
            aucs.append(roc_auc_score(*zip(*pairs)))
            for metric, value in (("auc", aucs[-1]), ("average_precision", average_precision_score(*zip(*pairs)))):
                row = found[run, f"{metric}[{name}]"]
                assert float(row["low"]) <= float(row["value"]) == pytest.approx(value, abs=1e-3)
            assert float(found["frozen", f"sensitivity_at_threshold[{name}]"]["value"]) > 0.7
        assert section["runs"][run]["auc"] == pytest.approx(np.mean(aucs), abs=1e-3) and min(aucs) > 0.85
    assert section["metric"] == "auc" and section["shortcuts"]["thumbnail"] > 0.9
    assert [row["metric"] for row in read_csv(report / "comparisons.csv")] == ["auc"]
    assert [row["Finding"] for row in read_csv(report / "tables/1-finding-pairs.csv")] == NAMES
    page = (report / "index.html").read_text()
    assert "Low &lt;b&gt;" in page and "Low <b>" not in page and "called rightly" in page
    assert tool.json("report", "frozen", "--unit", "patient", "--no-heatmaps")["sections"][0]["unit"] == "patient"
    assert "chance is 50.0%" in tool("audit", "--dataset", "here").stdout


def test_a_model_elsewhere_is_scored_on_the_same_folds(study):
    tool, _ = study
    tool("split", "--dataset", "here", "--folds", 2, "--out", "folds.csv")
    folds = read_csv(tool.folder / "folds.csv")

    def score(name, names, rows=folds, code=0):
        lines = (
            [row["file"], row["label"], row["fold"], *(0.1 + 0.8 * (each in row["label"]) for each in names)]
            for row in rows
        )
        tool.write("p.csv", [["file", "label", "fold", *(f"p_{each}" for each in names)], *lines])
        return tool("score", "p.csv", "--dataset", "here", "--name", name, code=code)

    assert "Mean AUC 1.000" in score("outside", NAMES).stdout and "Mean AUC 1.000" in score("part", NAMES[:1]).stdout
    assert set(tool.json("report", "outside", "frozen", "--no-heatmaps")["sections"][0]["runs"]) == {
        "outside",
        "frozen",
    }
    slipped = [row | {"label": other["label"]} for row, other in zip(folds, folds[::-1])]
    assert "disagrees" in score("slipped", NAMES, slipped, code=1).stderr


def test_findings_are_matched_by_name_on_another_dataset(study):
    tool, _ = study
    result = tool.json("evaluate", "frozen", "--dataset", "there")
    assert result["unmatched"] == {"run": ["Low <b>"], "dataset": ["Basal"]} and result["auc"] > 0.9
    mapped = ["evaluate", "frozen", "--dataset", "there", "--map", "Basal=Low <b>"]
    result = tool.json(*mapped, "--recalibrate", 10)
    assert result["unmatched"] == {"run": [], "dataset": []} and result["auc"] > 0.9
    assert tool.json("report", result["name"], "--sensitivity", 0.8)["sections"][0]["metric"] == "auc"
    assert cxrtool.load_run(result["name"], tool.work).predict([tool.folder / "there/0.png"]).shape == (1, 3)


def test_findings_and_classes_are_evaluated_on_each_other(study):
    tool, _ = study
    tool("ingest", "there", "--name", "one", "--size", 64, "--label-column", "RIGHT", "--map", "1=right,0=other")
    assert "other=No Finding" in tool("evaluate", "frozen", "--dataset", "one", code=2).stderr
    assert tool.json("evaluate", "frozen", "--dataset", "one", "--map", "other=No Finding")["auc"] > 0.9
    tool("train", "--dataset", "one", "--name", "single", *TINY, "--input", "raw", "--holdout", 0.3)
    run = cxrtool.evaluate("single", dataset="here", against_rest="right", workspace=tool.work)
    assert run.predictions["label"].count("right") == cxrtool.load_dataset("here", tool.work).labels[:, 2].sum()


def test_predict_explain_and_export(study):
    tool, _ = study
    tool("export", "network", "m.cxrmodel")
    require_onnx_to_predict_the_same(tool, "network", "here")
    for _ in range(2):  # It may replace its own file.
        tool("predict", "m.cxrmodel", "there", "--out", "scores.csv", "--explain", "why")
    rows, explained = read_csv(tool.folder / "scores.csv"), read_csv(tool.folder / "why/explanations.csv")
    expected = cxrtool.load_run("network", tool.work).predict([tool.folder / "there" / row["file"] for row in rows])
    np.testing.assert_allclose([[float(row[f"p_{name}"]) for name in NAMES] for row in rows], expected, atol=1e-5)
    for row in (row for row in rows if row["predicted"]):
        assert [each["finding"] for each in explained if each["file"] == row["file"]] == row["predicted"].split("|")
    assert len({each["overlay"] for each in explained}) == len(explained) > len(rows)


def test_an_svm_and_a_users_model_learn_findings_and_a_softmax_says_why_not(study):
    tool, _ = study
    quick = ["--dataset", "here", "--size", 32, "--holdout", 0.3]
    assert tool.json("train", "--model", "dws-dsvm", *quick, "--epochs", 2, "--set", "widths=4,8")["finished"]
    tool.write(
        "own.py",
        "import keras\ndef build(shape, classes, last='sigmoid'):\n"
        "    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(classes, last)])\n",
    )
    own = ["train", "--model", "own.py:build", *quick, "--epochs", 10]
    assert tool.json(*own)["balanced_accuracy"] > 0.8
    assert "cannot give an image several findings" in tool(*own, "--set", "last=softmax", code=1).stderr
