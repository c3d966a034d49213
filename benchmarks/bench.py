"""What the comparisons with peers share: real data, earlier versions of cxrtool, and the rows that they print."""

import os
import subprocess
import tarfile
import zipfile
from functools import cached_property
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks import scripts, timing

ROOT = Path(__file__).parent.parent


def row(work, peer, ours, check):
    print(f"| {work} | {peer:.3g} s | {ours:.3g} s | {peer / ours:.1f}x | {check} |", flush=True)


def agree(first, second, tolerance):
    difference = float(np.abs(first - second).max())
    if not difference <= tolerance:
        raise SystemExit(f"The answers differ by {difference}, over {tolerance}.")
    return f"differ by {difference:.0e}"


class Bench:
    def __init__(self, data, folder, device="cpu"):
        self.data, self.folder, self.device = data, folder, device
        self.work = folder / "work"
        self.ingest_a = ["ingest", data / "dataset-a.zip", "--labels", data / "dataset-a.csv"]

    @cached_property
    def dataset(self):
        timing.tool(self.work, *self.ingest_a)
        return cxrtool.load_dataset(workspace=self.work)

    @cached_property
    def full_size(self):
        """1,000 files. Copies decode as slowly as distinct files do, and ingest decodes each."""
        folder = self.folder / "full-size"
        with zipfile.ZipFile(self.data / "full-size.zip") as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            for at in range(1000):
                path = folder / "ab"[at % len(names) % 2] / f"{at:04}{Path(names[at % len(names)]).suffix}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.read(names[at % len(names)]))
        os.sync()
        return folder

    def script(self, *arguments):
        return timing.command(scripts.__file__, *arguments).seconds

    @cached_property
    def small(self):
        """1,000 files of 256 px."""
        with zipfile.ZipFile(self.data / "dataset-a.zip") as archive:
            archive.extractall(self.folder / "small", self.dataset.samples["file"][:1000])
        return self.folder / "small"

    def earlier(self, commit, workspace, *arguments):
        """A command of cxrtool as it was at a commit, on today's libraries."""
        code = self.folder / commit
        if not code.exists():
            subprocess.run(["git", "archive", "--output", f"{code}.tar", commit, "cxrtool"], cwd=ROOT, check=True)
            with tarfile.open(f"{code}.tar") as archive:
                archive.extractall(code)
        return timing.tool(self.folder / workspace, *arguments, folder=code)


def data_option(parser):
    default = Path(os.environ.get("CXRTOOL_DATA", "../shared/data"))
    parser.add_argument(
        "--data",
        type=lambda text: Path(text).resolve(),
        default=str(default),
        help="The folder that docs/speed.md describes.",
    )
