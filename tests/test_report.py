import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats
from sklearn import metrics as oracle

from cxrtool.analysis import results, shortcuts
from cxrtool.reporting import page
from cxrtool.reporting.pictures import Heatmaps
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.section import Section
from cxrtool.runs.run import Run
from cxrtool.statistics.intervals import FoldScores
from tests.support import TINY, Tool, read_csv, write_images

HOSTILE = ["<img src=x onerror=document.title='run'>", "=1+1", r"50% $x_1$ \input{a}", "肺炎"]
PROBE = """<script>addEventListener("load", () => document.body.dataset.probe = JSON.stringify({
  title: document.title, overflow: document.documentElement.scrollWidth - innerWidth,
  broken: [...document.images].filter(image => !image.naturalWidth).length,
  images: document.images.length, text: document.body.innerText,
  remote: document.querySelectorAll("[src]:not([src^='data:']), link").length}))</script>"""


def in_chromium(path, folder):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    probed = folder / "probed.html"
    probed.write_text(path.read_text("utf-8") + PROBE, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    command = [
        "chromium",
        *flags.split(),
        *["--no-sandbox"] * (os.getuid() == 0),
        f"--user-data-dir={folder / 'profile'}",
    ]
    dom = subprocess.run(
        [*command, "--window-size=1200,900", "--dump-dom", probed.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search(r'data-probe="([^"]*)"', dom)[1]))
    assert seen["overflow"] <= 0 and seen["broken"] == seen["remote"] == 0 and seen["images"] >= 6
    assert seen["title"] == "Study report"
    return seen["text"]


@pytest.fixture(scope="module")
def study(tmp_path_factory, phantom_folder):
    tool = Tool(tmp_path_factory.mktemp("report"))
    tool("ingest", phantom_folder, "--size", 64)
    for name, modes in {"low": 1, "high": 7}.items():
        tool("train", *TINY, "--modes", modes, "--folds", 3, "--name", name, "--positive", "focal")
    tool(
        "train",
        *TINY,
        "--modes",
        1,
        "--holdout",
        0.3,
        "--repeats",
        2,
        "--classes",
        "clear,focal",
        "--protocol",
        "paper",
        "--name",
        "apart",
    )
    return tool


def test_the_numbers_follow_from_the_predictions(study):
    grouped, apart = study.json("report")["sections"]
    assert (set(grouped["runs"]), set(apart["runs"]), grouped["positive"]) == ({"low", "high"}, {"apart"}, "focal")
    assert "by image" in apart["cautions"][0] and not grouped["cautions"]
    predictions, metrics = (read_csv(study.work / f"report/{name}.csv") for name in ("predictions", "metrics"))
    assert list(predictions[0]) == [
        "run",
        "repeat",
        "fold",
        "source",
        "file",
        "patient",
        "label",
        "predicted",
        "p_clear",
        "p_diffuse",
        "p_focal",
    ]
    assert {(row["run"], row["protocol"]) for row in metrics} == {
        ("low", "grouped"),
        ("high", "grouped"),
        ("apart", "paper"),
    }

    def score(function, **where):
        rows = [row for row in predictions if where.items() <= row.items()]
        return function([row["label"] for row in rows], [row["predicted"] for row in rows])

    for run in ("low", "high"):
        assert len({row["file"] for row in predictions if row["run"] == run}) == 72
        for metric, function in {
            "accuracy": oracle.accuracy_score,
            "balanced_accuracy": oracle.balanced_accuracy_score,
        }.items():
            (row,) = [row for row in metrics if (row["run"], row["metric"]) == (run, metric)]
            assert float(row["low"]) <= float(row["value"]) == pytest.approx(score(function, run=run))
    by_fold = [[score(oracle.balanced_accuracy_score, run=run, fold=fold) for fold in "123"] for run in ("low", "high")]
    assert grouped["anova"]["p"] == pytest.approx(stats.f_oneway(*by_fold).pvalue)


def test_one_run_gets_a_page_and_no_stale_file_stays(study, tmp_path):
    study("report", "--out", tmp_path)
    (tmp_path / "tables/mine.txt").write_text("kept")
    study("report", "low", "--out", tmp_path, "--positive", "diffuse")
    assert not list(tmp_path.glob("*/2-*")) and (tmp_path / "tables/mine.txt").exists()
    text = in_chromium(tmp_path / "index.html", tmp_path)
    assert text.index("low reaches a balanced accuracy") < 250 and "Sensitivity for diffuse (%)" in text
    assert "Where low looked" in text and "called rightly" in text


def test_forty_runs_of_twelve_hostile_classes(tool, tmp_path):
    classes = [*HOSTILE, *(f"A rather long name of finding {at}" for at in range(8))]
    write_images(tool.folder / "data", [f"-{at}.png" for at in range(144)])
    rows = "".join(f'-{at}.png,"{classes[at % 12]}",{20 + at % 60},{"FM"[at % 5 % 2]}\n' for at in range(144))
    (tool.folder / "t.csv").write_text("file,label,age,sex\n" + rows, "utf-8")
    tool("ingest", "--labels", "t.csv", "--size", 32)
    tool("train", *TINY, "--input", "raw", "--folds", 3, "--name", "run")
    run = Run.named(tool.workspace, "run")
    cohort, random = results.cohort_of(run.dataset, run.split), np.random.default_rng(0)
    (real,) = results.scores_of(run, cohort)

    def invented(name, skill):
        scores = random.random((144, 12)) + skill * np.eye(12)[cohort.labels]
        folds = [
            FoldScores(1, fold.number, fold.rows, (scores / scores.sum(1, keepdims=True))[fold.rows])
            for fold in real.folds
        ]
        return RunScores(name, cohort, folds, replace(run.record, name=name), real.training)

    names = [*HOSTILE, *(f"multiscale-on-a-long-named-input-modes-{at}" for at in range(36))]
    section = Section(
        cohort,
        [invented(name, 0.7 - at / 58) for at, name in enumerate(names)],
        shortcuts.on_folds(cohort, run.split),
    )
    (out := tmp_path / "out").mkdir()
    page.write([section], out, lambda: [Heatmaps()])
    assert section.winner is None and section.against_shortcuts[names[-1]].verdict != "better"
    cells = [cell for path in out.rglob("*.csv") for row in read_csv(path) for cell in row.values()]
    assert "'=1+1" in cells and not [cell for cell in cells if re.match(r"=|-\d+\.png", cell)]
    assert r"50\% \$x\_1\$ \textbackslash{}input\{a\}" in (out / "tables/1-ranking.tex").read_text("utf-8")
    text = in_chromium(out / "index.html", tmp_path)
    assert (
        all(name in text for name in names) and "to under" in text and "split is by image" in text and "…" not in text
    )
