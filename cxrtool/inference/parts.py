"""What a trained model is made of, whether it lies in a workspace or in an exported file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cxrtool.anatomy.kinds import Kind
from cxrtool.imaging.formats import Window
from cxrtool.models.weights import Backbone
from cxrtool.runs.fold import HEAD_FILE, NETWORK_FILE, FoldInput
from cxrtool.runs.run import Run
from cxrtool.statistics.recalibration import Recalibration
from cxrtool.store.workspace import FORMAT, Formatted
from cxrtool.training.recipe import Recipe


class ModelRecord(Formatted, frozen=True):
    name: str
    classes: tuple[str, ...]
    recipe: Recipe
    size: int  # These two say how its dataset was ingested, which new files must follow.
    window: Window
    folds: tuple[FoldInput, ...]
    # Of picture that it accepts. Format 1 does not say what its dataset held.
    kinds: tuple[Kind, ...] = (Kind.FRONTAL, Kind.LATERAL, Kind.CT, Kind.PHANTOM)
    recalibration: Recalibration | None = None
    is_multi_label: bool = False
    weights: tuple[str, ...] = ()  # Where each backbone's came from.

    def __post_init__(self) -> None:
        if not self.folds or len(self.classes) < (1 if self.is_multi_label else 2):
            raise ValueError("it has no folds or too few classes")

    @property
    def file_names(self) -> list[str]:
        own = [fold_file(fold, name) for fold in range(1, len(self.folds) + 1) for name in _fold_files(self.recipe)]
        backbones = self.recipe.backbones if self.recipe.is_frozen else ()
        return [*own, *(backbone_file(index, each) for index, each in enumerate(backbones))]


@dataclass(frozen=True)
class Parts:
    record: ModelRecord
    files: Mapping[str, Callable[[], Path]]  # Each gives its path, once its content has been checked.

    @classmethod
    def of_run(cls, run: Run, recalibration: Recalibration | None = None) -> Parts:
        recipe = run.require_model()
        folds = tuple(
            FoldInput(fold.record.modes, fold.record.normalisation, fold.record.pooling) for fold in run.folds
        )
        dataset = run.dataset.record
        record = ModelRecord(
            FORMAT,
            run.name,
            run.split.record.classes,
            recipe,
            dataset.size,
            dataset.window,
            folds,
            run.kinds,
            recalibration,
            run.split.record.is_multi_label,
            tuple(map(str, run.record.weights)),
        )
        files: dict[str, Callable[[], Path]] = {}
        for number, fold in enumerate(run.folds, 1):
            files |= {fold_file(number, name): partial(fold.entry.file, name) for name in _fold_files(recipe)}
        for index, backbone in enumerate(recipe.backbones):
            files[backbone_file(index, backbone)] = partial(backbone.file, run.workspace)
        return cls(record, files)


def fold_file(fold: int, name: str) -> str:
    return f"fold{fold}/{name}"


def backbone_file(index: int, backbone: Backbone) -> str:
    return f"backbone{index}{backbone.suffix}"


def _fold_files(recipe: Recipe) -> list[str]:
    return [name for name, is_used in ((HEAD_FILE, recipe.has_head), (NETWORK_FILE, not recipe.is_frozen)) if is_used]
