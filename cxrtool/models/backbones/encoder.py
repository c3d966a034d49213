"""The user's own ONNX image encoder, as a step of a graph."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from cxrtool.graphs.control import each_row, embedded


def maps(x: Any, model: onnx.ModelProto, output: Sequence[int], channels_first: bool, takes_batches: bool) -> Any:
    """`output` is the shape of its first output for one image. A vector stays one."""
    given, returned = (
        onnx.helper.tensor_dtype_to_np_dtype(ports[0].type.tensor_type.elem_type)
        for ports in (model.graph.input, model.graph.output)
    )

    def encode(images: Any) -> Any:
        return embedded(model, images.astype(given), (images.shape[0], *output), returned).astype(np.float32)

    x = x.transpose(0, 3, 1, 2) if channels_first else x
    x = encode(x) if takes_batches else each_row(lambda image: [encode(image[None])[0]], x)[0]
    match output:
        case [tokens, width]:  # Class tokens and registers come before the patches.
            side = math.isqrt(tokens)
            return x[:, tokens - side * side :].reshape(-1, side, side, width)
        case [first, second, third] if second == third and (channels_first or first != second):
            return x.transpose(0, 2, 3, 1)
        case _:
            return x
