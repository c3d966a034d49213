"""George's GrayVIC: a small VGG for grayscale images."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from cxrtool.models.layers import batch_norm


def build(
    shape: tuple[int, ...],
    classes: int,
    *,
    widths: Sequence[int],
    last_width: int,
    dense: Sequence[int],
    dropout: float,
) -> Any:
    def convolution(width: int, name: str) -> Any:
        return layers.Conv2D(width, 3, padding="same", activation="relu", kernel_initializer="he_normal", name=name)

    x = images = keras.Input(shape, name="images")
    for block, width in enumerate(widths, 1):
        x = convolution(width, f"block{block}_conv1")(x)
        x = convolution(width, f"block{block}_conv2")(x)
        x = layers.MaxPooling2D(name=f"block{block}_pool")(x)
    x = convolution(last_width, "last_conv")(x)
    x = batch_norm("norm")(x)
    x = layers.Dropout(dropout, name="dropout")(x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    for index, width in enumerate(dense, 1):
        x = layers.Dense(width, activation="relu", name=f"dense{index}")(x)
        x = layers.Dropout(dropout, name=f"dense{index}_dropout")(x)
    return keras.Model(images, layers.Dense(classes, name="logits")(x), name="grayvic")
