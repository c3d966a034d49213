from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cxrtool.cli import common

if TYPE_CHECKING:
    from cxrtool.store.dataset import Dataset

_MOST_NAMED = 20
_HARMLESS = ("mask", "duplicate", "version")


@common.command
@click.argument("sources", nargs=-1, type=Path, metavar="[SOURCE]...")
@click.option("--name", help="The dataset's name. [default: its source's]")
@common.list_option("--classes", "Keep only these classes.")
@click.option("--per-class", metavar="N|min", help="Keep at most this many images of each class.")
@click.option("--size", default=256, show_default=True, help="The stored images' side, in pixels.")
@click.option(
    "--labels", multiple=True, metavar="TABLE", help="A CSV, TSV, text or xlsx table, on disk or inside a source."
)
@click.option("--file-column", metavar="COL", help="The table's column of file names.")
@click.option("--label-column", metavar="COL", help="The table's column of labels.")
@click.option("--patient-column", metavar="COL", help="The table's column of patient ids.")
@click.option("--where", multiple=True, metavar="COL=A,B", help="Keep only these rows. Also COL!=A.")
@click.option("--map", multiple=True, metavar="OLD=NEW", help="Rename or merge labels. * stands for any text.")
@click.option("--blank", metavar="LABEL", help="The label of rows whose label is blank. [default: leave them out]")
@click.option("--label-pattern", metavar="REGEX", help="Finds the label in a file's name or path.")
@click.option("--folder-labels", is_flag=True, help="The folders are the classes, whatever their names and tables say.")
@click.option("--patient-pattern", metavar="REGEX", help="Finds the patient id in a file's name or path.")
@click.option("--separate-patients", is_flag=True, help="Equal ids in different sources are different people.")
@click.option("--window", default="lung", metavar="lung|file|C,W", help="The CT window. [default: lung]")
@click.option("--skip-bad", is_flag=True, help="Go on even if over a tenth of a class is unreadable.")
def ingest(
    sources: tuple[Path, ...],
    name: str | None,
    per_class: str | None,
    size: int,
    window: str,
    skip_bad: bool,
    **choices: Any,
) -> None:
    """Read folders, archives and tables into balanced shards.

    With no SOURCE it reads data/, which holds one folder per class.
    """
    from cxrtool.imaging.formats import parse_window
    from cxrtool.sources.choices import Choices
    from cxrtool.stages import ingest as stage

    request = stage.Request(
        sources or [Path("data")], Choices(**choices), size, per_class, skip_bad, parse_window(window)
    )
    show(stage.ingest(common.workspace(), request, name))


def show(dataset: Dataset) -> None:
    from cxrtool.messages import count, warn
    from cxrtool.sources.vocabulary import is_undecided

    record = dataset.record
    _name_left_out(record["left_out"])
    counts = record["counts"]
    for caution in dataset.cautions:
        warn(caution)
    for label in dict.fromkeys(each["class"] for each in record["label_map"] if each["class"]):
        if label not in counts:
            warn(f"No image of the class {label!r} is left.")
        elif is_undecided(label):
            warn(f"{label!r} is a class here. If it only means that a label is missing, leave it out with --classes.")
    result = {
        "dataset": dataset.name,
        "classes": {label: own["images"] for label, own in counts.items()},
        "patients": record["patients"],
        "rejected": [each for each in record["left_out"] if each["kind"] not in (*_HARMLESS, "no file")],
        "rows_without_file": [each["file"] for each in record["left_out"] if each["kind"] == "no file"],
        "duplicates": [each["file"] for each in record["left_out"] if each["kind"] == "duplicate"],
        "masks": [each["file"] for each in record["left_out"] if each["kind"] == "mask"],
        "versions": [each["file"] for each in record["left_out"] if each["kind"] == "version"],
        "decisions": dataset.decisions,
        **{part: record[part] for part in ("counts", "label_map", "rows")},
    }
    rows = [
        [label, own["images"], own["patients"], own["balanced"], own["images"] - own["balanced"]]
        for label, own in counts.items()
    ]
    moves = [[each["label"], each["files"], each["class"] or "(left out)"] for each in record["label_map"]]
    from_rows = f" from {count(record['rows'], 'row')}" if record["rows"] else ""
    common.emit(
        result,
        f"{dataset.name}: {count(len(dataset), 'image')}{from_rows}, {count(record['patients'], 'known patient')}, "
        f"{count(len(dataset.shards), 'shard')} at {dataset.size} px\n",
        common.table(["Class", "Images", "Patients", "In balanced shards", "In surplus shards"], rows),
        "\n" + common.table(["Original label", "Files", "Went to"], moves)
        if record["tables"] or any(label != went for label, _, went in moves)
        else "",
        "\n" + "\n".join(dataset.decisions),
        f"{dataset.patient_warning} Give ids with --labels or --patient-pattern." if dataset.patient_warning else "",
    )


def _name_left_out(left_out: list[dict[str, str]]) -> None:
    from cxrtool.messages import note
    from cxrtool.sources.survey import LEFT_OUT

    by_kind = defaultdict(list)
    for each in left_out:
        by_kind[each["kind"]].append(f"\n  {each['file']}: {each['reason']}")
    for kind, lines in by_kind.items():
        most = 3 if kind in _HARMLESS else _MOST_NAMED
        rest = f"\n  and {len(lines) - most:,} more; --json lists them" if len(lines) > most else ""
        note(f"Left out {len(lines):,} {LEFT_OUT[kind]}:{''.join(lines[:most])}{rest}")
