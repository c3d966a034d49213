"""A trained run as a model: from a workspace or an exported file, to probabilities."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.anatomy.recogniser import refusal
from cxrtool.decompositions.apply import as_images
from cxrtool.errors import CxrError, UnreadableImage, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_squares
from cxrtool.inference import exports
from cxrtool.inference.networks import Networks
from cxrtool.inference.parts import Parts, fold_file
from cxrtool.inference.predictor import Predictor
from cxrtool.ingestion.decoding import Decoded, Facts, decode_squares
from cxrtool.messages import count, listing
from cxrtool.preprocessing.masks import warn_of_masks
from cxrtool.preprocessing.preprocessor import Prepared, Preprocessor
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.fold import HEAD_FILE
from cxrtool.runs.run import Run
from cxrtool.sources.files import File, file_on_disk
from cxrtool.statistics.pooling import Pooling
from cxrtool.store.workspace import Workspace
from cxrtool.target import Target, target_for
from cxrtool.training.heads.storage import load_head

_OVERSHOOT = 0.25  # Sharp resizing leaves an image's values a little outside 0..1.


class TrainedModel:
    """A predictor for each fold. Threads may share it."""

    def __init__(
        self,
        parts: Parts,
        trust: Sequence[str | Path] = (),
        exported_as: Path | None = None,
        on_keras_gpu: bool = False,
    ) -> None:
        self.parts, self.record = parts, parts.record
        self._trained_for = target_for(self.record.classes, self.record.is_multi_label)
        self.target = self.record.recalibration.target if self.record.recalibration else self._trained_for
        self._trust, self._exported_as = trust, exported_as
        self._networks = Networks(parts, trust, on_keras_gpu)
        self._predictors: dict[int, Predictor] = {}

    def __repr__(self) -> str:
        folds = count(len(self.record.folds), "fold")
        return f"The model {self.record.name}: {folds} of {self.record.recipe.model}, for {listing(self.classes)}"

    @property
    def classes(self) -> list[str]:
        return list(self.target.classes)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """What its folds share."""
        return Preprocessor.recorded(self.record.recipe.input, self._trust)

    @property
    def batch_size(self) -> int:
        """Images to take through every fold at a time."""
        return max(16, min(2**21 // self.preprocessor.size**2, 2**25 // self.record.size**2))

    def predict(self, images: Iterable[Any], fold: int | None = None, force: bool = False) -> np.ndarray:
        """Score images.

        Parameters
        ----------
        images
            Paths, or arrays `(H, W)`: floats in 0..1, uint8 or uint16.
        fold
            Use this fold's model alone, counting from 1. By default the folds' probabilities are averaged.
        force
            Also score pictures of a kind that the model was not trained on. Without it, one raises CxrError.

        Returns
        -------
        numpy.ndarray
            Probabilities `(N, len(classes))`.
        """
        return self.recalibrated(self.predict_by_fold(images, fold, force).mean(1))

    def predict_by_fold(self, images: Iterable[Any], fold: int | None = None, force: bool = False) -> np.ndarray:
        """As `predict`, but `(N, folds, classes)`, and before any recalibration."""
        predictors = self.predictors(fold)
        given = enumerate([images] if isinstance(images, str | Path) else images)
        squares = parallel.thread_map(lambda numbered: self._accepted(*numbered, force), given)
        parts, doubts = [], []
        with self.preprocessor.preparing() as prepare:
            for batch in batched(squares, self.batch_size, strict=False):
                prepared = prepare(np.stack(batch))
                parts.append(self.by_fold(prepared, predictors))
                doubts += [view.lungs.doubt for view in prepared.views]
        warn_of_masks([f"index {at} ({doubt})" for at, doubt in enumerate(doubts) if doubt])
        return np.concatenate(parts) if parts else np.empty((0, len(predictors), len(self.record.classes)))

    def export(self, path: str | Path) -> None:
        """Write the model as one file: an ONNX graph if the name ends in .onnx, or else a file for `load_run`."""
        if not _is_onnx(Path(path)):
            exports.write(Path(path), self.parts)
            return
        from cxrtool.inference import standalone

        def probabilities(images: Any) -> Any:
            own = enumerate(self.predictors(), 1)
            graphs = [replace(each, networks=partial(self._networks.as_graphs, fold)) for fold, each in own]
            with self.reading_files():
                return self.recalibrated(standalone.by_fold(images, self.by_network(graphs)).mean(1))

        standalone.write(Path(path), self.record, probabilities)

    def predictors(self, fold: int | None = None) -> list[Predictor]:
        """Every fold's, or one's."""
        every = range(1, len(self.record.folds) + 1)
        if fold is not None and fold not in every:
            raise UsageError(f"--fold {fold}: {self.record.name} has folds 1 to {len(every)}.")
        if fold is not None and self.record.recalibration and len(every) > 1:
            raise UsageError(f"--fold {fold}: {self.record.name} was recalibrated for the mean of all its folds.")
        return [self._predictor(each) for each in (every if fold is None else [fold])]

    def by_network(self, predictors: Sequence[Predictor]) -> list[Sequence[Predictor]]:
        """In groups whose networks give the same outputs: all together if they are frozen, or else each alone."""
        return [predictors] if self.record.recipe.is_frozen else [[each] for each in predictors]

    def by_fold(self, prepared: Prepared, predictors: Sequence[Predictor]) -> np.ndarray:
        """Probabilities `(N, predictors, classes)`, before any recalibration."""

        def scores(group: Sequence[Predictor]) -> list[np.ndarray]:
            outputs = group[0].outputs(group[0].preprocessor.network_input(prepared))
            return [each.probabilities(outputs) for each in group]

        with self.reading_files():
            by_fold = np.stack(
                list(chain.from_iterable(parallel.thread_map(scores, self.by_network(predictors), 1))), 1
            )
            return by_fold.reshape(len(prepared.components), len(predictors), len(self.record.classes))

    def recalibrated(self, as_trained: np.ndarray) -> np.ndarray:
        recalibrate = self.record.recalibration
        return recalibrate(self._trained_for.merged(as_trained, self.target)) if recalibrate else as_trained

    def trained_classes(self, as_trained: np.ndarray, called: np.ndarray, target: Target) -> np.ndarray:
        """For each call among `target`'s classes, the likeliest of the networks' classes that it stands for."""
        return np.where(self._trained_for.membership(target).T[called], as_trained, -1).argmax(1)

    def poolings(self, fold: int | None = None) -> list[Pooling]:
        """Every fold's, or one's. A model that did not learn from scans has none."""
        folds = self.record.folds if fold is None else [self.record.folds[fold - 1]]
        return [each.pooling for each in folds if each.pooling]

    def decode(self, file: File) -> list[Decoded]:
        """As its dataset's files were."""
        return decode_squares(file, self.record.size, self.record.window)

    def refusal(self, square: np.ndarray, facts: Facts) -> str:
        """Why it was not made for this picture, or nothing."""
        return refusal(square, self.record.kinds, facts.header.is_ct_slice)

    def _accepted(self, index: int, image: Any, force: bool) -> np.ndarray:
        square, facts = self.as_stored(image)
        if not force and (reason := self.refusal(square, facts)):
            name = image if isinstance(image, str | Path) else f"The image at index {index}"
            raise UnreadableImage(f"{name} was not scored: {reason}. To score it all the same, pass force=True.")
        return square

    def _predictor(self, fold: int) -> Predictor:
        if fold not in self._predictors:
            own, name = self.record.folds[fold - 1], fold_file(fold, HEAD_FILE)
            preprocessor = replace(self.preprocessor, modes=own.modes, normalisation=own.normalisation)
            with self.reading_files():
                head = load_head(self.parts.files[name]()) if self.record.recipe.has_head else None
            networks = self.reading_files()(partial(self._networks.of_fold, fold))
            self._predictors[fold] = Predictor(self._trained_for, preprocessor, networks, head)
        return self._predictors[fold]

    @contextmanager
    def reading_files(self) -> Iterator[None]:
        """A run's files have checksums. An export's may have been changed and zipped again, and fail in any way."""
        try:
            yield
        except CxrError, MemoryError:
            raise
        except Exception as error:
            if self._exported_as is None:
                raise
            raise exports.damaged(self._exported_as, f"{type(error).__name__}: {error}") from None

    def as_stored(self, image: Any) -> Decoded:
        """A path or an array, as its dataset would hold it."""
        if not isinstance(image, str | Path):
            images = as_images(np.asarray(image)[None])
            if images.min() < -_OVERSHOOT or images.max() > 1 + _OVERSHOOT:
                raise UsageError(
                    f"An image must have values from 0 to 1, but this one's run from {images.min():g} to "
                    f"{images.max():g}. Divide it by its white level, such as 255, or pass it as uint8 or uint16."
                )
            return to_squares(images, self.record.size)[0], Facts()
        (pixels, facts), *others = self.decode(file_on_disk(Path(image)))
        if others:
            raise UsageError(
                f"{image} is a scan of {1 + len(others)} slices. Score it with cxrtool.predict and unit='scan'."
            )
        if facts.error:
            raise UnreadableImage(f"{image}: {facts.error}")
        return to_float(pixels), facts


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def load_run(run: str | Path, workspace: str | Path | None = None, trust: Sequence[str | Path] = ()) -> TrainedModel:
    """Load a trained model.

    Parameters
    ----------
    run
        The name of a run in the workspace, the name that `evaluate` gave a recalibrated one, or an exported file.
    workspace
        The study's folder. By default it is CXRTOOL_WORKSPACE, or else `work`.
    trust
        The files of your own code that the run needs. A saved run never executes code by itself.

    Returns
    -------
    TrainedModel
        It has `classes` and `predict`, and threads may share it.

    Examples
    --------
    >>> cxrtool.load_run("fusion").predict(["scan.dcm"])
    """
    if _is_onnx(Path(run)) and Path(run).is_file() and not zipfile.is_zipfile(run):
        raise UsageError(f"{run} is for ONNX Runtime. For cxrtool, name the run, or export it to a .cxrmodel file.")
    if Path(run).is_file() and (zipfile.is_zipfile(run) or Path(run).suffix):
        return TrainedModel(exports.read(Path(run)), trust, Path(run))
    opened = Workspace.open(workspace)
    if not Run.names(opened).get(str(run)) and (record := Evaluation.names(opened).get(str(run))):
        evaluation = Evaluation(opened, record)
        if recalibrated := evaluation.tested.recalibrated:
            return TrainedModel(Parts.of_run(evaluation.run, recalibrated.fitted), trust)
    return TrainedModel(Parts.of_run(Run.named(opened, str(run))), trust)
