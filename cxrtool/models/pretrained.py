"""A pretrained backbone as a Keras model: under a new last layer for fine-tuning, or frozen, for a GPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from cxrtool.models import layers as own_layers  # noqa: F401 (Registers them.)
from cxrtool.models.frozen import Extractor
from cxrtool.models.weights import Backbone


def as_keras(extractor: Extractor) -> Any:
    inputs = keras.Input(extractor.shape, name="images")
    return keras.Model(inputs, extractor.features(inputs, _layer), name=extractor.backbone.name)


def build(
    shape: tuple[int, ...], classes: int, *, source: Backbone, weights: Path, grid: int, dropout: float, finetune: bool
) -> Any:
    base = as_keras(Extractor(source, weights, shape[0], grid))
    x = layers.Dropout(dropout, name="dropout")(base.output)
    return keras.Model(base.input, layers.Dense(classes, kernel_initializer="zeros", name="logits")(x), name=base.name)


def _layer(kind: str, inputs: Any, weights: Sequence[np.ndarray] = (), **config: Any) -> Any:
    layer = (keras.saving.get_registered_object(kind) or getattr(layers, kind))(**config)
    output = layer(inputs)
    layer.set_weights(weights)
    return output
