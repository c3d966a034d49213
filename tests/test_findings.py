"""Several findings in one image: reading them, their folds and their metrics. scikit-learn is the oracle."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge

import cxrtool
from cxrtool.splitting.dealing import deal
from cxrtool.target import MultiLabel
from cxrtool.training.heads import deep_svm, feature_rows, logistic, steady
from cxrtool.training.heads.feature_rows import FeatureRows
from cxrtool.training.heads.head import Goal
from tests.support import read_csv, write_images

NAMES = ["Edema", "Mass", "Pleural Effusion"]
TRUTH = {f"{at}.png": [name for bit, name in enumerate(NAMES) if at >> bit & 1] for at in range(8)}
THREE = MultiLabel(tuple(NAMES))


def joined(joiner, none="No Finding"):
    return "file,finding\n" + "".join(f'{file},"{joiner.join(own[::-1]) or none}"\n' for file, own in TRUTH.items())


def columns(yes, no):
    rows = [[file, *(yes if name in own else no for name in NAMES), no if own else yes] for file, own in TRUTH.items()]
    return [["file", *NAMES, "No Finding"], *rows]


FORMS = {
    "joined": joined("|"),
    "spaces": joined(" | ", "normal"),
    "semicolons": joined("; "),
    "commas": joined(", "),
    "blank for none": joined("|", ""),
    "lists": "file,labels\n" + "".join(f'{file},"{own}"\n' for file, own in TRUTH.items()),
    "columns": columns("1.0", "0.0"),
    "blank cells": columns("1", ""),
    "words": columns("yes", "No"),
    "rows": [["file", "class_name"], *([file, name] for file, own in TRUTH.items() for name in own or ["No finding"])],
    "rows with values": [
        ["file", "finding", "value"],
        *([file, name, int(name in own)] for file, own in TRUTH.items() for name in NAMES),
    ],
}


@pytest.fixture
def images(tool):
    write_images(tool.folder / "data", TRUTH)
    return tool


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_findings_and_needs_the_option(form, images):
    images.write("data/labels.csv", FORMS[form])
    if form not in ("semicolons", "commas"):  # "COVID-19, ARDS" is one class of a public set.
        assert "--multi-label" in images("ingest", code=1).stderr
    assert images.json("ingest", "--multi-label")["classes"] == dict.fromkeys(NAMES, 4)
    assert images.labels() == {file: "|".join(own) for file, own in TRUTH.items()}


def test_folders_and_patterns_give_findings(tool):
    for seed, (file, own) in enumerate(TRUTH.items()):
        for name in own or ["No Finding"]:
            write_images(tool.folder / "data", [f"{name}/{file}"], seed)
    tool("ingest", "--multi-label")
    assert {file[-5:]: label for file, label in tool.labels().items()} == {f: "|".join(o) for f, o in TRUTH.items()}


@pytest.mark.parametrize(
    ("options", "uncertain", "blank"),
    [
        ([], -1, 0),
        (["--uncertain", "present"], 1, 0),
        (["--uncertain", "absent", "--blank", "ignore"], 0, -1),
        (["--label-column", "Edema", "--label-column", "Mass", "--blank", "present"], -1, 1),
    ],
)
def test_uncertain_and_blank_cells_follow_the_rule(options, uncertain, blank, images):
    rows = [["0.png", -1.0, 1], ["1.png", "", 1], ["2.png", 1, 0], ["3.png", 0, 0], ["3.png", 1, 0], ["4.png", 0, 1]]
    images.write("data/labels.csv", [["file", "Edema", "Mass"], *rows])
    assert "where it was uncertain" in images("ingest", "--multi-label", *options).stdout
    dataset = cxrtool.load_dataset(workspace=images.work)
    found = dict(zip(dataset.samples["file"], dataset.labels[:, 0].tolist()))
    assert found == {"0.png": uncertain, "1.png": blank, "2.png": 1, "3.png": uncertain, "4.png": 0}


def test_nothing_unread_becomes_a_negative(images):
    images.write("a.csv", "file,finding\n0.png,Mass\n1.png,No Finding\n2.png,\n3.png,todo\n4.png,Mass|Edema\n")
    write_images(images.folder / "other", ["x.png", "y.png"], 50)
    images.write("b.csv", "file,Mass,Nodule\nx.png,1,0\ny.png,0,1\n")
    images("ingest", "data", "other", "--labels", "a.csv", "--labels", "b.csv", "--multi-label")
    dataset = cxrtool.load_dataset(workspace=images.work)
    assert dict(zip(dataset.samples["file"], dataset.labels.tolist())) == {
        "0.png": [0, 1, -1],
        "1.png": [0, 0, -1],
        "4.png": [1, 1, -1],
        "x.png": [-1, 1, 0],
        "y.png": [-1, 0, 1],
    }
    images.write("b.csv", [["file", "Mass"], ["x.png", "2"], *[["y.png", 1]] * 5])
    assert "Mass has '2'" in images("ingest", "other", "--labels", "b.csv", "--multi-label", code=1).stderr


def test_choosing_findings_keeps_every_image_and_one_class_can_still_be_made(images):
    images.write("data/labels.csv", FORMS["joined"])
    result = images.json(
        "ingest", "--multi-label", "--map", "Edema=Fluid", "--map", "*Effusion=Fluid", "--classes", "fluid"
    )
    assert result["classes"] == {"Fluid": 6} and result["images"] == 8
    assert images.json("ingest", "--map", "*Mass*=mass", "--map", "*=other")["classes"] == {"mass": 4, "other": 4}


def test_a_changed_rule_makes_another_dataset(images):
    images.write("data/labels.csv", [*FORMS["columns"][:-1], ["7.png", -1, 1, 1, 0]])
    first = cxrtool.ingest(images.folder / "data", multi_label=True, workspace=images.work)
    second = cxrtool.ingest(images.folder / "data", multi_label=True, uncertain="absent", workspace=images.work)
    assert first.samples["label"] == second.samples["label"] and first.is_replaced


def test_a_rare_finding_is_named_and_left_out(tool):
    write_images(tool.folder / "data", [f"{at}.png" for at in range(30)])
    tool.write(
        "data/labels.csv", [["file", "Mass", "Hernia"], *([f"{at}.png", at % 2, int(at < 2)] for at in range(30))]
    )
    tool("ingest", "--multi-label", "--size", 32)
    assert "left out: Hernia" in tool.process("split", "--out", "folds.csv").stderr
    assert {row["label"] for row in read_csv(tool.folder / "folds.csv")} == {"", "Mass"}
    assert "Too rare to score: Hernia" in tool("split", "--classes", "Hernia", code=1).stderr


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_patients_together_and_spread_each_finding(seed):
    random = np.random.default_rng(seed)
    patients = random.integers(400, size=1000)
    labels = (random.random((1000, 3)) < [0.015, 0.1, 0.4]).astype(np.int8)
    folds = deal(THREE, labels, patients, [0.2] * 5, [seed])
    assert all(len(set(folds[patients == patient])) == 1 for patient in set(patients))
    counts = np.array([[*labels[folds == fold].sum(0), np.sum(folds == fold)] for fold in range(5)])
    assert (np.ptp(counts, axis=0) <= np.maximum(2, 0.06 * counts.mean(0))).all()


@pytest.mark.parametrize("seed", range(5))
def test_metrics_count_only_known_cells(seed):
    random = np.random.default_rng(seed)
    labels, weights = random.choice([-1, 0, 0, 1], (200, 3)), random.integers(3, size=200)
    scores = np.round(random.random((200, 3)) * 0.7 + 0.3 * (labels == 1), 1)
    found = THREE.metrics(labels, scores, weights[None])
    oracles = {
        "macro_auc": metrics.roc_auc_score,
        "macro_average_precision": metrics.average_precision_score,
        "macro_brier": metrics.brier_score_loss,
        "balanced_accuracy": lambda truth, p, **given: metrics.balanced_accuracy_score(truth, p > 0.5, **given),
        "mcc": lambda truth, p, **given: metrics.matthews_corrcoef(truth, p > 0.5, **given),
    }
    for metric, oracle in oracles.items():
        each = [oracle(y[y >= 0], p[y >= 0], sample_weight=weights[y >= 0]) for y, p in zip(labels.T, scores.T)]
        np.testing.assert_allclose([found[f"{metric.removeprefix('macro_')}[{name}]"][0] for name in NAMES], each)
        assert found[metric][0] == pytest.approx(np.mean(each))
    assert found["auc"] == found["macro_auc"]
    prevalence = np.mean([np.mean(y[y >= 0]) for y in labels.T])
    assert THREE.by_chance(labels, scores, "auc", "macro_auc") == pytest.approx(0.5)
    assert THREE.by_chance(labels, scores, "average_precision", "macro_average_precision") == pytest.approx(prevalence)


def test_an_ignored_cell_is_no_part_of_the_loss():
    from cxrtool.backends import loading

    loading.backend()
    from keras import ops

    random = np.random.default_rng(0)
    labels, logits = random.choice([-1, 0, 0, 0, 1], (50, 3)), random.normal(size=(50, 3)).astype(np.float32)
    loss, _ = THREE.training_loss(ops, np.where(labels < 0, 99, logits), THREE.for_training(labels, True), 0)
    probabilities = THREE.probabilities(logits)
    sides = [-np.log(p[y == 1]).mean() - np.log(1 - p[y == 0]).mean() for y, p in zip(labels.T, probabilities.T)]
    assert float(loss) == pytest.approx(np.mean(sides) / 2, rel=1e-5)


def rows_of(features):
    return FeatureRows(len(features), lambda positions: [features[positions]])


HEADS = {
    "steady": lambda features, goal: steady.fit(rows_of(features), goal, 0.01, np.zeros((1, 6))),
    "linear": lambda features, goal: logistic.fit_linear([features], goal),
    "rbf": lambda features, goal: logistic.fit_rbf([features], goal),
    "svm": lambda features, goal: deep_svm.fit(features, goal, np.random.default_rng(0), 1, 9),
}


@pytest.mark.parametrize("head", HEADS)
def test_a_head_learns_nothing_from_ignored_cells_and_survives_a_rare_finding(head):
    features = np.random.default_rng(0).normal(size=(600, 6)).astype(np.float32)
    truth = (features[:, :3] > [0, 0.8, 9]).astype(np.int8)
    truth[0, 2] = 1
    labels = truth.copy()
    labels[(truth[:, 0] == 1) & (np.arange(600) % 5 > 0), 0] = -1  # As negatives, these would outvote the positives.
    logits = HEADS[head](features, Goal(THREE, labels, np.arange(600) % 3, False)).logits(features)
    assert np.isfinite(logits).all() and (np.mean((logits > 0) == truth, 0)[:2] > 0.8).all()


def test_the_steady_head_is_ridge_regression_however_it_reads_its_features(monkeypatch):
    random = np.random.default_rng(0)
    features, labels = random.normal(3, 1, (700, 6)).astype(np.float32), random.choice([-1, 0, 1], (700, 3))
    goal = Goal(THREE, labels, np.arange(700) % 3, True)
    monkeypatch.setattr(steady, "BORROWING", 1e-9)
    head = HEADS["steady"](features, goal)
    for own, weights in zip(labels.T, head.weights.T):
        ridge = Ridge(0.01 * np.sum(own >= 0)).fit(head.standardiser(features)[own >= 0], own[own >= 0])
        np.testing.assert_allclose(
            weights / np.linalg.norm(weights), ridge.coef_ / np.linalg.norm(ridge.coef_), atol=1e-3
        )
    monkeypatch.setattr(feature_rows, "_MOST_RESIDENT_BYTES", 0)
    np.testing.assert_array_equal(HEADS["steady"](features, goal).weights, head.weights)
