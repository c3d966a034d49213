"""A new version of a stage must reach all that is built from it, and nothing else."""

import contextlib
import errno
import shutil
from dataclasses import replace
from unittest import mock

import pytest

from cxrtool.decompositions.registry import METHODS
from cxrtool.models.registry import MODELS
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.sources import phantoms
from cxrtool.store import locks
from cxrtool.store.entry import Entry
from cxrtool.store.keys import STAGES
from tests import weights
from tests.support import Tool

AFTER_A_NETWORK = {"network", "network@other", "reports"}
AFTER_A_HEAD = {"head", "head@other", "reports"}
AFTER_A_SPLIT = {"splits", "shortcuts", "audits", *AFTER_A_NETWORK, *AFTER_A_HEAD}


def run_study(tool):
    common = ["--dataset", "phantoms", "--size", 32, "--holdout", 0.5, "--input", "gaussian"]
    tool("train", *common, "--name", "network", "--epochs", 1, "--set", "widths=4", "--set", "dense=4")
    backbone = ["--set", "backbone=efficientnet_b0_mid", "--set", "weights=w.safetensors"]
    tool("train", *common, "--name", "head", "--model", "transfer", *backbone)
    for run in ("network", "head"):
        tool("evaluate", run, "--dataset", "other", "--separate-patients")
    tool("audit", "--dataset", "phantoms")
    with mock.patch("cxrtool.reporting.page.write", return_value=[]):
        tool("report", "network", "head", "--no-heatmaps")


def keys(tool):
    found = {}
    for each in Entry.all(tool.workspace):
        found.setdefault(each.kind.partition("-")[0], set()).add(each.key)
    del found["folds"], found["scores"]
    found |= {name: set(record.folds) for name, record in Run.names(tool.workspace).all().items() if not record.was}
    evaluations = Evaluation.names(tool.workspace).all()
    return found | {name: {record.key} for name, record in evaluations.items() if not record.run.was}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("keys"))
    for seed, name in enumerate(["phantoms", "other"]):
        phantoms.write(tool.folder / name, 10, seed)
        tool("ingest", name, "--size", 32)
    weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
    run_study(tool)
    return tool


@pytest.mark.parametrize(
    "table, name, changed",
    [
        (STAGES, "duplicates", {"duplicates", *AFTER_A_SPLIT}),
        (STAGES, "splits", AFTER_A_SPLIT),
        (STAGES, "components", {"components", "features", *AFTER_A_NETWORK, *AFTER_A_HEAD}),
        (METHODS, "gaussian", {"components", "features", *AFTER_A_NETWORK, *AFTER_A_HEAD}),
        (STAGES, "features", {"features", "network@other", *AFTER_A_HEAD}),
        (STAGES, "heads", AFTER_A_HEAD),
        (STAGES, "networks", AFTER_A_NETWORK),
        (MODELS, "multiscale", AFTER_A_NETWORK),
        (STAGES, "scores", {"network@other", "head@other", "reports"}),
        (STAGES, "shortcuts", {"shortcuts", "audits", "reports"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_new_version_changes_every_key_after_it(table, name, changed, finished, tmp_path):
    tool = Tool(shutil.copytree(finished.folder, tmp_path / "copy"))
    before = keys(tool)
    with mock.patch.dict(table, {name: replace(table[name], version=table[name].version + 1)}):
        run_study(tool)
    assert {kind for kind, own in keys(tool).items() if own != before[kind]} == changed
    kept = {record.was for record in Run.names(tool.workspace).all().values() if record.was}
    assert kept == changed & {"network", "head"}


def test_two_machines_that_both_get_the_lock_store_one_whole_result(tool):
    work = Entry(tool.workspace, "folds", "0" * 32)

    def write(folder, text="first"):
        (folder / "a").write_text(text)
        if text == "first":  # Meanwhile, another node starts the same work and finishes it.
            with mock.patch("os.uname", return_value=mock.Mock(nodename="another")):
                assert work.build(lambda other: write(other, "second"))
        (folder / "b").write_text(text)

    with mock.patch("cxrtool.store.workspace.locked", lambda *_: contextlib.nullcontext()):
        assert not work.build(write)
    assert [work.file(name).read_text() for name in "ab"] == ["second"] * 2 and not tool.workspace.leftovers()


def test_a_file_system_without_locks_is_named_and_works(tool, source):
    with mock.patch("fcntl.flock", side_effect=OSError(errno.ENOSYS, "Function not implemented")):
        assert tool("ingest", source).stderr.count("has no locks") == 1
    assert len(tool.labels()) == 72


@pytest.mark.parametrize(
    "kind, options, warning",
    [
        ("lustre", "rw,localflock", "mounted with localflock"),
        ("nfs", "rw,nolock,local_lock=all", "one node only"),
        ("beegfs", "rw", "may hold on one node only"),
        ("lustre", "rw,flock", ""),
        ("nfs4", "rw,local_lock=none", ""),
    ],
)
def test_locks_that_hold_on_one_node_are_named(kind, options, warning, tmp_path, capsys):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"/dev/a / gpfs rw 0 0\nserver:/ {tmp_path}/my\\040disk {kind} {options} 0 0\n")
    with mock.patch.object(locks, "_MOUNTS", mounts):
        locks.warn_unless_shared(tmp_path / "my disk/work")
    said = capsys.readouterr().err
    assert warning in said and bool(said) == bool(warning)
