"""Segmenting, findings, scans and predictions from elsewhere, as commands and from Python, on generated images.

python -m benchmarks.interfaces N...
"""

import argparse
import csv
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks import large, scale, timing


def write_predictions(folds, classes, is_multi_label):
    """Random ones, for the folds that `split` wrote."""
    with open(folds, encoding="utf-8") as handle:
        rows = list(csv.DictReader(handle))
    scores = np.random.default_rng(0).random((len(rows), len(classes)))
    scores = scores if is_multi_label else scores / scores.sum(1, keepdims=True)
    with open(path := folds.with_name("predictions.csv"), "w", encoding="utf-8") as handle:
        writer = csv.writer(handle)
        writer.writerow(["file", "fold", *(f"p_{name}" for name in classes)])
        writer.writerows([row["file"], row["fold"], *own] for row, own in zip(rows, scores))
    return path


def study(kind, images, work):
    """Each step's name, its arguments and its options."""
    is_multi_label, folds = kind == "findings", work.with_suffix(".csv")
    yield "ingest", [images], {"multi_label": True} if is_multi_label else {"size": 96}
    if is_multi_label:
        yield "segment", [], {}
    yield "split", [], {"folds": 2, "out": folds}
    predictions = write_predictions(folds, cxrtool.load_dataset(workspace=work).classes, is_multi_label)
    yield "score", [predictions], {"name": "theirs", "folds": 2}
    yield "report", [], {} if is_multi_label else {"unit": "scan"}


def as_command(work, name, arguments, options):
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    return timing.tool(work, name, *arguments, *flags).seconds


def from_python(work, name, arguments, options):
    if name == "segment":
        return timing.call(partial(cxrtool.segment, cxrtool.load_dataset(workspace=work).images()))[0]
    return timing.call(partial(getattr(cxrtool, name), *arguments, **options, workspace=work))[0]


def write_findings(folder, count):
    if count >= 1000:
        large.write_findings(folder, count)
        return
    scale.write_images(folder, count)  # NIH's rare findings would have no images here.
    lines = [f"{at}.jpg,{('Mass', 'Mass|Edema', 'Edema', 'No Finding')[at % 4]},{at}" for at in range(count)]
    (folder / "labels.csv").write_text("\n".join(["Image Index,Finding Labels,Patient ID", *lines]))


def write_scans(folder, count):
    scans = max(4, count // 250)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(large.write_scan, folder, slices=math.ceil(count / scans)), range(scans)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="+", type=int)
    for count in parser.parse_args().counts:
        for kind, write in {"findings": write_findings, "scans": write_scans}.items():
            with tempfile.TemporaryDirectory() as scratch:
                write(images := Path(scratch, "images"), count)
                for interface in (as_command, from_python):
                    work = Path(scratch, interface.__name__)
                    for name, arguments, options in study(kind, images, work):
                        seconds = interface(work, name, arguments, options)
                        print(f"| {count:,} | {kind}, {name} | {interface.__name__} | {seconds:.2f} s |", flush=True)
