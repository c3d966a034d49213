"""A frozen backbone's features for a sample of a dataset's images, as another machine might have exposed them."""

import math

import numpy as np

from cxrtool.imaging.alter import exposed
from cxrtool.preprocessing.features import FeatureCache
from cxrtool.store.dataset_record import Shard

_SAMPLE = 500


class ExposureCache(FeatureCache):
    def rows(self) -> np.ndarray:
        """The dataset's row for each row of features."""
        shards = self.components.dataset.shards
        return np.concatenate([start + self._sample(shard) for start, shard in zip(self._starts, shards)])

    def _variant(self, shard: Shard) -> object:
        return "exposed", len(self._sample(shard))

    def _inputs(self, shard: Shard) -> np.ndarray:
        preprocessor, sample = self.components.preprocessor, self._sample(shard)
        images, views = self.components.dataset.shard_images(shard), self.components.views(shard)
        random = np.random.default_rng(int(shard.pixels, 16))
        changed = np.stack([exposed(images[at], random) for at in sample])
        with preprocessor.preparing() as prepare:
            return preprocessor.network_input(prepare(changed, [views[at] for at in sample if views]))

    def _sample(self, shard: Shard) -> np.ndarray:
        number = math.ceil(shard.count * _SAMPLE / len(self.components.dataset))
        return np.sort(np.random.default_rng(0).permutation(shard.count)[:number])
