"""Real processes, killed, starved of disk and run at once."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

import cxrtool
from cxrtool.errors import Damaged
from cxrtool.records import plain
from cxrtool.runs.run import Run
from tests.support import TINY, Tool, wait_for, write_images


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("many"), [f"{'ab'[at % 2]}/{at}.png" for at in range(900)])


def contents(tool):
    return {
        path.relative_to(tool.work): path.read_bytes()
        for path in tool.work.glob("store/*/*/*")
        if path.name != "contents.json"
    }


@pytest.fixture(scope="module")
def unbroken(many, tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("unbroken"))
    tool("ingest", many)
    tool("decompose")
    return contents(tool)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_each_stage_resumes_from_its_finished_shards(how, tool, many, unbroken):
    for command, kind in [
        (["ingest", many], "staging"),
        (["ingest", many], "shards"),
        (["decompose"], "components-ewt-64"),
    ]:
        # A shell's background jobs ignore SIGINT, and pass that on.
        process = tool.start(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_for(lambda kind=kind: any(tool.work.glob(f"store/{kind}/*")), process)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
        if kind != "staging":
            finished = {path: path.stat().st_mtime_ns for path in tool.work.glob(f"store/{kind}/*/shard.h5")}
            tool(*command)
            assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert contents(tool) == unbroken


def test_ctrl_c_inside_a_finaliser_still_stops_the_command(tmp_path):
    script = """
import signal, time
from cxrtool import cli
from cxrtool.upkeep import inventory

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def status(workspace):
    Interrupted()
    for _ in range(1000):
        time.sleep(0.01)

inventory.take_inventory = status
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.run()
"""
    ended = subprocess.run([sys.executable, "-c", script, "status"], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1 and ended.stderr.startswith("Error: Interrupted. Finished work is kept")


def test_a_full_disk_is_named_and_loses_nothing(tool, many, unbroken):
    for command in (["ingest", many], ["decompose"]):
        limited = tool.process(
            *command, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        )
        assert "disk is full" in limited.stderr
        tool(*command)
    assert contents(tool) == unbroken


def test_two_commands_at_once_do_each_piece_once(tool, many, unbroken):
    ingests = [process.communicate()[1] for process in [tool.start("ingest", many) for _ in range(2)]]
    assert sum("up to date" in text for text in ingests) == 1
    outputs = [process.communicate()[0] for process in [tool.start("decompose", "--json") for _ in range(2)]]
    assert sum(json.loads(text)["decomposed"] for text in outputs) == 900
    assert contents(tool) == unbroken


@pytest.mark.parametrize("kind, repair", [("shards", "ingest"), ("components-ewt-64", "decompose")])
def test_damage_is_never_read_as_data(kind, repair, tool, source):
    shutil.move(source, tool.folder / "data")
    tool("ingest")
    tool("decompose")
    before = contents(tool)
    path = next(tool.work.glob(f"store/{kind}/*/shard.h5"))
    times = path.stat()
    with open(path, "r+b") as handle:
        handle.seek(times.st_size // 2)
        handle.write(bytes(range(100)))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    if kind == "shards":
        with pytest.raises(Damaged, match="ingest"):
            cxrtool.load_dataset(workspace=tool.work).images()
    assert "damaged" in tool(repair).stderr
    assert contents(tool) == before


def test_a_killed_fold_resumes_from_its_epoch_to_the_same_result(ingested, phantom_folder, tmp_path):
    command = [
        "train",
        *TINY,
        "--modes",
        "1,2",
        "--holdout",
        0.3,
        "--epochs",
        40,
        "--name",
        "run",
        "--set",
        "validation=0.3",
        "--set",
        "patience=30",
    ]
    process = ingested.start(*command, start_new_session=True)
    wait_for(lambda: any(ingested.work.glob("scratch/fold-*/progress")), process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert ingested.scores() == {}
    first_epoch = json.loads(str(np.load(next(ingested.work.glob("scratch/fold-*/checkpoint*")))["arr_0"]))[0]
    ingested("clean")
    resumed = ingested.process(*command)
    assert "CPU" in resumed.stderr or "GPU" in resumed.stderr
    assert all(line.startswith(("Training", "Decomposing")) for line in resumed.stderr.splitlines() if line), (
        "Log noise"
    )
    assert plain(Run.named(ingested.workspace, "run").folds[0].record.history[0]) == first_epoch

    other = Tool(tmp_path / "other")
    other("ingest", phantom_folder, "--size", 64)
    other.process(*command)
    assert other.scores() == ingested.scores()


def test_old_runs_outlive_new_data_cleaning_and_a_move(tool, source):
    tool("ingest", source)
    train = ["train", *TINY, "--modes", 1, "--holdout", 0.3]
    old = tool.json(*train)
    (source / "clear/clear-0000.png").unlink()
    cv2.imwrite(str(source / "focal/focal-0000.png"), np.eye(64, dtype=np.uint8) * 255)
    tool("ingest", source)
    new = tool.json(*train)
    assert new["run"] != old["run"]
    before = tool.stored()
    promised = tool.json("clean", "--dry-run")
    assert tool.stored() == before and "components-ewt-32" in promised["freed"]
    with tool.workspace.in_use():
        assert "Another cxrtool command" in tool("clean", code=1).stderr
    assert tool.json("clean")["freed"] == promised["freed"]
    assert tool.json("status")["caches"] == []
    tool.work = tool.work.rename(tool.folder / "moved")
    shutil.rmtree(source)
    reported = {
        name: each["accuracy"] for section in tool.json("report")["sections"] for name, each in section["runs"].items()
    }
    assert reported == pytest.approx({each["run"]: each["accuracy"] for each in (old, new)})
    assert "replaced or removed datasets" in tool.json("clean", old["run"])["freed"]
    assert [run["name"] for run in tool.json("status")["runs"]] == [new["run"]]


def test_a_later_format_is_refused(ingested):
    (ingested.work / "cxrtool-workspace.json").write_text('{"format": 99}')
    assert "Upgrade" in ingested("status", code=1).stderr
