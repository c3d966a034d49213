"""A trained run as a model: from a workspace or an exported file, to probabilities."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.decompositions.apply import as_images, decomposer
from cxrtool.errors import CxrError, Damaged, UnreadableImage, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_squares
from cxrtool.models import weights
from cxrtool.models.recipe import Input, prepare
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.sources.files import file_on_disk
from cxrtool.stages import features
from cxrtool.stages.decoding import decode_square
from cxrtool.stages.runs import Run
from cxrtool.store.disk import replacing
from cxrtool.store.workspace import FORMAT, Workspace, check_format
from cxrtool.training import backend, heads

_RECORD = "model.json"
_MOST_EXPORTED_BYTES = 16 * 2**30


@dataclass
class Model:
    """`record` says what it is, and `files` gives the checked path of each file that it is made of."""

    record: dict[str, Any]
    files: Mapping[str, Callable[[], Path]]
    trust: Sequence[str | Path] = ()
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
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_EXPORTED_BYTES:
                    raise CxrError(f"{path} expands over the limit of {_MOST_EXPORTED_BYTES >> 30} GiB.")
                record = json.loads(archive.read(_RECORD))
                check_format(record["format"], path)
                paths = {name: archive.extract(name, folder.name) for name in archive.namelist()}
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise Damaged(f"{path} is not an exported model, or is damaged: {error}") from None
        return cls(
            record, {name: partial(_kept, folder, where) for name, where in paths.items() if name != _RECORD}, trust
        )

    def export(self, path: Path) -> None:
        """One file with the weights, classes and preprocessing. It holds no image, file name or patient id."""
        with replacing(path) as handle, zipfile.ZipFile(handle, "w") as archive:
            archive.writestr(_RECORD, json.dumps(self.record, indent=1))
            for name, locate in self.files.items():
                archive.write(locate(), name)

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    @property
    def reading(self) -> dict[str, Any]:
        """How its dataset was ingested, which new files must follow."""
        return {"size": self.record["size"], "window": self.record["window"] and tuple(self.record["window"])}

    @cached_property
    def input(self) -> Input:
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
            batches = iter(lambda: list(islice(squares, self.batch_size)), [])
            parts = [self.probabilities(apply(to_squares(np.stack(batch), self.input.size)), fold) for batch in batches]
        return np.concatenate(parts) if parts else np.empty((0, len(self.classes)))

    def folds(self, fold: int | None) -> Sequence[int]:
        every = range(1, len(self.record["folds"]) + 1)
        if fold is not None and fold not in every:
            raise UsageError(f"--fold {fold}: {self.record['name']} has folds 1 to {len(every)}.")
        return every if fold is None else [fold]

    def probabilities(self, components: np.ndarray, fold: int | None = None) -> np.ndarray:
        if self.frozen:  # Frozen backbones give every fold the same features.
            return self.from_outputs(self._outputs(components, 1), fold)
        return np.mean([self.from_outputs(self._outputs(components, each), each) for each in self.folds(fold)], 0)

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

    def networks(self, fold: int) -> list[Any]:
        """Those whose outputs, side by side, `logits` takes. They hold this fold's weights until the next call."""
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
            return to_squares(as_images(np.asarray(image)[None]), self.record["size"])[0]
        pixels, facts = decode_square(file_on_disk(Path(image)), **self.reading)
        if "error" in facts:
            raise UnreadableImage(f"{image}: {facts['error']}")
        return to_float(pixels)


def _kept(folder: object, path: str) -> Path:
    return Path(path)


def load_run(run: str | Path, workspace: str | Path | None = None, trust: Sequence[str | Path] = ()) -> Model:
    """A run of the workspace by name, or an exported file. `trust` names the files of your own code that it needs."""
    if Path(run).is_file() and (zipfile.is_zipfile(run) or Path(run).suffix):
        return Model.exported(Path(run), trust)
    return Model.of_run(Run.named(Workspace.open(workspace), str(run)), trust)
