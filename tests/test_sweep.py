import subprocess

import pytest

from cxrtool.studies.study import read_study
from tests.support import ROOT

GRID = """
[datasets.phantoms]
sources = ["phantoms"]
size = 64

[defaults]
size = 32
epochs = 2
holdout = 0.3
set = { widths = "4,8", dense = 16 }

[[runs]]
modes = [[1], [2, 3]]
seed = [0, 1]
"""


def test_a_grid_is_checked_run_once_and_survives_a_failure(tool, source):
    path = tool.folder / "grid.toml"
    for fault, message in {
        "modes = [9]": "no mode 9",
        "epoch = 3": "no key 'epoch'",
        'classes = ["x", "y"]': "no such class",
        'folds = "5"': "whole number",
    }.items():
        path.write_text(f"{GRID}\n[[runs]]\n{fault}\n")
        assert message in tool("sweep", path, code=2).stderr
    path.write_text(
        GRID.replace("[[runs]]", '[[runs]]\nname = "bad"\nmodes = [1]\nset.learning_rate = 1e30\n\n[[runs]]')
    )
    assert [run["left"] for run in tool.json("sweep", path, "--dry-run")["runs"]] == [1] * 5
    assert not tool.work.exists()

    finished = tool.process("sweep", path, code=1)
    assert "bad failed: Training diverged" in finished.stderr and (tool.work / "reports/grid/index.html").exists()
    assert [run["left"] for run in tool.json("sweep", path, "--dry-run")["runs"]] == [1, 0, 0, 0, 0]
    assert len(list(tool.work.glob("store/components-*/*"))) == 1
    path.write_text(GRID, "utf-8-sig", newline="\r\n")
    before = tool.stored()
    assert len(tool.json("sweep", path)["runs"]) == 4 and tool.stored() == before


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/**/*.toml")), ids=lambda path: path.stem)
def test_the_shipped_studies_are_valid(path):
    assert read_study(path).cells


def test_make_keeps_a_path_whole():
    command = ["make", "--dry-run", "--assume-old=.venv/.installed", "george", "DATA=my data's; folder"]
    assert (
        'sweep studies/george.toml --data "$DATA"'
        in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    )
