"""Time and peak memory as a dataset grows, on generated images.

python -m benchmarks.scale [--features] N...

Without --features: ingest, decompose, the near-duplicate search and an epoch. With it: every other feature,
through the command line and through Python.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

import cxrtool
from benchmarks import timing
from cxrtool import parallel
from cxrtool.sources import phantoms

_METHODS = ("ewt", "homomorphic", "dwt", "gaussian")


def write_images(folder, count):
    """Phantoms under their own random textures, as drawing each anew would take longer than all that is timed."""
    random = np.random.default_rng(0)
    bases = [[phantoms.draw(label, random)[0] for _ in range(50)] for label in ("clear", "focal")]

    def write(at):
        own = np.random.default_rng(at)
        texture = sum(
            cv2.resize(own.normal(0, 9, (side, side)), (128, 128), interpolation=cv2.INTER_CUBIC) for side in (8, 32)
        )
        cv2.imwrite(
            str(folder / "ab"[at % 2] / f"{at}.jpg"),
            (bases[at % 2][at // 2 % 50] + texture).clip(0, 255).astype(np.uint8),
        )

    for label in "ab":
        (folder / label).mkdir(parents=True)
    list(parallel.thread_map(write, range(count)))


def steps(images, features):
    train = ["train", "--epochs", 1, "--holdout", 0.3]
    yield "ingest", ["ingest", images]
    for method in _METHODS if features else _METHODS[:1]:
        yield f"decompose {method}", ["decompose", "--method", method]
    yield "audit", ["audit"]
    yield "an epoch of multiscale", [*train, "--modes", "1,2", "--name", "run"]
    if features:
        yield "an epoch and the deep SVM", [*train, "--model", "dws-dsvm"]
        yield (
            "frozen ResNet-18 at 112 px",
            ["train", "--model", "transfer", "--set", "backbone=resnet18", "--size", 112, "--holdout", 0.3],
        )
        yield "report", ["report"]
        yield "predict", ["predict", "run", images]
        yield "predict --explain", ["predict", "run", images, "--explain", images.parent / "why"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", action="store_true")
    parser.add_argument("counts", nargs="+", type=int)
    options = parser.parse_args()
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            images, work = Path(scratch, "images"), Path(scratch, "work")
            write_images(images, count)
            for name, arguments in steps(images, options.features):
                timed = timing.tool(work, *arguments, memory=True)
                print(f"| {count:,} | {name} | {timed.seconds:.1f} s | {timed.peak_bytes / 1e9:.2f} GB |", flush=True)
            if options.features:
                array = np.random.default_rng(0).random((count, 64, 64), np.float32)
                calls = {
                    f"decompose {name}": lambda name=name, array=array: cxrtool.decompose(array, name)
                    for name in _METHODS
                }
                model = cxrtool.load_run("run", work)
                calls["predict"] = lambda model=model, images=images: model.predict(images.glob("*/*"))
                for name, function in calls.items():
                    print(f"| {count:,} | Python, {name} | {timing.call(function, 2)[0]:.3f} s | |", flush=True)
