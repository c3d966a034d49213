"""A dataset's decomposition, cached a shard at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cxrtool.decompositions.apply import decomposer
from cxrtool.decompositions.table import Method
from cxrtool.imaging.resize import to_squares
from cxrtool.messages import progress
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import key_of
from cxrtool.store.shards import SHARD_FILE, Rows, write_shard


@dataclass(frozen=True)
class Cache:
    dataset: Dataset
    method: Method
    size: int

    def entries(self, shards: slice = slice(None)) -> list[Entry]:
        kind = f"components-{'own' if self.method.plugin else self.method.name}-{self.size}"
        record, workspace = self.method.record(), self.dataset.workspace
        return [workspace.entry(kind, key_of(shard["pixels"], record)) for shard in self.dataset.shards[shards]]

    def build(self) -> int:
        """Make the shards that are missing, and return how many images this call decomposed."""
        missing = {entry: shard for entry, shard in zip(self.entries(), self.dataset.shards) if not entry.exists()}
        if not missing:
            return 0
        total = sum(shard["count"] for shard in missing.values())
        with progress(f"Decomposing ({self.method.name})", total) as bar, decomposer(self.method, bar.update) as apply:

            def write(shard: dict[str, Any], folder: Path) -> None:
                components = apply(to_squares(self.dataset.shard_images(shard), self.size))
                write_shard(folder, **{f"mode{at + 1}": components[..., at] for at in range(components.shape[-1])})

            built = build_all({entry: partial(write, shard) for entry, shard in missing.items()})
        return sum(missing[entry]["count"] for entry in built)

    def rows(self, modes: Sequence[int], shards: slice = slice(None)) -> Rows:
        return Rows([entry.file(SHARD_FILE) for entry in self.entries(shards)], [f"mode{mode}" for mode in modes])
