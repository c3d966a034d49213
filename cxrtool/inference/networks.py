"""A trained model's networks, loaded once. ONNX Runtime runs them, unless a user's layer needs Keras."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cxrtool.backends import loading
from cxrtool.errors import CxrError, Unconvertible
from cxrtool.inference.parts import Parts, backbone_file, fold_file
from cxrtool.networks import Network
from cxrtool.plugins import is_plugin
from cxrtool.preprocessing.features import frozen_network, runs_on_keras
from cxrtool.runs.fold import NETWORK_FILE

if TYPE_CHECKING:
    from cxrtool.backends.network import Compiled


@dataclass(frozen=True)
class Networks:
    parts: Parts
    trust: Sequence[str | Path]
    on_keras_gpu: bool = False  # If there is one. It is worth Keras's slow start for a whole dataset.
    _loaded: dict[int, list[Network]] = field(default_factory=dict)
    _compiled: dict[int, Compiled] = field(default_factory=dict)
    _locks: dict[int, threading.Lock] = field(default_factory=dict)

    def of_fold(self, fold: int) -> list[Network]:
        is_frozen = self.parts.record.recipe.is_frozen
        fold = 1 if is_frozen else fold  # Every fold then has the same.
        with self._locks.setdefault(fold, threading.Lock()):
            if fold not in self._loaded:
                self._loaded[fold] = self._backbones() if is_frozen else [self._trained(fold)]
        return self._loaded[fold]

    def as_graphs(self, fold: int) -> list[Network]:
        """Raises Unconvertible if only Keras can run them."""
        from cxrtool.models.saved import saved_network

        recipe = self.parts.record.recipe
        if recipe.is_frozen:
            return self.of_fold(fold)
        return [saved_network(self._file(fold), "features" if recipe.has_head else None)]

    def _backbones(self) -> list[Network]:
        from cxrtool.models.frozen import Extractor

        recipe, networks = self.parts.record.recipe, []
        for index, backbone in enumerate(recipe.backbones):
            weights = self.parts.files[backbone_file(index, backbone)]()
            pooling = recipe.frozen.grid, recipe.input.zones, recipe.patches_for(backbone)
            extractor = Extractor(backbone, weights, recipe.input.size, *pooling)
            networks.append(frozen_network(extractor, self.on_keras_gpu and runs_on_keras(backbone)))
        return networks

    def _trained(self, fold: int) -> Network:
        if self.on_keras_gpu and loading.has_gpu():
            return self._on_keras(fold)
        try:
            network: Any = self.as_graphs(fold)[0]
            if is_plugin(self.parts.record.recipe.model):
                network.require_gradients()
        except Unconvertible:
            return self._on_keras(fold)
        return network

    def _on_keras(self, fold: int) -> Network:
        with loading.building():
            from cxrtool.backends.network import Compiled

            # Building and compiling cost more than predicting, so folds with as many modes share a model.
            record, path = self.parts.record, self._file(fold)
            channels = len(record.folds[fold - 1].modes)
            if channels in self._compiled:
                self._compiled[channels].model.load_weights(path)
            else:
                self._compiled[channels] = Compiled(self._keras_model(path))
            network = self._compiled[channels].network()
            return network.trunk if record.recipe.has_head else network

    def _file(self, fold: int) -> Path:
        return self.parts.files[fold_file(fold, NETWORK_FILE)]()

    def _keras_model(self, path: Path) -> Any:
        from cxrtool.models.build import load

        record = self.parts.record
        try:
            return load(path)
        except (TypeError, ValueError) as error:
            if not is_plugin(record.recipe.model):
                raise CxrError(f"The network of {record.name} cannot be loaded safely: {str(error)[:300]}") from None
        return load(path, record.recipe.plugin(self.trust))
