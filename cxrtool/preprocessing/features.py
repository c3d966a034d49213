"""A frozen backbone's features for a dataset, cached a shard at a time."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cxrtool.backends import loading
from cxrtool.imaging.alter import altered
from cxrtool.models.weights import Backbone
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.store.dataset_record import Shard
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import stage_key

if TYPE_CHECKING:
    from cxrtool.backends.network import Network


def extractor(name: str, weights: Path, size: int, grid: int) -> Network:
    with loading.building():
        return _extractor(name, weights, size, grid)


@lru_cache(4)
def _extractor(name: str, weights: Path, size: int, grid: int) -> Network:
    from cxrtool.backends.network import Graph
    from cxrtool.models import pretrained

    return Graph(pretrained.extractor(name, weights, size, grid)).network()


@dataclass(frozen=True)
class FeatureCache:
    components: ComponentCache
    backbone: Backbone
    grid: int
    copy: int = 0  # The images themselves, or from 1 on, an altered copy of each.

    def entries(self) -> list[Entry]:
        dataset, kind = self.components.dataset, f"features-{self.backbone.name}"
        parameters = self.components.preprocessor.modes, self.backbone, self.grid, self.copy
        keys = (stage_key("features", self.components.entry(shard).key, parameters) for shard in dataset.shards)
        return [Entry(dataset.workspace, kind, key) for key in keys]

    @property
    def is_complete(self) -> bool:
        return all(entry.exists() for entry in self.entries())

    def load(self) -> np.ndarray:
        """Every image's features, computing those that are missing."""
        entries, shards = self.entries(), self.components.dataset.shards
        if not self.is_complete:
            self.components.build()
            build_all({entry: partial(self._write, shard) for entry, shard in zip(entries, shards)})
        return np.concatenate([np.load(entry.file("features.npy")) for entry in entries])

    def _write(self, shard: Shard, folder: Path) -> None:
        preprocessor, workspace = self.components.preprocessor, self.components.dataset.workspace
        network = extractor(self.backbone.name, self.backbone.file(workspace), preprocessor.size, self.grid)
        images = preprocessor.scaled(self.components.modes(shard)[np.arange(shard.count)])
        if self.copy:  # Seeded by the pixels alone, so that every backbone sees the same copy.
            random = np.random.default_rng([int(shard.pixels, 16), self.copy])
            images = preprocessor.scaled(np.stack([altered(image, random) for image in images[..., 0]])[..., None])
        np.save(folder / "features.npy", network(images))
