"""The table that predict writes: a row for each image, scan or patient."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cxrtool.errors import UsageError
from cxrtool.ingestion.decoding import Facts
from cxrtool.ingestion.scans import gather
from cxrtool.messages import listing
from cxrtool.statistics.pooling import KEY_SLICES, Vote, pool
from cxrtool.tabular import Sheet
from cxrtool.target import MultiLabel, SingleLabel, Target

_HEADER_START = "file,predicted,p_"
_OF_SCANS, _OF_PATIENTS = ("patient", "series", "slices", "key_slices"), ("patient",)


def by_image(target: Target, names: Sequence[str], probabilities: np.ndarray) -> Sheet:
    return _sheet(target, names, probabilities, {})


def by_scan(target: Target, seen: Mapping[str, Facts], votes: Sequence[Vote]) -> tuple[Sheet, list[str]]:
    """And the key slices of all the scans. `seen` has a picture for each row of the votes."""
    names, facts = list(seen), list(seen.values())
    paths = [name.rpartition("#")[0] if own.frame else name for name, own in seen.items()]
    scans = gather(paths, facts, range(len(names)))
    pooled = [pool([vote.at(scan.slices) for vote in votes], target) for scan in scans]
    keys = [[names[scan.slices[at]] for at in each.order[:KEY_SLICES]] for scan, each in zip(scans, pooled)]
    headers = [facts[scan.slices[0]].header for scan in scans]
    extras = (
        [header.patient for header in headers],
        [header.series for header in headers],
        [len(scan.slices) for scan in scans],
        ["|".join(own) for own in keys],
    )
    scores = np.array([each.probabilities for each in pooled])
    sheet = _sheet(target, [scan.name for scan in scans], scores, dict(zip(_OF_SCANS, extras)))
    return sheet, [name for own in keys for name in own]


def by_patient(target: Target, rows: Sheet, patients: Sequence[str]) -> Sheet:
    """The mean of each patient's rows, which are of images or of scans."""
    if unknown := [file for file, patient in zip(rows["file"], patients) if not patient]:
        raise UsageError(
            f"--unit patient needs the patient's id in a DICOM header, which these lack: {listing(unknown, 5)}."
        )
    places = defaultdict(list)
    for place, patient in enumerate(patients):
        places[patient].append(place)
    files, probabilities = rows["file"], np.transpose([rows[f"p_{name}"] for name in target.classes])
    names = ["|".join(files[place] for place in own) for own in places.values()]
    return _sheet(
        target, names, np.array([probabilities[own].mean(0) for own in places.values()]), {"patient": list(places)}
    )


def is_scores_file(path: Path, has_findings: bool) -> bool:
    """Whether a file is just as `predict` writes one, with no note, column or correction added."""
    try:
        with path.open(encoding="utf-8", newline="") as handle:
            if handle.read(len(_HEADER_START)) != _HEADER_START:
                return False
            handle.seek(0)
            header, *lines = csv.reader(handle)
        end = next((-len(own) for own in (_OF_SCANS, _OF_PATIENTS) if tuple(header[-len(own) :]) == own), 0) + len(
            header
        )
        classes, names = tuple(name.removeprefix("p_") for name in header[2:end]), [line[0] for line in lines]
        scores = np.array([line[2:end] for line in lines], float)
        extras = {header[at]: [line[at] for line in lines] for at in range(end, len(header))}
        # Only a model of findings writes probabilities that do not add up to 1.
        targets: list[Target] = [SingleLabel(classes)] if np.allclose(scores.sum(1), 1, atol=1e-4) else []
        targets += [MultiLabel(classes)] if has_findings else []
        return any(_sheet(target, names, scores, extras).to_csv().encode() == path.read_bytes() for target in targets)
    except ValueError, IndexError, csv.Error:
        return False


def _sheet(
    target: Target, names: Sequence[str], probabilities: np.ndarray, extras: Mapping[str, Sequence[object]]
) -> Sheet:
    rows = zip(names, target.decide(probabilities), probabilities.tolist(), *extras.values())
    header = ["file", "predicted", *(f"p_{name}" for name in target.classes), *extras]
    return Sheet(header, [[name, target.name(label), *scores, *more] for name, label, scores, *more in rows])
