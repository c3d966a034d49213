"""Time and peak memory of a study with several findings, or with whole scans, on generated images.

python -m benchmarks.large findings N... | scans N...
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import scale, timing
from tests import ct

SLICES = 300
HOLD_OUT = ["--holdout", 0.2]


def write_findings(folder, count):
    """With NIH's columns, its 14 findings at about their prevalences, and about four images for each patient."""
    scale.write_images(folder, count)
    random = np.random.default_rng(0)
    has, lines = random.random((count, 14)) < np.geomspace(0.18, 0.002, 14), []
    for at, own in enumerate(has):
        findings = "|".join(f"Finding {number}" for number in np.flatnonzero(own)) or "No Finding"
        lines.append(
            f"{at}.jpg,{findings},{at // 4},{20 + at // 4 % 60},{'MF'[at // 4 % 2]},{['PA', 'AP'][at % 3 > 0]}"
        )
    header = "Image Index,Finding Labels,Patient ID,Patient Age,Patient Gender,View Position"
    (folder / "labels.csv").write_text("\n".join([header, *lines]))


def write_scan(folder, number, slices=SLICES):
    home = folder / ("lesion" if number % 2 else "normal") / f"case{number}"
    home.mkdir(parents=True)
    volume = ct.chest(
        number, slices, (96, 96), lesion=range(slices // 2, min(slices, slices // 2 + 10)) if number % 2 else ()
    )
    for at, content in enumerate(ct.series(volume, str(number))):
        (home / f"{at}.dcm").write_bytes(content)


def write_scans(folder, count):
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_scan, folder), range(count)))


def steps(kind, images):
    yield "ingest", ["ingest", images, "--size", 96, *["--multi-label"] * (kind == "findings")]
    yield "split, with the near-duplicate search", ["split", *HOLD_OUT, "--out", images.parent / "folds.csv"]
    yield "an epoch of multiscale", ["train", "--epochs", 1, "--input", "raw", *HOLD_OUT, "--name", "network"]
    # Small pictures make the backbone quick. For findings, the head gets as many features as it does at 224 px.
    head = ["--set", "head=steady", "--set", "copies=0"] if kind == "findings" else ["--set", "grid=8"]
    yield "fusion at 42 px", ["train", "--model", "fusion", "--size", 42, *head, *HOLD_OUT]
    yield "report", ["report", "--no-heatmaps"]
    if kind == "scans":
        yield "predict --unit scan, of half", ["predict", "network", images / "lesion", "--unit", "scan"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["findings", "scans"])
    parser.add_argument("counts", nargs="+", type=int)
    options = parser.parse_args()
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            images, work = Path(scratch, "images"), Path(scratch, "work")
            (write_findings if options.kind == "findings" else write_scans)(images, count)
            for name, arguments in steps(options.kind, images):
                timed = timing.tool(work, *arguments, memory=True)
                print(f"| {count:,} | {name} | {timed.seconds:.0f} s | {timed.peak_bytes / 1e9:.2f} GB |", flush=True)
