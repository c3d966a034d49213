import os
import shutil
import subprocess
import sys

import pytest

from cxrtool.stages import study
from tests.support import ROOT, SHARED, Tool, wait_for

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
    assert study.read(path).cells


def test_make_keeps_a_path_whole():
    command = ["make", "--dry-run", "--assume-old=.venv/.installed", "george", "DATA=my data's; folder"]
    assert (
        'sweep studies/george.toml --data "$DATA"'
        in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    )


def test_on_slurm():
    """Runs the test below beside a one-node cluster."""
    cluster = SHARED / "tools/with-slurm"
    if not (cluster.exists() and shutil.which("slurmctld") and os.getuid() == 0):
        pytest.skip("a test cluster needs root and Slurm's daemons")
    command = [cluster, sys.executable, "-m", "pytest", "-q", __file__, "-k", "inside_a_cluster"]
    finished = subprocess.run(
        command, cwd=ROOT, env={**os.environ, "TEST_CLUSTER": "1"}, capture_output=True, text=True
    )
    assert finished.returncode == 0 and "1 passed" in finished.stdout, finished.stdout + finished.stderr


@pytest.mark.skipif("TEST_CLUSTER" not in os.environ, reason="test_on_slurm runs it")
def test_inside_a_cluster(tmp_path, phantom_folder):
    def queue():
        return subprocess.run(
            ["squeue", "-h", "-r", "-o", "%i %P %l %m"], capture_output=True, text=True
        ).stdout.splitlines()

    remote, local = Tool(tmp_path / "it's $(a) 100%j; disk"), Tool(tmp_path / "local")
    command = ["train", "--size", 32, "--set", "widths=4,8", "--epochs", 40, "--modes", 1, "--folds", 2]
    for tool in (remote, local):
        tool("ingest", phantom_folder, "--size", 64)
    assert "Slurm refused" in remote.process(*command, "--slurm", "--partition", "absent", code=1).stderr

    submit = [*command, "--slurm", "--partition", "main", "--time", 9, "--mem", "3G"]
    remote.process(*submit, "--no-wait")
    submitted = queue()
    assert len(submitted) == 2 and submitted[0].endswith("main 9:00 3G")
    assert "already in Slurm's queue" in remote.process(*submit, "--no-wait").stderr
    assert sorted(queue()) == sorted(submitted)

    following = remote.start(*submit)
    wait_for(lambda: any(remote.work.glob("scratch/fold-*/progress")), following)
    subprocess.run(["scancel", "--name=cxrtool"], check=True)
    _, said = following.communicate(timeout=300)
    assert following.returncode == 0 and "Submitted" in said, said
    local.process(*command)
    assert remote.scores() == local.scores() != {}
