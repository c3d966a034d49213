"""Grad-CAM for any network, at the maps that it pools or flattens."""

import keras
import numpy as np

from cxrtool.errors import CxrError
from cxrtool.training import backend
from cxrtool.training.network import Network


class GradCam:
    """Each activation is weighted by its own gradient (Draelos and Carin, 2020).

    After global pooling that is Grad-CAM exactly, and after flattening it keeps the place that Grad-CAM's mean loses.
    """

    def __init__(self, network: Network) -> None:
        model = network.model
        taps = [
            layer.input
            for layer in model.layers
            if isinstance(layer.input, keras.KerasTensor)
            and layer.input.ndim == 4
            and getattr(layer.output, "ndim", 0) == 2
        ]
        if not taps:
            raise CxrError("--explain needs a network with a pooling or Flatten layer from feature maps to a vector.")
        self._batch_size = network.batch_size
        self._maps = backend.load().compile_forward(keras.Model(model.input, taps))
        self._gradients = backend.load().compile_gradients(keras.Model(taps, model.output))

    def __call__(self, images: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """For each branch, every place's contribution `(N, h, w)` to the weighted sum of the network's outputs."""
        parts = []
        for start in range(0, len(images), self._batch_size):
            batch = slice(start, start + self._batch_size)
            maps = keras.tree.flatten(self._maps(np.ascontiguousarray(images[batch])))
            gradients = self._gradients(maps, weights[batch].astype(np.float32))
            parts.append([(np.asarray(each) * np.asarray(slope)).sum(-1) for each, slope in zip(maps, gradients)])
        return [np.concatenate(branch) for branch in zip(*parts)]
