"""Folds for a model that is trained elsewhere, and its predictions as a run."""

import re
import shutil

import numpy as np
import pytest
from sklearn import metrics as oracle

from tests.support import TINY, Tool, read_csv, write_images

CLASSES = ["clear", "diffuse", "focal"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, phantom_folder):
    tool = Tool(tmp_path_factory.mktemp("outside"))
    tool("ingest", phantom_folder, "--size", 32)
    tool("split", "--folds", 3, "--out", "folds.csv")
    return tool


@pytest.fixture
def study(prepared, tmp_path):
    return Tool(shutil.copytree(prepared.folder, tmp_path / "study"))


def predict(rows, skill=2, seed=0):
    """A table with a header, and a row for each of `rows`."""
    random, table = np.random.default_rng(seed), [["file", "fold", "repeat", *(f"p_{name}" for name in CLASSES)]]
    for row in rows:
        odds = np.exp(random.normal(size=3) + skill * (np.array(CLASSES) == row["label"]))
        table.append([row["file"], row["fold"], row["repeat"], *(odds / odds.sum()).round(6)])
    return table


def balanced_accuracy(table):
    called = [CLASSES[np.argmax(row[3:])] for row in table[1:]]
    return oracle.balanced_accuracy_score([row[0].partition("/")[0] for row in table[1:]], called)


def test_outside_predictions_are_compared_with_a_trained_run_on_its_folds(study):
    folds = read_csv(study.folder / "folds.csv")
    assert list(folds[0]) == ["file", "patient", "label", "repeat", "fold"] and len(folds) == 72
    study("train", *TINY, "--modes", 7, "--folds", 3, "--name", "own")
    table = predict(folds, skill=4)
    scored = study.json("score", study.write("p.csv", table), "--name", "torch")
    assert scored["balanced_accuracy"] == pytest.approx(balanced_accuracy(table))
    study("score", study.write("bare.csv", [[row[0], *row[3:]] for row in table]))

    (section,) = study.json("report", "--no-heatmaps")["sections"]
    assert set(section["runs"]) == {"own", "torch", "bare"} and "could not check how" in " ".join(section["cautions"])
    tested = {(row["file"], row["fold"]) for row in read_csv(study.work / "report/predictions.csv")}
    assert tested == {(row["file"], row["fold"]) for row in folds}
    verdicts = {
        (row["first"], row["second"]): row["verdict"] for row in read_csv(study.work / "report/comparisons.csv")
    }
    assert verdicts == {("bare", "torch"): "no clear difference", ("bare", "own"): "better", ("torch", "own"): "better"}
    for command in (["predict", "torch", "p.csv"], ["export", "torch"]):
        assert "holds predictions from p.csv" in study(*command, code=1).stderr
    study("clean")
    assert study.json("score", "p.csv", "--name", "torch") == scored
    assert "has that name" in study("score", study.write("p.csv", predict(folds)), "--name", "torch", code=2).stderr


def changed(table, row, column, value):
    return [
        [value if (at, place) == (row, column) else cell for place, cell in enumerate(cells)]
        for at, cells in enumerate(table)
    ]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda t: t[:5] + t[6:], "1 of the test images are missing: {5}"),
        (lambda t: [[row[0], *row[3:]] for row in t[:5] + t[6:]], "missing: {5}"),
        (lambda t: [*t, t[5]], "repeated: {5} (rows 6, 74)"),
        (lambda t: changed(t, 5, 0, "other.png"), "not images of phantoms: row 6 (other.png)"),
        (lambda t: changed(t, 5, 3, "nan"), "not numbers: row 6 ({5})"),
        (lambda t: changed(t, 5, 3, ""), "row 6 ({5}) has a blank"),
        (lambda t: changed(t, 5, 3, -0.1), "not from 0 to 1: row 6"),
        (lambda t: changed(t, 5, 3, "inf"), "not numbers: row 6"),
        (lambda t: changed(changed(t, 5, 3, 0.9), 5, 4, 0.9), "do not add up to 1: row 6"),
        (lambda t: changed(t, 5, 1, int(t[5][1]) % 3 + 1), "row 6 ({5}) in fold"),
        (lambda t: changed(t, 5, 1, ""), "have no fold: row 6"),
        (lambda t: changed(t, 0, 3, "p_covid"), "p_covid. The classes are: clear"),
        (lambda t: [row[:5] for row in t], "no column of probabilities: row"),
        (lambda t: [[*row, "label" if row is t[0] else "clear"] for row in t], "label disagrees"),
        (lambda t: [row[:3] for row in t], "needs a header"),
        (lambda t: t[:1], "no rows"),
    ],
)
def test_a_faulty_table_is_refused_by_its_rows(spoil, message, prepared):
    table = predict(read_csv(prepared.folder / "folds.csv"))
    said = prepared("score", prepared.write("bad.csv", spoil(table)), code=1).stderr
    assert message.format(*(row[0] for row in table)) in said
    assert prepared.json("status")["runs"] == []


@pytest.mark.parametrize("form", ["german", "absolute", "windows", "bare", "from zero", "pandas", "joined", "percent"])
def test_a_table_as_people_write_it_gives_the_same_run(form, study):
    header, *rows = table = predict(read_csv(study.folder / "folds.csv"))
    expected = study.json("score", study.write("p.csv", table), "--name", "run")
    other = {
        "german": "Modell 1\r\n"
        + "".join(";".join([row[0], *(str(c).replace(".", ",") for c in row[1:])]) + "\r\n" for row in table),
        "absolute": [header, *([f"/data/my study/phantoms/{row[0]}", *row[1:]] for row in rows[::-1])],
        "windows": [
            [name.upper() for name in header],
            *(["C:\\x\\" + row[0].replace("/", "\\"), *row[1:]] for row in rows),
        ],
        "bare": [header, *([row[0].partition("/")[2].removesuffix(".png"), *row[1:]] for row in rows)],
        "from zero": [header, *([row[0], int(row[1]) - 1, 0, *row[3:]] for row in rows)],
        "pandas": [["", *header], *([at, row[0], f"{row[1]}.0", *row[2:]] for at, row in enumerate(rows))],
        "joined": [*table[:30], header, *table[30:]],
        "percent": [header, *([*row[:3], *(f"{100 * p:.4f}%" for p in row[3:])] for row in rows)],
    }[form]
    assert study.json("score", study.write("other.csv", other), "--name", "other") == {**expected, "run": "other"}


def test_hold_outs_and_repeats_come_back_without_their_training_images(study):
    study("split", "--holdout", 0.25, "--repeats", 2, "--out", "folds.csv")
    folds = read_csv(study.folder / "folds.csv")
    assert len(folds) == 144 and {row["fold"] for row in folds} == {"0", "1"}
    everything = predict(folds)
    tested = [row for row in everything if row[1] != "0"]
    found = [
        study.json("score", study.write(f"{name}.csv", t)) for name, t in {"all": everything, "test": tested}.items()
    ]
    by_repeat = [balanced_accuracy([row for row in tested if row[2] != other]) for other in "21"]
    assert found[0]["fold_balanced_accuracy"] == found[1]["fold_balanced_accuracy"] == pytest.approx(by_repeat)
    study("clean", "all", "test")
    study("clean")
    assert "hold-out" in study("score", "all.csv", code=1).stderr
    assert study.json("score", "all.csv", "--holdout", 0.25, "--repeats", 2) == found[0]


def test_folds_of_ones_own_are_kept_if_no_patient_spans_them(study):
    folds = read_csv(study.folder / "folds.csv")
    by_patient = [{**row, "fold": int(row["patient"].partition("-")[2]) % 4} for row in folds]
    assert len(study.json("score", study.write("own.csv", predict(by_patient)))["fold_balanced_accuracy"]) == 4
    study.write("leaky.csv", predict({**row, "fold": int(row["file"][-5]) % 2 + 1} for row in folds))
    assert re.search(
        r"patients are in several folds: clear-\d+ with row 2 ", study("score", "leaky.csv", code=1).stderr
    )
    study("score", "leaky.csv", "--split", "image")
    own, leaky = study.json("report")["sections"]
    assert "4 folds of your own" in own["title"] and "by image" in leaky["cautions"][0]


def test_two_classes_need_one_column_and_equal_names_their_source(tool):
    for start, source in enumerate(["one", "two"]):
        write_images(
            tool.folder / source, [f"{label}/-{at}.png" for label in ("ill", "well") for at in range(6)], 20 * start
        )
    tool("ingest", "one", "two", "--size", 32)
    folds = [line.split(",") for line in tool("split", "--folds", 2).stdout.splitlines()[1:]]
    table = [["file", "p_ill"], *([row[0], 0.8 if row[2] == "ill" else 0.3] for row in folds)]
    assert tool.json("score", tool.write("p.csv", table))["accuracy"] == 1
    table[1][0] = table[1][0].partition("/")[2]
    assert "fit several images" in tool("score", tool.write("q.csv", table), code=1).stderr


def test_split_replaces_only_its_own_table(study):
    study("split", "--folds", 2, "--out", "folds.csv")
    with open(study.folder / "folds.csv", "a") as table:
        table.write("my note\n")
    assert "Nothing was replaced" in study("split", "--out", "folds.csv", code=1).stderr
