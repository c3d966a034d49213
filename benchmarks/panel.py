"""The cross-hospital panel, on which defaults are tuned: NIH opacity to Kermany and back, and NIH's nine findings.

python -m benchmarks.panel [--data DIR] [--others] [--seeds N]
    [--model NAME] [--region REGION] [--set KEY=VALUE]...
"""

import argparse
import csv
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks.bench import data_option

OPACITY = {"Pneumonia", "Consolidation", "Infiltration", "Edema"}
NINE = ["Infiltration", "Effusion", "Atelectasis", "Cardiomegaly", "Pneumothorax", "Nodule", "Mass", "Pneumonia"]
NINE.append("Consolidation")


def nih_findings(data):
    """Each image's findings and its patient, by its name."""
    with zipfile.ZipFile(data / "nih.zip") as archive:
        rows = list(csv.DictReader(io.TextIOWrapper(archive.open("labels.csv"), "utf-8")))
    return {row["Image Index"]: (set(row["Finding Labels"].split("|")), int(row["Patient ID"])) for row in rows}


def ingest_opacity(data, workspace):
    """Its opacities and normal films, without dataset A's patients."""
    with open(data / "dataset-a.csv", encoding="utf-8") as handle:
        in_a = {int(row["filename"][:8]) for row in csv.DictReader(handle) if row["source"] == "NIH"}
    with tempfile.TemporaryDirectory() as folder:
        lines = ["file,label,patient,use"]
        for name, (findings, patient) in nih_findings(data).items():
            is_used = patient not in in_a and findings & (OPACITY | {"No Finding"})
            lines.append(f"{name},{'pneumonia' if findings & OPACITY else 'normal'},{patient},{bool(is_used)}")
        (table := Path(folder, "nih.csv")).write_text("\n".join(lines))
        cxrtool.ingest(data / "nih.zip", labels=table, name="opacity", where={"use": "True"}, workspace=workspace)


def row(title, value, interval=None):
    limits = f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
    print(f"| {title} | {value:.3f}{limits} |", flush=True)


def report(title, scored):
    row(title, scored.metrics["macro_auc"], scored.intervals["macro_auc"])


def nine_findings(data, workspace, seeds, recipe):
    dataset = cxrtool.ingest(data / "nih.zip", multi_label=True, name="findings", workspace=workspace)
    runs = [cxrtool.train(dataset=dataset, classes=NINE, split_seed=seed, **recipe) for seed in range(seeds)]
    for finding in NINE:
        row(f"NIH's folds: {finding}", runs[0].metrics[f"auc[{finding}]"], runs[0].intervals[f"auc[{finding}]"])
    report("NIH's folds: the mean of nine findings", runs[0])
    means = [run.metrics["auc"] for run in runs]
    row(f"The same over {seeds} split seeds, from the least to the most", np.mean(means), (min(means), max(means)))


def transfers_not_tuned_on(data, workspace, runs, recipe):
    """Between the panel's sets and others. These are for reporting alone: never choose anything by them."""

    cxrtool.ingest(data / "dataset-a.zip", labels=data / "dataset-a.csv", workspace=workspace)
    cxrtool.ingest(data / "dataset-b.zip", workspace=workspace)
    pair = ["COVID", "Normal"]
    on_b = cxrtool.train(dataset="dataset-b", classes=pair, workspace=workspace, **recipe)
    for name, run in runs.items():
        report(f"{name}, B", cxrtool.evaluate(run, dataset="dataset-b", classes=pair, map={"COVID": "pneumonia"}))
        report(f"B, {name}", cxrtool.evaluate(on_b, dataset=name, map={"pneumonia": "COVID"}))
    on_a = cxrtool.train(dataset="dataset-a", classes=["No_findings", "Pneumonia"], workspace=workspace, **recipe)
    report("A, kermany", cxrtool.evaluate(on_a, dataset="kermany", map={"normal": "No_findings"}))


def main(data, workspace, others, seeds, **recipe):
    ingest_opacity(data, workspace)
    cxrtool.ingest(data / "kermany.zip", workspace=workspace)
    print("| Trained on, tested on | AUC |\n|---|---|")
    runs = {}
    for source, other in (("opacity", "kermany"), ("kermany", "opacity")):
        runs[source] = run = cxrtool.train(dataset=source, workspace=workspace, **recipe)
        for title, scored in ((source, run), (other, cxrtool.evaluate(run, dataset=other))):
            report(f"{source}, {title}", scored)
        for step in cxrtool.evaluate(run, dataset=other, recalibrate=20).recalibrated.growth:
            title = f"{source}, {other}: balanced accuracy with {step.patients} local patients"
            row(title, step.balanced_accuracy, (step.low, step.high))
    nine_findings(data, workspace, seeds, recipe)
    if others:
        transfers_not_tuned_on(data, workspace, runs, recipe)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--workspace", default="work/panel")
    parser.add_argument("--others", action="store_true", help="Also the transfers to and from datasets A and B.")
    parser.add_argument("--seeds", type=int, default=1, help="How many splits of the nine findings.")
    parser.add_argument("--model", default="fusion")
    parser.add_argument("--region")
    parser.add_argument("--set", action="append", default=[])
    main(**vars(parser.parse_args()))
