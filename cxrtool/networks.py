"""What prediction needs of a network, whether ONNX Runtime or Keras runs it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

NO_MAPS = "--explain needs a network with a pooling or Flatten layer from feature maps to a vector."


class Trace(NamedTuple):
    """One pass of some images through a network, which kept the maps that it pools or flattens.

    `contributions(rows, mix)` is Grad-CAM for those of the images: for each of the maps, what every place `(N, h, w)`
    adds to the outputs weighted by `mix`. Each activation is weighted by its own gradient (Draelos and Carin, 2020).
    After global pooling that is Grad-CAM exactly, and after flattening it keeps the place that Grad-CAM's mean loses.
    """

    outputs: np.ndarray
    contributions: Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


class Network(Protocol):
    def __call__(self, images: np.ndarray) -> np.ndarray:
        """From `(N, H, W, C)` to `(N, outputs)`."""

    def traced(self, images: np.ndarray) -> Trace: ...
