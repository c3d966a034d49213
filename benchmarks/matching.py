"""The time and memory that ingest needs before it decodes: listing files, reading tables, and labelling.

python -m benchmarks.matching 22400 224000
"""

import gzip
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from cxrtool.sources.choices import Choices
from cxrtool.sources.survey import survey

FINDINGS = [f"Finding {letter}" for letter in "ABCDEFGHIJKLMN"]

# For each layout: a file's path, the table's first columns, and their cells. A patient has three studies.
LAYOUTS = {
    "CheXpert: every file has one name": (
        "train/patient{patient:05}/study{visit}/view1_frontal.jpg",
        "Path,Sex,Age",
        "CheXpert-v1.0/{path},Female,68",
    ),
    "MIMIC: a row for each study": (
        "files/p{part}/p1{patient:07}/s5{row:07}/{row:040x}.jpg",
        "subject_id,study_id",
        "1{patient:07},5{row:07}",
    ),
    "NIH: bare file names": (
        "images_{part}/images/{patient:08}_00{visit}.png",
        "Image Index,Patient ID",
        "{name},{patient}",
    ),
}


def write(folder: Path, layout: str, rows: int) -> None:
    """The files are empty, as nothing here decodes them."""
    path_form, header, row_form = LAYOUTS[layout]
    lines = [",".join([header, *FINDINGS])]
    for row in range(rows):
        numbers = {"row": row, "patient": row // 3 + 1, "visit": row % 3 + 1, "part": 10 + row // 3 % 10}
        path = folder / path_form.format(**numbers)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        cells = row_form.format(path=path.relative_to(folder), name=path.name, **numbers)
        lines.append(",".join([cells, *(("1.0", "0.0", "")[(row + at) % 3] for at in range(len(FINDINGS)))]))
    (folder / "labels.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))


def measure(folder: Path) -> tuple[int, float, float]:
    started = time.perf_counter()
    with ExitStack() as stack:
        found = survey([folder], Choices(label_column=FINDINGS[0], blank="0"), stack)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return len(found.candidates), time.perf_counter() - started, gigabytes


def main() -> None:
    for layout in LAYOUTS:
        for rows in map(int, sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as fresh:
                write(Path(folder), layout, rows)
                labelled, seconds, gigabytes = fresh.submit(measure, Path(folder)).result()
            print(f"{layout}: {labelled:,} of {rows:,} labelled in {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
