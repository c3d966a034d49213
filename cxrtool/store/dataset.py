"""An ingested dataset: its shards, and a row for each image."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError, Damaged, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.messages import listing
from cxrtool.sources import findings
from cxrtool.store.dataset_record import UNUSED, DatasetRecord, Samples, Shard
from cxrtool.store.entry import Entry
from cxrtool.store.handle import Handle
from cxrtool.store.names import NamedRecord, Names
from cxrtool.store.shards import SHARD_FILE, Rows
from cxrtool.store.workspace import Workspace


class DatasetName(NamedRecord, frozen=True, kw_only=True):
    key: str
    request: str  # The key of the ingest command and its sources.


class DatasetReference(NamedTuple):
    name: str
    key: str


@dataclass(frozen=True)
class Dataset(Handle):
    workspace: Workspace
    name: str
    key: str

    @staticmethod
    def names(workspace: Workspace) -> Names[DatasetName]:
        return Names(workspace.root / "datasets", DatasetName, "ingest")

    @classmethod
    def named(cls, workspace: Workspace, name: str | None, besides: str | None = None) -> Dataset:
        """Without a name it is the only dataset, or the only one besides that."""
        names = cls.names(workspace)
        if name is None:
            known = list(names.all())
            if not known and (damaged := names.damaged()):
                raise Damaged(f"There is no usable dataset in {workspace.root}: {damaged[0]} is damaged.")
            if not known:
                raise CxrError(f"There is no dataset in {workspace.root}. Make one with: cxrtool ingest FOLDER")
            name, *others = [each for each in known if each != besides] or known
            if others:
                raise UsageError(f"There are several datasets: {listing(known)}. Choose one with --dataset.")
        return cls(workspace, name, names.require(name).key)

    @classmethod
    def all(cls, workspace: Workspace) -> list[Dataset]:
        return [cls(workspace, name, record.key) for name, record in cls.names(workspace).all().items()]

    @property
    def reference(self) -> DatasetReference:
        return DatasetReference(self.name, self.key)

    @property
    def entry(self) -> Entry:
        return Entry(self.workspace, "datasets", self.key)

    @cached_property
    def record(self) -> DatasetRecord:
        return self.entry.read("dataset.json", DatasetRecord)

    @cached_property
    def samples(self) -> Samples:
        return self.entry.read("samples.json", Samples)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The label table's other columns, with a value for every image."""
        return self.entry.read("columns.json", dict[str, list[str]])

    @property
    def classes(self) -> list[str]:
        return list(self.record.classes)

    @property
    def size(self) -> int:
        return self.record.size

    @property
    def shards(self) -> list[Shard]:
        return self.record.shards

    @property
    def has_ct_slices(self) -> bool:
        """Whether the CT window had any effect."""
        return "DICOM" in self.samples["format"] if self.record.ct_slices is None else self.record.ct_slices > 0

    def patient_warning(self, classes: Sequence[str] = ()) -> str:
        """Empty when every image of these classes, or of all, has a patient id."""
        risk = f"the split is by {self.record.smallest_unit}, so one patient's images can be in both training and test."
        if not self.record.patients:
            return f"There are no patient ids: {risk}"
        counts = self.record.counts
        unknown = [f"{counts[name].unknown:,} of {name}" for name in classes or counts if counts[name].unknown]
        if self.record.is_multi_label and (without := self.samples["patient"].count("")):
            unknown = [f"{without:,} in all"]
        if unknown:
            return f"Some images have no patient id ({listing(unknown)}): for them {risk}"
        return ""

    @property
    def origins(self) -> list[Path]:
        """Where its sources were."""
        return [Path(origin) for origin in self.record.origins.values()]

    @property
    def is_replaced(self) -> bool:
        """Whether its name has since been given to other images or labels."""
        current = self.names(self.workspace).get(self.name)
        if current is None or current.key == self.key:
            return False
        return Dataset(self.workspace, self.name, current.key).record.content != self.record.content

    @cached_property
    def labels(self) -> np.ndarray:
        """Each image's index into `classes`. With several findings it is `(N, classes)`: 1, 0, or -1 where ignored."""
        index = {name: position for position, name in enumerate(self.classes)}
        if not self.record.is_multi_label:
            return np.array([index[label] for label in self.samples["label"]])
        labels = np.zeros((len(self), len(index)), np.int8)
        for value, texts in ((1, self.samples["label"]), (UNUSED, self.samples["ignored"])):
            for row, text in enumerate(texts):
                for name in findings.parted(text):
                    labels[row, index[name]] = value
        return labels

    @cached_property
    def scans(self) -> np.ndarray:
        """For each image, the row of its scan's first slice. Where there are no scans, that is its own row."""
        if not self.record.scans:
            return np.arange(len(self))
        first: dict[str, int] = {}
        return np.array([first.setdefault(name, row) for row, name in enumerate(self.samples["scan"])])

    def __len__(self) -> int:
        return sum(shard.count for shard in self.shards)

    def images(self, rows: Any = None) -> np.ndarray:
        """Float32 `(N, size, size)` in 0..1: the images at `rows`, or all."""
        chosen = np.arange(len(self._pixels))[slice(None) if rows is None else rows]
        return to_float(self._pixels[np.atleast_1d(chosen)][..., 0])

    def shard_images(self, shard: Shard) -> np.ndarray:
        return to_float(self.shard_pixels(shard))

    def shard_pixels(self, shard: Shard) -> np.ndarray:
        """As they are stored, in 8 or 16 bits."""
        return self._rows([shard])[np.arange(shard.count)][..., 0]

    def map_images(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A small array for every image, made on every core."""
        parts = parallel.thread_map(lambda shard: list(map(function, self.shard_images(shard))), self.shards, ahead=1)
        results = chain.from_iterable(parts)
        first = next(results)
        return np.fromiter(chain([first], results), (first.dtype, first.shape), len(self))

    def entries(self) -> Iterator[Entry]:
        """All that it is stored in, its record first."""
        yield self.entry
        yield from map(self._shard_entry, self.shards)

    @cached_property
    def _pixels(self) -> Rows:
        return self._rows(self.shards)

    def _rows(self, shards: list[Shard]) -> Rows:
        return Rows([self._shard_entry(shard).file(SHARD_FILE) for shard in shards], ["images"])

    def _shard_entry(self, shard: Shard) -> Entry:
        return Entry(self.workspace, "shards", shard.key)


def load_dataset(name: str | None = None, workspace: str | Path | None = None) -> Dataset:
    """Open a dataset that `ingest` made.

    Parameters
    ----------
    name
        The dataset's name. It may be left out when the workspace has one dataset.
    workspace
        The study's folder. By default it is CXRTOOL_WORKSPACE, or else `work`.

    Returns
    -------
    Dataset
        It has `images()`, `labels`, `classes` and `samples`, and may be shared by threads and forked processes.

    Examples
    --------
    >>> dataset = cxrtool.load_dataset("a")
    >>> images, files = dataset.images(), dataset.samples["file"]
    """
    return Dataset.named(Workspace.open(workspace), name)
