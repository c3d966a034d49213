"""A network that ONNX Runtime runs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cxrtool.errors import CxrError
from cxrtool.graphs.gradients import gradients
from cxrtool.graphs.session import Session
from cxrtool.graphs.values import Array, Value
from cxrtool.graphs.writing import to_model
from cxrtool.networks import NO_MAPS, Trace


class Built(NamedTuple):
    outputs: Value
    pooled_maps: Sequence[Value]


class GraphNetwork:
    """`build` adds the network to a graph. Each session starts when it is first needed."""

    def __init__(self, build: Callable[[Value], Built], shape: Sequence[int]) -> None:
        self._build, self._images = build, Value((None, *shape))
        self._outputs, self._maps = build(self._images)

    def __call__(self, images: Array) -> Array:
        """Given a value of another graph, it becomes a part of that graph."""
        if isinstance(images, Value):
            return self._build(images).outputs
        return self._whole.in_batches(images)[0]

    def traced(self, images: np.ndarray) -> Trace:
        if not self._maps:
            raise CxrError(NO_MAPS)
        outputs, *maps = self._with_maps.in_batches(images)

        def contributions(rows: np.ndarray, mix: np.ndarray) -> list[np.ndarray]:
            return self._backward.in_batches(images[rows], mix, *(each[rows] for each in maps))

        return Trace(outputs, contributions)

    def require_gradients(self) -> None:
        """Raises Unconvertible if `traced` would."""
        gradients(self._outputs, Value(self._outputs.shape), self._maps)

    @cached_property
    def _whole(self) -> Session:
        return _session([self._images], [self._outputs])

    @cached_property
    def _with_maps(self) -> Session:
        return _session([self._images], [self._outputs, *self._maps])

    @cached_property
    def _backward(self) -> Session:
        mix = Value(self._outputs.shape)
        slopes = gradients(self._outputs, mix, self._maps)
        contributions = [(maps * slope).sum(-1) for maps, slope in zip(self._maps, slopes)]
        return _session([self._images, mix, *self._maps], contributions)


def _session(inputs: Sequence[Value], outputs: Sequence[Value]) -> Session:
    named_inputs = {f"input{at}": each for at, each in enumerate(inputs)}
    named_outputs = {f"output{at}": each for at, each in enumerate(outputs)}
    weights: dict[str, np.ndarray] = {}
    return Session(to_model(named_inputs, named_outputs, weights).SerializeToString(), weights)
