"""Scans with planted lesions, made from one real series. They test the plumbing, and show no clinical accuracy.

python -m benchmarks.lesions [--data DIR] [--scans N] [--seed N] [--model NAME]...
"""

import argparse
import io
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pydicom
from sklearn.metrics import roc_auc_score

import cxrtool
from benchmarks.bench import data_option

LESION_SLICES = 2
RADII_MM = (8, 14)


def bent(volume, random):
    """Another body: stretched, turned and bent at random, with its own noise."""
    side = volume.shape[1]
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), random.uniform(-6, 6), random.uniform(0.92, 1.08))
    places = np.dstack([*np.meshgrid(np.arange(side), np.arange(side)), np.ones((side, side))]) @ turn.T
    bends = cv2.resize(random.normal(0, side / 50, (8, 8, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    places = (places + bends).astype(np.float32)
    moved = [cv2.remap(plane, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for plane in volume]
    return np.array(moved) + random.normal(0, random.uniform(5, 20), volume.shape)


def plant(volume, millimetres, random):
    """A round mass of soft tissue inside a lung. Returns the slices that show it."""
    radius, side = random.uniform(*RADII_MM) / millimetres, volume.shape[1]
    while True:
        first, (row, column) = (
            random.integers(len(volume) - LESION_SLICES),
            random.integers(side // 5, -side // 5 + side, 2),
        )
        shown, distance = (
            range(first, first + LESION_SLICES),
            np.hypot(*np.ogrid[-row : side - row, -column : side - column]),
        )
        around = volume[shown][:, distance < radius]
        if np.mean((around > -950) & (around < -600)) > 0.8:
            break
    weight = 0.5 + 0.5 * np.tanh((radius - distance) / 2)
    volume[shown] += weight * (30 - np.median(around))
    return shown


def write_scans(data, folder, count, seed):
    """Every other scan has a lesion. Returns the files that show each scan's."""
    with zipfile.ZipFile(data / "ct-series.zip") as archive:
        headers = [pydicom.dcmread(io.BytesIO(archive.read(name))) for name in sorted(archive.namelist())]
    original = np.array([each.pixel_array + each.RescaleIntercept for each in headers], np.float32)
    lesions, rows = {}, ["patient,label"]
    for number in range(count):
        random, name = np.random.default_rng([seed, number]), f"{seed}-{number:03}"
        volume = bent(original, random)
        shown = plant(volume, headers[0].PixelSpacing[0], random) if number % 2 else ()
        lesions[name] = {f"{name}/{at}.dcm" for at in shown}
        rows.append(f"P{name},{'lesion' if shown else 'normal'}")
        (folder / name).mkdir(parents=True, exist_ok=True)
        for at, (header, plane) in enumerate(zip(headers, volume)):
            header.PatientID, header.StudyInstanceUID = f"P{name}", f"2.25.{seed + 1}.{number}"
            header.SeriesInstanceUID = f"{header.StudyInstanceUID}.1"
            header.PixelData = (plane - header.RescaleIntercept).clip(0, 4095).astype("<u2").tobytes()
            header.save_as(folder / name / f"{at}.dcm")
    (folder / "labels.csv").write_text("\n".join(rows))
    return lesions


def main(data, workspace, scans, seed, model):
    folder = Path(workspace, f"lesions-{seed}")
    lesions = write_scans(data, folder, scans, seed)
    dataset = cxrtool.ingest(folder, workspace=workspace)
    print("| Model | AUC by scan | With the mean of its slices | Key slice shows the lesion |\n|---|---|---|---|")
    for name in model or ["fusion"]:
        # The scans are all copies of one, so the near-duplicate search could join any two of them.
        run = cxrtool.train(dataset=dataset, model=name, split="patient")
        slices, (low, high) = run.predictions, run.intervals["macro_auc"]
        scan, probability = np.array(slices["scan"]), np.array(slices["p_lesion"])
        plain = roc_auc_score(
            [bool(own) for own in lesions.values()], [probability[scan == each].mean() for each in lesions]
        )
        auc = f"{run.metrics['macro_auc']:.3f} ({low:.3f} to {high:.3f})"
        rows = cxrtool.report(run, unit="scan", no_heatmaps=True).predictions
        found = [
            row["key_slices"].split("|")[0] in lesions[row["file"]]
            for row in rows
            if lesions[row["file"]] and row["run"] == run.name
        ]
        print(f"| {name} | {auc} | {plain:.3f} | {sum(found)} of {len(found)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--workspace", default="work/lesions")
    parser.add_argument("--scans", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", action="append")
    main(**vars(parser.parse_args()))
