"""What a reviewer asks for, from predictions whose truth is known."""

import re

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as oracle

import cxrtool
from cxrtool.reporting.characteristics import characteristics
from cxrtool.sources import phantoms
from tests.support import TINY, Tool, read_csv, write_dicoms, write_images

SKILLS = {"strong": 3.0, "twin": 3.0, "weak": 0.8, "reversed": -2.0}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """120 patients with two images each, in a table that also has rows to leave out."""
    tool, random = Tool(tmp_path_factory.mktemp("manuscript")), np.random.default_rng(0)
    rows = [
        [
            f"{at}.png",
            "ill" if at // 2 % 3 == 0 else "well",
            f"p{at // 2}",
            20 + at // 4,
            "FM"[at // 2 % 2],
            "AP" if at % 2 else "PA",
            "Tiny" if at < 8 else "Big",
        ]
        for at in range(240)
    ]
    extra = [
        [f"{at}.png", label, f"p{at}", 50, "F", view, "Big"]
        for at, label, view in [(240, "ill", "L"), (241, "", "PA"), (242, "other", "PA")]
    ]
    write_images(tool.folder / "data", [f"{at}.png" for at in range(243)])
    tool.write("t.csv", [["file", "label", "patient", "age", "sex", "view", "hospital"], *rows, *extra])
    tool("ingest", "--labels", "t.csv", "--where", "view!=L", "--size", 16)
    folds = cxrtool.split(classes=["ill", "well"], workspace=tool.work).folds
    is_ill = np.array(folds["label"]) == "ill"
    for name, skill in SKILLS.items():
        scores = special.expit(random.normal(size=240) * 1.5 + skill * (is_ill - 0.5))
        tool(
            "score",
            tool.write(
                f"{name}.csv",
                [["file", "fold", "p_ill", "p_well"], *zip(folds["file"], folds["fold"], scores, 1 - scores)],
            ),
        )
    return tool


def report(tool, *options):
    (section,) = tool.json("report", *options)["sections"]
    return section, lambda name: read_csv(tool.work / f"report/{name}.csv")


def column(rows, name, kind=float):
    return np.array([kind(row[name]) for row in rows])


def test_the_endpoint_the_baseline_and_the_operating_point(study):
    section, table = report(study, "--metric", "AUC", "--baseline", "weak", "--sensitivity", 0.9)
    by_run = {name: [row for row in table("predictions") if row["run"] == name] for name in SKILLS}
    auc = {
        name: oracle.roc_auc_score(column(rows, "label", str) == "ill", column(rows, "p_ill"))
        for name, rows in by_run.items()
    }
    compared = {row["first"]: row for row in table("comparisons")}
    assert {name: (row["second"], row["metric"], row["verdict"]) for name, row in compared.items()} == {
        "strong": ("weak", "auc", "better"),
        "twin": ("weak", "auc", "better"),
        "reversed": ("weak", "auc", "worse"),
    }
    for name, row in compared.items():
        assert float(row["difference"]) == pytest.approx(auc[name] - auc["weak"])
        assert float(row["adjusted_p"]) == pytest.approx(3 * float(row["p"]))
    assert [caution.split()[0] for caution in section["cautions"] if "below chance" in caution] == ["reversed"]

    rows = by_run["strong"]
    is_ill, scores, fold = column(rows, "label", str) == "ill", column(rows, "p_ill"), column(rows, "fold", int)
    called = np.zeros(240, bool)
    for number in range(1, 6):
        others = np.sort(scores[is_ill & (fold != number)])[::-1]
        called[fold == number] = scores[fold == number] >= others[int(np.ceil(0.9 * (len(others) + 1))) - 1]
    expected = {
        "sensitivity": called[is_ill].mean(),
        "specificity": 1 - called[~is_ill].mean(),
        "ppv": is_ill[called].mean(),
        "npv": 1 - is_ill[~called].mean(),
    }
    found = {row["metric"]: row for row in table("metrics") if row["run"] == "strong"}
    for name, value in expected.items():
        row = found[f"{name}_at_threshold[ill]"]
        assert float(row["low"]) < float(row["value"]) == pytest.approx(value)
    assert float(found["brier[ill]"]["value"]) == pytest.approx(oracle.brier_score_loss(is_ill, scores))
    assert float(found["calibration_slope[ill]"]["low"]) < 3 / 1.5**2 < float(found["calibration_slope[ill]"]["high"])


def test_patients_are_scored_by_their_mean_and_a_tie_says_what_it_could_have_missed(study):
    section, table = report(study, "strong", "twin", "--unit", "patient")
    given = {row["file"]: float(row["p_ill"]) for row in read_csv(study.folder / "strong.csv")}
    means = np.array([given[f"{at}.png"] for at in range(240)]).reshape(120, 2).mean(1)
    expected = oracle.balanced_accuracy_score(np.arange(120) % 3 == 0, means > 0.5)
    assert (
        section["runs"]["strong"]["balanced_accuracy"] == pytest.approx(expected) and len(table("predictions")) == 240
    )
    assert section["winner"] is None and re.search(
        r"missed a true difference of up to \d+\.\d points", section["verdict"]
    )


def test_the_patients_the_flow_the_subgroups_and_the_checklist(study):
    section, table = report(study, "strong", "weak")
    assert section["winner"] == "strong" and "clear winner" in section["verdict"]
    patients = {row[""]: [row["ill"], row["well"], row["All"]] for row in table("tables/1-patients")}
    assert patients["Patients with an id"] == ["40", "80", "120"] and patients["View: AP"][0] == "40 (50.0)"
    assert patients["Sex: female"] == ["20 (50.0)", "40 (50.0)", "60 (50.0)"]
    assert patients["Age, median (quartiles)"][2] == "49.5 (34.8 to 64.2)"
    assert {row["Step"]: int(row["Images"]) for row in table("tables/1-flow")} == {
        "Found in the sources": 243,
        "Left out with a blank label": 1,
        "Left out by a filter on the table": 1,
        "In the dataset data": 241,
        "Left out of classes outside this study": 1,
        "Tested": 240,
    }

    groups = {(row["Run"], row["By"], row["Group"]): row for row in table("tables/1-subgroups")}
    assert len(groups) == 2 * (4 + 2 + 2 + 2) and groups["weak", "Hospital", "Tiny"]["Note"] == "small"
    rows = [row for row in table("predictions") if row["run"] == "weak" and int(row["file"][:-4]) % 2]
    expected = 100 * oracle.balanced_accuracy_score(column(rows, "label", str), column(rows, "predicted", str))
    value, low, high = map(float, re.findall(r"[\d.]+", groups["weak", "View", "AP"]["Balanced accuracy (%)"]))
    assert low < value == pytest.approx(expected, abs=0.051) and 14 < high - low < 24

    wrong = [row for row in table("predictions") if row["run"] == "strong" and row["label"] != row["predicted"]]
    assert (
        table("tables/1-errors")[0]["File"] == max(wrong, key=lambda row: float(row[f"p_{row['predicted']}"]))["file"]
    )
    claim = table("claim")
    assert [int(row["Item"]) for row in claim] == list(range(1, 45))
    assert "No patient was in both" in claim[19]["What this study knows"] and not claim[19]["Left to the author"]
    assert all(not claim[item - 1]["What this study knows"] for item in (5, 11, 25, 33, 44))
    assert (
        "We used 240 images of the dataset data: 80 ill and 160 well."
        in (study.work / "report/methods.txt").read_text()
    )


def test_a_run_keeps_its_colour_whatever_its_rank_in_a_figure(study):
    report(study)

    def legend(name):
        svg = (study.work / f"report/figures/1-{name}.svg").read_text().partition('id="legend_1"')[2]
        return dict(zip(re.findall(r">(\w+)</text>", svg), re.findall(r"stroke: (#\w+)", svg)))

    assert legend("roc") == legend("calibration") and len(set(legend("roc").values())) == 4


@pytest.mark.parametrize(
    "options, message",
    [
        (["--metric", "dice"], "choose accuracy"),
        (["--metric", "auc[flu]"], "no such class"),
        (["--unit", "ward"], "image, scan or patient"),
        (["--sensitivity", 90], "such as 0.9"),
        (["--baseline", "absent"], "no run 'absent'"),
        (["strong", "--baseline", "strong"], "no other run"),
    ],
)
def test_a_wrong_question_is_named(options, message, study):
    assert message in study("report", *options, code=2).stderr


def test_a_three_class_model_is_evaluated_as_one_class_against_the_rest(ingested):
    ingested("train", *TINY, "--modes", 1, "--folds", 2, "--name", "run")
    phantoms.write(ingested.folder / "other", 8, seed=3)
    ingested("ingest", "other", "--size", 64, "--map", "focal=mass", "--map", "*=none")
    assert "--against-rest" in ingested("evaluate", "run", code=2).stderr
    assert "Say which" in ingested("evaluate", "run", "--against-rest", "focal", code=2).stderr
    result = cxrtool.evaluate("run", against_rest="focal", map={"mass": "focal"}, workspace=ingested.work)
    other = cxrtool.load_dataset("other", ingested.work)
    expected = cxrtool.load_run("run", ingested.work).predict(other.images())[:, 2]
    np.testing.assert_allclose(result.predictions["p_focal"], expected, atol=1e-6)
    assert result.metrics["macro_auc"] == pytest.approx(oracle.roc_auc_score(other.labels == 0, expected))

    section, table = report(ingested, "run@other", "--sensitivity", 0.8)
    assert section["positive"] == "focal" and "not focal" in section["title"]
    assert "Aims at 80%" in column(table("tables/1-operating-point"), "Decision", str)
    assert len(list(ingested.work.glob("store/heatmaps/*/*.png"))) >= 2


def test_the_audit_calls_no_unknown_source_alike(ingested):
    findings = " ".join(ingested.json("audit")["findings"])
    assert "alike in source" not in findings and "comes from is unknown" in findings


def test_dicom_headers_give_the_age_the_view_and_the_hospital(tool):
    fields = [("006M", "AP", "North"), ("058Y", "PA", "South"), ("", "PA", "South"), ("070Y", "", "North")]
    write_dicoms(
        tool.folder / "data",
        {
            f"{['normal', 'pneumonia'][at % 2]}/{at}.dcm": {
                "PatientAge": age,
                "ViewPosition": view,
                "InstitutionName": place,
                "PatientSex": "F",
            }
            for at, (age, view, place) in enumerate(fields)
        },
    )
    tool("ingest")
    dataset = cxrtool.load_dataset(workspace=tool.work)
    order = np.argsort([file[-5] for file in dataset.samples["file"]])
    found = {each.title: each for each in characteristics(dataset, order)}
    np.testing.assert_array_equal(found["Age"].numbers[order], [0.5, 58, np.nan, 70])
    assert found["ViewPosition"].levels[order].tolist() == ["AP", "PA", "PA", "unknown"]
    assert set(found["InstitutionName"].levels) == {"North", "South"} and set(found["Sex"].levels) == {"female"}


def test_without_any_ids_there_are_no_patients_to_score(tool):
    names = [f"{label}/{at}.png" for label in ("ill", "well") for at in range(6)]
    write_images(tool.folder / "data", names)
    tool("ingest", "--size", 16)
    tool("score", tool.write("p.csv", [["file", "p_ill"], *([name, 0.5] for name in names)]))
    assert "has no patient ids" in tool("report", "--unit", "patient", code=2).stderr
