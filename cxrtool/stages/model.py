"""A trained run as a model: from a workspace or an exported file, to probabilities."""

import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.decompositions.apply import as_images, decomposer
from cxrtool.errors import CxrError, UnreadableImage, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_squares
from cxrtool.models import weights
from cxrtool.models.recipe import Input, prepare
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.sources.files import file_on_disk
from cxrtool.stages import exports, features
from cxrtool.stages.decoding import decode_square
from cxrtool.stages.runs import Run
from cxrtool.store.workspace import FORMAT, Workspace
from cxrtool.training import backend, heads

_OVERSHOOT = 0.25  # Sharp resizing leaves an image's values a little outside 0..1.


@dataclass
class Model:
    """`record` says what it is, and `files` gives the checked path of each file that it is made of."""

    record: dict[str, Any]
    files: Mapping[str, Callable[[], Path]]
    trust: Sequence[str | Path] = ()
    exported_as: Path | None = None
    _networks: dict[int, Any] = field(default_factory=dict, repr=False)
    _weights: dict[int, list[np.ndarray]] = field(default_factory=dict, repr=False)
    _heads: dict[int, heads.Head | None] = field(default_factory=dict, repr=False)

    @classmethod
    def of_run(cls, run: Run, trust: Sequence[str | Path] = ()) -> Model:
        stored = {
            f"fold{at}/{name}": (fold, name)
            for at, fold in enumerate(run.folds, 1)
            for name in fold.files()
            if name.startswith(("head", "network"))
        }
        if "epochs" not in run.record["recipe"]["settings"]:
            stored |= {f"backbone{at}.safetensors": (entry, weights.FILE) for at, entry in enumerate(run.backbones)}
        facts = [fold.json("fold.json") for fold in run.folds]
        record = {
            "format": FORMAT,
            "name": run.name,
            "classes": run.split.classes,
            "recipe": run.record["recipe"],
            **{part: run.dataset.record[part] for part in ("size", "window")},
            "folds": [{part: own[part] for part in ("modes", "normalisation")} for own in facts],
        }
        return cls(record, {name: partial(entry.file, file) for name, (entry, file) in stored.items()}, trust)

    @classmethod
    def exported(cls, path: Path, trust: Sequence[str | Path] = ()) -> Model:
        folder = tempfile.TemporaryDirectory(prefix="cxrtool-")  # Lives as long as the functions that refer to it.
        record, paths = exports.unpack(path, Path(folder.name))
        return cls(record, {name: partial(_kept, folder, where) for name, where in paths.items()}, trust, path)

    def export(self, path: Path) -> None:
        exports.write(Path(path), self.record, self.files)

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    @property
    def reading(self) -> dict[str, Any]:
        """How its dataset was ingested, which new files must follow."""
        return {"size": self.record["size"], "window": self.record["window"] and tuple(self.record["window"])}

    @cached_property
    def input(self) -> Input:
        with self._reading_files():
            return Input.from_record(self.record["recipe"]["input"], self.trust)

    @property
    def batch_size(self) -> int:
        """Images to take through every fold at a time."""
        return max(16, min(2**21 // self.input.size**2, 2**25 // self.record["size"] ** 2))

    def predict(self, images: Iterable[Any], fold: int | None = None) -> np.ndarray:
        """Probabilities `(N, classes)` for paths, or for `(H, W)` arrays in 0..1: the mean of the folds, or one's."""
        self.folds(fold)
        items = [images] if isinstance(images, str | Path) else images
        squares = parallel.thread_map(self._square, items)
        with decomposer(self.input.method) as apply:
            batches = batched(squares, self.batch_size, strict=False)
            parts = [self.probabilities(apply(to_squares(np.stack(batch), self.input.size)), fold) for batch in batches]
        return np.concatenate(parts) if parts else np.empty((0, len(self.classes)))

    def folds(self, fold: int | None) -> Sequence[int]:
        every = range(1, len(self.record["folds"]) + 1)
        if fold is not None and fold not in every:
            raise UsageError(f"--fold {fold}: {self.record['name']} has folds 1 to {len(every)}.")
        return every if fold is None else [fold]

    def probabilities(self, components: np.ndarray, fold: int | None = None) -> np.ndarray:
        with self._reading_files():
            if self.frozen:  # Frozen backbones give every fold the same features.
                scores = self.from_outputs(self._outputs(components, 1), fold)
            else:
                scores = np.mean(
                    [self.from_outputs(self._outputs(components, each), each) for each in self.folds(fold)], 0
                )
            return scores.reshape(len(components), len(self.classes))

    def from_outputs(self, outputs: np.ndarray, fold: int | None = None) -> np.ndarray:
        return np.mean([heads.softmax(self.logits(outputs, each)) for each in self.folds(fold)], 0)

    def _outputs(self, components: np.ndarray, fold: int) -> np.ndarray:
        prepared = self.prepared(components, fold)
        return np.hstack([network(prepared) for network in self.networks(fold)])

    @property
    def frozen(self) -> bool:
        return "fold1/network.keras" not in self.files

    def prepared(self, components: np.ndarray, fold: int) -> np.ndarray:
        own = self.record["folds"][fold - 1]
        return prepare(components[..., np.array(own["modes"]) - 1], own["normalisation"])

    @contextmanager
    def _reading_files(self) -> Iterator[None]:
        """A run's files have checksums. An export's may have been changed and zipped again, and fail in any way."""
        try:
            yield
        except CxrError, MemoryError:
            raise
        except Exception as error:
            if self.exported_as is None:
                raise
            raise exports.damaged(self.exported_as, f"{type(error).__name__}: {error}") from None

    def networks(self, fold: int) -> list[Any]:
        """Those whose outputs, side by side, `logits` takes. They hold this fold's weights until the next call."""
        with self._reading_files():
            return self._networks_of(fold)

    def _networks_of(self, fold: int) -> list[Any]:
        if self.frozen:
            return self._extractors
        # Building and compiling cost more than predicting, so folds of one shape share a network.
        shape, locate = len(self.record["folds"][fold - 1]["modes"]), self.files[f"fold{fold}/network.keras"]
        if shape not in self._networks:
            self._networks[shape] = self._load(locate())
            self._weights[fold] = self._networks[shape].model.get_weights()
        network = self._networks[shape]
        if fold not in self._weights:
            network.model.load_weights(locate())
            self._weights[fold] = network.model.get_weights()
        network.model.set_weights(self._weights[fold])
        return [network.trunk if self.head(fold) else network]

    @cached_property
    def _extractors(self) -> list[Any]:
        recipe = self.record["recipe"]
        return [
            features.extractor(
                each["name"], self.files[f"backbone{at}.safetensors"](), self.input.size, recipe["settings"]["grid"]
            )
            for at, each in enumerate(recipe["backbones"])
        ]

    def logits(self, outputs: np.ndarray, fold: int) -> np.ndarray:
        head = self.head(fold)
        return heads.logits(head, outputs) if head else outputs

    def head(self, fold: int) -> heads.Head | None:
        if fold not in self._heads:
            locate = self.files.get(f"fold{fold}/head.npz")
            self._heads[fold] = dict(np.load(locate())) if locate else None
        return self._heads[fold]

    def _load(self, path: Path) -> Any:
        backend.load()
        from cxrtool.models.build import load
        from cxrtool.training.network import Network

        recipe = self.record["recipe"]
        try:
            return Network(load(path))
        except (TypeError, ValueError) as error:
            if not is_plugin(recipe["model"]):
                raise CxrError(
                    f"The network of {self.record['name']} cannot be loaded safely: {str(error)[:300]}"
                ) from None
        return Network(load(path, Plugin.trusted(recipe["model"], recipe["version"], self.trust)))

    def _square(self, image: Any) -> np.ndarray:
        if not isinstance(image, str | Path):
            images = as_images(np.asarray(image)[None])
            if images.min() < -_OVERSHOOT or images.max() > 1 + _OVERSHOOT:
                raise UsageError(
                    f"An image must have values from 0 to 1, but this one's run from {images.min():g} to "
                    f"{images.max():g}. Divide it by its white level, such as 255, or pass it as uint8 or uint16."
                )
            return to_squares(images, self.record["size"])[0]
        pixels, facts = decode_square(file_on_disk(Path(image)), **self.reading)
        if facts.error:
            raise UnreadableImage(f"{image}: {facts.error}")
        return to_float(pixels)


def _kept(folder: object, path: Path) -> Path:
    return path


def load_run(run: str | Path, workspace: str | Path | None = None, trust: Sequence[str | Path] = ()) -> Model:
    """A run of the workspace by name, or an exported file. `trust` names the files of your own code that it needs."""
    if Path(run).is_file() and (zipfile.is_zipfile(run) or Path(run).suffix):
        return Model.exported(Path(run), trust)
    return Model.of_run(Run.named(Workspace.open(workspace), str(run)), trust)
