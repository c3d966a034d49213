"""What Keras's layers and cxrtool's compute in prediction, as steps of an ONNX graph. It does not import Keras.

Each step takes the layer's input, then its weights, then its configuration under Keras's names.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from cxrtool.errors import Unconvertible
from cxrtool.graphs.values import Array, Value, apply
from cxrtool.models import formulas

# These matter only in training, or repeat what the shapes of the weights say.
_IDLE_ENDINGS = ("_initializer", "_regularizer", "_constraint", "name", "trainable", "momentum", "seed")
_IDLE = {"filters", "kernel_size", "units", "use_bias", "depth_multiplier", "rate", "noise_shape", "stddev", "autocast"}
_USUAL: dict[str, Any] = {"data_format": "channels_last", "dtype": "float32", "synchronized": True}


@dataclass
class GraphMaker:
    """Adds layers to a graph. Maps have their channels last, as in Keras."""

    pooled_maps: list[Value] = field(default_factory=list)  # Those that become vectors, which Grad-CAM looks at.

    def __call__(self, kind: str, inputs: Array, weights: Sequence[np.ndarray] = (), **config: Any) -> Array:
        if kind not in _STEPS:
            raise Unconvertible(f"the layer {kind}")
        step, own = _STEPS[kind], _settings_of(kind)
        for key, value in config.items():
            if value and not (key in own or key in _IDLE or key.endswith(_IDLE_ENDINGS) or _USUAL.get(key) == value):
                raise Unconvertible(f"the layer {kind} with {key}={value}")
        settings = {key: value for key, value in config.items() if key in own}
        output, source = step(inputs, *weights, **settings), inputs[0] if step is _formula else inputs
        if not (isinstance(source, Value) and isinstance(output, Value) and (source.ndim, output.ndim) == (4, 2)):
            return output
        # Again from a node of their own, as transposes that cancel would lead around the maps.
        self.pooled_maps.append(maps := apply("Identity", source))
        return step([maps, *inputs[1:]] if step is _formula else maps, *weights, **settings)


@cache
def _settings_of(kind: str) -> set[str]:
    return {each.name for each in inspect.signature(_STEPS[kind]).parameters.values() if each.kind is each.KEYWORD_ONLY}


def _channels_first(function: Callable[..., Array], *inputs: Array) -> Array:
    """ONNX wants maps so. Steps that do not care follow suit, and then all the transposes between them cancel."""
    if any(each.ndim != 4 for each in inputs):
        return function(*inputs)
    return function(*(each.transpose(0, 3, 1, 2) for each in inputs)).transpose(0, 2, 3, 1)


def _window(x: Array, size: Any, strides: Any, padding: str, dilation: Any = 1) -> dict[str, list[int]]:
    """Keras's "same" puts an odd pixel of padding at the end."""
    sizes, steps, gaps = (np.broadcast_to(each, 2) for each in (size, strides or size, dilation))
    lengths = np.array(x.shape[1:3])
    spare = ((-(-lengths // steps) - 1) * steps + (sizes - 1) * gaps + 1 - lengths).clip(0) * (padding == "same")
    pads = np.concatenate([spare // 2, spare - spare // 2])
    return {"kernel_shape": sizes.tolist(), "strides": steps.tolist(), "pads": pads.tolist()}


def _conv(
    x: Array,
    kernel: np.ndarray,
    *bias: np.ndarray,
    strides: Any = 1,
    padding: str = "valid",
    dilation_rate: Any = 1,
    groups: int = 1,
    activation: str | None = None,
) -> Array:
    window = _window(x, kernel.shape[:2], strides, padding, dilation_rate)
    window["dilations"] = np.broadcast_to(dilation_rate, 2).tolist()
    weights = kernel.transpose(3, 2, 0, 1), *bias
    convolved = _channels_first(lambda maps: apply("Conv", maps, *weights, group=groups, **window), x)
    return _activation(convolved, activation=activation)


def _separable(
    x: Array,
    depthwise: np.ndarray,
    *rest: np.ndarray,
    strides: Any = 1,
    padding: str = "valid",
    dilation_rate: Any = 1,
    activation: str | None = None,
) -> Array:
    """A depthwise convolution, and a pointwise one if there is a second kernel."""
    kernel = depthwise.reshape(*depthwise.shape[:2], 1, -1)
    spatial = partial(
        _conv, x, kernel, strides=strides, padding=padding, dilation_rate=dilation_rate, groups=x.shape[3]
    )
    return _activation(_conv(spatial(), *rest) if rest and rest[0].ndim == 4 else spatial(*rest), activation=activation)


def _dense(x: Array, kernel: np.ndarray, *bias: np.ndarray, activation: str | None = None) -> Array:
    return _activation(reduce(np.add, bias, x @ kernel), activation=activation)


def _activation(x: Array, *, activation: str | None) -> Array:
    if activation in (None, "linear"):
        return x
    if activation == "softmax":
        return _softmax(x)
    if not isinstance(activation, str) or activation not in _ACTIVATIONS:
        raise Unconvertible(f"the activation {activation}")
    return _channels_first(_ACTIVATIONS[activation], x)


def _softmax(x: Array, *, axis: int = -1) -> Array:
    return apply("Softmax", x, axis=axis)


def _relu(x: Array, *, max_value: float | None = None, negative_slope: float = 0) -> Array:
    def rectified(values: Array) -> Array:
        above = apply("Relu", values)
        below = (values - above) * negative_slope
        above = above if max_value is None else np.minimum(above, max_value)
        return above + below if negative_slope else above

    return _channels_first(rectified, x)


def _affine(x: Array, weights: Sequence[np.ndarray], axis: Any, scale: bool, center: bool) -> list[np.ndarray]:
    """A normalisation's gain and offset, and the weights after them."""
    if np.ravel(axis).tolist() not in ([-1], [x.ndim - 1]):
        raise Unconvertible(f"a normalisation along axis {axis}")
    rest, ones = list(weights), np.ones(x.shape[-1], np.float32)
    return [rest.pop(0) if scale else ones, rest.pop(0) if center else 0 * ones, *rest]


def _batch_norm(
    x: Array, *weights: np.ndarray, epsilon: float, axis: int = -1, scale: bool = True, center: bool = True
) -> Array:
    gain, offset, mean, variance = _affine(x, weights, axis, scale, center)
    if x.ndim == 4:  # As its own operator, which ONNX Runtime folds into a convolution.
        own = gain, offset, mean, variance
        return _channels_first(lambda maps: apply("BatchNormalization", maps, *own, epsilon=float(epsilon)), x)
    return (x - mean) * (gain / np.sqrt(variance + epsilon)) + offset


def _layer_norm(
    x: Array, *weights: np.ndarray, epsilon: float, axis: Any = -1, scale: bool = True, center: bool = True
) -> Array:
    return apply("LayerNormalization", x, *_affine(x, weights, axis, scale, center), epsilon=float(epsilon))


def _pool(operator: str, x: Array, *, pool_size: Any = 2, strides: Any = None, padding: str = "valid") -> Array:
    return _channels_first(lambda maps: apply(operator, maps, **_window(x, pool_size, strides, padding)), x)


def _global_pool(operator: str, x: Array, *, keepdims: bool = False) -> Array:
    pooled = _channels_first(lambda maps: apply(operator, maps), x)
    return pooled if keepdims else pooled.reshape(-1, x.shape[3])


def _pad(x: Array, *, padding: Any) -> Array:
    before, after = np.broadcast_to(padding, (2, 2)).T.tolist()
    return _channels_first(lambda maps: apply("Pad", maps, [0, 0, *before, 0, 0, *after]), x)


def _concatenate(inputs: Sequence[Array], *, axis: int = -1) -> Array:
    if inputs[0].ndim == 4 and axis in (-1, 3):
        return _channels_first(lambda *maps: np.concatenate(maps, 1), *inputs)
    return np.concatenate(inputs, axis)


def _merge(function: np.ufunc, inputs: Sequence[Array]) -> Array:
    if len({each.ndim for each in inputs}) > 1:
        raise Unconvertible("a layer that merges inputs of different ranks")
    return _channels_first(lambda *each: reduce(function, each), *inputs)


def _reshape(x: Array, *, target_shape: Sequence[int] = (-1,)) -> Array:
    known = math.prod(length for length in target_shape if length != -1)
    return x.reshape(-1, *(math.prod(x.shape[1:]) // known if length == -1 else length for length in target_shape))


def _formula(inputs: Sequence[Array], *, formula: str, settings: dict[str, Any]) -> Array:
    return getattr(formulas, formula)(np, *inputs, **settings)


def _rescale(x: Array, *, scale: Any, offset: Any = 0) -> Array:
    scaled = x * np.float32(scale)
    return scaled + np.float32(offset) if np.any(offset) else scaled


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": partial(apply, "Relu"),
    "sigmoid": partial(apply, "Sigmoid"),
    "tanh": partial(apply, "Tanh"),
    "silu": lambda x: x * apply("Sigmoid", x),
    "gelu": lambda x: x * (apply("Erf", x / math.sqrt(2)) + 1) * 0.5,
}
_STEPS: dict[str, Callable[..., Array]] = {
    "Conv2D": _conv,
    "DepthwiseConv2D": _separable,
    "SeparableConv2D": _separable,
    "Dense": _dense,
    "Activation": _activation,
    "ReLU": _relu,
    "LeakyReLU": _relu,
    "Softmax": _softmax,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "MaxPooling2D": partial(_pool, "MaxPool"),
    "AveragePooling2D": partial(_pool, "AveragePool"),
    "GlobalAveragePooling2D": partial(_global_pool, "GlobalAveragePool"),
    "GlobalMaxPooling2D": partial(_global_pool, "GlobalMaxPool"),
    "ZeroPadding2D": _pad,
    "Concatenate": _concatenate,
    "Add": partial(_merge, np.add),
    "Multiply": partial(_merge, np.multiply),
    "Flatten": _reshape,
    "Reshape": _reshape,
    "Rescaling": _rescale,
    "Cropping1D": lambda x, *, cropping: x[:, cropping[0] : x.shape[1] - cropping[1]],
    **dict.fromkeys(("Identity", "Dropout", "SpatialDropout2D", "GaussianNoise"), lambda x: x),
    "cxrtool>Haar": partial(formulas.haar, np),
    "cxrtool>GridPool": lambda x, *, cells: formulas.grid_pool(np, x, cells),
    "cxrtool>LearnedTokens": partial(formulas.with_tokens, np),
    "cxrtool>Attention": lambda x, *, head_width=64: formulas.attention(np, x, head_width, _softmax),
    "cxrtool>Formula": _formula,
}
