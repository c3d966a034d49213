"""A frozen backbone's features for a dataset, cached a shard at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.imaging.alter import altered
from cxrtool.models import weights
from cxrtool.models.recipe import Input, prepare
from cxrtool.stages.decompose import Cache
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import key_of
from cxrtool.training import backend

VERSION = 1  # Also of the altered copies.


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
    copy: int = 0  # The images themselves, or from 1 on, an altered copy of each.

    def entries(self) -> list[Entry]:
        recipe = VERSION, self.input.record(), self.backbone, self.grid, *([self.copy] if self.copy else [])
        kind = f"features-{self.backbone['name']}"
        return [self.dataset.workspace.entry(kind, key_of(shard["pixels"], recipe)) for shard in self.dataset.shards]

    @property
    def cached(self) -> bool:
        return all(entry.exists() for entry in self.entries())

    def load(self) -> np.ndarray:
        """Every sample's features, computing those that are missing."""
        entries = self.entries()
        cache = Cache(self.dataset, self.input.method, self.input.size)
        if not self.cached:
            cache.build()

        def write(shard: int, folder: Path) -> None:
            path = weights.entry(self.dataset.workspace, self.backbone).file(weights.FILE)
            network = extractor(self.backbone["name"], path, self.input.size, self.grid)
            components = cache.rows(self.input.modes, slice(shard, shard + 1))
            images = prepare(components[np.arange(len(components))], None)
            if self.copy:  # Seeded by the pixels alone, so that every backbone sees the same copy.
                random = np.random.default_rng([int(self.dataset.shards[shard]["pixels"], 16), self.copy])
                images = prepare(np.stack([altered(image, random) for image in images[..., 0]])[..., None], None)
            np.save(folder / "features.npy", network(images))

        build_all({entry: partial(write, shard) for shard, entry in enumerate(entries)})
        return np.concatenate([np.load(entry.file("features.npy")) for entry in entries])
