"""Le's depthwise separable CNN. Its softmax only trains it: the deep SVM then takes the layer `features`."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from cxrtool.models.layers import batch_norm


def build(shape: tuple[int, ...], classes: int, *, widths: Sequence[int], dropout: float) -> Any:
    images = keras.Input(shape, name="images")
    x = layers.Conv2D(widths[0], 3, 2, "same", use_bias=False, name="stem")(images)
    x = layers.ReLU(name="stem_relu")(batch_norm("stem_norm")(x))
    for block, width in enumerate(widths, 1):
        if block > 1:
            x = layers.MaxPooling2D(name=f"block{block}_pool")(x)
        for name in (f"block{block}_conv1", f"block{block}_conv2"):
            x = layers.SeparableConv2D(width, 3, padding="same", use_bias=False, name=name)(x)
            x = layers.ReLU(name=f"{name}_relu")(batch_norm(f"{name}_norm")(x))
    x = layers.GlobalAveragePooling2D(name="features")(x)
    x = layers.Dropout(dropout, name="dropout")(x)
    return keras.Model(images, layers.Dense(classes, name="logits")(x), name="dws")
