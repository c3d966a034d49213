"""A run: a name for the folds of one recipe on one split."""

from collections.abc import Iterator
from functools import cached_property

from cxrtool.anatomy.kinds import Kind
from cxrtool.errors import CxrError
from cxrtool.messages import warn
from cxrtool.models.weights import Origin
from cxrtool.preprocessing.contents import kinds_in
from cxrtool.runs.fold import Fold
from cxrtool.splitting.split import Split
from cxrtool.store.dataset import Dataset, DatasetReference
from cxrtool.store.entry import Entry
from cxrtool.store.keys import versions
from cxrtool.store.names import NamedRecord, Registered
from cxrtool.store.workspace import Workspace
from cxrtool.training.recipe import Recipe


class RunRecord(NamedRecord, frozen=True, kw_only=True):
    dataset: DatasetReference
    split: str
    recipe: Recipe | None  # None for predictions that came from a table.
    seed: int
    folds: tuple[str, ...]  # Their keys, in the order of the split's places.
    positive: str | None
    versions: dict[str, int] = {}  # Of the stages that made it. One that is not listed was at version 1.  # noqa: RUF012
    table: str | None = None  # That table's file name.
    has_own_folds: bool = True  # Whether it named the folds.
    kinds: tuple[Kind, ...] = ()  # Of picture in its dataset. Format 1 has none.
    weights: tuple[Origin, ...] = ()  # For each backbone. Format 1 has none.


class Run(Registered[RunRecord]):
    kept_as = "runs", RunRecord, "train"

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Run:
        """A finished run."""
        run = cls(workspace, cls.names(workspace).require(name))
        if not run.is_finished:
            raise CxrError(f"The run {name} is unfinished or damaged. Run its train command again, which resumes it.")
        if not run.record.was and run.dataset.is_replaced:
            warn(f"{name} was trained on an earlier {run.dataset.name}, whose images have changed since.")
        return run

    @classmethod
    def origins_in(cls, workspace: Workspace) -> list[Origin]:
        """Of every run's pretrained weights, those of outdated runs first."""
        runs = sorted(cls.all(workspace), key=lambda run: not run.record.was)
        return [origin for run in runs for origin in run.record.weights]

    def require_model(self) -> Recipe:
        if self.record.recipe is None:
            raise CxrError(
                f"The run {self.name} holds predictions from {self.record.table}, and no model. "
                "For other images, predict with your own program, and use cxrtool score again."
            )
        return self.record.recipe

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.workspace, *self.record.dataset)

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """Of picture that it was trained on."""
        return self.record.kinds or kinds_in(self.dataset)

    @cached_property
    def split(self) -> Split:
        return Split(Entry(self.workspace, "splits", self.record.split))

    @cached_property
    def folds(self) -> list[Fold]:
        return [Fold(Entry(self.workspace, "folds", key)) for key in self.record.folds]

    @property
    def is_finished(self) -> bool:
        return all(entry.exists() for entry in (*self._fold_entries, self.split.entry, self.dataset.entry))

    @property
    def is_current(self) -> bool:
        """Whether no stage, model or method that made it has had a new version since."""
        if (recipe := self.record.recipe) is None:
            return True
        stages = versions(recipe.stage).items()
        return recipe.is_current and all(self.record.versions.get(stage, 1) == now for stage, now in stages)

    def own_entries(self) -> list[Entry]:
        """Its folds and its backbones' weights."""
        backbones = self.record.recipe.backbones if self.record.recipe else ()
        return [*self._fold_entries, *(backbone.entry(self.workspace) for backbone in backbones)]

    def entries(self) -> Iterator[Entry]:
        """All that it needs to report and predict."""
        yield from (*self.dataset.entries(), self.split.entry, *self.own_entries())

    @property
    def _fold_entries(self) -> list[Entry]:
        return [fold.entry for fold in self.folds]
