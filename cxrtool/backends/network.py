"""A Keras network as a pure function, so that folds share one compiled model and threads share a fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np

from cxrtool.backends import loading
from cxrtool.errors import CxrError
from cxrtool.networks import NO_MAPS, Trace

_PIXELS_A_BATCH = 2**18


class Compiled:
    """A float32 Keras model, compiled once. Each call brings its own values for `variables`."""

    def __init__(self, model: Any, variables: list[Any] | None = None) -> None:
        self.model = model
        self.variables = model.weights if variables is None else variables
        self.forward = loading.backend().compile_forward(model, self.variables)

    @cached_property
    def trunk(self) -> Compiled:
        """As far as the layer called `features`."""
        return Compiled(keras.Model(self.model.input, self.model.get_layer("features").output), self.variables)

    @cached_property
    def halves(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """From images to the maps that it pools or flattens, and from those to the gradients by them."""
        model, backend = self.model, loading.backend()
        maps = [
            layer.input
            for layer in model.layers
            if isinstance(layer.input, keras.KerasTensor)
            and layer.input.ndim == 4
            and getattr(layer.output, "ndim", 0) == 2
        ]
        if not maps:
            raise CxrError(NO_MAPS)
        return (
            backend.compile_forward(keras.Model(model.input, maps), self.variables),
            backend.compile_gradients(keras.Model(maps, model.output), self.variables),
        )

    def network(self, variables: list[Any] | None = None) -> KerasNetwork:
        """With the values that these variables, or its own, have now."""
        return KerasNetwork(self, loading.backend().snapshot(self.variables if variables is None else variables))


@dataclass(frozen=True, eq=False)
class KerasNetwork:
    compiled: Compiled
    weights: list[Any]

    @property
    def trunk(self) -> KerasNetwork:
        return KerasNetwork(self.compiled.trunk, self.weights)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        outputs = [self.compiled.forward(self.weights, batch) for batch in self._batches(images)]
        return np.concatenate([np.asarray(each) for each in outputs])[: len(images)]

    def traced(self, images: np.ndarray) -> Trace:
        to_maps, to_gradients = self.compiled.halves

        def contributions(rows: np.ndarray, mix: np.ndarray) -> list[np.ndarray]:
            parts = []
            for batch, own_mix in zip(self._batches(images[rows]), self._batches(mix)):
                maps = keras.tree.flatten(to_maps(self.weights, batch))
                slopes = to_gradients(self.weights, maps, own_mix)
                parts.append([(np.asarray(each) * np.asarray(slope)).sum(-1) for each, slope in zip(maps, slopes)])
            return [np.concatenate(branch)[: len(rows)] for branch in zip(*parts)]

        return Trace(self(images), contributions)

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """On a GPU the last is filled up, as each new shape would be compiled and tuned again."""
        pixels, on_gpu = int(np.prod(self.compiled.model.input_shape[1:3])), bool(loading.gpus())
        size = min(256, max(1, 8 * _PIXELS_A_BATCH // pixels)) if on_gpu else max(1, _PIXELS_A_BATCH // pixels)
        for start in range(0, len(rows), size):
            batch = np.ascontiguousarray(rows[start : start + size], np.float32)
            yield np.resize(batch, (size, *batch.shape[1:])) if on_gpu and len(batch) < size else batch
