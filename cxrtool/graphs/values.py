"""Symbolic arrays. NumPy code that is given one records ONNX operators, so one function serves arrays and graphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cxrtool.errors import Unconvertible

OPSET = 18
type Shape = tuple[int | None, ...]  # None is a length that is known only when the graph runs, such as the batch's.
type Array = Any  # A Value, or what NumPy takes for an array.

_MOST_IN_A_SHAPE = 8
_serials = count()
_inferred: dict[str, tuple[Shape, Any]] = {}  # Folds and branches ask the same questions.


@dataclass(frozen=True)
class Body:
    """The graph inside a loop. It may use its own inputs and constants, and nothing from outside."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    outputs: list[Value]


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A graph's input, a constant, or the output of a node. It never changes, so `x -= 1` makes a new one."""

    __hash__ = object.__hash__

    def __init__(self, shape: Shape, dtype: Any = np.float32, node: Node | None = None, data: Array = None) -> None:
        self.shape: Any = tuple(shape)
        self.dtype, self.node, self.data = np.dtype(dtype), node, data
        self.serial = next(_serials)  # Larger than that of each value that it is made from.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> onnx.TypeProto:
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)

    def astype(self, dtype: Any, copy: bool = True) -> Value:
        if self.dtype == dtype:
            return self
        if self.data is not None:
            return constant(self.data.astype(dtype))
        return apply("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: Any) -> Value:
        return apply("Reshape", self, np.ravel(shape))

    def transpose(self, *order: Any) -> Value:
        """Two in a row become one, or none."""
        source, axes = self, np.ravel(order).tolist()
        if self.node and self.node.kind == "Transpose" and self.node.inputs[0] is not None:
            source, axes = self.node.inputs[0], [self.node.attributes["perm"][axis] for axis in axes]
        if axes == sorted(axes):
            return source
        return declare("Transpose", [source], [(tuple(source.shape[axis] for axis in axes), self.dtype)], perm=axes)[0]

    def swapaxes(self, first: int, second: int) -> Value:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Value:
        return self._reduced("ReduceSum", axis, keepdims)

    def mean(self, axis: Any = None, keepdims: bool = False) -> Value:
        return self._reduced("ReduceMean", axis, keepdims)

    def max(self, axis: Any = None, keepdims: bool = False) -> Value:
        return self._reduced("ReduceMax", axis, keepdims)

    def min(self, axis: Any = None, keepdims: bool = False) -> Value:
        return self._reduced("ReduceMin", axis, keepdims)

    def cumsum(self, axis: int) -> Value:
        return apply("CumSum", self, np.array(axis))

    def take(self, indices: Array, axis: int = 0) -> Value:
        return apply("Gather", self, indices, axis=axis)

    def clip(self: Array, low: Array, high: Array = None) -> Array:
        raised = np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def __getitem__(self, key: Any) -> Value:
        """Slices, new axes, whole numbers, and at most one array of them."""
        parts = list(key) if isinstance(key, tuple) else [key]
        named = sum(part is not None and part is not ... for part in parts)
        result, axis = self, 0
        for part in parts:
            if part is ...:
                axis += self.ndim - named
            elif part is None:
                result, axis = apply("Unsqueeze", result, [axis]), axis + 1
            elif isinstance(part, slice):
                result, axis = result._sliced(part, axis), axis + 1
            else:
                result, axis = result.take(part, axis), axis + constant(part).ndim
        return result

    def __bool__(self) -> bool:
        raise TypeError("A graph's value is not known while the graph is being built.")

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *operands: Array, out: Any = None, dtype: Any = None
    ) -> Array:
        if function.__name__ in _COMPOSED:
            return _COMPOSED[function.__name__](*operands)
        return apply(_OPERATORS[function.__name__], *_alike(operands, dtype))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Array:
        name = function.__name__
        return (_FUNCTIONS.get(name) or getattr(Value, name))(*arguments, **options)

    def _reduced(self, kind: str, axis: Any, keepdims: bool) -> Value:
        return apply(kind, self, np.arange(self.ndim) if axis is None else np.ravel(axis), keepdims=int(keepdims))

    def _sliced(self, part: slice, axis: int) -> Value:
        if part == slice(None):
            return self
        if self.shape[axis] is None or (part.step or 1) < 0:
            raise Unconvertible("a slice that runs backwards or across the batch")
        start, stop, step = part.indices(self.shape[axis])
        return apply("Slice", self, [start], [stop], [axis], [step])


def constant(data: Array) -> Value:
    if isinstance(data, Value):
        return data
    array = np.asarray(data)
    return Value(array.shape, array.dtype, data=array)


def declare(kind: str, inputs: Sequence[Array], outputs: Sequence[tuple[Shape, Any]], **attributes: Any) -> list[Value]:
    """A node whose outputs' shapes and types the caller knows."""
    node = Node(kind, [None if each is None else constant(each) for each in inputs], attributes, [])
    node.outputs.extend(Value(shape, dtype, node) for shape, dtype in outputs)
    return node.outputs


def apply(kind: str, *inputs: Array, **attributes: Any) -> Array:
    """An operator with one output, whose shape and type ONNX works out."""
    values = [None if each is None else constant(each) for each in inputs]
    question = repr((kind, attributes, [each if each is None else _outline(each) for each in values]))
    if question not in _inferred:
        _inferred[question] = _infer(kind, values, attributes)
    return declare(kind, values, [_inferred[question]], **attributes)[0]


def _outline(value: Value) -> tuple[Shape, str, bytes | None]:
    """What may decide the shape of a result. Axes and lengths do, and weights do not."""
    is_small = value.data is not None and value.data.size <= _MOST_IN_A_SHAPE
    return value.shape, value.dtype.str, value.data.tobytes() if is_small else None


def _infer(kind: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> tuple[Shape, Any]:
    named = {f"x{at}": each for at, each in enumerate(inputs) if each is not None}
    node = helper.make_node(
        kind, [f"x{at}" * (each is not None) for at, each in enumerate(inputs)], ["y"], **attributes
    )
    known = {name: numpy_helper.from_array(each.data) for name, each in named.items() if _outline(each)[2] is not None}
    types = {name: each.type for name, each in named.items()}
    found = onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(kind, OPSET), node, types, known)["y"]
    return shape_of(found), helper.tensor_dtype_to_np_dtype(found.tensor_type.elem_type)


def shape_of(described: onnx.TypeProto) -> Shape:
    return tuple(each.dim_value if each.dim_value > 0 else None for each in described.tensor_type.shape.dim)


def _alike(operands: Sequence[Array], dtype: Any = None) -> list[Value]:
    """In the type that NumPy would compute in."""
    dtype = dtype or np.result_type(
        *(each if type(each) in (int, float) else constant(each).dtype for each in operands)
    )
    return [constant(each).astype(dtype) for each in operands]


def _concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return arrays[0] if len(arrays) == 1 else apply("Concat", *_alike(arrays), axis=axis % arrays[0].ndim)


def _logaddexp(first: Array, second: Array) -> Array:
    return np.maximum(first, second) + np.log(1 + np.exp(-abs(first - second)))


def _power(base: Array, exponent: int) -> Array:
    return reduce(np.multiply, [base] * exponent)


_OPERATORS = {
    **{name: name.capitalize() for name in ("add", "exp", "log", "sqrt", "floor", "ceil", "less", "greater", "equal")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "Div",  # The same for whole numbers that are not negative, which is all that it is used for.
    "remainder": "Mod",
    "negative": "Neg",
    "absolute": "Abs",
    "rint": "Round",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "invert": "Not",
}
_COMPOSED: dict[str, Callable[..., Array]] = {
    "log1p": lambda value: np.log(1 + value),
    "logaddexp": _logaddexp,
    "power": _power,
    "not_equal": lambda first, second: ~(first == second),
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "concatenate": _concatenate,
    "hstack": lambda arrays: _concatenate(arrays, 1),
    "stack": lambda arrays, axis=0: _concatenate([apply("Unsqueeze", each, [axis]) for each in arrays], axis),
    "where": lambda condition, *choices: apply("Where", condition, *_alike(choices)),
    "einsum": lambda equation, *operands, dtype=None: apply("Einsum", *_alike(operands, dtype), equation=equation),
    "zeros_like": lambda value: value * 0,
    "ones_like": lambda value: value * 0 + 1,
}
