"""A trained model as one ONNX graph, from stored pixels to probabilities, that runs without cxrtool."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import cxrtool
from cxrtool.anatomy.as_graph import pictures_and_weights
from cxrtool.anatomy.kinds import in_words
from cxrtool.decompositions.as_graph import decomposed, require_graph_for
from cxrtool.errors import CxrError, Unconvertible
from cxrtool.graphs.resizing import to_squares
from cxrtool.graphs.values import Array, Value
from cxrtool.graphs.writing import to_model
from cxrtool.imaging.formats import show_window
from cxrtool.inference.parts import ModelRecord
from cxrtool.inference.predictor import Predictor
from cxrtool.store.disk import replacing
from cxrtool.store.outputs import require_replaceable

NOTICE = "For research, not diagnosis."
_SEGMENTER_TERMS = "It holds cxrtool's lung segmenter, whose weights are for non-commercial use."


def write(path: Path, record: ModelRecord, probabilities: Callable[[Value], Array]) -> None:
    require_replaceable(path, "export", _is_standalone)
    images = Value((None, record.size, record.size))
    try:
        require_graph_for(record.recipe.input.method)
        graph = to_model({"images": images}, {"probabilities": probabilities(images).astype(np.float32)})
    except Unconvertible as step:
        raise CxrError(
            f"{record.name} cannot be exported to ONNX, as cxrtool cannot put this step into a graph: {step}. "
            "Export it to a .cxrmodel file, which cxrtool predict runs on any machine."
        ) from None
    graph.producer_version, graph.doc_string = cxrtool.__version__, NOTICE
    onnx.helper.set_model_props(graph, _metadata(record))
    with replacing(path) as handle:
        handle.write(graph.SerializeToString())


def by_fold(images: Value, groups: Sequence[Sequence[Predictor]]) -> Array:
    """Probabilities `(N, folds, classes)`. The predictors of a group share their networks, which must be graphs."""
    shared, scores = groups[0][0].preprocessor, []
    if shared.needs_lungs:
        pictures, weights = pictures_and_weights(images, shared.region, shared.size)
    else:
        pictures = to_squares(images, shared.size)
        weights = np.ones_like(pictures)
    components = decomposed(pictures, shared.method)
    for group in groups:
        modes = group[0].preprocessor.chosen_modes(components)
        outputs = group[0].outputs(np.concatenate([modes, weights[..., None]], -1) if shared.zones else modes)
        scores += [each.probabilities(outputs) for each in group]
    return np.stack(scores, 1)


def _metadata(record: ModelRecord) -> dict[str, str]:
    return {
        "classes": json.dumps(record.recalibration.classes if record.recalibration else record.classes),
        "notice": f"{NOTICE} {_SEGMENTER_TERMS}" if record.recipe.input.segmenter else NOTICE,
        "name": record.name,
        "model": record.recipe.model,
        "is_multi_label": json.dumps(record.is_multi_label),
        "size": str(record.size),
        "input": f"Grey {in_words(record.kinds)} from 0 to 1, stretched to {record.size} x {record.size} pixels.",
        "ct_window": show_window(record.window),
        "pretrained_weights": json.dumps(record.weights),
    }


def _is_standalone(path: Path) -> bool:
    try:
        return bool(onnx.load(path, "protobuf", load_external_data=False).producer_name == "cxrtool")
    except DecodeError:
        return False
