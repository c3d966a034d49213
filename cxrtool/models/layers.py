"""Layers that Keras lacks, and blocks that several networks share. `formulas` has their arithmetic."""

from functools import partial
from typing import Any

import keras
from keras import layers, ops

from cxrtool.models import formulas

register = keras.saving.register_keras_serializable("cxrtool")


def batch_norm(name: str, epsilon: float = 1e-3) -> Any:
    # With Keras's momentum of 0.99, the statistics lag for 25 epochs on a small set, and test accuracy sits at chance.
    return layers.BatchNormalization(momentum=0.9, epsilon=epsilon, name=name)


def wavelet_pool(maps: Any, name: str) -> Any:
    """Keeps the Haar approximation and drops the details (Williams and Li, 2018): twice each block's mean."""
    return layers.Rescaling(2.0, name=name)(layers.AveragePooling2D(2, padding="same", name=f"{name}_mean")(maps))


@register
class Haar(keras.Layer):
    def call(self, images: Any) -> list[Any]:
        return formulas.haar(ops, images)


@register
class GridPool(keras.Layer):
    def __init__(self, cells: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cells = cells

    def call(self, maps: Any) -> Any:
        return formulas.grid_pool(ops, maps, self.cells)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "cells": self.cells}


@register
class Formula(keras.Layer):
    """A formula of several inputs, for a frozen backbone, which is never saved."""

    def __init__(self, formula: str, settings: dict[str, Any], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._function = partial(getattr(formulas, formula), ops, **settings)

    def call(self, inputs: list[Any]) -> Any:
        return self._function(*inputs)


@register
class LearnedTokens(keras.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.token = self.add_weight((1, 1, shape[2]), "zeros", name="token")
        self.positions = self.add_weight((1, *shape[1:]), "zeros", name="positions")

    def call(self, patches: Any) -> Any:
        return formulas.with_tokens(ops, patches, self.token, self.positions)


@register
class Attention(keras.Layer):
    def __init__(self, head_width: int = 64, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.head_width = head_width

    def call(self, joined: Any) -> Any:
        return formulas.attention(ops, joined, self.head_width, ops.softmax)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "head_width": self.head_width}
