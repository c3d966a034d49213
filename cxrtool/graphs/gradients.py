"""Gradients as more nodes of a graph, for the operators between a network's last feature maps and its output."""

from collections.abc import Sequence

import numpy as np

from cxrtool.errors import Unconvertible
from cxrtool.graphs.values import Array, Node, Value
from cxrtool.graphs.writing import nodes_between


def gradients(output: Value, mix: Value, sources: Sequence[Value]) -> list[Array]:
    """Of the sum of `output * mix`, by each source."""
    nodes, varying = nodes_between(sources, [output]), {id(each) for each in sources}
    for node in nodes:
        if any(id(each) in varying for each in node.inputs):
            varying.update(map(id, node.outputs))
    slopes: dict[int, Array] = {id(output): mix}
    for node in reversed(nodes):
        for at, value in enumerate(node.inputs):
            if value is not None and id(value) in varying:
                slope = _summed_to(_passed_back(node, at, slopes[id(node.outputs[0])]), value)
                slopes[id(value)] = slopes[id(value)] + slope if id(value) in slopes else slope
    return [slopes.get(id(each), 0 * each) for each in sources]


def _passed_back(node: Node, at: int, slope: Array) -> Array:
    """The slope by one input of a node, given that by its output."""
    inputs: Sequence[Array] = node.inputs
    own, result = inputs[at], node.outputs[0]
    match node.kind, at:
        case ("Add", _) | ("Sub", 0):
            return slope
        case ("Sub", 1) | ("Neg", 0):
            return -slope
        case "Mul", _:
            return slope * inputs[1 - at]
        case "Div", _:
            return -slope * result / own if at else slope / inputs[1]
        case "MatMul", _:
            return inputs[0].swapaxes(-1, -2) @ slope if at else slope @ inputs[1].swapaxes(-1, -2)
        case "Relu", 0:
            return slope * (own > 0)
        case "Max" | "Min", _:
            return slope * (own == result)
        case "Sqrt", 0:
            return slope / (2 * result)
        case "Log", 0:
            return slope / own
        case "Sigmoid", 0:
            return slope * result * (1 - result)
        case "Tanh", 0:
            return slope * (1 - result * result)
        case "Erf", 0:
            return slope * np.exp(-own * own) * float(2 / np.sqrt(np.pi))
        case "Softmax", 0:
            return result * (slope - (slope * result).sum(node.attributes["axis"], keepdims=True))
        case "Reshape", 0:
            return slope.reshape(-1, *own.shape[1:])
        case "Transpose", 0:
            return slope.transpose(np.argsort(node.attributes["perm"]))
        case "Concat", _:
            axis = node.attributes["axis"]
            start = sum(each.shape[axis] for each in inputs[:at])
            return slope[(*[slice(None)] * axis, slice(start, start + own.shape[axis]))]
        case "GlobalAveragePool", 0:
            return np.ones_like(own) * (slope / (own.shape[2] * own.shape[3]))
        case "GlobalMaxPool", 0:
            return _among_peaks(own, result, slope, [2, 3])
        case "ReduceMax", 0 if node.attributes["keepdims"]:
            return _among_peaks(own, result, slope, inputs[1].data)
        case _:
            raise Unconvertible(f"the gradient of {node.kind}")


def _among_peaks(values: Array, peak: Array, slope: Array, axes: Array) -> Array:
    is_peak = (values == peak).astype(values.dtype)
    return is_peak * (slope / is_peak.sum(axes, keepdims=True))


def _summed_to(slope: Array, value: Value) -> Array:
    """Undoes broadcasting."""
    axes = [axis for axis in range(1, value.ndim) if value.shape[axis] == 1 != slope.shape[axis]]
    return slope.sum(axes, keepdims=True) if axes else slope
