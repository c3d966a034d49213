"""A network's input for any rows of a dataset, from memory when it fits and from the store when not."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from cxrtool.backends import loading
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.preprocessing.records import Normalisation
from cxrtool.store.shards import in_batches

_MOST_RESIDENT_BYTES = 400 * 2**20
_MOST_DEVICE_BYTES = 2 * 2**30
_MOST_MEASURED = 4096


class Examples:
    def __init__(self, components: ComponentCache, preprocessor: Preprocessor) -> None:
        self.preprocessor = preprocessor
        self._modes = replace(components, preprocessor=preprocessor).modes()

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.preprocessor.scaled(self._modes[rows])

    def normalised_by(self, rows: np.ndarray) -> Examples:
        """By each mode's mean and standard deviation over the rows, or an even sample of many."""
        height, width, channels = self._modes.shape
        sample = rows[:: -(-len(rows) // _MOST_MEASURED)]
        moments = np.zeros((2, channels))
        for batch in in_batches(sample, 128):
            planes = np.moveaxis(self._modes[batch], -1, 0).reshape(channels, -1).astype(float)
            moments += [planes.sum(1), np.einsum("cp,cp->c", planes, planes)]
        mean, square = moments / (len(sample) * height * width)
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        normalisation = Normalisation(mean.tolist(), np.where(deviation > 1e-6, deviation, 1).tolist())
        normalised = copy(self)
        normalised.preprocessor = replace(self.preprocessor, normalisation=normalisation)
        return normalised

    def reader(self, rows: np.ndarray, on_gpu: bool) -> Callable[[np.ndarray], Any]:
        """A function from positions in `rows` to their images."""
        if self._modes.bytes_for(len(rows)) > (_MOST_DEVICE_BYTES if on_gpu else _MOST_RESIDENT_BYTES):
            return lambda positions: self[rows[positions]]
        resident = np.empty((len(rows), *self[rows[:1]].shape[1:]), np.float32)
        for positions in in_batches(np.arange(len(rows)), 128):
            resident[positions] = self[rows[positions]]
        if not on_gpu:
            return resident.__getitem__
        return loading.backend().on_device(resident)

    def through(self, network: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        return np.concatenate([network(self[batch]) for batch in in_batches(rows, 256)])
