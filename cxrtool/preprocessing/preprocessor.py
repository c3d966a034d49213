"""The one way from stored pixels to a network's input. Training, prediction and previews all take it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool.decompositions.apply import decomposer
from cxrtool.decompositions.method import Method
from cxrtool.imaging.resize import to_squares
from cxrtool.messages import OnProgress
from cxrtool.preprocessing.records import InputRecord, Normalisation


@dataclass(frozen=True)
class Preprocessor:
    """Resize and decompose, which all folds share; then choose modes and scale them, which a fold may fit."""

    method: Method
    size: int
    modes: tuple[int, ...] = ()
    normalisation: Normalisation | None = None

    @classmethod
    def recorded(cls, record: InputRecord, trust: Iterable[str | Path] = ()) -> Preprocessor:
        return cls(Method.recorded(record.method, record.version, record.parameters, trust), record.size, record.modes)

    @property
    def record(self) -> InputRecord:
        return InputRecord(self.method.name, self.method.version, self.method.parameters, self.size, self.modes)

    def resized(self, images: np.ndarray) -> np.ndarray:
        return to_squares(images, self.size)

    @contextmanager
    def decomposing(self, on_images: OnProgress = None) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
        """A function from a dataset's images `(N, S, S)` to all their components. It keeps its workers meanwhile."""
        with decomposer(self.method, on_images) as decompose:
            yield lambda images: decompose(self.resized(images))

    def network_input(self, components: np.ndarray) -> np.ndarray:
        return self.scaled(components[..., np.array(self.modes) - 1])

    def scaled(self, modes: np.ndarray) -> np.ndarray:
        """The chosen modes standardised, or without a normalisation their sum, stretched to 0..1."""
        if self.normalisation:
            mean, deviation = np.array([self.normalisation.mean, self.normalisation.deviation], np.float32)
            return (modes - mean) / deviation
        image = modes.sum(-1, keepdims=True)
        image -= image.min((1, 2), keepdims=True)
        return image / np.maximum(image.max((1, 2), keepdims=True), np.float32(1e-6))
