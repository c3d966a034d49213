"""Keras models: built from the registry or the user's code, or loaded. Each maps `(size, size, channels)` to logits."""

import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import keras

from cxrtool.errors import CxrError
from cxrtool.models import layers as own_layers  # noqa: F401 (Registers them for loading.)
from cxrtool.models.registry import ModelSpec
from cxrtool.plugins import Plugin
from cxrtool.settings import Settings, keyword_defaults


def build_listed(spec: ModelSpec, shape: tuple[int, ...], classes: int, settings: Settings, **backbone: Any) -> Any:
    arguments = {key: settings[key] for key in spec.network if key in settings}
    return resolve_name(f"cxrtool.models.{spec.builder}:build")(shape, classes, **arguments, **backbone)


def build_users(plugin: Plugin, shape: tuple[int, ...], classes: int, settings: Settings, is_multi_label: bool) -> Any:
    model = plugin.call(shape, classes, **{key: settings[key] for key in keyword_defaults(plugin.load())})
    if isinstance(model, keras.Sequential) and not model.built:
        model.build((None, *shape))
    if not isinstance(model, keras.Function | keras.Sequential) or model.output_shape != (None, classes):
        raise CxrError(f"{plugin.label} must return a functional or sequential Keras model with {classes} outputs.")
    if any(isinstance(layer, keras.layers.Lambda) for layer in model.layers):
        raise CxrError(f"{plugin.label} has a Lambda layer, which cannot be loaded safely. Use keras.ops or a Layer.")
    output, last = model.outputs[0], model.layers[-1]
    activation = getattr(last, "activation", None)
    if isinstance(last, keras.layers.Softmax) or activation is keras.activations.softmax:
        if is_multi_label:
            raise CxrError(f"{plugin.label} ends in a softmax, which cannot give an image several findings.")
        output = keras.ops.log(keras.ops.maximum(output, 1e-12))
    elif is_multi_label and activation is keras.activations.sigmoid:
        output = keras.ops.log(keras.ops.maximum(output, 1e-12) / keras.ops.maximum(1 - output, 1e-12))
    return keras.Model(model.inputs[0], output)


def load(path: Path, plugin: Plugin | None = None) -> Any:
    """In safe mode. Only a plug-in that the user named adds its layers to those that Keras knows."""
    known = plugin.load().__globals__ if plugin else {}
    custom = {name: each for name, each in known.items() if isinstance(each, type) and issubclass(each, keras.Layer)}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return keras.saving.load_model(path, custom, compile=False, safe_mode=True)
