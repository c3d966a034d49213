"""The nodes between some inputs and outputs, as an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cxrtool.errors import CxrError
from cxrtool.graphs.values import OPSET, Array, Body, Node, Value

EMBEDDED = "Embedded"  # The kind of a node that stands for the whole ONNX model in its attribute `model`.
_MOST_BYTES = onnx.checker.MAXIMUM_PROTOBUF - 2**24
_MOST_BYTES_INSIDE = 2**14


def to_model(
    inputs: Mapping[str, Value], outputs: Mapping[str, Array], weights: dict[str, np.ndarray] | None = None
) -> onnx.ModelProto:
    """Any value may be an input: what it was made from is then left out.

    Given `weights`, it puts the large constants there and not into the model, which saves copying them three times.
    """
    model = onnx.ModelProto(producer_name="cxrtool")
    writer = _Writer(list(_embedded(list(inputs.values()), list(outputs.values()))))
    writer.write(model.graph, inputs, outputs, weights)
    for port in (*model.graph.input, *model.graph.output):
        for length in port.type.tensor_type.shape.dim[:1]:
            length.dim_param = "N"
    model.opset_import.extend(helper.make_opsetid(*each) for each in writer.opsets.items())
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    return model


def nodes_between(inputs: Sequence[Value], outputs: Sequence[Value]) -> list[Node]:
    """In an order in which they can run."""
    seen, waiting, nodes = {id(each) for each in inputs}, list(outputs), set()
    while waiting:
        value = waiting.pop()
        if id(value) not in seen and value.node:
            nodes.add(value.node)
            waiting += [each for each in value.node.inputs if each is not None]
        seen.add(id(value))
    return sorted(nodes, key=lambda node: node.outputs[0].serial)


def opset_of(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


def _embedded(inputs: Sequence[Value], outputs: Sequence[Value]) -> Iterator[onnx.ModelProto]:
    for node in nodes_between(inputs, outputs):
        if node.kind == EMBEDDED:
            yield node.attributes["model"]
        elif body := node.attributes.get("body"):
            yield from _embedded(body.inputs, body.outputs)


class _Writer:
    def __init__(self, embedded: Sequence[onnx.ModelProto]) -> None:
        # The operators that cxrtool writes mean the same in every later opset, so the latest model decides.
        self.opsets = {each.domain: each.version for model in embedded for each in model.opset_import}
        self.opsets[""] = max([OPSET, *map(opset_of, embedded)])
        self._fresh = (f"v{number}" for number in count())
        self._bytes = sum(model.ByteSize() for model in embedded)

    def write(
        self,
        graph: onnx.GraphProto,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        weights: dict[str, np.ndarray] | None = None,
    ) -> None:
        names = {id(value): name for name, value in inputs.items()}

        constants: dict[object, str] = {}

        def name_of(value: Value | None) -> str:
            if value is None:
                return ""
            if id(value) not in names and value.node is None:
                # Two views of the same numbers are stored once.
                place = value.data.ctypes.data, value.data.shape, value.data.strides, value.dtype
                constants[place] = constants.get(place) or self._add_constant(graph, value, weights)
                return constants[place]
            return names.get(id(value)) or names.setdefault(id(value), next(self._fresh))

        graph.name = next(self._fresh)
        graph.input.extend(helper.make_value_info(name, value.type) for name, value in inputs.items())
        for node in nodes_between(list(inputs.values()), list(outputs.values())):
            self._add_node(graph, node, list(map(name_of, node.inputs)), list(map(name_of, node.outputs)))
        for name, value in outputs.items():
            graph.node.append(helper.make_node("Identity", [name_of(value)], [name]))
            graph.output.append(helper.make_value_info(name, value.type))

    def _add_constant(self, graph: onnx.GraphProto, value: Value, weights: dict[str, np.ndarray] | None) -> str:
        name = next(self._fresh)
        if weights is not None and value.data.nbytes > _MOST_BYTES_INSIDE:
            weights[name] = np.ascontiguousarray(value.data)
            tensor = graph.initializer.add(name=name, data_type=value.type.tensor_type.elem_type, dims=value.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="memory")
            return name
        self._bytes += value.data.nbytes
        if self._bytes > _MOST_BYTES:
            raise CxrError("The model's weights take more than 2 GB, which is the most that an ONNX graph can hold.")
        graph.initializer.append(numpy_helper.from_array(value.data, name))
        return name

    def _add_node(self, graph: onnx.GraphProto, node: Node, inputs: list[str], outputs: list[str]) -> None:
        if node.kind == EMBEDDED:
            self._add_model(graph, node.attributes["model"], inputs[0], outputs[0])
            return
        attributes = {key: self._body(own) if isinstance(own, Body) else own for key, own in node.attributes.items()}
        graph.node.append(helper.make_node(node.kind, inputs, outputs, **attributes))

    def _body(self, body: Body) -> onnx.GraphProto:
        graph = onnx.GraphProto()
        inputs, outputs = ({next(self._fresh): each for each in ports} for ports in (body.inputs, body.outputs))
        self.write(graph, inputs, outputs)
        return graph

    def _add_model(self, graph: onnx.GraphProto, model: onnx.ModelProto, source: str, result: str) -> None:
        if opset_of(model) < self.opsets[""]:
            model = onnx.version_converter.convert_version(model, self.opsets[""])
        inner = onnx.compose.add_prefix_graph(model.graph, f"{next(self._fresh)}/")
        graph.node.append(helper.make_node("Identity", [source], [inner.input[0].name]))
        graph.node.extend(inner.node)
        graph.node.append(helper.make_node("Identity", [inner.output[0].name], [result]))
        graph.initializer.extend(inner.initializer)
