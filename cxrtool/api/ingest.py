import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cxrtool.api.command import command
from cxrtool.api.options import Ingest
from cxrtool.api.outcome import Block, Outcome
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.request import default_name, request_key, unchanged
from cxrtool.messages import count, note, warn
from cxrtool.records import plain
from cxrtool.sources.accounting import LEFT_OUT
from cxrtool.sources.tables.roles import is_view
from cxrtool.sources.vocabulary import is_undecided
from cxrtool.store.dataset import Dataset
from cxrtool.store.dataset_record import DatasetRecord
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet

_MOST_NAMED = 20
_HARMLESS = {"duplicate": "duplicates", "mask": "masks", "version": "versions"}
_LATERAL_VIEWS = {"l", "ll", "rl", "lat", "lateral"}


@dataclass(frozen=True, repr=False)
class IngestedDataset(Outcome, Dataset):
    """A dataset that shows what was read, and how."""

    def blocks(self) -> Iterator[Block]:
        record = self.record
        from_rows = f" from {count(record.rows, 'row')}" if record.rows else ""
        images = (
            f"{count(record.scans, 'scan')} with {count(len(self), 'slice')}"
            if record.scans
            else count(len(self), "image")
        )
        yield (
            f"{self.name}: {images}{from_rows}, {count(record.patients, 'known patient')}, "
            f"{count(len(self.shards), 'shard')} at {self.size} px"
        )
        yield _class_table(record)
        if record.is_multi_label:
            yield f"{count(self.samples['label'].count(''), 'image')} without any of these findings."
        if record.scans and not record.is_labelled_by_scan:
            yield "The slices of some scans differ in their labels, so models learn from each slice's own."
        if (record.tables and not record.is_multi_label) or any(
            each.label != each.went_to for each in record.label_map
        ):
            moves = [[each.label, each.files, each.went_to or "(left out)"] for each in record.label_map]
            yield Sheet(["Original label", "Files", "Went to"], moves)
        yield from record.decisions
        if warning := self.patient_warning():
            yield f"{warning} Give ids with --labels or --patient-pattern."

    def to_dict(self) -> dict[str, Any]:
        record, apart = self.record, {"no file": "rows_without_file", **_HARMLESS}
        return {
            "dataset": self.name,
            "classes": {name: own.images for name, own in record.counts.items()},
            "multi_label": record.is_multi_label,
            "images": len(self),
            "scans": record.scans,
            "patients": record.patients,
            "rejected": plain([each for each in record.left_out if each.kind not in apart]),
            **{key: [each.file for each in record.left_out if each.kind == kind] for kind, key in apart.items()},
            "decisions": list(record.decisions),
            "counts": plain(record.counts),
            "label_map": plain(record.label_map),
            "rows": record.rows,
        }


@command
def ingest(options: Ingest) -> IngestedDataset:
    """
    Returns
    -------
    IngestedDataset
        It has `name`, `classes`, `labels`, `samples` and `images()`.

    Examples
    --------
    >>> dataset = cxrtool.ingest("images.zip", labels="labels.csv")
    """
    workspace = Workspace.open(options.workspace)
    dataset = ingest_into(workspace, options.reading, options.name or default_name(options.reading))
    _name_left_out(dataset.record)
    _warn_of_doubts(dataset.record)
    _warn_of_laterals(dataset)
    return IngestedDataset(workspace, dataset.name, dataset.key)


def ingest_into(workspace: Workspace, options: IngestOptions, name: str) -> Dataset:
    request = request_key(options)
    if not unchanged(workspace, name, request):
        from cxrtool.ingestion.building import build_dataset
        from cxrtool.runs.outdated import retire_corrected

        # Runs go first, so that no interruption leaves the new labels under this name beside runs on the old.
        if dataset := build_dataset(workspace, options, name, request, before_naming=retire_corrected):
            return dataset
    note(f"{name} is up to date: nothing has changed since it was ingested.")
    return Dataset.named(workspace, name)


def _class_table(record: DatasetRecord) -> Sheet:
    counts = record.counts.values()
    columns: dict[str, list[Any]] = {"Finding" if record.is_multi_label else "Class": list(record.counts)}
    if record.scans:
        columns["Scans"] = [each.scans for each in counts]
    columns["Slices" if record.scans else "Images"] = [each.images for each in counts]
    columns["Patients"] = [each.patients for each in counts]
    if record.is_multi_label:
        columns["Images where it is ignored"] = [each.ignored for each in counts]
    elif not record.scans:
        columns["In balanced shards"] = [each.balanced for each in counts]
        columns["In surplus shards"] = [each.images - each.balanced for each in counts]
    return Sheet(list(columns), list(zip(*columns.values())))


def _name_left_out(record: DatasetRecord) -> None:
    by_kind = defaultdict(list)
    for each in record.left_out:
        by_kind[each.kind].append(f"\n  {each.file}: {each.reason}")
    for kind, lines in by_kind.items():
        most = 3 if kind in (*_HARMLESS, "view", "reformat", "blank slice") else _MOST_NAMED
        rest = f"\n  and {len(lines) - most:,} more; --json lists them" if len(lines) > most else ""
        note(f"Left out {len(lines):,} {LEFT_OUT[kind]}:{''.join(lines[:most])}{rest}")


def _warn_of_doubts(record: DatasetRecord) -> None:
    for caution in record.cautions:
        warn(caution)
    for label in dict.fromkeys(each.went_to for each in record.label_map if each.went_to):
        if label not in record.counts:
            warn(
                f"No image has the finding {label!r}."
                if record.is_multi_label
                else f"No image of the class {label!r} is left."
            )
        elif is_undecided(label):
            warn(f"{label!r} is a class here. If it only means that a label is missing, leave it out with --classes.")


def _warn_of_laterals(dataset: Dataset) -> None:
    """A hospital's export has them beside the frontal films, under the same label."""
    for column in filter(is_view, dataset.columns):
        laterals = [view for view in dataset.columns[column] if view.lower() in _LATERAL_VIEWS]
        if 0 < len(laterals) < len(dataset):
            condition = f"{column}!={','.join(sorted(set(laterals)))}"
            warn(
                f"The dataset has {count(len(laterals), 'lateral view')} among its other images. "
                f"To leave such views out, add: --where {shlex.quote(condition)}"
            )
