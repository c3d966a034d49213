"""An ingested dataset: its shards, and a row for each sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError, Damaged, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.messages import listing
from cxrtool.store.entry import Entry
from cxrtool.store.shards import SHARD_FILE, Rows
from cxrtool.store.workspace import Workspace


@dataclass(frozen=True)
class Dataset:
    """`samples` maps each field to a value per image, and `columns` does the same for the label table's others."""

    workspace: Workspace
    name: str
    key: str

    @classmethod
    def named(cls, workspace: Workspace, name: str | None) -> Dataset:
        if name is None:
            known = workspace.names("datasets").all()
            if not known and (damaged := workspace.names("datasets").damaged()):
                raise Damaged(f"There is no sound dataset in {workspace.root}: {damaged[0]} is damaged.")
            if not known:
                raise CxrError(f"There is no dataset in {workspace.root}. Make one with: cxrtool ingest FOLDER")
            if len(known) > 1:
                raise UsageError(f"There are several datasets: {listing(known)}. Choose one with --dataset.")
            (name,) = known
        return cls(workspace, name, workspace.names("datasets").require(name)["key"])

    @classmethod
    def all(cls, workspace: Workspace) -> list[Dataset]:
        return [cls(workspace, name, record["key"]) for name, record in workspace.names("datasets").all().items()]

    @cached_property
    def record(self) -> dict[str, Any]:
        return self._json("dataset.json")

    @cached_property
    def samples(self) -> dict[str, list[Any]]:
        return self._json("samples.json")

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return self._json("columns.json")

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    @property
    def size(self) -> int:
        return int(self.record["size"])

    @property
    def shards(self) -> list[dict[str, Any]]:
        """Each has a `key`, a `count`, whether it is `balanced`, and in `pixels` a hash of its images alone."""
        return list(self.record["shards"])

    # Format 1 does not require the next three in a record.
    @property
    def decisions(self) -> list[str]:
        """Sentences on where the labels and the patient ids came from."""
        return list(self.record.get("decisions", ()))

    @property
    def cautions(self) -> list[str]:
        """Sentences on pixels that were not what their headers declared."""
        return list(self.record.get("cautions", ()))

    @property
    def has_ct_slices(self) -> bool:
        """Whether the CT window had any effect."""
        return bool(self.record.get("ct_slices", "DICOM" in self.samples["format"]))

    @property
    def patient_warning(self) -> str:
        """Empty when every image has a patient id."""
        risk = "so one patient's images can be in both training and test."
        if not self.record["patients"]:
            return f"There are no patient ids: the split is by image, {risk}"
        unknown = [f"{own['unknown']:,} of {name}" for name, own in self.record["counts"].items() if own["unknown"]]
        return (
            f"Some images have no patient id ({listing(unknown)}): for them the split is by image, {risk}"
            if unknown
            else ""
        )

    @property
    def origins(self) -> list[Path]:
        """Where its sources were."""
        return [Path(origin) for origin in self.record["origins"].values()]

    @property
    def is_replaced(self) -> bool:
        """Whether its name has since been given to other images or labels."""
        current = self.workspace.names("datasets").get(self.name)
        if current is None or current["key"] == self.key:
            return False
        return bool(Dataset(self.workspace, self.name, current["key"]).record["content"] != self.record["content"])

    @cached_property
    def labels(self) -> np.ndarray:
        """Each sample's index into `classes`."""
        index = {name: position for position, name in enumerate(self.classes)}
        return np.array([index[label] for label in self.samples["label"]])

    def __len__(self) -> int:
        return sum(shard["count"] for shard in self.shards)

    def images(self, rows: Any = None) -> np.ndarray:
        """Float32 `(N, size, size)` in 0..1: the samples at `rows`, or all."""
        chosen = np.arange(len(self._pixels))[slice(None) if rows is None else rows]
        return to_float(self._pixels[np.atleast_1d(chosen)][..., 0])

    def shard_images(self, shard: dict[str, Any]) -> np.ndarray:
        return to_float(self.shard_pixels(shard))

    def shard_pixels(self, shard: dict[str, Any]) -> np.ndarray:
        """As they are stored, in 8 or 16 bits."""
        return self._rows([shard])[np.arange(shard["count"])][..., 0]

    def map_images(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A small array for every image, made on every core."""
        parts = parallel.thread_map(lambda shard: list(map(function, self.shard_images(shard))), self.shards, ahead=1)
        results = chain.from_iterable(parts)
        first = next(results)
        return np.fromiter(chain([first], results), (first.dtype, first.shape), len(self))

    def entries(self) -> Iterator[Entry]:
        """All that it is stored in, its record first."""
        yield self.workspace.entry("datasets", self.key)
        yield from (self.workspace.entry("shards", shard["key"]) for shard in self.shards)

    @cached_property
    def _pixels(self) -> Rows:
        return self._rows(self.shards)

    def _rows(self, shards: list[dict[str, Any]]) -> Rows:
        return Rows([self.workspace.entry("shards", shard["key"]).file(SHARD_FILE) for shard in shards], ["images"])

    def _json(self, name: str) -> dict[str, Any]:
        value: dict[str, Any] = self.workspace.entry("datasets", self.key).json(name)
        return value


def load_dataset(name: str | None = None, workspace: str | Path | None = None) -> Dataset:
    """A dataset of the workspace. The name may be left out when there is one."""
    return Dataset.named(Workspace.open(workspace), name)
