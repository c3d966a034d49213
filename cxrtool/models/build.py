"""A recipe's network. Every one maps `(size, size, channels)` to logits."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import keras

from cxrtool.errors import CxrError
from cxrtool.models import layers as own_layers  # noqa: F401 (Registers them for loading.)
from cxrtool.models.recipe import Recipe
from cxrtool.plugins import Plugin
from cxrtool.settings import keyword_defaults


def build(recipe: Recipe, channels: int, classes: int, seed: int, weights: Sequence[Path] = ()) -> Any:
    keras.utils.set_random_seed(seed)
    shape = (recipe.input.size, recipe.input.size, channels)
    if recipe.plugin:
        return _own(recipe.plugin, shape, classes, recipe.settings)
    arguments = {key: recipe.settings[key] for key in recipe.listed.network if key in recipe.settings}
    if recipe.listed.pretrained:
        arguments |= {"name": recipe.backbones[0]["name"], "weights": weights[0]}
    return resolve_name(f"cxrtool.models.{recipe.listed.builder}:build")(shape, classes, **arguments)


def load(path: Path, plugin: Plugin | None = None) -> Any:
    """In safe mode. Only a plug-in that the user named adds its layers to those that Keras knows."""
    known = plugin.load().__globals__ if plugin else {}
    custom = {name: each for name, each in known.items() if isinstance(each, type) and issubclass(each, keras.Layer)}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return keras.saving.load_model(path, custom, compile=False, safe_mode=True)


def _own(plugin: Plugin, shape: tuple[int, ...], classes: int, settings: Mapping[str, Any]) -> Any:
    model = plugin.call(shape, classes, **{key: settings[key] for key in keyword_defaults(plugin.load())})
    if isinstance(model, keras.Sequential) and not model.built:
        model.build((None, *shape))
    if not isinstance(model, keras.Function | keras.Sequential) or model.output_shape != (None, classes):
        raise CxrError(f"{plugin.label} must return a functional or sequential Keras model with {classes} outputs.")
    if any(isinstance(layer, keras.layers.Lambda) for layer in model.layers):
        raise CxrError(f"{plugin.label} has a Lambda layer, which cannot be loaded safely. Use keras.ops or a Layer.")
    output, last = model.outputs[0], model.layers[-1]
    if isinstance(last, keras.layers.Softmax) or getattr(last, "activation", None) is keras.activations.softmax:
        output = keras.ops.log(keras.ops.maximum(output, 1e-12))
    return keras.Model(model.inputs[0], output)
