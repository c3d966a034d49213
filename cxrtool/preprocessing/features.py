"""A frozen backbone's features for a dataset, cached a shard at a time."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cxrtool import parallel
from cxrtool.backends import loading
from cxrtool.errors import CxrError
from cxrtool.graphs.session import has_cuda
from cxrtool.imaging.alter import altered
from cxrtool.messages import warn_once
from cxrtool.models.weights import Backbone
from cxrtool.networks import Network
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.store.dataset_record import Shard
from cxrtool.store.entry import Entry, build_all
from cxrtool.store.keys import stage_key

if TYPE_CHECKING:
    from cxrtool.models.frozen import Extractor

_GPU_FILE = "gpu.txt"


def runs_on_keras(backbone: Backbone) -> bool:
    """On a GPU. ONNX Runtime is the faster on a CPU, but it can use a GPU only as the package onnxruntime-gpu."""
    return not backbone.spec.is_onnx and loading.has_gpu()


@lru_cache(4)
def frozen_network(extractor: Extractor, on_keras: bool) -> Network:
    if not on_keras:
        return extractor.as_graph()
    with loading.building():
        from cxrtool.backends.network import Compiled
        from cxrtool.models.pretrained import as_keras

        return Compiled(as_keras(extractor)).network()


@dataclass(frozen=True)
class FeatureCache:
    components: ComponentCache
    backbone: Backbone
    grid: int
    patches: float = 1
    copy: int = 0  # The images themselves, or from 1 on, an altered copy of each.
    dtype: ClassVar[type] = np.float32

    def entries(self) -> list[Entry]:
        dataset, preprocessor = self.components.dataset, self.components.preprocessor

        def key(shard: Shard) -> str:
            parameters = (
                preprocessor.modes,
                self.backbone,
                "zones" if preprocessor.zones else self.grid,
                self._variant(shard),
                *([self.patches] if self.patches < 1 else []),
            )
            return stage_key("features", self.components.entry(shard).key, parameters)

        return [Entry(dataset.workspace, f"features-{self.backbone.name}", key(shard)) for shard in dataset.shards]

    @property
    def is_complete(self) -> bool:
        return all(entry.exists() for entry in self.entries())

    @property
    def gpu(self) -> str | None:
        """The one that computed its first shard."""
        entry = self.entries()[0]
        return entry.file(_GPU_FILE).read_text() if _GPU_FILE in entry.files() else None

    def build(self) -> None:
        if not self.is_complete:
            self.components.build()
            shards = self.components.dataset.shards
            build_all({entry: partial(self._write, shard) for entry, shard in zip(self.entries(), shards)})

    def load(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The features at these rows, or all. Any that are missing are computed first."""
        if rows is None:
            first = np.load(self._files[0])
            every = chain.from_iterable(map(np.load, self._files))
            return np.fromiter(every, (first.dtype, first.shape[1]))
        owners, order = np.searchsorted(self._starts, rows, "right") - 1, np.argsort(rows, kind="stable")
        parts = [
            np.load(self._files[owners[own[0]]], mmap_mode="r")[rows[own] - self._starts[owners[own[0]]]]
            for own in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        ]
        return np.concatenate(parts) if (np.diff(rows) >= 0).all() else np.concatenate(parts)[np.argsort(order)]

    @cached_property
    def _files(self) -> list[Path]:
        self.build()
        return [entry.file("features.npy") for entry in self.entries()]

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each shard's first row."""
        return np.cumsum([0, *(shard.count for shard in self.components.dataset.shards)])

    def _write(self, shard: Shard, folder: Path) -> None:
        from cxrtool.models.frozen import Extractor

        preprocessor, weights = self.components.preprocessor, self.backbone.file(self.components.dataset.workspace)
        extractor = Extractor(self.backbone, weights, preprocessor.size, self.grid, preprocessor.zones, self.patches)
        on_keras = runs_on_keras(self.backbone)
        features = frozen_network(extractor, on_keras)(self._inputs(shard))
        if not np.isfinite(features).all():
            raise CxrError(f"The backbone {self.backbone.name} gave features that are not finite. Check its weights.")
        np.save(folder / "features.npy", features.astype(self.dtype))
        if on_keras or has_cuda():
            (folder / _GPU_FILE).write_text(loading.device())
        elif parallel.may_have_gpu() and self.backbone.spec.is_onnx:
            warn_once("An ONNX encoder runs on the CPU, unless onnxruntime-gpu is installed in place of onnxruntime.")

    def _variant(self, shard: Shard) -> object:
        """What sets its inputs apart from those of other caches of the same components."""
        return self.copy

    def _inputs(self, shard: Shard) -> np.ndarray:
        def copied(planes: np.ndarray) -> np.ndarray:
            # Seeded by the pixels alone, so that every backbone sees the same copy, and the zones are cut as it is.
            random = np.random.default_rng([int(shard.pixels, 16), self.copy])
            return np.stack([altered(plane, random) for plane in planes[..., 0]])[..., None]

        preprocessor = self.components.preprocessor
        images = preprocessor.scaled(self.components.modes(shard)[np.arange(shard.count)])
        inputs = preprocessor.with_zones(images, self.components.views(shard) if preprocessor.zones else ())
        if self.copy:
            inputs[..., :1] = preprocessor.scaled(copied(images))
        if self.copy and preprocessor.zones:
            inputs[..., 1:] = copied(inputs[..., 1:])
        return inputs


class PatchCache(FeatureCache):
    """For a grid so fine that its features are larger than the images."""

    dtype = np.float16

    def _variant(self, shard: Shard) -> object:
        return "float16"
