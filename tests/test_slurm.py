"""Slurm: with stand-ins for its commands, and beside a real one-node cluster where there can be one."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest

from cxrtool.execution import slurm_queue
from tests.support import ROOT, SHARED, TINY, Tool, wait_for

SUBMIT = ["train", *TINY, "--modes", 1, "--folds", 2, "--name", "run", "--slurm", "--no-wait"]
STAND_INS = {
    "srun": "",
    "sbatch": 'env > "$HERE/environment"; cat "$1" > "$HERE/script"; echo >> "$HERE/calls"; echo Submitted batch job 7',
    # It fails once for each line of `failures`, and a filter in the environment hides every job.
    "squeue": """
        if [ -s "$HERE/failures" ]; then sed -i 1d "$HERE/failures"; echo Socket timed out >&2; exit 1; fi
        [ -n "$SQUEUE_PARTITION" ] || printf '7_0\\n7_1\\n'
    """,
}


@pytest.fixture
def cluster(ingested, monkeypatch):
    for name, script in STAND_INS.items():
        ingested.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{ingested.folder / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("HERE", str(ingested.folder))
    with mock.patch.object(slurm_queue, "_PAUSES", (0, 0, 0)):
        yield ingested


def test_a_failing_squeue_costs_neither_the_name_nor_a_second_submission(cluster, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    assert cluster.json(*SUBMIT) == {"run": "run", "finished": False}
    cluster.write("failures", "\n" * 2)
    assert "already in Slurm's queue" in cluster(*SUBMIT).stderr
    cluster.write("failures", "\n" * 9)
    assert "The jobs go on" in cluster(*SUBMIT, code=1).stderr
    assert [run["name"] for run in cluster.json("status")["runs"]] == ["run"]
    assert (cluster.folder / "calls").read_text() == "\n"


def test_a_job_inherits_nothing_of_a_surrounding_allocation(cluster, monkeypatch):
    hidden = ["SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "SLURM_CPU_BIND", "SRUN_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES"]
    hidden += ["SBATCH_JOB_NAME", "SBATCH_PARTITION"]
    kept = ["SLURM_CONF", "SBATCH_ACCOUNT", "HF_HOME"]
    for name in hidden + kept:
        monkeypatch.setenv(name, "1")
    cluster(*SUBMIT, "--cpus", 3, "--partition", "main")
    passed = {line.partition("=")[0] for line in (cluster.folder / "environment").read_text().splitlines()}
    assert passed & {*hidden, *kept} == set(kept) and set(hidden) < set(os.environ)
    (srun,) = [line for line in (cluster.folder / "script").read_text().splitlines() if line.startswith("srun")]
    assert " --cpus-per-task=3 " in srun


def test_no_option_adds_a_line_to_the_job_script(cluster):
    assert "no spaces or line breaks" in cluster(*SUBMIT, "--account", "a\ntouch x", code=2).stderr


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

    # From inside an allocation, whose count of CPUs and memory are not the new job's.
    allocation = ["salloc", "--cpus-per-task=1", "--mem=100", "env", "SLURM_MEM_PER_CPU=50", "SRUN_CPUS_PER_TASK=9"]
    remote.process("train", *TINY, "--holdout", 0.5, "--slurm", "--cpus", 1, "--mem", "3G", prefix=allocation)
