"""Layers that take their weights from a PyTorch state dictionary as they are added."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Parts:
    tensor: Callable[..., np.ndarray]  # From a name and a shape, in which -1 accepts any length.
    layer: Callable[..., Any]  # From a Keras layer's class name, input, weights and configuration, to its output.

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
        x, window = self._window(x, kernel, strides)
        return self.layer(
            "Conv2D", x, weights, filters=filters, activation=activation, use_bias=bias, **window, **_unset(name)
        )

    def depthwise(self, x: Any, name: str, kernel: int, strides: int) -> Any:
        weights = self.tensor(f"{name}.weight", x.shape[-1], 1, kernel, kernel).transpose(2, 3, 0, 1)
        x, window = self._window(x, kernel, strides)
        return self.layer("DepthwiseConv2D", x, [weights], use_bias=False, name=_name(name), **window)

    def norm(self, x: Any, name: str, activation: str | None = None) -> Any:
        """It keeps ImageNet's statistics in fine-tuning too, as small batches would spoil them."""
        weights = [
            self.tensor(f"{name}.{part}", x.shape[-1]) for part in ("weight", "bias", "running_mean", "running_var")
        ]
        x = self.layer("BatchNormalization", x, weights, epsilon=1e-5, trainable=False, name=_name(name))
        return self.layer("Activation", x, activation=activation, name=_name(f"{name}.act")) if activation else x

    def layer_norm(self, x: Any, name: str, epsilon: float) -> Any:
        weights = [self.tensor(f"{name}.{part}", x.shape[-1]) for part in ("weight", "bias")]
        return self.layer("LayerNormalization", x, weights, epsilon=epsilon, name=_name(name))

    def dense(self, x: Any, name: str, units: int, activation: str | None = None, gain: str | None = None) -> Any:
        weights = [self.tensor(f"{name}.weight", units, x.shape[-1]).T, self.tensor(f"{name}.bias", units)]
        weights = [each * self.tensor(gain, units) for each in weights] if gain else weights
        return self.layer("Dense", x, weights, units=units, activation=activation, **_unset(name))

    def formula(self, name: str, *inputs: Any, **settings: Any) -> Any:
        return self.layer("cxrtool>Formula", list(inputs), formula=name, settings=settings)

    def max_pool(self, x: Any) -> Any:
        x, _ = self._window(x, 3, 2)  # Zeros never win, as it follows a ReLU.
        return self.layer("MaxPooling2D", x, pool_size=3, strides=2)

    def _window(self, x: Any, kernel: int, strides: int) -> tuple[Any, dict[str, Any]]:
        """PyTorch pads both sides alike, where Keras's "same" with a stride pads only the end."""
        if 1 < strides < kernel:
            x = self.layer("ZeroPadding2D", x, padding=kernel // 2)
        return x, {"kernel_size": kernel, "strides": strides, "padding": "same" if strides == 1 else "valid"}


def _name(name: str) -> str:
    return name.replace(".", "_")


def _unset(name: str) -> dict[str, str]:
    return {"name": _name(name), "kernel_initializer": "zeros"}
