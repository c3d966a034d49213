"""Muralidharan's multiscale CNN: a branch for each mode."""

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
    dense: Sequence[int],
    dropout: float,
    drop_channels: bool,
) -> Any:
    """With `drop_channels`, dropout takes whole feature maps.

    Dropping single values raises the maxima that pooling takes, in training alone, and that shift costs accuracy.
    """
    modes = keras.Input(shape, name="modes")
    branches = []
    for branch in range(shape[-1]):
        x = modes[..., branch : branch + 1]
        for block, width in enumerate(widths):
            name = f"branch{branch + 1}_block{block + 1}"
            x = layers.Conv2D(width, 3, padding="same", activation="relu", name=f"{name}_conv")(x)
            x = batch_norm(f"{name}_norm")(x)
            drop = layers.Dropout(dropout, (None, 1, 1, width) if drop_channels else None, name=f"{name}_dropout")
            pool = layers.MaxPooling2D(name=f"{name}_pool")
            # Dropping a whole map gives the same result after pooling, for a quarter of the work.
            x = drop(pool(x)) if drop_channels else pool(drop(x))
        branches.append(layers.Flatten(name=f"branch{branch + 1}")(x))
    x = layers.Concatenate(name="branches")(branches)
    for index, width in enumerate(dense):
        x = layers.Dense(width, activation="relu", name=f"dense{index + 1}")(x)
    return keras.Model(modes, layers.Dense(classes, name="logits")(x), name="multiscale")
