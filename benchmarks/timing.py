"""Running and timing commands, with the peak memory of all their processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from unittest import mock

import psutil

# As it was before cxrtool set anything, so that no peer inherits its settings. An installed package has its bytecode.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_bytes: int
    output: str


def command(*arguments, memory=False, folder=None, python=sys.executable, **settings):
    """Python with these arguments and variables. Memory is the proportional set size: shared libraries count once."""
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(
            [python, *map(str, arguments)], stdout=out, stderr=err, cwd=folder, env=ENVIRONMENT | settings
        )
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_full_info().pss for each in [parent, *parent.children(True)]))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        failed = process.wait()
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if failed:
            raise RuntimeError(f"{arguments} failed: {err.read()}")
        return Timed(seconds, peak, out.read())


def tool(workspace, *arguments, **options):
    return command("-m", "cxrtool", "--workspace", workspace, *arguments, "--json", **options)


def call(function, repeats=1):
    """The least time of several calls, and the result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return min(times), result


@contextmanager
def one_core():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with mock.patch("cxrtool.parallel.cores", return_value=1):
            yield
    finally:
        os.sched_setaffinity(0, allowed)
