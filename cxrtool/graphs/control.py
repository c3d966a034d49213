"""Loops in a graph, and whole models as steps of one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from cxrtool.graphs.values import Array, Body, Shape, Value, constant, declare
from cxrtool.graphs.writing import EMBEDDED


def each_row(function: Callable[..., Sequence[Array]], *batches: Array) -> list[Array]:
    """Calls a function on one row of each batch at a time, and stacks each of its results."""
    rows = [Value(each.shape[1:], each.dtype) for each in batches]
    results = function(*rows)
    stacked = [((None, *each.shape), each.dtype) for each in results]
    return declare("Scan", batches, stacked, body=Body(rows, results), num_scan_inputs=len(batches))


def until_settled(step: Callable[..., Array], start: Array, *fixed: Array) -> Array:
    """Replaces `start` by `step(start, *fixed)` until that changes nothing."""
    given = [start, *fixed]
    state = [Value(each.shape, each.dtype) for each in given]
    stepped = step(*state)
    has_changed = (stepped != state[0]).astype(np.int32).max() > 0
    body = Body([Value((), np.int64), Value((), bool), *state], [has_changed, stepped, *state[1:]])
    return declare("Loop", [None, constant(True), *given], [(each.shape, each.dtype) for each in given], body=body)[0]


def embedded(model: onnx.ModelProto, source: Array, shape: Shape, dtype: Any = np.float32) -> Array:
    """The first output of a model with one input."""
    return declare(EMBEDDED, [source], [(shape, dtype)], model=model)[0]
