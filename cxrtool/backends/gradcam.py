"""Grad-CAM for any network, at the maps that it pools or flattens."""

import keras
import numpy as np

from cxrtool.backends import loading
from cxrtool.backends.network import Graph, Network
from cxrtool.errors import CxrError


class GradCam:
    """Each activation is weighted by its own gradient (Draelos and Carin, 2020).

    After global pooling that is Grad-CAM exactly, and after flattening it keeps the place that Grad-CAM's mean loses.
    """

    def __init__(self, graph: Graph) -> None:
        model = graph.model
        taps = [
            layer.input
            for layer in model.layers
            if isinstance(layer.input, keras.KerasTensor)
            and layer.input.ndim == 4
            and getattr(layer.output, "ndim", 0) == 2
        ]
        if not taps:
            raise CxrError("--explain needs a network with a pooling or Flatten layer from feature maps to a vector.")
        self._maps = loading.backend().compile_forward(keras.Model(model.input, taps), graph.variables)
        self._gradients = loading.backend().compile_gradients(keras.Model(taps, model.output), graph.variables)

    def __call__(self, network: Network, images: np.ndarray, mix: np.ndarray) -> list[np.ndarray]:
        """For each branch, every place's contribution `(N, h, w)` to the weighted sum of the network's outputs."""
        parts = []
        for start in range(0, len(images), network.batch_size):
            batch = slice(start, start + network.batch_size)
            maps = keras.tree.flatten(self._maps(network.weights, np.ascontiguousarray(images[batch])))
            gradients = self._gradients(network.weights, maps, mix[batch].astype(np.float32))
            parts.append([(np.asarray(each) * np.asarray(slope)).sum(-1) for each, slope in zip(maps, gradients)])
        return [np.concatenate(branch) for branch in zip(*parts)]
