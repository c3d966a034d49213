"""A pretrained backbone as a feature extractor: from grey images in 0..1 to its last feature map, pooled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import onnx

from cxrtool.graphs.network import Built, GraphNetwork
from cxrtool.graphs.values import Value
from cxrtool.messages import count, listing
from cxrtool.models.backbones import encoder
from cxrtool.models.backbones.parts import Parts
from cxrtool.models.backbones.tensors import Tensors, is_unused
from cxrtool.models.graph_layers import GraphMaker
from cxrtool.models.registry import BackboneSpec
from cxrtool.models.weights import Backbone


@dataclass(frozen=True)
class Extractor:
    """It pools over a grid, or over the zones of the region that its input's second channel shows."""

    backbone: Backbone
    weights: Path
    size: int
    grid: int
    zones: bool = False
    patches: float = 1  # The share of them that a transformer looks at, which are those most in the region.

    def __hash__(self) -> int:
        return hash((self.weights, self.size, self.grid, self.zones, self.patches))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 1 + self.zones

    def features(self, inputs: Any, layer: Callable[..., Any]) -> Any:
        """`layer` adds one to a Keras model or to an ONNX graph."""
        spec = self.backbone.spec
        images = _standardised(inputs[..., :1] if self.zones else inputs, spec, layer)
        if spec.is_onnx:
            model = onnx.load(self.weights, "protobuf", load_external_data=False)
            return self._pooled(encoder.maps(images, model, **spec.arguments), inputs, layer)
        parts = Parts(Tensors(self.weights, spec.title), layer)
        if self.patches == 1:
            return self._pooled(_maps(spec, images, parts), inputs, layer)
        side = self.size // spec.patch
        chosen = parts.formula("selection", inputs[..., 1:], side=side, kept=math.ceil(self.patches * side**2))
        return self._pooled(_maps(spec, images, parts, chosen=chosen), inputs, layer, chosen)

    def _pooled(self, maps: Any, inputs: Any, layer: Callable[..., Any], *chosen: Any) -> Any:
        if len(maps.shape) == 2:
            return maps
        if self.zones:
            return layer("cxrtool>Formula", [maps, inputs[..., 1:], *chosen], formula="zone_pool", settings={})
        return layer("cxrtool>GridPool", maps, cells=self.grid, name="features")

    def as_graph(self) -> GraphNetwork:
        def build(images: Value) -> Built:
            make = GraphMaker()
            return Built(self.features(images, make), make.pooled_maps)

        return GraphNetwork(build, self.shape)


def require_fit(spec: BackboneSpec, weights: Path) -> None:
    """No tensor may be missing, and none may be left over but those of the layers after a cut."""
    tensors = Tensors(weights, spec.title)
    names_in(spec, tensors)
    known = names_in(
        spec.uncut, lambda name, *shape: np.zeros([2 if each == -1 else each for each in shape], "float32")
    )
    if left := sorted(name for name in tensors.names - known if not is_unused(name)):
        raise tensors.misfit(f"it has no place for {count(len(left), 'tensor')}, such as {listing(left[:2])}")


def names_in(spec: BackboneSpec, tensor: Callable[..., np.ndarray]) -> set[str]:
    """Builds the architecture with these weights, and gives the names that it asked for."""
    names = set()

    def noted(name: str, *shape: int) -> np.ndarray:
        names.add(name)
        return tensor(name, *shape)

    side = 32 * spec.patch
    _maps(spec, Value((None, side, side, len(spec.mean))), Parts(noted, GraphMaker()))
    return names


def _maps(spec: BackboneSpec, images: Any, parts: Parts, **more: Any) -> Any:
    return resolve_name(f"cxrtool.models.backbones.{spec.builder}:maps")(images, parts, **spec.arguments, **more)


def _standardised(images: Any, spec: BackboneSpec, layer: Callable[..., Any]) -> Any:
    """With as many channels as the backbone was trained on."""
    scale = [1 / deviation for deviation in spec.deviation]
    offset = [-mean / deviation for mean, deviation in zip(spec.mean, spec.deviation)]
    channels = layer("Concatenate", [images] * len(scale), name="rgb") if len(scale) > 1 else images
    return layer("Rescaling", channels, scale=scale, offset=offset, name="standardised")
