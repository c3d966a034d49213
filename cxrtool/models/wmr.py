"""Monday's WMR-DepthwiseNet: densely connected bottlenecks, wavelet pooling, and a wavelet level fed to each stage."""

from typing import Any

import keras
from keras import layers

from cxrtool.models.layers import Haar, batch_norm, wavelet_pool

# Each stage's bottlenecks as kernel, expanded width and output width, from MobileNetV3-Small.
_STAGES = [
    [(3, 16, 16)],
    [(3, 72, 24), (3, 88, 24)],
    [(5, 96, 40), (5, 240, 40), (5, 240, 40)],
    [(5, 120, 48), (5, 144, 48), (5, 288, 96), (5, 576, 96), (5, 576, 96)],
]
_LEFT_OUT = {"A": 3, "B": 2, "C": 1, "D": 0}


def build(shape: tuple[int, ...], classes: int, *, variant: str, width: float, pyramid: bool, dropout: float) -> Any:
    def convolve(x: Any, filters: int, name: str, kernel: int = 1, strides: int = 1, linear: bool = False) -> Any:
        x = layers.Conv2D(max(1, round(width * filters)), kernel, strides, "same", use_bias=False, name=name)(x)
        x = batch_norm(f"{name}_norm")(x)
        return x if linear else layers.ReLU(name=f"{name}_relu")(x)

    approximation = images = keras.Input(shape, name="images")
    x = convolve(images, 16, "stem", 3, 2)
    stages = [*_STAGES[:-1], _STAGES[-1][: len(_STAGES[-1]) - _LEFT_OUT[variant]]]
    for stage, blocks in enumerate(stages, 1):
        if stage > 1:
            x = wavelet_pool(x, f"stage{stage}_pool")
        if pyramid:  # Made here, after augmentation, as a shift would misalign a cached one.
            approximation, *_ = bands = Haar(name=f"level{stage}")(approximation)
            level = convolve(layers.Concatenate(name=f"level{stage}_bands")(bands), 8, f"level{stage}_conv")
            x = layers.Concatenate(name=f"stage{stage}_input")([x, level])
        for block, (kernel, expanded, output) in enumerate(blocks, 1):
            name = f"stage{stage}_block{block}"
            y = convolve(x, expanded, f"{name}_expand")
            y = layers.DepthwiseConv2D(kernel, padding="same", use_bias=False, name=f"{name}_depthwise")(y)
            y = layers.ReLU(name=f"{name}_relu")(batch_norm(f"{name}_norm")(y))
            x = layers.Concatenate(name=name)([x, convolve(y, output, f"{name}_project", linear=True)])
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    x = layers.Dense(256, activation="relu", name="head")(x)  # A 1x1 convolution of the pooled map.
    x = layers.Dropout(dropout, name="dropout")(x)
    return keras.Model(images, layers.Dense(classes, name="logits")(x), name="wmr")
