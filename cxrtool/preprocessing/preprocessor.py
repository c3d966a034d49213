"""The one way from stored pixels to a network's input. Training, prediction and previews all take it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.anatomy import lungs
from cxrtool.anatomy.kinds import Region
from cxrtool.anatomy.lungs import find_lungs
from cxrtool.anatomy.regions import View
from cxrtool.decompositions.apply import decomposer
from cxrtool.decompositions.method import Method
from cxrtool.errors import CxrError
from cxrtool.imaging.resize import to_squares
from cxrtool.messages import OnProgress
from cxrtool.preprocessing.records import InputRecord, Normalisation


@dataclass(frozen=True)
class Prepared:
    """What all folds share of some images."""

    components: np.ndarray
    views: Sequence[View]  # Empty when the whole image is used.


@dataclass(frozen=True)
class Preprocessor:
    """Cut out a region, resize and decompose, which all folds share; then choose and scale modes, as a fold fitted."""

    method: Method
    size: int
    modes: tuple[int, ...] = ()
    region: Region = "whole"
    zones: bool = False
    normalisation: Normalisation | None = None

    @classmethod
    def recorded(cls, record: InputRecord, trust: Iterable[str | Path] = ()) -> Preprocessor:
        if record.segmenter not in (None, lungs.VERSION):
            raise CxrError(f"This run needs version {record.segmenter} of the lung segmenter. Upgrade cxrtool.")
        method = Method.recorded(record.method, record.version, record.parameters, trust)
        return cls(method, record.size, record.modes, record.region, record.zones)

    @property
    def record(self) -> InputRecord:
        method, segmenter = self.method, lungs.VERSION if self.needs_lungs else None
        return InputRecord(
            method.name, method.version, method.parameters, self.size, self.modes, self.region, segmenter, self.zones
        )

    @property
    def needs_lungs(self) -> bool:
        return self.region != "whole"

    def views(self, images: Iterable[np.ndarray]) -> list[View]:
        if not self.needs_lungs:
            return []
        return [View(self.region, each) for each in parallel.thread_map(find_lungs, images)]

    def pictures(self, images: np.ndarray, views: Sequence[View]) -> np.ndarray:
        """What is decomposed."""
        if not views:
            return to_squares(images, self.size)
        return np.stack(
            list(parallel.thread_map(lambda at: views[at].picture(images[at], self.size), range(len(views))))
        )

    @contextmanager
    def preparing(self, on_images: OnProgress = None) -> Iterator[Callable[..., Prepared]]:
        """A function of a dataset's images `(N, S, S)`, and of their views if known. It keeps its workers meanwhile."""
        with decomposer(self.method, on_images) as decompose:

            def prepare(images: np.ndarray, views: Sequence[View] = ()) -> Prepared:
                views = views or self.views(images)
                return Prepared(decompose(self.pictures(images, views)), views)

            yield prepare

    def network_input(self, prepared: Prepared) -> np.ndarray:
        return self.with_zones(self.chosen_modes(prepared.components), prepared.views)

    def chosen_modes(self, components: np.ndarray) -> np.ndarray:
        return self.scaled(components[..., np.array(self.modes) - 1])

    def scaled(self, modes: np.ndarray) -> np.ndarray:
        """The chosen modes standardised, or without a normalisation their sum, in 0..1."""
        if self.normalisation:
            mean, deviation = np.array([self.normalisation.mean, self.normalisation.deviation], np.float32)
            return (modes - mean) / deviation
        image = modes.sum(-1, keepdims=True)
        if self.needs_lungs and self.method.name == "raw":  # A stretch would undo the region's own standardising.
            return image
        image -= image.min((1, 2), keepdims=True)
        return image / np.maximum(image.max((1, 2), keepdims=True), np.float32(1e-6))

    def with_zones(self, scaled: np.ndarray, views: Sequence[View]) -> np.ndarray:
        if not self.zones:
            return scaled
        weights = np.stack([view.weights(self.size) for view in views])[..., None] if views else np.ones_like(scaled)
        return np.concatenate([scaled, weights], -1)
