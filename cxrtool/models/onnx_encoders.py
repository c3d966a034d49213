"""What a user's ONNX file takes and gives."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, EncodeError

from cxrtool.errors import CxrError, UsageError
from cxrtool.graphs.session import Session
from cxrtool.graphs.values import OPSET, shape_of
from cxrtool.graphs.writing import opset_of
from cxrtool.messages import note_once
from cxrtool.models.configurations import PREPROCESSOR_FILE, Preprocessing, read_json
from cxrtool.models.registry import BackboneSpec
from cxrtool.store.keys import current_digest, key_of, signature


def self_contained(path: Path) -> onnx.ModelProto:
    """With its weights inside, and ready to be a step of another graph."""
    try:
        model = onnx.load(path, "protobuf")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if opset_of(model) < OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)
    except (DecodeError, EncodeError, onnx.checker.ValidationError, RuntimeError, ValueError) as error:
        raise CxrError(f"{path} is not an ONNX model of at most 2 GB that cxrtool can read: {error}") from None
    weights = {each.name for each in model.graph.initializer}
    for port in [each for each in model.graph.input if each.name in weights]:
        model.graph.input.remove(port)
    return model


def describe(path: Path, size: int | None) -> tuple[BackboneSpec, str]:
    """Its spec for images of the user's size or its own, and the hash of its weights."""
    beside = [folder / PREPROCESSOR_FILE for folder in path.parents[: 2 if path.parent.name == "onnx" else 1]]
    preprocessing = next((read_json(file, Preprocessing) for file in beside if file.exists()), None)
    if preprocessing is None:
        note_once(f"There is no {PREPROCESSOR_FILE} beside {path.name}, so it is given images from 0 to 1 as they are.")
    # Large weights lie in files beside the graph, which then does not change with them.
    stored = _outline(path, *signature(path))
    others = sorted({entry.value for each in stored for entry in each.external_data if entry.key == "location"})
    digests = [current_digest(file) for file in (path, *(path.parent / name for name in others))]
    digest = key_of(digests) if others else digests[0]
    channels, arguments, side = _tried(path, digest, size, preprocessing.side if preprocessing else None)
    mean, deviation = (preprocessing or Preprocessing()).statistics(channels)
    return BackboneSpec("ONNX encoder", "encoder", "", arguments, 1, side, mean, deviation), digest


@lru_cache(8)
def _outline(path: Path, *version: int) -> list[onnx.TensorProto]:
    """The tensors that are stored outside the file."""
    try:
        tensors = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
    except DecodeError:
        raise CxrError(f"{path} is not an ONNX file, or is damaged.") from None
    return [onnx.TensorProto(external_data=each.external_data) for each in tensors if each.external_data]


@lru_cache(8)
def _tried(path: Path, digest: str, size: int | None, configured: int | None) -> tuple[int, dict[str, object], int]:
    """Runs it once, as few files state the shape of their output."""
    model = self_contained(path)
    shapes = [shape_of(port.type) for port in model.graph.input]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][0] not in (None, 1):
        raise CxrError(f"{path} must take one input, of images with a batch size that is free or 1. It takes {shapes}.")
    batch, *image = shapes[0]
    channels_first = image[0] in (1, 3) or image[2] not in (1, 3)
    channels, height, width = image if channels_first else (image[2], *image[:2])
    side, channels = size or height or configured, channels or 3
    if side is None:
        raise UsageError(f"{path} does not say what size its images have. Give that with --size.")
    if {height, width} - {None, side} or channels not in (1, 3):
        raise UsageError(
            f"{path} takes images of the shape {tuple(image)}, but they would be {side} x {side} with 1 or 3 channels."
        )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    if dtype.kind != "f":
        raise CxrError(f"{path} takes images of {dtype}, and cxrtool gives floats.")
    # Two images, as an exporter may call the batch free and yet fix it inside.
    images = np.zeros(
        (1 if batch else 2, *((channels, side, side) if channels_first else (side, side, channels))), dtype
    )
    try:
        output = Session(model.SerializeToString(), may_use_gpu=False)(images)[0].shape
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise CxrError(f"ONNX Runtime cannot run {path} on images of {side} pixels: {error}") from None
    if output[:1] != (len(images),) or not (len(output) in (2, 3) or (len(output) == 4 and output[2] in output[1::2])):
        raise CxrError(f"{path} must first give a vector, tokens or a square map for each image. It gives {output}.")
    return channels, {"output": list(output[1:]), "channels_first": channels_first, "takes_batches": not batch}, side
