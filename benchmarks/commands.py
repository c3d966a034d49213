"""Ingest beside a loop, and each command again beside its first run."""

import json

import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.bench import agree, row


def ingest(bench):
    folder = bench.full_size
    peer = min(bench.script("ingest", folder, bench.folder / "read.npy") for _ in range(2))
    ours = min(timing.tool(bench.folder / f"ingest{at}", "ingest", folder).seconds for at in range(2))
    dataset = cxrtool.load_dataset(workspace=bench.folder / "ingest0")
    order = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    expected = np.load(bench.folder / "read.npy")[[order.index(file) for file in dataset.samples["file"]]] / 255
    row(
        "Ingest of 1,000 full-size PNG and JPEG files",
        peer,
        ours,
        "on average " + agree(np.abs(dataset.images() - expected).mean((1, 2)), 0, 0.004),
    )


def again(bench):
    train = ["train", "--modes", "1,2", "--epochs", 1]
    for arguments in (
        ["ingest", bench.data / "dataset-b.zip"],
        ["decompose"],
        [*train, "--holdout", 0.2],
        ["report"],
        ["audit"],
    ):
        first = timing.tool(bench.folder / "again", *arguments)
        second = min(
            (timing.tool(bench.folder / "again", *arguments) for _ in range(3)), key=lambda timed: timed.seconds
        )
        results = [
            {key: value for key, value in json.loads(each.output).items() if key not in ("cached", "decomposed")}
            for each in (first, second)
        ]
        if results[0] != results[1]:
            raise SystemExit(f"{arguments[0]} gave another result.")
        row(f"`{arguments[0]}` again, 9,000 images", first.seconds, second.seconds, "same output")
