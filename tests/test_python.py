"""The Python interface, and the options that it shares with the command line and study files."""

import contextlib
import inspect
import pkgutil
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import numpy as np
import pytest
from sklearn import metrics as oracle

import cxrtool
from cxrtool.api.options import COMMANDS
from cxrtool.execution import workers
from cxrtool.options import declared
from tests import weights
from tests.support import ROOT, Tool, code_blocks, in_this_process, read_csv, write_images

SMALL = {"size": 32, "epochs": 2, "set": {"widths": [4, 8], "dense": 16}}
MANUAL = code_blocks(ROOT / "docs/python.md")


@pytest.fixture(scope="module")
def study(tmp_path_factory, phantom_folder):
    """The tool, a dataset and a run."""
    tool = Tool(tmp_path_factory.mktemp("python"))
    with mock.patch.object(workers, "run", in_this_process):
        dataset = cxrtool.ingest(phantom_folder, size=64, workspace=tool.work)
        yield tool, dataset, cxrtool.train(dataset=dataset, modes=[1, 2], folds=3, name="m", **SMALL)


def test_the_manual_runs_as_a_script_without_a_guard(tmp_path):
    (tmp_path / "study.py").write_text("\n".join(['print("started")', *MANUAL, "print(probabilities.shape)"]))
    ran = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.count("started") == 1 and ran.stdout.endswith("(2, 3)\n")


def test_the_manual_runs_in_jupyter(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONWARNINGS")  # Jupyter's own deprecations are not ours.
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(block) for block in MANUAL])
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    shown = notebook.cells[0].outputs[-1].data
    assert "<th>Balanced accuracy (%)</th>" in shown["text/html"] and "m@other" in shown["text/plain"]


def test_a_run_has_the_metrics_of_its_predictions(study):
    tool, _, run = study
    rows = run.predictions
    assert len(set(rows["file"])) == len(rows) == 72 and set(rows["fold"]) == {1, 2, 3}
    assert run.metrics["balanced_accuracy"] == pytest.approx(
        oracle.balanced_accuracy_score(rows["label"], rows["predicted"])
    )
    auc = oracle.roc_auc_score(np.array(rows["label"]) == "focal", rows["p_focal"])
    assert run.metrics["auc[focal]"] == pytest.approx(auc)
    assert run.intervals["auc[focal]"][0] < auc < run.intervals["auc[focal]"][1]

    report = cxrtool.report(run, no_heatmaps=True)
    assert report.page == tool.work / "report/index.html" and report.sections[0].best == "m"
    for name, sheet in {"metrics": report.metrics, "predictions": report.predictions}.items():
        assert sheet.to_csv() == (tool.work / f"report/{name}.csv").read_text()
    assert list(rows[0]) == list(read_csv(tool.work / "report/predictions.csv")[0])


def test_the_three_interfaces_make_the_same_run(study):
    tool, _, run = study
    before = tool.scores()
    command = ["train", "--modes", "1,2", "--folds", 3, "--size", 32, "--epochs", 2, "--dataset", "phantoms"]
    command += ["--set", "widths=4,8", "--set", "dense=16"]
    assert tool.json(*command) == run.to_dict() and tool(*command).stdout == f"{run}\n"
    text = '[[runs]]\nmodes = [1, 2]\nfolds = 3\nsize = 32\nepochs = 2\nset = {widths = "4,8", dense = 16}'
    swept = cxrtool.sweep(tool.write("s.toml", text), dataset="phantoms", workspace=tool.work)
    assert swept.runs["m"].metrics == run.metrics and len(swept.predictions) == 72
    assert tool.scores() == before


def test_a_failed_sweep_raises_and_keeps_the_rest(study):
    tool, dataset, _ = study
    text = '[[runs]]\nname = "s"\nsize = 16\nepochs = 1\nmodes = [1]\nholdout = 0.5\nset.learning_rate = [0.01, 1e30]'
    with pytest.raises(cxrtool.CxrError, match="diverged") as failure:
        cxrtool.sweep(tool.write("failing.toml", text), dataset=dataset)
    assert list(failure.value.outcome.runs) == ["s-0.01"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"fold": 3}, "no key 'fold'. The keys are: account, classes"),
        ({"folds": "3"}, "folds = '3': it must be a whole number"),
        ({"folds": 2.5}, "a whole number"),
        ({"folds": True}, "a whole number"),
        ({"slurm": "no"}, "true or false"),
        ({"seed": -1}, "at least 0"),
        ({"set": 3}, "a table of settings"),
        ({"modes": np.array([1, 9])}, "no mode 9"),
        ({"protocol": "default"}, "grouped or paper"),
        ({"memory": "8G"}, "--mem applies only with --slurm"),
        ({"workspace": "elsewhere"}, "different workspaces"),
    ],
)
def test_a_wrong_keyword_is_named(options, message, study):
    with pytest.raises(cxrtool.CxrError, match=re.escape(message)):
        cxrtool.train(dataset=study[1], **options)


def test_ingest_takes_values_as_python_writes_them(tool):
    write_images(tool.folder / "one", [f"{at}.png" for at in range(9)])
    rows = [[f"{at}.png", ["a, b", "<b>c</b>", "d"][at % 3], "PA" if at < 6 else "L"] for at in range(9)]
    tool.write("t.tsv", "".join("\t".join(row) + "\n" for row in [["file", "label", "view"], *rows]))
    with contextlib.chdir(tool.folder):
        dataset = cxrtool.ingest(
            Path("one"),
            labels=Path("t.tsv"),
            where={"view": ["PA", "AP"]},
            map={"d": "e"},
            classes=["a, b", "<b>c</b>", "e"],
            per_class=np.int64(2),
            window=(40, 400),
        )
    assert dataset.to_dict()["classes"] == {"<b>c</b>": 2, "a, b": 2, "e": 2} and dataset.record.window == (40, 400)
    assert "&lt;b&gt;c" in dataset._repr_html_() and "<b>" not in dataset._repr_html_()


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"decompose", "segment"}))
def test_a_function_has_its_commands_options(name, tool):
    function, shown = getattr(cxrtool, name), tool(name, "--help").stdout
    assert set(inspect.signature(function).parameters) == set(declared(COMMANDS[name]))
    flags = {flag.replace("-", "_") for flag in re.findall(r"^  (?:-h, )?--([a-z-]+)", shown, re.MULTILINE)}
    keywords = {key for key, each in inspect.signature(function).parameters.items() if each.kind == each.KEYWORD_ONLY}
    assert flags - {"help", "json"} == keywords - {"workspace"}
    assert all(f"\n{keyword}\n" in function.__doc__ for keyword in keywords)


def test_no_package_hides_a_function():
    assert not {module.name for module in pkgutil.iter_modules(cxrtool.__path__)} & set(cxrtool.__all__)


@pytest.mark.parametrize("kind", ["network", "svm", "frozen"])
def test_threads_that_share_a_model_get_what_one_gets(kind, study):
    tool, dataset, run = study
    if kind == "svm":
        run = cxrtool.train(dataset=dataset, model="dws-dsvm", folds=3, size=16, epochs=1, set={"widths": [4, 8]})
    elif kind == "frozen":
        file = weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
        settings = {"backbone": "efficientnet_b0_mid", "weights": file}
        run = cxrtool.train(dataset=dataset, model="transfer", folds=3, size=32, set=settings)
    calls = [(dataset.images(slice(at, at + 1 + at % 5)), [1, 2, 3, None][at % 4]) for at in range(48)]
    expected = [run.predict(*call) for call in calls]
    assert not np.allclose(run.predict(calls[0][0], 1), run.predict(calls[0][0], 2))
    shared = cxrtool.load_run(run.name, tool.work)  # Not yet used, so that the threads also race to load it.
    with ThreadPoolExecutor(8) as pool:
        for found, alone in zip(pool.map(lambda call: shared.predict(*call), calls), expected, strict=True):
            np.testing.assert_array_equal(found, alone)
