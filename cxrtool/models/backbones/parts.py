"""Keras layers that take their weights from a PyTorch state dictionary as they are built."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from keras import layers

from cxrtool.errors import CxrError


class Parts:
    def __init__(self, backbone: str, weights: Path) -> None:
        self._backbone = backbone
        self._tensors = safetensors.numpy.load_file(weights)

    def tensor(self, name: str, *shape: int) -> np.ndarray:
        """A length of -1 accepts any."""
        found = self._tensors.get(name)
        if (
            found is None
            or len(shape) != found.ndim
            or any(want not in (-1, has) for want, has in zip(shape, found.shape))
        ):
            fault = "is missing" if found is None else f"has the shape {found.shape}, not {shape}"
            raise CxrError(f"These are not weights of {self._backbone} as timm names them: {name} {fault}.")
        return found.astype(np.float32)

    def conv(
        self,
        x: Any,
        name: str,
        filters: int,
        kernel: int,
        strides: int = 1,
        bias: bool = False,
        activation: str | None = None,
    ) -> Any:
        weights = [self.tensor(f"{name}.weight", filters, x.shape[-1], kernel, kernel).transpose(2, 3, 1, 0)]
        weights += [self.tensor(f"{name}.bias", filters)] if bias else []
        x, padding = self._pad(x, name, kernel, strides)
        layer = layers.Conv2D(filters, kernel, strides, padding, activation=activation, use_bias=bias, **_unset(name))
        return loaded(layer, x, weights)

    def depthwise(self, x: Any, name: str, kernel: int, strides: int) -> Any:
        weights = self.tensor(f"{name}.weight", x.shape[-1], 1, kernel, kernel).transpose(2, 3, 0, 1)
        x, padding = self._pad(x, name, kernel, strides)
        return loaded(layers.DepthwiseConv2D(kernel, strides, padding, use_bias=False, name=_name(name)), x, [weights])

    def norm(self, x: Any, name: str, activation: str | None = None) -> Any:
        """It keeps ImageNet's statistics in fine-tuning too, as small batches would spoil them."""
        weights = [
            self.tensor(f"{name}.{part}", x.shape[-1]) for part in ("weight", "bias", "running_mean", "running_var")
        ]
        x = loaded(layers.BatchNormalization(epsilon=1e-5, trainable=False, name=_name(name)), x, weights)
        return layers.Activation(activation, name=_name(f"{name}.act"))(x) if activation else x

    def layer_norm(self, x: Any, name: str) -> Any:
        weights = [self.tensor(f"{name}.{part}", x.shape[-1]) for part in ("weight", "bias")]
        return loaded(layers.LayerNormalization(epsilon=1e-6, name=_name(name)), x, weights)

    def dense(self, x: Any, name: str, units: int, activation: str | None = None, gain: str | None = None) -> Any:
        scale = self.tensor(gain, units) if gain else np.float32(1)
        weights = [
            self.tensor(f"{name}.weight", units, x.shape[-1]).T * scale,
            self.tensor(f"{name}.bias", units) * scale,
        ]
        return loaded(layers.Dense(units, activation, **_unset(name)), x, weights)

    def max_pool(self, x: Any, name: str) -> Any:
        x, _ = self._pad(x, name, 3, 2)  # Zeros never win, as it follows a ReLU.
        return layers.MaxPooling2D(3, 2, name=_name(name))(x)

    def _pad(self, x: Any, name: str, kernel: int, strides: int) -> tuple[Any, str]:
        """PyTorch pads both sides alike, where Keras's "same" with a stride pads only the end."""
        if strides == 1:
            return x, "same"
        return (
            layers.ZeroPadding2D(kernel // 2, name=_name(f"{name}.pad"))(x) if 1 < kernel != strides else x
        ), "valid"


def loaded(layer: Any, x: Any, weights: list[np.ndarray]) -> Any:
    y = layer(x)
    layer.set_weights(weights)
    return y


def _name(name: str) -> str:
    return name.replace(".", "_")


def _unset(name: str) -> dict[str, str]:
    return {"name": _name(name), "kernel_initializer": "zeros"}
