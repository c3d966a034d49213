"""A network as a pure function, so that folds share one compiled graph and threads share a fold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np

from cxrtool.backends import loading

_PIXELS_A_BATCH = 2**18


class Graph:
    """A float32 Keras model, compiled once. Each call brings its own values for `variables`."""

    def __init__(self, model: Any, variables: list[Any] | None = None) -> None:
        self.model = model
        self.variables = model.weights if variables is None else variables
        self.forward = loading.backend().compile_forward(model, self.variables)

    @cached_property
    def trunk(self) -> Graph:
        """As far as the layer called `features`."""
        return Graph(keras.Model(self.model.input, self.model.get_layer("features").output), self.variables)

    def network(self, variables: list[Any] | None = None) -> Network:
        """With the values that these variables, or its own, have now."""
        return Network(self, loading.backend().snapshot(self.variables if variables is None else variables))


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph
    weights: list[Any]

    @property
    def batch_size(self) -> int:
        pixels = int(np.prod(self.graph.model.input_shape[1:3]))
        return max(1, _PIXELS_A_BATCH * (8 if loading.gpus() else 1) // pixels)

    @property
    def trunk(self) -> Network:
        return Network(self.graph.trunk, self.weights)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        parts = (images[start : start + self.batch_size] for start in range(0, len(images), self.batch_size))
        outputs = (self.graph.forward(self.weights, np.ascontiguousarray(part, np.float32)) for part in parts)
        return np.concatenate([np.asarray(output) for output in outputs])
