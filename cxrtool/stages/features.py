"""A frozen backbone's features for a dataset, cached a shard at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.models import weights
from cxrtool.models.recipe import Input, prepare
from cxrtool.stages.decompose import Cache
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import key_of
from cxrtool.training import backend

VERSION = 1


@lru_cache(4)
def extractor(name: str, path: Path, size: int, grid: int) -> Any:
    backend.load()
    from cxrtool.models import pretrained
    from cxrtool.training.network import Network

    return Network(pretrained.extractor(name, path, size, grid))


@dataclass(frozen=True)
class Features:
    dataset: Dataset
    input: Input
    backbone: Mapping[str, str]
    grid: int

    def entries(self) -> list[Entry]:
        recipe = VERSION, self.input.record(), self.backbone, self.grid
        kind = f"features-{self.backbone['name']}"
        return [self.dataset.workspace.entry(kind, key_of(shard["pixels"], recipe)) for shard in self.dataset.shards]

    def load(self) -> np.ndarray:
        """Every sample's features, computing those that are missing."""
        entries = self.entries()
        cache = Cache(self.dataset, self.input.method, self.input.size)
        if not all(entry.exists() for entry in entries):
            cache.build()

        def write(shard: int, folder: Path) -> None:
            path = weights.entry(self.dataset.workspace, self.backbone).file(weights.FILE)
            network = extractor(self.backbone["name"], path, self.input.size, self.grid)
            components = cache.rows(self.input.modes, slice(shard, shard + 1))
            np.save(folder / "features.npy", network(prepare(components[np.arange(len(components))], None)))

        build_all({entry: partial(write, shard) for shard, entry in enumerate(entries)})
        return np.concatenate([np.load(entry.file("features.npy")) for entry in entries])
