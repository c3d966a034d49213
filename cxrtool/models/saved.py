"""A network that Keras saved, as an ONNX graph. Keras is not imported, so a prediction starts at once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.errors import Unconvertible
from cxrtool.graphs.network import Built, GraphNetwork
from cxrtool.graphs.values import Array, Value
from cxrtool.models.graph_layers import GraphMaker
from cxrtool.store.keras_file import Weights, read_keras_file

_OPERATIONS: dict[str, Callable[..., Array]] = {
    "GetItem": lambda x, key: x[tuple(key) if isinstance(key, list) else key],
    "Add": np.add,
    "Subtract": np.subtract,
    "Multiply": np.multiply,
    "Divide": np.divide,
    "TrueDivide": np.divide,
    "Maximum": np.maximum,
    "Log": np.log,
}


def saved_network(path: Path, last_layer: str | None = None) -> GraphNetwork:
    """Raises Unconvertible if it has a layer that only Keras can run."""
    model, weights = read_keras_file(path)

    def build(images: Value) -> Built:
        make = GraphMaker()
        return Built(_functional(model["config"], weights, images, make, last_layer), make.pooled_maps)

    return GraphNetwork(build, model["config"]["layers"][0]["config"]["batch_shape"][1:])


def _functional(config: Any, weights: Weights, source: Array, make: GraphMaker, last: str | None = None) -> Array:
    """Keras lists the layers in an order in which they can run."""
    first, *layers = config["layers"]
    outputs = {first["name"]: source}

    def output_of(name: str, node: int, index: int) -> Array:
        return outputs[name][index] if isinstance(outputs[name], list) else outputs[name]

    for layer in layers:
        if len(layer["inbound_nodes"]) != 1:
            raise Unconvertible(f"the layer {layer['name']}, which is a second input or is used twice")
        (call,) = layer["inbound_nodes"]
        if any(value not in (None, False) for value in call["kwargs"].values()):
            raise Unconvertible(f"the layer {layer['name']} with {', '.join(call['kwargs'])}")
        outputs[layer["name"]] = _called(layer, weights, _decoded(call["args"], output_of), make)
        if layer["name"] == last:
            return outputs[last]
    ends = config["output_layers"]
    ends = [ends] if isinstance(ends[0], str) else ends
    if len(ends) > 1:
        raise Unconvertible(f"the model {config['name']}, which has several outputs")
    return output_of(*ends[0])


def _called(layer: Any, siblings: Weights, arguments: list[Any], make: GraphMaker) -> Array:
    kind, config, package = layer["class_name"], layer["config"], layer["module"] or ""
    if package.startswith("keras.src.ops") and kind in _OPERATIONS:
        return _OPERATIONS[kind](*arguments)
    is_layer = package.startswith(("keras.layers", "keras.src.layers", "cxrtool.")) or (
        package.startswith("keras") and kind in ("Functional", "Sequential")
    )
    if not is_layer or len(arguments) != 1:
        raise Unconvertible(f"the layer {kind}")
    (inputs,) = arguments
    inside = {names[1:]: own for names, own in siblings.items() if names[0] == config["name"]}
    if kind == "Functional":
        return _functional(config, inside, inputs, make)
    if kind == "Sequential":
        for inner in config["layers"]:
            inputs = inputs if inner["class_name"] == "InputLayer" else _called(inner, inside, [inputs], make)
        return inputs
    settings = {key: _decoded(value) for key, value in config.items()}
    return make(layer["registered_name"] or kind, inputs, inside.get((), []), **settings)


def _decoded(value: Any, output_of: Any = None) -> Any:
    """Keras writes what JSON cannot hold as a class name with a configuration."""
    match value:
        case list():
            return [_decoded(each, output_of) for each in value]
        case {"class_name": "__keras_tensor__", "config": config}:
            return output_of(*config["keras_history"])
        case {"class_name": "__tuple__", "config": {"value": items}}:
            return _decoded(items, output_of)
        case {"class_name": "__slice__", "config": config}:
            return slice(config["start"], config["stop"], config["step"])
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "DTypePolicy", "config": config}:
            return config["name"]
        case {"class_name": str(kind)} if kind.startswith("__"):
            raise Unconvertible(f"a constant of the kind {kind.strip('_')}")
        case _:
            return value
